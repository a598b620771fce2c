"""decode --format perfetto, read by the rules of Perfetto's JSON importer."""

import json
import os
import subprocess
from collections import defaultdict
from typing import Any, NamedTuple

from harness import MLX5TRACE, PROGRAMS, Case
from packets import SEND_ONLY, UD, WRITE_ONLY, Packet, ack, deth, framed, pcap, reth
from rings import ring


class Slice(NamedTuple):
    track: str
    name: str
    start_us: float
    end_us: float
    args: dict[str, Any]
    inside: list[str]


class Imported:
    """Events are sorted by time, and async ones paired by process, category and id."""

    def __init__(self, text: str) -> None:
        self.document = json.loads(text)
        self.processes: dict[int, str] = {}
        self.threads: dict[int, str] = {}
        self.slices: list[Slice] = []
        self.instants: list[dict[str, Any]] = []
        self.marks: list[dict[str, Any]] = []
        self.counters: dict[str, list[tuple[float, float]]] = defaultdict(list)
        self.unfinished: dict[Any, tuple[dict[str, Any], list[str]]] = {}
        for event in sorted(self.document["traceEvents"], key=lambda event: event["ts"]):
            assert event["ts"] >= 0 and event["pid"] > 0, event
            self.take(event)
        assert not self.unfinished
        assert {event["pid"] for event in self.document["traceEvents"]} == set(self.processes)

    def take(self, event: dict[str, Any]) -> None:
        key = (event["pid"], event.get("cat"), event.get("id2", {}).get("local"))
        if event["name"] == "thread_name":
            self.threads[event["tid"]] = event["args"]["name"]
        elif event["ph"] == "M":
            self.processes[event["pid"]] = event["args"]["name"]
        elif event["ph"] == "C":
            for unit, value in event["args"].items():
                self.counters[f"{event['name']} {unit}"].append((event["ts"], value))
        elif event["ph"] == "i":
            self.marks.append(event)
        elif event["ph"] == "n" and key in self.unfinished:
            self.unfinished[key][1].append(event["name"])
        elif event["ph"] == "n":
            self.instants.append(event)
        elif event["ph"] == "b":
            assert key not in self.unfinished, event
            self.unfinished[key] = (event, [])
        else:
            begin, inside = self.unfinished.pop(key)
            assert (event["ph"], event["name"]) == ("e", begin["name"]), event
            self.slices.append(Slice(self.threads[begin["tid"]], begin["name"], begin["ts"],
                                     event["ts"], begin["args"], inside))


def write(time_us: float, psn: int) -> Packet:
    return Packet(time_us, WRITE_ONLY, psn, 1000, reth(1000))


def log_of_sends(ticks: list[int]) -> str:
    """MLX5_DEBUG's text for the completions of sends on QP 0x1a."""
    text = ""
    for index, stamp in enumerate(ticks):
        words = [0] * 13 + [stamp, 0x0a00001a, index << 16]
        text += "mlx5_get_next_cqe:1: dump cqe for cqn 0x5:\n"
        text += "".join(" ".join(f"{word:08x}" for word in words[at:at + 4]) + "\n"
                        for at in range(0, 16, 4))
    return text


