#include <unistd.h>

#include "base/arch.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/reading.h"
#include "trace/writer.h"

/* A followed input's records reach the file within this time. */
#define FLUSH_NS (500 * MT_NS_PER_MS)

static bool keep_payload;

static const struct cli_option options[] = {
	{ .name = "keep-payload",
	  .parse = cli_flag,
	  .target = &keep_payload,
	  .help = "keep inline data and bytes scattered into CQEs, which are otherwise zeroed" },
	{ NULL },
};

struct import {
	struct mt_outfile file;
	struct mt_writer *writer;
	const struct mt_join_options *clock;
	bool following;
	uint64_t flushed_ns;
	uint64_t entries;
	uint32_t runs;
	MT_VEC(bool) rated; /* by origin: --clock-khz has been written */
};

static int flush_if_due(void *arg, struct mt_error *err)
{
	struct import *import = arg;
	const uint64_t now_ns = mt_clock_ns(CLOCK_MONOTONIC_COARSE);
	int ret;

	if (now_ns - import->flushed_ns < FLUSH_NS || !import->entries)
		return 0;
	import->flushed_ns = now_ns;
	ret = mt_writer_flush(import->writer, err);
	return ret ? ret : mt_outfile_publish(&import->file, err);
}

/* like is a sample whose rate is to be replaced, or any record of an origin that has no rate yet.
 */
static int write_rate(struct import *import, const struct mt_record *like, struct mt_error *err)
{
	struct mt_record record = { .origin = like->origin,
				    .kind = MT_CLOCK,
				    .number = MT_NO_NUMBER };
	struct mt_clock_data sample = { 0 };

	if (like->kind == MT_CLOCK) {
		record = *like;
		mt_record_get(like, &sample, sizeof(sample));
	}
	sample.khz = import->clock->clock_khz;
	mt_record_set(&record, &sample, sizeof(sample));
	import->rated.items[like->origin->index] = true;
	return mt_writer_add(import->writer, &record, err);
}

/* What the user said about the clock goes into the trace, so that no reader needs it again. */
static int add_with_clock(struct import *import, const struct mt_record *record,
			  struct mt_error *err)
{
	const struct mt_join_options *clock = import->clock;
	struct mt_record copy = *record;
	int ret = 0;

	if (!mt_vec_reserve(&import->rated, (size_t)record->origin->index + 1))
		return mt_fail_memory(err);
	if (clock->clock_khz && record->kind == MT_CLOCK)
		return write_rate(import, record, err);
	if (clock->clock_khz && mt_kind_is_entry(record->kind) &&
	    !import->rated.items[record->origin->index])
		ret = write_rate(import, record, err);
	if (record->kind == MT_CQE && clock->stamp_format == MT_STAMP_REALTIME)
		copy.flags |= MT_REALTIME_STAMP;
	return ret ? ret : mt_writer_add(import->writer, &copy, err);
}

static int add(struct import *import, const struct mt_record *record, struct mt_error *err)
{
	const bool has_clock =
		import->clock->clock_khz || import->clock->stamp_format == MT_STAMP_REALTIME;
	const int ret = has_clock ? add_with_clock(import, record, err) :
				    mt_writer_add(import->writer, record, err);

	if (mt_kind_is_entry(record->kind)) {
		import->entries++;
		import->runs = MT_MAX(import->runs, record->origin->run);
	}
	return !ret && import->following ? flush_if_due(import, err) : ret;
}

static int add_entry(void *arg, const struct mt_entry *entry, struct mt_error *err)
{
	return add(arg, entry->record, err);
}

static int copy_selected(struct import *import, struct mt_inputs *inputs, struct mt_error *err)
{
	const struct mt_join_hooks hooks = { .entry = add_entry,
					     .idle = flush_if_due,
					     .arg = import };
	struct mt_join *join;
	int ret = mt_join_new(cli_join_options(), &hooks, &join, err);

	if (ret)
		return ret;
	ret = cli_inputs_join(inputs, join, err);
	mt_join_free(join);
	return ret;
}

static int copy_all(struct import *import, struct mt_inputs *inputs, struct mt_error *err)
{
	const struct mt_record *record;
	struct mt_source *source;
	int ret = mt_inputs_open(inputs, &source, err);

	if (ret)
		return ret;
	while ((ret = source->next(source, &record, err)) != 0) {
		if (ret == 1)
			ret = add(import, record, err);
		else if (ret == -EAGAIN)
			ret = flush_if_due(import, err);
		if (ret)
			break;
	}
	source->close(source);
	return ret;
}

static int write_trace(struct import *import, struct mt_inputs *inputs, struct mt_error *err)
{
	const bool filtered = !mt_filter_is_empty(cli_join_options()->filter);
	int ret;

	if (isatty(import->file.fd))
		return mt_fail(err, EINVAL,
			       "a trace is binary; give -o a file or a pipe, not a terminal");
	ret = mt_writer_open(import->file.fd, import->file.path, keep_payload, &import->writer,
			     err);
	if (!ret)
		ret = filtered ? copy_selected(import, inputs, err) : copy_all(import, inputs, err);
	if (!ret && !import->entries)
		return mt_fail(err, ENODATA, "no entry %s, so no trace was written",
			       filtered ? "matches the filters" : "was found");
	return ret ? ret : mt_writer_finish(import->writer, err);
}

static int import_inputs(struct mt_inputs *inputs, struct mt_error *err)
{
	struct import import = { .clock = cli_join_options(), .following = cli_following() };
	int ret = cli_outfile_open(&import.file, CLI_TRACE_MODE, inputs, err);

	if (ret)
		return ret;
	ret = write_trace(&import, inputs, err);
	/* What was followed may be gone from its log by now, so the part that was written stays. */
	if (ret && import.flushed_ns)
		close(import.file.fd);
	else if (ret)
		mt_outfile_discard(&import.file);
	else
		ret = mt_outfile_commit(&import.file, err);
	if (!ret)
		cli_note("wrote %s: %s entries in %s%s", import.file.path,
			 mt_show_count(import.entries).text,
			 mt_show_bytes((double)mt_writer_totals(import.writer)->bytes).text,
			 import.runs > 1 && !cli_given("run") ?
				 ", of several runs; --run N chooses one" :
				 "");
	mt_writer_free(import.writer);
	free(import.rated.items);
	return ret;
}

static int run(int count, char **operands)
{
	struct mt_inputs *inputs = NULL;
	struct mt_error err;
	int ret;

	if (!cli_output.path)
		return cli_fail("import needs -o OUT, the trace to write");
	ret = cli_inputs_new(operands, count, false, &inputs, &err);
	if (!ret)
		ret = import_inputs(inputs, &err);
	mt_inputs_free(inputs);
	return ret ? cli_report(&err) : cli_reading_status(CLI_DONE);
}

const struct cli_command cli_import_command = {
	.name = "import",
	.operands = "INPUT... -o OUT",
	.summary = "turn logs or packet captures into a compressed trace",
	.description =
		"Write the records of the inputs as one trace. Every command reads logs and packet "
		"captures directly too; a trace is far smaller, faster to read, and holds no payload.\n\n"
		"A rate given with --clock-khz is kept in the trace.",
	.examples = "mlx5trace import /tmp/mlx5.txt -o run.mlx5t --clock-khz 1000000\n"
		    "mlx5trace import /tmp/mlx5.txt -o run.mlx5t --follow",
	.options = { cli_output_options, options, cli_follow_options, cli_reading_options },
	.min_operands = 1,
	.max_operands = CLI_ANY_NUMBER,
	.run = run,
};
