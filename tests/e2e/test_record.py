"""What a recording holds, against the programs' own word and the device's."""

import itertools
import os
import shutil
import socket
import time
from collections import Counter

from harness import BUILD, PROGRAMS
from perftest import run_pair
from recording import STEPS, TRACE, TRAFFIC, RecordCase, numbers, recorder, words

HAZARDS = PROGRAMS / "record_hazards"


class Entries(RecordCase):
    def assert_witnessed(self) -> None:
        witness = [line.split()[1:] for line in (self.tmp / "witness").read_text().splitlines()]
        (self.tmp / "witness").unlink()
        cqes = self.rows(TRACE, "--columns", "cqn,raw")
        self.assertEqual(sorted((row["cqn"], row["raw"]) for row in cqes),
                         sorted((queue, raw) for kind, queue, _, raw in witness if kind == "cqe"))
        wqes = self.rows(TRACE, "--records", "wqe", "--columns", "queue,wqe_index,raw")
        self.assertEqual([row["raw"] for row in wqes if row["queue"] == "send"],
                         [raw for kind, _, _, raw in witness if kind == "send"])
        receives = [row for row in wqes if row["queue"] == "recv"]
        consumed = [line for line in witness if line[0] in ("recv", "srq")]
        self.assertEqual(len(receives), len(consumed))
        for row, (kind, _, index, raw) in zip(receives, consumed):
            link = 32 if kind == "srq" else 0  # the library may relink a slot that is posted
            self.assertEqual(row["wqe_index"], index)
            self.assertIn(row["raw"][link:], raw)

    def test_the_bytes_are_those_that_the_device_read_and_wrote(self) -> None:
        variants = [(case, {}) for case in ("classic", "extended", "srq", "datagrams", "refused",
                                            "reset")]
        variants += itertools.product(("extended", "srq"), (
            {"MLX5TRACE_SIM_ABI": "write"}, {"MLX5_CQE_SIZE": "128"}))
        variants += [("classic", {"MLX5_SINGLE_THREADED": "1", "MLX5_QP_SIGNATURE": "1"})]
        for case, env in variants:
            with self.subTest(case=case, env=env):
                done = self.record(TRAFFIC, case, options=("--keep-payload",),
                                   env={"MLX5TRACE_SIM_WITNESS": "witness", **env})
                self.assert_as_told(done.stdout, "device")
                self.assert_witnessed()

    def test_verbs_level_records_say_the_same_and_are_marked(self) -> None:
        for case in ("classic", "extended", "srq", "datagrams", "refused"):
            with self.subTest(case):
                done = self.record(TRAFFIC, case, options=("--source", "verbs"))
                self.assert_as_told(done.stdout, "verbs")
                self.assertIn("from verbs calls", done.stderr)

    def test_payload_is_zeroed_unless_it_is_asked_for(self) -> None:
        for options, expected in (((), False), (("--keep-payload",), True)):
            self.record(TRAFFIC, "classic", options=options)
            raw = "".join(self.column("wqe", "raw") + self.column("cqe", "raw"))
            self.assertEqual("39" * 16 in raw, expected)  # request 57 is an inline send

    def test_perftest_gives_the_counts_of_its_arguments(self) -> None:
        for program, arguments, opcode, posts, cqes in (
                ("ib_write_bw", ("-n", 70000, "-Q", 100), "RDMA_WRITE", 70000, 700),
                ("ib_send_bw", ("-n", 2000, "-Q", 1, "-l", 4, "--use-srq"), "SEND", 2000, 2000)):
            with self.subTest(program):
                run_pair(self, program, "-s", 64, "-N", *arguments,
                         server=recorder("--force", output="server"), client=recorder("--force"))
                self.assertEqual(Counter(self.column("request", "opcode,length,status")),
                                 {f"{opcode},64,SUCCESS": posts})
                self.assertEqual(len(self.column("cqe", "qpn")), cqes)
                self.assertEqual(len(self.column("cqe", "qpn", "server")),
                                 posts if opcode == "SEND" else 0)

    def test_pingpong_gives_the_counts_of_its_arguments(self) -> None:
        for program, arguments in (("ibv_rc_pingpong", ("-t", "-N")),
                                   ("ibv_uc_pingpong", ("-e",)), ("ibv_ud_pingpong", ("-e",))):
            with self.subTest(program):
                run_pair(self, program, "-n", 50, "-s", 512, *arguments, client=recorder("--force"))
                self.assertEqual(Counter(self.column("cqe", "opcode")),
                                 {"REQ": 50, "RESP_SEND": 50})
                self.assertEqual(Counter(row["qp_type"] for row in self.wqes()),
                                 {program[4:6].upper(): 50})

    def test_a_million_requests_at_full_speed_lose_none(self) -> None:
        done = self.record(STEPS, "burst", 1000000)
        self.assertIn("recorded 2,000,000 entries", done.stderr)
        self.assertEqual(self.kinds("loss"), [])

    def test_empty_polls_are_counted_even_after_a_kill(self) -> None:
        self.record(STEPS, "write", 1, "idle", 12345, "raise", 9, status=137)
        self.assertIn(12345, [cq["empty_polls"] for cq in self.kinds("cq")])


