"""What the tests of `snapshot` share."""

import subprocess
from collections import defaultdict
from typing import Any

from harness import Case

OUT = "snapshot.mlx5t"


class SnapshotCase(Case):
    def snapshot(self, subject: Any, *options: str, status: int = 0) -> subprocess.CompletedProcess:
        return self.mt("snapshot", subject, "-o", OUT, "--force", *options, status=status)

    def assert_no_ring(self, subject: Any) -> None:
        (self.tmp / OUT).unlink(missing_ok=True)
        self.assertIn("found no send ring or CQ", self.snapshot(subject, status=2).stderr)
        self.assertFalse((self.tmp / OUT).exists())

    def assert_ends_as_witnessed(self, pid: int) -> dict[str, int]:
        """Each QP's WQEs and CQEs are the last that the device saw. Returns how many WQEs."""
        seen, found = defaultdict(list), defaultdict(list)
        for owner, kind, queue, _, raw in map(str.split,
                                              (self.tmp / "witness").read_text().splitlines()):
            if int(owner) == pid and kind in ("send", "cqe"):
                seen[queue if kind == "send" else (raw[-14:-8], raw[-2] in "0d")].append(raw)
        for row in self.rows(OUT, "--records", "wqe", "--columns", "qpn,raw"):
            found[row["qpn"]].append(row["raw"])
        counts = {qpn: len(wqes) for qpn, wqes in found.items()}
        for row in self.rows(OUT, "--columns", "raw"):
            found[row["raw"][-14:-8], row["raw"][-2] in "0d"].append(row["raw"])
        for queue, entries in found.items():
            self.assertEqual(entries, seen[queue][-len(entries):], queue)
        self.assertEqual(set(counts), {queue for queue in seen if isinstance(queue, str)})
        return counts

    def last_sends(self) -> dict[str, list[tuple[int, str]]]:
        """The length of each QP's last sends, and what completion explain sees for them."""
        return {qp["qpn"]: [(send["request"]["length"], send["completion"]) for send in qp["last"]]
                for qp in self.json("explain", OUT)["snapshot"]}
