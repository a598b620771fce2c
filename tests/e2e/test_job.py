"""A job of several ranks: peers, the filters by rank, host and NIC, and what a CQE covers."""

import debug_log as log
from harness import MLX5TRACE, PROGRAMS, parse_csv
from perftest import run_pair
from recording import TRACE, RecordCase, words

PEERS = PROGRAMS / "peers"


class Peers(RecordCase):
    def requests(self, source, columns, *more):
        return self.rows(source, "--records", "request", "--columns", columns, *more)

    def assert_peers_as_told(self, case):
        told = words(self.record(PEERS, case).stdout)
        rows = self.requests(TRACE, "wr_id,opcode,qpn,peer_qpn,peer_pid,pid,peer_inferred")
        self.assertEqual([[row["wr_id"], row["qpn"], row["peer_qpn"]]
                          for row in rows if row["opcode"] == "SEND"], told)
        self.assertEqual([[row["wr_id"], row["peer_qpn"], row["qpn"]]
                          for row in rows if row["opcode"] == "RECV"], told)
        self.assertEqual({(row["peer_pid"], row["peer_inferred"]) for row in rows},
                         {(rows[0]["pid"], "0")})
        return told

    def test_a_reconnected_qp_has_the_peer_of_the_time(self):
        told = self.assert_peers_as_told("reconnect")
        plan = self.json("replay", TRACE, "--dry-run")["plan"]
        self.assertEqual(plan["requests"], len(told))

    def test_each_datagram_has_a_peer_of_its_own(self):
        self.assert_peers_as_told("datagrams")

    def test_the_peers_in_logs_are_inferred_and_marked(self):
        sizes = {0x101: [64, 128, 256], 0x102: [1000, 2000]}
        sends = "".join(log.wqe(qpn, i, log.SEND, log.pointer(size)) + log.cqe(qpn, i, 0, log.SEND)
                        for qpn, sent in sizes.items() for i, size in enumerate(sent))
        receives = "".join(log.cqe(qpn + 0x100, i, log.RESP_SEND, byte_cnt=size, cqn=0x41)
                           for qpn, sent in sizes.items() for i, size in enumerate(sent))
        with self.write("sends.log", sends).open() as pipe:
            text = self.mt("decode", "-", self.write("receives.log", receives), "-r", "request",
                           "-c", "qpn,peer_qpn,peer_inferred", stdin=pipe).stdout
        self.assertEqual({tuple(row.values()) for row in parse_csv(text)},
                         {("0x101", "0x201", "1"), ("0x201", "0x101", "1"),
                          ("0x102", "0x202", "1"), ("0x202", "0x102", "1")})
        # One rank of a ring logs the same: it receives on one QP what it sends on another.
        one_rank = self.write("one.log", sends + receives)
        self.assertEqual({row["peer_qpn"] for row in self.requests(one_rank, "qpn,peer_qpn")}, {""})

    def test_all_columns_of_a_pipe_need_no_scratch_file(self):
        with self.write("writes.log", log.writes(3)).open() as pipe:
            text = self.mt("decode", "-", "-r", "request", "-c", "all", stdin=pipe,
                           env={"TMPDIR": "/nonexistent"}).stdout
        self.assertEqual(len(parse_csv(text)), 3)

    def test_qps_with_equal_traffic_are_not_named_as_each_others_peers(self):
        text = "".join(log.wqe(qpn, 0, log.SEND, log.pointer(64)) + log.cqe(qpn, 0, 0, log.SEND) +
                       log.cqe(qpn + 0x100, 0, log.RESP_SEND, byte_cnt=64, cqn=0x41)
                       for qpn in (0x101, 0x102))
        source = self.write("equal.log", text)
        self.assertEqual({row["peer_qpn"] for row in self.requests(source, "qpn,peer_qpn")}, {""})
        self.assertEqual(self.json("replay", source, "--dry-run")["plan"]["requests"], 2)


