"""Programs other than UCX that drive their queues themselves."""

from harness import PROGRAMS
from recording import TRACE, RecordCase, preloading

DIRECT = PROGRAMS / "record_direct"
MESSAGES = 1000
# The software device has no Ethernet queues. This takes any umem and any DEVX object.
FIRMWARE = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <endian.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
int ioctl(int fd, unsigned long request, struct ib_uverbs_ioctl_hdr *header)
{
    static unsigned handle = 5000, number = 0x1200;
    if (request != RDMA_VERBS_IOCTL || (header->object_id != MLX5_IB_OBJECT_DEVX_OBJ &&
                                        header->object_id != MLX5_IB_OBJECT_DEVX_UMEM))
        return ((__typeof__(ioctl) *)dlsym(RTLD_NEXT, "ioctl"))(fd, request, header);
    if (header->method_id != MLX5_IB_METHOD_DEVX_OBJ_CREATE)
        return 0;
    handle++;
    for (struct ib_uverbs_attr *at = header->attrs; at < header->attrs + header->num_attrs; at++)
        if (at->attr_id == MLX5_IB_ATTR_DEVX_OBJ_CREATE_HANDLE)
            at->data = handle;
        else if (at->attr_id == MLX5_IB_ATTR_DEVX_UMEM_REG_OUT_ID)
            *(unsigned *)at->data = handle;
        else if (at->attr_id == MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_OUT &&
                 header->object_id == MLX5_IB_OBJECT_DEVX_OBJ)
            ((unsigned *)at->data)[2] = htobe32(number++);
    return 0;
}
"""


class LastEntries(RecordCase):
    def assert_last_entries(self, case: str) -> None:
        done = self.record(DIRECT, case)
        sends, receives, cqes = map(int, done.stdout.split()[:3])
        self.assertIn("at most its last entries are recorded", done.stderr)
        self.assertEqual([int(row["length"]) - 100 for row in self.wqes()],
                         list(range(MESSAGES - sends, MESSAGES)))
        self.assertEqual([int(row["wqe_index"]) for row in self.wqes("recv")],
                         list(range(MESSAGES - receives, MESSAGES)))
        polled = self.rows(TRACE, "--columns", "qpn,wqe_counter,first_seen")
        for qpn in {row["qpn"] for row in polled}:
            self.assertEqual([int(row["wqe_counter"]) for row in polled if row["qpn"] == qpn],
                             list(range(MESSAGES - cqes, MESSAGES)))
            loss, = (loss for loss in self.kinds("loss") if loss["number"] == qpn)
            first = min(int(row["host_ns"]) for row in self.rows(TRACE, "--qpn", qpn))
            self.assertLessEqual(loss["host_ns"], first)
        self.assertEqual((len(polled), {row["first_seen"] for row in polled}), (2 * cqes, {"1"}))
        requests = self.rows(TRACE, "-r", "request", "-c", "outcome,latency_ns")
        self.assertNotIn("outstanding", {row["outcome"] for row in requests})
        self.assertEqual({row["latency_ns"] for row in requests}, {""})
        self.assertEqual(self.json("audit", TRACE)["faults"], 0)
        stats = self.mt("stats", TRACE).stdout
        self.assertIn("Incomplete", stats)
        self.assertNotRegex(stats, "queue depth|gap between posts|completion to poll")

    def test_when_the_queues_are_destroyed(self) -> None:
        self.assert_last_entries("destroyed")

    def test_when_the_process_exits(self) -> None:
        self.assert_last_entries("exits")

    def on_firmware(self, case: str, status: int = 0) -> str:
        firmware = self.build(FIRMWARE, "-shared", "-fPIC", "-ldl")
        return self.record(DIRECT, case, status=status, env=preloading(firmware)).stderr

    def test_ethernet_queues_that_are_made_through_devx(self) -> None:
        self.on_firmware("ethernet")
        self.assertEqual([(qp["number"], qp["event"], qp["max_send_wr"], qp["max_recv_wr"])
                          for qp in self.kinds("qp")],
                         [("0x1200", "create", 8, 0), ("0x1201", "create", 0, 8),
                          ("0x1200", "destroy", 8, 0), ("0x1201", "destroy", 0, 8)])
        self.assertEqual([int(row["wqe_index"]) for row in self.wqes()], list(range(12, 20)))
        self.assertEqual([int(row["length"]) for row in self.wqes("recv")], list(range(2000, 2005)))
        self.assertEqual([loss["number"] for loss in self.kinds("loss")], ["0x1200", "0x1201"])

    def test_rings_outside_host_memory_are_never_read(self) -> None:
        self.assertIn("not in host memory", self.on_firmware("unreadable", status=2))
        self.assertEqual(len(self.kinds("qp")), 3)
        self.assertEqual([loss["number"] for loss in self.kinds("loss")], ["0x1200", "0x1201"])
        self.assertEqual(self.wqes(), [])
