/* Gets a trace's index: the one that the file has, or else one made from its blocks' columns. */
#ifndef MT_TRACE_INDEX_LOAD_H
#define MT_TRACE_INDEX_LOAD_H

#include "base/stream.h"
#include "trace/index/index.h"
#include "trace/index/selection.h"

/* Whether it is a trace that can be read in any order, and has blocks enough to skip one. */
bool mt_index_may_help(struct mt_stream *stream);
/*
 * Checks every block of the stream. False if it has to be read in full: it is no plain trace file,
 * is damaged or still being written, has what the selection cannot skip, or needs more than
 * memory_bytes. Free the index in either case.
 */
bool mt_index_load(struct mt_index *index, struct mt_stream *stream,
		   const struct mt_block_selection *selection, size_t memory_bytes);

#endif
