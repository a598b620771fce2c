/*
 * The peers' writes that each send waited for. A write leaves its target no CQE, so this comes from
 * analyze/waits/ during the first reading, and is kept in a scratch file for the second.
 */
#ifndef MT_REPLAY_PLAN_CAUSES_H
#define MT_REPLAY_PLAN_CAUSES_H

#include "replay/plan/flag.h"
#include "replay/plan/repaired.h"

struct mt_causes;

/* What is known of one request. */
struct mt_request_cause {
	struct mt_flag *flag; /* of a write or an atomic that can be waited for; else NULL */
	/* Each is 1 + a request's sequence, or 0. */
	uint64_t first_awaited; /* of the writes that this send waited for */
	uint64_t next_awaited; /* by the send that waited for this write */
	int64_t arrived_ns; /* on the clock of the process that waited for it */
	int64_t waited_ns;
	struct mt_repaired_arrival repaired; /* from the second reading, if links were unequal */
	uint32_t number; /* among those that land on its flag; 0 if it is not waited for */
	uint32_t bytes;
	bool seen_when_polled; /* its completion could not have been seen much before its poll */
};

/* Joins the pass. */
int mt_causes_new(struct mt_pass *pass, struct mt_causes **causes, struct mt_error *err);
/* For each request that can be waited for, as it is posted. */
int mt_causes_note_write(struct mt_causes *causes, uint64_t sequence, struct mt_flag *flag,
			 uint32_t bytes, struct mt_error *err);
int mt_causes_get(struct mt_causes *causes, uint64_t sequence, struct mt_request_cause *cause,
		  struct mt_error *err);
int mt_causes_note_repaired(struct mt_causes *causes, uint64_t sequence,
			    struct mt_repaired_arrival repaired, struct mt_error *err);
void mt_causes_free(struct mt_causes *causes);

#endif
