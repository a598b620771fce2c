"""import, verify, and what becomes of a trace file."""

import os
import signal
import stat
import struct
import subprocess
import time
from typing import Callable

import spec_reader
from debug_log import (HEX_ROW, RESP_SEND, SEND, WRITE, cqe, inline, pointer, remote, wqe, writes)
from harness import MLX5TRACE, ROOT, SAMPLES, TIMEOUT_S, Case

MARKER = b"PAYLOAD!"


def busy_log() -> str:
    """More than 256 streams, an index wrap, and payload of both kinds."""
    parts = []
    for i in range(900):
        qpn, index = 0x100 + i % 150, 65533 + i // 150 * 2
        parts += [wqe(qpn, index, SEND, inline(MARKER * 8)),
                  cqe(qpn, index, wqe_opcode=SEND, timestamp=10 ** 12 + 997 * i),
                  cqe(0x900, i, RESP_SEND, byte_cnt=24, timestamp=10 ** 12 + 997 * i - 5,
                      payload=MARKER * 3)]
    return "".join(parts)


class Import(Case):
    def test_dump_gives_every_row_back(self) -> None:
        text = busy_log()
        self.mt("import", self.write("log", text), "-o", "t", "--keep-payload")
        dump = self.mt("decode", "t", "--format", "dump").stdout
        self.assertEqual(dump, text.replace(":565:", ":0:"))

    def test_the_specification_is_enough_to_read_a_trace(self) -> None:
        text = busy_log() + (SAMPLES / "send-bw-receiver.txt").read_text()
        self.mt("import", self.write("log", text), "-o", "t", "--keep-payload")
        records = spec_reader.records((self.tmp / "t").read_bytes())
        self.assertEqual(b"".join(record.data for record in records if record.kind <= 2).hex(),
                         "".join(HEX_ROW.findall(text)).replace(" ", ""))
        self.assertEqual([f"dump wqe at {record.position:#x}" for record in records
                          if record.kind == 2],
                         [line for line in text.splitlines() if line.startswith("dump wqe")])

    def test_payload_is_private(self) -> None:
        log = self.write("log", busy_log())
        self.mt("import", log, "-o", "t")
        self.assertEqual(stat.S_IMODE((self.tmp / "t").stat().st_mode), 0o600)
        for record in spec_reader.records((self.tmp / "t").read_bytes()):
            self.assertNotIn(MARKER[:4], record.data)
        for records in ("cqe", "wqe", "request"):
            self.assertEqual(self.rows("t", "-r", records), self.rows(log, "-r", records))

    def test_the_clock_rate_is_kept(self) -> None:
        self.mt("import", self.write("log", writes(3)), "-o", "t", "--clock-khz", 500000)
        self.assertEqual([row["time_ns"] for row in self.rows("t")], ["0", "1000", "2000"])
        self.assertEqual(self.rows("t", "--clock-khz", 250000)[1]["time_ns"], "2000")

    def test_filters_keep_a_request_whole(self) -> None:
        log = self.write("log", writes(3) + writes(2, qpn=7) +
                         wqe(7, 2, WRITE, remote() + pointer(9)) +
                         cqe(7, 2, 13, WRITE, timestamp=0x8813))
        self.mt("import", log, "-o", "seven", "--qpn", 7)
        self.assertEqual([row["qpn"] for row in self.rows("seven", "-r", "request")], ["0x7"] * 3)
        self.mt("import", log, "-o", "failed", "--errors")
        self.assertEqual(self.rows("failed", "-r", "request", "-c", "length,status"),
                         [{"length": "9", "status": "REM_ACCESS_ERR"}])
        self.mt("import", log, "-o", "none", "--qpn", 8, status=2)
        self.assertFalse((self.tmp / "none").exists())

    def test_every_way_in(self) -> None:
        log = self.write("log", writes(50))
        expected = self.rows(log)
        self.mt("import", log, "-o", "t")
        for name in ("log", "t"):
            subprocess.run(["zstd", "-q", name], cwd=self.tmp, check=True)
            for path in (self.tmp / name, self.tmp / f"{name}.zst"):
                self.assertEqual(self.rows(path), expected)
                cat = self.spawn("cat", path)
                self.assertEqual(self.mt("decode", "-", stdin=cat.stdout).stdout,
                                 self.mt("decode", log).stdout)

    def test_files_with_the_same_numbers_stay_apart(self) -> None:
        (self.tmp / "run").mkdir()
        self.mt("import", self.write("a", wqe(5, 0, SEND, pointer(10))), "-o", "run/a")
        self.mt("import", self.write("b", cqe(5, 0, wqe_opcode=SEND)), "-o", "run/b")
        self.write("run/notes.txt", "nothing of ours\n")
        self.write("run/passive.log", "")
        self.mt("import", "run", "-o", "merged")
        for inputs in (["a", "b"], ["run"], ["run", "run/a"], ["merged"]):
            self.assertEqual(sorted((row["length"], row["outcome"])
                                    for row in self.rows(*inputs, "-r", "request")),
                             [("", "completed"), ("10", "outstanding")])

    def test_a_failed_decode_keeps_the_earlier_output(self) -> None:
        out, cut = self.write("out", "earlier"), self.write("cut", writes(3)[:-20])
        for arguments in ((cut, "--strict"), (MLX5TRACE, "--follow")):
            self.mt("decode", *arguments, "-o", out, "--force", status=2)
            self.assertEqual(out.read_text(), "earlier")

    def test_output_is_not_appended_to_an_input(self) -> None:
        log = self.write("log", writes(3))
        with log.open("a") as file:
            self.assertIn("is an input", self.mt("decode", log, status=2, stdout=file).stderr)
        self.assertEqual(log.read_text(), writes(3))

    def test_traces_of_every_format_version_open(self) -> None:
        traces = sorted((ROOT / "tests/traces").glob("*.mlx5t"))
        self.assertTrue(traces)
        for trace in traces:
            self.mt("verify", trace)
            for expected in trace.parent.glob(f"{trace.stem}.*.csv"):
                text = expected.read_text()
                self.assertEqual(self.mt("decode", trace, "--records", expected.suffixes[-2][1:],
                                         "--columns", text.splitlines()[0]).stdout, text)


