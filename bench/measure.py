"""What the benchmarks share: running a command for its cost, and printing a line."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple, Optional

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from harness import BUILD  # noqa: E402

TRAFFIC = BUILD / "bench/traffic"


class Cost(NamedTuple):
    cpu_s: float
    memory_mb: float
    wall_s: float


def cost(*argv: Any, stdout: Any = subprocess.DEVNULL) -> Cost:
    """User and system time, and the peak of resident memory. Exit status 1 or 3 is a finding."""
    with tempfile.TemporaryFile() as errors:
        start_s = time.monotonic()
        process = subprocess.Popen([str(arg) for arg in argv], stdout=stdout, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.monotonic() - start_s
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in (0, 1, 3):
            errors.seek(0)
            sys.exit(f"{argv} failed ({process.returncode}):\n{errors.read().decode()}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, wall_s)


def best_cpu_s(rounds: int, *commands: list[Any]) -> list[float]:
    """The commands take turns, so that a noisy moment hits them alike."""
    times = [[cost(*command).cpu_s for command in commands] for _ in range(rounds)]
    return [min(column) for column in zip(*times)]


def make_traffic(path: Path, *args: Any) -> Path:
    with path.open("wb") as file:
        cost(TRAFFIC, *args, stdout=file)
    return path


def show(what: str, ours: str, baseline: str = "", ratio: Optional[float] = None, target: str = "",
         met: Optional[bool] = None) -> None:
    verdict = "" if met is None else "met" if met else "MISSED"
    times = "" if ratio is None else f"{ratio:.3g}x"
    print(f"  {what:34} {ours:>16}  {baseline:30} {times:>7}  {target:16} {verdict}".rstrip(),
          flush=True)
