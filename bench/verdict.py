#!/usr/bin/env python3
"""How often `diff` is wrong, on the software device.

Each round records a program at 20 Gb/s with a NIC-like clock. It compares that with a second
recording and with a dependent replay, each on the same link and on a slower one: half the rate or,
for small messages, 3.5 us there and back in place of 2. Run it after `make test-build`.
"""

import argparse
import collections
import itertools
import sys
from pathlib import Path
from typing import Any, Iterator

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from harness import MLX5TRACE, PROGRAMS, Case  # noqa: E402
from perftest import run_pair  # noqa: E402

WORKLOADS = {
    "write": ["ib_write_bw", "-s", 65536, "-n", 5000],
    "read-4qp": ["ib_read_bw", "-s", 16384, "-n", 2000, "-q", 4],
    "send-lat": ["ib_send_lat", "-s", 65536, "-n", 1000],
    "small-lat": ["ib_read_lat", "-s", 64, "-n", 5000],
    "streams": [PROGRAMS / "streams", 4, 300],
    "random-mix": [PROGRAMS / "replay_mix", 1, 3000],
}
LINK = ["--gbps", 20]
SLOWER_LINKS = collections.defaultdict(lambda: ["--gbps", 10],
                                       {"small-lat": [*LINK, "--latency-ns", 1750]})
RULES = {"default": [], "--as-nic": ["--as-nic"]}
EXPECTED = {"shape": 0, "replay": 0, "slower replay": 1, "rerun": 0, "slower rerun": 1}


def record(case: Case, command: list[Any], link: list[Any], output: str) -> None:
    recorder = [MLX5TRACE, "record", "--sim", "-o", output, *link, "--"]
    if isinstance(command[0], Path):
        case.finish(case.spawn(*recorder, *command))
    else:
        run_pair(case, *command, server=[MLX5TRACE, "sim", *link, "--"], client=recorder)


def one_round(case: Case, workload: str) -> Iterator[tuple[str, str, Any]]:
    """Each check's name, the rules, and what diff did."""
    record(case, WORKLOADS[workload], LINK, "base")
    for prefix, link in (("", LINK), ("slower ", SLOWER_LINKS[workload])):
        record(case, WORKLOADS[workload], link, prefix + "rerun")
        case.mt("replay", "base", "--sim", *link, "--mode", "dependent", "-o", prefix + "replay")
        for name in (prefix + "rerun", prefix + "replay"):
            for rules, options in RULES.items():
                yield name, rules, case.mt("diff", *options, "base", name, status=None)
    for rules, options in RULES.items():
        yield "shape", rules, case.mt("diff", *options, "--shape", "base", "replay", status=None)


def measure(workload: str, runs: int, verbose: bool) -> collections.Counter:
    """How often each check gave each exit status."""
    statuses: collections.Counter = collections.Counter()
    for _ in range(runs):
        case = Case()
        case.setUp()
        try:
            for name, rules, done in one_round(case, workload):
                statuses[name, rules, done.returncode] += 1
                if verbose and done.returncode != EXPECTED[name]:
                    print(f"--- {name}, {rules}\n{done.stdout}{done.stderr}", file=sys.stderr)
        finally:
            case.doCleanups()
    return statuses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--workload", action="append", choices=WORKLOADS)
    parser.add_argument("--verbose", action="store_true", help="show each unexpected verdict")
    args = parser.parse_args()
    print("| Workload | Check | Rules | Right | Wrong | Cannot tell |\n|---|---|---|---|---|---|")
    for workload in args.workload or WORKLOADS:
        statuses = measure(workload, args.runs, args.verbose)
        for (name, expected), rules in itertools.product(EXPECTED.items(), RULES):
            right, unsure = statuses[name, rules, expected], statuses[name, rules, 3]
            print(f"| {workload} | {name} | {rules} | {right} | {args.runs - right - unsure} "
                  f"| {unsure} |", flush=True)


if __name__ == "__main__":
    main()
