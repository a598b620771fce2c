"""audit, and explain on traces: programs with one fault each, their twins, and correct programs."""

import os
import re
import shutil
import signal
import socket
import subprocess

from harness import MLX5TRACE, PROGRAMS, ROOT, Case
from perftest import run_pair

SOURCE = (ROOT / "tests/programs/faults.c").read_text().splitlines()
REGISTRATION, DEREGISTRATION = (
    next(nth for nth, line in enumerate(SOURCE, 1) if f"/* the {mark} */" in line)
    for mark in ("registration", "deregistration"))
REGISTERED = f"registered in register_buffer() at faults.c:{REGISTRATION}"
# The figures are the program's own.
FAULTS = {
    "stale_lkey": ("use_after_dereg", "uses lkey {key} after its MR was deregistered"),
    "stale_rkey": ("use_after_dereg", "uses rkey {key} after its MR was deregistered"),
    "dereg_in_flight": ("dereg_in_flight", "still in flight"),
    "dereg_under_receive": ("dereg_in_flight", "still posted"),
    "dereg_under_idle_receive": ("dereg_in_flight", "still posted"),
    "local_overrun": ("out_of_bounds", "ends 64 bytes past MR {key}"),
    "second_sge_underrun": ("out_of_bounds", "SGE 1 .* starts 24 bytes before MR {key}"),
    "receive_overrun": ("out_of_bounds", "RECV .* ends 40 bytes past MR {key}"),
    "remote_overrun": ("out_of_bounds", "ends 100 bytes past the peer's MR {key}"),
    "uc_overrun": ("out_of_bounds", "ends 7 bytes past the peer's MR {key}"),
    "no_local_write": ("missing_access", "needs IBV_ACCESS_LOCAL_WRITE.* MR {key}"),
    "no_remote_write": ("missing_access", "needs IBV_ACCESS_REMOTE_WRITE.* MR {key}"),
    "no_qp_access": ("missing_access", "needs IBV_ACCESS_REMOTE_READ.* qp_access_flags"),
    "other_pd": ("wrong_pd", "MR {key} .* not in the protection domain"),
    "made_up_key": ("unknown_key", "lkey 0xbad00"),
    "no_receive": ("no_receive", "ran out of RNR retries"),
    "no_receive_hang": ("no_receive", "SEND of 200 bytes .* posted 1 receive for 2 messages"),
    "ud_no_receive": ("no_receive", "posted 0 receives for 1 message"),
    "uc_late_receive": ("no_receive", "had 0 receives in time for 1 message"),
    "never_signaled": ("unsignaled_full", r"of depth (\d+), is full .*: \1 in a row"),
}


class Recording(Case):
    def record(self, case, program=PROGRAMS / "faults"):
        """The trace. What the program printed is kept in self.printed."""
        trace = self.tmp / f"{case}.mlx5t"
        out = self.mt("record", "--sim", "-o", trace, "--", program, case,
                      status=128 + signal.SIGKILL if case == "no_receive_hang" else 0).stdout
        self.printed = dict(re.findall(r"(qpns|key|address|thread) (\w+)", out))
        return trace

    def names_stacks(self):
        return "libdw" in subprocess.run(["ldd", MLX5TRACE], capture_output=True, text=True).stdout

    def needs_names(self):
        if not self.names_stacks():
            self.skipTest("built without libdw")


