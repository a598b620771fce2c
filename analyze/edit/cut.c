#include "analyze/edit/cut.h"

/* Past this many keys in use, every MR is kept. */
#define KEYS_MAX 500000

struct bits {
	uint64_t *items;
	size_t count, capacity;
};

struct mt_cut {
	struct mt_join_options options;
	struct mt_pass *scan, *second_pass;
	struct bits requests, queues; /* those that stay, by sequence and by index */
	struct bits origins; /* those that have had their loss */
	struct mt_map keys;
	struct mt_loss_record loss;

	/* Of the record that is being judged. */
	const struct mt_record *record;
	bool keep;
	bool kept_last_entry;
};

static bool set_bit(struct bits *bits, uint64_t at)
{
	if (!mt_vec_reserve(bits, at / 64 + 1))
		return false;
	bits->items[at / 64] |= UINT64_C(1) << at % 64;
	return true;
}

static bool has_bit(const struct bits *bits, uint64_t at)
{
	return at / 64 < bits->capacity && bits->items[at / 64] >> at % 64 & 1;
}

static bool need_key(struct mt_cut *cut, uint32_t key)
{
	return cut->keys.count == KEYS_MAX || mt_map_put(&cut->keys, key, 0, cut);
}

static int scan_request(void *arg, const struct mt_request *request, struct mt_error *err)
{
	struct mt_cut *cut = arg;
	struct mt_sge sges[MT_SGE_MAX];
	uint32_t count;
	bool ok;

	/* Without the WQE that took its place, an aborted one would pass for a request. */
	if (request->outcome == MT_ABORTED)
		return 0;
	ok = set_bit(&cut->requests, request->sequence) &&
	     set_bit(&cut->queues, request->queue->index);
	if (request->work.traits & MT_WQE_HAS_REMOTE)
		ok = ok && need_key(cut, request->work.rkey);
	count = mt_request_sges(request, sges);
	for (uint32_t i = 0; i < count; i++)
		ok = ok && need_key(cut, sges[i].lkey);
	return ok ? 0 : mt_fail_memory(err);
}

/* An event or an error line needs its queue as a request does. */
static int scan_entry(void *arg, const struct mt_entry *entry, struct mt_error *err)
{
	struct mt_cut *cut = arg;
	const uint8_t kind = entry->record->kind;

	if (!entry->queue || (kind != MT_ERROR_LINE && kind != MT_ASYNC_EVENT) ||
	    (kind == MT_ASYNC_EVENT && cut->options.filter->qpns.count))
		return 0;
	return set_bit(&cut->queues, entry->queue->index) ? 0 : mt_fail_memory(err);
}

int mt_cut_new(const struct mt_join_options *options, struct mt_cut **result, struct mt_error *err)
{
	struct mt_cut *cut = calloc(1, sizeof(*cut));
	static const struct mt_analysis_ops ops = { .entry = scan_entry, .retired = scan_request };
	int ret;

	if (!cut)
		return mt_fail_memory(err);
	cut->options = *options;
	ret = mt_pass_new(options, &cut->scan, err);
	if (!ret)
		ret = mt_pass_add(cut->scan, &ops, cut, NULL, err);
	if (ret)
		mt_cut_free(cut);
	else
		*result = cut;
	return ret;
}

struct mt_pass *mt_cut_scan(const struct mt_cut *cut)
{
	return cut->scan;
}

static bool is_region_needed(const struct mt_cut *cut, const struct mt_record *record)
{
	struct mt_mr_data region;

	mt_record_get(record, &region, sizeof(region));
	return cut->keys.count == KEYS_MAX || mt_map_get(&cut->keys, record->number, 0) ||
	       mt_map_get(&cut->keys, region.rkey, 0);
}

static bool is_object_needed(const struct mt_cut *cut, const struct mt_entry *entry)
{
	const struct mt_filter *filter = cut->options.filter;
	const struct mt_record *record = entry->record;
	struct mt_loss_data loss;

	if (record->kind == MT_MR)
		return is_region_needed(cut, record);
	if (record->kind == MT_POLLING)
		return (!filter->has_from || entry->host_ns >= filter->from_ns) &&
		       (!filter->has_to || entry->host_ns < filter->to_ns);
	if (record->kind != MT_LOSS)
		return !entry->queue || has_bit(&cut->queues, entry->queue->index);
	/* Entries that were dropped before the window are not missing from it. */
	mt_record_get(record, &loss, offsetof(struct mt_loss_data, text));
	return loss.cause != MT_LOSS_DROPPED || !filter->has_from || entry->host_ns == MT_NO_TIME ||
	       entry->host_ns >= filter->from_ns;
}

