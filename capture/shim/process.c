#include "capture/shim/process.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "trace/origin.h"

struct shim_process shim_process;

static pthread_mutex_t control = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

static uint32_t serial;

void shim_enter(void)
{
	pthread_mutex_lock(&control);
}

bool shim_try_enter(void)
{
	return pthread_mutex_trylock(&control) == 0;
}

void shim_leave(void)
{
	pthread_mutex_unlock(&control);
}

bool shim_is_owner(void)
{
	return getpid() == shim_process.pid;
}

void *shim_attach_segment(int id)
{
	void *memory = id < 0 ? NULL : shmat(id, NULL, 0);

	return (intptr_t)memory == -1 ? NULL : memory;
}

bool shim_collector_alive(void)
{
	struct mt_shm_header *session = shim_process.session;

	if (atomic_load(&session->closed))
		return false;

	const int ret = pthread_mutex_trylock(&session->alive);

	if (ret == EBUSY)
		return true;
	atomic_store(&session->closed, true);
	if (!ret || ret == EOWNERDEAD)
		pthread_mutex_unlock(&session->alive);
	return false;
}

void shim_process_sign(struct mt_ring *ring)
{
	const char *replayed = getenv("MLX5TRACE_REPLAYED");

	if (!serial) {
		serial = atomic_fetch_add(&shim_process.session->processes, 1) + 1;
		shim_process.first_ring = ring;
		ring->is_first = true;
	}
	ring->pid = (uint32_t)shim_process.pid;
	ring->rank = mt_job_rank();
	ring->origin_flags = replayed && strcmp(replayed, "1") == 0 ? MT_REPLAYED : 0;
	atomic_store(&ring->process, serial);
}

/*
 * The kernel answers a bad address with EFAULT. Containers often forbid process_vm_readv(), so
 * that is only for a program that has no descriptor to spare.
 */
bool shim_peek(void *to, const volatile void *from, size_t size)
{
	const struct iovec local = { to, size }, remote = { (void *)(uintptr_t)from, size };
	int ends[2];

	if (syscall(SYS_pipe2, ends, O_CLOEXEC | O_NONBLOCK))
		return process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == (ssize_t)size;

	const bool copied = syscall(SYS_write, ends[1], from, size) == (long)size &&
			    syscall(SYS_read, ends[0], to, size) == (long)size;

	syscall(SYS_close, ends[0]);
	syscall(SYS_close, ends[1]);
	return copied;
}

/* A requeue of no waiters only compares the word. That is one system call, and needs no pipe. */
bool shim_is_readable(uintptr_t address)
{
	static uint32_t unused_futex;

	return syscall(SYS_futex, address & ~(uintptr_t)3, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0,
		       &unused_futex, 0) == 0 ||
	       errno != EFAULT;
}

void shim_process_forked(void)
{
	control = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
	shim_process.pid = getpid();
	shim_process.first_ring = NULL;
	serial = 0;
}

void shim_nap(void)
{
	const struct timespec moment = { .tv_nsec = 100 * MT_NS_PER_US };
	const int saved = errno;

	syscall(SYS_nanosleep, &moment, NULL);
	errno = saved;
}
