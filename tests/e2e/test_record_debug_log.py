"""record --source debug-log."""

import os
import subprocess
import unittest
from collections import Counter

from harness import PROGRAMS
from recording import STEPS, TRACE, RecordCase, numbers, recorder

DEBUG_LOG = ("--source", "debug-log")
PRINTER = PROGRAMS / "record_printer"
LIB_DIR = os.environ.get("MLX5TRACE_DEBUG_LIB_DIR")

needs_debug_library = unittest.skipUnless(LIB_DIR, "no debug libmlx5 (MLX5TRACE_DEBUG_LIB_DIR)")


class DebugLog(RecordCase):
    def setUp(self) -> None:
        super().setUp()
        (self.tmp / "scratch").mkdir()
        self.env["TMPDIR"] = str(self.tmp / "scratch")

    def assert_whole(self, queues: int, count: int) -> None:
        rows = self.rows(TRACE, "--records", "request", "--strict")
        self.assertEqual(Counter(row["outcome"] for row in rows), {"completed": queues * count})
        for qpn in {row["qpn"] for row in rows}:
            self.assertEqual(numbers([row for row in rows if row["qpn"] == qpn], "length"),
                             list(range(1, count + 1)))
        self.assertEqual(list((self.tmp / "scratch").glob("mlx5trace-debug*")), [])

    def test_processes_and_threads_do_not_tear_each_other(self) -> None:
        self.record(PRINTER, 2, 3, 1000, options=DEBUG_LOG)
        self.assert_whole(6, 1000)
        wqes = self.wqes()
        self.assertEqual(len({(row["qpn"], row["pid"], row["tid"]) for row in wqes}), 6)
        self.assertEqual(len({row["tid"] for row in wqes}), 6)
        self.assertTrue(all(row["host_ns"] for row in wqes))

    def test_a_killed_command_loses_nothing(self) -> None:
        self.record(PRINTER, 1, 1, 10, "kill", options=DEBUG_LOG, status=137)
        self.assert_whole(1, 10)

    def test_text_that_comes_by_another_way_is_read_while_the_command_runs(self) -> None:
        self.finish(self.spawn(PRINTER, 1, 1, 9000,
                               env={"MLX5_DEBUG_FILE": "log", "MLX5_DEBUG_MASK": "0x14"}))
        for redirection in (">>", ">"):
            with self.subTest(redirection):
                process = self.spawn(*recorder(*DEBUG_LOG), "sh", "-c",
                                     f'cat log {redirection} "$MLX5_DEBUG_FILE"; read line',
                                     stdin=subprocess.PIPE)
                self.eventually(lambda: len(self.column("cqe", "qpn")) == 9000)
                process.communicate("\n")
                self.assertEqual(process.returncode, 0)
                self.assert_whole(1, 9000)
                (self.tmp / TRACE).unlink()

    def test_the_stock_library_gives_its_error_dumps(self) -> None:
        done = self.record(STEPS, "write", 3, "error", options=DEBUG_LOG)
        self.assertIn("only error CQEs", done.stderr)
        row, = self.rows(TRACE)
        self.assertEqual((row["status"], row["wqe_counter"], row["device"]),
                         ("REM_ACCESS_ERR", "3", "mlx5_sim0"))

    def test_it_says_why_nothing_arrived(self) -> None:
        for command, reason in (((STEPS, "write", 3), "built without MLX5_DEBUG"),
                                (("true",), "no device was opened")):
            self.assertIn(reason, self.record(*command, options=DEBUG_LOG, status=2).stderr)
            self.assertFalse((self.tmp / TRACE).exists())

    def test_a_lib_dir_without_the_library_is_refused(self) -> None:
        done = self.record(STEPS, options=("--lib-dir", "scratch"), status=2)
        self.assertIn("holds no libmlx5", done.stderr)
        self.assertEqual(done.stdout, "")

    @needs_debug_library
    def test_a_debug_library_is_chosen_and_prints_what_the_device_saw(self) -> None:
        self.record(PROGRAMS / "record_traffic", "classic",
                    options=("--lib-dir", LIB_DIR, "--keep-payload"),
                    env={"MLX5TRACE_SIM_WITNESS": "witness"})
        witness = [line.split() for line in (self.tmp / "witness").read_text().splitlines()]
        for records, kind in (("wqe", "send"), ("cqe", "cqe")):
            self.assertEqual(sorted(self.column(records, "raw")),
                             sorted(line[-1] for line in witness if line[1] == kind))
        self.assertEqual(set(self.column("wqe", "qp_type,qp_type_guessed")), {"RC,0"})

    @needs_debug_library
    def test_an_error_that_it_prints_twice_is_one_cqe(self) -> None:
        self.record(STEPS, "write", 2, "error", "raise", 9, options=("--lib-dir", LIB_DIR),
                    status=137)
        self.assertEqual(self.column("cqe", "status"), ["SUCCESS", "SUCCESS", "REM_ACCESS_ERR"])

    @needs_debug_library
    def test_its_rings_can_be_recorded_too(self) -> None:
        for case in ("extended", "srq"):
            self.record(PROGRAMS / "record_traffic", case,
                        options=("--lib-dir", LIB_DIR, "--source", "rings"))
            self.assertEqual(set(self.column("request", "outcome,source")), {"completed,device"})
