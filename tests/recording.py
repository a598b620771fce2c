"""What the tests of `record` share."""

import os
import resource
import shutil
import signal
import subprocess
import time
import unittest
from pathlib import Path
from typing import Any, Callable, Optional

from harness import MLX5TRACE, PROGRAMS, TIMEOUT_S, Case

STEPS = PROGRAMS / "record_steps"
TRAFFIC = PROGRAMS / "record_traffic"
TRACE = "out.mlx5t"
# By enum ibv_wr_opcode.
OPCODES = ["RDMA_WRITE", "RDMA_WRITE_IMM", "SEND", "SEND_IMM", "RDMA_READ", "ATOMIC_CS",
           "ATOMIC_FA"]
needs_two_cores = unittest.skipIf(len(os.sched_getaffinity(0)) < 2, "there is only one core")


def words(told: str) -> list[list[str]]:
    """What a program printed, less the last line, which says that its case passed."""
    return [line.split() for line in told.splitlines()[:-1]]


def recorder(*options: Any, output: str = TRACE) -> list[Any]:
    return [MLX5TRACE, "record", "--sim", "-o", output, *options, "--"]


def preloading(library: str) -> dict[str, str]:
    """The second is for when mlx5trace itself is built with AddressSanitizer."""
    return {"LD_PRELOAD": library, "ASAN_OPTIONS": "verify_asan_link_order=0"}


def numbers(rows: list[dict[str, str]], column: str = "wr_id") -> list[int]:
    return [int(row[column], 0) for row in rows]


class RecordCase(Case):
    def record(self, *command: Any, options: tuple = (), status: Optional[int] = 0,
               **more: Any) -> subprocess.CompletedProcess:
        (self.tmp / TRACE).unlink(missing_ok=True)
        return self.finish(self.spawn(*recorder(*options), *command, **more), status)

    def start(self, *steps: Any, options: tuple = (), **more: Any) -> subprocess.Popen:
        """Record record_steps, up to its first "wait"."""
        process = self.spawn(*recorder(*options), STEPS, *steps, stdin=subprocess.PIPE, **more)
        self.assertEqual(process.stdout.readline(), "ready\n")
        return process

    def resume(self, process: subprocess.Popen, until: str = "ready") -> None:
        process.stdin.write("\n")
        process.stdin.flush()
        self.assertEqual(process.stdout.readline(), until + "\n")

    def fall_behind(self, requests: int, *options: Any,
                    file_bytes: int = 0) -> subprocess.Popen:
        """The recorder is stopped during a burst. The job then waits for one more resume()."""
        process = self.start("wait", "burst", requests, "wait", options=options)
        if file_bytes:
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (file_bytes, file_bytes))
        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        self.resume(process)
        process.send_signal(signal.SIGCONT)
        return process

    def await_second_core(self, process: subprocess.Popen, threads: int = 3) -> None:
        """Before, its threads are the collector and the one that passes signals on."""
        self.eventually(lambda: len(os.listdir(f"/proc/{process.pid}/task")) >= threads)

    def eventually(self, condition: Callable[[], Any]) -> None:
        deadline = time.monotonic() + TIMEOUT_S
        while not condition():
            self.assertLess(time.monotonic(), deadline, "it never came to pass")
            time.sleep(0.02)

    def build(self, source: str, *flags: str) -> str:
        if not shutil.which("gcc") or subprocess.run(
                ["gcc", "-xc", "-", "-o", self.tmp / "program", *flags], input=source, text=True,
                capture_output=True, check=False).returncode:
            self.skipTest(f"gcc cannot build with {flags[0]}")
        return "./program"

    def wqes(self, queue: str = "send", trace: Any = TRACE) -> list[dict[str, str]]:
        return [row for row in self.rows(trace, "--records", "wqe") if row["queue"] == queue]

    def column(self, records: str, name: str, trace: Any = TRACE) -> list[str]:
        """One column of a trace that may be long, or still growing."""
        return self.mt("decode", trace, "--records", records, "--columns", name,
                       status=None).stdout.splitlines()[1:]

    def kinds(self, kind: str, trace: Any = TRACE) -> list[dict[str, Any]]:
        return [item for item in self.objects(trace) if item["kind"] == kind]

    def assert_as_told(self, told: str, source: str) -> None:
        expected = [(int(wr_id), OPCODES[int(opcode)], length, inline, last, source)
                    for wr_id, opcode, length, inline, last in words(told)]
        found = [(int(row["wr_id"], 0), row["opcode"], row["length"], row["inline"],
                  row["batch_end"], row["source"]) for row in self.wqes()]
        self.assertEqual(found, expected)
        requests = self.rows(TRACE, "--records", "request", "--strict")
        self.assertEqual({row["outcome"] for row in requests}, {"completed"})
        self.assertEqual(self.kinds("loss"), [])

    def assert_complete(self, count: int, trace: Any = TRACE) -> None:
        """Requests 0 to count - 1 are there, each joined to a completion that follows it."""
        rows = self.rows(trace, "--records", "request", "--strict", "--columns",
                         "wr_id,outcome,post_ns,latency_ns")
        self.assertEqual(sorted(numbers(rows)), list(range(count)))
        self.assertEqual({row["outcome"] for row in rows}, {"completed"})
        self.assertTrue(all(row["post_ns"] and row["latency_ns"] for row in rows))


def child_of(pid: int) -> int:
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[0])
