"""The replay peer protocol's messages, for tests that play a connector."""

import struct
from typing import Any

HELLO, ACCEPT, ABORT, TERMS, ARRAY, STEPS, CONTACT, READY, STATUS, DONE = range(0x5235584d,
                                                                                0x52355857)
NONE, RC, SEND = 0xffffffff, 1, 0x0a


def frame(kind: int, body: bytes = b"") -> bytes:
    return struct.pack("<II", kind, len(body)) + body


def hello(token: bytes = b"", version: int = 1) -> bytes:
    return frame(HELLO, struct.pack("<I256s", version, token))


def layout(arena_bytes: int = 8192, depth: int = 4, ends: int = 2) -> bytes:
    """One RC connection, on which the listener sends one message."""
    def end(side: int, **given: Any) -> bytes:
        return struct.pack("<2Q14I8x", side, 1 - side, RC, side, 1 - side, given.get("lane", NONE),
                           side, side, given.get("inbox", NONE), depth, 1, 0, 0, 0, 0, 0)

    terms = struct.pack("<d7Q10I", 1, 0, arena_bytes, 0, 0, 0, 0, 0, 0, 1, 0, 2, 1, 0, ends, 1, 1,
                        1)
    arrays = (end(0, inbox=0) + end(1, lane=0), struct.pack("<2Q6I", 1, 0, 0, 0, 1, 64, 1, 0),
              struct.pack("<2Q", 0, 8192), struct.pack("<2I", 1, 0))
    return frame(TERMS, terms) + b"".join(frame(ARRAY, array) for array in arrays)


def steps(offset: int = 0) -> bytes:
    return frame(STEPS, struct.pack("<3Q4I2H2BH", 0, offset, 0, 64, 0, 1, 0, 0, 0, 0, SEND, 1))


def contact() -> bytes:
    return (frame(CONTACT, struct.pack("<16s6IQ", b"", 1, 4096, 0, 0, 16, 16, 0)) +
            frame(ARRAY, bytes(4)) + frame(ARRAY, struct.pack("<2I", 0x4242, 0)))


def news() -> bytes:
    done = struct.pack("<12Q", *range(12)) + struct.pack("<2Q2I", 5, 6, 0, 8) * 2 + bytes(808)
    return (frame(READY) + frame(STATUS, struct.pack("<4Q", 0, 1, 0, 1)) + frame(DONE, done) +
            frame(ARRAY, struct.pack("<8Q", 0, 0, 0, 0, 0, 1, 1, 0)) * 2)


def conversation() -> bytes:
    """All that a connector says."""
    return hello() + layout() + steps() + contact() + news()
