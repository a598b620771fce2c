#include "capture/log/splice.h"

/* How far an index may move past damage with nothing after it to agree. */
#define GAP_MAX 1024
/* In a log of more QPs than this, one that is seen only once is no surprise. */
#define FEW_QUEUES 16
#define VOTES_MIN 4
#define TICKS_NEAR (UINT64_C(1) << 30)

struct suspect {
	const struct mt_log_sequence *sequence;
	const struct mt_sequence_queue *queue; /* NULL if unknown */
	const struct mt_record *record;
	const struct mt_record *next; /* of the same QP and lane, or NULL */
	struct mt_log_position place;
	bool near; /* damage touches it */
	bool inside; /* its own rows are in doubt */
	bool overrun;
};

static const struct mt_record *find_next(const struct mt_log_backlog *backlog,
					 struct mt_log_position place)
{
	for (size_t i = 1; i < MT_MIN(backlog->count, MT_LOOKAHEAD); i++) {
		const struct mt_record *record = &mt_backlog_at(backlog, i)->record;
		struct mt_log_position other;

		if (!mt_backlog_related(backlog, i))
			continue;
		other = mt_log_position_of(record);
		if (other.qpn == place.qpn && other.lane == place.lane)
			return record;
	}
	return NULL;
}

static uint16_t distance_to_next(const struct suspect *suspect)
{
	return (uint16_t)(mt_log_position_of(suspect->next).index - suspect->place.index);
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
	return (uint16_t)(mt_log_position_of(suspect->next).index - lane->index - 1) <= gap;
}

/* For the first entry of its lane. */
static bool wrong_queue(const struct suspect *suspect)
{
	const size_t known = suspect->sequence->queues.count;

	if (!known || next_agrees(suspect))
		return false;
	if (suspect->queue)
		return suspect->place.lane == MT_LANE_RECEIVED && suspect->place.index >= GAP_MAX &&
		       (suspect->record->data[56] || !suspect->next);
	if (suspect->next && distance_to_next(suspect))
		return false;
	/* A log that has WQEs has those of every QP that sends. */
	if (suspect->inside || (suspect->place.lane == MT_LANE_SENT && suspect->sequence->wqes))
		return true;
	return suspect->place.index && known < FEW_QUEUES;
}

static bool ends_alike(const uint8_t *cqe, uint8_t signature, uint8_t op_own)
{
	return cqe[63] == op_own && !cqe[62] == !signature;
}

static bool cqe_rows_differ(const struct suspect *suspect, const struct mt_lane_state *lane)
{
	const uint8_t *cqe = suspect->record->data;
	const uint8_t *next = suspect->next ? suspect->next->data : NULL;

	if (mt_cqe_is_error(cqe))
		return false;
	/* Its last digits may be those of the row or the heading that the spare rows follow. */
	if (suspect->overrun && !(lane && ends_alike(cqe, lane->signature, lane->op_own)) &&
	    !(next && ends_alike(cqe, next[62], next[63])))
		return true;
	if (suspect->place.lane == MT_LANE_SENT && mt_cqe_format(cqe) == MT_CQE_PLAIN &&
	    !mt_all_zero(cqe, 32) && (suspect->overrun || lane))
		return true;
	return lane && mt_be32(cqe + 32) != lane->user_index &&
	       !(next && mt_be32(cqe + 32) == mt_be32(next + 32));
}

/* What stays the same among the WQEs that use the same memory. */
struct keys {
	uint64_t remote_addr, addr;
	uint32_t rkey, lkey;
	uint64_t inline_bytes;
};

/* For a WQE of one block. Leaves out so many low bits of its addresses. */
static struct keys keys_of(const uint8_t *wqe, uint32_t low_bits)
{
	struct mt_wqe_layout layout;
	struct keys keys = { 0 };
	struct mt_work work;

