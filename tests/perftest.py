"""Runs one of perftest's or rdma-core's programs as server and client, on the loopback address."""

import shutil
import socket
import subprocess
import time
from pathlib import Path
from typing import Any, NamedTuple, Optional, Sequence

from harness import MLX5TRACE, TIMEOUT_S, Case

SIM = (MLX5TRACE, "sim", "--")
LISTENING = "0A"


class Pair(NamedTuple):
    server: Any
    client: Any


def reserve_port(case: Case) -> int:
    """A port that nobody else is given until the test ends, and that a server can listen on."""
    holder = socket.socket()
    case.addCleanup(holder.close)
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder.getsockname()[1]


def is_listening(port: int, pid: Any = "self") -> bool:
    """In the network namespace of that process."""
    tables = [path for name in ("tcp", "tcp6")
              if (path := Path(f"/proc/{pid}/net/{name}")).exists()]
    rows = (line.split() for table in tables for line in table.read_text().splitlines()[1:])
    return any(row[1].endswith(f":{port:04X}") and row[3] == LISTENING for row in rows)


def await_listener(case: Case, server: subprocess.Popen, port: int) -> None:
    """Wait without connecting, since these servers take the first connection for their client."""
    deadline = time.monotonic() + TIMEOUT_S
    while not is_listening(port, server.pid):
        case.assertLess(time.monotonic(), deadline, f"{server.args} never listened")
        try:
            server.wait(timeout=0.005)
        except subprocess.TimeoutExpired:
            continue
        case.fail(f"{server.args} ended before it listened: {server.communicate()}")


def start_pair(case: Case, program: str, *args: Any, server: Sequence[Any] = SIM,
               client: Sequence[Any] = SIM, env: Optional[dict[str, str]] = None) -> Pair:
    """Start both ends, each behind its own command prefix. Skips if the program is missing."""
    if not shutil.which(program):
        case.skipTest(f"{program} is not installed")
    port = reserve_port(case)
    # Without -F perftest refuses to report where the CPU's frequency is not constant.
    command = [program, *args, "-p", port, *(["-F"] if program.startswith("ib_") else [])]
    listener = case.spawn(*server, *command, env=env)
    await_listener(case, listener, port)
    return Pair(listener, case.spawn(*client, *command, "127.0.0.1", env=env))


def run_pair(case: Case, program: str, *args: Any, **options: Any) -> Pair:
    """As start_pair, but wait for both ends to succeed, and give their CompletedProcess."""
    pair = start_pair(case, program, *args, **options)
    client = case.finish(pair.client)
    return Pair(case.finish(pair.server), client)


def results(output: str) -> list[list[float]]:
    """The rows of perftest's table: bytes, iterations, and then its figures."""
    rows = (line.split() for line in output.splitlines())
    return [[float(word) for word in row] for row in rows
            if len(row) >= 5 and row[0].isdigit() and row[1].isdigit()]
