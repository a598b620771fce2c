"""How well a dependent replay, a process for each rank, foretells a job on other links."""

import statistics
from pathlib import Path
from typing import Optional

from measure import show

import jobs
from replaying import ReplayCase

GBPS = 1
ROUNDS = 3
# A pattern, its ranks, and whether it writes data and a flag in place of each send.
JOBS = (("ring", 4, False), ("flags", 8, False), ("tree", 7, False), ("tree", 5, True),
        ("alltoall", 8, False), ("alltoall", 4, True), ("pairwise", 4, False),
        ("butterfly", 8, False))
ARGUMENTS = {"steps": 12, "bytes": 256 << 10, "compute_us": 3000}


class Trial(ReplayCase):
    def record(self, pattern: str, ranks: int, by_flags: bool,
               slow: Optional[int]) -> tuple[Path, int]:
        """The traces, and the nanoseconds from their first post to their last completion."""
        folder = self.tmp / f"{pattern}-{slow}"
        arguments = {**ARGUMENTS, "bad": slow or 0, "notice": int(by_flags)}
        jobs.record(jobs.Job(pattern, ranks, arguments, GBPS, None if slow is None else GBPS / 2),
                    folder)
        run = folder / "run"
        return run, self.json("replay", run, "--dry-run")["planned_duration_ns"]

    def replay_ns(self, run: Path, ranks: int, slow: Optional[int]) -> int:
        links = {rank: ("--gbps", GBPS / 2 if rank == slow else GBPS) for rank in range(ranks)}
        return self.replay_ranks(ranks, run, "--mode", "dependent", own=links)["duration_ns"]


def try_once(pattern: str, ranks: int, by_flags: bool, slow: int) -> list[tuple[int, int]]:
    """A replay's time and the real job's, for each of the three questions."""
    trial = Trial()
    trial.setUp()
    try:
        healthy, healthy_ns = trial.record(pattern, ranks, by_flags, None)
        faulty, faulty_ns = trial.record(pattern, ranks, by_flags, slow)
        return [(trial.replay_ns(healthy, ranks, None), healthy_ns),
                (trial.replay_ns(healthy, ranks, slow), faulty_ns),
                (trial.replay_ns(faulty, ranks, None), healthy_ns)]
    finally:
        trial.doCleanups()


def main() -> None:
    questions = (("on the same links", 0.10), ("with one link halved", 0.15),
                 ("with the slow link repaired", 0.15))
    for pattern, ranks, by_flags in JOBS:
        print(f"{pattern}{' by flags' if by_flags else ''}, {ranks} ranks at {GBPS} Gb/s on the "
              f"software device; the worst of {ROUNDS}, each with another rank slow")
        rounds = [try_once(pattern, ranks, by_flags, (1 + i * (ranks - 1) // 2) % ranks)
                  for i in range(ROUNDS)]
        for (question, allowed), times in zip(questions, zip(*rounds)):
            replay_ns, job_ns = max(times, key=lambda pair: abs(pair[0] / pair[1] - 1))
            median = statistics.median(replayed / real for replayed, real in times)
            show(question, f"{replay_ns / 1e6:.0f} ms",
                 f"job: {job_ns / 1e6:.0f} ms; median {median:.2f}x", replay_ns / job_ns,
                 f"within {allowed:.0%}", abs(replay_ns / job_ns - 1) <= allowed)


if __name__ == "__main__":
    main()
