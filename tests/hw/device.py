"""The NIC under test. Nothing here knows its speed, clock, link layer or numbering."""

import functools
import os
import subprocess
from typing import Any, NamedTuple, Optional, Union

from checkup import Checkup
from harness import MLX5TRACE, TIMEOUT_S
from perftest import run_pair
from recording import TRACE, RecordCase
from replaying import ReplayCase

NAME = os.environ.get("MLX5TRACE_TEST_DEVICE", "")
PORT = 1
SERVER_TRACE = "server.mlx5t"


class Nic(NamedTuple):
    gid_index: Optional[int]  # None where a LID is enough
    firmware: str
    clock_khz: Optional[int]  # None unless its clock can be tied to the host's
    simulated: bool


@functools.cache
def find() -> Union[Nic, str]:
    """The NIC, or why there is none to test."""
    if not NAME:
        return "name the NIC, as in 'make test-hw DEVICE=mlx5_0'"
    found = Checkup(subprocess.run([MLX5TRACE, "doctor", "--json"], stdout=subprocess.PIPE,
                                   timeout=TIMEOUT_S, text=True, check=False).stdout)
    if not found.all("device", NAME):
        names = [check["subject"] or "none" for check in found.all("device")]
        return f"there is no RDMA device {NAME}; there is {', '.join(names)}"
    device = found.one("device", NAME)
    if not device["facts"].get("mlx5"):
        return f"{NAME}: {device['text']}"
    if not found.all("gids", f"{NAME}/{PORT}"):
        return f"port {PORT} of {NAME} cannot be used; see 'mlx5trace doctor'"
    gids = found.one("gids", f"{NAME}/{PORT}")["facts"]
    clock = found.one("timestamps", NAME)["facts"]
    chosen = os.environ.get("MLX5TRACE_TEST_GID_INDEX")
    return Nic(int(chosen) if chosen else gids["index"] if gids["needed"] else None,
               device["facts"]["firmware"],
               clock["clock_khz"] if clock.get("clock_readable") else None,
               device["facts"]["simulated"])


def recorder(output: str) -> list[Any]:
    return [MLX5TRACE, "record", "--force", "-o", output, "--"]


class NicCase(RecordCase, ReplayCase):
    def setUp(self) -> None:
        nic = find()
        if isinstance(nic, str):
            self.skipTest(nic)
        super().setUp()
        self.nic = nic
        self.on_device = ("-d", NAME, "--port", PORT, *self.gid_option("--gid-index"))
        self.env["FX_DEVICE"] = NAME
        if nic.gid_index is not None:
            self.env["FX_GID_INDEX"] = str(nic.gid_index)

    def gid_option(self, option: str) -> tuple:
        return () if self.nic.gid_index is None else (option, self.nic.gid_index)

    def record_program(self, *command: Any, **options: Any) -> subprocess.CompletedProcess:
        """Record one of tests/programs in TRACE."""
        return self.finish(self.spawn(*recorder(TRACE), *command, **options))

    def record_pair(self, program: str, *args: Any) -> None:
        """Record a client in TRACE and its server in SERVER_TRACE, both on the NIC."""
        gid = self.gid_option("-x" if program.startswith("ib_") else "-g")
        run_pair(self, program, "-d", NAME, "-i", PORT, *gid, *args,
                 server=recorder(SERVER_TRACE), client=recorder(TRACE))
        self.assert_device_bytes(TRACE, SERVER_TRACE)

    def assert_device_bytes(self, *traces: str) -> None:
        """Nothing was dropped or missed, and no queue fell back to the verbs calls."""
        self.assertEqual([item for item in self.objects(*traces) if item["kind"] == "loss"], [])
        for records in ("wqe", "cqe"):
            sources = self.mt("decode", *traces, "--records", records, "--columns", "source").stdout
            self.assertEqual(set(sources.split()[1:]), {"device"})
