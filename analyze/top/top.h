/* What each rank of a running job did in the last interval, with blame's findings (docs/top.md). */
#ifndef MT_ANALYZE_TOP_TOP_H
#define MT_ANALYZE_TOP_TOP_H

#include "analyze/blame/blame.h"
#include "base/hist.h"

/* Requests count when they are known to have succeeded. */
struct mt_top_counts {
	uint64_t sends, sent_bytes, receives, received_bytes;
	uint64_t errors; /* failed requests, other than flushed ones */
	uint64_t drops; /* entries that the recorder lost; none for a QP */
};

enum mt_top_state {
	MT_TOP_ACTIVE, /* it posted or completed something in the interval */
	MT_TOP_POLLING, /* it did not, but it still polls */
	MT_TOP_IDLE,
	MT_TOP_ENDED,
};

/* A process, or one of its QPs. */
struct mt_top_row {
	const struct mt_origin *origin; /* of a process, its first NIC */
	const struct mt_queue *queue; /* NULL for a process */
	struct mt_top_counts interval, total;
	uint64_t depth; /* sends that are posted and not yet known to be done, at the end */
	struct mt_hist latency; /* in the interval, in ns */
	int64_t idle_ns; /* since its last post or completion, or MT_NO_TIME if it has had none */
	enum mt_top_state state;
	bool blamed;
};

struct mt_top_rows {
	const struct mt_top_row **items;
	size_t count, capacity;
};

/* It is valid until the next record or update. */
struct mt_top_frame {
	uint64_t host_ns; /* the end of the interval */
	int64_t interval_ns;
	int64_t behind_ns; /* how long ago that was; left for the caller */
	struct mt_top_rows ranks; /* in order of rank */
	struct mt_top_rows
		qps; /* those that are alive or were active; empty unless there is one rank */
	const struct mt_blame_result *blame;
	bool simulated;
	bool ended; /* the pass has finished */
};

/* It takes no arg. */
extern const struct mt_analysis_ops mt_top_analysis;

/* As of the pass's last update. */
const struct mt_blame_result *mt_top_blame(const struct mt_analysis *top);
/* The records that follow are of a new interval, which starts at that host time. */
void mt_top_start_interval(struct mt_analysis *top, uint64_t host_ns);
/* After an update of the pass. The interval ends at that host time. */
int mt_top_frame(struct mt_analysis *top, uint64_t host_ns, struct mt_top_frame *frame,
		 struct mt_error *err);

const char *mt_top_state_name(enum mt_top_state state);

static inline double mt_top_per_s(const struct mt_top_frame *frame, uint64_t count)
{
	return 1e9 * (double)count / (double)frame->interval_ns;
}

static inline double mt_top_gbps(const struct mt_top_frame *frame, uint64_t bytes)
{
	return 8 * (double)bytes / (double)frame->interval_ns;
}

#endif
