"""decode --format parquet, as DuckDB and pyarrow read it."""

import json
import os
import pty
import random
import re
import struct
from pathlib import Path
from typing import Any

import debug_log as log
from harness import ROOT, SAMPLES, Case

PYTHON = os.environ.get("MLX5TRACE_PARQUET_PYTHON")
TABLES = ("cqe", "wqe", "request", "object", "event")


class Writing(Case):
    def test_a_pipe_gets_the_same_bytes_as_a_file(self) -> None:
        args = ("decode", SAMPLES / "send-bw.mlx5t", "--format", "parquet")
        self.mt(*args, "-o", "cqes.parquet")
        written = (self.tmp / "cqes.parquet").read_bytes()
        self.assertEqual(self.mt(*args, encoding=None, errors=None).stdout, written)
        footer_bytes, magic = struct.unpack("<I4s", written[-8:])
        self.assertEqual((written[:4], magic), (b"PAR1", b"PAR1"))
        self.assertIn(b"wqe_counter", written[-8 - footer_bytes:])

    def test_a_terminal_is_refused(self) -> None:
        ends = pty.openpty()
        for end in ends:
            self.addCleanup(os.close, end)
        done = self.mt("decode", SAMPLES / "send-bw.mlx5t", "--format", "parquet", stdout=ends[1],
                       status=2)
        self.assertIn("give -o", done.stderr)

    def test_unusable_input_writes_nothing(self) -> None:
        done = self.mt("decode", self.write("words.txt", "hello\n"), "--format", "parquet",
                       status=2)
        self.assertEqual(done.stdout, "")


class Reading(Case):
    def setUp(self) -> None:
        if not PYTHON:
            self.skipTest("no Python with duckdb and pyarrow (MLX5TRACE_PARQUET_PYTHON)")
        super().setUp()

    def read(self, *args: Any) -> Any:
        reader = self.spawn(PYTHON, ROOT / "tests/read_parquet.py", *args)
        return json.loads(self.finish(reader).stdout)

    def compare(self, source: Path, *args: Any) -> dict[str, Any]:
        """Both readers must find the values of JSON Lines, and true statistics."""
        for form in ("parquet", "jsonl"):
            self.mt("decode", source, *args, "--format", form, "-o", f"out.{form}", "--force")
        found = self.read("compare", "out.parquet", "out.jsonl")
        self.assertEqual(found["faults"], [])
        return found

    def test_every_column_of_every_table(self) -> None:
        for table in TABLES:
            source = SAMPLES / "soft-roce.pcap" if table == "event" else \
                ROOT / "tests/traces/v1.mlx5t"
            # In JSON, the parts of an object's fields are keys of their own.
            columns = "kind,number,host_ns,host,rank" if table == "object" else "all"
            with self.subTest(table):
                self.assertGreater(self.compare(source, "-r", table, "-c", columns)["rows"], 0)

    def test_types_of_a_real_cqe(self) -> None:
        found = self.compare(SAMPLES / "send-bw-receiver.txt", "-c", "qpn,timestamp,opcode,raw,imm")
        self.assertEqual(found["types"], {"qpn": "int64", "timestamp": "uint64", "opcode": "string",
                                          "raw": "binary", "imm": "int64"})
        self.assertEqual(found["codecs"], ["ZSTD"])
        self.assertEqual(self.read("query", "out.parquet", "SELECT DISTINCT qpn, imm FROM rows"),
                         [[0x24d, None]])

    def test_several_row_groups_of_random_values_and_nulls(self) -> None:
        choose = random.Random(1)
        text = "".join(
            log.cqe(0x100 + choose.randrange(1 << i // 20000), i, log.RESP_SEND_IMM,
                    byte_cnt=choose.randrange(300), imm=choose.getrandbits(1 + i // 300 % 32),
                    timestamp=choose.getrandbits(64))
            if choose.random() < 0.7 or i % 5000 < 1000 else log.cqe(0x99, i, log.REQ, log.WRITE)
            for i in range(130001))
        found = self.compare(self.write("random.log", text), "-c",
                             "qpn,byte_cnt,imm,timestamp,opcode,wqe_opcode,line,raw,source")
        self.assertEqual((found["rows"], found["row_groups"]), (130001, 2))
        self.assertIn("DELTA_BINARY_PACKED", found["encodings"]["timestamp"])
        self.assertIn("RLE_DICTIONARY", found["encodings"]["byte_cnt"])

    def test_wide_rows_and_columns_that_are_constant_for_long_stretches(self) -> None:
        """Many pointers end a batch early, at no round number of rows."""
        def request(i: int) -> str:
            stretch = i // 2500
            remote = log.remote(addr=i << 12 if stretch == 2 else 1 << 63, rkey=stretch % 2)
            pointers = log.pointer(8 + stretch, addr=i) * (9 + stretch)
            if stretch % 3 == 0 and i % 3 == 0:
                return log.wqe(0x101, 3 * i, log.SEND, pointers)
            return log.wqe(0x101, 3 * i, log.WRITE, remote + pointers)

        found = self.compare(self.write("wide.log", "".join(map(request, range(12500)))), "-r",
                             "wqe", "-c", "opcode,length,rkey,remote_addr,addr,num_sge,sges,raw")
        self.assertEqual(found["rows"], 12500)
        self.assertIn("DELTA_BINARY_PACKED", found["encodings"]["remote_addr"])

    def test_no_rows_is_a_table_with_columns(self) -> None:
        found = self.compare(SAMPLES / "send-bw-receiver.txt", "--errors", "-c", "qpn,status")
        self.assertEqual((found["rows"], found["types"]), (0, {"qpn": "int64", "status": "string"}))

    def test_the_queries_of_the_manual(self) -> None:
        self.mt("decode", SAMPLES / "send-bw.mlx5t", "-r", "request", "-c", "all", "--format",
                "parquet", "-o", "requests.parquet")
        page = (ROOT / "docs/parquet.md").read_text(encoding="utf-8")
        queries = re.findall(r"```sql\n(.*?)```", page, re.DOTALL)
        self.assertEqual(len(queries), 3)
        for sql in queries:
            self.assertTrue(self.read("query", "requests.parquet", sql), sql)
