"""A replay, recorded, has the work of its original."""

from collections import Counter

from harness import MLX5TRACE
from perftest import run_pair
from replaying import STAND_IN, ReplayCase, by_qp, mark, paced_writes, sizes

SHAPE = ("opcode", "length", "signaled", "inline", "num_sge", "fence", "solicited", "imm",
         "batch_end", "qp_type")


class Mixes(ReplayCase):
    def test_every_mode_keeps_each_qps_requests_in_order(self):
        for seed, mode in enumerate(("timed", "dependent", "asap"), 1):
            with self.subTest(mode):
                trace = self.mix(seed, threads=seed)
                result = self.replay(trace, "--mode", mode, "-o", mode)
                self.assertEqual((result["requests"], result["completed"]), (300 * seed,) * 2)
                self.assertEqual(by_qp(self.sends(mode), *SHAPE), by_qp(self.sends(trace), *SHAPE))
                self.assertEqual(result["plan"]["stand_in_qps"], 0)
                self.assertEqual(result["plan"]["threads"], seed)
                self.assertEqual(result["signals_added"],
                                 result["plan"]["substituted"].get("signal_added", 0))
                self.assert_same_shape(trace, mode)
                self.assertEqual(self.json("stats", mode)["environment"]["replay_mode"], mode)

    def offsets(self, trace, key, address):
        starts = {item[key]: int(item["addr"], 0)
                  for item in self.objects(trace) if item["kind"] == "mr"}
        return Counter(int(row[address], 0) - starts[row[key]] for row in self.sends(trace)
                       if row[address] and row["length"] != "0")

    def sharing(self, trace):
        """How many QPs are on each CQ and on each SRQ."""
        qps = {item["number"]: item for item in self.objects(trace) if item["kind"] == "qp"}
        return [sorted(Counter(qp[name] for qp in qps.values() if qp.get(name)).values())
                for name in ("send_cqn", "srqn")]

    def test_offsets_order_and_shared_queues_are_kept(self):
        trace = self.mix(4)
        self.replay(trace, "-o", "again")
        for columns in (("lkey", "addr"), ("rkey", "remote_addr")):
            self.assertEqual(self.offsets("again", *columns), self.offsets(trace, *columns))
        self.assertEqual(self.sharing("again"), self.sharing(trace))
        self.assertTrue(self.sharing(trace)[1], "the mix has no SRQ")
        self.assertEqual([row["length"] for row in self.sends("again")],
                         [row["length"] for row in self.sends(trace)])
        self.assertFalse({row["addr"] for row in self.sends("again") if row["addr"]} &
                         {row["addr"] for row in self.sends(trace)})

    def test_a_small_footprint_keeps_alignment(self):
        trace = self.mix(5)
        result = self.replay(trace, "--memory", "64K", "-o", "again")
        self.assertLessEqual(result["plan"]["memory_bytes"], 64 << 10)
        self.assertIn("offsets wrap", " ".join(result["plan"]["notes"]))
        self.assertEqual(*([(row["length"], row["addr"][-3:]) for row in self.sends(name)]
                           for name in (trace, "again")))

    def test_each_posting_thread_gets_one_up_to_the_limit(self):
        trace = self.mix(6, 100, threads=3)
        for threads in (1, 3):
            self.replay(trace, "--threads", threads, "-o", threads)
            self.assertEqual(len({row["tid"] for row in self.sends(threads)}), threads)

    def test_verify_compares_every_byte_of_every_lap(self):
        trace = self.mix(7, threads=2)
        moved = sum(int(row["length"]) for row in self.sends(trace)
                    if "ATOMIC" not in row["opcode"])
        for mode, memory in (("timed", "1G"), ("dependent", "1M"), ("asap", "1M")):
            with self.subTest(mode):
                result = self.replay(trace, "--verify", "--loop", 3, "--mode", mode, "--memory",
                                     memory)
                self.assertEqual((result["requests"], result["verified_bytes"]), (1800, 3 * moved))

    def test_a_replay_of_a_replay_knows_what_was_added(self):
        trace = self.mix(9)
        self.assertGreater(self.replay(trace, "-o", "once")["signals_added"], 0)
        self.replay("once", "-o", "twice")
        self.assert_same_shape(trace, "twice")

    def test_a_long_run_is_announced(self):
        trace = self.write("log", paced_writes(4, 10**10))
        for args, announced in (((), True), (("--speed", 10), False), (("--mode", "asap"), False)):
            text = self.mt("replay", trace, "--dry-run", *args).stdout
            self.assertEqual("the run takes about 30" in text, announced, text)

    def test_roce(self):
        text = self.mt("replay", self.mix(8), "--sim", "--verify",
                       env={"MLX5TRACE_SIM_LINK": "roce"}).stdout
        self.assertRegex(text, r"GID \d+, looped back")
        self.assertIn("all data arrived intact", text)


