/* What the analysis gathers. Only the files of this folder include this. */
#ifndef MT_ANALYZE_STATS_STATE_H
#define MT_ANALYZE_STATS_STATE_H

#include "analyze/stats/batch.h"
#include "analyze/stats/busy.h"
#include "analyze/stats/shape.h"
#include "analyze/stats/tables.h"

struct mt_rank_state {
	struct mt_rank_row *row; /* NULL past the limit */
	struct mt_busy busy;
	struct mt_link unconnected; /* what it sent with no known connection */
};

struct queue_state {
	struct mt_queue_shape shape; /* first, for mt_shape_finish() */
	struct mt_rank_state *rank; /* NULL until a request retires */
	int64_t tail_ns; /* the earliest at which its tail so far can have been sent */
	int64_t last_post_ns, last_done_ns;
	uint32_t since_done; /* requests */
	bool has_posted, has_done;
	bool in_batch;
	bool stuck; /* a signaled send of its tail never completed */
	bool counted[MT_DIRECTION_COUNT];
};

/* By connection, and without their ends. */
struct mt_connection_links {
	struct mt_link *items;
	size_t count, capacity;
};

struct stats {
	struct mt_analysis analysis;
	struct mt_summary
		*summary; /* of the records so far, with its wider rows yet to be summed */
	struct mt_summary *result;
	/* Until a flush, the batch's task has these to itself, and all else that samples add to. */
	char gap_before[MT_CACHE_LINE_BYTES];
	struct mt_tables tables;
	char gap_after[MT_CACHE_LINE_BYTES];
	struct mt_sample_batch batch;
	struct mt_map ranks; /* by origin */
	struct mt_rank_state no_rank; /* of all that are past the limit */
	struct mt_connection_links own_links;
	struct mt_connection_links *links; /* its own, or those that it shares with other origins */
	bool knows_depth;
	bool own_wr_ids[MT_ORIGINS_MAX]; /* by origin: it posted one that is not a replay's */
};

/* It is made at the first call. NULL when out of memory. */
struct mt_rank_state *mt_stats_rank(struct stats *stats, const struct mt_origin *origin);
/* For the batch, with a struct stats. False when out of memory. */
bool mt_stats_add_samples(void *stats, const struct mt_sample *samples, size_t count);

#endif
