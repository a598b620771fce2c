#include "capture/log/runs.h"

/* A QP that starts over at the same address after a shorter pause than this was only reset. */
#define LONG_PAUSE_TICKS (10 * MT_PAUSE_TICKS)
/* A pause this long separates two runs if their addresses differ too. */
#define SHORT_PAUSE_TICKS (MT_PAUSE_TICKS / 20)
/* How many entries make a QP one that only sends, or only receives. */
#define ONE_WAY_MIN 16
/* How many WQEs are held for the first timestamp after them. */
#define FILL_MAX 4096
#define RING_BYTES_MAX (UINT64_C(65536) * MT_WQE_BLOCK_BYTES)

/* What the backlog shows of one QP. */
struct outlook {
	const struct mt_record *wqe; /* its first, or NULL */
	uint64_t first_ticks, last_ticks;
	const uint8_t *cqe; /* the one that has first_ticks */
	uint32_t cqn;
	bool goes_on; /* one of its lanes, from where it was */
};

static struct outlook look_ahead(const struct mt_log_backlog *backlog, uint32_t qpn,
				 const struct mt_sequence_queue *queue)
{
	struct outlook outlook = { 0 };
	bool met[MT_LANE_NONE + 1] = { false };

	for (size_t i = 0; i < backlog->count && (i < MT_LOOKAHEAD || !outlook.cqe); i++) {
		const struct mt_record *record = &mt_backlog_at(backlog, i)->record;
		struct mt_log_position place;

		if (!mt_backlog_related(backlog, i))
			continue;
		place = mt_log_position_of(record);
		if (place.qpn != qpn)
			continue;
		if (place.lane == MT_LANE_POSTED && !outlook.wqe)
			outlook.wqe = record;
		if (place.ticks && !outlook.first_ticks) {
			outlook.first_ticks = place.ticks;
			outlook.cqe = record->data;
			outlook.cqn = record->number;
		}
		if (queue && place.lane != MT_LANE_NONE && queue->lanes[place.lane].seen &&
		    !met[place.lane])
			outlook.goes_on |= mt_sequence_expects(queue, record);
		met[place.lane] = true;
		outlook.last_ticks = MT_MAX(outlook.last_ticks, place.ticks);
	}
	return outlook;
}

/* Whether some other QP of the run goes on from where it was. Only its first record can say. */
static bool others_go_on(const struct mt_log_sequence *sequence,
			 const struct mt_log_backlog *backlog, uint32_t qpn)
{
	const struct mt_sequence_queue *judged[MT_LOOKAHEAD];
	size_t count = 0;

	for (size_t i = 1; i < MT_MIN(backlog->count, MT_LOOKAHEAD); i++) {
		const struct mt_record *record = &mt_backlog_at(backlog, i)->record;
		const struct mt_sequence_queue *queue;
		struct mt_log_position place;
		size_t at = 0;

		if (!mt_backlog_related(backlog, i))
			continue;
		place = mt_log_position_of(record);
		queue = mt_sequence_find(sequence, place.qpn);
		if (!queue || place.qpn == qpn || place.lane == MT_LANE_NONE)
			continue;
		while (at < count && judged[at] != queue)
			at++;
		if (at < count)
			continue;
		/* A tear may have taken a record or two from between. */
		if (mt_sequence_expects(queue, record) ||
		    (backlog->damaged && queue->lanes[place.lane].seen && place.index &&
		     (uint16_t)(place.index - queue->lanes[place.lane].index - 1) < 4))
			return true;
		judged[count++] = queue;
	}
	return false;
}

/*
 * Whether a CQE can be a new process's first. Its CQ is then on the first lap, and libmlx5 numbers
 * each process's queues from 0, so a user index that is new to the run is the same process's next.
 */
static bool can_start_process(const struct mt_log_sequence *sequence, const uint8_t *cqe)
{
	const uint32_t user_index = mt_be32(cqe + 32);
	const struct mt_sequence_queue *queue;
	size_t cursor = 0;

	if (mt_cqe_owner(cqe))
		return false;
	for (size_t looked = 0; user_index && looked < MT_LOOKAHEAD; looked++) {
		queue = mt_map_next(&sequence->queues, &cursor);
		if (!queue)
			break;
		if (queue->lanes[MT_LANE_SENT].user_index == user_index ||
		    queue->lanes[MT_LANE_RECEIVED].user_index == user_index)
			return true;
	}
	return !user_index;
}

