"""Packet captures as input: the files, and the protocol that is in them."""

import random
import struct
import subprocess
from collections import Counter
from dataclasses import replace

import packets as p
import spec_reader
from harness import REFERENCE, SAMPLES, Case, needs_reference, read_tsv
from packets import Packet, ack, back, read_response, reth

AETH = b"\x1f\0\0\0"
IMM = struct.pack(">I", 0xcafe)
EVERY_OPERATION = [
    Packet(0, p.SEND_ONLY, 10, 1), ack(2.5, 10),
    Packet(10, p.SEND_FIRST, 11, 1024), Packet(11, p.SEND_MIDDLE, 12, 1024),
    Packet(12, p.SEND_LAST_IMM, 13, 2, IMM), ack(15, 13),
    Packet(20, p.WRITE_FIRST, 14, 1024, reth(1025)), Packet(21, p.WRITE_LAST, 15, 1),
    Packet(22, p.WRITE_ONLY_IMM, 16, 0, reth(0) + IMM), ack(26, 16),
    Packet(30, p.READ, 17, 0, reth(3000)), read_response(31, p.READ_FIRST, 17, 1024),
    read_response(32, p.READ_MIDDLE, 18, 1024), read_response(37, p.READ_LAST, 19, 952),
    Packet(40, p.FETCH_ADD, 20, 0, bytes(28)), back(Packet(41, p.ATOMIC_ACK, 20, 0, AETH * 3)),
    Packet(50, p.COMPARE_SWAP, 21, 0, bytes(28)), back(Packet(52, p.ATOMIC_ACK, 21, 0, AETH * 3)),
    Packet(60, p.SEND_ONLY_INVALIDATE, 22, 9, IMM), ack(63, 22),
]
# Opcode, length and latency in ns.
EVERY_REQUEST = [
    ("SEND", 1, 2500), ("SEND_IMM", 2050, 5000), ("RDMA_WRITE", 1025, 6000),
    ("RDMA_WRITE_IMM", 0, 4000), ("RDMA_READ", 3000, 7000), ("ATOMIC_FA", 8, 1000),
    ("ATOMIC_CS", 8, 2000), ("SEND_INVAL", 9, 3000),
]


def number(text):
    return int(text) if text else None


def split(opcode, length, psn):
    """A message at an MTU of 256: for each PSN, the request to send and the response to give."""
    sizes = [min(256, length - at) for at in range(0, length, 256)] or [0]
    first, middle, last, only = {
        "SEND": (p.SEND_FIRST, p.SEND_MIDDLE, p.SEND_LAST, p.SEND_ONLY),
        "RDMA_WRITE": (p.WRITE_FIRST, p.WRITE_MIDDLE, p.WRITE_LAST, p.WRITE_ONLY),
        "RDMA_READ": (p.READ_FIRST, p.READ_MIDDLE, p.READ_LAST, p.READ_ONLY)}[opcode]
    codes = [first, *[middle] * (len(sizes) - 2), last] if sizes[1:] else [only]
    for nth, (code, size) in enumerate(zip(codes, sizes)):
        remote = reth(length - 256 * nth, 256 * nth)
        if opcode == "RDMA_READ":
            yield Packet(0, p.READ, psn + nth, 0, remote), read_response(0, code, psn + nth, size)
        else:
            headers = remote if code in (p.WRITE_FIRST, p.WRITE_ONLY) else b""
            yield Packet(0, code, psn + nth, size, headers), ack(0, psn + nth)


def lossy_flow(dice, qpn):
    """Requests, and what a capture sees as they go back after losses before and behind it."""
    posted = [(dice.choice(["SEND", "RDMA_WRITE", "RDMA_READ"]), dice.randrange(1500))
              for _ in range(40)]
    steps, seen, start_psn = [], [], -dice.randrange(100)
    for opcode, length in posted:
        steps += split(opcode, length, start_psn + len(steps))

    def arrives(packet):
        fate = dice.random()
        if fate > 0.04:
            seen.append(replace(packet, time_us=100 * len(seen), port=qpn,
                                qpn=qpn + 0x100 * (packet.source == p.B)))
        return fate > 0.08

    done = 0
    while done < len(steps):
        intact = asked = True
        for nth, (request, response) in enumerate(steps[done:done + 20]):
            # A READ is asked for at its start, or from where the requester has gone back to.
            if not nth or response.opcode not in (p.READ_MIDDLE, p.READ_LAST):
                asked = arrives(request) and asked
            intact = asked and arrives(response) and intact
            done += intact
    return posted, seen


