/*
 * The lock of one queue. It makes a library call and the copying after it one step. Nearly every
 * queue has one thread, and an atomic instruction would cost as much as the rest of the recording,
 * so the first thread owns the lock and takes it with plain stores. A second thread ends that for
 * good, and pays for the ordering with membarrier().
 */
#ifndef MT_CAPTURE_SHIM_LOCK_H
#define MT_CAPTURE_SHIM_LOCK_H

#include "capture/shim/emit.h"

/* All zero is free, and has no owner yet. */
struct shim_lock {
	_Atomic(const struct shim_thread *) owner;
	_Atomic(const struct shim_thread *) holder; /* of the shared lock */
	_Atomic bool owner_inside;
	bool shared;
};

bool shim_fence_register(void);

/* A store before one of these and a load after it keep their order against the other's. */
void shim_fence_heavy(void);

SHIM_INLINE void shim_fence_light(void)
{
	if (mt_likely(shim_process.has_membarrier))
		atomic_signal_fence(memory_order_seq_cst);
	else
		atomic_thread_fence(memory_order_seq_cst);
}

/* abandoned may be NULL. It is asked, after a long wait, whether the holder will never unlock. */
void shim_lock_shared(struct shim_lock *lock, bool (*abandoned)(struct shim_lock *lock));

/* False, and nothing is taken, unless this thread owns the lock. */
SHIM_INLINE bool shim_lock_as_owner(struct shim_lock *lock)
{
	if (mt_likely(atomic_load_explicit(&lock->owner, memory_order_relaxed) == &shim_self)) {
		atomic_store_explicit(&lock->owner_inside, true, memory_order_relaxed);
		/* There is an owner only where shim_fence_heavy() is a membarrier(). */
		atomic_signal_fence(memory_order_seq_cst);
		if (mt_likely(atomic_load_explicit(&lock->owner, memory_order_relaxed)))
			return true;
		atomic_store_explicit(&lock->owner_inside, false, memory_order_release);
	}
	return false;
}

/* Returns what shim_unlock() needs. */
SHIM_INLINE bool shim_lock(struct shim_lock *lock, bool (*abandoned)(struct shim_lock *lock))
{
	if (mt_likely(shim_lock_as_owner(lock)))
		return true;
	shim_lock_shared(lock, abandoned);
	return false;
}

SHIM_INLINE void shim_unlock(struct shim_lock *lock, bool as_owner)
{
	if (mt_likely(as_owner))
		atomic_store_explicit(&lock->owner_inside, false, memory_order_release);
	else
		atomic_store_explicit(&lock->holder, NULL, memory_order_release);
}

static inline bool shim_lock_is_held(struct shim_lock *lock)
{
	return atomic_load(&lock->owner_inside) || atomic_load(&lock->holder);
}

#endif
