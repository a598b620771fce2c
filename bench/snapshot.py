"""How long `snapshot` takes to search a large process that has no ring, and its core."""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

from measure import show
import cores
from harness import MLX5TRACE, PROGRAMS

LIMIT_S_PER_GIB = 5
CHUNK_BYTES = 1 << 20


def search_s(subject: object) -> float:
    start = time.monotonic()
    done = subprocess.run([MLX5TRACE, "snapshot", str(subject), "-o", os.devnull],
                          capture_output=True, text=True, check=False)
    if "found no send ring" not in done.stderr:
        raise SystemExit(f"snapshot of {subject}: {done.stderr}")
    return time.monotonic() - start


def read_s(path: Path, start: int, size: int) -> float:
    began = time.monotonic()
    with path.open("rb", buffering=0) as file:
        for at in range(start, start + size, CHUNK_BYTES):
            os.pread(file.fileno(), CHUNK_BYTES, at)
    return time.monotonic() - began


def filled_mapping(pid: int, size: int) -> int:
    """Where the decoy's data starts. The kernel may have joined a neighbour to its mapping."""
    for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
        start, end = (int(word, 16) for word in line.split()[0].split("-"))
        if end - start >= size and line.split()[1] == "rw-p":
            return start
    raise SystemExit("the decoy has no such mapping")


def report(what: str, ours_s: float, baseline_s: float, gib: float) -> None:
    show(what, f"{ours_s / gib:.2f} s/GiB", f"reading it: {baseline_s / gib:.2f} s/GiB",
         ours_s / baseline_s, f"<= {LIMIT_S_PER_GIB} s/GiB", ours_s / gib <= LIMIT_S_PER_GIB)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=1024)
    size = parser.parse_args().mib << 20
    print(f"Snapshots of {size >> 20} MiB of random bytes, floats, counters, tables and pointers")
    with subprocess.Popen([PROGRAMS / "snapshot_decoy", str(size >> 20)], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as decoy, tempfile.TemporaryDirectory() as folder:
        decoy.stdout.readline()
        memory, start = Path(f"/proc/{decoy.pid}/mem"), filled_mapping(decoy.pid, size)
        report("a live process", search_s(decoy.pid), read_s(memory, start, size), size / 2 ** 30)
        core = Path(folder) / "core"
        with memory.open("rb") as file:
            file.seek(start)
            core.write_bytes(cores.core([file.read(size)]))
        report("its core, in the page cache", search_s(core), read_s(core, 0, size), size / 2 ** 30)


if __name__ == "__main__":
    main()
