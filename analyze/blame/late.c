/* late and stalls: whether a rank's excess of own time comes at every step, or now and then. */
#include <math.h>

#include "analyze/blame/excess.h"
#include "base/units.h"

/* Shares of the job's time. */
#define LATE_SHARE_MIN 0.06
#define IRREGULAR_SHARE_MIN 0.07
#define FEW_STALLS_SHARE_MIN 0.1
#define STEP_SHARE_MIN 0.04
#define LATE_TIMES_MIN 5
/* Of the steps. */
#define LATE_STEPS_SHARE 0.55
#define STALLS_MIN 3
/* So many regular ones, which its like hardly have, are no chance even if they cost little. */
#define PLAIN_STALLS_MIN 5
/* Shorter ones are what any operating system does to a thread. */
#define STALL_NS_MIN (2 * MT_NS_PER_MS)
/* Fewer than STALLS_MIN must be this long, and this far from a job's start-up. */
#define FEW_STALLS_NS_MIN (250 * MT_NS_PER_MS)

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

		if (back->to == main->from &&
		    back->traffic.bulk_bytes >= main->traffic.bulk_bytes / 2)
			return (double)main->traffic.messages / 2;
	}
	return (double)main->traffic.messages / (4.0 * job->rank_count);
}

/* Whether the traces could make a victim look like this. If so, says what would settle it. */
static bool is_in_doubt(struct mt_job *job, const struct mt_excess *excess)
{
	const struct mt_member_rank *rank = excess->rank;
	const struct mt_rank_figures *figures = rank->figures;
	const bool untraced =
		rank->untraced_peers && (job->has_silent_writes || job->rank_count < 3);
	const bool lossy =
		(double)(rank->peer_hole_ns - figures->activity.hole_ns) > excess->cost_ns;
	const bool unsampled = mt_excess_is_unsampled(excess);
	struct mt_text *note;

	if (!untraced && !lossy && !unsampled &&
	    (double)figures->time.may_be_wait_ns < excess->lengths.sum_ns / 2)
		return false;
	job->doubtful = true;
	note = mt_text_list_next(&job->result->notes);
	mt_text_append(
		note,
		"%s is silent for %s more than its like, but may be waiting for a peer's write "
		"into its memory: ",
		mt_rank_title(figures->origin).text, mt_show_ns(excess->cost_ns).text);
	if (untraced) {
		mt_append_missing(job, note);
		mt_text_append(note, " would settle it.");
	} else if (lossy) {
		mt_text_append(note, "entries are missing from that peer's trace.");
	} else if (unsampled) {
		mt_text_append(note, "its summary cannot tell, so ");
		mt_append_traces_to_fetch(job, rank, note);
	} else {
		mt_text_append(note, "the times of those writes are not known on its clock.");
	}
	return true;
}

static void say_evidence(const struct mt_excess *excess, struct mt_blame_finding *finding)
{
	const struct mt_time_account *time = &excess->rank->figures->time;
	const struct mt_rank_figures *reference = excess->reference->figures;

	mt_text_list_add(&finding->details,
			 "It spent %s in its own code and %s waiting; %s spent %s and %s.",
			 mt_show_ns((double)time->own_ns).text,
			 mt_show_ns((double)time->waited_ns).text,
			 mt_rank_name(reference->origin).text,
			 mt_show_ns((double)reference->time.own_ns).text,
			 mt_show_ns((double)reference->time.waited_ns).text);
	if ((double)time->unanswered_ns > excess->cost_ns / 4)
		mt_text_list_add(
			&finding->details,
			"For %s of its own time, a completion or a peer's write was there for it.",
			mt_show_ns((double)time->unanswered_ns).text);
	if (!excess->has_like)
		mt_text_list_add(
			&finding->details,
			"No other rank has as many peers as it has, so this may be the work of "
			"its role.");
}

