/* mlx5trace blame: name the rank, link or request that slows a job. */
#include "cli/analyses.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "output/blame/print.h"

/* Returns the exit status. */
static int print_result(const struct mt_blame_result *result)
{
	static const int statuses[] = { [MT_BLAME_NONE] = CLI_DONE,
					[MT_BLAME_FOUND] = CLI_FINDING,
					[MT_BLAME_INCONCLUSIVE] = CLI_INCONCLUSIVE };

	(cli_output.json ? mt_blame_print_json : mt_blame_print)(cli_stdout(), result);
	return statuses[result->verdict];
}

static int run(int count, char **operands)
{
	struct mt_inputs *inputs = NULL;
	struct cli_analyses analyses = { .with_blame = true };
	struct mt_error err;
	int status;

	if (cli_inputs_with_summaries(operands, count, &inputs, &err) ||
	    cli_analyses_run(&analyses, inputs, &err))
		status = cli_report(&err);
	else
		status = print_result(mt_blame_result(analyses.run.blame));
	cli_analyses_free(&analyses);
	mt_inputs_free(inputs);
	return cli_reading_status(status);
}

const struct cli_command cli_blame_command = {
	.name = "blame",
	.operands = "INPUT...",
	.summary = "name the rank, link or request that slows a job",
	.description =
		"Takes the traces or summaries of a job's ranks. It needs no baseline, and knows nothing of the "
		"algorithm: it works out what each post waited for, and compares each rank with its "
		"like. The first line is the answer, with its evidence and cost.\n\n"
		"It finds a slow link, a rank that is late at every step or stalls now and then, and "
		"the rank that a hang starts from or that died. In any one process it finds requests "
		"that queued behind a large one, and completions that lay unpolled while another was "
		"handled.\n\n"
		"The exit status is 1 with a finding, 0 with none, and 3 if it cannot tell, as when "
		"traces are missing. It then says which would settle it.",
	.examples = "mpirun -n 8 mlx5trace record -o run/%r.mlx5t -- ./program\n"
		    "mlx5trace blame run/\n"
		    "mlx5trace blame run/ --from 60s --to 90s --json",
	.options = { cli_json_options, cli_reading_options },
	.min_operands = 1,
	.max_operands = CLI_ANY_NUMBER,
	.run = run,
};
