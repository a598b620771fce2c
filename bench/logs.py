"""import and decode of a clean debug log, against zstd and a Python script.

With MLX5TRACE_DEBUG_LIB_DIR, a log from a real debug build under ib_write_bw is measured too.
"""

import os
import sys
from pathlib import Path
from typing import Iterator

from measure import best_cpu_s, cost, make_traffic, show
from harness import MLX5TRACE, Case
from perftest import SIM, run_pair

ENTRIES = 1000000


def logs(case: Case) -> Iterator[tuple[str, Path]]:
    log = case.tmp / "log"
    yield "perftest's pattern, generated", make_traffic(log, "log", "perftest", ENTRIES)
    yield "mixed traffic on 256 QPs, generated", make_traffic(log, "log", "mixed", ENTRIES, 256)
    if "MLX5TRACE_DEBUG_LIB_DIR" in os.environ:
        log.unlink()
        debug = ["env", f"LD_LIBRARY_PATH={os.environ['MLX5TRACE_DEBUG_LIB_DIR']}",
                 "MLX5_DEBUG_MASK=0x14", f"MLX5_DEBUG_FILE={log}"]
        run_pair(case, "ib_write_bw", "-s", 4096, "-n", ENTRIES // 2, "-Q", 1, "-N",
                 client=[*SIM, *debug])
        yield "ib_write_bw under a debug build, on the software device", log


def measure(log: Path) -> None:
    trace, packed = log.with_name("trace"), log.with_name("packed")
    importing = [MLX5TRACE, "import", log, "-o", trace, "--force"]
    rounds = [(cost(*importing, "--workers", 1), cost(*importing),
               cost("zstd", "-1", "-qf", log, "-o", packed)) for _ in range(7)]
    for what, nth, figure in (("CPU, one worker", 0, "cpu_s"), ("CPU, all workers", 1, "cpu_s"),
                              ("wall, all workers", 1, "wall_s")):
        ours, theirs = (min(getattr(costs[i], figure) for costs in rounds) for i in (nth, 2))
        show(f"import, {what}", f"{ours / ENTRIES * 1e9:.0f} ns",
             f"zstd -1: {theirs / ENTRIES * 1e9:.0f} ns", theirs / ours, "2x as fast",
             theirs >= 2 * ours)

    cost("zstd", "-9", "-qf", log, "-o", packed)
    ours, theirs = trace.stat().st_size, packed.stat().st_size
    show("size of that trace, an entry", f"{ours / ENTRIES:.2f} B",
         f"zstd -9: {theirs / ENTRIES:.2f} B", ours / theirs, "0.33x or less", 3 * ours <= theirs)

    cqes = log.read_bytes().count(b"dump cqe")
    ours, theirs = best_cpu_s(3, [MLX5TRACE, "decode", log],
                              [sys.executable, Path(__file__).with_name("plain_decoder.py"), log])
    show("decode to CSV, CPU a CQE", f"{ours / cqes * 1e9:.0f} ns",
         f"Python: {theirs / cqes * 1e9:.0f} ns", theirs / ours, "15x as fast", theirs >= 15 * ours)


def main() -> None:
    case = Case()
    case.setUp()
    try:
        for name, log in logs(case):
            print(f"A log of {name} ({log.stat().st_size / 1e6:.0f} MB)")
            measure(log)
    finally:
        case.doCleanups()


if __name__ == "__main__":
    main()