class CaptureCase(Case):
    def capture(self, content):
        """A file's bytes, or packets for the commonest kind of file."""
        return self.write("capture", content if isinstance(content, bytes)
                          else p.pcap(p.framed(content)))

    def request_rows(self, content):
        rows = self.rows(self.capture(content), "--records", "request")
        return sorted(rows, key=lambda row: int(row["post_ns"]))

    def requests(self, content):
        return [(row["opcode"], number(row["length"]), number(row["latency_ns"]))
                for row in self.request_rows(content)]

    def events(self, content):
        return [(row["event"], row["qpn"], int(row["code"], 0))
                for row in self.rows(self.capture(content), "--records", "event")]

    def messages(self, content, *more, status=0):
        return self.mt("decode", self.capture(content), "--records", "request", *more,
                       status=status).stderr


class FileTest(CaptureCase):
    def test_every_framing(self):
        for name, (link_type, frame) in p.FRAMINGS.items():
            with self.subTest(name):
                content = p.pcap(p.framed(EVERY_OPERATION, frame), link_type)
                self.assertEqual(self.requests(content), EVERY_REQUEST)
                self.assertEqual(self.messages(content, "--strict"), "")

    def test_every_file_format(self):
        frames = p.framed(EVERY_OPERATION)
        self.assertEqual(self.requests(p.pcapng(frames)), EVERY_REQUEST)
        self.assertEqual(self.requests(p.pcap(frames, order=">")), EVERY_REQUEST)
        self.assertEqual(self.requests(p.pcap(frames, nano=False))[1:], EVERY_REQUEST[1:])

    def test_compressed_through_a_pipe(self):
        zstd = self.spawn("zstd", "-c", self.capture(EVERY_OPERATION), stderr=subprocess.DEVNULL)
        piped = self.mt("decode", "-", "--records", "request", stdin=zstd.stdout).stdout
        self.assertEqual(piped, self.mt("decode", "capture", "--records", "request").stdout)
        self.assertEqual(len(piped.splitlines()), 1 + len(EVERY_REQUEST))

    def test_short_snap_lengths(self):
        for snap_bytes in (128, 70, 58):
            with self.subTest(snap_bytes):
                content = p.pcap(p.framed(EVERY_OPERATION), snap_bytes=snap_bytes)
                self.assertEqual(self.requests(content), EVERY_REQUEST)
        content = p.pcap(p.framed(EVERY_OPERATION), snap_bytes=50)
        self.assertIn("snap length", self.messages(content, status=2))

    def test_other_traffic_is_passed_over(self):
        send = p.roce(EVERY_OPERATION[0])
        others = [(0, p.ethernet(0x806, bytes(28))), (0, send[:23] + b"\6" + send[24:]),
                  (0, send[:36] + b"\0\x35" + send[38:]), (0, send[:20] + b"\0\x10" + send[22:])]
        self.assertEqual(self.requests(p.pcap(others + p.framed(EVERY_OPERATION))), EVERY_REQUEST)
        self.assertIn("ibdump", self.messages(p.pcap(others), status=2))

    def test_file_cut_in_a_packet(self):
        for make in (p.pcap, p.pcapng):
            content = make(p.framed(EVERY_OPERATION))[:-9]
            self.assertEqual(self.requests(content), EVERY_REQUEST[:-1] + [("SEND_INVAL", 9, None)])
            self.assertIn("after packet 19", self.messages(content))
            self.messages(content, "--strict", status=2)

    def test_unusable_files(self):
        self.assertIn("link type 105", self.messages(p.pcap([], 105), status=2))
        self.assertIn("header", self.messages(p.pcap([])[:10], status=2))
        self.assertIn("0 packets", self.messages(p.pcap([]), status=2))

    def test_import_keeps_requests_and_never_payload(self):
        self.mt("import", self.capture(EVERY_OPERATION), "-o", "t.mlx5t", "--keep-payload")
        stored = spec_reader.records((self.tmp / "t.mlx5t").read_bytes())
        self.assertNotIn(p.PAYLOAD[:4], b"".join(record.data for record in stored))
        self.assertEqual(self.rows("t.mlx5t", "--records", "request"),
                         self.rows("capture", "--records", "request"))

    def test_packets_captured_twice(self):
        resent = [Packet(0, p.SEND_ONLY, 1, 8), Packet(5000, p.SEND_ONLY, 1, 8), ack(5010, 1),
                  Packet(6000, p.UD | p.SEND_ONLY, 0, 16, p.deth(5), qpn=6)]
        twins = {
            "out and in": (113, lambda packet, nth: p.cooked(0x86dd, p.ipv6(packet), nth)),
            "bond and port": (113, lambda packet, nth: p.cooked(0x86dd, p.ipv6(packet))),
            "two interfaces": (276, lambda packet, nth: p.cooked_2(0x800, p.ipv4(packet), nth)),
        }
        for name, (link_type, frame) in twins.items():
            with self.subTest(name):
                content = p.pcap([(packet.time_us + nth, frame(packet, nth))
                                  for packet in resent for nth in (0, 1)], link_type)
                self.assertEqual(self.requests(content), [("SEND", 8, 5010000), ("SEND", 16, None)])
                self.assertEqual(self.events(content), [("RETRANSMISSION", "0x11", p.SEND_ONLY)])

    def test_mirror_that_doubles_packets(self):
        frames = [(packet.time_us, p.ethernet(0x800, p.ipv4(packet, 100 + nth)))
                  for nth, packet in enumerate(EVERY_OPERATION)]
        content = p.pcap(frame for frame in frames for _ in range(2))
        self.assertEqual(self.requests(content), EVERY_REQUEST)
        self.assertEqual(self.events(content), [])

    def test_mirror_that_doubles_packets_with_no_ip_id(self):
        packets = [Packet(0, p.SEND_ONLY, 1, 8), ack(1, 1, 0x21), Packet(2, p.SEND_ONLY, 1, 8),
                   ack(3, 1), Packet(4, p.UD | p.SEND_ONLY, 0, 16, p.deth(5), qpn=6)]
        for name in ("IPv4", "IPv6", "RoCEv1", "ERF InfiniBand"):
            with self.subTest(name):
                link_type, frame = p.FRAMINGS[name]
                content = p.pcap(p.framed((each for each in packets for _ in range(2)), frame),
                                 link_type)
                self.assertEqual(self.requests(content), [("SEND", 8, 3000), ("SEND", 16, None)])
                self.assertEqual([event for event, _, _ in self.events(content)],
                                 ["RNR", "RETRANSMISSION"])

    def test_a_lone_quick_repeat_is_no_mirror(self):
        packets = [Packet(0, p.SEND_ONLY, 1, 8), *(Packet(us, p.SEND_ONLY, 2, 8) for us in (1, 9))]
        self.assertEqual(self.events(packets), [("RETRANSMISSION", "0x11", p.SEND_ONLY)])

    def test_pcapng_of_unlike_interfaces_is_not_called_damaged(self):
        other_interface = p.pcapng([], 113)[28:]
        self.assertIn("one interface at a time",
                      self.messages(p.pcapng([]) + other_interface, status=2))

    def test_a_fatal_nak_is_an_error_even_without_its_request(self):
        for before in ([], [Packet(0, p.WRITE_MIDDLE, 7, 1024)]):
            capture = self.capture([*before, ack(5, 7, 0x62)])
            self.assertRegex(self.mt("explain", capture).stdout,
                             "^First error: .*remote access error")

    def test_report_shows_latency_beside_a_baseline_too_short_to_judge(self):
        capture = self.capture([Packet(0, p.SEND_ONLY, 1, 8), ack(7, 1)])
        page = self.mt("report", capture, "--baseline", capture, "-o", "-").stdout
        self.assertIn("Median latency<dd>7 us", page)

    def test_a_message_without_its_last_packet_is_told_of(self):
        self.assertIn("length is unknown: 1", self.messages([Packet(0, p.UC, 1, 1024)]))

    def test_stats_counts_what_a_nak_ended_among_the_errors(self):
        capture = self.capture([*(Packet(psn, p.SEND_ONLY, psn, 8) for psn in range(4)),
                                ack(9, 1, 0x62)])
        stats = self.json("stats", capture)
        self.assertEqual((stats["error_count"], stats["flush_count"]), (1, 2))
        self.assertEqual([(error["status"], error["count"]) for error in stats["errors"]],
                         [("REM_ACCESS_ERR", 1), ("WR_FLUSH_ERR", 2)])


