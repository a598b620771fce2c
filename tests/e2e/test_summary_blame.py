"""blame on summaries that were each made of one rank alone, and so know nothing of the others."""

import re
import time

import jobs
from harness import BUILD, PROGRAMS, TIMEOUT_S
from summaries import SummaryCase, named

SMALL = {"bytes": 32 << 10, "compute_us": 1000, "steps": 12}


class Modelled(SummaryCase):
    """The jobs are too long for every silence to be kept, and the clocks are milliseconds apart."""

    def blame(self, pattern: str, *faults: str) -> dict:
        self.model("job.mlx5t", pattern, "ranks=5", "steps=150", "skew_us=8000", "bad=2", *faults)
        self.summarize_apart("job.mlx5t", range(5))
        return self.json("blame", "sums", status=None)

    def test_waits_for_flags_are_told_from_own_time(self):
        self.assertEqual(named(self.blame("ring")), ("none", []))
        for fault, kind, cost_ms in (("late_us=4000", "late", 150 * 4),
                                     ("stall_every=10", "stalls", 15 * 20)):
            result = self.blame("ring", fault)
            self.assertEqual(named(result), ("found", [(kind, 2)]))
            self.assertAlmostEqual(result["findings"][0]["cost_ns"] / 1e6, cost_ms,
                                   delta=cost_ms / 5)
            self.assertIn("estimated from samples", str(result["notes"]))

    def test_links_and_hangs(self):
        for pattern, fault, kind in (("alltoall", "slow_in=1", "slow_link"),
                                     ("ring", "slow_out=1", "slow_link"),
                                     ("tree", "hang_at=100", "hung")):
            self.assertEqual(named(self.blame(pattern, fault)), ("found", [(kind, 2)]))

    def test_a_missing_summary_is_named(self):
        self.blame("ring")
        (self.tmp / "sums/3.mlx5t").unlink()
        self.assertIn("of rank 3", self.json("blame", "sums", status=3)["text"])

    def test_own_time_says_how_far_it_may_be_off(self):
        (self.tmp / "job").mkdir()
        self.finish(self.spawn(BUILD / "bench/traffic", "job", "mixed", 40000, 8, 2, "job"))
        self.summarize_apart("job", range(2))
        ours, theirs = (self.json("blame", name, status=None) for name in ("sums", "job"))
        error_ms = float(re.search(r"off by up to ([\d.]+) ms", str(ours["notes"]))[1])
        for row, expected in zip(ours["by_rank"], theirs["by_rank"], strict=True):
            self.assertLessEqual(abs(row["own_ns"] - expected["own_ns"]), error_ms * 1e6)

    def test_waits_of_microseconds(self):
        result = self.blame("ring", "mbps=800000", "compute_us=0", "late_us=25")
        self.assertEqual(named(result), ("found", [("late", 2)]))


class Recorded(SummaryCase):
    """The faults are large, so that a loaded machine hides none."""

    def assert_finds(self, kinds: tuple, rank: int) -> None:
        for trace in self.tmp.glob("run/*"):
            self.mt("summarize", trace, "-o", "sums/")
        for folder in ("run", "sums"):
            findings = named(self.json("blame", folder, status=1))[1]
            self.assertEqual(next(found for kind, found in findings if kind in kinds), rank, folder)
        self.assert_same_stats(["sums"], ["run"])
        self.mt("summarize", "run", "-o", "together.mlx5t")
        self.assertEqual(*(named(self.json("blame", name, status=1))
                           for name in ("together.mlx5t", "run")))

    def test_a_slow_link(self):
        jobs.record(jobs.Job("alltoall", 4, {**SMALL, "bad": 2}, bad_gbps=0.5), self.tmp)
        self.assert_finds(("slow_link",), 2)

    def test_a_late_rank_among_ranks_that_wait_on_their_memory(self):
        jobs.record(jobs.Job("flags", 4, {**SMALL, "bad": 3, "late_us": 100000}), self.tmp)
        self.assert_finds(("late", "stalls"), 3)

    def test_stalls_in_a_ring(self):
        jobs.record(jobs.Job("ring", 4, {**SMALL, "bad": 1, "stall_every": 3, "stall_us": 300000}),
                    self.tmp)
        self.assert_finds(("late", "stalls"), 1)

    def test_a_killed_rank(self):
        job = jobs.Job("butterfly", 4, {**SMALL, "bad": 3, "kill_at": 5})
        with jobs.running(job, self.tmp) as ranks:
            ranks[3].wait(TIMEOUT_S)
            jobs.stop(ranks)
        self.assert_finds(("died",), 3)

    def test_a_hang_while_the_job_runs(self):
        deadline, findings = time.monotonic() + TIMEOUT_S, []
        job = jobs.Job("ring", 4, {**SMALL, "bad": 1, "hang_at": 5})
        with jobs.running(job, self.tmp) as ranks:
            while ("hung", 1) not in findings and time.monotonic() < deadline:
                time.sleep(0.5)
                written = [self.mt("summarize", "--force", f"run/{rank}.mlx5t", "-o",
                                   "sums/%r.mlx5t", status=None).returncode for rank in range(4)]
                findings = [] if any(written) else named(self.json("blame", "sums", status=None))[1]
            jobs.stop(ranks)
        self.assertIn(("hung", 1), findings)

    def test_incidents_within_a_process(self):
        self.mt("record", "--sim", "--gbps", 2, "-o", "run", "--", PROGRAMS / "storage", "queued")
        self.mt("summarize", "run", "-o", "s.mlx5t")
        ours, theirs = ([(found["kind"], found["cost_ns"], found["details"])
                         for found in self.json("blame", name, status=1)["findings"]]
                        for name in ("s.mlx5t", "run"))
        self.assertEqual(ours, theirs)
        self.assertIn("queued_behind", str(ours))
