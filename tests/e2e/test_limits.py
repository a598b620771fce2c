"""Every reader, past each limit of docs/limits.md, with its address space capped."""

import json
import resource
import struct
import subprocess
import tempfile
from typing import Any, NamedTuple

import debug_log as log
from harness import BUILD, MLX5TRACE, PEAK_MEMORY, Case, memory_cap, needs_memory_cap
from spec_reader import BLOCK_HEADER, blocks, crc32c

CAP_MB = 512
PEAK_MB = 256
# Many times what any of these takes. It is CPU time, so a busy machine does not use it up.
SPIN_S = 30
INPUT = "input"
NOWHERE = ("-o", "/dev/null")
JOINING = [
    ("decode", INPUT, "--records", "request"),
    ("decode", INPUT, "--format", "perfetto", "--opcode", "RDMA_READ"),
    ("stats", INPUT),
    ("diff", INPUT, INPUT),
    ("explain", INPUT),
    ("audit", INPUT),
    ("report", INPUT, *NOWHERE),
    ("edit", INPUT, "--scrub", "--scrub-key", "key", "--opcode", "RDMA_WRITE", *NOWHERE),
    ("replay", INPUT, "--dry-run"),
]
READERS = [*JOINING, ("import", INPUT, *NOWHERE)]


class Run(NamedTuple):
    status: int
    output: str
    errors: str


def confine() -> None:
    memory_cap(CAP_MB)()
    resource.setrlimit(resource.RLIMIT_CPU, (SPIN_S, SPIN_S))


@needs_memory_cap
class LimitCase(Case):
    def confined(self, *args: Any, keep_output: bool = False) -> Run:
        """Run a command, and check its peak memory."""
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
            peak = self.tmp / ".peak"
            process = self.spawn(PEAK_MEMORY, peak, MLX5TRACE, *args, preexec_fn=confine,
                                 stderr=errors,
                                 stdout=output if keep_output else subprocess.DEVNULL)
            process.wait()
            self.assertLessEqual(int(peak.read_text()), PEAK_MB)
            output.seek(0)
            errors.seek(0)
            return Run(process.returncode, output.read(), errors.read())

    def assert_each(self, readers: list[tuple], statuses: set[int], words: str) -> None:
        for reader in readers:
            with self.subTest(reader):
                run = self.confined(*reader)
                self.assertIn(run.status, statuses, run.errors)
                self.assertRegex(run.errors, words)

    def excess(self, *args: Any) -> bytes:
        return subprocess.check_output([BUILD / "tests/tools/excess", *map(str, args)])


def compressed(data: bytes, *options: str) -> bytes:
    return subprocess.run(["zstd", "-1", *options], input=data, stdout=subprocess.PIPE,
                          check=True).stdout


def bomb(byte: int, gibibytes: int) -> bytes:
    """One zstd frame (RFC 8878) of run-length blocks, each 128 KiB of that byte in four."""
    def block(last: int) -> bytes:
        return (128 << 10 << 3 | 1 << 1 | last).to_bytes(3, "little") + bytes([byte])

    return bytes.fromhex("28b52ffd0038") + block(0) * (gibibytes * 8192 - 1) + block(1)


class Bytes(LimitCase):
    def test_a_line_of_64_gibibytes(self) -> None:
        self.write(INPUT, bomb(ord("x"), 64))
        self.assert_each(READERS, {2}, "16 MiB")

    def test_a_bomb_of_zeros(self) -> None:
        self.write(INPUT, bomb(0, 64))
        self.assert_each([("decode", INPUT), ("verify", INPUT)], {2}, "binary data|not a trace")

    def test_a_long_line_between_records_costs_none(self) -> None:
        self.write(INPUT, log.writes(2) + "x" * (20 << 20) + "\n" + log.writes(3, qpn=0x102))
        run = self.confined("decode", INPUT, "--columns", "qpn", keep_output=True)
        self.assertEqual(run.output.split(), ["qpn"] + 2 * ["0x101"] + 3 * ["0x102"])

    def test_a_zstd_window_of_two_gibibytes(self) -> None:
        self.write(INPUT, compressed(log.writes(1).encode(), "--long=31"))
        self.assert_each([*READERS, ("verify", INPUT)], {2}, "window.*128 MiB")

    def forge(self, stored: bytes = b"", **claims: int) -> None:
        """Two traces end to end. The first one's block makes false claims under good checksums."""
        trace = self.excess("trace", "queues", 5)
        block, = blocks(trace)
        stored = stored or trace[block.offset + BLOCK_HEADER.size:block.end]
        fields = {"records": block.records, "size": len(block.body), "stored_size": len(stored),
                  **claims}
        header = trace[block.offset:block.offset + 16] + struct.pack(
            "<IIII", *fields.values(), crc32c(stored))
        self.write(INPUT, trace[:block.offset] + header + struct.pack("<I", crc32c(header)) +
                   stored + trace[block.end:] + self.excess("trace", "queues", 2, 100))

    def test_a_block_that_claims_too_much_is_skipped(self) -> None:
        for claim in ({"records": 2**32 - 1}, {"size": 2**32 - 1}, {"stored_size": 2**32 - 1}):
            with self.subTest(claim):
                self.forge(**claim)
                self.assert_each(READERS, {0, 3}, "over the limit of 65,536 records and 16 MiB")
                self.assert_each([("verify", INPUT)], {1}, "over the limit")
                self.assertEqual(len(self.rows(INPUT)), 3)

    def test_a_block_that_holds_a_bomb_is_skipped(self) -> None:
        self.forge(bomb(0, 1), size=16 << 20)
        self.assert_each(READERS, {0, 3}, "does not decompress.; 18 records lost")
        self.assertEqual(len(self.rows(INPUT)), 3)


