#include "replay/plan/compile.h"

#include "replay/plan/access.h"
#include "replay/plan/address.h"
#include "replay/plan/awaits.h"

/* The most that a request takes on a busy link, behind others: 1 Gb/s. */
#define SLOWEST_NS 20000
#define SLOWEST_NS_PER_REQUEST 2000
#define SLOWEST_NS_PER_BYTE 8
#define NOT_REPLAYED UINT64_MAX

/* How far the second reading has come on one queue, and on one end. */
struct queue_state {
	uint64_t posted, received;
	uint64_t inferred; /* of those received, how many a stand-in sends */
	uint64_t unsent; /* of those received, how many were sent before the input begins */
	uint64_t done, taken; /* replayed sends that have retired; those that took a receive */
	uint64_t covered_bytes; /* since its last completion */
	size_t range; /* in usage->dropped */
	bool mid_batch;
};

struct end_state {
	uint64_t sends, arrivals;
	uint64_t counted; /* its arrivals, and those of the ends that are counted at it */
	bool tail_unsignaled;
};

struct compiler {
	struct mt_analysis *analysis;
	struct mt_scan *scan;
	struct mt_plan *plan;
	struct mt_schedule *schedule;
	struct queue_state *queues;
	struct end_state *ends;
	struct mt_step *checks; /* by host */
	struct mt_amount in_flight;
	struct mt_awaits *awaits; /* NULL unless the mode is dependent */
};

static int fail_changed(struct mt_error *err)
{
	return mt_fail(err, EAGAIN, "the input changed while it was read; replay a copy of it");
}

static struct mt_queue_usage *usage_of(const struct compiler *compiler,
				       const struct mt_request *request)
{
	return mt_scan_usage(compiler->scan, request->queue, request->connection);
}

/* Its serial in the schedule, or NOT_REPLAYED. */
static uint64_t *serial_of(const struct compiler *compiler, const struct mt_request *request)
{
	return mt_request_data(compiler->analysis, request);
}

static const struct mt_replay_qp *end_at(const struct compiler *compiler, uint32_t index)
{
	return &compiler->plan->layout.ends.items[index];
}

static int add_checks(struct compiler *compiler, struct mt_error *err)
{
	const struct mt_plan *plan = compiler->plan;
	struct mt_planned_step planned = { .at_ns = MT_NO_TIME, .kind = MT_TIMING_FOLLOWS };
	int ret = 0;

	for (; planned.lane < plan->layout.lanes.count && !ret; planned.lane++) {
		planned.step = compiler->checks[plan->layout.lanes.items[planned.lane].host];
		planned.step.kind = MT_STEP_CHECK;
		ret = mt_schedule_add(compiler->schedule, &planned, NULL, err);
	}
	memset(compiler->checks, 0, plan->ranks.count * sizeof(*compiler->checks));
	return ret;
}

static int place(struct compiler *compiler, const struct mt_draft *draft, struct mt_step *steps,
		 struct mt_error *err)
{
	const struct mt_layout *layout = &compiler->plan->layout;
	int ret = 0;

	if (!layout->params.verify) {
		mt_draft_place(draft, mt_scan_footprint(compiler->scan, draft->post.end),
			       mt_scan_footprint(compiler->scan, draft->post.to), steps);
		return 0;
	}
	if (!mt_draft_fits_sink(draft, layout, compiler->checks))
		ret = add_checks(compiler, err);
	mt_draft_place_verified(draft, layout, compiler->checks, steps);
	return ret;
}

/* planned has the request's timing. */
static int add_request(struct compiler *compiler, struct mt_draft *draft,
		       struct mt_planned_step *planned, uint64_t *serial, struct mt_error *err)
{
	struct end_state *from = &compiler->ends[draft->post.end],
			 *to = &compiler->ends[draft->post.to];
	struct mt_plan *plan = compiler->plan;
	struct mt_step steps[MT_SGE_MAX];
	int ret;

	if (mt_op_traits(draft->post.op) & MT_OP_TAKES_RECV) {
		to->arrivals++;
		compiler->ends[mt_counting_end(&plan->layout, draft->post.to)].counted++;
	}
	if (++from->sends > end_at(compiler, draft->post.end)->sends ||
	    to->arrivals > end_at(compiler, draft->post.to)->receives)
		return fail_changed(err);
	from->tail_unsignaled = !(draft->post.flags & MT_STEP_SIGNALED);
	mt_draft_fit(draft, mt_scan_footprint(compiler->scan, draft->post.end),
		     compiler->scan->options->limits, plan);
	mt_amount_add(&plan->planned, draft->bytes);
	mt_amount_add(&plan->by_op[draft->post.op], draft->bytes);
	plan->from_completions += planned->kind == MT_TIMING_BETWEEN || planned->least_ns;
	planned->lane = end_at(compiler, draft->post.end)->lane;
	ret = place(compiler, draft, steps, err);
	for (uint32_t i = 0; i < draft->sges && !ret; i++) {
		planned->step = steps[i];
		ret = mt_schedule_add(compiler->schedule, planned, i ? NULL : serial, err);
		planned->kind = MT_TIMING_FOLLOWS;
	}
	return ret;
}

