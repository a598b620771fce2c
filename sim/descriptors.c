#include "sim/descriptors.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdint.h>
#include <unistd.h>

/* Linux's default ceiling. Pages of the table that are never written cost nothing. */
enum {
	DESCRIPTORS = 1 << 20
};

/* The kind, and above it the process that it holds for: a child of fork or vfork has no device. */
static _Atomic uint32_t marks[DESCRIPTORS];

enum sim_descriptor sim_descriptor_kind(int fd)
{
	uint32_t mark = fd >= 0 && fd < DESCRIPTORS ? atomic_load(&marks[fd]) : 0;

	return mark && mark >> 2 == (uint32_t)getpid() ? mark & 3 : SIM_FD_OTHER;
}

int sim_descriptor_mark(int fd, enum sim_descriptor kind)
{
	if (fd < 0 || fd >= DESCRIPTORS)
		return -EMFILE;
	atomic_store(&marks[fd], kind == SIM_FD_OTHER ? 0 : (uint32_t)getpid() << 2 | kind);
	return 0;
}
