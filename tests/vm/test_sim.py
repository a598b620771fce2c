"""The software device on a kernel that has Yama, and real RDMA devices on netlink."""

from guest import GuestCase, command
from harness import PROGRAMS

SCOPE = "/proc/sys/kernel/yama/ptrace_scope"
AS_NOBODY = "setpriv --reuid 65534 --regid 65534 --clear-groups --inh-caps=-all"


class SoftwareDevice(GuestCase):
    def as_nobody(self, scope: int, status: int):
        """Root may reach any process whatever Yama says, so only another user shows anything."""
        return self.guest(f"""
            before=$(cat {SCOPE})
            trap 'echo $before >{SCOPE}' EXIT
            echo {scope} >{SCOPE}
            {AS_NOBODY} {command("mlx5trace", "sim", "--", PROGRAMS / "sim_processes",
                                 "data_and_faults", "killed_peer")}
        """, status=status)

    def test_hides_the_real_devices(self):
        out = self.guest("mlx5trace sim -- ibv_devices").stdout
        self.assertIn("mlx5_sim0", out)
        self.assertNotIn("rxe", out)

    def test_processes_reach_each_other_under_yama(self):
        self.assertIn("ok killed_peer", self.as_nobody(scope=1, status=0).stdout)

    def test_stricter_yama_is_explained(self):
        self.assertIn("ptrace_scope", self.as_nobody(scope=2, status=1).stderr)
