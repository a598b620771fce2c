"""summarize, and the commands that read its output. Traces are the reference for summaries."""

import re
import socket
import subprocess

from harness import BUILD, MLX5TRACE, SAMPLES
from summaries import SummaryCase

MESSAGE_BYTES = 256 << 10  # of the modelled job, whose ring sends six in a step


class Reading(SummaryCase):
    def setUp(self) -> None:
        super().setUp()
        self.model("job.mlx5t", "ring", "ranks=4", "steps=30", "skew_us=3000")
        self.summarize_apart("job.mlx5t", range(4))

    def fetch(self, ranks: str) -> None:
        self.mt("edit", "job.mlx5t", "--rank", ranks, "-o", f"sums/trace-{ranks}.mlx5t")

    def test_stats_are_those_of_the_trace_with_peers_found_across_hosts(self):
        self.assert_same_stats(["sums"], ["job.mlx5t"])
        stats = self.json("stats", "sums")
        self.assertEqual(stats["received"]["bytes"], 4 * 30 * 6 * MESSAGE_BYTES)
        self.assertEqual({(link["rank"], link["peer_rank"]) for link in stats["links"]
                          if link["bytes"] >= MESSAGE_BYTES}, {(0, 1), (1, 2), (2, 3), (3, 0)})

    def test_filters_that_choose_origins(self):
        for choice in (("--rank", "1-2"), ("--host", "node3"), ("--nic", "mlx5_0")):
            self.assert_same_stats(["sums", *choice], ["job.mlx5t", *choice])
        self.assertIn("nothing in the", self.mt("stats", "sums", "--rank", 9, status=2).stderr)

    def test_a_summary_of_summaries_and_one_joined_by_cat(self):
        self.mt("summarize", "sums", "-o", "all.mlx5t")
        self.write("cat.mlx5t", b"".join(path.read_bytes() for path in self.tmp.glob("sums/*")))
        for inputs in (["all.mlx5t"], ["cat.mlx5t"], ["all.mlx5t", "sums", "cat.mlx5t"]):
            self.assert_same_stats(inputs, ["job.mlx5t"])

    def test_a_pipe(self):
        writer = self.spawn(MLX5TRACE, "summarize", "job.mlx5t", "-o", "-")
        self.assertEqual(self.mt("stats", "-", stdin=writer.stdout).stdout,
                         self.mt("stats", "job.mlx5t").stdout)

    def test_among_traces_no_rank_is_counted_twice(self):
        expected = self.json("stats", "job.mlx5t")
        self.fetch("1-2")
        self.write("sums/notes.txt", "nothing of ours\n")
        for _ in range(2):
            stats = self.json("stats", "sums")
            for key in ("entries", "sent", "received", "links"):
                self.assertEqual(stats[key], expected[key])
            (self.tmp / "sums/1.mlx5t").unlink(missing_ok=True)

    def test_beside_all_its_traces_only_those_are_read(self):
        for options in ((), ("--qpn", "0x101"), ("--from", "200ms")):
            self.assertEqual(self.json("stats", "sums", "job.mlx5t", *options),
                             self.json("stats", "job.mlx5t", *options))

    def test_a_shorter_trace_does_not_replace_its_summary(self):
        self.mt("edit", "job.mlx5t", "--to", "200ms", "-o", "sums/cut.mlx5t")
        self.assertEqual(*(self.json("stats", name)["sent"] for name in ("sums", "job.mlx5t")))

    def test_what_needs_entries_names_the_ranks(self):
        for command in (["decode"], ["explain"], ["audit"], ["replay", "--dry-run"],
                        ["edit", "-o", "out"], ["import", "-o", "out"], ["stats", "--errors"],
                        ["blame", "--from", "1ms"], ["report", "-o", "out", "--qpn", "0x101"]):
            with self.subTest(command=command):
                done = self.mt(*command, "sums", status=2)
                self.assertIn("fetch the traces of ranks 0-3 (on node0, ", done.stderr)
                self.assertEqual(done.stdout, "")
        self.assertIn("summary", self.mt("top", "sums/0.mlx5t", "--count", 1, status=2).stderr)
        self.fetch("1-2")
        self.assertIn("traces of ranks 0,3 ", self.mt("explain", "sums", status=None).stderr)
        self.mt("decode", "sums", "--strict", status=2)
        self.assertIn("of ranks 0,3 ", self.mt("stats", "sums", "--errors", status=2).stderr)
        self.mt("stats", "sums", "--opcode", "SEND", "--rank", "1-2")

    def test_diff(self):
        self.model("slow.mlx5t", "ring", "ranks=4", "steps=30", "bad=2", "late_us=4000")
        self.summarize_apart("slow.mlx5t", range(4), "slow")
        expected = self.json("diff", "job.mlx5t", "slow.mlx5t", "--as-nic", status=1)
        for sides in (("sums", "slow"), ("job.mlx5t", "slow"), ("sums", "slow.mlx5t")):
            result = self.json("diff", *sides, "--as-nic", status=1)
            self.assertEqual([reason["code"] for reason in result["reasons"]],
                             [reason["code"] for reason in expected["reasons"]])
        self.mt("diff", "sums", "job.mlx5t", "--as-nic")
        self.mt("diff", "sums", "slow.mlx5t", "--shape")

    def test_report(self):
        pages = [self.mt("report", name, "-o", "-").stdout for name in ("sums", "job.mlx5t")]
        for pattern in (r'<dl class="tiles">.*?</dl>', r' id="[\w-]+"',
                        r'id="slowest-table".*?\d [mu]s'):
            found = [re.findall(pattern, page, re.DOTALL) for page in pages]
            self.assertTrue(found[0])
            self.assertEqual(*found)
        self.assertIn("fetch the traces of ranks 0-3", pages[0])


