#include <math.h>
#include <stdio.h>

#include "base/escape.h"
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
	const bool base = mt_environment_is_recorded(&comparison->base->environment);
	const bool next = mt_environment_is_recorded(&comparison->next->environment);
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

static void add_measure(struct mt_grid *grid, const struct mt_measure *measure)
{
	mt_grid_ns(grid, measure->base_ns);
	mt_grid_ns(grid, measure->next_ns);
	add_change(grid, measure->base_ns, measure->next_ns);
	if (isnan(measure->low_percent))
		mt_grid_cell(grid, "%s", "");
	else
		mt_grid_cell(grid, "%+.1f%% to %+.1f%%", measure->low_percent,
			     measure->high_percent);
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
		add_measure(&grid, measure);
	}
	if (comparison->gate.measure.known) {
		mt_grid_cell(&grid, "%s", mt_tail_label(&comparison->gate).text);
		add_measure(&grid, &comparison->gate.measure);
	}
	mt_grid_print(&grid, out, NULL);
}

struct figures {
	struct mt_grid grid;
	struct mt_row_label label; /* for the next line only */
	bool service; /* some latencies are of other requests' data */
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

/* The tail is shown for latency, if there are enough requests to have one. */
static void add_percentiles(struct figures *figures, const struct mt_row_pair *pair,
			    enum mt_interval interval, bool fully)
{
	const struct mt_hist *a = &pair->base->intervals[interval],
			     *b = &pair->next->intervals[interval];
	const uint64_t count = MT_MIN(a->count, b->count);
	const bool is_latency = interval == mt_row_latency(pair->base);
	const char *name = mt_interval_text(interval);

	add_figure(figures, name, ", p50", mt_percentile_ns(a, 50), mt_percentile_ns(b, 50),
		   mt_grid_ns);
	if (fully || (is_latency && mt_has_percentile(count, 99)))
		add_figure(figures, name, ", p99", mt_percentile_ns(a, 99), mt_percentile_ns(b, 99),
			   mt_grid_ns);
	if (is_latency && mt_has_percentile(count, 99.9))
		add_figure(figures, name, ", p99.9", mt_percentile_ns(a, 99.9),
			   mt_percentile_ns(b, 99.9), mt_grid_ns);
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
	if (figures->service && !fully)
		add_figure(figures, "service time", ", mean", mt_row_own_service_ns(base),
			   mt_row_own_service_ns(next), mt_grid_ns);
	for (size_t i = 0; i < MT_COUNT(in_order); i++) {
		const enum mt_interval interval = in_order[i];

		if (interval == MT_POST_TO_POLL && base->intervals[MT_POST_TO_NIC].count &&
		    next->intervals[MT_POST_TO_NIC].count)
			continue;
		if (interval == MT_POST_TO_POST || interval == MT_NIC_TO_POLL ||
		    !mt_row_is_covering(base))
			add_percentiles(figures, pair, interval, fully);
	}
}

static const char *const figure_headings[] = { "<", "<", "BASE", "NEW", "change", NULL };

static void print_more(struct mt_out *out, size_t count)
{
	if (count)
		mt_out_printf(out, "  and %s more; --all shows them\n", mt_show_count(count).text);
}

static void print_pairs(struct mt_out *out, const struct mt_comparison *comparison,
			const char *title, const struct mt_row_pairs *pairs, bool all)
{
	const bool where = mt_rows_span_origins(&comparison->next->qps);
	struct figures figures = { .grid.headings = figure_headings,
				   .service = mt_summary_has_covering(comparison->base) };
	size_t left_out = 0;

	/* A lone row would only repeat the totals. */
	for (size_t i = 0; i < pairs->count && pairs->count > 1; i++) {
		const struct mt_row_pair *pair = &pairs->items[i];

		if (!all && i >= ROWS_SHOWN && pair->base != comparison->grown_tail.row) {
			left_out++;
			continue;
		}
		figures.label = mt_row_label(pair->next, where);
		add_pair(&figures, pair, false);
	}
	left_out = figures.grid.cells.count ? left_out : 0;
	mt_grid_print(&figures.grid, out, title);
	print_more(out, left_out);
}

static void print_ranks(struct mt_out *out, const struct mt_comparison *comparison, bool all)
{
	const size_t count = comparison->ranks.count,
		     shown = all ? count : MT_MIN(count, ROWS_SHOWN);
	struct figures figures = { .grid.headings = figure_headings };

	for (size_t i = 0; i < shown && count > 1; i++) {
		const struct mt_rank_pair *pair = &comparison->ranks.items[i];

		snprintf(figures.label.text, sizeof(figures.label.text), "%s",
			 mt_rank_label(pair->next->origin).text);
		add_figure(&figures, "Gb/s while busy", "", mt_rank_busy_gbps(pair->base),
			   mt_rank_busy_gbps(pair->next), mt_grid_number);
	}
	if (!figures.grid.cells.count) {
		mt_grid_print(&figures.grid, out, NULL);
		return;
	}
	mt_grid_print(&figures.grid, out, "  By rank, the greatest growth first");
	print_more(out, count - shown);
}

static void print_reasons(struct mt_out *out, const char *prefix, const struct mt_reasons *reasons)
{
	for (size_t i = 0; i < reasons->count; i++) {
		mt_out_str(out, prefix);
		mt_out_text(out, reasons->items[i].text);
		mt_out_char(out, '\n');
	}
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
	print_ranks(out, comparison, all);
	print_pairs(out, comparison, "  By opcode and size, the greatest growth first",
		    &comparison->sizes, all);
	print_pairs(out, comparison, "  By QP, as NEW names it, the greatest growth first",
		    &comparison->qps, all);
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
	print_reasons(out, "  ", &comparison->reasons);
	print_reasons(out, "  Note: ", &comparison->notes);
}
