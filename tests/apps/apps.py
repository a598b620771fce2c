"""What the tests of other people's programs share. Their servers listen on every address, so each
test has a network namespace of its own, with loopback alone."""

import os
import shutil
import subprocess
from pathlib import Path
from typing import Any, Optional, Sequence

from harness import BUILD, Case
from perftest import SIM, Pair, run_pair

APPS = BUILD / "tests/apps"
DEVICE = "mlx5_sim0"
NO_DEVX = {"UCX_IB_MLX5_DEVX": "n"}
# Open MPI takes UCX on a device that it does not know only when told to.
MPIRUN = ("mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none",
          "--mca", "pml", "ucx", "--mca", "osc", "^ucx", "--mca", "btl", "self",
          "--mca", "pml_ucx_tls", "any", "--mca", "pml_ucx_devices", "any")
HOLD_NAMESPACE = "PATH=$PATH:/usr/sbin:/sbin; ip link set lo up && echo ready && exec cat"


class AppCase(Case):
    """Everything that self.spawn() starts runs in the test's namespace."""

    enter: tuple = ()

    def setUp(self) -> None:
        super().setUp()
        self.needs("unshare", "nsenter")
        # An ordinary user needs a user namespace as well.
        for make, join in (("-n", ()), ("-rn", ("--user", "--preserve-credentials"))):
            holder = self.spawn("unshare", make, "sh", "-c", HOLD_NAMESPACE, stdin=subprocess.PIPE)
            if holder.stdout.readline() == "ready\n":
                self.enter = ("nsenter", "--target", holder.pid, "--net", *join)
                return
        self.skipTest(f"no network namespace: {holder.stderr.read().strip()}")

    def spawn(self, *argv: Any, **options: Any) -> subprocess.Popen:
        return super().spawn(*self.enter, *argv, **options)

    def needs(self, *programs: Any) -> None:
        for program in programs:
            if not shutil.which(program):
                self.skipTest(f"{program} is missing (make setup test-apps)")

    def folder(self, variable: str) -> Path:
        """The installation that a variable names. Skips without it."""
        if not os.environ.get(variable):
            self.skipTest(f"{variable} is not set")
        return Path(os.environ[variable])

    def use_current_ucx(self) -> None:
        """From here on, programs get the UCX in MLX5TRACE_UCX_DIR, not the system's."""
        root = self.folder("MLX5TRACE_UCX_DIR")
        self.env["PATH"] = f"{root / 'bin'}:{self.env['PATH']}"
        self.env["LD_LIBRARY_PATH"] = str(root / "lib")

    def ucx_perftest(self, *args: Any, **options: Any) -> Pair:
        """Both ends, as run_pair() runs them."""
        return run_pair(self, "ucx_perftest", *args, **options)

    def mpirun(self, program: str, *args: Any, ranks: int = 2, each: Sequence[Any] = SIM,
               env: Optional[dict[str, str]] = None,
               status: Optional[int] = 0) -> subprocess.CompletedProcess:
        """One of tests/apps/programs on UCX, with each rank behind a command prefix."""
        self.needs("mpirun", APPS / program)
        return self.finish(self.spawn(*MPIRUN, "-n", ranks, *each, APPS / program, *args, env=env),
                           status)
