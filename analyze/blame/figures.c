#include "analyze/blame/figures.h"

#include <infiniband/verbs.h>

#include "analyze/waits/waits.h"

/* A QP that is connected after a rank's first send, but within this many, is part of start-up. */
#define START_UP_SENDS 256
#define SENDS_AFTER_START_UP 16
/* UCX's flow control and keep-alives are shorter than any message of the program. */
#define PROGRAM_BYTES_MIN 8
/* A shorter silence has no bearing on what counts as a hang. */
#define SILENCE_NS_MIN (100 * MT_NS_PER_MS)

struct mt_rank_figures *mt_figures_add(struct mt_figures *figures, const struct mt_origin *origin)
{
	struct mt_rank_figures *rank;

	if (!mt_vec_reserve(&figures->ranks, (size_t)origin->process + 1))
		return NULL;
	rank = figures->ranks.items[origin->process] = calloc(1, sizeof(*rank));
	if (!rank)
		return NULL;
	rank->origin = origin;
	rank->activity = (struct mt_activity){
		.first_ns = MT_NO_TIME,
		.last_ns = MT_NO_TIME,
		.last_send_ns = MT_NO_TIME,
		.seen_until_ns = MT_NO_TIME,
		.noted_until_ns = MT_NO_TIME,
		.polled_until_ns = MT_NO_TIME,
		.polling_since_ns = MT_NO_TIME,
		.hole_from_ns = MT_NO_TIME,
		.closed_ns = MT_NO_TIME,
		.had_break = true,
	};
	return rank;
}

static inline struct mt_rank_figures *rank_of(struct mt_figures *figures,
					      const struct mt_origin *origin)
{
	struct mt_rank_figures *rank = mt_figures_of(figures, origin);

	return mt_likely(rank) ? rank : mt_figures_add(figures, origin);
}

static void note_polling(struct mt_activity *activity, const struct mt_polling_data *polling,
			 int64_t at_ns)
{
	activity->has_uncounted_polls |= polling->uncounted_cqs > 0;
	if (polling->empty_polls) {
		if (activity->polled_until_ns == MT_NO_TIME ||
		    activity->noted_until_ns > activity->polled_until_ns + MT_NOTE_SLACK_NS)
			activity->polling_since_ns =
				mt_time_shift(at_ns, -(int64_t)MT_MIN(polling->interval_ns,
								      (uint64_t)MT_TIME_LIMIT_NS));
		activity->polled_until_ns = at_ns;
	}
	activity->noted_until_ns = at_ns;
}

static void note_object(struct mt_activity *activity, const struct mt_entry *entry)
{
	const struct mt_record *record = entry->record;
	struct mt_polling_data polling;
	struct mt_loss_data loss;
	struct mt_cq_data cq;

	switch (record->kind) {
	case MT_POLLING:
		mt_record_get(record, &polling, sizeof(polling));
		note_polling(activity, &polling, entry->host_ns);
		break;
	case MT_CQ:
		mt_record_get(record, &cq, sizeof(cq));
		activity->has_channel |= cq.has_channel;
		break;
	case MT_QP:
		activity->had_break = true;
		activity->live_qps += entry->event == MT_CREATE;
		activity->live_qps -= entry->event == MT_DESTROY && activity->live_qps;
		activity->closed_ns = activity->live_qps ? MT_NO_TIME : entry->host_ns;
		break;
	case MT_LOSS:
		activity->had_break = true;
		mt_record_get(record, &loss, offsetof(struct mt_loss_data, text));
		if (loss.cause != MT_LOSS_FALLBACK && activity->hole_from_ns == MT_NO_TIME)
			activity->hole_from_ns = activity->seen_until_ns;
		break;
	default:
		break;
	}
}

void mt_rank_forget_waits(struct mt_rank_figures *rank)
{
	for (size_t kind = 0; kind < MT_STRETCH_KINDS; kind++) {
		mt_lengths_free(&rank->stretches[kind]);
		rank->stretches[kind] = (struct mt_lengths){ 0 };
	}
	rank->time = (struct mt_time_account){ 0 };
}

