/* The queues and regions that the program has. */
#ifndef MT_CAPTURE_SHIM_OBJECT_H
#define MT_CAPTURE_SHIM_OBJECT_H

#include "capture/shim/command.h"
#include "capture/shim/device.h"
#include "capture/shim/lock.h"

#define SHIM_BUCKET_BITS 14

struct shim_sweeper;

/* The start of each kind's structure. Its memory is reused for the same kind, and never freed. */
struct shim_object {
	_Atomic(const void *) verbs; /* the library's ibv_cq, ibv_qp or ibv_srq */
	_Atomic(struct shim_object *) next;
	struct shim_object *next_by_handle;
	struct shim_context *context;
	const struct shim_class *class;
	struct shim_subject subject;
	uint32_t handle;
	bool unseen_told, tail_recorded, is_devx;
	_Atomic(struct shim_sweeper *) sweeper; /* what follows its rings, or NULL */
};

/* One command, from before the kernel sees it until after. */
struct shim_change {
	struct shim_context *context;
	struct shim_command command;
	struct shim_object *object;
	struct mt_site site;
	uint64_t ticks;
	uint64_t value; /* for the message */
};

/* All the functions but create may be NULL. They run inside shim_enter(). */
struct shim_class {
	uint8_t kind;
	size_t bytes;
	size_t data_at, data_bytes; /* its record, which starts with a struct mt_site */
	void (*create)(struct shim_object *object, struct shim_change *change);
	/* Before the kernel changes or destroys it. */
	void (*prepare)(struct shim_object *object, const struct shim_command *command);
	void (*modify)(struct shim_object *object, struct shim_change *change);
	/* Looks for posts and polls that bypassed the shim. */
	void (*check)(struct shim_object *object);
	void (*release)(struct shim_object *object);
	void (*after_fork)(struct shim_object *object);
};

extern const struct shim_class shim_cq_class, shim_qp_class, shim_srq_class, shim_mr_class;

/* Sends an object's record as it stands. */
void shim_change_emit(struct shim_change *change, enum mt_event event);
void shim_async_event(struct shim_context *context, const void *description);
/* Reports a queue that the program drives itself, the first time. */
void shim_tell_unseen(struct shim_object *object, uint64_t ticks);
/* The same for a queue whose rings will not be read at all any more. */
void shim_give_up(struct shim_object *object, uint64_t ticks, const char *why);
void shim_tell_fallback(struct shim_object *object, uint64_t ticks, uint64_t lost, const char *why);
/* Whether these three function pointers, which may not be there at all, are the provider's. */
bool shim_are_provider_functions(const struct shim_context *context, const void *pointers);

/* The table. All of these but shim_find() are for use inside shim_enter(). */
struct shim_object *shim_object_new(const struct shim_class *class);
void shim_object_insert(struct shim_object *object, const void *verbs);
void shim_object_remove(struct shim_object *object);
struct shim_object *shim_find_handle(const struct shim_context *context, uint8_t kind,
				     uint32_t handle);
/* Only for a CQ or an SRQ. */
struct shim_object *shim_find_number(const struct shim_context *context, uint8_t kind,
				     uint32_t number);
/* A NULL context is all of them. */
void shim_objects_each(const struct shim_context *context, void (*visit)(struct shim_object *));

/* All the objects of a context, or with NULL of the process. */
void shim_objects_check(const struct shim_context *context);
void shim_objects_forget(const struct shim_context *context);
/* Forgets a closed context's regions, and stops checking its queues. False if it has no queue. */
bool shim_objects_keep_queues(const struct shim_context *context);
void shim_objects_after_fork(void);

extern _Atomic(struct shim_object *) shim_buckets[1 << SHIM_BUCKET_BITS]
	__attribute__((visibility("hidden")));

SHIM_INLINE _Atomic(struct shim_object *) *shim_bucket(const void *verbs)
{
	return &shim_buckets[(uintptr_t)verbs * UINT64_C(0x9e3779b97f4a7c15) >>
			     (64 - SHIM_BUCKET_BITS)];
}

void *shim_find_further(const void *verbs);

/* Finds nearly every object, and makes no call. */
SHIM_INLINE void *shim_find_first(const void *verbs)
{
	struct shim_object *object = atomic_load_explicit(shim_bucket(verbs), memory_order_acquire);

	if (mt_likely(object &&
		      atomic_load_explicit(&object->verbs, memory_order_relaxed) == verbs))
		return object;
	return NULL;
}

/* Our structure for one of the library's, or NULL. */
SHIM_INLINE void *shim_find(const void *verbs)
{
	void *object = shim_find_first(verbs);

	return mt_likely(object) ? object : shim_find_further(verbs);
}

static inline bool shim_copies_bytes(const struct shim_context *context)
{
	return context->is_mlx5 && shim_process.session->source == MT_FROM_RINGS;
}

static inline bool shim_wraps_calls(void)
{
	return shim_process.session->source != MT_FROM_DEBUG_LOG;
}

static inline uint32_t shim_pd_number(const struct shim_context *context, uint32_t handle)
{
	return (context->serial << 22) + handle + 1;
}

/* What libmlx5 gives the kernel as the user index where the firmware has none. */
#define SHIM_NO_USER_INDEX 0xffffff

static inline uint32_t shim_mtu_bytes(uint32_t mtu)
{
	return mtu >= IBV_MTU_256 && mtu <= IBV_MTU_4096 ? 128U << mtu : 0;
}

#endif