static void report_late(struct mt_job *job, const struct mt_excess *excess, double steps)
{
	const struct mt_origin *origin = excess->rank->figures->origin;
	struct mt_blame_finding *finding = mt_job_add(job, MT_BLAME_LATE, origin, excess->cost_ns);

	finding->count = (uint64_t)(steps + 0.5);
	mt_text_append(&finding->text,
		       "%s is late: it keeps the others waiting for about %s in its own code, step "
		       "after step (about %s times).",
		       mt_rank_title(origin).text, mt_show_ns(excess->cost_ns / steps).text,
		       mt_show_count(finding->count).text);
	mt_append_cost(job, finding);
	say_evidence(excess, finding);
}

static void report_stalls(struct mt_job *job, const struct mt_excess *excess,
			  struct mt_length_sum stalls, int64_t period_ns)
{
	const struct mt_origin *origin = excess->rank->figures->origin;
	struct mt_blame_finding *finding =
		mt_job_add(job, MT_BLAME_STALLS, origin, excess->cost_ns);
	struct mt_text *text = &finding->text;

	finding->count = stalls.count;
	finding->first_ns = stalls.first_ns;
	finding->last_ns = stalls.last_ns;
	finding->period_ns = period_ns;
	mt_text_append(text, "%s stalls in its own code ", mt_rank_title(origin).text);
	if (stalls.count == 1)
		mt_text_append(text, "once, for %s", mt_show_ns(stalls.sum_ns).text);
	else
		mt_text_append(text, "%s times, for about %s each",
			       mt_show_count(stalls.count).text,
			       mt_show_ns(stalls.sum_ns / (double)stalls.count).text);
	if (stalls.first_ns == MT_NO_TIME) {
		mt_text_append(text, "; its computation takes as long, which hides when");
	} else if (stalls.count > 1) {
		if (period_ns)
			mt_text_append(text, ", regularly every %s",
				       mt_show_ns((double)period_ns).text);
		else if (stalls.count > STALLS_MIN)
			mt_text_append(text, ", at no regular interval");
		mt_text_append(text, ": first");
		mt_append_time(text, stalls.first_ns);
		mt_text_append(text, " and last");
	}
	mt_append_time(text, stalls.last_ns);
	mt_text_append(text, ".");
	mt_append_cost(job, finding);
	say_evidence(excess, finding);
}

static uint64_t usual_stretches(const struct mt_excess *excess, enum mt_stretch_kind kind)
{
	return mt_lengths_between(&excess->rank->figures->stretches[kind],
				  excess->step_own_ns / MT_STEP_SPREAD,
				  excess->step_own_ns * MT_STEP_SPREAD)
		.count;
}

/* Stalls as long as a step's computation show only as more such stretches than there are steps. */
static struct mt_length_sum extra_stretches(const struct mt_excess *excess)
{
	const double extra = (double)usual_stretches(excess, MT_BEFORE_POSTS) - excess->steps;

	return (struct mt_length_sum){ extra >= STALLS_MIN ? (uint64_t)extra : 0,
				       extra * excess->step_own_ns, MT_NO_TIME, MT_NO_TIME };
}

/* The more like chance they are, the more they must cost. */
static bool stand_out(const struct mt_excess *excess, struct mt_length_sum stalls,
		      int64_t period_ns, uint64_t their_count)
{
	const bool plain =
		period_ns && stalls.count >= PLAIN_STALLS_MIN && their_count * 4 < stalls.count;
	const double share = excess->cost_ns / excess->span_ns, count = (double)stalls.count;
	const double least_share = plain     ? MT_EXCESS_SHARE_MIN / 2 :
				   period_ns ? MT_EXCESS_SHARE_MIN :
					       IRREGULAR_SHARE_MIN;

	/* A thread that loses its core while it waits looks the same, but never before a post. */
	if (!period_ns && excess->kind == MT_ALL_STRETCHES && stalls.count >= STALLS_MIN &&
	    share < 2 * IRREGULAR_SHARE_MIN)
		return false;
	if (stalls.count >= STALLS_MIN)
		return stalls.sum_ns >= count * STALL_NS_MIN && share >= least_share;
	return stalls.count && stalls.sum_ns >= count * FEW_STALLS_NS_MIN &&
	       stalls.first_ns - excess->rank->figures->activity.first_ns >= FEW_STALLS_NS_MIN &&
	       share >= FEW_STALLS_SHARE_MIN;
}

