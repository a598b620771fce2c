"""--from, --to and --errors through an index give what reading everything gives."""

import fcntl
import random
import struct
import subprocess
from pathlib import Path
from typing import Any

import jobs
import spec_reader
from harness import BUILD, Case

SHORT_BLOCKS = BUILD / "tests/tools/short_blocks"
TRAFFIC = BUILD / "bench/traffic"
COMMANDS = [("decode", "--records", "cqe"), ("decode", "--records", "wqe", "--columns", "all"),
            ("decode", "--records", "request", "--columns", "all"),
            ("decode", "--records", "object"), ("decode", "--format", "text"),
            ("decode", "--format", "perfetto"), ("stats", "--json"), ("explain", "--json"),
            ("audit", "--json"), ("blame", "--json"), ("replay", "--dry-run")]


def output_of(*argv: Any, given: bytes = b"") -> bytes:
    return subprocess.run([str(arg) for arg in argv], input=given, capture_output=True,
                          check=True).stdout


def duration_ns(trace: bytes) -> int:
    blocks = spec_reader.index(trace)
    return blocks[-1].latest_ns - blocks[0].earliest_ns


def index_bodies(trace: bytes) -> bytes:
    return b"".join(data for _, data in spec_reader.index_items(trace))


class WindowCase(Case):
    def assert_exact(self, *args: Any) -> subprocess.CompletedProcess:
        part, whole = (self.mt(*args, *more, status=None) for more in ((), ("--no-index",)))
        self.assertEqual((part.returncode, part.stderr), (whole.returncode, whole.stderr), args)
        self.assertTrue(part.stdout == whole.stdout, f"{args} differs from a full reading")
        self.assertNotIn("--help", part.stderr)
        return part

    def generated(self, *pattern: Any, records: int = 500) -> bytes:
        return output_of(SHORT_BLOCKS, records, given=output_of(TRAFFIC, "trace", *pattern))


class Recorded(WindowCase):
    """Jobs on the real libmlx5, with a trace for each rank."""

    def record(self, pattern: str, *loss: int) -> list[Path]:
        jobs.record(jobs.Job(pattern, 3, {"steps": 150, "bytes": 4096, "compute_us": 0}, gbps=100),
                    self.tmp)
        paths = sorted((self.tmp / "run").iterdir())
        for path in paths:
            path.write_bytes(output_of(SHORT_BLOCKS, 32, *loss, given=path.read_bytes()))
        return paths

    def check(self, pattern: str, *loss: int) -> None:
        paths = self.record(pattern, *loss)
        blocks = spec_reader.index(paths[0].read_bytes())
        self.assertGreater(sum(not block.irregular for block in blocks), len(blocks) / 2)
        times = [row["host_ns"] for row in self.rows("run", "--columns", "host_ns")]
        chance = random.Random(pattern)
        for command in COMMANDS:
            first = chance.randrange(len(times) - 40)
            self.assert_exact(*command, "run", "--from", times[first], "--to", times[first + 39])
        self.assertGreaterEqual(len(self.rows("run", "--from", times[100], "--to", times[139])), 40)
        self.assert_exact("decode", "run", "--errors", "--records", "object")
        self.assert_exact("stats", "run", "--errors", "--json")

    def test_ring_with_losses(self) -> None:
        self.check("ring", 700)

    def test_receives_posted_far_ahead(self) -> None:
        self.check("tree")

    def test_shared_receive_queues(self) -> None:
        self.check("alltoall")


