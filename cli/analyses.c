#include "cli/analyses.h"

#include <unistd.h>

#include "analyze/blame/blame.h"
#include "analyze/explain/diagnosis.h"
#include "analyze/report/report_data.h"
#include "analyze/stats/analysis.h"
#include "analyze/summary/summarizer.h"
#include "base/outfile.h"
#include "base/units.h"
#include "cli/summaries.h"

#define PARTS_SHOWN 10

static int new_pass(struct cli_analyses *analyses, bool has_entries, struct mt_error *err)
{
	struct mt_loaded_pass *run = &analyses->run;
	int ret = mt_pass_new(cli_join_options(), &run->pass, err);

	if (!ret && analyses->with_stats)
		ret = mt_pass_add(
			run->pass, &mt_stats_analysis,
			&(struct mt_stats_options){ analyses->to_compare, !analyses->in_full },
			&run->stats, err);
	if (!ret && analyses->with_blame)
		ret = mt_pass_add(run->pass, &mt_blame_analysis, NULL, &run->blame, err);
	if (!ret && analyses->with_charts)
		ret = mt_pass_add(run->pass, &mt_report_analysis, &analyses->to_compare,
				  &run->report, err);
	if (!ret && analyses->with_diagnosis && has_entries)
		ret = mt_pass_add(run->pass, &mt_explain_analysis, run->blame, &analyses->diagnosis,
				  err);
	return ret;
}

static void free_pass(struct cli_analyses *analyses)
{
	mt_pass_free(analyses->run.pass);
	analyses->run = (struct mt_loaded_pass){ 0 };
	analyses->diagnosis = NULL;
}

void cli_analyses_free(struct cli_analyses *analyses)
{
	free_pass(analyses);
	mt_origins_free(&analyses->origins);
}

static int read_traces(struct cli_analyses *analyses, struct mt_inputs *inputs,
		       struct mt_error *err)
{
	int ret;

	if (!analyses->with_blame && !analyses->with_charts && !analyses->to_compare)
		mt_inputs_allow_ranks_apart(inputs);
	do {
		free_pass(analyses);
		ret = new_pass(analyses, true, err);
		if (!ret)
			ret = cli_read(inputs, analyses->run.pass, err);
	} while (ret == -ERESTART);
	return ret;
}

/* Among summaries, files that hold nothing are no failure. */
static int read_records(struct mt_inputs *inputs, struct mt_pass *pass, struct mt_error *err)
{
	const struct mt_source_factory input = mt_inputs_factory(inputs);
	const int ret = mt_pass_read(pass, &input, NULL, err);
	const struct mt_join_notes *notes = mt_join_notes(mt_pass_join(pass));

	if ((ret != -ENODATA && ret != -EBADMSG && ret != -EMEDIUMTYPE) || notes->entries ||
	    notes->objects || mt_inputs_count(inputs) == 0)
		return ret;
	if (mt_inputs_count(inputs) == 1)
		cli_input_options().skipped(NULL, err->text, mt_inputs_are_listed(inputs));
	mt_inputs_leave_out_all(inputs);
	return 0;
}

/* Reads the traces as if there were no summaries. Returns 1 if these have nothing to add. */
static int read_traces_alone(struct cli_analyses *analyses, struct mt_inputs *inputs,
			     const struct mt_catalog *catalog, struct mt_error *err)
{
	const struct mt_filter *filter = cli_join_options()->filter;
	struct mt_text names = { "" };
	struct mt_analysis *extents;
	int ret = new_pass(analyses, true, err);

	if (!ret)
		ret = mt_pass_add(analyses->run.pass, &mt_extent_analysis, NULL, &extents, err);
	if (!ret)
		ret = read_records(inputs, analyses->run.pass, err);
	if (ret || !mt_inputs_count(inputs))
		return ret;
	/* A filter hides entries from the count, so then any trace of a process stands for it. */
	if (!mt_filter_is_empty(filter))
		return !cli_name_untraced(inputs, catalog, filter, &names);
	return mt_catalog_is_within(catalog, extents, err);
}

int cli_summarize_traces(struct mt_inputs *inputs, const struct mt_join_options *options,
			 struct mt_catalog *catalog, int *fd, struct mt_error *err)
{
	static const char name[] = "the traces' summary in TMPDIR";
	struct mt_summarizer *summarizer = NULL;
	int ret;

	if (!mt_inputs_count(inputs))
		return 0;
	ret = mt_scratch_file(err);
	if (ret >= 0) {
		*fd = ret;
		ret = mt_summarizer_new(options, &summarizer, err);
	}
	if (!ret)
		ret = (catalog->files.count ? read_records : cli_read)(
			inputs, mt_summarizer_pass(summarizer), err);
	if (!ret)
		ret = mt_summarizer_write(summarizer, *fd, name, err);
	mt_summarizer_free(summarizer);
	if (!ret)
		ret = mt_catalog_add(catalog, (struct mt_catalog_file){ name, *fd, true }, err);
	return ret ? ret : mt_catalog_choose(catalog, err);
}

static void tell_of_losses(const char *name, const struct mt_heading *heading)
{
	const struct mt_origin *origin = heading->origins.items;
	struct mt_loss_record loss;

	mt_loss_make(&loss, origin, MT_LOSS_DROPPED, heading->extent.lost_entries,
		     "entries were missing in %s place%s of the trace%s%s",
		     mt_show_count(heading->extent.losses).text, mt_plural(heading->extent.losses),
		     *mt_origin_label(origin).text ? " of " : "", mt_origin_label(origin).text)
		->flags = 0;
	cli_input_options().loss(NULL, name, &loss.record);
}

