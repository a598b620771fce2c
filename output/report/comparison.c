/* The verdict against a baseline, and what changed. */
#include <math.h>
#include <stdio.h>

#include "output/report/sections.h"

#define BUDGET_KIB 24
#define PAIRS_SHOWN 10
#define PAIR_HEADINGS "Requests|>Bandwidth, baseline|>This run|>Change|"

static void put_reasons(struct mt_out *out, const struct mt_reasons *reasons, const char *style)
{
	for (size_t i = 0; i < reasons->count; i++)
		mt_html_element(out, "li", style, reasons->items[i].text);
}

void mt_report_verdict(struct mt_out *out, const struct mt_comparison *comparison)
{
	mt_out_printf(out, "<div id=\"verdict\" class=\"card %s\">\n",
		      comparison->verdict == MT_VERDICT_PASS	     ? "good" :
		      comparison->verdict == MT_VERDICT_INCONCLUSIVE ? "warn" :
								       "bad");
	mt_html_element(out, "h3", NULL, mt_comparison_headline(comparison).text);
	mt_out_str(out, "<ul>\n");
	put_reasons(out, &comparison->reasons, NULL);
	put_reasons(out, &comparison->notes, "note");
	mt_out_str(out, "</ul></div>\n");
}

static void put_facts(struct mt_out *out, const struct mt_comparison *comparison)
{
	const struct mt_budget budget = mt_budget_of(out, BUDGET_KIB);
	size_t i = 0;

	if (!comparison->environment.count) {
		mt_out_str(out, "<p>Nothing that was recorded of the environment differs.</p>\n");
		return;
	}
	mt_html_table(out, "changed-environment", "Setting|Baseline|This run");
	for (; i < comparison->environment.count && mt_budget_left(out, budget); i++) {
		mt_html_row(out, false);
		mt_html_name(out, comparison->environment.items[i].name);
		mt_html_cell(out, comparison->environment.items[i].base);
		mt_html_cell(out, comparison->environment.items[i].next);
	}
	mt_html_table_end(out, comparison->environment.count - i, "diff");
}

static void put_counts(struct mt_out *out, const char *id, const char *headings,
		       const struct mt_count_changes *changes)
{
	const struct mt_budget budget = mt_budget_of(out, BUDGET_KIB / 2);
	size_t i = 0;

	if (!changes->count)
		return;
	mt_html_table(out, id, headings);
	for (; i < changes->count && mt_budget_left(out, budget); i++) {
		mt_html_row(out, false);
		mt_html_cell(out, changes->items[i].name);
		mt_html_number(out, mt_show_count(changes->items[i].base));
		mt_html_number(out, mt_show_count(changes->items[i].next));
	}
	mt_html_table_end(out, changes->count - i, "diff");
}

static void put_measure(struct mt_out *out, const char *name, const struct mt_measure *measure,
			bool judged)
{
	struct mt_shown interval = mt_html_change(NAN);

	if (measure->known && isfinite(measure->low_percent))
		snprintf(interval.text, sizeof(interval.text), "%.12s to %.12s",
			 mt_html_change(measure->low_percent).text,
			 mt_html_change(measure->high_percent).text);
	mt_html_row(out, measure->known && measure->verdict == MT_VERDICT_REGRESSION);
	mt_html_name(out, name);
	mt_html_number(out, mt_html_ns(measure->known ? measure->base_ns : NAN));
	mt_html_number(out, mt_html_ns(measure->known ? measure->next_ns : NAN));
	mt_html_number(out, mt_html_change(measure->known ? measure->change_percent : NAN));
	mt_html_number(out, interval);
	mt_html_name(out, !measure->known ? "not known" :
			  judged	  ? mt_verdict_name(measure->verdict) :
					    "not judged");
}

