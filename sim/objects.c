#include "sim/objects.h"

#include <stdlib.h>
#include <string.h>

/* A handle is a place in this table, plus one. */
static struct sim_object **table;
static uint32_t capacity;
static uint32_t first_free;

static bool make_room(void)
{
	uint32_t larger = capacity ? 2 * capacity : 64;
	struct sim_object **grown;

	while (first_free < capacity && table[first_free])
		first_free++;
	if (first_free < capacity)
		return true;
	grown = reallocarray(table, larger, sizeof(struct sim_object *));
	if (!grown)
		return false;
	memset(grown + capacity, 0, (larger - capacity) * sizeof(struct sim_object *));
	table = grown;
	capacity = larger;
	return true;
}

void *sim_object_new(struct sim_context *context, enum sim_kind kind, size_t bytes)
{
	struct sim_object *object = make_room() ? calloc(1, bytes) : NULL;

	if (!object)
		return NULL;
	object->context = context;
	object->kind = kind;
	object->handle = first_free + 1;
	table[first_free] = object;
	return object;
}

struct sim_object *sim_object_find_any(const struct sim_context *context, uint32_t handle)
{
	struct sim_object *object = handle - 1 < capacity ? table[handle - 1] : NULL;

	return object && object->context == context ? object : NULL;
}

void *sim_object_find(const struct sim_context *context, enum sim_kind kind, uint32_t handle)
{
	struct sim_object *object = sim_object_find_any(context, handle);

	return object && object->kind == kind ? object : NULL;
}

void *sim_object_at(const struct sim_context *context, enum sim_table from, uint32_t index)
{
	return sim_object_find_any(context, sim_entry_handle(from, index));
}

struct sim_object *sim_object_next(uint32_t *handle)
{
	while (*handle < capacity) {
		if (table[(*handle)++])
			return table[*handle - 1];
	}
	return NULL;
}

uint32_t sim_number(const struct sim_object *object)
{
	const void *entry = object->entry;

	switch (object->kind) {
	case SIM_QP:
		return sim_qpn(entry);
	case SIM_SRQ:
		return SIM_FIRST_SRQN +
		       (uint32_t)((const struct sim_rq_context *)entry - sim_fabric->rqs);
	case SIM_CQ:
		return SIM_FIRST_CQN +
		       (uint32_t)((const struct sim_cq_context *)entry - sim_fabric->cqs);
	case SIM_MR:
		return ((const struct sim_mkey_context *)entry)->key >> 8;
	default:
		return object->handle;
	}
}

void sim_object_use(struct sim_object *object, struct sim_object *parent)
{
	for (int i = 0; parent && i < SIM_MAX_PARENTS; i++) {
		if (!object->parents[i]) {
			object->parents[i] = parent;
			parent->users++;
			return;
		}
	}
}

int sim_object_claim(struct sim_object *object, enum sim_table from)
{
	int index = sim_entry_claim(from);

	if (index < 0)
		return index;
	object->entry = sim_entry_at(from, (uint32_t)index);
	object->entry->handle = object->handle;
	return index;
}

static void free_one(struct sim_object *object)
{
	if (object->release)
		object->release(object);
	if (object->entry)
		sim_entry_free(object->entry);
	for (int i = 0; i < SIM_MAX_PARENTS && object->parents[i]; i++)
		object->parents[i]->users--;
	table[object->handle - 1] = NULL;
	if (object->handle <= first_free)
		first_free = object->handle - 1;
	free(object);
}

void sim_object_free(struct sim_object *object)
{
	for (struct sim_subscription *next; object->subscriptions; object->subscriptions = next) {
		next = object->subscriptions->next;
		free_one(&object->subscriptions->object);
	}
	free_one(object);
}

void sim_objects_free_all(const struct sim_context *context)
{
	for (enum sim_kind kind = 0; kind < SIM_KINDS; kind++) {
		struct sim_object *object;

		for (uint32_t handle = 0; (object = sim_object_next(&handle));) {
			if (object->context == context && object->kind == kind)
				sim_object_free(object);
		}
	}
}

void sim_objects_forget(void)
{
	/* They stay in the table, where no context of the child will match them. */
	for (uint32_t i = 0; i < capacity; i++) {
		if (table[i]) {
			table[i]->context = NULL;
			table[i]->entry = NULL;
		}
	}
}
