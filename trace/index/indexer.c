#include "trace/index/indexer.h"

#include "trace/data.h"

/* A block that has more objects than this is read, so that their copies keep the index small. */
#define FEW_OBJECTS 4
#define RECORDS_PER_OBJECT 16
#define COPIES_BYTES_MAX (1 << 20)
/* Up to here, differences of times neither overflow nor are clamped. */
#define TIME_MAX_NS (UINT64_C(1) << 61)

/* See struct mt_block_item. */
struct times {
	uint64_t start_ns, file_latest_ns;
	uint64_t earliest_ns, latest_ns, lag_ns, last_ns; /* of the current block */
};

struct mt_indexer {
	size_t waiting_count;
	struct mt_ring_entry waiting[MT_JUDGED_AT_ONCE];
	struct mt_indexed_queues queues;
	MT_VEC(struct mt_indexed_origin *) origins; /* by their index in the table, or NULL */
	uint32_t origin_count;
	struct times times;

	/* Of the current block. */
	struct mt_block_item block;
	uint32_t records, objects;
	MT_VEC(struct mt_indexed_origin *) active;
	struct mt_index_items new_origins, copies;
};

static void begin_block(struct mt_indexer *indexer)
{
	indexer->times.earliest_ns = indexer->block.received_from_ns = UINT64_MAX;
	indexer->times.latest_ns = indexer->times.lag_ns = 0;
	indexer->block.flags = 0;
	indexer->records = indexer->objects = 0;
	indexer->active.count = indexer->new_origins.count = indexer->copies.count = 0;
	mt_holds_begin_block(&indexer->queues.holds);
}

struct mt_indexer *mt_indexer_new(void)
{
	struct mt_indexer *indexer = calloc(1, sizeof(*indexer));

	if (indexer) {
		indexer->block.rules = MT_INDEX_RULES;
		begin_block(indexer);
	}
	return indexer;
}

void mt_indexer_free(struct mt_indexer *indexer)
{
	if (!indexer)
		return;
	mt_indexed_queues_free(&indexer->queues);
	for (size_t i = 0; i < indexer->origins.capacity; i++)
		free(indexer->origins.items[i]);
	free(indexer->origins.items);
	free(indexer->active.items);
	free(indexer->new_origins.items);
	free(indexer->copies.items);
	free(indexer);
}

static void append(struct mt_indexer *indexer, struct mt_index_items *to, const void *bytes,
		   size_t size)
{
	if (!mt_vec_reserve(to, to->count + size)) {
		indexer->queues.holds.failed = true;
	} else if (size) {
		memcpy(to->items + to->count, bytes, size);
		to->count += size;
	}
}

/* The caller appends the more_bytes. */
static void put_item(struct mt_indexer *indexer, struct mt_index_items *to, enum mt_item_type type,
		     const void *data, size_t bytes, size_t more_bytes)
{
	const struct mt_item_head head = { (uint16_t)type, (uint16_t)(bytes + more_bytes) };

	append(indexer, to, &head, sizeof(head));
	append(indexer, to, data, bytes);
}

static struct mt_indexed_origin *add_origin(struct mt_indexer *indexer,
					    const struct mt_origin *origin)
{
	struct mt_indexed_origin *added = calloc(1, sizeof(*added));
	struct mt_origin_item item = {
		.instance = origin->instance,
		.pid = origin->pid,
		.run = origin->run,
		.rank = origin->rank,
		.flags = origin->flags,
		.method = origin->method,
	};

	if (!added)
		return NULL;
	added->origin = origin;
	added->traffic.origin = indexer->origin_count++;
	added->is_log = origin->method == MT_BY_LOG;
	added->is_opaque = origin->flags & MT_SNAPSHOT || origin->method > MT_BY_RINGS;
	mt_copy_text(item.host, sizeof(item.host), origin->host);
	mt_copy_text(item.device, sizeof(item.device), origin->device);
	put_item(indexer, &indexer->new_origins, MT_ITEM_ORIGIN, &item, sizeof(item), 0);
	indexer->block.flags |=
		MT_BLOCK_IRREGULAR | (origin->flags & MT_UPTIME ? MT_BLOCK_HAS_GUESSES : 0);
	return indexer->origins.items[origin->index] = added;
}

/* NULL when out of memory. */
static struct mt_indexed_origin *find_origin(struct mt_indexer *indexer,
					     const struct mt_origin *origin)
{
	struct mt_indexed_origin *found = NULL;

	if (mt_vec_reserve(&indexer->origins, (size_t)origin->index + 1) &&
	    mt_vec_reserve(&indexer->active, indexer->active.count + 1)) {
		found = indexer->origins.items[origin->index];
		found = found ? found : add_origin(indexer, origin);
	}
	if (found && !found->last_record) {
		indexer->active.items[indexer->active.count++] = found;
		found->has_received = false;
		found->lowest_receive_stamp[false] = found->lowest_receive_stamp[true] = UINT64_MAX;
	}
	indexer->queues.holds.failed |= !found;
	return found;
}

