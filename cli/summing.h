/* Reading inputs into a summary, and a file or a folder of runs into one side of a comparison. */
#ifndef MT_CLI_SUMMING_H
#define MT_CLI_SUMMING_H

#include "analyze/diff/compare.h"
#include "cli/reading.h"

/* --threshold and --folder. */
extern const struct cli_option cli_comparing_options[];
/* What the user gave. */
extern struct mt_compare_options cli_comparing;

/* Another consumer of the same pass. Each function may be NULL, and gets hooks.arg. */
struct cli_guest {
	struct mt_join_hooks hooks;
	int (*begin)(void *arg, const struct mt_join *join, struct mt_error *err);
	/* After the join and the summary have finished. The join is freed next. */
	int (*end)(void *arg, const struct mt_join *join, struct mt_error *err);
};

/* guest may be NULL. For to_compare see struct mt_summary. */
int cli_summarize(struct mt_inputs *inputs, bool to_compare, const struct cli_guest *guest,
		  struct mt_summary **summary, struct mt_error *err);

/* All zero is empty. The last two are the first run's. */
struct cli_side {
	struct mt_side side;
	struct mt_summary *summary;
	struct mt_inputs *inputs;
};

/* guest, which may be NULL, sees the first run. Free the side after a failure too. */
int cli_side_read(char *path, const struct cli_guest *guest, struct cli_side *side,
		  struct mt_error *err);
void cli_side_free(struct cli_side *side);

/* The exit status of a verdict. */
int cli_verdict_status(enum mt_verdict verdict);

#endif
