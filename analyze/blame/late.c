/*
 * late and stalls: a rank whose own time exceeds that of its like, while others wait for it. Ranks
 * are alike if they send data to as many peers, and get it from as many.
 */
#include <math.h>

#include "analyze/blame/job.h"
#include "base/units.h"

/* Shares of the job's time. */
#define LATE_SHARE_MIN 0.06
#define STALLS_SHARE_MIN 0.04
#define ONE_STALL_SHARE_MIN 0.1
#define COMPUTATION_SHARE_MIN 0.05
#define STEPS_MIN 5
#define STALLS_MIN 3
/* Shorter ones are what any operating system does to a thread. */
#define STALL_NS_MIN (2 * MT_NS_PER_MS)
/* Fewer than STALLS_MIN must be this long. */
#define ONE_STALL_NS_MIN (250 * MT_NS_PER_MS)
/* A rank is compared with the like that has this share of the others above it. */
#define REFERENCE_DIVISOR 5

struct entrant {
	const struct mt_member_rank *rank;
	uint64_t role;
	double own_share; /* of the time that its trace accounts for */
};

/* One rank against another. */
struct comparison {
	const struct mt_member_rank *rank, *reference;
	const struct mt_member_rank *busiest; /* of all the other ranks, whatever their roles */
	bool alike;
	double weight; /* that scales the reference's trace to this one's length */
	struct mt_length_excess excess;
	double cost_ns;
};

static double accounted_ns(const struct mt_member_rank *rank)
{
	return (double)rank->figures->time.own_ns + (double)rank->figures->time.waited_ns;
}

static int by_own_time(const void *a, const void *b)
{
	const struct entrant *left = a, *right = b;

	if (left->own_share != right->own_share)
		return left->own_share > right->own_share ? -1 : 1;
	return (left->rank > right->rank) - (left->rank < right->rank);
}

static int by_role(const void *a, const void *b)
{
	const struct entrant *left = a, *right = b;

	return left->role != right->role ? (left->role < right->role ? -1 : 1) : by_own_time(a, b);
}

/* How many steps the job made, by the computation that another rank does in each; or 0. */
static double count_steps(const struct comparison *comparison, double *length_ns)
{
	const struct mt_member_rank *busiest = comparison->busiest;
	const struct mt_lengths *lengths = &busiest->figures->own_times;
	struct mt_length_sum usual;

	*length_ns = mt_lengths_typical(lengths);
	usual = mt_lengths_between(lengths, *length_ns / 1.6, *length_ns * 1.6);
	if (usual.count < STEPS_MIN || usual.sum_ns < accounted_ns(busiest) * COMPUTATION_SHARE_MIN ||
	    usual.sum_ns < (double)busiest->figures->time.own_ns / 2 ||
	    *length_ns * 16 < comparison->excess.typical_ns)
		return 0;
	return (double)usual.count * accounted_ns(comparison->rank) / accounted_ns(busiest);
}

/*
 * With no computation to count steps by, a step is taken to be a message or two to each peer. Data
 * that is passed on one way takes up to two laps of the ranks.
 */
static double guess_steps(const struct mt_job *job, const struct mt_member_rank *rank)
{
	const struct mt_edge *main = NULL;

	for (uint32_t i = 0; i < rank->edge_count; i++)
		if (!main || rank->edges[i].traffic.bulk_bytes > main->traffic.bulk_bytes)
			main = &rank->edges[i];
	if (!main)
		return 0;
	for (uint32_t i = 0; i < job->ranks[main->to].edge_count; i++) {
		const struct mt_edge *back = &job->ranks[main->to].edges[i];

		if (back->to == main->from && back->traffic.bulk_bytes >= main->traffic.bulk_bytes / 2)
			return (double)main->traffic.messages / 2;
	}
	return (double)main->traffic.messages / (4.0 * job->rank_count);
}

/* Whether the traces could make a victim look like this. If so, says what would settle it. */
static bool is_in_doubt(struct mt_job *job, const struct comparison *comparison)
{
	const struct mt_member_rank *rank = comparison->rank;
	const struct mt_rank_figures *figures = rank->figures;
	const bool untraced = rank->untraced_peers && (job->has_silent_writes || job->rank_count < 3);
	const bool lossy =
		(double)(rank->peer_hole_ns - figures->activity.hole_ns) > comparison->cost_ns;
	struct mt_text *note;

	if (!untraced && !lossy && (double)figures->time.may_be_wait_ns < comparison->excess.sum_ns / 2)
		return false;
	job->doubtful = true;
	note = mt_text_list_next(&job->result->notes);
	mt_text_append(note,
		       "%s is silent for %s more than its like, but may be waiting for a peer's write "
		       "into its memory: ",
		       mt_rank_title(figures->origin).text, mt_show_ns(comparison->cost_ns).text);
	if (untraced) {
		mt_append_missing(job, note);
		mt_text_append(note, " would settle it.");
	} else if (lossy) {
		mt_text_append(note, "entries are missing from that peer's trace.");
	} else {
		mt_text_append(note, "the times of those writes are not known on its clock.");
	}
	return true;
}

