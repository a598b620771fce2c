#include "replay/run/result.h"

void mt_grade_end(struct mt_grade *grade, enum mt_finish finish, const struct mt_error *why)
{
	if (grade->finish != MT_FINISHED)
		return;
	grade->finish = finish;
	if (why)
		grade->why = *why;
}

int mt_grade_merge(struct mt_grade *into, const struct mt_grade *from, struct mt_error *err)
{
	struct mt_replay_counters *sum = &into->counters;
	const struct mt_replay_counters *part = &from->counters;

	sum->requests += part->requests;
	sum->bytes += part->bytes;
	sum->completed += part->completed;
	sum->received += part->received;
	sum->verified_bytes += part->verified_bytes;
	sum->signals_added += part->signals_added;
	sum->drains_added += part->drains_added;
	sum->inlines_dropped += part->inlines_dropped;
	sum->batches_split += part->batches_split;
	sum->waits_given_up += part->waits_given_up;
	sum->threads += part->threads;
	for (size_t i = 0; i < MT_SHORTFALL_COUNT; i++)
		sum->shortfalls[i] += part->shortfalls[i];
	sum->last_post_ns = MT_MAX(sum->last_post_ns, part->last_post_ns);
	sum->duration_ns = MT_MAX(sum->duration_ns, part->duration_ns);
	mt_grade_end(into, from->finish, &from->why);
	if (!mt_hist_merge(&into->lateness_ns, &from->lateness_ns) ||
	    !mt_hist_merge(&into->latency_ns, &from->latency_ns))
		return mt_fail_memory(err);
	return 0;
}

void mt_grade_free(struct mt_grade *grade)
{
	mt_hist_free(&grade->lateness_ns);
	mt_hist_free(&grade->latency_ns);
	*grade = (struct mt_grade){ 0 };
}
