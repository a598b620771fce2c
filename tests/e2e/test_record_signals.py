"""A job gets each signal once, however it is sent, and may leave processes behind."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

from harness import MLX5TRACE
from recording import STEPS, TRACE, RecordCase, child_of, recorder

# Prints each signal that it gets, and ends at the last real-time one.
LISTENER = """
import os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
if sys.argv[1:]:
    os.setpgid(0, 0)
print('ready', flush=True)
while (number := signal.sigwait(signal.valid_signals())) != signal.SIGRTMAX:
    print(int(number), flush=True)
"""
# Two of a real-time signal never merge into one, so a second delivery always shows.
COUNTED = signal.SIGRTMIN + 1


def children(pid: int) -> list[int]:
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def state(pid: int) -> str:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


class Signals(RecordCase):
    def listen(self, *arguments: Any) -> subprocess.Popen:
        process = self.spawn(*recorder(), sys.executable, "-c", LISTENER, *arguments)
        self.assertEqual(process.stdout.readline(), "ready\n")
        return process

    def assert_got(self, process: subprocess.Popen, *numbers: int) -> None:
        """Signals are passed on in order, so all have come before the one that ends the job."""
        os.kill(process.pid, signal.SIGRTMAX)
        self.assertEqual(sorted(map(int, process.stdout.read().split())), sorted(numbers))
        self.assertIn("no device was opened", self.finish(process, 2).stderr)

    def test_a_signal_arrives_once_however_it_is_sent(self) -> None:
        senders = {
            "to the recorder": lambda pid: [pid],
            "to the group": lambda pid: [-pid],
            "as timeout does": lambda pid: [pid, -pid],
            "to every process": lambda pid: [pid, *children(pid)],
            "to every process, the recorder last": lambda pid: [*children(pid), pid],
        }
        for name, targets in senders.items():
            for arguments in ((), ("in a group of its own",)):
                with self.subTest(name, job=arguments):
                    process = self.listen(*arguments)
                    for target in targets(process.pid):
                        os.kill(target, COUNTED)
                    self.assert_got(process, COUNTED)

    def test_a_signal_to_the_group_does_not_swallow_the_next(self) -> None:
        process = self.listen()
        os.killpg(process.pid, signal.SIGTERM)
        os.kill(process.pid, COUNTED)
        self.assertEqual([int(process.stdout.readline()) for _ in range(2)],
                         [signal.SIGTERM, COUNTED])
        os.kill(process.pid, signal.SIGTERM)
        self.assert_got(process, signal.SIGTERM)

    def test_no_signal_that_the_job_survives_ends_the_recorder(self) -> None:
        process = self.listen()
        numbers = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD,
                                            signal.SIGCONT, signal.SIGRTMAX}
        for number in numbers:
            os.kill(process.pid, number)
        self.assert_got(process, *numbers)

    def test_a_search_for_the_recorder_by_name_finds_no_sentinel(self) -> None:
        process = self.listen()
        sentinels = children(process.pid)[1:]
        self.assertEqual(len(sentinels), 2)
        for pid in sentinels:
            for name in ("comm", "cmdline"):
                self.assertNotIn("mlx5trace", Path(f"/proc/{pid}/{name}").read_text())
        job = child_of(process.pid)
        process.kill()
        self.eventually(lambda: {state(pid) for pid in sentinels} == {"Z"})
        os.kill(job, signal.SIGRTMAX)

    def test_the_recorder_stops_and_goes_on_with_the_job(self) -> None:
        # The kernel does not stop a group whose leader's parent is in another session.
        script = ("import os, signal, subprocess, sys\n"
                  "signal.signal(signal.SIGTSTP, signal.SIG_DFL)\n"
                  "subprocess.run(sys.argv[1:], preexec_fn=os.setpgrp)")
        shell = self.spawn(sys.executable, "-c", script, *recorder(), STEPS, "wait", "write", 2,
                           stdin=subprocess.PIPE)
        self.assertEqual(shell.stdout.readline(), "ready\n")
        both = child_of(shell.pid), child_of(child_of(shell.pid))
        for send in (os.killpg, os.kill):
            send(both[0], signal.SIGTSTP)
            self.eventually(lambda: [state(pid) for pid in both] == ["T", "T"])
            send(both[0], signal.SIGCONT)
            self.eventually(lambda: "T" not in [state(pid) for pid in both])
        self.resume(shell, until="done")
        self.finish(shell)
        self.assert_complete(2)

    def test_a_signal_is_passed_on_while_the_output_is_blocked(self) -> None:
        os.mkfifo(self.tmp / TRACE)
        ends = os.open(self.tmp / TRACE, os.O_RDWR | os.O_NONBLOCK)
        self.addCleanup(os.close, ends)
        os.write(ends, bytes(1 << 20))
        process = self.start("write", 5, "wait")
        job = child_of(process.pid)
        process.terminate()
        self.eventually(lambda: state(job) == "Z")
        self.assertIn("nobody reads the trace", self.finish(process, -signal.SIGTERM).stderr)

    def test_ctrl_c_stops_a_loop_in_a_shell(self) -> None:
        loop = self.spawn("bash", "-c", 'for i in 1 2; do "$@"; echo next; done', "bash",
                          *recorder("--force"), STEPS, "write", 1, "wait", stdin=subprocess.PIPE,
                          preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        self.assertEqual(loop.stdout.readline(), "ready\n")
        os.killpg(loop.pid, signal.SIGINT)
        self.assertEqual(self.finish(loop, -signal.SIGINT).stdout, "")
        self.assert_complete(1)

    def test_a_killed_replay_leaves_no_process(self) -> None:
        self.record(STEPS, "write", 1, "nap", 50, "write", 1)
        process = self.spawn(MLX5TRACE, "replay", TRACE, "--sim", "--speed", 0.0001, "-o", "again")
        self.eventually(lambda: self.column("wqe", "qpn", "again"))
        family = children(process.pid)
        process.kill()
        self.eventually(lambda: {state(pid) for pid in family} == {"Z"})


class Descendants(RecordCase):
    def test_a_job_that_starts_after_the_command_has_ended_is_recorded(self) -> None:
        self.record("sh", "-c", f"(sleep 0.2; nohup {STEPS} write 4) &", options=("--grace", 60))
        self.assert_complete(4)

    def test_one_that_starts_too_late_is_named(self) -> None:
        process = self.spawn(*recorder("--grace", "100ms"), "sh", "-c",
                             "exec 3<&0; cat <&3 >/dev/null 2>&1 & echo $!", stdin=subprocess.PIPE)
        process.wait()
        done = self.finish(process, 2)
        self.assertIn(f"(pid {done.stdout.strip()}) running", done.stderr)
        self.assertIn("--grace", done.stderr)
        self.assertNotIn("LD_PRELOAD", done.stderr)
