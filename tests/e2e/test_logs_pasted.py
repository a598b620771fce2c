"""Dumps as people have them. But for the reference data, the surroundings are synthetic."""

import gzip
import json
import lzma
import quopri
import random
import textwrap
from typing import Callable

from harness import REFERENCE, needs_reference, read_tsv
from logs import (LogCase, Process, Queue, byte_rows, error_cqe, error_dump, interleave, lines,
                  text_of, word_rows)

# From a ConnectX under Cray MPICH (github.com/JBlaschke/diffBragg-Reproducer).
CQE = bytes.fromhex("00" * 32 + "00000000200092320000000000000300"
                    "00003c4092083204000180b80085a0e0")
MLX5E = ("mlx5_core 0000:3b:00.1 eth1: Error cqe on cqn 0x817, ci 0x8, qn 0x1dbb, opcode 0xe, "
         "syndrome 0x4, vendor syndrome 0x32")
WC_ERROR = "infiniband mlx5_0: dump_cqe:277:(pid 7): WC error: 4, Message: local protection error"

DIALECTS: dict[str, Callable[[bytes], list[str]]] = {
    "libmlx5": error_dump,
    "debug": lambda cqe: ["mlx5_get_next_cqe:564: dump cqe for cqn 0x1a9e:", *word_rows(cqe)],
    "bare": word_rows,
    "bare bytes": byte_rows,
    "kernel words": lambda cqe: ["mlx5_0:dump_cqe:262:(pid 7): dump error cqe", *word_rows(cqe)],
    "kernel bytes": lambda cqe: [
        WC_ERROR, "infiniband mlx5_0: dump_cqe:272:(pid 7): dump error cqe", *byte_rows(cqe)],
    "cqe_dump": lambda cqe: [WC_ERROR, *("cqe_dump: " + row for row in byte_rows(cqe))],
    "mlx5e": lambda cqe: [MLX5E, *byte_rows(cqe)],
    "dpdk": lambda cqe: ["MLX5 Error CQE: at [0x7f6a7d20c000], len=64",
                         *(row.upper() + " | .seen...ab.cd ef" for row in byte_rows(cqe))],
}

# Each gives the nth line of one writer.
PREFIXES: dict[str, Callable[[str, int], str]] = {
    "none": lambda line, n: line,
    "dmesg": lambda line, n: f"[{132 + n / 7:12.6f}] {line}",
    "dmesg -T": lambda line, n: f"[Wed Oct 20 12:32:{n:02} 2021] {line}",
    "dmesg -x": lambda line, n: f"kern  :{'warn ' if n else 'err  '} : [    5.{n:06}] {line}",
    "dmesg -r": lambda line, n: f"<{4 if n else 3}>[    5.{n:06}][ T1{2}] {line}",
    "kmsg": lambda line, n: f"4,{900 + n},{5000000 + n},-;{line}",
    "syslog": lambda line, n: f"Jun 22 14:13:{n:02} node01 kernel: [ 5.{n:06}] {line}",
    "journal": lambda line, n: f"2024-03-01T10:00:{n:02}+0100 node01 app[4711]: {line}",
    "journal json": lambda line, n: json.dumps({
        "__CURSOR": f"s=12345678;i={n:x}", "MESSAGE": line, "_HOSTNAME": "node01",
        "__REALTIME_TIMESTAMP": str(1709283600000000 + n)}),
    "docker json": lambda line, n: json.dumps({
        "log": line + "\n", "stream": "stderr", "time": f"2024-03-01T10:00:{n:02}.5Z"}),
    "cri": lambda line, n: f"2024-03-01T10:00:00.{n:09}Z stderr F {line}",
    "github": lambda line, n: f"test\tRun job\t2024-03-01T10:00:{n:02}.1234567Z {line}",
    "jenkins": lambda line, n: f"17:28:{n:02} {line}",
    "jenkins pipeline": lambda line, n: f"[2024-03-01T10:{n:02}:00.123Z] {line}",
    "milliseconds": lambda line, n: f"{1709283600000 + 1777 * n} {line}",
    "docker build": lambda line, n: f"#12 {3 + n / 9:.3f} {line}",
    "epoch": lambda line, n: f"{1709283600 + n}.12345678 {line}",
    "mpirun": lambda line, n: f"Sun Dec 24 00:05:{n:02} 2017[1,367]<stderr>:{line}",
    "srun": lambda line, n: f" 12: {line}",
    "kubectl": lambda line, n: f"[pod/train-7d9f8b6c54-x2x4z/main] {line}",
    "grep": lambda line, n: f"job.out{'-' if n else ':'}{98 + n}{'-' if n else ':'}{line}",
    "cat -n": lambda line, n: f"{98 + n:6}\t{line}",
    "diff": lambda line, n: f"+{line}",
}


