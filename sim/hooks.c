/* The C library's functions through which libibverbs and libmlx5 would reach the kernel. */

/* Both would rename or redefine the functions that this file has to define as they are. */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sim/cm_file.h"
#include "sim/descriptors.h"
#include "sim/device.h"
#include "sim/engine.h"
#include "sim/port.h"
#include "sim/registers.h"
#include "sim/sysfs.h"

#define EXPORT __attribute__((visibility("default")))

/* What fortified programs, and those built before glibc 2.33, call. */
int __open_2(const char *path, int flags);
int __open64_2(const char *path, int flags);
int __xstat(int version, const char *path, struct stat *status);
int __xstat64(int version, const char *path, struct stat64 *status);
int __fxstat(int version, int fd, struct stat *status);

/* clang-format off */
#define HOOKS(X) \
	X(open) X(open64) X(__open_2) X(__open64_2) X(stat) X(stat64) X(__xstat) X(__xstat64) \
	X(fstat) X(__fxstat) \
	X(access) X(socket) X(write) X(ioctl) X(close) X(pthread_spin_unlock)
#define HOOK_ID(name) NEXT_##name,
#define HOOK_NAME(name) #name,
enum hook { HOOKS(HOOK_ID) HOOK_COUNT };
/* clang-format on */

static void *next_function(enum hook hook)
{
	static const char *const names[] = { HOOKS(HOOK_NAME) };
	static void *_Atomic functions[HOOK_COUNT];
	void *function = atomic_load_explicit(&functions[hook], memory_order_relaxed);

	/* Another library's constructor may call a hook before ours has run. */
	if (!function) {
		function = dlsym(RTLD_NEXT, names[hook]);
		atomic_store_explicit(&functions[hook], function, memory_order_relaxed);
	}
	return function;
}

#define NEXT(name) ((__typeof__(&(name)))next_function(NEXT_##name))

__attribute__((constructor)) static void start(void)
{
	int saved_errno = errno;

	/* Now, because a signal handler may call a hook and dlsym is not safe there. */
	for (enum hook hook = 0; hook < HOOK_COUNT; hook++)
		next_function(hook);
	dlerror();
	sim_sysfs_publish();
	errno = saved_errno;
}

static long with_errno(long ret)
{
	if (ret >= 0)
		return ret;
	errno = (int)-ret;
	return -1;
}

/* The volatile keeps the test for NULL, which the C library's declarations would let go. */
static bool is_device(const char *volatile path)
{
	return path && (!strcmp(path, SIM_DEVICE_FILE) || !strcmp(path, SIM_CM_FILE));
}

static int open_device(const char *path)
{
	return (int)with_errno(strcmp(path, SIM_CM_FILE) ? sim_device_open() : sim_cm_file_open());
}

static const char *stand_in(const char *path)
{
	return is_device(path) ? "/dev/null" : path;
}

static int open_with(int (*next)(const char *, int, ...), const char *path, int flags, va_list args)
{
	bool has_mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;

	if (is_device(path))
		return open_device(path);
	if (!has_mode && sim_sysfs_is_ours(path))
		return sim_sysfs_open(path, flags);
	return next(path, flags, has_mode ? va_arg(args, mode_t) : 0);
}

EXPORT int open(const char *path, int flags, ...)
{
	va_list args;
	int fd;

	va_start(args, flags);
	fd = open_with(NEXT(open), path, flags, args);
	va_end(args);
	return fd;
}

EXPORT int open64(const char *path, int flags, ...)
{
	va_list args;
	int fd;

	va_start(args, flags);
	fd = open_with(NEXT(open64), path, flags, args);
	va_end(args);
	return fd;
}

static int open_checked(int (*next)(const char *, int), const char *path, int flags)
{
	if (is_device(path))
		return open_device(path);
	return sim_sysfs_is_ours(path) ? sim_sysfs_open(path, flags) : next(path, flags);
}

EXPORT int __open_2(const char *path, int flags)
{
	return open_checked(NEXT(__open_2), path, flags);
}

