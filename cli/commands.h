/* Every command, in the order of --help. Each is defined as cli_NAME_command in cli/NAME.c. */
#ifndef MT_CLI_COMMANDS_H
#define MT_CLI_COMMANDS_H

#include "cli/options.h"

/* clang-format off */
#define CLI_COMMANDS(X) \
	/* hidden */ \
	X(manual) \
	X(completion) \
	/* capture */ \
	X(record) \
	X(snapshot) \
	/* read */ \
	X(import) \
	X(decode) \
	/* analyse */ \
	X(stats) \
	X(diff) \
	X(report) \
	X(blame) \
	X(top) \
	X(explain) \
	X(audit) \
	/* replay */ \
	X(replay) \
	/* files */ \
	X(summarize) \
	X(edit) \
	X(verify) \
	/* machine */ \
	X(sim) \
	X(doctor)
/* clang-format on */

#define CLI_DECLARE(name) extern const struct cli_command cli_##name##_command;
CLI_COMMANDS(CLI_DECLARE)

/* Ends with NULL. main() sets it, for the commands that describe the others. */
extern const struct cli_command *const *cli_commands;

#endif
