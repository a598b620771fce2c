"""`snapshot` of an Open MPI rank on UCX, which writes its own WQEs."""

import signal
from typing import Any

from apps import APPS, MPIRUN, NO_DEVX, AppCase
from perftest import SIM
from snapshots import OUT, SnapshotCase


class Snapshots(AppCase, SnapshotCase):
    def check(self, transport: str, qp_type: str, **env: Any) -> None:
        self.needs("mpirun", APPS / "mpi_hang")
        job = self.spawn(*MPIRUN, "-n", 2, *SIM, APPS / "mpi_hang", 2500,
                         env={"UCX_TLS": transport, "MLX5TRACE_SIM_WITNESS": "witness", **env})
        self.addCleanup(job.wait)
        self.addCleanup(job.send_signal, signal.SIGTERM)
        pids = dict(job.stdout.readline().split()[1:] for _ in range(2))
        self.snapshot(pids["1"], "--keep-payload")
        self.assertGreater(sum(self.assert_ends_as_witnessed(int(pids["1"])).values()), 100)
        wqes = self.rows(OUT, "--records", "wqe", "--columns", "rank,qp_type")
        self.assertIn({"rank": "1", "qp_type": qp_type}, wqes)
        self.assertEqual({row["opcode"] for row in self.rows(OUT)} & {"REQ", "RESP_SEND"},
                         {"REQ", "RESP_SEND"})
        self.assertEqual(self.json("explain", OUT)["verdict"], "no_error")
        self.assertEqual({view for last in self.last_sends().values() for _, view in last}
                         - {"own", "later", "none"}, set())

    def test_rc_with_devx(self) -> None:
        self.check("rc_x", "RC")

    def test_rc_without_devx(self) -> None:
        self.check("rc_x", "RC", **NO_DEVX)

    def test_dc(self) -> None:
        self.check("dc_x", "DC")

    def test_current_rc(self) -> None:
        self.use_current_ucx()
        self.check("rc_x", "RC")

    def test_current_dc(self) -> None:
        self.use_current_ucx()
        self.check("dc_x", "DC")
