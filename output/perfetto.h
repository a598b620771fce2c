/* Trace Event JSON for ui.perfetto.dev (docs/pictures.md). */
#ifndef MT_OUTPUT_PERFETTO_H
#define MT_OUTPUT_PERFETTO_H

#include "base/out.h"
#include "decode/skew.h"

/* Perfetto needs a few times a file's size, and a browser gives a page about 2 GB. */
#define MT_PERFETTO_COMFORTABLE_BYTES (UINT64_C(256) << 20)
/* For the join: with no clock rate, a tick is drawn as a nanosecond, and labelled so. */
#define MT_PERFETTO_FALLBACK_KHZ 1000000

struct mt_perfetto_notes {
	uint64_t bytes; /* written */
	uint64_t slices, instants, marks;
	uint64_t unsignaled; /* of the instants, those that have a post time but no completion */
	uint64_t untimed_requests; /* left out */
	uint64_t untimed_marks; /* put at time 0 */
	bool ticks; /* some times are ticks of a clock whose rate is unknown */
	const struct mt_skew_summary *skew;
};

/* It writes as it goes, to the struct mt_out that is its arg, and ends the file at the finish. */
extern const struct mt_analysis_ops mt_perfetto_writer;

/* After the finish. */
const struct mt_perfetto_notes *mt_perfetto_notes(const struct mt_analysis *writer);

#endif
