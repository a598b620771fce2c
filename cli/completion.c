/* Bash completion, made from the tables of the commands. The build runs this. */
#include "cli/cli.h"
#include "cli/commands.h"
#include "cli/output.h"

static const char head[] =
	"# bash completion for mlx5trace\n"
	"\n"
	"_mlx5trace()\n"
	"{\n"
	"\tlocal word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}\n"
	"\tlocal choices='' options='' i\n"
	"\n"
	"\tCOMPREPLY=()\n"
	"\t# Bash splits --name=value into three words.\n"
	"\tif [[ $word == = ]]; then\n"
	"\t\tword=''\n"
	"\telif [[ $previous == = ]]; then\n"
	"\t\tprevious=${COMP_WORDS[COMP_CWORD - 2]}\n"
	"\tfi\n"
	"\t# After -- comes another program, with arguments of its own.\n"
	"\tfor ((i = 2; i < COMP_CWORD; i++)); do\n"
	"\t\t[[ ${COMP_WORDS[i]} == -- ]] || continue\n"
	"\t\t((i + 1 < COMP_CWORD)) || mapfile -t COMPREPLY < <(compgen -c -- \"$word\")\n"
	"\t\treturn 0\n"
	"\tdone\n"
	"\n";

static const char tail[] = "\tesac\n"
			   "\t[[ -z $choices && $word == -* ]] && choices=$options\n"
			   "\tmapfile -t COMPREPLY < <(compgen -W \"$choices\" -- \"$word\")\n"
			   "}\n"
			   "\n"
			   "# With nothing else to offer, bash completes file names.\n"
			   "complete -o default -F _mlx5trace mlx5trace\n";

static void put_choices(struct mt_out *out, const struct cli_option *option)
{
	mt_out_printf(out, "\t\t[[ $previous == --%s", option->name);
	if (option->letter)
		mt_out_printf(out, " || $previous == -%c", option->letter);
	mt_out_str(out, " ]] && choices='");
	for (const char *const *choice = option->choices; *choice; choice++)
		mt_out_printf(out, "%s ", *choice);
	mt_out_str(out, "'\n");
}

static void put_command(struct mt_out *out, const struct cli_command *command)
{
	mt_out_printf(out, "\t*:%s)\n\t\toptions='--help'\n", command->name);
	for (size_t i = 0; i < CLI_TABLES_MAX && command->options[i]; i++) {
		for (const struct cli_option *option = command->options[i]; option->name;
		     option++) {
			mt_out_printf(out, "\t\toptions+=' --%s'\n", option->name);
			if (option->choices)
				put_choices(out, option);
		}
	}
	mt_out_str(out, "\t\t;;\n");
}

static int run(int count, char **operands)
{
	struct mt_out *out = cli_stdout();

	(void)count;
	(void)operands;
	mt_out_str(out, head);
	mt_out_str(out, "\tcase $COMP_CWORD:${COMP_WORDS[1]} in\n\t1:* | 2:help)\n\t\tchoices='");
	for (const struct cli_command *const *command = cli_commands; *command; command++)
		if (!(*command)->hidden)
			mt_out_printf(out, "%s ", (*command)->name);
	mt_out_str(out, "--help --version'\n\t\t;;\n");
	for (const struct cli_command *const *command = cli_commands; *command; command++)
		if (!(*command)->hidden)
			put_command(out, *command);
	mt_out_str(out, tail);
	return CLI_DONE;
}

const struct cli_command cli_completion_command = {
	.name = "completion",
	.summary = "print the bash completion script",
	.hidden = true,
	.run = run,
};
