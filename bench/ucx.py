"""What recording adds to UCX's calls, with one QP and with many idle ones beside it.

With MLX5TRACE_UCX_DIR it measures that UCX, and not the system's.
"""

import os

from measure import show
from capture import FAST, ROUNDS, record
from harness import BUILD, MLX5TRACE, Case

CURRENT = os.environ.get("MLX5TRACE_UCX_DIR")
PUTS = BUILD / "tests/apps" / ("current/ucx_puts" if CURRENT else "ucx_puts")
TIMED_PUTS = 400 * 128
CALLS = (("a put of 8 bytes", 80), ("an idle progress call", 10))


def time_calls(case: Case, qps: int) -> None:
    runs = ([MLX5TRACE, "sim", *FAST, "--"], record(*FAST))
    best = [len(CALLS) * [float("inf")] for _ in runs]
    for _ in range(ROUNDS):
        for i, prefix in enumerate(runs):
            told = case.finish(case.spawn(*prefix, PUTS, "time", "rc_mlx5", qps, 0)).stdout
            best[i] = list(map(min, best[i], map(float, told.splitlines()[-2].split())))
    puts = case.mt("decode", "trace", "--records", "wqe", "--opcode", "RDMA_WRITE", "--strict")
    case.assertGreater(puts.stdout.count("\n"), TIMED_PUTS)
    for (name, most_ns), bare, recorded in zip(CALLS, *best):
        show(f"{name}, {qps:,} QP{'s' if qps > 1 else ''}", f"{recorded - bare:.1f} ns",
             f"{bare:.1f} ns unrecorded", recorded / bare, f"{most_ns} ns more",
             recorded - bare <= most_ns)


def main() -> None:
    if not PUTS.exists():
        print("UCX is not measured: its headers are missing (make setup bench)")
        return
    case = Case()
    case.setUp()
    print("CPU added to UCX's rc_mlx5")
    try:
        for qps in (1, 1000):
            time_calls(case, qps)
    finally:
        case.doCleanups()


if __name__ == "__main__":
    main()
