/*
 * What has been read and not yet given out, in the order of the text. A dump has its place from
 * its heading on, and a doubtful record waits here until what follows can speak for it.
 */
#ifndef MT_CAPTURE_LOG_BACKLOG_H
#define MT_CAPTURE_LOG_BACKLOG_H

#include "capture/log/fast_path.h"
#include "trace/data.h"
#include "trace/origin.h"

#define MT_LOOKAHEAD 256

enum mt_candidate_state {
	MT_CANDIDATE_OPEN, /* its rows are still coming */
	MT_CANDIDATE_WHOLE,
	MT_CANDIDATE_DAMAGED,
	MT_CANDIDATE_VOID, /* it turned out to be none of ours */
};

enum mt_candidate_flag {
	MT_CANDIDATE_DEBUG =
		1 << 0, /* from an MLX5_DEBUG library, which prints every entry in turn */
	MT_CANDIDATE_OVERRUN = 1 << 1, /* more rows follow it than it should have */
	MT_CANDIDATE_ROUGH = 1 << 2, /* other lines stood among its rows */
	MT_CANDIDATE_HEADLESS = 1 << 3, /* damaged, but a whole CQE except for its heading */
	MT_CANDIDATE_SEAM = 1 << 4, /* it spans a place where stdio may have flushed */
	MT_CANDIDATE_ECHO =
		1 << 5, /* the program reports each error twice, and this is the second report */
};

struct mt_candidate {
	struct mt_record record; /* all but the origin and generation */
	enum mt_candidate_state state;
	uint32_t marks;
	uint64_t writer_key; /* a hash of writer; 0 for lines that have no prefix */
	struct mt_origin writer; /* what the prefix of its lines says; valid if there is a key */
	char host[72], device[72]; /* what its heading says; valid without MT_CANDIDATE_DEBUG */
	uint64_t last_line;
	struct {
		const char *reason;
		enum mt_loss cause;
		bool headed; /* it is surely a record that was lost */
	} damage;
	uint8_t bytes[MT_DUMP_BYTES_MAX];
};

/* All zero is empty. */
struct mt_log_backlog {
	struct mt_candidate **ring; /* spare ones lie after the last */
	size_t capacity, first, count;
	uint64_t cqe_line; /* of the latest whole MLX5_DEBUG CQE that was added */
	bool damaged; /* some record of the text so far was */
	bool interleaved; /* threads have mixed their rows */
};

static inline struct mt_candidate *mt_backlog_at(const struct mt_log_backlog *backlog, size_t nth)
{
	return backlog->ring[(backlog->first + nth) & (backlog->capacity - 1)];
}

/* An open candidate at the end, or NULL when out of memory. Its address does not change. */
struct mt_candidate *mt_backlog_push(struct mt_log_backlog *backlog, uint64_t line);
/* The first candidate stays readable until the next push. */
void mt_backlog_pop(struct mt_log_backlog *backlog);
/* Lets the first candidate that is not open overtake those that are. False if there is none. */
bool mt_backlog_overtake(struct mt_log_backlog *backlog);
void mt_backlog_damage(struct mt_log_backlog *backlog, struct mt_candidate *candidate,
		       const char *reason);
/* Whether the nth is a whole MLX5_DEBUG record with the same writer as the first. */
bool mt_backlog_related(const struct mt_log_backlog *backlog, size_t nth);
void mt_backlog_free(struct mt_log_backlog *backlog);

#endif
