"""decode: tables, formats and filters."""

import json
import struct

from debug_log import (ATOMIC_CS, ATOMIC_FA, READ, REQ, REQ_ERR, RESP_SEND, RESP_SEND_IMM, SEND,
                       SEND_IMM, WRITE, cqe, inline, pointer, raw_cqe, remote, wqe, writes)
from harness import SAMPLES, Case

RECEIVER = SAMPLES / "send-bw-receiver.txt"

MIXED = (wqe(0x101, 0, SEND_IMM, inline(b"secret" * 15), signaled=False, imm=0xabcd0123) +
         wqe(0x101, 2, READ, remote(0x7000, 0x99) + pointer(2000) + pointer(48, 0x77, 0x9000)) +
         wqe(0x102, 0, WRITE, remote() + pointer(64), imm=0x5a5a) +
         cqe(0x103, 0, RESP_SEND_IMM, byte_cnt=90, timestamp=1000, imm=0xabcd0123, cqn=0x41) +
         cqe(0x101, 2, REQ, READ, byte_cnt=2048, timestamp=3000) +
         cqe(0x102, 0, REQ_ERR, WRITE, byte_cnt=5, timestamp=0x93008813) +
         wqe(0x101, 3, SEND, pointer(0)))


def pick(rows: list[dict[str, str]], names: str) -> list[str]:
    return [",".join(row[name] for name in names.split()) for row in rows]