def wrapped(width: int) -> Callable[[list[str]], list[str]]:
    return lambda log: [part for line in log for part in
                        textwrap.wrap(line, width, break_long_words=False, break_on_hyphens=False)]


def with_foreign_lines(log: list[str]) -> list[str]:
    foreign = ["scsi host2: ib_srp: reconnecting ffff880bd86a97b0", "Epoch 12 step 12345678",
               "Call Trace:", "RSP: 0018:ffffb2d4 EFLAGS: 00010246", "12 34 done"]
    return [text for n, line in enumerate(log) for text in (line, foreign[n % len(foreign)])]


# What happens to the lines of a log on their way into a report.
MANGLINGS: dict[str, Callable[[list[str]], list[str]]] = {
    "none": lambda log: log,
    "quoted": lambda log: ["> >> " + line for line in log],
    "markdown": lambda log: ["```console", *log, "```"],
    "code spans": lambda log: [f"`{line}`  " for line in log],
    "indented": lambda log: ["\t  " + line for line in log],
    "blank lines": lambda log: [text for line in log for text in (line, "")],
    "foreign lines": with_foreign_lines,
    "colour": lambda log: [f"\x1b[1;31m{line}\x1b[0m" for line in log],
    "upper case": lambda log: [line.upper() for line in log],
    "no-break spaces": lambda log: [line.replace(" ", "\u00a0") for line in log],
    "html": lambda log: [line.replace(">", "&gt;").replace(" ", "&nbsp;") + "<br>" for line in log],
    "glued after": lambda log: log[:-1] + [log[-1] + "[1496344648.549828] [node01:1:0] other"],
    "quoted-printable": lambda log: quopri.encodestring(lines(log).encode()).decode().splitlines(),
    "wrapped at 72": wrapped(72),
    "wrapped at 50, quoted": lambda log: ["> " + line for line in wrapped(50)(log)],
    "one line": lambda log: [" ".join(log)],
    "filled": lambda log: wrapped(70)([" ".join(log)]),
}

ENCODINGS: dict[str, Callable[[str], bytes]] = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "cr cr lf": lambda text: text.replace("\n", "\r\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: text.encode("utf-16-be"),
    "latin-1": lambda text: text.replace(" ", "\xa0").encode("latin-1"),
    "no last line end": lambda text: text.rstrip("\n").encode(),
    "after a hole": lambda text: bytes(5000) + text.encode(),
}


def pasted(dialect: str, prefix: str, mangling: str, cqe: bytes) -> list[str]:
    log = [PREFIXES[prefix](line, n) for n, line in enumerate(DIALECTS[dialect](cqe))]
    return MANGLINGS[mangling](log)


def numbered(n: int) -> bytes:
    return CQE[:60] + n.to_bytes(2, "big") + CQE[62:]


