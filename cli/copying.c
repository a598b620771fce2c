#include "cli/copying.h"

#include <unistd.h>

#include "analyze/edit/cut.h"
#include "base/arch.h"
#include "base/units.h"
#include "cli/reading.h"
#include "cli/trace_out.h"

/* A followed input's records reach the file within this time. */
#define FLUSH_NS (500 * MT_NS_PER_MS)

struct copying {
	struct cli_copy how;
	struct mt_inputs *inputs;
	struct cli_trace_out out;
	struct mt_cut *cut;
	bool filtered, following;
	uint64_t flushed_ns;
	uint64_t entries_read, records_written;
	uint32_t runs;
};

static uint64_t entries_written(const struct copying *copying)
{
	return mt_writer_totals(copying->out.writer)->entries;
}

static int flush_if_due(void *arg, struct mt_error *err)
{
	struct copying *copying = arg;
	const uint64_t now_ns = mt_clock_ns(CLOCK_MONOTONIC_COARSE);
	int ret;

	if (now_ns - copying->flushed_ns < FLUSH_NS || !entries_written(copying))
		return 0;
	copying->flushed_ns = now_ns;
	ret = mt_writer_flush(copying->out.writer, err);
	return ret ? ret : mt_outfile_publish(&copying->out.file, err);
}

static int copy_record(struct copying *copying, const struct mt_record *record,
		       struct mt_error *err)
{
	int ret = 0;

	copying->entries_read += mt_kind_is_entry(record->kind);
	if (copying->cut)
		ret = mt_cut_take(copying->cut, record, &record, err);
	if (!ret && record && copying->how.scrubber)
		ret = mt_scrub(copying->how.scrubber, record, &record, err);
	if (ret || !record)
		return ret;
	copying->records_written += record->kind != MT_LOSS;
	copying->runs = MT_MAX(copying->runs, record->origin->run);
	ret = cli_trace_out_add(&copying->out, record, err);
	return !ret && copying->following ? flush_if_due(copying, err) : ret;
}

static int copy_records(struct copying *copying, struct mt_error *err)
{
	const struct mt_record *record;
	struct mt_source *source;
	int ret = mt_inputs_open(copying->inputs, &source, err);

	if (ret)
		return ret;
	while (!ret && (ret = source->next(source, &record, err)) != 0) {
		if (ret == 1)
			ret = copy_record(copying, record, err);
		else if (ret == -EAGAIN)
			ret = flush_if_due(copying, err);
	}
	source->close(source);
	return ret;
}

static int copy_cut(struct copying *copying, struct mt_error *err)
{
	int ret = mt_cut_new(cli_join_options(), &copying->cut, err);

	if (!ret)
		ret = cli_inputs_join(copying->inputs, mt_cut_scan(copying->cut), err);
	if (ret)
		return ret;
	cli_join_warnings(mt_join_notes(mt_cut_scan(copying->cut)));
	return copy_records(copying, err);
}

static int copy_entry(void *arg, const struct mt_entry *entry, struct mt_error *err)
{
	return copy_record(arg, entry->record, err);
}

/* A growing input cannot be read twice, so each entry is judged by itself. */
static int copy_selected(struct copying *copying, struct mt_error *err)
{
	const struct mt_join_hooks hooks = { .entry = copy_entry,
					     .idle = flush_if_due,
					     .arg = copying };
	struct mt_join *join;
	int ret = mt_join_new(cli_join_options(), &hooks, &join, err);

	if (ret)
		return ret;
	ret = cli_inputs_join(copying->inputs, join, err);
	copying->entries_read = mt_join_notes(join)->entries;
	mt_join_free(join);
	return ret;
}

static int write_trace(struct copying *copying, struct mt_error *err)
{
	int ret;

	if (!copying->filtered)
		ret = copy_records(copying, err);
	else
		ret = copying->following ? copy_selected(copying, err) : copy_cut(copying, err);
	if (ret)
		return ret;
	if (copying->filtered && !entries_written(copying))
		return mt_fail(err, ENODATA,
			       "the filters leave none of the %s entries; nothing was written",
			       mt_show_count(copying->entries_read).text);
	if (!(copying->how.needs_entries ? entries_written(copying) : copying->records_written))
		return mt_fail(err, ENODATA, "the input holds no whole entry; nothing was written");
	return mt_writer_finish(copying->out.writer, err);
}

static int conclude(struct copying *copying, int status)
{
	struct mt_outfile *file = &copying->out.file;
	struct mt_error err;

	/* What was followed may be gone from its log by now, so the part that was written stays. */
	if (status && copying->flushed_ns)
		close(file->fd);
	else if (status)
		mt_outfile_discard(file);
	if (status)
		return status;
	if (mt_outfile_commit(file, &err))
		return cli_report(&err);
	cli_note("wrote %s: %s%s%s entries in %s%s", file->path,
		 mt_show_count(entries_written(copying)).text, copying->filtered ? " of " : "",
		 copying->filtered ? mt_show_count(copying->entries_read).text : "",
		 mt_show_bytes((double)mt_writer_totals(copying->out.writer)->bytes).text,
		 copying->how.scrubber ? ", scrubbed" : "");
	if (copying->runs > 1 && !copying->filtered)
		cli_note("it holds %u runs; --run N chooses one", copying->runs);
	return CLI_DONE;
}

int cli_copy(const struct cli_copy *how, int count, char **operands)
{
	struct copying copying = {
		.how = *how,
		.filtered = !mt_filter_is_empty(cli_join_options()->filter),
		.following = cli_following(),
	};
	struct mt_error err;
	int status;

	if (!cli_output.path)
		return cli_fail("give -o OUT, the trace to write");
	cli_time_receives_by_completion();
	if (cli_inputs_new(operands, count, copying.filtered && !copying.following, &copying.inputs,
			   &err))
		return cli_report(&err);
	if (cli_trace_out_open(&copying.out, copying.inputs, &err)) {
		status = cli_report(&err);
	} else {
		status = write_trace(&copying, &err) ? cli_report(&err) :
						       cli_reading_status(CLI_DONE);
		status = conclude(&copying, status);
		cli_trace_out_free(&copying.out);
	}
	mt_cut_free(copying.cut);
	mt_inputs_free(copying.inputs);
	return status;
}
