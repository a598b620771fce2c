#include "decode/join/internal.h"

/* A loss of this many entries could carry a 16-bit index half way round. */
#define LONG_GAP_ENTRIES 2048
/* Records, which another core may have written. */
#define FETCHED_AHEAD 48

int mt_join_new(const struct mt_join_options *options, const struct mt_join_hooks *hooks,
		struct mt_join **result, struct mt_error *err)
{
	struct mt_join *join = calloc(1, sizeof(*join));

	if (!join)
		return mt_fail_memory(err);
	join->latest_ns = MT_NO_TIME;
	if (options)
		join->options = *options;
	if (hooks)
		join->hooks = *hooks;
	if (mt_filter_is_empty(join->options.filter))
		join->options.filter = NULL;
	join->notes.no_origin_selected = mt_filter_names_origins(join->options.filter);
	join->defer_posted = mt_filter_needs_outcome(join->options.filter);
	*result = join;
	return 0;
}

void mt_join_free(struct mt_join *join)
{
	if (!join)
		return;
	mt_wire_free(join);
	mt_queues_free(join);
	mt_connections_free(&join->connections);
	mt_lifetimes_free(join);
	mt_regions_free(&join->regions);
	mt_map_free(&join->pending_by_slot, NULL);
	mt_map_free(&join->receiver_by_index, NULL);
	mt_slabs_free(&join->slabs);
	for (size_t i = 0; i < join->origins.count; i++)
		free(join->origins.items[i].clock);
	free(join->origins.items);
	free(join);
}

void mt_join_set_hooks(struct mt_join *join, const struct mt_join_hooks *hooks)
{
	join->hooks = *hooks;
}

static size_t extend(size_t *room_bytes, size_t bytes)
{
	const size_t at = *room_bytes;

	*room_bytes += MT_ROUND_UP(bytes, sizeof(uint64_t));
	return at;
}

size_t mt_join_extend_queues(struct mt_join *join, size_t bytes)
{
	return sizeof(struct mt_queue_state) + extend(&join->queue_room_bytes, bytes);
}

size_t mt_join_extend_requests(struct mt_join *join, size_t bytes)
{
	return offsetof(struct mt_pending, data) + extend(&join->request_room_bytes, bytes);
}

struct mt_origin_state *mt_join_add_origin(struct mt_join *join, const struct mt_origin *origin)
{
	struct mt_origin_state *state;

	if (!mt_vec_reserve(&join->origins, (size_t)origin->index + 1))
		return NULL;
	join->origins.count = MT_MAX(join->origins.count, (size_t)origin->index + 1);
	state = &join->origins.items[origin->index];
	state->last_ns = MT_NO_TIME;
	state->process = mt_process_get(join, origin);
	if (join->options.filter && mt_filter_names(join->options.filter, origin))
		join->notes.no_origin_selected = false;
	return state->process ? state : NULL;
}

static struct mt_origin_state *origin_state(struct mt_join *join, const struct mt_origin *origin)
{
	if (mt_likely(origin->index < join->origins.count &&
		      join->origins.items[origin->index].process))
		return &join->origins.items[origin->index];
	return mt_join_add_origin(join, origin);
}

/* Times since boot and times since 1970 each count from the first of their kind. */
static int64_t host_time(struct mt_join *join, const struct mt_record *record)
{
	const bool uptime = record->origin->flags & MT_UPTIME;
	uint64_t *start_ns = uptime ? &join->uptime_start_ns : &join->start_ns;
	bool *started = uptime ? &join->uptime_started : &join->started;

	if (!(record->flags & MT_HAS_HOST_TIME))
		return MT_NO_TIME;
	if (mt_unlikely(!*started))
		*start_ns = record->host_ns;
	*started = true;
	return mt_time_clamp((int64_t)(record->host_ns - *start_ns));
}

