"""What a report shows once Chromium has laid it out."""

import re
import unittest
from dataclasses import replace
from typing import Any, Optional

from chromium import Chromium, find_chromium
from harness import PROGRAMS, Case
from packets import WRITE_ONLY, Packet, ack, framed, pcap, reth
from rings import ring

SECTIONS = ["Findings", "Totals", "Over time", "Latency", "Sizes", "QPs", "Slowest requests",
            "Errors", "Losses", "Environment"]
MARKUP = "<img src=x onerror=alert(1)>'\"&amp;"

TEXTS = "body :not(svg, path, title, i, .bar)"
# A text's colour, and the first background behind it that is not transparent.
COLOURS = """[e instanceof SVGElement ? getComputedStyle(e).fill : getComputedStyle(e).color,
    (function behind(e) {
        const colour = getComputedStyle(e).backgroundColor;
        return colour == 'rgba(0, 0, 0, 0)' ? behind(e.parentElement) : colour;
    })(e)]"""


def luminance(colour: str) -> float:
    """As WCAG 2 defines it."""
    channels = (int(digits) / 255 for digits in re.findall(r"\d+", colour))
    return sum(weight * (value / 12.92 if value <= 0.04045 else ((value + 0.055) / 1.055) ** 2.4)
               for weight, value in zip((0.2126, 0.7152, 0.0722), channels))


def contrast(*colours: str) -> float:
    darker, lighter = sorted(map(luminance, colours))
    return (lighter + 0.05) / (darker + 0.05)


def writes(count: int, gap_us: float, latency_us: float, start_us: float = 0,
           first: int = 0) -> list[Packet]:
    """Of 1,000 bytes each."""
    return [packet for i in range(count) for packet in (
        Packet(start_us + i * gap_us, WRITE_ONLY, first + i, 1000, reth(1000)),
        ack(start_us + i * gap_us + latency_us, first + i))]


