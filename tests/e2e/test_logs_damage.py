"""Torn, cut and interleaved MLX5_DEBUG logs: every whole record, and never a false one."""

import itertools
import random
import re
from collections import Counter

from debug_log import SEND, inline
from harness import REFERENCE, needs_reference, parse_csv, read_tsv
from logs import (Entry, LogCase, Process, Queue, error_cqe, error_dump, interleave, lines,
                  share_file, text_of)


def sender(seed: int, qpn: int, requests: int = 200, **options: int) -> list[Entry]:
    return Queue(Process(seed), qpn, qpn + 0x300, **options).traffic(requests)


class Torn(LogCase):
    def check(self, text: str, written: list[Entry], whole: list[Entry]) -> str:
        found, warnings = self.entries(text)
        # A splice within its heading leaves a WQE true, but for the address that is printed.
        true = {entry.data for entry in written if entry.kind == "wqe"}
        self.assertEqual({entry for entry in set(found) - set(written) if entry.data not in true},
                         set(), "false records")
        self.assertEqual(set(whole) - set(found), set(), "whole records left out")
        self.assertEqual(len(found), len(set(found)))
        return warnings

    def test_processes_that_share_a_file(self) -> None:
        for seed in range(24):
            rng = random.Random(seed)
            receiver = Queue(Process(seed + 100), 0x101, 0x401)
            writers = [sender(seed, 0x102, opcode=SEND), [receiver.receive() for _ in range(200)],
                       sender(seed + 200, 0x103, opcode=SEND), sender(seed + 300, 0x104)]
            writers = rng.sample(writers, rng.randint(2, 4))
            text, whole = share_file(rng, writers)
            with self.subTest(seed=seed):
                warnings = self.check(text, sum(writers, []), whole)
                self.assertRegex(warnings, r"lines? \d+")
                self.assertEqual(set(self.mt("decode", "log", "--columns", "run").stdout.split()),
                                 {"run", "1"})

    def test_two_processes_in_step_whose_wqes_differ_only_in_payload(self) -> None:
        def chatter(seed: int, qpn: int) -> list[Entry]:
            queue, rng = Queue(Process(seed), qpn, qpn + 0x300, SEND), random.Random(seed)
            wqes = [queue.post() for _ in range(600)]
            return [wqe._replace(data=wqe.data[:16] + inline(rng.randbytes(12))) for wqe in wqes]

        writers = [chatter(1, 0x101), chatter(2, 0x102)]
        # The first leads by two buffers, which tears lines, until the second has caught up.
        texts = [text_of(entries) for entries in writers]
        turns = [(0, 0), (0, 1), (1, 0), (0, 2), (1, 1), (1, 2)]
        turns += [(writer, n) for n in range(3, 15) for writer in (0, 1)]
        text = "".join(texts[writer][n * 4096:][:4096] for writer, n in turns)
        self.check(text, sum(writers, []), writers[0][:80])

    def test_any_start_of_a_record_before_any_end_of_another(self) -> None:
        queues = [Queue(Process(n), 0x101 + n, 0x401 + n) for n in range(2)]
        written = queues[0].traffic(8) + queues[1].traffic(8)
        pieces, whole = [text_of(written)], list(written)
        rng = random.Random(1)
        places = [(kind, at) for kind, size in ((0, 135), (1, 191)) for at in range(1, size)]
        pairs = list(itertools.product(places, places))
        # Halves whose columns line up are the dangerous ones.
        aligned = [(a, b) for a, b in pairs if a[1] % 9 - 2 * a[0] in
                   (b[1] % 9 - 2 * b[0] + shift for shift in (-9, 0, 9))]
        for (kind_a, head), (kind_b, tail) in rng.sample(pairs, 1000) + rng.sample(aligned, 1000):
            a, b = ([entry for _ in range(3) for entry in queue.traffic(1)] for queue in queues)
            at_a, at_b = 2 + kind_a, 2 + kind_b
            pieces += [text_of(b[:at_b] + a[:at_a]), a[at_a].text()[:head], b[at_b].text()[tail:],
                       text_of(b[at_b + 1:] + a[at_a + 1:])]
            written += a + b
            whole += a[:at_a] + a[at_a + 1:] + b[:at_b] + b[at_b + 1:]
        self.check("".join(pieces), written, whole)

    def test_bytes_missing_from_the_middle(self) -> None:
        for seed in range(12):
            rng = random.Random(seed)
            written = sender(seed, 0x102, 600)
            pieces, whole = [], []
            for at in range(0, len(written), 40):
                group = written[at:at + 40]
                hit = rng.randrange(12, 30)
                start, end = group[hit].text(), group[hit + 2].text()
                head, tail = rng.randrange(1, len(start)), rng.randrange(1, len(end))
                # Rows that still line up and add up are beyond any reader.
                if (len(start) - head) % 9 == (len(end) - tail) % 9:
                    head -= 1
                pieces += [text_of(group[:hit]), start[:head], end[tail:], text_of(group[hit + 3:])]
                whole += group[:hit] + group[hit + 3:]
            with self.subTest(seed=seed):
                self.check("".join(pieces), written, whole)

    def test_a_record_of_the_wrong_queue_or_index_beside_damage(self) -> None:
        written = sender(1, 0x102, 40)
        for at, offset in (20, 5), (20, 1), (26, 58), (26, 60):
            entry = written[at - 4 if offset < 16 else at + 2]
            data = bytearray(entry.data)
            data[offset] ^= 0x40
            text = (text_of(written[:at]) + "00000000 0000\n" +
                    entry._replace(data=bytes(data)).text() + text_of(written[at:]))
            with self.subTest(offset=offset):
                self.assertEqual(self.entries(text)[0], written)

    def test_a_bad_key_is_kept_in_a_log_that_is_cut(self) -> None:
        process = Process(1)
        queues = [Queue(process, 0x101 + n, 0x401) for n in range(2)]
        written = [queue.post() for _ in range(20) for queue in queues]
        data = written[20].data
        written[20] = written[20]._replace(data=data[:24] + b"\0\xde\xad\xbe" + data[28:])
        self.assertEqual(self.entries(text_of(written)[:-9])[0], written[:-1])

    def test_a_whole_run_after_a_killed_one_loses_nothing(self) -> None:
        process, rng, entries = Process(2, 2 * 10**12), random.Random(2), []
        queue, peer = Queue(process, 0x101, 0x401, SEND), Queue(process, 0x102, 0x402)
        for _ in range(600):
            wqe = queue.post()
            if rng.random() < 0.4:
                data = wqe.data[:7] + b"\x08" + wqe.data[8:16] + inline(bytes(100))
                wqe = wqe._replace(data=data)
                queue.index += 1
            entries += [wqe, peer.receive(), queue.complete(wqe)]
        killed = text_of(sender(1, 0x101))[:2 * 4096]
        self.assertEqual(self.entries(killed + text_of(entries))[0][-len(entries):], entries)

    def test_a_cut_names_its_lines(self) -> None:
        written = sender(1, 0x102, 4)
        found, warnings = self.entries(text_of(written)[:-12])
        self.assertEqual(found, written[:-1])
        self.assertIn("lines 32-36: the text ends within a record; 1 record left out", warnings)
        self.mt("decode", "log", "--strict", status=2)

    def test_a_log_that_starts_within_a_record(self) -> None:
        written = sender(1, 0x102, 40)
        for start, place in (50, "lines 2-3"), (120, "line 1"):
            found, warnings = self.entries(text_of(written)[start:])
            self.assertEqual(found, written[1:])
            self.assertIn(place, warnings)

    def test_losses_are_counted_in_few_records(self) -> None:
        written = sender(1, 0x102, 4000)
        text = "".join(entry.text()[:70] + "\n" if n % 4 == 2 else entry.text()
                       for n, entry in enumerate(written))
        losses = [row for row in self.objects(self.write("log", text)) if row["kind"] == "loss"]
        self.assertLess(len(losses), 80)
        self.assertEqual(sum(loss["entries"] for loss in losses), 2000)


