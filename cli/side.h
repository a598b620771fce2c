/* What `diff` and `report` share: their options, and reading one side of a comparison. */
#ifndef MT_CLI_SIDE_H
#define MT_CLI_SIDE_H

#include "analyze/blame/blame.h"
#include "analyze/diff/compare.h"
#include "cli/analyses.h"

/* --threshold, --percentile and --folder. */
extern const struct cli_option cli_comparing_options[];
/* What the user gave. */
extern struct mt_compare_options cli_comparing;

/* Set the first three, and the rest to zero. Free it after a failure too. */
struct cli_side {
	bool to_compare; /* see struct mt_summary */
	bool with_charts, with_diagnosis; /* for a report; the second needs the first */

	struct mt_side side;
	/* Of the first run. All but the summary are kept only for a report. */
	struct mt_summary *summary;
	struct cli_analyses kept;
	struct mt_inputs *inputs;
};

/* Reads the inputs as one run. They must outlive the side. */
int cli_side_add(struct cli_side *side, struct mt_inputs *inputs, struct mt_error *err);
/* Before two sides are read, so that progress is that of both. */
void cli_side_plan(const char *base, char *const *next, int count);
/* Reads a file, or a folder of one job or of repeated runs, to compare it. */
int cli_side_read(char *path, struct cli_side *side, struct mt_error *err);
void cli_side_free(struct cli_side *side);

/* The exit status of a verdict. */
int cli_verdict_status(enum mt_verdict verdict);

#endif
