"""Replaying logs and packet captures, awkward ones too; and how a replay ends."""

import signal
from collections import Counter
from pathlib import Path

import debug_log as log
from harness import MLX5TRACE, REFERENCE, SAMPLES, needs_reference, read_tsv
from replaying import ReplayCase, paced_writes, sizes

WRITE = log.remote() + log.pointer(64)


def listed(text):
    items = (item.split(":") for item in text.split())
    return {(opcode, int(length)): int(count) for opcode, length, count in items}


def deepest(requests):
    events = sorted([(int(row["post_ns"]), 1) for row in requests] +
                    [(int(row["poll_ns"]), -1) for row in requests])
    depth = most = 0
    for _, change in events:
        depth += change
        most = max(most, depth)
    return most


class Logs(ReplayCase):
    def replayed(self, source, *args):
        result = self.replay(source, "-o", "again", "--force", *args)
        return result, self.sends("again")

    def test_a_receivers_log_replays_as_the_sends_that_caused_it(self):
        result, rows = self.replayed(SAMPLES / "send-bw-receiver.txt")
        self.assertEqual(sizes(rows), {("SEND", 65536): 3})
        self.assertEqual(result["planned_last_post_ns"], 2 * 2960)
        self.assertIn("1 GHz is assumed", " ".join(result["plan"]["notes"]))
        self.assert_same_shape(SAMPLES / "send-bw-receiver.txt", "again")

    def test_the_clock_rate_scales_the_times(self):
        plan = self.json("replay", SAMPLES / "send-bw-receiver.txt", "--dry-run",
                         "--clock-khz", 250000)
        self.assertEqual(plan["planned_last_post_ns"], 2 * 2960 * 4)
        self.assertNotIn("1 GHz", " ".join(plan["plan"]["notes"]))

    def test_text_says_what_device_it_was(self):
        text = self.mt("replay", SAMPLES / "send-bw-receiver.txt", "--sim").stdout
        for words in ("timings are not a NIC's", "3 of 3", "196,608 of 196,608", "lateness", "p99"):
            self.assertIn(words, text)

    @needs_reference
    def test_whole_debug_logs(self):
        answers = {"send_bw.server.log": {("SEND", 4096): 500},
                   "wr_abort.log": {("RDMA_WRITE", 64): 2},
                   "pingpong.client.log": {("SEND", 1024): 400},
                   "badrkey.log": {("RDMA_WRITE", 64): 4}}
        for row in read_tsv(REFERENCE / "debug-logs/expected.tsv"):
            expected = answers.get(row["file"]) or listed(row["wqes (opcode:bytes:count)"])
            if row["state"] == "whole" and expected:
                with self.subTest(row["file"]):
                    _, rows = self.replayed(REFERENCE / "debug-logs" / row["file"])
                    self.assertEqual(sizes(rows), expected)

    @needs_reference
    def test_both_ends_in_a_torn_log_are_one_connection(self):
        result = self.replay(REFERENCE / "debug-logs/samefile_send_bw.log")
        self.assertEqual(result["plan"]["inferred_connections"], 1)
        self.assertTrue(450 < result["requests"] <= 500, result["requests"])

    def test_packets(self):
        requests = self.rows(SAMPLES / "soft-roce.pcap", "--records", "request")
        good = [row for row in requests if row["status"] in ("SUCCESS", "")]
        result, rows = self.replayed(SAMPLES / "soft-roce.pcap", "--mode", "dependent",
                                     "--max-gap", "1ms")
        self.assertEqual(sizes(rows), sizes(good))
        self.assertEqual(result["plan"]["skipped"], {"failed": len(requests) - len(good)})

    def test_the_queue_is_as_deep_as_in_the_log(self):
        text = "".join(log.wqe(7, i, log.WRITE, WRITE) for i in range(20))
        for i in range(100):
            text += log.cqe(7, i, log.REQ, log.WRITE, timestamp=5000 + 1000 * i)
            text += log.wqe(7, i + 20, log.WRITE, WRITE) if i < 80 else ""
        self.replay(self.write("log", text), "-o", "again")
        self.assertEqual(deepest(self.rows("again", "--records", "request", "--columns",
                                           "post_ns,poll_ns")), 20)

    def test_no_post_is_early(self):
        source = self.write("log", paced_writes(11, 4_000_000))
        for args, least_ms in ((), 40), (("--speed", 2), 20), (("--max-gap", "1ms", "--loop", 2),
                                                               20):
            with self.subTest(args):
                result = self.replay(source, *args)
                self.assertAlmostEqual(result["planned_last_post_ns"] / 1e6, least_ms, delta=1.01)
                self.assertGreaterEqual(result["last_post_ns"], result["planned_last_post_ns"] - 10)

    def test_a_long_unsignaled_stream_with_no_times(self):
        text = "".join(log.wqe(7, i, log.WRITE, WRITE, signaled=False) for i in range(20000))
        result = self.replay(self.write("log", text))
        self.assertEqual((result["mode"], result["completed"]), ("asap", 20000))
        self.assertIn(result["signals_added"], range(2, 6), "one for each queueful")
        self.assertIn("no times", " ".join(result["plan"]["notes"]))

    def test_a_log_with_gaps(self):
        """Some signaled requests are missing, and so are the completions of others."""
        text = "".join((log.wqe(7, i, log.WRITE, WRITE, signaled=i % 4 == 3) if i % 50 < 35 else "")
                       + (log.cqe(7, i, log.REQ, log.WRITE, timestamp=1000 * i)
                          if i % 4 == 3 and i % 70 < 40 else "") for i in range(500))
        for mode in ("timed", "dependent"):
            result = self.replay(self.write("log", text), "--mode", mode, "--loop", 2)
            self.assertEqual(result["completed"], 2 * 350)

    def test_empty_and_huge_messages(self):
        text = (log.wqe(7, 0, log.SEND, b"") + log.wqe(7, 1, log.WRITE, log.remote()) +
                log.wqe(7, 2, log.READ, log.remote() + log.pointer(0)))
        source = self.write("log", text)
        self.assertEqual(self.json("replay", source, "--dry-run")["plan"]["bytes"], 2 << 30)
        result, rows = self.replayed(source, "--memory", "1M")
        self.assertEqual(result["plan"]["substituted"], {"shortened": 1})
        self.assertEqual([int(row["length"]) >> 19 for row in rows], [0, 0, 1])

    def test_what_cannot_be_replayed_is_listed_before_the_run(self):
        umr, send_invalidate = 0x25, 0x01
        text = (log.wqe(7, 0, umr, bytes(112)) + log.wqe(7, 2, send_invalidate, log.pointer(9)) +
                log.wqe(7, 3, log.WRITE, WRITE) +
                log.cqe(7, 3, log.REQ_ERR, log.WRITE, timestamp=0x8813))
        out = self.mt("replay", self.write("log", text), "--sim").stdout
        self.assertRegex(out, r"(?s)skipped 1 request: failed.*skipped 1 request: UMR.*"
                              r"substituted 1 request: SEND_INVAL.*Replay on.*1 of 3")

    def test_filters_and_a_pipe(self):
        source = self.write("log", log.writes(5, qpn=1 << 8) +
                            log.writes(7, qpn=2 << 8, start=9000))
        for args in ((), ("-o", "again")):
            with source.open() as file, self.spawn("cat", stdin=file) as pipe:
                self.assertEqual(self.replay("-", "--qpn", "0x200", *args,
                                             stdin=pipe.stdout)["requests"], 7)

    def test_the_runs_of_a_log_follow_each_other(self):
        source = self.write("log", paced_writes(5, 100_000) * 2)
        both, second = (self.json("replay", source, "--dry-run", *args)
                        for args in ((), ("--run", 2)))
        self.assertEqual(Counter(qp["sends"] for qp in both["plan"]["qps"]), {5: 2})
        self.assertAlmostEqual(both["planned_last_post_ns"], 800_000, delta=5000)
        self.assertEqual(second["planned_last_post_ns"], 400_000)