class Ranks(RecordCase):
    def setUp(self):
        super().setUp()
        ends = [("env", f"OMPI_COMM_WORLD_RANK={rank}", MLX5TRACE, "record", "--sim", "-o",
                 "run/r%r.mlx5t", "--") for rank in (3, 7)]
        run_pair(self, "ib_send_bw", "-n", 50, "-s", 256, server=ends[0], client=ends[1])
        self.host = self.rows("run")[0]["host"]

    def test_a_filtered_rank_still_knows_its_peer(self):
        rows = self.rows("run", "-r", "request", "-c", "opcode,rank,peer_rank,peer_host",
                         "--rank", 7)
        self.assertEqual([tuple(row.values()) for row in rows],
                         [("SEND", "7", "3", self.host)] * 50)
        alone = self.rows("run/r7.mlx5t", "-r", "request", "-c", "peer_qpn,peer_rank")
        self.assertEqual(alone[0], {"peer_qpn": self.rows("run/r3.mlx5t")[0]["qpn"],
                                    "peer_rank": ""})

    def test_each_filter_selects_what_it_names(self):
        for option, value, sent, received in (
                ("--rank", "3", False, True), ("--rank", "0-4,7", True, True),
                ("--host", self.host.split(".")[0].upper(), True, True),
                ("--nic", "mlx5_0,mlx5_sim*", True, True)):
            with self.subTest(value):
                stats = self.json("stats", "run", option, value)
                self.assertEqual((bool(stats["sent"]), bool(stats["received"])), (sent, received))

    def test_every_reader_refuses_a_filter_that_names_nothing(self):
        for command in (("decode",), ("stats",), ("explain",), ("audit",), ("diff", "run"),
                        ("report", "-o", "x"), ("edit", "-o", "x"), ("import", "-o", "x"),
                        ("replay", "--dry-run")):
            for option, value in (("--rank", 4), ("--host", "elsewhere"), ("--nic", "mlx5_9")):
                with self.subTest((command, option)):
                    self.assertIn("nothing in the input is of that",
                                  self.mt(*command, "run", option, value, status=2).stderr)
        for value in ("", "x", "3-1", "-1", "1,"):
            self.assertIn("expected ranks", self.mt("stats", "run", "--rank", value,
                                                    status=2).stderr)

    def test_edit_takes_one_rank_out_of_a_job_whole(self):
        self.mt("edit", "run", "--rank", 7, "-o", "seven.mlx5t")
        self.assertEqual({item["rank"] for item in self.objects("seven.mlx5t")}, {7})
        self.assertEqual(self.kinds("loss", "seven.mlx5t"), [])
        self.assertEqual(self.column("wqe", "raw", "seven.mlx5t"),
                         self.column("wqe", "raw", "run/r7.mlx5t"))


class CoveredRuns(RecordCase):
    def test_unsignaled_data_has_the_time_and_the_empty_write_has_none(self):
        self.record(PEERS, "bulk_then_empty", options=("--gbps", 2))
        rows = self.rows(TRACE, "-r", "request", "--opcode", "RDMA_WRITE", "-c",
                         "latency_ns,covered_requests,covered_bytes,service_ns")
        self.assertEqual({(row["latency_ns"], row["covered_requests"], row["covered_bytes"])
                          for row in rows}, {("", "2", "524288")})
        # The link takes 4 ns for a byte. A descheduled program can only make a run longer.
        self.assertAlmostEqual(min(int(row["service_ns"]) for row in rows) / (524288 * 4), 1,
                               delta=0.2)
        data, empty = self.json("stats", TRACE)["sizes"][:2]
        self.assertEqual((data["serviced"], data["post_to_nic"]), (20, None))
        self.assertEqual((empty["covering"], empty["mean_service_ns"]), (20, 0))
        text = self.mt("stats", TRACE).stdout
        self.assertRegex(text, r"sent +RDMA_WRITE +512 KiB .* ms\n")
        self.assertNotRegex(text, r"sent +RDMA_WRITE_IMM .* [\d.]+ ms +[\d.]+ ms +.*\n")

    def test_a_rate_counts_the_unsignaled_requests_after_the_last_completion(self):
        self.record(PEERS, "one_signal")
        posts = [int(text) for text in self.column("request", "post_ns")]
        self.assertAlmostEqual(self.json("stats", TRACE)["sent"]["requests_per_s"] *
                               (posts[-1] - posts[0]) / 1e9, 50, delta=0.1)