static void say_evidence(const struct comparison *comparison, struct mt_blame_finding *finding)
{
	const struct mt_time_account *time = &comparison->rank->figures->time;
	const struct mt_rank_figures *reference = comparison->reference->figures;

	mt_text_list_add(&finding->details,
			 "It spent %s in its own code and %s waiting; %s spent %s and %s.",
			 mt_show_ns((double)time->own_ns).text,
			 mt_show_ns((double)time->waited_ns).text,
			 mt_rank_name(reference->origin).text,
			 mt_show_ns((double)reference->time.own_ns).text,
			 mt_show_ns((double)reference->time.waited_ns).text);
	if ((double)time->unanswered_ns > comparison->cost_ns / 4)
		mt_text_list_add(&finding->details,
				 "For %s of its own time, a completion or a peer's write was there for it.",
				 mt_show_ns((double)time->unanswered_ns).text);
	if (!comparison->alike)
		mt_text_list_add(&finding->details,
				 "No other rank has as many peers as it has, so this may be the work of "
				 "its role.");
}

static void report_late(struct mt_job *job, const struct comparison *comparison, double steps)
{
	const struct mt_origin *origin = comparison->rank->figures->origin;
	struct mt_blame_finding *finding = mt_job_add(job, MT_BLAME_LATE, origin, comparison->cost_ns);

	finding->count = (uint64_t)(steps + 0.5);
	mt_text_append(&finding->text,
		       "%s is late: it keeps the others waiting for about %s in its own code, step "
		       "after step (about %s times).",
		       mt_rank_title(origin).text, mt_show_ns(comparison->cost_ns / steps).text,
		       mt_show_count(finding->count).text);
	mt_append_cost(job, finding);
	say_evidence(comparison, finding);
}

static void report_stalls(struct mt_job *job, const struct comparison *comparison,
			  struct mt_length_sum stalls, double least_ns)
{
	const struct mt_rank_figures *figures = comparison->rank->figures;
	struct mt_blame_finding *finding =
		mt_job_add(job, MT_BLAME_STALLS, figures->origin, comparison->cost_ns);
	struct mt_text *text = &finding->text;

	finding->count = stalls.count;
	finding->first_ns = stalls.first_ns;
	finding->last_ns = stalls.last_ns;
	finding->period_ns = mt_lengths_period(&figures->own_times, least_ns);
	mt_text_append(text, "%s stalls in its own code ", mt_rank_title(figures->origin).text);
	if (stalls.count == 1) {
		mt_text_append(text, "once, for %s", mt_show_ns(stalls.sum_ns).text);
	} else {
		mt_text_append(text, "%s times, for about %s each, ", mt_show_count(stalls.count).text,
			       mt_show_ns(stalls.sum_ns / (double)stalls.count).text);
		if (finding->period_ns)
			mt_text_append(text, "regularly every %s: first",
				       mt_show_ns((double)finding->period_ns).text);
		else
			mt_text_append(text, "at no regular interval: first");
		mt_append_time(text, stalls.first_ns);
		mt_text_append(text, " and last");
	}
	mt_append_time(text, stalls.last_ns);
	mt_text_append(text, ".");
	mt_append_cost(job, finding);
	say_evidence(comparison, finding);
}

static void consider_stalls(struct mt_job *job, struct comparison *comparison, double usual_ns)
{
	const struct mt_length_excess *excess = &comparison->excess;
	const double least_ns =
		MT_MAX(excess->length_ns - excess->typical_ns * 0.4, usual_ns * 1.4);
	const double span_ns = accounted_ns(comparison->rank);
	const struct mt_length_sum stalls =
		mt_lengths_between(&comparison->rank->figures->own_times, least_ns, INFINITY);
	const struct mt_length_sum theirs = mt_lengths_between(
		&comparison->busiest->figures->own_times, least_ns * 0.75, INFINITY);
	const bool few = stalls.count < STALLS_MIN;

	comparison->cost_ns = MT_MIN(comparison->cost_ns, stalls.sum_ns - theirs.sum_ns);
	if (stalls.sum_ns < theirs.sum_ns * 2 ||
	    excess->typical_ns < (double)(few ? ONE_STALL_NS_MIN : STALL_NS_MIN) ||
	    comparison->cost_ns < span_ns * (few ? ONE_STALL_SHARE_MIN : STALLS_SHARE_MIN) ||
	    is_in_doubt(job, comparison))
		return;
	report_stalls(job, comparison, stalls, least_ns);
}

