"""Unmodified programs recorded on a real kernel: its ioctls, rdma_cm and another provider."""

from collections import Counter

from guest import GuestCase
from traffic import CLIENT, SERVER, perftest, pingpong, rping, scenario, sends


class RecordTest(GuestCase):
    def requests(self, trace):
        return self.rows(trace, "--records", "request", "--strict")

    def received(self, trace):
        return Counter(int(row["length"]) for row in self.requests(trace)
                       if row["opcode"] == "RECV" and row["status"] == "SUCCESS")

    def check_client(self, expected):
        rows = self.requests("client.mlx5t")
        self.assertEqual(sends(rows), expected)
        self.assertEqual({row["status"] for row in rows if row["opcode"] != "RECV"}, {"SUCCESS"})

    def test_send_bw(self):
        self.guest(perftest("ib_send_bw", "-n", 300, "-s", 2000, "-t", 16, "-Q", 4))
        self.check_client({("SEND", 2000): 300})
        self.assertEqual(self.received("server.mlx5t"), {2000: 300})
        self.assertEqual(len(self.rows("client.mlx5t")), 300 // 4)

    def test_write_bw_in_batches_on_several_qps(self):
        self.guest(perftest("ib_write_bw", "-n", 120, "-s", 100, "-q", 3, "-l", 4, "-t", 32))
        self.check_client({("RDMA_WRITE", 100): 360})
        per_qp = Counter(row["qpn"] for row in self.requests("client.mlx5t"))
        self.assertEqual(list(per_qp.values()), [120] * 3)

    def test_read_bw(self):
        self.guest(perftest("ib_read_bw", "-n", 50, "-s", 5000, "--use_old_post_send"))
        self.check_client({("RDMA_READ", 5000): 50})

    def test_pingpong_on_a_shared_receive_queue_with_events(self):
        self.guest(pingpong("ibv_srq_pingpong", "-n", 40, "-s", 700, "-q", 1, "-e"))
        self.assertEqual(self.received("client.mlx5t"), {700: 40})

    def test_pingpong_through_the_newer_post_calls(self):
        self.guest(pingpong("ibv_rc_pingpong", "-n", 30, "-s", 1500, "-N", "-e"))
        self.check_client({("SEND", 1500): 30})
        self.assertEqual(self.received("server.mlx5t"), {1500: 30})

    def test_rping(self):
        self.guest(rping(5, 100))
        self.check_client({("SEND", 16): 10})
        self.assertEqual(sends(self.requests("server.mlx5t")),
                         {("SEND", 16): 10, ("RDMA_READ", 100): 5, ("RDMA_WRITE", 100): 5})
        self.assertEqual(self.received("client.mlx5t"), {16: 10})
        client, server = ([item for item in self.objects(trace) if item["kind"] == "qp"][-1]
                          for trace in ("client.mlx5t", "server.mlx5t"))
        self.assertEqual((client["peer_qpn"], server["peer_qpn"]),
                         (server["number"], client["number"]))
        for qp, peer in ((client, SERVER), (server, CLIENT)):
            self.assertEqual(qp["peer_gid"][-8:], bytes(map(int, peer.split("."))).hex())

    def test_extended_posts_and_polls(self):
        self.guest(scenario("extended"))
        self.assertEqual([(row["length"], row["wr_id"], row["outcome"], row["source"])
                          for row in self.requests("run.mlx5t")],
                         [("1", "1", "covered", "verbs"), ("2", "2", "covered", "verbs"),
                          ("3", "3", "completed", "verbs")])

    def test_devices_and_asynchronous_events(self):
        self.guest(scenario("drained"))
        objects = self.objects("run.mlx5t")
        self.assertEqual({(item["device"], item["provider"], item["mtu_bytes"])
                          for item in objects if item["kind"] == "device"},
                         {("rxe0", "rxe", 1024), ("rxe1", "rxe", 1024)})
        self.assertEqual([(item["device"], item["type"]) for item in objects
                          if item["kind"] == "async_event"], [("rxe1", "SQ_DRAINED")])

    def test_a_failed_request_is_named(self):
        self.guest(scenario("wrong_key"))
        self.assertEqual([(row["length"], row["status"]) for row in self.requests("run.mlx5t")],
                         [("512", "SUCCESS"), ("444", "REM_ACCESS_ERR")])
