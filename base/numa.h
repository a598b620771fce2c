/* What sysfs says of NUMA nodes, with no allocation. */
#ifndef MT_BASE_NUMA_H
#define MT_BASE_NUMA_H

#include <sched.h>
#include <stdlib.h>

#include "base/small_file.h"

#define MT_NUMA_NODES_MAX 1024
#define MT_NODES_FOLDER "/sys/devices/system/node"

/* Adds the numbers of a list such as "0-15,32-47". */
static inline void mt_add_number_list(const char *list, cpu_set_t *set)
{
	char *at = (char *)list;

	while (*at >= '0' && *at <= '9') {
		const unsigned long first = strtoul(at, &at, 10);
		const unsigned long last = *at == '-' ? strtoul(at + 1, &at, 10) : first;

		for (unsigned long number = first; number <= last && number < CPU_SETSIZE; number++)
			CPU_SET(number, set);
		at += *at == ',';
	}
}

/* False if there is no such node, or it has no CPUs. */
static inline bool mt_numa_add_cpus(int32_t node, cpu_set_t *cpus)
{
	char list[2048];

	if (!mt_read_small(list, sizeof(list), MT_NODES_FOLDER "/node%d/cpulist", node))
		return false;
	mt_add_number_list(list, cpus);
	return true;
}

/* folder is an RDMA device's. Gives -1 if it has no node. */
static inline int32_t mt_numa_node_of_device(const char *folder)
{
	char text[16];
	const long node = mt_read_small(text, sizeof(text), "%s/device/numa_node", folder) ?
				  strtol(text, NULL, 10) :
				  -1;

	return node >= 0 && node < MT_NUMA_NODES_MAX ? (int32_t)node : -1;
}

#endif
