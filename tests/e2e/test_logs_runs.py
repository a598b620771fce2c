"""Runs in a log that was appended to, and a log that is followed as it grows."""

import itertools
import os
import signal
import unittest
from typing import Any

from harness import MLX5TRACE, PROGRAMS
from logs import Entry, LogCase, Process, Queue, error_cqe, text_of
from perftest import SIM, run_pair

DEBUG_LIB_DIR = os.environ.get("MLX5TRACE_DEBUG_LIB_DIR")
SECOND = 10**9


def queue_in(run: int, qpn: int = 0x101, cqn: int = 0x401, seed: int = 0) -> Queue:
    return Queue(Process(seed or run, (1000 + run) * SECOND), qpn, cqn)


def only(kind: str, entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry.kind == kind]


class RunsCase(LogCase):
    def lengths(self, path: Any, records: str = "cqe") -> list[int]:
        """How many records each run has, in order."""
        runs = [row["run"] for row in self.rows(path, "--records", records, "--columns", "run")]
        groups = [(run, len(list(group))) for run, group in itertools.groupby(runs)]
        self.assertEqual([run for run, _ in groups], [str(n + 1) for n in range(len(groups))])
        return [length for _, length in groups]


class Runs(RunsCase):
    def check(self, entries: list[Entry], expected: list[int], records: str = "cqe") -> None:
        self.assertEqual(self.lengths(self.write("log", text_of(entries)), records), expected)

    def test_the_same_numbers_at_other_addresses(self) -> None:
        entries = queue_in(1).traffic(5) + queue_in(2).traffic(600) + queue_in(3).traffic(1)
        self.check(entries, [5, 600, 1])
        self.assertEqual(len(self.rows("log", "--run", 2)), 600)
        self.check(only("wqe", entries), [5, 600, 1], "wqe")
        self.check(only("cqe", entries), [5, 600, 1])

    def test_other_numbers_as_hardware_gives_them(self) -> None:
        entries = queue_in(1).traffic(9) + queue_in(2, 0x24D, 0x1A9E).traffic(7)
        self.check(entries, [9, 7])
        self.check(only("wqe", entries), [9, 7], "wqe")
        self.check(only("cqe", entries), [9, 7])

    def test_the_same_addresses_as_under_a_debugger(self) -> None:
        self.check(queue_in(1).traffic(9) + queue_in(2, seed=1).traffic(7), [9, 7])

    def test_a_log_twice_over(self) -> None:
        for requests in 1, 2, 300:
            self.check(queue_in(1).traffic(requests) * 3, [requests] * 3)
        self.check(only("cqe", queue_in(1).traffic(300, 100, 100)) * 2, [3, 3])

    def test_receivers(self) -> None:
        first, second = queue_in(1), queue_in(2)
        self.check([first.receive() for _ in range(512)] + [second.receive()], [512, 1])

    def test_a_receiver_whose_cq_gets_the_same_number(self) -> None:
        first, second = queue_in(1), queue_in(2, qpn=0x24D)
        self.check([first.receive() for _ in range(5)] + [second.receive()], [5, 1])

    def test_several_qps(self) -> None:
        entries = []
        for run in 1, 2:
            process = Process(run, run * SECOND)
            queues = [Queue(process, 0x101 + n, 0x401) for n in range(300)]
            entries += [entry for queue in queues * 2 for entry in queue.traffic(1)]
        self.check(entries, [600, 600])

    def test_deep_queues_twice_over(self) -> None:
        process = Process(1)
        posted = [(queue, queue.post()) for queue in [Queue(process, 0x101 + n, 0x401)
                                                      for n in range(8)] for _ in range(128)]
        self.check(([wqe for _, wqe in posted] + [q.complete(wqe) for q, wqe in posted]) * 2,
                   [1024, 1024])

    def test_a_receiver_and_then_a_sender(self) -> None:
        first = queue_in(1)
        self.check([first.receive() for _ in range(50)] + queue_in(2, cqn=0x402).traffic(9),
                   [50, 9])

    def test_a_slow_reply_is_no_new_run(self) -> None:
        queue = queue_in(1)
        entries = [queue.receive()]
        queue.process.ticks += SECOND
        queue.cqn += 1
        self.check(entries + queue.traffic(1), [2])

    def test_nothing_is_joined_across_runs(self) -> None:
        killed = queue_in(1)
        text = text_of(killed.traffic(2) + [killed.post(), killed.post()])[:-20]
        rows = self.rows(self.write("log", text + text_of(queue_in(2).traffic(4))),
                         "--records", "request")
        self.assertEqual([(row["run"], row["status"]) for row in rows],
                         [("1", "SUCCESS")] * 2 + [("1", "")] + [("2", "SUCCESS")] * 4)

    def test_a_run_that_was_killed_at_any_byte(self) -> None:
        first, second = queue_in(1), queue_in(2).traffic(3)
        start, last = text_of(first.traffic(20)), text_of(first.traffic(1))
        for size in range(0, len(last), 3):
            self.write(f"{size:03}.log", start + last[:size] + text_of(second))
        rows = self.rows(self.tmp, "--records", "wqe", "--run", 2, "--columns", "wqe_index")
        self.assertEqual(len(rows), 3 * len(range(0, len(last), 3)))

    def test_index_wrap_is_no_new_run(self) -> None:
        queue = queue_in(1)
        queue.index = queue.received = 65500
        self.check(queue.traffic(100, 7) + [queue.receive() for _ in range(100)], [200])

    def test_an_aborted_batch_is_no_new_run(self) -> None:
        queue = queue_in(1)
        aborted = [queue.post(), queue.post()]
        queue.index = 0
        self.check(aborted + queue.traffic(3), [5], "wqe")

    def test_a_reset_is_no_new_run(self) -> None:
        for failure in [], [Entry("cqe", 0x401, error_cqe(0x101, 5))]:
            queue = queue_in(1)
            entries = queue.traffic(5) + [queue.post()] + failure
            queue.index = 0
            queue.process.ticks += SECOND * len(failure)
            self.check(entries + queue.traffic(5), [11], "wqe")

    def test_a_late_qp_is_no_new_run(self) -> None:
        first = queue_in(1)
        entries = first.traffic(5)
        first.process.ticks += 60 * SECOND
        self.check(entries + Queue(first.process, 0x102, 0x402).traffic(5), [10])

    def test_a_number_used_again_beside_a_live_qp_is_no_new_run(self) -> None:
        process = Process(1)
        steady = Queue(process, 0x100, 0x400)
        entries = []
        for _ in range(3):
            entries += steady.traffic(2) + Queue(process, 0x101, 0x401).traffic(3)
        self.check(entries + steady.traffic(2), [17])

    def test_slots_of_an_srq_are_no_new_run(self) -> None:
        queue, entries = queue_in(1), []
        for slot in 0, 1, 2, 3, 1, 0, 3, 2, 0, 1:
            queue.received = slot
            entries.append(queue.receive())
            queue.process.ticks += SECOND
        self.check(entries, [10])