/* For a QP that the run has not used. Processes that share the file overlap in time. */
static bool foreign_row_starts_run(const struct mt_log_sequence *sequence,
				   const struct outlook *outlook, bool after_damage)
{
	const bool has_addresses = outlook->wqe && sequence->landmark_count;
	const bool elsewhere = has_addresses && !mt_sequence_familiar(sequence, outlook->wqe);
	const uint64_t pause = elsewhere && !after_damage ? SHORT_PAUSE_TICKS : MT_PAUSE_TICKS;

	if (outlook->wqe && mt_wqe_index(outlook->wqe->data))
		return false;
	if (outlook->cqe && mt_cqe_opcode(outlook->cqe) != MT_CQE_REQ &&
	    mt_cqe_wqe_counter(outlook->cqe))
		return false;
	if (!outlook->cqe || !sequence->last_ticks)
		return elsewhere && !after_damage && sequence->records > 2 * sequence->queues.count;
	/*
	 * Logs that were put together out of order; or, at a tear, a buffer that was slow to fill.
	 */
	if (outlook->last_ticks < sequence->first_ticks)
		return sequence->first_ticks - outlook->last_ticks >
		       (after_damage ? LONG_PAUSE_TICKS : pause);
	if (outlook->first_ticks < sequence->last_ticks ||
	    outlook->first_ticks - sequence->last_ticks <= pause)
		return false;
	return has_addresses ? elsewhere : can_start_process(sequence, outlook->cqe);
}

static bool paused(const struct mt_log_sequence *sequence, const struct outlook *outlook,
		   uint64_t ticks)
{
	return sequence->last_ticks && outlook->first_ticks > sequence->last_ticks &&
	       outlook->first_ticks - sequence->last_ticks > ticks;
}

/* A new ring: the QP was made again. */
static bool ring_moved(const struct mt_sequence_queue *queue, const struct mt_record *wqe)
{
	if (!wqe || mt_wqe_index(wqe->data) || !queue->lanes[MT_LANE_POSTED].seen)
		return false;
	if (queue->ring)
		return wqe->position != queue->ring;
	return queue->address - wqe->position >= RING_BYTES_MAX;
}

/* Whether a WQE is the second in a new ring. */
static bool lost_first_wqe(const struct mt_sequence_queue *queue, const struct mt_record *wqe)
{
	const uint16_t index = mt_wqe_index(wqe->data);

	return queue->lanes[MT_LANE_POSTED].seen && index < queue->lanes[MT_LANE_POSTED].index &&
	       index <= MT_DIV_UP(MT_WQE_UNITS_MAX, 4) &&
	       wqe->position - queue->address + RING_BYTES_MAX > 2 * RING_BYTES_MAX;
}

/* For a WQE at index 0 of a QP that has posted before. */
static enum mt_boundary wqe_boundary(const struct mt_log_sequence *sequence,
				     const struct mt_sequence_queue *queue,
				     const struct outlook *outlook)
{
	const struct mt_lane_state *posted = &queue->lanes[MT_LANE_POSTED];
	const bool wraps = !(uint16_t)(posted->index + posted->step);
	const uint64_t sent_ticks = queue->lanes[MT_LANE_SENT].ticks;

	/* At a wrap the CQEs ahead are still the old lap's, and may be receives polled late. */
	if (outlook->first_ticks && outlook->first_ticks <= sent_ticks &&
	    (!wraps || outlook->last_ticks < sent_ticks))
		return MT_NEW_RUN;
	if (wraps)
		return ring_moved(queue, outlook->wqe) && queue->ring != queue->address &&
				       !mt_sequence_familiar(sequence, outlook->wqe) ?
			       MT_NEW_RUN :
			       MT_SAME_RUN;
	if (ring_moved(queue, outlook->wqe))
		return MT_NEW_RUN;
	if (!queue->committed && queue->ring)
		return MT_SAME_RUN; /* an aborted batch */
	return !queue->failed && paused(sequence, outlook, LONG_PAUSE_TICKS) ? MT_NEW_RUN :
									       MT_NEW_QUEUE;
}

/* For a CQE whose counter is not above the last one. */
static enum mt_boundary cqe_boundary(const struct mt_log_sequence *sequence,
				     const struct mt_sequence_queue *queue,
				     struct mt_log_position place, const struct outlook *outlook)
{
	const struct mt_lane_state *lane = &queue->lanes[place.lane];
	const uint16_t step = (uint16_t)(place.index - lane->index);