class Surroundings(LogCase):
    def test_every_dialect_behind_every_prefix_mangled_in_every_way(self) -> None:
        for dialect in DIALECTS:
            for mangling in MANGLINGS:
                # Cutting JSON or a column of characters into lines leaves no log.
                reflowed = mangling.startswith(("wrapped", "filled", "one line"))
                prefixes = [name for name in PREFIXES if not (reflowed and "json" in name)]
                # With no heading, a row must have two words on its first line.
                if "bare" in dialect and "50" in mangling:
                    continue
                logs = [lines(pasted(dialect, prefix, mangling, numbered(n)))
                        for n, prefix in enumerate(prefixes)]
                for n, log in enumerate(logs):
                    self.write(f"{n}.log", log)
                result = self.mt("decode", *(f"{n}.log" for n in range(len(logs))),
                                 "--columns", "raw", status=None)
                found = result.stdout.split()[1:]
                with self.subTest(dialect=dialect, mangling=mangling):
                    self.assertEqual([prefix for n, prefix in enumerate(prefixes)
                                      if numbered(n).hex() not in found], [])
                    self.assertEqual(len(found), len(prefixes))
                    self.assertNotIn("warning", result.stderr)

    def test_encodings_and_line_ends(self) -> None:
        log = [line for n, dialect in enumerate(DIALECTS.values()) if n != 1
               for line in [*dialect(numbered(n)), "and then"]]
        expected = self.cqes(lines(log), "line,raw")
        self.assertEqual(len(expected), len(DIALECTS) - 1)
        for name, encode in ENCODINGS.items():
            self.assertEqual(self.cqes(encode(lines(log)), "line,raw", name), expected, name)

    def test_a_terminal_wraps_within_words(self) -> None:
        for dialect in "libmlx5", "kernel words", "kernel bytes":
            for width in range(40, 60):
                log = [line[at:at + width] for line in pasted(dialect, "dmesg", "none", CQE)
                       for at in range(0, len(line), width)]
                self.assertEqual(self.cqes(lines(log)), [CQE.hex()])

    def test_text_glued_before_a_row(self) -> None:
        for n in range(5):
            for text in "Iteration 5 done", "50%|", "warp17> ":
                log = error_dump(CQE)
                log[n] = text + log[n]
                self.assertEqual(self.cqes(lines(log), "host,raw"), ["node01," + CQE.hex()])

    def test_a_time_glued_after_a_row(self) -> None:
        for n in range(1, 5):
            for text in "2024-03-01 10:00:00 INFO done", "12:00:01 done":
                log = error_dump(CQE)
                log[n] += text
                self.assertEqual(self.cqes(lines(log)), [CQE.hex()])

    def test_a_row_of_other_hex_among_the_rows(self) -> None:
        for n in range(1, 5):
            log = error_dump(CQE)
            log.insert(n, "Code: 0badc0de 00000001 00000002 00000003")
            self.assertEqual(self.cqes(lines(log)), [CQE.hex()])

    def test_numbers_in_other_lines_are_not_taken_for_rows(self) -> None:
        for text in ("DMAR: [DMA Read] Request device [04:00.0] fault addr ffe3e000",
                     "NCCL INFO Channel 00/02 : " + " ".join(map(str, range(12, 28))),
                     "131072    685.32    100", "step 1", "x ="):
            for dialect in "libmlx5", "kernel bytes":
                for tag in "", "0: ":
                    log = [part for line in DIALECTS[dialect](CQE)
                           for part in (tag.replace("0", "3") + text, tag + line)]
                    self.assertEqual(self.cqes(lines(log), "rank,raw"), [f"{tag[:1]},{CQE.hex()}"])

    def test_rows_that_rsyslog_folded(self) -> None:
        cqe = error_cqe(0x123, index=0)
        heading, zeros, *_, last = error_dump(cqe)
        log = [heading, zeros, f"message repeated 2 times: [ {zeros}]", last]
        self.assertEqual(self.cqes(lines(PREFIXES["journal"](line, 0) for line in log)),
                         [cqe.hex()])

    def test_a_line_of_any_length(self) -> None:
        text = "progress " * 50000 + " ".join(error_dump(CQE)) + " x" * 50000
        self.assertEqual(self.cqes(text), [CQE.hex()])

    def test_what_a_prefix_says_is_kept(self) -> None:
        for prefix, expected in {
            "[  132.640142] ": ",,,132640142000",
            "Jan  2 00:00:01 node01 kernel: ": "node01,,,86401000000000",
            "2024-03-01T10:00:00.25+01:00 node01 app[47]: ": "node01,47,,1709283600250000000",
            "[1496344648.548260] [node01:14879:0] ": "node01,14879,,1496344648548260000",
            "Sun Dec 24 00:05:00 2017[1,367]<stderr>:": ",,367,1514073900000000000",
            "[prterun-node01-99@1,5]<stderr>: ": ",,5,",
            "[  132.640142 <    0.000013>] ": ",,,132640142000",
            "[2024-03-01T10:00:00.25Z] ": ",,,1709287200250000000",
            "1709287200250 ": ",,,1709287200250000000",
            "Fri 2024-03-01 10:00:00 GMT node01 kernel: ": "node01,,,1709287200000000000",
            "<4>1 2024-03-01T10:00:00Z node01 kernel - - - ": "node01,,,1709287200000000000",
            "INFO [core.py:47] ": ",,,",
            "[rank3]: ": ",,3,",
            "[7] ": ",,7,",
            "012: ": ",,12,",
            "node07: ": "node07,,,",
            "[pod/train-0/main] ": "train-0,,,",
            "(Worker pid=88, ip=192.0.2.7) ": "192.0.2.7,88,,",
        }.items():
            log = [prefix + line for line in DIALECTS["kernel words"](CQE)]
            self.assertEqual(self.cqes(lines(log), "device,tid,host,pid,rank,host_clock_ns"),
                             ["mlx5_0,7," + expected], prefix)