/* UCX and MPI connect at the first message, and take far longer over that than over any step. */
static void restart(struct mt_rank_figures *rank, int64_t at_ns)
{
	mt_rank_forget_waits(rank);
	rank->activity.longest_silence_ns = rank->activity.longest_polled_ns = 0;
	rank->connected_ns = at_ns;
	rank->start_up_sends = SENDS_AFTER_START_UP;
}

bool mt_figures_entry(struct mt_figures *figures, const struct mt_entry *entry)
{
	struct mt_rank_figures *rank = rank_of(figures, entry->record->origin);

	if (!rank)
		return false;
	rank->activity.seen_until_ns = MT_MAX(rank->activity.seen_until_ns, entry->host_ns);
	if (mt_likely(mt_kind_is_entry(entry->record->kind)))
		return true;
	note_object(&rank->activity, entry);
	if (entry->record->kind == MT_QP && entry->event == MT_MODIFY && entry->queue &&
	    entry->queue->attr && entry->queue->attr->state == IBV_QPS_RTS &&
	    rank->activity.sends && rank->activity.sends < START_UP_SENDS)
		restart(rank, entry->host_ns);
	for (size_t i = 0; mt_loss_may_be_anyones(entry->record) && i < figures->ranks.capacity;
	     i++)
		if (figures->ranks.items[i])
			note_object(&figures->ranks.items[i]->activity, entry);
	return true;
}

/* For its first action, and the first after a break. */
static void resume(struct mt_rank_figures *rank, const struct mt_queue *queue, int64_t at_ns)
{
	struct mt_activity *activity = &rank->activity;

	if (activity->first_ns == MT_NO_TIME) {
		activity->first_ns = activity->last_ns = at_ns;
		rank->origin = queue->origin;
		rank->process = queue->process;
	}
	if (activity->hole_from_ns != MT_NO_TIME) {
		activity->hole_ns =
			mt_time_shift(activity->hole_ns,
				      mt_time_clamp(MT_MAX(at_ns - activity->hole_from_ns, 0)));
		activity->hole_from_ns = MT_NO_TIME;
	}
	activity->had_break = false;
}

static inline void note_action(struct mt_rank_figures *rank, const struct mt_queue *queue,
			       int64_t at_ns)
{
	struct mt_activity *activity = &rank->activity;
	const int64_t silence_ns = mt_elapsed_ns(activity->last_ns, at_ns);

	if (mt_unlikely(activity->had_break)) {
		resume(rank, queue, at_ns);
	} else if (mt_unlikely(silence_ns >= SILENCE_NS_MIN)) {
		activity->longest_silence_ns = MT_MAX(activity->longest_silence_ns, silence_ns);
		if (activity->polled_until_ns > activity->last_ns)
			activity->longest_polled_ns = MT_MAX(
				activity->longest_polled_ns,
				activity->polled_until_ns -
					MT_MAX(activity->last_ns, activity->polling_since_ns));
	}
	activity->last_ns = MT_MAX(activity->last_ns, at_ns);
}

static bool is_timed(const struct mt_request *request, int64_t at_ns)
{
	return at_ns != MT_NO_TIME && !request->queue->is_wire &&
	       request->queue->origin->method != MT_BY_LOG;
}

/* A rank may hang before it has sent or polled anything. */
static void note_ready(struct mt_rank_figures *rank, const struct mt_queue *queue, int64_t at_ns)
{
	if (!rank || rank->activity.first_ns != MT_NO_TIME || at_ns == MT_NO_TIME)
		return;
	rank->activity.last_ns = at_ns;
	rank->origin = queue->origin;
	rank->process = queue->process;
}

static struct mt_traffic *traffic_of(struct mt_figures *figures,
				     const struct mt_connection *connection)
{
	return mt_vec_reserve(&figures->traffic, (size_t)connection->index + 1) ?
		       &figures->traffic.items[connection->index] :
		       NULL;
}

