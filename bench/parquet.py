"""Parquet's size and cost, against CSV's."""

import tempfile
from pathlib import Path

from measure import best_cpu_s, cost, make_traffic, show

from harness import MLX5TRACE

ENTRIES = 3_000_000


def compare(trace: Path, table: str) -> None:
    commands = [[MLX5TRACE, "decode", trace, "-r", table, "--format", form]
                for form in ("parquet", "csv")]
    sizes = []
    for command in commands:
        cost(*command, "-o", trace.with_name("out"), "--force")
        sizes.append(trace.with_name("out").stat().st_size / 1e6)
    ours, theirs = sizes
    show(f"{table}: size", f"{ours:.1f} MB", f"CSV: {theirs:.0f} MB", ours / theirs, "0.1x or less",
         10 * ours <= theirs)
    ours, theirs = (cpu_s / ENTRIES * 1e9 for cpu_s in best_cpu_s(3, *commands))
    show(f"{table}: CPU an entry", f"{ours:.0f} ns", f"CSV: {theirs:.0f} ns", ours / theirs,
         "1x or less", ours <= theirs)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name, pattern in (("perftest's pattern", ("perftest", ENTRIES)),
                              ("mixed traffic on 256 QPs", ("mixed", ENTRIES, 256))):
            print(f"Parquet of {name}, generated")
            trace = make_traffic(Path(folder, "trace"), "trace", *pattern)
            for table in ("cqe", "request"):
                compare(trace, table)


if __name__ == "__main__":
    main()
