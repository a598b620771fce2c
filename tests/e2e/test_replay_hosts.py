"""Two hosts, played by two processes on the loopback address."""

import json
import signal
import socket

import debug_log as log
import peer
from harness import MLX5TRACE, SAMPLES, TIMEOUT_S
from perftest import reserve_port
from replaying import ReplayCase, paced_writes

RECEIVER = SAMPLES / "send-bw-receiver.txt"
SOON = ("--timeout", "300ms")


class Together(ReplayCase):
    def both(self, *args, listener=(), env=None):
        process, address = self.listen("--json", *listener, env=env)
        result = self.replay(*args, "--connect", address, env=env)
        return result, self.parse(self.finish(process))

    def test_a_mix_in_both_directions_verifies(self):
        trace = self.mix(1, threads=2)
        for mode, link in (("timed", "ib"), ("dependent", "roce")):
            with self.subTest(mode):
                env = {"MLX5TRACE_SIM_LINK": link} if link == "roce" else None
                here, there = self.both(trace, "--verify", "--mode", mode, "--loop", 2, env=env)
                self.assertEqual((here["completed"], here["verified"]), (1200, True))
                for key in ("requests", "bytes", "received", "verified_bytes", "lateness_ns"):
                    self.assertEqual(here[key], there[key])

    def test_the_two_recordings_have_the_originals_shape(self):
        trace = self.mix(2)
        (self.tmp / "again").mkdir()
        self.both(trace, "-o", "again/here", listener=("-o", "again/there"))
        self.assertTrue(self.sends("again/here") and self.sends("again/there"))
        self.assert_same_shape(trace, "again")

    def test_the_listener_sends_what_a_receivers_log_shows(self):
        here, _ = self.both(RECEIVER, "--loop", 3000, "--mode", "asap", "--memory", "64K")
        self.assertEqual((here["completed"], here["received"]), (9000, 9000))

    def test_one_peer_unless_told_otherwise_and_only_that_address(self):
        process, address = self.listen("--peers", 2, "--token", "open sesame", "--json")
        with self.assertRaises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.2", int(address.split(":")[1])), TIMEOUT_S)
        wrong = self.mt("replay", RECEIVER, "--sim", "--connect", address, "--token", "open",
                        status=2)
        self.assertIn("token is wrong", wrong.stderr)
        self.replay(RECEIVER, "--connect", address, env={"MLX5TRACE_TOKEN": "open sesame"})
        self.assertEqual(json.loads(self.finish(process, 2).stdout)["requests"], 3)

    def test_the_listener_caps_memory_and_disk(self):
        for cap in (("--memory", "64K"), ("--disk", 1)):
            process, address = self.listen(*cap)
            done = self.mt("replay", RECEIVER, "--sim", "--connect", address, status=2)
            self.assertIn(f"listener's {cap[0]}", done.stderr)
            self.finish(process, 2)


class BadPeers(ReplayCase):
    def test_a_connector_that_talks_nonsense_or_stalls(self):
        start = peer.hello()
        for said, words in ((b"GET / HTTP/1.1\r\n\r\n", "does not talk like"),
                            (start[:20], "has not answered for 300 ms"),
                            (peer.hello(version=9), "version 9"),
                            (start + peer.frame(peer.DONE), "out of turn"),
                            (start + peer.layout(ends=1 << 30), "too many parts"),
                            (start + peer.layout(depth=1 << 30), "is unsound"),
                            (start + peer.layout(arena_bytes=1 << 40), "--memory allows 2 GiB"),
                            (start + peer.layout() + peer.steps(offset=8190), "does not fit"),
                            (start + peer.frame(peer.ABORT, b"\x1b[2J"), r"gave up: \x1b[2J")):
            with self.subTest(words):
                process, address = self.listen(*(SOON if "answered" in words else ()))
                host, port = address.split(":")
                with socket.create_connection((host, int(port)), TIMEOUT_S) as connection:
                    connection.sendall(said)
                    while connection.recv(4096):
                        pass
                self.assertIn(words, self.finish(process, 2).stderr)

    def test_waits_for_writes_that_never_come_are_given_up_ever_sooner(self):
        process, address = self.listen("--json", "--timeout", "100s")
        host, port = address.split(":")
        with socket.create_connection((host, int(port)), TIMEOUT_S) as connection:
            connection.sendall(peer.hello() + peer.vain_waits(600, 4 * 10**8))
            connection.sendall(peer.grade_from(connection.makefile("rb")))
            grade = self.parse(self.finish(process))
        self.assertEqual((grade["completed"], grade["waits_given_up"]), (600, 600))

    def test_a_listener_that_is_absent_silent_or_foreign(self):
        source = self.write("log", log.writes(3))
        argv = [MLX5TRACE, "replay", source, "--sim", "--connect"]
        absent = self.spawn(*argv, f"127.0.0.1:{reserve_port(self)}", *SOON)
        for said, words in ((b"", "has not answered"), (b"SSH-2.0-x\r\n", "does not talk like")):
            with socket.create_server(("127.0.0.1", 0)) as server:
                server.settimeout(TIMEOUT_S)
                process = self.spawn(*argv, "%s:%d" % server.getsockname(), *(() if said else SOON))
                with server.accept()[0] as connection:
                    connection.sendall(said)
                    self.assertIn(words, self.finish(process, 2).stderr)
        self.assertIn("Connection refused", self.finish(absent, 2).stderr)

    def running(self, *args):
        """Both ends of a replay that would take 15 minutes."""
        listener, address = self.listen()
        connector = self.spawn(MLX5TRACE, "replay", self.write("log", paced_writes(2, 9 * 10**11)),
                               "--sim", "--connect", address, *args)
        for process in (listener, connector):
            while "Replay " not in process.stdout.readline():
                self.assertIsNone(process.poll())
        return listener, connector

    def test_a_peer_that_dies(self):
        listener, connector = self.running()
        connector.kill()
        self.assertIn("closed the connection", self.finish(listener, 2).stderr)

    def test_a_peer_that_freezes(self):
        listener, connector = self.running("--timeout", "1s")
        listener.send_signal(signal.SIGSTOP)
        self.assertRegex(self.finish(connector, 2).stderr, r"peer .* for 1.* s \(--timeout\)")

    def test_ctrl_c_ends_both(self):
        listener, connector = self.running()
        connector.send_signal(signal.SIGINT)
        for process in (listener, connector):
            done = self.finish(process, None)
            self.assertIn("interrupted", done.stderr)
            self.assertIn(done.returncode, (2, 3), "2 if it had not quite started")