class ReassemblyTest(CaptureCase):
    def test_psn_wraps_at_every_packet(self):
        for wrap in range(11, 23):
            shifted = [replace(packet, psn=packet.psn - wrap) for packet in EVERY_OPERATION]
            self.assertEqual(self.requests(shifted), EVERY_REQUEST)

    def test_one_qp_number_and_psn_on_several_hosts(self):
        third = "192.0.2.3"
        self.assertEqual(self.requests([
            Packet(0, p.SEND_ONLY, 5, 1), back(Packet(1, p.SEND_ONLY, 5, 2), 0x11),
            Packet(2, p.SEND_ONLY, 5, 3, source=third), ack(5, 5, qpn=0x11, source=third),
            back(ack(11, 5), 0x11), ack(20, 5, qpn=0x11),
        ]), [("SEND", 1, 20000), ("SEND", 2, 10000), ("SEND", 3, 3000)])

    def test_many_qps_between_two_hosts(self):
        """The answers come in the opposite order, and each clue alone must be enough."""
        qps = range(50)
        clues = {"PSN": (lambda n: 1000 * n, lambda n: 0xc001, False),
                 "UDP port": (lambda n: 0, lambda n: 0xc000 + n, False),
                 "connection manager": (lambda n: 0, lambda n: 0xc001, True)}
        for name, (psn, port, managed) in clues.items():
            with self.subTest(name):
                content = [mad for n in qps if managed for mad in p.connection(0, 900 - n, 100 + n)]
                content += [Packet(n, p.SEND_ONLY, psn(n), n, qpn=100 + n, port=port(n))
                            for n in qps]
                content += [ack(200 - n, psn(n), qpn=900 - n, port=port(n)) for n in qps[::-1]]
                self.assertEqual(self.requests(content),
                                 [("SEND", n, (200 - 2 * n) * 1000) for n in qps])
                self.assertEqual(self.messages(content), "")

    def test_guessed_pair_is_reported_and_corrected(self):
        content = [Packet(0, p.SEND_ONLY, 0, 1, qpn=7), Packet(0, p.SEND_ONLY, 0, 2, qpn=8),
                   ack(5, 0, qpn=0x18), ack(5, 0, qpn=0x17),
                   Packet(10, p.SEND_ONLY, 1, 3, qpn=7), ack(11, 1, qpn=0x17),
                   Packet(20, p.SEND_ONLY, 1, 4, qpn=8), ack(22, 1, qpn=0x18)]
        self.assertEqual([latency for _, _, latency in self.requests(content)],
                         [5000, 5000, 1000, 2000])
        self.assertIn("matched by order", self.messages(content))

    def test_qp_number_used_again(self):
        run = [Packet(0, p.SEND_ONLY, 7, 1), ack(1, 7)]
        later = [replace(packet, time_us=packet.time_us + 10) for packet in run]
        for content in (run + p.connection(5, 0x22, 0x11) + later,
                        run + [replace(packet, time_us=packet.time_us + 60e6) for packet in run],
                        run + [replace(packet, psn=-5_000_000) for packet in later],
                        run + [replace(packet, psn=5_000_000) for packet in later]):
            self.assertEqual(self.requests(content), [("SEND", 1, 1000)] * 2)
            self.assertEqual(self.messages(content), "")

    def test_loss_of_any_packets_and_going_back(self):
        sent = [(p.SEND_FIRST, 256, b""), (p.SEND_LAST, 1, b""), (p.SEND_FIRST, 256, b""),
                (p.SEND_LAST, 2, b""), (p.WRITE_FIRST, 256, reth(300)), (p.WRITE_LAST, 44, b"")]
        for lost in range(1, 1 << 5):
            first = (lost & -lost).bit_length() - 1
            content = [Packet(0, p.SEND_ONLY, 99, 0), ack(0, 99)]
            content += [Packet(1, opcode, 100 + n, *rest)
                        for n, (opcode, *rest) in enumerate(sent) if not lost >> n & 1]
            content += [ack(2, 100 + first, 0x60)]
            content += [Packet(3, opcode, 100 + n, *rest)
                        for n, (opcode, *rest) in enumerate(sent) if n >= first] + [ack(4, 105)]
            with self.subTest(lost=bin(lost)):
                self.assertEqual(sorted(length for _, length, _ in self.requests(content)),
                                 [0, 257, 258, 300])
                self.assertEqual([event for event, _, _ in self.events(content)],
                                 ["NAK", "RETRANSMISSION"])
                self.assertEqual(self.messages(content), "")

    def test_random_traffic_through_a_lossy_link(self):
        for seed in range(20):
            with self.subTest(seed=seed):
                dice = random.Random(seed)
                flows = [lossy_flow(dice, qpn) for qpn in (0x11, 0x12, 0x13)]
                content = sorted((packet for _, seen in flows for packet in seen),
                                 key=lambda packet: packet.time_us)
                self.assertCountEqual(
                    [(row["opcode"], int(row["length"]), row["status"])
                     for row in self.request_rows(content)],
                    [(*request, "SUCCESS") for posted, _ in flows for request in posted])

    def test_loss_of_the_very_first_packet(self):
        last = Packet(0, p.SEND_LAST, 8, 4)
        content = [last, ack(1, 7, 0x60), Packet(2, p.SEND_FIRST, 7, 256),
                   replace(last, time_us=3), ack(4, 8)]
        self.assertEqual(self.requests(content), [("SEND", 260, 2000)])
        self.assertEqual(self.events(content)[0], ("NAK", "0x11", 0x60))
        self.assertEqual(self.messages(content), "")

    def test_overtaking_is_not_retransmission(self):
        content = [Packet(0, p.SEND_FIRST, 1, 256), Packet(1, p.SEND_LAST, 3, 5),
                   Packet(2, p.SEND_MIDDLE, 2, 256), ack(3, 3)]
        self.assertEqual(self.requests(content), [("SEND", 517, 3000)])
        self.assertEqual(self.events(content), [])

    def test_read_that_resumes(self):
        start = [Packet(0, p.READ, 1, 0, reth(3000)), read_response(1, p.READ_FIRST, 1, 1024)]
        middle = read_response(2, p.READ_MIDDLE, 2, 1024)
        last = read_response(3, p.READ_LAST, 3, 952)
        rest = [Packet(10, p.READ, 2, 0, reth(1976, 0x10400)),
                read_response(11, p.READ_FIRST, 2, 1024), read_response(12, p.READ_LAST, 3, 952),
                Packet(20, p.READ, 4, 0, reth(952, 0x10800)),
                read_response(21, p.READ_ONLY, 4, 952)]
        for seen in (start, start + [last], start + [middle, last], start[:1]):
            self.assertEqual(self.requests(seen + rest),
                             [("RDMA_READ", 3000, 12000), ("RDMA_READ", 952, 1000)])
            self.assertEqual(self.events(seen + rest), [("RETRANSMISSION", "0x11", p.READ)])

    def test_reads_in_flight_before_the_mtu_is_known(self):
        content = [Packet(n, p.READ, 2 * n, 0, reth(2048)) for n in range(3)]
        content += [read_response(10 + n, (p.READ_FIRST, p.READ_LAST)[n % 2], n, 1024)
                    for n in range(6)]
        self.assertEqual(self.requests(content),
                         [("RDMA_READ", 2048, ns) for ns in (11000, 12000, 13000)])
        self.assertEqual(self.messages(content), "")

    def test_capture_that_starts_in_a_message(self):
        self.assertEqual(self.requests(EVERY_OPERATION[3:]), EVERY_REQUEST[2:])
        self.assertIn("began before the capture", self.messages(EVERY_OPERATION[3:]))
        self.assertEqual(self.requests(EVERY_OPERATION[12:]), EVERY_REQUEST[5:])

    def test_packets_that_the_capture_dropped(self):
        send = [Packet(n, opcode, n, 256) for n, opcode in
                enumerate([p.SEND_FIRST, p.SEND_MIDDLE, p.SEND_MIDDLE, p.SEND_LAST])] + [ack(9, 3)]
        self.assertEqual(self.requests(send[:1] + send[2:]), [("SEND", 1024, 9000)])
        # Two packets could have been the end of one message and the start of another.
        self.assertEqual(self.requests(send[:1] + send[3:]), [("SEND", None, 9000)])
        self.assertIn("lacks packets that were sent (2 or", self.messages(send[:1] + send[3:]))

    def test_unreliable_transports(self):
        rows = self.request_rows([
            Packet(0, p.UC | p.SEND_FIRST, 1, 256), Packet(1, p.UC | p.SEND_LAST, 2, 3),
            Packet(2, p.UC | p.SEND_FIRST, 3, 256), Packet(3, p.UC | p.WRITE_ONLY, 5, 4, reth(4)),
            Packet(4, p.UD | p.SEND_ONLY, 0, 5, p.deth(7), qpn=9),
            Packet(5, p.UD | p.SEND_ONLY_IMM, 0, 6, p.deth(8) + IMM, qpn=9)])
        self.assertEqual([(row["qpn"], row["opcode"], row["length"]) for row in rows], [
            ("0x11", "SEND", "259"), ("0x11", "SEND", ""), ("0x11", "RDMA_WRITE", "4"),
            ("0x9", "SEND", "5"), ("0x9", "SEND_IMM", "6")])
        self.assertEqual({row["latency_ns"] + row["status"] for row in rows}, {""})

    def test_xrc(self):
        self.assertEqual(self.requests([Packet(0, p.XRC | p.WRITE_ONLY, 1, 7, bytes(4) + reth(7)),
                                        replace(ack(2, 1), opcode=p.XRC | p.ACK)]),
                         [("RDMA_WRITE", 7, 2000)])

    def test_the_kernels_datagrams_are_not_requests(self):
        ipoib = Packet(1, p.UD | p.SEND_ONLY, 0, 60, p.deth(0x1ce, 0xb1b), qpn=0x1cf)
        self.assertEqual(self.requests(p.connection(0, 5, 6) + [ipoib]), [])


