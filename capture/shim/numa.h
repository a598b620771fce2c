/* Settings that say on which NUMA nodes a program's NICs, threads and buffers are. */
#ifndef MT_CAPTURE_SHIM_NUMA_H
#define MT_CAPTURE_SHIM_NUMA_H

#include <stdint.h>

/* The device's node, and those that the calling thread may run on. sysfs is the device's folder. */
void shim_numa_tell_thread(const char *sysfs);
/* The node of a page that is pinned, unless it has been told before. */
void shim_numa_tell_buffer(uint64_t address);

#endif
