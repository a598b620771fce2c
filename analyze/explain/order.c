/* Which error came first, as far as the clocks can tell; and otherwise, which can cause which. */
#include <infiniband/verbs.h>

#include "analyze/explain/advice.h"
#include "analyze/explain/internal.h"

struct order {
	const struct mt_diagnosis *diagnosis;
	const struct mt_analysis *skew;
};

static enum mt_depth depth_of(const struct mt_failure *failure)
{
	return mt_advice_for(&failure->first.error)->depth;
}

static bool on_other_hosts(const struct mt_origin *a, const struct mt_origin *b)
{
	/* A capture's flows have addresses for hosts, and one clock. */
	if (a->method == MT_BY_PCAP && b->method == MT_BY_PCAP)
		return false;
	if (a->host[0] && b->host[0])
		return strcmp(a->host, b->host) != 0;
	/* Logs that name no host are as a rule one for each. */
	return a->file && b->file && a->file != b->file;
}

static bool is_at_peer_of(const struct order *order, const struct mt_failure *a,
			  const struct mt_failure *b)
{
	return mt_failure_of(order->diagnosis, mt_recorded_peer(b->first.connection)) == a;
}

static bool surely_earlier(const struct order *order, const struct mt_error_report *a,
			   const struct mt_error_report *b)
{
	const int64_t later_by_ns = mt_elapsed_ns(a->host_ns, b->host_ns);
	struct mt_offset offset;

	if (later_by_ns == MT_NO_TIME)
		return false;
	if (on_other_hosts(a->origin, b->origin))
		return mt_skew_offset(order->skew, a->origin, b->origin, &offset) &&
		       later_by_ns > offset.high_ns;
	/* A log that names no host may have been pasted together from several. */
	return later_by_ns > 0 && a->origin->host[0] && mt_same_clock(a->origin, b->origin);
}

/* a is the one that the input has first. */
static bool stays_first(const struct order *order, const struct mt_failure *a,
			const struct mt_failure *b)
{
	const struct mt_origin *here = a->first.origin, *there = b->first.origin;

	/* At two ends of one connection, the times say only who polled first. */
	if (depth_of(a) != depth_of(b) &&
	    (is_at_peer_of(order, a, b) || is_at_peer_of(order, b, a)))
		return depth_of(a) < depth_of(b);
	if (surely_earlier(order, &a->first, &b->first))
		return true;
	if (surely_earlier(order, &b->first, &a->first))
		return false;
	if (here->process == there->process ||
	    (mt_same_clock(here, there) && here->rank == there->rank && here->pid == there->pid))
		return true;
	return depth_of(a) <= depth_of(b);
}

static void sort_failures(const struct order *order, struct mt_diagnosis_result *result)
{
	uint32_t ahead[MT_FAILURES_MAX] = { 0 }; /* how many others go before each */

	/* The relation is not transitive, so it is no use to qsort(). */
	for (uint32_t i = 0; i < result->failure_count; i++)
		for (uint32_t j = i + 1; j < result->failure_count; j++)
			ahead[stays_first(order, result->failures[i], result->failures[j]) ? j :
											     i]++;
	for (uint32_t i = 1; i < result->failure_count; i++) {
		struct mt_failure *moved = result->failures[i];
		const uint32_t rank = ahead[i];
		uint32_t at = i;

		for (; at && ahead[at - 1] > rank; at--) {
			ahead[at] = ahead[at - 1];
			result->failures[at] = result->failures[at - 1];
		}
		ahead[at] = rank;
		result->failures[at] = moved;
	}
}

/* Without records of the connections, only the kinds of error can suggest it. */
static bool follows(const struct order *order, const struct mt_failure *first,
		    const struct mt_failure *later)
{
	const struct mt_queue *queue = later->first.queue;

	if (depth_of(later) <= depth_of(first))
		return false;
	if (queue && queue->attr)
		return is_at_peer_of(order, first, later);
	if (!on_other_hosts(first->first.origin, later->first.origin))
		return false;
	return depth_of(later) == MT_PEER_SILENT ||
	       (first->first.error.flags & MT_LINE_RESPONDER &&
		later->first.error.status != IBV_WC_RNR_RETRY_EXC_ERR);
}

/* How the first error stands to those of other hosts. */
struct standing {
	bool several_hosts, all_bounded, first_by_time, first_by_kind;
	int64_t bound_ns;
};

static void weigh(const struct order *order, const struct mt_error_report *first,
		  const struct mt_error_report *other, struct standing *standing)
{
	struct mt_offset offset;

	if (!on_other_hosts(first->origin, other->origin))
		return;
	standing->several_hosts = true;
	if (mt_skew_offset(order->skew, first->origin, other->origin, &offset))
		standing->bound_ns =
			MT_MAX(standing->bound_ns, MT_MAX(offset.high_ns, -offset.low_ns));
	else
		standing->all_bounded = false;
	standing->first_by_time &= surely_earlier(order, first, other);
	standing->first_by_kind |=
		mt_advice_for(&first->error)->depth < mt_advice_for(&other->error)->depth;
}

const char *mt_order_failures(struct mt_diagnosis *diagnosis)
{
	struct mt_diagnosis_result *result = &diagnosis->result;
	const struct order order = { diagnosis, mt_skew_of(diagnosis) };
	struct standing standing = { .all_bounded = true, .first_by_time = true };
	const struct mt_failure *first_read = result->failures[0];

	sort_failures(&order, result);
	for (uint32_t i = 0; i < result->failure_count; i++) {
		struct mt_failure *failure = result->failures[i];

		failure->follows = follows(&order, result->failures[0], failure);
		weigh(&order, &result->failures[0]->first, &failure->first, &standing);
		for (uint32_t j = 0; j < failure->alike_count; j++)
			weigh(&order, &result->failures[0]->first, &failure->alike[j], &standing);
	}
	result->several_hosts = standing.several_hosts;
	if (!standing.several_hosts)
		return result->failures[0] == first_read ? "First error" : "Likely origin";
	if (standing.all_bounded)
		result->clock_bound_ns = standing.bound_ns;
	else
		mt_text_list_add(
			&result->facts,
			"The errors are from several hosts or logs, whose clocks are not known to "
			"agree, so they are not ordered by time.");
	if (standing.first_by_time)
		return "First error";
	if (standing.all_bounded)
		mt_text_list_add(&result->facts,
				 "The clocks do not show that the error given first came first.");
	if (!standing.first_by_kind)
		return "First error listed";
	mt_text_list_add(&result->causes,
			 "It is put first because an error of this kind can cause those on "
			 "the other hosts, and they cannot cause it.");
	return "Likely origin";
}
