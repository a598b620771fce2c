/* Opening inputs, and walking their rows. */
#include "capture/input.h"

#include "decode/pass.h"
#include "lib/row.h"

struct mlx5trace_input {
	struct mt_inputs *inputs;
	struct mt_join_options options;
	struct mt_join_notes notes; /* of the last walk */
	uint64_t skipped_files;
};

struct walk {
	struct mlx5trace_row row;
	struct mt_table_row cells;
	mlx5trace_visitor *visit;
	void *arg;
	int stopped_with; /* what the visitor returned */
	struct mlx5trace_input *input;
	struct mt_pass *first_pass; /* once the visitor has asked for a peer */
};

static void count_skipped(void *arg, const char *reason, bool from_directory)
{
	(void)reason;
	((struct mlx5trace_input *)arg)->skipped_files += !from_directory;
}

int mlx5trace_open(const char *const *paths, size_t count, struct mlx5trace_input **result,
		   struct mlx5trace_error *error)
{
	struct mlx5trace_input *input = calloc(1, sizeof(*input));
	const struct mt_input_options options = {
		.reopen = true, .is_column = mt_is_column, .skipped = count_skipped, .arg = input
	};
	struct mt_error err;
	int ret;

	if (!input)
		ret = mt_fail_memory(&err);
	else if (!count)
		ret = mt_fail(&err, EINVAL, "no input was named");
	else
		ret = mt_inputs_new(paths, count, &options, &input->inputs, &err);
	if (ret) {
		free(input);
		return mt_lib_fail(ret, &err, error);
	}
	*result = input;
	return 0;
}

void mlx5trace_set_clock_khz(struct mlx5trace_input *input, uint64_t khz)
{
	input->options.clock_khz = khz;
}

void mlx5trace_close(struct mlx5trace_input *input)
{
	if (input)
		mt_inputs_free(input->inputs);
	free(input);
}

static int visit_row(struct walk *walk, struct mt_error *err)
{
	walk->stopped_with = walk->visit(&walk->row, walk->arg);
	return walk->stopped_with ? mt_fail(err, ECANCELED, "the visitor ended the walk") : 0;
}

static int on_entry(void *arg, const struct mt_entry *entry, struct mt_error *err)
{
	struct walk *walk = arg;

	if (!mt_table_has(walk->row.table, entry))
		return 0;
	mt_row_of_entry(&walk->cells, entry);
	return visit_row(walk, err);
}

static int on_retired(void *arg, const struct mt_request *request, struct mt_error *err)
{
	struct walk *walk = arg;

	if (request->outcome == MT_ABORTED)
		return 0;
	mt_row_of_request(&walk->cells, request);
	return visit_row(walk, err);
}

static int read_all(struct mlx5trace_input *input, struct mt_pass *pass, struct mt_error *err)
{
	const struct mt_source_factory factory = mt_inputs_factory(input->inputs);

	return mt_pass_read(pass, &factory, NULL, err);
}

/* Only a walk that asks for peers pays for a second reading. */
static int settle_peers(const struct mlx5trace_row *row)
{
	struct walk *walk = MT_CONTAINER(row, struct walk, row);
	struct mt_error err;
	int ret;

	if (walk->cells.peers)
		return 0;
	mt_pass_free(walk->first_pass);
	walk->first_pass = NULL;
	ret = mt_pass_new(&walk->input->options, &walk->first_pass, &err);
	if (!ret)
		ret = read_all(walk->input, walk->first_pass, &err);
	if (!ret)
		walk->cells.peers = mt_pass_join(walk->first_pass);
	return ret;
}

static int run(struct mlx5trace_input *input, struct walk *walk, struct mt_error *err)
{
	const bool requests = walk->row.table == MT_TABLE_REQUEST;
	const struct mt_analysis_ops ops = { .entry = requests ? NULL : on_entry,
					     .retired = requests ? on_retired : NULL };
	struct mt_pass *pass;
	int ret = mt_pass_new(&input->options, &pass, err);

	if (ret)
		return ret;
	ret = mt_pass_add(pass, &ops, walk, NULL, err);
	if (!ret)
		ret = read_all(input, pass, err);
	input->notes = *mt_join_notes(mt_pass_join(pass));
	mt_pass_free(pass);
	mt_pass_free(walk->first_pass);
	if (!ret && !input->notes.entries && !input->notes.objects)
		return mt_fail(err, ENODATA, "the input holds no whole record");
	return ret;
}

int mlx5trace_for_each(struct mlx5trace_input *input, enum mlx5trace_records records,
		       mlx5trace_visitor *visit, void *arg, struct mlx5trace_error *error)
{
	struct walk walk = { .row.cells = &walk.cells,
			     .row.settle_peers = settle_peers,
			     .input = input,
			     .visit = visit,
			     .arg = arg };
	struct mt_error err;
	int ret;

	if (mt_lib_table(records, &walk.row.table))
		ret = run(input, &walk, &err);
	else
		ret = mt_fail(&err, EINVAL, "there are no records of kind %d", (int)records);
	return ret ? mt_lib_fail(walk.stopped_with ? walk.stopped_with : ret, &err, error) : 0;
}

uint64_t mlx5trace_losses(const struct mlx5trace_input *input)
{
	return input->notes.losses + input->notes.compressed_cqes + input->skipped_files;
}

int mlx5trace_simulated(const struct mlx5trace_input *input)
{
	return input->notes.simulated;
}