class Twins(Recording):
    def test_each_fault_is_caught_and_its_twin_is_clean(self):
        for case, (kind, text) in FAULTS.items():
            with self.subTest(case):
                result = self.json("audit", self.record(case), status=1)
                [fault] = [found for found in result["findings"] if found["severity"] == "fault"]
                self.assertEqual(fault["kind"], kind)
                self.assertRegex(fault["text"], text.format(**self.printed))
                self.assertEqual(self.json("audit", self.record(f"{case}_fixed"))["findings"], [])

    def test_a_remote_key_is_checked_with_the_peers_trace(self):
        for past_bytes in 0, 48:
            near, far = socket.socketpair()
            with near, far:
                ends = [self.spawn(MLX5TRACE, "record", "--sim", "--force", "-o", trace, "--",
                                   PROGRAMS / "split_fault", *args, stdin=end)
                        for trace, end, args in [("a", near, [past_bytes]), ("b", far, [])]]
            for end in ends:
                self.finish(end)
            findings = self.json("audit", "a", "b", status=int(past_bytes > 0))["findings"]
            self.assertEqual([found["outside_bytes"] for found in findings], [48][:past_bytes])
        self.assertIn("give the peer's trace too", self.mt("audit", "a").stdout)
        self.assertIn("ends 48 bytes past the peer's MR", self.mt("explain", "b", "a").stdout)

    def test_leaks_are_notes(self):
        result = self.json("audit", self.record("leak"))
        self.assertEqual((result["faults"], result["notes"]), (0, 9))
        self.assertEqual({found["text"][:2] for found in result["findings"]}, {"MR", "QP", "CQ"})
        self.assertEqual(self.json("audit", self.record("leak_fixed"))["notes"], 0)

    def test_a_scrubbed_trace_has_the_same_fault(self):
        self.mt("edit", self.record("remote_overrun"), "--scrub", "-o", "scrubbed.mlx5t",
                env={"XDG_STATE_HOME": str(self.tmp)})
        [fault] = self.json("audit", "scrubbed.mlx5t", status=1)["findings"]
        self.assertEqual((fault["outside_bytes"], fault["created"]), (100, []))

    def test_a_queue_that_filled_after_a_gap(self):
        self.mt("record", "--sim", "-o", "whole", "--", PROGRAMS / "faults", "local_overrun_fixed",
                "never_signaled")
        self.mt("edit", "whole", "--from", self.rows("whole")[-1]["host_ns"], "-o", "end")
        result = self.json("audit", "end", status=1)
        self.assertEqual([found["kind"] for found in result["findings"]], ["unsignaled_full"])
        self.assertIn("gaps", result["limits"][0])

    def test_a_log_is_inconclusive(self):
        log = self.write("log", "Failed status 4: wr_id 0 syndrom 0x51\n")
        self.assertIn("mlx5trace record", self.mt("audit", log, status=3).stdout)


