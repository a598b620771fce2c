"""The general rules for errors in words. The lines are made up, after their printers' formats."""

import random
import textwrap

from logs import LogCase, lines

NCCL = "node2:31:32 [1] transport/net_ib.cc:648 NCCL WARN "
COMPLETION = ("NET/IB: Got completion from peer 192.0.2.13<40554> with "
              "status=IBV_WC_RETRY_EXC_ERR(12) opcode=IBV_WC_SEND(0) vendor_err=129 "
              "localGid ::ffff:203.0.113.2 remoteGids::ffff:198.51.100.4 hca mlx5_11")
UCX = "[1745700389.902821] [node1:6274 :0]     ib_mlx5_log.c:179  UCX  ERROR "
DEBUG = "[1745700389.902821] [node1:6274 :0]     ib_md.c:179  UCX  DEBUG "
# From ibv_wc_status and ibv_event_type in verbs.h.
STATUSES = [
    ("op failed: IBV_WC_RNR_RETRY_EXC_ERR", {"status": "RNR_RETRY_EXC_ERR"}),
    ("poll: IB_WC_GENERAL_ERR on qp 0x2a", {"status": "GENERAL_ERR", "number": "0x2a"}),
    ("called unwrap() on RemoteAccessError", {"status": "REM_ACCESS_ERR"}),
    ("slice (length: 64, local_nic: mlx5_7, peer_nic: 192.0.2.1:7@mlx5_0): local protection error",
     {"status": "LOC_PROT_ERR", "device": "mlx5_7", "peer": "192.0.2.1:7@mlx5_0", "length": 64}),
    ("wc[0] status 9 wc[i].opcode 0", {"status": "REM_INV_REQ_ERR"}),
    ("a.cpp:9: non-zero status: 7 ibv_poll_cq failed, status: 10", {"status": "REM_ACCESS_ERR"}),
    ("rank 3: bad work completion, status=0xc vendorErr=0x81 qp_num=0x51 remote qpn 0x52 to rank 5",
     {"status": "RETRY_EXC_ERR", "vendor_syndrome": "0x81", "number": "0x51", "rank": 3,
      "peer_qpn": "0x52", "peer_rank": 5}),
    ("WR 42 completed with status 12", {"status": "RETRY_EXC_ERR"}),
    ("nvme0: bad wc, status 12, vendor_err 0x81", {"status": "RETRY_EXC_ERR"}),
    ("nvme nvme0: rdma: remote access error", {"status": "REM_ACCESS_ERR"}),
    ("nvme0: transport retry counter exceeded", {"status": "RETRY_EXC_ERR"}),
    ("docker[71]: local length error", {"status": "LOC_LEN_ERR"}),
    ("client: remote access error", {"status": "REM_ACCESS_ERR"}),
    ("server: completion status 0xc", {"status": "RETRY_EXC_ERR"}),
    ("Completion with error 5", {"status": "WR_FLUSH_ERR"}),
    ("RDMA completion failed with status general error", {"status": "GENERAL_ERR"}),
    ("send failed, status 4, wr_id 7", {"status": "LOC_PROT_ERR"}),
    ("nvmet_rdma: RDMA READ for CQE 0x1 failed with status remote access error (10).",
     {"status": "REM_ACCESS_ERR", "op": "RDMA_READ"}),
    ("mlx5_bond_0/1: QP 51291 error: local length error (0x8e 0x0 0x0)",
     {"status": "LOC_LEN_ERR", "vendor_syndrome": "0x8e", "number": "0xc85b",
      "device": "mlx5_bond_0"}),
    # The kernel gives syndrome 0x13 the words of status 19.
    ("mlx5_0/1: QP 137 error: fatal error (0x88 0x0 0x0)", {"status": "REM_ACCESS_ERR"}),
]
EVENTS = [
    (NCCL + "NET/IB : mlx5_0:1 Got async event : local access violation work queue error",
     {"type": "QP_ACCESS_ERR", "host": "node2", "device": "mlx5_0"}),
    (NCCL + "NET/IB : mlx5_3:1 Got async event : port error",
     {"type": "PORT_ERR", "number": "0x1"}),
    (UCX + "IB Async event on mlx5_1: local work queue catastrophic error on QPN 0x1f",
     {"type": "QP_FATAL", "number": "0x1f"}),
    ("handler got IBV_EVENT_SRQ_ERR", {"type": "SRQ_ERR"}),
    ("node7:UCM:9e37:c30aa700: 18 us: dapl async_event QP (0x91752e0) Event 3",
     {"type": "QP_ACCESS_ERR", "host": "node7", "pid": 0x9e37}),
    ("nvme nvme0: QP event QP request error (2)", {"type": "QP_REQ_ERR"}),
    ("mlx5_core 0000:82:00.1: mlx5_eq_int:544:(pid 0): CQ error on CQN 0xc08, syndrome 0x1",
     {"type": "CQ_ERR", "number": "0xc08", "cq_syndrome": "0x1"}),
]
CALLS = [
    (NCCL + "Call to ibv_modify_qp failed with 110 Connection timed out, on dev mlx5_2:1, curr "
     "state INIT, next state RTR, local GID index 3",
     {"call": "ibv_modify_qp", "error": "ETIMEDOUT", "new_state": "RTR", "device": "mlx5_2"}),
    (NCCL + "Call to ibv_reg_mr_iova2 failed with error Cannot allocate memory",
     {"call": "ibv_reg_mr", "error": "ENOMEM"}),
    (UCX + "ibv_create_cq(cqe=4096) failed: Invalid argument",
     {"call": "ibv_create_cq", "error": "EINVAL"}),
    ("ibv_create_qp on rank 0 failed", {"call": "ibv_create_qp"}),
    ("ibv_reg_mr on mlx5_0:0 failed", {"call": "ibv_reg_mr"}),
    ("rank: 0 failed to create QP", {"call": "ibv_create_qp"}),
    ("ibv_reg_mr failed: 0", {"call": "ibv_reg_mr"}),
    ("ibv_create_cq: 128 calls, 10 failed", {"call": "ibv_create_cq"}),
    ("Unable to create QP, errno=95", {"call": "ibv_create_qp", "error": "EOPNOTSUPP"}),
    ("ibrc.cpp:420: non-zero status: 22 ibv_modify_qp failed.", {"error": "EINVAL"}),
    ("mlx5_core 0000:41:00.0: mlx5_cmd_out_err:800:(pid 0): CREATE_MKEY(0x200) op_mod(0x0) failed, "
     "status limits exceeded(0x8), syndrome (0x18af6), err(-12)",
     {"call": "CREATE_MKEY", "firmware_status": "0x8", "firmware_syndrome": "0x18af6"}),
    ("mlx5_core 0000:5e:00.0: CREATE_QP(0x500) op_mod(0x0) failed, **status limits exceeded(0x8),**"
     " syndrome (0x19c6d6)", {"call": "CREATE_QP", "firmware_syndrome": "0x19c6d6"}),
    ("ibv_reg_mr(len=4096) returned NULL, errno=14", {"call": "ibv_reg_mr", "error": "EFAULT"}),
    (UCX + "ibv_create_qp() failed: Invalid argument" + DEBUG + "closing", {"error": "EINVAL"}),
    (DEBUG + "opening " + UCX + "ibv_create_cq() failed: Bad address", {"error": "EFAULT"}),
]
ORDINARY = [
    "Job 42 completed with status 5", "bash-completion: install failed with status 1",
    "resp_local_length_error 0 resp_cqe_error 2 req_cqe_error 5 req_remote_access_errors 0",
    "test_remote_access_error (tests.test_cq.CQTest) ... ok",
    "[ RUN      ] Verbs.RemoteAccessError", "[       OK ] Verbs.RemoteAccessError (3 ms)",
    "PASS: expected IBV_WC_WR_FLUSH_ERR, got IBV_WC_WR_FLUSH_ERR",
    "a.c:8:1: warning: enumeration value 'IBV_WC_RETRY_EXC_ERR' not handled in switch",
    DEBUG + "mlx5_0: ibv_reg_dmabuf_mr(fd=-1) failed: Bad file descriptor",
    "node2:31:32 [1] NCCL INFO Call to ibv_modify_qp failed with 110 Connection timed out, on dev "
    "mlx5_0:1, curr state INIT, next state RTR, retrying 1/34 after 100 msec of sleep",
    "child exited with status 5", "GET /index status 5", "job completion status 5",
    "Task completion failed, status 12", "wc -l exited with status 1", "Fatal error: general error",
    "chat completion error: invalid_request_error", "async event 3 dispatched", "port error 4",
    "work completion status 0", "completion queue created", "wc status -5", "QP 0x12 is ready",
    "if (wc.status == IBV_WC_RETRY_EXC_ERR) {", "case IBV_EVENT_QP_FATAL:",
    'perror("ibv_reg_mr failed: %s");', "ibv_create_qp took 5 ms", "operation aborted",
    "non-zero status: 7 progress_send failed", "Failed to register memory probe",
    "nvme0: I/O error, status 2", "Connection reset by peer 104", "status: 12",
    "mlx5_core 0000:04:00.0 eth0: Link up", "completion of step 12 with loss 0.5",
    "make: *** [Makefile:12: completion] Error 2", "ninja target 'completion' error 4",
    "src/completion.c: error 5", "nvme0: completion status 0x2", "nvme1n1: CQE status 0x4",
    "xhci_hcd 0000:00:14.0: completion error 4", "usb 1-1: completion with status 5",
    "ssh: remote access error", "sshd[812]: local protection error", "git: remote operation error",
    "ibv_create_qp: 128 calls, 0 errors", "ibv_reg_mr took 12 us, 0 failed",
    "ibv_reg_mr: calls=9 failed=0", "ibv_modify_qp x 64 (0 failed)", "ibv_create_cq failures: 0",
    "ibv_create_qp finished without error", "ibv_reg_mr: no errors", "wc errors: 5",
    '{"call": "ibv_reg_mr", "failed": 0}',
]


