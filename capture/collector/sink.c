#include "capture/collector/sink.h"

#include "base/pool.h"
#include "capture/collector/earlier.h"
#include "capture/collector/flight.h"
#include "capture/collector/omitted.h"
#include "capture/collector/trace_file.h"
#include "hw/cqe.h"

/* How much a kill of the recorder itself can cost. */
#define FLUSH_NS (250 * MT_NS_PER_MS)
#define FLIGHT_FLUSH_NS (100 * MT_NS_PER_MS)
#define THREAD_ADDRESS_SPACE_BYTES (UINT64_C(1) << 30)

struct mt_sink {
	const struct mt_record_options *options;
	struct mt_record_summary *summary;
	struct mt_live_file live;
	struct mt_flight *flight; /* instead of live */
	struct mt_pool *pool; /* NULL until the collector falls behind */
	uint64_t now_ns, flush_due_ns;
	uint64_t opens_ns, closes_ns; /* the window */
	struct mt_omitted early, late;
	uint64_t left_out_entries;
	bool takes_all; /* there is no window, no rotation and no failure */
	bool saw_flush, saw_error;
};

int mt_sink_open(const struct mt_record_options *options, struct mt_record_summary *summary,
		 uint64_t start_ns, struct mt_sink **result, struct mt_error *err)
{
	struct mt_sink *sink = calloc(1, sizeof(*sink));

	if (!sink)
		return mt_fail_memory(err);
	sink->options = options;
	sink->summary = summary;
	sink->now_ns = start_ns;
	sink->opens_ns = options->delay_ns ? start_ns + (uint64_t)options->delay_ns : 0;
	sink->closes_ns = options->duration_ns ? start_ns + (uint64_t)options->delay_ns +
							 (uint64_t)options->duration_ns :
						 UINT64_MAX;
	sink->takes_all = !options->delay_ns && !options->duration_ns && !options->last_bytes;

	const int ret = options->last_bytes ?
				mt_flight_open(summary, options, &sink->flight, err) :
				mt_live_file_open(&sink->live, summary->path, options->replace,
						  options->keep_payload, err);

	if (ret) {
		free(sink);
		return ret;
	}
	*result = sink;
	return 0;
}

int mt_sink_fd(const struct mt_sink *sink)
{
	return sink->flight ? -1 : sink->live.file.fd;
}

void mt_sink_fail(struct mt_sink *sink, const struct mt_error *err)
{
	struct mt_error text;

	sink->takes_all = false;
	if (sink->summary->write_failed)
		return;
	sink->summary->write_failed = true;
	mt_error_set(&text, "%s; the trace ends here, and the command is left to run", err->text);
	sink->options->warn(text.text);
}

static void store(struct mt_sink *sink, const struct mt_record *record)
{
	struct mt_error err;

	if (mt_unlikely(sink->summary->write_failed))
		return;
	if (sink->flight ? mt_flight_add(sink->flight, record, &err) :
			   mt_live_file_add(&sink->live, record, &err))
		mt_sink_fail(sink, &err);
}

static void flush(struct mt_sink *sink)
{
	struct mt_error err;

	sink->flush_due_ns = sink->now_ns + (sink->flight ? FLIGHT_FLUSH_NS : FLUSH_NS);
	if (!sink->summary->write_failed && (sink->flight ? mt_flight_flush(sink->flight, &err) :
							    mt_live_file_flush(&sink->live, &err)))
		mt_sink_fail(sink, &err);
}

/* Under a tight 'ulimit -v', a thread's stack and heap would take what the buffers need. */
static bool can_afford_thread(void)
{
	struct rlimit limit;

	return mt_usable_cores() > 1 &&
	       (getrlimit(RLIMIT_AS, &limit) || limit.rlim_cur >= THREAD_ADDRESS_SPACE_BYTES);
}

void mt_sink_set_behind(struct mt_sink *sink, bool is_behind)
{
	if (is_behind && !sink->pool && can_afford_thread())
		sink->pool = mt_pool_new(2);
	if (sink->flight)
		mt_flight_use_pool(sink->flight, is_behind ? sink->pool : NULL);
	else
		mt_live_file_use_pool(&sink->live, is_behind ? sink->pool : NULL);
}

void mt_sink_tick(struct mt_sink *sink, uint64_t now_ns)
{
	sink->now_ns = now_ns;
	if (now_ns >= sink->flush_due_ns)
		flush(sink);
}

void mt_sink_mark(struct mt_sink *sink, uint64_t now_ns)
{
	if (sink->flight)
		mt_flight_keep(sink->flight, now_ns);
}

static void tell_early(struct mt_sink *sink, uint64_t ns)
{
	struct mt_loss_record loss;

	for (size_t i = 0; i < sink->early.capacity; i++)
		if (sink->early.items[i].origin)
			store(sink,
			      mt_omitted_loss(&loss, &sink->early.items[i], ns, "by --delay"));
	free(sink->early.items);
	sink->early = (struct mt_omitted){ 0 };
}

static void leave_out(struct mt_sink *sink, const struct mt_record *record, uint64_t ns)
{
	const bool is_late = ns >= sink->closes_ns;
	struct mt_omitted *omitted = is_late ? &sink->late : &sink->early;
	struct mt_loss_record loss;
	struct mt_error err;

	sink->left_out_entries++;
	if (!mt_omitted_add(omitted, record->origin, 1, ns)) {
		mt_error_set(&err, "out of memory");
		mt_sink_fail(sink, &err);
	} else if (is_late && omitted->items[record->origin->index].entries == 1) {
		/*
		 * The loss must be written now, before the queues are destroyed, though its count
		 * is not yet known.
		 */
		store(sink,
		      mt_omitted_loss(&loss, &(struct mt_omitted_count){ .origin = record->origin },
				      ns, "from here on by --duration"));
	}
}

