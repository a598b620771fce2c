/* slow_link: pairs that move their data more slowly than their like, and what they share. */
#include <math.h>

#include "analyze/blame/job.h"
#include "base/quantile.h"
#include "base/units.h"

#define SLOW_RATIO 0.87
#define RUNS_MIN 4
/* Runs that take this long hide the round trip, so that those of any size can be compared. */
#define LONG_RUN_NS 100000
/* A sender or receiver is slow if this many of its pairs are, for each one that is not. */
#define SLOW_PAIRS_PER_FINE 3
#define COST_SHARE_MIN 0.002

/* A rate, and the rate that its like reach. */
struct path {
	const struct mt_rate *rate;
	const struct mt_origin *requester, *source, *target; /* an untraced end is NULL */
	uint64_t like; /* equal for the rates that can be compared */
	double gbps, usual_gbps; /* usual_gbps is 0 if it has no like */
};

struct tally {
	uint32_t slow, fine; /* pairs */
};

/* What is known of a NIC as one rank uses it. */
struct nic {
	struct tally out, in;
	uint32_t sharers; /* ranks that move data through it, with this one */
	struct suspicion {
		const struct path *worst;
		enum mt_blame_follows follows;
		double cost_ns, worst_cost_ns;
	} suspicion;
};

struct judgement {
	struct mt_job *job;
	struct path *paths;
	size_t count;
	struct nic *nics; /* by origin */
	size_t nic_count;
	double *values; /* room for two lists of rates */
};

#define ORDER(left, right) (((left) > (right)) - ((left) < (right)))

static uint32_t index_of(const struct mt_origin *origin)
{
	return origin ? origin->index : UINT32_MAX;
}

static int by_nic_name(const void *a, const void *b)
{
	const struct mt_origin *left = ((const struct path *)a)->requester;
	const struct mt_origin *right = ((const struct path *)b)->requester;
	const int host = strcmp(left->host, right->host);
	const int device = host ? host : strcmp(left->device, right->device);

	return device ? device : ORDER(left->index, right->index);
}

static int by_like(const void *a, const void *b)
{
	const struct path *left = a, *right = b;

	return left->like != right->like ? ORDER(left->like, right->like) :
					   ORDER(left->requester->index, right->requester->index);
}

static int by_pair(const void *a, const void *b)
{
	const struct path *left = a, *right = b;

	if (left->source != right->source)
		return ORDER(index_of(left->source), index_of(right->source));
	if (left->target != right->target)
		return ORDER(index_of(left->target), index_of(right->target));
	return ORDER(left->rate->connection->index * 8ULL + left->rate->band,
		     right->rate->connection->index * 8ULL + right->rate->band);
}

static void list_paths(struct judgement *judgement)
{
	const struct mt_rates *rates = &judgement->job->figures->rates;

	for (size_t i = 0; i < rates->all.count; i++) {
		const struct mt_rate *rate = rates->all.items[i];
		const struct mt_queue *peer = mt_recorded_peer(rate->connection);
		const struct mt_origin *own = rate->connection->queue->origin;
		const struct mt_origin *other = peer ? peer->origin : NULL;

		if (rate->runs < RUNS_MIN)
			continue;
		judgement->paths[judgement->count++] = (struct path){
			.rate = rate,
			.requester = own,
			.source = rate->reads ? other : own,
			.target = rate->reads ? own : other,
			.gbps = mt_rate_gbps(rate),
		};
		judgement->nic_count =
			MT_MAX(judgement->nic_count,
			       (size_t)MT_MAX(own->index, other ? other->index : 0) + 1);
	}
}

