/*
 * The traces of a running job, merged by time as they grow. Folders are searched again and again,
 * for ranks that start late and for the segments of flight recorders. Nothing here ever waits.
 */
#ifndef MT_CAPTURE_LIVE_H
#define MT_CAPTURE_LIVE_H

#include "capture/input.h"

/* A record is in its file within this time: a recorder writes four times a second or more. */
#define MT_LIVE_DELAY_NS (400 * MT_NS_PER_MS)

struct mt_live;

/* paths must outlive it, and need not exist yet. Of the options, note and loss are used. */
int mt_live_new(const char *const *paths, size_t count, const struct mt_input_options *options,
		struct mt_live **live, struct mt_error *err);
/* Looks for new files and new records. now_ns is this host's wall clock. */
int mt_live_refresh(struct mt_live *live, uint64_t now_ns, struct mt_error *err);
/*
 * Returns 1 with a record that stays valid until the next call, 0 if there is none up to that time,
 * or a negative errno.
 */
int mt_live_next(struct mt_live *live, uint64_t until_ns, const struct mt_record **record,
		 struct mt_error *err);
/* Whether all has been read, and no recorder is writing any more. */
bool mt_live_has_ended(const struct mt_live *live);
/* It holds the origins of its records. */
void mt_live_free(struct mt_live *live);

#endif