class Threads(LogCase):
    def test_interleaved_rows_are_called_unreliable(self) -> None:
        process = Process(1)
        writers = [Queue(process, qpn, qpn + 0x300).traffic(400, 1) for qpn in (0x101, 0x103)]
        text = lines(interleave(random.Random(1), [text_of(w).splitlines() for w in writers], 0.1))
        found, warnings = self.entries(text)
        self.assertIn("unreliable", warnings)
        self.assertGreater(len(found), 1000)
        self.assertLess(len(set(found) - set(sum(writers, []))), 16)
        self.assertEqual(self.rows("log", "--columns", "unreliable")[-1], {"unreliable": "1"})

    def test_an_error_printed_twice_is_one(self) -> None:
        queue = Queue(Process(1), 0x101, 0x401)
        failed = error_cqe(0x101, 4)
        start = text_of(queue.traffic(4) + [queue.post(), Entry("cqe", 0x401, failed)])
        other = Queue(queue.process, 0x102, 0x402).post().text()
        for between in "", other, "mlx5_poll_one:1: hello\n":
            text = start + between + lines(error_dump(failed))
            statuses = [row["status"] for row in self.rows(self.write("log", text))]
            self.assertEqual(statuses, ["SUCCESS"] * 4 + ["REM_ACCESS_ERR"])

    def test_the_same_error_in_two_runs_of_a_stock_library_is_two(self) -> None:
        self.assertEqual(len(self.cqes(lines(error_dump(error_cqe(0x101)) * 2))), 2)

    def test_an_error_dump_meets_its_wqe(self) -> None:
        """With a mask of 0x4 the log has WQEs, and no CQE but this."""
        queue = Queue(Process(1), 0x101, 0x401)
        text = text_of([queue.post(), queue.post()]) + lines(error_dump(error_cqe(0x101, 1)))
        rows = self.rows(self.write("log", text), "--records", "request")
        self.assertEqual([(row["length"], row["status"]) for row in rows][1:],
                         [("4096", "REM_ACCESS_ERR")])


@needs_reference
class Reference(LogCase):
    def test_logs_of_the_real_library(self) -> None:
        for case in read_tsv(REFERENCE / "debug-logs/expected.tsv"):
            path = REFERENCE / "debug-logs" / case["file"]
            kinds = re.findall(r"(\w+):(\d+):(\d+)", case["wqes (opcode:bytes:count)"])
            expected = Counter({(op, size): int(count) for op, size, count in kinds})
            with self.subTest(file=case["file"]):
                result = self.mt("decode", path)
                cqes = parse_csv(result.stdout)
                wqes = Counter((row["opcode"], row["length"])
                               for row in self.rows(path, "--records", "wqe"))
                self.assertLessEqual({row["run"] for row in cqes}, {"1"})
                self.assertEqual("warning" in result.stderr, case["state"] != "whole")
                self.assertEqual("unreliable" in result.stderr, case["state"] == "interleaved")
                if case["state"] == "whole":
                    self.assertEqual((wqes, len(cqes)), (expected, int(case["cqes"])))
                else:
                    false = sum((wqes - expected).values())
                    self.assertLessEqual(false, 3 if case["state"] == "interleaved" else 0)
                    self.assertGreater(sum(wqes.values()), 0.8 * sum(expected.values()))
                    self.assertGreater(len(cqes), 0.8 * int(case["cqes"]))