/* An entry that posts or completes a request is judged again by the next two hooks. */
static int judge_entry(void *arg, const struct mt_entry *entry, struct mt_error *err)
{
	struct mt_cut *cut = arg;

	(void)err;
	cut->keep = mt_filter_entry(cut->options.filter, entry);
	if (!mt_kind_is_entry(entry->record->kind))
		cut->keep = cut->keep && is_object_needed(cut, entry);
	else if (entry->role == MT_POSTS && entry->record->flags & MT_ERROR_DUMP)
		cut->keep = cut->kept_last_entry;
	return 0;
}

static int judge_posting(void *arg, const struct mt_request *request, struct mt_error *err)
{
	struct mt_cut *cut = arg;

	(void)err;
	cut->keep = has_bit(&cut->requests, request->sequence);
	return 0;
}

static int judge_completion(void *arg, const struct mt_request *request, struct mt_error *err)
{
	if (request->outcome != MT_COMPLETED ||
	    request->completing != ((struct mt_cut *)arg)->record)
		return 0;
	return judge_posting(arg, request, err);
}

/* A queue needs its SRQ, and its peers for the check of remote keys. */
static bool need_related_queues(struct mt_cut *cut)
{
	const struct mt_join *join = mt_pass_join(cut->scan);
	bool ok = true;

	for (size_t i = 0; i < mt_join_connection_count(join) && ok; i++) {
		const struct mt_connection *connection = mt_join_connection(join, i);
		const struct mt_queue *peer =
			connection->datagram ? NULL : mt_recorded_peer(connection);

		if (peer && has_bit(&cut->queues, connection->queue->index))
			ok = set_bit(&cut->queues, peer->index);
	}
	for (size_t i = 0; i < mt_join_queue_count(join) && ok; i++) {
		const struct mt_queue *queue = mt_join_queue(join, i);

		if (queue->srq && has_bit(&cut->queues, i))
			ok = set_bit(&cut->queues, queue->srq->index);
	}
	return ok;
}

static int begin_second_pass(struct mt_cut *cut, struct mt_error *err)
{
	static const struct mt_analysis_ops ops = { .entry = judge_entry,
						    .posted = judge_posting,
						    .retired = judge_completion };
	struct mt_join_options unfiltered = cut->options;
	int ret;

	if (!need_related_queues(cut))
		return mt_fail_memory(err);
	mt_pass_free(cut->scan);
	cut->scan = NULL;
	unfiltered.filter = NULL;
	ret = mt_pass_new(&unfiltered, &cut->second_pass, err);
	return ret ? ret : mt_pass_add(cut->second_pass, &ops, cut, NULL, err);
}

static const struct mt_record *make_loss(struct mt_cut *cut, const struct mt_record *first)
{
	struct mt_record *loss = mt_loss_make(&cut->loss, first->origin, MT_LOSS_WINDOW, 0,
					      "a filter left entries out, here and later");

	loss->flags = first->flags & MT_HAS_HOST_TIME;
	loss->host_ns = first->host_ns;
	loss->position = MT_WHOLE_REQUESTS;
	return loss;
}

int mt_cut_take(struct mt_cut *cut, const struct mt_record *record, const struct mt_record **kept,
		struct mt_error *err)
{
	const struct mt_origin *origin = record->origin;
	int ret = cut->second_pass ? 0 : begin_second_pass(cut, err);

	cut->record = record;
	if (!ret)
		ret = mt_pass_push(cut->second_pass, record, 1, err);
	if (ret)
		return ret;
	*kept = cut->keep ? record : NULL;
	if (!mt_kind_is_entry(record->kind))
		return 0;
	cut->kept_last_entry = cut->keep;
	/* Another run or rank is left out whole, which makes no gap in this one. */
	if (cut->keep || !mt_filter_origin(cut->options.filter, origin) ||
	    has_bit(&cut->origins, origin->index))
		return 0;
	*kept = make_loss(cut, record);
	return set_bit(&cut->origins, origin->index) ? 0 : mt_fail_memory(err);
}

void mt_cut_free(struct mt_cut *cut)
{
	if (!cut)
		return;
	mt_pass_free(cut->scan);
	mt_pass_free(cut->second_pass);
	free(cut->requests.items);
	free(cut->queues.items);
	free(cut->origins.items);
	mt_map_free(&cut->keys, NULL);
	free(cut);
}
