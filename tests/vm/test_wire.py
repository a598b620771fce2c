"""Captures of Soft-RoCE, held against the program's own list, tshark, and the same run's trace."""

import shutil
from collections import Counter

from guest import GuestCase
from traffic import captured, perftest, pingpong, rping, scenario, sends

FIELDS = ("ip.src", "infiniband.bth.opcode", "infiniband.bth.destqp", "infiniband.bth.psn",
          "infiniband.aeth.syndrome")
# The low five bits of the opcodes that start a request.
STARTS = {0x00, 0x04, 0x05, 0x06, 0x0a, 0x0b, 0x0c, 0x13, 0x14}


def printed(done):
    """What wire_traffic says it posted."""
    lines = (line.split() for line in done.stdout.splitlines())
    return Counter((opcode, int(length)) for opcode, length in lines if opcode != "ok")


class WireTest(GuestCase):
    def requests(self, *inputs):
        return self.rows(*inputs, "--records", "request", "--strict")

    def events(self, *inputs):
        return self.rows(*inputs, "--records", "event")

    def check_against_traces(self, *traces):
        recorded = self.requests(*traces)
        self.assertEqual(sends(self.requests("run.pcap")), sends(recorded))
        self.assertEqual(len(self.requests("run.pcap", *traces)), len(recorded))

    def check_against_tshark(self):
        """A READ that resumes would be one more start to tshark, so use it where none does."""
        if not shutil.which("tshark"):
            self.skipTest("tshark is not installed")
        text = self.finish(self.spawn(
            "tshark", "-n", "-r", "run.pcap", "--disable-protocol", "rpcordma", "-T", "fields",
            "-E", "occurrence=f", *(f"-e{field}" for field in FIELDS))).stdout
        packets = [(source, *(int(field or "0", 0) for field in fields))
                   for source, *fields in (line.split("\t") for line in text.splitlines())]
        starts = {(source, qpn, psn) for source, opcode, qpn, psn, _ in packets
                  if opcode & 31 in STARTS and qpn != 1}
        self.assertEqual(Counter(int(row["qpn"], 0) for row in self.requests("run.pcap")),
                         Counter(qpn for _, qpn, _ in starts))
        self.assertEqual([(int(row["code"], 0), int(row["psn"])) for row in self.events("run.pcap")
                          if row["event"] in ("NAK", "RNR")],
                         [(syndrome, psn) for *_, psn, syndrome in packets if syndrome >= 0x20])

    def delayed(self, kind, *inputs):
        return {(row["opcode"], row["length"]) for row in self.events(*inputs)
                if row["event"] == kind and row["opcode"]}

    def with_loss(self, script, percent):
        """The capture is on v0: it misses what v1 drops, and also what v0 drops on the way out."""
        self.addCleanup(self.guest, "tc qdisc del dev v0 root; tc qdisc del dev v1 root")
        return self.guest("\n".join([f"tc qdisc add dev {link} root netem loss {percent}%"
                                     for link in ("v0", "v1")] + [script]))

    def test_every_opcode_and_transport(self):
        done = self.guest(captured(scenario("rc", "uc", "ud")))
        self.assertEqual(sends(self.requests("run.pcap")), printed(done))
        self.check_against_traces("run.mlx5t")
        self.check_against_tshark()

    def test_all_interfaces_at_once(self):
        done = self.guest(captured(scenario("rc", "ud"), "-i any"))
        self.assertEqual(sends(self.requests("run.pcap")), printed(done))
        self.assertIn("captured twice", self.mt("stats", "run.pcap").stderr)

    def test_rping(self):
        self.guest(captured(rping(4, 3000)))
        self.check_against_traces("client.mlx5t", "server.mlx5t")
        self.assertEqual(sends(self.requests("run.pcap", "client.mlx5t")),
                         sends(self.requests("run.pcap")))
        self.check_against_tshark()

    def test_datagrams_in_both_directions(self):
        self.guest(captured(pingpong("ibv_ud_pingpong", "-n", 10, "-s", 200, "-e")))
        self.check_against_traces("client.mlx5t", "server.mlx5t")
        for trace in ("client.mlx5t", "server.mlx5t"):
            self.assertEqual(sum(sends(self.requests("run.pcap", trace)).values()), 20)

    def test_receiver_not_ready(self):
        self.guest(captured(scenario("late_receive")))
        self.check_against_traces("run.mlx5t")
        for inputs in (["run.pcap"], ["run.pcap", "run.mlx5t"]):
            self.assertEqual(self.delayed("RNR", *inputs), {("SEND", "333")})
            self.assertRegex(self.mt("explain", *inputs).stdout, "SEND of 333 bytes.*RNR")
        self.check_against_tshark()

    def test_remote_access_error(self):
        self.guest(captured(scenario("wrong_key")))
        self.assertEqual([row["status"] for row in self.requests("run.pcap")],
                         ["SUCCESS", "REM_ACCESS_ERR"])
        self.assertEqual(self.delayed("NAK", "run.pcap", "run.mlx5t"), {("RDMA_WRITE", "444")})

    def test_writes_through_loss(self):
        self.with_loss(captured(perftest("ib_write_bw", "-n", 100, "-s", 3000, "-q", 2, "-t", 8,
                                         "-u", 12)), 3)
        self.assertEqual(sends(self.requests("run.pcap")), {("RDMA_WRITE", 3000): 200})
        self.check_against_traces("client.mlx5t")
        self.assertEqual(self.delayed("NAK", "run.pcap", "client.mlx5t"), {("RDMA_WRITE", "3000")})
        self.check_against_tshark()

    def test_reads_through_loss(self):
        self.with_loss(captured(perftest("ib_read_bw", "-n", 60, "-s", 8000, "-t", 2, "-u", 12)), 3)
        self.assertEqual(sends(self.requests("run.pcap")), {("RDMA_READ", 8000): 60})
        self.check_against_traces("client.mlx5t")
        self.assertEqual(self.delayed("RETRANSMISSION", "run.pcap", "client.mlx5t"),
                         {("RDMA_READ", "8000")})
