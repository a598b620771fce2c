"""What has threads, for ThreadSanitizer to watch: the shim, the software device and a replay."""

from harness import PROGRAMS
from recording import RecordCase, needs_two_cores
from replaying import ReplayCase


class Threads(RecordCase, ReplayCase):
    def test_the_shim_under_threads_that_share_queues_or_come_and_go(self) -> None:
        for case, requests in (("shared", 10000), ("crowd", 200), ("resized_in_use", 5000)):
            with self.subTest(case):
                self.record(PROGRAMS / "record_hazards", case)
                self.assert_complete(requests)

    @needs_two_cores
    def test_the_collector_on_two_cores(self) -> None:
        for options in ((), ("--last", "8M")):
            with self.subTest(options):
                process = self.fall_behind(20000, "--force", "--buffer", "8M", *options)
                self.await_second_core(process, threads=4)  # the sanitizer has one too
                self.resume(process, until="done")
                self.finish(process)
                self.assert_complete(20000)

    def test_a_replay_from_several_threads(self) -> None:
        trace = self.mix(1, 300, 3)
        for mode in ("timed", "dependent", "asap"):
            with self.subTest(mode):
                result = self.replay(trace, "--mode", mode, "--threads", 3)
                self.assertEqual((result["completed"], result["threads"]), (900, 3))

    def test_a_replay_between_two_processes(self) -> None:
        listener, address = self.listen()
        self.assertEqual(self.replay(self.mix(2, 300, 2), "--connect", address)["completed"], 600)
        self.finish(listener)

    def test_a_replay_with_a_process_for_each_rank(self) -> None:
        result = self.replay_ranks(2, self.mix(3, 300, 2), "--mode", "dependent")
        self.assertEqual(result["completed"], 600)
