"""What the tests of `replay` share."""

import json
import os
import re
import subprocess
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, Optional

import debug_log as log
from harness import BUILD, MLX5TRACE, PROGRAMS, Case
from perftest import reserve_port

FAKE_CUDA = {"LD_LIBRARY_PATH": str(BUILD / "tests/fake_cuda")}
CUDA_INCLUDE = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "include"
MIX = PROGRAMS / "replay_mix"
RELAXED_ORDERING = 1 << 20  # IBV_ACCESS_RELAXED_ORDERING
# The top of the wr_id of work that the original did not have, and of a signal that it lacked.
STAND_IN, SIGNAL_ADDED = 0xe7a1, 0xe7a2


def paced_writes(count: int, gap_ns: int, length: int = 64) -> str:
    """A log of writes that each completed gap_ns after the last, on a 1 GHz clock."""
    return "".join(log.wqe(0x101, i, log.WRITE, log.remote() + log.pointer(length)) +
                   log.cqe(0x101, i, log.REQ, log.WRITE, timestamp=10**6 + gap_ns * i)
                   for i in range(count))


def mark(row: dict[str, str]) -> int:
    return int(row["wr_id"] or "0", 0) >> 48


def sizes(rows: list[dict[str, str]]) -> Counter:
    return Counter((row["opcode"], int(row["length"])) for row in rows)


def by_qp(rows: list[dict[str, str]], *columns: str) -> list[list[tuple]]:
    """Each QP's rows in order, with the QPs sorted so that their numbers do not matter."""
    queues = defaultdict(list)
    for row in rows:
        queues[row["pid"], row["qpn"]].append(tuple(row[column] for column in columns))
    return sorted(queues.values())


class ReplayCase(Case):
    on_device: tuple = ("--sim",)

    def replay(self, *args: Any, status: int = 0, **options: Any) -> Any:
        """The JSON of a replay."""
        return self.parse(self.mt("replay", *args, *self.on_device, "--json", status=status,
                                  **options))

    @staticmethod
    def parse(done: subprocess.CompletedProcess) -> Any:
        return json.loads(done.stdout)

    def start_ranks(self, ranks: int, *args: Any, own: Optional[dict[int, tuple]] = None,
                    absent: tuple = ()) -> list[subprocess.Popen]:
        """As a launcher does. own has more arguments for some of the ranks."""
        address = f"127.0.0.1:{reserve_port(self)}"
        return [self.spawn(MLX5TRACE, "replay", "--per-rank", "--rendezvous", address,
                           *self.on_device, *args, *(own or {}).get(rank, ()),
                           env={"RANK": str(rank), "WORLD_SIZE": str(ranks)})
                for rank in range(ranks) if rank not in absent]

    def replay_ranks(self, ranks: int, *args: Any, own: Optional[dict[int, tuple]] = None) -> Any:
        """Rank 0's JSON."""
        done = [self.finish(rank) for rank in self.start_ranks(ranks, *args, "--json", own=own)]
        self.assertEqual([other.stdout for other in done[1:]], [""] * (ranks - 1))
        return self.parse(done[0])

    def mix(self, seed: int, requests: int = 300, threads: int = 1) -> str:
        name = f"mix-{seed}.mlx5t"
        self.mt("record", "--sim", "--lossless", "-o", name, "--", MIX, seed, requests, threads)
        return name

    def sends(self, trace: Any) -> list[dict[str, str]]:
        """The send WQEs of a trace, with a signal that a replay added taken off again."""
        rows = [row for row in self.rows(trace, "--records", "wqe") if row["queue"] == "send"]
        return [{**row, "signaled": "0"} if mark(row) == SIGNAL_ADDED else row for row in rows]

    def assert_same_shape(self, original: Any, replayed: Any) -> None:
        self.mt("diff", "--shape", original, replayed)

    def listen(self, *args: Any, address: str = "127.0.0.1:0",
               env: Optional[dict[str, str]] = None) -> tuple[subprocess.Popen, str]:
        """A listener, and where it is."""
        process = self.spawn(MLX5TRACE, "replay", *self.on_device, "--listen", address, *args,
                             env=env)
        for line in process.stderr:
            found = re.search(r"listening on (\S+:\d+)", line)
            if found:
                return process, found[1]
        self.fail("it never listened")


def number(value):
    return int(value, 0) if isinstance(value, str) else value


class PathCase(ReplayCase):
    """For the cases of tests/programs/replay_path.c."""

    def job(self, case, **env):
        self.mt("record", "--sim", "--lossless", "-o", "job.mlx5t", "--force", "--",
                PROGRAMS / "replay_path", case, env=env)
        return "job.mlx5t"

    def again(self, source, *args):
        self.result = self.replay(source, *args, "-o", "again.mlx5t", "--force")
        return "again.mlx5t"

    def records(self, trace, kind):
        return [record for record in self.objects(trace) if record["kind"] == kind]

    def settings(self, trace, *names):
        return {tuple(number(qp[name]) for name in names) for qp in self.records(trace, "qp")
                if qp["state"] == "RTS"}

    def orderings(self, trace):
        return {bool(mr["access"] & RELAXED_ORDERING) for mr in self.records(trace, "mr")}

    def sources(self, trace):
        """The MR that each length of request came from."""
        mrs = {number(mr["lkey"]): mr for mr in self.records(trace, "mr")}
        return {int(row["length"]): mrs[number(row["lkey"])] for row in self.sends(trace)}

    def differences(self, *traces):
        return " ".join(self.mt("diff", *traces, status=None).stdout.split())

    def changed(self, *traces):
        """The facts that diff lists, each with its two values."""
        listed = self.parse(self.mt("diff", *traces, "--json", status=None))["environment"]
        return {fact["name"]: (fact["base"], fact["new"]) for fact in listed}
