/* The analyses of `stats`, `diff`, `report` and `blame`, run on traces, summaries or both. */
#ifndef MT_CLI_ANALYSES_H
#define MT_CLI_ANALYSES_H

#include "analyze/summary/loader.h"
#include "cli/reading.h"

/* Set what is wanted, and the rest to zero. Free it after a failure too, and before the inputs. */
struct cli_analyses {
	bool with_stats, with_blame, with_charts;
	bool with_diagnosis; /* it needs the entries, and so stays NULL where summaries were read */
	bool to_compare, in_full; /* see struct mt_summary, which is brief unless in full */

	struct mt_loaded_pass run;
	struct mt_analysis *diagnosis;
	/* Where summaries were read: their origins, their ranks, and those of them that saw errors.
	 */
	struct mt_origins origins;
	struct mt_text summarized, failed;
};

/* The inputs are from cli_inputs_with_summaries(). It gives cli_join_warnings() too. */
int cli_analyses_run(struct cli_analyses *analyses, struct mt_inputs *inputs, struct mt_error *err);
void cli_analyses_free(struct cli_analyses *analyses);

/*
 * Summarizes the inputs that are no summaries into a scratch file, and adds that to the catalog.
 * Close *fd after the catalog's use, unless it is still -1.
 */
int cli_summarize_traces(struct mt_inputs *inputs, const struct mt_join_options *options,
			 struct mt_catalog *catalog, int *fd, struct mt_error *err);
/* Loads all that one summary holds, to see that it can be. notes is set only on success. */
int cli_check_summary(struct mt_catalog_file file, struct mt_join_notes *notes,
		      struct mt_error *err);
/* Says which parts are passed over for others, and what the chosen summaries' traces had lost. */
void cli_tell_of_parts(const struct mt_catalog *catalog);

#endif
