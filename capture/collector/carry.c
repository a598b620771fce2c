#include "capture/collector/carry.h"

#include "trace/data.h"
#include "trace/origin.h"

#define ALIVE UINT32_MAX
/* Of an object's records, the first is needed, and any until this many newer ones follow it. */
#define NEWEST_RECORDS 4
#define PROCESS_RECORDS_MAX 4096
/* How many deregistered MRs are remembered in case a WQE names one: the last, and the first. */
#define EARLY_FREED_REGIONS 1024
#define FREED_REGIONS_MAX 8192

struct stored_record {
	struct mt_record record;
	uint64_t serial;
	uint32_t segment;
	uint8_t data[];
};

/* A process, a queue or an MR; or one origin's samples or events of one kind. */
struct object {
	const struct mt_origin *origin;
	uint64_t table;
	uint32_t number;
	uint32_t first_segment,
		last_segment; /* the last is ALIVE, or where it ended or was named */
	uint64_t freed_serial; /* from 1, among the MRs that were deregistered */
	uint32_t keys[2]; /* of such an MR */
	MT_VEC(struct stored_record *) records;
};

struct mt_carry {
	const struct mt_segment_set *segments;
	size_t freed_regions;
	MT_VEC(struct object *) objects;
	size_t sweep_at_count;
	struct mt_map alive, freed_by_key;
	uint64_t serial, freed_serial;
	struct mt_carried carried;
	uint64_t carried_hash;
	bool is_stale;
};

struct mt_carry *mt_carry_new(const struct mt_segment_set *segments, size_t freed_regions)
{
	struct mt_carry *carry = calloc(1, sizeof(*carry));

	if (carry) {
		carry->segments = segments;
		carry->freed_regions = MT_MIN(freed_regions, FREED_REGIONS_MAX);
	}
	return carry;
}

static uint32_t current_segment(const struct mt_carry *carry)
{
	return carry->segments->items[carry->segments->count - 1];
}

static bool is_any_on_disk(const struct mt_carry *carry, uint32_t first, uint32_t last)
{
	for (size_t i = carry->segments->count; i-- && carry->segments->items[i] >= first;)
		if (carry->segments->items[i] <= last)
			return true;
	return false;
}

static bool is_among_freed(const struct mt_carry *carry, const struct object *object, size_t newest)
{
	return object->freed_serial && carry->freed_serial - object->freed_serial < newest;
}

/* An object that lies within one segment comes and goes with it. */
static bool is_needed(const struct mt_carry *carry, const struct object *object)
{
	return is_among_freed(carry, object, carry->freed_regions) ||
	       (object->first_segment != object->last_segment &&
		is_any_on_disk(carry, object->first_segment, object->last_segment));
}

static void object_free(struct object *object)
{
	for (size_t i = 0; i < object->records.count; i++)
		free(object->records.items[i]);
	free(object->records.items);
	free(object);
}

static void sweep(struct mt_carry *carry)
{
	size_t kept = 0;

	for (size_t i = 0; i < carry->objects.count; i++) {
		struct object *object = carry->objects.items[i];
		const bool is_remembered =
			is_among_freed(carry, object, FREED_REGIONS_MAX) ||
			(object->freed_serial && object->freed_serial <= EARLY_FREED_REGIONS);

		for (size_t k = 0; object->freed_serial && !is_remembered && k < 2; k++)
			if (mt_map_get(&carry->freed_by_key, object->keys[k], 0) == object)
				mt_map_remove(&carry->freed_by_key, object->keys[k], 0);
		if (is_remembered || is_needed(carry, object))
			carry->objects.items[kept++] = object;
		else
			object_free(object);
	}
	carry->objects.count = kept;
	carry->sweep_at_count = 2 * kept + FREED_REGIONS_MAX / 2;
}

static bool is_process(const struct object *object)
{
	return (uint8_t)object->table == MT_PROCESS;
}

