"""Recordings of the collective libraries that call verbs: Gloo, and the real NCCL's transport."""

import re
from collections import Counter

from apps import APPS
from recorded import RUN, RecordedCase, record_as


class Collectives(RecordedCase):
    unpolled = 8

    def test_gloo(self):
        ranks, rounds, floats = 3, 10, 5000
        self.needs(APPS / "gloo_allreduce")
        (self.tmp / "store").mkdir()
        for process in [self.spawn(*record_as(str(rank)), APPS / "gloo_allreduce", rank, ranks,
                                   "store", rounds, floats, env={"RANK": str(rank)})
                        for rank in range(ranks)]:
            self.assertEqual(self.finish(process).stdout, "ok\n")
        self.assert_sound()
        # Its ring passes the whole vector on once for each other rank.
        self.assertEqual(Counter((int(row["rank"]), int(row["peer_rank"]))
                                 for row in self.requests("opcode,length,rank,peer_rank")
                                 if (row["opcode"], int(row["length"] or 0))
                                 == ("RDMA_WRITE_IMM", 4 * floats)),
                         {(rank, (rank + 1) % ranks): rounds * (ranks - 1)
                          for rank in range(ranks)})

    def test_nccl(self):
        count, length = 50, 300000
        library = self.folder("MLX5TRACE_NCCL_DIR") / "lib/libnccl.so.2"
        self.needs("nm", APPS / "nccl_transport")
        symbols = self.finish(self.spawn("nm", library)).stdout
        found = re.search(r"^(\w+) \w ncclNetIb$", symbols, re.MULTILINE)
        if not found:
            self.skipTest(f"{library} was stripped of ncclNetIb")
        done = self.finish(self.spawn(*record_as("nccl"), APPS / "nccl_transport", library,
                                      found[1], count, length, env={"NCCL_SOCKET_IFNAME": "lo"}))
        self.assertEqual(done.stdout.splitlines()[-1], "ok")
        self.assert_sound()
        self.assertEqual(sum(row["opcode"].startswith("RDMA_WRITE") and row["length"] == str(length)
                             for row in self.rows(RUN, "--records", "wqe")), count)
