#include "cli/commands.h"
#include "cli/output.h"
#include "cli/side.h"
#include "output/stats/print.h"

static bool all;

static const struct cli_option options[] = {
	{ .name = "shape",
	  .parse = cli_flag,
	  .target = &cli_comparing.shape_only,
	  .help = "compare the posted work alone, and exit 1 if it differs" },
	{ .name = "as-nic",
	  .is_later = true,
	  .parse = cli_flag,
	  .target = &cli_comparing.as_nic,
	  .help = "judge the software device by a NIC's rules, with no allowance for its noise" },
	{ .name = "all", .parse = cli_flag, .target = &all, .help = "print every row" },
	{ 0 },
};

static int compare(const struct cli_side *base, const struct cli_side *next)
{
	struct mt_comparison comparison;
	struct mt_error err;
	int status;

	if (mt_compare(&base->side, &next->side, &cli_comparing, &comparison, &err))
		return cli_report(&err);
	if (cli_output.json)
		mt_print_comparison_json(cli_stdout(), &comparison);
	else
		mt_print_comparison(cli_stdout(), &comparison, all);
	status = cli_verdict_status(comparison.verdict);
	mt_comparison_free(&comparison);
	return cli_reading_status(status);
}

static int run(int count, char **operands)
{
	struct cli_side base = { 0 }, next = { 0 };
	struct mt_error err;
	int status;

	(void)count;
	if (!strcmp(operands[0], "-") && !strcmp(operands[1], "-"))
		return cli_fail("only one side can come from standard input");
	if (cli_comparing.shape_only && cli_comparing.percentile)
		return cli_fail("--shape compares no times, so it takes no --percentile");
	cli_side_plan(operands[0], &operands[1], 1);
	if (cli_side_read(operands[0], &base, &err) || cli_side_read(operands[1], &next, &err))
		status = cli_report(&err);
	else
		status = compare(&base, &next);
	cli_side_free(&next);
	cli_side_free(&base);
	return status;
}

const struct cli_command cli_diff_command = {
	.name = "diff",
	.operands = "BASE NEW",
	.summary = "say whether NEW is slower than BASE, and where the time went",
	.description =
		"Answers in order: what differs in the environment and the counters, whether the posted "
		"work is the same, and where the time went: to which rank, link and traffic. Either side may be a folder: of one job's "
		"ranks, or of repeated runs, and then the verdict rests on a confidence interval over "
		"the runs.\n\n"
		"The exit status is 1 for a regression past the threshold, 0 for none, and 3 when it "
		"cannot tell: lost entries, too few samples, other work, a change within the clocks' "
		"error, or the software device against hardware.",
	.examples = "mlx5trace diff before.mlx5t after.mlx5t\n"
		    "mlx5trace diff old-runs/ new-runs/ --threshold 3\n"
		    "mlx5trace diff before.mlx5t after.mlx5t --percentile 99.9\n"
		    "mlx5trace diff --shape expected.mlx5t ci.mlx5t",
	.options = { options, cli_comparing_options, cli_json_options, cli_reading_options },
	.min_operands = 2,
	.max_operands = 2,
	.run = run,
};
