#include "trace/index/skipping.h"

#include "trace/reader.h"

struct skipping {
	struct mt_source source;
	struct mt_source *trace;
	struct mt_source_context context;
	const struct mt_index *index;
	size_t next_block; /* one more than the count once the rest of the file is being read */
	enum mt_block_use use; /* of what is being read */
	size_t items_at, items_end; /* of a block that is being skipped */
	uint64_t order_ns; /* the latest time that has been given */
	struct mt_record record;
	struct mt_skipped_data skipped;
	const struct mt_origin *origins[]; /* of the index; NULL until needed */
};

static int start_record(struct skipping *skipping, uint32_t origin, struct mt_error *err)
{
	const struct mt_origin **known = &skipping->origins[origin];

	if (!*known) {
		const struct mt_origin like = mt_index_origin(skipping->index, origin);
		const int ret = mt_source_origin(&skipping->context, &like, known, err);

		if (ret)
			return ret;
	}
	skipping->record = (struct mt_record){ .origin = *known };
	return 1;
}

/* Its time gives it, and what follows it, their places among the records of other files. */
static void make_skipped(struct skipping *skipping, uint64_t order_ns,
			 const struct mt_skipped_data *data)
{
	struct mt_record *record = &skipping->record;

	skipping->skipped = *data;
	skipping->order_ns = record->host_ns = order_ns;
	record->flags = order_ns ? MT_HAS_HOST_TIME : 0;
	record->kind = MT_SKIPPED;
	record->number = MT_NO_NUMBER;
	record->data = (const uint8_t *)&skipping->skipped;
	record->size = sizeof(skipping->skipped);
}

/* Sets *again if the object itself is still to come. */
static int give_object(struct skipping *skipping, const struct mt_item *item, bool *again,
		       struct mt_error *err)
{
	struct mt_record *record = &skipping->record;
	struct mt_object_item object;
	int ret;

	memcpy(&object, item->data, sizeof(object));
	ret = start_record(skipping, object.origin, err);
	*again = object.latest_ns > MT_MAX(object.host_ns, skipping->order_ns);
	if (*again) {
		make_skipped(skipping, object.latest_ns, &(struct mt_skipped_data){ 0 });
		return ret;
	}
	record->data = item->data + sizeof(object);
	record->size = (uint32_t)(item->bytes - sizeof(object));
	record->host_ns = object.host_ns;
	record->wr_id = object.wr_id;
	record->position = object.position;
	record->number = object.number;
	record->generation = object.generation;
	record->tid = object.tid;
	record->flags = object.flags;
	record->kind = object.kind;
	record->qp_type = object.qp_type;
	return ret;
}

static int give_traffic(struct skipping *skipping, const struct mt_item *item, struct mt_error *err)
{
	struct mt_traffic_item traffic;
	int ret;

	memcpy(&traffic, item->data, sizeof(traffic));
	ret = start_record(skipping, traffic.origin, err);
	make_skipped(skipping, skipping->index->blocks.items[skipping->next_block - 1].order_to_ns,
		     &(struct mt_skipped_data){ traffic.last_ns, traffic.entries, traffic.requests,
						traffic.timestamps });
	return ret;
}

/* As a source's next(), for the block that is being skipped. */
static int next_stand_in(struct skipping *skipping, struct mt_error *err)
{
	size_t at = skipping->items_at;
	struct mt_item item;
	bool again = false;
	int ret = 0;

	while (!ret &&
	       mt_item_next(skipping->index->items.items, skipping->items_end, &at, &item)) {
		if (item.type == MT_ITEM_OBJECT)
			ret = give_object(skipping, &item, &again, err);
		else if (item.type == MT_ITEM_TRAFFIC)
			ret = give_traffic(skipping, &item, err);
		if (!again)
			skipping->items_at = at;
	}
	return ret;
}

/* Goes on to a block that is skipped, a run of blocks that are read alike, or the file's rest. */
static void advance(struct skipping *skipping)
{
	const struct mt_indexed_block *blocks = skipping->index->blocks.items;
	const size_t count = skipping->index->blocks.count, first = skipping->next_block++;

	if (first == count) {
		skipping->use = MT_USE_EXACTLY;
		mt_trace_read_range(skipping->trace, blocks[count - 1].end_offset, UINT64_MAX,
				    blocks[count - 1].records_before + blocks[count - 1].records);
		return;
	}
	skipping->use = (enum mt_block_use)blocks[first].use;
	if (skipping->use == MT_USE_STAND_INS) {
		skipping->items_at = blocks[first].items_at;
		skipping->items_end = blocks[first].items_end;
		return;
	}
	while (skipping->next_block < count && blocks[skipping->next_block].use == skipping->use)
		skipping->next_block++;
	mt_trace_read_range(skipping->trace, blocks[first].offset,
			    blocks[skipping->next_block - 1].end_offset,
			    blocks[first].records_before);
}

static int skipping_next(struct mt_source *source, const struct mt_record **record,
			 struct mt_error *err)
{
	struct skipping *skipping = MT_CONTAINER(source, struct skipping, source);

	for (;; advance(skipping)) {
		int ret;

		if (skipping->use == MT_USE_STAND_INS) {
			ret = next_stand_in(skipping, err);
			*record = &skipping->record;
		} else {
			ret = skipping->trace->next(skipping->trace, record, err);
		}
		if (ret == 1 && skipping->use == MT_USE_TO_CATCH_UP) {
			skipping->record = **record;
			skipping->record.flags |= MT_CATCHING_UP;
			*record = &skipping->record;
		}
		if (mt_likely(ret) || skipping->next_block > skipping->index->blocks.count)
			return ret;
	}
}

static void skipping_add_entries(struct mt_source *source, struct mt_record_batch *batch)
{
	struct skipping *skipping = MT_CONTAINER(source, struct skipping, source);
	const size_t before = batch->count;

	skipping->trace->add_entries(skipping->trace, batch);
	for (size_t i = before; skipping->use == MT_USE_TO_CATCH_UP && i < batch->count; i++)
		batch->records[i].flags |= MT_CATCHING_UP;
}

static void skipping_close(struct mt_source *source)
{
	struct skipping *skipping = MT_CONTAINER(source, struct skipping, source);

	skipping->trace->close(skipping->trace);
	free(skipping);
}

int mt_skipping_wrap(struct mt_source **source, const struct mt_index *index,
		     const struct mt_source_context *context, struct mt_error *err)
{
	struct skipping *skipping =
		calloc(1, sizeof(*skipping) + index->origins.count * sizeof(struct mt_origin *));

	if (!skipping)
		return mt_fail_memory(err);
	skipping->source = (struct mt_source){ .next = skipping_next,
					       .close = skipping_close,
					       .add_entries = skipping_add_entries };
	skipping->trace = *source;
	skipping->context = *context;
	skipping->index = index;
	advance(skipping);
	*source = (struct mt_source *)skipping;
	return 0;
}
