"""`snapshot` of processes that these tests start, and of their cores."""

import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import cores
from harness import MLX5TRACE, PROGRAMS, SANITIZED
from snapshots import OUT, SnapshotCase

SUBJECT = PROGRAMS / "snapshot_subject"
DECOY = PROGRAMS / "snapshot_decoy"
NOBODY = 65534


def allow_cores() -> None:
    most = resource.getrlimit(resource.RLIMIT_CORE)[1]
    resource.setrlimit(resource.RLIMIT_CORE, (most, most))


class Live(SnapshotCase):
    def start(self, case: str, witness: bool = True, **options: Any) -> subprocess.Popen:
        env = {"OMPI_COMM_WORLD_RANK": "5"}
        if witness:
            env["MLX5TRACE_SIM_WITNESS"] = "witness"
        process = self.spawn(MLX5TRACE, "sim", "--", SUBJECT, case, stdin=subprocess.PIPE, env=env,
                             **options)
        ready, *self.qpns = process.stdout.readline().split()
        self.assertEqual(ready, "ready")
        return process

    def assert_stuck(self, pid: int) -> None:
        self.assertGreater(self.assert_ends_as_witnessed(pid)[self.qpns[0]], 64)
        self.assertEqual(self.last_sends(), {self.qpns[0]: [
            (1 + 1000 * 7 % 128, "own"), (100, "none"), (101, "none"), (102, "none")]})
        self.assertEqual(self.json("explain", OUT)["verdict"], "unfinished")
        self.assertEqual({tuple(row.values()) for row in self.rows(
            OUT, "--columns", "pid,rank,device,simulated")}, {(str(pid), "5", "mlx5_sim0", "1")})

    def test_a_hung_process_shows_what_it_waits_for(self) -> None:
        process = self.start("stuck")
        self.snapshot(process.pid, "--keep-payload")
        self.assert_stuck(process.pid)
        self.assertIn("3 sends had not completed", self.mt("explain", OUT).stdout)
        self.finish(process)

    def test_payload_is_zeroed_unless_it_is_asked_for(self) -> None:
        process = self.start("stuck")
        for options, kept in (((), False), (("--keep-payload",), True)):
            self.snapshot(process.pid, *options)
            raw = self.mt("decode", OUT, "--records", "wqe", "--columns", "raw").stdout
            self.assertEqual(b"PPPP".hex() in raw, kept)

    def test_a_first_send_that_hangs(self) -> None:
        self.snapshot(self.start("first_send").pid)
        self.assertEqual(self.last_sends(), {self.qpns[0]: [(100, "none")]})

    def test_an_error_is_shown_with_its_wqe(self) -> None:
        self.snapshot(self.start("failed").pid)
        error, = self.json("explain", OUT)["errors"]
        self.assertEqual((error["status"], error["request"]["length"], error["request"]["rkey"]),
                         ("REM_ACCESS_ERR", 333, "0xbad"))
        self.assertIn("00000bad", error["raw_wqe"])

    def test_an_overwritten_completion_is_no_hang(self) -> None:
        self.snapshot(self.start("crowded_out").pid)
        self.assertEqual(self.last_sends(),
                         {self.qpns[0]: [(8, "unknown")], self.qpns[2]: [(8, "own")] * 4})
        explained = self.json("explain", OUT)
        self.assertEqual((explained["verdict"], explained["outstanding"]["sends"]), ("no_error", 0))

    def test_a_cq_that_spans_the_counter_twice(self) -> None:
        self.snapshot(self.start("long_history", witness=False).pid)
        self.assertEqual(self.last_sends(), {self.qpns[0]: [(8, "later")] * 3 + [(77, "own")]})
        requests = self.rows(OUT, "--records", "request", "--columns", "outcome,length")
        self.assertEqual(sum(row["outcome"] == "completed" for row in requests), 140032 // 64)
        self.assertEqual({row["outcome"] for row in requests}, {"completed", "covered"})

    def test_datagrams_in_a_small_cq_of_wide_entries(self) -> None:
        process = self.start("datagrams")
        self.snapshot(process.pid, "--keep-payload")
        self.assertEqual(self.assert_ends_as_witnessed(process.pid), {self.qpns[0]: 5})
        self.assertEqual([len(row["raw"]) for row in self.rows(OUT, "--columns", "raw")], [256] * 8)

    def test_a_cq_that_was_resized(self) -> None:
        self.snapshot(self.start("resized").pid)
        self.assertEqual(self.last_sends()[self.qpns[0]][-2:], [(1 + 20 * 7 % 128, "own"),
                                                                (100, "none")])

    def test_a_running_process_is_not_called_hung(self) -> None:
        process = self.start("busy", witness=False)
        self.assertIn("still posting on 1 QP", self.snapshot(process.pid).stderr)
        self.assertEqual(self.json("explain", OUT)["verdict"], "no_error")
        self.finish(process)

    def test_readers_give_it_no_times(self) -> None:
        self.snapshot(self.start("stuck").pid)
        rows = self.rows(OUT, "--records", "request", "--clock-khz", 1000000, "--columns",
                         "post_ns,complete_ns,latency_ns")
        self.assertEqual({value for row in rows for value in row.values()}, {""})
        stats = self.mt("stats", OUT, "--clock-khz", 1000000)
        self.assertIn("this is a snapshot", stats.stderr)
        self.assertNotRegex(stats.stdout, r"b/s|a second|\d [mun]s\b|queue depth")
        self.mt("audit", OUT, status=3)
        self.mt("blame", OUT, status=3)
        self.assertIn("nothing to watch", self.mt("top", OUT, status=2).stderr)
        self.mt("diff", OUT, OUT, status=3)
        drawn = self.mt("decode", OUT, "--format", "perfetto", "-o", "timeline.json", status=2)
        self.assertIn("no timeline", drawn.stderr)
        self.assertFalse((self.tmp / "timeline.json").exists())

    def test_a_core_from_the_kernel(self) -> None:
        if SANITIZED or set("|/") & set(Path("/proc/sys/kernel/core_pattern").read_text()):
            self.skipTest("this process would leave no core in its folder")
        before = {*self.tmp.iterdir(), self.tmp / "witness", self.tmp / "fabric"}
        process = self.start("stuck", preexec_fn=allow_cores)
        self.snapshot(process.pid)  # it takes long enough for the device to see the last sends
        (self.tmp / OUT).unlink()
        process.communicate("crash\n")
        written = set(self.tmp.iterdir()) - before
        if not written:
            self.skipTest("the hard limit allows no core")
        self.snapshot(written.pop(), "--keep-payload")
        self.assert_stuck(process.pid)

    def test_a_core_from_gcore(self) -> None:
        if SANITIZED or not shutil.which("gcore"):
            self.skipTest("gcore is missing, or would write a sanitizer's terabytes")
        process = self.start("stuck")
        self.finish(self.spawn("gcore", process.pid))
        self.snapshot(f"core.{process.pid}", "--keep-payload")
        self.assert_stuck(process.pid)


class NoRings(SnapshotCase):
    def start(self, *argv: Any, **options: Any) -> int:
        process = self.spawn(*argv, stdin=subprocess.PIPE, **options)
        if process.stdout.readline() != "ready\n":
            self.assertIn("device", argv)
            self.skipTest("io_uring is not available")
        return process.pid

    def test_a_large_process_is_left_as_it_was(self) -> None:
        pid = self.start(DECOY, 256)
        status = Path(f"/proc/{pid}/status")
        self.assert_no_ring(pid)
        shared_kb, = (int(line.split()[1]) for line in status.read_text().splitlines()
                      if line.startswith("RssShmem:"))
        self.assertLess(shared_kb, 4096)  # of 256 MiB, of which it has used one page

    def test_an_interpreter(self) -> None:
        self.assert_no_ring(self.start(sys.executable, "-c", (
            "import ctypes; ctypes.CDLL(None).prctl(0x59616d61, ctypes.c_long(-1), 0, 0, 0)\n"
            "kept = {n: (n / 7, str(n), n.to_bytes(40, 'big')) for n in range(200000)}\n"
            "print('ready', flush=True); input()")))

    def test_a_device_mapping_is_not_read(self) -> None:
        ring = self.write("ring", cores.traffic(0x1a7, 9, 0)[0])
        self.snapshot(self.start(DECOY, 1, ring, "ordinary"))
        self.assertEqual(list(self.last_sends()), ["0x1a7"])
        self.assert_no_ring(self.start(DECOY, 1, ring, "device"))

    def test_lack_of_permission_says_what_would_grant_it(self) -> None:
        pid = self.start(sys.executable, "-c", (
            "import ctypes; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)\n"  # PR_SET_DUMPABLE
            "print('ready', flush=True); input()"))
        if os.geteuid():
            refusal, remedy = self.snapshot(pid, status=2), "not dumpable.*sudo"
        else:
            with MLX5TRACE.open("rb") as program:  # the build's folder may be closed to others
                refusal = self.finish(self.spawn(
                    f"/proc/self/fd/{program.fileno()}", "snapshot", pid, "-o", "/dev/null",
                    user=NOBODY, pass_fds=[program.fileno()],
                    env={"ASAN_OPTIONS": "detect_leaks=0"}), 2)
            remedy = "another user's.*sudo"
        self.assertRegex(refusal.stderr, f"no permission .* process {pid}: .*{remedy}")

    def test_a_process_that_has_ended(self) -> None:
        process = self.spawn("true")
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        self.assertRegex(self.snapshot(process.pid, status=2).stderr, "has exited|is no process")
        self.assertIn("there is no process", self.snapshot(2 ** 31 - 1, status=2).stderr)
