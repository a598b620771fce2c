#!/usr/bin/env python3
"""Replay's timing against a bare spin loop, and its top rate against ib_write_bw."""

import json
import statistics
from typing import Any

from measure import BUILD, show
from harness import MLX5TRACE
from perftest import results, run_pair
from replaying import ReplayCase, paced_writes

ROUNDS = 5
POSTS, GAP_NS = 50_000, 20_000
PATTERNS = {"64 B": ["-s", 64, "-n", 500_000], "4 KiB, -Q 1": ["-s", 4096, "-n", 100_000, "-Q", 1],
            "64 KiB": ["-s", 65536, "-n", 10_000]}


def median_of(runs: list[Any], key: str) -> float:
    return statistics.median(run[key] for run in runs)


def outside_lateness_ns(case: ReplayCase, trace: str) -> list[int]:
    """From the recorder's clock, not the replay's: each post against the earliest for its turn."""
    rows = case.rows(trace, "--records", "wqe", "--columns", "host_ns")
    offsets = [int(row["host_ns"]) - turn * GAP_NS for turn, row in enumerate(rows)]
    earliest = min(offsets)
    return sorted(offset - earliest for offset in offsets)


def timing(case: ReplayCase) -> None:
    source = case.write("paced.log", paced_writes(POSTS, GAP_NS))
    replays, spins = [], []
    for _ in range(ROUNDS):
        replays.append(case.replay(source))
        spins.append(json.loads(case.finish(case.spawn(BUILD / "bench/spin", POSTS,
                                                       GAP_NS)).stdout))
    print(f"timed: {POSTS:,} posts {GAP_NS // 1000} us apart; the median of {ROUNDS} rounds")
    limits = {"p50": 250, "p90": 1000, "p99": 2 * median_of(spins, "p99") + 1000}
    for key, limit in limits.items():
        late = median_of([run["lateness_ns"] for run in replays], key)
        show(f"lateness, {key}", f"{late:,.0f} ns", f"a bare loop {median_of(spins, key):,.0f} ns",
             target=f"<= {limit:,.0f} ns", met=late <= limit)
    planned = replays[0]["planned_duration_ns"]
    took = median_of(replays, "duration_ns")
    show("duration", f"{took / 1e6:.3f} ms", f"the trace {planned / 1e6:.3f} ms", took / planned,
         "within 0.1%", abs(took / planned - 1) <= 0.001)
    case.replay(source, "-o", "paced.mlx5t")
    late = outside_lateness_ns(case, "paced.mlx5t")
    show("lateness as recorded, p50 and p90", f"{late[POSTS // 2]:,}, {late[POSTS * 9 // 10]:,} ns")


def rate(result: Any) -> float:
    return result["requests"] / result["duration_ns"] * 1e3


def top_rate(case: ReplayCase, name: str, args: list[Any]) -> None:
    recorder = [MLX5TRACE, "record", "--sim", "--lossless", "--force", "-o", "bw.mlx5t", "--"]
    asap = ["bw.mlx5t", "--mode", "asap"]
    run_pair(case, "ib_write_bw", *args, client=recorder)
    perftest, apart, looped = [], [], []
    for _ in range(ROUNDS):
        # -N leaves out the search for a peak, which is slow and changes nothing else.
        perftest.append(results(run_pair(case, "ib_write_bw", *args, "-N").client.stdout)[0][4])
        listener, address = case.listen()
        apart.append(rate(case.replay(*asap, "--connect", address)))
        case.finish(listener)
        looped.append(rate(case.replay(*asap)))
    baseline = max(perftest)
    for how, rates in (("two processes", apart), ("looped back", looped)):
        show(f"{name}, {how}", f"{max(rates):.3f} M/s", f"ib_write_bw {baseline:.3f} M/s",
             max(rates) / baseline, ">= 0.95x", max(rates) >= 0.95 * baseline)


def main() -> None:
    case = ReplayCase()
    case.setUp()
    try:
        print("Replay, on the software device: none of these figures is a NIC's")
        timing(case)
        print(f"asap: the best of {ROUNDS} rounds. Only two processes are like for like, as the "
              "device moves data faster within one")
        for name, args in PATTERNS.items():
            top_rate(case, name, args)
    finally:
        case.doCleanups()


if __name__ == "__main__":
    main()
