/* What a replay did. */
#ifndef MT_REPLAY_RUN_RESULT_H
#define MT_REPLAY_RUN_RESULT_H

#include "base/error.h"
#include "base/hist.h"
#include "replay/script/tuning.h"

/* It crosses the peer protocol as it is. */
struct mt_replay_counters {
	uint64_t requests, bytes; /* posted */
	uint64_t completed, received;
	uint64_t verified_bytes;
	uint64_t signals_added, drains_added, inlines_dropped, batches_split, waits_given_up;
	uint64_t last_post_ns, duration_ns; /* from the start */
	uint64_t threads;
	uint64_t shortfalls[MT_SHORTFALL_COUNT];
};

enum mt_finish {
	MT_FINISHED,
	MT_INTERRUPTED,
	MT_FAULTED, /* a request failed, stalled or moved the wrong bytes */
	MT_BROKEN, /* the replay itself could not go on */
};

/* All zero is empty. */
struct mt_grade {
	struct mt_replay_counters counters;
	struct mt_hist lateness_ns; /* of each doorbell */
	struct mt_hist latency_ns; /* of each signaled request, from its post to its poll */
	enum mt_finish finish;
	struct mt_error why; /* if it faulted or broke */
};

/* Adds the figures. The first finish that is not MT_FINISHED stays. */
int mt_grade_merge(struct mt_grade *into, const struct mt_grade *from, struct mt_error *err);
void mt_grade_end(struct mt_grade *grade, enum mt_finish finish, const struct mt_error *why);
void mt_grade_free(struct mt_grade *grade);

#endif
