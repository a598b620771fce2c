#include "analyze/blame/excess.h"

#include <math.h>

/* A rank is measured against this many of its busiest like. */
#define REFERENCES_MAX 8
/* Several ranks may have the fault: in a large job this part of them, and from this many on, two.
 */
#define FAULTY_DIVISOR 10
#define REFERENCES_FOR_TWO 6
/* A few long stretches, as of start-up, can hide a pattern. A second look leaves them out. */
#define OUTLIERS 2
#define STEPS_MIN 5
/* Summaries place a write to within microseconds, so shorter stretches may be waits for one. */
#define RECOUNTED_STEP_NS_MIN MT_ACK_NS
#define COMPUTATION_SHARE_MIN 0.02

struct entrant {
	const struct mt_member_rank *rank;
	uint64_t role;
	double own_share; /* of the time that its trace accounts for */
};

struct references {
	const struct mt_member_rank *ranks[REFERENCES_MAX];
	size_t count;
};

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

static struct references pick(const struct entrant *sorted, size_t count,
			      const struct mt_member_rank *rank)
{
	struct references references = { 0 };

	for (size_t i = count / FAULTY_DIVISOR; i < count && references.count < REFERENCES_MAX; i++)
		if (sorted[i].rank != rank)
			references.ranks[references.count++] = sorted[i].rank;
	return references;
}

/* Scales another rank's figures to this one's, where either trace has holes. */
static double weight_of(const struct mt_member_rank *rank, const struct mt_member_rank *other)
{
	const struct mt_activity *theirs = &other->figures->activity;

	if (!rank->figures->activity.hole_ns && !theirs->hole_ns &&
	    theirs->hole_from_ns == MT_NO_TIME)
		return 1;
	return mt_accounted_ns(rank) / mt_accounted_ns(other);
}

struct measured {
	struct mt_length_excess lengths;
	const struct mt_member_rank *reference;
};

/* Against the reference that comes closest, or the next if there are enough to spare one. */
static struct measured measure(const struct mt_excess *excess, const struct references *references,
			       enum mt_stretch_kind kind)
{
	const enum mt_stretch_kind their_kind = kind == MT_BEFORE_POSTS ? MT_MAY_BE_OWN : kind;
	const struct mt_member_rank *rank = excess->rank;
	struct measured least[2] = { 0 };

	for (size_t i = 0; i < references->count; i++) {
		const struct mt_member_rank *other = references->ranks[i];
		const struct measured measured = {
			mt_lengths_excess(&rank->figures->stretches[kind],
					  &other->figures->stretches[their_kind],
					  weight_of(rank, other), excess->outliers),
			other
		};

		if (!i || measured.lengths.sum_ns < least[0].lengths.sum_ns) {
			least[1] = least[0];
			least[0] = measured;
		} else if (i == 1 || measured.lengths.sum_ns < least[1].lengths.sum_ns) {
			least[1] = measured;
		}
	}
	/* The closest is spared only if it stands out from the rest nearly as far. */
	return least[references->count >= REFERENCES_FOR_TWO &&
		     least[0].lengths.sum_ns < least[1].lengths.sum_ns / 3 &&
		     least[1].lengths.sum_ns > mt_accounted_ns(rank) * 2 * MT_EXCESS_SHARE_MIN];
}

static struct mt_length_sum near(const struct mt_member_rank *rank, enum mt_stretch_kind kind,
				 double length_ns, double factor)
{
	return mt_lengths_between(&rank->figures->stretches[kind], length_ns / factor,
				  length_ns * factor);
}

/* A rank that computes at every step has most of its own time in stretches of one length. */
static void count_steps(struct mt_excess *excess, const struct references *others,
			enum mt_stretch_kind kind)
{
	for (size_t i = 0; i < others->count; i++) {
		const struct mt_member_rank *other = others->ranks[i];
		const struct mt_lengths *lengths = &other->figures->stretches[kind];
		const double most_ns = mt_lengths_longest(lengths, OUTLIERS);
		const double length_ns = mt_lengths_typical(lengths, most_ns);
		const double all_ns = mt_lengths_between(lengths, 0, most_ns).sum_ns;
		const struct mt_length_sum usual = near(other, kind, length_ns, MT_STEP_SPREAD);
		const double steps = (double)usual.count * weight_of(excess->rank, other);
		const bool peaks =
			usual.sum_ns >= all_ns * (kind == MT_ALL_STRETCHES ? 0.8 : 0.45) ||
			near(other, kind, length_ns, 1.15).sum_ns >= all_ns * 0.45;

		if (other->figures->is_recounted && length_ns < RECOUNTED_STEP_NS_MIN)
			continue;
		if (!peaks || usual.count < STEPS_MIN || steps <= excess->steps ||
		    usual.sum_ns < mt_accounted_ns(other) * COMPUTATION_SHARE_MIN)
			continue;
		excess->steps = steps;
		excess->step_own_ns = length_ns;
	}
}

/* Whether the reference has the same stretches, only shorter. */
static bool lengthens(const struct mt_length_excess *lengths)
{
	return lengths->length_ns - lengths->typical_ns >= lengths->length_ns / 8;
}

static bool is_rare(const struct mt_excess *excess, const struct mt_length_excess *lengths)
{
	return lengths->sum_ns < lengths->typical_ns * excess->steps / 2;
}

