"""A reader of .mlx5t files that follows docs/trace-format.md and shares nothing with the C code."""

import struct
import subprocess
from dataclasses import dataclass, field
from functools import reduce
from operator import xor
from typing import Iterator

FILE_MAGIC = bytes.fromhex("894d4c5835540d0a")
BLOCK_MAGIC = bytes.fromhex("b74d5442")
BLOCK_HEADER = struct.Struct("<4sHHQIIIII")
RECORDS_BLOCK, END_BLOCK, INDEX_BLOCK = 1, 2, 3
CQE, SEND_WQE = 1, 2
MASK64 = (1 << 64) - 1


def crc32c(data: bytes) -> int:
    crc = 0xffffffff
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82f63b78 if crc & 1 else 0)
    return crc ^ 0xffffffff


@dataclass
class Block:
    offset: int
    end: int
    records: int
    body: bytes


@dataclass
class Record:
    kind: int
    host: str
    number: int
    host_ns: int
    wr_id: int
    position: int
    data: bytes


@dataclass
class IndexedBlock:
    """What the index says of a record block."""

    hosts: list[str] = field(default_factory=list)  # of the origins that are new in it
    objects: list[Record] = field(default_factory=list)
    entries: int = 0
    retires: list[int] = field(default_factory=list)
    releases: list[int] = field(default_factory=list)
    earliest_ns: int = 0
    latest_ns: int = 0
    irregular: bool = False


