"""Core files, and the rings in them, built from the ELF and mlx5dv.h layouts."""

import struct
from functools import reduce
from typing import Iterable, Sequence

PAGE = 4096
WRITE, SEND = 0x08, 0x0a
PT_LOAD, PT_NOTE, NT_PRPSINFO, READ_WRITE = 1, 4, 3, 6
HEADER_BYTES, SEGMENT_BYTES = 64, 56


def pages(content: bytes) -> bytes:
    return content + bytes(-len(content) % PAGE)


def wqe(qpn: int, index: int, length: int = 64, pointers: int = 1) -> bytes:
    """A signaled RDMA write."""
    return (struct.pack(">BHBI3xB4xQI4x", 0, index & 0xffff, WRITE, qpn << 8 | 2 + pointers, 8,
                        0x7f0000001000, 0x1234)
            + struct.pack(">IIQ", length, 0x4321, 0x7f0000002000) * pointers)


def cqe(qpn: int, counter: int, position: int, entries: int, opcode: int = 0) -> bytes:
    """A good completion, of a write unless another CQE opcode is given."""
    body = struct.pack(">48xQIH", 10 ** 12 + 900 * position, (0 if opcode else WRITE) << 24 | qpn,
                       counter & 0xffff)
    last = opcode << 4 | position // entries % 2
    signature = reduce(int.__xor__, body + position.to_bytes(3, "big"), 0xff ^ last)
    return body + bytes([signature, last])


def send_ring(blocks: int, wqes: Iterable[bytes]) -> bytes:
    ring = bytearray(64 * blocks)
    for entry in wqes:
        start = 64 * int.from_bytes(entry[1:3], "big")
        for at, byte in enumerate(entry):
            ring[(start + at) % len(ring)] = byte
    return bytes(ring)


def cq_ring(entries: int, cqes: Iterable[bytes]) -> bytes:
    slots = [bytes(63) + b"\xf0"] * entries
    for position, entry in enumerate(cqes):
        slots[position % entries] = entry
    return b"".join(slots)


def core(contents: Sequence[bytes], pid: int = 4711) -> bytes:
    """Each content is a mapping of its own, a MiB after the one before."""
    note = struct.pack("<III8s24xI", 5, 28, NT_PRPSINFO, b"CORE", pid)
    offset = HEADER_BYTES + SEGMENT_BYTES * (len(contents) + 1)
    segments = struct.pack("<IIQQQQQQ", PT_NOTE, 0, offset, 0, 0, len(note), 0, 0)
    offset += len(note)
    for nth, content in enumerate(contents):
        segments += struct.pack("<IIQQQQQQ", PT_LOAD, READ_WRITE, offset, 0x10000000 + (nth << 20),
                                0, len(content), len(content), PAGE)
        offset += len(content)
    header = struct.pack("<4sBBB9xHHIQQQIHHHHHH", b"\x7fELF", 2, 1, 1, 4, 62, 1, 0, HEADER_BYTES, 0,
                         0, HEADER_BYTES, SEGMENT_BYTES, len(contents) + 1, 0, 0, 0)
    return header + segments + note + b"".join(contents)


def traffic(qpn: int, posted: int, completed: int, length: int = 64) -> list[bytes]:
    """A send ring of 16 blocks and a CQ of 64 entries, after so many writes."""
    return [send_ring(16, (wqe(qpn, index, length) for index in range(posted))),
            cq_ring(64, (cqe(qpn, index, index, 64) for index in range(completed)))]


def verbs_objects(qpn: int) -> bytes:
    """For the third mapping: a struct ibv_qp, and what leads from it to the first two."""
    base, ring, cq_buffer = 0x10200000, 0x10000000, 0x10100000
    device, context, pd, cq, qp = (base + at for at in (0, 160, 176, 192, 400))
    page = bytearray(1024)
    struct.pack_into("<24x64s64s", page, device - base, b"mlx5_3", b"uverbs3")
    struct.pack_into("<Q8xQ", page, context - base, device, context)
    struct.pack_into("<Q20xI96xQQQ", page, cq - base, context, 63, cq_buffer, PAGE, cq + 128)
    struct.pack_into("<Q8xQQQ12xIII96xQQQ", page, qp - base, context, pd, cq, cq, qpn, 3, 2, ring,
                     16, ring + 16 * 64)
    return bytes(page)
