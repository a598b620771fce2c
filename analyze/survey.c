#include "analyze/survey.h"

#include "analyze/replay_mark.h"

int mt_survey_entry(struct mt_survey *survey, const struct mt_entry *entry, struct mt_error *err)
{
	struct mt_mark mark;

	survey->last_record_ns = MT_MAX(survey->last_record_ns, entry->at_ns);
	if (mt_kind_is_entry(entry->record->kind))
		survey->last_entry_ns = MT_MAX(survey->last_entry_ns, entry->at_ns);
	if (!mt_mark_take(&mark, entry))
		return 0;
	return mt_timeline_mark(&survey->marks[mark.kind], mark.at_ns, err);
}

static void rank(struct mt_slowest *slowest, const struct mt_request *request)
{
	const int64_t latency_ns = mt_request_latency_ns(request);
	uint32_t at = slowest->count;

	while (at && slowest->items[at - 1].latency_ns < latency_ns)
		at--;
	if (at == MT_SLOWEST_MAX)
		return;
	slowest->count += slowest->count < MT_SLOWEST_MAX;
	memmove(&slowest->items[at + 1], &slowest->items[at],
		(slowest->count - at - 1) * sizeof(slowest->items[0]));
	mt_brief_take(&slowest->items[at], request);
}

int mt_survey_retired(struct mt_survey *survey, const struct mt_request *request,
		      struct mt_error *err)
{
	const enum mt_direction direction = mt_request_direction(request);
	/* A good run may end in unsignaled sends, and its teardown is no stall. */
	const int64_t now_ns = request->work.traits & MT_WQE_SIGNALED ? survey->last_record_ns :
									survey->last_entry_ns;

	if (survey->as_original && mt_replay_marks(request->posting) & MT_MARK_STAND_IN)
		return 0;
	if (mt_request_has_latency(request) && request->status != MT_STATUS_FLUSH)
		rank(&survey->slowest[direction], request);
	survey->traffic[direction].keep_latencies = true;
	return mt_timeline_add(&survey->traffic[direction], request, now_ns, err);
}

void mt_survey_finish(struct mt_survey *survey)
{
	for (size_t i = 0; i < MT_DIRECTION_COUNT; i++)
		mt_timeline_finish(&survey->traffic[i]);
}

void mt_survey_free(struct mt_survey *survey)
{
	for (size_t i = 0; i < MT_DIRECTION_COUNT; i++)
		mt_timeline_free(&survey->traffic[i]);
	for (size_t i = 0; i < MT_MARK_KINDS; i++)
		mt_timeline_free(&survey->marks[i]);
}
