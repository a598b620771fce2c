"""Time of the readers on generated traces, against the first release built from git's history."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple, Optional

from measure import Cost, cost, make_traffic, show
from harness import BUILD, MLX5TRACE, ROOT

BASELINE_COMMIT = "5f989b7"
TRACES = {"one QP": ("perftest", 1), "256 QPs": ("mixed", 256), "10,000 QPs": ("mixed", 10000)}


class Work(NamedTuple):
    command: str
    trace: str
    cpu_target: Optional[float] = None  # times as fast as the baseline
    wall_target: Optional[float] = None


WORK = [Work("stats", "one QP", 2, 3), Work("stats", "256 QPs", 4, 6),
        Work("stats --json", "256 QPs", 4, 6), Work("diff", "256 QPs", 4, 6),
        Work("report", "256 QPs", 4, 6), Work("decode", "one QP", 1.7, 3),
        Work("decode", "256 QPs"), Work("explain", "256 QPs", 2, 3),
        *(Work(command, "10,000 QPs", 3)
          for command in ("stats", "diff", "report", "decode", "explain"))]


def build_baseline() -> Optional[Path]:
    folder = BUILD / f"baseline-{BASELINE_COMMIT}"
    if not (folder / "Makefile").exists():
        source = subprocess.run(["git", "-C", ROOT, "archive", BASELINE_COMMIT],
                                capture_output=True, check=False)
        if source.returncode:
            return None
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["tar", "-x", "-C", folder], input=source.stdout, check=True)
    subprocess.run(["make", "-s", "-j2", "-C", folder, "BUILD=build", "build/bin/mlx5trace"],
                   stdout=subprocess.DEVNULL, check=True)
    return folder / "build/bin/mlx5trace"


def arguments(work: Work, trace: Path) -> list[Any]:
    more = {"diff": [trace], "report": ["-o", "/dev/null"]}
    return [*work.command.split(), trace, *more.get(work.command, [])]


def compare(what: str, ours_s: float, baseline_s: float, entries: int,
            target: Optional[float]) -> None:
    show(what, f"{1e9 * ours_s / entries:.0f} ns an entry",
         f"baseline {1e9 * baseline_s / entries:.0f} ns", baseline_s / ours_s,
         f"{target:g}x or more" if target else "",
         baseline_s / ours_s >= target if target else None)


def best(costs: list[Cost]) -> Cost:
    return Cost(*map(min, zip(*costs)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=10 ** 7)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="only lines whose name holds this")
    parser.add_argument("--baseline", type=Path, help="a build of that release, if there is one")
    args = parser.parse_args()
    baseline = args.baseline or build_baseline()
    if not baseline:
        print(f"Reading: skipped, since git does not have commit {BASELINE_COMMIT} here",
              file=sys.stderr)
        return
    print(f"Reading {args.entries:,} generated entries, the best of {args.rounds} by turns")
    with tempfile.TemporaryDirectory() as folder:
        for work in WORK:
            name = f"{work.command}, {work.trace}"
            if args.only not in name:
                continue
            pattern, qps = TRACES[work.trace]
            trace = Path(folder) / f"{qps}.mlx5t"
            if not trace.exists():
                make_traffic(trace, "trace", pattern, args.entries, qps)
            argv = arguments(work, trace)
            rounds = [(cost(baseline, *argv), cost(MLX5TRACE, *argv, "--workers", 1),
                       cost(MLX5TRACE, *argv, "--workers", 2)) for _ in range(args.rounds)]
            before, alone, two = (best(list(column)) for column in zip(*rounds))
            entries = args.entries * argv.count(trace)
            compare(f"{name}: CPU", alone.cpu_s, before.cpu_s, entries, work.cpu_target)
            compare("  wall time with 2 workers", two.wall_s, before.wall_s, entries,
                    work.wall_target)


if __name__ == "__main__":
    main()
