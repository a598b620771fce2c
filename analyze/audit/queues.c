/* Checks the flow of requests: sends against receives, and the signaling of a send queue. */
#include <infiniband/verbs.h>
#include <inttypes.h>

#include "analyze/audit/internal.h"
#include "base/units.h"

/*
 * A timed run ends with sends that the peer has stopped receiving, and an unreliable stream may
 * drop some on purpose. Both come after many messages, and the QP is then destroyed in order.
 */
#define STREAM_MESSAGES 100
#define STUCK_NS (100 * MT_NS_PER_MS)

/* What a case about one queue is described from. */
struct flow {
	struct mt_audit *audit;
	const struct mt_queue *queue, *peer;
	const struct mt_request_run *run;
	uint64_t sends, receives;
	bool hung;
	bool in_time; /* receives counts only those that came soon enough */
};

static int hear(struct mt_audit *audit, const struct mt_queue *queue, int64_t at_ns,
		struct mt_error *err)
{
	struct mt_audit_queue *state = mt_audit_queue(audit, queue);
	int64_t *heard;

	if (!state->sent_since_heard || !queue->sends_pending ||
	    state->heard_ns.count - state->heard_first > queue->sends_pending + 1)
		return 0;
	heard = mt_vec_push(&state->heard_ns);
	if (!heard)
		return mt_fail_memory(err);
	*heard = at_ns;
	state->sent_since_heard = false;
	return 0;
}

int64_t mt_first_heard_ns(struct mt_audit_queue *state, int64_t post_ns)
{
	int64_t *heard = state->heard_ns.items;

	while (state->heard_first < state->heard_ns.count && heard[state->heard_first] < post_ns)
		state->heard_first++;
	if (state->heard_first > state->heard_ns.count / 2) {
		state->heard_ns.count -= state->heard_first;
		memmove(heard, heard + state->heard_first, state->heard_ns.count * sizeof(*heard));
		state->heard_first = 0;
	}
	return state->heard_first < state->heard_ns.count ? heard[state->heard_first] : MT_NO_TIME;
}

static void describe_rnr_nak(const void *arg, struct mt_finding *finding)
{
	const struct mt_entry *entry = arg;

	finding->origin = entry->queue->origin;
	finding->qpn = entry->queue->number;
	finding->at_ns = entry->at_ns;
	mt_text_append(
		&finding->text,
		"A send %s QP 0x%x found no receive, and got an RNR NAK. That costs time, and fails "
		"only when the retries run out.",
		entry->queue->is_wire ? "to" : "on", entry->queue->number);
}

static int watch_wire(struct mt_audit *audit, const struct mt_entry *entry, struct mt_error *err)
{
	const struct mt_case found = {
		.kind = MT_NO_RECEIVE,
		.remote = true,
		.likeness = ~(uint64_t)entry->queue->index,
		.describe = describe_rnr_nak,
		.arg = entry,
	};
	struct mt_wire_event_data event;

	mt_record_get(entry->record, &event, sizeof(event));
	return event.event == MT_WIRE_RNR ? mt_findings_add(&audit->findings, &found, err) : 0;
}

int mt_watch_queue(struct mt_audit *audit, const struct mt_entry *entry, struct mt_error *err)
{
	struct mt_audit_queue *state = mt_audit_queue(audit, entry->queue);
	const struct mt_queue *peer;
	int ret;

	if (entry->record->kind == MT_WIRE_EVENT)
		return watch_wire(audit, entry, err);
	if (entry->role == MT_POSTS && entry->work.op != MT_OP_RECV)
		state->sent_since_heard = true;
	else if (entry->role == MT_POSTS)
		state->receives_so_far++;
	if (entry->role != MT_COMPLETES || entry->host_ns == MT_NO_TIME)
		return 0;
	if (!(entry->completion.traits & MT_CQE_GOOD) ||
	    !(entry->completion.traits & MT_CQE_RESPONDER))
		return 0;
	ret = hear(audit, entry->queue, entry->host_ns, err);
	peer = mt_recorded_peer(entry->queue->connection);
	if (!ret && peer && peer->origin->process == entry->queue->origin->process)
		ret = hear(audit, peer, entry->host_ns, err);
	return ret;
}

/* False when out of memory. */
static bool add_to_run(struct mt_request_run *run, const struct mt_request *request)
{
	struct mt_request_ref first;

	if (!run->count) {
		mt_request_ref_take(&first, request);
		free(run->first);
		run->first = mt_memdup(&first, sizeof(first));
		run->gaps = request->gaps;
	}
	if (!run->first)
		return false;
	run->count++;
	return true;
}

