"""Open MPI's traffic, replayed with a process for each rank under mpirun."""

import json

import jobs
from apps import MPIRUN, AppCase
from harness import MLX5TRACE


class OpenMpi(AppCase):
    def test_an_allreduce_keeps_its_shape_and_its_ranks(self):
        self.needs("mpirun", jobs.MPI_PROGRAM)
        jobs.record(jobs.Job("mpi_allreduce", 3, {"steps": 4, "bytes": 64 << 10}), self.tmp,
                    (*self.enter, "env", "UCX_TLS=rc_x", *MPIRUN))
        done = self.finish(self.spawn(*MPIRUN, "-n", 3, MLX5TRACE, "replay", "run", "--per-rank",
                                      "--sim", "--mode", "dependent", "-o", "again/%r.mlx5t",
                                      "--json"))
        grade = json.loads(done.stdout)
        self.assertEqual((grade["outcome"], grade["completed"], grade["plan"]["ranks_on_a_port"]),
                         ("finished", grade["plan"]["requests"], 1))
        self.assertEqual({row["rank"] for row in self.rows("again")}, {"0", "1", "2"})
        self.mt("diff", "--shape", "run", "again")
