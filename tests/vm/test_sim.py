"""The software device on a kernel that has Yama, and real RDMA devices on netlink."""

from guest import GuestCase, as_nobody_under_yama
from harness import PROGRAMS


class SoftwareDevice(GuestCase):
    def as_nobody(self, scope: int, status: int):
        return self.guest(as_nobody_under_yama(scope, "mlx5trace", "sim", "--",
                                               PROGRAMS / "sim_processes", "data_and_faults",
                                               "killed_peer"), status=status)

    def test_hides_the_real_devices(self):
        out = self.guest("mlx5trace sim -- ibv_devices").stdout
        self.assertIn("mlx5_sim0", out)
        self.assertNotIn("rxe", out)

    def test_processes_reach_each_other_under_yama(self):
        self.assertIn("ok killed_peer", self.as_nobody(scope=1, status=0).stdout)

    def test_stricter_yama_is_explained(self):
        self.assertIn("ptrace_scope", self.as_nobody(scope=2, status=1).stderr)
