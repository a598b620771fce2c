"""What must hold for a recording of any program on the software device."""

from collections import Counter
from typing import Any

from apps import AppCase
from recording import recorder

RUN = "run"
# The start of an SRQ WQE is its link, where UCX keeps state of its own. In hex digits.
LINK = 32


def record_as(name: str) -> list[Any]:
    return recorder("--keep-payload", "--lossless", output=f"{RUN}/{name}.mlx5t")


class RecordedCase(AppCase):
    current_ucx = False
    # How many CQEs a verbs program may leave in a CQ. A sweep leaves none.
    unpolled = 0

    def setUp(self) -> None:
        super().setUp()
        if self.current_ucx:
            self.use_current_ucx()
        self.env["MLX5TRACE_SIM_WITNESS"] = str(self.tmp / "witness")
        (self.tmp / RUN).mkdir()

    def witnessed(self, *kinds: str) -> list[list[str]]:
        """Queue, index and bytes of each such entry that the device read or wrote."""
        lines = (line.split() for line in (self.tmp / "witness").read_text().splitlines())
        return [line[2:] for line in lines if line[1] in kinds]

    def kinds(self, kind: str) -> list[dict[str, Any]]:
        return [item for item in self.objects(RUN) if item["kind"] == kind]

    def requests(self, columns: str) -> list[dict[str, str]]:
        return self.rows(RUN, "--records", "request", "--columns", columns)

    def assert_begins(self, longer: list[tuple], shorter: list[tuple], spare: int) -> None:
        """Queue by queue, the second is the first without at most its last few entries."""
        for queue in {entry[0] for entry in longer + shorter}:
            whole = [entry for entry in longer if entry[0] == queue]
            start = [entry for entry in shorter if entry[0] == queue]
            self.assertTrue(whole[:len(start)] == start, f"queue {queue} differs")
            self.assertLessEqual(len(whole) - len(start), spare, f"queue {queue}")

    def assert_witnessed(self) -> None:
        """A program may end a QP before the device has read its last acknowledgements."""
        wqes = self.rows(RUN, "--records", "wqe", "--strict", "--columns",
                         "queue,qpn,srqn,wqe_index,raw")
        self.assert_begins([(row["qpn"], row["raw"]) for row in wqes if row["queue"] == "send"],
                           [(qpn, raw) for qpn, _, raw in self.witnessed("send")], 8)
        cqes = self.rows(RUN, "--columns", "cqn,raw")
        self.assert_begins([(cqn, raw) for cqn, _, raw in self.witnessed("cqe")],
                           [(row["cqn"], row["raw"]) for row in cqes], self.unpolled)
        posted = Counter((row["srqn"] or row["qpn"], row["wqe_index"],
                          row["raw"][LINK if row["srqn"] else 0:][:32])
                         for row in wqes if row["queue"] == "recv")
        used = Counter((queue, index, raw[start:start + 32])
                       for kind, start in (("recv", 0), ("srq", LINK))
                       for queue, index, raw in self.witnessed(kind))
        self.assertEqual(used - posted, Counter())

    def assert_sound(self) -> None:
        self.assertEqual(self.kinds("loss"), [])
        self.assert_witnessed()
        self.assertNotIn("lost", {row["outcome"] for row in self.requests("outcome")})
        self.assertEqual(self.json("audit", RUN)["faults"], 0)
        self.mt("explain", RUN)
        self.mt("replay", "--sim", "--mode", "asap", RUN, "-o", "again.mlx5t",
                env={"MLX5TRACE_SIM_WITNESS": "/dev/null"})
        self.mt("diff", "--shape", RUN, "again.mlx5t")