	mt_send_wqe_decode(wqe, mt_wqe_ds(wqe) * MT_WQE_UNIT_BYTES, MT_QP_UNKNOWN, &work, &layout);
	if (work.traits & MT_WQE_HAS_REMOTE) {
		keys.rkey = work.rkey;
		keys.remote_addr = work.remote_addr >> low_bits;
	}
	if (work.traits & MT_WQE_INLINE)
		keys.inline_bytes = layout.inline_bytes;
	if (work.sge_count) {
		const struct mt_sge sge = mt_wqe_sge(wqe, &work, &layout, work.sge_count - 1U);

		keys.lkey = sge.lkey;
		keys.addr = sge.addr >> low_bits;
	}
	return keys;
}

/* How the neighbours of a WQE that have its opcode, QP and size compare with it. */
struct vote {
	uint32_t alike;
	uint32_t usual; /* agree with the nearest one that is not alike */
	uint32_t others;
};

static struct vote take_vote(const struct suspect *suspect, uint32_t low_bits)
{
	const struct mt_log_sequence *sequence = suspect->sequence;
	const uint8_t *wqe = suspect->record->data;
	const struct keys own = keys_of(wqe, low_bits);
	struct keys usual = { 0 };
	struct vote vote = { 0 };

	for (uint64_t age = 0; age <= MT_MIN(sequence->wqes, MT_SEQUENCE_RECENT_WQES); age++) {
		const uint8_t *other = suspect->next ? suspect->next->data : NULL;
		struct keys keys;

		if (age)
			other = sequence->recent[(sequence->wqes - age) % MT_SEQUENCE_RECENT_WQES];
		if (!other || memcmp(wqe + 3, other + 3, 5) != 0)
			continue;
		keys = keys_of(other, low_bits);
		if (!memcmp(&keys, &own, sizeof(keys))) {
			vote.alike++;
		} else if (!vote.usual || !memcmp(&keys, &usual, sizeof(keys))) {
			usual = keys;
			vote.usual++;
		} else {
			vote.others++;
		}
	}
	return vote;
}

/* Whether the WQEs before and after it agree in what it has otherwise. It may be of any size. */
static bool stands_out(const struct suspect *suspect)
{
	const struct mt_record *wqe = suspect->record, *next = suspect->next;
	const struct mt_sequence_queue *queue = suspect->queue;

	if (!queue || !next || memcmp(wqe->data + 3, next->data + 3, 5) != 0 ||
	    mt_region_of(next) != queue->region)
		return false;
	return mt_region_of(wqe) != queue->region ||
	       (mt_offset_of(next) == queue->offset && mt_offset_of(wqe) != queue->offset);
}

/*
 * Only a WQE's first row names its queue, so the others are held against its neighbours'. A WQE
 * with extra rows needs a neighbour that agrees. Any other is dropped only if its neighbours agree
 * with each other and not with it.
 */
static bool wqe_rows_differ(const struct suspect *suspect, bool interleaved)
{
	struct vote vote;

	if (stands_out(suspect))
		return true;
	if (mt_wqe_blocks(suspect->record->data) > 1)
		return suspect->overrun;
	if (interleaved) {
		/* Threads mix rows in the same way often enough to agree with each other. */
		vote = take_vote(suspect, 32);
		if (vote.usual + vote.others > 4 * vote.alike && vote.usual > 2 * vote.others)
			return vote.usual >= 2 || suspect->overrun;
		return !vote.alike && suspect->overrun;
	}
	/* A tear can fall within an address, so all of it counts that the neighbours share. */
	for (uint32_t low_bits = 0; low_bits <= 32; low_bits += 16) {
		vote = take_vote(suspect, low_bits);
		if (vote.alike)
			return false;
		if (suspect->overrun || (vote.usual >= VOTES_MIN && !vote.others))
			return true;
	}
	return false;
}

/* The queue's order is whole, but for this entry's CQ or index. */
static bool strays(const struct suspect *suspect, const struct mt_lane_state *lane)
{
	const uint16_t expected = (uint16_t)(lane->index + lane->step);

	if (!suspect->next || suspect->next->number != lane->cqn || lane->shuffled ||
	    mt_log_position_of(suspect->next).index != (uint16_t)(expected + lane->step))
		return false;
	if (suspect->place.index == expected)
		return lane->cqn != suspect->record->number;
	return suspect->place.index &&
	       (uint16_t)(suspect->place.index - expected + GAP_MAX) > 2 * GAP_MAX;
}