static void describe_rnr_error(const void *arg, struct mt_finding *finding)
{
	const struct flow *flow = arg;

	mt_text_append(&finding->text, "The ");
	mt_append_request(&finding->text, flow->run->first);
	mt_text_append(&finding->text,
		       " found no receive posted at the peer, and ran out of RNR retries");
	if (flow->queue->attr)
		mt_text_append(&finding->text, " (rnr_retry is %u)", flow->queue->attr->rnr_retry);
	mt_text_append(&finding->text, ".");
}

static struct mt_case flow_case(const struct flow *flow, enum mt_finding_kind kind,
				void (*describe)(const void *arg, struct mt_finding *finding))
{
	const struct mt_queue *queue = flow->queue;

	return (struct mt_case){
		.kind = kind,
		.fault = true,
		.remote = kind == MT_NO_RECEIVE,
		.likeness = queue->attr ? mt_site_likeness(queue->origin, &queue->attr->site,
							   queue->index) :
					  queue->index,
		.request = flow->run->first,
		.explains = true,
		.describe = describe,
		.arg = flow,
	};
}

static int report_rnr_error(struct mt_audit *audit, const struct mt_request *request,
			    struct mt_error *err)
{
	struct mt_request_ref first;
	const struct mt_request_run run = { &first, 1, request->gaps };
	const struct flow flow = { .audit = audit, .queue = request->queue, .run = &run };
	const struct mt_case found = flow_case(&flow, MT_NO_RECEIVE, describe_rnr_error);
	int ret;

	mt_request_ref_take(&first, request);
	ret = mt_findings_add(&audit->findings, &found, err);
	return ret ? ret : 1;
}

static bool count_unfinished(const struct mt_audit *audit, const struct mt_request *request,
			     struct mt_audit_queue *state)
{
	struct mt_loose_sends *loose = mt_audit_loose(state);

	if (!loose)
		return false;
	loose->ended_ns =
		request->status == MT_STATUS_FLUSH ? request->queue->error_ns : audit->now_ns;
	if (!request->posting || request->work.traits & MT_WQE_SIGNALED)
		loose->unsignaled.count = 0;
	else if (!add_to_run(&loose->unsignaled, request))
		return false;
	return !(mt_op_traits(request->work.op) & MT_OP_TAKES_RECV) ||
	       request->queue->type != MT_QP_RC || add_to_run(&loose->waiting, request);
}

/* A UC or UD send succeeds whether or not it finds a receive. */
static bool count_unanswered(const struct mt_audit *audit, const struct mt_request *request)
{
	const struct mt_queue *queue = request->queue;
	const struct mt_queue *target = mt_recorded_peer(request->connection);
	struct mt_audit_queue *state;
	struct mt_loose_sends *loose;

	if (!target)
		return true;
	state = mt_audit_queue(audit, target);
	loose = mt_audit_loose(state);
	if (!loose || !add_to_run(&loose->unanswered, request))
		return false;
	if (!target->srq && mt_same_clock(queue->origin, target->origin) &&
	    loose->unanswered.count - loose->early.count > state->receives_so_far)
		return add_to_run(&loose->early, request);
	return true;
}

int mt_check_flow(struct mt_audit *audit, const struct mt_request *request,
		  struct mt_audit_queue *state, struct mt_error *err)
{
	const bool flushed = request->status == MT_STATUS_FLUSH;
	/* What is posted to a QP in error is flushed at once, and never takes up room. */
	const bool unfinished = request->outcome == MT_OUTSTANDING ||
				(flushed && request->post_ns < request->queue->error_ns);

	state->failed |= mt_request_failed(request) && !flushed;
	if (request->work.op == MT_OP_RECV) {
		state->receives++;
		state->filled += request->status == MT_STATUS_SUCCESS;
		return 0;
	}
	if (request->status == IBV_WC_RNR_RETRY_EXC_ERR)
		return report_rnr_error(audit, request, err);
	if (unfinished)
		return count_unfinished(audit, request, state) ? 0 : mt_fail_memory(err);
	if (state->loose && !flushed)
		state->loose->unsignaled.count = 0;
	if (request->status != MT_STATUS_SUCCESS ||
	    !(mt_op_traits(request->work.op) & MT_OP_TAKES_RECV))
		return 0;
	if (request->queue->type == MT_QP_UC || request->queue->type == MT_QP_UD)
		return count_unanswered(audit, request) ? 0 : mt_fail_memory(err);
	state->delivered++;
	return 0;
}

static void describe_full(const void *arg, struct mt_finding *finding)
{
	const struct flow *flow = arg;

	mt_text_append(
		&finding->text,
		"The send queue of QP 0x%x, of depth %u, is full of unsignaled requests: %" PRIu64
		" in a row from the ",
		flow->queue->number, flow->queue->attr->max_send_wr, flow->run->count);
	mt_append_request(&finding->text, flow->run->first);
	mt_text_append(
		&finding->text,
		". Only a polled completion frees slots, so every further post fails with ENOMEM.");
}

