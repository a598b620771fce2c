/*
 * The flight recorder: a directory of traces, which readers merge by time. Numbered segments hold
 * the newest records, one file holds the older objects that are still needed, and one says what was
 * rotated out. It is whole at every moment, so nothing needs to be done when the recorder is
 * killed.
 */
#ifndef MT_CAPTURE_COLLECTOR_FLIGHT_H
#define MT_CAPTURE_COLLECTOR_FLIGHT_H

#include "capture/collector/options.h"
#include "trace/record.h"

struct mt_flight;
struct mt_pool;

int mt_flight_open(struct mt_record_summary *summary, const struct mt_record_options *options,
		   struct mt_flight **flight, struct mt_error *err);
int mt_flight_add(struct mt_flight *flight, const struct mt_record *record, struct mt_error *err);
/* As mt_writer_use_pool(), for the current segment. */
void mt_flight_use_pool(struct mt_flight *flight, struct mt_pool *pool);
int mt_flight_flush(struct mt_flight *flight, struct mt_error *err);
/* Keeps every segment that is there, and those that begin before until_ns. */
void mt_flight_keep(struct mt_flight *flight, uint64_t until_ns);
/* Whether an earlier recording is still there, since nothing has come to replace it. */
bool mt_flight_holds_earlier(const struct mt_flight *flight);
/* Frees it, and sets the summary's bytes and entries. Without keep, it leaves nothing. */
int mt_flight_close(struct mt_flight *flight, bool keep, struct mt_record_summary *summary,
		    struct mt_error *err);

#endif
