"""Where a NIC differs from a simple model: its clock, its receives, its link and its refusals."""

import bisect
import collections
import statistics
from typing import Any

from harness import PROGRAMS
from recording import TRACE, RecordCase

PROGRAM = PROGRAMS / "nic_behaviour"
# There and back, at the software device's default of 1,000 ns one way.
LEAST_LATENCY_NS = 2000


class Clocks(RecordCase):
    def check_times(self, clock: str, ppm: int) -> list[dict[str, int]]:
        """Record paced writes, and check every NIC time against its stated error."""
        self.record(PROGRAM, "paced",
                    env={"MLX5TRACE_SIM_CLOCK": clock, "MLX5TRACE_SIM_CLOCK_PPM": str(ppm)})
        columns = "post_ns,nic_ns,poll_ns,nic_error_ns,timestamp"
        rows = [{name: int(text) for name, text in row.items()}
                for row in self.rows(TRACE, "--records", "request", "--columns", columns)]
        self.assertEqual(len(rows), 1500)
        stamps = [(row["timestamp"] >> 32) * 10**9 + (row["timestamp"] & 0xffffffff)
                  if clock == "realtime" else row["timestamp"] for row in rows]
        offsets = []
        for row, stamp in zip(rows, stamps):
            self.assertTrue(row["post_ns"] <= row["nic_ns"] <= row["poll_ns"], row)
            self.assertGreaterEqual(row["nic_ns"] + row["nic_error_ns"] - row["post_ns"],
                                    LEAST_LATENCY_NS)
            offsets.append((row["nic_ns"] - (stamp - stamps[0]) / (1 + ppm / 1e6),
                            row["nic_error_ns"]))
        # The true times are the stamps, at the true rate, plus one constant.
        self.assertLessEqual(max(offset - error for offset, error in offsets),
                             min(offset + error for offset, error in offsets))
        return rows

    def test_a_slow_drifting_clock_is_within_its_error_from_the_first_request(self) -> None:
        for ppm in (50, -100):
            rows = self.check_times("cycles", ppm)
            self.assertGreaterEqual(min(int(item["error_ns"])
                                        for item in self.kinds("clock")), 1000)
            self.assertGreater(statistics.median(row["nic_ns"] - row["post_ns"] for row in rows),
                               LEAST_LATENCY_NS - 500)

    def test_samples_come_by_time(self) -> None:
        self.record(PROGRAM, "paced")
        samples = [item["host_ns"] for item in self.kinds("clock")]
        polls = [int(text) for text in self.column("cqe", "host_ns")]
        ages = [(poll - samples[bisect.bisect(samples, poll) - 1], poll - samples[0])
                for poll in polls]
        # A poll is later only if its thread lost the CPU just after it took a sample.
        late = [age for age, span in ages if age > 1.1 * max(10**6, span / 8)]
        self.assertLessEqual(len(late), len(samples))
        self.assertLess(len(samples), 300)

    def test_posts_and_polls_bound_the_times_that_no_sample_does(self) -> None:
        for clock in ("none", "realtime"):
            rows = self.check_times(clock, 50)
            self.assertEqual(bool(self.kinds("clock")), clock == "realtime")
            self.assertEqual(set(self.column("request", "complete_clock")), {"nic"})
            self.assertGreaterEqual(min(row["nic_ns"] - row["post_ns"] for row in rows),
                                    LEAST_LATENCY_NS - 50)
            self.assertIn("no samples of that clock",
                          " ".join(self.mt("stats", TRACE).stdout.split()))

    def test_a_slow_clock_hides_no_regression(self) -> None:
        for name, latency_ns in (("base", 1000), ("slower", 1750)):
            self.mt("record", "--sim", "--latency-ns", latency_ns, "-o", name, "--", PROGRAM,
                    "paced")
        for rules in ((), ("--as-nic",)):
            result = self.json("diff", "base", "slower", *rules, status=1)
            self.assertEqual(result["measures"]["latency"]["verdict"], "regression")


class Receives(RecordCase):
    def receives(self) -> collections.Counter:
        """How many receives each QP had; all must have been posted, and have succeeded."""
        rows = self.rows(TRACE, "--records", "request", "--opcode", "RECV", "--columns",
                         "qpn,status,wr_id,post_ns")
        self.assertEqual([(row["status"], int(row["wr_id"]), bool(row["post_ns"])) for row in rows],
                         [("SUCCESS", 1000 + i, True) for i in range(100)])
        return collections.Counter(int(row["qpn"], 0) for row in rows)

    def test_a_flow_tag_is_not_a_qp(self) -> None:
        self.record(PROGRAM, "flow_tags")
        receiver = int(self.wqes("recv")[0]["qpn"], 0)
        self.assertEqual(self.receives(), {receiver: 100})

    def test_dcts_have_their_numbers_and_their_receives(self) -> None:
        for source in ("rings", "verbs"):
            self.record(PROGRAM, "dc", options=("--source", source))
            targets = {int(row["wr_id"]) for row in self.wqes()}
            self.assertEqual(self.receives(), dict.fromkeys(targets, 50))
            lives = collections.defaultdict(list)
            for item in self.kinds("qp"):
                lives[int(item["number"], 0)].append(item["event"])
            for target in targets:
                self.assertEqual(lives[target], ["create", "modify", "destroy"])
            self.assertNotIn(0, lives)

    def test_a_dc_message_is_replayed_once(self) -> None:
        self.record(PROGRAM, "dc")
        self.assertRegex(self.mt("replay", TRACE, "--sim").stdout, r"requests +100 of 100 ")

    def test_a_page_fault_is_counted_and_is_no_error(self) -> None:
        self.record(PROGRAM, "page_faults")
        self.assertEqual(sum(self.receives().values()), 100)
        self.assertEqual(self.json("stats", TRACE)["page_faults"], 10)
        self.assertIn("10 receives met a page fault", self.mt("explain", TRACE).stderr)
        self.assertEqual(self.rows(TRACE, "--errors"), [])
        self.assertEqual(self.column("cqe", "vendor_syndrome").count("0x93"), 10)
        self.mt("audit", TRACE)