static void consider_late(struct mt_job *job, const struct comparison *comparison, double times)
{
	const struct mt_time_account *time = &comparison->rank->figures->time;
	const double busiest_ns = (double)comparison->busiest->figures->time.own_ns *
				  accounted_ns(comparison->rank) / accounted_ns(comparison->busiest);
	const bool kept_waiting = (double)time->unanswered_ns >= comparison->cost_ns / 2;

	if (times < STEPS_MIN || comparison->cost_ns < accounted_ns(comparison->rank) * LATE_SHARE_MIN)
		return;
	/* Its like compute for as long, but their inputs come only afterwards and so hide it. */
	if (fabs((double)time->own_ns - busiest_ns) < busiest_ns * 0.1 &&
	    (double)time->own_ns - busiest_ns < comparison->cost_ns / 2)
		return;
	/* A client, or the head of a pipeline, sets the pace by its role. */
	if ((!comparison->alike || job->rank_count == 2) && !kept_waiting &&
	    busiest_ns < (double)time->own_ns / 4) {
		mt_text_list_add(&job->result->notes,
				 "%s sets the pace: it spends %.0f%% of the time in its own code, and no "
				 "other rank does the like, so there is nothing to compare it with.",
				 mt_rank_title(comparison->rank->figures->origin).text,
				 100 * (double)time->own_ns / accounted_ns(comparison->rank));
		return;
	}
	if (!is_in_doubt(job, comparison))
		report_late(job, comparison, times);
}

/* The least of what each kind of evidence allows. */
static double estimate_cost(const struct comparison *comparison)
{
	const struct mt_time_account *own = &comparison->rank->figures->time;
	const struct mt_time_account *theirs = &comparison->reference->figures->time;
	const double weight = comparison->weight;
	const double unanswered_ns = (double)own->unanswered_ns - (double)theirs->unanswered_ns * weight;
	double cost_ns = comparison->alike ? (double)own->own_ns - (double)theirs->own_ns * weight :
					     comparison->excess.sum_ns;

	/* Unless something lay unanswered, the other may have computed where it seems to wait. */
	if (unanswered_ns < cost_ns / 4)
		cost_ns = MT_MAX(cost_ns - (double)theirs->may_be_own_ns * weight, unanswered_ns);
	return MT_MIN(MT_MIN(cost_ns, (double)own->sure_ns), (double)own->awaited_ns * 2);
}

static void compare(struct mt_job *job, struct comparison *comparison)
{
	const struct mt_rank_figures *own = comparison->rank->figures;
	const struct mt_rank_figures *theirs = comparison->reference->figures;
	double times, steps, usual_ns;

	comparison->weight = 1;
	if (own->activity.hole_ns || theirs->activity.hole_ns ||
	    theirs->activity.hole_from_ns != MT_NO_TIME)
		comparison->weight = accounted_ns(comparison->rank) / accounted_ns(comparison->reference);
	comparison->excess = mt_lengths_excess(&own->own_times, &theirs->own_times, comparison->weight);
	comparison->cost_ns = estimate_cost(comparison);
	if (comparison->cost_ns < accounted_ns(comparison->rank) * STALLS_SHARE_MIN ||
	    comparison->excess.typical_ns <= 0)
		return;
	times = comparison->excess.sum_ns / comparison->excess.typical_ns;
	steps = count_steps(comparison, &usual_ns);
	if (!steps) {
		steps = guess_steps(job, comparison->rank);
		usual_ns = 0;
	}
	if (times >= steps * 0.6 && times >= STEPS_MIN)
		consider_late(job, comparison, times < steps * 1.5 ? MT_MIN(times, steps) : times);
	else
		consider_stalls(job, comparison, usual_ns);
}

/* The entrant that has a fifth of the others above it, leaving out the one at own. */
static const struct entrant *reference_among(const struct entrant *sorted, size_t count,
					     const struct entrant *own)
{
	const size_t at = (count - 1) / REFERENCE_DIVISOR;

	return by_own_time(&sorted[at], own) < 0 ? &sorted[at] : &sorted[MT_MIN(at + 1, count - 1)];
}

static void compare_all(struct mt_job *job, struct entrant *all, struct entrant *roles, size_t count)
{
	memcpy(roles, all, count * sizeof(*all));
	qsort(all, count, sizeof(*all), by_own_time);
	qsort(roles, count, sizeof(*roles), by_role);
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && roles[end].role == roles[first].role)
			end++;
		for (const struct entrant *own = roles + first; own < roles + end; own++) {
			struct comparison comparison = {
				.rank = own->rank,
				.busiest = reference_among(all, count, own)->rank,
				.alike = end - first > 1,
			};

			comparison.reference =
				comparison.alike ? reference_among(roles + first, end - first, own)->rank :
						   comparison.busiest;
			compare(job, &comparison);
		}
	}
}

bool mt_judge_own_time(struct mt_job *job)
{
	struct entrant *entrants = calloc(2 * (size_t)job->rank_count + 1, sizeof(*entrants));
	size_t count = 0;

	if (!entrants)
		return false;
	for (uint32_t i = 0; i < job->rank_count; i++) {
		const struct mt_member_rank *rank = &job->ranks[i];

		if (accounted_ns(rank) <= 0 || !(rank->data_sources || rank->edge_count))
			continue;
		entrants[count++] = (struct entrant){
			.rank = rank,
			.role = (uint64_t)rank->data_targets << 32 | rank->data_sources,
			.own_share = (double)rank->figures->time.own_ns / accounted_ns(rank),
		};
	}
	if (count > 1)
		compare_all(job, entrants, entrants + count, count);
	free(entrants);
	return true;
}
