"""Replays in a real GPU's memory, through the software device. MLX5TRACE_TEST_GPU picks the GPU."""

import os
import re

import debug_log as log
from replaying import ReplayCase

GPU = os.environ.get("MLX5TRACE_TEST_GPU", "0")


class GpuReplay(ReplayCase):
    def setUp(self):
        super().setUp()
        self.source = self.write("log", log.writes(20, length=1 << 20))
        done = self.mt("replay", self.source, "--dry-run", "--cuda", GPU, status=None)
        absent = re.search("there is no (CUDA driver|GPU).*", done.stderr)
        if absent:
            self.skipTest(absent[0])

    def test_a_mix_arrives_intact_between_gpu_and_host(self):
        trace = self.mix(1, threads=2)
        for args, kinds in ((("--cuda", GPU), ("cuda", "host")),
                            (("--peer-cuda", GPU, "--cuda-sync"), ("host", "cuda")),
                            (("--cuda", GPU, "--peer-cuda", GPU), ("cuda", "cuda"))):
            with self.subTest(args):
                result = self.replay(trace, "--verify", *args)
                self.assertEqual((result["memory"]["kind"], result["responder_memory"]["kind"]),
                                 kinds)
                self.assertEqual((result["completed"], result["verified"]), (600, True))

    def test_several_threads_keep_the_shape_and_never_scatter_to_a_cqe(self):
        trace = self.mix(2, threads=2)
        self.replay(trace, "--cuda", GPU, "--peer-cuda", GPU, "--threads", 2, "-o", "again")
        self.assert_same_shape(trace, "again")
        formats = [{row["format"] for row in self.rows(name, "--columns", "format")}
                   for name in (trace, "again")]
        self.assertEqual([len(found) for found in formats], [2, 1])

    def registered_by(self, way):
        done = self.mt("replay", self.source, "--sim", "--json", "--verify", "--cuda", GPU,
                       "--cuda-register", way, status=None)
        if "cannot export it" in done.stderr:
            self.skipTest(done.stderr)
        self.assertEqual(done.returncode, 0, done.stderr)
        result = self.parse(done)
        self.assertEqual((result["memory"]["registration"], result["verified_bytes"]), (way,
                                                                                        20 << 20))

    def test_dmabuf(self):
        self.registered_by("dmabuf")

    def test_peermem(self):
        self.registered_by("peermem")

    def test_a_gpu_that_does_not_exist(self):
        done = self.mt("replay", self.source, "--sim", "--cuda", 999, status=2)
        self.assertRegex(done.stderr, r"no GPU 999.*the GPUs are:\n  0  \S")