static void count_sort(struct mt_activity *activity, enum mt_op op, uint64_t bytes)
{
	activity->last_sort = (uint8_t)((bytes << 9 | op) * UINT64_C(0x9e3779b97f4a7c15) >>
					(64 - MT_SEND_SORT_BITS));
	activity->sends_by_sort[activity->last_sort]++;
}

static bool count_traffic(struct mt_figures *figures, struct mt_rank_figures *rank,
			  const struct mt_request *request)
{
	struct mt_traffic *traffic = traffic_of(figures, request->connection);
	const struct mt_queue *peer = mt_recorded_peer(request->connection);
	const uint64_t bytes = mt_request_bytes(request);
	const enum mt_op op = request->work.op;

	if (!traffic)
		return false;
	traffic->messages++;
	traffic->bulk_bytes += bytes >= MT_DATA_BYTES_MIN ? bytes : 0;
	traffic->silent_writes += mt_op_is_silent_write(op);
	traffic->last_ns = request->post_ns;
	if (bytes >= PROGRAM_BYTES_MIN && request->queue->type != MT_QP_UD)
		count_sort(&rank->activity, op, bytes);
	if (request->queue->type != MT_QP_RC || !(mt_op_traits(op) & MT_OP_TAKES_RECV))
		return true;
	if (!traffic->needing_receives++ && peer && peer->origin->method == MT_BY_RINGS)
		note_ready(mt_figures_of(figures, peer->origin), peer, peer->created_ns);
	return true;
}

static bool count_receive(struct mt_figures *figures, struct mt_rank_figures *rank,
			  const struct mt_request *request)
{
	const struct mt_queue *queue = request->queue->srq ? request->queue->srq : request->queue;

	if (!mt_vec_reserve(&figures->open_receives, (size_t)queue->index + 1))
		return false;
	figures->open_receives.items[queue->index]++;
	note_ready(rank, queue, request->post_ns);
	return true;
}

bool mt_figures_posted(struct mt_figures *figures, const struct mt_request *request)
{
	struct mt_rank_figures *rank = rank_of(figures, request->queue->origin);

	if (!rank)
		return false;
	if (!is_timed(request, request->post_ns))
		return true;
	if (request->work.op == MT_OP_RECV)
		return count_receive(figures, rank, request);
	note_action(rank, request->queue, request->post_ns);
	mt_victims_posted(&rank->victims, request->post_ns);
	rank->activity.sends++;
	rank->activity.has_protocol_sends |=
		mt_request_first_seen(request) || request->queue->type == MT_QP_UD;
	rank->activity.last_send_ns = request->post_ns;
	if (!request->connection)
		return true;
	if (request->connection->peer_qpn != MT_NO_NUMBER && !count_traffic(figures, rank, request))
		return false;
	return !figures->waits || mt_rates_posted(&figures->rates, request);
}

static bool count_message(struct mt_figures *figures, const struct mt_request *request)
{
	const struct mt_queue *queue = request->queue->srq ? request->queue->srq : request->queue;
	struct mt_traffic *traffic;

	if (request->posting && queue->index < figures->open_receives.capacity)
		figures->open_receives.items[queue->index] -=
			figures->open_receives.items[queue->index] > 0;
	if (!request->connection || request->connection->peer_qpn == MT_NO_NUMBER)
		return true;
	traffic = traffic_of(figures, request->connection);
	if (traffic)
		traffic->received++;
	return traffic;
}

bool mt_figures_retired(struct mt_figures *figures, const struct mt_request *request,
			struct mt_queue_run *run)
{
	struct mt_rank_figures *rank = rank_of(figures, request->queue->origin);

	if (!rank)
		return false;
	if (request->status == MT_STATUS_FLUSH) {
		rank->activity.flushed |= request->queue->stopped_ns == MT_NO_TIME;
	} else if (mt_request_failed(request) && !rank->activity.failed_status) {
		rank->activity.failed_status = request->status;
		rank->activity.failed_connection = request->connection;
	}
	if (figures->waits && request->work.op != MT_OP_RECV &&
	    is_timed(request, request->post_ns) &&
	    !mt_rates_retired(&figures->rates, figures->waits, request, run))
		return false;
	if (request->status != MT_STATUS_SUCCESS || !is_timed(request, request->done_by_ns))
		return true;
	if (request->work.op == MT_OP_RECV && !count_message(figures, request))
		return false;
	if (figures->waits && !mt_victims_retired(&rank->victims, request))
		return false;
	if (request->poll_ns != MT_NO_TIME) {
		note_action(rank, request->queue, request->poll_ns);
		rank->activity.polls++;
	}
	return true;
}

