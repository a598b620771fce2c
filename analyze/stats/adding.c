/* What is done with a sample apart from its queue's state, so that another thread can do it. */
#include "analyze/stats/progress.h"
#include "analyze/stats/state.h"

/* Each step in fetching what a sample adds to is taken this many samples before the next. */
#define AHEAD 8

static inline bool add_send(struct stats *stats, const struct mt_sample *sample)
{
	struct mt_connection_links *links = stats->links;
	struct mt_rank_state *rank = sample->rank;
	const uint32_t connection = sample->connection_index;

	if (connection != MT_NO_NUMBER && !mt_vec_reserve(links, (size_t)connection + 1))
		return false;
	mt_link_add(connection != MT_NO_NUMBER ? &links->items[connection] : &rank->unconnected,
		    sample);
	if (sample->service_ns == MT_NO_TIME)
		return true;
	if (sample->outcome == MT_COMPLETED)
		rank->row->busy_ns += (uint64_t)mt_busy_add_run(&rank->busy, sample->run_start_ns,
								sample->run_service_ns);
	return mt_rank_add_service(
		rank->row,
		&(struct mt_rank_class){ sample->op,
					 sample->size_class,
					 { 1, sample->bytes, (uint64_t)sample->service_ns } });
}

static inline bool add_sample(struct stats *stats, const struct mt_sample *sample)
{
	struct mt_summary *summary = stats->tables.summary;

	if (mt_unlikely(sample->skewed))
		summary->skewed++;
	if (sample->nic_error_ns != MT_NO_TIME &&
	    !mt_hist_add(&summary->clock_errors, (uint64_t)sample->nic_error_ns))
		return false;
	if (mt_summary_is_comparable(summary)) {
		mt_progress_add(&summary->progress[sample->direction], sample);
		if (sample->turn_ns != MT_NO_TIME &&
		    !mt_hist_add(&summary->turns[sample->direction],
				 (uint64_t)MT_MAX(sample->turn_ns, 0)))
			return false;
	}
	if (sample->direction != MT_RECEIVED && sample->rank->row && !add_send(stats, sample))
		return false;
	return mt_tables_add(&stats->tables, sample, sample->rank->row);
}

static void prefetch(const struct stats *stats, const struct mt_sample *now)
{
	const uint32_t connection = now[AHEAD].connection_index;

	mt_tables_prefetch(&stats->tables, now + 3 * AHEAD, now + 2 * AHEAD, now + AHEAD);
	if (connection < stats->links->capacity)
		mt_prefetch(&stats->links->items[connection], sizeof(struct mt_link));
}

MT_FLATTEN bool mt_stats_add_samples(void *arg, const struct mt_sample *samples, size_t count)
{
	struct stats *stats = arg;
	const bool outgrows_cache = mt_tables_outgrow_cache(&stats->tables);

	for (size_t i = 0; i < count; i++) {
		if (outgrows_cache && i + 3 * AHEAD < count)
			prefetch(stats, &samples[i]);
		if (i + 4 * AHEAD < count)
			mt_prefetch(&samples[i + 4 * AHEAD], sizeof(*samples));
		if (!add_sample(stats, &samples[i]))
			return false;
	}
	return true;
}
