/* The ranks side by side, for one judgement of their figures. Each kind of finding has a file. */
#ifndef MT_ANALYZE_BLAME_JOB_H
#define MT_ANALYZE_BLAME_JOB_H

#include "analyze/blame/blame.h"
#include "analyze/blame/figures.h"
#include "decode/rank_name.h"

#define MT_NO_MEMBER UINT32_MAX

/* All that one rank posted to another. */
struct mt_edge {
	uint32_t from, to;
	struct mt_traffic traffic;
	uint64_t unpolled; /* messages that arrived, and that to has not polled */
	uint64_t blocked; /* messages for which to has posted no receive */
};

/* A rank that has posted or polled, or that is connected and ready to receive. */
struct mt_member_rank {
	const struct mt_rank_figures *figures;
	const struct mt_edge *edges; /* from it, in order of to */
	uint32_t edge_count;
	uint32_t data_targets, data_sources; /* peers that it sends data to, and gets data from */
	uint32_t untraced_peers; /* connections whose other end is not in the input */
	uint64_t sent_bytes, received_bytes, received_messages, unpolled;
	uint64_t blocked, blocking; /* its messages that find no receive, and others' to it */
	bool has_receives; /* posted, on some connection */
	int64_t written_ns; /* the last post to it, on the sender's clock */
	int64_t peer_hole_ns; /* the most that a peer's trace lacks */
};

struct mt_job {
	const struct mt_analysis *analysis;
	const struct mt_figures *figures;
	struct mt_blame_result *result;
	struct mt_blame_rank *rows; /* the result's ranks */
	struct mt_blame_finding *findings; /* room for one more than are listed */
	struct mt_member_rank *ranks; /* in the order of rows */
	uint32_t rank_count;
	uint32_t *by_process;
	struct mt_edge *edges;
	size_t edge_count;
	int64_t last_ns; /* the last action of any rank */
	int64_t working_ns; /* its duration after start-up, which costs are a share of */
	bool has_silent_writes; /* some rank may wait on its memory */
	double estimate_error_ns; /* the most in any rank's own time, from summaries' samples */
	bool doubtful; /* something may be wrong, but the traces do not settle what */
};

/* Fills the rest from the first five members. False when out of memory; free it in any case. */
bool mt_job_gather(struct mt_job *job);
void mt_job_free(struct mt_job *job);
/* Its place in ranks, or MT_NO_MEMBER. */
uint32_t mt_job_member(const struct mt_job *job, const struct mt_origin *origin);

/* A finding to fill in. If it is too cheap to be listed, it is counted and thrown away. */
struct mt_blame_finding *mt_job_add(struct mt_job *job, enum mt_blame_kind kind,
				    const struct mt_origin *origin, double cost_ns);
bool mt_job_has(const struct mt_job *job, enum mt_blame_kind kind, const struct mt_origin *origin);

/* " That costs the job about 24%." */
void mt_append_cost(const struct mt_job *job, struct mt_blame_finding *finding);
/* "the trace of rank 3", or "the traces of ranks 3 and 6", as far as the numbers show. */
void mt_append_missing(const struct mt_job *job, struct mt_text *text);

/* "fetch the traces of ranks 4-5 (on node1).", of a recounted rank and those that write to it. */
void mt_append_traces_to_fetch(const struct mt_job *job, const struct mt_member_rank *rank,
			       struct mt_text *text);

/* pairs.c. False when out of memory. */
bool mt_list_pairs(struct mt_job *job);

/* Each adds its findings and notes, and is false when out of memory. */
bool mt_judge_links(struct mt_job *job); /* links.c */
bool mt_note_samples(struct mt_job *job); /* unsure.c */
bool mt_judge_own_time(struct mt_job *job); /* late.c */
bool mt_judge_ends(struct mt_job *job); /* hang.c */
void mt_judge_victims(struct mt_job *job); /* incidents.c; after mt_judge_own_time() */

#endif
