/*
 * The functions of libc that the shim stands in for. Every way to make a queue ends in a command
 * to the kernel, however the program found the verbs library, so nothing of that is interposed.
 */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS
#undef _TIME_BITS

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "capture/shim/change.h"
#include "capture/shim/debug_log.h"
#include "capture/shim/session.h"

int __open_2(const char *path, int flags);
int __open64_2(const char *path, int flags);
ssize_t __read_chk(int fd, void *bytes, size_t size, size_t room);

/* clang-format off */
#define HOOKS(X) \
	X(open) X(open64) X(__open_2) X(__open64_2) X(close) X(read) X(__read_chk) X(write) \
	X(ioctl) X(fopen) X(fopen64)
/* clang-format on */

#define DECLARE_NEXT(name) static _Atomic(void *) next_##name;
HOOKS(DECLARE_NEXT)

static void *find_next(_Atomic(void *) *next, const char *name)
{
	void *function = atomic_load_explicit(next, memory_order_relaxed);

	if (mt_unlikely(!function)) {
		function = dlsym(RTLD_NEXT, name);
		atomic_store_explicit(next, function, memory_order_relaxed);
	}
	return function;
}

#define NEXT(name) ((__typeof__(name) *)find_next(&next_##name, #name))

/* dlsym() must not be left for a signal handler's write(). */
__attribute__((constructor)) static void find_all_next(void)
{
#define FIND_NEXT(name) find_next(&next_##name, #name);
	HOOKS(FIND_NEXT)
}

/* Our own work inside a call: it leaves errno alone, and cannot be cancelled with a lock held. */
struct visit {
	int saved_errno;
	int cancel_state;
};

static struct visit visit_begin(void)
{
	struct visit visit = { .saved_errno = errno };

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &visit.cancel_state);
	return visit;
}

static void visit_end(struct visit visit)
{
	pthread_setcancelstate(visit.cancel_state, NULL);
	errno = visit.saved_errno;
}

static int opened(int fd, const char *path)
{
	if (fd >= 0 && strncmp(path, "/dev/infiniband/", 16) == 0) {
		const struct visit visit = visit_begin();

		shim_session_open_device(fd, path);
		visit_end(visit);
	}
	return fd;
}

static mode_t mode_of(int flags, va_list args)
{
	return flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(args, mode_t) : 0;
}

#define DEFINE_OPEN(name, checked) \
	SHIM_EXPORT int name(const char *path, int flags, ...) \
	{ \
		va_list args; \
\
		va_start(args, flags); \
		const mode_t mode = mode_of(flags, args); \
		va_end(args); \
		return opened(NEXT(name)(path, flags, mode), path); \
	} \
	SHIM_EXPORT int checked(const char *path, int flags) \
	{ \
		return opened(NEXT(checked)(path, flags), path); \
	}

DEFINE_OPEN(open, __open_2)
DEFINE_OPEN(open64, __open64_2)

SHIM_EXPORT int close(int fd)
{
	struct shim_context *context = shim_context_of_fd(fd);

	if (context && shim_is_owner()) {
		const struct visit visit = visit_begin();

		shim_context_close(context);
		visit_end(visit);
	}
	return NEXT(close)(fd);
}

static ssize_t was_read(int fd, const void *bytes, ssize_t size)
{
	struct shim_context *context;

	if (size == sizeof(struct ib_uverbs_async_event_desc) &&
	    (context = shim_context_of_async_fd(fd))) {
		const struct visit visit = visit_begin();

		shim_async_event(context, bytes);
		visit_end(visit);
	}
	return size;
}

SHIM_EXPORT ssize_t read(int fd, void *bytes, size_t size)
{
	return was_read(fd, bytes, NEXT(read)(fd, bytes, size));
}

SHIM_EXPORT ssize_t __read_chk(int fd, void *bytes, size_t size, size_t room)
{
	return was_read(fd, bytes, NEXT(__read_chk)(fd, bytes, size, room));
}

/* Out of line, so that an ordinary write() needs no more stack than it would without us. */
SHIM_COLD static ssize_t write_command(struct shim_context *context, int fd, const void *bytes,
				       size_t size)
{
	struct shim_change change = { .context = context };

	if (!shim_command_from_write(&change.command, bytes, size, false))
		return NEXT(write)(fd, bytes, size);

	struct visit visit = visit_begin();

	shim_change_begin(&change);
	errno = visit.saved_errno;

	const ssize_t ret = NEXT(write)(fd, bytes, size);

	visit.saved_errno = errno;
	shim_change_end(&change,
			ret == (ssize_t)size &&
				shim_command_from_write(&change.command, bytes, size, true));
	visit_end(visit);
	return ret;
}

SHIM_EXPORT ssize_t write(int fd, const void *bytes, size_t size)
{
	struct shim_context *context = shim_context_of_fd(fd);

	if (context && shim_is_owner())
		return write_command(context, fd, bytes, size);
	return NEXT(write)(fd, bytes, size);
}

/* For a descriptor that was inherited, duplicated, or opened through /dev/char. */
static struct shim_context *context_of_unknown_fd(int fd)
{
	char link[32], path[256] = "";

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	return readlink(link, path, sizeof(path) - 1) > 0 ? shim_session_open_device(fd, path) :
							    NULL;
}

SHIM_COLD static int ioctl_command(int fd, struct ib_uverbs_ioctl_hdr *header)
{
	struct visit visit = visit_begin();
	struct shim_change change = { .context = shim_context_of_fd(fd) };

	if (!change.context)
		change.context = context_of_unknown_fd(fd);

	const bool recorded =
		change.context && shim_command_from_ioctl(&change.command, header, false);

	if (recorded) {
		if (header->driver_id == RDMA_DRIVER_MLX5)
			change.context->is_mlx5 = true;
		shim_change_begin(&change);
	}
	errno = visit.saved_errno;

	const int ret = NEXT(ioctl)(fd, RDMA_VERBS_IOCTL, header);

	visit.saved_errno = errno;
	if (recorded)
		shim_change_end(&change,
				!ret && shim_command_from_ioctl(&change.command, header, true));
	visit_end(visit);
	return ret;
}

SHIM_EXPORT int ioctl(int fd, unsigned long request, ...)
{
	va_list args;

	va_start(args, request);

	void *argument = va_arg(args, void *);

	va_end(args);
	if (request == RDMA_VERBS_IOCTL && argument)
		return ioctl_command(fd, argument);
	return NEXT(ioctl)(fd, request, argument);
}

static FILE *debug_stream(const char *path, const char *mode)
{
	const struct visit visit = visit_begin();
	FILE *stream = shim_debug_stream(path, mode);

	visit_end(visit);
	return stream;
}

SHIM_EXPORT FILE *fopen(const char *path, const char *mode)
{
	FILE *stream = debug_stream(path, mode);

	return stream ? stream : NEXT(fopen)(path, mode);
}

SHIM_EXPORT FILE *fopen64(const char *path, const char *mode)
{
	FILE *stream = debug_stream(path, mode);

	return stream ? stream : NEXT(fopen64)(path, mode);
}