static uint32_t status_of(const struct mt_record *record)
{
	if (record->kind == MT_VERBS_WC)
		return mt_le32(record->data);
	if (record->kind != MT_CQE || !mt_cqe_is_error(mt_cqe_half(record->data, record->size)) ||
	    mt_record_is_page_fault(record))
		return MT_STATUS_SUCCESS;

	struct mt_completion completion;

	mt_cqe_decode(mt_cqe_half(record->data, record->size), &completion);
	return completion.status;
}

/* A flush may be only a QP being shut down, so the first real error is kept as well. */
static void store_watching(struct mt_sink *sink, const struct mt_record *record)
{
	const uint32_t status = status_of(record);
	const bool is_first = status != MT_STATUS_SUCCESS && !sink->saw_error &&
			      (status != MT_STATUS_FLUSH || !sink->saw_flush);

	if (is_first) {
		*(status == MT_STATUS_FLUSH ? &sink->saw_flush : &sink->saw_error) = true;
		mt_flight_keep(sink->flight, record->host_ns);
	}
	store(sink, record);
	if (is_first) {
		flush(sink);
		/*
		 * Write now: the flushes behind the error come at once, and the job may be killed
		 * for it.
		 */
		sink->flush_due_ns = 0;
	}
}

static void count_object(struct mt_record_summary *summary, const struct mt_record *record)
{
	struct mt_loss_data loss;

	summary->simulated |= (record->origin->flags & MT_SIMULATED) != 0;
	if (mt_kind_has_site(record->kind))
		summary->resources += mt_le32(record->data) == MT_CREATE;
	if (record->kind == MT_FAILED_CALL) {
		summary->failed_calls++;
		summary->entries_before_failed_call = summary->seen_entries;
		mt_record_get(record, &summary->last_failed_call,
			      sizeof(summary->last_failed_call));
	}
	if (record->kind != MT_LOSS)
		return;
	mt_record_get(record, &loss, sizeof(loss));
	if (loss.cause >= MT_LOSS_COUNT)
		return;
	if (loss.cause == MT_LOSS_DROPPED)
		summary->dropped_entries += loss.entries;
	if (!summary->losses[loss.cause]++)
		memcpy(summary->first_loss[loss.cause], loss.text, sizeof(loss.text));
}

static __attribute__((noinline)) void add_in_general(struct mt_sink *sink,
						     const struct mt_record *record)
{
	const uint64_t ns = record->flags & MT_HAS_HOST_TIME ? record->host_ns : sink->now_ns;

	if (mt_unlikely(sink->early.items) && ns >= sink->opens_ns)
		tell_early(sink, sink->opens_ns);
	if (mt_unlikely(!mt_kind_is_entry(record->kind))) {
		if (record->kind == MT_POLLING && (ns < sink->opens_ns || ns >= sink->closes_ns))
			return;
		count_object(sink->summary, record);
		store(sink, record);
		return;
	}
	sink->summary->seen_entries++;
	sink->summary->verbs_entries += mt_kind_is_verbs_call(record->kind);
	if (mt_unlikely(ns < sink->opens_ns || ns >= sink->closes_ns))
		leave_out(sink, record, ns);
	else if (sink->flight)
		store_watching(sink, record);
	else
		store(sink, record);
}

void mt_sink_add(struct mt_sink *sink, const struct mt_record *record)
{
	struct mt_error err;

	if (mt_unlikely(!sink->takes_all || !mt_kind_has_device_bytes(record->kind))) {
		add_in_general(sink, record);
		return;
	}
	sink->summary->seen_entries++;
	if (mt_unlikely(mt_live_file_add(&sink->live, record, &err)))
		mt_sink_fail(sink, &err);
}

/* There was traffic, but all of it was missed. That is not worth an earlier recording. */
static bool has_only_losses(const struct mt_sink *sink)
{
	const struct mt_record_summary *summary = sink->summary;

	return summary->seen_entries == sink->left_out_entries &&
	       (summary->seen_entries || summary->losses[MT_LOSS_NOT_SEEN] ||
		summary->losses[MT_LOSS_DROPPED]);
}

static int close_file(struct mt_sink *sink, struct mt_error *err)
{
	struct mt_outfile *file = &sink->live.file;
	struct mt_record_summary *summary = sink->summary;

	if (file->is_pending && !summary->seen_entries &&
	    mt_earlier_is_kept(file->path, sink->options, summary)) {
		mt_copy_text(file->path, sizeof(file->path), summary->path);
		file->replace = false;
	}
	return mt_live_file_close(&sink->live, err);
}

void mt_sink_close(struct mt_sink *sink, bool keep)
{
	struct mt_record_summary *summary = sink->summary;
	struct mt_error err;
	int ret = 0;

	tell_early(sink, sink->now_ns);
	if (keep && has_only_losses(sink) &&
	    (sink->flight ? mt_flight_holds_earlier(sink->flight) : sink->live.file.is_pending))
		keep = false;
	if (sink->flight) {
		ret = mt_flight_close(sink->flight, keep, summary, &err);
	} else if (keep) {
		ret = close_file(sink, &err);
		summary->bytes = sink->live.bytes;
		summary->entries = sink->live.entries;
	} else {
		mt_live_file_discard(&sink->live);
	}
	if (ret && !summary->write_failed)
		sink->options->warn(err.text);
	summary->write_failed |= ret != 0;
	summary->kept = summary->bytes != 0;
	mt_pool_free(sink->pool);
	free(sink->late.items);
	free(sink);
}
