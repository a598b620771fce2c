"""blame on recorded programs. The faults are large or exact, so that a loaded machine hides none;
bench/blame.py measures how well small ones are found."""

import re
import time
from typing import Any, Callable

import jobs
from harness import PROGRAMS, SAMPLES, TIMEOUT_S, Case

SMALL = {"bytes": 32 << 10, "compute_us": 1000, "steps": 12}


class Recorded(Case):
    def blame(self, *args: Any, status: Any = 1) -> dict[str, Any]:
        return self.json("blame", "run", *args, status=status)

    def first(self, kinds: tuple) -> dict[str, Any]:
        """A loaded machine makes ranks late too, so other kinds may come before."""
        return next(found for found in self.blame()["findings"] if found["kind"] in kinds)

    def await_result(self, ready: Callable[[dict[str, Any]], Any]) -> dict[str, Any]:
        deadline = time.monotonic() + TIMEOUT_S
        while time.monotonic() < deadline:
            time.sleep(0.3)
            if len(list(self.tmp.glob("run/*.mlx5t"))) == 4:
                result = self.blame(status=None)
                if result["ranks"] == 4 and ready(result):
                    return result
        self.fail("the job did not get there")

    def test_a_slow_link_in_an_all_to_all_on_an_srq(self):
        jobs.record(jobs.Job("alltoall", 4, {**SMALL, "bad": 2}, bad_gbps=0.5), self.tmp)
        found = self.first(("slow_link",))
        self.assertEqual((found["rank"], found["follows"]), (2, "sender"))
        self.assertRegex(found["text"], r"sends at 0\.(49|50) Gb/s while busy")

    def test_a_late_leaf_of_a_tree(self):
        jobs.record(jobs.Job("tree", 4, {**SMALL, "bad": 3, "late_us": 100000}), self.tmp)
        self.assertEqual(self.first(("late", "stalls"))["rank"], 3)

    def test_a_hang_is_named_while_the_job_runs_and_afterwards(self):
        job = jobs.Job("ring", 4, {**SMALL, "bad": 1, "hang_at": 5})
        with jobs.running(job, self.tmp) as ranks:
            live = self.await_result(lambda result: result["findings"] and
                                     result["findings"][0]["kind"] == "hung" and
                                     result["findings"][0]["count"] == 3)
            jobs.stop(ranks)
        for result in (live, self.blame()):
            found = result["findings"][0]
            self.assertEqual((found["kind"], found["rank"]), ("hung", 1))
            self.assertGreaterEqual(found["cost_ns"], 1e9)
        self.assertRegex(self.mt("explain", "run").stdout, r"^No error\. Rank 1 .* hung")

        notes = {rank: [row for row in self.objects(f"run/{rank}.mlx5t")
                        if row["kind"] == "polling"] for rank in (0, 1)}
        self.assertGreater(sum(row["empty_polls"] for row in notes[0][-4:]), 0)
        self.assertEqual(notes[1][-1]["empty_polls"], 0)

    def test_a_computation_that_all_share_is_no_hang(self):
        with jobs.running(jobs.Job("tree", 4, {**SMALL, "pause_at": 8}), self.tmp) as ranks:
            result = self.await_result(lambda result: "computing" in str(result["notes"]))
            jobs.stop(ranks)
        for findings in (result["findings"], self.blame(status=None)["findings"]):
            self.assertFalse({"hung", "died"} & {found["kind"] for found in findings})

    def test_a_killed_rank(self):
        job = jobs.Job("butterfly", 4, {**SMALL, "bad": 3, "kill_at": 5})
        with jobs.running(job, self.tmp) as ranks:
            ranks[3].wait(TIMEOUT_S)
            jobs.stop(ranks)
        found = self.blame()["findings"][0]
        self.assertEqual((found["kind"], found["rank"]), ("died", 3))
        self.assertIn("signal 9", found["text"])

    def stopped(self, pattern: str, awaited: str, **arguments: int) -> dict[str, Any]:
        """Ends a job of 4 ranks once the first line of blame has that pattern."""
        job = jobs.Job(pattern, 4, {**SMALL, "nap_us": 2000, **arguments})
        with jobs.running(job, self.tmp) as processes:
            self.await_result(lambda result: re.search(awaited, result["text"]))
            jobs.stop(processes)
        return self.blame(status=None)

    def assert_first(self, result: dict[str, Any], kind: str, rank: int) -> None:
        self.assertEqual([(found["kind"], found["rank"]) for found in result["findings"][:1]],
                         [(kind, rank)], result["text"])

    def test_a_rank_that_hangs_before_it_has_sent_anything(self):
        self.assert_first(self.stopped("tree", "Rank 3 .* hung", bad=3, hang_at=0), "hung", 3)

    def test_a_worker_that_goes_on_polling_but_sends_no_more(self):
        self.assert_first(self.stopped("server", "Rank 2 .* hung", bad=2, spin_at=5), "hung", 2)

    def test_workers_are_not_named_for_their_server(self):
        result = self.stopped("server", "4 ranks .* all go on polling", bad=0, spin_at=5)
        self.assertRegex(result["text"], "^(Cannot tell. )?4 ranks have not moved")
        self.assertNotIn("hung", [found["kind"] for found in result["findings"]])

    def test_a_send_with_no_receive_though_both_exit_with_status_0(self):
        job = jobs.Job("stream", 2, {**SMALL, "nap_us": 2000, "bad": 1, "unposted_at": 0,
                                     "give_up_ms": 2500})
        with jobs.running(job, self.tmp) as processes:
            processes[0].wait(TIMEOUT_S)
            jobs.stop(processes)
        result = self.blame()
        self.assert_first(result, "hung", 1)
        self.assertIn("stopped posting receives", result["text"])

    def test_a_rank_that_exits_early_with_status_0(self):
        self.assert_first(self.stopped("pipeline", "status 0", bad=2, exit_at=3), "died", 2)

    def test_a_server_that_computes_for_longer_than_its_workers_is_not_late(self):
        arguments = {**SMALL, "compute_us": 20000, "bad": 0, "late_us": 60000}
        jobs.record(jobs.Job("server", 4, arguments), self.tmp)
        result = self.blame(status=None)
        self.assertNotIn(0, [found["rank"] for found in result["findings"]])
        self.assertRegex(str(result["notes"]), "Rank 0 .* sets the pace")

    def test_a_pipeline_with_a_trace_missing_has_no_late_rank(self):
        jobs.record(jobs.Job("pipeline", 4, {**SMALL, "compute_us": 30000, "steps": 6}), self.tmp)
        result = self.json("blame", *(f"run/{rank}.mlx5t" for rank in (0, 2, 3)), status=None)
        self.assertNotIn("late", [found["kind"] for found in result["findings"]])
        self.assertIn("the trace of rank 1", str(result["notes"]))

    def test_a_trace_that_was_copied_in_part_is_no_death(self):
        job = jobs.Job("tree", 4, {**SMALL, "nap_us": 2000, "bad": 3, "hang_at": 5})
        with jobs.running(job, self.tmp) as processes:
            self.await_result(lambda result: min(row["first_ns"] or 0 for row in result["by_rank"]))
            early = (self.tmp / "run/2.mlx5t").read_bytes()
            now_ns = self.blame(status=None)["by_rank"][2]["seen_until_ns"]
            self.await_result(lambda result: "hung" in result["text"] and
                              result["by_rank"][0]["seen_until_ns"] > now_ns + 2.5e9)
            jobs.stop(processes)
        (self.tmp / "run/2.mlx5t").write_bytes(early)
        self.assert_first(self.blame(), "hung", 3)

    def storage(self, mode: str) -> None:
        self.mt("record", "--sim", "--gbps", 2, "-o", "run", "--",
                PROGRAMS / "storage", mode)

    def test_reads_queued_behind_a_write(self):
        self.storage("queued")
        found = self.first(("queued_behind",))
        self.assertIsNone(found["rank"])
        self.assertRegex(found["text"], "READ requests of 4 KiB waited behind .*WRITE of 1 MiB")
        self.assertLessEqual(found["count"], 4)
        self.assertEqual(len(found["details"]), found["count"])
        self.assertIn("wr_id 0x77", found["details"][0])

    def test_a_completion_that_is_slow_to_handle(self):
        self.storage("unpolled")
        found = self.first(("slow_poll",))
        self.assertRegex(found["text"], "handled the completion of .*RDMA_WRITE of 1 MiB")
        self.assertEqual(found["count"], 4)

    def test_the_same_requests_apart(self):
        self.storage("apart")
        self.assertEqual(self.blame(status=0)["verdict"], "none")

    def test_inputs_without_times(self):
        for name in ("write-bw.log", "soft-roce.pcap"):
            self.assertRegex(self.mt("blame", SAMPLES / name, status=3).stdout, "^Cannot tell")
        self.mt("blame", self.write("empty", ""), status=2)
