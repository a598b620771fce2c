"""Settings that need a recent libmlx5, which MLX5TRACE_UCX_DIR has, or another sysfs."""

import debug_log as log
from apps import AppCase
from harness import MLX5TRACE
from replaying import FAKE_CUDA, PathCase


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
            result = self.replay(self.job(case), "--cuda", 0)
            self.assertEqual(result["memory"]["registration"], way)


class Bar1(PathCase):
    def test_the_error_gives_the_size_that_sysfs_has(self):
        """A 64-bit BAR takes two lines, so BAR1 is on the second or the third."""
        if self.finish(self.spawn("unshare", "-rm", "true"), None).returncode:
            self.skipTest("no mount namespace")
        self.env.update(FAKE_CUDA, MLX5TRACE_SIM_GPUDIRECT="none")
        self.env.pop("CUDA_VISIBLE_DEVICES", None)
        (self.tmp / "bus/pci/devices/0000:10:00.0").mkdir(parents=True)
        source = self.write("log", log.writes(1, length=20 << 20))
        for unused in (0, 1):
            bars = [(0xf0000000, 0xf0ffffff), *[(0, 0)] * unused,
                    (1 << 40, (1 << 40) + (64 << 20) - 1)]
            self.write("bus/pci/devices/0000:10:00.0/resource",
                       "".join(f"{first:#018x} {last:#018x} {0:#018x}\n" for first, last in bars))
            done = self.finish(self.spawn("unshare", "-rm", "sh", "-c",
                                          'mount --bind bus /sys/bus && exec "$@"', "-", MLX5TRACE,
                                          "replay", source, "--sim", "--cuda", 0), 2)
            self.assertIn("BAR1 (64 MiB;", done.stderr)
