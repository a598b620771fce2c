"""Errors in words. Each line follows its printer's format string; most values are made up."""

import textwrap
from typing import Any

from logs import LogCase, byte_rows, error_cqe, lines

KERNEL = "[15601.662156] infiniband mlx5_1: mlx5_poll_one:527:(pid 0): "
NCCL = "node02:19989:20082 [1] transport/net_ib.cc:1295 NCCL WARN NET/IB: Got completion "
UCX = "[node02:26764:0:26764] ib_mlx5_log.c:143  "
MLX5E = ("mlx5_core 0000:00:08.0 eth2: Error cqe on cqn 0x510, ci 0x0, qn 0x1180, opcode 0xd, "
         "syndrome 0x13, vendor syndrome 0x88")
WC_ERROR = KERNEL + "WC error: 10, Message: remote access error"

# The line; its status and vendor syndrome; what else it says.
LINES: list[tuple[str, str, Any, dict[str, Any]]] = [
    (NCCL + "with error 4, opcode 8983, len 0, vendor err 81", "LOC_PROT_ERR", "0x51",
     {"host": "node02", "pid": 19989, "opcode": None}),
    (NCCL + "from peer fe80::2%ib0<53249> with error 4, opcode 32564, len 32564, "
     "vendor err 81 (Send)", "LOC_PROT_ERR", "0x51",
     {"peer": "fe80::2%ib0<53249>", "side": "requester"}),
    (NCCL + "from peer 192.0.2.1<1> with status=12 opcode=0 len=0 vendor err 129 (Recv) hca mlx5_3",
     "RETRY_EXC_ERR", "0x81", {"device": "mlx5_3", "side": "requester"}),
    (NCCL + "from peer 192.0.2.1<1> with status=IBV_WC_RETRY_EXC_ERR(12) opcode=IBV_WC_SEND(0) "
     "vendor_err=129 qp_num=300  hca mlx5_3", "RETRY_EXC_ERR", "0x81", {"qpn": "0x12c"}),
    (UCX + "Remote access on mlx5_0:1/IB (synd 0x13 vend 0x88 hw_synd 1/147)\n" +
     UCX + "RC QP 0x263a8 wqe[817]: RDMA_WRITE s-- [rva 0x11bc9f090 rkey 0x129c7]",
     "REM_ACCESS_ERR", "0x88", {"qpn": "0x263a8", "wqe_counter": 817, "opcode": "RDMA_WRITE",
                                "hw_syndrome": "0x93", "device": "mlx5_0"}),
    (UCX + "FATAL: Error on mlx5_3:1 QP 0xe6d7 wqe[7821]: Transport retry count exceeded "
     "(synd 0x15 vend 0x81) opcode SEND", "RETRY_EXC_ERR", "0x81",
     {"qpn": "0xe6d7", "opcode": "SEND", "device": "mlx5_3"}),
    (UCX + "Send completion with error on qp 0x6214: remote access error syndrome 0x88",
     "REM_ACCESS_ERR", "0x88", {"qpn": "0x6214"}),
    (UCX + "send completion with error: RNR retry counter exceeded [qpn 0x82f wrid 0x1 "
     "vendor_err 0x87]", "RNR_RETRY_EXC_ERR", "0x87", {"qpn": "0x82f"}),
    (UCX + "Fatal: receive completion[0] with error on mlx5_0/0x5560: local length error, "
     "vendor_err 0x68 wr_id 0x7f", "LOC_LEN_ERR", "0x68", {"side": "responder"}),
    (" Failed status 4: wr_id 0 syndrom 0x51", "LOC_PROT_ERR", "0x51", {"reporter": "perftest"}),
    (" Failed status-remote access error (10): wr_id 0 syndrom 0x88", "REM_ACCESS_ERR", "0x88", {}),
    ("Failed status transport retry counter exceeded (12) for wr_id 2", "RETRY_EXC_ERR", None, {}),
    ("[[1000,1],8][btl_openib_component.c:3529:handle_wc] from node03 to: node02 error polling LP "
     "CQ with status REMOTE ACCESS ERROR status number 10 for wr_id 70ec78 opcode 2  vendor error "
     "136 qp_idx 3", "REM_ACCESS_ERR", "0x88",
     {"host": "node03", "peer": "node02", "rank": 8, "pid": None}),
    ("got completion with err: syndrome=0x15, vendor_err_synd=0x81, hw_err_synd=0, hw_synd_type=0, "
     "wqe_counter=65281 wqe_qpn=ed020008", "RETRY_EXC_ERR", "0x81",
     {"qpn": "0x2ed", "wqe_counter": 511, "opcode": "RDMA_WRITE"}),
    ("got completion with err: syndrome=0x15, vendor_err_synd=0x81, hw_err_synd=0, hw_synd_type=0, "
     "wqe_counter=511 wqe_qpn=80002ed", "RETRY_EXC_ERR", "0x81",
     {"qpn": "0x2ed", "wqe_counter": 511}),
    ("Unexpected CQE error syndrome 0x04 CQN = 128 SQN = 14688 wqe_counter = 1 wq_ci = 2 cq_ci = 0",
     "LOC_PROT_ERR", None, {"qpn": "0x3960", "side": "requester"}),
    ("iser: iser_err_comp: command failure: local protection error (4) vend_err 52",
     "LOC_PROT_ERR", "0x52", {}),
    ("isert: isert_print_wc: rdma read failure: remote invalid request error (9) vend_err 8a",
     "REM_INV_REQ_ERR", "0x8a", {"opcode": "RDMA_READ", "side": "requester"}),
    ("error 4, opcode 32564, len 32564, vendor err 81 (Recv)", "LOC_PROT_ERR", "0x51",
     {"side": None}),
    ("status=12 opcode=1 len=0 vendor err 129", "RETRY_EXC_ERR", "0x81", {}),
    ("status=IBV_WC_REM_OP_ERR(11) opcode=0 vendor_err=137", "REM_OP_ERR", "0x89", {}),
    ("status=IBV_WC_REM_OP_ERR(11) opcode=0 vendor_err=0x89", "REM_OP_ERR", "0x89", {}),
    ("> krping: cq completion failed with\n> wr_id 0 status 4 opcode 0\n> vender_err 32",
     "LOC_PROT_ERR", "0x32", {}),
    ("ib0: failed cm send event (status=12, wrid=5 vend_err 81)", "RETRY_EXC_ERR", "0x81", {}),
    ("rpcrdma: fastreg: memory management operation error (6/0x78)", "MW_BIND_ERR", "0x78",
     {"opcode": "UMR"}),
    ("nvme nvme15: RECV for CQE 0x00000000ce392ed9 failed\nwith status local protection error (4)",
     "LOC_PROT_ERR", None, {"side": "responder"}),
    ("rdma.c:2698: *WARNING*: CQ error on CQ 0x7f079c01d170, Request 0x139670660105216 (4): local "
     "protection error", "LOC_PROT_ERR", None, {"reporter": "SPDK"}),
    (KERNEL + "Requestor error cqe on cqn 0x406:\n" +
     KERNEL + "syndrome 0x15, vendor syndrome 0x81", "RETRY_EXC_ERR", "0x81",
     {"side": "requester", "device": "mlx5_1"}),
    (MLX5E, "REM_ACCESS_ERR", "0x88", {"qpn": "0x1180", "device": "eth2"}),
    (WC_ERROR, "REM_ACCESS_ERR", None, {"device": "mlx5_1"}),
]