class Perfetto(Case):
    def draw(self, *args: Any) -> Imported:
        done = self.mt("decode", *args, "--format", "perfetto")
        self.stderr = done.stderr
        return Imported(done.stdout)

    def capture(self, *packets: Packet) -> Imported:
        return self.draw(self.write("a.pcap", pcap(framed(packets))))

    def test_overlapping_requests_keep_their_own_ends(self) -> None:
        drawn = self.capture(write(0, 0), write(2, 1), write(4.5, 2), ack(10, 0), ack(12, 1),
                             ack(20.001, 2))
        self.assertEqual([(each.start_us, each.end_us) for each in drawn.slices],
                         [(0, 10), (2, 12), (4.5, 20.001)])
        self.assertEqual({each.track for each in drawn.slices}, {"QP 0x11 to 192.0.2.2"})
        self.assertEqual(list(drawn.processes.values()), ["192.0.2.1"])
        self.assertEqual(drawn.counters["QP 0x11 to 192.0.2.2 queue depth sends"],
                         [(0, 1), (2, 2), (4.5, 3), (10, 2), (12, 1), (20.001, 0)])
        self.assertNotIn("clocks", drawn.document["metadata"])

    def test_a_slice_is_named_after_its_qp_and_operation(self) -> None:
        drawn = self.capture(write(0, 0), Packet(1, SEND_ONLY, 1, 8), ack(2, 1))
        self.assertEqual([(each.track, each.name) for each in drawn.slices],
                         [("QP 0x11 to 192.0.2.2", f"QP 0x11 to 192.0.2.2 {operation}")
                          for operation in ("RDMA_WRITE", "SEND")])

    def test_bandwidth_adds_up_to_the_bytes(self) -> None:
        drawn = self.capture(*(packet for i in range(3000)
                               for packet in (write(i, i), ack(i + 0.5, i))))
        steps = drawn.counters["bandwidth wire to 192.0.2.2 Gb/s"]
        bits = sum(gbps * (end - start) * 1000 for (start, gbps), (end, _) in zip(steps, steps[1:]))
        self.assertAlmostEqual(bits / 8, 3000 * 1000, delta=30)
        self.assertAlmostEqual(steps[10][1], 8, delta=0.3)

    def test_a_nak_is_drawn_inside_the_request_that_it_delayed(self) -> None:
        drawn = self.capture(write(0, 0), write(1, 1), ack(2, 0), ack(3, 1, syndrome=0x60),
                             write(50, 1), ack(52, 1))
        self.assertEqual([each.inside for each in drawn.slices], [[], ["NAK", "RETRANSMISSION"]])
        self.assertEqual([(mark["ts"], mark["name"]) for mark in drawn.marks],
                         [(3, "wire event: NAK on QP 0x11"),
                          (50, "wire event: RETRANSMISSION on QP 0x11")])

    def test_a_datagram_has_no_duration(self) -> None:
        drawn = self.capture(*(Packet(i, UD | SEND_ONLY, i, 64, deth(0x33)) for i in range(3)))
        self.assertEqual((drawn.slices, [each["ts"] for each in drawn.instants]), ([], [0, 1, 2]))

    def test_a_log_gives_instants_and_says_what_its_times_are(self) -> None:
        log = self.write("a.log", log_of_sends([1000, 1500, 3000]))
        drawn = self.draw(log, "--clock-khz", 500000)
        self.assertEqual((drawn.slices, [each["ts"] for each in drawn.instants]), ([], [0, 1, 4]))
        self.assertNotIn("tick", self.stderr + str(drawn.processes))
        drawn = self.draw(log)
        self.assertIn("a tick is drawn as 1 ns", str(drawn.processes))
        self.assertIn("--clock-khz", self.stderr)
        self.assertNotIn("too large", self.stderr)

    def test_a_recording_has_a_track_for_each_qp_and_a_mark_for_its_error(self) -> None:
        self.mt("record", "--sim", "-o", "a.mlx5t", "--", PROGRAMS / "streams", 3, 5, "overrun")
        drawn = self.draw("a.mlx5t")
        self.assertEqual((len(drawn.slices), len({each.track for each in drawn.slices})), (46, 3))
        self.assertEqual([each["args"]["end"] for each in drawn.instants],
                         ["unsignaled: done by then at the latest"] * 15)
        signaled = [row for row in self.rows("a.mlx5t", "-r", "request") if row["latency_ns"]]
        self.assertEqual(sorted((round(each.start_us * 1000), round(each.end_us * 1000))
                                for each in drawn.slices),
                         sorted((int(row["post_ns"]), int(row["complete_ns"])) for row in signaled))
        self.assertEqual([mark["name"].split(" on ")[0] for mark in drawn.marks
                          if mark["cat"] == "error"], ["error: REM_ACCESS_ERR"])
        self.assertIn("(simulated)", *drawn.processes.values())
        self.assertEqual(len(self.draw("a.mlx5t", "--errors").slices), 1)

    def test_unsignaled_data_keeps_its_time_and_the_start_is_a_date(self) -> None:
        drawn = self.draw(ring(self, "ring", ranks=2, steps=1), "--rank", 0, "--qpn", "0x100")
        self.assertEqual([(each.start_us, each.end_us, each.args["length"],
                           each.args.get("covered_bytes")) for each in drawn.slices],
                         [(20, 60, 500000, None), (20, 60, 0, 500000)])
        self.assertEqual(drawn.document["baseTimeNanoseconds"], 1700000000 * 10**9)
        self.assertNotIn("baseTimeNanoseconds",
                         self.draw(self.write("a.log", log_of_sends([1, 2]))).document)

    def test_a_result_too_large_for_a_browser_gets_advice(self) -> None:
        log = log_of_sends(list(range(1, 65537)))
        decode = self.spawn(MLX5TRACE, "decode", "-", "--format", "perfetto", "-o", os.devnull,
                            stdin=subprocess.PIPE)
        for _ in range(24):
            decode.stdin.write(log)
        self.assertRegex(self.finish(decode).stderr, "too large for a browser.*--from and --to")

    def test_unusable_input_leaves_no_file(self) -> None:
        self.mt("decode", self.write("a.txt", "nothing\n"), "--format", "perfetto", "-o", "a.json",
                status=2)
        self.assertFalse((self.tmp / "a.json").exists())