/* Ranks that share a NIC each get less of it. */
static void count_sharers(struct judgement *judgement)
{
	struct path *paths = judgement->paths;

	qsort(paths, judgement->count, sizeof(*paths), by_nic_name);
	for (size_t first = 0, end; first < judgement->count; first = end) {
		const struct mt_origin *nic = paths[first].requester;
		uint32_t sharers = 1;

		for (end = first + 1; end < judgement->count; end++) {
			if (strcmp(paths[end].requester->host, nic->host) != 0 ||
			    strcmp(paths[end].requester->device, nic->device) != 0)
				break;
			sharers += paths[end].requester != paths[end - 1].requester;
		}
		for (size_t i = first; i < end; i++)
			judgement->nics[paths[i].requester->index].sharers = sharers;
	}
}

static void find_likes(struct judgement *judgement)
{
	double job_gbps;

	for (size_t i = 0; i < judgement->count; i++)
		judgement->values[i] = judgement->paths[i].gbps;
	job_gbps = mt_quantile(judgement->values, judgement->count, 0.5);
	for (size_t i = 0; i < judgement->count; i++) {
		struct path *path = &judgement->paths[i];
		const struct mt_rate *rate = path->rate;
		const double bytes = rate->measured_bytes / (double)rate->runs;
		const bool loops_back = path->source && path->target &&
					path->source->process == path->target->process;

		path->like = (uint64_t)judgement->nics[path->requester->index].sharers << 32 |
			     (uint64_t)loops_back << 2 | (uint64_t)rate->reads << 1 |
			     (rate->polled_runs * 2 > rate->runs);
		if (bytes * 8 < job_gbps * LONG_RUN_NS)
			path->like |= (uint64_t)(2 * log2(bytes) + 0.5) << 8 | rate->band << 4 |
				      (uint64_t)(rate->first_runs * 4 > rate->runs) << 3;
	}
	qsort(judgement->paths, judgement->count, sizeof(struct path), by_like);
}

/* Each NIC counts once, or the hub of a star would set the standard by itself. */
static void find_usual(struct judgement *judgement, struct path *paths, size_t count)
{
	double *of_nics = judgement->values, *of_paths = judgement->values + count;
	size_t nics = 0, own = 0;
	double usual_gbps;

	for (size_t i = 0; i < count; i++) {
		of_paths[own++] = paths[i].gbps;
		if (i + 1 < count && paths[i + 1].requester == paths[i].requester)
			continue;
		of_nics[nics++] = mt_quantile(of_paths, own, 0.5);
		own = 0;
	}
	usual_gbps = nics > 1 ? mt_quantile(of_nics, nics, 0.5) : 0;
	for (size_t i = 0; i < count; i++)
		paths[i].usual_gbps = usual_gbps;
}

static bool is_slow(const struct path *path)
{
	return path->gbps < path->usual_gbps * SLOW_RATIO;
}

/* The paths of one pair, from first on: returns their end, and whether most bytes went slowly. */
static size_t weigh_pair(const struct judgement *judgement, size_t first, double *slow_share)
{
	const struct path *paths = judgement->paths;
	double slow_bytes = 0, bytes = 0;
	size_t end = first;

	for (; end < judgement->count && paths[end].source == paths[first].source &&
	       paths[end].target == paths[first].target;
	     end++) {
		bytes += paths[end].usual_gbps ? paths[end].rate->measured_bytes : 0;
		slow_bytes += is_slow(&paths[end]) ? paths[end].rate->measured_bytes : 0;
	}
	*slow_share = bytes ? slow_bytes / bytes : NAN;
	return end;
}

/* One QP of four on a bad path holds up every message that is split over them. */
static bool is_slow_pair(double slow_share)
{
	return slow_share >= 0.2;
}

static void tally_pairs(struct judgement *judgement)
{
	qsort(judgement->paths, judgement->count, sizeof(struct path), by_pair);
	for (size_t first = 0, end; first < judgement->count; first = end) {
		const struct path *path = &judgement->paths[first];
		struct tally *tallies[] = {
			path->source ? &judgement->nics[path->source->index].out : NULL,
			path->target ? &judgement->nics[path->target->index].in : NULL,
		};
		double slow_share;

		end = weigh_pair(judgement, first, &slow_share);
		for (size_t i = 0; !isnan(slow_share) && i < MT_COUNT(tallies); i++)
			if (tallies[i])
				++*(is_slow_pair(slow_share) ? &tallies[i]->slow :
							       &tallies[i]->fine);
	}
}

