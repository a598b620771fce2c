/* Where live records go: through the window of --delay and --duration, to a file or to rotation. */
#ifndef MT_CAPTURE_COLLECTOR_SINK_H
#define MT_CAPTURE_COLLECTOR_SINK_H

#include "capture/collector/options.h"
#include "trace/record.h"

struct mt_sink;

/* Claims summary->path, which stays as it was until the first record. Both are kept. */
int mt_sink_open(const struct mt_record_options *options, struct mt_record_summary *summary,
		 uint64_t start_ns, struct mt_sink **sink, struct mt_error *err);
/* The descriptor of a single output, or -1. */
int mt_sink_fd(const struct mt_sink *sink);
/*
 * These do not fail: the first failure is a warning and summary->write_failed, and ends the trace.
 */
void mt_sink_add(struct mt_sink *sink, const struct mt_record *record);
void mt_sink_fail(struct mt_sink *sink, const struct mt_error *err);
/* While the collector is behind, blocks are compressed on a second core, if it may use one. */
void mt_sink_set_behind(struct mt_sink *sink, bool is_behind);
/* Call it often. It gets records onto the disk in time. */
void mt_sink_tick(struct mt_sink *sink, uint64_t now_ns);
/* Protects the segments written so far from rotation. */
void mt_sink_mark(struct mt_sink *sink, uint64_t now_ns);
/* Completes the summary, and frees the sink. Without keep, it leaves no file. */
void mt_sink_close(struct mt_sink *sink, bool keep);

#endif
