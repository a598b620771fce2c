"""The software device, through verbs programs that check what it did."""

import functools
import operator
import os
import shutil
import signal
import unittest
from pathlib import Path

from harness import BUILD, MLX5TRACE, PROGRAMS, ROOT, Case

DEBUG_LIB_DIR = os.environ.get("MLX5TRACE_DEBUG_LIB_DIR")
CUDA_INCLUDE = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "include"
FAKE_CUDA = {"LD_LIBRARY_PATH": str(BUILD / "tests/fake_cuda")}
SUITES = ("sim_traffic", "sim_faults", "sim_events", "sim_rules", "sim_processes", "sim_wqes",
          "sim_dc")


class DeviceCase(Case):
    def program(self, name: str, *cases: str, link: tuple = (), **env: str) -> None:
        out = self.mt("sim", *link, "--", PROGRAMS / name, *cases, env=env).stdout
        self.assertRegex(out, r"^(ok \w+\n)+$")

    def every_suite(self, **env: str) -> None:
        for name in SUITES:
            with self.subTest(name):
                self.program(name, **env)
        self.program("sim_timing", link=("--gbps", 1, "--latency-ns", 200000), **env)


class Verbs(DeviceCase):
    def test_ioctl_commands(self):
        self.every_suite()

    def test_write_commands(self):
        self.every_suite(MLX5TRACE_SIM_ABI="write")

    def test_library_falls_back_to_write_only_when_made_to(self):
        command = ("sim", "--", PROGRAMS / "sim_abi")
        self.assertEqual(int(self.mt(*command).stdout), 0)
        self.assertGreater(int(self.mt(*command, env={"MLX5TRACE_SIM_ABI": "write"}).stdout), 20)

    def test_roce(self):
        self.every_suite(MLX5TRACE_SIM_LINK="roce")
        self.program("sim_rules", MLX5TRACE_SIM_LINK="roce", MLX5TRACE_SIM_ABI="write")

    @unittest.skipUnless(DEBUG_LIB_DIR, "no other rdma-core (MLX5TRACE_DEBUG_LIB_DIR)")
    def test_another_rdma_core(self):
        self.every_suite(LD_LIBRARY_PATH=DEBUG_LIB_DIR, MLX5_DEBUG_FILE=os.devnull)

    def test_library_that_takes_no_locks(self):
        self.program("sim_traffic", "scatter_and_gather", "writes", "reads", "atomics",
                     "many_queues", MLX5_SINGLE_THREADED="1")
        for name in ("sim_faults", "sim_events"):
            self.program(name, MLX5_SINGLE_THREADED="1")

    def test_library_settings_that_change_the_rings(self):
        cases = ("sends", "scatter_and_gather", "writes", "shared_receive_queue")
        for name, value in (("MLX5_CQE_SIZE", "128"), ("MLX5_SCATTER_TO_CQE", "0"),
                            ("MLX5_QP_SIGNATURE", "1")):
            with self.subTest(name):
                self.program("sim_traffic", *cases, **{name: value})
        self.program("sim_events", MLX5_CQE_SIZE="128")

    def test_link_with_no_latency(self):
        self.program("sim_traffic", link=("--latency-ns", 0))


class Devx(DeviceCase):
    def test_queues_keys_and_events(self):
        for link in ("ib", "roce"):
            for name in ("sim_devx", "sim_keys", "sim_import"):
                self.program(name, MLX5TRACE_SIM_LINK=link)

    def test_an_old_kernel_has_none(self):
        done = self.mt("sim", "--", PROGRAMS / "sim_devx", env={"MLX5TRACE_SIM_ABI": "write"},
                       status=1)
        self.assertIn("failed: umem", done.stderr)


class Witness(DeviceCase):
    def entries(self, *cases: str, program: str = "sim_traffic",
                **env: str) -> dict[str, list[tuple[int, bytes]]]:
        log = self.tmp / "witness"
        self.program(program, *cases, MLX5TRACE_SIM_WITNESS=str(log), **env)
        kinds: dict[str, list[tuple[int, bytes]]] = {}
        for line in log.read_text().splitlines():
            _, kind, _, index, data = line.split()
            kinds.setdefault(kind, []).append((int(index), bytes.fromhex(data)))
        log.unlink()
        return kinds

    def test_one_line_for_each_entry(self):
        kinds = self.entries("scatter_and_gather")
        [(_, send)], [(_, receive)] = kinds["send"], kinds["recv"]
        self.assertEqual((len(send), send[3], send[7]), (64, 0x0a, 4))
        self.assertEqual([int.from_bytes(receive[at:at + 4], "big") for at in (0, 16, 32, 36)],
                         [150, 1000, 0, 0x100])
        responder = kinds["cqe"][0][1]
        self.assertEqual((responder[63] >> 4, int.from_bytes(responder[44:48], "big")), (2, 350))

    def test_devx_queues_are_in_it(self):
        kinds = self.entries("echoes", program="sim_devx")
        # Twenty messages each way, between a DEVX QP with an SRQ and a verbs QP.
        self.assertEqual({kind: len(lines) for kind, lines in kinds.items()},
                         {"send": 40, "recv": 20, "srq": 20, "cqe": 80})
        self.assertEqual([(index, len(wqe)) for index, wqe in kinds["srq"]],
                         [(index, 32) for index in range(20)])
        self.assertEqual(sum(cqe[33:36] == b"\xab\xcd\xef" for _, cqe in kinds["cqe"]), 40)

    def test_cqe_signatures_are_as_on_hardware(self):
        for index, cqe in self.entries("shared_receive_queue")["cqe"]:
            self.assertEqual(functools.reduce(operator.xor, cqe + index.to_bytes(3, "big")), 0xff)

    def test_short_payloads_travel_in_the_cqe(self):
        for size, expected in (("64", {1: (1, 32), 0: (0, 99)}),
                               ("128", {1: (1, 32), 2: (33, 64), 0: (0, 99)})):
            lengths: dict[int, list[int]] = {}
            for _, cqe in self.entries("shared_receive_queue", MLX5_CQE_SIZE=size)["cqe"]:
                self.assertEqual(len(cqe), int(size))
                if cqe[-1] >> 4:
                    length = int.from_bytes(cqe[-20:-16], "big")
                    lengths.setdefault(cqe[-1] >> 2 & 3, []).append(length)
            self.assertEqual({form: (min(seen), max(seen)) for form, seen in lengths.items()},
                             expected)


