"""The distribution's own verbs programs, unmodified, on the software device."""

import shutil

from harness import Case
from perftest import SIM, results, run_pair


class Tools(Case):
    def pingpong(self, kind: str, *args: object, **env: str) -> str:
        pair = run_pair(self, f"ibv_{kind}_pingpong", "-c", "-n", 50, "-s", 2048, *args, env=env)
        for end in pair:
            self.assertIn("204800 bytes", end.stdout)
            self.assertNotIn("invalid data", end.stdout)
        return pair.client.stdout

    def perftest(self, program: str, *args: object, **options: object) -> list[float]:
        [row] = results(run_pair(self, program, "-n", 64, *args, **options).client.stdout)
        self.assertGreater(row[3], 0)
        return row

    def test_devinfo(self):
        if not shutil.which("ibv_devinfo"):
            self.skipTest("ibv_devinfo is not installed")
        out = self.mt("sim", "--", "ibv_devinfo", "-v").stdout
        for pattern in (r"hca_id:\s+mlx5_sim0", "PORT_ACTIVE", "SIMULATED", r"GID\[  0\]:\s+fe80"):
            self.assertRegex(out, pattern)

    def test_pingpong(self):
        for kind in ("rc", "uc", "ud", "srq"):
            with self.subTest(kind):
                self.pingpong(kind)
                self.pingpong(kind, "-e", MLX5TRACE_SIM_ABI="write")
        self.assertIn("completion clock cycles", self.pingpong("rc", "-t", "-N"))
        self.pingpong("ud", "-g", 3, MLX5TRACE_SIM_LINK="roce")

    def test_every_operation(self):
        for operation in ("send", "write", "read", "atomic"):
            for measure in ("bw", "lat"):
                with self.subTest(f"{operation} {measure}"):
                    self.assertEqual(self.perftest(f"ib_{operation}_{measure}")[1], 64)

    def test_other_queues(self):
        self.perftest("ib_send_bw", "-c", "UD", "-s", 1024, "-b")
        self.perftest("ib_write_bw", "-c", "UC", "-q", 6, "-l", 4, "-I", 200, "-s", 200)
        self.perftest("ib_send_bw", "--use-srq", "-q", 2, env={"MLX5TRACE_SIM_LINK": "roce"})

    def test_dc(self):
        for operation in ("send", "write", "read", "atomic"):
            with self.subTest(operation):
                self.assertEqual(self.perftest(f"ib_{operation}_bw", "-c", "DC")[1], 64)
        self.perftest("ib_write_lat", "-c", "DC", env={"MLX5TRACE_SIM_LINK": "roce"})

    def test_programs_that_wait_without_calling_the_library(self):
        # ib_send_lat -e would need each acknowledgement to be seen before the reply.
        self.perftest("ib_read_lat", "-e")
        self.perftest("ib_write_lat", env={"MLX5_SINGLE_THREADED": "1"})

    def test_bandwidth_stays_within_the_link(self):
        # A busy machine can only lower it. perftest's estimate of its own clock is a little off.
        slow = (*SIM[:-1], "--gbps", 2, "--")
        row = self.perftest("ib_write_bw", "--report_gbits", server=slow, client=slow)
        self.assertLess(row[3], 2.2)
