#include "decode/by_origin.h"

/* A queue is of one origin, so all instances share one room in queues and requests. */
static int add_instance(struct mt_by_origin *by_origin, const struct mt_origin *origin,
			struct mt_analysis **result, struct mt_error *err)
{
	const struct mt_analysis_ops *inner = by_origin->inner;
	struct mt_analysis *instance = NULL;
	int ret;

	if (mt_vec_reserve(&by_origin->instances, (size_t)origin->index + 1))
		instance = calloc(1, inner->state_bytes);
	if (!instance)
		return mt_fail_memory(err);
	*instance = *by_origin->outer;
	instance->ops = inner;
	instance->arg = NULL;
	*result = by_origin->instances.items[origin->index] = instance;
	if (!by_origin->first)
		by_origin->first = instance;
	ret = inner->start ? inner->start(instance, err) : 0;
	if (!ret)
		by_origin->started(instance, by_origin->first, by_origin->instances.count++);
	return ret;
}

static int find_instance(struct mt_by_origin *by_origin, const struct mt_origin *origin,
			 struct mt_analysis **instance, struct mt_error *err)
{
	*instance = mt_instance_of(by_origin, origin);
	return mt_likely(*instance) ? 0 : add_instance(by_origin, origin, instance, err);
}

static int on_entry(void *self, const struct mt_entry *entry, struct mt_error *err)
{
	struct mt_analysis *instance;
	const int ret = find_instance(self, entry->record->origin, &instance, err);

	return ret ? ret : instance->ops->entry(instance, entry, err);
}

static int on_posted(void *self, const struct mt_request *request, struct mt_error *err)
{
	struct mt_analysis *instance;
	const int ret = find_instance(self, request->queue->origin, &instance, err);

	return ret ? ret : instance->ops->posted(instance, request, err);
}

static int on_retired(void *self, const struct mt_request *request, struct mt_error *err)
{
	struct mt_analysis *instance;
	const int ret = find_instance(self, request->queue->origin, &instance, err);

	return ret ? ret : instance->ops->retired(instance, request, err);
}

static void release(void *self)
{
	struct mt_by_origin *by_origin = self;

	for (size_t i = 0; i < by_origin->instances.capacity; i++) {
		struct mt_analysis *instance = by_origin->instances.items[i];

		if (instance)
			by_origin->inner->release(instance);
		free(instance);
	}
	free(by_origin->instances.items);
}

int mt_pass_add_by_origin(struct mt_pass *pass, struct mt_by_origin *by_origin,
			  struct mt_error *err)
{
	const struct mt_analysis_ops *inner = by_origin->inner;

	by_origin->ops = *inner;
	by_origin->ops.state_bytes = 0;
	by_origin->ops.start = NULL;
	by_origin->ops.entry = inner->entry ? on_entry : NULL;
	by_origin->ops.posted = inner->posted ? on_posted : NULL;
	by_origin->ops.retired = inner->retired ? on_retired : NULL;
	by_origin->ops.update = NULL;
	by_origin->ops.release = release;
	return mt_pass_add(pass, &by_origin->ops, by_origin, &by_origin->outer, err);
}
