/*
 * A rank's time account, made again with the writes that its summary knew nothing of. Each sampled
 * silence is divided by the rules of analyze/waits/, and stands for the others of its length.
 */
#ifndef MT_ANALYZE_BLAME_RECOUNT_H
#define MT_ANALYZE_BLAME_RECOUNT_H

#include "analyze/blame/figures.h"
#include "analyze/blame/samples.h"

/* A connection on which a process of another batch wrote into the rank's memory. */
struct mt_recount_writer {
	const struct mt_origin *origin;
	struct mt_rank_figures *figures;
	struct mt_write_sample *writes;
	size_t write_count;
	bool is_answered; /* the rank sent data back to it */
};

/* Set all but the last member. Release with free(recount.arrivals.items). */
struct mt_recount {
	struct mt_rank_figures *rank;
	const struct mt_recount_writer *writers;
	size_t writer_count;
	const struct mt_host_offsets *offsets;
	struct mt_reaction reaction;
	MT_VEC(struct mt_arrival) arrivals;
};

/* Adds the silences of one range to the rank's figures. False when out of memory. */
bool mt_recount_range(struct mt_recount *recount, const struct mt_silence_range *range);

#endif
