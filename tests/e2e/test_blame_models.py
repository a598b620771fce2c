"""blame on generated traces, whose faults are those of tests/tools/model_job.c's arguments."""

import re
from typing import Any

from harness import BUILD, Case

PATTERNS = ("ring", "tree", "alltoall")
# Each costs about 15% or more of an 8-rank job.
FAULTS = {"slow_link": "slow_out=1", "late": "late_us=4000", "stalls": "stall_every=4",
          "hung": "hang_at=10"}


class Models(Case):
    def make(self, *arguments: str) -> None:
        with (self.tmp / "job.mlx5t").open("wb") as file:
            self.finish(self.spawn(BUILD / "tests/tools/model_job", *arguments, stdout=file))

    def blame(self, *arguments: str, status: int = 1) -> dict[str, Any]:
        self.make(*arguments)
        return self.json("blame", "job.mlx5t", status=status)

    def named(self, *arguments: str) -> list[tuple[str, int]]:
        return [(found["kind"], found["rank"]) for found in self.blame(*arguments)["findings"]]

    def test_healthy_jobs_get_no_finding(self):
        for pattern in PATTERNS:
            for more in ("skew_us=0", "skew_us=8000", "compute_us=0", "interleave=1", "ranks=13"):
                with self.subTest(pattern=pattern, more=more):
                    result = self.blame(pattern, more, status=0)
                    self.assertEqual((result["verdict"], result["findings"]), ("none", []))

    def test_each_fault_with_clocks_milliseconds_apart(self):
        for pattern in PATTERNS:
            for kind, fault in FAULTS.items():
                for bad in (2, 7):
                    with self.subTest(pattern=pattern, kind=kind, bad=bad):
                        late = "late_us=8000" if (pattern, kind) == ("tree", "late") else fault
                        self.assertEqual(self.named(pattern, "skew_us=8000", f"bad={bad}", late),
                                         [(kind, bad)])

    def test_1024_ranks(self):
        job = ("ranks=1024", "steps=12", "skew_us=5000", "bad=777")
        self.assertEqual(self.blame("ring", *job, status=0)["ranks"], 1024)
        self.assertEqual(self.named("ring", *job, "slow_out=1"), [("slow_link", 777)])
        self.assertEqual(self.named("ring", *job, "late_us=2000"), [("late", 777)])
        self.assertEqual(self.named("tree", *job, "hang_at=6"), [("hung", 777)])
        self.assertLess(len(self.mt("blame", "job.mlx5t", status=1).stdout.splitlines()), 50)

    def test_the_first_line_is_the_answer(self):
        # Six messages of 1.40 ms instead of 1.05, in a step of 13.6 ms.
        self.make("ring", "bad=5", "slow_out=1")
        self.assertRegex(self.mt("blame", "job.mlx5t", status=1).stdout,
                         r"^Rank 5 \(node5 mlx5_0\) sends at 1\.(50|49) Gb/s while busy; the "
                         r"others reach (2\.00|1\.99)\. That costs the job about 1[456]%\.\n")

    def test_what_a_slow_link_follows(self):
        for fault, follows in (("slow_out=1", "sender"), ("slow_in=1", "receiver"),
                               ("slow_to=6", "path")):
            with self.subTest(fault):
                (found,) = self.blame("alltoall", "bad=3", fault)["findings"]
                self.assertEqual((found["rank"], found["host"], found["follows"]),
                                 (3, "node3", follows))
                self.assertEqual(found["peer"] and found["peer"]["rank"],
                                 6 if follows == "path" else None)
        self.assertEqual(self.named("alltoall", "bad=3", "slow_out=1", "interleave=1"),
                         [("slow_link", 3)])
        self.assertIsNone(self.blame("ring", "bad=3", "slow_out=1")["findings"][0]["follows"])

    def test_the_slowest_pairs_of_a_report_are_not_those_posted_last(self):
        self.make("alltoall", "bad=3", "slow_out=1")
        table = self.mt("report", "job.mlx5t", "-o", "-").stdout.split("pair-table")[1]
        rows = re.findall(r"rank (\d) \(.*?rank \d \(.*?([\d.]+) Gb/s", table, re.DOTALL)[:8]
        self.assertEqual([(rank, round(float(gbps), 1)) for rank, gbps in rows[:7]],
                         [("3", 1.5)] * 7)
        self.assertAlmostEqual(float(rows[7][1]), 2, delta=0.02)

    def test_the_cost_of_a_late_rank(self):
        (found,) = self.blame("ring", "bad=1", "late_us=3000", "steps=41")["findings"]
        self.assertAlmostEqual(found["cost_ns"], 40 * 3e6, delta=12e6)

    def test_stalls_say_how_often_how_long_and_when(self):
        (found,) = self.blame("ring", "bad=3", "stall_every=5", "steps=40")["findings"]
        self.assertEqual(found["count"], 8)
        self.assertAlmostEqual(found["cost_ns"], 8 * 20e6, delta=8e6)
        # Five steps of 5.2 ms of computing and six messages of 1.05 ms, and the stall.
        self.assertAlmostEqual(found["period_ns"], 5 * 11.5e6 + 20e6, delta=3e6)
        self.assertAlmostEqual(found["last_ns"] - found["first_ns"], 7 * found["period_ns"],
                               delta=5e6)
        self.assertIn("8 times, for about 20.0 ms each, regularly", found["text"])

    def test_regular_stalls_that_cost_little(self):
        # 20 ms in every 5 steps of about 137 ms.
        job = ("ring", "bad=3", "stall_every=5", "steps=40", "compute_us=5000", "mbps=95")
        (found,) = self.blame(*job)["findings"]
        self.assertEqual((found["kind"], found["rank"], found["count"]), ("stalls", 3, 8))
        self.assertIn("about 3%", found["text"])

    def test_faults_in_a_job_that_does_not_compute(self):
        for pattern in PATTERNS:
            for kind in ("late", "stalls"):
                with self.subTest(pattern=pattern, kind=kind):
                    self.assertEqual(self.named(pattern, "compute_us=0", "bad=7", FAULTS[kind]),
                                     [(kind, 7)])

    def test_a_hang_has_its_chain_and_its_true_length(self):
        (found,) = self.blame("tree", "bad=7", "hang_at=10")["findings"]
        self.assertAlmostEqual(found["cost_ns"], 3e9, delta=0.15e9)
        self.assertEqual([line.split(":")[0] for line in found["details"][:2]],
                         ["Rank 3 (node3 mlx5_0) waits for rank 7",
                          "Rank 1 (node1 mlx5_0) waits for rank 3"])
        text = self.mt("explain", "job.mlx5t").stdout
        self.assertRegex(text, r"^No error\. Rank 7 \(node7 mlx5_0\) hung.* for (2\.9|3\.0)\d s")
        self.assertNotIn("give their traces", text)
        self.assertNotIn("give their traces", self.mt("explain", "job.mlx5t", "--rank", 0).stdout)
        self.blame("tree", "bad=7", "hang_at=10", "hang_ms=500", status=0)

    def test_a_long_computation_earlier_does_not_delay_naming_a_hang(self):
        job = ("tree", "bad=7", "pause_ms=20000", "hang_at=10", "hang_ms=1500")
        self.assertEqual(self.named(*job), [("hung", 7)])

    def test_the_last_to_finish_a_long_computation_has_not_hung(self):
        job = ("alltoall", "bad=7", "hang_at=10", "busy_ms=5000")
        self.blame(*job, "hang_ms=5400", status=0)
        self.assertEqual(self.named(*job, "hang_ms=6500"), [("hung", 7)])

    def test_explain_tells_of_a_hang_that_has_no_culprit(self):
        self.make("alltoall", "bad=4", "omit=4", "hang_at=10")
        self.assertIn("7 ranks have not moved for over", self.mt("explain", "job.mlx5t").stdout)

    def test_the_culprits_trace_is_missing(self):
        for pattern in PATTERNS:
            for kind, fault in FAULTS.items():
                with self.subTest(pattern=pattern, kind=kind):
                    result = self.blame(pattern, "bad=4", "omit=4", fault, status=3)
                    self.assertEqual((result["verdict"], result["ranks"]), ("inconclusive", 7))
                    self.assertIn("the trace of rank 4", result["text"])

    def test_another_trace_is_missing_or_lossy(self):
        for damage in ("omit=6", "lossy=6", "lossy=2"):
            for kind in ("slow_link", "late", "hung"):
                with self.subTest(damage=damage, kind=kind):
                    self.assertEqual(self.named("ring", "bad=2", "steps=30", damage, FAULTS[kind],
                                                *["hang_at=25"] * (kind == "hung")), [(kind, 2)])
        self.assertIn("rank 6", self.blame("ring", "lossy=6", status=3)["text"])

    def test_filters(self):
        self.make("alltoall", "bad=2", "late_us=4000", "steps=40")
        (found,) = self.json("blame", "job.mlx5t", "--from", "250ms", "--to", "550ms",
                             status=1)["findings"]
        self.assertEqual((found["kind"], found["rank"]), ("late", 2))
        self.assertFalse(self.json("blame", "job.mlx5t", "--opcode", "SEND", status=3)["findings"])
