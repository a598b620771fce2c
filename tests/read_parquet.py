"""Prints what DuckDB and pyarrow read in a Parquet file, as JSON. Needs a Python that has both.

compare PARQUET JSONL   their types and statistics, and the first value that differs from JSONL's
query PARQUET SQL       DuckDB's rows; the file is the table `rows`
time PARQUET SQL        the CPU seconds of that query, on one thread
"""

import json
import sys
import time
from typing import Any

import duckdb
import pyarrow.parquet


def as_written(value: Any, kind: str) -> Any:
    """A value of decode's JSON Lines, as a column of that type should hold it."""
    if value is None or kind == "string":
        return value
    if kind == "binary":
        return bytes.fromhex(value)
    return int(value, 16) if isinstance(value, str) else value


def differences(reader: str, name: str, read: list[Any], expected: list[Any]) -> list[str]:
    if len(read) != len(expected):
        return [f"{reader}: {name} has {len(read)} rows, not {len(expected)}"]
    return [f"{reader}: {name}[{i}] is {got!r}, not {wanted!r}"
            for i, (got, wanted) in enumerate(zip(read, expected)) if got != wanted][:1]


def wrong_statistics(chunk: Any, values: list[Any]) -> list[str]:
    present = [value for value in values if value is not None]
    stated = chunk.statistics
    bounds = (stated.min, stated.max) if stated.has_min_max else None
    is_short = all(isinstance(value, int) or len(value) <= 64 for value in present)
    right = (min(present), max(present)) if present and (bounds or is_short) else None
    if (stated.null_count, bounds) == (len(values) - len(present), right):
        return []
    return [f"{chunk.path_in_schema} states {stated}"]


def compare(path: str, jsonl: str) -> dict[str, Any]:
    file = pyarrow.parquet.ParquetFile(path)
    table = file.read()
    groups = [file.metadata.row_group(i) for i in range(file.num_row_groups)]
    types = {field.name: str(field.type) for field in table.schema}
    with open(jsonl, encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    from_duckdb = duckdb.read_parquet(path).fetchall()
    faults = []
    for i, (name, kind) in enumerate(types.items()):
        expected = [as_written(row[name], kind) for row in rows]
        faults += differences("pyarrow", name, table[name].to_pylist(), expected)
        faults += differences("DuckDB", name, [row[i] for row in from_duckdb], expected)
        for group in groups:
            faults += wrong_statistics(group.column(i), expected[:group.num_rows])
            expected = expected[group.num_rows:]
    chunks = [group.column(i) for group in groups for i in range(group.num_columns)]
    return {"types": types, "faults": faults, "rows": len(rows), "row_groups": len(groups),
            "codecs": sorted({chunk.compression for chunk in chunks}),
            "encodings": {chunk.path_in_schema: chunk.encodings for chunk in chunks[::-1]}}


def query(path: str, sql: str) -> list[Any]:
    duckdb.read_parquet(path).create_view("rows")
    return duckdb.sql(sql).fetchall()


def cpu_s(path: str, sql: str) -> float:
    duckdb.sql("SET threads = 1")
    start = time.process_time()
    query(path, sql)
    return time.process_time() - start


if __name__ == "__main__":
    COMMANDS = {"compare": compare, "query": query, "time": cpu_s}
    print(json.dumps(COMMANDS[sys.argv[1]](*sys.argv[2:])))
