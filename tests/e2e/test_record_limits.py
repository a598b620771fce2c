"""The recorder takes little of what a program and its host may be short of."""

import os
import resource
import signal
import subprocess
import time
import unittest
from pathlib import Path

from harness import PROGRAMS, SANITIZED, needs_memory_cap
from recording import TRACE, RecordCase, numbers, recorder

LIMITS = PROGRAMS / "record_limits"
WRITES = 10
THREADS = 40
ROUNDS = 3


class Limits(RecordCase):
    @unittest.skipIf(SANITIZED, "a sanitizer's frames are larger")
    def test_a_thread_with_the_smallest_stack(self) -> None:
        self.record(LIMITS, "small_stack")
        self.assert_complete(WRITES)

    def test_a_forked_child_that_closes_the_descriptor_can_still_poll(self) -> None:
        self.record(LIMITS, "closed_descriptor")
        self.assert_complete(WRITES)

    def test_a_slot_that_the_device_may_be_writing_again_is_not_copied(self) -> None:
        self.record(LIMITS, "nearly_overrun")
        self.assertEqual([row["wqe_counter"] for row in self.rows(TRACE)], ["", *"1234567"])
        self.assert_complete(8)

    def test_a_program_with_no_descriptor_to_spare(self) -> None:
        self.record(LIMITS, "no_descriptor")
        self.assert_complete(WRITES)

    @unittest.skipIf(SANITIZED, "a sanitizer ignores mlockall")
    def test_locking_all_memory_does_not_fill_the_buffer(self) -> None:
        peak_kib = int(self.record(LIMITS, "locked").stdout.split()[0])
        if not peak_kib:
            self.skipTest("'ulimit -l' is too low to lock all memory")
        self.assertLess(peak_kib, 128 << 10)
        self.assert_complete(WRITES)

    def test_a_reused_descriptor_gives_no_asynchronous_event(self) -> None:
        self.record(LIMITS, "reused_descriptor")
        self.assertEqual(self.kinds("async_event"), [])

    def stalled_rush(self, *options: str) -> subprocess.Popen:
        process = self.spawn(*recorder(*options), LIMITS, "rush", stdin=subprocess.PIPE)
        self.assertEqual(process.stdout.readline(), "ready\n")
        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        return process

    def test_lossless_threads_wait_for_their_buffers(self) -> None:
        process = self.stalled_rush("--lossless")
        process.stdin.write("\n" * ROUNDS)
        process.stdin.flush()
        time.sleep(0.5)  # longer than a thread waits without --lossless
        process.send_signal(signal.SIGCONT)
        self.finish(process)
        self.assert_complete(ROUNDS * THREADS)

    @needs_memory_cap
    def test_lossless_threads_do_not_wait_for_buffers_that_cannot_be_had(self) -> None:
        process = self.spawn(*recorder("--lossless"), LIMITS, "rush", stdin=subprocess.PIPE)
        self.assertEqual(process.stdout.readline(), "ready\n")
        pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[0])
        room = pages * resource.getpagesize() + (128 << 20)
        resource.prlimit(process.pid, resource.RLIMIT_AS, (room, room))
        process.stdin.write("\n" * ROUNDS)
        process.stdin.flush()
        self.assertIn("got no buffer", self.finish(process).stderr)
        self.assertEqual(len(self.wqes()) + sum(loss["entries"] for loss in self.kinds("loss")),
                         ROUNDS * THREADS)

    def test_threads_that_start_during_a_stall_get_their_buffers_after_it(self) -> None:
        process = self.stalled_rush()
        self.resume(process)
        process.send_signal(signal.SIGCONT)
        self.eventually(lambda: "dropped" in self.mt("decode", TRACE, status=None).stderr)
        self.resume(process)
        self.resume(process, until="ok rush")
        self.finish(process)
        posted = numbers(self.wqes())
        self.assertEqual(sorted(posted)[-THREADS:], list(range(2 * THREADS, 3 * THREADS)))
        self.assertEqual(len(posted) + sum(loss["entries"] for loss in self.kinds("loss")),
                         ROUNDS * THREADS)

    def test_256_ranks_fit_in_a_hosts_4096_segments(self) -> None:
        process = self.start("write", 1, "wait", env={"PMI_RANK": "3"})
        segments = Path(f"/proc/{process.pid}/maps").read_text().count("/SYSV")
        self.assertIn(segments, range(2, 10))
        self.resume(process, until="done")
        self.finish(process)
