#include "cli/help.h"

#include <stdio.h>

#include "cli/cli.h"
#include "cli/commands.h"
#include "cli/output.h"

#define WIDTH 80
#define HELP_COLUMN 28

const struct cli_command *const *cli_commands;

const struct cli_option cli_help_option = { .name = "help",
					    .letter = 'h',
					    .help = "show the usage" };

const char cli_help_purpose[] =
	"Record what a program asked of a ConnectX NIC and what the NIC answered,\n"
	"explain it, and play it again.\n";

const char cli_help_conventions[] =
	"An INPUT is a trace, a text log or a packet capture, plain or zstd-compressed;\n"
	"a directory of them; or - for standard input.\n\n"
	"Exit status: 0 done, 1 a finding, 2 bad usage or a failure, 3 inconclusive.\n"
	"'mlx5trace COMMAND --help' describes one command; --version gives the release.\n";

/* The cursor is already at the indent. */
static void wrap(struct mt_out *out, const char *text, int indent)
{
	int column = indent;

	while (*text) {
		const int length = (int)strcspn(text, " \n");

		if (column > indent && column + 1 + length > WIDTH) {
			mt_out_printf(out, "\n%*s", indent, "");
			column = indent;
		}
		mt_out_printf(out, "%s%.*s", column > indent ? " " : "", length, text);
		column += length + (column > indent);
		text += length;
		if (*text == '\n') {
			mt_out_printf(out, "\n%*s", indent, "");
			column = indent;
		}
		text += *text != '\0';
	}
	mt_out_char(out, '\n');
}

static void print_option(struct mt_out *out, const struct cli_option *option)
{
	const struct cli_label value = cli_value_label(option);
	const char letter[] = { '-', option->letter, ',', '\0' };
	char left[192];
	const int length =
		snprintf(left, sizeof(left), "  %3s --%s%s%s", option->letter ? letter : "",
			 option->name, value.text[0] ? " " : "", value.text);

	if (length + 2 > HELP_COLUMN)
		mt_out_printf(out, "%s\n%*s", left, HELP_COLUMN, "");
	else
		mt_out_printf(out, "%-*s", HELP_COLUMN, left);
	wrap(out, option->help, HELP_COLUMN);
}

int cli_help_command(const struct cli_command *command)
{
	struct mt_out *out = cli_stdout();

	mt_out_printf(out, "Usage: mlx5trace %s [OPTION]... %s\n\n", command->name,
		      command->operands ? command->operands : "");
	wrap(out, command->description ? command->description : command->summary, 0);
	mt_out_str(out, "\nOptions:\n");
	for (size_t i = 0; i < CLI_TABLES_MAX && command->options[i]; i++)
		for (const struct cli_option *option = command->options[i]; option->name; option++)
			print_option(out, option);
	print_option(out, &cli_help_option);
	if (command->examples)
		mt_out_str(out, "\nExamples:\n");
	for (const char *line = command->examples; line && *line;) {
		const int length = (int)strcspn(line, "\n");

		mt_out_printf(out, "  %.*s\n", length, line);
		line += length + (line[length] == '\n');
	}
	return CLI_DONE;
}

void cli_help_overview(struct mt_out *out)
{
	mt_out_printf(out, "Usage: mlx5trace COMMAND [OPTION]... [INPUT]...\n\n%s\nCommands:\n",
		      cli_help_purpose);
	for (const struct cli_command *const *command = cli_commands; *command; command++)
		if (!(*command)->hidden)
			mt_out_printf(out, "  %-9s %s\n", (*command)->name, (*command)->summary);
	mt_out_printf(out, "\n%s", cli_help_conventions);
}
