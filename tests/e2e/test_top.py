"""top. How soon it names a hang is measured in bench/top.py."""

import fcntl
import json
import os
import pty
import re
import shutil
import signal
import struct
import subprocess
import termios
import time
from typing import Any, Callable

import jobs
from harness import MLX5TRACE, PROGRAMS, SAMPLES, TIMEOUT_S, Case
from rings import ring


class TopCase(Case):
    def watch(self, *args: Any) -> subprocess.Popen:
        return self.spawn(MLX5TRACE, "top", *args, "--json", "--interval", "100ms")

    def await_frame(self, top: subprocess.Popen, wanted: Callable[[Any], Any]) -> Any:
        deadline = time.monotonic() + TIMEOUT_S
        for line in top.stdout:
            if wanted(frame := json.loads(line)):
                return frame
            self.assertLess(time.monotonic(), deadline, frame)
        self.fail(f"top ended: {top.stderr.read()}")


class RunningJob(TopCase):
    def test_it_names_the_rank_that_hangs_from_flight_recorders(self) -> None:
        (self.tmp / "run").mkdir()
        top = self.watch("run", "--prometheus", "run/job.prom")
        self.assertEqual(self.await_frame(top, bool)["ranks"], [])
        job = jobs.Job("ring", 3, {"steps": 9, "bytes": 4096, "bad": 1, "hang_at": 8},
                       record_options=("--last", "1M"))
        with jobs.running(job, self.tmp):
            frame = self.await_frame(top, lambda frame: any(
                found["kind"] == "hung" for found in frame["findings"])
                and [row["state"] for row in frame["ranks"]] == ["polling", "idle", "polling"])
            self.assertEqual((frame["findings"][0]["kind"], frame["findings"][0]["rank"]),
                             ("hung", 1))
            for row in frame["ranks"]:
                self.assertGreater(row["idle_ns"], 0.9e9)
                self.assertEqual(row["gbps"], 0)
            self.assertIn('\nmlx5trace_findings{kind="hung"} 1\n',
                          (self.tmp / "run/job.prom").read_text())
            top.send_signal(signal.SIGINT)
            self.finish(top)

    def test_a_computation_that_all_ranks_share_is_no_hang(self) -> None:
        (self.tmp / "run").mkdir()
        with jobs.running(jobs.Job("ring", 3, {"bytes": 4096, "pause_at": 4}), self.tmp):
            top = self.watch("run")
            frame = self.await_frame(top, lambda frame: len(frame["ranks"]) == 3 and all(
                (row["idle_ns"] or 0) > 2e9 for row in frame["ranks"]))
        self.assertNotIn("hung", [found["kind"] for found in frame["findings"]])

    def test_intervals_add_up_over_a_growing_file_a_late_rank_and_a_copy(self) -> None:
        ring(self, "whole", ranks=2)
        for rank in (0, 1):
            self.mt("edit", "whole", "--rank", rank, "-o", rank)
        first = (self.tmp / "0").read_bytes()
        (self.tmp / "run").mkdir()
        self.write("run/notes.txt", "Not a trace.\n")
        with (self.tmp / "run/0").open("wb", buffering=0) as growing:
            # As a recorder does.
            fcntl.lockf(growing, fcntl.LOCK_EX)
            growing.write(first[:len(first) // 2])
            top = self.watch("run")
            frames = [self.await_frame(top, bool)]
            shutil.copy(self.tmp / "1", self.tmp / "run/1")
            shutil.copy(self.tmp / "1", self.tmp / "run/copy")
            growing.write(first[len(first) // 2:])
        frames += map(json.loads, top.stdout)
        self.finish(top)
        self.assertEqual([(row["rank"], row["total"]["sent_bytes"], row["total"]["receives"])
                          for row in frames[-1]["ranks"]],
                         [(0, 50_000_000, 100), (1, 50_000_000, 100)])
        moving = [(frame, row) for frame in frames for row in frame["ranks"] if row["sends"]]
        self.assertEqual(sum(row["sent_bytes"] for _, row in moving), 100_000_000)
        for frame, row in moving:
            self.assertAlmostEqual(row["gbps"], 8 * row["sent_bytes"] / frame["interval_ns"], 4)
            self.assertEqual(row["max_ns"], 40000)

    def test_what_a_flight_recorder_keeps_of_deleted_segments_is_not_read_again(self) -> None:
        (self.tmp / "run").mkdir()
        # A rank more in each shows which were read.
        segments = [self.tmp / ring(self, f"run/.{ranks}", ranks=ranks, steps=1)
                    for ranks in (2, 3, 4)]
        with segments[0].open("ab") as first:
            # The start of a block, and the lock, make it one that is being written.
            first.write(b"\xb7")
            first.flush()
            fcntl.lockf(first, fcntl.LOCK_EX)
            segments[0].rename(self.tmp / "run/entries-00000001.mlx5t")
            top = self.watch("run")
            self.await_frame(top, lambda frame: frame["ranks"])
            segments[2].rename(self.tmp / "run/0-objects.mlx5t")
            segments[1].rename(self.tmp / "run/entries-00000002.mlx5t")
            self.await_frame(top, lambda frame: len(frame["ranks"]) > 2)
            (self.tmp / "run/entries-00000001.mlx5t").unlink()
        self.assertEqual(len(self.await_frame(top, lambda frame: frame["ended"])["ranks"]), 3)


class FinishedJob(TopCase):
    def test_a_cut_trace_has_ended_only_once_it_is_old(self) -> None:
        cut = self.write("cut", (self.tmp / ring(self, "job", ranks=2)).read_bytes()[:-1])
        frame = self.json("top", cut, "--count", 1)
        if frame["time_ns"] / 1e9 < cut.stat().st_mtime + 3:
            self.assertFalse(frame["ended"])
        os.utime(cut, (0, 0))
        self.assertTrue(self.json("top", cut)["ended"])

    def test_one_process_is_shown_by_qp_with_its_error(self) -> None:
        self.mt("record", "--sim", "-o", "run", "--", PROGRAMS / "streams", 2, 5, "overrun")
        frame = self.await_frame(self.watch("run"), lambda frame: frame["ended"])
        self.assertEqual([(row["total"]["sent_bytes"], row["total"]["errors"], row["state"])
                          for row in frame["qps"] if row["total"]["sends"]],
                         [(980 << 10, 1, "ended"), (980 << 10, 0, "ended")])
        text = self.mt("top", "run", "--count", 2, "--interval", "10ms").stdout
        self.assertEqual(len(re.findall(r"1 error so far.*simulated.*\n +QP +peer", text)), 2)
        self.assertNotIn("\x1b", text)

    def test_a_terminal_is_redrawn_with_the_blamed_rank_in_view(self) -> None:
        job = ring(self, "job", ranks=40, slow=33, slow_mbps=50000)
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 12, 300, 0, 0))
        self.mt("top", job, stdout=theirs, env={"TERM": "xterm"})
        os.write(theirs, b"\0")
        screen = b""
        while not screen.endswith(b"\0"):
            screen += os.read(ours, 65536)
        self.assertTrue(screen.startswith(b"\x1b[H\x1b[J"))
        self.assertLess(screen.count(b"\n"), 12)
        self.assertRegex(screen.decode(), r"slow_link: Rank 33 (.*\n)+ +\* +33 +node4 ")

    def test_bad_usage_harms_no_file(self) -> None:
        job = ring(self, "job", ranks=2, steps=1)
        before = (self.tmp / job).read_bytes()
        for args, message in (((job, "--prometheus", job), "is a trace"),
                              ((job, "--prometheus", "missing/a.prom"), "cannot create"),
                              ((job, "--interval", 1), "with its unit"),
                              ((job, "--rank", 9), "--rank"),
                              ((SAMPLES / "write-bw.log",), "not a trace"),
                              (("-",), "not a trace"), (("missing",), "cannot open")):
            self.assertIn(message, self.mt("top", *args, status=2).stderr)
        self.assertEqual((self.tmp / job).read_bytes(), before)


class Prometheus(TopCase):
    def test_the_file_is_replaced_and_its_series_are_bounded(self) -> None:
        with self.write("job.prom", "old").open() as old:
            self.mt("top", ring(self, "job", ranks=4100, steps=1), "--prometheus", "job.prom")
            self.assertEqual(old.read(), "old")
        text = (self.tmp / "job.prom").read_text()
        sent = dict(re.findall(r"^mlx5trace_sent_bytes_total{(.*)} (\d+)$", text, re.M))
        self.assertEqual((len(sent), sent['host="node2",rank="17"'], sent['host="",rank="other"']),
                         (4097, "500000", "2000000"))
        self.assertCountEqual([path.name for path in self.tmp.iterdir()], ["job", "job.prom"])
