"""What every end-to-end test needs: the build, a scratch folder, and the command."""

import csv
import io
import json
import os
import resource
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any, Callable, Optional

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("MLX5TRACE_BUILD", ROOT / "build"))
MLX5TRACE = BUILD / "bin/mlx5trace"
PROGRAMS = BUILD / "tests/programs"
PEAK_MEMORY = BUILD / "tests/tools/peak_memory"
SAMPLES = ROOT / "samples"
# Other people's logs and captures, which are not ours to ship.
REFERENCE = Path(os.environ.get("MLX5TRACE_REFERENCE", ROOT.parent / "shared/data"))
TIMEOUT_S = 120
# Reading a NIC's clock takes three PCIe reads, and its crystal is not the host's.
NIC_LIKE_CLOCK = {"MLX5TRACE_SIM_CLOCK_READ_NS": "2000", "MLX5TRACE_SIM_CLOCK_PPM": "50"}

needs_reference = unittest.skipUnless(REFERENCE.is_dir(), "no reference data (MLX5TRACE_REFERENCE)")
# Whether this is the build of `make test-asan` or `make test-tsan`.
SANITIZED = "MLX5TRACE_SANITIZED" in os.environ
needs_memory_cap = unittest.skipIf(SANITIZED, "AddressSanitizer cannot start under a memory cap")


def memory_cap(megabytes: int) -> Callable[[], None]:
    """A preexec_fn that limits the address space."""
    return lambda: resource.setrlimit(resource.RLIMIT_AS, (megabytes << 20, megabytes << 20))


def read_tsv(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def parse_csv(text: str) -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(text, newline="")))


def end_group(process: subprocess.Popen) -> None:
    """End a process that a test started, with its children."""
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    for stream in (process.stdin, process.stdout, process.stderr):
        if stream:
            stream.close()


class Case(unittest.TestCase):
    """Each test has a scratch folder, self.tmp, and a simulated fabric of its own."""

    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory(prefix="mlx5trace-test-")
        self.addCleanup(scratch.cleanup)
        self.tmp = Path(scratch.name)
        self.env = {**NIC_LIKE_CLOCK, **os.environ,
                    "MLX5TRACE_SIM_FABRIC": str(self.tmp / "fabric")}

    def spawn(self, *argv: Any, env: Optional[dict[str, str]] = None,
              **options: Any) -> subprocess.Popen:
        """Start any program in self.tmp. It is ended with the test."""
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE,
                   "stderr": subprocess.PIPE, "encoding": "utf-8", "errors": "replace", **options}
        process = subprocess.Popen([str(arg) for arg in argv], cwd=self.tmp,
                                   env={**self.env, **(env or {})}, start_new_session=True,
                                   **options)
        self.addCleanup(end_group, process)
        return process

    def finish(self, process: subprocess.Popen,
               status: Optional[int] = 0) -> subprocess.CompletedProcess:
        """Wait for a process, and check its exit status unless that is None."""
        out, err = process.communicate(timeout=TIMEOUT_S)
        if status is not None:
            self.assertEqual(process.returncode, status, f"{process.args}\n{out!s:.2000}\n{err}")
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def mt(self, *args: Any, status: Optional[int] = 0,
           **options: Any) -> subprocess.CompletedProcess:
        return self.finish(self.spawn(MLX5TRACE, *args, **options), status)

    def rows(self, *args: Any) -> list[dict[str, str]]:
        """The rows of `mlx5trace decode ARGS`."""
        return parse_csv(self.mt("decode", *args).stdout)

    def objects(self, *args: Any) -> list[dict[str, Any]]:
        """The records of a trace that are not queue entries."""
        text = self.mt("decode", *args, "--records", "object", "--format", "jsonl").stdout
        return [json.loads(line) for line in text.splitlines()]

    def json(self, *args: Any, status: Optional[int] = 0) -> Any:
        return json.loads(self.mt(*args, "--json", status=status).stdout)

    def write(self, name: str, content: Any) -> Path:
        path = self.tmp / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path