static inline void note_time(struct times *times, uint64_t host_ns)
{
	if (mt_unlikely(host_ns < times->earliest_ns)) {
		times->earliest_ns = host_ns;
		times->start_ns = times->start_ns ? times->start_ns : host_ns;
	}
	times->last_ns = host_ns;
	times->latest_ns = MT_MAX(times->latest_ns, host_ns);
	if (mt_likely(host_ns >= times->file_latest_ns))
		times->file_latest_ns = host_ns;
	else
		times->lag_ns = MT_MAX(times->lag_ns, times->file_latest_ns - host_ns);
}

/* Adds the first entries, as long as they have one origin. Returns how many. */
static size_t add_run(struct mt_indexer *indexer, const struct mt_ring_entry *entries, size_t most)
{
	struct mt_indexed_origin *origin = find_origin(indexer, entries[0].key.origin);
	struct times times = indexer->times;
	uint16_t entry_bytes = indexer->block.entry_bytes;
	size_t count = 0;

	if (!origin)
		return most;
	times.last_ns = origin->traffic.last_ns;
	for (; count < most && entries[count].key.origin == entries[0].key.origin; count++) {
		if (mt_likely(entries[count].fields.flags & MT_HAS_HOST_TIME))
			note_time(&times, entries[count].host_ns);
		entry_bytes = MT_MAX(entry_bytes, entries[count].key.size);
	}
	indexer->times = times;
	indexer->block.entry_bytes = entry_bytes;
	origin->traffic.last_ns = times.last_ns;
	origin->last_record = indexer->records += (uint32_t)count;
	indexer->block.flags |= mt_judge_entries(&indexer->queues, origin, entries, count);
	return count;
}

void mt_indexer_add_entries(struct mt_indexer *indexer, const struct mt_ring_entry *entries,
			    size_t count)
{
	for (size_t done = 0; done < count && !indexer->queues.holds.failed;)
		done += add_run(indexer, entries + done, count - done);
}

static void add_waiting(struct mt_indexer *indexer)
{
	mt_indexer_add_entries(indexer, indexer->waiting, indexer->waiting_count);
	indexer->waiting_count = 0;
}

static void copy_object(struct mt_indexer *indexer, const struct mt_indexed_origin *origin,
			const struct mt_record *record)
{
	const struct mt_object_item item = {
		.latest_ns = indexer->times.file_latest_ns,
		.host_ns = record->host_ns,
		.wr_id = record->wr_id,
		.position = record->position,
		.origin = origin->traffic.origin,
		.number = record->number,
		.generation = record->generation,
		.tid = record->tid,
		.flags = (uint16_t)record->flags,
		.kind = record->kind,
		.qp_type = (uint8_t)MT_MIN(record->qp_type, MT_QP_OTHER),
	};

	indexer->objects++;
	put_item(indexer, &indexer->copies, MT_ITEM_OBJECT, &item, sizeof(item), record->size);
	append(indexer, &indexer->copies, record->data, record->size);
	if (indexer->copies.count > COPIES_BYTES_MAX)
		indexer->block.flags |= MT_BLOCK_IRREGULAR;
}

/* Its queues are closed, in every origin that it has. */
static void end_process(struct mt_indexer *indexer, const struct mt_record *record)
{
	uint32_t event;

	mt_record_get(record, &event, sizeof(event));
	for (size_t i = 0; event == MT_DESTROY && i < indexer->origins.capacity; i++) {
		struct mt_indexed_origin *origin = indexer->origins.items[i];

		if (origin && origin->origin->process == record->origin->process)
			origin->is_opaque = true;
	}
}

static __attribute__((noinline)) void add_other(struct mt_indexer *indexer,
						const struct mt_record *record)
{
	struct mt_indexed_origin *origin;

	add_waiting(indexer);
	origin = indexer->queues.holds.failed ? NULL : find_origin(indexer, record->origin);
	if (!origin)
		return;
	origin->last_record = ++indexer->records;
	if (record->flags & MT_HAS_HOST_TIME) {
		note_time(&indexer->times, record->host_ns);
		origin->traffic.last_ns = record->host_ns;
	}
	indexer->block.flags |= mt_judge_other(&indexer->queues, origin, record);
	if (mt_kind_is_entry(record->kind))
		indexer->block.entry_bytes =
			(uint16_t)MT_MAX(indexer->block.entry_bytes, record->size);
	if (record->kind == MT_PROCESS)
		end_process(indexer, record);
	if (!(indexer->block.flags & MT_BLOCK_IRREGULAR))
		copy_object(indexer, origin, record);
}

