/* libmlx5 appends to its log and marks nothing, so the start of a run has to be inferred. */
#ifndef MT_CAPTURE_LOG_RUNS_H
#define MT_CAPTURE_LOG_RUNS_H

#include "capture/log/backlog.h"
#include "capture/log/sequence.h"

enum mt_boundary {
	MT_SAME_RUN,
	MT_NEW_QUEUE, /* the same run, in which the QP starts over */
	MT_NEW_RUN,
};

/* Whether the backlog should grow, if it can, before its first candidate is judged. */
bool mt_boundary_needs_more(const struct mt_log_sequence *sequence,
			    const struct mt_log_backlog *backlog);
/* What starts with the backlog's first candidate, a whole MLX5_DEBUG record. */
enum mt_boundary mt_find_boundary(const struct mt_log_sequence *sequence,
				  const struct mt_log_backlog *backlog, bool after_damage);

#endif