@unittest.skipUnless(find_chromium(), "Chromium is not installed (MLX5TRACE_CHROMIUM names one)")
class Report(Case):
    page: Chromium

    @classmethod
    def setUpClass(cls) -> None:
        cls.page = Chromium()
        cls.addClassCleanup(cls.page.close)

    def capture(self, name: str, packets: list[Packet]) -> str:
        ordered = sorted(packets, key=lambda packet: packet.time_us)
        return self.write(name, pcap(framed(ordered), snap_bytes=96)).name

    def record(self, name: str, *args: Any, env: Optional[dict[str, str]] = None) -> str:
        self.mt("record", "--sim", "-o", name, "--", PROGRAMS / "streams", *args, env=env)
        return name

    def show(self, *args: Any) -> None:
        self.path = self.tmp / "report.html"
        self.mt("report", *args, "-o", self.path, "--force")
        self.page.open(self.path)
        self.assertLess(self.path.stat().st_size, 2_000_000)
        self.assertEqual(self.page.requests, [self.path.as_uri()])
        self.assertEqual(self.page.each("script, img, link, iframe, [src]"), [])
        self.assertEqual(re.findall(r'nan\b|\binf\b|url\(|href="[^#]', self.path.read_text()), [])

    def reading(self, chart: str, axis: str, position: float) -> float:
        """The value at a position, by the labels of a linear axis, as a person reads it."""
        (low_at, low), *_, (high_at, high) = self.page.each(
            f"#{chart} text.{axis}", f"[+e.getAttribute('{axis}'), +e.textContent]")
        return low + (position - low_at) * (high - low) / (high_at - low_at)

    def level(self, chart: str, series: str, time: float) -> float:
        """How high a series is drawn at a time of the axis."""
        outline = self.page.each(f"#{chart} path.{series}", "e.getAttribute('d')")[0]
        y = next(float(y) for y, x in re.findall(r"V([\d.]+)H([\d.]+)", outline)
                 if self.reading(chart, "x", float(x)) > time)
        return self.reading(chart, "y", y)

    def test_charts_show_the_rates_and_the_stall_of_a_capture(self) -> None:
        late = writes(1, 1, 2000, start_us=4000, first=4000)
        self.show(self.capture("a.pcap", writes(4000, 1, 4) + late
                               + writes(2000, 2, 4, start_us=6000, first=4001)))
        self.assertEqual(self.page.each("h2"), SECTIONS)
        self.assertEqual(self.page.each("#traffic text.unit"), [
            word for unit in ("Gb/s", "million messages/s", "sends in flight")
            for word in ("time since the start of the trace (ms)", unit)])
        for chart, levels in (("bandwidth", (8, 0, 4)), ("rate", (1, 0, 0.5)),
                              ("depth", (4, 1, 2))):
            for time_ms, expected in zip((2, 5, 8), levels):
                self.assertAlmostEqual(self.level(chart, "series", time_ms), expected,
                                       delta=levels[0] * 0.03, msg=f"{chart} at {time_ms} ms")
        self.assertEqual(self.page.text("#total-requests dd"), "6,001")
        self.assertRegex(self.page.text("#total-median dd"), r"^4(\.0[01])? us$")
        slowest = self.page.table("slowest-table")[0]
        self.assertEqual((slowest["Latency"], slowest["Posted at"]), ("2 ms", "0.004000 s"))

        # The heat map's palest cell is the slow request: at 6 ms, and just above the 1 ms line.
        x, y = map(int, re.findall(r"\d+", self.page.each("#heat path.h0",
                                                          "e.getAttribute('d')")[0])[:2])
        lines = dict(self.page.each("#heat text.y", "[e.textContent, +e.getAttribute('y')]"))
        self.assertAlmostEqual(self.reading("heat", "x", x), 6, delta=0.15)
        self.assertAlmostEqual((lines["1 ms"] - y) / (lines["100 us"] - lines["1 ms"]), 0.3,
                               delta=0.1)
        self.assertNotIn("imulated", self.page.text("body"))

    def test_a_regression_is_overlaid_under_the_verdict_of_diff(self) -> None:
        base = self.capture("base.pcap", writes(4000, 1, 4))
        slow = self.capture("slow.pcap", writes(4000, 2, 8, start_us=10**6))
        self.show(slow, "--baseline", base)
        said = " ".join(self.mt("diff", base, slow, status=1).stdout.split())
        self.assertEqual(self.page.each("#findings .card", "e.id + ' ' + e.className")[0],
                         "verdict card bad")
        for sentence in self.page.each("#verdict h3, #verdict li"):
            self.assertIn(sentence, said)
        self.assertAlmostEqual(self.level("bandwidth", "baseline", 2), 8, delta=0.25)
        self.assertAlmostEqual(self.level("bandwidth", "sent", 6), 4, delta=0.25)
        self.assertEqual(len(self.page.each("#percentiles .curve, #heat, #baseline-heat")), 4)
        self.assertEqual(self.page.each("#total-median dd"), ["8 us\nbaseline 4 us"])
        self.show(base, "--baseline", base)
        self.assertEqual(self.page.each("#verdict", "e.className"), ["card good"])

    def test_the_stall_of_one_qp_is_a_gap_in_its_strip(self) -> None:
        other = [replace(packet, qpn=packet.qpn + 1) for packet in
                 writes(300, 10, 4, start_us=5) + writes(400, 10, 4, start_us=6005, first=300)]
        self.show(self.capture("a.pcap", writes(1000, 10, 4) + other))
        rows = dict(self.page.each("#strips text.y", "[e.textContent, +e.getAttribute('y')]"))
        ticks = dict(self.page.each("#strips text.x", "[e.textContent, +e.getAttribute('x')]"))
        self.assertEqual({qp: [any(self.page.each(
            "#strips path.heat", f"e.isPointInFill(new DOMPoint({ticks[ms]}, {y}))"))
            for ms in "2458"] for qp, y in rows.items()},
            {"0x11": [True] * 4, "0x12": [True, False, False, True]})

    def test_a_nak_stands_beside_the_request_that_it_delayed(self) -> None:
        again = writes(1, 1, 4, start_us=600, first=10)
        self.show(self.capture("a.pcap", writes(10, 10, 4) + writes(1, 1, 1, 100, 10)[:1]
                               + [ack(104, 10, syndrome=0x60)] + again))
        slowest, second, *_ = self.page.table("slowest-table")
        self.assertEqual((slowest["Latency"], slowest["On the wire"], second["On the wire"]),
                         ("504 us", "1 NAK, 1 retransmission", ""))
        self.assertEqual(len(self.page.each("#bandwidth path.mark.event")), 1)

    def test_64_qps_each_have_a_row_and_are_labelled_simulated(self) -> None:
        self.show(self.record("a.mlx5t", 64, 5))
        rows = self.page.table("qp-table")
        self.assertEqual(len({row["QP"] for row in rows}), 64)
        self.assertEqual({(row["Requests"], row["Bytes"], row["Failed"]) for row in rows},
                         {("20", "980 KiB", "0")})
        self.assertEqual([(row["Size"], row["Requests"]) for row in self.page.table("size-table")],
                         [("4 KiB", "320"), ("64 KiB", "960")])
        self.assertIn("not those of a NIC", self.page.text("#simulated"))
        titles = self.page.each("figcaption b")
        self.assertEqual((len(titles), sum("simulated" in title for title in titles)), (6, 6))

    def test_one_slow_rank_of_1024_is_named_first_and_shows_in_each_picture(self) -> None:
        self.show(ring(self, "job", ranks=1024, steps=30, slow=700, slow_mbps=25000, work_us=60))
        self.assertRegex(self.page.each("#findings .card")[0], r"^Rank 700 \(node87 mlx5_4\)")
        self.assertEqual(self.page.each("h2")[:2], ["Findings", "Ranks"])
        rows = self.page.each("#rank-strip text.y", "[e.textContent, +e.getAttribute('y')]")
        self.assertEqual([name for name, _ in rows[:3]], ["700", "0", "64"])
        self.assertGreaterEqual(min(b - a for (_, a), (_, b) in zip(rows, rows[1:])), 12)
        self.assertEqual([self.page.each("#rank-strip path.h5",
                                         f"e.isPointInFill(new DOMPoint(300, {y}))")
                          for _, y in rows[:2]], [[True], [False]])
        (x, y), = self.page.each(
            "#rate-map path.h5", "(b => [b.x + b.width / 2, b.y + b.height / 2])(e.getBBox())")
        for axis, position in (("x", x), ("y", y)):
            self.assertAlmostEqual(self.reading("rate-map", axis, position), 700, delta=16)
        self.assertEqual(list(self.page.table("pair-table")[0].values()),
                         ["rank 700 (node87 mlx5_4)", "rank 701 (node87 mlx5_5)", "14.3 MiB",
                          "25.0 Gb/s"])
        slowest = self.page.table("slowest-table")[0]
        self.assertEqual([slowest[key] for key in ("Latency", "Where", "Peer", "Size")],
                         ["160 us", "rank 700 (node87 mlx5_4)", "rank 701 QP 0x200", "488 KiB"])
        self.assertEqual([(row["Size"], row["Median latency"], row["Service time"])
                          for row in self.page.table("size-table")[:2]],
                         [("500000 B", "\u2013", "40.1 us"), ("0 B", "\u2013", "\u2013")])

    def test_an_error_comes_first_and_is_marked_in_time(self) -> None:
        self.show(self.record("a.mlx5t", 2, 20, "overrun"))
        self.assertIn("remote access error", self.page.text("#diagnosis h3"))
        self.assertIn("64 bytes past", self.page.text("#diagnosis"))
        self.assertLess(self.page.each("#diagnosis h3", "e.getBoundingClientRect().bottom")[0], 400)
        self.assertEqual([(row["Status"], row["Count"]) for row in self.page.table("error-table")],
                         [("REM_ACCESS_ERR", "1")])
        self.assertEqual(len(self.page.each("#traffic path.mark.error")), 3)

    def test_text_is_legible_in_light_and_dark_and_fits_a_narrow_window(self) -> None:
        self.show(self.record("a.mlx5t", 2, 20, "overrun"),
                  "--baseline", self.record("b.mlx5t", 2, 20))
        for scheme, dark in (("light", False), ("dark", True)):
            self.page.open(self.path, scheme, width=600)
            self.assertEqual(luminance(self.page.each("body", COLOURS)[0][1]) < 0.1, dark)
            for pair in set(map(tuple, self.page.each(TEXTS, COLOURS))):
                self.assertGreaterEqual(contrast(*pair), 4.5, f"{scheme} {pair}")
            self.assertEqual(self.page.evaluate("document.documentElement.scrollWidth"), 600)

    def test_markup_in_the_input_stays_text(self) -> None:
        self.show(self.record(MARKUP, 1, 2, MARKUP, env={"NCCL_IB_HCA": MARKUP}))
        self.assertEqual(self.page.text("h1"), MARKUP)
        self.assertIn(MARKUP, self.page.evaluate("document.title"))
        self.assertIn({"Setting": "$NCCL_IB_HCA", "Value": MARKUP},
                      self.page.table("environment-table"))

    def test_a_pasted_error_gets_a_diagnosis_and_no_invented_chart(self) -> None:
        self.show(self.write("paste.txt", "mlx5: node3: got completion with error:\n"
                             + "00000000 00000000 00000000 00000000\n" * 3
                             + "00000000 00008813 08000123 000007d2\n"))
        self.assertIn("remote access error", self.page.text("#diagnosis h3"))
        self.assertIn("00008813 08000123", self.page.text("#diagnosis pre"))
        self.assertEqual(self.page.each("svg"), [])
        self.assertEqual(self.page.text("#total-bandwidth dd"), "\u2013")

    def test_damage_is_announced(self) -> None:
        cut = self.write("a.pcap", pcap(framed(writes(50, 10, 4)))[:-20])
        self.show(cut)
        self.assertIn("Entries are missing", self.page.text("#findings"))
        self.assertEqual([row["Times"] for row in self.page.table("loss-table")], ["1"])
