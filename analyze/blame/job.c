#include "analyze/blame/job.h"

#include <math.h>

#include "decode/peer_clock.h"

#define MISSING_LISTED_MAX 6

uint32_t mt_job_member(const struct mt_job *job, const struct mt_origin *origin)
{
	return origin->process < job->figures->ranks.capacity ? job->by_process[origin->process] :
								MT_NO_MEMBER;
}

static int by_rank(const void *a, const void *b)
{
	const struct mt_origin *left = ((const struct mt_member_rank *)a)->figures->origin;
	const struct mt_origin *right = ((const struct mt_member_rank *)b)->figures->origin;

	if (left->rank != right->rank)
		return (uint32_t)left->rank < (uint32_t)right->rank ? -1 : 1;
	return (left->process > right->process) - (left->process < right->process);
}

/* For list_ranks(), in by_process: whether each process is connected to a QP of the input. */
static void mark_connected(struct mt_job *job)
{
	const struct mt_join *join = job->analysis->join;

	for (size_t i = 0; i < mt_join_connection_count(join); i++) {
		const struct mt_connection *connection = mt_join_connection(join, i);
		const uint32_t process = connection->queue->origin->process;

		if (mt_recorded_peer(connection) && process < job->figures->ranks.capacity)
			job->by_process[process] = true;
	}
}

static void list_ranks(struct mt_job *job)
{
	const struct mt_figures *figures = job->figures;

	mark_connected(job);
	job->last_ns = MT_NO_TIME;
	for (size_t i = 0; i < figures->ranks.capacity; i++) {
		const struct mt_rank_figures *rank = figures->ranks.items[i];
		const bool connected = job->by_process[i];

		job->by_process[i] = MT_NO_MEMBER;
		if (rank &&
		    (connected ? rank->activity.last_ns : rank->activity.first_ns) != MT_NO_TIME)
			job->ranks[job->rank_count++] =
				(struct mt_member_rank){ .figures = rank,
							 .written_ns = MT_NO_TIME };
	}
	qsort(job->ranks, job->rank_count, sizeof(*job->ranks), by_rank);
	for (uint32_t i = 0; i < job->rank_count; i++) {
		const struct mt_rank_figures *rank = job->ranks[i].figures;
		const struct mt_activity *activity = &rank->activity;

		job->by_process[rank->origin->process] = i;
		job->rows[i] = (struct mt_blame_rank){
			.origin = rank->origin,
			.first_ns = activity->first_ns,
			.last_ns = activity->last_ns,
			.own_ns = rank->time.own_ns,
			.waited_ns = rank->time.waited_ns,
			.polled_until_ns = activity->polled_until_ns,
			.seen_until_ns = activity->seen_until_ns,
			.busy_gbps = NAN,
		};
		if (activity->first_ns == MT_NO_TIME)
			continue;
		job->result->duration_ns =
			MT_MAX(job->result->duration_ns, activity->last_ns - activity->first_ns);
		job->last_ns = MT_MAX(job->last_ns, activity->last_ns);
		job->working_ns =
			MT_MAX(job->working_ns,
			       activity->last_ns - MT_MAX(activity->first_ns, rank->connected_ns));
	}
}

static int by_ends(const void *a, const void *b)
{
	const struct mt_edge *left = a, *right = b;

	if (left->from != right->from)
		return left->from < right->from ? -1 : 1;
	return (left->to > right->to) - (left->to < right->to);
}

static struct mt_traffic traffic_of(const struct mt_figures *figures,
				    const struct mt_connection *connection)
{
	return connection->index < figures->traffic.capacity ?
		       figures->traffic.items[connection->index] :
		       (struct mt_traffic){ 0 };
}

static bool has_receives(const struct mt_figures *figures, const struct mt_queue *queue)
{
	const uint32_t index = (queue->srq ? queue->srq : queue)->index;

	return index < figures->open_receives.capacity && figures->open_receives.items[index];
}

/* It takes counts of both ends from the start of the connection. */
static uint64_t count_blocked(const struct mt_job *job, const struct mt_connection *connection)
{
	const struct mt_figures *figures = job->figures;
	const struct mt_connection *reverse = connection->reverse;
	const uint64_t sent = traffic_of(figures, connection).needing_receives;

	if (job->analysis->filter || !mt_peer_clock_counts_hold(figures->clock, connection) ||
	    reverse->queue->origin->method != MT_BY_RINGS || has_receives(figures, reverse->queue))
		return 0;
	return sent - MT_MIN(sent, traffic_of(figures, reverse).received);
}

