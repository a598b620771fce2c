"""Usage, unusable input, and outputs that cannot be written."""

import os
import re
import resource
import signal

from debug_log import writes
from harness import MLX5TRACE, Case


def small_files() -> None:
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))


class Usage(Case):
    def test_every_command_has_help(self) -> None:
        commands = re.findall(r"^  (\w+)  ", self.mt("--help").stdout, re.MULTILINE)
        self.assertLessEqual({"decode", "import", "verify"}, set(commands))
        for command in commands:
            self.assertIn(f"Usage: mlx5trace {command} ", self.mt(command, "--help").stdout)
        self.assertRegex(self.mt("--version").stdout, r"^mlx5trace \d+\.\d+\.\d+\n$")

    def test_bad_usage_names_what_is_wrong(self) -> None:
        self.write("log", writes(1))
        for line, word in (("", "Usage"), ("frob", "frob"), ("decode", "no input"),
                           ("decode log --frob", "--frob"), ("decode log --format", "value"),
                           ("decode log --format xml", "csv|jsonl"), ("import log", "-o"),
                           ("decode log --qpn 0x1000000", "24 bits"),
                           ("decode log --opcode WRITE", "RDMA_WRITE"),
                           ("decode log --clock-khz 0", "least"), ("decode log --run -1", "whole"),
                           ("decode log --from 2s --to 1s", "later"),
                           ("decode log --errors=1", "no value")):
            with self.subTest(line):
                done = self.mt(*line.split(), status=2)
                self.assertIn(word, done.stderr)
                self.assertEqual(done.stdout, "")

    def test_a_new_option_takes_no_abbreviation_from_an_older_one(self) -> None:
        self.write("log", writes(1))
        for short, whole in (("stats log --r 1", "stats log --run 1"),
                             ("stats --h", "stats --help"),
                             ("audit --w=0x1234 log", "audit --whatis=0x1234 log")):
            with self.subTest(short):
                found, expected = (self.mt(*line.split(), status=None) for line in (short, whole))
                self.assertEqual((found.returncode, found.stdout, found.stderr),
                                 (expected.returncode, expected.stdout, expected.stderr))
        self.assertIn("--max", self.mt("stats", "log", "--max", 1, status=2).stderr)

    def test_unusable_input(self) -> None:
        (self.tmp / "folder").mkdir()
        self.write("empty", "")
        self.write("foreign", bytes(range(256)) * 9)
        self.write("prose", "Nothing here is a dump.\n")
        self.write("earlier", "an earlier output")
        for name, word in (("missing", "No such file"), ("empty", "is empty"), ("foreign", ""),
                           ("prose", ""), ("folder", "no files")):
            for command in (["decode"], ["import", "-o", "new"],
                            ["import", "-o", "earlier", "--force"],
                            ["decode", "-o", "earlier", "--force"]):
                with self.subTest(name=name, command=command):
                    done = self.mt(*command, name, status=2)
                    self.assertRegex(done.stderr, f"{name}.*{word}")
                    self.assertEqual(done.stdout, "")
        self.assertEqual((self.tmp / "earlier").read_text(), "an earlier output")
        self.assertEqual(sorted(os.listdir(self.tmp)),
                         ["earlier", "empty", "folder", "foreign", "prose"])

    def test_a_name_cannot_drive_the_terminal(self) -> None:
        self.assertNotIn("\033", self.mt("decode", "a\033[2Jb", status=2).stderr)


class Outputs(Case):
    def setUp(self) -> None:
        super().setUp()
        self.log = self.write("log", writes(5000))

    def test_nothing_is_replaced_without_force(self) -> None:
        for command in ("import", "decode"):
            out = self.write("out", "precious")
            self.assertIn("--force", self.mt(command, "log", "-o", out, status=2).stderr)
            self.assertEqual(out.read_text(), "precious")
            self.mt(command, "log", "-o", out, "--force")
            self.assertNotEqual(out.read_bytes(), b"precious")

    def test_an_input_is_never_the_output(self) -> None:
        (self.tmp / "alias").symlink_to("log")
        for command in ("import", "decode"):
            done = self.mt(command, "log", "-o", "alias", "--force", status=2)
            self.assertIn("is an input", done.stderr)
        self.assertEqual(self.log.read_text(), writes(5000))

    def test_a_full_disk(self) -> None:
        out = self.write("out", "precious")
        for command in ("import", "decode"):
            self.assertIn("No space", self.mt(command, "log", "-o", "/dev/full", status=2).stderr)
            done = self.mt(command, "log", "-o", out, "--force", status=2, preexec_fn=small_files)
            self.assertIn("too large", done.stderr)
        self.assertEqual(out.read_text(), "precious")
        self.assertEqual(sorted(os.listdir(self.tmp)), ["log", "out"])

    def test_a_closed_pipe(self) -> None:
        reader, writer = os.pipe()
        os.close(reader)
        process = self.spawn(MLX5TRACE, "decode", "log", stdout=writer)
        os.close(writer)
        self.assertEqual(self.finish(process, -signal.SIGPIPE).stderr, "")
