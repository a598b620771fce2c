/* When processes, QPs, SRQs and CQs begin, fail and end. Regions are in region.c. */
#include <infiniband/verbs.h>

#include "decode/join/internal.h"

struct live_queue {
	struct mt_live_object object;
	struct mt_site site;
};

struct mt_process *mt_process_get(struct mt_join *join, const struct mt_origin *origin)
{
	struct mt_process *process = mt_map_get(&join->processes, origin->process, 0);

	if (process)
		return process;
	process = malloc(sizeof(*process));
	if (!process || !mt_map_put(&join->processes, origin->process, 0, process)) {
		free(process);
		return NULL;
	}
	*process = (struct mt_process){ .start_ns = MT_NO_TIME,
					.end_ns = MT_NO_TIME,
					.latest_ns = MT_NO_TIME,
					.cut_ns = MT_NO_TIME,
					.unsure_from_ns = INT64_MAX,
					.unsure_to_ns = MT_NO_TIME };
	mt_limits_update(join);
	return process;
}

static struct mt_process *process_of(const struct mt_join *join, const struct mt_origin *origin)
{
	return join->origins.items[origin->index].process;
}

static void apply_to_process(struct mt_process *process, struct mt_entry *entry)
{
	struct mt_process_data data;

	mt_record_get(entry->record, &data, offsetof(struct mt_process_data, command));
	entry->event = (enum mt_event)data.event;
	if (data.event == MT_CREATE && process->start_ns == MT_NO_TIME)
		process->start_ns = entry->at_ns;
	if (data.event != MT_DESTROY || process->ended)
		return;
	process->ended = true;
	process->end_ns = entry->at_ns;
	process->ending = (enum mt_ending)data.ending;
	process->code = data.code;
}

static void apply_qp_state(struct mt_queue *queue, const struct mt_entry *entry)
{
	struct mt_queue_state *state = mt_queue_state_of(queue);
	const uint32_t qp_state = queue->attr->state;
	const bool modified = queue->attr->site.event == MT_MODIFY;

	queue->was_reset |= modified && qp_state == IBV_QPS_RESET;
	if (modified && qp_state == IBV_QPS_INIT) {
		queue->error_ns = queue->stopped_ns = MT_NO_TIME;
		state->had_error = false;
	}
	if (qp_state != IBV_QPS_ERR)
		return;
	if (queue->error_ns == MT_NO_TIME)
		queue->error_ns = entry->at_ns;
	if (queue->stopped_ns == MT_NO_TIME && !state->had_error && entry->event != MT_DESTROY)
		queue->stopped_ns = entry->at_ns;
}

static int add_live(struct mt_join *join, uint64_t table, const struct mt_entry *entry,
		    const struct mt_site *site, struct mt_error *err)
{
	const struct mt_record *record = entry->record;
	struct live_queue *live;

	if (join->live_queues.count >= join->limits.live_queues) {
		join->notes.untracked_objects++;
		return 0;
	}
	live = malloc(sizeof(*live));
	if (!live || !mt_map_put(&join->live_queues, table, record->number, live)) {
		free(live);
		return mt_fail_memory(err);
	}
	live->site = *site;
	live->object = (struct mt_live_object){
		.origin = record->origin,
		.site = &live->site,
		.created_ns = entry->at_ns,
		.serial = ++join->objects_made,
		.number = record->number,
		.kind = (enum mt_kind)record->kind,
	};
	return 0;
}

int mt_lifetime_apply(struct mt_join *join, struct mt_entry *entry, struct mt_error *err)
{
	const struct mt_record *record = entry->record;
	const uint64_t table = (uint64_t)record->origin->index << 8 | record->kind;
	struct mt_queue *queue = entry->queue;
	struct mt_site site;

	if (record->kind == MT_PROCESS) {
		apply_to_process(process_of(join, record->origin), entry);
		return 0;
	}
	mt_record_get(record, &site, sizeof(site));
	entry->event = (enum mt_event)site.event;
	if (site.event == MT_CREATE && mt_map_get(&join->live_queues, table, record->number))
		entry->event = MT_MODIFY;
	if (record->kind == MT_QP)
		apply_qp_state(queue, entry);
	if (queue && site.event == MT_CREATE && queue->created_ns == MT_NO_TIME)
		queue->created_ns = entry->at_ns;
	if (queue && site.event == MT_DESTROY)
		queue->destroyed_ns = entry->at_ns;
	if (site.event == MT_DESTROY)
		free(mt_map_remove(&join->live_queues, table, record->number));
	return entry->event == MT_CREATE ? add_live(join, table, entry, &site, err) : 0;
}

void mt_lifetime_note_error(struct mt_queue *queue, int64_t polled_ns)
{
	mt_queue_state_of(queue)->had_error = true;
	if (queue->error_ns == MT_NO_TIME)
		queue->error_ns = polled_ns;
}

static int by_serial(const void *a, const void *b)
{
	const struct mt_live_object *left = a, *right = b;

	return (left->serial > right->serial) - (left->serial < right->serial);
}

int mt_join_live_objects(const struct mt_join *join, struct mt_live_object **result, size_t *count,
			 struct mt_error *err)
{
	struct mt_live_object *objects = calloc(
		join->live_queues.count + join->regions.by_serial.count + 1, sizeof(*objects));
	const struct mt_region *region;
	const struct live_queue *live;
	size_t used = 0;

	if (!objects)
		return mt_fail_memory(err);
	for (size_t cursor = 0; (live = mt_map_next(&join->live_queues, &cursor));)
		objects[used++] = live->object;
	for (size_t cursor = 0; (region = mt_map_next(&join->regions.by_serial, &cursor));) {
		if (!region->freed)
			objects[used++] = (struct mt_live_object){
				.origin = region->origin,
				.site = &region->attr.site,
				.mr = &region->attr,
				.created_ns = region->registered_ns,
				.serial = region->serial,
				.number = region->attr.lkey,
				.kind = MT_MR,
			};
	}
	for (size_t i = 0; i < used; i++)
		objects[i].process = process_of(join, objects[i].origin);
	qsort(objects, used, sizeof(*objects), by_serial);
	*result = objects;
	*count = used;
	return 0;
}

void mt_lifetimes_free(struct mt_join *join)
{
	mt_map_free(&join->processes, free);
	mt_map_free(&join->live_queues, free);
}