class CorrectPrograms(Recording):
    def record_pair(self, name, *command):
        folder = self.tmp / name
        folder.mkdir()
        prefix = [MLX5TRACE, "record", "--sim", "-o", folder, "--"]
        run_pair(self, *command, server=prefix, client=prefix)
        return folder

    def test_odd_but_correct(self):
        trace = self.record("all", PROGRAMS / "innocent")
        self.assertEqual(self.json("audit", trace)["faults"], 0)
        result = self.json("explain", trace)
        self.assertEqual((result["error_count"], result["errors"]), (0, []))
        self.assertIn("3 requests were flushed because the program", " ".join(result["facts"]))

    def test_perftest_and_pingpong(self):
        for nth, command in enumerate([
                ("ib_write_bw", "-n", 300, "-s", 64, "-q", 2), ("ib_read_bw", "-n", 50, "-s", 16),
                ("ib_send_bw", "-n", 200, "-s", 512, "-c", "UD"), ("ib_atomic_bw", "-n", 50),
                ("ib_send_bw", "-n", 200, "-s", 512, "--use-srq"), ("ibv_rc_pingpong", "-n", 20),
                ("ibv_ud_pingpong", "-n", 20, "-s", 512)]):
            with self.subTest(command):
                folder = self.record_pair(str(nth), *command)
                for inputs in [[folder]] + [[trace] for trace in folder.iterdir()]:
                    self.assertEqual(self.json("audit", *inputs)["faults"], 0)
                self.assertEqual(self.json("explain", folder)["verdict"], "no_error")

    def test_parts_of_a_trace(self):
        trace = self.record("all", PROGRAMS / "innocent")
        times = sorted(int(row["post_ns"]) for row in self.rows(trace, "--records", "request"))
        selections = [("--opcode", "SEND"), ("--opcode", "RDMA_WRITE"), ("--opcode", "RECV")]
        selections += [(bound, time) for bound in ("--from", "--to")
                       for time in times[1::len(times) // 3] + times[-12::3]]
        for selection in selections:
            with self.subTest(selection):
                self.assertEqual(self.json("audit", trace, *selection)["faults"], 0)
                self.mt("edit", trace, *selection, "-o", "part.mlx5t", "--force")
                self.assertEqual(self.json("audit", "part.mlx5t")["faults"], 0)


class Stacks(Recording):
    def test_the_programs_own_lines_are_named(self):
        self.needs_names()
        [fault] = self.json("audit", self.record("stale_lkey"), status=1)["findings"]
        self.assertIn(REGISTERED, fault["text"])
        self.assertIn(f"in release_buffer() at faults.c:{DEREGISTRATION}", fault["text"])
        self.assertEqual([frame["function"] for frame in fault["created"]][:2],
                         ["register_buffer", "stale_lkey"])

    def test_a_binary_that_is_gone_or_another_gives_offsets(self):
        program = self.tmp / "program"
        shutil.copy(PROGRAMS / "faults", program)
        trace = self.record("local_overrun", program)
        for change, reason in [(lambda: shutil.copy(PROGRAMS / "innocent", program), "build id"),
                               (program.unlink, "not on this machine"),
                               (lambda: os.mkfifo(program), "not on this machine")]:
            change()
            text = self.mt("audit", trace, status=1).stdout
            self.assertRegex(text, r"registered in program\+0x[0-9a-f]+")
            self.assertIn(reason if self.names_stacks() else "libdw", text)

    def test_no_debuginfod_server_is_asked(self):
        self.needs_names()
        program = self.tmp / "program"
        subprocess.run(["strip", "-g", "-o", program, PROGRAMS / "faults"], check=True)
        trace = self.record("local_overrun", program)
        with socket.create_server(("127.0.0.1", 0)) as server:
            text = self.mt("audit", trace, status=1, env={
                "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.getsockname()[1]}",
                "DEBUGINFOD_CACHE_PATH": str(self.tmp / "cache"), "DEBUGINFOD_TIMEOUT": "1"}).stdout
            server.setblocking(False)
            self.assertRaises(BlockingIOError, server.accept)
        self.assertRegex(text, r"in register_buffer[.\w]*\(\) \(program\+0x")


class Whatis(Recording):
    def test_a_key_and_an_address(self):
        trace = self.record("stale_lkey")
        [life] = self.json("audit", trace, "--whatis", self.printed["key"])["mrs"]
        self.assertEqual((life["addr"], life["length"], life["registered"]["tid"]),
                         (self.printed["address"], 4096, int(self.printed["thread"])))
        self.assertEqual([life["uses"][count] for count in ("count", "failed", "after_free")],
                         [2, 1, 1])
        self.assertLess(life["registered"]["at_ns"], life["freed"]["at_ns"])
        start = int(self.printed["address"], 16)
        for offset, lengths in (4095, [65536, 4096]), (4096, [65536]):
            story = self.json("audit", trace, "--whatis", hex(start + offset))
            self.assertEqual([life["length"] for life in story["mrs"]], lengths)
        self.assertIn("no request names it", self.mt("audit", trace, "--whatis", "0xfefefe").stdout)

    def test_the_story_in_words(self):
        self.needs_names()
        trace = self.record("stale_rkey")
        self.assertRegex(self.mt("audit", trace, "--whatis", self.printed["key"]).stdout,
                         r"(?s)Registered at .* register_buffer\(\).*RDMA_READ of 256 bytes.*"
                         r"after the deregistration.*Deregistered at .* release_buffer\(\)")


class ExplainOnTraces(Recording):
    def test_the_audit_says_why(self):
        trace = self.record("local_overrun")
        [error] = self.json("explain", trace)["errors"]
        self.assertEqual((error["qpn"], error["request"]["wr_id"], error["flushes"]),
                         (self.printed["qpns"], "0x77", 5))
        self.assertEqual([request["length"] for request in error["earlier_requests"]],
                         [200, 300, 400])
        self.assertIn(f"ends 64 bytes past MR {self.printed['key']}", error["facts"][0])
        self.assertEqual(error["likely_causes"], [])
        if self.names_stacks():
            self.assertIn(REGISTERED, self.mt("explain", trace).stdout)

    def test_the_end_that_polled_second_can_be_the_origin(self):
        result = self.json("explain", self.record("short_receive"))
        self.assertEqual([error["status"] for error in result["errors"]],
                         ["LOC_LEN_ERR", "REM_INV_REQ_ERR"])
        self.assertIn("2000 bytes, and the receive had room for 512",
                      result["errors"][0]["facts"][0])

    def test_a_peer_that_had_gone(self):
        self.assertIn("The peer had destroyed its QP",
                      self.mt("explain", self.record("peer_gone")).stdout)

    def test_a_hang(self):
        result = self.json("explain", self.record("no_receive_hang"))
        [queue] = result["outstanding"]["queues"]
        self.assertEqual(result["verdict"], "unfinished")
        self.assertEqual((queue["qpn"], queue["sends"], queue["oldest"]["wr_id"]),
                         (self.printed["qpns"], 1, "0x77"))
        self.assertGreaterEqual(queue["waited_ns"], 150e6)
        self.assertEqual(result["faults"][0]["kind"], "no_receive")

    def test_a_send_that_the_program_gave_up_on(self):
        result = self.json("explain", self.record("gives_up"))
        self.assertEqual((result["verdict"], result["outstanding"]["sends"]), ("unfinished", 1))

    def test_an_asynchronous_event(self):
        result = self.json("explain", self.record("unheard_event"))
        self.assertEqual(result["verdict"], "failed")
        self.assertIn("IBV_EVENT_QP_ACCESS_ERR", result["headline"])
