#include "analyze/stats/analysis.h"
#include "cli/analyses.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "output/stats/print.h"

static bool all;

static const struct cli_option options[] = {
	{ .name = "all",
	  .parse = cli_flag,
	  .target = &all,
	  .help = "print every row, and each QP by opcode and size" },
	{ 0 },
};

static int run(int count, char **operands)
{
	struct mt_inputs *inputs = NULL;
	struct cli_analyses analyses = { .with_stats = true, .in_full = all || cli_output.json };
	struct mt_error err;
	int ret = cli_inputs_with_summaries(operands, count, &inputs, &err);

	if (!ret)
		ret = cli_analyses_run(&analyses, inputs, &err);
	if (!ret && cli_output.json)
		mt_print_summary_json(cli_stdout(), mt_stats_result(analyses.run.stats));
	else if (!ret)
		mt_print_summary(cli_stdout(), mt_stats_result(analyses.run.stats), all);
	cli_analyses_free(&analyses);
	mt_inputs_free(inputs);
	return ret ? cli_report(&err) : cli_reading_status(CLI_DONE);
}

const struct cli_command cli_stats_command = {
	.name = "stats",
	.operands = "INPUT...",
	.summary = "counts, bandwidth, queue depth and latency, by rank, QP, opcode and size",
	.description =
		"Sums up traces, summaries, logs or packet captures. Latency is split into post to NIC completion "
		"and NIC completion to poll where the clocks allow. An unsignaled request has no latency "
		"of its own, and a text log has no post times.\n\n"
		"A job has a table by rank, with the ranks that stand out first. Busy Gb/s leaves out the "
		"time when nothing was being sent, and includes unsignaled data.\n\n"
		"What was sent, what was received and what was seen on the wire are given apart, since "
		"one message may be in all three. Where a perftest command gives the same traffic, it "
		"ends with that.",
	.examples = "mlx5trace stats run.mlx5t\n"
		    "mlx5trace stats run/ --qpn 0x1a2 --from 2s --to 3s\n"
		    "mlx5trace stats /tmp/mlx5.txt --clock-khz 1000000 --json",
	.options = { options, cli_json_options, cli_reading_options },
	.min_operands = 1,
	.max_operands = CLI_ANY_NUMBER,
	.run = run,
};
