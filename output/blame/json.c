#include "output/blame/print.h"
#include "output/prose.h"

void mt_blame_finding_json(struct mt_json *json, const char *key,
			   const struct mt_blame_finding *finding)
{
	mt_json_object(json, key);
	mt_json_string(json, "kind", mt_blame_kind_name(finding->kind));
	mt_json_place(json, finding->origin);
	mt_json_i64(json, "cost_ns", finding->cost_ns);
	mt_json_string(json, "text", finding->text.text);
	mt_json_string(json, "follows", mt_blame_follows_name(finding->follows));
	if (finding->peer) {
		mt_json_object(json, "peer");
		mt_json_place(json, finding->peer);
		mt_json_end(json);
	} else {
		mt_json_null(json, "peer");
	}
	mt_json_known_u64(json, "count", finding->count, finding->count);
	mt_json_known_ns(json, "first_ns", finding->first_ns);
	mt_json_known_ns(json, "last_ns", finding->last_ns);
	mt_json_known_ns(json, "period_ns", finding->period_ns ? finding->period_ns : MT_NO_TIME);
	mt_json_sentences(json, "details", &finding->details);
	mt_json_end(json);
}

static void print_rank(struct mt_json *json, const struct mt_blame_rank *rank)
{
	mt_json_object(json, NULL);
	mt_json_place(json, rank->origin);
	mt_json_i64(json, "own_ns", rank->own_ns);
	mt_json_i64(json, "waited_ns", rank->waited_ns);
	mt_json_double(json, "busy_gbps", rank->busy_gbps);
	mt_json_known_ns(json, "first_ns", rank->first_ns);
	mt_json_known_ns(json, "last_ns", rank->last_ns);
	mt_json_known_ns(json, "polled_until_ns", rank->polled_until_ns);
	mt_json_known_ns(json, "seen_until_ns", rank->seen_until_ns);
	mt_json_end(json);
}

void mt_blame_print_json(struct mt_out *out, const struct mt_blame_result *result)
{
	struct mt_json json;

	mt_json_document(&json, out, "blame");
	mt_json_string(&json, "verdict", mt_blame_verdict_name(result->verdict));
	mt_json_string(&json, "text", result->headline.text);
	mt_json_u64(&json, "ranks", result->rank_count);
	mt_json_i64(&json, "duration_ns", result->duration_ns);
	mt_json_array(&json, "findings");
	for (uint32_t i = 0; i < result->finding_count; i++)
		mt_blame_finding_json(&json, NULL, result->findings[i]);
	mt_json_end(&json);
	mt_json_u64(&json, "unlisted_findings", result->unlisted_findings);
	mt_json_sentences(&json, "notes", &result->notes);
	mt_json_array(&json, "by_rank");
	for (uint32_t i = 0; i < result->rank_count; i++)
		print_rank(&json, &result->ranks[i]);
	mt_json_end(&json);
	mt_json_end(&json);
}