class Objects(RecordCase):
    def test_objects_are_as_the_library_described_them(self) -> None:
        for abi in ("ioctl", "write"):
            with self.subTest(abi):
                told = self.record(HAZARDS, "objects", env={"MLX5TRACE_SIM_ABI": abi}).stdout
                self.check_objects(*(line[1:] for line in words(told)))

    def check_objects(self, mr: list[str], qp: list[str]) -> None:
        created, destroyed = self.kinds("mr")[:2]
        self.assertEqual([created[key] for key in ("addr", "lkey", "rkey", "length", "access")],
                         [*mr, 12288, 1])
        self.assertEqual((created["event"], destroyed["event"], destroyed["lkey"]),
                         ("create", "destroy", mr[1]))
        self.assertEqual(created["tid"], created["pid"])
        self.assertIn(created["cpu"], os.sched_getaffinity(0))
        binary = next(item for item in self.kinds("module") if item["path"] == str(HAZARDS))
        self.assertTrue(int(binary["start"], 0) <= int(created["frames"].split()[0], 0)
                        < int(binary["end"], 0))
        life = [item for item in self.kinds("qp") if item["number"] == qp[0]]
        self.assertEqual([item["state"] for item in life], ["RESET", "INIT", "RTR", "RTS", "RTS"])
        self.assertEqual([str(life[-1][key]) for key in (
            "peer_qpn", "max_send_wr", "max_inline_bytes", "timeout", "mtu_bytes")], qp[1:])
        self.assertEqual([(event["type"], event["number"]) for event in self.kinds("async_event")],
                         [("QP_ACCESS_ERR", qp[1])])

    def test_the_setting_is_recorded_and_secrets_are_not(self) -> None:
        self.record(STEPS, "write", 1, "nap", 30, "write", 1, options=("--gbps", 25),
                    env={"NCCL_IB_TC": "106", "NCCL_API_TOKEN": "hush", "HOME_TOWN": "hush"})
        self.assertNotIn("hush", str(self.objects(TRACE)))
        info = {item["name"]: item["value"] for item in self.kinds("info")}
        self.assertEqual((info["NCCL_IB_TC"], info["MLX5TRACE_SIM_GBPS"], info["kernel"]),
                         ("106", "25", os.uname().release))
        self.assertRegex(info["libmlx5"] + info["libibverbs"], r"libmlx5.so.1.\d.*verbs.so.1.\d")
        device, = self.kinds("device")
        self.assertEqual([device[key] for key in ("host", "device", "clock_khz", "simulated")],
                         [socket.gethostname(), "mlx5_sim0", 1000000, 1])
        start, end = self.kinds("process")
        self.assertEqual(start["command"], f"{STEPS} write 1 nap 30 write 1")
        self.assertEqual((end["ending"], end["code"]), ("exited", 0))
        self.assertGreaterEqual(len(self.kinds("clock")), 2)
        self.assertEqual((self.tmp / TRACE).stat().st_mode & 0o777, 0o600)

    def test_counters_are_read_before_and_after(self) -> None:
        sysfs = self.mt("sim", "--", "printenv", "SYSFS_PATH").stdout.strip()
        port = shutil.copytree(sysfs, self.tmp / "sys") / "class/infiniband/mlx5_sim0/ports/1"
        counters = [port / "counters/port_xmit_data", port / "hw_counters/out_of_buffer"]
        for path in counters:
            path.parent.mkdir(exist_ok=True)
            path.write_text("5\n")
        process = self.start("write", 1, "wait", "raise", 9,
                             env={"STEPS_SYSFS_PATH": str(self.tmp / "sys")})
        for path in counters:
            path.write_text("8\n")
        process.communicate("\n")
        for path in counters:
            self.assertEqual([item["value"] for item in self.kinds("info")
                              if item["name"] == path.name], ["5", "8"])

    def test_a_dma_buf_region_is_marked(self) -> None:
        self.record(PROGRAMS / "sim_gpu", "dmabuf",
                    env={"LD_LIBRARY_PATH": str(BUILD / "tests/fake_cuda")})
        self.assertIn(1, [mr["dmabuf"] for mr in self.kinds("mr")])
        self.mt("audit", TRACE)

    def test_host_times_are_in_step_with_the_wall_clock(self) -> None:
        before = time.monotonic_ns()
        self.record(STEPS, "write", 1, "nap", 50, "write", 1)
        first, second = numbers(self.wqes(), "host_ns")
        self.assertTrue(50e6 <= second - first <= time.monotonic_ns() - before)


