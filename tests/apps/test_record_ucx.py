"""Recordings of UCX, which writes its own WQEs, and of Open MPI on it."""

from collections import Counter

from apps import DEVICE, NO_DEVX
from recorded import RUN, RecordedCase, record_as

ROUNDS, SMALL, LARGE = 20, 2000, 200000
# A current UCX looks for an IP route to a RoCE peer, and the namespace has none.
WITHOUT_ROUTES = {"UCX_IB_ROCE_REACHABILITY_MODE": "all", "UCX_WARN_UNUSED_ENV_VARS": "n"}
BY_READS = {"UCX_RNDV_THRESH": "65536", "UCX_RNDV_SCHEME": "get_zcopy"}


class Mpi(RecordedCase):
    """Open MPI loads UCX with dlopen."""

    def exchange(self, transport: str, ranks: int = 2, **env: str) -> None:
        done = self.mpirun("mpi_exchange", ROUNDS, 8, SMALL, LARGE, ranks=ranks,
                           each=record_as("%r"), env={"UCX_TLS": transport, **BY_READS, **env})
        self.assertEqual(done.stdout, "ok\n")
        self.assert_sound()
        rows = [row for row in self.requests("opcode,length,rank,peer_rank,peer_inferred")
                if row["opcode"] not in ("RECV", "NOP")]
        self.assertEqual({row["peer_inferred"] for row in rows}, {"0"})
        # A large message is read by the rank that it is for, except on UD.
        pulled = Counter((int(row["peer_rank"]), int(row["rank"])) for row in rows
                         if row["opcode"] == "RDMA_READ" and int(row["length"]) > SMALL)
        small = Counter((int(row["rank"]), int(row["peer_rank"])) for row in rows
                        if row["opcode"] == "SEND" and SMALL <= int(row["length"]) < SMALL + 64)
        ring = [(rank, (rank + 1) % ranks) for rank in range(ranks)]
        if transport == "ud_x":
            # UD sends again what is not acknowledged in time.
            self.assertTrue(all(small[pair] >= ROUNDS for pair in ring), small)
        else:
            self.assertEqual(small, dict.fromkeys(ring, ROUNDS))
            self.assertEqual(set(pulled), set(ring))
            read = sum(int(row["length"]) for row in rows if row["opcode"] == "RDMA_READ")
            self.assertEqual(read, ranks * ROUNDS * LARGE)

    def test_rc(self):
        self.exchange("rc_x", ranks=3)

    def test_rc_without_devx(self):
        self.exchange("rc_x", **NO_DEVX)

    def test_dc(self):
        self.exchange("dc_x", ranks=3)

    def test_a_shared_dc_initiator_is_replayed_to_each_of_its_targets(self):
        def traffic(trace):
            rows = self.rows(trace, "--records", "request", "--columns",
                             "opcode,length,rank,peer_rank")
            return Counter(tuple(row.values()) for row in rows
                           if row["opcode"] in ("SEND", "RDMA_READ")
                           and int(row["length"]) >= SMALL)

        self.mpirun("mpi_exchange", ROUNDS, 8, SMALL, LARGE, ranks=3, each=record_as("%r"),
                    env={"UCX_TLS": "dc_x", "UCX_DC_MLX5_NUM_DCI": "1", **BY_READS})
        self.assertEqual(len({key[2:] for key in traffic(RUN)}), 6)
        for dc in ("recorded", "off"):
            self.mt("replay", RUN, "--sim", "--per-rank", "--mode", "dependent", "--dc", dc, "-o",
                    f"{dc}/%r.mlx5t")
            self.assertEqual(traffic(dc), traffic(RUN))
            self.mt("diff", "--shape", RUN, dc)

    def test_dc_without_devx(self):
        self.exchange("dc_x", **NO_DEVX)

    def test_ud(self):
        self.exchange("ud_x")

    def test_rc_on_roce(self):
        self.exchange("rc_x", MLX5TRACE_SIM_LINK="roce", **WITHOUT_ROUTES)

    def test_verbs(self):
        self.unpolled = 8
        self.exchange("rc_v")


class Perftest(RecordedCase):
    def run_both(self, *args, **env):
        self.ucx_perftest(*args, "-w", 0, server=record_as("server"), client=record_as("client"),
                          env=env)
        self.assert_sound()

    def count(self, opcode: str, length: int) -> int:
        return sum((row["opcode"], row["length"]) == (opcode, str(length))
                   for row in self.requests("opcode,length"))

    def test_writes_that_go_round_the_ring_have_their_post_times(self):
        self.run_both("-t", "put_bw", "-D", "zcopy", "-s", 777, "-n", 5000, "-x", "rc_mlx5",
                      "-d", f"{DEVICE}:1")
        rows = [row for row in self.requests("opcode,length,first_seen,outcome,latency_ns,wr_id")
                if row["length"] == "777"]
        # It sends one more than it is asked to, as its last.
        self.assertEqual(Counter((row["opcode"], row["first_seen"], row["wr_id"]) for row in rows),
                         {("RDMA_WRITE", "0", ""): 5001})
        self.assertTrue(all(row["latency_ns"] for row in rows if row["outcome"] == "completed"))
        self.assertEqual({row["first_seen"] for row in self.rows(RUN, "-c", "first_seen")}, {"1"})

    def send_round_the_srq(self, transport: str) -> None:
        self.run_both("-t", "tag_bw", "-s", 100, "-n", 3000, UCX_TLS=transport,
                      UCX_RC_RX_QUEUE_LEN="256", UCX_DC_RX_QUEUE_LEN="256")
        # The tag takes 8 bytes, and the transport's header 2.
        self.assertEqual((self.count("SEND", 110), self.count("RECV", 110)), (3000, 3000))

    def test_messages_that_go_round_a_cyclic_srq(self):
        self.send_round_the_srq("rc_x")

    def test_messages_that_go_round_a_linked_srq(self):
        self.send_round_the_srq("dc_x")

    def test_remote_writes(self):
        self.run_both("-t", "ucp_put_bw", "-s", 3000, "-n", 300, UCX_TLS="rc_x")
        self.assertGreaterEqual(self.count("RDMA_WRITE", 3000), 300)

    def test_atomics(self):
        self.run_both("-t", "fadd", "-s", 8, "-n", 200, "-x", "rc_mlx5", "-d", f"{DEVICE}:1")
        self.assertGreaterEqual(self.count("ATOMIC_FA", 8), 200)

    def test_two_runs_have_the_same_shape(self):
        for name in ("base", "new"):
            self.ucx_perftest("-t", "put_bw", "-D", "short", "-s", 32, "-n", 1000, "-w", 0, "-x",
                              "rc_mlx5", "-d", f"{DEVICE}:1", client=record_as(name))
        self.mt("diff", "--shape", f"{RUN}/base.mlx5t", f"{RUN}/new.mlx5t")


class CurrentMpi(Mpi):
    current_ucx = True


class CurrentPerftest(Perftest):
    current_ucx = True
