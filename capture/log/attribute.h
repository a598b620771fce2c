/* What a line's prefix says of the record that it starts. */
#ifndef MT_CAPTURE_LOG_ATTRIBUTE_H
#define MT_CAPTURE_LOG_ATTRIBUTE_H

#include "capture/log/backlog.h"
#include "capture/log/prefix.h"

/* instance tells apart writers whose prefix is not understood; it is 0 otherwise. */
void mt_candidate_attribute(struct mt_candidate *candidate, const struct mt_prefix *prefix,
			    uint64_t instance);

#endif
