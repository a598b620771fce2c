/* mlx5trace summarize: reduce traces, where they lie, to what the analyses of a job need. */
#include <unistd.h>

#include "cli/analyses.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/summaries.h"
#include "cli/summary_out.h"

/* Leaves only the chosen parts that the filter selects. */
static int select_parts(struct mt_catalog *catalog, struct mt_error *err)
{
	struct mt_join_notes notes = { .no_origin_selected = true };

	for (size_t i = 0; i < catalog->parts.count; i++) {
		struct mt_listed_part *part = &catalog->parts.items[i];

		part->chosen &= mt_part_is_selected(part, cli_join_options()->filter);
		if (!part->chosen)
			continue;
		notes.no_origin_selected = false;
		if (!i || part->heading.batch != part[-1].heading.batch)
			mt_join_notes_merge(&notes, &part->heading.notes);
	}
	if (notes.unknown_rate)
		cli_note(
			"a summary keeps no timestamps, so times need --clock-khz now, and not later");
	cli_join_warnings(&notes);
	return cli_check_selection(&notes, err);
}

static int summarize(struct mt_inputs *inputs, struct mt_error *err)
{
	struct mt_catalog catalog = { 0 };
	int fd = -1, ret = cli_summary_out_check(inputs, err);

	if (!ret)
		ret = cli_list_summaries(inputs, &catalog, err);
	if (!ret)
		ret = cli_summarize_traces(inputs, cli_join_options(), &catalog, &fd, err);
	if (!ret) {
		cli_tell_of_parts(&catalog);
		ret = select_parts(&catalog, err);
	}
	if (!ret)
		ret = cli_check_whole(err);
	if (!ret)
		ret = cli_summary_out_write(&catalog, inputs, err);
	mt_catalog_free(&catalog);
	if (fd >= 0)
		close(fd);
	return ret;
}

static int run(int count, char **operands)
{
	const struct mt_filter *filter = cli_join_options()->filter;
	struct mt_inputs *inputs;
	struct mt_error err;
	int ret;

	if (!cli_output.path)
		return cli_fail("give -o OUT, the summary to write");
	if (!mt_summaries_honour(filter) || filter->nics.count)
		return cli_fail(
			"a summary is of whole processes, so only --rank, --host and --run choose; cut the traces with 'mlx5trace edit' first");
	cli_time_receives_by_completion();
	if (cli_inputs_with_summaries(operands, count, &inputs, &err))
		return cli_report(&err);
	ret = summarize(inputs, &err);
	mt_inputs_free(inputs);
	return ret ? cli_report(&err) : cli_reading_status(CLI_DONE);
}

const struct cli_command cli_summarize_command = {
	.name = "summarize",
	.operands = "INPUT... -o OUT",
	.summary = "reduce a node's traces to what stats, diff, report and blame need",
	.description =
		"A summary has at most about 100 KB for each rank, plus what its QPs need, however long "
		"the traces are. Run it on every node with the job's launcher, and read the summaries "
		"together: stats, diff, report and blame take them as they take traces, and beside "
		"traces. What needs the entries themselves says so, and names the ranks to fetch.\n\n"
		"OUT may hold %h (the host), %p (the pid) and %r (the rank), or be a directory. Where "
		"several processes of one launcher are given the same name, equal summaries are written "
		"once, and others beside it.\n\n"
		"Summaries among the inputs are taken over whole. Of the filters, only --rank, --host "
		"and --run apply.",
	.examples =
		"srun --ntasks-per-node=1 mlx5trace summarize /local/run -o /shared/run/%h.mlx5t\n"
		"mpirun --map-by ppr:1:node mlx5trace summarize /local/run -o /shared/run/%h.mlx5t\n"
		"mlx5trace blame /shared/run",
	.options = { cli_output_options, cli_reading_options },
	.min_operands = 1,
	.max_operands = CLI_ANY_NUMBER,
	.run = run,
};