class Writers(LogCase):
    TAGS = ["[1,{}]<stderr>:", "{}: ", "[{}] ", "[rank{}]: ", "node{}: ", "worker-{}  | ",
            "[pod/train-{}/main] ", "Jun 22 14:13:45 node01 app[10{}]: ", "<{0}{0}|x> "]

    def test_rows_of_ranks_are_told_apart_by_their_prefix(self) -> None:
        for seed, tag in enumerate(self.TAGS):
            cqes = [[error_cqe(0x100 + rank, n, index=rank * 2 + n) for n in range(2)]
                    for rank in range(40)]
            writers = [[tag.format(rank) + line for cqe in own
                        for line in error_dump(cqe, f"h{rank}")] for rank, own in enumerate(cqes)]
            found = self.cqes(lines(interleave(random.Random(seed), writers)), "host,raw", tag)
            self.assertCountEqual(found, [f"h{rank},{cqe.hex()}" for rank, own in enumerate(cqes)
                                          for cqe in own], tag)

    def test_debug_logs_of_ranks_are_joined_apart(self) -> None:
        for tag in self.TAGS[0], self.TAGS[5]:
            logs = [text_of(Queue(Process(rank), 0x101, 0x401).traffic(50)) for rank in range(3)]
            writers = [[tag.format(rank) + line for line in log.splitlines()]
                       for rank, log in enumerate(logs)]
            log = self.write("log", lines(interleave(random.Random(1), writers)))
            rows = self.rows(log, "--records", "request", "--strict")
            self.assertEqual([(row["length"], row["status"], row["run"]) for row in rows],
                             [("4096", "SUCCESS", "1")] * 150)

    def test_rows_with_no_prefix_give_only_what_is_certain(self) -> None:
        for seed in range(60):
            rng = random.Random(seed)
            cqes = [error_cqe(0x100 + n, index=seed % 2 * (n + 1))
                    for n in range(rng.randint(2, 3))]
            log = lines(interleave(rng, [error_dump(cqe, f"h{n}") for n, cqe in enumerate(cqes)]))
            result = self.mt("decode", self.write("log", log), "--columns", "host,raw", status=None)
            found = result.stdout.split()[1:]
            true = {f"{host},{cqe.hex()}" for n, cqe in enumerate(cqes) for host in ("", f"h{n}")}
            self.assertLessEqual(set(found), true, log)
            if seed % 2 == 0:
                self.assertEqual(len(found), len(cqes), log)
            elif len(found) < len(cqes):
                self.assertRegex(result.stderr, r"lines? \d+", log)

    def test_two_headings_and_then_the_rows_of_both(self) -> None:
        """As two processors left them in an iSER report on linux-rdma, June 2017."""
        heading, *rows = DIALECTS["kernel words"](numbered(1))
        log = [heading, heading, *rows, "iser: iser_err_comp: command failure: local",
               "protection error (4) vend_err 32", " connection4:0: detected conn error (1011)",
               *word_rows(numbered(2)), heading, *word_rows(numbered(3))]
        self.assertEqual(self.cqes(lines(log), "device,wqe_counter"),
                         ["mlx5_0,1", "mlx5_0,2", "mlx5_0,3"])

    def test_a_cut_dump_does_not_spoil_the_next(self) -> None:
        for rows in range(4):
            log = error_dump(error_cqe(1), "a")[:1 + rows] + error_dump(CQE, "b") * 2
            result = self.mt("decode", self.write("log", lines(log)), "--columns", "host,raw")
            self.assertEqual(result.stdout.split()[1:], [f"b,{CQE.hex()}"] * 2)
            self.assertRegex(result.stderr, "lines? 1")


