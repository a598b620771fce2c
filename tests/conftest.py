"""Makes each cmocka test a pytest item, and ends every run with one total."""

import os
import re
import subprocess
from pathlib import Path
from typing import Any, Iterator, Optional

import pytest

from harness import BUILD, ROOT

UNIT_TEST = re.compile(r"^static void\s+(\w+)\(\s*void \*\*state\)", re.MULTILINE)


class UnitTest(pytest.Item):
    def runtest(self) -> None:
        emulator = os.environ.get("MLX5TRACE_EMULATOR", "").split()
        done = subprocess.run(
            [*emulator, BUILD / "tests/unit" / self.path.stem], cwd=ROOT, timeout=600,
            env={**os.environ, "CMOCKA_MESSAGE_OUTPUT": "TAP", "MLX5TRACE_UNIT_TEST": self.name},
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace", check=False)
        if not done.returncode and re.search(r"^(not )?ok \d+ # SKIP", done.stdout, re.MULTILINE):
            pytest.skip(done.stdout)
        # A program that dies, or does not list the test, has not passed it.
        if done.returncode or not re.search(rf"^ok \d+ - {self.name}$", done.stdout, re.MULTILINE):
            pytest.fail(f"exit status {done.returncode}\n{done.stdout}", pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class UnitProgram(pytest.File):
    def collect(self) -> Iterator[UnitTest]:
        for name in UNIT_TEST.findall(self.path.read_text(encoding="utf-8")):
            yield UnitTest.from_parent(self, name=name)


def pytest_collect_file(file_path: Path, parent: Any) -> Optional[UnitProgram]:
    if file_path.match("unit/test_*.c"):
        return UnitProgram.from_parent(parent, path=file_path)
    return None


def pytest_unconfigure(config: Any) -> None:
    """.ci/run adds up the lines in the file that MLX5TRACE_TALLY names."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if not reporter or hasattr(config, "workerinput") or config.option.collectonly:
        return
    passed, failed, errors, skipped = (len(reporter.stats.get(outcome, []))
                                       for outcome in ("passed", "failed", "error", "skipped"))
    total = f"{passed} passed, {failed + errors} failed, {skipped} skipped"
    print(total)
    if "MLX5TRACE_TALLY" in os.environ:
        with open(os.environ["MLX5TRACE_TALLY"], "a", encoding="ascii") as tally:
            print(total, file=tally)