class Sources(SummaryCase):
    def test_logs_captures_and_recordings(self):
        for sample in ("write-bw.log", "soft-roce.pcap", "remote-access-error.txt",
                       "overrun.mlx5t"):
            with self.subTest(sample=sample):
                self.mt("summarize", SAMPLES / sample, "-o", "s.mlx5t", "--force")
                self.assert_same_stats(["s.mlx5t"], [SAMPLES / sample])
                self.assert_same_stats(["s.mlx5t", SAMPLES / sample], [SAMPLES / sample])

    def test_errors_are_told_of(self):
        self.mt("summarize", SAMPLES / "overrun.mlx5t", "-o", "s.mlx5t")
        self.assertIn("Errors were seen by process", self.mt("explain", "s.mlx5t", status=2).stderr)
        self.assertIn("There were errors", self.mt("report", "s.mlx5t", "-o", "-").stdout)

    def test_losses_stay_with_it(self):
        self.mt("summarize", self.model("job.mlx5t", "ring", "lossy=4"), "-o", "s.mlx5t")
        self.assertFalse(self.json("stats", "s.mlx5t")["complete"])
        self.assertRegex(self.mt("stats", "s.mlx5t", "--strict", status=2).stderr,
                         "missing.*rank 4")

    def test_many_sizes_cost_precision_and_not_room(self):
        with (self.tmp / "mixed.mlx5t").open("wb") as file:
            subprocess.run([BUILD / "bench/traffic", "trace", "mixed", "300000", "2"], stdout=file,
                           check=True)
        self.mt("summarize", "mixed.mlx5t", "-o", "s.mlx5t")
        self.assertLess((self.tmp / "s.mlx5t").stat().st_size, 100_000 + 2 * 5000)
        ours, theirs = self.json("stats", "s.mlx5t"), self.json("stats", "mixed.mlx5t")
        error = ours.get("percentile_error", 1 / 256) + 1 / 256
        for row, expected in zip(ours["sizes"], theirs["sizes"], strict=True):
            for key, value in expected.items():
                if not isinstance(value, dict):
                    self.assertEqual(row[key], value)
                    continue
                self.assertEqual(row[key]["count"], value["count"])
                for name in ("p50_ns", "p99_ns"):
                    self.assertLessEqual(abs(row[key][name] - value[name]), value[name] * error)


class Writing(SummaryCase):
    def setUp(self) -> None:
        super().setUp()
        self.model("job.mlx5t", "ring", "ranks=4", "steps=4")

    def launch(self, job: int, *arguments: str, status: int = 0) -> list[str]:
        """Four processes at once, as Slurm starts them. In an argument, RANK is each one's."""
        processes = [self.spawn(MLX5TRACE, "summarize", "job.mlx5t",
                                *(argument.replace("RANK", str(rank)) for argument in arguments),
                                env={"SLURM_PROCID": str(rank), "SLURM_JOB_ID": str(job)})
                     for rank in range(4)]
        for process in processes:
            self.finish(process, status)
        return sorted(path.name for path in self.tmp.glob("sums/*"))

    def test_processes_that_want_one_name_write_one_summary(self):
        name = f"{socket.gethostname()}.mlx5t"
        self.assertEqual(self.launch(1, "-o", "sums/%h.mlx5t"), [name])
        self.launch(2, "-o", "sums/%h.mlx5t", status=2)
        self.assertEqual(self.launch(2, "-o", "sums/%h.mlx5t", "--force"), [name])
        self.assert_same_stats(["sums"], ["job.mlx5t"])

    def test_different_summaries_go_side_by_side_even_with_force(self):
        self.assertEqual(len(self.launch(1, "--rank", "RANK", "-o", "sums/%h", "--force")), 4)
        self.assert_same_stats(["sums"], ["job.mlx5t"])

    def test_refusals_leave_files_as_they_were(self):
        trace = (self.tmp / "job.mlx5t").read_bytes()
        self.write("other", "text")
        for options, message in ((("-o", "job.mlx5t", "--force"), "is an input"),
                                 (("-o", "other"), "--force"), ((), "give -o"),
                                 (("-o", "%x"), "after %"),
                                 (("-o", "no/such/file"), "cannot create"),
                                 (("-o", "s", "--from", "1ms"), "edit"),
                                 (("-o", "s", "--rank", "7"), "nothing in the input")):
            self.assertIn(message, self.mt("summarize", "job.mlx5t", *options, status=2).stderr)
        self.assertEqual(sorted(path.name for path in self.tmp.iterdir()), ["job.mlx5t", "other"])
        self.assertEqual((self.tmp / "job.mlx5t").read_bytes(), trace)
        self.assertEqual((self.tmp / "other").read_text(), "text")
