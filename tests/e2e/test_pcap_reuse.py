"""PSNs and QP numbers that a capture has twice, and captures with nothing to read."""

import packets as p
from harness import Case
from packets import Packet, ack, read_response, reth

READ_OF_THREE = [Packet(0, p.READ, 5, 0, reth(2400)), read_response(1, p.READ_FIRST, 5, 1024),
                 read_response(2, p.READ_MIDDLE, 6, 1024), read_response(3, p.READ_LAST, 7, 352)]


class Reuse(Case):
    def capture(self, packets):
        return self.write("capture", p.pcap(p.framed(packets)))

    def read(self, packets):
        path = self.capture(packets)
        return ([row["opcode"] for row in self.rows(path, "--records", "request")],
                self.json("explain", path)["wire"]["events"])

    def test_a_new_request_inside_a_read_is_no_retransmission(self):
        packets = [*READ_OF_THREE, Packet(10, p.SEND_ONLY, 7, 16)]
        self.assertEqual(self.read(packets), (["RDMA_READ", "SEND"], {"PSN_REUSED": 1}))
        result = self.json("explain", "capture")
        self.assertEqual(result["verdict"], "unfinished")
        self.assertIn("advanced its PSN too little", result["likely_causes"][0])

    def test_another_request_on_an_acknowledged_psn(self):
        packets = [Packet(0, p.SEND_ONLY, 1, 8), ack(2, 1), Packet(4, p.SEND_ONLY, 2, 8), ack(6, 2),
                   Packet(500, p.WRITE_ONLY, 2, 8, reth(8)), ack(502, 2)]
        self.assertEqual(self.read(packets), (["SEND", "SEND", "RDMA_WRITE"], {"PSN_REUSED": 1}))

    def test_the_same_request_again_is_still_a_retransmission(self):
        rest = Packet(900, p.READ, 6, 0, reth(1376, 0x10000 + 1024))
        self.assertEqual(self.read([*READ_OF_THREE, rest]), (["RDMA_READ"], {"RETRANSMISSION": 1}))

    def test_a_qp_number_that_is_used_again_is_another_queue(self):
        first = [*p.connection(0, 0x22, 0x11), Packet(10, p.SEND_ONLY, 1, 8), ack(12, 1)]
        again = [Packet(9010, p.SEND_ONLY, 1, 8), ack(9012, 1)]
        for between in (p.connection(9000, 0x22, 0x11), [p.disconnection(20, 0x11)]):
            path = self.capture([*first, *between, *again])
            self.assertIn("2 requests, 16 B, 2 QPs", self.mt("stats", path).stdout)
            self.assertEqual(self.json("explain", path)["wire"]["events"], {})


class Refusals(Case):
    def refusal(self, frames, link_type=1):
        path = self.write("capture", p.pcap(frames, link_type))
        return self.mt("explain", path, status=2).stderr

    def test_ibdumps_own_file_is_not_told_to_use_ibdump(self):
        text = self.refusal([], 197)
        self.assertIn("seems to be ibdump's file", text)
        self.assertNotIn("capture with ibdump", text)

    def test_a_tunnel_with_other_traffic_is_named(self):
        text = self.refusal([(0, p.vxlan(p.ethernet(0x806, bytes(28))))])
        self.assertIn("nor inside their VXLAN tunnel", text)

    def test_no_hint_leads_to_an_empty_table(self):
        for content in (p.pcap(p.framed(p.connection(0, 1, 2))), "wc status 12\n",
                        p.pcap(p.framed([Packet(0, p.SEND_ONLY, 1, 8)]))):
            path = self.write("input", content)
            hint = self.mt("decode", path).stderr.split("try --records ")[1].split()[0]
            self.assertTrue(self.rows(path, "--records", hint), hint)
