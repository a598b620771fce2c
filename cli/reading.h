/* What all commands that read inputs share: their options, and what they say about the input. */
#ifndef MT_CLI_READING_H
#define MT_CLI_READING_H

#include "capture/input.h"
#include "cli/cli.h"
#include "decode/pass.h"

/* The filters, --clock-khz, --timestamp-format, the limits, --workers and --strict. */
extern const struct cli_option cli_reading_options[];
/* --follow. */
extern const struct cli_option cli_follow_options[];

/* The threads of --workers, or NULL for one. */
struct mt_pool *cli_pool(void);
/* What the user gave, with the filter and that pool. */
const struct mt_join_options *cli_join_options(void);
/* Makes --from and --to judge a receive by its completion. */
void cli_time_receives_by_completion(void);
bool cli_following(void);

struct cli_loss_text {
	char text[512];
};

/* A loss in words, even if its own were scrubbed. */
struct cli_loss_text cli_loss_text(const struct mt_loss_data *loss);

/* Notes that start so are not printed. */
void cli_mute_note(const char *start);
/* Those of cli_inputs_new(), for a reader of its own. */
struct mt_input_options cli_input_options(void);
/* Notes and losses are printed as they are read. Free the result with mt_inputs_free(). */
int cli_inputs_new(char *const *paths, int count, bool reopen, struct mt_inputs **inputs,
		   struct mt_error *err);
/* That refuses inputs that are all summaries. This is for the commands that read those. */
int cli_inputs_with_summaries(char *const *paths, int count, struct mt_inputs **inputs,
			      struct mt_error *err);
/* Reads the inputs into a pass. Fails if they hold nothing, or not what the filter needs. */
int cli_read(struct mt_inputs *inputs, struct mt_pass *pass, struct mt_error *err);
/*
 * The same with a new pass of one analysis, followed by cli_join_warnings(). Free the pass even
 * after a failure; it starts NULL.
 */
int cli_analyze(struct mt_inputs *inputs, const struct mt_analysis_ops *ops, void *arg,
		struct mt_pass **pass, struct mt_analysis **analysis, struct mt_error *err);
/* The checks of cli_read(), and those of them that are about the filter. */
int cli_check_input(const struct mt_inputs *inputs, const struct mt_join_notes *notes,
		    struct mt_error *err);
int cli_check_selection(const struct mt_join_notes *notes, struct mt_error *err);
/* Fails if --strict was given and what has been read was damaged. */
int cli_check_whole(struct mt_error *err);
/* Warns of what the join inferred or could not do: compressed CQEs, limits, several runs. */
void cli_join_warnings(const struct mt_join_notes *notes);
/* Call it last: it sums up the losses, and returns status, or CLI_FAILED under --strict. */
int cli_reading_status(int status);

/* Raises the limit on open files as far as it goes. */
void cli_allow_many_files(void);

#endif
