/* Reads a trace by the plan in its index. */
#ifndef MT_TRACE_INDEX_SKIPPING_H
#define MT_TRACE_INDEX_SKIPPING_H

#include "trace/index/index.h"
#include "trace/source.h"

/*
 * Replaces a source from mt_trace_open(), which has given nothing yet, by one that owns it. A
 * skipped block gives its objects and MT_SKIPPED records. The index must outlive the source.
 */
int mt_skipping_wrap(struct mt_source **source, const struct mt_index *index,
		     const struct mt_source_context *context, struct mt_error *err);

#endif