static bool is_dropped(const struct mt_queue_usage *usage, struct queue_state *state)
{
	const uint64_t ordinal = state->posted++;
	const struct mt_range *range;

	if (state->range == usage->dropped.count)
		return false;
	range = &usage->dropped.items[state->range];
	if (ordinal + 1 == range->first + range->count)
		state->range++;
	return ordinal >= range->first;
}

static struct mt_planned_step timing_of(const struct compiler *compiler,
					const struct mt_request *request, uint32_t bytes)
{
	struct mt_planned_step planned = { .at_ns = request->post_ns,
					   .clock = mt_clock_of(request),
					   .kind = MT_TIMING_AT };

	if (request->post_ns != MT_NO_TIME)
		return planned;
	planned.kind = MT_TIMING_BETWEEN;
	planned.least_ns = mt_links_fastest_ns(&compiler->scan->links, bytes);
	planned.most_ns =
		SLOWEST_NS + (int64_t)(compiler->in_flight.requests * SLOWEST_NS_PER_REQUEST +
				       compiler->in_flight.bytes * SLOWEST_NS_PER_BYTE);
	return planned;
}

static int add_send(struct compiler *compiler, const struct mt_queue_usage *usage,
		    const struct mt_request *request, const struct mt_replay_op *replayed_op,
		    struct mt_planned_step planned, struct mt_error *err)
{
	struct queue_state *state = &compiler->queues[usage->index];
	const struct mt_datagram_route *route = mt_scan_route(compiler->scan, request);
	struct mt_draft draft;
	int ret;

	if (usage->end == MT_NONE || (!mt_type_is_connected(usage->type) && !route))
		return fail_changed(err);
	draft.post = (struct mt_step){
		.end = usage->end,
		.to = mt_type_is_connected(usage->type) ? usage->sender : route->end,
		.op = (uint8_t)replayed_op->op,
		.flags = replayed_op->flags | (state->mid_batch ? MT_STEP_JOINS : 0),
		.imm = mt_op_traits(replayed_op->op) & MT_OP_HAS_IMM ? request->work.imm : 0,
	};
	draft.bytes = replayed_op->bytes;
	draft.sges = mt_local_accesses(request, replayed_op, draft.local);
	draft.remote = mt_remote_access(request, replayed_op);
	compiler->plan->changes[replayed_op->change]++;
	ret = compiler->awaits ?
		      mt_await_causes(compiler->awaits, request, draft.bytes, &draft.post, err) :
		      0;
	return ret ? ret :
		     add_request(compiler, &draft, &planned, serial_of(compiler, request), err);
}

static int on_posted(void *arg, const struct mt_request *request, struct mt_error *err)
{
	struct compiler *compiler = arg;
	const struct mt_queue_usage *usage = usage_of(compiler, request);
	struct queue_state *state;
	struct mt_replay_op replayed_op;
	bool replayed;
	int ret = 0;

	if (request->work.op == MT_OP_RECV)
		return 0;
	if (!usage)
		return fail_changed(err);
	state = &compiler->queues[usage->index];
	replayed_op = mt_translate_send(request, compiler->scan->options);
	replayed = !is_dropped(usage, state) && !mt_change_skips(replayed_op.change);
	*serial_of(compiler, request) = replayed ? 0 : NOT_REPLAYED;
	if (compiler->awaits)
		mt_awaits_count_send(compiler->awaits, request);
	if (!request->posting)
		return 0;
	if (replayed) {
		mt_amount_add(&compiler->in_flight, replayed_op.bytes);
		ret = add_send(compiler, usage, request, &replayed_op,
			       timing_of(compiler, request, replayed_op.bytes), err);
	}
	state->mid_batch =
		(replayed || state->mid_batch) &&
		(request->posting->flags & (MT_BATCH_KNOWN | MT_BATCH_END)) == MT_BATCH_KNOWN;
	return ret;
}

static int add_completion(struct compiler *compiler, const struct mt_request *request,
			  uint64_t bytes, struct mt_error *err)
{
	const struct mt_planned_step planned = { .at_ns = mt_finished_ns(request),
						 .least_ns = mt_links_fastest_ns(
							 &compiler->scan->links, bytes),
						 .clock = mt_clock_of(request),
						 .kind = MT_TIMING_COMPLETION };

	return planned.at_ns == MT_NO_TIME ?
		       0 :
		       mt_schedule_add(compiler->schedule, &planned, NULL, err);
}

