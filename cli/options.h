/* Options and commands as tables. Parsing, --help, man pages and completion all read them. */
#ifndef MT_CLI_OPTIONS_H
#define MT_CLI_OPTIONS_H

#include "base/error.h"

struct cli_option {
	const char *name; /* without the dashes; NULL ends a table */
	char letter; /* 0 if none */
	/* It was added to a released command, so it leaves older options their abbreviations. */
	bool is_later;
	const char *value; /* as "N" or "PATH"; NULL for a flag or a choice */
	/* On failure err says what was expected; the caller adds the option and the text. */
	int (*parse)(const struct cli_option *option, const char *text, struct mt_error *err);
	void *target;
	const char *help; /* a phrase with no full stop, and the default in brackets */
	double min, max; /* for numbers; a max of 0 is no limit */
	const char *const *choices; /* for cli_choice; ends with NULL */
};

/* The parsers, and the type of their target. */
typedef int cli_parser(const struct cli_option *option, const char *text, struct mt_error *err);
cli_parser cli_flag; /* bool */
cli_parser cli_string; /* const char * */
cli_parser cli_u32;
cli_parser cli_u64;
cli_parser cli_double;
cli_parser cli_time; /* int64_t, in nanoseconds */
cli_parser cli_size; /* uint64_t, in bytes */
cli_parser cli_choice; /* an enum */

#define CLI_TABLES_MAX 8
#define CLI_ANY_NUMBER INT32_MAX

struct cli_command {
	const char *name;
	const char *operands; /* "INPUT... -o OUT" */
	const char *summary; /* one line, with no full stop */
	const char *description; /* paragraphs, with "\n\n" between; they are wrapped for you */
	const char *examples; /* lines, printed as they are */
	const struct cli_option *options[CLI_TABLES_MAX];
	int min_operands, max_operands;
	bool runs_program; /* options end at the first operand */
	bool hidden; /* for the build's own use */
	/* Gets the operands, with a NULL after them. Returns the exit status. */
	int (*run)(int count, char **operands);
};

/* Parses argv, which starts at the command's name, and runs the command. */
int cli_dispatch(const struct cli_command *command, int argc, char **argv,
		 int (*help)(const struct cli_command *command));
/* Whether the user gave this option, by its long name. */
bool cli_given(const char *name);

struct cli_label {
	char text[128];
};

/* An option's value as help shows it: "N", "csv|jsonl", or nothing. */
struct cli_label cli_value_label(const struct cli_option *option);

#endif
