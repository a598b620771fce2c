"""edit: merging, cutting, repairing and scrubbing."""

import os
import shutil
from pathlib import Path
from typing import Any

import debug_log
import spec_reader
from harness import MLX5TRACE, PROGRAMS, REFERENCE, Case, needs_reference

MARKER = "Zq7XsecretXw9K"


def decompress(trace: Path) -> bytes:
    """A trace's blocks. They hold differences, so the records that those add up to come too."""
    data = trace.read_bytes()
    return b"".join([*(block.body for block in spec_reader.blocks(data)),
                     *(record.data + record.wr_id.to_bytes(8, "little")
                       for record in spec_reader.records(data))])


class EditCase(Case):
    def setUp(self) -> None:
        super().setUp()
        self.env["XDG_STATE_HOME"] = str(self.tmp / "state")

    def requests(self, *args: Any) -> list[dict[str, str]]:
        return self.rows(*args, "--records", "request")

    def edit(self, *args: Any) -> Path:
        out = self.tmp / f"edited-{len(list(self.tmp.iterdir()))}.mlx5t"
        self.mt("edit", *args, "-o", out)
        return out

    def record_streams(self, *args: Any, name: str = "run.mlx5t") -> str:
        self.mt("record", "--sim", "-o", name, "--", PROGRAMS / "streams", *args)
        return name


class Cutting(EditCase):
    def test_a_cut_holds_just_what_the_filter_selects(self) -> None:
        trace = self.record_streams(3, 40)
        rows = self.requests(trace)
        # A round of one QP is four requests, and ends with a signaled one.
        mine = [row for row in rows if row["qpn"] == rows[0]["qpn"]]
        window = ["--qpn", mine[0]["qpn"], "--from", mine[40]["post_ns"],
                  "--to", mine[79]["post_ns"]]
        cut = self.edit(trace, *window)
        self.assertEqual(self.requests(cut), mine[40:80])
        self.assertEqual(len(self.rows(cut)), 30)
        objects = self.objects(cut)
        self.assertEqual([o["cause"] for o in objects if o["kind"] == "loss"], ["window"])
        for kind in ("qp", "mr"):
            self.assertEqual(len({o["number"] for o in objects if o["kind"] == kind}), 2)
        self.assertTrue(self.json("stats", cut, "--strict")["complete"])
        self.mt("audit", cut)

    def test_a_failed_request_keeps_its_wqe_and_its_fault(self) -> None:
        cut = self.edit(self.record_streams(2, 5, "overrun"), "--errors")
        self.assertEqual([(row["length"], row["status"]) for row in self.requests(cut)],
                         [("65536", "REM_ACCESS_ERR")])
        self.assertIn("64 bytes past", self.mt("audit", cut, status=1).stdout)

    def test_traces_merge(self) -> None:
        traces = [self.record_streams(1, rounds, name=f"{rounds}.mlx5t") for rounds in (2, 3)]
        merged = self.edit(*traces)
        self.assertEqual(len(self.requests(merged)), 20)
        self.assertEqual(self.requests(merged), self.requests(*traces))
        self.assertEqual(merged.stat().st_mode & 0o777, 0o600)

    def test_a_damaged_trace_becomes_a_sound_one(self) -> None:
        trace = self.edit(self.record_streams(4, 3000))
        damaged = self.write("damaged.mlx5t", trace.read_bytes()[:-100])
        self.mt("verify", damaged, status=1)
        sound = self.edit(damaged)
        self.mt("verify", sound)
        before, after = self.json("stats", damaged), self.json("stats", sound)
        self.assertEqual((after["total"], after["complete"]), (before["total"], False))
        self.assertGreater(after["total"]["requests"], 30000)
        self.mt("edit", damaged, "--strict", "-o", "strict.mlx5t", status=2)
        self.assertFalse((self.tmp / "strict.mlx5t").exists())

    def test_a_refusal_harms_nothing(self) -> None:
        trace = self.record_streams(1, 1)
        content = (self.tmp / trace).read_bytes()
        self.write("short-key", "abc")
        for args, words in ((["-o", trace, "--force"], "is an input"),
                            (["-o", "new", "--qpn", "0xffff"], "leave none"),
                            (["-o", "new", "--scrub", "--keep-payload"], "never keeps payload"),
                            (["-o", "new", "--scrub", "--scrub-key", "short-key"], "16 bytes"),
                            ([], "-o OUT")):
            self.assertIn(words, self.mt("edit", trace, *args, status=2).stderr)
        self.assertEqual((self.tmp / trace).read_bytes(), content)
        self.assertFalse((self.tmp / "new").exists())


