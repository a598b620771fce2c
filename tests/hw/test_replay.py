"""Replays on the NIC of what was recorded on it."""

from typing import Any

from device import NAME, SERVER_TRACE, NicCase
from recording import TRACE
from replaying import MIX, sizes

MODES = ("timed", "dependent", "asap")
AGAIN = "again.mlx5t"


class Replays(NicCase):
    def check(self, result: Any, requests: int) -> None:
        self.assertEqual([result[key] for key in ("device", "simulated", "completed", "verified")],
                         [NAME, self.nic.simulated, requests, True])
        self.assertGreater(result["verified_bytes"], 0)

    def test_a_mix_verifies_and_keeps_its_shape_in_each_mode(self) -> None:
        for seed, mode in enumerate(MODES, 1):
            with self.subTest(mode):
                self.record_program(MIX, seed, 300)
                self.check(self.replay(TRACE, "--mode", mode, "--verify"), 300)
                self.replay(TRACE, "--mode", mode, "-o", AGAIN, "--force")
                self.assert_device_bytes(TRACE, AGAIN)
                self.assertEqual(sizes(self.sends(AGAIN)), sizes(self.sends(TRACE)))
                self.assert_same_shape(TRACE, AGAIN)

    def test_perftest_verifies_and_keeps_its_shape(self) -> None:
        for program in ("ib_write_bw", "ib_read_bw", "ib_send_bw"):
            with self.subTest(program):
                self.record_pair(program, "-n", 400, "-s", 2000, "-t", 16, "-Q", 4, "-N")
                self.check(self.replay(TRACE, SERVER_TRACE, "--mode", "dependent", "--verify"), 400)
                self.replay(TRACE, "--mode", "asap", "-o", AGAIN, "--force")
                self.assert_same_shape(TRACE, AGAIN)

    def test_two_ends_over_tcp(self) -> None:
        self.record_program(MIX, 4, 300)
        for mode in MODES:
            with self.subTest(mode):
                listener, address = self.listen()
                result = self.replay(TRACE, "--connect", address, "--mode", mode, "--verify")
                self.check(result, 300)
                self.finish(listener)