class Refusals(LogCase):
    def refused(self, content: object, reason: str) -> None:
        result = self.mt("decode", self.write("log", content), status=2)
        self.assertRegex(result.stderr, "error: .*log .*" + reason)
        self.assertEqual(result.stdout.splitlines()[1:], [])

    def test_what_is_no_log(self) -> None:
        text = lines(error_dump(CQE)).encode()
        self.refused("", "empty.*MLX5_DEBUG")
        self.refused("hello\n", "no mlx5 CQE")
        self.refused(gzip.compress(text), "gzip.*zcat")
        self.refused(lzma.compress(text), "xz")
        self.refused(random.Random(1).randbytes(100000), "binary")
        self.refused("x" * (17 << 20), "longer than the limit of 16 MiB")

    def test_what_only_looks_like_a_cqe(self) -> None:
        packet = bytes.fromhex("0c42a1b2c3d4 0c42a1b2c3d5 0800 4502 0032 0000 4000 4011 b6b0"
                               "c0000201 c0000202 c0de 12b7 001e 0000 1100 ffff 0000 0101")
        packet += bytes(range(1, 15))
        for rows in byte_rows(packet[:63] + b"\x20"), word_rows(bytes(64)), byte_rows(bytes(256)):
            self.refused(lines(["the frame:", *rows]), "line 2 starts hex that .* not an mlx5 CQE")
        self.refused(lines(byte_rows(CQE + bytes(64))), "lines? 1")
        self.refused(lines(["node01: got completion with error:", *word_rows(CQE)]),
                     "another driver")
        self.refused(lines(["MLX5 Error CQ: at [0x7f00], len=128", *byte_rows(CQE * 2)]),
                     "whole ring")

    def test_what_is_ambiguous(self) -> None:
        heading, *rows = DIALECTS["kernel words"](CQE)
        self.refused(lines([heading, *rows[1:]]), "lines 1-4: .*three of its four rows")
        self.refused(lines([heading, *rows[:3], "00000000 " + rows[3]]), "lines 1-5")
        self.refused(lines([heading, *rows[:3], rows[2]]), "not those of an error CQE")
        self.refused(lines([heading, *rows[:3], rows[3][:-1]]), "lines? 1")
        rows = byte_rows(CQE)
        self.refused(lines([heading, *rows[:2], rows[2] + " 00", rows[3]]), "more than 16 bytes")
        self.refused(lines([heading, *rows[:2], rows[2][:-3], rows[3]]), "missing, short")
        self.refused(lines([heading, rows[0], *rows[2:]]), "missing, short")


class Wqes(LogCase):
    # An Ethernet SEND that a ConnectX-4 Lx refused (lore.kernel.org, 1609757998.875103-1).
    WQE = bytes.fromhex("00000f0a001dbb030000000800000000" + "00" * 16 +
                        "0000002b00080000000000059ee30800")

    def test_mlx5e_proves_its_queue_is_ethernet(self) -> None:
        log = [*DIALECTS["mlx5e"](CQE),
               "WQE DUMP: WQ size 1024 WQ cur size 0, WQE index 0xf, len: 64",
               *byte_rows(self.WQE + b"\xee" * 16)]
        rows = self.rows(self.write("log", lines(log)), "--records", "wqe", "--strict", "--columns",
                         "device,qpn,length,qp_type,qp_type_guessed,raw")
        self.assertEqual([list(row.values()) for row in rows],
                         [["eth1", "0x1dbb", "43", "RAW_PACKET", "0", self.WQE.hex()]])

    def test_both_forms_of_mlx5_ib(self) -> None:
        wqe = bytes.fromhex("0000060a00009706") + bytes(range(88))
        rows = word_rows(wqe)
        log = ["dump wqe at ffff887f4ac04180", *rows, "dump WQE index 6:",
               "WQBB at 00000000ce392ed9:", *rows[:4], "WQBB at 000000001b2c3d4e:", *rows[4:]]
        found = self.rows(self.write("log", lines("[ 1.5] " + line for line in log)),
                          "--records", "wqe", "--columns", "raw", "--strict")
        self.assertEqual(found, [{"raw": wqe.hex()}] * 2)


@needs_reference
class Reference(LogCase):
    def test_logs_from_the_field(self) -> None:
        folder = REFERENCE / "field-logs"
        cqes = read_tsv(folder / "cqes.tsv")
        for case in read_tsv(folder / "cases.tsv"):
            with self.subTest(file=case["file"]):
                result = self.mt("decode", folder / case["file"], "--columns", "raw", status=None)
                self.assertEqual(result.stdout.split()[1:],
                                 [row["bytes"] for row in cqes if row["file"] == case["file"]])
                self.assertEqual("warning" in result.stderr,
                                 case["whole_cqes"] == case["wqes"] == "0")
                if case["wqes"] != "0":
                    wqes = self.rows(folder / case["file"], "--records", "wqe")
                    self.assertEqual(len(wqes), int(case["wqes"]))