static void set_nic_time(struct mt_join *join, struct mt_clock *clock, struct mt_entry *entry)
{
	struct mt_nic_time time;
	const struct mt_join_options *options = &join->options;
	const bool automatic = options->stamp_format == MT_STAMP_AUTO;
	struct mt_stamp stamp = {
		.value = entry->completion.timestamp,
		.khz = options->clock_khz,
		/* What a sweep found may have been posted, and completed, well before. */
		.post_ns = entry->request && !mt_request_first_seen(entry->request) ?
				   entry->request->post_ns :
				   MT_NO_TIME,
		/* The time on a log's line is coarse, and is when it was printed. */
		.poll_ns = entry->record->origin->method == MT_BY_LOG ? MT_NO_TIME : entry->host_ns,
		.assumed_ns = entry->host_ns == MT_NO_TIME ? 0 : entry->host_ns,
		.is_realtime = options->stamp_format == MT_STAMP_REALTIME ||
			       (automatic && entry->record->flags & MT_REALTIME_STAMP),
	};

	/* A snapshot's CQEs are leftovers of unknown age, in no order between one CQ and the next.
	 */
	if (!stamp.value || entry->record->origin->flags & MT_SNAPSHOT)
		return;
	if (automatic && !stamp.is_realtime && mt_stamp_looks_realtime(stamp.value))
		join->notes.guessed_realtime = stamp.is_realtime = true;
	if (!stamp.is_realtime && !stamp.khz && !clock->khz) {
		join->notes.unknown_rate = true;
		if (!options->fallback_khz)
			return;
		/* No error can be stated for a guess. */
		stamp.khz = options->fallback_khz;
		stamp.poll_ns = MT_NO_TIME;
	}
	if (stamp.poll_ns != MT_NO_TIME && mt_clock_is_sampled(clock, &stamp))
		join->notes.sampled_times++;
	else if (stamp.poll_ns != MT_NO_TIME)
		join->notes.bounded_times++;
	time = mt_clock_convert(clock, &stamp);
	entry->nic_ns = time.ns;
	if (entry->host_ns == MT_NO_TIME && time.ns != MT_NO_TIME)
		entry->at_ns = time.ns;
	entry->nic_error_ns = time.error_ns;
}

static void note_loss(struct mt_join *join, const struct mt_entry *entry)
{
	const struct mt_record *record = entry->record;
	struct mt_loss_data loss;

	mt_record_get(record, &loss, offsetof(struct mt_loss_data, text));
	join->notes.still_written |= (record->flags & MT_STILL_WRITTEN) != 0;
	if (loss.cause == MT_LOSS_FALLBACK || record->flags & MT_STILL_WRITTEN)
		return;
	mt_gap_note(join, entry, &loss);
	join->gaps++;
	join->long_gaps +=
		loss.entries >= LONG_GAP_ENTRIES || (loss.cause == MT_LOSS_BLOCK && !loss.entries);
	if (loss.cause == MT_LOSS_WINDOW)
		return;
	join->notes.losses++;
	join->notes.lost_entries += loss.entries;
}

/* False when out of memory. */
static bool need_clock(struct mt_origin_state *state)
{
	static const struct mt_clock unknown;

	if (mt_unlikely(!state->clock))
		state->clock = mt_memdup(&unknown, sizeof(unknown));
	return state->clock;
}

static void note_device(struct mt_origin_state *state, const struct mt_record *record)
{
	mt_record_get(record, &state->device, sizeof(state->device));
	state->has_device = true;
	if (!state->clock->khz)
		state->clock->khz = state->device.clock_khz;
}

static void name_subject(const struct mt_join *join, struct mt_entry *entry, uint32_t element)
{
	const struct mt_record *record = entry->record;
	const enum mt_queue_class class = element == MT_OF_SRQ ? MT_CLASS_SRQ : MT_CLASS_QP;

	if (element == MT_OF_QP || element == MT_OF_SRQ)
		entry->queue = (struct mt_queue *)mt_queue_find(join, record->origin, class,
								record->number);
}

static int prepare_other(struct mt_join *join, struct mt_origin_state *state,
			 struct mt_entry *entry, struct mt_error *err)
{
	const struct mt_record *record = entry->record;
	struct mt_clock_data sample;
	struct mt_async_data event;

