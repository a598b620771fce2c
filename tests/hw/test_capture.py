"""Recordings on the NIC, against the programs' arguments and their own word."""

import re
from collections import Counter

from device import NAME, SERVER_TRACE, NicCase
from harness import PROGRAMS
from recording import TRACE, TRAFFIC

# Beside the error that a clock sample states: drift since it was taken, and rounding.
CLOCK_SLACK_NS = 2000


class Counts(NicCase):
    def test_perftest_gives_the_counts_of_its_arguments(self) -> None:
        for program, arguments, request, posts, cqes in (
                # The 16-bit index wraps.
                ("ib_write_bw", ("-s", 64, "-Q", 100), "RDMA_WRITE,64", 70000, 700),
                ("ib_write_bw", ("-s", 100, "-Q", 1, "-I", 100, "--use_old_post_send"),
                 "RDMA_WRITE,100", 500, 500),
                ("ib_read_bw", ("-s", 65536, "-Q", 1), "RDMA_READ,65536", 200, 200),
                ("ib_atomic_bw", ("-Q", 1), "ATOMIC_FA,8", 200, 200),
                ("ib_send_bw", ("-s", 512, "-Q", 1, "-l", 4, "--use-srq"), "SEND,512", 2000, 2000)):
            with self.subTest(program=program, arguments=arguments):
                self.record_pair(program, "-n", posts, "-N", *arguments)
                self.assertEqual(Counter(self.column("request", "opcode,length,status")),
                                 {f"{request},SUCCESS": posts})
                self.assertEqual(len(self.column("cqe", "qpn")), cqes)
                self.assertEqual(Counter(self.column("cqe", "opcode,byte_cnt", SERVER_TRACE)),
                                 {"RESP_SEND,512": posts} if program == "ib_send_bw" else {})
                self.assertEqual(self.json("audit", TRACE, SERVER_TRACE)["faults"], 0)

    def test_pingpong_gives_the_counts_of_its_arguments(self) -> None:
        for transport in ("RC", "UC", "UD"):
            with self.subTest(transport):
                self.record_pair(f"ibv_{transport.lower()}_pingpong", "-n", 50, "-s", 256, "-e")
                for trace in (TRACE, SERVER_TRACE):
                    self.assertEqual(Counter(self.column("cqe", "opcode,status", trace)),
                                     {"REQ,SUCCESS": 50, "RESP_SEND,SUCCESS": 50})
                    self.assertEqual(Counter((row["qp_type"], row["length"])
                                             for row in self.wqes(trace=trace)),
                                     {(transport, "256"): 50})

    def test_every_way_to_post_and_poll(self) -> None:
        for case, env in (("classic", {}), ("extended", {}), ("srq", {}), ("datagrams", {}),
                          ("extended", {"MLX5_CQE_SIZE": "128"})):
            with self.subTest(case=case, env=env):
                self.assert_as_told(self.record_program(TRAFFIC, case, env=env).stdout, "device")
                self.assert_device_bytes(TRACE)

    def test_the_trace_names_the_device(self) -> None:
        self.record_program(TRAFFIC, "datagrams")
        device, = self.kinds("device")
        self.assertEqual((device["device"], device["firmware"], bool(device["simulated"])),
                         (NAME, self.nic.firmware, self.nic.simulated))


class Timestamps(NicCase):
    def test_the_nic_completes_between_post_and_poll(self) -> None:
        if not self.nic.clock_khz:
            self.skipTest(f"the clock of {NAME} cannot be read")
        self.record_pair("ibv_rc_pingpong", "-n", 50, "-s", 256, "-t")
        slack_ns = CLOCK_SLACK_NS + max(sample["error_ns"] for sample in self.kinds("clock"))
        # A request's nic_ns is held between the two, so take the CQE's own time.
        cqes = [row for row in self.rows(TRACE) if row["opcode"] == "REQ"]
        wqes = self.wqes()
        self.assertEqual((len(wqes), len(cqes)), (50, 50))
        for wqe, cqe in zip(wqes, cqes):
            self.assertLessEqual(int(wqe["host_ns"]) - slack_ns, int(cqe["time_ns"]))
            self.assertLessEqual(int(cqe["time_ns"]), int(cqe["host_ns"]) + slack_ns)
        self.assertEqual(Counter(self.column("request", "opcode,complete_clock"))["SEND,nic"], 50)


class Errors(NicCase):
    def test_an_error_is_explained_and_audited(self) -> None:
        for case, status, text in (
                ("local_overrun", "LOC_PROT_ERR", "ends 64 bytes past MR {}"),
                ("remote_overrun", "REM_ACCESS_ERR", "ends 100 bytes past the peer's MR {}"),
                ("stale_rkey", "REM_ACCESS_ERR", "uses rkey {} after its MR was deregistered")):
            with self.subTest(case):
                printed = self.record_program(PROGRAMS / "faults", case).stdout
                self.assert_device_bytes(TRACE)
                text = text.format(re.search(r"key (\w+)", printed)[1])
                error = self.json("explain", TRACE)["errors"][0]
                self.assertEqual((error["status"], error["qpn"], error["request"]["wr_id"]),
                                 (status, re.search(r"qpns (\w+)", printed)[1], "0x77"))
                self.assertIn(text, self.mt("explain", TRACE).stdout)
                self.assertIn(text, self.mt("audit", TRACE, status=1).stdout)
                self.record_program(PROGRAMS / "faults", f"{case}_fixed")
                self.assertEqual(self.json("audit", TRACE)["findings"], [])