EXPORT int __open64_2(const char *path, int flags)
{
	return open_checked(NEXT(__open64_2), path, flags);
}

/* A C library has either stat or __xstat to pass a call on to, and both end in this system call. */
static int stat_directly(const char *path, void *status)
{
	return (int)syscall(SYS_newfstatat, AT_FDCWD, stand_in(path), status, 0);
}

EXPORT int stat(const char *path, struct stat *status)
{
	return NEXT(stat) ? NEXT(stat)(stand_in(path), status) : stat_directly(path, status);
}

EXPORT int stat64(const char *path, struct stat64 *status)
{
	return NEXT(stat64) ? NEXT(stat64)(stand_in(path), status) : stat_directly(path, status);
}

EXPORT int __xstat(int version, const char *path, struct stat *status)
{
	return NEXT(__xstat) ? NEXT(__xstat)(version, stand_in(path), status) :
			       stat_directly(path, status);
}

EXPORT int __xstat64(int version, const char *path, struct stat64 *status)
{
	return NEXT(__xstat64) ? NEXT(__xstat64)(version, stand_in(path), status) :
				 stat_directly(path, status);
}

/* librdmacm, and libibverbs when it imports a context, check that they have a character device. */
static int as_device(int ret, int fd, struct stat *status)
{
	if (ret || (sim_descriptor_kind(fd) != SIM_FD_CM && !sim_registers_is_file(status)))
		return ret;
	return stat_directly(SIM_DEVICE_FILE, status);
}

EXPORT int fstat(int fd, struct stat *status)
{
	int ret = NEXT(fstat) ? NEXT(fstat)(fd, status) : (int)syscall(SYS_fstat, fd, status);

	return as_device(ret, fd, status);
}

EXPORT int __fxstat(int version, int fd, struct stat *status)
{
	int ret = NEXT(__fxstat) ? NEXT(__fxstat)(version, fd, status) :
				   (int)syscall(SYS_fstat, fd, status);

	return as_device(ret, fd, status);
}

EXPORT int access(const char *path, int mode)
{
	return NEXT(access)(stand_in(path), mode);
}

/* Where the kernel answers on netlink, even with no device, libibverbs never looks at sysfs. */
EXPORT int socket(int domain, int type, int protocol)
{
	if (domain != AF_NETLINK || protocol != NETLINK_RDMA)
		return NEXT(socket)(domain, type, protocol);
	/* This is a search for devices, so it is the time to say why none will be found. */
	sim_home();
	return (int)with_errno(-EPROTONOSUPPORT);
}

EXPORT ssize_t write(int fd, const void *data, size_t bytes)
{
	enum sim_descriptor kind = sim_descriptor_kind(fd);

	if (kind == SIM_FD_DEVICE)
		return with_errno(sim_device_write(fd, data, bytes));
	if (kind == SIM_FD_CM)
		return with_errno(sim_cm_file_write(fd, data, bytes));
	return NEXT(write)(fd, data, bytes);
}

EXPORT int ioctl(int fd, unsigned long request, ...)
{
	void *argument;
	va_list args;

	va_start(args, request);
	argument = va_arg(args, void *);
	va_end(args);
	if (sim_descriptor_kind(fd) == SIM_FD_DEVICE ||
	    (request == RDMA_VERBS_IOCTL && sim_device_adopt(fd)))
		return (int)with_errno(sim_device_ioctl(fd, request, argument));
	return NEXT(ioctl)(fd, request, argument);
}

EXPORT int close(int fd)
{
	enum sim_descriptor kind = sim_descriptor_kind(fd);

	if (kind == SIM_FD_CM)
		sim_cm_file_closing(fd);
	else if (kind != SIM_FD_OTHER)
		sim_device_closing(fd);
	return NEXT(close)(fd);
}

EXPORT int pthread_spin_unlock(pthread_spinlock_t *lock)
{
	int ret = NEXT(pthread_spin_unlock)(lock);

	sim_engine_poke(__builtin_return_address(0), lock);
	return ret;
}