class Hazards(RecordCase):
    def test_two_threads_on_one_qp_and_two_on_its_cq(self) -> None:
        self.record(HAZARDS, "shared")
        self.assert_complete(10000)
        wqes = self.wqes()
        self.assertEqual(numbers(wqes, "wqe_index"), list(range(10000)))
        self.assertEqual(len({(row["tid"], int(row["wr_id"], 0) // 5000) for row in wqes}), 2)

    def test_a_wqe_precedes_the_cqe_that_was_polled_during_its_post(self) -> None:
        self.record(HAZARDS, "overtaken")
        self.assert_complete(1)

    def test_two_threads_that_poll_one_cq_in_different_ways(self) -> None:
        self.record(HAZARDS, "both_polls")
        self.assert_complete(3)
        self.assertEqual(self.column("cqe", "source"), 3 * ["device"])

    def test_threads_that_come_and_go(self) -> None:
        self.record(HAZARDS, "crowd")
        self.assert_complete(200)
        self.assertEqual(len({row["tid"] for row in self.wqes()}), 200)

    def test_entries_that_a_resize_or_a_purge_has_moved(self) -> None:
        self.record(HAZARDS, "moved")
        cqes = [row for row in self.rows(TRACE) if row["opcode"] == "REQ"]
        self.assertEqual(numbers(cqes), list(range(36)))
        self.assertEqual(numbers(cqes, "wqe_counter"), list(range(36)))
        self.assertEqual(self.kinds("loss"), [])

    def test_a_resize_under_a_polling_thread(self) -> None:
        self.record(HAZARDS, "resized_in_use")
        self.assert_complete(5000)
        self.assertEqual(self.kinds("loss"), [])

    def test_verbs_bound_by_dlvsym_and_closed_again(self) -> None:
        self.record(PROGRAMS / "record_dlopen")
        self.assertEqual(numbers(self.wqes("recv")), 2 * list(range(10)))
        self.assertEqual(self.column("request", "status"), 20 * ["WR_FLUSH_ERR"])

    def test_a_queue_that_fails_the_self_check_falls_back(self) -> None:
        done = self.record(HAZARDS, "mismatch")
        self.assertIn("failed the self-check", done.stderr)
        self.assertEqual(self.column("wqe", "source"), 5 * ["device"] + 5 * ["verbs"])
        self.assertEqual(self.column("cqe", "source"), 7 * ["device"] + 3 * ["verbs"])
        self.assertEqual(self.column("request", "outcome"), 10 * ["completed"])

    def assert_not_seen(self, qpn: str, errors: str) -> None:
        self.assertIn(f"QP {qpn} was not seen", errors)
        self.assertEqual([loss["number"] for loss in self.kinds("loss")], [qpn])

    def test_a_queue_that_is_driven_directly_is_reported(self) -> None:
        for case in ("direct", "direct_until_exit"):
            with self.subTest(case):
                done = self.record(HAZARDS, case)
                self.assert_not_seen(done.stdout.split()[0], done.stderr)
                self.assertEqual([(row["opcode"], row["length"]) for row in self.wqes()],
                                 [("RDMA_WRITE", "1")])

    def test_posts_that_get_past_the_wrappers_are_reported(self) -> None:
        for source in ("rings", "verbs"):
            with self.subTest(source):
                done = self.record(HAZARDS, "bypassed", options=("--source", source))
                self.assert_not_seen(done.stdout.split()[0], done.stderr)

    def test_it_is_reported_even_if_the_program_is_killed(self) -> None:
        process = self.spawn(*recorder(), HAZARDS, "direct_until_killed")
        qpn = process.stdout.readline().strip()
        self.eventually(lambda: "not seen" in self.mt(
            "decode", TRACE, "--records", "object", status=None).stdout)
        process.terminate()
        self.assert_not_seen(qpn, self.finish(process, 143).stderr)