class Words(LogCase):
    def error_lines(self, text: str) -> list[dict[str, Any]]:
        return [row for row in self.objects(self.write("log", text)) if row["kind"] == "error_line"]

    def test_each_printer_and_its_number_bases(self) -> None:
        for text, status, vendor, others in LINES:
            with self.subTest(text=text):
                report = self.json("explain", self.write("log", text + "\n"), status=None)
                self.assertEqual(len(report["errors"]), 1)
                expected = {"status": status, "vendor_syndrome": vendor, **others}
                self.assertEqual({key: report["errors"][0][key] for key in expected}, expected)

    def test_all_in_one_log(self) -> None:
        found = self.error_lines(lines(text for text, *_ in LINES))
        self.assertEqual([row["status"] for row in found], [status for _, status, *_ in LINES])
        shouted = self.error_lines(lines(text.upper() for text, *_ in LINES))
        self.assertEqual([(row["status"], row["vendor_syndrome"]) for row in shouted],
                         [(row["status"], row["vendor_syndrome"]) for row in found])

    def test_the_two_lines_of_ranks_are_paired(self) -> None:
        first, second = LINES[4][0].split("\n")
        other = [line.replace("26764", "7").replace("0x13", "0x15").replace("0x263a8", "0x9")
                 for line in (first, second)]
        found = self.error_lines(lines([first, other[0], second + other[1]]))
        self.assertEqual([(row["pid"], row["syndrome"], row["number"]) for row in found],
                         [(26764, "0x13", "0x263a8"), (7, "0x15", "0x9")])

    def test_a_dump_and_its_own_heading_are_one_error(self) -> None:
        rows = byte_rows(error_cqe(0x1180))
        after = [KERNEL + "Requestor error cqe on cqn 0x406:",
                 KERNEL + "syndrome 0x13, vendor syndrome 0x88"]
        for log in ([MLX5E, *rows], [WC_ERROR, *rows],
                    [WC_ERROR, KERNEL + "dump error cqe", *rows, *after]):
            self.assertEqual(self.error_lines(lines(log)), [])
            self.assertEqual(len(self.rows("log")), 1)

    def test_a_heading_still_counts_when_its_rows_are_lost(self) -> None:
        found = self.error_lines(lines([MLX5E, *byte_rows(error_cqe(0x1180))[:2]]))
        self.assertEqual([row["syndrome"] for row in found], ["0x13"])

    def test_a_cut_line_takes_nothing_from_the_next(self) -> None:
        found = self.error_lines(lines([NCCL + "with error 12, opcode 0", LINES[0][0]]))
        self.assertEqual([(row["status"], row["vendor_syndrome"]) for row in found],
                         [("RETRY_EXC_ERR", None), ("LOC_PROT_ERR", "0x51")])

    def test_a_cut_line_leaves_the_next_heading_its_dump(self) -> None:
        log = [UCX + "Send completion with error on qp 0x6183: remote acces", MLX5E,
               *byte_rows(error_cqe(0x1180))]
        self.assertEqual([row["cqn"] for row in self.rows(self.write("log", lines(log)))],
                         ["0x510"])

    def test_a_wrapped_line_keeps_its_peer(self) -> None:
        log = [part for width in range(50, 140) for part in textwrap.wrap(LINES[1][0], width)]
        self.assertEqual([row["peer"] for row in self.error_lines(lines(log))],
                         ["fe80::2%ib0<53249>"] * 90)

    def test_what_is_no_failed_completion(self) -> None:
        text = lines(["cq: prov_err: (null) (11)", "Failed status 0: wr_id 0 syndrom 0x0",
                      "synd 0x1: firmware internal error", "Failed status 404: wr_id 1 syndrom 0x1",
                      '"%s QP 0x%x wqe[%d]: %s",', "Got completion with error %d, vendor err %d"])
        self.assertIn("no mlx5 CQE", self.mt("explain", self.write("log", text), status=2).stderr)
