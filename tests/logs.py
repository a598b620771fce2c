"""Writes logs as libmlx5 and the kernel print them, so that what they hold is known beforehand."""

import random
import struct
from typing import Iterable, NamedTuple, Optional

from debug_log import WRITE, pointer, remote, rows
from harness import Case

STDIO_BUFFER_BYTES = 4096


class Entry(NamedTuple):
    """What a record of an MLX5_DEBUG log must come out as."""
    kind: str
    number: int  # a WQE's address, or a CQE's CQ
    data: bytes

    def __repr__(self) -> str:
        return self.text()

    def text(self) -> str:
        heading = (f"dump wqe at 0x{self.number:x}" if self.kind == "wqe" else
                   f"mlx5_get_next_cqe:562: dump cqe for cqn 0x{self.number:x}:")
        return lines([heading, *word_rows(self.data)])


def lines(texts: Iterable[str]) -> str:
    return "".join(text + "\n" for text in texts)


def word_rows(data: bytes) -> list[str]:
    return rows(data).splitlines()


def byte_rows(data: bytes) -> list[str]:
    return [f"{at:08x}: {data[at:at + 16].hex(' ')}" for at in range(0, len(data), 16)]


def error_dump(cqe: bytes, host: str = "node01") -> list[str]:
    return [f"mlx5: {host}: got completion with error:", *word_rows(cqe)]


def error_cqe(qpn: int, counter: int = 0, syndrome: int = 0x13, index: int = 0) -> bytes:
    return struct.pack(">32xI16xBBBBIHBB", index, 0, 0, 0x88, syndrome, WRITE << 24 | qpn,
                       counter, 0x5A, 0xD2)


def text_of(entries: Iterable[Entry]) -> str:
    return "".join(entry.text() for entry in entries)


class Process:
    """One process's addresses and keys, and its view of the NIC's clock."""

    def __init__(self, seed: int, ticks: int = 10**12) -> None:
        rng = random.Random(seed)
        self.mappings = 0x7F0000000000 + (rng.getrandbits(28) << 12)
        self.buffer = 0x550000000000 + (rng.getrandbits(28) << 12)
        self.key = 0x40000 + (rng.getrandbits(8) << 8) + 0x5A
        self.ticks = ticks

    def tick(self) -> int:
        self.ticks += 2960
        return self.ticks


class Queue:
    RING_BLOCKS = 256

    def __init__(self, process: Process, qpn: int, cqn: int, opcode: int = WRITE) -> None:
        self.process, self.qpn, self.cqn, self.opcode = process, qpn, cqn, opcode
        process.mappings += 0x10000
        self.ring = process.mappings
        self.index = self.received = 0

    def post(self) -> Entry:
        process = self.process
        body = pointer(4096, process.key, process.buffer)
        if self.opcode == WRITE:
            body = remote(process.buffer + 0x2000, process.key) + body
        control = struct.pack(">BHBIII", 0, self.index, self.opcode,
                              self.qpn << 8 | 1 + len(body) // 16, 8, 0)
        address = self.ring + self.index % self.RING_BLOCKS * 64
        self.index = (self.index + 1) % 65536
        return Entry("wqe", address, control + body)

    def complete(self, wqe: Entry) -> Entry:
        return Entry("cqe", self.cqn, struct.pack(">48xQI2sH", self.process.tick(),
                                                  self.opcode << 24 | self.qpn, wqe.data[1:3], 0))

    def receive(self) -> Entry:
        cqe = struct.pack(">24xI16xIQIHH", 0x101, 4096, self.process.tick(), self.qpn,
                          self.received, 0x20)
        self.received = (self.received + 1) % 65536
        return Entry("cqe", self.cqn, cqe)

    def traffic(self, requests: int, depth: int = 4, signal_every: int = 1) -> list[Entry]:
        entries = []
        for first in range(0, requests, depth):
            wqes = [self.post() for _ in range(min(depth, requests - first))]
            entries += wqes + [self.complete(wqe) for wqe in wqes[signal_every - 1::signal_every]]
        return entries


def share_file(rng: random.Random, writers: list[list[Entry]]) -> tuple[str, list[Entry]]:
    """What processes leave that append to one file, and the entries that no flush cut."""
    texts = [text_of(entries) for entries in writers]
    turns = [n for n, text in enumerate(texts) for _ in range(0, len(text), STDIO_BUFFER_BYTES)]
    rng.shuffle(turns)
    written, pieces, cuts = [0] * len(writers), [], [set() for _ in writers]
    for turn, following in zip(turns, turns[1:] + [None]):
        pieces.append(texts[turn][written[turn]:written[turn] + STDIO_BUFFER_BYTES])
        written[turn] += STDIO_BUFFER_BYTES
        if following != turn:
            cuts[turn].add(written[turn])
    whole = []
    for entries, places in zip(writers, cuts):
        at = 0
        for entry in entries:
            start, at = at, at + len(entry.text())
            if not any(start < place < at for place in places):
                whole.append(entry)
    return "".join(pieces), whole


def interleave(rng: random.Random, writers: list[list[str]], switch: float = 0.5) -> list[str]:
    """The lines of several writers, each in its own order."""
    waiting = [list(reversed(writer)) for writer in writers if writer]
    mixed: list[str] = []
    turn = 0
    while waiting:
        if turn >= len(waiting) or rng.random() < switch:
            turn = rng.randrange(len(waiting))
        mixed.append(waiting[turn].pop())
        if not waiting[turn]:
            del waiting[turn]
    return mixed


class LogCase(Case):
    def entries(self, text: object) -> tuple[list[Entry], str]:
        """The entries that an MLX5_DEBUG log gives, and the warnings."""
        result = self.mt("decode", self.write("log", text), "--format", "dump")
        entries: list[Entry] = []
        for line in result.stdout.splitlines():
            if "0x" in line:
                number = int(line.split("0x")[1].rstrip(":"), 16)
                entries.append(Entry("wqe" if "wqe" in line else "cqe", number, b""))
            else:
                entries[-1] = entries[-1]._replace(data=entries[-1].data + bytes.fromhex(line))
        return entries, result.stderr

    def cqes(self, text: object, columns: str = "raw", context: Optional[str] = None) -> list[str]:
        """The CSV lines of a log's CQEs. There must be no warning."""
        result = self.mt("decode", self.write("log", text), "--columns", columns, status=None)
        self.assertEqual((result.returncode, result.stderr), (0, ""), f"{context}\n{text}")
        return result.stdout.splitlines()[1:]
