#include "sim/registers.h"

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

static char *pages;
static int pages_fd = -1;
static struct stat file;

static size_t offset_of(unsigned int command)
{
	return (size_t)command * SIM_PAGES_PER_COMMAND * (size_t)sysconf(_SC_PAGESIZE);
}

static int map_file(int fd)
{
	size_t bytes = offset_of(MLX5_IB_MMAP_CLOCK_INFO) + (size_t)sysconf(_SC_PAGESIZE);
	struct rlimit limit;
	void *mapped;

	/* Growing a file beyond this limit would end the program with a signal. */
	if (!getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur <= bytes)
		return -EFBIG;
	/* At the end of a file that cannot grow, write() fails. */
	if (ftruncate(fd, (off_t)bytes) || lseek(fd, 0, SEEK_END) < 0 ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK) || fstat(fd, &file))
		return -errno;
	mapped = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (mapped == MAP_FAILED)
		return -errno;
	pages = mapped;
	pages_fd = fd;
	return 0;
}

int sim_registers_create(void)
{
	int ret;
	int fd;

	if (pages)
		return 0;
	fd = memfd_create("mlx5trace-sim-registers", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd < 0)
		return -errno;
	ret = map_file(fd);
	if (ret)
		close(fd);
	return ret;
}

void *sim_registers_page(enum mlx5_ib_mmap_cmd command)
{
	return pages ? pages + offset_of(command) : NULL;
}

int sim_registers_attach(int fd, off_t *position)
{
	static off_t attached;
	char path[32];
	int ret = 0;
	int own;

	snprintf(path, sizeof(path), "/proc/self/fd/%d", pages_fd);
	own = open(path, O_RDWR | O_CLOEXEC);
	/* Without /proc, contexts share one position and cannot be imported. */
	*position = own < 0 ? -1 : lseek(own, ++attached, SEEK_END);
	if (dup3(*position < 0 ? pages_fd : own, fd, O_CLOEXEC) < 0)
		ret = -errno;
	if (own >= 0)
		close(own);
	return ret;
}

bool sim_registers_is_file(const struct stat *status)
{
	return pages && status->st_ino == file.st_ino && status->st_dev == file.st_dev;
}

void sim_registers_forget(void)
{
	if (pages)
		close(pages_fd);
	pages = NULL;
}
