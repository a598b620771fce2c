"""Parquet's size and cost against CSV's, and `stats` against DuckDB's answer from that file."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

from measure import best_cpu_s, cost, make_traffic, show

from harness import MLX5TRACE, ROOT

ENTRIES = 3_000_000
ROUNDS = 3
PYTHON = os.environ.get("MLX5TRACE_PARQUET_PYTHON")
# One of the tables of `stats`.
QUESTION = """SELECT opcode, length, count(*), sum(length),
                     quantile_disc(latency_ns, [0.5, 0.99, 0.999])
              FROM rows GROUP BY ALL"""


def ns_an_entry(cpu_s: float) -> str:
    return f"{cpu_s / ENTRIES * 1e9:.0f} ns"


def compare_with_csv(trace: Path, table: str) -> None:
    commands = [[MLX5TRACE, "decode", trace, "-r", table, "--format", form, "--workers", 1]
                for form in ("parquet", "csv")]
    files = [trace.with_name(f"{table}.parquet"), trace.with_name("out.csv")]
    for command, file in zip(commands, files):
        cost(*command, "-o", file, "--force")
    ours, theirs = (file.stat().st_size / 1e6 for file in files)
    show(f"{table}: size", f"{ours:.1f} MB", f"CSV: {theirs:.0f} MB", ours / theirs, "0.1x or less",
         10 * ours <= theirs)
    ours, theirs = best_cpu_s(ROUNDS, *commands)
    show(f"{table}: CPU an entry", ns_an_entry(ours), f"CSV: {ns_an_entry(theirs)}", ours / theirs)


def compare_with_duckdb(trace: Path) -> None:
    if not PYTHON:
        print("  stats against DuckDB: skipped, no Python with duckdb (MLX5TRACE_PARQUET_PYTHON)")
        return
    theirs = min(json.loads(subprocess.check_output(
        [PYTHON, ROOT / "tests/read_parquet.py", "time", trace.with_name("request.parquet"),
         QUESTION])) for _ in range(ROUNDS))
    ours, = best_cpu_s(ROUNDS, [MLX5TRACE, "stats", trace, "--workers", 1])
    show("stats: CPU an entry", ns_an_entry(ours), f"DuckDB: {ns_an_entry(theirs)}", ours / theirs)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name, pattern in (("perftest's pattern", ("perftest", ENTRIES)),
                              ("mixed traffic on 256 QPs", ("mixed", ENTRIES, 256))):
            print(f"Parquet of {name}, generated; one thread")
            trace = make_traffic(Path(folder, "trace"), "trace", *pattern)
            for table in ("cqe", "request"):
                compare_with_csv(trace, table)
            compare_with_duckdb(trace)


if __name__ == "__main__":
    main()
