#include "replay/plan/need.h"

#include <math.h>

#define ROUNDING 1e-6

static bool is_below_line(struct mt_need_point a, struct mt_need_point b, struct mt_need_point c)
{
	return (__uint128_t)(b.received - a.received) * (c.send - a.send) <
	       (__uint128_t)(c.received - a.received) * (b.send - a.send);
}

void mt_need_note(struct mt_need *need, uint64_t sends, uint64_t received)
{
	const struct mt_need_point point = { sends - 1, received };
	struct mt_need_point *const points = need->points;

	if (!sends || (need->count && points[need->count - 1].send == point.send))
		return;
	while (need->count >= 2 &&
	       !is_below_line(points[need->count - 2], points[need->count - 1], point))
		need->count--;
	if (need->count == MT_NEED_POINTS)
		need->is_irregular = true;
	else
		points[need->count++] = point;
}

void mt_need_settle(struct mt_need *need, uint64_t sends, uint64_t received)
{
	mt_need_note(need, sends, received);
	need->is_irregular |= !need->count;
	need->per_send = sends ? (double)received / (double)sends : 0;
	need->least_lead = INFINITY;
	for (uint32_t i = 0; i < need->count; i++)
		need->least_lead = fmin(need->least_lead,
					(double)need->points[i].received -
						(double)need->points[i].send * need->per_send);
}

uint64_t mt_need_before(const struct mt_need *need, uint64_t send)
{
	if (need->is_irregular)
		return UINT64_MAX;
	return (uint64_t)fmax(ceil((double)send * need->per_send + need->least_lead - ROUNDING), 0);
}
