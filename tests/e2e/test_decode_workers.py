"""decode's rows on several threads: the same bytes, and the same ending when something fails."""

import resource
import signal
import subprocess
from typing import Any

import debug_log as log
from harness import BUILD, MLX5TRACE, Case, parse_csv

WORKERS = (1, 2, 7)
BYTES = {"encoding": None, "errors": None}


class Workers(Case):
    def traffic(self, entries: int) -> str:
        with open(self.tmp / "trace", "wb") as trace:
            self.finish(self.spawn(BUILD / "bench/traffic", "trace", "mixed", entries, 20,
                                   stdout=trace))
        return "trace"

    def same(self, *args: Any, **options: Any) -> bytes:
        """The output, which must depend neither on the threads nor on the vector code."""
        plain = self.mt("decode", *args, "--workers", 1, env={"MLX5TRACE_PORTABLE": "1"}, **BYTES,
                        **options).stdout
        for workers in WORKERS:
            done = self.mt("decode", *args, "--workers", workers, **BYTES, **options)
            self.assertTrue(done.stdout == plain, f"{args} differs with {workers} workers")
        return plain

    def test_every_table_is_the_same_text(self) -> None:
        trace = self.traffic(40000)
        for table in ("cqe", "wqe", "request", "object"):
            with self.subTest(table):
                lines = self.same(trace, "-r", table, "-c", "all").count(b"\n")
                objects = self.same(trace, "-r", table, "--format", "jsonl").count(b"\n")
                self.assertEqual(lines, 1 + objects)

    def test_row_groups_are_the_same_bytes(self) -> None:
        self.same(self.traffic(400000), "-r", "request", "--format", "parquet")

    def test_rows_keep_their_order_and_values(self) -> None:
        self.write("log", "".join(log.cqe(0x100 + i % 7, i, log.RESP_SEND, byte_cnt=i * i)
                                  for i in range(30000)))
        text = self.same("log", "-c", "wqe_counter,qpn,byte_cnt").decode()
        self.assertEqual(text.splitlines()[1:],
                         [f"{i},{0x100 + i % 7:#x},{i * i}" for i in range(30000)])

    def test_a_warning_comes_between_the_same_whole_rows(self) -> None:
        trace = bytearray((self.tmp / self.traffic(400000)).read_bytes())
        trace[len(trace) // 2] ^= 0xff
        lines = self.same(self.write("damaged", trace), stderr=subprocess.STDOUT).splitlines()
        first = next(i for i, line in enumerate(lines) if b"mlx5trace: " in line)
        self.assertTrue(lines[first].startswith(b"mlx5trace: warning: "))
        self.assertTrue(0 < first < len(lines) - 1000)
        self.assertEqual(lines[first - 1].count(b","), lines[0].count(b","))

    def test_a_closed_pipe_ends_it_silently(self) -> None:
        trace = self.traffic(200000)
        for workers in WORKERS:
            process = self.spawn(MLX5TRACE, "decode", trace, "--workers", workers)
            process.stdout.readline()
            process.stdout.close()
            self.assertEqual((process.stderr.read(), process.wait()), ("", -signal.SIGPIPE))

    def test_a_full_disk_is_an_error_and_leaves_no_file(self) -> None:
        def limit() -> None:
            resource.setrlimit(resource.RLIMIT_FSIZE, (300000, 300000))

        trace = self.traffic(400000)
        for form in ("csv", "parquet"):
            for workers in WORKERS:
                args = ("decode", trace, "--format", form, "--workers", workers, "-o")
                self.assertIn("No space", self.mt(*args, "/dev/full", status=2).stderr)
                self.assertIn("too large", self.mt(*args, "out", status=2, preexec_fn=limit).stderr)
                self.assertFalse((self.tmp / "out").exists())

    def test_following_shows_every_row_before_more_come(self) -> None:
        self.write("log", "".join(log.cqe(0x100, i, log.RESP_SEND) for i in range(5000)))
        process = self.spawn(MLX5TRACE, "decode", "log", "--follow", "--workers", 4)
        rows = parse_csv("".join(process.stdout.readline() for _ in range(1 + 5000)))
        self.assertEqual([int(row["wqe_counter"]) for row in rows], list(range(5000)))
        process.send_signal(signal.SIGINT)
        self.assertEqual(self.finish(process).stdout, "")
