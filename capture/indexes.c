/* The indexes of all the input files, and the plan of what to read of each. */
#include "capture/inputs.h"
#include "trace/index/load.h"
#include "trace/index/plan.h"

/* For all the indexes together: about 5,000 million entries on one QP. */
#define MEMORY_BYTES (128 << 20)
#define SHORT_PLAN_RECORDS 500000

void mt_inputs_drop_plan(struct mt_inputs *inputs)
{
	for (size_t i = 0; inputs->indexes && i < inputs->files.count; i++)
		mt_index_free(&inputs->indexes[i]);
	free(inputs->indexes);
	inputs->indexes = NULL;
}

bool mt_inputs_plan_is_short(const struct mt_inputs *inputs)
{
	uint64_t records = 0;

	for (size_t i = 0; inputs->indexes && i < inputs->files.count; i++) {
		const struct mt_index *index = &inputs->indexes[i];

		for (size_t nth = 0; nth < index->blocks.count; nth++)
			if (index->blocks.items[nth].use != MT_USE_STAND_INS)
				records += index->blocks.items[nth].records;
	}
	return inputs->indexes && records < SHORT_PLAN_RECORDS;
}

/* NULL if it cannot be opened, which reading it will report. */
static struct mt_stream *open_file(const struct mt_inputs *inputs, uint32_t file)
{
	struct mt_stream *stream;
	struct mt_error ignored;

	return mt_inputs_stream(inputs, file, NULL, &stream, &ignored) ? NULL : stream;
}

static bool may_help(const struct mt_inputs *inputs)
{
	bool helps = false;

	for (uint32_t i = 0; i < inputs->files.count; i++)
		if (inputs->files.items[i].is_of_running_flight ||
		    inputs->files.items[i].records_then)
			return false;
	for (uint32_t i = 0; !helps && i < inputs->files.count; i++) {
		struct mt_stream *stream = open_file(inputs, i);

		helps = stream && mt_index_may_help(stream);
		mt_stream_close(stream);
	}
	return helps;
}

static bool load_all(struct mt_inputs *inputs, const struct mt_block_selection *selection)
{
	size_t bytes_left = MEMORY_BYTES;
	bool ok = true;

	for (uint32_t i = 0; ok && i < inputs->files.count; i++) {
		struct mt_stream *stream = open_file(inputs, i);

		ok = stream && mt_index_load(&inputs->indexes[i], stream, selection, bytes_left);
		bytes_left -= MT_MIN(bytes_left, mt_index_bytes(&inputs->indexes[i]));
		mt_stream_close(stream);
	}
	return ok;
}

void mt_inputs_plan(struct mt_inputs *inputs, const struct mt_block_selection *selection)
{
	const size_t count = inputs->files.count;

	mt_inputs_drop_plan(inputs);
	if (!may_help(inputs))
		return;
	inputs->indexes = calloc(count, sizeof(*inputs->indexes));
	if (inputs->indexes &&
	    !(load_all(inputs, selection) && mt_index_plan(inputs->indexes, count, selection)))
		mt_inputs_drop_plan(inputs);
}
