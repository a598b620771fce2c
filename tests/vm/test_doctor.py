"""doctor on a real kernel's devices, and under Yama."""

from checkup import Checkup
from guest import ADDRESSES, GID_INDEX, GuestCase, as_nobody_under_yama


class Doctor(GuestCase):
    def test_soft_roce_is_recorded_from_verbs_calls(self) -> None:
        found = Checkup(self.guest("mlx5trace doctor --try --json").stdout)
        for device, address in ADDRESSES.items():
            self.assertFalse(found.one("device", device)["facts"]["mlx5"])
            self.assertEqual(found.one("timestamps", device)["status"], "absent")
            self.assertEqual(found.one("port", device)["facts"]["link_layer"], "ethernet")
            gid = found.one("gids", device)["facts"]
            self.assertEqual((gid["index"], gid["gid"]), (GID_INDEX, f"::ffff:{address}"))
            self.assertEqual(found.one("try_record", device)["status"], "ok")
        self.assertLessEqual({"record", "replay"}, found.can)
        self.assertNotIn("record_device_bytes", found.can)

    def test_yama(self) -> None:
        for scope in (1, 2):
            found = Checkup(self.guest(as_nobody_under_yama(scope, "mlx5trace", "doctor", "--json"),
                                       status=None).stdout)
            self.assertIn("simulate", found.can)
            self.assertEqual("simulate_processes" in found.can, scope == 1)
        self.assertIn("ptrace_scope is 2", found.one("try_sim_processes")["advice"])
