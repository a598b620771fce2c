/* Man pages, made from the tables of the commands. The build runs this. */
#include "cli/cli.h"
#include "cli/commands.h"
#include "cli/help.h"
#include "cli/output.h"

static bool list;

/* As roff text: a line that starts with a dot would be a request, and a bare "-" a hyphen. */
static void put_text(struct mt_out *out, const char *text, const char *paragraph)
{
	for (bool line_start = true; *text; line_start = *text++ == '\n') {
		if (line_start && (*text == '.' || *text == '\''))
			mt_out_str(out, "\\&");
		if (line_start && *text == '\n')
			mt_out_str(out, paragraph);
		if (*text == '\\')
			mt_out_str(out, "\\e");
		else if (*text == '-')
			mt_out_str(out, "\\-");
		else if (*text == '\'')
			mt_out_str(out, "\\(aq");
		else if (*text != '\n' || text[1])
			mt_out_char(out, *text);
	}
}

static void put_line(struct mt_out *out, const char *text)
{
	put_text(out, text, ".PP");
	mt_out_char(out, '\n');
}

static void put_title(struct mt_out *out, const char *suffix, const char *summary)
{
	const char *dash = *suffix ? "\\-" : "";

	mt_out_printf(out, ".TH mlx5trace%s%s 1 \"\" \"mlx5trace " MT_VERSION "\"\n", dash, suffix);
	mt_out_printf(out, ".nh\n.ad l\n.SH NAME\nmlx5trace%s%s \\- ", dash, suffix);
	put_line(out, summary);
}

static void put_option(struct mt_out *out, const struct cli_option *option)
{
	const struct cli_label value = cli_value_label(option);

	mt_out_str(out, ".TP\n");
	if (option->letter)
		mt_out_printf(out, "\\fB\\-%c\\fR, ", option->letter);
	mt_out_str(out, "\\fB\\-\\-");
	put_text(out, option->name, "");
	mt_out_str(out, value.text[0] ? " \\fI" : "");
	put_text(out, value.text, "");
	mt_out_str(out, "\\fR\n");
	put_line(out, option->help);
}

static void put_command_page(struct mt_out *out, const struct cli_command *command)
{
	put_title(out, command->name, command->summary);
	mt_out_printf(out, ".SH SYNOPSIS\n.B mlx5trace %s\n[OPTION]... ", command->name);
	put_line(out, command->operands ? command->operands : "");
	mt_out_str(out, ".SH DESCRIPTION\n");
	put_line(out, command->description ? command->description : command->summary);
	mt_out_str(out, ".SH OPTIONS\n");
	for (size_t i = 0; i < CLI_TABLES_MAX && command->options[i]; i++)
		for (const struct cli_option *option = command->options[i]; option->name; option++)
			put_option(out, option);
	put_option(out, &cli_help_option);
	if (command->examples) {
		mt_out_str(out, ".SH EXAMPLES\n.EX\n");
		put_text(out, command->examples, "");
		mt_out_str(out, "\n.EE\n");
	}
	mt_out_str(
		out,
		".SH SEE ALSO\n.BR mlx5trace (1),\nfor the kinds of input and the exit status.\n");
}

static void put_overview_page(struct mt_out *out)
{
	put_title(out, "", "record, explain and replay the traffic of a ConnectX NIC");
	mt_out_str(out,
		   ".SH SYNOPSIS\n.B mlx5trace\nCOMMAND [OPTION]... [INPUT]...\n.SH DESCRIPTION\n");
	put_line(out, cli_help_purpose);
	mt_out_str(out, ".PP\n");
	put_line(out, cli_help_conventions);
	mt_out_str(out, ".SH COMMANDS\n");
	for (const struct cli_command *const *command = cli_commands; *command; command++) {
		if ((*command)->hidden)
			continue;
		mt_out_printf(out, ".TP\n.BR mlx5trace\\-%s (1)\n", (*command)->name);
		put_line(out, (*command)->summary);
	}
	mt_out_str(out, ".SH SEE ALSO\n.BR libmlx5trace (3),\n.BR mlx5t (5)\n");
}

static int run(int count, char **operands)
{
	struct mt_out *out = cli_stdout();

	if (!count && !list) {
		put_overview_page(out);
		return CLI_DONE;
	}
	for (const struct cli_command *const *command = cli_commands; *command; command++) {
		if (list && !(*command)->hidden)
			mt_out_printf(out, "%s\n", (*command)->name);
		if (!list && !strcmp((*command)->name, operands[0])) {
			put_command_page(out, *command);
			return CLI_DONE;
		}
	}
	return list ? CLI_DONE :
		      cli_fail("unknown command '%s'; see 'mlx5trace --help'", operands[0]);
}

static const struct cli_option options[] = {
	{ .name = "list", .parse = cli_flag, .target = &list, .help = "name the commands instead" },
	{ 0 },
};

const struct cli_command cli_manual_command = {
	.name = "manual",
	.operands = "[COMMAND]",
	.summary = "print a man page",
	.options = { options },
	.max_operands = 1,
	.hidden = true,
	.run = run,
};
