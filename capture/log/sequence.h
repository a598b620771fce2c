/*
 * Where each queue of an MLX5_DEBUG log has got to. The text names neither its process nor its
 * run, so the order of indices, addresses and timestamps is all that tells a splice or a new run.
 */
#ifndef MT_CAPTURE_LOG_SEQUENCE_H
#define MT_CAPTURE_LOG_SEQUENCE_H

#include "base/map.h"
#include "hw/cqe.h"
#include "hw/wqe.h"
#include "trace/record.h"

/* Past this many in one run, the queues so far are forgotten. */
#define MT_SEQUENCE_QUEUES_MAX 200000
#define MT_CACHED_QUEUES 512
#define MT_LANDMARKS 32
#define MT_SEQUENCE_RECENT_WQES 64
/* A jump of the NIC's clock that leaves time to start a process: 20 ms at 1 GHz. */
#define MT_PAUSE_TICKS 20000000

/* The three sequences of a QP. */
enum mt_log_lane {
	MT_LANE_POSTED,
	MT_LANE_SENT,
	MT_LANE_RECEIVED,
	MT_LANE_NONE
};

struct mt_lane_state {
	uint64_t ticks; /* the latest timestamp, or 0 */
	uint32_t cqn;
	uint32_t user_index; /* bytes 32 to 35 of the latest CQE */
	uint16_t index; /* of the latest entry */
	uint16_t step; /* a WQE's blocks, or how far the counter last moved */
	uint8_t wqe_opcode, signature, op_own; /* bytes 56, 62 and 63 of the latest CQE */
	bool seen;
	bool shuffled; /* its counters are the slots of an SRQ */
};

struct mt_sequence_queue {
	struct mt_lane_state lanes[MT_LANE_NONE];
	uint64_t ring; /* the address of index 0, or 0 */
	uint64_t address; /* of the latest WQE */
	uint64_t region; /* mt_region_of() its latest WQE */
	uint32_t offset; /* and mt_offset_of() it */
	uint32_t qpn, generation;
	bool regions_vary, offsets_vary; /* so that a change is no surprise */
	bool uneven; /* some WQE was long or not signaled, so its CQEs' counters skip by design */
	bool committed; /* the WQE at index 0 is known to have been posted */
	bool failed;
};

/* One run. All zero is empty. */
struct mt_log_sequence {
	struct mt_map queues;
	struct mt_sequence_queue *cached[MT_CACHED_QUEUES]; /* by the low bits of their numbers */
	uint64_t records, wqes;
	uint64_t first_ticks, last_ticks; /* 0 until a CQE has a timestamp */
	uint64_t landmarks[MT_LANDMARKS]; /* addresses in the run's processes, far apart */
	uint32_t landmark_count;
	bool wary; /* the text is damaged, so any change of memory gets a second look */
	uint8_t recent[MT_SEQUENCE_RECENT_WQES][MT_WQE_BLOCK_BYTES]; /* first blocks, by wqes */
};

/* What places a record in its queue. */
struct mt_log_position {
	uint64_t ticks; /* 0 if it has none */
	uint32_t qpn;
	uint16_t index;
	enum mt_log_lane lane;
};

static inline struct mt_log_position mt_log_position_of(const struct mt_record *record)
{
	const uint8_t *bytes = record->data;
	struct mt_log_position place = { .lane = MT_LANE_NONE };
	enum mt_cqe_opcode opcode;

	if (record->kind == MT_SEND_WQE)
		return (struct mt_log_position){ 0, record->number, mt_wqe_index(bytes),
						 MT_LANE_POSTED };
	opcode = mt_cqe_opcode(bytes);
	place.qpn = mt_cqe_qpn(bytes);
	place.index = mt_cqe_wqe_counter(bytes);
	if (opcode <= MT_CQE_RESP_SEND_INV)
		place.ticks = mt_be64(bytes + 48);
	if (opcode == MT_CQE_REQ || opcode == MT_CQE_REQ_ERR)
		place.lane = MT_LANE_SENT;
	else if (opcode <= MT_CQE_RESP_SEND_INV || opcode == MT_CQE_RESP_ERR)
		place.lane = MT_LANE_RECEIVED;
	return place;
}

/* Stands for the keys and the high halves of the addresses in a WQE's second and last rows. */
static inline uint64_t mt_region_of(const struct mt_record *wqe)
{
	/* The second row of a WQE of two is its last, which starts with a length. */
	const uint64_t remote = mt_le32(wqe->data + 16) + ((uint64_t)mt_le32(wqe->data + 24) << 29);

	return mt_le64(wqe->data + wqe->size - 12) + (wqe->size > 32 ? remote : 0);
}

static inline uint32_t mt_offset_of(const struct mt_record *wqe)
{
	return mt_le32(wqe->data + wqe->size - 4);
}

/* Indices wrap at 65536, so half of them lie ahead. */
static inline bool mt_index_ahead(uint16_t index, uint16_t of)
{
	return (uint16_t)(index - of - 1) < 0x8000;
}

static inline struct mt_sequence_queue *mt_sequence_find(const struct mt_log_sequence *sequence,
							 uint32_t qpn)
{
	struct mt_sequence_queue *queue = sequence->cached[qpn % MT_CACHED_QUEUES];

	return mt_likely(queue && queue->qpn == qpn) ? queue :
						       mt_map_get(&sequence->queues, qpn, 0);
}

/* Whether the record is just what its queue should give next. Index 0 never is. */
bool mt_sequence_expects(const struct mt_sequence_queue *queue, const struct mt_record *record);
/* If the record is expected, notes it and returns its queue. */
struct mt_sequence_queue *mt_sequence_continue(struct mt_log_sequence *sequence,
					       const struct mt_record *record);
/* Notes any record, and sets its generation. False when out of memory. */
bool mt_sequence_add(struct mt_log_sequence *sequence, struct mt_record *record);
/* The QP was reset, or its number was given out again. */
void mt_sequence_renew(struct mt_sequence_queue *queue);
/* Whether a WQE's ring or buffer lies near an address that the run has used. */
bool mt_sequence_familiar(const struct mt_log_sequence *sequence, const struct mt_record *wqe);
/* Leaves it empty. */
void mt_sequence_clear(struct mt_log_sequence *sequence);

#endif
