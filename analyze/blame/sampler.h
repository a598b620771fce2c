/* Takes the samples of samples.h, in the pass that makes a summary. */
#ifndef MT_ANALYZE_BLAME_SAMPLER_H
#define MT_ANALYZE_BLAME_SAMPLER_H

#include "analyze/blame/figures.h"
#include "decode/codec.h"

/* It uses mt_blame_analysis, and takes no arg. */
extern const struct mt_analysis_ops mt_sampler_analysis;

/* The time account and the stretches of the silences that are not sampled; or NULL. */
struct mt_rank_figures *mt_sampler_rest(const struct mt_analysis *sampler,
					const struct mt_origin *origin);
/* For after the finish. Each saves one group: a list of ranges, and a connection's samples. */
void mt_sampler_save_silences(struct mt_analysis *sampler, const struct mt_origin *origin,
			      struct mt_codec *codec);
void mt_sampler_save_connection(struct mt_analysis *sampler, const struct mt_connection *connection,
				struct mt_codec *codec);

#endif