class Files(WindowCase):
    def setUp(self) -> None:
        super().setUp()
        self.trace = self.generated("mixed", 20_000, 16)
        middle_ns = duration_ns(self.trace) // 2
        self.window = ("--records", "request", "--columns", "default,sequence", "--from", middle_ns,
                       "--to", middle_ns + 100_000)
        self.expected = self.mt("decode", self.write("t", self.trace), *self.window,
                                "--no-index").stdout
        self.assertGreater(self.expected.count("\n"), 50)

    def index_span(self) -> tuple[int, int]:
        return next((at, end) for kind, at, end in spec_reader.framed(self.trace)
                    if kind == spec_reader.INDEX_BLOCK)

    def test_new_old_compressed_and_piped(self) -> None:
        self.write("old", spec_reader.without_index(self.trace))
        self.write("packed", output_of("zstd", given=self.trace))
        for name in ("t", "old", "packed"):
            self.assertEqual(self.mt("decode", name, *self.window).stdout, self.expected)
        with self.spawn("cat", "t", encoding=None, errors=None).stdout as pipe:
            self.assertEqual(self.mt("decode", "-", *self.window, stdin=pipe).stdout, self.expected)

    def test_cut_joined_damaged_and_repeated(self) -> None:
        damaged = bytearray(self.trace)
        damaged[len(damaged) // 5] ^= 1
        for name, content, told in (("cut", self.trace[:len(self.trace) * 3 // 4], "cut short"),
                                    ("joined", self.trace * 2, ""),
                                    ("damaged", damaged, "500 records lost")):
            self.write(name, content)
            result = self.assert_exact("decode", name, *self.window, "--strict")
            self.assertIn(told, result.stderr)
            self.assertEqual(result.returncode, 2 if told else 0)
        self.assertIn("passed over", self.assert_exact("decode", "t", "cut", *self.window).stderr)

    def test_still_being_recorded(self) -> None:
        with self.write("live", self.trace[:len(self.trace) * 3 // 4]).open("ab") as file:
            fcntl.lockf(file, fcntl.LOCK_EX)
            result = self.assert_exact("decode", "live", *self.window)
        self.assertEqual(result.stdout, self.expected)
        self.assertIn("still running", result.stderr)

    def test_more_files_than_keep_a_block_in_memory(self) -> None:
        (self.tmp / "job").mkdir()
        output_of(TRAFFIC, "job", "perftest", 2000, 1, 12, self.tmp / "job")
        for path in (self.tmp / "job").iterdir():
            path.write_bytes(output_of(SHORT_BLOCKS, 100, given=path.read_bytes()))
        window = ("--from", "2ms", "--to", "2.02ms")
        result = self.assert_exact("decode", "job", *self.window[:4], *window)
        self.assertGreater(result.stdout.count("\n"), 50)
        self.assert_exact("stats", "job", "--json", *window)

    def test_a_damaged_index_is_no_loss_but_verify_names_it(self) -> None:
        at, end = self.index_span()
        for place in (at, at + 6, at + 25, end - 5):
            damaged = bytearray(self.trace)
            damaged[place] ^= 0xff
            self.write("damaged", damaged)
            result = self.mt("decode", "damaged", *self.window, "--strict")
            self.assertEqual(result.stdout, self.expected)
            self.assertNotIn("damaged", result.stderr)
            self.assertIn("its index is damaged", self.mt("verify", "damaged", status=1).stderr)

    def test_skipped_blocks_are_known_from_the_index_alone(self) -> None:
        at, end = self.index_span()
        header = list(spec_reader.BLOCK_HEADER.unpack_from(self.trace, at))
        body = spec_reader.decompress(self.trace[at + spec_reader.BLOCK_HEADER.size:end])
        # Each regular block is said to have one entry more than it has.
        stored = output_of("zstd", given=body.replace(struct.pack("<II", 0, 500),
                                                      struct.pack("<II", 0, 501)))
        header[6:8] = len(stored), spec_reader.crc32c(stored)
        header[8] = spec_reader.crc32c(spec_reader.BLOCK_HEADER.pack(*header)[:32])
        self.write("forged", self.trace[:at] + spec_reader.BLOCK_HEADER.pack(*header) + stored +
                   self.trace[end:])
        counted, true = (self.json("stats", "forged", "--errors", *more)["entries"]
                         for more in ((), ("--no-index",)))
        self.assertGreaterEqual(counted - true, 35)

    def test_skipping_a_whole_wrap_of_the_index(self) -> None:
        """Four blocks have 65,536 WQEs, so that those on either side seem to follow each other."""
        trace = self.generated("perftest", 270_000, records=32768)
        for block in spec_reader.index(trace)[5:8]:
            from_ns = block.earliest_ns - spec_reader.index(trace)[0].earliest_ns
            result = self.assert_exact("decode", self.write("t", trace), *self.window[:4], "--from",
                                       from_ns, "--to", from_ns + 500_000)
            self.assertGreater(result.stdout.count("\n"), 150)

    def test_the_index_of_other_blocks_is_not_used(self) -> None:
        other = spec_reader.without_index(self.generated("mixed", 20_000, 15))
        at, end = self.index_span()
        end_block = spec_reader.BLOCK_HEADER.size
        self.write("spliced", other[:-end_block] + self.trace[at:end] + other[-end_block:])
        self.assert_exact("decode", "spliced", *self.window)


class Writing(WindowCase):
    def test_the_index_says_what_the_blocks_hold(self) -> None:
        job = jobs.Job("ring", 2, {"steps": 100, "bytes": 4096, "compute_us": 2500})
        jobs.record(job, self.tmp)
        trace = output_of(SHORT_BLOCKS, 64, given=(self.tmp / "run/0.mlx5t").read_bytes())
        index = spec_reader.index(trace)
        blocks = [list(spec_reader.records_of(block)) for block in spec_reader.blocks(trace)]
        self.assertEqual(len(index), len(blocks))
        for nth, (said, records) in enumerate(zip(index, blocks)):
            times = [record.host_ns for record in records if record.host_ns]
            self.assertEqual((said.earliest_ns, said.latest_ns), (min(times), max(times)))
            self.assertTrue(all(earlier <= nth for earlier in said.retires + said.releases))
            if not said.irregular:
                self.assertEqual(said.objects, [record for record in records if record.kind >= 32])
                self.assertEqual(said.entries + len(said.objects), len(records))
        self.assertTrue(any(said.objects for said in index))

    def test_edit_and_import_write_one(self) -> None:
        trace = output_of(TRAFFIC, "trace", "perftest", 30_000)
        self.write("old", spec_reader.without_index(trace))
        self.write("log", output_of(TRAFFIC, "log", "perftest", 30_000))
        for command, name in (("edit", "old"), ("import", "log")):
            self.mt(command, name, "-o", f"{name}.mlx5t")
            index = spec_reader.index((self.tmp / f"{name}.mlx5t").read_bytes())
            self.assertGreater(len(index), 3)
            self.assertEqual([block.irregular for block in index[:3]], [True, False, False])
            self.assert_exact("stats", f"{name}.mlx5t", "--errors", "--json")
            self.assert_exact("decode", f"{name}.mlx5t", "--clock-khz", 1_000_000, "--from", "20ms",
                              "--to", "21ms")

    def test_a_scrubbed_index_has_only_scrubbed_names(self) -> None:
        self.write("t", output_of(TRAFFIC, "trace", "perftest", 30_000))
        self.mt("edit", "t", "--scrub", "--scrub-key", "key", "-o", "scrubbed")
        host = self.rows("scrubbed", "--columns", "host", "--to", "1ms")[0]["host"]
        self.assertIn(b"bench", index_bodies((self.tmp / "t").read_bytes()))
        scrubbed = index_bodies((self.tmp / "scrubbed").read_bytes())
        self.assertIn(host.encode(), scrubbed)
        self.assertNotIn(b"bench", scrubbed)
