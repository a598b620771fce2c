"""The progress line on a terminal. Each test sets the pace itself, through a pipe."""

import os
import pty
import re
import select
import subprocess
import time
from typing import Any

from harness import BUILD, MLX5TRACE, TIMEOUT_S, Case

# Longer than the line waits before it is first shown.
PAUSE_S = 0.6


def screen_of(output: str) -> list[str]:
    """The lines that a terminal is left showing."""
    lines = []
    for written in output.split("\n"):
        line = ""
        for part in written.split("\r"):
            line = part + line[len(part):]
        lines.append(line.rstrip())
    return lines


class Progress(Case):
    def setUp(self) -> None:
        super().setUp()
        self.master, self.terminal = pty.openpty()
        self.addCleanup(os.close, self.master)
        self.trace = subprocess.check_output([BUILD / "bench/traffic", "trace", "mixed", "200000"])

    def start(self, *args: Any, **options: Any) -> subprocess.Popen:
        process = self.spawn(MLX5TRACE, *args, **{"stderr": self.terminal, **options})
        os.close(self.terminal)
        return process

    def read_terminal(self) -> str:
        """Until the command has ended."""
        output = ""
        while True:
            self.assertTrue(select.select([self.master], [], [], TIMEOUT_S)[0])
            try:
                output += os.read(self.master, 65536).decode()
            except OSError:
                break
        return output

    def feed_slowly(self, process: subprocess.Popen, data: bytes) -> None:
        """The first part is more than a pipe holds, so the command has started before the pause."""
        process.stdin.buffer.write(data[:100000])
        process.stdin.flush()
        time.sleep(PAUSE_S)
        process.stdin.buffer.write(data[100000:])
        process.stdin.close()

    def test_two_readings_count_as_one_with_the_time_left(self) -> None:
        self.write("trace", self.trace)
        os.mkfifo(self.tmp / "rows")
        process = self.start("decode", "trace", "-r", "request", "-c", "default,peer_qpn",
                             "-o", "rows", "--workers", 1)
        with (self.tmp / "rows").open("rb") as rows:
            # The first row is written in the second reading.
            rows.read(1)
            time.sleep(PAUSE_S)
            rows.read()
        output = self.read_terminal()
        self.assertEqual(process.wait(), 0)
        shown = [int(percent) for percent in re.findall(r"read (\d+)%", output)]
        self.assertEqual(shown, sorted(shown))
        self.assertGreaterEqual(shown[-1], 50)
        self.assertRegex(output, r"\rmlx5trace: read \d+%, about \d+ (s|min \d+ s) left *\r")
        self.assertEqual(screen_of(output), [
            "mlx5trace: recorded on the software device: these times are not a NIC's", ""])

    def test_a_pipe_shows_its_bytes_and_leaves_only_results_and_warnings(self) -> None:
        cut = self.trace[:-100]
        with self.write("cut", cut).open() as file:
            plain = self.mt("stats", "-", stdin=file, stderr=subprocess.STDOUT).stdout
        process = self.start("stats", "-", stdin=subprocess.PIPE, stdout=self.terminal)
        self.feed_slowly(process, cut)
        output = self.read_terminal()
        self.assertRegex(output, r"\rmlx5trace: read [\d.]+ [KM]iB, at .* a second *\r")
        self.assertIn("warning", plain)
        self.assertEqual(screen_of(output), screen_of(plain))

    def test_none_once_rows_go_to_another_program(self) -> None:
        self.write("trace", self.trace)
        with open(os.dup(self.terminal), "w") as same_terminal:
            process = self.start("decode", "trace", "--workers", 1)
            same_terminal.write(process.stdout.readline())
        time.sleep(PAUSE_S)
        process.stdout.read()
        header, *rest = self.read_terminal().split("\n")
        self.assertRegex(screen_of(header)[0], r"^\w+(,\w+)+$")
        self.assertNotIn("mlx5trace: read", "".join(rest))

    def test_none_unless_standard_error_is_a_terminal(self) -> None:
        process = self.start("verify", "-", stdin=subprocess.PIPE, stdout=self.terminal,
                             stderr=subprocess.PIPE)
        self.feed_slowly(process, self.trace)
        self.assertRegex(self.read_terminal(), r"^-: ok, [^\r]*\r\n$")
        self.assertEqual(process.stderr.read(), "")
