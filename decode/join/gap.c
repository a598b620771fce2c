/* Which requests a gap in a recording may have taken the completion of. They did not hang. */
#include "decode/join/internal.h"

static void widen(struct mt_process *process, int64_t from_ns, int64_t to_ns)
{
	process->unsure_from_ns = MT_MIN(process->unsure_from_ns, from_ns);
	process->unsure_to_ns = MT_MAX(process->unsure_to_ns, to_ns);
}

/* A loss that a reader finds has no time, and the origin of the record before it. */
static int64_t last_seen_ns(const struct mt_join *join, const struct mt_entry *entry)
{
	return entry->host_ns != MT_NO_TIME ? entry->host_ns : join->latest_ns;
}

/* For a loss that may have held records of any process. */
static void widen_all(struct mt_join *join, int64_t to_ns)
{
	struct mt_process *process;

	for (size_t cursor = 0; (process = mt_map_next(&join->processes, &cursor));)
		widen(process, INT64_MIN, to_ns);
}

void mt_gap_note(struct mt_join *join, const struct mt_entry *entry,
		 const struct mt_loss_data *loss)
{
	const struct mt_record *record = entry->record;
	struct mt_process *process = join->origins.items[record->origin->index].process;
	const int64_t at_ns = last_seen_ns(join, entry);
	const uint64_t lasted_ns =
		loss->cause == MT_LOSS_DROPPED ? MT_MIN(record->position, INT64_MAX / 4) : 0;

	if (at_ns == MT_NO_TIME || record->origin->method == MT_BY_LOG ||
	    record->origin->method == MT_BY_PCAP)
		return;
	if (loss->cause == MT_LOSS_CUT && entry->host_ns == MT_NO_TIME)
		process->cut_ns = at_ns;
	else if (loss->cause == MT_LOSS_BLOCK ||
		 (loss->cause == MT_LOSS_DROPPED && !record->origin->pid))
		widen_all(join, at_ns + (int64_t)lasted_ns);
	else if (loss->cause == MT_LOSS_DROPPED || loss->cause == MT_LOSS_CUT)
		widen(process, INT64_MIN, at_ns + (int64_t)lasted_ns);
	else if (loss->cause == MT_LOSS_WINDOW && record->position != MT_WHOLE_REQUESTS)
		/* With no count, it ends the recording. What had waited long by then did hang. */
		widen(process, loss->entries ? INT64_MIN : at_ns - MT_IN_FLIGHT_NS, at_ns);
}

bool mt_gap_may_hide(const struct mt_request *request)
{
	const struct mt_process *process = request->queue->process;

	if (request->posting && request->posting->flags & MT_MAY_HAVE_COMPLETED)
		return true;
	return request->post_ns != MT_NO_TIME && request->post_ns >= process->unsure_from_ns &&
	       request->post_ns <= process->unsure_to_ns;
}
