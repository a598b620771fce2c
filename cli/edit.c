#include <stdio.h>

#include "analyze/edit/cut.h"
#include "analyze/edit/scrub.h"
#include "analyze/edit/secret.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/reading.h"
#include "cli/trace_out.h"

static bool scrub;
static char *key_path;

static const struct cli_option options[] = {
	{ .name = "scrub",
	  .parse = cli_flag,
	  .target = &scrub,
	  .help = "make the trace safe to send out" },
	{ .name = "scrub-key",
	  .value = "PATH",
	  .parse = cli_string,
	  .target = &key_path,
	  .help = "the secret behind --scrub, made if missing [~/.local/state/mlx5trace/scrub-key]" },
	{ 0 },
};

struct edit {
	struct mt_inputs *inputs;
	struct mt_cut *cut; /* NULL without a filter */
	struct mt_scrubber *scrubber; /* NULL without --scrub */
	struct cli_trace_out out;
	uint64_t entries_read, records_written;
};

static int load_default_secret(uint8_t secret[MT_SECRET_BYTES], struct mt_error *err)
{
	const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
	char path[PATH_MAX];

	if (state && *state == '/')
		snprintf(path, sizeof(path), "%s/mlx5trace/scrub-key", state);
	else if (home && *home == '/')
		snprintf(path, sizeof(path), "%s/.local/state/mlx5trace/scrub-key", home);
	else
		return mt_fail(err, ENOENT, "there is no home folder for the scrub key");
	return mt_secret_load(path, secret, err);
}

static int start_scrubber(struct mt_scrubber *scrubber, struct mt_error *err)
{
	uint8_t secret[MT_SECRET_BYTES];
	int ret =
		key_path ? mt_secret_load(key_path, secret, err) : load_default_secret(secret, err);

	if (ret && !key_path) {
		cli_warn(
			"%s; traces that are scrubbed apart will not fit together without --scrub-key",
			err->text);
		ret = mt_secret_draw(secret, err);
	}
	if (!ret)
		mt_scrubber_init(scrubber, secret);
	return ret;
}

static int copy_record(struct edit *edit, const struct mt_record *record, struct mt_error *err)
{
	int ret = 0;

	edit->entries_read += mt_kind_is_entry(record->kind);
	if (edit->cut)
		ret = mt_cut_take(edit->cut, record, &record, err);
	if (!ret && record && edit->scrubber)
		ret = mt_scrub(edit->scrubber, record, &record, err);
	if (ret || !record)
		return ret;
	edit->records_written += record->kind != MT_LOSS;
	return cli_trace_out_add(&edit->out, record, err);
}

static int copy_records(struct edit *edit, struct mt_error *err)
{
	const struct mt_record *record;
	struct mt_source *source;
	int ret = mt_inputs_open(edit->inputs, &source, err);

	if (ret)
		return ret;
	while (!ret && (ret = source->next(source, &record, err)) > 0)
		ret = copy_record(edit, record, err);
	source->close(source);
	if (ret)
		return ret;
	if (edit->cut && !mt_writer_totals(edit->out.writer)->entries)
		return mt_fail(err, ENODATA,
			       "the filters leave none of the %s entries; nothing was written",
			       mt_show_count(edit->entries_read).text);
	if (!edit->records_written)
		return mt_fail(err, ENODATA,
			       "the input holds no whole record; nothing was written");
	return mt_writer_finish(edit->out.writer, err);
}

static int survey(struct edit *edit, struct mt_error *err)
{
	int ret = mt_cut_new(cli_join_options(), &edit->cut, err);

	if (!ret)
		ret = cli_inputs_join(edit->inputs, mt_cut_survey(edit->cut), err);
	if (!ret)
		cli_join_warnings(mt_join_notes(mt_cut_survey(edit->cut)));
	return ret;
}

static int write_trace(struct edit *edit)
{
	const bool cuts = !mt_filter_is_empty(cli_join_options()->filter);
	struct mt_error err;
	int status;

	if ((cuts && survey(edit, &err)) || copy_records(edit, &err))
		status = cli_report(&err);
	else
		status = cli_reading_status(CLI_DONE);
	if (status) {
		mt_outfile_discard(&edit->out.file);
		return status;
	}
	if (mt_outfile_commit(&edit->out.file, &err))
		return cli_report(&err);
	cli_note("wrote %s: %s of %s entries%s", edit->out.file.path,
		 mt_show_count(mt_writer_totals(edit->out.writer)->entries).text,
		 mt_show_count(edit->entries_read).text, scrub ? ", scrubbed" : "");
	return CLI_DONE;
}

static int run(int count, char **operands)
{
	const bool cuts = !mt_filter_is_empty(cli_join_options()->filter);
	static struct mt_scrubber scrubber;
	struct edit edit = { .scrubber = scrub ? &scrubber : NULL };
	struct mt_error err;
	int status;

	if (!cli_output.path)
		return cli_fail("edit needs -o OUT");
	if (scrub && cli_given("keep-payload"))
		return cli_fail("--scrub never keeps payload; leave out --keep-payload");
	if (key_path && !scrub)
		return cli_fail("--scrub-key does nothing without --scrub");
	cli_time_receives_by_completion();
	if ((scrub && start_scrubber(&scrubber, &err)) ||
	    cli_inputs_new(operands, count, cuts, &edit.inputs, &err))
		return cli_report(&err);
	status = cli_trace_out_open(&edit.out, edit.inputs, &err) ? cli_report(&err) :
								    write_trace(&edit);
	cli_trace_out_free(&edit.out);
	mt_cut_free(edit.cut);
	mt_scrubber_free(&scrubber);
	mt_inputs_free(edit.inputs);
	return status;
}

const struct cli_command cli_edit_command = {
	.name = "edit",
	.operands = "INPUT... -o OUT",
	.summary = "merge, cut, repair or scrub traces",
	.description =
		"Writes one trace from all the inputs, in order of host time. The filters cut it: a "
		"request's WQE and CQE stay together, with the QPs and MRs that they need. A damaged "
		"trace becomes a sound one that says what was lost.\n\n"
		"--scrub keeps the known fields and zeroes the rest. It remaps addresses, keys, wr_ids "
		"and immediates, keeping offsets and alignment, and drops names, GIDs, command lines and "
		"stacks. The result audits and replays the same. Sizes and timing stay, and can still "
		"tell what the program does.",
	.examples = "mlx5trace edit run/ -o job.mlx5t\n"
		    "mlx5trace edit job.mlx5t --from 10s --to 12s --scrub -o for-vendor.mlx5t",
	.options = { options, cli_output_options, cli_payload_options, cli_reading_options },
	.min_operands = 1,
	.max_operands = CLI_ANY_NUMBER,
	.run = run,
};
