/* A source gives records in order. */
#ifndef MT_TRACE_SOURCE_H
#define MT_TRACE_SOURCE_H

#include "base/error.h"
#include "trace/data.h"
#include "trace/origin.h"
#include "trace/record.h"

/* Records that are being gathered, with their data. */
struct mt_record_batch {
	struct mt_record *records;
	size_t count, capacity;
	/* Where the next record's data goes. Any one fits while that is not past data_limit. */
	uint8_t *data;
	const uint8_t *data_limit;
};

/* How much must lie behind data_limit. A source may put a little before each record's data. */
#define MT_BATCH_SLACK_BYTES (MT_RECORD_BYTES_MAX + 64)

static inline bool mt_batch_has_room(const struct mt_record_batch *batch)
{
	return batch->count < batch->capacity && batch->data <= batch->data_limit;
}

struct mt_source {
	/*
	 * Returns 1 with a record that stays valid until the next call, 0 at the end, or a negative
	 * errno. -EAGAIN comes only from an input that is followed: nothing new yet, so call again.
	 * Damage that can be read past is not an error but an MT_LOSS record with MT_FOUND_NOW.
	 */
	int (*next)(struct mt_source *source, const struct mt_record **record,
		    struct mt_error *err);
	void (*close)(struct mt_source *source);
	/* May be NULL. As next, but gives an array of records, and returns how many. */
	int (*next_batch)(struct mt_source *source, const struct mt_record **records,
			  struct mt_error *err);
	/*
	 * May be NULL. After a record from next, adds the WQEs and CQEs that follow it directly and
	 * are at hand, as far as there is room. That is faster than to take and copy each.
	 */
	void (*add_entries)(struct mt_source *source, struct mt_record_batch *batch);
};

struct mt_block_buffers;

/* What the reader of one input is given. It keeps a copy. */
struct mt_source_context {
	struct mt_origins *origins; /* outlives the source */
	uint32_t input; /* which of several inputs, from 0 */
	/* For what the user should hear that is not a loss. May be NULL. */
	void (*note)(void *arg, const char *text);
	void *note_arg;
	const char *name; /* of the input, if there are several; outlives the origins' use */
	/* May be NULL. Traces that are read in turn take their buffers here, and leave them. */
	struct mt_block_buffers *spare_buffers;
};

/* The data of MT_SKIPPED, whose own time is only its place among other files' records. */
struct mt_skipped_data {
	uint64_t last_ns; /* of its origin's last record, or 0 */
	uint64_t entries, requests;
	uint64_t timestamps; /* of completions, that clock samples would have converted */
};

struct mt_block_selection;

/* For those that read twice. Each call gives the same records, with the same origins. */
struct mt_source_factory {
	int (*open)(void *arg, struct mt_source **source, struct mt_error *err);
	void *arg;
	/* May be NULL. As open, but the source may skip what the selection does not need. */
	int (*open_selected)(void *arg, const struct mt_block_selection *selection,
			     struct mt_source **source, struct mt_error *err);
};

/* Interns an origin. Logs and packets of different inputs never share one. */
int mt_source_origin(const struct mt_source_context *context, const struct mt_origin *like,
		     const struct mt_origin **origin, struct mt_error *err);
void mt_source_note(const struct mt_source_context *context, const char *format, ...)
	MT_PRINTF(2, 3);

/* A loss record together with its data. */
struct mt_loss_record {
	struct mt_record record;
	struct mt_loss_data data;
};

/* Makes an MT_FOUND_NOW loss about no queue in particular, and returns its record. */
struct mt_record *mt_loss_make(struct mt_loss_record *loss, const struct mt_origin *origin,
			       enum mt_loss cause, uint64_t entries, const char *format, ...)
	MT_PRINTF(5, 6);

#endif
