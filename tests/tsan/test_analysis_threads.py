"""Reading ahead and the analyses' workers, for ThreadSanitizer to watch."""

import os

import debug_log as log
from harness import BUILD, Case


class Analyses(Case):
    def test_a_job_with_errors_and_damage(self) -> None:
        os.mkdir(self.tmp / "job")
        self.finish(self.spawn(BUILD / "bench/traffic", "job", "mixed", 20000, 200, 4, "job"))
        cut = sorted((self.tmp / "job").iterdir())[0]
        cut.write_bytes(cut.read_bytes()[:-10])
        self.write("job/log", "".join(
            log.cqe(0x100 + i % 7, i, log.RESP_SEND if i % 9000 else log.REQ_ERR)
            for i in range(20000)))
        for args in (("stats", "--json"), ("diff", "job"), ("report", "-o", "-"),
                     ("summarize", "-o", "summary", "--force")):
            with self.subTest(args):
                one, four = (self.mt(*args, "job", "--workers", count, status=None)
                             for count in (1, 4))
                self.assertIn(one.returncode, (0, 1, 3), one.stderr)
                self.assertEqual((one.returncode, one.stderr), (four.returncode, four.stderr))
                self.assertTrue(one.stdout == four.stdout)