class Wordings(LogCase):
    def found(self, text):
        return self.objects(self.write("log", text))

    def assert_read(self, kind, cases):
        """Each alone, and all in one log."""
        together = self.found(lines(text for text, _ in cases))
        self.assertEqual(len(together), len(cases))
        for (text, expected), among_others in zip(cases, together):
            [alone] = self.found(text + "\n")
            for row in alone, among_others:
                self.assertEqual({key: row[key] for key in ["kind", *expected]},
                                 {"kind": kind, **expected}, text)

    def test_statuses_by_name_words_and_number(self):
        self.assert_read("error_line", STATUSES)

    def test_events_by_name_words_and_number(self):
        self.assert_read("async_event", EVENTS)

    def test_failed_calls_and_firmware_commands(self):
        self.assert_read("failed_call", CALLS)

    def test_a_large_log_of_ordinary_lines_has_no_error(self):
        rng = random.Random(1)
        for prefix in "", "2026-01-02T03:04:05Z node1 app[77]: ":
            log = lines(prefix + rng.choice(ORDINARY) for _ in range(10000))
            result = self.mt("decode", self.write("log", log), "--records", "object", status=None)
            self.assertEqual((result.returncode, result.stdout[:1500]), (2, ""))

    def test_a_line_wrapped_anywhere_keeps_its_facts(self):
        line = NCCL + COMPLETION
        keys = "host", "pid", "status", "vendor_syndrome", "peer", "gid", "peer_gid", "device"
        [whole] = self.found(line + "\n")
        for width in range(60, 200, 7):
            for parts in (textwrap.wrap(line, width, break_on_hyphens=False),
                          [line[at:at + width] for at in range(0, len(line), width)]):
                self.assertEqual([[row[key] for key in keys] for row in self.found(lines(parts))],
                                 [[whole[key] for key in keys]], parts)

    def test_facts_on_the_lines_before_and_after(self):
        before = "NET/IB: ncclIbTest: Got CQE with error (devIndex=0, wr_id=0, qp_num={})".format
        other = NCCL.replace(":31:32", ":41:42")
        log = [NCCL + before(300), other + before(301), "", NCCL + COMPLETION, other + COMPLETION]
        self.assertEqual([(row["pid"], row["number"]) for row in self.found(lines(log))],
                         [(31, "0x12c"), (41, "0x12d")])
        for prefix in "  ", "[2026-01-02 03:04:05] ":
            [row] = self.found(lines(prefix + part for part in (
                "Work completion failed", "status: 12", "vendor_err: 0x81, qp_num: 0x77")))
            self.assertEqual((row["status"], row["vendor_syndrome"], row["number"]),
                             ("RETRY_EXC_ERR", "0x81", "0x77"))

    def test_another_line_lends_no_qp(self):
        for log in ([NCCL + "NET/IB: connected qpn 58", NCCL + COMPLETION],
                    [NCCL + COMPLETION, NCCL + "NET/IB: connected qpn 58"]):
            self.assertEqual([row["number"] for row in self.found(lines(log))], [None])

    def test_what_pytorch_prints_again_is_one_error(self):
        def exception(rank, completion):
            return [f"[E ProcessGroupNCCL.cpp:852] [Rank {rank}] NCCL watchdog thread terminated "
                    "with exception: NCCL error: remote process exited",
                    "ncclRemoteError: A call failed.", "Last error:", completion] * 2

        log = [NCCL + COMPLETION, *exception(0, COMPLETION),
               *exception(1, COMPLETION.replace("40554", "40555"))]
        self.assertEqual([(row["peer"], row["rank"]) for row in self.found(lines(log))],
                         [("192.0.2.13<40554>", None), ("192.0.2.13<40555>", 1)])

    def test_pytorch_with_a_rank_before_each_line_is_one_error(self):
        exception = ["[rank3]: " + line for line in (
            "torch.distributed.DistBackendError: NCCL error in: a.cpp:1, remote process exited",
            "ncclRemoteError: A call failed possibly due to a network error.", "Last error:",
            COMPLETION)]
        for log in [NCCL + COMPLETION, *exception], exception * 2:
            self.assertEqual([row["status"] for row in self.found(lines(log))], ["RETRY_EXC_ERR"])

    def test_a_peer_is_never_a_link_or_a_placeholder(self):
        for given, peer in [("[192.0.2.13](http://192.0.2.13/)<40554>", "192.0.2.13<40554>"),
                            ("...", None), ("<PEER>", None)]:
            path = self.write("log", COMPLETION.split(" localGid")[0].replace(
                "192.0.2.13<40554>", given) + "\n")
            self.assertEqual(self.json("explain", path)["errors"][0]["peer"], peer)

    def test_a_base_that_is_not_certain_gets_both_readings(self):
        for line, vendor, words in [
                ("wc status 4 vendor err 81", "0x51", "decimal, 0x51; in hex it is 0x81"),
                ("wc status 12 vendor err 81", "0x81", "in decimal it is 0x51"),
                ("wc status 10", None, "in hex it is status 16")]:
            [error] = self.json("explain", self.write("log", line + "\n"))["errors"]
            self.assertEqual(error["vendor_syndrome"], vendor)
            self.assertIn(words, " ".join(error["facts"]))
        self.assertNotIn("not certain", self.mt("explain", self.write("log", COMPLETION)).stdout)

    def test_a_refusal_says_what_the_input_seems_to_be(self):
        for text, words in [
                ("n1:1:2 [0] NCCL INFO Connected all rings", "NCCL_DEBUG=WARN"),
                ("n1:1:2 [0] NCCL INFO NET/Socket : Using [0]eth0", "TCP sockets"),
                ("[Rank 0] Watchdog caught collective operation timeout", "NCCL watchdog"),
                ("[    0.000000] Linux version 6.1.0", "kernel log"),
                ("hca_id: mlx5_0", "ibv_devinfo"), ("#include <stdio.h>", "source code"),
                ("[ 4.5] DMAR: [DMA Read] Request device [3b:00.0] fault addr 0x1", "line 1"),
                ("hello", "no kind that is known")]:
            refusal = self.mt("explain", self.write("log", text + "\n"), status=2).stderr
            self.assertIn(words, refusal)
            self.assertNotIn("MLX5_DEBUG_FILE", refusal)
