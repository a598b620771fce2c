#include "capture/log/backlog.h"

#include <stdlib.h>

static bool grow(struct mt_log_backlog *backlog)
{
	const size_t capacity = MT_MAX(backlog->capacity * 2, 4);
	/* NOLINTNEXTLINE(bugprone-sizeof-expression): the items are pointers */
	struct mt_candidate **ring = calloc(capacity, sizeof(*ring));

	if (!ring)
		return false;
	for (size_t i = 0; i < backlog->count; i++)
		ring[i] = mt_backlog_at(backlog, i);
	free(backlog->ring);
	backlog->ring = ring;
	backlog->capacity = capacity;
	backlog->first = 0;
	return true;
}

static struct mt_candidate **slot(const struct mt_log_backlog *backlog, size_t nth)
{
	return &backlog->ring[(backlog->first + nth) & (backlog->capacity - 1)];
}

struct mt_candidate *mt_backlog_push(struct mt_log_backlog *backlog, uint64_t line)
{
	struct mt_candidate **place, *candidate;

	if (backlog->count == backlog->capacity && !grow(backlog))
		return NULL;
	place = slot(backlog, backlog->count);
	candidate = *place ? *place : malloc(sizeof(*candidate));
	if (!candidate)
		return NULL;
	*place = candidate;
	backlog->count++;
	candidate->record = (struct mt_record){
		.data = candidate->bytes,
		.line = line,
		.number = MT_NO_NUMBER,
	};
	candidate->state = MT_CANDIDATE_OPEN;
	candidate->marks = 0;
	candidate->writer_key = 0;
	candidate->last_line = line;
	candidate->damage.cause = MT_LOSS_TEXT;
	candidate->damage.headed = true;
	return candidate;
}

void mt_backlog_pop(struct mt_log_backlog *backlog)
{
	backlog->count--;
	/* Starting over keeps a quiet log on one candidate, which stays in the cache. */
	backlog->first = backlog->count ? (backlog->first + 1) & (backlog->capacity - 1) : 0;
}

bool mt_backlog_overtake(struct mt_log_backlog *backlog)
{
	struct mt_candidate *ready;
	size_t nth = 0;

	while (nth < backlog->count && mt_backlog_at(backlog, nth)->state == MT_CANDIDATE_OPEN)
		nth++;
	if (nth == backlog->count)
		return false;
	ready = mt_backlog_at(backlog, nth);
	for (; nth; nth--)
		*slot(backlog, nth) = *slot(backlog, nth - 1);
	*slot(backlog, 0) = ready;
	return true;
}

void mt_backlog_damage(struct mt_log_backlog *backlog, struct mt_candidate *candidate,
		       const char *reason)
{
	candidate->state = MT_CANDIDATE_DAMAGED;
	candidate->damage.reason = reason;
	backlog->damaged = true;
}

bool mt_backlog_related(const struct mt_log_backlog *backlog, size_t nth)
{
	const struct mt_candidate *other = mt_backlog_at(backlog, nth);

	return other->state == MT_CANDIDATE_WHOLE && other->marks & MT_CANDIDATE_DEBUG &&
	       other->writer_key == mt_backlog_at(backlog, 0)->writer_key;
}

void mt_backlog_free(struct mt_log_backlog *backlog)
{
	for (size_t i = 0; i < backlog->capacity; i++)
		free(backlog->ring[i]);
	free(backlog->ring);
}
