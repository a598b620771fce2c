"""How the recorder gets into UCX, and what it does when it cannot be sure."""

import signal
import subprocess
import sys
from collections import Counter
from typing import Any, Optional

from apps import APPS, NO_DEVX
from harness import MLX5TRACE
from recorded import RUN, RecordedCase, record_as
from recording import preloading

WORKERS = APPS / "ucx_workers"
RC = {"UCX_TLS": "rc_x"}
# Runs a program that is a library twice, each time loaded privately and unloaded.
LOAD_LOCALLY = """
import ctypes, _ctypes, sys
argv = (ctypes.c_char_p * (len(sys.argv) - 1))(*map(str.encode, sys.argv[1:]))
for _ in range(2):
    library = ctypes.CDLL(sys.argv[1], ctypes.RTLD_LOCAL)
    assert library.main(len(argv), argv) == 0
    _ctypes.dlclose(library._handle)
"""
# These two are preloaded under the recorder, and stand for a UCX that has changed.
NEW_VERSION = """
void ucp_get_version(unsigned *major, unsigned *minor, unsigned *release)
{
    *major = 2, *minor = *release = 0;
}
"""
OTHER_TABLE = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <uct/api/uct.h>
ucs_status_t uct_iface_open(uct_md_h md, uct_worker_h worker, const uct_iface_params_t *params,
                            const uct_iface_config_t *config, uct_iface_h *iface)
{
    __typeof__(uct_iface_open) *next = dlsym(RTLD_NEXT, "uct_iface_open");
    ucs_status_t status = next(md, worker, params, config, iface);
    (*iface)->ops.ep_pending_add = (void *)(*iface)->ops.ep_pending_purge;
    return status;
}
"""


class Hooks(RecordedCase):
    puts = APPS / "ucx_puts"

    def record(self, *command: Any, status: Optional[int] = 0,
               **env: str) -> subprocess.CompletedProcess:
        self.needs(self.puts, WORKERS)
        return self.finish(self.spawn(*record_as("one"), *command, env=env), status)

    def writes(self, length: int, column: str = "qpn") -> Counter:
        return Counter(row[column] for row in self.requests(f"opcode,length,{column}")
                       if (row["opcode"], row["length"]) == ("RDMA_WRITE", str(length)))

    def under(self, source: str) -> dict[str, str]:
        self.finish(self.spawn("gcc", "-shared", "-fPIC", self.write("under.c", source), "-o",
                               "under.so"))
        return preloading(str(self.tmp / "under.so"))

    def test_each_of_many_endpoints_has_its_own_posts(self):
        self.assertEqual(self.record(self.puts, "spread", "rc_mlx5", 100, 3000).stdout, "ok\n")
        self.assert_sound()
        self.assertEqual(list(self.writes(8).values()), 100 * [30])
        self.assertEqual(self.writes(8, "first_seen"), {"0": 3000})

    def test_endpoints_that_share_dc_initiators(self):
        self.assertEqual(self.record(self.puts, "spread", "dc_mlx5", 20, 2000).stdout, "ok\n")
        self.assert_sound()
        self.assertEqual(self.writes(8, "first_seen"), {"0": 2000})

    def recover(self, **env: str) -> None:
        self.assertEqual(self.record(self.puts, "recover", "dc_mlx5", 1, 100,
                                     UCX_DC_MLX5_NUM_DCI="1", **env).stdout[-3:], "ok\n")
        self.assertEqual(self.kinds("loss"), [])
        self.assert_witnessed()
        self.assertEqual(self.writes(8, "status"), {"REM_ACCESS_ERR": 1, "SUCCESS": 100})
        self.assertIn("before the peer's MR", self.mt("audit", RUN, status=1).stdout)

    def test_a_dc_initiator_that_is_reset_after_an_error(self):
        self.recover()

    def test_the_same_without_devx(self):
        self.recover(**NO_DEVX)

    def test_a_scrubbed_trace_keeps_none_of_ucxs_pointers(self):
        self.record(self.puts, "spread", "rc_mlx5", 1, 10)
        self.mt("edit", RUN, "--scrub", "-o", "scrubbed")
        for trace, kept in ((RUN, True), ("scrubbed", False)):
            links = [row["raw"][8:32] for row in self.rows(trace, "-r", "wqe", "-c", "srqn,raw")
                     if row["srqn"]]
            self.assertEqual(any(int(link, 16) for link in links), kept)

    def test_devx_objects_are_described_as_verbs_objects_are(self):
        members = ("type", "state", "port", "mtu_bytes", "lid", "peer_lid", "timeout",
                   "retry_count", "rnr_retry", "min_rnr_timer", "max_rd_atomic", "service_level")
        described = []
        for env in ({}, NO_DEVX):
            (self.tmp / RUN / "one.mlx5t").unlink(missing_ok=True)
            self.record(self.puts, "spread", "rc_mlx5", 1, 10, UCX_RC_RETRY_COUNT="5",
                        UCX_IB_SL="3", **env)
            qp = next(qp for qp in self.kinds("qp") if qp["peer_qpn"] == qp["number"]
                      and qp["retry_count"])
            self.assertEqual((qp["retry_count"], qp["service_level"]), (5, 3))
            self.assertIn(qp["send_cqn"], {cq["number"] for cq in self.kinds("cq")})
            self.assertIn(qp["srqn"], {srq["number"] for srq in self.kinds("srq")})
            self.assertEqual({mr["pd"] for mr in self.kinds("mr")}, {qp["pd"]})
            # The LID is another in each run.
            self.assertEqual(qp["lid"], qp["peer_lid"])
            described.append({name: qp[name] for name in members if "lid" not in name})
        self.assertEqual(*described)

    def test_idle_progress_counts_as_empty_polls(self):
        self.record(self.puts, "time", "rc_mlx5", 1, 0)
        counts = sorted(cq["empty_polls"] for cq in self.kinds("cq"))
        self.assertGreaterEqual(counts[-2], 400 * 4000)

    def test_ucx_that_is_loaded_privately(self):
        done = self.record(sys.executable, "-c", LOAD_LOCALLY, f"{WORKERS}.so", "own", 1, 100, **RC)
        self.assertEqual(done.stdout, "ok\nok\n")
        self.assertEqual(self.kinds("loss"), [])
        self.assert_witnessed()
        self.assertEqual(list(self.writes(512).values()), [100, 100])

    def test_threads_with_a_worker_each(self):
        self.assertEqual(self.record(WORKERS, "own", 3, 300, **RC).stdout, "ok\n")
        self.assert_sound()
        self.assertEqual(list(self.writes(512, "tid").values()), 3 * [300])

    def test_threads_that_share_a_worker(self):
        self.assertEqual(self.record(WORKERS, "shared", 3, 300, **RC).stdout, "ok\n")
        self.assert_sound()
        self.assertEqual(list(self.writes(512).values()), [900])

    def test_what_ucxs_own_thread_polls(self):
        self.record(self.puts, "asleep", "ud_mlx5", 1, 2, status=128 + signal.SIGKILL)
        self.assertEqual(self.kinds("loss"), [])
        # The GRH, UD's header, the address and the data.
        arrivals = [row for row in self.rows(RUN, "--columns", "byte_cnt,pid,tid")
                    if row["byte_cnt"] == str(40 + 8 + 8 + 8)]
        self.assertGreaterEqual(len(arrivals), 3)
        self.assertNotEqual(arrivals[-1]["tid"], arrivals[-1]["pid"])

    def test_a_fatal_error_is_recorded_and_traced_through_the_alias_key(self):
        done = self.record(WORKERS, "overrun", 1, 1, status=None, UCX_HANDLE_ERRORS="none", **RC)
        self.assertEqual(done.returncode, 1 if self.current_ucx else 128 + signal.SIGABRT)
        failed, = (row for row in self.requests("opcode,length,status,rkey")
                   if row["status"] == "REM_ACCESS_ERR")
        self.assertEqual((failed["opcode"], failed["length"]), ("ATOMIC_FA", "8"))
        self.assertIn(failed["rkey"], {mr["rkey"] for mr in self.kinds("mr") if mr["indirect"]})
        self.assertRegex(self.mt("audit", RUN, status=1).stdout.replace("\n", " "),
                         r"ends 104 bytes past the peer's MR \w+ \(4096 bytes")
        self.assertIn("REM_ACCESS_ERR", self.mt("explain", RUN).stdout)

    def assert_last_entries_only(self, why: str, done: subprocess.CompletedProcess) -> None:
        self.assertEqual(done.stdout, "ok\n")
        self.assertIn(why, done.stderr)
        sent = [raw for _, _, raw in self.witnessed("send")]
        rows = [row for row in self.rows(RUN, "--records", "wqe", "-c", "queue,first_seen,raw")
                if row["queue"] == "send"]
        self.assertIn(len(rows), (1024, 2048))
        self.assertEqual([(row["first_seen"], row["raw"]) for row in rows],
                         [("1", raw) for raw in sent[-len(rows):]])
        self.assertEqual(self.json("audit", RUN)["faults"], 0)

    def test_an_unknown_version_is_left_alone(self):
        self.assert_last_entries_only("UCX 2.0.0 is not among the versions", self.record(
            self.puts, "spread", "rc_mlx5", 1, 5000, **self.under(NEW_VERSION)))

    def test_an_unknown_table_is_left_alone(self):
        self.assert_last_entries_only("table of operations is not the one", self.record(
            self.puts, "spread", "rc_mlx5", 1, 5000, **self.under(OTHER_TABLE)))

    def test_a_ring_that_gets_past_the_sweep_is_reported(self):
        done = self.record(self.puts, "bypass", "rc_mlx5", 1, 9000)
        self.assertEqual(done.stdout, "ok\n")
        (qpn, count), = self.writes(8).items()
        self.assertEqual(count, 2999)
        self.assertIn(f"QP {qpn} was not seen: from here on", done.stderr)

    def test_verbs_level_recording_reads_no_ring(self):
        self.needs(self.puts)
        done = self.finish(self.spawn(MLX5TRACE, "record", "--sim", "--source", "verbs", "-o", "v",
                                      "--", self.puts, "spread", "rc_mlx5", 1, 100), 2)
        self.assertEqual(done.stdout, "ok\n")
        self.assertIn("was not seen", done.stderr)


class CurrentHooks(Hooks):
    current_ucx = True
    puts = APPS / "current/ucx_puts"