class Gpu(DeviceCase):
    def test_both_registrations_move_bytes(self):
        self.program("sim_gpu", "dmabuf", "peermem", **FAKE_CUDA)

    def test_each_registration_can_be_missing(self):
        self.program("sim_gpu", "dmabuf", "no_peermem", MLX5TRACE_SIM_GPUDIRECT="dmabuf",
                     **FAKE_CUDA)
        self.program("sim_gpu", "no_dmabuf", "peermem", MLX5TRACE_SIM_GPUDIRECT="peermem",
                     **FAKE_CUDA)

    def test_failing_copy_is_named(self):
        done = self.mt("sim", "--", PROGRAMS / "sim_gpu", "dmabuf", status=1,
                       env={**FAKE_CUDA, "FAKE_CUDA_FAIL": "cuMemcpyDtoD:700"})
        self.assertIn("cuMemcpyDtoD failed with CUDA_ERROR_ILLEGAL_ADDRESS", done.stderr)

    def test_stand_in_needs_a_current_context(self):
        self.program("sim_gpu", "no_context", **FAKE_CUDA)

    def test_stand_in_memory_faults_when_the_cpu_touches_it(self):
        self.mt("sim", "--", "sh", "-c", 'ulimit -c 0; exec "$0" cpu_touch', PROGRAMS / "sim_gpu",
                env={**FAKE_CUDA, "ASAN_OPTIONS": "handle_segv=0"}, status=-signal.SIGSEGV)

    @unittest.skipUnless((CUDA_INCLUDE / "cuda.h").exists(), "no cuda.h (CUDA_HOME)")
    def test_stand_in_agrees_with_cuda_h(self):
        self.finish(self.spawn("cc", "-fsyntax-only", "-D_GNU_SOURCE", "-DFAKE_CUDA_CHECK",
                               f"-I{ROOT}", f"-I{CUDA_INCLUDE}",
                               *(ROOT / "tests/fake_cuda").glob("*.c")))


class Fabric(DeviceCase):
    def refused(self, **env: str) -> str:
        return self.mt("sim", "--", PROGRAMS / "sim_rules", env=env, status=1).stderr

    def test_runs_at_once_share_one_private_file(self):
        runs = [self.spawn(MLX5TRACE, "sim", "--", PROGRAMS / name)
                for name in ("sim_faults", "sim_events", "sim_rules") * 3]
        for run in runs:
            self.finish(run)
        self.assertEqual([path.name for path in self.tmp.iterdir()], ["fabric"])
        self.assertEqual((self.tmp / "fabric").stat().st_mode & 0o777, 0o600)

    def test_folder_or_damaged_file_will_do(self):
        self.program("sim_rules", MLX5TRACE_SIM_FABRIC=str(self.tmp))
        with (self.tmp / "fabric").open("r+b") as fabric:
            fabric.seek(32)
            fabric.write(b"\xff" * 100000)
        self.program("sim_rules")

    def test_other_files_are_left_alone(self):
        self.write("fabric", "a year's results")
        self.assertIn("it holds something else", self.refused())
        self.assertEqual((self.tmp / "fabric").read_text(), "a year's results")
        self.assertIn("No such file", self.refused(MLX5TRACE_SIM_FABRIC="missing/fabric"))

    def test_file_size_limit_is_explained(self):
        done = self.mt("sim", "--", "sh", "-c", 'ulimit -f 100; "$0"', PROGRAMS / "sim_rules",
                       status=1)
        self.assertIn("ulimit -f", done.stderr)

    def test_bad_settings_are_named(self):
        for name, value in (("GBPS", "0"), ("GBPS", "nan"), ("LATENCY_NS", "1us"), ("ABI", "io"),
                            ("LINK", "eth"), ("WITNESS", "missing/log")):
            variable = "MLX5TRACE_SIM_" + name
            self.assertIn(variable, self.refused(**{variable: value}))

    @unittest.skipUnless(os.geteuid() == 0, "every other test already runs without root")
    def test_needs_no_root(self):
        for part in ("bin", "lib"):
            shutil.copytree(BUILD / part, self.tmp / part)
        shutil.copy(PROGRAMS / "sim_processes", self.tmp)
        self.tmp.chmod(0o777)
        self.finish(self.spawn("bin/mlx5trace", "sim", "--", "./sim_processes", user=65534))
