/* Objects by the library's pointer, for the data path, and by the kernel's handle. */
#include "base/map.h"
#include "capture/shim/object.h"

#define HANDLE_BUCKETS 8192
/* A search without the lock can be led astray by a removal, so it gives up in the end. */
#define HOPS_MAX 64

_Atomic(struct shim_object *) shim_buckets[1 << SHIM_BUCKET_BITS];

static struct shim_object *by_handle[HANDLE_BUCKETS];
static struct shim_object *unused[MT_KIND_COUNT];
static struct mt_map by_number; /* DEVX commands name CQs and SRQs so */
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

static uint64_t number_space(const struct shim_context *context, uint8_t kind)
{
	return (uint64_t)context->serial << 8 | kind;
}

static bool is_found_by_number(const struct shim_object *object)
{
	return object->class->kind == MT_CQ || object->class->kind == MT_SRQ;
}

struct shim_object *shim_find_number(const struct shim_context *context, uint8_t kind,
				     uint32_t number)
{
	return mt_map_get(&by_number, number_space(context, kind), number);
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
	if (is_found_by_number(object))
		mt_map_put(&by_number, number_space(object->context, object->class->kind),
			   object->subject.number, object);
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
	if (shim_find_number(object->context, object->class->kind, object->subject.number) ==
	    object)
		mt_map_remove(&by_number, number_space(object->context, object->class->kind),
			      object->subject.number);
	if (object->class->release)
		object->class->release(object);
	object->next_by_handle = unused[object->class->kind];
	unused[object->class->kind] = object;
}

void shim_objects_each(const struct shim_context *context, void (*visit)(struct shim_object *))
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