class EventTest(CaptureCase):
    def test_nak_fails_its_request_and_flushes_the_rest(self):
        statuses = {0x61: "REM_INV_REQ_ERR", 0x62: "REM_ACCESS_ERR", 0x63: "REM_OP_ERR"}
        for syndrome, status in statuses.items():
            content = [Packet(n, p.SEND_ONLY, n, 8) for n in range(3)] + [ack(9, 1, syndrome)]
            self.assertEqual([row["status"] for row in self.request_rows(content)],
                             ["SUCCESS", status, "WR_FLUSH_ERR"])
            self.assertEqual(self.events(content), [("NAK", "0x11", syndrome)])

    def test_rnr(self):
        content = [Packet(0, p.SEND_ONLY, 1, 8), ack(1, 1, 0x2c), Packet(700, p.SEND_ONLY, 1, 8),
                   ack(701, 1, 0x2c), Packet(1400, p.SEND_ONLY, 1, 8), ack(1401, 1)]
        self.assertEqual(self.requests(content), [("SEND", 8, 1401000)])
        self.assertEqual(self.events(content),
                         [("RNR", "0x11", 0x2c), ("RETRANSMISSION", "0x11", p.SEND_ONLY)] * 2)

    def test_congestion(self):
        cnp = back(Packet(2, p.CNP, 0, 16, flags=0x40))
        content = [Packet(0, p.SEND_ONLY, 1, 8, ecn=3), cnp, replace(cnp, time_us=6), ack(9, 1)]
        for link_type, frame in (p.FRAMINGS["IPv4"], p.FRAMINGS["IPv6"]):
            self.assertEqual(self.events(p.pcap(p.framed(content, frame), link_type)),
                             [("ECN", "0x11", p.SEND_ONLY)] + [("CNP", "0x11", p.CNP)] * 2)
        native = [Packet(0, p.SEND_ONLY, 1, 8, flags=0x80), ack(9, 1, flags=0x40)]
        self.assertEqual(self.events(p.pcap(p.framed(native, p.infiniband), 247)),
                         [("ECN", "0x11", p.SEND_ONLY), ("CNP", "0x11", p.ACK)])

    def test_pauses(self):
        def pause(opcode, *words):
            return 0, p.ethernet(0x8808, struct.pack(f">{1 + len(words)}H", opcode, *words))

        frames = [pause(0x101, 0x08, 9, 0, 0, 0xffff), pause(0x101, 0x08), pause(1, 100)]
        self.assertEqual(self.events(p.pcap(frames)), [("PFC", "", 0x08), ("PFC", "", 0xff)])

    def test_unknown_opcodes_are_counted(self):
        opcodes = (0x1f, 0x2c, 0x4a, 0x60, 0xc4)
        content = [Packet(0, p.SEND_ONLY, 0, 8)]
        content += [Packet(1, opcode, 1 + n, 32) for n, opcode in enumerate(opcodes)]
        content += [Packet(2, p.SEND_ONLY, 6, 8), ack(3, 6)]
        self.assertEqual(self.requests(content), [("SEND", 8, 3000), ("SEND", 8, 1000)])
        self.assertEqual(self.events(content), [("UNKNOWN_OPCODE", "", code) for code in opcodes])
        self.assertRegex(self.messages(content, "--strict"), "unknown opcode.*: 5")