/* Waits for a core are of all lengths, and come more often than steps do. */
static bool may_be_noise(const struct mt_excess *excess, double times)
{
	const double least_ns = excess->lengths.length_ns / 1.25,
		     most_ns = excess->lengths.length_ns * 1.25;
	const struct mt_rank_figures *own = excess->rank->figures,
				     *theirs = excess->reference->figures;
	uint64_t alike;

	if (excess->kind == MT_BEFORE_POSTS)
		return excess->steps && times > excess->steps * 1.5 &&
		       excess->cost_ns < excess->span_ns * LATE_SHARE_MIN * 2;
	alike = mt_lengths_between(&own->stretches[excess->kind], least_ns, most_ns).count;
	return (double)alike < times * 0.6 ||
	       alike < mt_lengths_between(&theirs->stretches[excess->kind], least_ns, most_ns)
				       .count *
			       3;
}

/* A client or the head of a pipeline may do so; or a server, on each message or on all of a step.
 */
static bool sets_pace_by_role(const struct mt_job *job, const struct mt_excess *excess,
			      double times)
{
	const struct mt_time_account *time = &excess->rank->figures->time;
	const bool kept_waiting = (double)time->unanswered_ns >= excess->cost_ns / 2;

	if (!excess->has_like && excess->rank->data_sources > 1 &&
	    excess->rank->data_sources >= 2 * excess->reference->data_sources &&
	    (!kept_waiting || (excess->steps && times > excess->steps * 1.5)))
		return true;
	return (!excess->has_like || job->rank_count == 2) && !kept_waiting &&
	       excess->busiest->figures->time.own_ns < time->own_ns / 4;
}

/* A rank of another role may do the same computation as the others, only more often. */
static bool is_usual_length(const struct mt_excess *excess, const struct mt_member_rank *other,
			    double times)
{
	const double length_ns = excess->lengths.length_ns;

	return (double)mt_lengths_between(&other->figures->stretches[MT_ALL_STRETCHES],
					  length_ns * 0.9, length_ns * 1.1)
		       .count >= times / 3;
}

static bool consider_late(struct mt_job *job, const struct mt_excess *excess, double times)
{
	const struct mt_time_account *time = &excess->rank->figures->time;
	const double length_ns = excess->lengths.length_ns;

	if (excess->cost_ns < excess->span_ns * LATE_SHARE_MIN || may_be_noise(excess, times))
		return false;
	if (!excess->has_like && (is_usual_length(excess, excess->reference, times) ||
				  is_usual_length(excess, excess->busiest, times)))
		return false;
	/* Its like compute for as long, but their inputs come only afterwards and so hide it. */
	if (fabs(length_ns - excess->step_own_ns) < excess->step_own_ns * 0.1 &&
	    excess->lengths.typical_ns > length_ns / 2 &&
	    (double)time->own_ns < excess->steps * excess->step_own_ns * 1.5)
		return false;
	if (sets_pace_by_role(job, excess, times)) {
		mt_text_list_add(
			&job->result->notes,
			"%s sets the pace: it spends %.0f%% of the time in its own code, and no "
			"other rank has its role, so there is nothing to compare it with.",
			mt_rank_title(excess->rank->figures->origin).text,
			100 * (double)time->own_ns / excess->span_ns);
		return true;
	}
	if (!is_in_doubt(job, excess))
		report_late(job, excess, times);
	return true;
}

