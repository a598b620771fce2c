#include "replay/plan/links.h"

#include "analyze/waits/wait.h"

/* What a request takes besides its bytes, and the rate where the trace shows none: 100 Gb/s. */
#define FASTEST_NS 2000
#define ASSUMED_NS_PER_BYTE 0.08
/* Under 0.1 Gb/s, a request's time says little of how soon the next could have followed. */
#define NS_PER_BYTE_MAX 80.0
#define UNEQUAL_RATIO 1.2

static void keep_least(double *least, double value)
{
	if (!*least || value < *least)
		*least = value;
}

bool mt_links_note(struct mt_link_notes *links, const struct mt_request *request, uint32_t bytes)
{
	const int64_t latency_ns = mt_request_latency_ns(request);
	const size_t origin = request->queue->origin->index;
	double ns_per_byte;

	if (latency_ns <= FASTEST_NS || bytes < MT_DATA_BYTES_MIN)
		return true;
	if (!mt_vec_reserve(&links->ns_per_byte, origin + 1))
		return false;
	links->ns_per_byte.count = MT_MAX(links->ns_per_byte.count, origin + 1);
	ns_per_byte = (double)(latency_ns - FASTEST_NS) / bytes;
	keep_least(&links->ns_per_byte.items[origin], ns_per_byte);
	keep_least(&links->least_ns_per_byte, ns_per_byte);
	return true;
}

bool mt_link_is_slow(const struct mt_link_notes *links, size_t origin)
{
	return origin < links->ns_per_byte.count &&
	       links->ns_per_byte.items[origin] > links->least_ns_per_byte * UNEQUAL_RATIO;
}

bool mt_links_are_unequal(const struct mt_link_notes *links)
{
	for (size_t i = 0; i < links->ns_per_byte.count; i++)
		if (mt_link_is_slow(links, i))
			return true;
	return false;
}

int64_t mt_links_fastest_ns(const struct mt_link_notes *links, uint64_t bytes)
{
	const double measured = MT_MIN(links->least_ns_per_byte, NS_PER_BYTE_MAX);

	return FASTEST_NS + (int64_t)((double)bytes * (measured ? measured : ASSUMED_NS_PER_BYTE));
}
