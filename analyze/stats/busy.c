#include "analyze/stats/busy.h"

static int64_t busy_ns(const struct mt_busy_span *span)
{
	return span->to_ns - span->from_ns - span->idle_ns;
}

/* Joins the older half of the spans in pairs. */
static void make_room(struct mt_busy *busy)
{
	struct mt_busy_span *const spans = busy->spans;
	const size_t pairs = MT_SERVICE_SPANS / 4;

	for (size_t i = 0; i < pairs; i++) {
		const struct mt_busy_span first = spans[2 * i], second = spans[2 * i + 1];

		spans[i] = (struct mt_busy_span){ first.from_ns, second.to_ns,
						  first.idle_ns + (second.from_ns - first.to_ns) +
							  second.idle_ns };
	}
	memmove(spans + pairs, spans + 2 * pairs, (MT_SERVICE_SPANS - 2 * pairs) * sizeof(*spans));
	busy->count -= (uint32_t)pairs;
}

/* A span's idle time is taken to be spread evenly over it. */
static int64_t idle_outside(const struct mt_busy_span *span, int64_t from_ns, int64_t to_ns)
{
	const int64_t shared_ns = MT_MIN(span->to_ns, to_ns) - MT_MAX(span->from_ns, from_ns);

	if (!span->idle_ns)
		return 0;
	return (int64_t)((double)span->idle_ns *
			 (1 - (double)shared_ns / (double)(span->to_ns - span->from_ns)));
}

/* Runs retire as they are polled, so one may begin before any number of those already here. */
int64_t mt_busy_add_span(struct mt_busy *busy, int64_t from_ns, int64_t to_ns)
{
	struct mt_busy_span *const spans = busy->spans;
	struct mt_busy_span joined = { from_ns, to_ns, 0 };
	int64_t before_ns = 0;
	uint32_t first, end;

	if (busy->count == MT_SERVICE_SPANS)
		make_room(busy);
	/* Most often it lengthens the last span, or follows it. */
	if (busy->count && from_ns >= spans[busy->count - 1].to_ns && to_ns > from_ns) {
		struct mt_busy_span *last = &spans[busy->count - 1];

		if (from_ns == last->to_ns)
			last->to_ns = to_ns;
		else
			spans[busy->count++] = joined;
		return to_ns - from_ns;
	}
	for (end = busy->count; end && spans[end - 1].from_ns > to_ns;)
		end--;
	for (first = end; first && spans[first - 1].to_ns >= from_ns; first--) {
		const struct mt_busy_span *span = &spans[first - 1];

		before_ns += busy_ns(span);
		joined.from_ns = MT_MIN(joined.from_ns, span->from_ns);
		joined.to_ns = MT_MAX(joined.to_ns, span->to_ns);
		joined.idle_ns += idle_outside(span, from_ns, to_ns);
	}
	if (end < busy->count)
		memmove(spans + first + 1, spans + end, (busy->count - end) * sizeof(*spans));
	spans[first] = joined;
	busy->count = busy->count + 1 - (end - first);
	return MT_MAX(busy_ns(&joined) - before_ns, 0);
}

int64_t mt_busy_add_run(struct mt_busy *busy, int64_t start_ns, int64_t service_ns)
{
	return mt_busy_add_span(busy, mt_time_clamp(start_ns),
				mt_time_clamp(start_ns + service_ns));
}

int64_t mt_busy_add(struct mt_busy *busy, const struct mt_request *request)
{
	const struct mt_covered_run *run = request->covered;

	if (request->outcome != MT_COMPLETED || mt_request_service_ns(request) == MT_NO_TIME)
		return 0;
	return mt_busy_add_run(busy, run->start_ns, run->service_ns);
}
