#include "trace/index/index.h"

void mt_index_free(struct mt_index *index)
{
	free(index->items.items);
	free(index->blocks.items);
	free(index->origins.items);
	*index = (struct mt_index){ 0 };
}

size_t mt_index_bytes(const struct mt_index *index)
{
	return index->items.count + index->blocks.count * sizeof(struct mt_indexed_block);
}

struct mt_origin mt_index_origin(const struct mt_index *index, uint32_t nth)
{
	struct mt_origin_item item;
	struct mt_origin origin;

	memcpy(&item, index->items.items + index->origins.items[nth], sizeof(item));
	origin = (struct mt_origin){ .instance = item.instance,
				     .pid = item.pid,
				     .run = item.run,
				     .rank = item.rank,
				     .flags = item.flags,
				     .method = item.method };
	mt_copy_text(origin.host, sizeof(origin.host), item.host);
	mt_copy_text(origin.device, sizeof(origin.device), item.device);
	return origin;
}

static bool take_origin(struct mt_index *index, const struct mt_item *item)
{
	uint32_t *at =
		item->bytes == sizeof(struct mt_origin_item) ? mt_vec_push(&index->origins) : NULL;

	if (at)
		*at = (uint32_t)(item->data - index->items.items);
	return at;
}

static bool is_sound_object(const struct mt_index *index, const struct mt_item *item)
{
	struct mt_object_item object;

	if (item->bytes < sizeof(object) || item->bytes > sizeof(object) + MT_RECORD_BYTES_MAX)
		return false;
	memcpy(&object, item->data, sizeof(object));
	return object.origin < index->origins.count && mt_kind_is_copied(object.kind) &&
	       object.qp_type < MT_QP_TYPE_COUNT;
}

static bool take_block(struct mt_index *index, size_t nth, const struct mt_item *item)
{
	struct mt_indexed_block *block = &index->blocks.items[nth];
	const struct mt_indexed_block *before = nth ? block - 1 : NULL;
	struct mt_block_item stored;

	if (item->bytes != sizeof(stored))
		return false;
	memcpy(&stored, item->data, sizeof(stored));
	block->items_at = before ? before->items_end : 0;
	block->items_end = (uint32_t)(item->data + item->bytes - index->items.items);
	block->earliest_ns = stored.earliest_ns;
	block->latest_ns = stored.latest_ns;
	block->received_from_ns = stored.received_from_ns;
	block->lag_ns = stored.lag_ns;
	block->order_from_ns = before ? before->order_to_ns : 0;
	block->order_to_ns = MT_MAX(block->order_from_ns, stored.latest_ns);
	block->flags = stored.flags;
	index->start_ns = stored.start_ns;
	index->pending = MT_MAX(index->pending, stored.pending);
	index->entry_bytes = MT_MAX(index->entry_bytes, stored.entry_bytes);
	index->flags |= stored.flags;
	return stored.rules == MT_INDEX_RULES && (nth || stored.flags & MT_BLOCK_IRREGULAR);
}

static bool take_item(struct mt_index *index, size_t block, const struct mt_item *item)
{
	switch (item->type) {
	case MT_ITEM_ORIGIN:
		return take_origin(index, item);
	case MT_ITEM_OBJECT:
		return is_sound_object(index, item);
	case MT_ITEM_TRAFFIC:
		return item->bytes == sizeof(struct mt_traffic_item) &&
		       mt_le32(item->data + offsetof(struct mt_traffic_item, origin)) <
			       index->origins.count;
	case MT_ITEM_RETIRES:
	case MT_ITEM_RELEASES:
		if (item->bytes != sizeof(uint32_t) || mt_le32(item->data) > block)
			return false;
		if (item->type == MT_ITEM_RELEASES)
			index->blocks.items[block - mt_le32(item->data)].held_until =
				(uint32_t)block;
		return true;
	case MT_ITEM_BLOCK:
		return take_block(index, block, item);
	default:
		return false;
	}
}

bool mt_index_take_items(struct mt_index *index, size_t items_at, size_t *covered)
{
	struct mt_item item = { .type = MT_ITEM_BLOCK };

	while (mt_item_next(index->items.items, index->items.count, &items_at, &item)) {
		if (*covered == index->blocks.count || !take_item(index, *covered, &item))
			return false;
		*covered += item.type == MT_ITEM_BLOCK;
	}
	return items_at == index->items.count && item.type == MT_ITEM_BLOCK &&
	       *covered == index->blocks.count;
}
