#include "base/units.h"
#include "output/blame/print.h"
#include "output/grid.h"
#include "output/prose.h"

/* Past this, the table has the ranks that findings name, and the first of the others. */
#define ROWS_MAX 16

static bool is_named(const struct mt_blame_result *result, const struct mt_origin *origin)
{
	for (uint32_t i = 0; i < result->finding_count; i++)
		if (result->findings[i]->origin->process == origin->process)
			return true;
	return false;
}

static void print_ranks(struct mt_out *out, const struct mt_blame_result *result)
{
	static const char *const headings[] = { "rank",	   "<host",	"pid", "own time",
						"waiting", "Gb/s busy", NULL };
	struct mt_grid grid = { .headings = headings };
	uint32_t others = 0, left_out = 0;

	for (uint32_t i = 0; i < result->rank_count; i++) {
		const struct mt_blame_rank *rank = &result->ranks[i];

		if (!is_named(result, rank->origin) && ++others > ROWS_MAX) {
			left_out++;
			continue;
		}
		if (rank->origin->rank >= 0)
			mt_grid_cell(&grid, "%d", rank->origin->rank);
		else
			mt_grid_cell(&grid, "%s", "");
		mt_grid_cell(&grid, "%s", rank->origin->host);
		mt_grid_cell(&grid, "%u", rank->origin->pid);
		mt_grid_ns(&grid, (double)rank->own_ns);
		mt_grid_ns(&grid, (double)rank->waited_ns);
		mt_grid_number(&grid, rank->busy_gbps);
	}
	mt_grid_print(&grid, out, "Ranks");
	if (left_out)
		mt_out_printf(out, "  and %s more, which --json lists\n",
			      mt_show_count(left_out).text);
}

void mt_blame_print(struct mt_out *out, const struct mt_blame_result *result)
{
	struct mt_text_list notes = { 0 };

	mt_print_sentence(out, "", &result->headline);
	for (uint32_t i = 0; i < result->finding_count; i++) {
		const struct mt_blame_finding *finding = result->findings[i];

		if (i)
			mt_print_sentence(out, "\nAlso: ", &finding->text);
		for (uint32_t j = 0; j < finding->details.count; j++)
			mt_print_sentence(out, "  - ", &finding->details.items[j]);
	}
	if (result->unlisted_findings)
		mt_out_printf(out, "\n%s cheaper findings are not listed.\n",
			      mt_show_count(result->unlisted_findings).text);
	if (result->rank_count > 1)
		print_ranks(out, result);
	/* The headline of an inconclusive verdict has the first. */
	for (uint32_t i = result->verdict == MT_BLAME_INCONCLUSIVE && result->rank_count;
	     i < result->notes.count; i++)
		*mt_text_list_next(&notes) = result->notes.items[i];
	mt_print_sentences(out, "Notes", &notes);
}
