/* Decides which blocks of some traces have to be read, for the same result as reading them all. */
#ifndef MT_TRACE_INDEX_PLAN_H
#define MT_TRACE_INDEX_PLAN_H

#include "trace/index/index.h"
#include "trace/index/selection.h"

/* Sets each block's use. The indexes are those of all the inputs. False if all must be read. */
bool mt_index_plan(struct mt_index *indexes, size_t count,
		   const struct mt_block_selection *selection);

#endif
