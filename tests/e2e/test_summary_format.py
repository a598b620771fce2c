"""The stored form of summaries: its specification, its damage, and those of earlier releases."""

import summary_reader
from harness import ROOT, SAMPLES
from summaries import SummaryCase, named

KEPT = ROOT / "tests/traces/summaries"


class Format(SummaryCase):
    def test_the_specification_accounts_for_every_byte(self):
        self.model("job.mlx5t", "ring", "ranks=3", "steps=5", "bad=1", "stall_every=2")
        self.mt("summarize", "job.mlx5t", "--rank", 1, "-o", "job-1.mlx5t")
        self.mt("summarize", SAMPLES, "-o", "samples.mlx5t")
        self.assertTrue(list(summary_reader.parts((self.tmp / "samples.mlx5t").read_bytes())))
        (heading, body), = summary_reader.parts((self.tmp / "job-1.mlx5t").read_bytes())
        self.assertEqual((heading["host"], heading["origins"][0]["rank"]), ("node1", 1 + 1))
        self.assertEqual({queue["number"] for queue in body["queues"]}, {0x100, 0x102})
        self.assertEqual((body["sends"], body["polls"]), (5 * 6 * 2, 5 * 6 * 2))
        self.assertIn((0x0a, 5 * 6, 5 * 6 << 18), [(row["op"], row["requests"], row["bytes"])
                                                   for row in body["stats"][0]["sizes"]])

    def test_summaries_of_version_1(self):
        """The ring is model_job's, with: ranks=3 steps=12 skew_us=2000 bad=1 stall_every=3."""
        ring = KEPT / "v1-ring.mlx5t"
        self.assertEqual(self.json("stats", ring)["received"]["bytes"], 3 * 12 * 6 << 18)
        result = self.json("blame", ring, status=1)
        self.assertEqual(named(result), ("found", [("stalls", 1)]))
        self.assertEqual(result["findings"][0]["count"], 12 // 3)
        self.assertIn('id="slowest-table"', self.mt("report", ring, "-o", "-").stdout)
        trace = ROOT / "tests/traces/v1.mlx5t"
        self.assertIn("The same: 25 requests",
                      self.mt("diff", "--shape", KEPT / "v1.mlx5t", trace, status=None).stdout)
        for inputs in ([KEPT / "v1.mlx5t"], [KEPT / "v1.mlx5t", trace]):
            for key in ("entries", "sent", "received", "errors"):
                self.assertEqual(self.json("stats", *inputs)[key], self.json("stats", trace)[key])

    def test_damage_is_an_error_wherever_it_is(self):
        whole = (KEPT / "v1-ring.mlx5t").read_bytes()
        self.assertIn("ok, a summary of", self.mt("verify", KEPT / "v1-ring.mlx5t").stdout)
        for at in (*range(1, 60, 7), *range(60, len(whole), len(whole) // 12), len(whole) - 1):
            for bad in (whole[:at], whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1:]):
                self.assertIn("bad.mlx5t", self.mt("stats", self.write("bad.mlx5t", bad),
                                                   status=2).stderr)
        self.assertIn("DAMAGED", self.mt("verify", "bad.mlx5t", status=1).stdout)

    def test_sound_blocks_that_hold_the_wrong_thing(self):
        parts = summary_reader.raw_parts((KEPT / "v1-ring.mlx5t").read_bytes())
        heading, body = parts[-1]
        trace = (SAMPLES / "send-bw.mlx5t").read_bytes()
        self.mt("stats", self.write("s.mlx5t", summary_reader.pack(parts)))
        for content, message in (
                (summary_reader.pack(parts[::2]), "a process is missing"),
                (summary_reader.pack([(heading, b"\xff" * len(body))]), "cannot be"),
                (summary_reader.pack([(b"\x02" + heading[1:], body)]), "use a newer mlx5trace"),
                (summary_reader.pack(parts) + trace, "two files"),
                (trace + summary_reader.pack(parts), "a file of its own")):
            self.write("s.mlx5t", content)
            self.assertIn(message, self.mt("stats", "s.mlx5t", status=2).stderr)

    def test_members_of_a_later_release_are_skipped(self):
        parts = summary_reader.raw_parts((KEPT / "v1-ring.mlx5t").read_bytes())
        self.write("s.mlx5t", summary_reader.pack((head + b"\x07", body) for head, body in parts))
        self.assert_same_stats(["s.mlx5t"], [KEPT / "v1-ring.mlx5t"])
