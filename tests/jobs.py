"""Records a job on the software device, a trace for each rank, for tests and benchmarks."""

import contextlib
import os
import re
import signal
import subprocess
from pathlib import Path
from typing import Any, Iterator, NamedTuple, Optional, Sequence

from harness import BUILD, MLX5TRACE, NIC_LIKE_CLOCK, PROGRAMS, TIMEOUT_S, end_group

MPI_PROGRAM = BUILD / "tests/apps/mpi_collectives"


class Job(NamedTuple):
    """A pattern of tests/programs/collective.c, or "mpi_" and one of mpi_collectives.c."""

    pattern: str
    ranks: int
    arguments: dict[str, int] = {}  # see tests/programs/lib/planted.h
    gbps: float = 1
    bad_gbps: Optional[float] = None  # of the link of the rank that the argument "bad" names
    record_options: Sequence[str] = ()

    def rank_command(self, folder: Path, rank: int) -> list[Any]:
        slow = self.bad_gbps and rank == self.arguments["bad"]
        program = ([MPI_PROGRAM, self.pattern[4:]] if self.pattern.startswith("mpi_") else
                   [PROGRAMS / "collective", self.pattern, folder / "meeting"])
        return [MLX5TRACE, "record", "-q", "--sim", "--gbps", self.bad_gbps if slow else self.gbps,
                *self.record_options, "-o", folder / "run/%r.mlx5t", "--", *program,
                *(f"{name}={value}" for name, value in self.arguments.items())]


@contextlib.contextmanager
def running(job: Job, folder: Path,
            launcher: Sequence[Any] = ()) -> Iterator[list[subprocess.Popen]]:
    """Starts each rank, or one launcher of Open MPI for all. The traces go to folder/run."""
    (folder / "meeting").mkdir(parents=True)
    env = {**NIC_LIKE_CLOCK, **os.environ, "MLX5TRACE_SIM_FABRIC": str(folder / "fabric"),
           "WORLD_SIZE": str(job.ranks)}
    commands = [(job.rank_command(folder, rank), {"RANK": str(rank)}) for rank in range(job.ranks)]
    if launcher:
        parts = [part for command, _ in commands for part in (":", "-n", 1, *command)]
        commands = [([*launcher, *parts[1:]], {})]
    with contextlib.ExitStack() as stack:
        processes = []
        for command, own in commands:
            processes.append(subprocess.Popen(
                [str(part) for part in command], env={**env, **own}, stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8",
                start_new_session=True))
            stack.callback(end_group, processes[-1])
        yield processes


def stop(processes: list[subprocess.Popen]) -> None:
    """As a scheduler does at a job's time limit."""
    for process in processes:
        process.send_signal(signal.SIGTERM)
    for process in processes:
        process.communicate(timeout=TIMEOUT_S)


def record(job: Job, folder: Path, launcher: Sequence[Any] = ()) -> float:
    """Runs a job that ends well, and returns the milliseconds that a step took."""
    with running(job, folder, launcher) as processes:
        text = "".join(process.communicate(timeout=TIMEOUT_S)[0] for process in processes)
        speed = re.search(r"([\d.]+) ms a step", text)
        if not speed or any(process.returncode for process in processes):
            raise RuntimeError(f"{job} failed:\n{text}")
    return float(speed[1])
