#include "replay/verbs/numa.h"

#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#define WORD_BITS (8 * sizeof(unsigned long))

int mt_numa_choose(struct mt_device *device, int32_t wanted, struct mt_error *err)
{
	cpu_set_t cpus = { 0 };

	if (wanted >= 0 && !mt_numa_add_cpus(wanted, &cpus))
		return mt_fail(err, ENXIO,
			       "there is no NUMA node %d with CPUs; lscpu lists them for --numa",
			       wanted);
	if (wanted == MT_NUMA_OF_NIC)
		wanted = mt_numa_node_of_device(device->context->device->ibdev_path);
	device->numa_node = wanted >= 0 ? wanted : MT_NUMA_OFF;
	return 0;
}

bool mt_numa_bind_threads(const struct mt_device *devices, uint32_t count)
{
	cpu_set_t near = { 0 }, allowed;

	for (uint32_t i = 0; i < count; i++)
		if (devices[i].numa_node < 0 || !mt_numa_add_cpus(devices[i].numa_node, &near))
			return false;
	if (sched_getaffinity(0, sizeof(allowed), &allowed))
		return false;
	CPU_AND(&near, &near, &allowed);
	return CPU_COUNT(&near) && !sched_setaffinity(0, sizeof(near), &near);
}

bool mt_numa_prefer(void *memory, size_t bytes, int32_t node)
{
	unsigned long nodes[MT_NUMA_NODES_MAX / WORD_BITS] = { 0 };

	nodes[(size_t)node / WORD_BITS] = 1UL << (size_t)node % WORD_BITS;
	/* The kernel reads one bit fewer than it is told. */
	return !syscall(SYS_mbind, memory, bytes, MPOL_PREFERRED, nodes, MT_NUMA_NODES_MAX + 1UL,
			0U);
}
