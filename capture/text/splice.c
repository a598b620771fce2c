#include "capture/text/splice.h"

/* How far an index may move past damage with nothing after it to agree. */
#define GAP_MAX 1024
/* In a log of more QPs than this, one that is seen only once is no surprise. */
#define FEW_QUEUES 16

struct suspect {
	const struct mt_sequence *sequence;
	const struct mt_sequence_queue *queue; /* NULL if unknown */
	const struct mt_record *record;
	const struct mt_record *next; /* of the same QP and lane, or NULL */
	struct mt_place place;
	bool near; /* damage touches it */
	bool inside; /* its own rows are in doubt */
	bool overrun;
};

static const struct mt_record *find_next(const struct mt_backlog *backlog, struct mt_place place)
{
	for (size_t i = 1; i < MT_MIN(backlog->count, MT_LOOKAHEAD); i++) {
		const struct mt_record *record = &mt_backlog_at(backlog, i)->record;
		struct mt_place other;

		if (!mt_backlog_related(backlog, i))
			continue;
		other = mt_place_of(record);
		if (other.qpn == place.qpn && other.lane == place.lane)
			return record;
	}
	return NULL;
}

static uint16_t distance_to_next(const struct suspect *suspect)
{
	return (uint16_t)(mt_place_of(suspect->next).index - suspect->place.index);
}

static bool next_agrees(const struct suspect *suspect)
{
	if (!suspect->next || suspect->next->number != suspect->record->number)
		return false;
	if (suspect->place.lane == MT_LANE_POSTED)
		return distance_to_next(suspect) == mt_wqe_blocks(suspect->record->data);
	return distance_to_next(suspect) &&
	       distance_to_next(suspect) <= (suspect->place.lane == MT_LANE_SENT ? GAP_MAX : 1);
}

/* A QP's completions all come on one CQ, so this is one writer's heading over another's rows. */
static bool wrong_cq(const struct suspect *suspect, const struct mt_lane_state *lane)
{
	if (lane && lane->cqn == suspect->record->number)
		return false;
	if (next_agrees(suspect))
		return false;
	if (lane && suspect->place.index)
		return true;
	return suspect->next && suspect->next->number != suspect->record->number &&
	       distance_to_next(suspect) && distance_to_next(suspect) <= GAP_MAX;
}

static bool wrong_index(const struct suspect *suspect, const struct mt_lane_state *lane)
{
	const uint16_t gap = (uint16_t)(suspect->place.index - lane->index - 1);

	if (lane->shuffled || (!suspect->place.index && !suspect->inside))
		return false;
	if (!suspect->next)
		return gap >= GAP_MAX;
	if (suspect->place.lane != MT_LANE_SENT && next_agrees(suspect))
		return false;
	/* The queue goes on from below it. */
	return (uint16_t)(mt_place_of(suspect->next).index - lane->index - 1) <= gap;
}

static bool wrong_queue(const struct suspect *suspect)
{
	const size_t known = suspect->sequence->queues.count;

	if (suspect->queue || !known || next_agrees(suspect))
		return false;
	if (suspect->inside)
		return !suspect->next;
	return suspect->place.index && !suspect->next && known < FEW_QUEUES;
}

static bool cqe_rows_differ(const struct suspect *suspect, const struct mt_lane_state *lane)
{
	const uint8_t *cqe = suspect->record->data;

	if (mt_cqe_is_error(cqe))
		return false;
	if (suspect->place.lane == MT_LANE_SENT && mt_cqe_format(cqe) == MT_CQE_PLAIN &&
	    !mt_all_zero(cqe, 32) && (suspect->overrun || lane))
		return true;
	return lane && mt_be32(cqe + 32) != lane->user_index;
}

/* What stays the same among the WQEs that use the same memory regions. */
struct keys {
	uint32_t rkey, remote_high, lkey, local_high, inline_bytes;
};

/* For a WQE of one block. */
static struct keys keys_of(const uint8_t *wqe)
{
	struct mt_wqe_layout layout;
	struct keys keys = { 0 };
	struct mt_work work;

