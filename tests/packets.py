"""Packets and capture files made up for tests, from the layouts in the InfiniBand specification."""

import ipaddress
import struct
from dataclasses import dataclass, replace
from typing import Callable, Iterable

A, B = "192.0.2.1", "192.0.2.2"
START_S = 1_700_000_000
(SEND_FIRST, SEND_MIDDLE, SEND_LAST, SEND_LAST_IMM, SEND_ONLY, SEND_ONLY_IMM, WRITE_FIRST,
 WRITE_MIDDLE, WRITE_LAST, WRITE_LAST_IMM, WRITE_ONLY, WRITE_ONLY_IMM, READ, READ_FIRST,
 READ_MIDDLE, READ_LAST, READ_ONLY, ACK, ATOMIC_ACK, COMPARE_SWAP, FETCH_ADD) = range(21)
SEND_ONLY_INVALIDATE, UC, UD, XRC, CNP = 0x17, 0x20, 0x60, 0xa0, 0x81
PAYLOAD = b"SECRET!!"


@dataclass(frozen=True)
class Packet:
    time_us: float
    opcode: int
    psn: int
    payload_bytes: int = 0
    headers: bytes = b""
    qpn: int = 0x11
    source: str = A
    destination: str = B
    port: int = 0xc001
    ecn: int = 2
    flags: int = 0

    def transport(self) -> bytes:
        pad = -self.payload_bytes % 4
        payload = (PAYLOAD * (self.payload_bytes // 8 + 1))[:self.payload_bytes]
        bth = struct.pack(">BBHII", self.opcode, pad << 4, 0xffff, self.flags << 24 | self.qpn,
                          self.psn & 0xffffff)
        return bth + self.headers + payload + bytes(pad + 4)


def reth(length: int, address: int = 0x10000, rkey: int = 0x77) -> bytes:
    return struct.pack(">QII", address, rkey, length)


def deth(source_qpn: int, qkey: int = 0x11111111) -> bytes:
    return struct.pack(">II", qkey, source_qpn)


def back(packet: Packet, qpn: int = 0x22) -> Packet:
    return replace(packet, source=packet.destination, destination=packet.source, qpn=qpn)


def ack(time_us: float, psn: int, syndrome: int = 0x1f, qpn: int = 0x22, **more: int) -> Packet:
    return back(Packet(time_us, ACK, psn, 0, bytes([syndrome, 0, 0, 0]), **more), qpn)


def read_response(time_us: float, opcode: int, psn: int, payload_bytes: int) -> Packet:
    aeth = b"" if opcode == READ_MIDDLE else b"\x1f\0\0\0"
    return back(Packet(time_us, opcode, psn, payload_bytes, aeth))


def connection(time_us: float, qpn_a: int, qpn_b: int) -> list[Packet]:
    """The connection manager's request from A, for an MTU of 1024, and B's reply."""
    def mad(attribute: int, body: bytes) -> Packet:
        header = struct.pack(">BBBB12xH6x", 1, 7, 2, 3, attribute)
        return Packet(time_us, UD | SEND_ONLY, 0, 0,
                      deth(1, 0x80010000) + header + body.ljust(232, b"\0"), qpn=1)

    return [mad(0x10, struct.pack(">I28xI14xB", qpn_a, qpn_a << 8, 3 << 4)),
            back(mad(0x13, struct.pack(">II4xI", 99, qpn_a, qpn_b << 8)), 1)]


def disconnection(time_us: float, qpn_b: int) -> Packet:
    """A's request to disconnect from B's QP."""
    header = struct.pack(">BBBB12xH6x", 1, 7, 2, 3, 0x15)
    body = struct.pack(">III", 1, 99, qpn_b << 8).ljust(232, b"\0")
    return Packet(time_us, UD | SEND_ONLY, 0, 0, deth(1, 0x80010000) + header + body, qpn=1)


def udp(packet: Packet) -> bytes:
    body = packet.transport()
    return struct.pack(">HHHH", packet.port, 4791, 8 + len(body), 0) + body


def addresses(packet: Packet, prefix: bytes = b"") -> bytes:
    return b"".join(prefix + ipaddress.ip_address(address).packed
                    for address in (packet.source, packet.destination))


def ipv4(packet: Packet, ip_id: int = 1, options: bytes = b"") -> bytes:
    body = options + udp(packet)
    return struct.pack(">BBHHHBBH", 0x45 + len(options) // 4, packet.ecn, 20 + len(body), ip_id,
                       0x4000, 64, 17, 0) + addresses(packet) + options + udp(packet)


def global_header(packet: Packet, next_header: int, body: bytes) -> bytes:
    """IPv6 or a GRH, with 192.0.2.1 as 2001:db8::c000:201."""
    return (struct.pack(">IHBB", 6 << 28 | packet.ecn << 20, len(body), next_header, 64)
            + addresses(packet, bytes.fromhex("20010db8").ljust(12, b"\0")) + body)


def ipv6(packet: Packet) -> bytes:
    return global_header(packet, 17, udp(packet))


def grh(packet: Packet) -> bytes:
    return global_header(packet, 0x1b, packet.transport())


def infiniband(packet: Packet, routed: bool = False) -> bytes:
    """The LIDs are the last bytes of the addresses."""
    body = grh(packet) if routed else packet.transport()
    source, destination = addresses(packet)[3::4]
    return struct.pack(">BBHHH", 0, 2 + routed, destination, 2 + len(body) // 4,
                       source) + body + b"\0\0"


def ethernet(ethertype: int, body: bytes, tags: Iterable[int] = ()) -> bytes:
    header = bytes.fromhex("020000000002 020000000001")
    header += b"".join(struct.pack(">HH", tag, 100) for tag in tags)
    return (header + struct.pack(">H", ethertype) + body).ljust(60, b"\0")


def cooked(ethertype: int, body: bytes, outgoing: bool = False) -> bytes:
    return struct.pack(">HHH8sH", 4 * outgoing, 1, 6, b"\2\0\0\0\0\1", ethertype) + body


def cooked_2(ethertype: int, body: bytes, interface: int = 2) -> bytes:
    return struct.pack(">HHIHBB8s", ethertype, 0, interface, 1, 0, 6, b"\2\0\0\0\0\1") + body


def erf(time_us: float, kind: int, body: bytes, extension: bytes = b"") -> bytes:
    stamp = (START_S << 32) + round(time_us * 2**32 / 1e6)
    return struct.pack("<Q", stamp) + struct.pack(
        ">BBHHH", kind | 0x80 * bool(extension), 4, 16 + len(extension + body), 0,
        len(body)) + extension + body


def roce(packet: Packet) -> bytes:
    return ethernet(0x800, ipv4(packet))


def tunnel(protocol: int, body: bytes) -> bytes:
    """From a switch to the host that captures, marked as congested on that way."""
    return ethernet(0x800, struct.pack(">BBHHHBBH", 0x45, 3 * (protocol == 47), 20 + len(body), 7,
                                       0, 64, protocol, 0) + bytes([203, 0, 113, 1, 203, 0, 113, 2])
                    + body)


def vxlan(frame: bytes) -> bytes:
    return tunnel(17, struct.pack(">HHHHII", 5000, 4789, 16 + len(frame), 0, 8 << 24, 42 << 8)
                  + frame)


def gre(ethertype: int, body: bytes, flags: int = 0) -> bytes:
    """Each of the flags for a checksum, a key and a sequence number adds four bytes."""
    return tunnel(47, struct.pack(">BBH", flags, 0, ethertype) + bytes(4 * bin(flags).count("1"))
                  + body)


# The link type of each, and what makes its frames.
FRAMINGS: dict[str, tuple[int, Callable[[Packet], bytes]]] = {
    "IPv4": (1, roce),
    "IPv4 options": (1, lambda p: ethernet(0x800, ipv4(p, options=b"\1" * 8))),
    "frame check sequence": (1, lambda p: roce(p) + b"\xff" * 4),
    "IPv6": (1, lambda p: ethernet(0x86dd, ipv6(p))),
    "IPv6 options": (1, lambda p: ethernet(0x86dd, global_header(p, 0, b"\x11" + bytes(7)
                                                                 + udp(p)))),
    "VLAN": (1, lambda p: ethernet(0x800, ipv4(p), [0x8100])),
    "two VLANs": (1, lambda p: ethernet(0x86dd, ipv6(p), [0x88a8, 0x8100])),
    "RoCEv1": (1, lambda p: ethernet(0x8915, grh(p), [0x8100])),
    "VXLAN": (1, lambda p: vxlan(roce(p))),
    "GRE with IP": (1, lambda p: gre(0x800, ipv4(p), 0xb0)),
    "GRE with Ethernet": (1, lambda p: gre(0x6558, roce(p), 0x20)),
    "ERSPAN I": (1, lambda p: gre(0x88be, roce(p))),
    "ERSPAN II": (1, lambda p: gre(0x88be, b"\x10" + bytes(7) + roce(p), 0x10)),
    "ERSPAN III": (1, lambda p: gre(0x22eb, b"\x20" + bytes(10) + b"\1" + bytes(8) + roce(p))),
    "VXLAN in ERSPAN": (1, lambda p: gre(0x88be, vxlan(roce(p)))),
    "cooked": (113, lambda p: cooked(0x800, ipv4(p))),
    "cooked v2": (276, lambda p: cooked_2(0x86dd, ipv6(p))),
    "raw IP": (101, ipv4),
    "InfiniBand": (247, infiniband),
    "ERF InfiniBand": (197, lambda p: erf(p.time_us, 21, infiniband(p))),
    "ERF with a GRH": (197, lambda p: erf(p.time_us, 21, infiniband(p, True), bytes(8))),
    "ERF Ethernet": (197, lambda p: erf(p.time_us, 2, b"\0\0" + roce(p))),
}

Frames = Iterable[tuple[float, bytes]]


def pcap(frames: Frames, link_type: int = 1, nano: bool = True, order: str = "<",
         snap_bytes: int = 65535) -> bytes:
    parts = [struct.pack(order + "IHHQII", 0xa1b23c4d if nano else 0xa1b2c3d4, 2, 4, 0,
                         snap_bytes, link_type)]
    per_us = 1000 if nano else 1
    for time_us, frame in frames:
        seconds, fraction = divmod(round(time_us * per_us), per_us * 10**6)
        parts += [struct.pack(order + "IIII", START_S + seconds, fraction,
                              min(len(frame), snap_bytes), len(frame)), frame[:snap_bytes]]
    return b"".join(parts)


def pcapng(frames: Frames, link_type: int = 1) -> bytes:
    def block(kind: int, body: bytes) -> bytes:
        body += bytes(-len(body) % 4)
        return struct.pack("<II", kind, len(body) + 12) + body + struct.pack("<I", len(body) + 12)

    nanoseconds = struct.pack("<HHB3xI", 9, 1, 9, 0)
    parts = [block(0x0a0d0d0a, struct.pack("<IHHq", 0x1a2b3c4d, 1, 0, -1)),
             block(1, struct.pack("<HHI", link_type, 0, 65535) + nanoseconds)]
    for time_us, frame in frames:
        high, low = divmod(START_S * 10**9 + round(time_us * 1000), 2**32)
        parts.append(block(6, struct.pack("<5I", 0, high, low, len(frame), len(frame)) + frame))
    return b"".join(parts)


def framed(packets: Iterable[Packet], frame: Callable[[Packet], bytes] = roce) -> Frames:
    return [(packet.time_us, frame(packet)) for packet in packets]
