#include "capture/log/sequence.h"

#include <stdlib.h>

/* Linux places the heap and the mappings of each process at random within 2^40 bytes. */
#define NEAR_BYTES (UINT64_C(1) << 33)

static inline bool expects(const struct mt_sequence_queue *queue, const struct mt_record *record,
			   struct mt_log_position place)
{
	const struct mt_lane_state *posted = &queue->lanes[MT_LANE_POSTED], *lane;

	if (place.lane == MT_LANE_NONE || !place.index)
		return false;
	lane = &queue->lanes[place.lane];
	if (!lane->seen)
		return false;
	if (place.lane == MT_LANE_POSTED)
		return place.index == (uint16_t)(lane->index + lane->step) &&
		       (queue->regions_vary || mt_region_of(record) == queue->region) &&
		       (queue->offsets_vary || mt_offset_of(record) == queue->offset);
	if (record->number != lane->cqn || (place.ticks && place.ticks < lane->ticks))
		return false;
	if (place.lane == MT_LANE_SENT && posted->seen)
		return mt_index_ahead(place.index, lane->index) &&
		       !mt_index_ahead(place.index, posted->index);
	if (place.lane == MT_LANE_RECEIVED && record->data[56] != lane->wqe_opcode)
		return false;
	return lane->shuffled || place.index == (uint16_t)(lane->index + lane->step);
}

bool mt_sequence_expects(const struct mt_sequence_queue *queue, const struct mt_record *record)
{
	return expects(queue, record, mt_log_position_of(record));
}

static inline void note_wqe(struct mt_log_sequence *sequence, struct mt_sequence_queue *queue,
			    const struct mt_record *record)
{
	const bool may_vary = queue->lanes[MT_LANE_POSTED].seen && !sequence->wary;

	/* A batch that is aborted cannot have gone round the ring. */
	queue->committed |= record->position < queue->address && record->position == queue->ring;
	queue->address = record->position;
	queue->regions_vary =
		may_vary && (queue->regions_vary | (mt_region_of(record) != queue->region));
	queue->offsets_vary =
		may_vary && (queue->offsets_vary | (mt_offset_of(record) != queue->offset));
	queue->region = mt_region_of(record);
	queue->offset = mt_offset_of(record);
	queue->lanes[MT_LANE_POSTED].step = mt_wqe_blocks(record->data);
	queue->uneven |= mt_wqe_blocks(record->data) > 1 || !mt_wqe_signaled(record->data);
	/* The bytes of a record from text lie in a buffer of at least a block. */
	memcpy(sequence->recent[sequence->wqes++ % MT_SEQUENCE_RECENT_WQES], record->data,
	       MT_WQE_BLOCK_BYTES);
}

static inline void note_cqe(struct mt_log_sequence *sequence, struct mt_sequence_queue *queue,
			    const struct mt_record *record, struct mt_log_position place)
{
	struct mt_lane_state *lane = &queue->lanes[place.lane];
	const uint16_t step = (uint16_t)(place.index - lane->index);

	lane->step = place.lane == MT_LANE_SENT && lane->seen && step ? step : 1;
	lane->cqn = record->number;
	lane->user_index = mt_be32(record->data + 32);
	lane->wqe_opcode = record->data[56];
	lane->signature = record->data[62];
	lane->op_own = record->data[63];
	queue->committed |= place.lane == MT_LANE_SENT;
	queue->failed |= mt_cqe_is_error(record->data);
	if (!place.ticks)
		return;
	lane->ticks = place.ticks;
	sequence->last_ticks = MT_MAX(sequence->last_ticks, place.ticks);
	if (!sequence->first_ticks || place.ticks < sequence->first_ticks)
		sequence->first_ticks = place.ticks;
}

