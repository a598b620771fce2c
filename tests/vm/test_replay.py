"""Replays on Soft-RoCE: verbs that we did not write."""

import json

import jobs
from guest import ADDRESSES, GuestCase, command
from harness import SAMPLES
from replaying import MIX, ReplayCase, by_qp
from traffic import perftest, recorded

# Emulation is slow, and slower still on a busy machine.
PATIENT = ("--timeout", "60s", "--json")


def replay(*args):
    return command("mlx5trace", "replay", *args, *PATIENT)


class ReplayTest(GuestCase, ReplayCase):
    def looped_back(self, *args):
        return json.loads(self.guest(replay(*args, "-d", "rxe0")).stdout)

    def between_devices(self, *args):
        address = ADDRESSES["rxe0"]
        script = [replay("-d", "rxe0", "--listen", address) + " >listener.json & listener=$!",
                  "await_port 18520", replay(*args, "-d", "rxe1", "--connect", address),
                  "wait $listener"]
        return json.loads(self.guest("\n".join(script)).stdout)

    def check(self, result, requests):
        self.assertEqual((result["completed"], result["verified"], result["simulated"]),
                         (requests, True, False))
        self.assertGreater(result["verified_bytes"], result["bytes"] * 0.9)

    def test_mixes_from_the_software_device_verify(self):
        for seed, mode in enumerate(("timed", "dependent", "asap"), 1):
            trace = self.mix(seed, 150)
            for run in (self.looped_back, self.between_devices):
                with self.subTest(mode=mode, run=run.__name__):
                    self.check(run(trace, "--verify", "--mode", mode), 150)

    def test_three_ranks_verify(self):
        arguments = {"steps": 3, "bytes": 20000, "compute_us": 100}
        for pattern, requests in (("ring", 3 * 3 * 8), ("alltoall", 3 * 3 * 2)):
            jobs.record(jobs.Job(pattern, 3, arguments), self.tmp / pattern)
            done = self.guest(replay(f"{pattern}/run", "--per-rank", "-d", "rxe0", "--verify"))
            self.check(json.loads(done.stdout), requests)

    def test_flags_reach_their_ranks_on_two_devices(self):
        arguments = {"steps": 2, "bytes": 256 << 10, "bad": 1}
        jobs.record(jobs.Job("flags", 3, arguments, bad_gbps=0.1), self.tmp)
        grade = json.loads(self.guest(replay("run", "--per-rank", "-d", "rxe1,rxe0", "--mode",
                                             "dependent")).stdout)
        self.assertEqual((grade["completed"], grade["waits_given_up"]), (48, 0))
        self.assertGreater(grade["plan"]["awaited_writes"], 0)

    def test_the_nics_of_a_trace_are_spread_over_the_devices(self):
        self.guest(perftest("ib_send_bw", "-n", 50, "-s", 2000))
        self.guest(replay("client.mlx5t", "server.mlx5t", "-d", "rxe0,rxe1", "-o", "again.mlx5t"))
        used = [{(row["device"], row["opcode"]) for row in self.rows(*traces, "-r", "request")}
                for traces in (("client.mlx5t", "server.mlx5t"), ("again.mlx5t",))]
        self.assertEqual(len({device for device, _ in used[0]}), 2)
        self.assertEqual(*used)

    def test_a_hardware_log(self):
        for run in (self.looped_back, self.between_devices):
            self.check(run(SAMPLES / "send-bw-receiver.txt", "--verify", "--loop", 2), 6)

    def test_perftest_recorded_here_keeps_its_shape(self):
        self.guest(perftest("ib_send_bw", "-n", 100, "-s", 2000, "-t", 16, "-Q", 4))
        self.check(self.between_devices("client.mlx5t", "server.mlx5t", "--verify"), 100)
        self.looped_back("client.mlx5t", "-o", "again.mlx5t")
        self.assert_same_shape("client.mlx5t", "again.mlx5t")

    def test_a_mix_recorded_here_keeps_its_shape(self):
        self.guest("FX_DEVICE=rxe0 " + recorded("mix.mlx5t", MIX, 4, 150))
        self.looped_back("mix.mlx5t", "-o", "again.mlx5t")
        self.assertEqual(*(by_qp(self.sends(name), "opcode", "length", "signaled", "batch_end")
                           for name in ("mix.mlx5t", "again.mlx5t")))
        self.assert_same_shape("mix.mlx5t", "again.mlx5t")
