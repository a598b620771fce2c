#include <stdio.h>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/summing.h"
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

/* All that is gathered of one run. A baseline has no diagnosis. */
struct reading {
	struct cli_side side;
	struct mt_report_data data;
	struct mt_diagnosis *diagnosis;
	const struct mt_join *join;
	uint64_t start_ns;
};

static int on_begin(void *arg, const struct mt_join *join, struct mt_error *err)
{
	struct reading *reading = arg;

	(void)err;
	reading->join = join;
	reading->data.as_original = baseline_path;
	return 0;
}

static int on_entry(void *arg, const struct mt_entry *entry, struct mt_error *err)
{
	struct reading *reading = arg;
	const int ret = mt_report_data_entry(&reading->data, entry, err);

	if (ret || !reading->diagnosis)
		return ret;
	return mt_diagnosis_entry(reading->diagnosis, reading->join, entry, err);
}

static int on_retired(void *arg, struct mt_request *request, struct mt_error *err)
{
	struct reading *reading = arg;
	const int ret = mt_report_data_retired(&reading->data, request, err);

	if (ret || !reading->diagnosis)
		return ret;
	return mt_diagnosis_retired(reading->diagnosis, reading->join, request, err);
}

static int on_end(void *arg, const struct mt_join *join, struct mt_error *err)
{
	struct reading *reading = arg;

	mt_report_data_finish(&reading->data);
	reading->start_ns = mt_join_start_ns(join);
	return reading->diagnosis ? mt_diagnosis_finish(reading->diagnosis, join, err) : 0;
}

static struct cli_guest guest_of(struct reading *reading)
{
	return (struct cli_guest){
		.hooks = { .entry = on_entry, .retired = on_retired, .arg = reading },
		.begin = on_begin,
		.end = on_end,
	};
}

static void reading_free(struct reading *reading)
{
	mt_report_data_free(&reading->data);
	if (reading->diagnosis)
		mt_diagnosis_free(reading->diagnosis);
	cli_side_free(&reading->side);
}

/* Against a baseline, a lone folder may hold repeated runs, as it may for diff. */
static int read_run(struct reading *run, struct mt_inputs *inputs, char *lone_path,
		    struct mt_error *err)
{
	const struct mt_filter *filter = cli_join_options()->filter;
	const struct cli_guest guest = guest_of(run);
	int ret = mt_diagnosis_new(filter, &run->diagnosis, err);

	if (ret)
		return ret;
	if (baseline_path && lone_path)
		return cli_side_read(lone_path, &guest, &run->side, err);
	ret = cli_summarize(inputs, baseline_path, &guest, &run->side.summary, err);
	if (!ret && baseline_path)
		ret = mt_side_add(&run->side.side, run->side.summary, err);
	return ret;
}

static const char *name_of(const char *path)
{
	return strcmp(path, "-") != 0 ? path : "standard input";
}

static int write_page(struct mt_out *out, const char *name, const struct reading *run,
		      struct mt_error *err)
{
	struct reading baseline = { 0 };
	const struct cli_guest guest = guest_of(&baseline);
	struct mt_comparison comparison;
	struct mt_report report = {
		.run = { name, run->side.summary, &run->data },
		.diagnosis = mt_diagnosis_result(run->diagnosis),
		.start_ns = run->start_ns,
		.filtered = !mt_filter_is_empty(cli_join_options()->filter),
	};
	int ret;

	if (!baseline_path) {
		mt_report_write(out, &report);
		return 0;
	}
	ret = cli_side_read(baseline_path, &guest, &baseline.side, err);
	if (!ret)
		ret = mt_compare(&baseline.side.side, &run->side.side, &cli_comparing, &comparison,
				 err);
	if (!ret) {
		report.baseline = (struct mt_report_run){ name_of(baseline_path),
							  baseline.side.summary, &baseline.data };
		report.comparison = &comparison;
		mt_report_write(out, &report);
		cli_note("%s", mt_comparison_headline(&comparison).text);
		mt_comparison_free(&comparison);
	}
	reading_free(&baseline);
	return ret;
}

static int make_report(struct mt_inputs *inputs, int count, char **paths, struct mt_error *err)
{
	struct reading run = { 0 };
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
	ret = read_run(&run, inputs, count == 1 ? paths[0] : NULL, err);
	if (!ret && run.side.summary->notes.unknown_rate)
		cli_note(
			"charts need the NIC's clock rate: give it with --clock-khz (hca_core_clock in "
			"ibv_devinfo -v)");
	if (!ret)
		ret = write_page(out, name, &run, err);
	reading_free(&run);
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
	ret = cli_inputs_new(&baseline_path, 1, false, &inputs, err);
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
	if ((baseline_path && check_baseline(count, operands, &err)) ||
	    cli_inputs_new(operands, count, false, &inputs, &err))
		return cli_report(&err);
	ret = make_report(inputs, count, operands, &err);
	mt_inputs_free(inputs);
	return ret ? cli_report(&err) : cli_reading_status(CLI_DONE);
}

const struct cli_command cli_report_command = {
	.name = "report",
	.operands = "INPUT... -o OUT.html",
	.summary = "write one HTML page of findings and charts, to attach to a ticket",
	.description =
		"The page begins with what explain finds. Then come bandwidth, message rate and queue "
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
