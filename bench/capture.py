"""What recording costs the program and the collector, and how large the trace is.

With MLX5TRACE_DEBUG_LIB_DIR the baseline is that library's text; without, the same fprintf calls.
"""

import os
import signal
import subprocess
import time
from pathlib import Path
from typing import Any

from measure import show
from harness import BUILD, MLX5TRACE, Case
from perftest import run_pair

CALLS = BUILD / "bench/capture_calls"
FLOODER = BUILD / "bench/capture_flood"
ONE_CORE = ("--collector-cpu", max(os.sched_getaffinity(0)))
FAST = ("--gbps", 1e6, "--latency-ns", 0)
ROUNDS = 5
FLOOD = 3_000_000
BACKLOG = 1_000_000
PERFTEST = 500_000
CALL_NAMES = ("ibv_post_send", "a CQE, ibv_poll_cq", "an empty ibv_poll_cq",
              "ibv_wr_* of one request", "a CQE, ibv_next_poll", "an empty ibv_start_poll",
              "ibv_post_send, mean of all", "ibv_reg_mr and ibv_dereg_mr")
POST, MEAN_POST, REGION = 0, 6, 7
POST_TARGET = 0.76  # a 25th of what MLX5_DEBUG adds, in bare posts
REGION_TARGET_NS = 4500


def record(*options: Any) -> list[Any]:
    return [MLX5TRACE, "record", "--sim", "--force", "-o", "trace", *options, "--"]


def time_calls(case: Case) -> None:
    bare = [MLX5TRACE, "sim", *FAST, "--", CALLS]
    runs = {"bare": (bare, {}), "rings": ([*record(*FAST), CALLS], {}),
            "silent": (bare, {}), "text": ([*bare, "log"], {})}
    library = os.environ.get("MLX5TRACE_DEBUG_LIB_DIR")
    if library:
        debug = {"LD_LIBRARY_PATH": library, "MLX5_DEBUG_FILE": "log"}
        runs.update(silent=(bare, debug), text=(bare, {**debug, "MLX5_DEBUG_MASK": "0x14"}))
    best = {name: len(CALL_NAMES) * [float("inf")] for name in runs}
    for _ in range(ROUNDS):
        for name, (argv, env) in runs.items():
            times = map(float, case.finish(case.spawn(*argv, env=env)).stdout.split())
            best[name] = list(map(min, best[name], times))
            (case.tmp / "log").unlink(missing_ok=True)
    print(f"CPU added by --source rings; text is {'a debug library' if library else 'fprintf'}")
    for i, name in enumerate(CALL_NAMES[:MEAN_POST]):
        added, text = best["rings"][i] - best["bare"][i], best["text"][i] - best["silent"][i]
        if "empty" in name:
            show(name, f"{added:.1f} ns", f"{best['bare'][i]:.1f} ns unrecorded",
                 best["rings"][i] / best["bare"][i], "5 ns more", added <= 5)
        else:
            show(name, f"{added:.1f} ns", f"{text:.0f} ns added by the text", added / text,
                 "0.04x", added <= text / 25)
    print("The same against the bare call")
    for i in POST, MEAN_POST, REGION:
        added, bare_ns = best["rings"][i] - best["bare"][i], best["bare"][i]
        target, most_ns = ((f"{REGION_TARGET_NS} ns more", REGION_TARGET_NS) if i == REGION else
                           (f"{POST_TARGET}x", POST_TARGET * bare_ns))
        show(CALL_NAMES[i], f"{added:.1f} ns", f"{bare_ns:.1f} ns unrecorded", added / bare_ns,
             target, added <= most_ns)


def count_entries(case: Case) -> int:
    return sum(case.mt("decode", "trace", "--records", records, "--columns", "qpn",
                       "--strict").stdout.count("\n") - 1 for records in ("wqe", "cqe"))


def collector_cpu_s(case: Case, qps: int) -> float:
    """That of the launcher alone, read while it is a zombie.

    The software device is slower than the collector, which would be timed waking up for a few
    entries at a time. So it is stopped for spells, and then has rings to drain.
    """
    process = case.spawn(*record(*FAST, "--lossless", *ONE_CORE), FLOODER, qps, FLOOD)
    while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT | os.WNOHANG):
        for number, seconds in ((signal.SIGSTOP, 0.05), (signal.SIGCONT, 0.03)):
            os.kill(process.pid, number)
            time.sleep(seconds)
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    case.finish(process)
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def backlog_wall_s(case: Case, qps: int, *options: Any) -> float:
    """The collector is stopped while the job runs. Its time is up to the trace's last block."""
    process = case.spawn(*record(*FAST, "--buffer", "1G", *options), "sh", "-c",
                         f"echo; read go; {FLOODER} {qps} {BACKLOG}; echo", stdin=subprocess.PIPE)
    process.stdout.readline()
    process.send_signal(signal.SIGSTOP)
    print(file=process.stdin, flush=True)
    process.stdout.readline()
    start_ns = time.time_ns()
    process.send_signal(signal.SIGCONT)
    case.finish(process)
    return ((case.tmp / "trace").stat().st_mtime_ns - start_ns) / 1e9


def show_size(case: Case, what: str, entries: int, has_target: bool) -> None:
    size = (case.tmp / "trace").stat().st_size / entries
    with (case.tmp / "text").open("w") as text:
        case.mt("decode", "trace", "--format", "dump", stdout=text)
    packed = subprocess.run(["zstd", "-1", "-c", "text"], cwd=case.tmp, capture_output=True,
                            check=True)
    baseline = len(packed.stdout) / entries
    show(f"size, {what}", f"{size:.2f} B/entry", f"{baseline:.2f}: zstd -1 of its text",
         size / baseline, "6 B/entry" if has_target else "", size <= 6 if has_target else None)


def time_collector(case: Case) -> None:
    print("The collector, and its trace")
    for what, qps in (("one QP", 1), ("mixed on 256 QPs", 256)):
        cpu_s = min(collector_cpu_s(case, qps) for _ in range(3))
        entries = count_entries(case)
        rate = entries / cpu_s / 1e6
        show(f"collector, {what}", f"{rate:.1f} M/s", "entries a second of its CPU", rate / 10,
             "10 M/s", rate >= 10)
        show_size(case, what, entries, False)
        one_s, two_s = (min(backlog_wall_s(case, qps, *options) for _ in range(3))
                        for options in (ONE_CORE, ()))
        millions = count_entries(case) / 1e6
        show(f"a backlog, {what}", f"{millions / two_s:.1f} M/s",
             f"{millions / one_s:.1f} M/s on one core", one_s / two_s)
    for program in ("ib_write_bw", "ib_send_bw"):
        for moderation in (100, 1):
            run_pair(case, program, "-s", 64, "-n", PERFTEST, "-Q", moderation, client=record())
            show_size(case, f"{program} -Q {moderation}", count_entries(case), True)


def main() -> None:
    case = Case()
    case.setUp()
    try:
        time_calls(case)
        time_collector(case)
    finally:
        case.doCleanups()


if __name__ == "__main__":
    main()
