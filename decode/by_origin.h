/* Runs an analysis apart for each origin, so that a summary can hold each origin's figures. */
#ifndef MT_DECODE_BY_ORIGIN_H
#define MT_DECODE_BY_ORIGIN_H

#include "decode/pass.h"

/* Set the first two members, and the rest to zero. It must outlive its pass. */
struct mt_by_origin {
	/* It uses no other analysis. Its instances are never updated. */
	const struct mt_analysis_ops *inner;
	/* After an instance's start. first may be the instance itself; nth counts from 0. */
	void (*started)(struct mt_analysis *instance, struct mt_analysis *first, size_t nth);

	struct mt_analysis_ops ops;
	struct mt_analysis *outer, *first;
	MT_VEC(struct mt_analysis *) instances; /* by origin; count is how many there are */
};

int mt_pass_add_by_origin(struct mt_pass *pass, struct mt_by_origin *by_origin,
			  struct mt_error *err);

/* NULL if nothing was seen of that origin. */
static inline struct mt_analysis *mt_instance_of(const struct mt_by_origin *by_origin,
						 const struct mt_origin *origin)
{
	return origin->index < by_origin->instances.capacity ?
		       by_origin->instances.items[origin->index] :
		       NULL;
}

#endif