class Damage(Case):
    def setUp(self) -> None:
        super().setUp()
        self.mt("import", self.write("log", writes(10000)), "-o", "t")
        self.trace = (self.tmp / "t").read_bytes()

    def test_a_bad_block_costs_that_block(self) -> None:
        first, second, *_ = spec_reader.blocks(self.trace)
        counters = [str(i) for i in range(10000)]
        self.assertIn("ok, 20,000 entries", self.mt("verify", "t").stdout)
        self.write("bad", self.trace[:first.end - 2] + b"??" + self.trace[first.end:])
        done = self.mt("decode", "bad", "--columns", "wqe_counter")
        self.assertEqual(done.stdout.split()[1:], counters[first.records // 2:])
        self.assertIn(f"{first.records:,} records lost", done.stderr)
        self.mt("decode", "bad", "--strict", status=2)
        self.assertEqual(self.json("verify", "t", "bad", status=1)["traces"][1]["entries"],
                         20000 - first.records)
        self.write("cut", self.trace[:second.end - 1])
        self.assertIn("cut short", self.mt("verify", "cut", status=1).stderr)
        self.assertEqual(self.mt("decode", "cut", "--columns", "wqe_counter").stdout.split()[1:],
                         counters[:first.records // 2])

    def test_nothing_whole_is_a_failure(self) -> None:
        done = self.mt("decode", self.write("cut", self.trace[:40]), status=2)
        self.assertEqual(done.stdout, "")

    def test_a_newer_format(self) -> None:
        header = self.trace[:8] + struct.pack("<I", 2)
        self.write("new", header + struct.pack("<I", spec_reader.crc32c(header)) + self.trace[16:])
        for command in ("decode", "verify"):
            self.assertIn("newer", self.mt(command, "new", status=2).stderr)
        self.assertIn("not a trace", self.mt("verify", "log", status=2).stderr)


class Follow(Case):
    def wait_for(self, condition: Callable[[], bool]) -> None:
        deadline_s = time.monotonic() + TIMEOUT_S
        while not condition():
            self.assertLess(time.monotonic(), deadline_s)
            time.sleep(0.02)

    def test_decode_follows_growth_truncation_and_rotation(self) -> None:
        out, log = self.tmp / "out.csv", self.tmp / "log"
        process = self.spawn(MLX5TRACE, "decode", log, "--follow", "-c", "qpn", "-o", out)

        def expect(*qpns: str) -> None:
            self.wait_for(lambda: out.exists() and out.read_text().split() == ["qpn", *qpns])

        expect()
        text = writes(2, qpn=1)
        log.write_text(text[:-20])
        expect("0x1")
        with log.open("a") as file:
            file.write(text[-20:])
        expect("0x1", "0x1")
        log.write_text(writes(1, qpn=2))
        expect("0x1", "0x1", "0x2")
        log.rename(self.tmp / "log.1")
        log.write_text(writes(1, qpn=3))
        expect("0x1", "0x1", "0x2", "0x3")
        process.send_signal(signal.SIGINT)
        self.finish(process)

    def test_a_log_that_stays_empty_ends_cleanly(self) -> None:
        process = self.spawn(MLX5TRACE, "decode", self.write("log", ""), "--follow", "-c", "qpn")
        self.assertEqual(process.stdout.readline(), "qpn\n")
        process.send_signal(signal.SIGINT)
        self.assertIn("no CQE or WQE arrived", self.finish(process).stderr)

    def test_import_follows_until_interrupted(self) -> None:
        log = self.write("log", writes(5))
        process = self.spawn(MLX5TRACE, "import", log, "--follow", "-o", "t")
        self.wait_for(lambda: self.mt("decode", "t", status=None).stdout.count("\n") == 6)
        with log.open("a") as file:
            file.write(writes(7, qpn=9))
        os.kill(process.pid, signal.SIGINT)
        self.finish(process)
        self.mt("verify", "t")
        self.assertEqual(len(self.rows("t")), 12)
