/* What `diff` and `report` share: their options, and reading one side of a comparison. */
#ifndef MT_CLI_SIDE_H
#define MT_CLI_SIDE_H

#include "analyze/blame/blame.h"
#include "analyze/diff/compare.h"
#include "cli/reading.h"

/* --threshold, --percentile and --folder. */
extern const struct cli_option cli_comparing_options[];
/* What the user gave. */
extern struct mt_compare_options cli_comparing;

/* Set the first two, and the rest to zero. Free it after a failure too. */
struct cli_side {
	bool to_compare; /* the arg of every analysis but explain, which gets blame */
	/* At most two more for the first run, and then NULL; or NULL. */
	const struct mt_analysis_ops *const *analyses;

	struct mt_side side;
	/* Of the first run. The pass is kept only for those analyses. */
	struct mt_summary *summary;
	struct mt_analysis *added[2];
	const struct mt_blame_result *blame; /* NULL unless there are such analyses */
	struct mt_pass *pass;
	struct mt_inputs *inputs;
};

/* Reads the inputs as one run. They must outlive the side. */
int cli_side_add(struct cli_side *side, struct mt_inputs *inputs, struct mt_error *err);
/* Reads a file, or a folder of one job or of repeated runs, to compare it. */
int cli_side_read(char *path, struct cli_side *side, struct mt_error *err);
void cli_side_free(struct cli_side *side);

/* The exit status of a verdict. */
int cli_verdict_status(enum mt_verdict verdict);

#endif