class SampleTest(CaptureCase):
    def test_soft_roce(self):
        """tests/programs/wire_traffic.c: rc, late_receive and wrong_key. The NAKs are tshark's."""
        content = (SAMPLES / "soft-roce.pcap").read_bytes()
        rows = self.request_rows(content)
        self.assertEqual(Counter(row["status"] for row in rows),
                         {"SUCCESS": 8 * 7 + 4 + 1, "REM_ACCESS_ERR": 1})
        self.assertEqual([row["length"] for row in rows[-6:]],
                         ["3000", "100", "333", "200", "512", "444"])
        self.assertEqual(Counter(code for event, _, code in self.events(content)
                                 if event != "RETRANSMISSION"), {0x2c: 5, 0x60: 5, 0x62: 1})


@needs_reference
class ReferenceTest(CaptureCase):
    def test_expected_requests_and_naks(self):
        tables = sorted(REFERENCE.glob("pcap/*/expected.tsv"))
        self.assertTrue(tables)
        for table in tables:
            for case in read_tsv(table):
                with self.subTest(case["file"]):
                    self.check((table.parent / case["file"]).read_bytes(), case)

    def check(self, content, case):
        requests = Counter(f"{opcode}:{length}" for opcode, length, _ in self.requests(content))
        expected = case["requests (opcode:bytes:count, both directions)"]
        if expected != "?":
            self.assertCountEqual([f"{key}:{n}" for key, n in requests.items()], expected.split())
            self.messages(content, "--strict")
        if "NAKs (syndrome:count)" in case:
            naks = Counter(code for event, _, code in self.events(content)
                           if event in ("NAK", "RNR"))
            self.assertCountEqual([f"{code:#x}:{n}" for code, n in naks.items()] or ["none"],
                                  case["NAKs (syndrome:count)"].split())
