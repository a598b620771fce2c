"""The namespace that keeps these tests' servers off the machine's network."""

import os

from apps import AppCase
from perftest import results, run_pair


class Namespace(AppCase):
    def test_a_program_has_loopback_alone(self):
        self.assertNotEqual(self.finish(self.spawn("readlink", "/proc/self/ns/net")).stdout.strip(),
                            os.readlink("/proc/self/ns/net"))
        routes = self.finish(self.spawn("cat", "/proc/net/route")).stdout.splitlines()[1:]
        self.assertEqual(routes, [])

    def test_a_server_and_its_client_meet_in_it(self):
        pair = run_pair(self, "ib_write_bw", "-n", 20, "-s", 512)
        self.assertEqual(results(pair.client.stdout)[0][:2], [512, 20])
