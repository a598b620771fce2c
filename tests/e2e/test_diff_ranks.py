"""Whom and what diff names, in rings whose times no load can change."""

from typing import Any

from harness import Case
from rings import ring


class DiffOfJobs(Case):
    def diff(self, *options: Any, status: int, common: dict[str, int] = {},
             **changes: int) -> dict[str, str]:
        """The texts of the reasons and the notes, by their codes."""
        sides = ring(self, "base", **common), ring(self, "new", **common, **changes)
        self.result = self.json("diff", *sides, *options, status=status)
        return {told["code"]: told["text"]
                for told in self.result["notes"] + self.result["reasons"]}

    def test_a_slow_link_is_named_with_its_unsignaled_data(self) -> None:
        told = self.diff(status=1, common={"qps": 2}, slow=5)
        self.assertRegex(told["where_nic"],
                         r"on rank 5 \(node0 mlx5_5\), sending to rank 6 \(node0 mlx5_6\), "
                         r"most of it in RDMA_WRITE 500000 B .* from 100 to 75 Gb/s")
        self.assertEqual([(pair["new"]["rank"], pair["slower"])
                          for pair in self.result["ranks"][:2]], [(5, True), (0, False)])
        self.assertEqual((self.result["sizes"][0]["new"]["max_bytes"],
                          self.result["qps"][0]["new"]["rank"]), (500000, 5))
        sizes = self.mt("diff", "base", "new", status=1).stdout.split("By opcode and size")[1]
        data, flag = sizes.split("By QP")[0].split("RDMA_WRITE_IMM 0 B")
        self.assertRegex(data, r"service time, mean +60 us +62.5 us")
        self.assertNotIn("post to NIC", flag)

    def test_a_slower_fabric_is_put_on_no_one_rank(self) -> None:
        self.assertIn("on all 8 ranks, most of it in RDMA_WRITE 500000 B",
                      self.diff(status=1, mbps=80000)["where_nic"])

    def test_the_nic_is_cleared_only_if_no_rank_has_a_slower_one(self) -> None:
        self.assertIn("the NIC takes no longer", self.diff(status=1, work_us=200)["where_posts"])
        told = self.diff(status=1, work_us=200, slow=2)
        self.assertRegex(told["where_posts"], "^Most of the time .* on rank 2 ")
        self.assertNotIn("no longer", str(told))

    def test_regular_stalls_on_one_rank_are_not_noise(self) -> None:
        common = {"steps": 400, "mbps": 1000, "work_us": 500, "simulated": 1}
        told = self.diff(status=1, common=common, stalling=3, stall_every=40, stall_us=20000)
        self.assertRegex(told["blame"], "^Rank 3 .* stalls .* regularly")
        self.assertNotIn("where_nic", told)
        self.mt("diff", "new", "new")
        self.diff(status=0, common=common, stalling=3, stall_every=250, stall_us=120000)

    def test_a_tail_gets_a_note_and_fails_under_percentile(self) -> None:
        common = {"ranks": 2, "steps": 2000, "work_us": 1000}
        told = self.diff(status=0, common=common, tail_every=200, tail_us=360)
        self.assertRegex(told["tail"], r"p99.9 .* unsignaled data .* from 40(.0)? us to 400 us")
        self.assertRegex(self.mt("diff", "base", "new").stdout, r"completion, p99.9 +40 us +400 us")
        self.mt("diff", "base", "new", "--percentile", 99)
        self.mt("diff", "new", "base", "--percentile", 99.9)
        result = self.json("diff", "base", "new", "--percentile", 99.9, status=1)
        self.assertEqual(result["reasons"][0]["code"], "percentile")
        self.assertAlmostEqual(result["percentile"]["change_percent"], 900, delta=4)
        self.assertIn("needs 10000 latencies",
                      self.mt("diff", "base", "new", "--percentile", 99.99, status=3).stdout)
        for bad in (0, 100, "x"):
            self.mt("diff", "base", "new", "--percentile", bad, status=2)
