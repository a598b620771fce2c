#include "cli/trace_out.h"

#include <unistd.h>

#include "base/pool.h"
#include "cli/reading.h"

static bool keep_payload;

const struct cli_option cli_payload_options[] = {
	{ .name = "keep-payload",
	  .parse = cli_flag,
	  .target = &keep_payload,
	  .help = "keep inline data and bytes scattered into CQEs, which are otherwise zeroed" },
	{ NULL },
};

int cli_trace_out_open(struct cli_trace_out *out, const struct mt_inputs *inputs,
		       struct mt_error *err)
{
	const struct mt_join_options *clock = cli_join_options();
	int ret;

	*out = (struct cli_trace_out){ .sets_clock = clock->clock_khz ||
						     clock->stamp_format == MT_STAMP_REALTIME };
	ret = cli_outfile_open(&out->file, CLI_TRACE_MODE, inputs, err);
	if (ret)
		return ret;
	if (isatty(out->file.fd))
		ret = mt_fail(err, EINVAL,
			      "a trace is binary; give -o a file or a pipe, not a terminal");
	else
		ret = mt_writer_open(out->file.fd, out->file.path, keep_payload, &out->writer, err);
	if (ret)
		mt_outfile_discard(&out->file);
	/* Of two workers, one is reading ahead. */
	else if (mt_pool_workers(cli_pool()) > 2)
		mt_writer_use_pool(out->writer, cli_pool());
	return ret;
}

/* like is a sample whose rate is to be replaced, or any record of an origin that has none yet. */
static int write_rate(struct cli_trace_out *out, const struct mt_record *like, struct mt_error *err)
{
	struct mt_record record = { .origin = like->origin,
				    .kind = MT_CLOCK,
				    .number = MT_NO_NUMBER };
	struct mt_clock_data sample = { 0 };

	if (like->kind == MT_CLOCK) {
		record = *like;
		mt_record_get(like, &sample, sizeof(sample));
	}
	sample.khz = cli_join_options()->clock_khz;
	mt_record_set(&record, &sample, sizeof(sample));
	out->rated.items[like->origin->index] = true;
	return mt_writer_add(out->writer, &record, err);
}

static __attribute__((noinline)) int
add_with_clock(struct cli_trace_out *out, const struct mt_record *record, struct mt_error *err)
{
	const struct mt_join_options *clock = cli_join_options();
	struct mt_record copy = *record;
	int ret = 0;

	if (!mt_vec_reserve(&out->rated, (size_t)record->origin->index + 1))
		return mt_fail_memory(err);
	if (clock->clock_khz && record->kind == MT_CLOCK)
		return write_rate(out, record, err);
	if (clock->clock_khz && mt_kind_is_entry(record->kind) &&
	    !out->rated.items[record->origin->index])
		ret = write_rate(out, record, err);
	if (record->kind == MT_CQE && clock->stamp_format == MT_STAMP_REALTIME)
		copy.flags |= MT_REALTIME_STAMP;
	return ret ? ret : mt_writer_add(out->writer, &copy, err);
}

int cli_trace_out_add(struct cli_trace_out *out, const struct mt_record *record,
		      struct mt_error *err)
{
	if (out->sets_clock)
		return add_with_clock(out, record, err);
	return mt_writer_add(out->writer, record, err);
}

void cli_trace_out_free(struct cli_trace_out *out)
{
	mt_writer_free(out->writer);
	free(out->rated.items);
}
