"""The files of a large job: few descriptors, little memory, and no request lost to our limits."""

import csv
import json
import os
import resource
from collections import Counter
from typing import Any, Callable

from harness import BUILD, MLX5TRACE, PEAK_MEMORY, SANITIZED, Case

# What bench/traffic.c keeps in flight on each rank.
DEPTH = 128


def open_files(most: int) -> Callable[[], None]:
    """A preexec_fn that sets the hard limit too."""
    return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


class RanksCase(Case):
    def job(self, ranks: int, entries: int, pattern: str = "perftest", qps: int = 1) -> None:
        (self.tmp / "job").mkdir()
        self.finish(self.spawn(BUILD / "bench/traffic", "job", pattern, entries, qps, ranks, "job"))

    def peak_mb(self, *args: Any, **options: Any) -> int:
        """Run a command that must warn of nothing, with its output in the file "out"."""
        with (self.tmp / "out").open("w") as out, (self.tmp / "errors").open("w") as errors:
            process = self.spawn(PEAK_MEMORY, ".peak", MLX5TRACE, *args, stdout=out, stderr=errors,
                                 preexec_fn=open_files(1024), **options)
        process.wait()
        self.assertEqual(process.returncode, 0, (self.tmp / "errors").read_text())
        self.assertNotIn("warning", (self.tmp / "errors").read_text())
        return 0 if SANITIZED else int((self.tmp / ".peak").read_text())


class Descriptors(RanksCase):
    def test_every_reader_gives_the_same_with_24_descriptors(self) -> None:
        self.job(40, 300, "mixed", 2)
        for reader in (("verify", "job"), ("decode", "job", "-r", "request", "-c", "all"),
                       ("stats", "job"), ("diff", "job", "job"), ("explain", "job"),
                       ("audit", "job"), ("blame", "job"), ("report", "job", "-o", "-"),
                       ("edit", "job", "--opcode", "SEND", "-o", "-"),
                       ("replay", "job", "--dry-run")):
            with self.subTest(reader):
                free = self.mt(*reader, status=None)
                short = self.mt(*reader, status=free.returncode, preexec_fn=open_files(24))
                self.assertNotEqual(free.returncode, 2, free.stderr)
                self.assertEqual(short.stderr, free.stderr)
                self.assertTrue(short.stdout == free.stdout)

    def test_top_shows_every_rank(self) -> None:
        self.job(40, 300)
        frame = json.loads(self.mt("top", "job", "--json", "--count", 1,
                                   preexec_fn=open_files(24)).stdout)
        self.assertEqual(sorted(row["rank"] for row in frame["ranks"]), list(range(40)))

    def test_follow_reads_all_of_many_files(self) -> None:
        self.job(600, 2)
        process = self.spawn(MLX5TRACE, "decode", "job", "--follow", "-c", "rank",
                             preexec_fn=open_files(24))
        rows = [process.stdout.readline() for _ in range(1 + 600 * 2)]
        process.terminate()
        self.finish(process)
        self.assertEqual(Counter(map(int, rows[1:])), dict.fromkeys(range(600), 2))

    def test_a_file_that_goes_while_it_is_not_held_open_is_reported(self) -> None:
        self.job(1, 140000)
        path = self.tmp / "job/0.mlx5t"
        whole = path.read_bytes()
        for name, replacement in (("deleted", None), ("replaced", whole[::-1])):
            with self.subTest(name):
                path.write_bytes(whole)
                process = self.spawn(MLX5TRACE, "decode", path, "--workers", 1, "--strict",
                                     preexec_fn=open_files(16))
                process.stdout.readline()
                path.unlink()
                if replacement:
                    path.write_bytes(replacement)
                self.assertIn("deleted or replaced", self.finish(process, 2).stderr)


class Size(RanksCase):
    def test_4096_ranks_lose_no_send(self) -> None:
        self.job(4096, DEPTH)
        self.assertLess(self.peak_mb("stats", "job", "--json"), 256)
        sent = json.loads((self.tmp / "out").read_text())["total"]
        self.assertEqual((sent["requests"], sent["lost"]), (4096 * DEPTH, 0))
        # Side by side, all their requests are pending at once. They take 46 KiB a rank.
        self.assertLess(self.peak_mb("decode", "job", "-r", "request", "-c", "outcome"), 320)
        self.assertEqual(Counter((self.tmp / "out").read_text().split()[1:]),
                         {"completed": 4096 * DEPTH})

    def test_more_qps_than_one_process_may_have_each_find_their_peer(self) -> None:
        self.job(400, 4, qps=256)
        rows = self.rows("job", "-r", "request", "-c", "rank,qpn,peer_rank,peer_qpn")
        self.assertEqual(len(rows), 400 * 4)
        for row in rows:
            self.assertEqual((int(row["peer_rank"]), row["peer_qpn"]),
                             (int(row["rank"]) ^ 1, row["qpn"]))

    def test_blame_takes_under_256_kib_a_rank(self) -> None:
        ranks, shared_mb = 256, 24
        self.job(ranks, 4200)
        self.assertLess(self.peak_mb("blame", "job", "--workers", 1), shared_mb + ranks // 4)

    def test_max_pending_sets_the_limit(self) -> None:
        self.job(4, 1000)
        self.assertRegex(self.mt("stats", "job", "--max-pending", "64K").stderr,
                         "limit is 64 KiB.*--max-pending")

    def test_long_files_side_by_side(self) -> None:
        ranks, requests = 24, (70000 + DEPTH) // 2
        self.job(ranks, 70000)
        self.assertLess(self.peak_mb("decode", "job", "-c", "rank,wqe_counter"), 64)
        counters: list[list[int]] = [[] for _ in range(ranks)]
        with (self.tmp / "out").open() as file:
            for rank, counter in list(csv.reader(file))[1:]:
                counters[int(rank)].append(int(counter))
        self.assertTrue(counters == ranks * [list(range(requests))])


class RanksApart(RanksCase):
    """stats takes hundreds of ranks one after another, and must come to the same."""

    def setUp(self) -> None:
        super().setUp()
        self.job(260, 400, "mixed")

    def test_stats_is_that_of_the_merged_trace(self) -> None:
        self.mt("edit", "job", "-o", "merged.mlx5t")
        apart, merged = (self.mt("stats", path, "--all", "--json").stdout.splitlines()
                         for path in ("job", "merged.mlx5t"))
        self.assertEqual(len(apart), len(merged))
        self.assertIsNone(next((pair for pair in zip(apart, merged) if pair[0] != pair[1]), None))

    def test_a_copy_that_shows_late_is_counted_once(self) -> None:
        cut = self.tmp / "job/0.mlx5t"
        cut.write_bytes(cut.read_bytes()[:100])
        expected = self.json("stats", "job")["total"]
        # The rank that starts later is now in two files, and is not the first in one of them.
        self.mt("edit", "job/258.mlx5t", "job/259.mlx5t", "-o", "both.mlx5t")
        first = self.rows("both.mlx5t", "-r", "object", "-c", "rank")[0]["rank"]
        os.replace(self.tmp / "both.mlx5t", self.tmp / f"job/{first}.mlx5t")
        result = self.mt("stats", "job", "--json")
        self.assertEqual(json.loads(result.stdout)["total"], expected)
        self.assertEqual(result.stderr.count("cut short"), 1)
