/* The RDMA device and port that a replay runs on. */
#ifndef MT_REPLAY_VERBS_DEVICE_H
#define MT_REPLAY_VERBS_DEVICE_H

#include <infiniband/verbs.h>

#include "base/numa.h"
#include "replay/script/layout.h"

#define MT_NUMA_OFF (-1)
#define MT_NUMA_OF_NIC (-2)

struct mt_device_options {
	const char *name; /* NULL for the first that has an active port */
	uint32_t port; /* 0 for the first that is active */
	uint32_t gid_index; /* MT_NONE to choose */
	struct mt_override pkey_index;
};

/* What a peer needs to know of a port. It crosses the peer protocol as it is. */
struct mt_port_address {
	uint8_t gid[16];
	uint32_t lid;
	uint32_t mtu_bytes;
	uint32_t ethernet, global; /* each 0 or 1 */
	uint32_t reads, served_reads; /* at once, on one QP */
};

struct mt_device {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_device_attr attr;
	struct mt_port_address address;
	struct mt_limits limits;
	char name[IBV_SYSFS_NAME_MAX];
	struct mt_override pkey_index;
	int32_t numa_node; /* of its buffers and threads, or MT_NUMA_OFF */
	uint16_t pkey_count;
	uint8_t port, gid_index;
	bool simulated;
};

/* Fails with -ENODEV if there is none at all. Closing one that is all zero does nothing. */
int mt_device_open(const struct mt_device_options *options, struct mt_device *device,
		   struct mt_error *err);
void mt_device_close(struct mt_device *device);

/* The index of that partition, as a full member if the port is one; or MT_NONE. */
uint32_t mt_device_find_pkey(const struct mt_device *device, uint16_t pkey);
struct ibv_ah_attr mt_device_path_to(const struct mt_device *device,
				     const struct mt_port_address *remote);

#endif
