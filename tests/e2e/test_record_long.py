"""Long and large runs: the flight recorder, windows, and jobs of many ranks."""

import os
import shutil
import signal
import socket
import unittest

from recording import STEPS, TRACE, RecordCase, numbers, recorder

LAST = ("--last", "32K")
MANY = 60000


class Flight(RecordCase):
    def wr_ids(self) -> list[int]:
        return [int(wr_id, 0) for wr_id in self.column("wqe", "wr_id")]

    def entry_bytes(self) -> int:
        return sum(path.stat().st_size for path in (self.tmp / TRACE).glob("entries-*"))

    def test_only_the_newest_entries_are_kept_but_all_live_objects(self) -> None:
        self.record(STEPS, "burst", MANY, options=LAST)
        kept = self.wr_ids()
        self.assertEqual(kept, list(range(MANY - len(kept), MANY)))
        self.assertTrue(16 << 10 <= self.entry_bytes() <= 40 << 10, self.entry_bytes())
        self.assertEqual(sum(qp["event"] == "create" for qp in self.kinds("qp")), 2)
        rotated = sum(loss["entries"] for loss in self.kinds("loss"))
        self.assertEqual(rotated + len(kept) + len(self.column("cqe", "qpn")), 2 * MANY)
        self.mt("audit", TRACE)

    def test_it_outlives_a_kill_of_launcher_and_job(self) -> None:
        process = self.start("burst", MANY, "wait", options=LAST)
        self.eventually(lambda: self.wr_ids()[-1:] == [MANY - 1])
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        self.assertEqual(self.wr_ids()[-100:], list(range(MANY - 100, MANY)))
        self.assertEqual(len(self.kinds("mr")), 2)

    def assert_kept_around(self, wr_id: int, total: int) -> None:
        kept = set(self.wr_ids())
        self.assertLessEqual({*range(wr_id - 500, wr_id + 1), total - 1}, kept)
        self.assertLess(len(kept), total // 2)

    def test_what_led_up_to_the_first_error_is_kept(self) -> None:
        self.record(STEPS, "burst", MANY, "error", "burst", MANY, "error", "burst", MANY,
                    options=LAST)
        self.assert_kept_around(MANY, 3 * MANY + 2)
        self.assertEqual(numbers(self.rows(TRACE, "--errors")), [MANY])

    def test_what_led_up_to_sigusr1_is_kept(self) -> None:
        process = self.start("burst", MANY, "wait", "burst", MANY, options=LAST)
        self.eventually(lambda: self.wr_ids()[-1:] == [MANY - 1])
        process.send_signal(signal.SIGUSR1)
        self.resume(process, until="done")
        self.finish(process)
        self.assert_kept_around(MANY - 1, 2 * MANY)

    def test_force_replaces_a_flight_recording_and_nothing_else(self) -> None:
        self.record(STEPS, "burst", 20000, options=LAST)
        self.finish(self.spawn(*recorder(*LAST), STEPS, "write", 3), 2)
        self.finish(self.spawn(*recorder(*LAST, "--force"), STEPS, "write", 3))
        self.assert_complete(3)
        (self.tmp / TRACE / "notes.txt").touch()
        self.finish(self.spawn(*recorder(*LAST, "--force"), STEPS, "write", 1), 2)
        self.assert_complete(3, self.tmp / TRACE)

    def test_regions_that_come_and_go_rotate_and_do_not_push_out_the_entries(self) -> None:
        self.record(STEPS, "write", 10, "churn", 20000, options=LAST)
        self.assertLess(sum(path.stat().st_size for path in (self.tmp / TRACE).iterdir()), 48 << 10)
        self.assert_complete(10)
        events = [mr["event"] for mr in self.kinds("mr")]
        self.assertEqual(events.count("create") - events.count("destroy"), 2)
        self.assertLess(len(events), 20000)
        self.mt("audit", TRACE)

    def test_a_region_that_a_kept_request_names_is_kept(self) -> None:
        self.record(STEPS, "free", "churn", 15000, "burst", MANY, "stale", options=LAST)
        self.assertGreater(self.wr_ids()[0], 0)
        freed = [mr for mr in self.kinds("mr")
                 if mr["length"] == 4096 and mr["access"]]
        self.assertEqual([mr["event"] for mr in freed], ["create", "destroy"])
        self.assertEqual(self.wqes()[-1]["lkey"], freed[0]["lkey"])

    def test_a_request_whose_completion_was_rotated_away_is_no_hang(self) -> None:
        process = self.start("post", 3, "wait", "fork", "burst", MANY, "join", "reap", 3,
                             "fork", "burst", MANY, "join", options=LAST)
        self.eventually(lambda: self.wr_ids() == [0, 1, 2])
        process.send_signal(signal.SIGUSR1)
        self.resume(process, until="done")
        self.finish(process)
        outcomes = self.rows(TRACE, "--records", "request", "--columns", "pid,outcome")
        self.assertNotIn("outstanding", {row["outcome"] for row in outcomes})
        self.assertNotIn("still outstanding", self.mt("explain", TRACE).stdout)

    def test_it_can_be_read_while_it_rotates(self) -> None:
        process = self.start("write", 1, "wait", "burst", 5 * MANY, "wait", options=LAST)
        process.stdin.write("\n")
        process.stdin.flush()
        for command in 5 * ["stats", "explain", "verify"]:
            options = () if command == "verify" else ("--strict",)
            done = self.mt(command, TRACE, *options)
            self.assertNotIn("warning", done.stderr)
            if command == "explain":
                self.assertIn("the recording is still running", done.stderr)
                self.assertNotRegex(done.stdout, r"outstanding.* for [\d.]+ [num]s")


class Window(RecordCase):
    def test_delay_and_duration_choose_a_window(self) -> None:
        steps = 30 * ["write", 10, "nap", 20]
        done = self.record(STEPS, *steps, options=("--delay", "200ms", "--duration", 0.2),
                           status=None)
        self.assertEqual(done.stdout, "done\n")
        wqes = self.wqes()
        kept, times = numbers(wqes), numbers(wqes, "host_ns")
        self.assertLessEqual(len(kept), 110)
        if kept:  # a machine can be so busy that the program sleeps through the window
            self.assertEqual(kept, list(range(kept[0], kept[-1] + 1)))
            self.assertLess(times[-1] - times[0], 200e6)
        self.assertTrue(any("--duration" in loss["text"] for loss in self.kinds("loss")))
        self.assertEqual(len(self.kinds("mr")), 2)

    def test_a_window_that_holds_nothing_is_a_failure(self) -> None:
        done = self.record(STEPS, "write", 5, options=("--delay", "1h"), status=2)
        self.assertIn("outside the window", done.stderr)
        self.assertEqual([loss["entries"] for loss in self.kinds("loss")], [10])


class Ranks(RecordCase):
    def test_the_name_takes_host_pid_and_each_launchers_rank(self) -> None:
        for rank, name in enumerate(("OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID", "RANK")):
            self.finish(self.spawn(*recorder(output="run/%r/%h-%p-100%%"), STEPS, "write", 1,
                                   env={name: str(rank)}))
            path, = (self.tmp / "run" / str(rank)).iterdir()
            row, = self.wqes(trace=path)
            self.assertEqual(path.name, f"{socket.gethostname()}-{row['pid']}-100%")
            self.assertEqual(row["rank"], str(rank))
        self.assertIn("after %", self.finish(self.spawn(*recorder(output="%x"), "true"), 2).stderr)

    def test_a_directory_gets_a_file_for_each_run(self) -> None:
        for output in ("run/", "run"):
            self.finish(self.spawn(*recorder(output=output), STEPS, "write", 1))
        self.assertEqual(len({row["pid"] for row in self.wqes(trace="run")}), 2)

    def test_a_rank_that_opens_no_device_only_warns_and_leaves_no_file(self) -> None:
        done = self.record("true", env={"PMI_RANK": "3"})
        self.assertIn("warning: nothing was captured", done.stderr)
        self.assertFalse((self.tmp / TRACE).exists())

    @unittest.skipUnless(shutil.which("mpirun.openmpi"), "Open MPI is not installed")
    def test_open_mpi(self) -> None:
        job = f'[ "$OMPI_COMM_WORLD_RANK" = 7 ] || exec {STEPS} write 20'
        self.finish(self.spawn(
            "mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--mca", "plm", "isolated",
            "--mca", "oob_tcp_if_include", "lo", "-n", 8, *recorder(output="run/%h-%r.mlx5t"),
            "sh", "-c", job))
        self.assertEqual(sorted(path.name[-8:] for path in (self.tmp / "run").iterdir()),
                         [f"-{rank}.mlx5t" for rank in range(7)])
        self.assertEqual(sorted(numbers(self.wqes(trace="run"), "rank")),
                         sorted(20 * list(range(7))))
