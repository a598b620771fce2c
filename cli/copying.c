#include "cli/copying.h"

#include <unistd.h>

#include "analyze/edit/copy.h"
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

static int write_record(void *arg, const struct mt_record *record, struct mt_error *err)
{
	struct copying *copying = arg;
	const int ret = cli_trace_out_add(&copying->out, record, err);

	copying->records_written += record->kind != MT_LOSS;
	copying->runs = MT_MAX(copying->runs, record->origin->run);
	return !ret && copying->following ? flush_if_due(copying, err) : ret;
}

static int check_input(void *arg, const struct mt_join_notes *notes, struct mt_error *err)
{
	const struct copying *copying = arg;
	const int ret = cli_check_input(copying->inputs, notes, err);

	if (!ret && !copying->following)
		cli_join_warnings(notes);
	return ret;
}

static int write_trace(struct copying *copying, struct mt_error *err)
{
	const struct mt_source_factory input = mt_inputs_factory(copying->inputs);
	struct mt_copy copy = {
		.options = cli_join_options(),
		.scrubber = copying->how.scrubber,
		.followed = copying->following,
		.put = write_record,
		.idle = flush_if_due,
		.joined = check_input,
		.arg = copying,
	};
	const int ret = mt_copy_run(&copy, &input, err);

	copying->entries_read = copy.entries_read;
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
	mt_inputs_free(copying.inputs);
	return status;
}