static void put_measures(struct mt_out *out, const struct mt_comparison *comparison)
{
	const bool gated = comparison->gate.measure.known;
	const struct mt_tail *tail = gated ? &comparison->gate : &comparison->grown_tail;

	mt_html_table(out, "measures", "Measure|>Baseline|>This run|>Change|>95% interval|Verdict");
	for (enum mt_measure_kind kind = 0; kind < MT_MEASURE_COUNT; kind++)
		put_measure(out, mt_measure_name(kind), &comparison->measures[kind], true);
	if (tail->measure.known)
		put_measure(out, mt_tail_label(tail).text, &tail->measure, gated);
	mt_html_table_end(out, 0, NULL);
	mt_out_str(
		out,
		"<p class=\"note\">Pace is the time that the work takes, stalls aside, and duration "
		"includes them. Latency is the median of each opcode and size, averaged.</p>\n");
}

static void put_times(struct mt_out *out, double base_ns, double next_ns)
{
	mt_html_number(out, mt_html_ns(base_ns));
	mt_html_number(out, mt_html_ns(next_ns));
	mt_html_number(out, mt_html_change(100 * (next_ns / base_ns - 1)));
}

static void put_rates(struct mt_out *out, double base_gbps, double next_gbps)
{
	mt_html_number(out, mt_html_gbps(base_gbps));
	mt_html_number(out, mt_html_gbps(next_gbps));
	mt_html_number(out, mt_html_change(100 * (next_gbps / base_gbps - 1)));
}

/* With unsignaled data, latency would put its time on the requests that complete it. */
static void put_pairs(struct mt_out *out, const char *id, const struct mt_comparison *comparison,
		      const struct mt_row_pairs *pairs)
{
	const bool service = mt_summary_has_covering(comparison->base);
	const size_t shown = MT_MIN(pairs->count, PAIRS_SHOWN);

	if (!shown)
		return;
	mt_html_table(out, id,
		      service ? PAIR_HEADINGS ">Service time, baseline|>This run|>Change" :
				PAIR_HEADINGS ">Median latency, baseline|>This run|>Change");
	for (size_t i = 0; i < shown; i++) {
		const struct mt_stats_row *base = pairs->items[i].base,
					  *next = pairs->items[i].next;

		mt_html_row(out, false);
		mt_html_cell(out, mt_row_label(next, true).text);
		put_rates(out, mt_row_gbps(base), mt_row_gbps(next));
		if (service)
			put_times(out, mt_row_own_service_ns(base), mt_row_own_service_ns(next));
		else
			put_times(out, mt_report_percentile(base, comparison->latency, 50),
				  mt_report_percentile(next, comparison->latency, 50));
	}
	mt_html_table_end(out, pairs->count - shown, "diff --json");
}

static void put_ranks(struct mt_out *out, const struct mt_comparison *comparison)
{
	const size_t shown = MT_MIN(comparison->ranks.count, PAIRS_SHOWN);

	if (shown < 2)
		return;
	mt_html_table(out, "changed-ranks", "Rank|>While busy, baseline|>This run|>Change");
	for (size_t i = 0; i < shown; i++) {
		const struct mt_rank_pair *pair = &comparison->ranks.items[i];

		mt_html_row(out, pair->slower);
		mt_html_cell(out, mt_rank_label(pair->next->origin).text);
		put_rates(out, mt_rank_busy_gbps(pair->base), mt_rank_busy_gbps(pair->next));
	}
	mt_html_table_end(out, comparison->ranks.count - shown, "diff --json");
}

void mt_report_changes(struct mt_out *out, const struct mt_report *report)
{
	const struct mt_comparison *comparison = report->comparison;

	mt_out_str(out, "<h3>The environment</h3>\n");
	put_facts(out, comparison);
	put_counts(out, "changed-counters", "Counter|>Baseline|>This run", &comparison->counters);
	put_counts(out, "changed-events", "Event|>Baseline|>This run", &comparison->events);

	mt_out_printf(out, "<h3>The work</h3>\n<p>The posted work %s.</p>\n",
		      comparison->same_work ? "is the same" : "differs");
	put_counts(out, "changed-work", "Total|>Baseline|>This run", &comparison->work);

	mt_out_printf(out, "<h3>Where the time went%s</h3>\n", mt_report_caveat(report));
	put_measures(out, comparison);
	put_ranks(out, comparison);
	put_pairs(out, "changed-sizes", comparison, &comparison->sizes);
	put_pairs(out, "changed-qps", comparison, &comparison->qps);
}
