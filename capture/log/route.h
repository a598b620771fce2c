/* Which of the open dumps a line belongs to, by its prefix. */
#ifndef MT_CAPTURE_LOG_ROUTE_H
#define MT_CAPTURE_LOG_ROUTE_H

#include "capture/log/dump.h"

/* From the weakest to the surest. */
enum mt_prefix_match {
	MT_UNRELATED,
	MT_OTHER_PREFIX, /* other text stands before the row, and only one dump is waiting */
	MT_COUNTED, /* the prefix differs in a number that counts up, as that of grep -n does */
	MT_WITHIN, /* the prefix is a part of the heading's */
	MT_SAME_LABEL,
};

/* Returns the kinship of the best of them, and sets *nth to it unless that is MT_UNRELATED. */
enum mt_prefix_match mt_route_run(struct mt_dump *const *dumps, size_t count,
				  const struct mt_hexrun *run, const struct mt_prefix *prefix,
				  size_t *nth);
/* Whether a heading with this prefix is by the dump's own writer. */
bool mt_route_same_writer(const struct mt_dump *dump, const struct mt_prefix *prefix);

#endif
