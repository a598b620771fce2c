#include "output/stats/print.h"

static void put_reasons(struct mt_json *json, const char *key, const struct mt_reasons *reasons)
{
	mt_json_array(json, key);
	for (size_t i = 0; i < reasons->count; i++) {
		mt_json_object(json, NULL);
		mt_json_string(json, "code", reasons->items[i].code);
		mt_json_string(json, "text", reasons->items[i].text);
		mt_json_end(json);
	}
	mt_json_end(json);
}

static void put_side(struct mt_json *json, const char *key, const struct mt_summary *first,
		     size_t runs)
{
	mt_json_object(json, key);
	mt_json_u64(json, "runs", runs);
	mt_json_bool(json, "simulated", first->notes.simulated);
	mt_print_row_json(json, "total", &first->totals[mt_summary_direction(first)], false);
	mt_json_end(json);
}

static void put_environment(struct mt_json *json, const struct mt_comparison *comparison)
{
	mt_json_array(json, "environment");
	for (size_t i = 0; i < comparison->environment.count; i++) {
		const struct mt_fact_change *change = &comparison->environment.items[i];

		mt_json_object(json, NULL);
		mt_json_string(json, "name", change->name);
		mt_json_string(json, "base", change->base);
		mt_json_string(json, "new", change->next);
		mt_json_end(json);
	}
	mt_json_end(json);
}

static void put_counts(struct mt_json *json, const char *key,
		       const struct mt_count_changes *changes)
{
	mt_json_array(json, key);
	for (size_t i = 0; i < changes->count; i++) {
		mt_json_object(json, NULL);
		mt_json_string(json, "name", changes->items[i].name);
		mt_json_u64(json, "base", changes->items[i].base);
		mt_json_u64(json, "new", changes->items[i].next);
		mt_json_end(json);
	}
	mt_json_end(json);
}

static void put_figures(struct mt_json *json, const struct mt_measure *measure)
{
	mt_json_double(json, "base_ns", measure->base_ns);
	mt_json_double(json, "new_ns", measure->next_ns);
	mt_json_double(json, "change_percent", measure->change_percent);
	mt_json_double(json, "low_percent", measure->low_percent);
	mt_json_double(json, "high_percent", measure->high_percent);
	mt_json_string(json, "verdict", mt_verdict_name(measure->verdict));
}

static void put_tail(struct mt_json *json, const char *key, const struct mt_tail *tail)
{
	if (!tail->measure.known) {
		mt_json_null(json, key);
		return;
	}
	mt_json_object(json, key);
	mt_json_double(json, "percentile", tail->percent);
	mt_json_string(json, "requests", tail->row ? mt_row_label(tail->row, false).text : "all");
	put_figures(json, &tail->measure);
	mt_json_end(json);
}

static void put_ranks(struct mt_json *json, const struct mt_comparison *comparison)
{
	mt_json_array(json, "ranks");
	for (size_t i = 0; i < comparison->ranks.count; i++) {
		const struct mt_rank_pair *pair = &comparison->ranks.items[i];

		mt_json_object(json, NULL);
		mt_json_bool(json, "slower", pair->slower);
		mt_json_double(json, "growth_ns", pair->growth_ns);
		mt_print_rank_json(json, "base", pair->base);
		mt_print_rank_json(json, "new", pair->next);
		mt_json_end(json);
	}
	mt_json_end(json);
}

static void put_measures(struct mt_json *json, const struct mt_comparison *comparison)
{
	mt_json_object(json, "measures");
	for (enum mt_measure_kind kind = 0; kind < MT_MEASURE_COUNT; kind++) {
		const struct mt_measure *measure = &comparison->measures[kind];

		if (!measure->known) {
			mt_json_null(json, mt_measure_name(kind));
			continue;
		}
		mt_json_object(json, mt_measure_name(kind));
		if (kind == MT_MEASURE_LATENCY)
			mt_json_string(json, "interval", mt_interval_name(comparison->latency));
		put_figures(json, measure);
		mt_json_end(json);
	}
	mt_json_end(json);
}

static void put_pairs(struct mt_json *json, const char *key, const struct mt_row_pairs *pairs)
{
	mt_json_array(json, key);
	for (size_t i = 0; i < pairs->count; i++) {
		mt_json_object(json, NULL);
		mt_print_row_json(json, "base", pairs->items[i].base, false);
		mt_print_row_json(json, "new", pairs->items[i].next, false);
		mt_json_end(json);
	}
	mt_json_end(json);
}

void mt_print_comparison_json(struct mt_out *out, const struct mt_comparison *comparison)
{
	struct mt_json json;

	mt_json_document(&json, out, "diff");
	mt_json_string(&json, "verdict", mt_verdict_name(comparison->verdict));
	put_reasons(&json, "reasons", &comparison->reasons);
	put_reasons(&json, "notes", &comparison->notes);
	mt_json_bool(&json, "shape_only", comparison->options.shape_only);
	mt_json_double(&json, "threshold_percent", comparison->options.threshold_percent);
	put_environment(&json, comparison);
	put_counts(&json, "counters", &comparison->counters);
	put_counts(&json, "events", &comparison->events);
	mt_json_bool(&json, "same_work", comparison->same_work);
	put_counts(&json, "work", &comparison->work);
	put_measures(&json, comparison);
	put_tail(&json, "percentile", &comparison->gate);
	put_tail(&json, "grown_tail", &comparison->grown_tail);
	put_side(&json, "base", comparison->base, comparison->base_runs);
	put_side(&json, "new", comparison->next, comparison->next_runs);
	put_ranks(&json, comparison);
	put_pairs(&json, "sizes", &comparison->sizes);
	put_pairs(&json, "qps", &comparison->qps);
	mt_json_end(&json);
}
