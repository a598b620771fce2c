"""A run's folder holds copies, merged traces, logs and our own reports beside the recordings."""

import os
import shutil
import signal
import subprocess
import tarfile
import zipfile
from typing import Any

from harness import MLX5TRACE, SAMPLES
from logs import error_cqe, error_dump, lines
from recording import STEPS, TRACE, RecordCase, numbers, recorder

WRITES = 500


class FolderCase(RecordCase):
    def setUp(self) -> None:
        super().setUp()
        self.folder = self.tmp / "run"
        self.folder.mkdir()

    def record_rank(self, rank: int, *steps: Any, **env: str) -> str:
        self.finish(self.spawn(*recorder(output="run/rank%r.mlx5t"), STEPS, *steps,
                               env={"PMI_RANK": str(rank), **env}))
        return f"run/rank{rank}.mlx5t"

    def everything(self, *inputs: Any) -> list[str]:
        return [self.mt("decode", *inputs, "--records", records, "--strict").stdout
                for records in ("request", "object")]


class Recordings(FolderCase):
    def test_an_entry_counts_once_however_many_files_hold_it(self) -> None:
        ranks = [self.record_rank(rank, "burst", WRITES) for rank in range(2)]
        expected = self.everything("run")
        self.assertEqual(len(expected[0].splitlines()), 1 + 2 * WRITES)
        makers = {
            "copy": lambda name: shutil.copy(self.tmp / ranks[0], self.tmp / name),
            "merged": lambda name: self.mt("edit", *ranks, "-o", name),
            "filtered": lambda name: self.mt("edit", ranks[0], "--opcode", "RDMA_WRITE", "--from",
                                             self.rows(ranks[0])[100]["host_ns"], "-o", name),
            "scrubbed": lambda name: self.mt("edit", ranks[1], "--scrub", "-o", name,
                                             env={"XDG_STATE_HOME": str(self.tmp)}),
            "without its end": lambda name: self.write(name,
                                                       (self.tmp / ranks[1]).read_bytes()[:-20]),
        }
        for kind, make in makers.items():
            for name in (f"run/a {kind}", f"run/z {kind}"):
                with self.subTest(name):
                    make(name)
                    self.assertEqual(self.everything("run"), expected)
                    self.assertIn("passed over", self.mt("stats", "run").stderr)
                    shutil.move(self.tmp / name, self.tmp)
        for name in self.tmp.glob("[az] *"):
            shutil.move(name, self.folder)
        self.assertEqual(self.everything("run"), expected)

    def test_diff_takes_no_copy_for_one_more_run(self) -> None:
        for _ in range(3):
            self.finish(self.spawn(*recorder(output="run/"), STEPS, "write", 50))
        shutil.copytree(self.folder, self.tmp / "base")
        expected = self.mt("diff", "base", "run", status=None).stdout
        self.assertIn("3 runs", expected)
        self.mt("edit", "base", "-o", "run/all.mlx5t")
        shutil.copy(next((self.tmp / "base").iterdir()), self.folder / "copy")
        self.mt("report", "base", "-o", "run/report.html")
        done = self.mt("diff", "base", "run", status=None)
        self.assertEqual(done.stdout, expected)
        self.assertEqual(done.stderr.count("no part of any run"), 3)

    def test_what_only_one_file_has_is_kept(self) -> None:
        self.record(STEPS, "write", 90)
        posts = numbers(self.wqes(), "host_ns")
        self.mt("edit", TRACE, "--to", posts[59], "-o", "run/early")
        self.mt("edit", TRACE, "--from", posts[30], "-o", "run/late")
        self.assert_complete(90, "run")

    def test_a_growing_trace_and_a_copy_of_it(self) -> None:
        process = self.start("write", 5, "wait", "write", 5, "wait")
        self.eventually(lambda: len(self.column("cqe", "qpn")) == 5)
        shutil.copy(self.tmp / TRACE, self.tmp / "copy")
        self.resume(process)
        self.eventually(lambda: len(self.column("cqe", "qpn")) == 10)
        self.assert_complete(10)
        self.assertIn("still being recorded", self.mt("verify", TRACE).stdout)
        self.assertIn("still running", self.mt("explain", TRACE).stdout)
        self.assertIn("cut short", self.mt("verify", "copy", status=1).stderr)
        self.assertEqual(len(self.rows("copy", TRACE, "--strict")), 10)

    def test_a_request_whose_completion_was_dropped_is_no_hang(self) -> None:
        process = self.start("post", 3, "wait", "churn", 600, "reap", 3, "wait",
                             options=("--buffer", "64K"))
        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        self.resume(process)
        process.send_signal(signal.SIGCONT)
        self.resume(process, until="done")
        self.assertIn("3 entries were dropped", self.finish(process).stderr)
        self.assertEqual(self.column("request", "outcome"), 3 * ["lost"])
        self.assertNotIn("still outstanding", self.mt("explain", TRACE).stdout)

    def test_a_request_that_was_never_polled_still_is_one(self) -> None:
        self.record(STEPS, "burst", 60000, "post", 2, options=("--last", "32K"))
        self.assertIn("2 sends were still outstanding", self.mt("explain", TRACE).stdout)


