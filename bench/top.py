"""How long after a rank's last request top names it as hung, on the software device."""

import json
import random
import subprocess
import tempfile
import time
from pathlib import Path

from measure import show

import jobs
from blame import LAUNCHER, missing_for
from harness import MLX5TRACE

RANKS = 8
MPI_RANKS = 4  # they spin
ROUNDS = 2
LIMIT_S = 10


def delay_s(pattern: str, record_options: tuple) -> float:
    """Infinite if it names another rank first, or none in time."""
    launcher, ranks = (LAUNCHER, MPI_RANKS) if pattern.startswith("mpi_") else ((), RANKS)
    bad = random.randrange(ranks)
    job = jobs.Job(pattern, ranks, {"bytes": 32 << 10, "bad": bad, "hang_at": 20},
                   record_options=record_options)
    with tempfile.TemporaryDirectory() as scratch, \
            jobs.running(job, Path(scratch), launcher) as processes, \
            subprocess.Popen([MLX5TRACE, "top", "--json", "--count", str(LIMIT_S),
                              f"{scratch}/run"], stdout=subprocess.PIPE) as top:
        delay = float("inf")
        for frame in map(json.loads, top.stdout):
            hung = [found["rank"] for found in frame["findings"] if found["kind"] == "hung"]
            if hung == [bad]:
                delay = time.time() - (frame["time_ns"] - frame["ranks"][bad]["idle_ns"]) / 1e9
            if hung:
                break
        top.terminate()
        jobs.stop(processes)
    return delay


def main() -> None:
    print("top: from a rank's last request until it is named as hung")
    for pattern in ("ring", "tree", "alltoall", "mpi_allreduce"):
        if missing_for(pattern):
            print(f"  {pattern}: skipped, {missing_for(pattern)}")
            continue
        for name, options in (("traces", ()), ("flight recorders", ("--last", "1M"))):
            worst_s = max(delay_s(pattern, options) for _ in range(ROUNDS))
            show(f"{pattern}, {name}", f"{worst_s:.2f} s", target="3 s at most", met=worst_s <= 3)


if __name__ == "__main__":
    main()
