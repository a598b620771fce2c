"""CQEs of real NICs, from public reports. Their fields were computed through mlx5dv.h."""

import debug_log as log
from harness import ROOT, Case, read_tsv

CQES = read_tsv(ROOT / "tests/traces/hardware-cqes.tsv")
# As in mlx5dv.h.
CQE_OPCODES = {0x0: "REQ", 0x2: "RESP_SEND", 0xd: "REQ_ERR", 0xe: "RESP_ERR"}
WQE_OPCODES = {0x00: "NOP", 0x01: "SEND_INVAL", 0x08: "RDMA_WRITE", 0x09: "RDMA_WRITE_IMM",
               0x0a: "SEND", 0x0b: "SEND_IMM", 0x10: "RDMA_READ", 0x25: "UMR"}
NUMBERS = ("syndrome", "vendor_syndrome", "qpn", "wqe_counter", "hw_syndrome", "hw_syndrome_type")


def number(text):
    return None if text in ("", "-") else int(text, 0)


class HardwareCqes(Case):
    def test_each_field_is_what_the_header_gives(self):
        for cqe in CQES:
            with self.subTest(cqe["source"]):
                source = self.write("cqe.log", log.raw_cqe(bytes.fromhex(cqe["bytes"])))
                row, = self.rows(source, "--columns", "all")
                self.assertEqual({name: number(row[name]) for name in NUMBERS},
                                 {name: number(cqe[name]) for name in NUMBERS})
                self.assertEqual((row["raw"], row["opcode"]),
                                 (cqe["bytes"], CQE_OPCODES[number(cqe["cqe_opcode"])]))
                if number(cqe["wqe_opcode"]) in WQE_OPCODES:
                    self.assertEqual(row["wqe_opcode"], WQE_OPCODES[number(cqe["wqe_opcode"])])

    def test_each_error_is_explained_with_its_syndromes(self):
        for cqe in CQES:
            if number(cqe["syndrome"]) is None:
                continue
            with self.subTest(cqe["source"]):
                source = self.write("error.log", "mlx5: node1: got completion with error:\n" +
                                    log.rows(bytes.fromhex(cqe["bytes"])))
                error, = self.json("explain", source)["errors"]
                self.assertEqual((number(error["syndrome"]), number(error["vendor_syndrome"])),
                                 (number(cqe["syndrome"]), number(cqe["vendor_syndrome"])))