class Scrubbing(EditCase):
    def record_ranks(self) -> list[Path]:
        program = shutil.copy(PROGRAMS / "confidential", self.tmp / MARKER)
        pipes = [os.pipe(), os.pipe()]
        ranks = [self.spawn(MLX5TRACE, "record", "--sim", "--keep-payload", "-o", role, "--",
                            program, role, MARKER, stdin=pipes[rank][0], stdout=pipes[1 - rank][1],
                            env={"RANK": str(rank), "NCCL_IB_HCA": MARKER})
                 for rank, role in enumerate(("writer", "target"))]
        for end in (*pipes[0], *pipes[1]):
            os.close(end)
        for rank in ranks:
            self.finish(rank)
        return [self.tmp / "writer", self.tmp / "target"]

    def test_no_marker_is_left(self) -> None:
        traces = self.record_ranks()
        wqes = self.rows(*traces, "--records", "wqe")
        addresses = {row[name] for row in wqes for name in ("addr", "remote_addr")} - {""}
        secrets = [MARKER[:4].encode(), MARKER[3::-1].encode(), MARKER[-6:].encode(),
                   b"/libc.so",
                   *(int(address, 16).to_bytes(8, "big") for address in addresses)]
        before = b"".join(decompress(trace) for trace in traces)
        after = decompress(self.edit(*traces, "--scrub"))
        for secret in secrets:
            self.assertTrue(secret in before, secret)
            self.assertFalse(secret in after, secret)

    def test_host_names_go(self) -> None:
        dump = debug_log.rows(bytes(52) + bytes.fromhex("0000881310000147" "0000c8d2"))
        log = self.write("log", f"mlx5: {MARKER}: got completion with error:\n{dump}")
        self.assertIn(MARKER.encode(), decompress(self.edit(log)))
        scrubbed = self.edit(log, "--scrub")
        self.assertNotIn(MARKER.encode(), decompress(scrubbed))
        self.assertEqual([(row["qpn"], row["vendor_syndrome"]) for row in self.rows(scrubbed)],
                         [("0x147", "0x88")])

    def test_ranks_scrubbed_apart_audit_and_replay_the_same(self) -> None:
        traces = self.record_ranks()
        scrubbed = [self.edit(trace, "--scrub") for trace in traces]
        self.assertEqual((self.tmp / "state/mlx5trace/scrub-key").stat().st_mode & 0o777, 0o600)
        for ranks in (traces, scrubbed):
            findings = self.json("audit", *ranks, status=1)["findings"]
            self.assertEqual([(found["kind"], found["outside_bytes"]) for found in findings],
                             [("out_of_bounds", 64)])
        self.assertEqual(self.json("stats", *scrubbed)["sizes"],
                         self.json("stats", *traces)["sizes"])
        for name, ranks in (("plain", self.edit(*traces)), ("scrubbed", self.edit(*scrubbed))):
            self.mt("replay", ranks, "--sim", "-o", name)
        self.mt("diff", "--shape", "plain", "scrubbed")

    def test_findings_fold_as_they_did_with_stacks(self) -> None:
        self.mt("record", "--sim", "-o", "run", "--", PROGRAMS / "innocent")
        scrubbed = self.edit("run", "--scrub")
        before, after = ([(found["kind"], found["count"])
                          for found in self.json("audit", trace)["findings"]]
                         for trace in ("run", scrubbed))
        self.assertEqual(before, after)
        self.assertGreater(max(count for _, count in after), 1)
        self.assertFalse(any(record.get("frames") for record in self.objects(scrubbed)))

    def test_the_key_decides_the_mapping(self) -> None:
        trace = self.record_streams(2, 2)

        def addresses(*args: Any) -> list[int]:
            return [int(row["addr"], 16) for row in self.rows(*args, "--records", "wqe")]

        one, again, other = (addresses(self.edit(trace, "--scrub", "--scrub-key", key))
                             for key in ("keys/a", "keys/a", "keys/b"))
        self.assertEqual(one, again)
        self.assertNotEqual(one, other)
        shifts = {new - old for old, new in zip(addresses(trace), one)}
        self.assertEqual(len(shifts), 1)
        self.assertEqual(shifts.pop() % 2**21, 0)

    @needs_reference
    def test_logs_and_packets_keep_their_requests(self) -> None:
        columns = ["--columns", "qpn,opcode,length,latency_ns,status"]
        names = ["debug-logs/mixed.log", "debug-logs/badrkey.log", "debug-logs/wr_abort.log",
                 "debug-logs/atomic_fadd.client.log", "field-logs/16-debug-wqe-and-good-cqe.txt",
                 "pcap/soft-roce/mixed_a.pcap", "pcap/soft-roce/retrans_loss_a.pcap",
                 "pcap/soft-roce/ud_a.pcap", "pcap/hardware/infiniband-erf-rping.pcap"]
        for path in (REFERENCE / name for name in names):
            with self.subTest(path.name):
                scrubbed = self.edit(path, "--scrub")
                self.assertEqual(self.requests(scrubbed, *columns), self.requests(path, *columns))
                self.assertNotRegex(decompress(scrubbed), rb"\d+\.\d+\.\d+\.\d+")

    @needs_reference
    def test_an_interleaved_log_gets_a_warning(self) -> None:
        done = self.mt("edit", REFERENCE / "debug-logs/threads_onectx.log", "--scrub", "-o", "out")
        self.assertIn("may hold a few bytes of payload", done.stderr)
