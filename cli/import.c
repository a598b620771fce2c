#include <unistd.h>

#include "base/arch.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/reading.h"
#include "cli/trace_out.h"

/* A followed input's records reach the file within this time. */
#define FLUSH_NS (500 * MT_NS_PER_MS)

struct import {
	struct cli_trace_out out;
	bool following;
	uint64_t flushed_ns;
	uint64_t entries;
	uint32_t runs;
};

static int flush_if_due(void *arg, struct mt_error *err)
{
	struct import *import = arg;
	const uint64_t now_ns = mt_clock_ns(CLOCK_MONOTONIC_COARSE);
	int ret;

	if (now_ns - import->flushed_ns < FLUSH_NS || !import->entries)
		return 0;
	import->flushed_ns = now_ns;
	ret = mt_writer_flush(import->out.writer, err);
	return ret ? ret : mt_outfile_publish(&import->out.file, err);
}

static int add(struct import *import, const struct mt_record *record, struct mt_error *err)
{
	const int ret = cli_trace_out_add(&import->out, record, err);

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
	const int ret =
		filtered ? copy_selected(import, inputs, err) : copy_all(import, inputs, err);

	if (!ret && !import->entries)
		return mt_fail(err, ENODATA, "no entry %s, so no trace was written",
			       filtered ? "matches the filters" : "was found");
	return ret ? ret : mt_writer_finish(import->out.writer, err);
}

static int import_inputs(struct mt_inputs *inputs, struct mt_error *err)
{
	struct import import = { .following = cli_following() };
	int ret = cli_trace_out_open(&import.out, inputs, err);

	if (ret)
		return ret;
	ret = write_trace(&import, inputs, err);
	/* What was followed may be gone from its log by now, so the part that was written stays. */
	if (ret && import.flushed_ns)
		close(import.out.file.fd);
	else if (ret)
		mt_outfile_discard(&import.out.file);
	else
		ret = mt_outfile_commit(&import.out.file, err);
	if (!ret)
		cli_note("wrote %s: %s entries in %s%s", import.out.file.path,
			 mt_show_count(import.entries).text,
			 mt_show_bytes((double)mt_writer_totals(import.out.writer)->bytes).text,
			 import.runs > 1 && !cli_given("run") ?
				 ", of several runs; --run N chooses one" :
				 "");
	cli_trace_out_free(&import.out);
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
	.options = { cli_output_options, cli_payload_options, cli_follow_options,
		     cli_reading_options },
	.min_operands = 1,
	.max_operands = CLI_ANY_NUMBER,
	.run = run,
};
