#include "cli/commands.h"
#include "cli/copying.h"
#include "cli/reading.h"
#include "cli/trace_out.h"

static int run(int count, char **operands)
{
	return cli_copy(&(struct cli_copy){ .needs_entries = true }, count, operands);
}

const struct cli_command cli_import_command = {
	.name = "import",
	.operands = "INPUT... -o OUT",
	.summary = "turn logs or packet captures into a compressed trace",
	.description =
		"Write the records of the inputs as one trace. Every command reads logs and packet "
		"captures directly too; a trace is far smaller, faster to read, and holds no payload.\n\n"
		"A rate given with --clock-khz is kept in the trace.",
	.examples = "mlx5trace import /tmp/mlx5.txt -o run.mlx5t --clock-khz 1000000\n"
		    "mlx5trace import /tmp/mlx5.txt -o run.mlx5t --follow",
	.options = { cli_output_options, cli_payload_options, cli_follow_options,
		     cli_reading_options },
	.min_operands = 1,
	.max_operands = CLI_ANY_NUMBER,
	.run = run,
};
