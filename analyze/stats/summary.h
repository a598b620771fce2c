/* All that `stats` says of one run, in bounded memory. */
#ifndef MT_ANALYZE_STATS_SUMMARY_H
#define MT_ANALYZE_STATS_SUMMARY_H

#include "analyze/stats/environment.h"
#include "analyze/stats/ranks.h"
#include "decode/join/join.h"

/* Past these, requests still count in the wider rows. */
#define MT_QP_ROWS_MAX 32768
#define MT_GROUP_ROWS_MAX 16384
#define MT_ERROR_KINDS_MAX 64

/* Failed completions and error lines that are alike. */
struct mt_error_tally {
	uint64_t count;
	uint8_t status; /* MT_STATUS_NONE if it has none, as a signature error */
	bool has_vendor_syndrome;
	uint8_t vendor_syndrome;
	/* Of the first. */
	const struct mt_origin *origin;
	uint32_t qpn; /* or MT_NO_NUMBER */
	int64_t at_ns;
};

static inline bool mt_errors_are_alike(const struct mt_error_tally *a,
				       const struct mt_error_tally *b)
{
	return a->status == b->status && a->vendor_syndrome == b->vendor_syndrome &&
	       a->has_vendor_syndrome == b->has_vendor_syndrome;
}

struct mt_loss_tally {
	uint64_t records, entries; /* entries, as far as they were counted */
	char text[496]; /* the first one's; input text */
};

struct mt_wire_tally {
	uint64_t count, wait_ns;
};

#define MT_ASYNC_TYPES 32

struct mt_stats_rows {
	struct mt_stats_row **items;
	size_t count, capacity;
};

struct mt_progress;
struct mt_shape_of_work;

/* It needs neither the pass that made it nor the inputs. */
struct mt_summary {
	/*
	 * It is for one side of a comparison. What a replay added to its
	 * original is then left out, and it is brief.
	 */
	bool to_compare;
	/*
	 * It has no groups. Unless it is to compare, it has no shape, progress or turns either, and
	 * the gaps between posts are not whole in its QPs and ranks.
	 */
	bool brief;
	bool concluded; /* false only inside the analysis, while it is being gathered */

	struct mt_stats_row totals[MT_DIRECTION_COUNT];
	/* Each is sorted by direction first. */
	struct mt_stats_rows opcodes;
	struct mt_stats_rows sizes; /* by opcode and size class */
	struct mt_stats_rows qps; /* in order of appearance */
	struct mt_stats_rows groups; /* by QP, opcode and size class */
	struct mt_ranks ranks;
	uint64_t qp_count[MT_DIRECTION_COUNT]; /* with those that have no row */
	bool qps_cut, groups_cut; /* a limit above was met */
	double percentile_error; /* a fraction; more than 1/256 only from a stored summary */
	double qp_percentile_error; /* a fraction: histograms of QPs get coarser to save memory */

	uint64_t unused_receives; /* posted, and then flushed or never completed */
	uint64_t skewed; /* requests with an interval below 0, which clock error explains */
	/* Each latency, or if that is less the time per request since its QP's last completion. */
	struct mt_hist turns[MT_DIRECTION_COUNT];
	struct mt_hist clock_errors; /* of the requests' NIC times */
	uint64_t clock_error_ns; /* their median */
	MT_VEC(struct mt_error_tally) errors; /* in order of appearance; flushes too */
	uint64_t error_count, flush_count; /* error_count leaves out the flushes */
	struct mt_loss_tally losses[MT_LOSS_COUNT];
	struct mt_wire_tally wire_events[MT_WIRE_EVENT_COUNT];
	uint64_t async_events[MT_ASYNC_TYPES]; /* by enum ibv_event_type */
	struct mt_environment environment;
	struct mt_origins origins; /* those that rows and errors point to */
	struct mt_join_notes notes; /* notes.simulated: no timing here is a NIC's */

	struct mt_progress *progress; /* one for each direction */
	struct mt_shape_of_work *shape;
	uint64_t start_ns; /* the host time that is time 0, or 0 */
	uint32_t queue_count, timebase_count; /* keep those of a merged summary apart */
};

static inline bool mt_summary_is_comparable(const struct mt_summary *summary)
{
	return summary->to_compare || !summary->brief;
}

/* NULL when out of memory. */
struct mt_summary *mt_summary_new(bool to_compare);
/* The count, the time and the origin of like are those of the errors to add. */
int mt_summary_add_errors(struct mt_summary *summary, const struct mt_error_tally *like,
			  struct mt_error *err);
/*
 * Adds a summary of other ranks. The result is that of reading them together, except that the
 * shape cannot tell that a message was sent in one and received in the other.
 */
int mt_summary_merge(struct mt_summary *into, const struct mt_summary *from, struct mt_error *err);
void mt_summary_free(struct mt_summary *summary);

/* The direction that stands for the run: sent, else on the wire, else received. */
enum mt_direction mt_summary_direction(const struct mt_summary *summary);
/* Whether some size's row is covering, so that latencies alone put time on the wrong requests. */
bool mt_summary_has_covering(const struct mt_summary *summary);
/* Whether entries are missing that nobody meant to leave out. */
bool mt_summary_incomplete(const struct mt_summary *summary);

#endif
