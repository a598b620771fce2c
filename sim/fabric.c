/*
 * The fabric's file. Every user holds a read lock on it, and whoever finds none starts it afresh.
 */
#include "sim/fabric.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sim/settings.h"
#include "sim/sysfs.h"

/* What follows the prefix changes with the layout. */
#define MAGIC_PREFIX "mlx5trace fabric "
static const char magic[sizeof(sim_fabric->magic)] = MAGIC_PREFIX "3";

/* Each byte of the file can be locked on its own. */
enum {
	LOCK_SETUP,
	LOCK_USERS
};

struct sim_fabric *sim_fabric;
struct sim_node *sim_self;
uint64_t sim_fabric_id;

void sim_shared_mutex_init(pthread_mutex_t *mutex)
{
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(mutex, &attributes);
	pthread_mutexattr_destroy(&attributes);
}

static int lock_byte(int fd, int command, short type, off_t byte)
{
	struct flock lock = { .l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1 };

	return TEMP_FAILURE_RETRY(fcntl(fd, command, &lock));
}

/* Why the file must be left alone, or NULL. */
static const char *objection(int fd, bool in_use)
{
	char found[sizeof(magic)] = "";
	struct stat status;

	if (fstat(fd, &status))
		return strerror(errno);
	if (!S_ISREG(status.st_mode) || status.st_uid != geteuid())
		return "it is not a plain file of your own";
	if (status.st_size && (pread(fd, found, sizeof(found), 0) < 0 ||
			       memcmp(found, MAGIC_PREFIX, strlen(MAGIC_PREFIX)) != 0))
		return "it holds something else";
	if (in_use &&
	    (memcmp(found, magic, sizeof(magic)) != 0 || status.st_size != sizeof(*sim_fabric)))
		return "another version of mlx5trace is using it";
	return NULL;
}

static int start_afresh(int fd)
{
	struct rlimit limit;

	/* Growing a file beyond this limit would end the program with a signal. */
	if (!getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < sizeof(*sim_fabric)) {
		errno = EFBIG;
		return -1;
	}
	if (fchmod(fd, 0600) || ftruncate(fd, 0) || pwrite(fd, magic, sizeof(magic), 0) < 0)
		return -1;
	return ftruncate(fd, sizeof(*sim_fabric));
}

static const char *map_file(int fd)
{
	struct sim_fabric *fabric;
	const char *why;
	bool in_use;

	if (lock_byte(fd, F_OFD_SETLKW, F_WRLCK, LOCK_SETUP))
		return strerror(errno);
	in_use = lock_byte(fd, F_OFD_SETLK, F_WRLCK, LOCK_USERS) != 0;
	why = objection(fd, in_use);
	if (why)
		return why;
	if ((!in_use && start_afresh(fd)) || lock_byte(fd, F_OFD_SETLK, F_RDLCK, LOCK_USERS))
		return errno == EFBIG ? "it is a sparse file larger than 'ulimit -f' allows" :
					strerror(errno);
	fabric = mmap(NULL, sizeof(*fabric), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (fabric == MAP_FAILED)
		return strerror(errno);
	if (!in_use)
		sim_shared_mutex_init(&fabric->join_lock);
	lock_byte(fd, F_OFD_SETLK, F_UNLCK, LOCK_SETUP);
	sim_fabric = fabric;
	return NULL;
}

int sim_fabric_attach(void)
{
	const char *place = sim_settings.fabric_path ? sim_settings.fabric_path : sim_home();
	char path[PATH_MAX + 16];
	struct stat status;
	const char *why;
	int fd;

	if (sim_fabric)
		return 0;
	if (!place)
		return -EACCES;
	snprintf(path, sizeof(path), "%s%s", place,
		 !stat(place, &status) && S_ISDIR(status.st_mode) ? "/fabric" : "");
	/* The descriptor stays open for the life of the process: it carries the lock. */
	fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (fd >= 0 && fd <= STDERR_FILENO) {
		/* In place of a closed standard stream, it would get the program's output. */
		const int low = fd;

		fd = fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
		close(low);
	}
	why = fd < 0 ? strerror(errno) : map_file(fd);
	if (!why) {
		fstat(fd, &status);
		sim_fabric_id = (uint64_t)status.st_dev << 40 ^ status.st_ino;
		return 0;
	}
	sim_log("cannot use %s as the fabric: %s. Name another file with MLX5TRACE_SIM_FABRIC",
		path, why);
	if (fd >= 0)
		close(fd);
	return -EIO;
}
