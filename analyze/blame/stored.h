/* What `blame` gathers, in a summary. Ranks are compared only when all are loaded. */
#ifndef MT_ANALYZE_BLAME_STORED_H
#define MT_ANALYZE_BLAME_STORED_H

#include "analyze/blame/figures.h"
#include "analyze/waits/silence.h"
#include "decode/part.h"

/* Once for each part, after the pass of an mt_sampler_analysis has finished. */
void mt_blame_save(struct mt_analysis *sampler, const struct mt_part *part, struct mt_codec *codec);

/* What stays as bytes until the peers are known, since only then is it clear which is needed. */
struct mt_kept_process {
	uint64_t batch;
	struct mt_reaction reaction;
	struct mt_kept_group account; /* as its batch saw it */
	struct mt_kept_group rest, silences; /* the same, without and with the sampled silences */
};

void mt_kept_process_free(struct mt_kept_process *process);

/* Set analysis to an mt_blame_analysis, and the rest to zero. */
struct mt_blame_loader {
	struct mt_analysis *analysis;
	MT_VEC(struct mt_kept_process) processes; /* by number */
	MT_VEC(struct mt_kept_group) connections; /* their samples, by index */
};

/* Leaves out the origins that the analysis's filter does not select. */
void mt_blame_load(struct mt_blame_loader *loader, const struct mt_part *part, uint64_t batch,
		   struct mt_codec *codec);
/* Loads a time account and its stretches into a rank that has none. False when out of memory. */
bool mt_blame_load_account(struct mt_rank_figures *rank, const struct mt_kept_group *account);
void mt_blame_loader_free(struct mt_blame_loader *loader);

#endif
