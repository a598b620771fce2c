/* Where a command's results go: -o, --force and --json. */
#ifndef MT_CLI_OUTPUT_H
#define MT_CLI_OUTPUT_H

#include "base/out.h"
#include "base/outfile.h"
#include "capture/input.h"
#include "cli/options.h"

/* -o and --force. */
extern const struct cli_option cli_output_options[];
/* --json. */
extern const struct cli_option cli_json_options[];

struct cli_output_settings {
	const char *path; /* NULL unless given */
	bool force;
	bool json;
};

extern struct cli_output_settings cli_output;

#define CLI_TRACE_MODE 0600
#define CLI_TEXT_MODE 0666

/* Opens -o, or standard output without it. Refuses any of inputs, which may be NULL. */
int cli_outfile_open(struct mt_outfile *file, mode_t mode, const struct mt_inputs *inputs,
		     struct mt_error *err);

/* The same with a buffer, for text. There is one at a time. */
int cli_out_open(const struct mt_inputs *inputs, struct mt_out **out, struct mt_error *err);
/* Gives it its name at once, and keeps it whatever happens: for output that is read as it grows. */
int cli_out_publish(struct mt_error *err);
/* Flushes and keeps the output if ret is 0, and discards it otherwise. Returns the outcome. */
int cli_out_close(int ret, struct mt_error *err);

/* Buffered standard output, whatever -o says. main() flushes it, and reports a failure. */
struct mt_out *cli_stdout(void);

#endif
