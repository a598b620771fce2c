"""explain on logs, captures and bare numbers. test_audit.py has it on traces."""

import re

import packets as p
from harness import REFERENCE, ROOT, Case, needs_reference, read_tsv
from packets import Packet, ack, reth

FIELD_LOGS = REFERENCE / "field-logs"
# From mlx5_handle_error_cqe() and ibv_wc_status_str() in rdma-core.
WORDS = {
    "0x1": "local length error", "0x2": "local QP operation error", "0x4": "local protection error",
    "0x6": "memory management operation error", "0x13": "remote access error",
    "0x14": "remote operation error", "0x16": "RNR retry counter exceeded",
}
REQUESTER, RESPONDER, SEND, WRITE = 0xd0, 0xe0, 0x0a, 0x08


def rows(syndrome, vendor=0, hw=0, qpn=0x11, index=0, side=REQUESTER, opcode=SEND):
    last = (f"00000000 {hw:02x}00{vendor:02x}{syndrome:02x} {opcode:02x}{qpn:06x} "
            f"{index:04x}00{side:02x}")
    return "00000000 00000000 00000000 00000000\n" * 3 + last + "\n"


def dump(host, *args, **more):
    return f"mlx5: {host}: got completion with error:\n" + rows(*args, **more)


def logged(*args, **more):
    return "mlx5_get_next_cqe:564: dump cqe for cqn 0x5:\n" + rows(*args, **more)


def write_wqe(index, length):
    return (f"dump wqe at 0x{0x7f0000 + 64 * index:x}\n00{index:04x}08 00001103 00000008 00000000\n"
            f"00000000 00abc000 00000077 00000000\n{length:08x} 00000055 00000000 00def000\n")


def as_bytes(words):
    lines = (bytes.fromhex(line).hex(" ") for line in words.splitlines())
    return "".join(f"{16 * nth:08x}: {line}\n" for nth, line in enumerate(lines))


class Explaining(Case):
    def explain(self, text, *args):
        """The JSON and the text."""
        path = self.write("input", text)
        return self.json("explain", path, *args), self.mt("explain", path, *args).stdout


