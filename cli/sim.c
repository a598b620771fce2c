/* mlx5trace sim: run a command on the software device. */
#include <unistd.h>

#include "cli/cli.h"
#include "cli/commands.h"
#include "cli/preload.h"

static int run(int count, char **operands)
{
	struct mt_error err;

	(void)count;
	if (cli_preload(CLI_LIBRARY_SIM, &err))
		return cli_report(&err);
	/* The command takes our place, so its signals and its status need no passing on. */
	execvp(operands[0], operands);
	mt_error_set_errno(&err, "cannot run %s", operands[0]);
	return cli_report(&err);
}

const struct cli_command cli_sim_command = {
	.name = "sim",
	.operands = "-- COMMAND...",
	.summary = "run a verbs program on a software mlx5 device, with no NIC",
	.description =
		"Runs COMMAND, and whatever it starts, with one RDMA device: mlx5_sim0. The installed "
		"libibverbs and libmlx5 drive it as they would a ConnectX NIC. It needs no root. It "
		"has RC, UC and UD queue pairs, moves the data, checks keys and bounds, and gives "
		"hardware's error completions.\n\n"
		"All of one user's simulated processes can reach each other. Set "
		"MLX5TRACE_SIM_FABRIC to a file's name to keep a group apart.\n\n"
		"A completion comes no earlier than the link's rate and latency allow. The times are "
		"those of a model, and say nothing about a NIC. The exit status is COMMAND's.",
	.examples = "mlx5trace sim -- ibv_devinfo\n"
		    "mlx5trace sim --gbps 20 -- ib_write_bw -F --report_gbits &\n"
		    "mlx5trace sim --gbps 20 -- ib_write_bw -F --report_gbits localhost",
	.options = { cli_link_options },
	.min_operands = 1,
	.max_operands = CLI_ANY_NUMBER,
	.runs_program = true,
	.run = run,
};