/* None of them is negative. */
static inline void add_ns(int64_t *sum_ns, int64_t more_ns, uint64_t times)
{
	const __uint128_t total_ns = (uint64_t)*sum_ns + (__uint128_t)(uint64_t)more_ns * times;

	*sum_ns = (int64_t)MT_MIN(total_ns, (__uint128_t)MT_TIME_LIMIT_NS);
}

static inline __attribute__((always_inline)) bool
add_waits(struct mt_rank_figures *rank, const struct mt_wait *wait, uint64_t times)
{
	const int64_t own_ns = wait->prompt ? 0 : wait->own_ns, waited_ns = mt_waited_ns(wait);
	struct mt_time_account *time = &rank->time;
	struct mt_lengths *stretches = rank->stretches;

	add_ns(&time->own_ns, own_ns, times);
	add_ns(&time->waited_ns, waited_ns, times);
	add_ns(&time->unanswered_ns, wait->unanswered_ns, times);
	add_ns(&time->sure_ns, wait->unanswered_ns ? wait->unanswered_ns : own_ns, times);
	if (wait->action != MT_ACTION_POLL &&
	    !mt_lengths_add(&stretches[MT_MAY_BE_OWN], wait->at_ns,
			    wait->may_be_own ? waited_ns : own_ns, times))
		return false;
	if (wait->may_be_wait)
		add_ns(&time->may_be_wait_ns, own_ns, times);
	return mt_lengths_add(&stretches[MT_ALL_STRETCHES], wait->at_ns, own_ns, times) &&
	       mt_lengths_add(&stretches[MT_UNANSWERED], wait->at_ns, wait->unanswered_ns, times) &&
	       (wait->action == MT_ACTION_POLL ||
		mt_lengths_add(&stretches[MT_BEFORE_POSTS], wait->at_ns, own_ns, times));
}

bool mt_rank_add_waits(struct mt_rank_figures *rank, const struct mt_wait *wait, uint64_t times)
{
	return add_waits(rank, wait, times);
}

void mt_rank_add_awaited(struct mt_rank_figures *rank, int64_t waited_ns, uint64_t times)
{
	add_ns(&rank->time.awaited_ns, waited_ns, times);
}

bool mt_figures_wait(struct mt_figures *figures, const struct mt_wait *wait)
{
	struct mt_rank_figures *rank = mt_figures_of(figures, wait->origin);
	struct mt_rank_figures *peer = wait->peer ? mt_figures_of(figures, wait->peer) : NULL;

	if (!rank)
		return true;
	if (mt_unlikely(rank->start_up_sends)) {
		rank->start_up_sends -=
			wait->action == MT_ACTION_SEND && wait->at_ns > rank->connected_ns;
		return true;
	}
	if (peer && peer != rank)
		add_ns(&peer->time.awaited_ns, mt_waited_ns(wait), 1);
	else if (!peer && wait->cause == MT_CAUSE_MESSAGE)
		add_ns(&rank->time.waited_for_untraced_ns, mt_waited_ns(wait), 1);
	return add_waits(rank, wait, 1);
}

void mt_figures_free(struct mt_figures *figures)
{
	for (size_t i = 0; i < figures->ranks.capacity; i++) {
		struct mt_rank_figures *rank = figures->ranks.items[i];

		if (!rank)
			continue;
		mt_rank_forget_waits(rank);
		mt_victims_free(&rank->victims);
		free(rank);
	}
	free(figures->ranks.items);
	free(figures->traffic.items);
	free(figures->open_receives.items);
	mt_rates_free(&figures->rates);
}
