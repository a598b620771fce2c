#include <math.h>

#include "base/units.h"
#include "output/grid.h"
#include "output/stats/print.h"

#define ROWS_SHOWN 8
#define COUNTS_SHOWN 30

static void print_counts(struct mt_out *out, const struct mt_count_changes *changes,
			 const char *what, bool all)
{
	const char *const headings[] = { what, "BASE", "NEW", NULL };
	const size_t shown = all ? changes->count : MT_MIN(changes->count, COUNTS_SHOWN);
	struct mt_grid grid = { .headings = headings };

	for (size_t i = 0; i < shown; i++) {
		mt_grid_cell(&grid, "%s", changes->items[i].name);
		mt_grid_count(&grid, changes->items[i].base);
		mt_grid_count(&grid, changes->items[i].next);
	}
	mt_grid_print(&grid, out, NULL);
	if (shown < changes->count)
		mt_out_printf(out, "  and %zu more; --all shows them\n", changes->count - shown);
}

static void add_fact(struct mt_grid *grid, const char *name, const char *side, const char *value)
{
	mt_grid_cell(grid, "%s", name);
	mt_grid_cell(grid, "%s", side);
	mt_grid_cell(grid, "%s", value ? value : "(none)");
}

static void print_environment(struct mt_out *out, const struct mt_comparison *comparison, bool all)
{
	static const char *const headings[] = { "<", "<", "<", NULL };
	const bool base = comparison->base->environment.facts.count;
	const bool next = comparison->next->environment.facts.count;
	struct mt_grid grid = { .headings = headings };

	mt_out_str(out, "1. Environment and counters\n");
	if (!base || !next)
		mt_out_printf(out, "  The environment is not recorded in %s.\n",
			      base ? "NEW" :
			      next ? "BASE" :
				     "either");
	else if (!comparison->environment.count)
		mt_out_str(out, "  The environment is the same.\n");
	for (size_t i = 0; i < comparison->environment.count; i++) {
		const struct mt_fact_change *change = &comparison->environment.items[i];

		add_fact(&grid, change->name, "BASE", change->base);
		add_fact(&grid, "", "NEW", change->next);
	}
	mt_grid_print(&grid, out, NULL);
	print_counts(out, &comparison->counters, "<port counter, increase", all);
	print_counts(out, &comparison->events, "<", all);
}

static void print_work(struct mt_out *out, const struct mt_comparison *comparison, bool all)
{
	const struct mt_stats_row *total =
		&comparison->base->totals[mt_summary_direction(comparison->base)];

	if (comparison->same_work)
		mt_out_printf(out, "  The same: %s request%s.\n",
			      mt_show_count(total->requests).text, mt_plural(total->requests));
	else
		mt_out_str(out, "  Not the same.\n");
	print_counts(out, &comparison->work, "<", all);
}

static void add_change(struct mt_grid *grid, double base, double next)
{
	if (base > 0 && !isnan(next))
		mt_grid_cell(grid, "%+.1f%%", 100 * (next / base - 1));
	else
		mt_grid_cell(grid, "%s", "");
}

static void print_measures(struct mt_out *out, const struct mt_comparison *comparison)
{
	static const char *const headings[] = {
		"<judged", "BASE", "NEW", "change", "<95% confidence interval", NULL
	};
	struct mt_grid grid = { .headings = headings };

	for (enum mt_measure_kind i = 0; i < MT_MEASURE_COUNT; i++) {
		const struct mt_measure *measure = &comparison->measures[i];
		const enum mt_interval latency = mt_measure_interval(comparison, i);

		if (!measure->known)
			continue;
		if (latency != MT_INTERVAL_COUNT)
			mt_grid_cell(&grid, "latency, %s", mt_interval_text(latency));
		else
			mt_grid_cell(&grid, "%s",
				     i == MT_MEASURE_PACE ? "duration, stalls aside" : "duration");
		mt_grid_ns(&grid, measure->base_ns);
		mt_grid_ns(&grid, measure->next_ns);
		add_change(&grid, measure->base_ns, measure->next_ns);
		if (isnan(measure->low_percent))
			mt_grid_cell(&grid, "%s", "");
		else
			mt_grid_cell(&grid, "%+.1f%% to %+.1f%%", measure->low_percent,
				     measure->high_percent);
	}
	mt_grid_print(&grid, out, NULL);
}

struct figures {
	struct mt_grid grid;
	struct mt_row_label label; /* for the next line only */
};

static void add_figure(struct figures *figures, const char *name, const char *detail, double base,
		       double next, void (*add)(struct mt_grid *grid, double value))
{
	if (isnan(base) && isnan(next))
		return;
	mt_grid_cell(&figures->grid, "%s", figures->label.text);
	figures->label.text[0] = '\0';
	mt_grid_cell(&figures->grid, "%s%s", name, detail);
	add(&figures->grid, base);
	add(&figures->grid, next);
	add_change(&figures->grid, base, next);
}