static bool consider_stalls(struct mt_job *job, struct mt_excess excess)
{
	const struct mt_lengths *own = &excess.rank->figures->stretches[excess.kind];
	const struct mt_lengths *all = &excess.rank->figures->stretches[MT_ALL_STRETCHES];
	const struct mt_lengths *reference = excess.reference->figures->stretches;
	const double least_ns = MT_MAX(excess.lengths.length_ns - excess.lengths.typical_ns * 0.4,
				       excess.kind == MT_UNANSWERED ? 0 : excess.step_own_ns * 1.3);
	struct mt_length_sum theirs =
		mt_lengths_between(&reference[excess.kind], least_ns, INFINITY);
	struct mt_length_sum stalls = mt_lengths_between(own, least_ns, INFINITY);
	int64_t period_ns = mt_lengths_period(own, least_ns);

	if (excess.steps * excess.step_own_ns > excess.span_ns * STEP_SHARE_MIN &&
	    (double)stalls.count >= excess.steps * 0.8 && stalls.count >= theirs.count * 2)
		return consider_late(job, &excess, (double)stalls.count);
	/* A poll ends some of them, if the rank went on to wait for a message. */
	if (!period_ns && excess.kind == MT_BEFORE_POSTS && stalls.count &&
	    mt_lengths_period(all, least_ns)) {
		stalls = mt_lengths_between(all, least_ns, INFINITY);
		theirs = mt_lengths_between(&reference[MT_ALL_STRETCHES], least_ns, INFINITY);
		period_ns = mt_lengths_period(all, least_ns);
	}
	if (stalls.count < STALLS_MIN && extra_stretches(&excess).count) {
		stalls = extra_stretches(&excess);
		period_ns = 0;
	} else if (stalls.count < theirs.count * (period_ns ? 2 : 3)) {
		return false;
	}
	excess.cost_ns = MT_MIN(excess.cost_ns, stalls.sum_ns);
	if (!period_ns && !stand_out(&excess, stalls, 0, theirs.count))
		return false;
	/* Stalls that are not part of a step's computation count in full. */
	if (!excess.outliers && (double)usual_stretches(&excess, MT_MAY_BE_OWN) >
					excess.steps - (double)stalls.count / 2)
		excess.cost_ns = MT_MAX(excess.cost_ns, stalls.sum_ns - theirs.sum_ns);
	if (period_ns && !stand_out(&excess, stalls, period_ns, theirs.count))
		return false;
	if (!is_in_doubt(job, &excess))
		report_stalls(job, &excess, stalls, period_ns);
	return true;
}

/* The end of a pipeline does several steps in one stretch, and so has fewer that are long. */
static bool lengthens_every_step(const struct mt_excess *excess, double times)
{
	const struct mt_length_sum usual =
		mt_lengths_between(&excess->rank->figures->stretches[MT_ALL_STRETCHES],
				   excess->step_own_ns * 0.9, excess->step_own_ns * 1.1);

	return excess->has_like && times >= excess->steps / 3 &&
	       (double)usual.count < excess->steps / 16;
}

static bool judge(struct mt_job *job, const struct mt_excess *excess)
{
	const double times = excess->lengths.sum_ns / excess->lengths.typical_ns;
	const double guessed_steps = guess_steps(job, excess->rank);
	/* Work on each message counts no steps, and neither do a few waits for a core. */
	const bool counted =
		excess->step_own_ns * 32 > excess->lengths.typical_ns &&
		(excess->steps * 2 > guessed_steps ||
		 excess->steps * excess->step_own_ns > excess->span_ns * STEP_SHARE_MIN);
	const double steps = counted ? excess->steps : guessed_steps;

	if ((times >= steps * LATE_STEPS_SHARE ||
	     (counted && lengthens_every_step(excess, times))) &&
	    times >= LATE_TIMES_MIN)
		return consider_late(job, excess,
				     counted && times < steps * 1.5 ? MT_MIN(times, steps) : times);
	return consider_stalls(job, *excess);
}

bool mt_judge_own_time(struct mt_job *job)
{
	return mt_excess_each(job, judge);
}