	mt_entry_decode(entry, record, MT_QP_UNKNOWN);
	switch (record->kind) {
	case MT_QP:
	case MT_SRQ:
		return mt_queue_describe(join, entry, err);
	case MT_PROCESS:
	case MT_CQ:
		return mt_lifetime_apply(join, entry, err);
	case MT_MR:
		return mt_regions_apply(join, entry, err);
	case MT_DEVICE:
		if (!need_clock(state))
			return mt_fail_memory(err);
		note_device(state, record);
		return 0;
	case MT_CLOCK:
		if (!need_clock(state))
			return mt_fail_memory(err);
		mt_record_get(record, &sample, sizeof(sample));
		mt_clock_sample(state->clock, &sample, entry->host_ns);
		return 0;
	case MT_LOSS:
		note_loss(join, entry);
		return 0;
	case MT_ASYNC_EVENT:
		mt_record_get(record, &event, sizeof(event));
		name_subject(join, entry, event.element);
		return 0;
	case MT_ERROR_LINE:
		name_subject(join, entry, MT_OF_QP);
		if (entry->queue)
			mt_lifetime_note_error(entry->queue, MT_NO_TIME);
		return 0;
	default:
		return 0;
	}
}

/* Decodes the entry, and finds its queue and the request that it completes. */
static int prepare(struct mt_join *join, struct mt_origin_state *state, struct mt_entry *entry,
		   struct mt_error *err)
{
	int ret;

	switch (entry->record->kind) {
	case MT_CQE:
	case MT_VERBS_WC:
		ret = mt_match_prepare_completion(join, entry, err);
		if (entry->completion.timestamp && !need_clock(state))
			return mt_fail_memory(err);
		set_nic_time(join, state->clock, entry);
		return ret;
	case MT_SEND_WQE:
	case MT_RECV_WQE:
	case MT_SRQ_WQE:
	case MT_VERBS_SEND:
	case MT_VERBS_RECV:
	case MT_VERBS_SRQ_RECV:
		return mt_match_prepare_post(join, entry, err);
	case MT_WIRE_MESSAGE:
	case MT_WIRE_EVENT:
		return mt_wire_prepare(join, entry, err);
	default:
		return prepare_other(join, state, entry, err);
	}
}

static int apply(struct mt_join *join, const struct mt_entry *entry, struct mt_error *err)
{
	const uint8_t kind = entry->record->kind;

	if (entry->role == MT_COMPLETES)
		return mt_match_completion(join, entry, err);
	if (entry->role == MT_POSTS)
		return kind == MT_WIRE_MESSAGE ? mt_wire_post(join, entry, err) :
						 mt_match_post(join, entry, err);
	if (kind == MT_QP || kind == MT_SRQ || kind == MT_PROCESS)
		return mt_queue_apply_event(join, entry, err);
	return 0;
}

static void note_record(struct mt_join_notes *notes, struct mt_origin_state *state,
			const struct mt_record *record)
{
	if (!mt_kind_is_entry(record->kind)) {
		notes->objects += record->kind != MT_LOSS;
		return;
	}
	notes->entries++;
	if (mt_likely(state->has_entries))
		return;
	state->has_entries = true;
	notes->runs = MT_MAX(notes->runs, record->origin->run);
	notes->snapshot |= record->origin->flags & MT_SNAPSHOT;
	notes->simulated |= record->origin->flags & MT_SIMULATED;
	notes->replayed |= (record->origin->flags & MT_REPLAYED) != 0;
}

static int push_record(struct mt_join *join, const struct mt_record *record, struct mt_error *err)
{
	struct mt_origin_state *state = origin_state(join, record->origin);
	const bool is_entry = mt_kind_is_entry(record->kind);
	struct mt_entry entry;
	int ret = 0;

	if (!state)
		return mt_fail_memory(err);
	if (mt_unlikely(record->kind == MT_SKIPPED)) {
		mt_skipped_apply(join, state, record);
		return 0;
	}
	note_record(&join->notes, state, record);
	if (join->options.completions_only && record->kind == MT_SEND_WQE &&
	    record->origin->method == MT_BY_LOG && !(record->flags & MT_HAS_HOST_TIME))
		return 0;
	entry.record = record;
	entry.queue = NULL;
	entry.request = NULL;
	entry.event = 0;
	entry.region = entry.freed_region = NULL;
	entry.host_ns = host_time(join, record);
	entry.nic_ns = entry.nic_error_ns = MT_NO_TIME;
	entry.at_ns = entry.host_ns != MT_NO_TIME ? entry.host_ns : state->last_ns;
	if (join->on_wire.count && entry.host_ns != MT_NO_TIME)
		ret = mt_wire_advance(join, entry.host_ns, err);
	if (!ret)
		ret = prepare(join, state, &entry, err);
	if (ret)
		return ret;
	state->last_ns = entry.at_ns;
	if (entry.host_ns != MT_NO_TIME)
		join->latest_ns = state->process->latest_ns = entry.host_ns;
	join->notes.timed |= is_entry && entry.at_ns != MT_NO_TIME;
	if (join->hooks.entry &&
	    (!join->options.filter || mt_filter_entry(join->options.filter, &entry))) {
		ret = join->hooks.entry(join->hooks.arg, &entry, err);
	}
	return ret ? ret : apply(join, &entry, err);
}

