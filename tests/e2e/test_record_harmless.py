"""Whatever befalls the program or the recorder, the other one carries on."""

import fcntl
import os
import resource
import shutil
import signal
import subprocess
import sys
import termios
import unittest

from harness import BUILD, MLX5TRACE, PROGRAMS, needs_memory_cap
from recording import STEPS, TRACE, RecordCase, child_of, numbers, preloading, recorder

SMALL = ("--buffer", "64K")


class Program(RecordCase):
    def test_exit_status_and_output_are_the_commands(self) -> None:
        self.assertEqual(self.record(STEPS, "write", 3).stdout, "done\n")
        self.record(STEPS, "write", 3, "exit", 7, status=7)
        self.assert_complete(3)
        self.assertEqual(self.kinds("process")[-1]["code"], 7)

    def test_signals_and_descriptors_are_as_without_the_recorder(self) -> None:
        def disturb() -> None:
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

        for command in (["grep", "^Sig[BI]", "/proc/self/status"], ["ls", "/proc/self/fd"]):
            bare = self.finish(self.spawn(*command, preexec_fn=disturb)).stdout
            self.assertEqual(self.record(*command, status=2, preexec_fn=disturb).stdout, bare)

    def test_an_existing_preload_is_kept_in_order(self) -> None:
        done = self.record("printenv", "LD_PRELOAD", status=2, env=preloading("libm.so.6"))
        self.assertEqual([os.path.basename(item) for item in done.stdout.strip().split(":")][-3:],
                         ["libmlx5trace-shim.so", "libm.so.6", "libmlx5trace-sim.so"])

    def test_record_and_sim_nest_either_way(self) -> None:
        self.mt("sim", "--", MLX5TRACE, "record", "-o", "inner", "--", STEPS, "write", 2)
        self.mt("record", "-o", "outer", "--", MLX5TRACE, "sim", "--", STEPS, "write", 2)
        self.assert_complete(2, "inner")
        self.assert_complete(2, "outer")

    def test_signals_are_passed_on_and_the_trace_is_finished(self) -> None:
        for number, status in ((signal.SIGINT, -signal.SIGINT), (signal.SIGTERM, 143),
                               (signal.SIGHUP, 129)):
            with self.subTest(number):
                process = self.start("write", 5, "wait", options=("--force",),
                                     preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
                process.send_signal(number)
                process.wait()
                self.assertIn(number.name, self.finish(process, status).stderr)
                self.assert_complete(5)

    def test_ctrl_c_at_a_terminal_reaches_the_command_once(self) -> None:
        script = ("import signal; both = {signal.SIGINT, signal.SIGTERM}\n"
                  "signal.pthread_sigmask(signal.SIG_BLOCK, both); print('ready', flush=True)\n"
                  "while signal.sigwait(both) == signal.SIGINT: print('interrupt', flush=True)\n")
        keyboard, terminal = os.openpty()
        self.addCleanup(os.close, keyboard)
        self.addCleanup(os.close, terminal)
        process = self.spawn(*recorder(), sys.executable, "-c", script, stdin=terminal,
                             preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))
        self.assertEqual(process.stdout.readline(), "ready\n")
        process.send_signal(signal.SIGSTOP)  # so that a second one could not merge with the first
        os.write(keyboard, b"\x03")
        self.assertEqual(process.stdout.readline(), "interrupt\n")
        process.terminate()
        process.send_signal(signal.SIGCONT)
        self.assertEqual(self.finish(process, 2).stdout, "")

    def test_a_kill_or_a_crash_loses_nothing(self) -> None:
        for ending, number in ((("raise", 9), signal.SIGKILL), (("crash",), signal.SIGSEGV)):
            with self.subTest(number):
                done = self.record(STEPS, "burst", 3000, "post", 7, *ending, status=128 + number)
                self.assertIn(f"signal {number.value} ({number.name}", done.stderr)
                self.assertEqual(numbers(self.wqes()), list(range(3007)))
                self.assertEqual(len(self.column("cqe", "qpn")), 3000)
                end = self.kinds("process")[-1]
                self.assertEqual((end["ending"], end["code"]), ("signaled", number))
                self.mt("verify", TRACE)

    def test_a_signal_that_only_a_shell_saw_is_named(self) -> None:
        done = self.record("sh", "-c", f"{STEPS} write 5 raise 9; exit $?", status=137)
        self.assertIn("signal 9", done.stderr)
        self.assert_complete(5)

    @needs_memory_cap
    def test_buffers_leave_the_program_its_address_space(self) -> None:
        def cap() -> None:
            resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
            resource.setrlimit(resource.RLIMIT_STACK, (1 << 20, 1 << 20))

        done = self.record(PROGRAMS / "record_hazards", "crowd", preexec_fn=cap)
        self.assertIn("got no buffer", done.stderr)
        self.assertEqual(len(self.wqes()) + sum(loss["entries"] for loss in self.kinds("loss")),
                         200)

    def test_closed_standard_streams_harm_neither_trace_nor_device(self) -> None:
        for _ in range(2):
            self.record(STEPS, "write", 3, preexec_fn=lambda: os.closerange(0, 3))
            self.assert_complete(3)

    def test_fork_and_exec(self) -> None:
        self.record(STEPS, "write", 2, "fork", "write", 3, "join", "write", 1, "exec", "write", 4)
        wqes = self.wqes()
        self.assertEqual(numbers(wqes), [0, 1, 0, 1, 2, 2, 0, 1, 2, 3])
        self.assertEqual([row["pid"] == wqes[0]["pid"] for row in wqes],
                         2 * [True] + 3 * [False] + 5 * [True])
        self.assertEqual([item["ending"] for item in self.kinds("process")
                          if item["event"] == "destroy" and item["pid"] == int(wqes[0]["pid"])],
                         ["executed", "exited"])
        self.assertEqual(set(self.column("request", "outcome")), {"completed"})

    def test_a_process_that_outlives_the_command_briefly_is_waited_for(self) -> None:
        self.record("sh", "-c", f"(echo | {STEPS} wait nap 100 write 4 &) | read ready")
        self.assertEqual(len(self.wqes()), 4)