static inline void note(struct mt_log_sequence *sequence, struct mt_sequence_queue *queue,
			const struct mt_record *record, struct mt_log_position place)
{
	if (place.lane == MT_LANE_POSTED)
		note_wqe(sequence, queue, record);
	else
		note_cqe(sequence, queue, record, place);
	queue->lanes[place.lane].index = place.index;
	queue->lanes[place.lane].seen = true;
	sequence->cached[place.qpn % MT_CACHED_QUEUES] = queue;
	sequence->records++;
}

struct mt_sequence_queue *mt_sequence_continue(struct mt_log_sequence *sequence,
					       const struct mt_record *record)
{
	const struct mt_log_position place = mt_log_position_of(record);
	struct mt_sequence_queue *queue = mt_sequence_find(sequence, place.qpn);

	if (!queue || !expects(queue, record, place))
		return NULL;
	note(sequence, queue, record, place);
	return queue;
}

static bool near_landmark(const struct mt_log_sequence *sequence, uint64_t address)
{
	for (uint32_t i = 0; i < sequence->landmark_count; i++) {
		if (address - sequence->landmarks[i] + NEAR_BYTES < 2 * NEAR_BYTES)
			return true;
	}
	return sequence->landmark_count == MT_LANDMARKS;
}

/* The last eight bytes, which are the address of a buffer unless the data is inline. */
static uint64_t buffer_of(const struct mt_record *wqe)
{
	const uint64_t address = mt_be64(wqe->data + wqe->size - 8);

	return address >> 40 && !(address >> 48) ? address : wqe->position;
}

bool mt_sequence_familiar(const struct mt_log_sequence *sequence, const struct mt_record *wqe)
{
	return near_landmark(sequence, wqe->position) || near_landmark(sequence, buffer_of(wqe));
}

static void add_landmark(struct mt_log_sequence *sequence, uint64_t address)
{
	if (!near_landmark(sequence, address))
		sequence->landmarks[sequence->landmark_count++] = address;
}

static struct mt_sequence_queue *add_queue(struct mt_log_sequence *sequence, uint32_t qpn)
{
	struct mt_sequence_queue *queue;

	if (sequence->queues.count == MT_SEQUENCE_QUEUES_MAX)
		mt_sequence_clear(sequence);
	queue = calloc(1, sizeof(*queue));
	if (!queue || !mt_map_put(&sequence->queues, qpn, 0, queue)) {
		free(queue);
		return NULL;
	}
	queue->qpn = qpn;
	return queue;
}

bool mt_sequence_add(struct mt_log_sequence *sequence, struct mt_record *record)
{
	const struct mt_log_position place = mt_log_position_of(record);
	struct mt_sequence_queue *queue;
	struct mt_lane_state *lane;

	if (place.lane == MT_LANE_NONE)
		return true;
	queue = mt_sequence_find(sequence, place.qpn);
	if (!queue)
		queue = add_queue(sequence, place.qpn);
	if (!queue)
		return false;
	lane = &queue->lanes[place.lane];
	if (place.lane == MT_LANE_POSTED && !lane->seen) {
		add_landmark(sequence, record->position);
		add_landmark(sequence, buffer_of(record));
	}
	if (place.lane == MT_LANE_RECEIVED && lane->seen && place.index)
		lane->shuffled |= !mt_index_ahead(place.index, lane->index);
	note(sequence, queue, record, place);
	if (place.lane == MT_LANE_POSTED && !place.index) {
		queue->ring = record->position;
		queue->committed = false;
	}
	/* A CQE's number is its CQ, whose generation the text does not show. */
	if (place.lane == MT_LANE_POSTED)
		record->generation = queue->generation;
	return true;
}

void mt_sequence_renew(struct mt_sequence_queue *queue)
{
	*queue = (struct mt_sequence_queue){ .qpn = queue->qpn,
					     .generation = queue->generation + 1 };
}

void mt_sequence_clear(struct mt_log_sequence *sequence)
{
	mt_map_free(&sequence->queues, free);
	memset(sequence, 0, offsetof(struct mt_log_sequence, recent));
}
