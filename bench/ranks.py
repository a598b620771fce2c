"""Every reader on a job of 4,096 rank files, against the same number of entries in 64."""

import argparse
import resource
import tempfile
from pathlib import Path
from typing import Any

from measure import TRAFFIC, cost, show
from harness import MLX5TRACE

FEW = 64
OPEN_FILES = 1024
LIMIT_MB = 256
RANK_KIB = 256
# These need no rank beside another.
APART = ("verify", "stats")


def readers(job: Path) -> dict[str, list[Any]]:
    out = ["-o", "/dev/null"]
    return {
        "verify": ["verify", job],
        "stats": ["stats", job],
        "decode": ["decode", job],
        "decode --records request": ["decode", job, "--records", "request"],
        "diff": ["diff", job, job],
        "explain": ["explain", job],
        "audit": ["audit", job],
        "blame": ["blame", job],
        "report": ["report", job, *out],
        "edit": ["edit", job, *out],
        "top --count 1": ["top", job, "--count", 1],
        "replay --dry-run": ["replay", job, "--dry-run"],
    }


def make_job(folder: Path, args: argparse.Namespace, ranks: int, entries: int) -> Path:
    folder.mkdir()
    cost(TRAFFIC, "job", args.pattern, entries, args.qps, ranks, folder)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=4096)
    parser.add_argument("--entries", type=int, default=1500,
                        help="of each rank; from 65536 on, its first block is full")
    parser.add_argument("--pattern", choices=("perftest", "mixed"), default="perftest")
    parser.add_argument("--qps", type=int, default=1, help="of each rank")
    parser.add_argument("--only", default="", help="only readers whose name holds this")
    args = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))
    # Each rank ends with the completions of the 128 requests that it has in flight.
    total = args.ranks * (args.entries + 128)
    print(f"{args.ranks:,} generated ranks against {FEW}: {total:,} entries ({args.pattern}), "
          f"ulimit -n {OPEN_FILES}")
    with tempfile.TemporaryDirectory() as folder:
        many = readers(make_job(Path(folder, "many"), args, args.ranks, args.entries))
        few = readers(make_job(Path(folder, "few"), args, FEW, total // FEW - 128))
        for name in (name for name in many if args.only in name):
            large, small = cost(MLX5TRACE, *many[name]), cost(MLX5TRACE, *few[name])
            rank_kib = (large.memory_mb - small.memory_mb) * 1024 / max(args.ranks - FEW, 1)
            show(name, f"{large.cpu_s / total * 1e9:.0f} ns, {large.memory_mb:.0f} MB",
                 f"{FEW}: {small.cpu_s / total * 1e9:.0f} ns, {small.memory_mb:.0f} MB",
                 large.cpu_s / small.cpu_s,
                 f"< {LIMIT_MB} MB" if name in APART else f"{rank_kib:.0f} of {RANK_KIB} KiB",
                 large.memory_mb < LIMIT_MB if name in APART else rank_kib <= RANK_KIB)


if __name__ == "__main__":
    main()
