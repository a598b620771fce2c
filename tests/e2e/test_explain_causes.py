"""Which causes explain offers, and in what order."""

from harness import PROGRAMS, REFERENCE, Case, needs_reference, read_tsv
from logs import lines

REPORTS = REFERENCE / "reports"
IOMMU_FAULT = "[ 8.3] mlx5_core 0000:c1:00.0: AMD-Vi: Event logged [IO_PAGE_FAULT domain=0x002f]"
ACCESS_EVENT = ("n1:7:9 [0] NCCL WARN NET/IB : mlx5_0:1 Got async event : local access violation "
                "work queue error")


def nccl(status, vendor, more="", host="n1"):
    return (f"{host}:7:8 [0] NCCL WARN NET/IB: Got completion from peer 192.0.2.9<5> with "
            f"status={status} opcode=0 len=0 vendor err {vendor} {more}")


def ucx(syndrome, opcode, length=4096, link="IB"):
    return [f"[n1:7:0:7] ib_mlx5_log.c:139  Oops on mlx5_0:1/{link} (synd {syndrome} vend 0x1)",
            f"[n1:7:0:7] ib_mlx5_log.c:139  RC QP 0x1ca wqe[6]: {opcode} s-- [rqpn 0x20 rlid 93] "
            f"[va 0x1000 len {length} lkey 0x41]"]


def causes_of(result):
    return (result["errors"][0] if result["error_count"] else result)["likely_causes"]


class Causes(Case):
    def explain(self, *log):
        return self.json("explain", self.write("log", lines(log)))

    def causes(self, *log):
        return " ".join(causes_of(self.explain(*log)))

    def test_the_operation_and_its_length_rule_causes_out(self):
        self.assertIn("receive", self.causes(*ucx("0x14", "SEND")))
        self.assertNotIn("receive", self.causes(*ucx("0x14", "RDMA_READ")))
        self.assertIn("MTUs", self.causes(*ucx("0x12", "SEND")))
        self.assertNotIn("MTUs", self.causes(*ucx("0x12", "SEND", 64)))

    def test_the_link_layer_rules_causes_out(self):
        on_ib, on_roce = (self.causes(*ucx("0x15", "SEND", link=link)) for link in ("IB", "RoCE"))
        self.assertEqual(("P_Key" in on_ib, "GID index" in on_ib), (True, False))
        self.assertEqual(("P_Key" in on_roce, "GID index" in on_roce), (False, True))

    def test_an_iommu_fault_in_another_file_goes_first(self):
        job = self.write("job", nccl(4, 82) + "\n")
        self.assertIn("stale", causes_of(self.json("explain", job))[0])
        result = self.json("explain", job, self.write("dmesg", IOMMU_FAULT + "\n"))
        self.assertIn("IOMMU", causes_of(result)[0])
        self.assertIn("IO_PAGE_FAULT", " ".join(result["errors"][0]["facts"]))

    def test_gids_pair_the_ends_and_show_the_subnets(self):
        gids = "localGid ::ffff:{} remoteGids::ffff:{} hca mlx5_{}".format
        [error] = self.explain(
            nccl(12, 129, gids("203.0.113.2", "198.51.100.4", 1)),
            nccl(12, 129, gids("198.51.100.4", "203.0.113.2", 0), "n2"))["errors"]
        self.assertEqual((error["peer_host"], error["peer_device"]), ("n2", "mlx5_0"))
        self.assertIn("different subnets", " ".join(error["facts"]))
        self.assertIn("different rails", error["likely_causes"][0])
        self.assertIn("NCCL_CROSS_NIC=0", error["next"][0])
        self.assertNotIn("peer died", " ".join(error["likely_causes"]))
        self.assertNotIn("different rails",
                         self.causes(nccl(12, 129, gids("192.0.2.1", "192.0.2.2", 1))))

    def test_link_local_gids(self):
        [error] = self.explain(nccl(12, 129, "localGid fe80::1 remoteGidsfe80::2"))["errors"]
        self.assertIn("both are link-local", " ".join(error["facts"]))
        self.assertIn("link-local", error["likely_causes"][0])
        self.assertIn("NCCL_IB_GID_INDEX", error["next"][0])

    def test_checks_are_in_the_terms_of_the_printer(self):
        [error] = self.explain(*ucx("0x15", "SEND", link="RoCE"))["errors"]
        self.assertIn("UCX_IB_GID_INDEX", " ".join(error["next"]))
        self.assertNotIn("NCCL", " ".join(error["next"]))
        self.assertIn("QP 0x20 at LID 93", error["look_at_text"])

    def test_an_event_before_flushes_is_the_first_error(self):
        result = self.explain(ACCESS_EVENT, nccl(5, 249))
        self.assertEqual(result["verdict"], "failed")
        self.assertRegex(result["headline"], "^First error: IBV_EVENT_QP_ACCESS_ERR.*line 1")
        self.assertIn("192.0.2.9", result["look_at_text"])
        self.assertIn("MTUs", result["likely_causes"][0])

    def test_a_calls_errno_chooses_its_causes(self):
        for line, check in [("ibv_reg_mr failed: Cannot allocate memory", "ulimit -l"),
                            ("ibv_reg_mr failed: Bad address", "peermem"),
                            ("Failed to modify QP to RTR: Connection timed out", "ping"),
                            ("Failed to modify QP to RTR: Invalid argument", "show_gids"),
                            ("Failed to modify QP to RTS: Invalid argument", "man ibv_modify_qp"),
                            ("ibv_create_qp failed: Invalid argument", "max_qp_wr")]:
            result = self.explain(line)
            self.assertEqual(result["verdict"], "failed")
            self.assertIn(check, result["next"][0], line)

    def test_no_mlx5_meaning_for_another_vendor(self):
        for log in ([nccl(4, 81, "hca bnxt_re0")],
                    ["n1:7:8 [0] NCCL INFO NET/IB : Using [0]irdma0:1/RoCE", nccl(4, 81)]):
            text = self.mt("explain", self.write("log", lines(log))).stdout
            self.assertIn("not an mlx5 device", text)
            self.assertNotRegex(text, "another report|on mlx5 is|MLX5_DEBUG_FILE|is published")

    def test_flushes_are_counted_behind_their_qps_error(self):
        result = self.explain("CQE error, status=2, qp_num=0x2c91", "WR_FLUSH_ERR, qp_num=0x2c91")
        self.assertEqual([error["flushes"] for error in result["errors"]], [1])


