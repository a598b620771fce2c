"""Every analysis gives the same bytes, warnings and exit status with any number of threads."""

import os
import re
import subprocess
from typing import Any

from harness import BUILD, Case


class Workers(Case):
    def traffic(self, entries: int, qps: int) -> str:
        with open(self.tmp / "trace", "wb") as trace:
            self.finish(self.spawn(BUILD / "bench/traffic", "trace", "mixed", entries, qps,
                                   stdout=trace))
        return "trace"

    def same(self, *args: Any) -> bytes:
        """Standard output and error together, which must not depend on the threads."""
        results = [self.mt(*args, "--workers", workers, status=None, stderr=subprocess.STDOUT,
                           encoding=None, errors=None) for workers in (1, 3)]
        self.assertIn(results[0].returncode, (0, 1, 3), results[0].stdout[-2000:])
        self.assertEqual(results[0].returncode, results[1].returncode, args)
        self.assertTrue(results[0].stdout == results[1].stdout, args)
        return results[0].stdout

    def test_every_analysis_of_more_queues_than_stay_in_the_cache(self) -> None:
        trace = self.traffic(60000, 600)
        for args in (("stats",), ("stats", "--json"), ("diff", trace, "--json"), ("explain",),
                     ("blame", "--json"), ("audit",), ("report", "-o", "-"),
                     ("edit", "--opcode", "SEND", "-o", "-"), ("replay", "--dry-run")):
            with self.subTest(args):
                self.same(*args, trace)

    def test_a_job_with_a_damaged_file_and_one_that_is_no_trace(self) -> None:
        os.mkdir(self.tmp / "job")
        self.finish(self.spawn(BUILD / "bench/traffic", "job", "mixed", 70000, 4, 3, "job"))
        damaged = sorted((self.tmp / "job").iterdir())[1]
        content = bytearray(damaged.read_bytes())
        content[len(content) // 3] ^= 1
        damaged.write_bytes(content)
        self.write("job/notes.txt", "nothing of ours\n")
        text = self.same("stats", "job").decode()
        self.assertEqual(text.count("warning: skipped"), 1)
        self.assertRegex(text, rf"warning: job/{re.escape(damaged.name)}: .*damaged")

    def test_text_and_json_agree_though_text_gathers_less(self) -> None:
        for qps in (2, 40):
            trace = self.traffic(30000, qps)
            figures, text = self.json("stats", trace), self.mt("stats", trace).stdout
            whole = self.mt("stats", trace, "--all").stdout
            shown = [line.split() for line in text.splitlines()
                     if re.match(r"  (sent|received) ", line)]
            self.assertGreater(len(shown), 30)
            self.assertEqual([line for line in shown
                              if line not in [row.split() for row in whole.splitlines()]], [])
            for table in ("sizes", "qps", "groups"):
                self.assertEqual(sum(row["requests"] for row in figures[table]),
                                 sum(row["requests"] for row in figures["opcodes"]))

    def test_no_workers_is_refused(self) -> None:
        self.assertIn("--workers", self.mt("stats", "x", "--workers", 0, status=2).stderr)
