"""blame on Open MPI's own collectives, over UCX."""

import json
import time

import jobs
from apps import MPIRUN, AppCase
from harness import TIMEOUT_S


class OpenMpi(AppCase):
    def findings(self, job: jobs.Job) -> list[tuple[str, int]]:
        self.needs("mpirun", jobs.MPI_PROGRAM)
        jobs.record(job, self.tmp, (*self.enter, "env", "UCX_TLS=rc_x", *MPIRUN))
        return [(found["kind"], found["rank"])
                for found in self.json("blame", "run", status=1)["findings"]]

    def test_a_slow_link_in_an_allreduce(self):
        job = jobs.Job("mpi_allreduce", 4, {"steps": 6, "bytes": 128 << 10, "bad": 2}, bad_gbps=0.5)
        self.assertIn(("slow_link", 2), self.findings(job))

    def test_a_late_rank_in_an_alltoall(self):
        arguments = {"steps": 12, "bytes": 32 << 10, "bad": 1, "late_us": 200000}
        self.assertEqual(self.findings(jobs.Job("mpi_alltoall", 4, arguments))[0][1], 1)

    def test_a_rank_that_hangs_though_all_have_completion_channels(self):
        self.needs("mpirun", jobs.MPI_PROGRAM)
        job = jobs.Job("mpi_allreduce", 3, {"steps": 12, "bytes": 32 << 10, "bad": 1, "hang_at": 8})
        deadline, named = time.monotonic() + TIMEOUT_S, None
        with jobs.running(job, self.tmp, (*self.enter, "env", "UCX_TLS=rc_x", *MPIRUN)) as launcher:
            # On a loaded machine another rank may stand still for a second before that.
            while named != 1 and time.monotonic() < deadline:
                time.sleep(0.5)
                if len(list(self.tmp.glob("run/*.mlx5t"))) == job.ranks:
                    named = next((found["rank"]
                                  for found in self.json("blame", "run", status=None)["findings"]
                                  if "stopped posting and polling" in found["text"]), None)
            jobs.stop(launcher)
        self.assertEqual(named, 1)
        self.assertNotIn("perhaps done", self.mt("explain", "run").stdout)

    def test_a_deadlock_in_which_every_rank_polls(self):
        self.needs("mpirun", jobs.MPI_PROGRAM)
        job = jobs.Job("mpi_alltoall", 3, {"steps": 12, "bytes": 32 << 10, "bad": 2, "spin_at": 8})
        deadline, named = time.monotonic() + TIMEOUT_S, None
        with jobs.running(job, self.tmp, (*self.enter, "env", "UCX_TLS=rc_x", *MPIRUN)) as launcher:
            while named is None and time.monotonic() < deadline:
                time.sleep(0.5)
                if len(list(self.tmp.glob("run/*.mlx5t"))) == job.ranks:
                    named = next((found["rank"]
                                  for found in self.json("blame", "run", status=None)["findings"]
                                  if "goes on polling" in str(found["details"])), None)
            (line,) = self.mt("top", "run", "--json", "--count", 1).stdout.splitlines()
            jobs.stop(launcher)
        self.assertEqual(named, 2)
        frame = json.loads(line)
        self.assertEqual((frame["ranks"][2]["state"], frame["ranks"][2]["rank"]), ("polling", 2))
        self.assertNotIn("receives", self.mt("explain", "run", "--rank", 0).stdout)
