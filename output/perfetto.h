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
	uint64_t untimed_requests; /* left out */
	uint64_t untimed_marks; /* put at time 0 */
	bool ticks; /* some times are ticks of a clock whose rate is unknown */
	const struct mt_skew_summary *skew;
};

struct mt_perfetto;

/* filter is that of the join, or NULL. */
int mt_perfetto_new(struct mt_out *out, const struct mt_filter *filter,
		    struct mt_perfetto **perfetto, struct mt_error *err);
/* Give these to mt_join_new(), and that join to mt_perfetto_start(). They use queue->user. */
struct mt_join_hooks mt_perfetto_hooks(struct mt_perfetto *perfetto);
void mt_perfetto_start(struct mt_perfetto *perfetto, const struct mt_join *join);
/* After the join has finished. notes are valid until mt_perfetto_free(). */
int mt_perfetto_finish(struct mt_perfetto *perfetto, struct mt_perfetto_notes *notes,
		       struct mt_error *err);
void mt_perfetto_free(struct mt_perfetto *perfetto);

#endif
