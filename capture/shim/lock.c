#include "capture/shim/lock.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SPINS 200
#define YIELDS 2000
#define PATIENCE_NAPS 5000

bool shim_fence_register(void)
{
	return syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0;
}

void shim_fence_heavy(void)
{
	const int saved = errno;

	atomic_thread_fence(memory_order_seq_cst);
	if (shim_process.has_membarrier)
		syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0);
	errno = saved;
}

/* One turn of waiting. True once it has gone on for so long that something is wrong. */
static bool wait_turn(uint32_t turn)
{
	if (turn < SPINS)
		mt_relax();
	else if (turn < SPINS + YIELDS)
		sched_yield();
	else
		shim_nap();
	return turn > SPINS + YIELDS + PATIENCE_NAPS;
}

static void depose_owner(struct shim_lock *lock, bool (*abandoned)(struct shim_lock *lock))
{
	lock->shared = true;
	atomic_store(&lock->owner, NULL);
	shim_fence_heavy();
	for (uint32_t turn = 0; atomic_load(&lock->owner_inside); turn++)
		if (wait_turn(turn) && abandoned && abandoned(lock))
			atomic_store(&lock->owner_inside, false);
}

__attribute__((noinline)) void shim_lock_shared(struct shim_lock *lock,
						bool (*abandoned)(struct shim_lock *lock))
{
	for (uint32_t turn = 0;; turn++) {
		const struct shim_thread *holder =
			atomic_load_explicit(&lock->holder, memory_order_relaxed);

		if (holder == &shim_self)
			break;
		if ((!holder || (wait_turn(turn) && abandoned && abandoned(lock))) &&
		    atomic_compare_exchange_weak(&lock->holder, &holder, &shim_self))
			break;
	}
	if (lock->shared)
		return;
	if (atomic_load(&lock->owner))
		depose_owner(lock, abandoned);
	else if (shim_process.has_membarrier)
		atomic_store(&lock->owner, &shim_self);
	else
		lock->shared = true;
}