static void add_connection(struct mt_job *job, const struct mt_connection *connection)
{
	const struct mt_figures *figures = job->figures;
	const struct mt_filter *filter = job->analysis->filter;
	const struct mt_queue *peer =
		connection->basis >= MT_PEER_RECORDED ? connection->peer : NULL;
	const struct mt_traffic traffic = traffic_of(figures, connection);
	const uint32_t from = mt_job_member(job, connection->queue->origin);
	const uint32_t to = peer ? mt_job_member(job, peer->origin) : MT_NO_MEMBER;
	const struct mt_rank_figures *other = peer ? mt_figures_of(figures, peer->origin) : NULL;

	if (from == MT_NO_MEMBER)
		return;
	job->ranks[from].has_receives |= has_receives(figures, connection->queue);
	job->has_silent_writes |= traffic.silent_writes && from != to;
	if (!peer || (filter && !mt_filter_origin(filter, peer->origin))) {
		job->ranks[from].untraced_peers += !connection->datagram;
		return;
	}
	/* All that it did is missing from its trace. */
	if (other && other->activity.first_ns == MT_NO_TIME &&
	    other->activity.hole_from_ns != MT_NO_TIME)
		job->ranks[from].untraced_peers++;
	/* A rank of a job that has done nothing yet may be awaited by any of its peers. */
	if (to == MT_NO_MEMBER || to == from ||
	    (!traffic.messages && (job->rows[from].first_ns != MT_NO_TIME ||
				   job->rows[from].origin->rank == MT_NO_RANK)))
		return;
	job->edges[job->edge_count++] =
		(struct mt_edge){ from, to, traffic,
				  mt_peer_clock_unpolled(figures->clock, connection),
				  count_blocked(job, connection) };
}

static void merge_edges(struct mt_job *job)
{
	size_t count = 0;

	qsort(job->edges, job->edge_count, sizeof(*job->edges), by_ends);
	for (size_t i = 0; i < job->edge_count; i++) {
		const struct mt_edge *edge = &job->edges[i];
		struct mt_edge *kept = &job->edges[count ? count - 1 : 0];

		if (!count || by_ends(kept, edge)) {
			job->edges[count++] = *edge;
			continue;
		}
		kept->traffic.messages += edge->traffic.messages;
		kept->traffic.bulk_bytes += edge->traffic.bulk_bytes;
		kept->traffic.silent_writes += edge->traffic.silent_writes;
		kept->traffic.last_ns = MT_MAX(kept->traffic.last_ns, edge->traffic.last_ns);
		kept->unpolled += edge->unpolled;
		kept->blocked += edge->blocked;
	}
	job->edge_count = count;
}

static void link_edges(struct mt_job *job)
{
	bool has_data = false;

	for (size_t i = 0; i < job->edge_count; i++)
		has_data |= job->edges[i].traffic.bulk_bytes > 0;
	for (size_t i = 0; i < job->edge_count; i++) {
		const struct mt_edge *edge = &job->edges[i];
		struct mt_member_rank *from = &job->ranks[edge->from], *to = &job->ranks[edge->to];
		const bool carries_data =
			edge->traffic.bulk_bytes || (!has_data && edge->traffic.messages);

		if (!from->edge_count++)
			from->edges = edge;
		from->data_targets += carries_data;
		to->data_sources += carries_data;
		from->sent_bytes += edge->traffic.bulk_bytes;
		to->received_bytes += edge->traffic.bulk_bytes;
		to->received_messages += edge->traffic.messages;
		to->unpolled += edge->unpolled;
		from->blocked += edge->blocked;
		to->blocking += edge->blocked;
		to->written_ns = MT_MAX(to->written_ns, edge->traffic.last_ns);
		if (edge->traffic.silent_writes)
			to->peer_hole_ns =
				MT_MAX(to->peer_hole_ns, mt_hole_ns(&from->figures->activity,
								    to->figures->activity.last_ns));
	}
}