@unittest.skipUnless(DEBUG_LIB_DIR, "no MLX5_DEBUG build of rdma-core (MLX5TRACE_DEBUG_LIB_DIR)")
class RealLibrary(RunsCase):
    def logged(self, mask: str, name: str) -> tuple:
        return ("env", f"LD_LIBRARY_PATH={DEBUG_LIB_DIR}", f"MLX5_DEBUG_MASK={mask}",
                f"MLX5_DEBUG_FILE={self.tmp / name}", *SIM)

    def test_perftest_three_times(self) -> None:
        for mask in "0x14", "0xff":
            for count in 5, 300, 40:
                run_pair(self, "ib_send_bw", "-n", count, "-Q", 1, "-s", 64,
                         client=self.logged(mask, mask + "c"), server=self.logged(mask, mask + "s"))
            for name in mask + "c", mask + "s":
                self.assertEqual(self.lengths(name), [5, 300, 40])
                self.mt("decode", name, "--strict")

    def test_a_program_that_fails_twice(self) -> None:
        for _ in range(2):
            self.finish(self.spawn(*self.logged("0xff", "log"), PROGRAMS / "faults",
                                   "local_overrun"), None)
        rows = self.rows("log", "--errors", "--columns", "run,status")
        self.assertEqual([row["run"] for row in rows if row["status"] == "LOC_PROT_ERR"],
                         ["1", "2"])


class Follow(LogCase):
    def test_whole_records_come_at_once_and_half_ones_wait(self) -> None:
        cqes = [entry.text() for entry in only("cqe", queue_in(1).traffic(4))]
        log = self.write("log", cqes[0] + cqes[1][:100])
        process = self.spawn(MLX5TRACE, "decode", log, "--follow", "--columns", "run,wqe_counter")
        self.assertEqual(process.stdout.readline(), "run,wqe_counter\n")
        self.assertEqual(process.stdout.readline(), "1,0\n")
        with log.open("a") as file:
            file.write(cqes[1][100:] + cqes[2])
        self.assertEqual([process.stdout.readline() for _ in range(2)], ["1,1\n", "1,2\n"])
        self.write("new", cqes[3]).replace(log)
        self.assertEqual(process.stdout.readline(), "2,3\n")
        process.send_signal(signal.SIGINT)
        self.assertNotIn("warning", self.finish(process).stderr)