class Recorder(RecordCase):
    def test_the_program_outlives_a_killed_launcher(self) -> None:
        for options in ((), ("--lossless", *SMALL)):
            with self.subTest(options):
                process = self.start("write", 10, "wait", "burst", 20000,
                                     "fork", "write", 1, "join", "exec", "write", 1,
                                     options=("--force", *options))
                self.eventually(lambda: len(self.column("cqe", "qpn")) == 10)
                process.kill()
                process.wait()
                self.resume(process, until="done")
                self.assertEqual(numbers(self.wqes()), list(range(10)))
                (self.tmp / TRACE).unlink()

    def test_a_full_disk_ends_the_trace_and_not_the_program(self) -> None:
        process = self.start("write", 10, "wait", "burst", 100000, options=("--lossless", *SMALL))
        self.eventually(lambda: len(self.column("cqe", "qpn")) == 10)
        limit = (self.tmp / TRACE).stat().st_size + 100
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (limit, limit))
        self.resume(process, until="done")
        self.assertIn("File too large", self.finish(process).stderr)
        self.assertEqual(numbers(self.wqes()), list(range(10)))

    def test_a_disk_that_is_full_from_the_start(self) -> None:
        done = self.finish(self.spawn(*recorder(output="/dev/full"), STEPS, "write", 1), 2)
        self.assertEqual(done.stdout, "done\n")
        self.assertIn("No space left", done.stderr)

    def test_what_a_full_disk_costs_is_not_blamed_on_the_collector(self) -> None:
        steps = ("write", 1, "nap", 400, "write", 5000)
        done = self.finish(self.spawn(*recorder(*SMALL, output="/dev/full"), STEPS, *steps), 2)
        self.assertNotIn("--lossless", done.stderr)

    def test_drops_are_counted_exactly_where_they_happened(self) -> None:
        process = self.start("wait", "write", 5000, "wait", "write", 3, "wait", "write", 5000,
                             "error", "wait", options=SMALL)
        for stalls in (True, False, True):
            if stalls:
                process.send_signal(signal.SIGSTOP)
                os.waitid(os.P_PID, process.pid, os.WSTOPPED)
            self.resume(process)
            process.send_signal(signal.SIGCONT)
            self.eventually(lambda: "dropped" in self.mt("decode", TRACE, status=None).stderr)
        self.resume(process, until="done")
        errors = self.finish(process).stderr
        wqes, losses = self.wqes(), self.kinds("loss")
        dropped = sum(loss["entries"] for loss in losses)
        self.assertEqual(len(wqes) + len(self.rows(TRACE)) + dropped, 2 * 10004)
        self.assertIn(f"{dropped} entries were dropped", errors)
        gap = numbers(wqes).index(5000)
        self.assertTrue(int(wqes[gap - 1]["host_ns"]) <= losses[0]["host_ns"]
                        < int(wqes[gap]["host_ns"]))
        self.assertEqual(sum(qp["event"] == "create" for qp in self.kinds("qp")), 4)

    def test_lossless_waits_instead(self) -> None:
        process = self.start("wait", "burst", 20000, options=("--lossless", *SMALL))
        process.send_signal(signal.SIGSTOP)
        process.stdin.write("\n")
        process.stdin.flush()
        with self.assertRaises(subprocess.TimeoutExpired):
            process.wait(0.1)
        self.assertTrue(os.path.exists(f"/proc/{child_of(process.pid)}/exe"))
        process.send_signal(signal.SIGCONT)
        self.finish(process)
        self.assert_complete(20000)

    def test_the_collector_is_placed_without_the_command(self) -> None:
        cpu = max(os.sched_getaffinity(0))
        process = self.start("write", 1, "wait", options=("--collector-cpu", cpu))
        self.assertEqual(os.sched_getaffinity(process.pid), {cpu})
        self.assertEqual(os.sched_getaffinity(child_of(process.pid)), os.sched_getaffinity(0))