/* Which object a record is of. False for what is only of its own time, and rotates freely. */
static bool identify(const struct mt_record *record, struct object *like)
{
	const size_t cause_at = offsetof(struct mt_loss_data, cause);
	const uint64_t kinds_of_process = MT_KIND_BIT(MT_PROCESS) | MT_KIND_BIT(MT_DEVICE) |
					  MT_KIND_BIT(MT_INFO) | MT_KIND_BIT(MT_MODULE) |
					  MT_KIND_BIT(MT_LOSS);
	const uint64_t kinds_of_origin =
		MT_KIND_BIT(MT_CLOCK) | MT_KIND_BIT(MT_ASYNC_EVENT) | MT_KIND_BIT(MT_FAILED_CALL);

	*like = (struct object){
		.origin = record->origin,
		.table = (uint64_t)record->origin->index << 8 | record->kind,
		.number = mt_kind_has_site(record->kind) ? record->number : MT_NO_NUMBER,
	};
	if (!mt_kind_among(record->kind, kinds_of_process))
		return mt_kind_has_site(record->kind) ||
		       mt_kind_among(record->kind, kinds_of_origin);
	like->table = (uint64_t)record->origin->process << 8 | MT_PROCESS;
	return record->kind != MT_LOSS || mt_le32(record->data + cause_at) != MT_LOSS_DROPPED;
}

static void end_object(struct mt_carry *carry, struct object *object)
{
	object->last_segment = current_segment(carry);
	mt_map_remove(&carry->alive, object->table, object->number);
}

static struct object *begin_object(struct mt_carry *carry, const struct object *like)
{
	if (carry->objects.count >= carry->sweep_at_count)
		sweep(carry);

	struct object *object = mt_vec_reserve(&carry->objects, carry->objects.count + 1) ?
					malloc(sizeof(*object)) :
					NULL;

	if (!object)
		return NULL;
	*object = *like;
	object->first_segment = current_segment(carry);
	object->last_segment = ALIVE;
	carry->objects.items[carry->objects.count++] = object;
	return mt_map_put(&carry->alive, like->table, like->number, object) ? object : NULL;
}

/* A program that opens its device again and again repeats what it says of it. */
static bool is_known(const struct object *process, const struct mt_record *record)
{
	for (size_t i = 0; i < process->records.count; i++) {
		const struct mt_record *held = &process->records.items[i]->record;

		if (held->kind == record->kind && held->origin == record->origin &&
		    held->number == record->number && held->size == record->size &&
		    !memcmp(held->data, record->data, record->size))
			return true;
	}
	return process->records.count >= PROCESS_RECORDS_MAX && record->kind != MT_PROCESS;
}

static void drop_outdated(const struct mt_carry *carry, struct object *object)
{
	struct stored_record **records = object->records.items;
	size_t kept = 1;

	for (size_t i = 1; i < object->records.count; i++) {
		const uint32_t from = records[i]->segment;
		const uint32_t until = i + NEWEST_RECORDS < object->records.count ?
					       records[i + NEWEST_RECORDS]->segment :
					       ALIVE;

		if (from != until && is_any_on_disk(carry, from, until))
			records[kept++] = records[i];
		else
			free(records[i]);
	}
	object->records.count = kept;
}

static bool store(struct mt_carry *carry, struct object *object, const struct mt_record *record)
{
	if (is_process(object) && is_known(object, record))
		return true;

	struct stored_record *stored = mt_vec_reserve(&object->records, object->records.count + 1) ?
					       malloc(sizeof(*stored) + record->size) :
					       NULL;

	if (!stored)
		return false;
	*stored = (struct stored_record){ *record, ++carry->serial, current_segment(carry) };
	stored->record.data = memcpy(stored->data, record->data, record->size);
	object->records.items[object->records.count++] = stored;
	if (!is_process(object))
		drop_outdated(carry, object);
	return true;
}

static bool follow_keys(struct mt_carry *carry, struct object *region,
			const struct mt_record *record)
{
	struct mt_mr_data data;
	bool ok = true;

	mt_record_get(record, &data, sizeof(data));
	region->keys[0] = data.lkey;
	region->keys[1] = data.rkey;
	if (data.site.event == MT_DESTROY)
		region->freed_serial = ++carry->freed_serial;
	for (size_t k = 0; k < 2; k++) {
		if (region->freed_serial)
			ok &= mt_map_put(&carry->freed_by_key, region->keys[k], 0, region);
		else
			mt_map_remove(&carry->freed_by_key, region->keys[k], 0);
	}
	return ok;
}

static void end_process(struct mt_carry *carry, uint32_t process)
{
	for (size_t i = 0; i < carry->objects.count; i++) {
		struct object *object = carry->objects.items[i];

		if (object->last_segment == ALIVE && object->origin->process == process)
			end_object(carry, object);
	}
}

