"""Peak memory and CPU time of every reader, against itself on a tenth of the input."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

from measure import cost, make_traffic, show
from harness import MLX5TRACE

LIMIT_MB = 256
# What a child inherits from this interpreter before it executes counts in its peak.
FLAT_SLACK_MB = 16


def readers(trace: Path) -> dict[str, list[Any]]:
    out = ["-o", "/dev/null"]
    return {
        "verify": ["verify", trace],
        "decode": ["decode", trace],
        "decode --records request": ["decode", trace, "--records", "request"],
        "decode --format perfetto": ["decode", trace, "--format", "perfetto"],
        "decode --format parquet": ["decode", trace, "--format", "parquet"],
        "stats": ["stats", trace],
        "diff": ["diff", trace, trace],
        "explain": ["explain", trace],
        "blame": ["blame", trace],
        "audit": ["audit", trace],
        "report": ["report", trace, *out],
        "edit --scrub --opcode SEND": ["edit", trace, "--scrub", "--scrub-key",
                                       trace.with_name("key"), "--opcode", "SEND", *out],
        "replay --dry-run": ["replay", trace, "--dry-run"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=10 ** 7)
    parser.add_argument("--qps", type=int, default=10000)
    parser.add_argument("--only", default="", help="only readers whose name holds this")
    args = parser.parse_args()
    print(f"Mixed traffic on {args.qps:,} QPs, generated: {args.entries:,} entries against a tenth")
    with tempfile.TemporaryDirectory() as folder:
        whole, tenth = (
            readers(make_traffic(Path(folder, str(count)), "trace", "mixed", count, args.qps))
            for count in (args.entries, args.entries // 10))
        for name in (name for name in whole if args.only in name):
            large, small = cost(MLX5TRACE, *whole[name]), cost(MLX5TRACE, *tenth[name])
            flat = large.memory_mb <= min(LIMIT_MB, 1.25 * small.memory_mb + FLAT_SLACK_MB)
            show(name, f"{large.memory_mb:.0f} MB, {large.cpu_s:.1f} s",
                 f"a tenth: {small.memory_mb:.0f} MB, {small.cpu_s:.2f} s",
                 large.memory_mb / small.memory_mb, f"flat, < {LIMIT_MB} MB", flat)


if __name__ == "__main__":
    main()
