/* The recording that --force would replace. */
#ifndef MT_CAPTURE_COLLECTOR_EARLIER_H
#define MT_CAPTURE_COLLECTOR_EARLIER_H

#include "capture/collector/options.h"

/*
 * For a new recording that has no entries. If the one at path has some, this warns, puts a free
 * name beside it in summary->path, and returns true.
 */
bool mt_earlier_is_kept(const char *path, const struct mt_record_options *options,
			struct mt_record_summary *summary);

#endif