static void add_pair(struct figures *figures, const struct mt_row_pair *pair, bool fully)
{
	static const enum mt_interval in_order[] = { MT_POST_TO_POST, MT_POST_TO_NIC,
						     MT_NIC_TO_POLL, MT_POST_TO_POLL,
						     MT_WIRE_TO_ACK };
	const struct mt_stats_row *base = pair->base, *next = pair->next;

	add_figure(figures, "Gb/s", "", mt_row_gbps(base), mt_row_gbps(next), mt_grid_number);
	if (fully) {
		add_figure(figures, "requests/s", "", mt_row_requests_per_s(base),
			   mt_row_requests_per_s(next), mt_grid_number);
		add_figure(figures, "queue depth", ", mean", mt_row_mean_depth(base),
			   mt_row_mean_depth(next), mt_grid_number);
	}
	for (size_t i = 0; i < MT_COUNT(in_order); i++) {
		const struct mt_hist *a = &base->intervals[in_order[i]];
		const struct mt_hist *b = &next->intervals[in_order[i]];
		const char *name = mt_interval_text(in_order[i]);

		if (in_order[i] == MT_POST_TO_POLL && base->intervals[MT_POST_TO_NIC].count &&
		    next->intervals[MT_POST_TO_NIC].count)
			continue;
		add_figure(figures, name, ", p50", mt_percentile_ns(a, 50), mt_percentile_ns(b, 50),
			   mt_grid_ns);
		if (fully)
			add_figure(figures, name, ", p99", mt_percentile_ns(a, 99),
				   mt_percentile_ns(b, 99), mt_grid_ns);
	}
}

static const char *const figure_headings[] = { "<", "<", "BASE", "NEW", "change", NULL };

static void print_pairs(struct mt_out *out, const char *title, const struct mt_row_pairs *pairs,
			bool where, bool all)
{
	const size_t shown = all ? pairs->count : MT_MIN(pairs->count, ROWS_SHOWN);
	struct figures figures = { .grid.headings = figure_headings };
	bool any;

	/* A lone row would only repeat the totals. */
	for (size_t i = 0; i < shown && pairs->count > 1; i++) {
		figures.label = mt_row_label(pairs->items[i].next, where);
		add_pair(&figures, &pairs->items[i], false);
	}
	any = figures.grid.cells.count;
	mt_grid_print(&figures.grid, out, title);
	if (any && shown < pairs->count)
		mt_out_printf(out, "  and %s more; --all shows them\n",
			      mt_show_count(pairs->count - shown).text);
}

static void print_time(struct mt_out *out, const struct mt_comparison *comparison, bool all)
{
	const bool repeated = comparison->base_runs + comparison->next_runs > 2;
	struct figures figures = { .grid.headings = figure_headings };

	mt_out_str(out, "\n3. Time\n");
	if (repeated)
		mt_out_printf(out, "  %zu run%s against %zu.\n", comparison->base_runs,
			      mt_plural(comparison->base_runs), comparison->next_runs);
	if (!comparison->measures[MT_MEASURE_PACE].known)
		mt_out_str(out, "  Not judged.\n");
	print_measures(out, comparison);
	if (comparison->base->notes.simulated != comparison->next->notes.simulated)
		return;
	if (comparison->sizes.count == 1 && comparison->same_work)
		figures.label = mt_row_label(comparison->sizes.items[0].next, false);
	add_pair(&figures, &comparison->totals, true);
	mt_grid_print(&figures.grid, out,
		      repeated ? "  All requests, in each side's first run" : "  All requests");
	print_pairs(out, "  By opcode and size, the greatest growth first", &comparison->sizes,
		    false, all);
	print_pairs(out, "  By QP, as NEW names it, the greatest growth first", &comparison->qps,
		    mt_rows_span_origins(&comparison->next->qps), all);
}

void mt_print_comparison(struct mt_out *out, const struct mt_comparison *comparison, bool all)
{
	if (comparison->options.shape_only) {
		mt_out_str(out, "Posted work\n");
		print_work(out, comparison, all);
	} else {
		print_environment(out, comparison, all);
		mt_out_str(out, "\n2. Posted work\n");
		print_work(out, comparison, all);
		print_time(out, comparison, all);
	}
	mt_out_printf(out, "\n%s\n", mt_comparison_headline(comparison).text);
	for (size_t i = 0; i < comparison->reasons.count; i++)
		mt_out_printf(out, "  %s\n", comparison->reasons.items[i].text);
	for (size_t i = 0; i < comparison->notes.count; i++)
		mt_out_printf(out, "  Note: %s\n", comparison->notes.items[i].text);
}
