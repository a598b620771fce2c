"""doctor, on machines that are made up of the software device, a stand-in driver and limits."""

import os
import resource
import shutil
import subprocess
import unittest
from pathlib import Path
from typing import Any

from checkup import Checkup
from harness import BUILD, MLX5TRACE, PROGRAMS, Case, memory_cap, needs_memory_cap

DEBUG_LIB_DIR = os.environ.get("MLX5TRACE_DEBUG_LIB_DIR")
SIM = (MLX5TRACE, "sim", "--")
CUDA = {"LD_LIBRARY_PATH": str(BUILD / "tests/fake_cuda")}
ON_A_DEVICE = {"record", "record_device_bytes", "replay", "replay_gpu"}

needs_no_device = unittest.skipIf(list(Path("/sys/class/infiniband").glob("*")),
                                  "this machine has an RDMA device")


class Doctor(Case):
    def doctor(self, *args: Any, before: tuple = (), program: Path = MLX5TRACE, status: int = 0,
               **options: Any) -> Checkup:
        return Checkup(self.finish(self.spawn(*before, program, "doctor", "--json", *args,
                                              **options), status).stdout)

    @needs_no_device
    def test_a_machine_with_no_nic_can_decode_and_simulate(self) -> None:
        found = self.doctor()
        self.assertLessEqual({"decode", "simulate", "simulate_processes"}, found.can)
        self.assertEqual(found.can & ON_A_DEVICE, set())
        self.assertEqual(found.one("try_record")["status"], "ok")
        text = self.mt("doctor", env={"SYSFS_PATH": str(self.tmp)}).stdout
        self.assertRegex(text, r"absent +this machine has no RDMA device\n.*--sim")
        self.assertRegex(text, r"yes +replay on the software device")
        self.assertRegex(text, r"no +record on an RDMA device")
        self.assertEqual(os.listdir(self.tmp), ["fabric"])

    @needs_no_device
    def test_it_says_why_there_is_no_device(self) -> None:
        for path, advice in (("bus/pci/devices/0000:3b:00.0/vendor", "modprobe mlx5_ib"),
                             ("class/infiniband/mlx5_0/node_type", "modprobe ib_uverbs"),
                             ("class/infiniband_verbs/uverbs0/ibdev", "/dev/infiniband")):
            (self.tmp / path).parent.mkdir(parents=True)
            self.write(path, "0x15b3\n")
            check = self.doctor(env={"SYSFS_PATH": str(self.tmp)}).one("device")
            self.assertEqual(check["status"], "warning")
            self.assertIn(advice, check["advice"])

    def test_the_software_device_is_described_and_is_no_nic(self) -> None:
        found = self.doctor("--try", before=SIM, env=CUDA)
        facts = found.one("device", "mlx5_sim0")["facts"]
        self.assertEqual((facts["simulated"], facts["firmware"]), (True, "0.0.0001"))
        self.assertEqual(found.one("timestamps")["facts"],
                         {"clock_khz": 1000000, "clock_readable": True})
        self.assertEqual(found.one("port")["facts"], {
            "port": 1, "state": "active", "link_layer": "infiniband", "mtu_bytes": 4096, "lid": 1,
            "rate": "100 Gb/sec (4X EDR)"})
        self.assertEqual(found.one("try_record", "mlx5_sim0")["status"], "ok")
        self.assertEqual(found.can & ON_A_DEVICE, set())

    def test_roce_shows_the_gid_that_a_replay_takes(self) -> None:
        found = self.doctor(before=SIM, env={"MLX5TRACE_SIM_LINK": "roce"})
        self.assertEqual(found.one("port")["facts"]["link_layer"], "ethernet")
        self.assertEqual(found.one("gids")["facts"],
                         {"index": 3, "gid": "::ffff:192.0.2.1", "type": "RoCE v2", "count": 4,
                          "needed": True})

    @unittest.skipIf(os.environ.get("LD_LIBRARY_PATH"), "pkg-config may describe other libraries")
    def test_the_libraries_are_those_that_pkg_config_describes(self) -> None:
        found = self.doctor(before=SIM)
        for name in ("libibverbs", "libmlx5"):
            version = subprocess.check_output(["pkg-config", "--modversion", name], text=True)
            facts = found.one(name)["facts"]
            self.assertTrue(facts["path"].endswith(f"/{name}.so.{version.strip()}"))
            self.assertEqual(facts["release"], version.strip().split(".", 2)[2])
        self.assertFalse(facts["debug_build"])

    @unittest.skipUnless(DEBUG_LIB_DIR, "no debug libmlx5 (MLX5TRACE_DEBUG_LIB_DIR)")
    def test_a_debug_build_in_lib_dir(self) -> None:
        found = self.doctor("--lib-dir", DEBUG_LIB_DIR, before=SIM)
        for name in ("libibverbs", "libmlx5"):
            self.assertEqual(Path(found.one(name)["facts"]["path"]),
                             Path(DEBUG_LIB_DIR, name + ".so.1").resolve())
        self.assertTrue(found.one("libmlx5")["facts"]["debug_build"])
        self.assertIn("record_debug_log", found.can)

    def test_a_lib_dir_that_is_of_no_use(self) -> None:
        self.assertIn("holds no libmlx5", self.mt("doctor", "--lib-dir", ".", status=2).stderr)
        self.write("libmlx5.so.1", "not a library")
        found = self.doctor("--lib-dir", ".", before=SIM, status=1)
        self.assertEqual(found.one("libmlx5")["status"], "failed")

    def test_a_command_without_its_preload_libraries(self) -> None:
        (self.tmp / "bin").mkdir()
        found = self.doctor(program=Path(shutil.copy(MLX5TRACE, self.tmp / "bin")), status=1)
        for name in ("shim", "sim", "try_sim"):
            self.assertEqual(found.one(name)["status"], "failed")
            self.assertIn("side by side", found.one(name)["text"])
        self.assertEqual(found.can & {"decode", "simulate", "record"}, {"decode"})

    def test_a_software_device_that_cannot_start(self) -> None:
        found = self.doctor(env={"MLX5TRACE_SIM_FABRIC": str(self.tmp / "no/fabric")}, status=1)
        self.assertIn("no/fabric", found.one("try_sim")["text"])
        self.assertNotIn("simulate", found.can)

    def test_a_seccomp_filter_leaves_one_process(self) -> None:
        found = self.doctor(before=(PROGRAMS / "forbid", "process_vm"))
        self.assertIn("seccomp", found.one("try_sim_processes")["advice"])
        self.assertEqual(found.can & {"simulate", "simulate_processes"}, {"simulate"})

    def test_no_shared_memory_for_the_recorder(self) -> None:
        found = self.doctor(before=(PROGRAMS / "forbid", "shmget", *SIM), status=1)
        for name in ("shared_memory", "try_record"):
            self.assertEqual(found.one(name)["status"], "failed")
        self.assertIn("simulate", found.can)

    @needs_memory_cap
    def test_under_a_memory_cap_the_buffers_are_smaller(self) -> None:
        check = self.doctor(before=SIM, preexec_fn=memory_cap(512)).one("shared_memory")
        self.assertEqual((check["status"], check["facts"]), ("ok", {"buffer_bytes": 4 << 20}))

    def test_a_low_memlock_limit(self) -> None:
        unprivileged = () if os.getuid() else ("setpriv", "--bounding-set=-ipc_lock")
        check = self.doctor(before=(*unprivileged, *SIM), preexec_fn=lambda: resource.setrlimit(
            resource.RLIMIT_MEMLOCK, (65536, 65536))).one("memlock")
        self.assertEqual((check["status"], check["facts"]), ("warning", {"limit_bytes": 65536}))

    def test_gpus_are_listed_and_left_alone(self) -> None:
        found = self.doctor(before=SIM, env={**CUDA, "FAKE_CUDA_GPUS": "3", "FAKE_CUDA_LOG": "log"})
        self.assertEqual([(gpu["facts"]["number"], gpu["facts"]["dmabuf"])
                          for gpu in found.all("gpu")], [(0, True), (1, True), (2, True)])
        self.assertIn("cuInit", (self.tmp / "log").read_text())
        self.assertNotIn("Ctx", (self.tmp / "log").read_text())

    def test_a_driver_that_is_of_no_use(self) -> None:
        for env, status, word in (({"FAKE_CUDA_GPUS": "0"}, "absent", "0 GPUs"),
                                  ({"FAKE_CUDA_FAIL": "cuInit"}, "warning", "cuInit")):
            check = self.doctor(before=SIM, env={**CUDA, **env}).one("cuda")
            self.assertEqual(check["status"], status)
            self.assertIn(word, check["text"])

    @needs_no_device
    def test_without_dmabuf_peermem_is_needed(self) -> None:
        env = {**CUDA, "FAKE_CUDA_NO_DMABUF": "1", "SYSFS_PATH": str(self.tmp)}
        self.assertIn("modprobe nvidia-peermem", self.doctor(env=env).one("peermem")["advice"])
        (self.tmp / "module/nvidia_peermem").mkdir(parents=True)
        self.write("module/nvidia_peermem/version", "580.65.06\n")
        self.assertEqual(self.doctor(env=env).one("peermem")["facts"], {"version": "580.65.06"})

    def test_each_registration_is_tried(self) -> None:
        for works in ("dmabuf", "peermem"):
            found = self.doctor("--try", before=SIM, env={**CUDA, "MLX5TRACE_SIM_GPUDIRECT": works})
            self.assertEqual([check["facts"]["registration"] for check in found.all("try_gpu")
                              if check["status"] == "ok"], [works])