	if (place.ticks && (place.ticks < lane->ticks || (place.ticks == lane->ticks && !step)))
		return MT_NEW_RUN;
	if (lane->shuffled || (step && step <= MT_MAX(lane->step, 1024)) ||
	    (place.lane == MT_LANE_RECEIVED && place.index))
		return MT_SAME_RUN;
	if (outlook->wqe && queue->lanes[MT_LANE_POSTED].seen) {
		if (mt_wqe_index(outlook->wqe->data))
			return MT_SAME_RUN;
		return wqe_boundary(sequence, queue, outlook) == MT_NEW_RUN ? MT_NEW_RUN :
									      MT_SAME_RUN;
	}
	return paused(sequence, outlook, MT_PAUSE_TICKS) ? MT_NEW_RUN : MT_SAME_RUN;
}

/* For a known QP's first entry of a kind: another program may have been given its number. */
static bool role_changes(const struct mt_log_sequence *sequence,
			 const struct mt_sequence_queue *queue, const struct outlook *outlook)
{
	const struct mt_lane_state *sent = &queue->lanes[MT_LANE_SENT];
	const struct mt_lane_state *old = sent->seen ? sent : &queue->lanes[MT_LANE_RECEIVED];

	if (!outlook->cqe || !old->ticks)
		return false;
	if (outlook->last_ticks < sequence->first_ticks)
		return sequence->first_ticks - outlook->last_ticks > MT_PAUSE_TICKS;
	if (ring_moved(queue, outlook->wqe))
		return paused(sequence, outlook, MT_PAUSE_TICKS);
	/*
	 * A QP that only sent, or only received, does the opposite on another CQ after a long
	 * pause.
	 */
	return paused(sequence, outlook, LONG_PAUSE_TICKS) && old->index >= ONE_WAY_MIN &&
	       outlook->cqn != old->cqn && !outlook->goes_on;
}

bool mt_boundary_needs_more(const struct mt_log_sequence *sequence,
			    const struct mt_log_backlog *backlog)
{
	const struct mt_record *first = &mt_backlog_at(backlog, 0)->record;

	if (backlog->count < MT_LOOKAHEAD)
		return true;
	/* A program fills the send queues of all its QPs before the first timestamp comes. */
	return first->kind == MT_SEND_WQE && !mt_wqe_index(first->data) && sequence->last_ticks &&
	       backlog->count < FILL_MAX && backlog->cqe_line < first->line;
}

enum mt_boundary mt_find_boundary(const struct mt_log_sequence *sequence,
				  const struct mt_log_backlog *backlog, bool after_damage)
{
	const struct mt_record *record = &mt_backlog_at(backlog, 0)->record;
	const struct mt_log_position place = mt_log_position_of(record);
	const struct mt_sequence_queue *queue = mt_sequence_find(sequence, place.qpn);
	enum mt_boundary boundary;
	struct outlook outlook;

	if (!sequence->records || place.lane == MT_LANE_NONE)
		return MT_SAME_RUN;
	if (place.lane == MT_LANE_POSTED && place.index)
		return after_damage && queue && lost_first_wqe(queue, record) &&
				       !others_go_on(sequence, backlog, place.qpn) ?
			       MT_NEW_RUN :
			       MT_SAME_RUN;
	if (queue && queue->lanes[place.lane].seen && place.index > queue->lanes[place.lane].index)
		return MT_SAME_RUN;
	outlook = look_ahead(backlog, place.qpn, queue);
	if (!queue)
		boundary = foreign_row_starts_run(sequence, &outlook, after_damage) ? MT_NEW_RUN :
										      MT_SAME_RUN;
	else if (!queue->lanes[place.lane].seen)
		boundary = role_changes(sequence, queue, &outlook) ? MT_NEW_RUN : MT_SAME_RUN;
	else if (place.lane == MT_LANE_POSTED)
		boundary = wqe_boundary(sequence, queue, &outlook);
	else
		boundary = cqe_boundary(sequence, queue, place, &outlook);
	if (boundary == MT_NEW_RUN && others_go_on(sequence, backlog, place.qpn))
		return queue ? MT_NEW_QUEUE : MT_SAME_RUN;
	return boundary;
}
