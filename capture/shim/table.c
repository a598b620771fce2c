/* Objects by the library's pointer, for the data path, and by the kernel's handle. */
#include "capture/shim/object.h"

#define HANDLE_BUCKETS 8192
/* A search without the lock can be led astray by a removal, so it gives up in the end. */
#define HOPS_MAX 64

_Atomic(struct shim_object *) shim_buckets[1 << SHIM_BUCKET_BITS];

static struct shim_object *by_handle[HANDLE_BUCKETS];
static struct shim_object *unused[MT_KIND_COUNT];
static size_t live_count;

static struct shim_object **handle_bucket(const struct shim_context *context, uint32_t handle)
{
	return &by_handle[mt_mix64((uint64_t)context->serial << 32 | handle) % HANDLE_BUCKETS];
}

static struct shim_object *search(const void *verbs, size_t hops)
{
	struct shim_object *object = atomic_load(shim_bucket(verbs));

	for (; object && hops--; object = atomic_load(&object->next))
		if (atomic_load(&object->verbs) == verbs)
			return object;
	return NULL;
}

void *shim_find_further(const void *verbs)
{
	struct shim_object *object = search(verbs, HOPS_MAX);

	if (!object && verbs) {
		shim_enter();
		object = search(verbs, SIZE_MAX);
		shim_leave();
	}
	return object;
}

struct shim_object *shim_find_handle(const struct shim_context *context, uint8_t kind,
				     uint32_t handle)
{
	struct shim_object *object = *handle_bucket(context, handle);

	while (object && (object->context != context || object->handle != handle ||
			  object->class->kind != kind))
		object = object->next_by_handle;
	return object;
}

struct shim_object *shim_object_new(const struct shim_class *class)
{
	struct shim_object *object = unused[class->kind];

	if (object) {
		unused[class->kind] = object->next_by_handle;
	} else {
		/* Two queues must not share a cache line. */
		object = aligned_alloc(MT_LINE_BYTES, MT_ROUND_UP(class->bytes, MT_LINE_BYTES));
		if (!object)
			return NULL;
		atomic_init(&object->verbs, NULL);
		atomic_init(&object->next, NULL);
	}
	/* A search without the lock may be reading the first two members. */
	memset(&object->next_by_handle, 0,
	       class->bytes - offsetof(struct shim_object, next_by_handle));
	object->class = class;
	return object;
}

void shim_object_insert(struct shim_object *object, const void *verbs)
{
	struct shim_object **bucket = handle_bucket(object->context, object->handle);

	object->next_by_handle = *bucket;
	*bucket = object;
	live_count++;
	if (!verbs)
		return;
	atomic_store(&object->next, atomic_load(shim_bucket(verbs)));
	atomic_store(&object->verbs, verbs);
	atomic_store(shim_bucket(verbs), object);
}

void shim_object_remove(struct shim_object *object)
{
	const void *verbs = atomic_exchange(&object->verbs, NULL);
	struct shim_object **link = handle_bucket(object->context, object->handle);

	if (verbs) {
		_Atomic(struct shim_object *) *before = shim_bucket(verbs);

		while (atomic_load(before) != object)
			before = &atomic_load(before)->next;
		atomic_store(before, atomic_load(&object->next));
	}
	while (*link != object)
		link = &(*link)->next_by_handle;
	*link = object->next_by_handle;
	live_count--;
	if (object->class->release)
		object->class->release(object);
	object->next_by_handle = unused[object->class->kind];
	unused[object->class->kind] = object;
}

static void each_object(const struct shim_context *context, void (*visit)(struct shim_object *))
{
	shim_enter();
	for (size_t i = 0; live_count && i < HANDLE_BUCKETS; i++) {
		for (struct shim_object *object = by_handle[i], *next; object; object = next) {
			next = object->next_by_handle;
			if (!context || object->context == context)
				visit(object);
		}
	}
	shim_leave();
}

static void check(struct shim_object *object)
{
	if (object->class->check)
		object->class->check(object);
}

static void after_fork(struct shim_object *object)
{
	/* From now on, only the parent moves its doorbell record. */
	object->unseen_told = true;
	if (object->class->after_fork)
		object->class->after_fork(object);
}

void shim_objects_check(const struct shim_context *context)
{
	each_object(context, check);
}

void shim_objects_forget(const struct shim_context *context)
{
	each_object(context, shim_object_remove);
}

static size_t kept_count;

static void keep_queue(struct shim_object *object)
{
	object->unseen_told = true;
	if (atomic_load(&object->verbs))
		kept_count++;
	else
		shim_object_remove(object);
}

bool shim_objects_keep_queues(const struct shim_context *context)
{
	kept_count = 0;
	each_object(context, keep_queue);
	return kept_count;
}

void shim_objects_after_fork(void)
{
	each_object(NULL, after_fork);
}