void mt_indexer_add(struct mt_indexer *indexer, const struct mt_record *record)
{
	struct mt_ring_entry *entry = &indexer->waiting[indexer->waiting_count];
	const uint8_t *data = record->data;
	const uint8_t kind = record->kind;

	if (mt_unlikely(!mt_kind_has_device_bytes(kind))) {
		add_other(indexer, record);
		return;
	}
	entry->key.origin = record->origin;
	entry->host_ns = record->host_ns;
	entry->key.number = entry->fields.qpn = record->number;
	entry->key.generation = record->generation;
	entry->fields.flags = (uint16_t)record->flags;
	entry->key.size = (uint16_t)record->size;
	entry->key.kind = kind;
	entry->fields.qp_type = record->qp_type;
	if (kind == MT_CQE) {
		const uint8_t *cqe = mt_cqe_half(data, record->size);

		entry->timestamp = mt_be64(cqe + MT_CQE_STAMP_AT);
		entry->fields.qpn = mt_cqe_qpn(cqe);
		entry->fields.user_index = mt_be32(cqe + 32) & 0xffffff;
		entry->fields.index = mt_cqe_wqe_counter(cqe);
		entry->fields.opcode = cqe[63];
	} else if (kind == MT_SEND_WQE) {
		entry->fields.index = mt_wqe_index(data);
		entry->fields.opcode = (uint8_t)mt_wqe_op(data);
		entry->fields.ds_byte = (uint8_t)mt_wqe_ds(data);
	} else {
		entry->fields.index = (uint16_t)record->position;
	}
	if (mt_unlikely(++indexer->waiting_count == MT_JUDGED_AT_ONCE))
		add_waiting(indexer);
}

static int by_last_record(const void *a, const void *b)
{
	const struct mt_indexed_origin *const *left = a, *const *right = b;

	return (int)(*left)->last_record - (int)(*right)->last_record;
}

static void put_traffic(struct mt_indexer *indexer, struct mt_index_items *items)
{
	if (indexer->active.count > 1)
		qsort(indexer->active.items, indexer->active.count,
		      sizeof(struct mt_indexed_origin *), by_last_record);
	for (size_t i = 0; i < indexer->active.count; i++) {
		struct mt_indexed_origin *origin = indexer->active.items[i];

		if (!(indexer->block.flags & MT_BLOCK_IRREGULAR))
			put_item(indexer, items, MT_ITEM_TRAFFIC, &origin->traffic,
				 sizeof(origin->traffic), 0);
		const uint64_t received_from_ns =
			mt_received_from_ns(origin, indexer->block.earliest_ns);

		indexer->block.received_from_ns =
			MT_MIN(indexer->block.received_from_ns, received_from_ns);
		origin->traffic = (struct mt_traffic_item){ .origin = origin->traffic.origin };
		origin->last_record = 0;
	}
}

static void put_blocks(struct mt_indexer *indexer, struct mt_index_items *items,
		       enum mt_item_type type, const struct mt_block_list *list)
{
	for (size_t i = 0; i < list->count; i++) {
		const uint32_t back = indexer->queues.holds.block - 1 - list->items[i];

		put_item(indexer, items, type, &back, sizeof(back), 0);
	}
}

bool mt_indexer_end_block(struct mt_indexer *indexer, struct mt_index_items *items)
{
	struct mt_holds *holds = &indexer->queues.holds;
	struct mt_block_item *block = &indexer->block;

	add_waiting(indexer);
	if (holds->failed)
		return false;
	mt_holds_end_block(holds);
	block->start_ns = indexer->times.start_ns;
	block->earliest_ns = indexer->times.earliest_ns;
	block->latest_ns = indexer->times.latest_ns;
	block->lag_ns = indexer->times.lag_ns;
	if (indexer->objects > FEW_OBJECTS + indexer->records / RECORDS_PER_OBJECT)
		block->flags |= MT_BLOCK_IRREGULAR;
	if (!block->earliest_ns || block->latest_ns >= TIME_MAX_NS)
		block->flags |= MT_BLOCK_HAS_GUESSES;
	block->pending = (uint32_t)holds->most_room;
	append(indexer, items, indexer->new_origins.items, indexer->new_origins.count);
	if (!(block->flags & MT_BLOCK_IRREGULAR))
		append(indexer, items, indexer->copies.items, indexer->copies.count);
	put_traffic(indexer, items);
	put_blocks(indexer, items, MT_ITEM_RETIRES, &holds->retired);
	put_blocks(indexer, items, MT_ITEM_RELEASES, &holds->released);
	put_item(indexer, items, MT_ITEM_BLOCK, block, sizeof(*block), 0);
	begin_block(indexer);
	return !holds->failed;
}
