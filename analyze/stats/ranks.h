/* The figures of each rank, and of the traffic between each two. */
#ifndef MT_ANALYZE_STATS_RANKS_H
#define MT_ANALYZE_STATS_RANKS_H

#include "analyze/stats/row.h"
#include "decode/rank_name.h"

#define MT_RANK_ROWS_MAX 8192
/* Below this, a request's service time is mostly latency and says little of its link's rate. */
#define MT_RATED_BYTES 32768

/* Requests that have a share of a service time, with their bytes and the sum of the shares. */
struct mt_service {
	uint64_t requests, bytes, ns;
};

/* What a rank sent of one opcode and size class. */
struct mt_rank_class {
	enum mt_op op;
	uint32_t size_class;
	struct mt_service service;
};

/* How a rank stands out from the median rank, the gravest first. */
enum mt_outlier {
	MT_OUTLIER_FAILED,
	MT_OUTLIER_BUSY_RATE, /* lower */
	MT_OUTLIER_POLL_DELAY, /* a longer mean from NIC completion to poll */
	MT_OUTLIER_TAIL, /* a longer 99th percentile of latency */
	MT_OUTLIER_BYTES, /* it sent more, or less */
	MT_OUTLIER_NONE,
};

/* One NIC of one process. A rank that uses several has a row for each. */
struct mt_rank_row {
	const struct mt_origin *origin;
	struct mt_stats_row sent, received;
	uint64_t busy_ns; /* for which any of its QPs had a send in service */
	MT_VEC(struct mt_rank_class) classes;
	enum mt_outlier outlier;
	double outlier_ratio; /* of its figure to the median rank's; or its failures */
};

/* What the QPs of one rank sent to those of another. */
struct mt_link {
	const struct mt_origin *from, *to; /* to is NULL for peers that the input does not hold */
	uint64_t requests, bytes;
	struct mt_service all, bulk;
};

/* All zero is empty. */
struct mt_ranks {
	MT_VEC(struct mt_rank_row *) rows; /* once finished: outliers first, and then by rank */
	MT_VEC(struct mt_link) links; /* once finished: by sender, and then by receiver */
	struct mt_map by_origin;
	bool cut; /* MT_RANK_ROWS_MAX was met */
};

struct mt_summary;

/* The following four return false when out of memory. row is NULL past the limit. */
bool mt_ranks_find(struct mt_summary *summary, const struct mt_origin *origin,
		   struct mt_rank_row **row);
/* link's origins may be any summary's or the input's. */
bool mt_ranks_add_link(struct mt_summary *summary, const struct mt_link *link);
/* Adds the rows of the QPs, which a rank's row lacks until then, and sorts. */
bool mt_ranks_finish(struct mt_summary *summary);
/* As mt_tables_merge(). */
bool mt_ranks_merge(struct mt_summary *into, const struct mt_summary *from, int64_t later_ns);
void mt_ranks_shift(struct mt_ranks *ranks, int64_t later_ns);
void mt_ranks_free(struct mt_ranks *ranks);

/* The row of an origin of the same summary, or NULL. */
const struct mt_rank_row *mt_ranks_get(const struct mt_ranks *ranks,
				       const struct mt_origin *origin);

/* False when out of memory. */
bool mt_rank_add_service(struct mt_rank_row *row, const struct mt_rank_class *like);
void mt_link_add(struct mt_link *link, const struct mt_sample *sample);

static inline struct mt_stats_row *mt_rank_direction(struct mt_rank_row *row,
						     enum mt_direction direction)
{
	return direction == MT_RECEIVED ? &row->received : &row->sent;
}

/* These are NAN where the input cannot tell. The share is of the time from first post to last. */
double mt_rank_busy_gbps(const struct mt_rank_row *row);
double mt_rank_busy_share(const struct mt_rank_row *row);
/* Over all ranks: their bytes, over the sum of their busy times. */
double mt_ranks_busy_gbps(const struct mt_ranks *ranks);
/* What one of its QPs reaches while it sends bulk data. */
double mt_link_busy_gbps(const struct mt_link *link);

/* By rank, and then by host, pid and device. Those without a rank come last, and NULL after them.
 */
int mt_order_origins(const struct mt_origin *a, const struct mt_origin *b);
/* For origins of any two tables. One with no device stands for all of its process. */
bool mt_same_place(const struct mt_origin *a, const struct mt_origin *b);

#endif
