/* --help. */
#ifndef MT_CLI_HELP_H
#define MT_CLI_HELP_H

#include "base/out.h"
#include "cli/options.h"

/* The man pages have these too. */
extern const struct cli_option cli_help_option;
extern const char cli_help_purpose[], cli_help_conventions[];

void cli_help_overview(struct mt_out *out);
/* Prints on standard output, and returns the exit status. */
int cli_help_command(const struct cli_command *command);

#endif
