"""The replay peer protocol's messages, for tests that play a connector."""

import struct
from typing import BinaryIO

HELLO, ACCEPT, ABORT, PARAMS, ARRAY, STEPS, CONTACT, READY, STATUS, DONE = range(
    0x5235584d, 0x52355857)
NONE, RC, SEND, WRITE = 0xffffffff, 1, 0x0a, 0x08
DEPENDENT, AWAIT_WRITE, UNSURE = 1, 4, 1 << 8


def frame(kind: int, body: bytes = b"") -> bytes:
    return struct.pack("<II", kind, len(body)) + body


def hello(token: bytes = b"", version: int = 2) -> bytes:
    return frame(HELLO, struct.pack("<I256s", version, token))


def layout(arena_bytes: int = 8192, depth: int = 4, ends: int = 2) -> bytes:
    """One RC connection, on which the listener, whose side is 0, sends one message."""
    def side(host: int) -> bytes:
        return struct.pack("<2Q6I", arena_bytes, 0, 0, 1, host, 0, 0, 0)

    def end(side: int, lane: int, rq: int) -> bytes:
        return struct.pack("<2Q16x14I32xI4x", 1 - side, side, RC, side, 1 - side, lane, 0, 0, rq,
                           depth, 1, 0, 0, 0, 0, 0, NONE)

    params = struct.pack("<d7Q12I", 1, 0, 1, 0, 0, 0, 0, 0, 0, 1, 0, 1, 1, 0, 2, ends, 1, 1, 1, 0)
    arrays = (side(0) + side(1), end(0, 0, NONE) + end(1, NONE, 0),
              struct.pack("<2Q8I", 1, 0, 1, 0, 1, 64, 1, 0, 1, 0),
              struct.pack("<2Q8x", 0, 8192), struct.pack("<2I", 0, 0))
    return frame(PARAMS, params) + b"".join(frame(ARRAY, array) for array in arrays)


def steps(offset: int = 0) -> bytes:
    return frame(STEPS, struct.pack("<3Q4I2H2BH", 0, offset, 0, 64, 0, 0, 1, 0, 0, 0, SEND, 1))


def contact() -> bytes:
    return (frame(CONTACT, struct.pack("<16s6I24x", b"", 1, 4096, 0, 0, 16, 16)) +
            frame(ARRAY, bytes(4)) + frame(ARRAY, struct.pack("<I", 0x4242)))


def news() -> bytes:
    done = struct.pack("<19Q", *range(19)) + struct.pack("<2Q2I", 5, 6, 0, 8) * 2 + bytes(808)
    status = struct.pack("<2Q4I2IQ", 0, 0, 1, 0, 1, 0, 0, 2, 1)
    return (frame(READY) + frame(STATUS, status) + frame(DONE, done) +
            frame(ARRAY, struct.pack("<8Q", 0, 0, 0, 0, 0, 1, 1, 0)) * 2)


def conversation() -> bytes:
    """All that a connector says."""
    return hello() + layout() + steps() + contact() + news()


def vain_waits(count: int, patience_ns: int) -> bytes:
    """A plan for one QP, connected to itself, each of whose writes waits for one never made."""
    params = struct.pack("<d7Q12I", 1, 0, count, 0, 0, 0, 0, 0, DEPENDENT, 1, 0, 1, 1, 0,
                         1, 1, 0, 1, 1, 0)
    arrays = (struct.pack("<2Q6I", 8192, 4096, 0, 1, 0, 0, 0, 0),
              struct.pack("<3Q16I32xI4x", count, 0, 64, 8, 0, RC, 0, 0, 0, 0, 0, NONE, 4, 1,
                          0, 0, 0, 0, 0, NONE),
              struct.pack("<2Q8x", 0, 8192), struct.pack("<2I", 0, 0))
    wait = struct.pack("<2Q3I16x2BH", patience_ns, 1, 16, count, 4, AWAIT_WRITE, 0, UNSURE)
    write = struct.pack("<3Q4I2H2BH", 0, 0, 0, 64, 0, 0, 0, 0, 0, 0, WRITE, 1)
    return (frame(PARAMS, params) + b"".join(frame(ARRAY, array) for array in arrays) +
            frame(STEPS, (wait + write) * count) + frame(READY))


def grade_from(host: BinaryIO) -> bytes:
    """The frames of a host's grade, which its next heartbeat follows."""
    frames = b""
    while True:
        kind, size = struct.unpack("<II", host.read(8))
        body = host.read(size)
        if frames and kind == STATUS:
            return frames
        if frames or kind == DONE:
            frames += frame(kind, body)
