#include "sim/witness.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sim/port.h"
#include "sim/settings.h"

static int witness_fd = -1;

int sim_witness_open(void)
{
	const char *path = sim_settings.witness_path;

	if (!path || witness_fd >= 0)
		return 0;
	witness_fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	if (witness_fd >= 0)
		return 0;
	sim_log("MLX5TRACE_SIM_WITNESS: cannot write %s: %s", path, strerror(errno));
	return -EIO;
}

static void write_line(const char *line, size_t length)
{
	/*
	 * One appending write a line, so processes share the file and a killed one loses nothing.
	 */
	if (syscall(SYS_write, witness_fd, line, length) == (long)length)
		return;
	sim_log("MLX5TRACE_SIM_WITNESS: a write failed, so the log is incomplete");
	witness_fd = -1;
}

void sim_witness(const struct sim_node *node, const char *kind, uint32_t queue, uint32_t index,
		 const void *entry, size_t bytes)
{
	static const char digits[] = "0123456789abcdef";
	static char line[2 * SIM_MAX_SEND_WQE_BYTES + 64];
	const uint8_t *from = entry;
	size_t length;

	if (witness_fd < 0)
		return;
	length = (size_t)snprintf(line, sizeof(line), "%d %s 0x%x %u ", node->pid, kind, queue,
				  index);
	for (size_t i = 0; i < bytes; i++) {
		line[length++] = digits[from[i] >> 4];
		line[length++] = digits[from[i] & 0xf];
	}
	line[length++] = '\n';
	write_line(line, length);
}