static bool add_object(struct mt_carry *carry, const struct mt_record *record)
{
	const bool has_event = mt_kind_has_site(record->kind) || record->kind == MT_PROCESS;
	const uint32_t event = has_event ? mt_le32(record->data) : 0;
	struct object like;

	if (!identify(record, &like))
		return true;

	struct object *object = mt_map_get(&carry->alive, like.table, like.number);

	if (object && event == MT_CREATE && !is_process(object)) {
		end_object(carry, object);
		object = NULL;
	}
	if (!object)
		object = begin_object(carry, &like);
	if (!object || !store(carry, object, record))
		return false;
	if (event == MT_DESTROY && is_process(object))
		end_process(carry, record->origin->process);
	else if (event == MT_DESTROY)
		end_object(carry, object);
	return record->kind != MT_MR || follow_keys(carry, object, record);
}

static void name_key(struct mt_carry *carry, uint32_t key)
{
	struct object *region = mt_map_get(&carry->freed_by_key, key, 0);

	if (!region)
		return;
	carry->is_stale |= !is_needed(carry, region) &&
			   !is_any_on_disk(carry, region->first_segment, region->first_segment);
	region->last_segment = current_segment(carry);
}

static void name_keys_of_call(struct mt_carry *carry, const struct mt_record *record)
{
	struct mt_wr_data wr;

	mt_record_get(record, &wr, sizeof(wr));
	name_key(carry, wr.rkey);
	for (uint32_t i = 0; i < MT_MIN(wr.sge_count, MT_WR_SGE_MAX); i++)
		name_key(carry, wr.sges[i].lkey);
}

static void name_keys_of_wqe(struct mt_carry *carry, const struct mt_record *record)
{
	struct mt_wqe_layout layout;
	struct mt_work work;

	if (record->kind == MT_SEND_WQE)
		mt_send_wqe_decode(record->data, record->size, record->qp_type, &work, &layout);
	else
		mt_recv_wqe_decode(record->data, record->size, record->kind == MT_SRQ_WQE, &work,
				   &layout);
	if (work.traits & MT_WQE_HAS_REMOTE)
		name_key(carry, work.rkey);
	for (uint32_t i = 0; i < work.sge_count; i++)
		name_key(carry, mt_wqe_sge(record->data, &work, &layout, i).lkey);
}

bool mt_carry_add(struct mt_carry *carry, const struct mt_record *record)
{
	if (!mt_kind_is_entry(record->kind))
		return add_object(carry, record);
	if (!carry->freed_by_key.count || record->kind == MT_CQE || record->kind == MT_VERBS_WC)
		return true;
	if (mt_kind_has_device_bytes(record->kind))
		name_keys_of_wqe(carry, record);
	else if (mt_kind_is_verbs_call(record->kind))
		name_keys_of_call(carry, record);
	return true;
}

bool mt_carry_is_stale(const struct mt_carry *carry)
{
	return carry->is_stale;
}

static uint64_t serial_of(const struct mt_record *record)
{
	return ((const struct stored_record *)record)->serial;
}

static int by_serial(const void *a, const void *b)
{
	const uint64_t left = serial_of(*(const struct mt_record *const *)a);
	const uint64_t right = serial_of(*(const struct mt_record *const *)b);

	return (left > right) - (left < right);
}

const struct mt_carried *mt_carry_list(struct mt_carry *carry, bool *changed)
{
	struct mt_carried *carried = &carry->carried;
	uint64_t hash = 0;

	sweep(carry);
	carried->count = 0;
	for (size_t i = 0; i < carry->objects.count; i++) {
		const struct object *object = carry->objects.items[i];

		if (!is_needed(carry, object))
			continue;
		if (!mt_vec_reserve(carried, carried->count + object->records.count))
			return NULL;
		for (size_t k = 0; k < object->records.count; k++) {
			const struct stored_record *stored = object->records.items[k];

			if (is_any_on_disk(carry, stored->segment, stored->segment))
				continue;
			carried->items[carried->count++] = &stored->record;
			hash += mt_mix64(stored->serial);
		}
	}
	*changed = hash != carry->carried_hash;
	carry->carried_hash = hash;
	carry->is_stale = false;
	if (*changed && carried->count)
		qsort(carried->items, carried->count, sizeof(const struct mt_record *), by_serial);
	return carried;
}

void mt_carry_free(struct mt_carry *carry)
{
	if (!carry)
		return;
	for (size_t i = 0; i < carry->objects.count; i++)
		object_free(carry->objects.items[i]);
	free(carry->objects.items);
	free(carry->carried.items);
	mt_map_free(&carry->alive, NULL);
	mt_map_free(&carry->freed_by_key, NULL);
	free(carry);
}
