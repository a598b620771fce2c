"""stats and diff. Timing verdicts rest on made-up captures, whose times no load can change."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import packets
from harness import MLX5TRACE, PROGRAMS, REFERENCE, Case, needs_reference, read_tsv
from perftest import run_pair
from rings import ring

NAK_SEQUENCE = 0x60


class StatsCase(Case):
    def capture(self, name: str, period_us: float = 100, ack_us: float = 10, count: int = 100,
                start_us: float = 0, qpn: int = 0x11, nak: bool = False) -> Path:
        """Writes of 1000 bytes, one in each period."""
        sent = []
        for psn in range(count):
            at_us = start_us + psn * period_us
            write = packets.Packet(at_us, packets.WRITE_ONLY, psn, 1000, packets.reth(1000), qpn)
            sent.append(write)
            if nak and psn == count // 2:
                sent += [packets.ack(at_us + 1, psn, NAK_SEQUENCE, qpn + 1),
                         replace(write, time_us=at_us + 2)]
            sent.append(packets.ack(at_us + ack_us, psn, qpn=qpn + 1))
        (self.tmp / name).parent.mkdir(exist_ok=True)
        return self.write(name, packets.pcap(packets.framed(sent)))

    def perftest(self, name: str, program: str, *args: Any) -> str:
        """A folder with the traces of both ends."""
        (self.tmp / name).mkdir()
        run_pair(self, program, *args,
                 **{end: [MLX5TRACE, "record", "--sim", "-o", f"{name}/{end}", "--"]
                    for end in ("server", "client")})
        return name


class Stats(StatsCase):
    def test_figures_of_a_capture(self) -> None:
        result = self.json("stats", self.capture("a.pcap", nak=True))
        total = result["total"]
        self.assertEqual((total["requests"], total["bytes"]), (100, 100000))
        self.assertAlmostEqual(total["gbps"], 800000 / 9910000)
        self.assertEqual(total["wire_to_ack"]["p99_ns"], 10000)
        self.assertEqual(total["wire_to_ack"]["histogram"],
                         [{"from_ns": 8192, "below_ns": 16384, "count": 100}])
        self.assertIsNone(total["post_to_nic"])
        self.assertEqual(result["wire_events"], {"NAK": 1, "RETRANSMISSION": 1})

    def test_a_recording_of_perftest_gives_its_arguments_back(self) -> None:
        args = "-s 64 -n 400 -q 2 -t 32 -Q 8 -l 8 -I 64 -m 1024"
        run = self.perftest("run", "ib_send_bw", *args.split())
        result = self.json("stats", run)
        self.assertEqual(result["perftest"], f"ib_send_bw {args}")
        self.assertEqual([result[key]["bytes"] for key in ("total", "sent", "received")],
                         [800 * 64] * 3)
        self.assertEqual(result["sent"]["post_to_nic"]["count"], 100)
        self.assertIsNone(result["received"]["post_to_poll"])
        self.assertEqual([row["requests"] for row in result["groups"]], [400] * 4)
        self.assertRegex(self.mt("stats", run).stdout, "^Simulated: .* not a NIC's")

    def test_the_perftest_command_gives_the_same_traffic_or_there_is_none(self) -> None:
        for nth, command in enumerate((
                "ib_write_bw -s 512 -n 40 -b -t 8 -Q 4",
                "ib_send_bw -s 512 -n 40 -b -q 2 -t 8 -Q 4",
                "ib_write_bw -s 512 -n 40 -q 2 -t 1 -Q 1",
                "ib_write_bw -s 512 -n 40 -t 1 -Q 1",
                "ib_write_lat -s 512 -n 40 -I 0")):
            run = self.perftest(f"run{nth}", *command.split(), "-m", 1024)
            self.assertEqual(self.json("stats", run)["perftest"], f"{command} -m 1024")
        self.assertIn(" -b -q 2 ", self.json("stats", "run1/client")["perftest"])
        # Two tests at once have four ends, and perftest has no ring.
        self.assertIsNone(self.json("stats", "run0", "run3")["perftest"])
        self.assertIsNone(
            self.json("stats", ring(self, "ring"), "--opcode", "RDMA_WRITE")["perftest"])

    def test_a_slow_rank_comes_first_with_the_rate_of_its_unsignaled_data(self) -> None:
        job = ring(self, "job", ranks=30, steps=20, qps=2, slow=23, slow_mbps=80000)
        result = self.json("stats", job)
        self.assertEqual([(row["rank"], row["outlier"], row["busy_gbps"])
                          for row in result["ranks"]],
                         [(23, "busy_rate", 80)]
                         + [(rank, None, 100) for rank in range(30) if rank != 23])
        self.assertEqual({row["sent"]["bytes"] for row in result["ranks"]}, {40 * 500000})
        self.assertEqual([(link["rank"], link["peer_rank"], link["bytes"])
                          for link in result["links"]],
                         [(rank, (rank + 1) % 30, 40 * 500000) for rank in range(30)])
        self.assertEqual({(row["peer_rank"] - row["rank"]) % 30 for row in result["qps"]
                          if row["direction"] == "sent"}, {1})
        self.assertRegex(self.mt("stats", job).stdout,
                         r"outliers first\n.*\n  rank 23 \(node2 mlx5_7\) .* 80 .*20% below"
                         r"(.*\n){20}  and 10 more that do not stand out")

    def test_input_text_stays_text(self) -> None:
        self.mt("record", "--sim", "-o", "run", "--", PROGRAMS / "streams", 1, 1, "\x1b[2J")
        self.assertIn("\\x1b[2J", self.mt("stats", "run").stdout)

    @needs_reference
    def test_logs_give_their_programs_requests_and_no_latency(self) -> None:
        for row in read_tsv(REFERENCE / "debug-logs/expected.tsv"):
            if row["state"] != "whole" or row["file"] == "wr_abort.log":
                continue
            log = REFERENCE / "debug-logs" / row["file"]
            result = self.json("stats", log, "--clock-khz", 10**6)
            posted = [f"{size['opcode']}:{size['max_bytes']}:{size['requests']}"
                      for size in result["sizes"] if size["signaled"] is not None]
            self.assertCountEqual(posted, row["wqes (opcode:bytes:count)"].split())
            for key in ("post_to_nic", "nic_to_poll", "post_to_poll", "post_to_post"):
                self.assertIsNone(result["total"][key])

    @needs_reference
    def test_aborted_wqes_are_in_no_depth(self) -> None:
        """The program aborts three WQEs, and then has two writes in flight."""
        total = self.json("stats", REFERENCE / "debug-logs/wr_abort.log")["total"]
        self.assertEqual((total["requests"], total["mean_depth"], total["max_depth"]), (2, 1.5, 2))

    @needs_reference
    def test_a_log_has_a_rate_only_with_its_clock(self) -> None:
        log = REFERENCE / "field-logs/00-send-bw-receiver.txt"
        self.assertIsNone(self.json("stats", log)["total"]["gbps"])
        self.assertAlmostEqual(self.json("stats", log, "--clock-khz", 10**6)["total"]["gbps"],
                               65536 * 8 / 2960)


class Diff(StatsCase):
    def test_exit_status_and_reasons(self) -> None:
        base = self.capture("base")
        self.mt("diff", base, self.capture("close", period_us=104))
        self.mt("diff", base, self.capture("faster", period_us=50, ack_us=5))
        slow = self.capture("slow", period_us=110, ack_us=20, nak=True)
        self.assertRegex(self.mt("diff", base, slow, status=1).stdout,
                         r"(?s)1\. Environment.*wire NAK +0 +1.*2\. Posted work\s+The same"
                         r".*3\. Time.*Regression.* 10\.0% longer.* 100\.0% longer.*fabric.*NAK")
        self.mt("diff", base, slow, "--threshold", "101%")
        few = self.capture("few", count=5)
        self.assertEqual(self.json("diff", few, few, status=3)["reasons"][0]["code"],
                         "too_few_samples")
        cut = self.write("cut", base.read_bytes()[:-7])
        self.assertIn("lost entries", self.mt("diff", base, cut, status=3).stdout)
        self.mt("diff", base, "missing", status=2)

    def test_a_folder_holds_runs_or_one_job(self) -> None:
        for nth, percent in enumerate((-1, 0, 1)):
            self.capture(f"runs/{nth}", period_us=100 + percent, start_us=nth * 10**6)
            self.capture(f"slow/{nth}", period_us=110 + percent, start_us=nth * 10**6)
            self.capture(f"noisy/{nth}", period_us=106 + 15 * percent, start_us=nth * 10**6)
            self.capture(f"job/{nth}", start_us=nth, qpn=0x100 * (nth + 1))
        self.write("runs/README", "Taken before the update.\n")
        result = self.json("diff", "runs", "slow", status=1)
        self.assertEqual((result["base"]["runs"], result["new"]["runs"]), (3, 3))
        pace = result["measures"]["pace"]
        # Student's t for 4 degrees of freedom is 2.776, and the runs vary by 1%.
        self.assertAlmostEqual(pace["change_percent"], 10, delta=0.01)
        self.assertAlmostEqual(pace["high_percent"] - pace["low_percent"], 4.8, delta=0.1)
        self.mt("diff", "slow", "runs")
        self.assertIn("add runs", self.mt("diff", "runs", "noisy", status=3).stdout)
        job = self.json("diff", "job", "job")["base"]
        self.assertEqual((job["runs"], job["total"]["requests"]), (1, 300))
        self.assertEqual(self.json("diff", "job", "job", "--folder", "runs")["base"]["runs"], 3)

    def test_the_software_device_is_not_compared_with_hardware(self) -> None:
        self.mt("record", "--sim", "-o", "run", "--", PROGRAMS / "streams", 1, 30)
        self.assertIn("software device", self.mt("diff", self.capture("a"), "run", status=3).stdout)

    def test_the_shape_differs_only_with_the_work(self) -> None:
        common = ["-n", 64, "-s", 64, "-Q", 8, "-I", 0]
        base = self.perftest("base", "ib_write_bw", *common)
        self.mt("diff", "--shape", base, self.perftest("again", "ib_write_bw", *common))
        other = self.perftest("other", "ib_write_bw", *common, "-Q", 4, "-I", 64, "-l", 8)
        work = self.json("diff", "--shape", base, other, status=1)["work"]
        self.assertEqual({change["name"]: (change["base"], change["new"]) for change in work},
                         {"signaled": (8, 16), "inline": (0, 64), "SGEs": (64, 0),
                          "doorbells": (64, 8)})

    def test_either_end_has_the_shape_of_its_replay(self) -> None:
        run = self.perftest("run", "ib_send_bw", "-n", 50, "-s", 512, "-q", 2, "-Q", 8)
        for nth, part in enumerate((run, f"{run}/client", f"{run}/server")):
            self.mt("replay", part, "--sim", "-o", nth)
            self.mt("diff", "--shape", part, nth)
        self.mt("diff", "--shape", f"{run}/client", f"{run}/server", status=1)
