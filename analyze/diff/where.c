#include "analyze/diff/where.h"

#include <math.h>

#include "analyze/diff/latency.h"
#include "analyze/diff/ranks.h"
#include "analyze/diff/reasons.h"
#include "base/units.h"
#include "trace/schema.h"

/* Of the time that a run has gained, a cause must account for this much to be given as one. */
#define CAUSE_SHARE 0.3
/* So many stalls on one rank are no chance, even at uneven intervals. */
#define STALLS_MIN 5

struct judging {
	const struct mt_side *sides[2];
	struct mt_comparison *comparison;
};

static const struct mt_run *first_run(const struct judging *judging, size_t side)
{
	return judging->sides[side]->runs.items[0];
}

static bool is_new(const struct mt_side_finding *finding, const struct mt_side *base)
{
	for (size_t i = 0; i < base->findings.count; i++) {
		const struct mt_side_finding *old = &base->findings.items[i];

		if (old->kind == finding->kind && old->rank == finding->rank &&
		    old->cost_ns > finding->cost_ns / 2)
			return false;
	}
	return true;
}

static bool is_lasting(const struct mt_side_finding *finding)
{
	if (finding->kind == MT_BLAME_STALLS)
		return finding->regular || finding->count >= STALLS_MIN;
	return finding->kind == MT_BLAME_SLOW_LINK || finding->kind == MT_BLAME_LATE;
}

static double added_duration_ns(const struct mt_comparison *comparison)
{
	const struct mt_measure *duration = &comparison->measures[MT_MEASURE_DURATION];

	return duration->next_ns - duration->base_ns;
}

static bool finding_is_cause(const struct mt_comparison *comparison)
{
	return comparison->finding &&
	       (double)comparison->finding->cost_ns >= CAUSE_SHARE * added_duration_ns(comparison);
}

void mt_take_finding(const struct mt_side *base, const struct mt_side *next,
		     struct mt_comparison *comparison)
{
	struct mt_measure *duration = &comparison->measures[MT_MEASURE_DURATION];

	for (size_t i = 0; i < next->findings.count && !comparison->finding; i++)
		if (is_new(&next->findings.items[i], base))
			comparison->finding = &next->findings.items[i];
	/* With more runs, their spread decides. */
	if (base->runs.count + next->runs.count == 2 && finding_is_cause(comparison) &&
	    is_lasting(comparison->finding) &&
	    duration->change_percent > comparison->options.threshold_percent)
		duration->verdict = MT_VERDICT_REGRESSION;
}

void mt_note_finding(struct mt_comparison *comparison)
{
	for (size_t i = 0; i < comparison->reasons.count; i++)
		if (!strcmp(comparison->reasons.items[i].code, "blame"))
			return;
	if (comparison->finding)
		mt_tell(&comparison->notes, "blame", "In NEW: %s", comparison->finding->text.text);
}

static double median_growth_ns(const struct judging *judging, enum mt_interval interval)
{
	const struct mt_spread *base = &first_run(judging, 0)->all.intervals[interval];
	const struct mt_spread *next = &first_run(judging, 1)->all.intervals[interval];

	return base->count && next->count ? next->median_ns - base->median_ns : 0;
}

/*
 * With a deep queue, a slower NIC shows more surely in the time between completions than in
 * latency. A slower program lengthens that time too, but only if the queue empties.
 */
static bool is_lost_after_post(const struct judging *judging, double added_ns)
{
	const struct mt_measure *latency = &judging->comparison->measures[MT_MEASURE_LATENCY];

	return latency->verdict == MT_VERDICT_REGRESSION ||
	       (added_ns > 0 && 2 * latency->next_ns > latency->base_ns &&
		2 * (first_run(judging, 1)->turn_ns - first_run(judging, 0)->turn_ns) > added_ns);
}

/* Whether the NIC's times are too inexact to say on which side of them the added time lies. */
static bool is_split_unknown(const struct judging *judging)
{
	const struct mt_comparison *comparison = judging->comparison;
	const struct mt_measure *to_poll = &comparison->measures[MT_MEASURE_POST_TO_POLL];

	return to_poll->verdict == MT_VERDICT_REGRESSION &&
	       comparison->measures[MT_MEASURE_LATENCY].verdict != MT_VERDICT_REGRESSION &&
	       to_poll->next_ns - to_poll->base_ns <=
		       mt_side_clock_error_ns(judging->sides[0]) +
			       mt_side_clock_error_ns(judging->sides[1]);
}

/* In a job, the median request hides one slow rank, and shifts when ranks wait for each other. */
static bool is_lost_in_nic(const struct judging *judging, double added_ns)
{
	const struct mt_comparison *comparison = judging->comparison;
	const struct mt_rank_pair *slowest = mt_slowest_rank(comparison);

	if (slowest && slowest->growth_ns >= CAUSE_SHARE * added_duration_ns(comparison))
		return true;
	if (comparison->ranks.count > 1 &&
	    !isnan(mt_rank_busy_share(comparison->ranks.items[0].next)) &&
	    comparison->measures[MT_MEASURE_LATENCY].verdict != MT_VERDICT_REGRESSION)
		return finding_is_cause(comparison) &&
		       comparison->finding->kind == MT_BLAME_SLOW_LINK;
	return is_lost_after_post(judging, added_ns);
}