/* Where a pointer belongs, a timestamp of this run and a QP of it. */
static bool ends_like_cqe(const struct mt_log_sequence *sequence, const struct mt_record *wqe)
{
	const uint8_t *row = wqe->data + wqe->size - MT_ROW_BYTES;

	return sequence->first_ticks > TICKS_NEAR &&
	       mt_be64(row) - sequence->last_ticks + TICKS_NEAR < 2 * TICKS_NEAR &&
	       mt_sequence_find(sequence, mt_be24(row + 9));
}

/* Where a timestamp and a QP belong, the key and the address of a recent pointer. */
static bool ends_like_wqe(const struct mt_log_sequence *sequence, const uint8_t *cqe)
{
	for (uint64_t i = 0; i < MT_MIN(sequence->wqes, MT_SEQUENCE_RECENT_WQES); i++) {
		const uint8_t *wqe = sequence->recent[i];
		const uint8_t *row = wqe + (MT_MIN(mt_wqe_ds(wqe), 4) - 1) * MT_ROW_BYTES;

		if (mt_be32(row + 4) && mt_be32(row + 8) && !memcmp(row + 4, cqe + 52, 8))
			return true;
	}
	return false;
}

static bool has_no_meaning(const uint8_t *cqe)
{
	return (mt_cqe_opcode(cqe) > MT_CQE_NO_PACKET && mt_cqe_opcode(cqe) < MT_CQE_SIG_ERR) ||
	       mt_cqe_opcode(cqe) == MT_CQE_INVALID ||
	       (mt_cqe_opcode(cqe) == MT_CQE_REQ && !mt_cqe_qpn(cqe));
}

/* After a splice the text continues with the other writer, so the next record is of another QP. */
static bool writer_may_change(const struct mt_log_backlog *backlog, uint32_t qpn)
{
	return backlog->count > 1 && mt_backlog_related(backlog, 1) &&
	       mt_log_position_of(&mt_backlog_at(backlog, 1)->record).qpn != qpn;
}

/* Completions may have gaps by design, so only WQEs and receives prove one. */
enum witness {
	ANY_ENTRY,
	ANY_WQE,
	NEXT_QP, /* the QP of the second candidate, before any damage */
};

static bool can_witness(enum witness witness, struct mt_log_position place, uint32_t next_qpn,
			const struct mt_sequence_queue *queue)
{
	const struct mt_lane_state *lane = &queue->lanes[place.lane];

	if (place.lane == MT_LANE_SENT && queue->uneven)
		return false;
	if (witness == ANY_ENTRY)
		return true;
	if (witness == ANY_WQE)
		return lane->seen && place.lane == MT_LANE_POSTED;
	return place.qpn == next_qpn && lane->seen && !lane->shuffled &&
	       (place.lane != MT_LANE_SENT || lane->step == 1);
}

/* Whether another QP goes on with an entry left out, as the other half of a splice is. */
static bool other_qp_skips(const struct mt_log_sequence *sequence,
			   const struct mt_log_backlog *backlog, enum witness witness)
{
	const uint32_t qpn = mt_log_position_of(&mt_backlog_at(backlog, 0)->record).qpn;
	const uint32_t next_qpn =
		writer_may_change(backlog, qpn) ?
			mt_log_position_of(&mt_backlog_at(backlog, 1)->record).qpn :
			qpn;
	const struct mt_lane_state *met[FEW_QUEUES];
	size_t count = 0;

	for (size_t i = 1; i < MT_MIN(backlog->count, MT_LOOKAHEAD) && count < FEW_QUEUES; i++) {
		const struct mt_sequence_queue *queue;
		const struct mt_lane_state *lane;
		struct mt_log_position place;
		size_t at = 0;

		if (witness == NEXT_QP && mt_backlog_at(backlog, i)->state == MT_CANDIDATE_DAMAGED)
			break;
		if (!mt_backlog_related(backlog, i))
			continue;
		place = mt_log_position_of(&mt_backlog_at(backlog, i)->record);
		queue = mt_sequence_find(sequence, place.qpn);
		if (!queue || place.qpn == qpn || place.lane == MT_LANE_NONE ||
		    !can_witness(witness, place, next_qpn, queue))
			continue;
		lane = &queue->lanes[place.lane];
		while (at < count && met[at] != lane)
			at++;
		if (at < count)
			continue;
		if (lane->seen ? mt_index_ahead(place.index, (uint16_t)(lane->index + lane->step)) :
				 place.index)
			return true;
		met[count++] = lane;
	}
	return false;
}