static bool is_slow_with_all(struct tally tally)
{
	return tally.slow > 1 && tally.slow >= tally.fine * SLOW_PAIRS_PER_FINE;
}

/* Senders that together fill the receiver's link are not slow. */
static bool is_incast(const struct judgement *judgement, const struct path *path)
{
	const struct mt_nic_rates *target =
		path->target ? mt_rates_of(&judgement->job->figures->rates, path->target) : NULL;

	return target && !path->rate->reads && judgement->nics[path->target->index].in.slow > 1 &&
	       target->inbound.bytes * 8 >= target->inbound.sum_ns * path->usual_gbps * SLOW_RATIO;
}

/* Returns whom to name for a slow path, or NULL. */
static const struct mt_origin *attribute(const struct judgement *judgement, const struct path *path,
					 enum mt_blame_follows *follows)
{
	const struct tally none = { 0 };
	const struct tally out = path->source ? judgement->nics[path->source->index].out : none;
	const struct tally in = path->target ? judgement->nics[path->target->index].in : none;

	*follows = MT_FOLLOWS_UNKNOWN;
	if (is_incast(judgement, path))
		return NULL;
	if (is_slow_with_all(out) && (!is_slow_with_all(in) || out.slow >= in.slow))
		*follows = MT_FOLLOWS_SENDER;
	else if (is_slow_with_all(in))
		*follows = MT_FOLLOWS_RECEIVER;
	else if (out.fine && in.fine)
		*follows = MT_FOLLOWS_PATH;
	if (*follows == MT_FOLLOWS_RECEIVER || (!*follows && out.fine && path->target))
		return path->target;
	return path->source && (*follows || in.fine) ? path->source : path->requester;
}

static void suspect(struct judgement *judgement, const struct path *path)
{
	enum mt_blame_follows follows;
	const struct mt_origin *origin = attribute(judgement, path, &follows);
	const double cost_ns =
		path->rate->measured_bytes * 8 * (1 / path->gbps - 1 / path->usual_gbps);
	struct suspicion *suspicion = origin ? &judgement->nics[origin->index].suspicion : NULL;

	if (!suspicion)
		return;
	suspicion->cost_ns += cost_ns;
	if (cost_ns > suspicion->worst_cost_ns)
		*suspicion = (struct suspicion){ path, follows, suspicion->cost_ns, cost_ns };
}

static int digits_for(double gbps)
{
	return gbps < 10 ? 2 : gbps < 100 ? 1 : 0;
}

static void say_whose(const struct judgement *judgement, const struct mt_origin *other, bool sends,
		      struct mt_blame_finding *finding)
{
	const struct nic *nic = &judgement->nics[finding->origin->index];
	const struct nic *far = other ? &judgement->nics[other->index] : NULL;
	struct mt_text *text = mt_text_list_next(&finding->details);
	const struct tally own = sends ? nic->out : nic->in;

	if (finding->follows == MT_FOLLOWS_SENDER || finding->follows == MT_FOLLOWS_RECEIVER)
		mt_text_append(text, "It follows the %s: %u of its %u pairs are slow.",
			       mt_blame_follows_name(finding->follows), own.slow,
			       own.slow + own.fine);
	else if (finding->follows == MT_FOLLOWS_PATH)
		mt_text_append(text, "It follows one path: both ends are fast with other peers.");
	else
		mt_text_append(
			text,
			"It was measured with one peer, %s, so the fault may be in its own link "
			"or on the path between them%s.",
			other ? mt_rank_name(other).text : "whose trace is missing",
			far && (sends ? far->in : far->out).fine ? "" : ", or in that peer's link");
}

