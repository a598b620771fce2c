"""What only a recent libmlx5 can ask for, recorded and replayed. MLX5TRACE_UCX_DIR has one."""

from replaying import FAKE_CUDA, PathCase
from apps import AppCase


class RecentLibmlx5(PathCase, AppCase):
    def setUp(self):
        super().setUp()
        self.use_current_ucx()
        self.env["LD_LIBRARY_PATH"] += ":" + FAKE_CUDA["LD_LIBRARY_PATH"]
        self.env["MLX5TRACE_SIM_FEATURES"] = "out-of-order,data-direct"
        self.env.pop("CUDA_VISIBLE_DEVICES", None)

    def test_out_of_order_placement(self):
        for trace in (self.job("out_of_order"), self.again("job.mlx5t")):
            self.assertEqual(self.settings(trace, "out_of_order"), {(1,)})
        self.assertEqual(self.result["out_of_order_dropped"], 0)
        self.again("job.mlx5t", "--out-of-order", "off")
        self.assertEqual(self.changed("job.mlx5t", "again.mlx5t")["qp_out_of_order"], ("on", None))
        self.env["MLX5TRACE_SIM_FEATURES"] = "none"
        self.assertEqual(self.replay("job.mlx5t")["out_of_order_dropped"], 2)

    def test_data_direct(self):
        for trace in (self.job("data_direct"), self.again("job.mlx5t", "--cuda", 0)):
            self.assertEqual({length: mr["data_direct"] for length, mr in
                              self.sources(trace).items()}, {1000: 1, 2000: 0})
        self.env["MLX5TRACE_SIM_FEATURES"] = "none"
        self.assertEqual(self.changed("job.mlx5t", self.again("job.mlx5t", "--cuda", 0))["mr_gpu"],
                         ("Data Direct", "dma-buf"))

    def test_data_direct_is_used_unless_the_job_did_without(self):
        for case, way in (("plain", "data-direct"), ("from_gpu", "dmabuf")):
            self.assertEqual(self.replay(self.job(case), "--cuda", 0)["memory"]["registration"], way)
