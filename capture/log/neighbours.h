/* Gives an error in words the facts on the lines before and after it, each writer's apart. */
#ifndef MT_CAPTURE_LOG_NEIGHBOURS_H
#define MT_CAPTURE_LOG_NEIGHBOURS_H

#include "capture/log/error_line.h"
#include "capture/log/prefix.h"

/* Past this many messages that wait for another line, the oldest waits no longer. */
#define MT_WAITING_MESSAGES_MAX 256
/* How many of the latest errors an exception's "Last error" can repeat. */
#define MT_REPEATABLE_ERRORS 1024

/* A message in its place in the log. */
struct mt_placed_message {
	struct mt_error_line line;
	struct mt_prefix prefix;
	struct mt_candidate *candidate; /* NULL until it has one */
	uint64_t first_line, last_line;
};

/* All zero is empty, once it has a backlog. */
struct mt_neighbours {
	struct mt_log_backlog *backlog;
	MT_VEC(struct mt_placed_message *) waiting; /* the oldest first */
	struct {
		uint64_t hash;
		int32_t rank;
	} repeatable[MT_REPEATABLE_ERRORS];
	uint64_t error_count;
	uint32_t clue_counts[MT_CLUE_COUNT];
	uint32_t nic_cues; /* enum mt_term_cue, of all lines so far */
};

/* Takes over its candidate. False when out of memory. */
bool mt_neighbours_add(struct mt_neighbours *neighbours, struct mt_placed_message *placed);
/* Whether the latest message that waits is the start of an error on this line. */
bool mt_neighbours_lead_to(const struct mt_neighbours *neighbours, uint64_t line);
/* Gives out the errors that no line from this one on can add to. UINT64_MAX gives all. */
void mt_neighbours_expire(struct mt_neighbours *neighbours, uint64_t line);
void mt_neighbours_free(struct mt_neighbours *neighbours);

#endif