	mt_send_wqe_decode(wqe, mt_wqe_ds(wqe) * MT_WQE_UNIT_BYTES, MT_QP_UNKNOWN, &work, &layout);
	if (work.traits & MT_WQE_HAS_REMOTE) {
		keys.rkey = work.rkey;
		keys.remote_high = (uint32_t)(work.remote_addr >> 32);
	}
	if (work.traits & MT_WQE_INLINE)
		keys.inline_bytes = layout.inline_bytes;
	if (work.sge_count) {
		const struct mt_sge sge = mt_wqe_sge(wqe, &work, &layout, work.sge_count - 1U);

		keys.lkey = sge.lkey;
		keys.local_high = (uint32_t)(sge.addr >> 32);
	}
	return keys;
}

/* The same QP, size and opcode. */
static bool comparable(const uint8_t *a, const uint8_t *b)
{
	return !memcmp(a + 3, b + 3, 5) && mt_wqe_blocks(a) == 1;
}

static bool same_keys(const uint8_t *a, const uint8_t *b)
{
	const struct keys of_a = keys_of(a), of_b = keys_of(b);

	return !memcmp(&of_a, &of_b, sizeof(of_a));
}

/*
 * Only a WQE's first row names its queue, so the others are held against its neighbours'.
 * One with rows to spare needs a neighbour to agree; any other falls only if they all agree
 * against it.
 */
static bool wqe_rows_differ(const struct suspect *suspect)
{
	const struct mt_sequence *sequence = suspect->sequence;
	const uint8_t *wqe = suspect->record->data, *usual = NULL;
	uint32_t against = 0;
	bool varied = false;

	if (suspect->next && comparable(wqe, suspect->next->data) &&
	    same_keys(wqe, suspect->next->data))
		return false;
	for (uint64_t i = 0; i < MT_MIN(sequence->wqes, MT_RECENT_WQES); i++) {
		const uint8_t *other = sequence->recent[i];

		if (!comparable(wqe, other))
			continue;
		if (same_keys(wqe, other))
			return false;
		varied |= usual && !same_keys(usual, other);
		usual = other;
		against++;
	}
	return suspect->overrun || (against >= 2 && !varied);
}

bool mt_is_splice(const struct mt_sequence *sequence, const struct mt_backlog *backlog,
		  bool after_damage)
{
	const struct mt_candidate *candidate = mt_backlog_at(backlog, 0);
	const struct mt_lane_state *lane = NULL;
	struct suspect suspect = {
		.sequence = sequence,
		.record = &candidate->record,
		.place = mt_place_of(&candidate->record),
		.overrun = candidate->marks & MT_MARK_OVERRUN,
	};

	if (!backlog->damaged && !suspect.overrun)
		return false;
	suspect.inside =
		suspect.overrun || candidate->marks & MT_MARK_ROUGH || backlog->interleaved;
	suspect.near =
		suspect.inside || after_damage ||
		(backlog->count > 1 && mt_backlog_at(backlog, 1)->state == MT_CANDIDATE_DAMAGED);
	if (suspect.place.lane == MT_LANE_NONE || !suspect.place.qpn)
		return suspect.near;
	suspect.queue = mt_sequence_find(sequence, suspect.place.qpn);
	suspect.next = find_next(backlog, suspect.place);
	if (suspect.queue && suspect.queue->lanes[suspect.place.lane].seen)
		lane = &suspect.queue->lanes[suspect.place.lane];
	if (suspect.place.lane != MT_LANE_POSTED && wrong_cq(&suspect, lane))
		return true;
	if (suspect.near && (lane ? wrong_index(&suspect, lane) : wrong_queue(&suspect)))
		return true;
	if (suspect.place.lane != MT_LANE_POSTED)
		return suspect.inside && cqe_rows_differ(&suspect, lane);
	return (suspect.inside || candidate->marks & MT_MARK_SEAM) && wqe_rows_differ(&suspect);
}
