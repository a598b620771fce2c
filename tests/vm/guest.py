"""A QEMU guest with a real kernel and two Soft-RoCE devices, booted once for all tests.

rxe0 is 192.0.2.1 on v0 and rxe1 is 192.0.2.2 on v1; GID 1 of each is that address. The guest has
no other network. It sees the host's files read-only, and can write to a test's self.tmp.
"""

import atexit
import functools
import platform
import select
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Optional, Union

import image
from harness import BUILD, MLX5TRACE, TIMEOUT_S, Case, end_group

QEMU = "qemu-system-x86_64"
TOOLS = (QEMU, "busybox", "apt-get", "ip", "rdma", "tc", "tcpdump", "rping")
GID_INDEX = 1
ADDRESSES = {"rxe0": "192.0.2.1", "rxe1": "192.0.2.2"}


def command(*argv: Any) -> str:
    return shlex.join(str(arg) for arg in argv)


def as_nobody_under_yama(scope: int, *argv: Any) -> str:
    """A script. Root may reach any process whatever Yama says, so only another user shows it."""
    setting = "/proc/sys/kernel/yama/ptrace_scope"
    return f"""
        before=$(cat {setting})
        trap 'echo $before >{setting}' EXIT
        echo {scope} >{setting}
        setpriv --reuid 65534 --regid 65534 --clear-groups --inh-caps=-all {command(*argv)}
    """


class Guest:
    def __init__(self, kernel: Path, initrd: Path) -> None:
        self.shared = Path(tempfile.mkdtemp(prefix="mlx5trace-guest-")).resolve()
        atexit.register(shutil.rmtree, self.shared)
        arguments = (f'console=ttyS0 quiet panic=-1 mitigations=off shared="{self.shared}" '
                     f'agent="{image.HERE}/agent.sh"')
        self.process = subprocess.Popen(
            [QEMU, "-accel", "tcg", "-cpu", "max", "-smp", "2", "-m", "1024", "-nodefaults",
             "-no-user-config", "-display", "none", "-nic", "none", "-no-reboot",
             "-serial", f"file:{self.shared}/console", "-serial", "stdio",
             "-kernel", kernel, "-initrd", initrd, "-append", arguments, "-virtfs",
             "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap",
             "-virtfs", f"local,path={self.shared},mount_tag=shared,security_model=none"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True)
        atexit.register(end_group, self.process)
        self.answer(TIMEOUT_S)

    def answer(self, timeout_s: int) -> str:
        ready = select.select([self.process.stdout], [], [], timeout_s)[0]
        line = self.process.stdout.readline() if ready else ""
        if not line:
            end_group(self.process)
            console = (self.shared / "console").read_text(errors="replace")
            raise RuntimeError(f"the guest does not answer; its console:\n{console[-4000:]}")
        return line

    def run(self, script: str, timeout_s: int) -> subprocess.CompletedProcess:
        job = Path(tempfile.mkdtemp(dir=self.shared))
        (job / "script").write_text(script)
        print(timeout_s, job, file=self.process.stdin, flush=True)
        status = int(self.answer(timeout_s + 30))
        out, err = ((job / name).read_text(errors="replace") for name in ("out", "err"))
        return subprocess.CompletedProcess(script, status, out, err)


@functools.cache
def boot() -> Union[Guest, str]:
    """The guest, or why there can be none."""
    if platform.machine() != "x86_64":
        return "the guest runs the host's programs, and needs an x86-64 host"
    missing = [tool for tool in TOOLS
               if not shutil.which(tool) and not shutil.which(tool, path="/usr/sbin:/sbin")]
    if missing:
        return f"no {', '.join(missing)}: run 'make setup test-vm'"
    try:
        return Guest(*image.ensure(BUILD / "vm"))
    except image.Unavailable as reason:
        return f"no kernel for the guest: {reason}"


class GuestCase(Case):
    """self.guest() runs in the guest; self.mt() and the others, on the host."""

    def setUp(self) -> None:
        machine = boot()
        if isinstance(machine, str):
            self.skipTest(machine)
        if machine.process.poll() is not None:
            boot.cache_clear()
            machine = boot()
        super().setUp()
        self.machine = machine
        self.tmp = Path(tempfile.mkdtemp(dir=machine.shared))

    def guest(self, script: str, status: Optional[int] = 0,
              timeout_s: int = TIMEOUT_S) -> subprocess.CompletedProcess:
        """Run a script under `sh -e` in self.tmp, with functions.sh, and mlx5trace on its PATH."""
        done = self.machine.run("\n".join([
            "set -e", command("cd", self.tmp), command(".", image.HERE / "functions.sh"),
            f"PATH={command(MLX5TRACE.parent)}:$PATH", script, ""]), timeout_s)
        if status is not None:
            self.assertEqual(done.returncode, status, f"{script}\n{done.stdout}\n{done.stderr}")
        return done
