"""How large summaries are, what making one costs, and reading those of 512 and of 4,096 ranks."""

import argparse
import subprocess
import tempfile
from pathlib import Path

from measure import TRAFFIC, cost, show

from harness import BUILD, MLX5TRACE

RANKS = (512, 4096)


def make(path: Path, *command) -> Path:
    with path.open("wb") as file:
        subprocess.run([str(part) for part in command], stdout=file, check=True)
    return path


def one_rank(scratch: Path, entries: int) -> None:
    for kind, qps in (("perftest", 1), ("mixed", 1), ("mixed", 256)):
        trace = make(scratch / "trace", TRAFFIC, "trace", kind, entries, qps)
        stats = cost(MLX5TRACE, "stats", trace)
        made = cost(MLX5TRACE, "summarize", trace, "-o", scratch / "summary", "--force")
        print(f"{kind} on {qps} QPs: {(scratch / 'summary').stat().st_size / 1000:.0f} KB, in "
              f"{made.cpu_s * 1e9 / entries:.0f} ns an entry; "
              f"{made.cpu_s / stats.cpu_s:.1f} times the CPU of stats")


def summarize_ring(scratch: Path, ranks: int) -> Path:
    """Neighbours are summarized apart, so every rank's own time comes from samples."""
    trace = make(scratch / "trace", BUILD / "tests/tools/model_job", "ring", f"ranks={ranks}",
                 "steps=8", "skew_us=5000", "bad=77", "late_us=3000")
    for first in range(2):
        cost(MLX5TRACE, "summarize", trace, "--rank", ",".join(map(str, range(first, ranks, 2))),
             "-o", scratch / f"{ranks}/%r.mlx5t")
    return scratch / str(ranks)


def many_ranks(scratch: Path) -> None:
    folders = [summarize_ring(scratch, ranks) for ranks in RANKS]
    for name, more in (("stats", ()), ("blame", ()), ("report", ("-o", "-")), ("diff", None)):
        few, many = (cost(MLX5TRACE, name, folder, *([folder] if more is None else more))
                     for folder in folders)
        show(f"{name}, {RANKS[1]} ranks", f"{many.memory_mb:.0f} MB", target="under 256 MB",
             met=many.memory_mb < 256)
        show("", f"{many.cpu_s:.2f} s", f"{RANKS[0]} ranks: {few.cpu_s:.2f} s",
             many.cpu_s / few.cpu_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=10_000_000)
    with tempfile.TemporaryDirectory() as scratch:
        one_rank(Path(scratch), parser.parse_args().entries)
        many_ranks(Path(scratch))


if __name__ == "__main__":
    main()