/* The timing of a request that is known only by a completion. */
static struct mt_planned_step timing_before(const struct compiler *compiler,
					    const struct mt_request *request, uint32_t bytes)
{
	return (struct mt_planned_step){ .at_ns = mt_finished_ns(request),
					 .least_ns =
						 mt_links_fastest_ns(&compiler->scan->links, bytes),
					 .clock = mt_clock_of(request),
					 .kind = MT_TIMING_AT };
}

static int complete_send(struct compiler *compiler, const struct mt_queue_usage *usage,
			 const struct mt_request *request, struct mt_error *err)
{
	struct queue_state *state = &compiler->queues[usage->index];
	const struct mt_step sends = { .kind = MT_STEP_AWAIT_SENDS,
				       .end = usage->end,
				       .count = state->done };
	const struct mt_step arrivals = { .kind = MT_STEP_AWAIT_RECEIVES,
					  .end = usage->sender,
					  .count = state->taken };
	int ret = add_completion(compiler, request, state->covered_bytes, err);

	state->covered_bytes = 0;
	if (ret || !request->posting)
		return ret;
	mt_schedule_complete(compiler->schedule, *serial_of(compiler, request),
			     mt_finished_ns(request));
	if (!compiler->awaits)
		return 0;
	ret = mt_await_completion(compiler->awaits, usage, request, sends, err);
	/* A stand-in answers only once it has what had been sent to it by then. */
	if (!ret && mt_type_is_connected(usage->type) && !usage->peer)
		ret = mt_await_in_lane(compiler->awaits, request,
				       end_at(compiler, usage->sender)->lane, arrivals, err);
	return ret;
}

static int retire_send(struct compiler *compiler, const struct mt_queue_usage *usage,
		       const struct mt_request *request, struct mt_error *err)
{
	struct queue_state *state = &compiler->queues[usage->index];
	const struct mt_replay_op replayed_op = mt_translate_send(request, compiler->scan->options);
	int ret = 0;

	if (request->posting) {
		compiler->in_flight.requests--;
		compiler->in_flight.bytes -= replayed_op.bytes;
	} else {
		ret = add_send(compiler, usage, request, &replayed_op,
			       timing_before(compiler, request, replayed_op.bytes), err);
	}
	state->done++;
	state->taken += mt_replay_op_takes_receive(&replayed_op);
	state->covered_bytes += replayed_op.bytes;
	if (ret || request->outcome != MT_COMPLETED || !(replayed_op.flags & MT_STEP_SIGNALED))
		return ret;
	return complete_send(compiler, usage, request, err);
}

static int add_inferred_send(struct compiler *compiler, const struct mt_queue_usage *usage,
			     const struct mt_request *request,
			     const struct mt_replay_op *replayed_op, struct mt_error *err)
{
	struct mt_planned_step planned = timing_before(compiler, request, replayed_op->bytes);
	struct mt_draft draft;

	if (usage->sender == MT_NONE)
		return fail_changed(err);
	draft.post = (struct mt_step){
		.end = usage->sender,
		.to = usage->end,
		.op = usage->type == MT_QP_UD && !mt_replay_op_is_send(replayed_op) ?
			      MT_OP_SEND_IMM :
			      replayed_op->op,
		.flags = replayed_op->flags,
		.imm = mt_op_traits(replayed_op->op) & MT_OP_HAS_IMM ? request->completion->imm : 0,
	};
	draft.bytes = replayed_op->bytes;
	draft.sges = 1;
	draft.local[0] = draft.remote = (struct mt_access){ .bytes = replayed_op->bytes };
	compiler->plan->from_receives++;
	compiler->plan->changes[replayed_op->change]++;
	mt_amount_add(&compiler->plan->recorded, replayed_op->bytes);
	return add_request(compiler, &draft, &planned, NULL, err);
}

/* Whether a receive that the input has before its send shows only that two hosts' clocks differ. */
static bool may_be_skew(const struct compiler *compiler, const struct mt_queue_usage *usage,
			const struct mt_request *request)
{
	const struct mt_queue *peer = mt_recorded_peer(request->connection);

	return peer && !mt_same_clock(peer->origin, request->queue->origin) &&
	       request->poll_ns != MT_NO_TIME && !compiler->analysis->filter &&
	       !mt_join_gaps(compiler->analysis->join) && usage->explained == usage->received.count;
}

