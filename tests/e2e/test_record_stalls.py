"""What a stall of the collector, or of one of the program's threads, costs the others."""

import os
import re
import signal
from pathlib import Path

from recording import TRACE, RecordCase, child_of, preloading

# Under the recorder's library, it stands for a kernel that takes long over a command.
SLOW_KERNEL = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>
int ioctl(int fd, unsigned long request, void *argument)
{
    char name[16];
    while (!prctl(PR_GET_NAME, name) && !strcmp(name, "slow"))
        usleep(1000);
    return ((int (*)(int, unsigned long, void *))dlsym(RTLD_NEXT, "ioctl"))(fd, request, argument);
}
"""


def shared_kib(pid: int) -> int:
    return int(re.search(r"RssShmem:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


class Stalls(RecordCase):
    def test_a_buffer_gives_back_what_it_took_during_a_stall(self) -> None:
        process = self.start("wait", "burst", 200000, "wait", "burst", 100000, "wait")
        job = child_of(process.pid)
        before = shared_kib(job)
        for _ in range(2):
            process.send_signal(signal.SIGSTOP)
            os.waitid(os.P_PID, process.pid, os.WSTOPPED)
            self.resume(process)
            self.assertGreater(shared_kib(job) - before, 15 << 10)
            process.send_signal(signal.SIGCONT)
            self.eventually(lambda: shared_kib(job) - before < 9 << 10)
        self.resume(process, until="done")
        self.finish(process)
        self.assertIn("600,000 entries", self.mt("verify", TRACE).stdout)
        self.assertEqual(self.kinds("loss"), [])

    def test_other_threads_are_drained_during_a_slow_command(self) -> None:
        library = self.tmp / self.build(SLOW_KERNEL, "-shared", "-fPIC")
        process = self.start("dereg", "nap", 50, "burst", 3000, "wait", "release",
                             options=("--buffer", "1M"), env=preloading(str(library)))
        self.eventually(lambda: len(self.column("cqe", "qpn")) == 3000)
        self.resume(process, until="done")
        self.finish(process)
        self.assert_complete(3000)
        self.assertEqual([mr["event"] for mr in self.kinds("mr") if mr["length"] == 4096],
                         ["create", "destroy"])
