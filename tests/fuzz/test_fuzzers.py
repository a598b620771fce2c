"""Runs each libFuzzer target: a fixed number of seeded inputs, or for FUZZ_SECONDS.

Every input that once broke a target is kept in tests/fuzz/finds/TARGET and is run first.
"""

import os
import random
import struct
import subprocess
from pathlib import Path
from typing import Iterable

import cores
import peer
import spec_reader
import summary_reader
from harness import BUILD, ROOT, SAMPLES, Case

SECONDS = int(os.environ.get("FUZZ_SECONDS") or 0)
ONLY = os.environ.get("FUZZ_ONLY", "")


def samples(*patterns: str) -> list[bytes]:
    return [path.read_bytes() for pattern in patterns for path in sorted(SAMPLES.glob(pattern))]


class Fuzzers(Case):
    def fuzz(self, name: str, seeds: Iterable[bytes], runs: int, most_bytes: int = 8192) -> None:
        if ONLY not in name:
            self.skipTest(f"only {ONLY} was asked for")
        # A long run goes on from where the last one stopped.
        corpus = BUILD / f"corpus-{name}" if SECONDS else self.tmp / "corpus"
        corpus.mkdir(exist_ok=True)
        for number, seed in enumerate(seeds):
            (corpus / f"seed-{number}").write_bytes(seed)
        finds = [path for path in [Path(__file__).parent / "finds" / name] if path.is_dir()]
        extent = [f"-max_total_time={SECONDS}"] if SECONDS else ["-seed=1", f"-runs={runs}"]
        done = subprocess.run([BUILD / f"tests/fuzz/fuzz_{name}", *extent,
                               f"-max_len={most_bytes}",
                               "-timeout=60", "-rss_limit_mb=1500", f"-artifact_prefix={BUILD}/",
                               corpus, *finds], capture_output=True, errors="replace", check=False)
        self.assertEqual(done.returncode, 0, done.stderr[-6000:])
        self.assertRegex(done.stderr, r"\nDone \d+ runs")
        print(f"{name}: {done.stderr.splitlines()[-1]}")

    def test_trace_reader(self) -> None:
        traces = samples("*.mlx5t") + [path.read_bytes()
                                       for path in (ROOT / "tests/traces").glob("*.mlx5t")]
        seeds = list(traces)
        for trace in traces:
            seeds += [b"B" + struct.pack("<H", block.records - 1) + block.body
                      for block in spec_reader.blocks(trace)]
            records = [struct.pack("<BBHBBBB", record.kind, record.number & 0xff, 7, 0, 9, 0,
                                   min(len(record.data) // 8, 255)) + record.data[:2040]
                       for record in spec_reader.records(trace)[:400]]
            seeds += [b"R" + b"".join(records[at:at + 16]) for at in range(0, len(records), 12)]
        self.fuzz("trace", seeds, 3000)

    def test_trace_index(self) -> None:
        traces = samples("*.mlx5t")
        chance = random.Random(1)
        jobs = [b"J" + chance.randbytes(size) for size in range(400, 2400, 100)]
        changes = [b"I" + chance.randbytes(size) for size in (4, 7, 10, 31)]
        bodies = [b"B" + struct.pack("<H", block.records - 1) + block.body
                  for trace in traces for block in spec_reader.blocks(trace)]
        self.fuzz("trace_index", traces + jobs + changes + bodies, 300)

    def test_summary_reader(self) -> None:
        files = [path.read_bytes() for path in sorted((ROOT / "tests/traces/summaries").iterdir())]
        seeds = list(files)
        for file in files:
            parts = [struct.pack("<HH", len(heading), len(body)) + heading + body
                     for heading, body in summary_reader.raw_parts(file)]
            seeds += [b"P" + part for part in (*parts, b"".join(parts))]
        self.fuzz("summary", seeds, 1500, most_bytes=32768)

    def test_log_reader(self) -> None:
        self.fuzz("log", samples("*.txt", "*.log"), 5000)

    def test_packet_parser(self) -> None:
        self.fuzz("packet", samples("*.pcap"), 10000)

    def test_core_reader(self) -> None:
        ring, cq = cores.traffic(0x1a7, 100, 90)
        self.fuzz("core", map(cores.core, ([ring, cq], cores.traffic(0x1a7, 2, 1), [ring, cq, ring],
                                           [ring, cq, cores.verbs_objects(0x1a7)])), 5000)

    def test_peer_protocol(self) -> None:
        self.fuzz("peer", [peer.conversation()], 20000)