class Cursor:
    def __init__(self, data: bytes) -> None:
        self.data, self.at = data, 0

    def take(self, size: int) -> bytes:
        self.at += size
        return self.data[self.at - size:self.at]

    def fields(self, layout: str) -> tuple:
        return struct.unpack(layout, self.take(struct.calcsize(layout)))

    def matrix(self, width: int, height: int) -> list[bytes]:
        mask = int.from_bytes(self.take(width // 8), "little")
        columns = [self.take(height) if mask >> i & 1 else bytes(height) for i in range(width)]
        return [bytes(row) for row in zip(*columns)]


def decompress(stored: bytes) -> bytes:
    return subprocess.run(["zstd", "-d"], input=stored, capture_output=True, check=True).stdout


def framed(trace: bytes) -> Iterator[tuple[int, int, int]]:
    """The type, start and end of each block of one file. Nothing is checked."""
    at = 16
    while at < len(trace):
        header = BLOCK_HEADER.unpack_from(trace, at)
        yield header[2], at, at + BLOCK_HEADER.size + header[6]
        at += BLOCK_HEADER.size + header[6]


def blocks(trace: bytes) -> Iterator[Block]:
    """The record blocks of a sound trace, decompressed."""
    assert trace[:12] == FILE_MAGIC + struct.pack("<I", 1)
    assert trace[12:16] == struct.pack("<I", crc32c(trace[:12]))
    at, total, kind = 16, 0, 0
    while at < len(trace):
        magic, version, kind, before, records, size, stored_size, body_crc, crc = \
            BLOCK_HEADER.unpack_from(trace, at)
        end = at + BLOCK_HEADER.size + stored_size
        stored = trace[end - stored_size:end]
        assert (magic, version, before) == (BLOCK_MAGIC, 1, total)
        assert (crc, body_crc) == (crc32c(trace[at:at + 32]), crc32c(stored))
        if kind == RECORDS_BLOCK:
            body = decompress(stored)
            assert len(body) == size
            yield Block(at, end, records, body)
        at, total = end, total + records
    assert kind == END_BLOCK


def add(first: bytes, second: bytes) -> bytearray:
    return bytearray((a + b) & 0xff for a, b in zip(first, second))


def step(value: int) -> int:
    return value >> 1 ^ -(value & 1)


def read_origin(cursor: Cursor) -> dict:
    _, timestamp, _, _, _, _, _, host_size, device_size = cursor.fields("<QQIIiHHBB")
    host = cursor.take(host_size).decode()
    cursor.take(device_size)
    return {"host": host, "timestamp": timestamp, "fold": 0}


def read_group(cursor: Cursor, origins: list[dict], streams: dict[int, dict]) -> None:
    kind, size, stream_count, record_count = cursor.fields("<HHII")
    width = 32 + (size + 15) // 16 * 16
    firsts = cursor.matrix(16 + width, stream_count)
    rows = iter(cursor.matrix(width, record_count))
    total = bytearray(16 + width)
    for first in firsts:
        total = add(total, first)
        ident, leader, origin, number, _ = struct.unpack_from("<HHIII", total)
        streams[ident] = {"kind": kind, "size": size, "rows": rows, "leader": leader,
                          "origin": origins[origin], "number": number, "last": total[16:],
                          "next_index": 0}


def records_of(block: Block) -> Iterator[Record]:
    cursor = Cursor(block.body)
    host_ns, origin_count, group_count, stream_count = cursor.fields("<QIII")
    origins = [read_origin(cursor) for _ in range(origin_count)]
    low = cursor.take(block.records)
    high = cursor.take(block.records) if stream_count > 256 else bytes(block.records)
    streams: dict[int, dict] = {}
    for _ in range(group_count):
        read_group(cursor, origins, streams)
    assert cursor.at == len(block.body)
    for stream in (streams[a | b << 8] for a, b in zip(low, high)):
        last = stream["last"] = add(next(stream["rows"]), stream["last"])
        host_step, wr_id, position, _, flags, _, transforms = struct.unpack_from("<QQQIHBB", last)
        data = last[32:32 + stream["size"]]
        last[:8] = bytes(8)
        host_ns = host_ns + step(host_step) & MASK64
        origin = stream["origin"]
        if stream["kind"] == CQE:
            last[-20:-16], last[-8], last[-2] = bytes(4), 0, 0
        if stream["kind"] == CQE and transforms & 1:
            origin["timestamp"] += step(int.from_bytes(data[-16:-8], "little"))
            data[-16:-8] = (origin["timestamp"] & MASK64).to_bytes(8, "big")
            last[-16:-8] = bytes(8)
        if stream["kind"] == CQE and transforms & 2:
            origin["fold"] = data[-2] = origin["fold"] ^ data[-2]
            data[-2] = reduce(xor, data[-64:])
        if stream["kind"] == SEND_WQE:
            leader = streams[stream["leader"]]
            index = int.from_bytes(data[1:3], "big") + leader["next_index"] & 0xffff
            data[1:3] = index.to_bytes(2, "big")
            leader["next_index"] = index + ((data[7] & 63) + 3) // 4
            position = position + 64 * index & MASK64 if transforms & 4 else position
            last[33:35], last[43] = bytes(2), 0
            if len(data) > 16:
                last[-16:-12] = bytes(4)
        yield Record(stream["kind"], origin["host"], stream["number"],
                     host_ns if flags & 1 else 0, wr_id, position, bytes(data))


def records(trace: bytes) -> list[Record]:
    return [record for block in blocks(trace) for record in records_of(block)]


def without_index(trace: bytes) -> bytes:
    """The trace as a release that has no index writes it."""
    return trace[:16] + b"".join(trace[at:end] for kind, at, end in framed(trace)
                                 if kind != INDEX_BLOCK)


def index_items(trace: bytes) -> Iterator[tuple[int, bytes]]:
    chain = 0
    for kind, at, end in framed(trace):
        if kind == RECORDS_BLOCK:
            chain = chain * 31 + BLOCK_HEADER.unpack_from(trace, at)[8] & 0xffffffff
        elif kind == INDEX_BLOCK:
            cursor = Cursor(decompress(trace[at + BLOCK_HEADER.size:end]))
            assert cursor.fields("<I") == (chain,)
            while cursor.at < len(cursor.data):
                item, size = cursor.fields("<HH")
                yield item, cursor.take(size)


def index(trace: bytes) -> list[IndexedBlock]:
    result, hosts, block = [], [], IndexedBlock()
    for item, data in index_items(trace):
        if item == 1:
            hosts.append(data[:72].rstrip(b"\0").decode())
            block.hosts.append(hosts[-1])
        elif item == 2:
            _, host_ns, wr_id, position, origin, number, _, _, _, kind, _ = \
                struct.unpack_from("<QQQQIIIIHBB", data)
            block.objects.append(Record(kind, hosts[origin], number, host_ns, wr_id, position,
                                        data[52:]))
        elif item == 3:
            block.entries += struct.unpack("<QIIII", data)[2]
        elif item in (4, 5):
            earlier = len(result) - struct.unpack("<I", data)[0]
            (block.retires if item == 4 else block.releases).append(earlier)
        else:
            _, block.earliest_ns, block.latest_ns, _, _, _, _, flags, rules = \
                struct.unpack("<QQQQQIHBB", data)
            assert (item, rules) == (6, 1)
            block.irregular = bool(flags & 1)
            result.append(block)
            block = IndexedBlock()
    return result
