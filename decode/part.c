#include "decode/part.h"

/* A place counts from 1, and 0 is none. */
static size_t code_place(struct mt_codec *codec, const void *found, const void *items, size_t count)
{
	const size_t place =
		found ? (size_t)((const char *)found - (const char *)items) / sizeof(void *) + 1 :
			0;

	return mt_code_number(codec, place, count);
}

const struct mt_origin *mt_code_origin(struct mt_codec *codec, const struct mt_part *part,
				       const struct mt_origin *origin)
{
	size_t place = part->origins.count;

	while (place && part->origins.items[place - 1] != origin)
		place--;
	place = mt_code_number(codec, place, part->origins.count);
	return place ? part->origins.items[place - 1] : NULL;
}

static int by_queue(const void *a, const void *b)
{
	const struct mt_queue *left = a, *right = *(const struct mt_queue *const *)b;

	return (left->index > right->index) - (left->index < right->index);
}

const struct mt_queue *mt_code_queue(struct mt_codec *codec, const struct mt_part *part,
				     const struct mt_queue *queue)
{
	const struct mt_queue **items = part->queues.items;
	const size_t count = part->queues.count;
	const size_t place = code_place(
		codec,
		queue && count ? bsearch(queue, items, count, sizeof(void *), by_queue) : NULL,
		items, count);

	return place ? items[place - 1] : NULL;
}

static int by_connection(const void *a, const void *b)
{
	const struct mt_connection *left = a, *right = *(const struct mt_connection *const *)b;

	return (left->index > right->index) - (left->index < right->index);
}

const struct mt_connection *mt_code_connection(struct mt_codec *codec, const struct mt_part *part,
					       const struct mt_connection *connection)
{
	const struct mt_connection **items = part->connections.items;
	const size_t count = part->connections.count;
	const void *found = connection && count ? bsearch(connection, items, count, sizeof(void *),
							  by_connection) :
						  NULL;
	const size_t place = code_place(codec, found, items, count);

	return place ? items[place - 1] : NULL;
}

void mt_code_request_ref(struct mt_codec *codec, const struct mt_part *part,
			 struct mt_request_ref *ref)
{
	const size_t group = mt_code_begin(codec);

	ref->origin = mt_code_origin(codec, part, ref->origin);
	mt_codec_check(codec, ref->origin);
	MT_CODE(codec, ref->number, UINT32_MAX);
	MT_CODE(codec, ref->work.op, MT_OP_COUNT - 1);
	MT_CODE(codec, ref->work.traits, UINT32_MAX);
	MT_CODE(codec, ref->work.length, UINT64_MAX);
	MT_CODE(codec, ref->work.index, UINT16_MAX);
	MT_CODE(codec, ref->wr_id, UINT64_MAX);
	MT_CODE_TIMES(codec, &ref->post_ns);
	ref->latency_ns = mt_code_signed(codec, ref->latency_ns);
	MT_CODE(codec, ref->outcome, MT_ABORTED);
	MT_CODE(codec, ref->status, UINT8_MAX);
	MT_CODE_FLAGS(codec, &ref->has_wr_id, &ref->in_srq, &ref->posted);
	mt_code_end(codec, group);
}

void mt_part_free(struct mt_part *part)
{
	free(part->origins.items);
	free(part->queues.items);
	free(part->connections.items);
	*part = (struct mt_part){ 0 };
}
