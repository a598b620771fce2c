"""Programs that connect through librdmacm, on the software device."""

import re
import subprocess
import time
from collections import Counter
from pathlib import Path
from typing import Any, Sequence

from apps import APPS, AppCase
from harness import TIMEOUT_S
from perftest import SIM, Pair, await_listener, results
from recording import recorder

HOST = "127.0.0.1"
RECORD = recorder("--keep-payload", output="run/%p.mlx5t")
ACCEPTS_CONNECTIONS = "00010000"


def fio(verb: str, *server_options: str) -> tuple:
    """fio connects with rnr_retry 0, so its server must have a receive for every block."""
    job = ("fio", "--name=job", "--ioengine=rdma", "--port=7000", "--bs=8k", "--size=256k",
           "--iodepth=32", "--thread")
    return ((*job, "--rw=read", *server_options),
            (*job, "--rw=write", f"--hostname={HOST}", f"--verb={verb}", "--verify=pattern",
             "--verify_pattern=0x6d6c7835", "--do_verify=0"))


class CmCase(AppCase):
    link = "ib"

    def setUp(self) -> None:
        super().setUp()
        self.env["MLX5TRACE_SIM_LINK"] = self.link
        self.env["MLX5TRACE_SIM_WITNESS"] = str(self.tmp / "witness")
        (self.tmp / "run").mkdir()

    def await_cm_listener(self, server: subprocess.Popen) -> None:
        """The device keeps each rdma_cm port as the name of a Unix socket."""
        deadline = time.monotonic() + TIMEOUT_S
        table = Path(f"/proc/{self.enter[2]}/net/unix")
        while not re.search(rf" {ACCEPTS_CONNECTIONS} .* @mlx5trace-sim/", table.read_text()):
            self.assertLess(time.monotonic(), deadline, f"{server.args} never listened")
            if server.poll() is not None:
                self.fail(f"{server.args} ended before it listened: {server.communicate()}")
            time.sleep(0.005)

    def start(self, server: Sequence[Any], client: Sequence[Any], under: Sequence[Any] = SIM,
              tcp_port: int = 0) -> Pair:
        self.needs(server[0])
        listener = self.spawn(*under, *server)
        if tcp_port:
            await_listener(self, listener, tcp_port)
        else:
            self.await_cm_listener(listener)
        return Pair(listener, self.spawn(*under, *client))

    def end(self, process: subprocess.Popen) -> subprocess.CompletedProcess:
        """rping frees its channel while its own thread may be about to use it once more."""
        done = self.finish(process, None)
        if "rping" not in done.args or "rdma_get_cm_event: Bad file" not in done.stderr:
            self.assertEqual(done.returncode, 0, f"{done.args}\n{done.stdout}\n{done.stderr}")
        return done

    def run_both(self, *commands: Sequence[Any], **options: Any) -> Pair:
        pair = self.start(*commands, **options)
        client = self.end(pair.client)
        return Pair(self.end(pair.server), client)

    def assert_recorded(self, length: int, **counts: int) -> None:
        """The trace is whole and sound, and has so many good requests of that length."""
        witnessed = [line.split() for line in (self.tmp / "witness").read_text().splitlines()]
        posted = self.rows("run", "--records", "wqe", "--strict", "--columns", "queue,raw")
        self.assertEqual(sorted(row["raw"] for row in posted if row["queue"] == "send"),
                         sorted(line[4] for line in witnessed if line[1] == "send"))
        self.assertEqual(self.json("audit", "run")["faults"], 0)
        self.mt("replay", "--sim", "run", "-o", "again.mlx5t")
        self.mt("diff", "--shape", "run", "again.mlx5t")
        found = Counter(row["opcode"] for row in self.rows("run", "--records", "request")
                        if (row["length"], row["status"]) == (str(length), "SUCCESS"))
        self.assertEqual(found, counts)


class InfiniBand(CmCase):
    def test_rules(self) -> None:
        self.needs(APPS / "cm_rules")
        for case in ("parameters", "addresses", "reuse", "rejects", "disconnects", "killed",
                     "channels", "datagrams"):
            with self.subTest(case):
                self.assertEqual(self.mt("sim", "--", APPS / "cm_rules", case).stdout, "ok\n")

    def test_rping(self) -> None:
        options = ("-a", HOST, "-C", 20, "-S", 3000, "-V")
        pair = self.run_both(("rping", "-s", *options), ("rping", "-c", "-v", *options),
                             under=RECORD)
        self.assertEqual(pair.client.stdout.count("ping data: rdma-ping-"), 20)
        self.assert_recorded(3000, RDMA_READ=20, RDMA_WRITE=20)

    def test_perftest(self) -> None:
        command = ("ib_write_bw", "-R", "-F", "-s", 777, "-n", 300)
        pair = self.run_both(command, (*command, HOST), under=RECORD)
        self.assertEqual(results(pair.client.stdout)[0][:2], [777, 300])
        self.assert_recorded(777, RDMA_WRITE=300)

    def test_perftest_datagrams(self) -> None:
        command = ("ib_send_lat", "-R", "-F", "-c", "UD", "-s", 333, "-n", 50)
        pair = self.run_both(command, (*command, HOST))
        self.assertEqual(results(pair.client.stdout)[0][:2], [333, 50])

    def test_fi_pingpong(self) -> None:
        command = ("fi_pingpong", "-p", "verbs", "-e", "msg", "-c", "-S", 4096, "-I", 25)
        pair = self.run_both((*command, "-B", 7000), (*command, "-P", 7000, HOST), under=RECORD,
                             tcp_port=7000)
        self.assertRegex(pair.client.stdout, r"(?m)^4k +25 +=25 ")
        self.assert_recorded(4096, SEND=50, RECV=50)

    def test_fio_writes(self) -> None:
        self.run_both(*fio("write"), under=RECORD)
        self.assert_recorded(8192, RDMA_WRITE=32)

    def test_fio_checks_what_is_sent(self) -> None:
        pair = self.run_both(*fio("send", "--verify=pattern", "--verify_pattern=0x6d6c7835"))
        self.assertRegex(pair.server.stdout, r"READ: .* io=256KiB")


class Roce(InfiniBand):
    link = "roce"


class Failures(CmCase):
    def test_rping_is_rejected_where_nobody_listens(self) -> None:
        self.needs("rping")
        done = self.mt("sim", "--", "rping", "-c", "-a", HOST, "-C", 1, status=255)
        self.assertIn("RDMA_CM_EVENT_REJECTED, error 8", done.stderr)

    def test_fio_notices_other_data(self) -> None:
        pair = self.start(*fio("send", "--verify=pattern", "--verify_pattern=0x11"))
        self.assertIn("bad pattern", self.finish(pair.server, 1).stderr)
