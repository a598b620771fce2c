"""audit and explain on a real kernel's verbs, which has memory windows and keys of its own."""

from guest import GuestCase
from harness import PROGRAMS
from traffic import captured, recorded, rping, scenario


class AuditTest(GuestCase):
    def record(self, program, *cases):
        return self.guest("FX_DEVICE=rxe0 " + recorded("run.mlx5t", PROGRAMS / program, *cases))

    def test_correct_programs(self):
        self.assertIn("wrote through a window", self.record("innocent").stdout)
        self.assertEqual(self.json("audit", "run.mlx5t")["faults"], 0)
        self.guest(rping(3, 100))
        self.assertEqual(self.json("audit", "client.mlx5t", "server.mlx5t")["faults"], 0)

    def test_faults(self):
        self.record("faults", "remote_overrun", "stale_rkey", "no_remote_write", "no_receive")
        findings = self.json("audit", "run.mlx5t", status=1)["findings"]
        self.assertEqual([found["kind"] for found in findings],
                         ["out_of_bounds", "use_after_dereg", "missing_access", "no_receive"])
        self.assertEqual(findings[0]["outside_bytes"], 100)

    def test_a_trace_with_its_capture(self):
        self.guest(captured(scenario("late_receive", "wrong_key")))
        result = self.json("explain", "run.mlx5t", "run.pcap")
        [error] = result["errors"]
        self.assertEqual((result["error_count"], error["request"]["length"]), (1, 444))
        self.assertIn("met 1 NAK", " ".join(error["facts"]))
        self.assertIn((333, True), [(delay["request"]["length"], "RNR" in delay["events"])
                                    for delay in result["wire"]["delays"]])