class Recorded(Case):
    def explain(self, program, case):
        self.mt("record", "--sim", "-o", "trace", "--", PROGRAMS / program, case, status=None)
        return self.json("explain", "trace")

    def test_mtus_that_differ_are_a_fact(self):
        error = self.explain("sim_faults", "different_mtus")["errors"][0]
        self.assertRegex(" ".join(error["facts"]),
                         "path MTU is (4096, but the peer's is 1024|1024, but the peer's is 4096)")
        self.assertIn("same path_mtu", error["next"][0])

    def test_a_call_that_ends_the_program_is_the_error(self):
        result = self.explain("nic_behaviour", "deep_qp")
        self.assertRegex(result["headline"], "^First error: ibv_create_qp.*EINVAL")
        self.assertIn("larger than the device allows", result["likely_causes"][0])

    def test_probes_are_no_error(self):
        result = self.explain("nic_behaviour", "refusals")
        self.assertEqual((result["verdict"], {call["fatal"] for call in result["failed_calls"]}),
                         ("no_error", {False}))


@needs_reference
class Reports(Case):
    REAL_CAUSES = {
        "01": "rails", "03": "IOMMU", "04": "MTUs", "13": "rails", "14": "locked memory",
        "15": "REMOTE_WRITE", "17": "MTUs", "18": "MTUs", "21": "IOMMU", "25": "SGEs",
        "28": "MTUs", "33": "memory keys", "38": "link-local", "39": "P_Key", "41": "PSN",
    }

    def test_fields_and_real_causes(self):
        for case in read_tsv(REPORTS / "cases.tsv"):
            if case["other_facts"] == "0 packets":
                continue
            with self.subTest(case["file"]):
                result = self.json("explain", REPORTS / case["file"])
                self.assertIn(self.REAL_CAUSES.get(case["file"][:2], ""),
                              " ".join(causes_of(result)[:3]))
                for key in "status", "vendor_syndrome", "qpn":
                    column = key.split("_")[0]
                    if case["status"] and case[column]:
                        self.assertEqual(result["errors"][0][key], case[column])
