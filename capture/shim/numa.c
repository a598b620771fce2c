#include "capture/shim/numa.h"

#include <linux/mempolicy.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#include "base/numa.h"
#include "capture/shim/emit.h"

#define BUFFER_NODES 64

static void tell_node(const char *name, int32_t node)
{
	char text[16];

	snprintf(text, sizeof(text), "%d", node);
	shim_emit_info(0, MT_INFO_SETTING, name, text);
}

static bool has_allowed_cpu(int32_t node, const cpu_set_t *allowed)
{
	cpu_set_t cpus = { 0 };

	mt_numa_add_cpus(node, &cpus);
	CPU_AND(&cpus, &cpus, allowed);
	return CPU_COUNT(&cpus);
}

void shim_numa_tell_thread(const char *sysfs)
{
	const int32_t own = mt_numa_node_of_device(sysfs);
	cpu_set_t nodes = { 0 }, allowed;
	char list[128];

	if (own >= 0)
		tell_node("numa_nic", own);
	if (sched_getaffinity(0, sizeof(allowed), &allowed))
		return;
	mt_read_small(list, sizeof(list), MT_NODES_FOLDER "/has_cpu");
	mt_add_number_list(list, &nodes);
	for (int32_t node = 0; node < MT_NUMA_NODES_MAX; node++)
		if (CPU_ISSET(node, &nodes) && has_allowed_cpu(node, &allowed))
			tell_node("numa_threads", node);
}

void shim_numa_tell_buffer(uint64_t address)
{
	static _Atomic uint64_t told;
	int node = -1;

	if (syscall(SYS_get_mempolicy, &node, NULL, 0UL, address, MPOL_F_NODE | MPOL_F_ADDR) ||
	    node < 0 || node >= BUFFER_NODES)
		return;
	if (!(atomic_fetch_or(&told, UINT64_C(1) << node) >> node & 1))
		tell_node("numa_buffers", node);
}
