#include "replay/verbs/numa.h"

#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/small_file.h"

#define WORD_BITS (8 * sizeof(unsigned long))

/* The list is as "0-15,32-47". False if there is no such node. */
static bool add_cpus(int32_t node, cpu_set_t *cpus)
{
	char list[4096];
	char *at = list;

	if (!mt_read_small(list, sizeof(list), "/sys/devices/system/node/node%d/cpulist", node))
		return false;
	while (*at >= '0' && *at <= '9') {
		const unsigned long first = strtoul(at, &at, 10);
		const unsigned long last = *at == '-' ? strtoul(at + 1, &at, 10) : first;

		for (unsigned long cpu = first; cpu <= last && cpu < CPU_SETSIZE; cpu++)
			CPU_SET(cpu, cpus);
		at += *at == ',';
	}
	return true;
}

int mt_numa_choose(struct mt_device *device, int32_t wanted, struct mt_error *err)
{
	cpu_set_t cpus = { 0 };
	char text[16];

	device->numa_node = wanted >= 0 ? wanted : MT_NUMA_OFF;
	if (wanted >= 0 && !add_cpus(wanted, &cpus))
		return mt_fail(err, ENXIO,
			       "there is no NUMA node %d with CPUs; lscpu lists them for --numa",
			       wanted);
	if (wanted == MT_NUMA_OF_NIC && mt_read_small(text, sizeof(text), "%s/device/numa_node",
						      device->context->device->ibdev_path)) {
		const long node = strtol(text, NULL, 10);

		device->numa_node =
			node >= 0 && node < MT_NUMA_NODES_MAX ? (int32_t)node : MT_NUMA_OFF;
	}
	return 0;
}

bool mt_numa_bind_threads(const struct mt_device *devices, uint32_t count)
{
	cpu_set_t near = { 0 }, allowed;

	for (uint32_t i = 0; i < count; i++)
		if (devices[i].numa_node < 0 || !add_cpus(devices[i].numa_node, &near))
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