class Logs(Explaining):
    def test_the_first_error_with_its_request_and_its_flushes(self):
        log = "".join(write_wqe(index, 100 + index) for index in range(8))
        log += "".join(logged(0, index=index, side=0, opcode=WRITE) for index in range(5))
        log += logged(0x13, 0x88, index=5, opcode=WRITE)
        log += "".join(logged(0x05, 0xf9, index=index, opcode=WRITE) for index in (6, 7))
        result, text = self.explain(log)
        [error] = result["errors"]
        self.assertEqual((result["verdict"], result["error_count"], error["flushes"]),
                         ("failed", 1, 2))
        self.assertEqual((error["look_at"], error["request"]["length"], error["request"]["rkey"]),
                         ("peer", 105, "0x77"))
        self.assertEqual([request["length"] for request in error["earlier_requests"]],
                         [102, 103, 104])
        self.assertEqual(text.splitlines()[0], "First error: remote access error on the "
                         "requester's RDMA_WRITE, QP 0x11, index 5.")
        self.assertRegex(text, r"remote_addr +0xabc000")
        self.assertRegex(text, r"(?s)\nFacts\n.*2 more requests.*\nLikely causes\n.*\nNext\n")

    def test_flushes_that_come_first_are_not_the_error(self):
        result, _ = self.explain(dump("a", 0x05, 0xf9, qpn=1) + dump("a", 0x04, 0x51, qpn=2))
        self.assertEqual([error["qpn"] for error in result["errors"]], ["0x2"])
        self.assertEqual(result["flushes"], 1)

    def test_only_flushes(self):
        result, text = self.explain(dump("a", 0x05, 0xf9) + dump("a", 0x05, 0xf9, index=1))
        self.assertEqual((result["verdict"], result["error_count"]), ("only_flushes", 0))
        self.assertTrue(text.startswith("Only flushes: 2 requests"), text)

    def test_the_likely_origin_is_first_wherever_it_was_printed(self):
        log = dump("n1", 0x15, 0x81) + dump("n2", 0x14, 0x89) + dump("n3", 0x14, 0x89)
        result, text = self.explain(log + dump("n4", 0x04, 0x32, side=RESPONDER))
        self.assertEqual([(error["host"], error["count"], error["likely_consequence"])
                          for error in result["errors"]],
                         [("n4", 1, False), ("n2", 2, True), ("n1", 1, True)])
        self.assertTrue(text.startswith("Likely origin: local protection error"), text)
        self.assertIn("not ordered by time", text)

    def test_logs_that_name_no_host_are_named_by_their_file(self):
        self.write("a.log", "Failed status 12: wr_id 0 syndrom 0x81\n")
        self.write("b.log", "starting\nFailed status 4: wr_id 0 syndrom 0x51\n")
        text = self.mt("explain", "a.log", "b.log").stdout
        self.assertRegex(text, r"^Likely origin: local protection error.\n.*this end \(b.log\)")
        self.assertIn("line 2 of b.log", text)

    def test_on_one_host_the_first_is_first(self):
        result, _ = self.explain(dump("n1", 0x13, 0x88) + dump("n1", 0x04, 0x51, qpn=0x12))
        self.assertEqual([error["status"] for error in result["errors"]],
                         ["REM_ACCESS_ERR", "LOC_PROT_ERR"])

    def test_a_meaning_holds_for_its_own_combination_only(self):
        result, _ = self.explain(dump("a", 0x04, 0x52, 0x93))
        self.assertIn("free state", result["errors"][0]["meaning"])
        result, text = self.explain(dump("a", 0x04, 0x52, 0x92))
        self.assertIsNone(result["errors"][0]["meaning"])
        self.assertIn("No meaning is published", text)
        self.assertNotIn("free state", text)

    def test_a_line_about_a_dump_is_not_a_second_error(self):
        line = ("[a:1:0:1] rc_verbs_iface.c:109  send completion with error: local protection "
                "error qpn 0x{:x} wrid 0x1 vendor_err 0x52\n").format
        here, there = dump("a", 4, 0x52), dump("b", 4, 0x52)
        for log, count in [(here + line(0x11), 1), (line(0x11) + here, 1), (here + line(0x12), 2),
                           (there + line(0x11), 2)]:
            self.assertEqual(self.explain(log)[0]["error_count"], count, log)

    def test_the_peer_that_all_ranks_name(self):
        line = ("n{0}:7:8 [1] transport/net_ib.cc:1295 NCCL WARN NET/IB : Got completion from peer "
                "192.0.2.9<5{0}> with error 12, opcode 0, len 0, vendor err 129 (Send)\n").format
        result, text = self.explain("".join(map(line, range(40))))
        self.assertEqual((result["error_count"], result["errors"][0]["vendor_syndrome"]),
                         (40, "0x81"))
        self.assertIn("All 40 errors like it name the same peer, 192.0.2.9.", text)
        self.assertLess(len(text.splitlines()), 40)

    def test_a_lone_wqe_is_paired_and_a_mismatch_flagged(self):
        head = ("mlx5_core 0000:3b:00.1 eth1: Error cqe on cqn 0x8, ci 0x8, qn 0x11, opcode 0xd, "
                "syndrome 0x2, vendor syndrome 0x68\n" + as_bytes(rows(0x02, 0x68, index=3))
                + "WQE DUMP: WQ size 1024 WQ cur size 0, WQE index 0x3, len: 64\n")
        for index, mismatch in (3, False), (9, True):
            wqe = (f"00{index:04x}0a 00001103 00000008 00000000\n{'00' * 16}\n"
                   f"0000002b 00080000 00000005 9ee30800\n{'00' * 16}\n")
            result, text = self.explain(head + as_bytes(wqe))
            self.assertEqual("index 9 and not 3" in text, mismatch, text)
            self.assertRegex(text, r"addr +0x59ee30800")
            self.assertEqual(result["outstanding"]["sends"], 0)

    def test_a_log_that_stops(self):
        log = write_wqe(0, 8) + logged(0, side=0, opcode=WRITE) + write_wqe(1, 9)
        result, _ = self.explain(log)
        [queue] = result["outstanding"]["queues"]
        self.assertEqual((result["verdict"], queue["oldest"]["length"], queue["waited_ns"]),
                         ("unfinished", 9, None))

    def test_text_from_the_input_stays_text(self):
        result, text = self.explain(b"Failed status 4: wr_id 0 syndrom 0x51 \x9b\x07\xff\"\\\n")
        self.assertEqual(result["errors"][0]["status_code"], 4)
        self.assertNotRegex(text, "[\x00-\x09\x0b-\x1f\x7f-\x9f\ufffd]")