static void report(struct judgement *judgement, const struct nic *nic, size_t index)
{
	const struct path *path = nic->suspicion.worst;
	const bool sends = index_of(path->source) == index;
	const struct mt_origin *other = sends ? path->target : path->source;
	struct mt_blame_finding *finding = mt_job_add(
		judgement->job, MT_BLAME_SLOW_LINK, sends ? path->source : path->target,
		MT_MIN(nic->suspicion.cost_ns, (double)judgement->job->result->duration_ns));

	finding->follows = nic->suspicion.follows;
	if (finding->follows == MT_FOLLOWS_PATH || finding->follows == MT_FOLLOWS_UNKNOWN)
		finding->peer = other;
	mt_text_append(&finding->text, "%s %s", mt_rank_title(finding->origin).text,
		       sends		 ? "sends" :
		       path->rate->reads ? "reads" :
					   "receives");
	if (finding->follows == MT_FOLLOWS_PATH && other)
		mt_text_append(&finding->text, " to %s", mt_rank_name(other).text);
	mt_text_append(&finding->text, " at %.*f Gb/s while busy; the others reach %.*f.",
		       digits_for(path->usual_gbps), path->gbps, digits_for(path->usual_gbps),
		       path->usual_gbps);
	mt_append_cost(judgement->job, finding);
	say_whose(judgement, other, sends, finding);
	mt_text_list_add(&finding->details, "QP 0x%x of %s moved %s in %s of being busy%s.",
			 path->rate->connection->queue->number, mt_rank_name(path->requester).text,
			 mt_show_bytes(path->rate->measured_bytes).text,
			 mt_show_ns(path->rate->busy_ns).text,
			 path->rate->polled_runs * 2 > path->rate->runs ?
				 ", by the times of its polls, since its CQEs have no usable time" :
				 "");
}

/* The rate of the path that carried the most. */
static void fill_rows(struct judgement *judgement)
{
	double *most_bytes = judgement->values;

	memset(most_bytes, 0, judgement->job->rank_count * sizeof(*most_bytes));
	for (size_t i = 0; i < judgement->count; i++) {
		const struct path *path = &judgement->paths[i];
		const uint32_t member = mt_job_member(judgement->job, path->requester);

		if (member == MT_NO_MEMBER || path->rate->measured_bytes <= most_bytes[member])
			continue;
		most_bytes[member] = path->rate->measured_bytes;
		judgement->job->rows[member].busy_gbps = path->gbps;
	}
}

static void judge(struct judgement *judgement)
{
	struct path *paths = judgement->paths;

	count_sharers(judgement);
	find_likes(judgement);
	for (size_t first = 0, end = 0; first < judgement->count; first = end) {
		while (end < judgement->count && paths[end].like == paths[first].like)
			end++;
		find_usual(judgement, paths + first, end - first);
	}
	tally_pairs(judgement);
	for (size_t first = 0, end; first < judgement->count; first = end) {
		double slow_share;

		end = weigh_pair(judgement, first, &slow_share);
		for (size_t i = first; is_slow_pair(slow_share) && i < end; i++)
			if (is_slow(&paths[i]))
				suspect(judgement, &paths[i]);
	}
	for (size_t i = 0; i < judgement->nic_count; i++)
		if (judgement->nics[i].suspicion.cost_ns >
		    (double)judgement->job->result->duration_ns * COST_SHARE_MIN)
			report(judgement, &judgement->nics[i], i);
	fill_rows(judgement);
}

bool mt_judge_links(struct mt_job *job)
{
	const size_t most = job->figures->rates.all.count + 1;
	struct judgement judgement = {
		.job = job,
		.paths = calloc(most, sizeof(struct path)),
		.values = calloc(2 * most + job->rank_count, sizeof(double)),
	};
	bool ok;

	if (judgement.paths)
		list_paths(&judgement);
	judgement.nics = calloc(judgement.nic_count + 1, sizeof(struct nic));
	ok = judgement.paths && judgement.values && judgement.nics;
	if (ok)
		judge(&judgement);
	free(judgement.paths);
	free(judgement.values);
	free(judgement.nics);
	return ok;
}
