"""top --prometheus, as Prometheus's own checker sees it."""

import shutil
import unittest

from harness import BUILD, PROGRAMS, Case
from rings import ring

PROMTOOL = shutil.which("promtool") or shutil.which(BUILD / "tools/promtool")


@unittest.skipUnless(PROMTOOL, "promtool is missing (make setup test-apps)")
class Promtool(Case):
    def check(self, job: str) -> str:
        self.mt("top", job, "--prometheus", "job.prom")
        with (self.tmp / "job.prom").open() as metrics:
            done = self.finish(self.spawn(PROMTOOL, "check", "metrics", stdin=metrics))
        self.assertEqual(done.stderr, "")
        return (self.tmp / "job.prom").read_text()

    def test_a_job_with_a_finding(self) -> None:
        self.assertIn('finding_cost_seconds{host="node0",rank="3",kind="slow_link"}',
                      self.check(ring(self, "job", slow=3)))

    def test_processes_without_a_rank_share_a_series(self) -> None:
        for name in "ab":
            self.mt("record", "--sim", "-o", name, "--", PROGRAMS / "streams", 1, 1)
        self.assertRegex(self.check("."), r'sends_total{host=".*",rank=""} 8\n')
