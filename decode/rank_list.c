#include "decode/rank_list.h"

#define RANGES_LISTED_MAX 24
#define NAMES_LISTED_MAX 3

static int by_rank(const void *a, const void *b)
{
	const struct mt_origin *left = *(const struct mt_origin *const *)a;
	const struct mt_origin *right = *(const struct mt_origin *const *)b;

	if (left->rank != right->rank)
		return (uint32_t)left->rank < (uint32_t)right->rank ? -1 : 1;
	return (left->pid > right->pid) - (left->pid < right->pid);
}

static int by_host(const void *a, const void *b)
{
	return strverscmp((*(const struct mt_origin *const *)a)->host,
			  (*(const struct mt_origin *const *)b)->host);
}

static void append_ranks(struct mt_text *text, const struct mt_origin **origins, size_t count)
{
	size_t ranges = 0, at = 0;

	mt_text_append(text, origins[0]->rank == origins[count - 1]->rank ? "rank " : "ranks ");
	for (; at < count && ranges < RANGES_LISTED_MAX; ranges++) {
		const int32_t first = origins[at]->rank;
		int32_t last = first;

		while (at < count && (uint32_t)origins[at]->rank - (uint32_t)last <= 1)
			last = origins[at++]->rank;
		mt_text_append(text, "%s%d", ranges ? "," : "", first);
		if (last != first)
			mt_text_append(text, "-%d", last);
	}
	if (at < count)
		mt_text_append(text, " and %zu more", count - at);
}

static void append_unranked(struct mt_text *text, const struct mt_origin **origins, size_t count)
{
	if (!origins[0]->pid) {
		mt_text_append(text, count == 1 ? "a log or capture" : "logs or captures");
		return;
	}
	mt_text_append(text, count == 1 ? "process" : "processes");
	for (size_t i = 0; i < MT_MIN(count, NAMES_LISTED_MAX); i++)
		mt_text_append(text, "%s %u", i ? "," : "", origins[i]->pid);
	if (count > NAMES_LISTED_MAX)
		mt_text_append(text, " and %zu more", count - NAMES_LISTED_MAX);
}

static void append_hosts(struct mt_text *text, const struct mt_origin **origins, size_t count)
{
	size_t hosts = 0;

	qsort(origins, count, sizeof(void *), by_host);
	for (size_t i = 0; i < count; i++) {
		if (!origins[i]->host[0] || (i && !by_host(&origins[i - 1], &origins[i])))
			continue;
		if (hosts++ < NAMES_LISTED_MAX)
			mt_text_append(text, "%s%s", hosts == 1 ? " (on " : ", ", origins[i]->host);
	}
	if (hosts > NAMES_LISTED_MAX)
		mt_text_append(text, " and %zu more", hosts - NAMES_LISTED_MAX);
	if (hosts)
		mt_text_append(text, ")");
}

void mt_append_rank_list(struct mt_text *text, const struct mt_origin **origins, size_t count)
{
	size_t ranked = 0;

	qsort(origins, count, sizeof(void *), by_rank);
	while (ranked < count && origins[ranked]->rank >= 0)
		ranked++;
	if (ranked)
		append_ranks(text, origins, ranked);
	if (ranked && ranked < count)
		mt_text_append(text, " and ");
	if (ranked < count)
		append_unranked(text, origins + ranked, count - ranked);
	append_hosts(text, origins, count);
}
