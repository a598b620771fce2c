"""A collector that falls behind compresses on a second core, and nothing else changes."""

import os
import signal

from harness import TIMEOUT_S
from recording import TRACE, RecordCase, needs_two_cores

# More than a quarter of this buffer, and several blocks.
REQUESTS = 20000
BUFFER = ("--buffer", "8M")


@needs_two_cores
class Behind(RecordCase):
    def assert_in_order(self) -> None:
        for records in ("wqe", "cqe"):
            self.assertEqual([int(value, 0) for value in self.column(records, "wr_id")],
                             list(range(REQUESTS)))
        self.assertIn(f"{2 * REQUESTS:,} entries", self.mt("verify", TRACE).stdout)

    def test_every_record_comes_in_order_to_a_file_or_a_flight_recorder(self) -> None:
        for options in ((), ("--last", "8M")):
            with self.subTest(options):
                process = self.fall_behind(REQUESTS, "--force", *BUFFER, *options)
                self.await_second_core(process)
                self.eventually(lambda: len(self.column("cqe", "qpn")) == REQUESTS)
                self.resume(process, until="done")
                self.assertIn(f"{2 * REQUESTS:,} entries", self.finish(process).stderr)
                self.assert_in_order()

    def test_a_signal_still_reaches_the_job(self) -> None:
        process = self.fall_behind(REQUESTS, *BUFFER)
        self.await_second_core(process)
        process.terminate()
        process.wait(TIMEOUT_S)  # finish() would close the input that the job waits on
        self.finish(process, 128 + signal.SIGTERM)
        self.assert_in_order()

    def test_a_failed_write_leaves_the_blocks_before_it_and_the_job(self) -> None:
        process = self.fall_behind(5 * REQUESTS, file_bytes=100000)
        self.resume(process, until="done")
        self.assertIn("File too large", self.finish(process).stderr)
        found = [int(value, 0) for value in self.column("wqe", "wr_id")]
        self.assertTrue(0 < len(found) < 5 * REQUESTS)
        self.assertEqual(found, list(range(len(found))))

    def test_a_collector_that_was_given_one_core_keeps_to_it(self) -> None:
        process = self.fall_behind(REQUESTS, *BUFFER, "--collector-cpu",
                                   max(os.sched_getaffinity(0)))
        self.eventually(lambda: len(self.column("cqe", "qpn")) == REQUESTS)
        self.assertEqual(len(os.listdir(f"/proc/{process.pid}/task")), 2)
        self.resume(process, until="done")
        self.finish(process)
