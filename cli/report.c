#include <stdio.h>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/side.h"
#include "output/report/report.h"

static char *baseline_path;

static const struct cli_option options[] = {
	{ .name = "baseline",
	  .value = "INPUT",
	  .parse = cli_string,
	  .target = &baseline_path,
	  .help = "overlay this run, under the verdict that diff gives" },
	{ 0 },
};

static const char *name_of(const char *path)
{
	return strcmp(path, "-") != 0 ? path : "standard input";
}

static int write_page(struct mt_out *out, const char *name, const struct cli_side *run,
		      struct mt_error *err)
{
	struct cli_side baseline = { .with_charts = true };
	struct mt_comparison comparison;
	struct mt_report report = {
		.run = { name, run->summary, mt_report_data_result(run->kept.run.report) },
		.diagnosis = run->kept.diagnosis ? mt_diagnosis_result(run->kept.diagnosis) : NULL,
		.summarized = run->kept.summarized.text,
		.failed = run->kept.failed.text,
		.blame = mt_blame_result(run->kept.run.blame),
		.start_ns = run->summary->start_ns,
		.filtered = !mt_filter_is_empty(cli_join_options()->filter),
	};
	int ret;

	if (!baseline_path) {
		mt_report_write(out, &report);
		return 0;
	}
	ret = cli_side_read(baseline_path, &baseline, err);
	if (!ret)
		ret = mt_compare(&baseline.side, &run->side, &cli_comparing, &comparison, err);
	if (!ret) {
		report.baseline =
			(struct mt_report_run){ name_of(baseline_path), baseline.summary,
						mt_report_data_result(baseline.kept.run.report) };
		report.comparison = &comparison;
		mt_report_write(out, &report);
		cli_note("%s", mt_comparison_headline(&comparison).text);
		mt_comparison_free(&comparison);
	}
	cli_side_free(&baseline);
	return ret;
}

static int make_report(struct mt_inputs *inputs, int count, char **paths, struct mt_error *err)
{
	struct cli_side run = { .to_compare = baseline_path,
				.with_charts = true,
				.with_diagnosis = true };
	struct mt_out *out;
	char name[512];
	int ret = cli_out_open(inputs, &out, err);

	if (ret)
		return ret;
	if (count > 2)
		snprintf(name, sizeof(name), "%.400s and %d more", name_of(paths[0]), count - 1);
	else
		snprintf(name, sizeof(name), "%.250s%s%.250s", name_of(paths[0]),
			 count > 1 ? " and " : "", count > 1 ? name_of(paths[1]) : "");
	/* Against a baseline, a lone folder may hold repeated runs, as it may for diff. */
	ret = baseline_path && count == 1 ? cli_side_read(paths[0], &run, err) :
					    cli_side_add(&run, inputs, err);
	if (!ret && run.summary->notes.unknown_rate)
		cli_note(
			"charts need the NIC's clock rate: give it with --clock-khz (hca_core_clock in "
			"ibv_devinfo -v)");
	if (!ret && *run.kept.failed.text)
		cli_note("the causes of errors need the entries: fetch the traces of %s",
			 run.kept.failed.text);
	if (!ret)
		ret = write_page(out, name, &run, err);
	cli_side_free(&run);
	return cli_out_close(ret, err);
}

static int check_baseline(int count, char **paths, struct mt_error *err)
{
	struct mt_inputs *inputs;
	int ret;

	for (int i = 0; i < count; i++) {
		if (!strcmp(paths[i], "-") && !strcmp(baseline_path, "-"))
			return mt_fail(err, EINVAL, "only one run can come from standard input");
	}
	ret = cli_inputs_with_summaries(&baseline_path, 1, &inputs, err);
	if (ret)
		return ret;
	if (mt_inputs_include(inputs, cli_output.path))
		ret = mt_fail(err, EINVAL, "%s is the baseline; choose another output",
			      cli_output.path);
	mt_inputs_free(inputs);
	return ret;
}

static int run_command(int count, char **operands)
{
	struct mt_inputs *inputs;
	struct mt_error err;
	int ret;

	if (!cli_output.path)
		return cli_fail("name the page with -o OUT.html, or give -o - for standard output");
	if (cli_comparing.percentile && !baseline_path)
		return cli_fail("--percentile needs a --baseline to compare with");
	if ((baseline_path && check_baseline(count, operands, &err)) ||
	    cli_inputs_with_summaries(operands, count, &inputs, &err))
		return cli_report(&err);
	if (baseline_path)
		cli_side_plan(baseline_path, operands, count);
	ret = make_report(inputs, count, operands, &err);
	mt_inputs_free(inputs);
	return ret ? cli_report(&err) : cli_reading_status(CLI_DONE);
}

const struct cli_command cli_report_command = {
	.name = "report",
	.operands = "INPUT... -o OUT.html",
	.summary = "write one HTML page of findings and charts, to attach to a ticket",
	.description =
		"The page begins with what blame and explain find. A job then has a strip of its ranks over "
		"time, and maps of the traffic between them. Then come bandwidth, message rate and queue "
		"depth over time, a latency heat map and percentiles, sizes, QPs, the slowest requests, "
		"errors, losses and the environment. It is under 2 MB, holds no script, and needs no "
		"network.\n\n"
		"The exit status is 0 once the page is written, whatever it says; use diff as a gate.",
	.examples = "mlx5trace report job.mlx5t -o job.html\n"
		    "mlx5trace report after.mlx5t --baseline before.mlx5t -o regression.html\n"
		    "mlx5trace report run/ --from 2s --to 2.5s -o stall.html",
	.options = { cli_output_options, options, cli_comparing_options, cli_reading_options },
	.min_operands = 1,
	.max_operands = CLI_ANY_NUMBER,
	.run = run_command,
};