static int await_message(struct compiler *compiler, const struct mt_queue_usage *usage,
			 const struct mt_request *request, struct mt_step wait,
			 struct mt_error *err)
{
	struct queue_state *state = &compiler->queues[usage->index];

	wait.count -= state->unsent;
	if (wait.count > compiler->ends[usage->end].counted) {
		if (!may_be_skew(compiler, usage, request) ||
		    wait.count > mt_counted_receives(end_at(compiler, usage->end))) {
			state->unsent++;
			return 0;
		}
		wait = mt_unsure(wait, 0);
	}
	return mt_await_completion(compiler->awaits, usage, request, wait, err);
}

/* Of those that no send accounts for: each that is from an absent QP, and otherwise the last. */
static bool is_inferred(const struct mt_queue_usage *usage, struct queue_state *state,
			const struct mt_connection *connection)
{
	const bool is_absent = connection && connection->datagram && !connection->peer;
	const bool inferred =
		state->received > usage->explained + state->inferred ||
		(is_absent && usage->explained + state->inferred < usage->received.count);

	state->inferred += inferred;
	return inferred;
}

static int retire_receive(struct compiler *compiler, const struct mt_queue_usage *usage,
			  const struct mt_request *request, struct mt_error *err)
{
	struct mt_step wait = { .kind = MT_STEP_AWAIT_RECEIVES };
	struct mt_replay_op replayed_op;
	int ret = 0;

	if (!mt_translate_receive(request, compiler->scan->options, &replayed_op) ||
	    mt_change_skips(replayed_op.change))
		return 0;
	if (!usage || usage->end == MT_NONE)
		return fail_changed(err);
	wait.end = usage->end;
	wait.count = ++compiler->queues[usage->index].received;
	if (is_inferred(usage, &compiler->queues[usage->index], request->connection))
		ret = add_inferred_send(compiler, usage, request, &replayed_op, err);
	if (!ret)
		ret = add_completion(compiler, request, replayed_op.bytes, err);
	return ret || !compiler->awaits ? ret : await_message(compiler, usage, request, wait, err);
}

static int on_retired(void *arg, const struct mt_request *request, struct mt_error *err)
{
	struct compiler *compiler = arg;
	const struct mt_queue_usage *usage = usage_of(compiler, request);

	if (request->work.op == MT_OP_RECV)
		return retire_receive(compiler, usage, request, err);
	if (!usage)
		return fail_changed(err);
	return *serial_of(compiler, request) == NOT_REPLAYED ?
		       0 :
		       retire_send(compiler, usage, request, err);
}

static int finish(struct compiler *compiler, struct mt_error *err)
{
	struct mt_plan *plan = compiler->plan;
	int ret = plan->layout.params.verify ? add_checks(compiler, err) : 0;

	if (!ret)
		ret = mt_schedule_finish(compiler->schedule, err);
	for (uint32_t i = 0; i < plan->layout.ends.count && !ret; i++) {
		if (compiler->ends[i].sends != end_at(compiler, i)->sends)
			return fail_changed(err);
		plan->changes[MT_SIGNALED_TAIL] += compiler->ends[i].tail_unsignaled;
	}
	return ret;
}

int mt_compile(struct mt_scan *scan, const struct mt_source_factory *input, struct mt_error *err)
{
	struct compiler compiler = {
		.scan = scan,
		.plan = scan->plan,
		.queues = calloc(scan->usages.count, sizeof(struct queue_state)),
		.ends = calloc(scan->plan->layout.ends.count, sizeof(struct end_state)),
		.checks = calloc(scan->plan->ranks.count, sizeof(struct mt_step)),
	};
	static const struct mt_analysis_ops ops = { .request_bytes = sizeof(uint64_t),
						    .posted = on_posted,
						    .retired = on_retired };
	struct mt_pass *pass = NULL;
	int ret = compiler.queues && compiler.ends && compiler.checks ? 0 : mt_fail_memory(err);

	if (!ret)
		ret = mt_schedule_new(scan->options, scan->plan, &compiler.schedule, err);
	if (!ret && scan->options->mode == MT_DEPENDENT)
		ret = mt_awaits_new(scan, compiler.schedule, &compiler.awaits, err);
	if (!ret)
		ret = mt_plan_pass(scan->options, &pass, err);
	if (!ret)
		ret = mt_pass_add(pass, &ops, &compiler, &compiler.analysis, err);
	if (!ret)
		ret = mt_plan_read(pass, input, scan->options, err);
	if (!ret)
		ret = finish(&compiler, err);
	mt_pass_free(pass);
	mt_awaits_free(compiler.awaits);
	mt_schedule_free(compiler.schedule);
	free(compiler.checks);
	free(compiler.ends);
	free(compiler.queues);
	return ret;
}
