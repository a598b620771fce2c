/* What the first reading shows of the job's links. */
#ifndef MT_REPLAY_PLAN_LINKS_H
#define MT_REPLAY_PLAN_LINKS_H

#include "base/vec.h"
#include "decode/request.h"

/* All zero is empty. */
struct mt_link_notes {
	/* Of the quickest large request: by origin, and of all. 0 if none was timed. */
	MT_VEC(double) ns_per_byte;
	double least_ns_per_byte;
};

/* For each send that has retired. False when out of memory. */
bool mt_links_note(struct mt_link_notes *links, const struct mt_request *request, uint32_t bytes);
bool mt_link_is_slow(const struct mt_link_notes *links, size_t origin);
bool mt_links_are_unequal(const struct mt_link_notes *links);
/* What a request takes with the quickest link to itself. */
int64_t mt_links_fastest_ns(const struct mt_link_notes *links, uint64_t bytes);

#endif
