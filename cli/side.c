#include "cli/side.h"

#include "analyze/diff/folder.h"
#include "analyze/stats/analysis.h"
#include "capture/collector/flight_folder.h"
#include "cli/progress.h"
#include "cli/summaries.h"
#include "output/table/table.h"

static enum mt_folder_kind folder;
struct mt_compare_options cli_comparing = { .threshold_percent = MT_DEFAULT_THRESHOLD_PERCENT };

static int parse_percent(const struct cli_option *option, const char *text, struct mt_error *err)
{
	const size_t length = strlen(text);
	char number[32];

	if (!length || length > sizeof(number) || text[length - 1] != '%')
		return cli_double(option, text, err);
	mt_copy_text(number, length, text);
	return cli_double(option, number, err);
}

static int parse_percentile(const struct cli_option *option, const char *text, struct mt_error *err)
{
	const double *percentile = option->target;

	if (parse_percent(option, text + (*text == 'p'), err) || *percentile <= 0 ||
	    *percentile >= 100)
		return mt_fail(err, EINVAL, "expected a number above 0 and below 100, as 99.9");
	return 0;
}

const struct cli_option cli_comparing_options[] = {
	{ .name = "threshold",
	  .value = "PERCENT",
	  .parse = parse_percent,
	  .target = &cli_comparing.threshold_percent,
	  .help = "how much more time is a regression [5]" },
	{ .name = "percentile",
	  .is_later = true,
	  .value = "P",
	  .parse = parse_percentile,
	  .target = &cli_comparing.percentile,
	  .help = "judge this percentile of latency as well, as 99.9" },
	{ .name = "folder",
	  .parse = cli_choice,
	  .target = &folder,
	  .choices = (const char *const[]){ "auto", "runs", "job", NULL },
	  .help = "whether a folder holds repeated runs or the parts of one job [auto]" },
	{ 0 },
};

int cli_side_add(struct cli_side *side, struct mt_inputs *inputs, struct mt_error *err)
{
	const bool keep = !side->summary && side->with_charts;
	struct cli_analyses passing, *analyses = keep ? &side->kept : &passing;
	const struct mt_loaded_pass *run = &analyses->run;
	int ret;

	side->side.percentile = cli_comparing.percentile;
	*analyses =
		(struct cli_analyses){ .with_stats = true,
				       .with_blame = !side->summary && !cli_comparing.shape_only,
				       .with_charts = keep,
				       .with_diagnosis = keep && side->with_diagnosis,
				       .to_compare = side->to_compare };
	ret = cli_analyses_run(analyses, inputs, err);
	if (!ret) {
		ret = mt_side_add(&side->side, mt_stats_result(run->stats), err);
		side->summary = side->summary ? side->summary : mt_stats_take(run->stats);
	}
	if (!ret && run->blame)
		ret = mt_side_add_findings(&side->side, mt_blame_result(run->blame), err);
	if (!keep)
		cli_analyses_free(analyses);
	return ret;
}

static int add_run(void *arg, char *const *paths, size_t count, struct mt_error *err)
{
	struct cli_side *side = arg;
	struct mt_inputs *inputs;
	int ret = cli_inputs_with_summaries(paths, (int)count, &inputs, err);

	if (ret)
		return ret;
	ret = cli_side_add(side, inputs, err);
	if (side->inputs)
		mt_inputs_free(inputs);
	else
		side->inputs = inputs;
	return ret;
}

static void warn_skipped(const char *reason)
{
	cli_warn("%s; it is no part of any run", reason);
}

/* A summary stands in its folder for the records that it was made from. */
static int scan_summaries(const struct mt_inputs *inputs, struct mt_run_file *file,
			  struct mt_error *err)
{
	struct mt_catalog catalog = { 0 };
	const int ret = cli_list_summaries(inputs, &catalog, err);

	for (size_t i = 0; !ret && i < catalog.parts.count; i++) {
		const struct mt_heading *heading = &catalog.parts.items[i].heading;

		mt_run_file_add(file, heading->origins.items, heading->extent.first_ns);
		mt_run_file_add(file, heading->origins.items, heading->extent.last_ns);
		file->entries += heading->extent.entries;
		file->sends |= heading->extent.sends;
	}
	mt_catalog_free(&catalog);
	return ret;
}

static int scan_records(struct mt_inputs *inputs, struct mt_run_file *file, struct mt_error *err)
{
	struct mt_source *source;
	int ret = mt_inputs_open(inputs, &source, err);

	if (ret)
		return ret;
	ret = mt_run_file_scan(file, source, err);
	source->close(source);
	return ret;
}

static int scan_path(const char *path, struct mt_run_file *file, struct mt_error *err)
{
	const struct mt_input_options quiet = {
		.is_listed = true,
		.is_column = mt_is_column,
		.progress = cli_progress_is_shown() ? cli_progress_of_skim : NULL,
	};
	struct mt_inputs *inputs;
	int ret = mt_inputs_new(&path, 1, &quiet, &inputs, err);

	if (ret)
		return ret;
	ret = mt_inputs_set_summaries_aside(inputs, err);
	if (!ret && mt_inputs_count(inputs))
		ret = scan_records(inputs, file, err);
	if (mt_inputs_summary_count(inputs)) {
		ret = scan_summaries(inputs, file, err);
		file->is_unique = false;
	}
	mt_inputs_free(inputs);
	return ret;
}

static enum mt_folder_kind folder_kind(const char *path)
{
	return mt_flight_is_at(path) ? MT_FOLDER_JOB : folder;
}

void cli_side_plan(const char *base, char *const *next, int count)
{
	static const struct mt_input_options listing = { .names_only = true };
	uint64_t total = 0;

	for (int i = -1; i < count && cli_progress_is_shown(); i++) {
		const char *path = i < 0 ? base : next[i];
		struct mt_inputs *inputs;
		struct mt_error ignored;

		if (mt_inputs_new(&path, 1, &listing, &inputs, &ignored))
			continue;

		const uint64_t bytes = mt_inputs_bytes(inputs);
		const bool is_skimmed = mt_inputs_count(inputs) > 1 && (i < 0 || count == 1) &&
					folder_kind(path) != MT_FOLDER_JOB;

		mt_inputs_free(inputs);
		if (bytes == MT_UNKNOWN_BYTES || total == MT_UNKNOWN_BYTES)
			total = MT_UNKNOWN_BYTES;
		else
			total += bytes + (is_skimmed ? bytes / CLI_SKIM_SHARE : 0);
	}
	cli_progress_plan(total);
}

int cli_side_read(char *path, struct cli_side *side, struct mt_error *err)
{
	const struct mt_run_visitor visitor = { scan_path, warn_skipped, add_run, side };

	side->to_compare = true;
	return mt_for_each_run(path, folder_kind(path), &visitor, err);
}

void cli_side_free(struct cli_side *side)
{
	mt_side_free(&side->side);
	mt_summary_free(side->summary);
	cli_analyses_free(&side->kept);
	mt_inputs_free(side->inputs);
}

int cli_verdict_status(enum mt_verdict verdict)
{
	if (verdict == MT_VERDICT_INCONCLUSIVE)
		return CLI_INCONCLUSIVE;
	return verdict == MT_VERDICT_PASS ? CLI_DONE : CLI_FINDING;
}
