"""GPU buffers, against the stand-in driver. tests/gpu has the tests for a real one."""

import sys

import unittest

import debug_log as log
from harness import ROOT
from replaying import CUDA_INCLUDE, FAKE_CUDA, ReplayCase


class Cuda(ReplayCase):
    def setUp(self):
        super().setUp()
        self.env.update(FAKE_CUDA)
        self.env.pop("CUDA_VISIBLE_DEVICES", None)
        self.source = self.write("log", log.writes(3))

    def refused(self, *args, **env):
        return self.mt("replay", self.source, *args, status=2, env=env).stderr

    def test_the_tests_for_a_real_gpu_pass_on_the_stand_in(self):
        done = self.finish(self.spawn(sys.executable, "-m", "pytest", ROOT / "tests/gpu",
                                      env={"MLX5TRACE_TALLY": str(self.tmp / "tally")}))
        self.assertRegex(done.stdout, r"[1-9]\d* passed, 0 failed, 0 skipped")

    def test_the_gpu_is_checked_before_any_device_or_socket(self):
        for args in (("--cuda", 2), ("--peer-cuda", 1 << 32), ("--cuda", 7, "--listen",
                                                               "127.0.0.1:0")):
            with self.subTest(args):
                self.assertRegex(self.refused(*args, "-d", "none"),
                                 rf"no GPU {args[1]}\b.*; the GPUs are:\n  0  .+\n  1  .+\n$")
        self.assertIn("cuDeviceGet failed with CUDA_ERROR_INVALID_DEVICE",
                      self.refused("--cuda", 2))
        self.assertIn("--cuda", self.refused("--cuda", -1))
        self.assertRegex(self.refused("--cuda", 0, CUDA_VISIBLE_DEVICES=""),
                         "CUDA_VISIBLE_DEVICES.*no GPUs")

    def test_no_driver(self):
        self.write("libcuda.so.1", "not a library")
        self.assertIn("no CUDA driver",
                      self.refused("--sim", "--cuda", 0, LD_LIBRARY_PATH=str(self.tmp)))

    def test_a_driver_with_few_calls_and_memory_with_no_context(self):
        source = self.write("large", log.writes(3, length=100_000))
        for folder in ("", "/least"):
            env = {"LD_LIBRARY_PATH": FAKE_CUDA["LD_LIBRARY_PATH"] + folder,
                   "FAKE_CUDA_NO_OWNER": "1"}
            for way in ("dmabuf", "peermem"):
                with self.subTest(folder=folder, way=way):
                    result = self.replay(source, "--cuda", 0, "--peer-cuda", 1, "--verify",
                                         "--cuda-register", way, env=env)
                    self.assertEqual(result["verified_bytes"], 300_000)

    def test_registration_falls_back_unless_it_is_forced(self):
        for env in ({"MLX5TRACE_SIM_GPUDIRECT": "peermem"}, {"FAKE_CUDA_NO_DMABUF": "1"}):
            text = self.mt("replay", self.source, "--sim", "--cuda", 1, env=env).stdout
            self.assertRegex(text, r"GPU 1 .* registered by nvidia-peermem")
            self.assertIn("by dma-buf",
                          self.refused("--sim", "--cuda", 0, "--cuda-register", "dmabuf", **env))
        self.assertRegex(self.refused("--sim", "--cuda", 0, MLX5TRACE_SIM_GPUDIRECT="none"),
                         r"by dma-buf: .*\n.*by nvidia-peermem: ")

    def test_driver_errors_are_named(self):
        for call in ("cuInit", "cuDeviceGetName", "cuDevicePrimaryCtxRetain", "cuCtxSetCurrent",
                     "cuMemAlloc", "cuPointerSetAttribute", "cuMemsetD8", "cuMemcpyHtoD",
                     "cuMemGetHandleForAddressRange", "cuMemFree", "cuDevicePrimaryCtxRelease"):
            with self.subTest(call):
                self.assertIn(f"{call} failed with CUDA_ERROR_OUT_OF_MEMORY",
                              self.refused("--sim", "--cuda", 0, "--verify", "--cuda-register",
                                           "dmabuf", FAKE_CUDA_FAIL=f"{call}:2"))

    def test_sync_shows_where_an_error_arose(self):
        for args, call in (((), "cuMemsetD8"), (("--cuda-sync",), "cuMemAlloc")):
            self.assertIn(f"CUDA_ERROR_ILLEGAL_ADDRESS (700), after {call}",
                          self.refused("--sim", "--cuda", 0, *args,
                                       FAKE_CUDA_FAIL="cuCtxSynchronize:700"))

    def test_a_failed_request_is_a_finding(self):
        result = self.replay(self.source, "--cuda", 0, status=1,
                             env={"FAKE_CUDA_FAIL": "cuMemcpyDtoH"})
        self.assertRegex(result["error"], r"completed with \w+_ERR")

    def test_verify_finds_one_wrong_byte(self):
        for opcode, remote, where in ((log.WRITE, log.remote(), "host"), (log.SEND, b"", "host"),
                                      (log.READ, log.remote(), "GPU")):
            with self.subTest(opcode):
                text = "".join(log.wqe(7, i, opcode, remote + log.pointer(length))
                               for i, length in enumerate((100, 777, 100)))
                result = self.replay(self.write("log", text), "--cuda", 0, "--verify", status=1,
                                     env={"FAKE_CUDA_CORRUPT": "777"})
                self.assertRegex(result["error"], rf"wrong data in {where} memory: byte [78]76 ")
                self.assertFalse(result["verified"])

    @unittest.skipUnless((CUDA_INCLUDE / "cuda.h").exists(), "no cuda.h (CUDA_HOME)")
    def test_our_declarations_agree_with_cuda_h(self):
        self.finish(self.spawn("cc", "-fsyntax-only", "-DMT_CUDA_CHECK", "-include",
                               CUDA_INCLUDE / "cuda.h",
                               "-x", "c", ROOT / "replay/verbs/cuda_api.h"))
