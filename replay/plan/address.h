/* Gives each request its places in the arena. */
#ifndef MT_REPLAY_PLAN_ADDRESS_H
#define MT_REPLAY_PLAN_ADDRESS_H

#include "replay/plan/footprint.h"

/* A request on its way to becoming steps. */
struct mt_draft {
	struct mt_step post; /* all but its places and length */
	struct mt_access local[MT_SGE_MAX], remote;
	uint32_t sges, bytes;
};

/* Cuts the request down to what the memory and the device allow, and counts the changes. */
void mt_draft_fit(struct mt_draft *draft, const struct mt_footprint *footprint,
		  const struct mt_limits *limits, struct mt_plan *plan);
/* Makes draft->sges steps, at the recorded offsets. */
void mt_draft_place(const struct mt_draft *draft, const struct mt_footprint *local,
		    const struct mt_footprint *remote, struct mt_step *steps);

/*
 * Under verify no two messages land on the same bytes between one check and the next, whose
 * steps, one for each host, these keep up to date.
 */
bool mt_draft_fits_sink(const struct mt_draft *draft, const struct mt_layout *layout,
			const struct mt_step *checks);
void mt_draft_place_verified(const struct mt_draft *draft, const struct mt_layout *layout,
			     struct mt_step *checks, struct mt_step *steps);

#endif
