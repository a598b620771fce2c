/*
 * The shape of the work: what each QP posted, apart from its number, its place among the others
 * and all timing. It is kept as sums of hashes, so its size does not depend on the requests.
 */
#ifndef MT_ANALYZE_STATS_SHAPE_H
#define MT_ANALYZE_STATS_SHAPE_H

#include "analyze/stats/row.h"
#include "decode/pass.h"

/* Not every input shows all of these. */
enum mt_facet {
	MT_FACET_OPCODES,
	MT_FACET_SIZES,
	MT_FACET_FLAGS, /* signaling, inlining, fences and scatter lists */
	MT_FACET_BATCHES,
	MT_FACET_TYPES,
	MT_FACET_ORDER, /* within a QP. Timing may decide it, so it is never a difference */
	MT_FACET_COUNT,
};

/* The messages that one QP sent, or those that it received from a sender that was not recorded. */
struct mt_shape_flow {
	uint64_t hashes[MT_FACET_COUNT]; /* a received flow has the first two only */
	uint32_t queue_index;
	bool received;
	bool both_ends; /* it was sent, and its receiver is in the input too */
};

/* All zero is empty. */
struct mt_queue_shape {
	uint64_t sent[MT_FACET_COUNT], received[MT_FACET_SIZES + 1];
	uint64_t open_batch; /* requests since the last doorbell */
	bool sends, receives;
};

/* All zero is empty. */
struct mt_shape_of_work {
	MT_VEC(struct mt_shape_flow) flows; /* once finished */
	uint32_t unknown; /* a bit for each facet that most requests do not show */
	/* The sends by direction, and those of them that lack each facet. */
	uint64_t sends[MT_DIRECTION_COUNT], lacking[MT_DIRECTION_COUNT][MT_FACET_COUNT];
	bool has_host_traffic, has_dc, is_replay;
};

void mt_shape_add(struct mt_shape_of_work *shape, struct mt_queue_shape *queue,
		  const struct mt_work *work, const struct mt_sample *sample);
/*
 * These three return false when out of memory. The analysis's data of a queue starts with its
 * shape.
 */
bool mt_shape_finish(struct mt_shape_of_work *shape, const struct mt_analysis *analysis);
/* The queues of from are numbered after those of into. */
bool mt_shape_merge(struct mt_shape_of_work *into, const struct mt_shape_of_work *from,
		    uint32_t queue_offset);

/* Each member has a bit for each facet. */
struct mt_shape_match {
	uint32_t skipped; /* one side does not show it */
	uint32_t differing; /* the first that differs, if any */
};

bool mt_shape_compare(const struct mt_shape_of_work *a, const struct mt_shape_of_work *b,
		      struct mt_shape_match *match);
void mt_shape_free(struct mt_shape_of_work *shape);

/* Whether the two agree in this facet and in those before it. */
static inline bool mt_shape_agrees(const struct mt_shape_match *match, enum mt_facet facet)
{
	return !(match->differing & ((2U << facet) - 1));
}

const char *mt_facet_text(enum mt_facet facet);

#endif