MT_FLATTEN int mt_join_push(struct mt_join *join, const struct mt_record *records, size_t count,
			    struct mt_error *err)
{
	int ret = 0;

	for (size_t i = 0; i < count && !ret; i++) {
		if (join->queues.count > MT_CACHED_QUEUES && i + MT_PREFETCHED_RECORDS < count)
			mt_queues_prefetch(join, &records[i]);
		if (i + FETCHED_AHEAD < count) {
			mt_prefetch_line(&records[i + FETCHED_AHEAD]);
			mt_prefetch_line(records[i + FETCHED_AHEAD / 2].data);
			mt_prefetch_line(records[i + FETCHED_AHEAD / 2].data + MT_CQE_BYTES - 1);
		}
		ret = push_record(join, &records[i], err);
	}
	return ret;
}

int mt_join_finish(struct mt_join *join, struct mt_error *err)
{
	const struct mt_filter *filter = join->options.filter;
	int ret = mt_wire_advance(join, INT64_MAX, err);

	for (size_t i = 0; !ret && i < join->queues.count; i++) {
		ret = mt_pending_abandon(join, &join->queues.items[i]->sends, MT_OUTSTANDING, err);
		if (!ret)
			ret = mt_pending_abandon(join, &join->queues.items[i]->recvs,
						 MT_OUTSTANDING, err);
	}
	join->notes.unmatched_flows = mt_senders_count_missed(join);
	join->notes.untimed = filter && (filter->has_from || filter->has_to) &&
			      join->notes.entries && !join->notes.timed;
	join->notes.finished = true;
	return ret || join->options.without_peers ? ret : mt_infer_peers(join, err);
}

const struct mt_join_notes *mt_join_notes(const struct mt_join *join)
{
	return &join->notes;
}

uint64_t mt_join_start_ns(const struct mt_join *join)
{
	return join->started ? join->start_ns : join->uptime_start_ns;
}

uint64_t mt_join_gaps(const struct mt_join *join)
{
	return join->gaps;
}

const struct mt_device_data *mt_join_device(const struct mt_join *join,
					    const struct mt_origin *origin)
{
	if (origin->index >= join->origins.count || !join->origins.items[origin->index].has_device)
		return NULL;
	return &join->origins.items[origin->index].device;
}

void mt_join_notes_merge(struct mt_join_notes *into, const struct mt_join_notes *from)
{
	into->entries += from->entries;
	into->objects += from->objects;
	into->lost_entries += from->lost_entries;
	into->losses += from->losses;
	into->compressed_cqes += from->compressed_cqes;
	into->page_faults += from->page_faults;
	into->sampled_times += from->sampled_times;
	into->bounded_times += from->bounded_times;
	into->aborted_wqes += from->aborted_wqes;
	into->evicted_requests += from->evicted_requests;
	into->pending_limit_bytes = MT_MAX(into->pending_limit_bytes, from->pending_limit_bytes);
	into->unmatched_flows += from->unmatched_flows;
	into->untracked_objects += from->untracked_objects;
	into->still_written |= from->still_written;
	into->runs = MT_MAX(into->runs, from->runs);
	into->no_origin_selected &= from->no_origin_selected;
	into->connections_cut |= from->connections_cut;
	into->snapshot |= from->snapshot;
	into->simulated |= from->simulated;
	into->replayed |= from->replayed;
	into->unknown_rate |= from->unknown_rate;
	into->guessed_realtime |= from->guessed_realtime;
	into->timed |= from->timed;
	into->untimed = (into->untimed || from->untimed) && !into->timed;
}
