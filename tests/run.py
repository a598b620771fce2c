"""Run test suites (folders of tests/) and print one total.

"unit" is the cmocka programs of the build; any other suite is a folder of unittest modules.
"""

import argparse
import contextlib
import io
import os
import re
import subprocess
import sys
import time
import unittest
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from harness import BUILD, ROOT

TAP_RESULT = re.compile(r"(ok|not ok) \d+ (# SKIP |- )?(.*)")


def run_unit(source: Path) -> Counter:
    """Run one cmocka program. One that dies or reports nothing is a failure."""
    emulator = os.environ.get("MLX5TRACE_EMULATOR", "").split()
    done = subprocess.run([*emulator, BUILD / "tests/unit" / source.stem], cwd=ROOT, timeout=600,
                          env={**os.environ, "CMOCKA_MESSAGE_OUTPUT": "TAP"}, errors="replace",
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    counts: Counter = Counter()
    for match in filter(None, map(TAP_RESULT.match, done.stdout.splitlines())):
        skipped = match[2] == "# SKIP "
        counts["skipped" if skipped else "passed" if match[1] == "ok" else "failed"] += 1
    if not counts["failed"] and (done.returncode or not counts):
        counts["failed"] += 1
    if counts["failed"] or counts["skipped"]:
        print(done.stdout)
    return counts


class Tally(unittest.TestResult):
    """Counts tests, not subtests, and prints only what needs reading."""

    def __init__(self) -> None:
        super().__init__()
        self.passed = 0

    def addSuccess(self, test: unittest.TestCase) -> None:
        self.passed += 1

    def report(self) -> Counter:
        for test, reason in self.skipped:
            print(f"SKIP {test.id()}: {reason}")
        bad = self.failures + self.errors
        for test, text in bad:
            print(f"FAIL {test.id()}\n{text}")
        failed = {getattr(test, "test_case", test).id() for test, _ in bad}
        return Counter(passed=self.passed, failed=len(failed), skipped=len(self.skipped))


def run_module(source: Path) -> Counter:
    tally = Tally()
    unittest.defaultTestLoader.discover(str(source.parent), source.name,
                                        str(source.parent)).run(tally)
    return tally.report()


def summary(counts: Counter) -> str:
    return f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped"


def run_file(source: Path) -> tuple[Counter, str]:
    """The counts of one file's tests, and what to print about them."""
    start_s = time.monotonic()
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        counts = run_unit(source) if source.suffix == ".c" else run_module(source)
    verdict = "FAIL" if counts["failed"] else "ok" if counts["passed"] else "skip"
    return counts, (f"{printed.getvalue()}{verdict:4} {source.parent.name}/{source.stem} "
                    f"({sum(counts.values())} tests, {time.monotonic() - start_s:.1f} s)")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="+")
    parser.add_argument("-k", action="append", default=[], metavar="WORD",
                        help="only files whose name holds this word")
    parser.add_argument("--jobs", type=int, default=1, help="how many files to run at once")
    args = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    total: Counter = Counter()
    sources = [source for suite in args.suites
               for source in sorted((ROOT / "tests" / suite).glob("test_*.[cp]*"))
               if not args.k or any(word in source.stem for word in args.k)]
    with ProcessPoolExecutor(args.jobs) as pool:
        for counts, text in (pool.map if args.jobs > 1 else map)(run_file, sources):
            print(text)
            total.update(counts)
    print(summary(total))
    if "MLX5TRACE_TALLY" in os.environ:
        with open(os.environ["MLX5TRACE_TALLY"], "a", encoding="ascii") as tally:
            print(summary(total), file=tally)
    return 1 if total["failed"] or not sum(total.values()) else 0


if __name__ == "__main__":
    sys.exit(main())
