"""A replay takes the job's path through the hardware, or says where it does not."""

import os
import struct
import unittest
from dataclasses import replace
from pathlib import Path

import debug_log as log
import packets
from replaying import FAKE_CUDA, RELAXED_ORDERING, PathCase

ROCE = {"MLX5TRACE_SIM_LINK": "roce"}


class Paths(PathCase):
    def test_each_mr_keeps_its_ordering(self):
        sources = self.sources(self.again(self.job("relaxed")))
        self.assertEqual({length: mr["access"] & RELAXED_ORDERING
                          for length, mr in sources.items()},
                         {1000: RELAXED_ORDERING, 2000: 0})
        self.assertEqual(self.orderings(self.again("job.mlx5t", "--relaxed-ordering", "off")),
                         {False})

    def test_a_strict_job_stays_strict_and_diff_sees_a_change(self):
        self.assertEqual(self.orderings(self.again(self.job("plain"))), {False})
        self.assertNotIn("mr_relaxed_ordering", self.differences("job.mlx5t", "again.mlx5t"))
        self.assertEqual(self.orderings(self.again("job.mlx5t", "--relaxed-ordering", "on")),
                         {True})
        self.assertRegex(self.differences("job.mlx5t", "again.mlx5t"),
                         "mr_relaxed_ordering BASE off NEW on")

    def test_a_log_is_relaxed_and_the_plan_says_so(self):
        self.assertEqual(self.orderings(self.again(self.write("log", log.writes(3)))), {True})
        self.assertIn("relaxed ordering is on", " ".join(self.result["plan"]["notes"]))

    def test_class_and_label_are_kept_or_overridden(self):
        self.env.update(ROCE)
        names = ("service_level", "traffic_class", "flow_label", "pkey")
        self.assertEqual(self.settings(self.again(self.job("classed")), *names),
                         {(3, 104, 0x12345, 0xffff)})
        self.again("job.mlx5t", "--sl", 0, "--tclass", 160, "--flow-label", 7, "--pkey-index", 0)
        self.assertEqual(self.settings("again.mlx5t", *names), {(0, 160, 7, 0xffff)})
        self.assertRegex(self.differences("job.mlx5t", "again.mlx5t"),
                         "qp_flow_label BASE 0x12345 NEW 0x7")

    def test_a_connection_with_no_label_keeps_the_one_that_linux_gave_it(self):
        self.env.update(ROCE)
        (first,), (second,) = self.settings(self.job("plain"), "peer_qpn")
        product = first * second  # rdma_calc_flow_label()
        self.assertEqual(self.settings(self.again("job.mlx5t"), "flow_label"),
                         {((product ^ product >> 20) & 0xfffff,)})

    def test_datagrams_keep_their_class(self):
        for env, expected in (({}, ("3", "0")), (ROCE, ("6", "104"))):
            self.env.update(env)
            for trace in (self.job("datagrams"), self.again("job.mlx5t")):
                rows = self.rows(trace, "--records", "wqe", "--columns", "stat_rate_sl,tclass")
                self.assertEqual({(row["stat_rate_sl"], row["tclass"]) for row in rows
                                  if row["tclass"]}, {expected})
            self.assertFalse({"qp_service_level", "qp_traffic_class"} &
                             set(self.changed("job.mlx5t", "again.mlx5t")))
        changed = self.changed("job.mlx5t", self.again("job.mlx5t", "--sl", 1, "--tclass", 8))
        self.assertEqual((changed["qp_service_level"], changed["qp_traffic_class"]),
                         (("3", "1"), ("104", "8")))

    def test_a_partition_is_found_in_the_table_or_overridden(self):
        self.assertEqual(self.settings(self.job("second_pkey"), "pkey"), {(0x8002,)})
        self.assertEqual(self.settings(self.again("job.mlx5t"), "pkey"), {(0x8002,)})
        self.assertEqual(self.result["pkeys_missing"], 0)
        self.assertEqual(self.changed("job.mlx5t", self.again("job.mlx5t", "--pkey-index", 0))
                         ["qp_pkey"], ("0x8002", "0xffff"))
        limited = self.replay("job.mlx5t", "--pkey-index", 2, status=1)
        self.assertIn("RETRY_EXC_ERR", limited["error"])

    def test_ece_is_what_the_device_granted(self):
        self.env.update(MLX5TRACE_SIM_FEATURES="ece")
        for trace in (self.job("with_ece"), self.again("job.mlx5t")):
            self.assertEqual(self.settings(trace, "ece"), {(0x30000002,)})
        self.assertEqual(self.result["ece_changed"], 0)
        self.assertEqual(self.changed("job.mlx5t", self.again("job.mlx5t", "--ece", 0))["qp_ece"],
                         ("0x30000002", None))
        self.env.update(MLX5TRACE_SIM_FEATURES="none")
        self.assertEqual(self.replay("job.mlx5t")["ece_changed"], 2)

    def test_a_capture_gives_its_dscp_priority_port_and_partition(self):
        self.env.update(ROCE)
        write = packets.Packet(0, packets.WRITE_ONLY, 0, 64, packets.reth(64), port=0xc123,
                               ecn=26 << 2 | 2)
        frames = []
        for psn in range(3):
            frame = packets.roce(replace(write, psn=psn))
            frames.append((psn, frame[:12] + struct.pack(">HH", 0x8100, 5 << 13) + frame[12:44] +
                           struct.pack(">H", 0x8005) + frame[46:]))
        self.again(self.write("in.pcap", packets.pcap(frames)))
        self.assertEqual(self.settings("again.mlx5t", "service_level", "traffic_class",
                                       "flow_label"), {(5, 104, 0x123)})
        self.assertEqual(self.result["pkeys_missing"], 1)
        self.assertEqual(self.changed("in.pcap", "again.mlx5t"), {"qp_pkey": ("0x8005", "0xffff")})
        plain = self.write("plain.pcap", packets.pcap([(0, packets.roce(replace(write, ecn=2)))]))
        changed = self.changed("in.pcap", plain)
        self.assertEqual((changed["qp_service_level"], changed["qp_traffic_class"]),
                         (("5", "0"), ("104", "0")))

    def test_bad_values_are_refused(self):
        source = self.write("log", log.writes(1))
        for option, value, words in (("--sl", 16, "--sl"), ("--tclass", 256, "--tclass"),
                                     ("--pkey-index", 3, "no P_Key at index 3"),
                                     ("--numa", "near", "nic or off"),
                                     ("--numa", 1023, "no NUMA node 1023")):
            self.assertIn(words, self.mt("replay", source, "--sim", option, value, status=2).stderr)

    def test_what_the_device_lacks_is_in_the_grade(self):
        names = ("mtus_lowered", "depths_lowered", "pkeys_missing", "ece_changed",
                 "out_of_order_dropped", "large_cqes_dropped")
        result = self.replay(self.job("plain"))
        self.assertEqual([result[name] for name in names], [0] * 6)
        result = self.replay(self.job("unequal_mtus"), "--ece", 1, "--out-of-order", "on")
        self.assertEqual([result[name] for name in names], [1, 0, 0, 2, 2, 0])
        deep = "".join(log.wqe(7, i, log.WRITE, log.remote() + log.pointer(8), signaled=False)
                       for i in range(17000))
        self.assertEqual(self.replay(self.write("log", deep))["depths_lowered"], 1)

    def test_cqe_size(self):
        self.job("plain", MLX5_CQE_SIZE="128")
        for args, size in (((), 128), (("--cqe-size", 64), 64)):
            self.assertEqual({cq["entry_bytes"] for cq in
                              self.records(self.again("job.mlx5t", *args), "cq")}, {size})
        self.assertRegex(self.differences("job.mlx5t", "again.mlx5t"), "cqe_bytes BASE 128 NEW 64")

    def test_receives_rotate_through_the_recorded_buffers(self):
        def addresses(*args):
            return [row["addr"] for row in self.rows(self.again("job.mlx5t", *args), "--records",
                                                     "wqe", "--columns", "queue,addr")
                    if row["queue"] != "send"]

        self.job("plain")
        found = addresses()
        self.assertEqual((len(set(found)), found), (8, found[:8] * 3))
        self.assertIn(len(set(addresses("--memory", "64K"))), range(2, 8))
        self.assertIn("fewer buffers", " ".join(self.result["plan"]["notes"]))

    @unittest.skipUnless(Path("/sys/devices/system/node/node0/cpulist").exists(), "no NUMA nodes")
    def test_numa(self):
        source = self.write("log", log.writes(3))
        near = any(Path(f"/sys/devices/system/node/node0/cpu{cpu}").exists()
                   for cpu in os.sched_getaffinity(0))
        result = self.replay(source, "--numa", 0, "--verify")
        self.assertEqual((result["numa_node"], result["threads_on_numa_node"]), (0, near))
        self.assertNotIn("numa_node", self.replay(source))
        self.env.update(MLX5TRACE_SIM_NUMA_NODE="0")
        self.assertNotIn("numa_node", self.replay(source, "--numa", "off"))
        self.again(self.job("plain", MLX5TRACE_SIM_NUMA_NODE="5"))
        self.assertEqual(self.result["numa_node"], 0)
        self.assertEqual(self.changed("job.mlx5t", "again.mlx5t")["numa_nic"], ("5", "0"))
        if near:
            facts = self.json("stats", "again.mlx5t")["environment"]
            self.assertEqual((facts["numa_threads"], facts.get("numa_buffers", "0")), ("0", "0"))

    def test_only_what_was_in_a_gpu_goes_there(self):
        self.env.update(FAKE_CUDA)
        self.env.pop("CUDA_VISIBLE_DEVICES", None)
        for case, expected in (("from_gpu", {1000: 1, 2000: 0}), ("relaxed", {1000: 1, 2000: 1})):
            for way in ("dmabuf", "peermem"):
                self.again(self.job(case), "--cuda", 0, "--cuda-register", way)
                self.assertEqual({length: mr["gpu"] for length, mr in
                                  self.sources("again.mlx5t").items()}, expected)

    def test_gpu_errors_name_bar1_and_data_direct(self):
        self.env.update(FAKE_CUDA, MLX5TRACE_SIM_GPUDIRECT="none")
        self.env.pop("CUDA_VISIBLE_DEVICES", None)
        for length, named in ((4096, False), (120 << 20, True)):
            source = self.write("log", log.writes(1, length=length))
            text = self.mt("replay", source, "--sim", "--cuda", 0, status=2).stderr
            self.assertEqual("BAR1" in text, named, text)
        source = self.write("log", log.writes(1))
        self.assertIn("by Data Direct: the device or libmlx5 does not offer it",
                      self.mt("replay", source, "--sim", "--cuda", 0, "--cuda-register",
                              "data-direct", status=2).stderr)