/* Takes the kind of stretch that shows the excess with the least noise. */
static void choose(struct mt_excess *excess, const struct measured kinds[MT_MAY_BE_OWN])
{
	const struct mt_length_excess *all = &kinds[MT_ALL_STRETCHES].lengths;
	const struct mt_length_excess *posts = &kinds[MT_BEFORE_POSTS].lengths;
	const struct mt_length_excess *unanswered = &kinds[MT_UNANSWERED].lengths;

	/* Alone it proves little: the first rank to finish computing posts, and the others poll. */
	if (posts->sum_ns >= MT_MIN(all->sum_ns / 2, excess->span_ns * MT_EXCESS_SHARE_MIN * 1.5) &&
	    posts->sum_ns > 0 &&
	    (all->sum_ns >= posts->sum_ns / 2 || (excess->steps && lengthens(posts))))
		excess->kind = MT_BEFORE_POSTS;
	excess->cost_ns = kinds[excess->kind].lengths.sum_ns;
	/* Where a poll ends a stretch, only the time that the completion lay is sure. */
	if (excess->kind == MT_ALL_STRETCHES)
		excess->cost_ns =
			MT_MIN(excess->cost_ns, 2 * MT_MAX(posts->sum_ns, unanswered->sum_ns));
	/* A stall shows here even if computation of the same length hides it. */
	if (is_rare(excess, unanswered) && unanswered->sum_ns > excess->cost_ns * 1.1 &&
	    unanswered->typical_ns > kinds[excess->kind].lengths.typical_ns) {
		excess->kind = MT_UNANSWERED;
		excess->cost_ns = unanswered->sum_ns;
	}
	excess->lengths = kinds[excess->kind].lengths;
	excess->reference = kinds[excess->kind].reference;
}

/* No more than each kind of evidence allows. */
static void limit_cost(struct mt_excess *excess)
{
	const struct mt_time_account *time = &excess->rank->figures->time;

	excess->cost_ns = MT_MIN(excess->cost_ns,
				 (double)time->sure_ns * (lengthens(&excess->lengths) ? 2 : 1));
	excess->cost_ns = MT_MIN(excess->cost_ns, (double)time->awaited_ns * 2);
}

/* The end of a pipeline does the same work as the others, in fewer and longer stretches. */
static bool is_regrouped(const struct mt_excess *excess)
{
	const double least_ns = excess->lengths.typical_ns / 8;
	const double own_ns =
		mt_lengths_between(&excess->rank->figures->stretches[MT_ALL_STRETCHES], least_ns,
				   INFINITY)
			.sum_ns;
	const double their_ns =
		mt_lengths_between(&excess->reference->figures->stretches[MT_ALL_STRETCHES],
				   least_ns, INFINITY)
			.sum_ns;

	return own_ns - their_ns * weight_of(excess->rank, excess->reference) < excess->cost_ns / 4;
}

static bool find_excess(struct mt_excess *excess, const struct references *like,
			const struct references *others)
{
	struct measured kinds[MT_MAY_BE_OWN];

	excess->span_ns = mt_accounted_ns(excess->rank);
	if (!others->count ||
	    (double)excess->rank->figures->time.own_ns < excess->span_ns * MT_EXCESS_SHARE_MIN)
		return false;
	excess->has_like = like->count;
	excess->busiest = others->ranks[0];
	like = like->count ? like : others;
	for (enum mt_stretch_kind kind = 0; kind < MT_MAY_BE_OWN; kind++)
		kinds[kind] = measure(excess, like, kind);
	count_steps(excess, others, MT_MAY_BE_OWN);
	if (!excess->steps)
		count_steps(excess, others, MT_ALL_STRETCHES);
	choose(excess, kinds);
	limit_cost(excess);
	return excess->cost_ns >= excess->span_ns * MT_EXCESS_SHARE_MIN / 2 &&
	       excess->lengths.typical_ns > 0 && (excess->has_like || !is_regrouped(excess));
}

static size_t list_entrants(const struct mt_job *job, struct entrant *entrants)
{
	size_t count = 0;

	for (const struct mt_member_rank *rank = job->ranks; rank < job->ranks + job->rank_count;
	     rank++)
		if (mt_accounted_ns(rank) > 0 &&
		    (rank->data_sources || rank->edge_count || rank->untraced_peers))
			entrants[count++] = (struct entrant){
				.rank = rank,
				.role = (uint64_t)rank->untraced_peers << 40 ^
					(uint64_t)rank->data_targets << 20 ^ rank->data_sources,
				.own_share =
					(double)rank->figures->time.own_ns / mt_accounted_ns(rank),
			};
	return count;
}

bool mt_excess_each(struct mt_job *job, bool (*judge)(struct mt_job *, const struct mt_excess *))
{
	struct entrant *all = calloc(2 * (size_t)job->rank_count + 1, sizeof(*all)), *roles;
	size_t count;

	if (!all)
		return false;
	count = list_entrants(job, all);
	roles = memcpy(all + count, all, count * sizeof(*all));
	qsort(all, count, sizeof(*all), by_own_time);
	qsort(roles, count, sizeof(*roles), by_role);
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && roles[end].role == roles[first].role)
			end++;
		for (size_t i = first; i < end; i++) {
			const struct references like =
				pick(roles + first, end - first, roles[i].rank);
			const struct references others = pick(all, count, roles[i].rank);

			for (uint32_t outliers = 0; outliers <= OUTLIERS; outliers += OUTLIERS) {
				struct mt_excess excess = { .rank = roles[i].rank,
							    .outliers = outliers };

				if (find_excess(&excess, &like, &others) && judge(job, &excess))
					break;
			}
		}
	}
	free(all);
	return true;
}