class Links(RecordCase):
    def test_the_software_device_reports_the_rate_that_it_was_given(self) -> None:
        for gbps in (0.5, 7, 25, 800):
            self.record(PROGRAM, "refusals", options=("--gbps", gbps))
            self.assertEqual(self.kinds("device")[0]["link_mbps"], gbps * 1000)

    def test_verbs_reports_the_width_and_speed_of_that_rate(self) -> None:
        for gbps, width, lane in ((25, "1X", "25.0"), (40, "4X", "10.0"), (400, "4X", "100.0")):
            self.assertRegex(self.mt("sim", "--gbps", gbps, "--", "ibv_devinfo", "-v").stdout,
                             rf"active_width:\s+{width} .*\n\s*active_speed:\s+{lane} Gbps")

    def test_xdr_is_800_gbps(self) -> None:
        self.record(PROGRAM, "xdr", options=("--gbps", 400))
        self.assertEqual(self.kinds("device")[0]["link_mbps"], 800000)


class FailedCalls(RecordCase):
    def calls(self, trace: Any = TRACE) -> list[tuple[str, str, str]]:
        return [(item["call"], item["error"], item.get("arguments") or "")
                for item in self.kinds("failed_call", trace)]

    def assert_named(self, case: str, words: str) -> None:
        said = self.record(PROGRAM, case, status=1).stderr
        self.assertIn(words, said)
        self.assertNotIn("passive side", said)
        self.assertIn("First error: " + words, " ".join(self.mt("explain", TRACE).stdout.split()))

    def test_a_qp_that_libmlx5_refuses(self) -> None:
        self.assert_named("deep_qp", "ibv_create_qp(qp_type=RC max_send_wr=1000000 max_recv_wr=7 "
                          "max_send_sge=2 max_recv_sge=3 max_inline_data=0) failed with EINVAL")

    def test_a_failure_before_traffic_is_not_put_forward_when_the_job_ends_badly(self) -> None:
        script = f"'{PROGRAM}' refusals && '{PROGRAMS}/record_direct' exits && exit 3"
        told = self.record("sh", "-c", script, status=3).stderr
        self.assertRegex(told, r"(?m)^mlx5trace: ibv_dealloc_pd.*; the program went on$")

    def test_a_send_that_libmlx5_refuses(self) -> None:
        self.assert_named("wide_send", "ibv_post_send(qp=")
        self.assertIn("more SGEs or inline bytes", self.mt("explain", TRACE).stdout)
        qpn = self.kinds("qp")[0]["number"]
        self.assertEqual(self.calls(), [("ibv_post_send", "ENOMEM",
                                         f"qp={qpn} opcode=2 num_sge=40 send_flags=0x0")])

    def test_a_full_queue_is_no_failure(self) -> None:
        self.record(PROGRAM, "full_queue")
        self.assertEqual(self.calls(), [])

    def test_a_region_that_the_kernel_refuses(self) -> None:
        self.assert_named("unmapped_region",
                          "ibv_reg_mr(length=12288 access=0x1) failed with EFAULT")
        address = self.kinds("failed_call")[0]["addr"]
        self.mt("edit", TRACE, "--scrub", "-o", "scrubbed")
        self.assertEqual(self.calls("scrubbed"), self.calls())
        self.assertNotEqual(self.kinds("failed_call", "scrubbed")[0]["addr"], address)

    def test_each_failure_is_recorded_once_by_either_abi(self) -> None:
        for abi in ("ioctl", "write"):
            self.record(PROGRAM, "refusals", env={"MLX5TRACE_SIM_ABI": abi})
            qpn, cqn = self.kinds("qp")[0]["number"], self.kinds("cq")[0]["number"]
            self.assertEqual(self.calls(), [
                ("ibv_create_qp", "EINVAL", "qp_type=UD max_send_wr=1 max_recv_wr=0 "
                 "max_send_sge=999 max_recv_sge=0 max_inline_data=0"),
                ("ibv_create_srq", "EINVAL", "srq_type=BASIC max_wr=5000000 max_sge=1"),
                ("ibv_create_cq", "EINVAL", "cqe=15 comp_vector=999"),
                ("ibv_modify_qp", "EINVAL",
                 f"qp={qpn} cur_qp_state=INIT qp_state=RTS attr_mask=0x201 timeout=14"),
                ("ibv_destroy_cq", "EBUSY", f"cq={cqn}"),
                ("ibv_dealloc_pd", "EBUSY", "")])
            # The program went on and ended well, so these are no finding.
            self.assertRegex(self.mt("explain", TRACE).stdout, r"(?s)^No error.*ibv_destroy_cq")

    def test_endless_retries_do_not_fill_the_trace(self) -> None:
        self.record(PROGRAM, "endless_retries")
        self.assertEqual(len(self.calls()), 100)

    def test_a_healthy_program_has_none(self) -> None:
        for abi in ("ioctl", "write"):
            said = self.record(PROGRAM, "dc", env={"MLX5TRACE_SIM_ABI": abi}).stderr
            self.assertNotIn("fail", said)
            self.assertEqual(self.calls(), [])
