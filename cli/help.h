/* --help. */
#ifndef MT_CLI_HELP_H
#define MT_CLI_HELP_H

#include "base/out.h"
#include "cli/options.h"

/* The man pages have these too. */
extern const struct cli_option cli_help_option;
extern const char cli_help_purpose[], cli_help_conventions[];

struct cli_label {
	char text[128];
};

/* An option's value as help shows it: "N", "csv|jsonl", or nothing. */
struct cli_label cli_value_label(const struct cli_option *option);

void cli_help_overview(struct mt_out *out);
/* Prints on standard output, and returns the exit status. */
int cli_help_command(const struct cli_command *command);

#endif