class Numbers(Case):
    def test_bases_and_names(self):
        for status, vendor, expected in [(4, 81, "0x51"), (4, "0x81", "0x81"),
                                         ("IBV_WC_LOC_PROT_ERR", "f9", "0xf9")]:
            [error] = self.json("explain", "--status", status, "--vendor", vendor)["errors"]
            self.assertEqual((error["status_text"], error["vendor_syndrome"]),
                             ("local protection error", expected))

    def test_every_status_gets_an_answer(self):
        for status in range(1, 24):
            [error] = self.json("explain", "--status", status)["errors"]
            self.assertTrue(error["look_at_text"] and error["next"], status)

    def test_refusals(self):
        for args, reason in [((), "give a log"), (("--vendor", 3), "--status too"),
                             (("--status", 24), "0 to 23"), (("--status", 0), "success"),
                             (("--status", 4, "--vendor", 256), "one byte"),
                             (("--status", 4, "--syndrome", "0x51"), "--vendor"),
                             (("--status", 4, "file"), "not both")]:
            self.assertIn(reason, self.mt("explain", *args, status=2).stderr)

    def test_the_manual_cites_every_source(self):
        table = (ROOT / "hw/syndrome.c").read_text()
        sources = re.findall(r'(?:LORE|GITHUB)\s+"(?!https)([^"]+)"', table)
        self.assertGreater(len(sources), 10)
        for source in sources:
            self.assertIn(source, (ROOT / "docs/explain.md").read_text())


class Captures(Explaining):
    def test_events_stand_next_to_the_request_that_they_delayed(self):
        result, text = self.explain(p.pcap(p.framed([
            Packet(0, p.SEND_ONLY, 1, 8), ack(2, 1),
            Packet(10, p.SEND_ONLY, 2, 24), ack(12, 2, 0x21), Packet(30, p.SEND_ONLY, 2, 24),
            ack(32, 2),
            Packet(40, p.SEND_ONLY, 3, 40, ecn=3), ack(42, 3)])))
        self.assertEqual(result["verdict"], "no_error")
        self.assertEqual([(delay["request"]["length"], delay["events"])
                          for delay in result["wire"]["delays"]],
                         [(24, {"RNR": 1, "RETRANSMISSION": 1}), (40, {"ECN": 1})])
        self.assertRegex(text, r"SEND of 24 bytes .* met 1 RNR NAK, 1 retransmission .* took 22 us")

    def test_a_fatal_nak_is_an_error(self):
        result, text = self.explain(p.pcap(p.framed([
            Packet(0, p.WRITE_ONLY, 1, 8, reth(8, rkey=0xbad)), ack(2, 1, 0x62)])))
        [error] = result["errors"]
        self.assertEqual((error["status"], error["request"]["rkey"]), ("REM_ACCESS_ERR", "0xbad"))
        self.assertIn(f"Look at the peer (QP 0x11 at {p.B})", text)


@needs_reference
class FieldLogs(Case):
    def test_each_dumped_error_is_told_once(self):
        errors = {}
        for cqe in read_tsv(FIELD_LOGS / "cqes.tsv"):
            if cqe["syndrome"] != "-" and int(cqe["syndrome"], 16) != 5:
                errors.setdefault(cqe["file"], []).append(cqe)
        self.assertGreater(len(errors), 25)
        for name, cqes in errors.items():
            with self.subTest(name):
                result = self.json("explain", FIELD_LOGS / name)
                first = result["errors"][0]
                self.assertEqual(result["error_count"], len(cqes))
                self.assertEqual(first["raw_cqe"], cqes[0]["bytes"])
                self.assertIn(WORDS[hex(int(cqes[0]["syndrome"], 16))], result["headline"])
                self.assertEqual(first["side"] == "requester", cqes[0]["cqe_opcode"] == "0xd")
                for field in "vendor_syndrome", "hw_syndrome":
                    self.assertEqual(int(first[field], 16), int(cqes[0][field], 16))

    def test_lines_with_no_hex(self):
        for case, status, vendor, count in [
                (51, 4, "0x32", 1), (52, 4, None, 1), (53, 10, "0x88", 3), (56, 12, "0x81", 1),
                (57, 5, "0xf9", 0), (58, 4, "0x51", 1), (60, 4, "0x51", 1), (61, 10, "0x88", 2),
                (62, 5, "0xf9", 0)]:
            [path] = FIELD_LOGS.glob(f"{case}-*")
            result = self.json("explain", path)
            first = result["errors"][0]
            self.assertEqual((first["status_code"], first["vendor_syndrome"]), (status, vendor))
            self.assertEqual(result["error_count"], count, path)
            self.assertEqual(self.mt("explain", path).stderr, "")