class Refusals(RecordCase):
    def assert_no_trace(self, done: subprocess.CompletedProcess, words: str) -> None:
        self.assertIn(words, done.stderr)
        self.assertFalse((self.tmp / TRACE).exists())

    def test_a_command_that_cannot_be_run(self) -> None:
        self.assert_no_trace(self.record("./absent", status=127), "cannot run ./absent: No such")
        self.assert_no_trace(self.record(self.write("text", ""), status=126), "Permission denied")

    def test_an_empty_capture_is_a_failure(self) -> None:
        self.assert_no_trace(self.record("true", status=2), "no device was opened")
        self.assert_no_trace(self.record("false", status=1), "nothing was captured")

    def test_an_earlier_trace_is_replaced_only_by_force_and_by_a_capture(self) -> None:
        earlier = self.write(TRACE, "precious")
        done = self.finish(self.spawn(*recorder(), STEPS), 2)
        self.assertEqual((done.stdout, "--force" in done.stderr), ("", True))
        self.finish(self.spawn(*recorder("--force"), "true"), 2)
        self.assertEqual(earlier.read_text(), "precious")
        self.finish(self.spawn(*recorder("--force"), STEPS, "write", 1))
        self.assert_complete(1)

    def test_a_static_program_runs_and_is_explained(self) -> None:
        program = self.build("int main(void) { return 0; }", "-static")
        self.assert_no_trace(self.record(program, status=2), "statically linked")

    @unittest.skipUnless(os.geteuid() == 0, "only root can give a file away")
    def test_a_setuid_program_runs_and_is_explained(self) -> None:
        program = shutil.copy(shutil.which("true"), self.tmp / "program")
        os.chown(program, 1, -1)
        os.chmod(program, 0o4755)
        self.assert_no_trace(self.record(program, status=2), "set-user-ID")

    def test_a_program_with_a_sanitizer_is_recorded(self) -> None:
        objects = [str(BUILD / "obj" / name) for name in ("tests/programs/record_steps.o",
                                                          "program-support.a")]
        program = self.build("", "-fsanitize=address,undefined", "-xnone", *objects, "-libverbs")
        self.record(program, "write", 5, env={"ASAN_OPTIONS": "detect_leaks=0"})
        self.assert_complete(5)

    def test_a_trace_on_standard_output_is_kept_apart_from_the_commands(self) -> None:
        with open(self.tmp / TRACE, "wb") as trace:
            done = self.finish(self.spawn(*recorder(output="-"), STEPS, "write", 2, stdout=trace))
        self.assertIn("done", done.stderr)
        self.assert_complete(2)

    def test_a_vfork_child_that_closes_its_descriptors_does_no_harm(self) -> None:
        script = ("import ctypes, subprocess; verbs = ctypes.CDLL('libibverbs.so.1')\n"
                  "P = ctypes.c_void_p; verbs.ibv_get_device_list.restype = ctypes.POINTER(P)\n"
                  "verbs.ibv_open_device.restype = P\n"
                  "context = P(verbs.ibv_open_device(P(verbs.ibv_get_device_list(None)[0])))\n"
                  "for _ in range(2):\n"
                  "    verbs.ibv_create_cq(context, 8, None, None, 0); subprocess.run('true')\n")
        self.record(sys.executable, "-c", script)
        self.assertEqual(len(self.kinds("cq")), 2)
