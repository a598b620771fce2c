/* Keeps a replay's threads and buffers on a NUMA node. */
#ifndef MT_REPLAY_VERBS_NUMA_H
#define MT_REPLAY_VERBS_NUMA_H

#include "replay/verbs/device.h"

/* Sets numa_node of an open device, for a node, MT_NUMA_OF_NIC or MT_NUMA_OFF. */
int mt_numa_choose(struct mt_device *device, int32_t wanted, struct mt_error *err);
/*
 * Narrows the CPUs of this thread, and of those that it starts, to the devices' nodes. It returns
 * false and changes nothing if a device has no node, or none of those CPUs is allowed.
 */
bool mt_numa_bind_threads(const struct mt_device *devices, uint32_t count);
/* For pages that have not been touched. Other nodes serve if that one is full. */
bool mt_numa_prefer(void *memory, size_t bytes, int32_t node);

#endif
