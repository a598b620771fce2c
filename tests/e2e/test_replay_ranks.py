"""replay --per-rank: a process for each rank of a job."""

import os
import signal
import socket
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import jobs
from harness import BUILD, MLX5TRACE, TIMEOUT_S
from replaying import ReplayCase

STEPS, BYTES = 4, 8192


class RanksCase(ReplayCase):
    def job(self, pattern: str, ranks: int, bad_gbps: Any = None, **arguments: int) -> Path:
        arguments = {"steps": STEPS, "bytes": BYTES, "compute_us": 200, **arguments}
        folder = Path(tempfile.mkdtemp(dir=self.tmp))
        jobs.record(jobs.Job(pattern, ranks, arguments, bad_gbps=bad_gbps), folder)
        return folder / "run"

    def traffic(self, run: Any) -> Counter:
        """Bytes of data, by the ranks that they went from and to."""
        moved: Counter = Counter()
        for row in self.rows(run, "-r", "request", "-c", "rank,peer_rank,opcode,length"):
            if row["opcode"] != "RECV" and int(row["length"]) == BYTES:
                moved[row["rank"], row["peer_rank"]] += BYTES
        return moved


class Whole(RanksCase):
    def test_each_rank_sends_what_it_sent_to_whom_it_sent_it(self):
        run = self.job("tree", 4)
        edges = {(str(a), str(b)): STEPS * BYTES for child in (1, 2, 3)
                 for a, b in ((child, (child - 1) // 2), ((child - 1) // 2, child))}
        own = self.replay(run, "--per-rank", "-o", "own/%r.mlx5t")
        launched = self.replay_ranks(4, run, "--mode", "dependent", "-o", "launched/%r.mlx5t")
        for result, again in ((own, "own"), (launched, "launched")):
            self.assertEqual((result["completed"], result["bytes"]), (6 * STEPS, 6 * STEPS * BYTES))
            self.assertEqual((result["plan"]["processes"], result["plan"]["ranks_on_a_port"]),
                             (4, 1))
            self.assertEqual(self.traffic(again), edges)
            self.assert_same_shape(run, again)

    def test_a_rank_has_queues_only_for_its_own_peers(self):
        self.replay(self.job("ring", 5), "--per-rank", "--mode", "asap", "-o", "again/%r.mlx5t")
        qps = {(found["rank"], found["number"]) for found in self.objects("again")
               if found["kind"] == "qp"}
        self.assertEqual(Counter(rank for rank, _ in qps), dict.fromkeys(range(5), 2))

    def test_data_arrives_intact(self):
        for pattern, requests in (("flags", 2 * 3 * 4 * STEPS), ("alltoall", 3 * 2 * STEPS)):
            result = self.replay(self.job(pattern, 3), "--per-rank", "--verify", "--loop", 2)
            self.assertEqual((result["completed"], result["verified_bytes"]),
                             (2 * requests, result["bytes"]))

    def test_an_srq_that_is_refilled_for_several_senders(self):
        run = self.job("alltoall", 3, bytes=64)
        result = self.replay(run, "--per-rank", "--mode", "asap", "--loop", 1500)
        self.assertEqual(result["received"], 1500 * 6 * STEPS)

    def test_absent_ranks_get_stand_ins(self):
        run = self.job("alltoall", 4)
        (run / "2.mlx5t").unlink()
        for result in (self.replay(run, "--per-rank", "--mode", "dependent"),
                       self.replay_ranks(4, run)):
            self.assertEqual((result["plan"]["stand_in_qps"], result["plan"]["processes"]), (3, 4))
            self.assertEqual(result["received"], 12 * STEPS)

    def test_the_plan_says_when_ranks_share_a_port(self):
        run = self.job("ring", 3)
        looped = self.json("replay", run, "--dry-run")["plan"]
        self.assertIn("3 ranks or processes of the trace share one port", " ".join(looped["notes"]))
        for args, sharing in (((), 3), (("--sim",), 1)):
            own = self.json("replay", run, "--dry-run", "--per-rank", *args)["plan"]
            self.assertEqual(own["ranks_on_a_port"], sharing)
        folded = self.replay_ranks(2, run, "--mode", "dependent")
        self.assertEqual((folded["plan"]["ranks_on_a_port"], folded["completed"]),
                         (2, 2 * 3 * 4 * STEPS))

    def test_ranks_that_outnumber_the_cores_nap(self):
        argv = ("taskset", "-c", min(os.sched_getaffinity(0)), MLX5TRACE, "replay",
                self.job("tree", 3), "--sim", "--per-rank")
        self.assertIn("3 ranks outnumber their cores", self.finish(self.spawn(*argv)).stdout)

    def test_one_process_with_every_transport(self):
        result = self.replay(self.mix(1, threads=2), "--per-rank", "--verify")
        self.assertEqual((result["completed"], result["plan"]["processes"]), (600, 1))


class Dc(RanksCase):
    def types(self, run: Any) -> Counter:
        """The QPs that were made ready, by type."""
        return Counter({(found["rank"], found["number"]): found["type"]
                        for found in self.objects(run)
                        if found["kind"] == "qp" and found["state"] == "RTR"}.values())

    def test_it_stays_dc_where_the_device_has_it_and_is_rc_elsewhere(self):
        run = self.job("alltoall", 3, dc=1)
        for name, args, features, types in (("dc", (), "dc", {"DC": 6}),
                                            ("off", ("--dc", "off"), "dc", {"RC": 12}),
                                            ("lacking", (), "none", {"RC": 12})):
            result = self.replay(run, "--per-rank", "--mode", "dependent", "-o", f"{name}/%r.mlx5t",
                                 *args, env={"MLX5TRACE_SIM_FEATURES": features})
            self.assertEqual((result["received"], result["plan"]["stand_in_qps"]), (6 * STEPS, 0))
            self.assertEqual(result["plan"]["substituted"].get("as_rc", 0),
                             0 if name == "dc" else 6 * STEPS)
            self.assertEqual(self.types(name), types)
            self.assertEqual(self.traffic(name), self.traffic(run))
            self.assert_same_shape(run, name)

    def test_a_message_inside_its_cqe_has_no_sender_and_is_still_sent_once(self):
        run = self.job("alltoall", 3, dc=1, bytes=16)
        for hosting in ((), ("--per-rank",)):
            result = self.replay(run, "--dc", "off", "--mode", "dependent", "--loop", 3, *hosting)
            self.assertEqual((result["requests"], result["received"]), (3 * 6 * STEPS,) * 2)

    def test_data_arrives_intact_however_it_is_hosted(self):
        for notice in (0, 3):
            run = self.job("alltoall", 3, dc=1, notice=notice)
            listener, address = self.listen()
            for hosting in ((), ("--per-rank",), ("--connect", address), ("--rank", 1)):
                result = self.replay(run, "--verify", "--loop", 2, *hosting)
                self.assertEqual(result["completed"], 2 * result["plan"]["requests"])
                self.assertGreaterEqual(result["verified_bytes"], 2 * 2 * STEPS * BYTES)
            self.finish(listener)

    def test_an_absent_rank_gets_stand_ins(self):
        run = self.job("alltoall", 3, dc=1)
        (run / "2.mlx5t").unlink()
        for args in ((), ("--dc", "off")):
            result = self.replay(run, "--per-rank", "--mode", "dependent", *args)
            self.assertEqual((result["received"], result["waits_given_up"]), (6 * STEPS, 0))


class WhatIf(RanksCase):
    def test_a_hub_waits_for_its_slowest_sender_however_that_tells_it(self):
        size, gbps = 64 << 10, 0.005
        for arguments, args in (({"notice": 2}, ()), ({"notice": 3}, ()), ({"notice": 4}, ()),
                                ({"dc": 1}, ()), ({"dc": 1}, ("--dc", "off")),
                                ({"dc": 1, "notice": 1}, ()),
                                ({"dc": 1, "notice": 3}, ("--dc", "off"))):
            with self.subTest(**arguments, args=args):
                run = self.job("star", 3, bad_gbps=4 * gbps, bad=1, bytes=size, steps=1,
                               **arguments)
                result = self.replay_ranks(3, run, "--mode", "dependent", "--loop", 2, *args, "-o",
                                           "again/%r.mlx5t", "--force", own={1: ("--gbps", gbps)})
                self.assertEqual(result["waits_given_up"], 0)
                rows = self.rows("again", "-r", "request", "--rank", 0)
                posts = [int(row["post_ns"]) for row in rows if row["opcode"] != "RECV"]
                self.assertGreater(max(posts) - min(posts), 0.9 * size * 8 / gbps)

    def test_a_rank_waits_for_the_flag_of_a_peer_whose_link_got_slower(self):
        size, gbps = 256 << 10, 0.025
        run = self.job("flags", 3, bad_gbps=0.05, bad=1, bytes=size, steps=2)
        result = self.replay_ranks(3, run, "--mode", "dependent", "-o", "again/%r.mlx5t",
                                   own={1: ("--gbps", gbps)})
        self.assertEqual((result["completed"], result["waits_given_up"]), (48, 0))
        posts = [int(row["post_ns"]) for row in self.rows("again", "-r", "request", "--rank", 2)]
        # Rank 2 has no completion from rank 1, yet its last post follows that rank's 7th message.
        self.assertGreater(max(posts), 0.9 * 7 * size * 8 / gbps)
        self.assert_same_shape(run, "again")

    def plan(self, run: Path) -> Any:
        return self.json("replay", run, "--per-rank", "--mode", "dependent", "--dry-run")["plan"]

    def test_a_flag_is_waited_for_though_its_data_is_long_on_the_way(self):
        run = self.job("alltoall", 3, bad_gbps=0.01, bad=1, bytes=64 << 10, notice=1,
                       compute_us=30000, nap_us=500)
        # A step is 30 ms of computing and 105 ms of waiting.
        self.assertLess(self.plan(run)["own_ns"],
                        0.8 * self.json("replay", run, "--dry-run")["planned_duration_ns"])

    def test_what_a_slow_rank_gets_early_is_not_taken_as_needed_unless_ranks_differ(self):
        for pattern, some in (("pairwise", True), ("tree", False)):
            run = self.job(pattern, 4, bad_gbps=0.02, bad=1, bytes=64 << 10, nap_us=500)
            self.assertEqual(self.plan(run)["early_inputs"] > 0, some)

    def test_ranks_on_several_hosts_never_wait_for_each_other_in_a_circle(self):
        steps, compute_ns = 6, 5_000_000
        for fault in ("skew_us=0", "skew_us=50000", "lossy=1"):
            with open(self.tmp / "model", "wb") as trace:
                subprocess.run([BUILD / "tests/tools/model_job", "ring", "ranks=4",
                                f"steps={steps}", fault], stdout=trace, check=True)
            result = self.replay("model", "--per-rank", "--mode", "dependent", "--timeout", "60s")
            self.assertEqual((result["completed"], result["waits_given_up"]),
                             (result["plan"]["requests"], 0))
            self.assertGreater(result["plan"]["circular_waits"], 0)
            self.assertGreater(result["duration_ns"], (steps - 1) * compute_ns)

    def test_any_stretch_of_a_job_replays_to_its_end(self):
        run = self.job("ring", 4)
        last_ns = max(int(row["post_ns"]) for row in self.rows(run, "-r", "request"))
        first_ns = min(int(row["post_ns"]) for row in self.rows(run, "-r", "request"))
        third_ns = (last_ns - first_ns) // 3
        for part in (("--from", first_ns + third_ns, "--to", last_ns - third_ns), ("--rank", "1-2"),
                     ("--opcode", "RDMA_WRITE,RECV")):
            result = self.replay(run, "--per-rank", "--mode", "dependent", "--loop", 2, *part)
            self.assertEqual((result["completed"], result["waits_given_up"]),
                             (2 * result["plan"]["requests"], 0))


class Failures(RanksCase):
    def test_a_rank_that_does_not_come(self):
        ranks = self.start_ranks(3, self.job("tree", 3), "--timeout", "1s", absent=(2,))
        self.assertRegex(self.finish(ranks[0], 2).stderr, "ranks? (1, )?2 did not come .* within 1")
        self.finish(ranks[1], 2)

    def test_rank_0_that_does_not_come(self):
        [rank] = self.start_ranks(2, "--timeout", "300ms", absent=(0,))
        self.assertIn("rank 0 did not listen there within 300 ms", self.finish(rank, 2).stderr)

    def test_an_output_that_names_the_inputs_is_refused_by_every_rank(self):
        run = self.job("tree", 2)
        before = [trace.read_bytes() for trace in sorted(run.iterdir())]
        args = (run, "-o", run / "%r.mlx5t", "--force")
        done = [self.finish(rank, 2) for rank in self.start_ranks(2, *args)]
        for refused in (*done, self.mt("replay", "--sim", "--per-rank", *args, status=2)):
            self.assertIn("is an input", refused.stderr)
        self.assertEqual([trace.read_bytes() for trace in sorted(run.iterdir())], before)

    def test_a_wrong_token_and_a_cap(self):
        run = self.job("tree", 2, bytes=1 << 20, steps=1)
        ranks = self.start_ranks(2, run, own={0: ("--token", "a"), 1: ("--token", "b")})
        self.assertIn("token is wrong", self.finish(ranks[1], 2).stderr)
        for rank in self.start_ranks(2, run, own={1: ("--memory", "64K")}):
            self.assertIn("this rank's --memory allows 64 KiB", self.finish(rank, 2).stderr)

    def test_the_token_is_not_in_the_recording(self):
        run = self.job("tree", 2)
        for token in (("--token", "sesame"), ("--token=sesame",)):
            with self.subTest(token):
                self.mt("replay", run, "--sim", "--per-rank", *token, "-o", "again/", "--force")
                objects = self.mt("decode", "again", "--records", "object").stdout
                self.assertIn("--per-rank", objects)
                self.assertNotIn("sesame", objects)

    def test_a_stranger_does_not_end_the_rendezvous(self):
        run = self.job("tree", 2)
        [first] = self.start_ranks(2, run, "--json", absent=(1,))
        host, port = first.stderr.readline().split(" on ")[1].split(",")[0].split(":")
        with socket.create_connection((host, int(port)), TIMEOUT_S) as stranger:
            stranger.sendall(b"GET / HTTP/1.1\r\n\r\n")
        self.mt("replay", "--sim", "--per-rank", "--rendezvous", f"{host}:{port}",
                env={"RANK": "1", "WORLD_SIZE": "2"})
        self.assertEqual(self.parse(self.finish(first))["completed"], 2 * STEPS)

    def test_unusable_input_is_every_ranks_error(self):
        ranks = self.start_ranks(2, self.write("words", "hello\n"), "--timeout", "1s")
        self.assertIn("words", self.finish(ranks[0], 2).stderr)
        self.finish(ranks[1], 2)

    def running(self, *args: Any) -> list:
        ranks = self.start_ranks(3, self.job("tree", 3), "--speed", 0.0001, *args)
        while "Replay on" not in ranks[0].stdout.readline():
            self.assertIsNone(ranks[0].poll())
        return ranks

    def test_a_rank_that_dies(self):
        ranks = self.running()
        ranks[2].kill()
        for rank in ranks[:2]:
            self.assertIn("(rank 2) closed the connection", self.finish(rank, 2).stderr)

    def test_a_rank_that_freezes(self):
        ranks = self.running("--timeout", "3s")
        ranks[1].send_signal(signal.SIGSTOP)
        for rank in ranks[::2]:
            self.assertRegex(self.finish(rank, 2).stderr, r"\(rank 1\) has .* \(--timeout\)")

    def test_bad_usage(self):
        for args, env, words in (
                (("--connect", "127.0.0.1:1", "--connect", "127.0.0.1:2"), {}, "given twice"),
                (("--per-rank", "--connect", "127.0.0.1:1"), {}, "do not go together"),
                (("--rendezvous", "127.0.0.1:1"), {}, "needs --per-rank"),
                (("--per-rank",), {"RANK": "1"}, "set WORLD_SIZE"),
                (("--per-rank",), {"RANK": "4", "WORLD_SIZE": "4"}, "rank 4 of 4")):
            self.assertIn(words, self.mt("replay", "run", "--sim", *args, env=env, status=2).stderr)
