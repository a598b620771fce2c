/*
 * The shape of the work: what each QP posted, apart from its number, its place among the others
 * and all timing. It is kept as sums of hashes, so its size does not depend on the requests.
 */
#ifndef MT_ANALYZE_STATS_SHAPE_H
#define MT_ANALYZE_STATS_SHAPE_H

#include "analyze/stats/row.h"
#include "decode/join/join.h"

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

struct mt_queue_shape;

/* All zero is empty. */
struct mt_shape_of_work {
	MT_VEC(struct mt_shape_flow) flows; /* once finished */
	uint32_t unknown; /* a bit for each facet that most requests do not show */
	/* Until finished: the sends by direction, and those of them that lack each facet. */
	uint64_t sends[MT_DIRECTION_COUNT], lacking[MT_DIRECTION_COUNT][MT_FACET_COUNT];
	bool has_host_traffic;
	MT_VEC(struct mt_queue_shape) queues; /* until finished, by index */
	struct mt_map destinations; /* of datagrams, to the queue that sent one */
};

/* These three return false when out of memory. */
bool mt_shape_add(struct mt_shape_of_work *shape, const struct mt_sample *sample);
bool mt_shape_finish(struct mt_shape_of_work *shape, const struct mt_join *join);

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