class Logs(FolderCase):
    def make_log(self, name: str, *steps: Any) -> bytes:
        self.record(STEPS, *steps)
        text = self.mt("decode", TRACE, "--format", "dump").stdout
        return self.write(name, text.replace("at 0x0", "at 0x1000")).read_bytes()

    def test_a_log_its_copies_and_its_imports(self) -> None:
        log = self.make_log("run/m.log", "write", 40, "error")
        self.make_log("run/n.log", "write", 7)
        columns = ("--columns", "qpn,wqe_counter,timestamp")
        expected = sorted(self.mt("decode", "run", *columns).stdout.splitlines())
        self.assertEqual(len(expected), 1 + 48)
        for first in "az":
            self.write(f"run/{first}-copy.log", log)
            self.write(f"run/{first}-start.log", log[:log.rindex(b"dump wqe", 0, len(log) // 2)])
            self.mt("import", "run/m.log", "run/n.log", "-o", f"run/{first}-both.mlx5t")
            self.mt("edit", "run/m.log", "--errors", "-o", f"run/{first}-errors.mlx5t")
            done = self.mt("decode", "run", *columns)
            self.assertEqual(sorted(done.stdout.splitlines()), expected)
            self.assertIn("passed over", done.stderr)

    def test_logs_that_only_begin_alike_are_both_read(self) -> None:
        start = self.make_log("start", "write", 3)
        for name in "ab":
            self.write(f"run/{name}.log", start + self.make_log("rest", "write", 2))
        self.assertEqual(len(self.rows("run")), 10)

    def test_ranks_that_print_the_same_dump_are_no_copies(self) -> None:
        dump = lines(error_dump(error_cqe(0x100)))
        logs = [self.write(f"run/{name}.log", f"{name}\n{dump}") for name in ("one", "two")]
        self.assertEqual(len(self.rows("run")), 2)
        self.write("run/two-again.log", logs[1].read_bytes())
        self.assertEqual(len(self.rows("run")), 2)

    def test_a_capture_and_its_import(self) -> None:
        capture = shutil.copy(next(SAMPLES.glob("*.pcap*")), self.folder)
        if self.mt("import", capture, "-o", "run/imported.mlx5t", status=None).returncode:
            self.skipTest("built without libpcap")
        self.assertEqual(len(self.rows("run", "--records", "request")),
                         len(self.rows(capture, "--records", "request")))

    def test_the_error_dump_of_a_recorded_cqe_is_that_cqe(self) -> None:
        trace = self.record_rank(0, "write", 3, "error", MLX5_DEBUG_FILE="run/mlx5.log")
        self.assertEqual(len(self.rows("run/mlx5.log")), 1)
        done = self.mt("explain", "run")
        self.assertEqual(done.stdout, self.mt("explain", trace).stdout)
        self.assertIn("mlx5.log: 1 error dump of a recorded CQE", done.stderr)
        log = self.folder / "mlx5.log"
        log.write_text(log.read_text().replace("mlx5: ", "mlx5: other-", 1))
        self.assertEqual(len(self.rows("run", "--errors")), 2)


class OtherFiles(FolderCase):
    def test_our_own_outputs_are_no_input(self) -> None:
        trace = self.record_rank(0, "write", 3, "error")
        expected = self.mt("explain", "run").stdout
        self.mt("report", "run", "-o", "run/report.html", status=None)
        commands = [(name, *more) for name in ("explain", "stats", "audit")
                    for more in ((), ("--json",))]
        commands += [("decode", "--format", form)
                     for form in ("csv", "jsonl", "text", "dump", "perfetto")]
        commands += [("decode", "--records", "object"), ("diff", trace), ("replay", "--dry-run")]
        commands += [("decode", "--records", records, "--format", "text")
                     for records in ("request", "object")]
        commands += [("decode", "--records", "event"), ("blame",), ("top",), ("verify",)]
        commands += [("decode", "--records", records, "--columns", columns, "--format", form)
                     for form in ("csv", "jsonl")
                     for records, columns in (("cqe", "raw"), ("cqe", "status,vendor_syndrome,qpn"),
                                              ("wqe", "sges,host,all"), ("request", "latency_ns"))]
        commands += [("decode", "--records", "object", "--columns", "fields,kind")]
        for number, (name, *more) in enumerate(commands):
            with open(self.folder / f"saved-{number}", "w", encoding="ascii") as saved:
                self.mt(name, trace, *more, stdout=saved, stderr=subprocess.STDOUT, status=None)
        done = self.mt("explain", "run")
        self.assertEqual(done.stdout, expected)
        self.assertEqual(done.stderr.count("an output of mlx5trace"), 1 + len(commands))
        self.mt("verify", "run")
        self.mt("report", "run", "-o", "run/report.html", "--force", status=None)

    def test_a_log_whose_headings_are_names_of_our_columns_is_still_read(self) -> None:
        message = "mlx5_0/1: QP 4660 error: transport retry counter exceeded (0x15 0x0 0x81)"
        self.folder.mkdir(exist_ok=True)
        for text in (f"host,line\nnode1,{message}\n", f"status\n{message}\n",
                     f'{{"host":"node1","event":"{message}"}}\n'):
            with self.subTest(text):
                self.write("run/export", text)
                self.assertIn("0x1234", self.mt("explain", "run", status=None).stdout)

    def test_an_archive_is_refused_with_the_command_that_unpacks_it(self) -> None:
        trace = self.record_rank(0, "write", 3, "error", MLX5_DEBUG_FILE="run/mlx5.log")
        for name, mode in (("a.tar", "w"), ("a.tar.gz", "w:gz"), ("a.txz", "w:xz")):
            with tarfile.open(self.tmp / name, mode) as archive:
                archive.add(self.folder, "run")
            self.assertIn(f"'tar -xf {name}'", self.mt("explain", name, status=2).stderr)
        with zipfile.ZipFile(self.tmp / "a.zip", "w") as archive:
            archive.write(self.tmp / trace, "trace")
        self.assertIn("'unzip a.zip'", self.mt("stats", trace, "a.zip", status=2).stderr)
        shutil.copy(self.tmp / "a.tar", self.folder)
        done = self.mt("decode", "run")
        self.assertEqual(done.stdout, self.mt("decode", trace).stdout)
        self.assertIn("'tar -xf run/a.tar'", done.stderr)


class Outputs(FolderCase):
    def test_an_interrupted_command_leaves_no_file(self) -> None:
        self.record(STEPS, "burst", 5000)
        log = self.mt("decode", TRACE, "--format", "dump").stdout
        self.write("run/old", "precious")
        for command, number, name in (("decode", signal.SIGINT, "new"),
                                      ("edit", signal.SIGTERM, "old"),
                                      ("import", signal.SIGKILL, "new"),
                                      ("report", signal.SIGHUP, "old")):
            process = self.spawn(MLX5TRACE, command, "-", "-o", f"run/{name}", "--force",
                                 stdin=subprocess.PIPE,
                                 preexec_fn=lambda: [signal.signal(each, signal.SIG_DFL)
                                                     for each in (signal.SIGINT, signal.SIGHUP)])
            process.stdin.write(log)  # far more than a pipe holds, so the command is reading
            process.stdin.flush()
            process.send_signal(number)
            self.assertEqual(process.wait(), -number)
            self.assertEqual(os.listdir(self.folder), ["old"])
            self.assertEqual((self.folder / "old").read_text(), "precious")

    def test_recorders_that_are_given_one_name_write_beside_each_other(self) -> None:
        for options in (("--force",), ("--force", "--last", "1M")):
            for earlier in ("no earlier recording", "one to replace"):
                with self.subTest(options, earlier=earlier):
                    ranks = [self.spawn(*recorder(*options, output="run/x.mlx5t"), STEPS, "wait",
                                        "write", 2, stdin=subprocess.PIPE,
                                        env={"PMI_RANK": str(rank)}) for rank in range(3)]
                    for rank in ranks:
                        self.assertEqual(rank.stdout.readline(), "ready\n")
                    for rank in ranks:
                        self.resume(rank, until="done")
                    warned = ["another recorder" in self.finish(rank).stderr for rank in ranks]
                    self.assertEqual(sorted(warned), [False, True, True])
                    self.assertEqual(sorted(numbers(self.wqes(trace="run"), "rank")),
                                     [0, 0, 1, 1, 2, 2])
            shutil.rmtree(self.folder)
            self.folder.mkdir()

    def test_a_rerun_in_another_order_leaves_no_rank_of_the_first_run(self) -> None:
        for order, writes in (((0, 1, 2), 1), ((2, 1, 0), 2)):
            ranks = []
            for rank in order:
                ranks.append(self.spawn(*recorder("--force", output="run/x.mlx5t"), STEPS, "wait",
                                        "write", writes, stdin=subprocess.PIPE,
                                        env={"PMI_RANK": str(rank)}))
                self.assertEqual(ranks[-1].stdout.readline(), "ready\n")
            for process in ranks:
                self.resume(process, until="done")
                self.finish(process)
        self.assertEqual(sorted(numbers(self.wqes(trace="run"), "rank")), [0, 0, 1, 1, 2, 2])
        self.assertNotIn("earlier run", self.mt("stats", "run").stderr)

    def test_a_rank_from_two_runs_is_named(self) -> None:
        os.rename(self.tmp / self.record_rank(1, "write", 1), self.folder / "stale.mlx5t")
        self.record_rank(0, "write", 1)
        self.assertNotIn("earlier run", self.mt("stats", "run").stderr)
        self.record_rank(1, "write", 1)
        self.assertRegex(self.mt("stats", "run").stderr,
                         r"stale.mlx5t: rank 1 ended here .* before it began in \S*rank1.mlx5t")

    def test_a_recording_without_entries_goes_beside_one_that_has_some(self) -> None:
        for last in ((), ("--last", "1M")):
            self.finish(self.spawn(*recorder(*last, "--force"), STEPS, "write", 3))
            said = self.finish(self.spawn(*recorder(*last, "--force"), STEPS, "write", 0)).stderr
            self.assert_complete(3)
            beside = said.split("has no entries, and goes to ")[1].split()[0]
            self.assertTrue(self.kinds("qp", beside))
            said = self.finish(self.spawn(*recorder(*last, "--force", output=beside), STEPS,
                                          "write", 0)).stderr
            self.assertNotIn("is kept", said)

    def test_no_other_command_replaces_a_running_recording(self) -> None:
        trace = self.record_rank(0, "write", 1)
        self.start("wait")
        self.assertIn("still being recorded",
                      self.mt("edit", trace, "-o", TRACE, "--force", status=2).stderr)

    def test_a_recording_of_nothing_replaces_nothing(self) -> None:
        for first in ((), ("--last", "1M")):
            self.finish(self.spawn(*recorder(*first, "--force"), STEPS, "write", 3))
            for options, command in (((), ["true"]), (("--delay", "1h"), [STEPS, "write", 1])):
                for last in {first, ("--last", "1M")}:
                    self.finish(self.spawn(*recorder("--force", *last, *options), *command), 2)
                    self.assert_complete(3)
        self.assertEqual(os.listdir(self.tmp / TRACE), ["entries-00000001.mlx5t"])
