"""UCX and Open MPI, unmodified, on the software device."""

from collections import Counter
from typing import Iterator

from apps import APPS, DEVICE, AppCase
from perftest import SIM

TRANSPORTS = {"rc_v": "rc_verbs", "rc_x": "rc_mlx5", "ud_x": "ud_mlx5", "dc_x": "dc_mlx5"}
# From mlx5dv.h.
RDMA_WRITE, SEND, RDMA_READ, MASKED_CS, MASKED_FA = 0x08, 0x0a, 0x10, 0x14, 0x15


class SystemUcx(AppCase):
    def each(self, *transports: str, devx: str = "yn") -> Iterator[dict[str, str]]:
        """The variables for each transport, with DEVX demanded and with DEVX forbidden."""
        for transport in transports or TRANSPORTS:
            for use in devx:
                (self.tmp / "witness").unlink(missing_ok=True)
                yield {"UCX_TLS": transport, "UCX_IB_MLX5_DEVX": use,
                       "MLX5TRACE_SIM_WITNESS": "witness"}

    def witnessed(self, kind: str) -> list[bytes]:
        lines = (line.split() for line in (self.tmp / "witness").read_text().splitlines())
        return [bytes.fromhex(line[4]) for line in lines if line[1] == kind]

    def opcodes(self) -> Counter:
        return Counter(wqe[3] for wqe in self.witnessed("send"))

    def exchange(self, env: dict[str, str]) -> None:
        # Inline, copied, a header before pointers, several fragments, and rendezvous.
        done = self.mpirun("mpi_exchange", 3, 0, 1, 33, 200, 3000, 20000, 1 << 20, env=env)
        self.assertEqual(done.stdout + done.stderr, "ok\n")

    def test_open_mpi_moves_the_right_bytes(self):
        for env in self.each():
            with self.subTest(**env):
                self.exchange(env)
                received = [cqe for cqe in self.witnessed("cqe") if cqe[-1] >> 4 in (2, 3)]
                self.assertGreaterEqual(len(received), 2 * 3 * 7)
                used = [wqe for kind in ("recv", "srq") for wqe in self.witnessed(kind)]
                flushed = [cqe for cqe in self.witnessed("cqe") if cqe[-1] >> 4 == 14]
                self.assertEqual(len(used), len(received) + len(flushed))

    def test_open_mpi_on_roce(self):
        for env in self.each("rc_x", "ud_x", "dc_x", devx="y"):
            with self.subTest(**env):
                self.exchange({**env, "MLX5TRACE_SIM_LINK": "roce"})

    def test_perftest_posts_what_its_arguments_say(self):
        for env in self.each():
            test, opcode = ("am_bw", SEND) if env["UCX_TLS"] == "ud_x" else ("put_bw", RDMA_WRITE)
            with self.subTest(**env):
                self.ucx_perftest("-t", test, "-D", "zcopy", "-s", 777, "-n", 300, "-w", 0, "-x",
                                  TRANSPORTS[env["UCX_TLS"]], "-d", f"{DEVICE}:1", env=env)
                # The sender adds one that tells the receiver to stop. UD also acknowledges.
                if opcode == RDMA_WRITE:
                    self.assertEqual(self.opcodes()[opcode], 301)
                else:
                    self.assertGreaterEqual(self.opcodes()[opcode], 300)

    def test_perftest_that_sleeps_on_events(self):
        for env in self.each("rc_x", "dc_x", devx="y"):
            with self.subTest(**env):
                self.ucx_perftest("-t", "tag_lat", "-E", "sleep", "-n", 50, "-w", 0, env=env)
                self.assertGreaterEqual(self.opcodes()[SEND], 100)

    def test_remote_memory_atomics_and_wakeups(self):
        self.needs(APPS / "ucx_remote")
        for env in self.each("rc_x", "dc_x", devx="y"):
            with self.subTest(**env):
                done = self.finish(self.spawn(*SIM, APPS / "ucx_remote", env=env))
                self.assertEqual(done.stdout + done.stderr, "ok\n")
                # 4 bytes: all seven operations. 8 bytes: all but the add and the two compares.
                sent = self.opcodes()
                self.assertEqual((sent[MASKED_CS], sent[MASKED_FA]), (5 + 3, 2 + 1))
                self.assertGreater(sent[RDMA_READ], 0)


class CurrentUcx(SystemUcx):
    def setUp(self) -> None:
        super().setUp()
        self.use_current_ucx()
        # The device's RoCE address is on no interface, so there is no route to it.
        self.env["UCX_IB_ROCE_REACHABILITY_MODE"] = "all"