class Tables(Case):
    def setUp(self) -> None:
        super().setUp()
        self.log = self.write("mixed.log", MIXED)

    def test_real_hardware(self) -> None:
        rows = self.rows(RECEIVER, "--clock-khz", 156250)
        self.assertEqual(pick(rows, "cqn qpn opcode byte_cnt wqe_counter time_ns status"), [
            "0x1a9e,0x24d,RESP_SEND,65536,995,0,SUCCESS",
            "0x1a9e,0x24d,RESP_SEND,65536,996,18944,SUCCESS",
            "0x1a9e,0x24d,RESP_SEND,65536,997,37888,SUCCESS"])
        self.assertEqual([int(row["timestamp"]) - 0x1d00e98d17383 for row in rows], [0, 2960, 5920])
        self.assertEqual(pick(self.rows(RECEIVER), "time_ns host_ns"), [","] * 3)

    def test_only_valid_cqe_fields_are_filled(self) -> None:
        self.assertEqual(
            pick(self.rows(self.log), "opcode wqe_opcode byte_cnt imm timestamp status syndrome "
                                      "vendor_syndrome hw_syndrome slid"),
            [f"RESP_SEND_IMM,,90,{0xabcd0123},1000,SUCCESS,,,,0",
             "REQ,RDMA_READ,2048,,3000,SUCCESS,,,,",
             "REQ_ERR,RDMA_WRITE,,,,REM_ACCESS_ERR,0x13,0x88,0x93,"])

    def test_wqes(self) -> None:
        rows = self.rows(self.log, "--records", "wqe", "--columns", "default,sges")
        self.assertEqual(
            pick(rows, "qpn queue wqe_index opcode length signaled inline lkey rkey imm"),
            [f"0x101,send,0,SEND_IMM,90,0,1,,,{0xabcd0123}",
             "0x101,send,2,RDMA_READ,2048,1,0,0x1234,0x99,",
             "0x102,send,0,RDMA_WRITE,64,1,0,0x1234,0x5678,",
             f"0x101,send,3,SEND,{2 ** 31},1,0,0x1234,,"])
        self.assertEqual(rows[1]["sges"], "0x1234:0x7f0000001000:2000 0x77:0x9000:48")
        self.assertEqual(set(pick(rows, "qp_type qp_type_guessed")), {"RC,1"})

    def test_a_guess_that_stops_fitting_is_made_again(self) -> None:
        address_vector = struct.pack(">I4xI36x", 0x11111111, 1 << 31 | 0x77)
        log = self.write("log", wqe(5, 0, SEND, pointer(7)) +
                         wqe(5, 1, SEND, address_vector + pointer(8)) + wqe(5, 3, SEND, pointer(9)))
        self.assertEqual(pick(self.rows(log, "--records", "wqe"), "length qp_type qp_type_guessed"),
                         ["7,RC,1", "8,UD,1", "9,RC,1"])

    def test_atomic_operands(self) -> None:
        body = remote() + (7).to_bytes(8, "big") + (9).to_bytes(8, "big") + pointer(8)
        log = self.write("log", wqe(5, 0, ATOMIC_CS, body) + wqe(5, 1, ATOMIC_FA, body))
        self.assertEqual(pick(self.rows(log, "--records", "wqe"), "length swap_add compare"),
                         ["8,7,9", "8,7,"])

    def test_requests(self) -> None:
        rows = self.rows(self.log, "--records", "request", "--clock-khz", 1000000)
        self.assertEqual(
            pick(rows, "qpn opcode length post_ns complete_ns latency_ns status outcome"),
            ["0x103,RECV,90,,0,,SUCCESS,completed", "0x101,SEND_IMM,90,,,,SUCCESS,covered",
             "0x101,RDMA_READ,2048,,2000,,SUCCESS,completed",
             "0x102,RDMA_WRITE,64,,,,REM_ACCESS_ERR,completed",
             f"0x101,SEND,{2 ** 31},,,,,outstanding"])

    def test_nothing_succeeds_after_an_error(self) -> None:
        posts = "".join(wqe(5, i, WRITE, remote() + pointer(64), signaled=False) for i in range(4))
        log = self.write("log", posts + cqe(5, 1, REQ_ERR, WRITE, timestamp=0x8813) +
                         cqe(5, 3, REQ_ERR, WRITE, timestamp=0xf905))
        self.assertEqual(pick(self.rows(log, "--records", "request"), "status outcome"), [
            "SUCCESS,covered", "REM_ACCESS_ERR,completed", ",lost", "WR_FLUSH_ERR,completed"])

    def test_scattered_payload_is_not_read_as_fields(self) -> None:
        log = self.write("log", cqe(5, 0, RESP_SEND, byte_cnt=32, payload=b"\xff" * 32))
        self.assertEqual(pick(self.rows(log), "format byte_cnt slid flags_rqpn wqe_id vlan_info"),
                         ["scatter32,32,,,,"])

    def test_tag_matching(self) -> None:
        def tagged(head: bytes, operation: int, op_own: int) -> str:
            return raw_cqe(struct.pack(">40sBBH12xI3xB", head, 1, operation, 9, 5, op_own))

        header = struct.pack(">B3xIQ", 3, 70, 80)
        log = self.write("log", tagged(struct.pack(">IH", 1 << 31, 4), 5, 0x60) +
                         tagged(header, 3, 0x20) + tagged(header, 3, 0x24))
        names = "opcode app_op app_info tm_success tm_hw_phase_cnt tm_opcode tm_app_ctx tm_tag"
        self.assertEqual(pick(self.rows(log, "--columns", "all"), names),
                         ["NO_PACKET,5,9,1,4,,,", "RESP_SEND,3,9,,,3,70,80", "RESP_SEND,3,9,,,,,"])

    def test_a_compressed_cqe_is_named_and_not_read(self) -> None:
        log = self.write("log", cqe(5, 0, RESP_SEND, byte_cnt=8, timestamp=9, cqe_format=3))
        self.assertEqual(pick(self.rows(log), "opcode qpn byte_cnt timestamp status"),
                         ["COMPRESSED,,,,"])
        done = self.mt("decode", log, "--records", "request")
        self.assertEqual(len(done.stdout.splitlines()), 1)
        self.assertIn("compressed", done.stderr)

    def test_an_array_of_mini_cqes_is_not_read_as_a_cqe(self) -> None:
        title = cqe(5, 0, RESP_SEND, byte_cnt=8, timestamp=9, cqe_format=3)
        array = raw_cqe(struct.pack(">II", 0x9a3c71d2, 4096) * 8)
        log = self.write("log", title + array + title + cqe(6, 0, RESP_SEND, byte_cnt=8))
        self.assertEqual(pick(self.rows(log), "opcode format qpn"),
                         ["COMPRESSED,compressed,"] * 3 + ["RESP_SEND,plain,0x6"])
        self.assertEqual(pick(self.rows(log, "--records", "request"), "qpn"), ["0x6"])

    def test_real_time_stamps(self) -> None:
        for second, options in ((1700000000, []), (12, ["--timestamp-format", "realtime"])):
            log = self.write("log", cqe(5, 0, RESP_SEND, timestamp=second << 32 | 999999000) +
                             cqe(5, 1, RESP_SEND, timestamp=second + 1 << 32 | 500))
            self.assertEqual(pick(self.rows(log, *options), "time_ns"), ["0", "1500"])
        rows = self.rows(log, "--timestamp-format", "cycles", "--clock-khz", 1000000)
        self.assertEqual(rows[1]["time_ns"], str(2 ** 32 - 999999000 + 500))

    def test_json_lines_match_csv(self) -> None:
        for records in ("cqe", "wqe", "request"):
            arguments = (self.log, "--records", records, "--columns", "all")
            lines = self.mt("decode", *arguments, "--format", "jsonl").stdout.splitlines()
            self.assertEqual([{key: "" if value is None else str(value)
                               for key, value in json.loads(line).items()} for line in lines],
                             self.rows(*arguments))

    def test_every_listed_column_can_be_chosen(self) -> None:
        for records in ("cqe", "wqe", "request", "object"):
            listed = self.mt("decode", "--records", records, "--list-columns").stdout
            names = [line.split()[0] for line in listed.splitlines() if line[:1].islower()]
            header = self.mt("decode", self.log, "--records", records, "--columns",
                             ",".join(reversed(names))).stdout.splitlines()[0]
            self.assertEqual(header.split(","), names[::-1])
        self.assertIn("frob", self.mt("decode", self.log, "-c", "qpn,frob", status=2).stderr)

    def test_what_a_line_does_not_say_is_empty(self) -> None:
        log = self.write("log", " Failed status 4: wr_id 0 syndrom 0x51\n")
        line, = (row for row in self.objects(log) if row["kind"] == "error_line")
        self.assertEqual([line[key] for key in ("status", "vendor_syndrome", "op", "hw_syndrome")],
                         ["LOC_PROT_ERR", "0x51", None, None])

    def test_one_empty_column_is_still_a_row(self) -> None:
        self.assertEqual(pick(self.rows(self.log, "--columns", "syndrome"), "syndrome"),
                         ["", "", "0x13"])

    def test_text_puts_fields_beside_their_hex(self) -> None:
        text = self.mt("decode", self.log, "--format", "text").stdout
        self.assertRegex(text, r"00000000 00007000 00000099 00000000 +16 +remote_addr +0x7000\n")
        self.assertRegex(text, r" 55 +syndrome +0x13 +remote access error\n")
        self.assertIn("(RC, guessed)", text)
        for row in MIXED.splitlines():
            self.assertTrue("dump" in row or row in text, row)

    def test_filters(self) -> None:
        def qpns(*arguments: str) -> str:
            return " ".join(pick(self.rows(self.log, "--clock-khz", 1000000, *arguments), "qpn"))

        self.assertEqual(qpns("--qpn", "0x101,259"), "0x103 0x101")
        self.assertEqual(qpns("--opcode", "rdma_read", "--opcode", "RESP_SEND_IMM"), "0x103 0x101")
        self.assertEqual(qpns("--to", "1us"), "0x103")
        self.assertEqual(qpns("--from", "2us"), "0x101 0x102")
        self.assertEqual(qpns("--qpn", "7"), "")
        for records in ("cqe", "wqe", "request"):
            self.assertEqual(qpns("--records", records, "--errors"), "0x102")
            self.assertEqual(qpns("--records", records, "--opcode", "RDMA_READ"), "0x101")
        self.assertIn("--clock-khz", self.mt("decode", self.log, "--from", "1s", status=2).stderr)

    def test_runs_are_not_joined(self) -> None:
        log = self.write("log", writes(3) + wqe(0x101, 3, WRITE, remote() + pointer(1)) +
                         writes(5, length=64, start=10 ** 11))
        rows = self.rows(log, "--records", "request")
        self.assertEqual(pick(rows, "run length outcome"), ["1,4096,completed"] * 3 +
                         ["1,1,outstanding"] + ["2,64,completed"] * 5)
        self.assertEqual(len(self.rows(log, "--run", 2)), 5)
        self.assertIn("no run 3", self.mt("decode", log, "--run", 3, status=2).stderr)
