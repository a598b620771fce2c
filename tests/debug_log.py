"""MLX5_DEBUG text for tests, laid out by the structures of mlx5dv.h."""

import re
import struct

SEND, SEND_IMM, WRITE, READ, ATOMIC_CS, ATOMIC_FA = 0x0a, 0x0b, 0x08, 0x10, 0x11, 0x12
REQ, RESP_SEND, RESP_SEND_IMM, REQ_ERR = 0, 2, 3, 13
HEX_ROW = re.compile(r"^(?:[0-9a-f]{8} ){3}[0-9a-f]{8}$", re.MULTILINE)


def rows(data: bytes) -> str:
    return "".join(data[at:at + 16].hex(" ", 4) + "\n" for at in range(0, len(data), 16))


def pointer(length: int, lkey: int = 0x1234, addr: int = 0x7f0000001000) -> bytes:
    return struct.pack(">IIQ", length, lkey, addr)


def remote(addr: int = 0x7e0000002000, rkey: int = 0x5678) -> bytes:
    return struct.pack(">QII", addr, rkey, 0)


def inline(payload: bytes) -> bytes:
    data = struct.pack(">I", 1 << 31 | len(payload)) + payload
    return data + bytes(-len(data) % 16)


def wqe(qpn: int, index: int, opcode: int, body: bytes, signaled: bool = True, imm: int = 0) -> str:
    control = struct.pack(">IIxxxBI", (index & 0xffff) << 8 | opcode,
                          qpn << 8 | 1 + len(body) // 16, 8 if signaled else 0, imm)
    return f"dump wqe at {0x55aa00000000 + index % 256 * 64:#x}\n" + rows(control + body)


def cqe(qpn: int, counter: int, opcode: int = REQ, wqe_opcode: int = 0, byte_cnt: int = 0,
        timestamp: int = 0, imm: int = 0, cqn: int = 0x40, payload: bytes = b"",
        cqe_format: int = 0) -> str:
    """In an error, the low half of timestamp is the four syndrome bytes."""
    data = struct.pack(">32s4xI4xIQIHxB", payload, imm, byte_cnt, timestamp, wqe_opcode << 24 | qpn,
                       counter & 0xffff, opcode << 4 | (1 if payload else cqe_format) << 2)
    return raw_cqe(data, cqn)


def raw_cqe(data: bytes, cqn: int = 0x40) -> str:
    return f"mlx5_get_next_cqe:565: dump cqe for cqn {cqn:#x}:\n" + rows(data)


def writes(count: int, qpn: int = 0x101, length: int = 4096, start: int = 1000) -> str:
    """Signaled writes, each completed 500 ticks after the last."""
    return "".join(wqe(qpn, i, WRITE, remote() + pointer(length)) +
                   cqe(qpn, i, REQ, WRITE, timestamp=start + 500 * i) for i in range(count))
