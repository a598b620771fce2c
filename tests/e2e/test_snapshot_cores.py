"""`snapshot` of cores made here: rings that no verbs object names, and damaged files."""

import struct
import subprocess
from typing import Sequence

import cores
from harness import MLX5TRACE, ROOT, read_tsv
from snapshots import OUT, SnapshotCase

QPN = 0x1a7


class Cores(SnapshotCase):
    def take(self, contents: Sequence[bytes]) -> subprocess.CompletedProcess:
        return self.snapshot(self.write("core", cores.core(contents)), "--keep-payload")

    def raw(self, records: str) -> list[bytes]:
        return [bytes.fromhex(row["raw"])
                for row in self.rows(OUT, "--records", records, "--columns", "raw")]

    def test_wqes_come_in_order_wherever_the_ring_has_got_to(self) -> None:
        """WQEs of one, two and three blocks, in a ring of 16, across the counter's wrap."""
        for start, counts in ((0, range(1, 21)), (65536 - 32, range(14, 24))):
            posted, index = [], start
            while len(posted) < counts[-1]:
                blocks = 1 + len(posted) % 3
                posted.append((index, cores.wqe(QPN, index, pointers=4 * blocks - 2)))
                index += blocks
            for count in counts:
                end = posted[count - 1][0] + len(posted[count - 1][1]) // 64
                with self.subTest(start=start, count=count):
                    self.take([cores.pages(
                        cores.send_ring(16, (entry for _, entry in posted[:count])))])
                    self.assertEqual(self.raw("wqe"),
                                     [entry for at, entry in posted[:count] if at >= end - 16])

    def test_cqes_come_in_order_in_every_lap(self) -> None:
        for count in (1, 5, 63, 64, 65, 128, 150, 200):
            with self.subTest(count):
                receives = [cores.cqe(QPN, nth, nth, 64, opcode=2) for nth in range(count)]
                self.take([cores.cq_ring(64, receives)])
                self.assertEqual(self.raw("cqe"), receives[-64:])
        self.assertIn("no send ring with entries", self.json("explain", OUT)["headline"])

    def test_the_error_cqes_of_real_nics_are_found(self) -> None:
        rows = [row for row in read_tsv(ROOT / "tests/traces/hardware-cqes.tsv")
                if row["cqe_opcode"] == "0xd" and row["syndrome"] != "0x05"]
        for row in rows[::3]:
            with self.subTest(row["source"]):
                qpn, counter = int(row["qpn"], 16), int(row["wqe_counter"], 16)
                failure = bytes.fromhex(row["bytes"])
                wqes = [cores.wqe(qpn, index, 777 if index == counter else 8)
                        for index in range(counter - 20, counter + 1)]
                good = [cores.cqe(qpn, counter - 64 + nth, nth, 64) for nth in range(64)]
                self.take([cores.send_ring(16, wqes),
                           cores.cq_ring(64, good * (failure[63] & 1) + [failure])])
                error, = self.json("explain", OUT)["errors"]
                self.assertEqual((error["raw_cqe"], error["request"]["length"]),
                                 (row["bytes"], 777))

    def test_sends_wait_only_if_their_cq_is_in_view(self) -> None:
        ring, cq = cores.traffic(QPN, 100, 98)
        self.take([ring, cq])
        self.assertEqual(self.last_sends(), {"0x1a7": [(64, "own")] * 2 + [(64, "none")] * 2})
        self.take([ring])
        self.assertEqual(self.last_sends(), {"0x1a7": [(64, "unknown")] * 4})

    def test_one_qp_number_on_two_nics(self) -> None:
        taken = self.take(cores.traffic(QPN, 100, 100, 11) + cores.traffic(QPN, 70, 70, 22))
        self.assertIn("pairing is a guess", taken.stderr)
        self.assertEqual({tuple(row.values()) for row in self.rows(
            OUT, "--records", "request", "--columns", "device,length,outcome") if row["length"]},
            {("", "11", "completed"), ("unnamed#2", "22", "completed")})

    def test_a_copy_of_a_verbs_ring_is_not_a_ring(self) -> None:
        ring, cq = cores.traffic(QPN, 40, 40)
        self.take([ring, cq, cores.verbs_objects(QPN), ring])
        self.assertEqual([row["device"] for row in self.rows(OUT, "--records", "wqe")],
                         ["mlx5_3"] * 16)

    def test_a_core_that_is_cut_short_is_read_as_far_as_it_goes(self) -> None:
        whole = cores.core(cores.traffic(QPN, 40, 40) + [bytes(8192)])
        self.assertIn("cut short by 4 KiB", self.snapshot(self.write("cut", whole[:-4096])).stderr)
        self.assertEqual((len(self.raw("wqe")), len(self.raw("cqe"))), (16, 40))

    def test_damage_is_refused_in_plain_words(self) -> None:
        whole = cores.core(cores.traffic(QPN, 40, 40))
        first, second = (cores.HEADER_BYTES + nth * cores.SEGMENT_BYTES for nth in (1, 2))

        def changed(*changes: tuple[int, int]) -> bytes:
            damaged = bytearray(whole)
            for offset, value in changes:
                struct.pack_into("<Q", damaged, offset, value)
            return bytes(damaged)

        for content, words in ((b"", "not a core file"), (b"\x28\xb5\x2f\xfd" * 40, "compressed"),
                               (MLX5TRACE.read_bytes()[:4096], "a program or a library"),
                               (whole[:100], "ends inside its list"),
                               (changed((32, 2 ** 63)), "ends inside its list"),
                               (changed((first + 32, 2 ** 64 - 1)), "no process has"),
                               (changed((second + 16, 0x10000000)), "two segments have"),
                               (changed((first + 32, 5000), (second + 8, 0)),
                                "more than the file")):
            with self.subTest(words):
                self.assertIn(words, self.snapshot(self.write("bad", content), status=2).stderr)
                self.assertFalse((self.tmp / OUT).exists())

    def test_the_core_is_never_the_output(self) -> None:
        whole = cores.core(cores.traffic(QPN, 40, 40))
        self.assertIn("is the input", self.snapshot(self.write(OUT, whole), status=2).stderr)
        self.assertEqual((self.tmp / OUT).read_bytes(), whole)