/* Damage elsewhere is no reason to doubt the one WQE with a bad key that the user looks for. */
static bool is_spliced_wqe(const struct suspect *suspect, const struct mt_log_backlog *backlog)
{
	return wqe_rows_differ(suspect, backlog->interleaved) &&
	       (suspect->inside || other_qp_skips(suspect->sequence, backlog, ANY_ENTRY));
}

/* A requester's opcode in a receive, between two that have none. */
static bool has_foreign_opcode(const struct suspect *suspect, const struct mt_lane_state *lane)
{
	return suspect->place.lane == MT_LANE_RECEIVED && lane && !lane->wqe_opcode &&
	       suspect->record->data[56] && suspect->next && !suspect->next->data[56];
}

static bool has_spare_rows(const struct mt_log_backlog *backlog, bool after_damage)
{
	if (!(mt_backlog_at(backlog, 0)->marks & MT_CANDIDATE_OVERRUN))
		return false;
	/* Rows that make up a CQE of their own were never this record's. */
	return after_damage || backlog->interleaved || backlog->count < 2 ||
	       !(mt_backlog_at(backlog, 1)->marks & MT_CANDIDATE_HEADLESS);
}

bool mt_is_splice(const struct mt_log_sequence *sequence, const struct mt_log_backlog *backlog,
		  bool after_damage)
{
	const struct mt_candidate *candidate = mt_backlog_at(backlog, 0);
	const bool overrun = has_spare_rows(backlog, after_damage);
	const bool is_wqe = candidate->record.kind == MT_SEND_WQE;
	const struct mt_lane_state *lane = NULL;
	struct suspect suspect = {
		.sequence = sequence,
		.record = &candidate->record,
		.place = mt_log_position_of(&candidate->record),
		.overrun = overrun,
		.inside = overrun || candidate->marks & MT_CANDIDATE_ROUGH || backlog->interleaved,
	};
	const bool other = writer_may_change(backlog, suspect.place.qpn);
	const bool damaged = backlog->damaged || suspect.overrun ||
			     (is_wqe && other && other_qp_skips(sequence, backlog, ANY_WQE));

	suspect.near =
		suspect.inside || after_damage ||
		(backlog->count > 1 && mt_backlog_at(backlog, 1)->state == MT_CANDIDATE_DAMAGED);
	suspect.queue = mt_sequence_find(sequence, suspect.place.qpn);
	if (is_wqe ? ends_like_cqe(sequence, suspect.record) :
		     ends_like_wqe(sequence, candidate->bytes))
		return true;
	if (suspect.place.lane == MT_LANE_NONE || !suspect.place.qpn)
		return damaged && (suspect.near || (!is_wqe && has_no_meaning(candidate->bytes)));
	if (suspect.queue && suspect.queue->lanes[suspect.place.lane].seen)
		lane = &suspect.queue->lanes[suspect.place.lane];
	/* The writer changes at a flush, with no sign of a tear: the tear is in this record. */
	if (candidate->marks & MT_CANDIDATE_SEAM && other &&
	    other_qp_skips(sequence, backlog, NEXT_QP))
		return true;
	if (!damaged && (is_wqe || !lane))
		return false;
	suspect.next = find_next(backlog, suspect.place);
	if (!damaged)
		return lane && strays(&suspect, lane);
	if ((suspect.near || other) && (lane ? wrong_index(&suspect, lane) : wrong_queue(&suspect)))
		return true;
	if (is_wqe)
		return (suspect.inside || other) && is_spliced_wqe(&suspect, backlog);
	return wrong_cq(&suspect, lane) || has_foreign_opcode(&suspect, lane) ||
	       (suspect.inside && cqe_rows_differ(&suspect, lane));
}
