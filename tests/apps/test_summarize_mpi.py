"""summarize with Open MPI's launcher as its engine."""

import socket

import jobs
from apps import MPIRUN, AppCase
from harness import MLX5TRACE
from summaries import SummaryCase, named


class OpenMpi(AppCase, SummaryCase):
    def launch(self, *command) -> None:
        self.finish(self.spawn(*MPIRUN, "-n", 4, *command))

    def test_a_job_is_recorded_summarized_and_blamed(self):
        self.needs("mpirun")
        arguments = {"steps": 12, "bytes": 32 << 10, "bad": 1, "late_us": 200000}
        jobs.record(jobs.Job("ring", 4, arguments), self.tmp, (*self.enter, *MPIRUN))
        for _ in range(2):
            self.launch(MLX5TRACE, "summarize", "run", "-o", "hosts/%h.mlx5t", "--force")
        self.assertEqual([path.stem for path in self.tmp.glob("hosts/*")], [socket.gethostname()])
        self.launch(MLX5TRACE, "summarize", "run", "-o", "copies/%r.mlx5t")
        self.launch("sh", "-c",
                    '"$0" summarize run/$OMPI_COMM_WORLD_RANK.mlx5t -o ranks/%h --force',
                    MLX5TRACE)
        self.assertEqual(len(list(self.tmp.glob("ranks/*"))), 4)
        for folder in ("hosts", "copies", "ranks"):
            self.assert_same_stats([folder], ["run"])
            self.assertEqual(named(self.json("blame", folder, status=1))[1][0][1], 1)