void cli_tell_of_parts(const struct mt_catalog *catalog)
{
	size_t repeated = 0, partial = 0;

	for (size_t i = 0; i < catalog->parts.count; i++) {
		const struct mt_listed_part *part = &catalog->parts.items[i];
		const struct mt_catalog_file *file = &catalog->files.items[part->file];

		if (part->chosen && part->heading.extent.losses && !file->of_traces)
			tell_of_losses(file->name, &part->heading);
		repeated += !part->chosen && part->heading.extent.entries;
		if (part->has_other_times && partial++ < PARTS_SHOWN)
			cli_warn(
				"%s has another stretch of the time of %s, and only the larger is counted; summarize the traces of a process together",
				file->of_traces ? "a trace" : file->name,
				mt_origin_label(part->heading.origins.items).text);
	}
	if (repeated > partial)
		cli_note("%s more than one input, and counted once",
			 repeated - partial == 1 ? "a process is in" : "some processes are in");
}

static bool is_stored(const struct mt_listed_part *part, const void *catalog)
{
	return !((const struct mt_catalog *)catalog)->files.items[part->file].of_traces &&
	       mt_part_is_selected(part, cli_join_options()->filter);
}

static bool has_failures(const struct mt_listed_part *part, const void *filter)
{
	return part->heading.extent.failures && mt_part_is_selected(part, filter);
}

static bool is_replay(const struct mt_listed_part *part, const void *filter)
{
	return part->heading.notes.replayed && mt_part_is_selected(part, filter);
}

static int load(struct cli_analyses *analyses, const struct mt_catalog *catalog,
		struct mt_error *err)
{
	const struct mt_join_options *options = cli_join_options();
	struct mt_text names = { "" };
	int ret;

	if (analyses->to_compare && mt_catalog_name(catalog, is_replay, options->filter, &names))
		return mt_fail(
			err, EMEDIUMTYPE,
			"a comparison leaves out what a replay added, which a summary cannot: fetch the traces of %s",
			names.text);
	cli_tell_of_parts(catalog);
	if (mt_catalog_name(catalog, is_stored, catalog, &analyses->summarized) &&
	    (options->clock_khz || options->stamp_format))
		cli_warn(
			"--clock-khz and --timestamp-format change nothing in a summary; give them to 'mlx5trace summarize'");
	mt_catalog_name(catalog, has_failures, options->filter, &analyses->failed);
	ret = new_pass(analyses, false, err);
	return ret ? ret : mt_summaries_load(catalog, &analyses->run, &analyses->origins, err);
}

static int refuse_filter(const struct mt_inputs *inputs, const struct mt_catalog *catalog,
			 struct mt_error *err)
{
	struct mt_text names = { "" };

	if (!cli_name_untraced(inputs, catalog, cli_join_options()->filter, &names))
		return cli_check_selection(&(struct mt_join_notes){ .no_origin_selected = true },
					   err);
	return mt_fail(
		err, EMEDIUMTYPE,
		"--qpn, --opcode, --errors, --from and --to need the entries, which a summary lacks: fetch the traces of %s",
		names.text);
}

static int read_with_summaries(struct cli_analyses *analyses, struct mt_inputs *inputs,
			       struct mt_catalog *catalog, struct mt_error *err)
{
	struct mt_join_options unfiltered = *cli_join_options();
	const bool honoured = mt_summaries_honour(unfiltered.filter);
	int fd = -1, ret = cli_list_summaries(inputs, catalog, err);

	if (!ret && mt_inputs_count(inputs) && (!honoured || !mt_inputs_have_pipe(inputs)))
		ret = read_traces_alone(analyses, inputs, catalog, err);
	if (ret > 0)
		cli_note("passed over %s summar%s: the traces are here",
			 mt_show_count(catalog->files.count).text,
			 catalog->files.count == 1 ? "y" : "ies");
	if (ret)
		return MT_MIN(ret, 0);
	free_pass(analyses);
	if (!honoured)
		return refuse_filter(inputs, catalog, err);
	unfiltered.filter = NULL;
	ret = cli_summarize_traces(inputs, &unfiltered, catalog, &fd, err);
	if (!ret)
		ret = load(analyses, catalog, err);
	if (fd >= 0)
		close(fd);
	return ret;
}

int cli_analyses_run(struct cli_analyses *analyses, struct mt_inputs *inputs, struct mt_error *err)
{
	struct mt_catalog catalog = { 0 };
	int ret;

	cli_time_receives_by_completion();
	if (mt_inputs_summary_count(inputs)) {
		ret = read_with_summaries(analyses, inputs, &catalog, err);
		if (!ret)
			ret = cli_check_selection(mt_join_notes(mt_pass_join(analyses->run.pass)),
						  err);
	} else {
		ret = read_traces(analyses, inputs, err);
	}
	if (!ret)
		cli_join_warnings(mt_join_notes(mt_pass_join(analyses->run.pass)));
	mt_catalog_free(&catalog);
	return ret;
}

int cli_check_summary(struct mt_catalog_file file, struct mt_join_notes *notes,
		      struct mt_error *err)
{
	struct cli_analyses all = { .with_stats = true, .with_blame = true, .with_charts = true };
	struct mt_catalog catalog = { 0 };
	int ret = mt_catalog_add(&catalog, file, err);

	if (!ret)
		ret = mt_catalog_choose(&catalog, err);
	if (!ret)
		ret = new_pass(&all, false, err);
	if (!ret)
		ret = mt_summaries_load(&catalog, &all.run, &all.origins, err);
	if (!ret)
		*notes = *mt_join_notes(mt_pass_join(all.run.pass));
	cli_analyses_free(&all);
	mt_catalog_free(&catalog);
	return ret;
}
