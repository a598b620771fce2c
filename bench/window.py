"""A window of 0.1% of a trace, and --errors on one with none: with an index, and without.

window.py [MLX5TRACE] also times another build, such as the last release, on the trace with none.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from measure import best_cpu_s, make_traffic, show

import spec_reader
from harness import MLX5TRACE

ENTRIES = 10_000_000
PATTERNS = {"perftest's pattern": ("perftest", ENTRIES),
            "mixed traffic on 256 QPs": ("mixed", ENTRIES, 256),
            "mixed traffic on 10,000 QPs": ("mixed", ENTRIES, 10_000)}


def window_of(trace: Path) -> list[Any]:
    """A thousandth of its time, in the middle. Its index has the times of its blocks."""
    blocks = spec_reader.index(trace.read_bytes())
    duration_ns = blocks[-1].latest_ns - blocks[0].earliest_ns
    return ["--from", duration_ns // 2, "--to", duration_ns // 2 + duration_ns // 1000]


def output_of(*command: Any) -> bytes:
    return subprocess.run([str(part) for part in command], capture_output=True, check=True).stdout


def compare(new: Path, old: Path, reference: list[Any]) -> None:
    window = window_of(new)
    full_s, = best_cpu_s(1, [MLX5TRACE, "decode", new])
    for what, options in (("window of CQEs", window), ("--errors", ["--errors"]),
                          ("window of requests", [*window, "--records", "request"])):
        commands = [[MLX5TRACE, "decode", new, *options], [MLX5TRACE, "decode", old, *options],
                    [*reference, old, *options]]
        if len({output_of(*command) for command in commands}) != 1:
            sys.exit(f"{what}: the rows differ")
        (new_s, old_s), (unskipped_s,) = best_cpu_s(2, *commands[:2]), best_cpu_s(1, commands[2])
        show(f"{what}, with an index", f"{new_s * 1e3:.1f} ms", f"all of decode: {full_s:.2f} s",
             new_s / full_s, "0.02x or less", 50 * new_s <= full_s)
        target = ("5x or more", 5 * old_s <= unskipped_s) if len(sys.argv) > 1 else ()
        show(f"{what}, with none", f"{old_s / ENTRIES * 1e9:.0f} ns an entry",
             f"reading all: {unskipped_s / ENTRIES * 1e9:.0f} ns", unskipped_s / old_s, *target)


def main() -> None:
    reference = ([sys.argv[1], "decode"] if len(sys.argv) > 1 else
                 [MLX5TRACE, "decode", "--no-index"])
    with tempfile.TemporaryDirectory() as folder:
        for name, pattern in PATTERNS.items():
            print(f"CPU time for a part of {name}, generated")
            new, old = make_traffic(Path(folder, "new"), "trace", *pattern), Path(folder, "old")
            old.write_bytes(spec_reader.without_index(new.read_bytes()))
            compare(new, old, reference)


if __name__ == "__main__":
    main()