static void tell_nic(struct mt_comparison *comparison)
{
	struct mt_text place = { "" };

	mt_append_culprit(&place, comparison);
	if (comparison->latency != MT_POST_TO_POLL)
		mt_tell(&comparison->reasons, "where_nic",
			"The time went to the NIC, the fabric or the peer%s", place.text);
	else
		mt_tell(&comparison->reasons, "where_unknown",
			"Without NIC timestamps, the NIC's share cannot be told from the wait for the poll. The time went to those two%s",
			place.text);
}

static void tell_posts(struct mt_comparison *comparison)
{
	const struct mt_rank_pair *slowest = mt_slowest_rank(comparison);
	struct mt_text place = { "" };

	if (!slowest) {
		mt_tell(&comparison->reasons, "where_posts",
			"The time went to the gaps between posts: the NIC takes no longer for a request.");
		return;
	}
	mt_append_culprit(&place, comparison);
	mt_tell(&comparison->reasons, "where_posts",
		"Most of the time went to the gaps between posts, and %s to the NIC, the fabric or the peer%s",
		mt_show_ns(slowest->growth_ns).text, place.text);
}

/* What a request has gained. Stalls count only if a finding says whose they are. */
static double added_per_request_ns(const struct judging *judging)
{
	const struct mt_comparison *comparison = judging->comparison;
	const struct mt_measure *longer = &comparison->measures[MT_MEASURE_PACE];

	if (longer->verdict != MT_VERDICT_REGRESSION && finding_is_cause(comparison))
		longer = &comparison->measures[MT_MEASURE_DURATION];
	if (longer->verdict != MT_VERDICT_REGRESSION)
		return 0;
	return (longer->next_ns - longer->base_ns) /
	       (double)first_run(judging, 0)->progress.requests;
}

/* The ranks that wait for a late one poll later too, which is then no cause. */
static bool is_own_time(const struct mt_comparison *comparison)
{
	return finding_is_cause(comparison) && (comparison->finding->kind == MT_BLAME_LATE ||
						comparison->finding->kind == MT_BLAME_STALLS);
}

static void tell_stage(const struct judging *judging)
{
	struct mt_comparison *comparison = judging->comparison;
	const double added_ns = added_per_request_ns(judging);
	const double poll_ns = median_growth_ns(judging, MT_NIC_TO_POLL);
	/* The requests of a job's ranks overlap, so each gains far less than one rank's does. */
	const double ranks = (double)MT_MAX(comparison->ranks.count, 1U);
	const bool polled_later =
		comparison->measures[MT_MEASURE_POST_TO_POLL].verdict == MT_VERDICT_REGRESSION;

	if (!comparison->measures[MT_MEASURE_LATENCY].known)
		return;
	if (is_split_unknown(judging))
		mt_tell(&comparison->reasons, "where_unknown",
			"The NIC's times are not exact enough to tell its share from the wait for the poll.");
	else if (is_lost_in_nic(judging, added_ns * ranks))
		tell_nic(comparison);
	else if ((polled_later || (added_ns && !is_own_time(comparison))) &&
		 poll_ns > added_ns * ranks / 2)
		mt_tell(&comparison->reasons, "where_poll",
			"The time went to the program: completions wait %s longer to be polled.",
			mt_show_ns(poll_ns).text);
	else if (added_ns)
		tell_posts(comparison);
}

/* What the inputs themselves offer as a cause. */
static void tell_causes(struct mt_comparison *comparison)
{
	const struct mt_row_pair *totals = &comparison->totals;
	const double base_gbps = mt_row_gbps(totals->base), next_gbps = mt_row_gbps(totals->next);

	if (comparison->base_runs + comparison->next_runs == 2 &&
	    next_gbps * (1 + comparison->options.threshold_percent / 100) < base_gbps)
		mt_tell(&comparison->reasons, "bandwidth", "Bandwidth fell from %.4g to %.4g Gb/s.",
			base_gbps, next_gbps);
	for (uint32_t i = MT_WIRE_NAK; i <= MT_WIRE_PFC; i++) {
		const uint64_t base = comparison->base->wire_events[i].count;
		const uint64_t next = comparison->next->wire_events[i].count;

		if (next > base)
			mt_tell(&comparison->reasons, "wire_events",
				"On the wire, %s events rose from %s to %s.", mt_wire_event_name(i),
				mt_show_count(base).text, mt_show_count(next).text);
	}
}

void mt_tell_where(const struct mt_side *base, const struct mt_side *next,
		   struct mt_comparison *comparison)
{
	const struct judging judging = { { base, next }, comparison };
	bool measured = false;

	for (size_t i = 0; i < MT_MEASURE_COUNT; i++)
		measured |= comparison->measures[i].verdict == MT_VERDICT_REGRESSION;
	if (measured)
		tell_stage(&judging);
	if (finding_is_cause(comparison))
		mt_tell(&comparison->reasons, "blame", "%s", comparison->finding->text.text);
	tell_causes(comparison);
}
