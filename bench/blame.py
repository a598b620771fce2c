"""How often blame names the right kind and rank, on the software device.

Each round runs every pattern healthy, and with each fault on a random rank. The delay of a late
rank and of stalls is sized from the healthy run, to cost 15%.
"""

import argparse
import collections
import json
import random
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Optional

from measure import BUILD, cost, show

import jobs
from apps.apps import MPIRUN
from harness import MLX5TRACE, TIMEOUT_S

PATTERNS = ("ring", "tree", "alltoall", "mpi_allreduce")
FAULTS = ("healthy", "slow_link", "late", "stalls", "hung", "died")
STEPS = 30
STALL_EVERY = 5
DELAY_SHARE = 0.15
RETRIES = 4
# Open MPI listens on every address, so it gets a network namespace with loopback alone.
LAUNCHER = ("unshare", "-rn", "sh", "-c",
            'PATH=$PATH:/usr/sbin:/sbin; ip link set lo up; exec "$@"',
            "sh", "env", "UCX_TLS=rc_x", *MPIRUN)
MODEL = BUILD / "tests/tools/model_job"


def plant(pattern: str, ranks: int, fault: str, bad: int, step_ms: float) -> jobs.Job:
    delay_us = round(step_ms * 1000 * DELAY_SHARE)
    arguments = {"steps": STEPS, "bytes": 128 << 10, "bad": bad, **{
        "late": {"late_us": delay_us},
        "stalls": {"stall_every": STALL_EVERY, "stall_us": delay_us * STALL_EVERY},
        "hung": {"hang_at": 5},
        "died": {"kill_at": 5},
    }.get(fault, {})}
    return jobs.Job(pattern, ranks, arguments, bad_gbps=0.75 if fault == "slow_link" else None)


def blame(folder: Path) -> dict:
    return json.loads(subprocess.run([MLX5TRACE, "blame", "--json", folder / "run"], check=False,
                                     capture_output=True).stdout or "{}")


def record_stopping(job: jobs.Job, folder: Path, launcher: tuple) -> None:
    """Ends the job once no rank has moved for long enough, whatever blame makes of that."""
    with jobs.running(job, folder, launcher) as processes:
        deadline = time.monotonic() + TIMEOUT_S
        while any(process.poll() is None for process in processes) and time.monotonic() < deadline:
            time.sleep(0.4)
            ranks = blame(folder).get("by_rank", [])
            started = sum(bool(rank["busy_gbps"]) for rank in ranks) == job.ranks
            if started and (max(rank["seen_until_ns"] for rank in ranks) >
                            max(rank["last_ns"] for rank in ranks) + 1.2e9):
                break
        jobs.stop(processes)


def record_delayed(job: jobs.Job, folder: Path, launcher: tuple, healthy_ms: float) -> None:
    """A rank with slack absorbs some of a delay. That much is added, and the job is run again."""
    name = "late_us" if "late_us" in job.arguments else "stall_us"
    due_us = job.arguments[name]
    for _ in range(RETRIES):
        lost = max(jobs.record(job, folder, launcher) / healthy_ms - 1, 0)
        if lost >= DELAY_SHARE * 2 / 3:
            return
        longer_us = job.arguments[name] + round(due_us * (1 - lost / DELAY_SHARE))
        job = job._replace(arguments={**job.arguments, name: longer_us})
        shutil.rmtree(folder)
    jobs.record(job, folder, launcher)


def run_pattern(pattern: str, options: argparse.Namespace, scratch: Path) -> collections.Counter:
    launcher = LAUNCHER if pattern.startswith("mpi_") else ()
    right: collections.Counter = collections.Counter()
    for number in range(options.rounds):
        ranks, step_ms = options.ranks[number % len(options.ranks)], 0.0
        for fault in ("healthy", *options.faults):
            bad = random.randrange(ranks)
            job = plant(pattern, ranks, fault, bad, step_ms)
            folder = Path(tempfile.mkdtemp(prefix=f"{pattern}-{ranks}-{fault}-{bad}-", dir=scratch))
            if fault in ("hung", "died"):
                record_stopping(job, folder, launcher)
            elif fault in ("late", "stalls"):
                record_delayed(job, folder, launcher, step_ms)
            else:
                took_ms = jobs.record(job, folder, launcher)
                step_ms = step_ms or took_ms
            result = blame(folder)
            first = [(found["kind"], found["rank"]) for found in result["findings"][:1]]
            if first == ([] if fault == "healthy" else [(fault, bad)]):
                right[fault] += 1
            else:
                print(f"    {pattern}, {ranks} ranks, {fault} on {bad}: {result['text']}")
    return right


def missing_for(pattern: str) -> Optional[str]:
    if not pattern.startswith("mpi_"):
        return None
    if not jobs.MPI_PROGRAM.exists() or not shutil.which("mpirun"):
        return "Open MPI is missing"
    works = not subprocess.run([*LAUNCHER[:6], "true"], check=False).returncode
    return None if works else "no network namespace"


def measure_scale(scratch: Path) -> None:
    print("blame on generated traces of a ring, with clocks up to 5 ms apart")
    for ranks in (256, 1024, 4096):
        trace = scratch / f"{ranks}.mlx5t"
        with trace.open("wb") as file:
            cost(MODEL, "ring", f"ranks={ranks}", "skew_us=5000", "bad=77", "late_us=3000",
                 stdout=file)
        ours, stats = (cost(MLX5TRACE, command, trace) for command in ("blame", "stats"))
        show(f"{ranks} ranks", f"{ours.cpu_s:.2f} s, {ours.memory_mb:.0f} MB",
             f"stats: {stats.cpu_s:.2f} s, {stats.memory_mb:.0f} MB", ours.cpu_s / stats.cpu_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--ranks", type=int, nargs="+", default=[4, 8])
    parser.add_argument("--patterns", nargs="*", default=PATTERNS)
    parser.add_argument("--faults", nargs="*", default=FAULTS[1:], choices=FAULTS[1:])
    parser.add_argument("--keep", type=Path, help="a folder that keeps the traces")
    parser.add_argument("--no-scale", action="store_true", help="leave out the generated traces")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print("blame: runs whose first finding is right, or that have none when healthy")
        for pattern in options.patterns:
            if missing_for(pattern):
                print(f"  {pattern}: skipped, {missing_for(pattern)}")
                continue
            right = run_pattern(pattern, options, options.keep or Path(scratch))
            for fault in ("healthy", *options.faults):
                show(f"{pattern}, {fault}", f"{right[fault]} of {options.rounds}", target="95%",
                     met=right[fault] >= 0.95 * options.rounds)
        if not options.no_scale:
            measure_scale(Path(scratch))


if __name__ == "__main__":
    main()
