"""decode's workers, which format, compress and write rows, for ThreadSanitizer to watch."""

from typing import Any

from harness import BUILD, Case


class Decode(Case):
    def traffic(self, *args: Any) -> None:
        with open(self.tmp / "trace", "wb") as trace:
            self.finish(self.spawn(BUILD / "bench/traffic", "trace", *args, stdout=trace))

    def test_rows_from_several_workers(self) -> None:
        self.traffic("mixed", 400000, 20)
        for args in (("-c", "qpn,opcode,host_ns,raw,host"),
                     ("-r", "wqe", "-c", "addr,sges", "--format", "jsonl", "--to", "50ms"),
                     ("-r", "request", "-c", "qpn,opcode,post_ns", "--format", "parquet")):
            with self.subTest(args):
                for count in (1, 4):
                    self.mt("decode", "trace", *args, "--workers", count, "-o", count, "--force")
                self.assertTrue((self.tmp / "1").read_bytes() == (self.tmp / "4").read_bytes())

    def test_a_write_that_fails_on_a_worker(self) -> None:
        self.traffic("perftest", 50000)
        done = self.mt("decode", "trace", "--workers", 4, "-o", "/dev/full", status=2)
        self.assertIn("No space", done.stderr)