class Perftest(ReplayCase):
    def record(self, program, *args):
        recorder = [MLX5TRACE, "record", "--sim", "--lossless", "--force", "-o"]
        (self.tmp / "both").mkdir(exist_ok=True)
        run_pair(self, program, *args, server=[*recorder, "both/server", "--"],
                 client=[*recorder, "both/client", "--"])

    def check(self, trace, expected, stand_ins=0):
        result = self.replay(trace, "--max-gap", "1ms", "-o", "again", "--force")
        rows = self.sends("again")
        self.assertEqual(sizes(rows), expected)
        self.assertEqual(sum(mark(row) == STAND_IN for row in rows), stand_ins)
        self.assertEqual(result["requests"], result["trace"]["requests"])
        self.assert_same_shape(trace, "again")

    def test_either_end_or_both_replay_each_message_once(self):
        self.record("ib_send_bw", "-s", 3000, "-n", 200, "-q", 2)
        self.check("both/client", {("SEND", 3000): 400})
        self.check("both/server", {("SEND", 3000): 400}, stand_ins=400)
        self.check("both", {("SEND", 3000): 400})

    def test_a_cut_with_receives_whose_sends_came_before_it(self):
        self.record("ib_send_lat", "-s", 100, "-n", 20)
        posts = [row["post_ns"] for row in self.rows("both", "--records", "request")
                 if row["opcode"] == "SEND"]
        last_but_one = sorted(map(int, posts))[-2]
        self.mt("edit", "both", "--from", f"{last_but_one + 1}ns", "-o", "cut")
        self.assertEqual(self.replay("cut", "-o", "again")["plan"]["sends_from_receives"], 1)
        self.assert_same_shape("cut", "again")

    def test_datagrams(self):
        self.record("ib_send_lat", "-c", "UD", "-s", 100, "-n", 20)
        self.check("both/client", {("SEND", 100): 40}, stand_ins=20)
        self.check("both", {("SEND", 100): 40})

    def test_batches_and_moderated_signals(self):
        self.record("ib_write_bw", "-s", 64, "-n", 640, "-l", 32, "-Q", 16, "-c", "UC")
        self.check("both/client", {("RDMA_WRITE", 64): 640})
        self.assertEqual(by_qp(self.sends("again"), *SHAPE),
                         by_qp(self.sends("both/client"), *SHAPE))

    def test_mtu_and_read_depth(self):
        self.record("ib_read_bw", "-s", 5000, "-n", 50, "-m", 1024, "-o", 4, "-u", 17, "-S", 3)
        self.check("both/client", {("RDMA_READ", 5000): 50})
        qpn = self.sends("again")[0]["qpn"]
        qp = [item for item in self.objects("again")
              if item["kind"] == "qp" and item["number"] == qpn][-1]
        self.assertEqual([qp[name] for name in ("mtu_bytes", "max_rd_atomic", "timeout",
                                                "service_level")], [1024, 4, 17, 3])

    def test_a_slower_link_makes_a_dependent_replay_longer(self):
        """No link can beat its rate, so these bounds hold on a loaded machine too."""
        self.record("ib_write_bw", "-s", 65536, "-n", 100, "-t", 4)
        slow = self.replay("both/client", "--mode", "dependent", "--gbps", 0.5)
        self.assertGreater(slow["last_post_ns"], 95 * 65536 * 8 / 0.5)