class Endings(ReplayCase):
    def refused(self, *args, **options):
        return self.mt("replay", *args, status=2, **options).stderr

    def test_bad_usage(self):
        source = self.write("log", log.writes(3))
        for args, words in (((), "needs an INPUT"), (("missing", "--sim"), "missing"),
                            ((source, "--sim", "-d", "x"), "do not go together"),
                            ((source, "--sim", "--speed", 0), "--speed"),
                            ((source, "--gbps", 5), "add --sim"),
                            ((source, "--sim", "--qpn", 1), "select no request"),
                            ((source, "--dry-run", "--run", 2), "no run 2"),
                            ((source, "--sim", "--cuda-sync"), "needs --cuda"),
                            ((source, "--connect", "1234"), "HOST:PORT"),
                            ((source, "--sim", "-o", source, "--force"), "is an input")):
            with self.subTest(args):
                self.assertIn(words, self.refused(*args))
        self.assertEqual(source.read_text(), log.writes(3))

    def test_no_device(self):
        source = self.write("log", log.writes(3))
        text = self.mt("sim", "--", MLX5TRACE, "replay", source, "-d", "mlx5_9", status=2).stderr
        self.assertIn("no RDMA device mlx5_9; there is mlx5_sim0", text)
        if list(Path("/dev").glob("infiniband/uverbs*")):
            self.skipTest("this machine has an RDMA device")
        self.assertIn("--sim", self.refused(source))

    def test_a_failure_leaves_earlier_output_alone(self):
        self.write("out", "earlier")
        text = self.refused(self.write("log", log.cqe(7, 0, log.REQ, log.SEND)), "--sim",
                            "-o", "out", "--force")
        self.assertRegex(text, r"^[^\n]*nothing to replay.*has no length.*\n$")
        self.assertEqual((self.tmp / "out").read_text(), "earlier")

    def test_a_stall_is_a_finding(self):
        result = self.replay(self.write("log", log.writes(3)), "--latency-ns", "30s",
                             "--timeout", "200ms", status=1)
        self.assertEqual((result["outcome"], result["completed"]), ("faulted", 0))
        self.assertIn("nothing has completed", result["error"])

    def test_a_long_pause_is_not_a_stall(self):
        self.assertEqual(self.replay(self.write("log", paced_writes(2, 500_000_000)),
                                     "--timeout", "200ms")["completed"], 2)

    def test_ctrl_c_gives_the_grade_so_far(self):
        source = self.write("log", paced_writes(2, 900_000_000_000))
        for args in ((), ("-o", "again")):
            process = self.spawn(MLX5TRACE, "replay", source, "--sim", *args)
            while "Replay on" not in process.stdout.readline():
                self.assertIsNone(process.poll())
            process.send_signal(signal.SIGINT)
            self.assertRegex(process.stdout.read(), r"(?s)interrupted.*requests +[01] of 2")
            self.finish(process, 3)
