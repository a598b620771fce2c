/* One file of a merge. It is opened when its first record is wanted, and closed after its last. */
#ifndef MT_CAPTURE_LANE_H
#define MT_CAPTURE_LANE_H

#include "capture/inputs.h"
#include "capture/spill.h"

/* What the lanes of one reading share. */
struct mt_lanes {
	struct mt_inputs *inputs;
	bool first_reading; /* only that one gives notes */
	void (*before_read)(void *lanes); /* of any stream */
	struct mt_spill_store store;
};

struct mt_file_lane {
	const struct mt_record *record;
	uint64_t records; /* that it has been asked for */
	uint64_t records_then; /* its file's, when this reading began */
	bool holds_block; /* its record lies in its trace's buffers */
	struct mt_lanes *shared;
	struct mt_spill spill;

	struct mt_input_file *file;
	uint32_t index;
	struct mt_stream *stream;
	struct mt_source *source;
	struct mt_source *trace; /* the reader under source, if the file is a trace */
	const struct mt_origin *last_origin; /* of the last record from source */
	struct mt_record altered; /* what record points to, if it is neither's */
	uint64_t final_bytes; /* 0 until it is closed */
};

/* The lane must be all zero. */
void mt_lane_init(struct mt_file_lane *lane, struct mt_lanes *shared, uint32_t index);
/* mt_lane_next() when the spill is empty. */
int mt_lane_read(struct mt_file_lane *lane, struct mt_error *err);

/* As a source's next(), into lane->record. */
static inline int mt_lane_next(struct mt_file_lane *lane, struct mt_error *err)
{
	lane->records++;
	if (lane->spill.records_left && lane->records != lane->records_then)
		return mt_spill_next(&lane->spill, &lane->shared->store, &lane->record, err);
	return mt_lane_read(lane, err);
}

/* As a source's add_entries(). Returns how many it added. */
size_t mt_lane_add_entries(struct mt_file_lane *lane, struct mt_record_batch *batch);
/* For a lane that holds a block and has to wait for others: frees most of its memory. */
int mt_lane_park(struct mt_file_lane *lane, struct mt_error *err);
/* How far into its file its records have come, as an estimate. */
uint64_t mt_lane_bytes_done(const struct mt_file_lane *lane);
void mt_lane_note(const struct mt_file_lane *lane, const char *text);
void mt_lane_close(struct mt_file_lane *lane);

#endif
