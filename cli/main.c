#include <unistd.h>

#include "cli/cli.h"
#include "cli/commands.h"
#include "cli/help.h"
#include "cli/output.h"
#include "cli/progress.h"

#define CLI_LIST(name) &cli_##name##_command,
static const struct cli_command *const commands[] = { CLI_COMMANDS(CLI_LIST) NULL };

static void do_nothing(int number)
{
	(void)number;
}

/*
 * A closed pipe or a file size limit then shows as a failed write. A handler,
 * unlike SIG_IGN, is not inherited by a program that we run.
 */
static void survive(int number)
{
	struct sigaction action;

	if (!sigaction(number, NULL, &action) && action.sa_handler == SIG_DFL)
		sigaction(number, &(struct sigaction){ .sa_handler = do_nothing }, NULL);
}

static const struct cli_command *find_command(const char *name)
{
	for (const struct cli_command *const *command = cli_commands; *command; command++)
		if (!strcmp((*command)->name, name))
			return *command;
	return NULL;
}

static int run(int argc, char **argv)
{
	const bool help =
		!strcmp(argv[0], "help") || !strcmp(argv[0], "--help") || !strcmp(argv[0], "-h");
	const char *name = help ? argv[1] : argv[0];
	const struct cli_command *command;

	command = name ? find_command(name) : NULL;
	if (help || !command || !command->runs_program)
		cli_watch_pipe();
	if (!name) {
		cli_help_overview(cli_stdout());
		return CLI_DONE;
	}
	if (!strcmp(name, "--version") || !strcmp(name, "-V")) {
		mt_out_str(cli_stdout(), "mlx5trace " MT_VERSION "\n");
		return CLI_DONE;
	}
	if (!command)
		return cli_fail("unknown command '%s'; see 'mlx5trace --help'", name);
	return help ? cli_help_command(command) :
		      cli_dispatch(command, argc, argv, cli_help_command);
}

int main(int argc, char **argv)
{
	static struct mt_out usage;
	struct mt_error err;
	int status;

	cli_argv = argv;
	cli_commands = commands;
	survive(SIGPIPE);
	survive(SIGXFSZ);
	if (argc < 2) {
		mt_out_init(&usage, STDERR_FILENO, "standard error");
		cli_help_overview(&usage);
		mt_out_drain(&usage);
		return CLI_FAILED;
	}
	status = run(argc - 1, argv + 1);
	cli_progress_erase();
	if (mt_out_flush(cli_stdout(), &err) && status != CLI_FAILED)
		status = cli_report(&err);
	/* As any filter does under '| head'. */
	if (status == CLI_FAILED && cli_pipe_is_closed())
		cli_end_by_signal(SIGPIPE);
	return status;
}