bool mt_job_gather(struct mt_job *job)
{
	const size_t processes = job->figures->ranks.capacity + 1;
	const size_t connections = mt_join_connection_count(job->analysis->join);

	job->ranks = calloc(processes, sizeof(*job->ranks));
	job->by_process = calloc(processes, sizeof(*job->by_process));
	job->edges = calloc(connections + 1, sizeof(*job->edges));
	if (!job->ranks || !job->by_process || !job->edges)
		return false;
	list_ranks(job);
	for (size_t i = 0; i < connections; i++)
		add_connection(job, mt_join_connection(job->analysis->join, i));
	merge_edges(job);
	link_edges(job);
	return true;
}

void mt_job_free(struct mt_job *job)
{
	free(job->ranks);
	free(job->by_process);
	free(job->edges);
}

/* A job that has stopped is the answer, whatever slowed it before. */
static bool goes_before(enum mt_blame_kind kind, int64_t cost_ns,
			const struct mt_blame_finding *other)
{
	const bool stops = kind == MT_BLAME_HUNG || kind == MT_BLAME_DIED;

	if (stops != (other->kind == MT_BLAME_HUNG || other->kind == MT_BLAME_DIED))
		return stops;
	return cost_ns > other->cost_ns;
}

struct mt_blame_finding *mt_job_add(struct mt_job *job, enum mt_blame_kind kind,
				    const struct mt_origin *origin, double cost_ns)
{
	struct mt_blame_result *result = job->result;
	const int64_t whole_ns = (int64_t)MT_MIN(MT_MAX(cost_ns, 0), (double)MT_TIME_LIMIT_NS);
	struct mt_blame_finding *finding = &job->findings[result->finding_count];
	uint32_t at = result->finding_count;

	if (at < MT_BLAME_FINDINGS_MAX) {
		result->finding_count++;
	} else {
		result->unlisted_findings++;
		if (goes_before(kind, whole_ns, result->findings[at - 1]))
			finding = result->findings[--at];
	}
	if (at < MT_BLAME_FINDINGS_MAX) {
		for (; at && goes_before(kind, whole_ns, result->findings[at - 1]); at--)
			result->findings[at] = result->findings[at - 1];
		result->findings[at] = finding;
	}
	*finding = (struct mt_blame_finding){ .kind = kind,
					      .rank = origin->rank,
					      .origin = origin,
					      .cost_ns = whole_ns,
					      .first_ns = MT_NO_TIME,
					      .last_ns = MT_NO_TIME };
	return finding;
}

bool mt_job_has(const struct mt_job *job, enum mt_blame_kind kind, const struct mt_origin *origin)
{
	for (uint32_t i = 0; i < job->result->finding_count; i++) {
		const struct mt_blame_finding *finding = job->result->findings[i];

		if (finding->kind == kind &&
		    (!origin || finding->origin->process == origin->process))
			return true;
	}
	return false;
}

void mt_append_cost(const struct mt_job *job, struct mt_blame_finding *finding)
{
	const double percent = 100 * (double)finding->cost_ns / (double)MT_MAX(job->working_ns, 1);

	if (percent < 1)
		mt_text_append(&finding->text, " That costs the job under 1%%.");
	else
		mt_text_append(&finding->text, " That costs the job about %.0f%%.",
			       MT_MIN(percent, 100));
}

void mt_append_missing(const struct mt_job *job, struct mt_text *text)
{
	int32_t missing[MISSING_LISTED_MAX];
	uint64_t count = 0;
	int64_t next = 0;

	for (uint32_t i = 0; i < job->rank_count && job->rows[i].origin->rank >= 0; i++) {
		const int32_t rank = job->rows[i].origin->rank;

		for (; next < rank && count < MISSING_LISTED_MAX; next++)
			missing[count++] = (int32_t)next;
		count += (uint64_t)MT_MAX(rank - next, 0);
		next = (int64_t)rank + 1;
	}
	if (!count && next)
		mt_text_append(text, "the trace of rank %lld, or of whichever peer is missing,",
			       (long long)next);
	else if (!count)
		mt_text_append(text, "the traces of the peers");
	else
		mt_text_append(text, count == 1 ? "the trace of rank " : "the traces of ranks ");
	for (size_t i = 0; i < MT_MIN(count, MISSING_LISTED_MAX); i++)
		mt_text_append(text, "%s%d", !i ? "" : i + 1 == count ? " and " : ", ", missing[i]);
	if (count > MISSING_LISTED_MAX)
		mt_text_append(text, " and %llu more",
			       (unsigned long long)(count - MISSING_LISTED_MAX));
}
