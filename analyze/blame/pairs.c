/* The rate between each two ranks, for the report's map. */
#include <math.h>

#include "analyze/blame/job.h"
#include "analyze/stats/ranks.h"

static int by_place(const struct mt_origin *a, const struct mt_origin *b)
{
	return mt_same_place(a, b) && a->rank == b->rank ? 0 : mt_order_origins(a, b);
}

static int by_ends(const void *a, const void *b)
{
	const struct mt_blame_pair *left = a, *right = b;
	const int order = by_place(left->from, right->from);

	return order ? order : by_place(left->to, right->to);
}

static void sum_pairs(struct mt_blame_result *result)
{
	struct mt_blame_pair *pairs = result->pairs.items;
	size_t count = 0;

	qsort(pairs, result->pairs.count, sizeof(*pairs), by_ends);
	for (size_t i = 0; i < result->pairs.count; i++) {
		if (!count || by_ends(&pairs[count - 1], &pairs[i])) {
			pairs[count++] = pairs[i];
			continue;
		}
		pairs[count - 1].bytes += pairs[i].bytes;
		pairs[count - 1].busy_ns += pairs[i].busy_ns;
	}
	result->pairs.count = count;
}

bool mt_list_pairs(struct mt_job *job)
{
	const struct mt_rates *rates = &job->figures->rates;

	for (size_t i = 0; i < rates->all.count; i++) {
		const struct mt_rate *rate = rates->all.items[i];
		const struct mt_queue *peer =
			mt_connection_peer(rate->connection, MT_PEER_INFERRED);
		struct mt_blame_pair *pair;

		if (!peer || !rate->band || !rate->runs)
			continue;
		pair = mt_vec_push(&job->result->pairs);
		if (!pair)
			return false;
		*pair = (struct mt_blame_pair){ rate->connection->queue->origin, peer->origin,
						rate->measured_bytes,
						rate->measured_bytes * 8 / mt_rate_gbps(rate) };
	}
	if (job->result->pairs.count)
		sum_pairs(job->result);
	return true;
}

double mt_blame_pair_gbps(const struct mt_blame_result *result, const struct mt_origin *from,
			  const struct mt_origin *to)
{
	const struct mt_blame_pair key = { .from = from, .to = to }, *pair = NULL;

	if (result->pairs.count)
		pair = bsearch(&key, result->pairs.items, result->pairs.count, sizeof(key),
			       by_ends);
	return pair && pair->busy_ns > 0 && isfinite(pair->busy_ns) ?
		       pair->bytes * 8 / pair->busy_ns :
		       NAN;
}