static void say_no_receive(const struct flow *flow, struct mt_text *text)
{
	const uint64_t missing = flow->sends - flow->receives;

	if (flow->run->count <= missing) {
		mt_text_append(text, "The ");
		mt_append_request(text, flow->run->first);
	} else {
		mt_text_append(text, "%" PRIu64 " send%s", missing, mt_plural(missing));
	}
	mt_text_append(text, " found no receive: the peer, QP 0x%x", flow->peer->number);
	mt_append_origin(text, flow->peer->origin);
	mt_text_append(text, ", %s %" PRIu64 " receive%s%s for %" PRIu64 " message%s.",
		       flow->in_time ? "had" : "posted", flow->receives, mt_plural(flow->receives),
		       flow->in_time ? " in time" : "", flow->sends, mt_plural(flow->sends));
}

static void describe_shortage(const void *arg, struct mt_finding *finding)
{
	const struct flow *flow = arg;

	say_no_receive(flow, &finding->text);
	if (flow->queue->type != MT_QP_RC)
		mt_text_append(&finding->text,
			       " %s drops such a message, and the sender sees a success.",
			       mt_qp_type_name(flow->queue->type));
	else if (flow->queue->attr->rnr_retry == 7)
		mt_text_append(&finding->text, " With rnr_retry 7 it waits for ever.");
}

/* More messages than receives were ever posted: that holds whatever the clocks say. */
static int check_receives(struct flow *flow, struct mt_error *err)
{
	const struct mt_queue *peer = flow->peer;
	const struct mt_audit_queue *own = peer ? mt_audit_queue(flow->audit, peer) : NULL;
	const struct mt_audit_queue *shared =
		peer && peer->srq ? mt_audit_queue(flow->audit, peer->srq) : NULL;
	struct mt_case found;

	/* The other methods see no receive until it completes. */
	if (!flow->run->count || !own || own->failed || peer->was_reset ||
	    peer->origin->method != MT_BY_RINGS)
		return 0;
	flow->receives = own->receives + (shared ? shared->receives : 0);
	if (own->loose && own->loose->early.count) {
		/* A receive that was posted a moment later may still have been in time. */
		flow->in_time = flow->sends <= flow->receives;
		flow->receives = MT_MAX(own->filled, flow->sends - own->loose->early.count);
		flow->run = &own->loose->early;
	}
	if (flow->sends <= flow->receives)
		return 0;
	found = flow_case(flow, MT_NO_RECEIVE, describe_shortage);
	found.evidence = MT_IF_ALL_SEEN;
	found.fault = flow->receives < STREAM_MESSAGES || flow->hung;
	return mt_findings_add(&flow->audit->findings, &found, err);
}

static int check_queue(struct mt_audit *audit, const struct mt_join *join,
		       const struct mt_queue *queue, struct mt_error *err)
{
	const struct mt_audit_queue *state = mt_audit_queue(audit, queue);
	const struct mt_loose_sends *loose = state->loose;
	struct flow flow = { .audit = audit, .queue = queue };

	if (!queue->attr || state->failed || !loose)
		return 0;
	if (queue->attr->max_send_wr && loose->unsignaled.count >= queue->attr->max_send_wr) {
		struct mt_case found;
		int ret;

		flow.run = &loose->unsignaled;
		found = flow_case(&flow, MT_UNSIGNALED_FULL, describe_full);
		/*
		 * Their indices show that none is missing between them, whatever was lost before.
		 */
		if (!(flow.run->first->work.traits & MT_WQE_HAS_INDEX) ||
		    flow.run->gaps != mt_join_gaps(join))
			found.evidence = MT_IF_NO_GAPS;
		ret = mt_findings_add(&audit->findings, &found, err);
		if (ret)
			return ret;
	}
	/* Its messages may have had several peers. */
	if (queue->was_reset)
		return 0;
	flow.peer = queue->type == MT_QP_RC ? mt_recorded_peer(queue->connection) : queue;
	flow.run = queue->type == MT_QP_RC ? &loose->waiting : &loose->unanswered;
	flow.sends = state->delivered + flow.run->count;
	flow.hung = loose->waiting.count && queue->destroyed_ns == MT_NO_TIME &&
		    mt_elapsed_ns(loose->waiting.first->post_ns, loose->ended_ns) >= STUCK_NS;
	return check_receives(&flow, err);
}

int mt_check_queues(struct mt_audit *audit, const struct mt_join *join, struct mt_error *err)
{
	int ret = 0;

	for (size_t i = 0; i < mt_join_queue_count(join) && !ret; i++)
		ret = check_queue(audit, join, mt_join_queue(join, i), err);
	return ret;
}