class Counts(LimitCase):
    def test_too_many_queues(self) -> None:
        self.write(INPUT, self.excess("trace", "queues", 100000))
        self.assert_each(JOINING, {2}, "more than 100000 queues; --max-queues")
        run = self.confined("decode", INPUT, "--max-queues", 100001, "--columns", "qpn",
                            keep_output=True)
        self.assertEqual(len(set(run.output.split()[1:])), 100001)

    def test_too_many_queues_in_a_log(self) -> None:
        self.write(INPUT, self.excess("log", "queues", 100000))
        self.assert_each([("report", INPUT, *NOWHERE)], {2}, "more than 100000 queues")

    def test_too_many_regions(self) -> None:
        self.write(INPUT, self.excess("trace", "regions", 250001))
        self.assert_each(JOINING, {2}, "more than 250000 memory regions at once; --max-regions")
        self.assertEqual(self.confined("stats", INPUT, "--max-regions", 250001).status, 0)

    def test_too_many_processes(self) -> None:
        self.write(INPUT, self.excess("trace", "processes", 65536) +
                   self.excess("trace", "processes", 1, 65536))
        self.assert_each([*READERS, ("verify", INPUT)], {2}, "more than 65536 combinations of host")

    def test_too_many_pending_requests(self) -> None:
        self.write(INPUT, self.excess("trace", "sends", 450000))
        self.assert_each(JOINING[2:], {0, 3}, "too many requests were pending.*128 MiB")
        run = self.confined("decode", INPUT, "--records", "request", "--columns", "signaled",
                            keep_output=True)
        self.assertEqual(run.output.count("1"), 450001)
        self.write(INPUT, self.excess("trace", "receives", 2000000))
        self.assert_each([("report", INPUT, *NOWHERE)], {0}, "too many requests were pending")

    def test_any_number_of_other_records(self) -> None:
        self.write(INPUT, self.excess("trace", "remarks", 200000))
        self.assert_each([("report", INPUT, *NOWHERE)], {0}, "missing in 200,000 places")


class ReplayMemory(LimitCase):
    def spread_writes(self, length: int) -> None:
        """Writes from all over 900 MiB."""
        self.write(INPUT, "".join(
            log.wqe(0x101, i, log.WRITE, log.remote() + log.pointer(length, addr=i * 100 << 20))
            for i in range(10)))

    def test_the_buffers_keep_within_it(self) -> None:
        self.spread_writes(65536)
        run = self.confined("replay", INPUT, "--sim", "--memory", "8M", "--json", keep_output=True)
        result = json.loads(run.output)
        self.assertEqual((run.status, result["completed"]), (0, 10))
        self.assertLessEqual(result["plan"]["memory_bytes"], 8 << 20)

    def test_buffers_that_cannot_be_had(self) -> None:
        self.spread_writes(65536)
        self.assert_each([("replay", INPUT, "--sim")], {2}, "cannot allocate .*--memory")

    def test_a_message_that_does_not_fit_is_shortened(self) -> None:
        self.spread_writes(1 << 30)
        run = self.confined("replay", INPUT, "--sim", "--memory", "8M", keep_output=True)
        self.assertEqual(run.status, 0)
        self.assertIn("substituted 10 requests: shortened to fit --memory", run.output)
