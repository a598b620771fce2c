/* From steps to work requests. */
#include "replay/run/worker.h"

int mt_cursor_step(struct mt_worker *worker, struct mt_cursor *cursor)
{
	const int ret = mt_script_next(cursor->script, &cursor->step, &worker->grade.why);

	if (ret <= 0)
		cursor->step = NULL;
	return MT_MIN(ret, 0);
}

static enum ibv_wr_opcode verbs_opcode(enum mt_op op)
{
	switch (op) {
	case MT_OP_SEND_IMM:
		return IBV_WR_SEND_WITH_IMM;
	case MT_OP_RDMA_WRITE:
		return IBV_WR_RDMA_WRITE;
	case MT_OP_RDMA_WRITE_IMM:
		return IBV_WR_RDMA_WRITE_WITH_IMM;
	case MT_OP_RDMA_READ:
		return IBV_WR_RDMA_READ;
	case MT_OP_ATOMIC_CS:
		return IBV_WR_ATOMIC_CMP_AND_SWP;
	case MT_OP_ATOMIC_FA:
		return IBV_WR_ATOMIC_FETCH_AND_ADD;
	default:
		return IBV_WR_SEND;
	}
}

static bool is_atomic(const struct mt_step *step)
{
	return step->op == MT_OP_ATOMIC_CS || step->op == MT_OP_ATOMIC_FA;
}

static int find_destination(struct mt_worker *worker, uint32_t from, uint32_t to,
			    struct mt_destination *destination)
{
	const struct mt_endpoint *endpoint = worker->endpoint;

	destination->qpn = endpoint->contacts.qpns[to];
	destination->ah =
		mt_map_get(&endpoint->address_handles, from, endpoint->layout->ends.items[to].side);
	return destination->ah ?
		       0 :
		       mt_fail(&worker->grade.why, EPROTO, "a request has no route in the plan");
}

static int aim(struct mt_worker *worker, const struct mt_step *step, struct ibv_send_wr *wr,
	       struct mt_destination *destination)
{
	const struct mt_endpoint *endpoint = worker->endpoint;
	const enum mt_qp_type type = endpoint->layout->ends.items[step->end].type;
	const uint32_t side = endpoint->layout->ends.items[step->to].side;
	const uint64_t address = endpoint->contacts.sides[side].address + step->remote;
	const uint32_t rkey = endpoint->contacts.rkeys[side][step->remote_area];
	const int ret = mt_type_is_connected(type) ?
				0 :
				find_destination(worker, step->end, step->to, destination);

	if (type == MT_QP_UD) {
		wr->wr.ud.ah = destination->ah;
		wr->wr.ud.remote_qpn = destination->qpn;
		wr->wr.ud.remote_qkey = MT_REPLAY_QKEY;
	} else if (is_atomic(step)) {
		/* A swap of 0 for 0 leaves the word to count the additions. */
		wr->wr.atomic.remote_addr = address;
		wr->wr.atomic.compare_add = step->op == MT_OP_ATOMIC_FA;
		wr->wr.atomic.swap = 0;
		wr->wr.atomic.rkey = rkey;
	} else {
		wr->wr.rdma.remote_addr = address;
		wr->wr.rdma.rkey = rkey;
	}
	endpoint->qps[step->end].last_to = step->to;
	return ret;
}

/* Makes a write's last bytes its number. Gives how many those are. */
static uint32_t end_with_number(const struct mt_endpoint *endpoint, const struct mt_batch *batch,
				uint32_t number, uint32_t bytes, struct ibv_send_wr *wr)
{
	const struct mt_replay_qp *end = &endpoint->layout->ends.items[batch->end];
	const uint32_t width = mt_flag_width(MT_OP_RDMA_WRITE, bytes);
	const uint64_t slot =
		(endpoint->qps[batch->end].posted + batch->count) % mt_flag_ring_slots(end);
	volatile uint32_t *word =
		mt_flag_at(endpoint, batch->end, end->flag_ring + slot * MT_FLAG_BYTES);
	struct ibv_sge *last = &wr->sg_list[wr->num_sge - 1];

	*word = htole32(number);
	last->addr = (uintptr_t)word + width - last->length;
	last->lkey = mt_live_side_of(endpoint, batch->end)->flags.mrs.items[0]->lkey;
	return width;
}

/* Moves a write or an atomic so that it leaves its number in the flag that its target reads. */
static void aim_at_flag(const struct mt_endpoint *endpoint, const struct mt_cursor *cursor,
			uint32_t bytes, struct ibv_send_wr *wr)
{
	const struct mt_step *step = cursor->step;
	const struct mt_side_contact *target = mt_contact_of(endpoint, step->to);
	const uint64_t flag = target->flag_address + step->flag_line * MT_FLAG_LINE_BYTES;
	const uint64_t number = step->imm + (uint64_t)cursor->loop * step->flag_stride;

	if (is_atomic(step)) {
		wr->wr.atomic.remote_addr = flag;
		wr->wr.atomic.compare_add = step->op == MT_OP_ATOMIC_FA ? 1 : number - 1;
		wr->wr.atomic.swap = number;
		wr->wr.atomic.rkey = target->flag_rkey;
		return;
	}
	wr->wr.rdma.remote_addr =
		flag + end_with_number(endpoint, &cursor->batch, (uint32_t)number, bytes, wr) -
		bytes;
	wr->wr.rdma.rkey = target->flag_rkey;
}

/* Leaves the cursor on the request's last step. */
static int gather(struct mt_worker *worker, struct mt_cursor *cursor, const struct mt_arena *arena,
		  struct ibv_send_wr *wr, uint32_t *bytes)
{
	struct mt_batch *batch = &cursor->batch;

	wr->sg_list = &batch->sges[batch->sge_count];
	wr->num_sge = 0;
	for (;;) {
		const struct mt_step *step = cursor->step;
		int ret;

		/* To mlx5 an entry of length 0 means 2 GiB. */
		if (step->bytes)
			wr->sg_list[wr->num_sge++] =
				(struct ibv_sge){ arena->address + step->local, step->bytes,
						  arena->mrs.items[step->local_area]->lkey };
		*bytes += step->bytes;
		if (step->kind == MT_STEP_POST)
			break;
		ret = mt_cursor_step(worker, cursor);
		if (ret || !cursor->step)
			return ret ? ret :
				     mt_fail(&worker->grade.why, EPROTO, "a request is cut short");
	}
	batch->sge_count += (uint32_t)wr->num_sge;
	return 0;
}

/* The CPU copies inline data, so it comes from host memory wherever the arena is. */
static void make_inline(struct mt_worker *worker, const struct mt_arena *arena,
			const struct mt_live_qp *qp, uint32_t bytes, struct ibv_send_wr *wr)
{
	if (bytes > qp->inline_bytes) {
		worker->grade.counters.inlines_dropped++;
		return;
	}
	wr->send_flags |= IBV_SEND_INLINE;
	for (int i = 0; i < wr->num_sge; i++)
		wr->sg_list[i].addr = (uintptr_t)worker->pool->pattern +
				      (wr->sg_list[i].addr - arena->address) % MT_PATTERN_PERIOD;
}

/* Only a completion frees a queue's entries, or shows that its last request is done. */
static void settle_signal(struct mt_worker *worker, struct mt_batch *batch, uint16_t flags,
			  uint32_t bytes, struct ibv_send_wr *wr)
{
	const struct mt_layout *layout = worker->endpoint->layout;
	const struct mt_replay_qp *end = &layout->ends.items[batch->end];
	struct mt_live_qp *qp = &worker->endpoint->qps[batch->end];
	const uint64_t count = qp->posted + batch->count + 1;
	uint32_t marks = (end->stand_in || flags & MT_STEP_INFERRED ? MT_MARK_STAND_IN : 0) |
			 (flags & MT_STEP_SIGNAL_ADDED ? MT_MARK_SIGNAL_ADDED : 0);
	bool signaled = flags & MT_STEP_SIGNALED;

	if (!signaled && (qp->unsignaled + 1 >= qp->depth ||
			  count - qp->drains == end->sends * layout->params.loops)) {
		signaled = true;
		marks |= MT_MARK_SIGNAL_ADDED;
		worker->grade.counters.signals_added++;
	}
	wr->wr_id = mt_wr_id(marks, batch->end, count);
	qp->unsignaled++;
	qp->unsignaled_bytes += bytes;
	if (!signaled)
		return;
	wr->send_flags |= IBV_SEND_SIGNALED;
	batch->signaled++;
	if (qp->unsignaled_bytes > atomic_load_explicit(&worker->burst_bytes, memory_order_relaxed))
		atomic_store_explicit(&worker->burst_bytes, qp->unsignaled_bytes,
				      memory_order_relaxed);
	qp->unsignaled = 0;
	qp->unsignaled_bytes = 0;
}

static bool takes_receive(const struct mt_step *step)
{
	return step->op == MT_OP_SEND || step->op == MT_OP_SEND_IMM ||
	       step->op == MT_OP_RDMA_WRITE_IMM;
}

static int add_request(struct mt_worker *worker, struct mt_cursor *cursor)
{
	const struct mt_endpoint *endpoint = worker->endpoint;
	struct mt_batch *batch = &cursor->batch;
	const struct mt_arena *arena = mt_live_side_of(endpoint, batch->end)->arena;
	struct ibv_send_wr *wr = &batch->wrs[batch->count];
	uint32_t bytes = 0;
	int ret = gather(worker, cursor, arena, wr, &bytes);
	const struct mt_step *step = cursor->step;

	if (!ret)
		ret = aim(worker, step, wr, &batch->destinations[batch->count]);
	if (ret)
		return ret;
	wr->next = wr + 1;
	wr->opcode = verbs_opcode(step->op);
	wr->imm_data = htobe32(step->imm);
	wr->send_flags = (step->flags & MT_STEP_SOLICITED ? IBV_SEND_SOLICITED : 0) |
			 (step->flags & MT_STEP_FENCE ? IBV_SEND_FENCE : 0);

	if (step->flags & MT_STEP_INLINE)
		make_inline(worker, arena, &endpoint->qps[batch->end], bytes, wr);
	if (step->flags & MT_STEP_AWAITED)
		aim_at_flag(endpoint, cursor, bytes, wr);
	settle_signal(worker, batch, step->flags, bytes, wr);
	if (takes_receive(step))
		batch->receivers[batch->takes++] = step->to;
	batch->bytes += bytes;
	batch->count++;
	return mt_cursor_step(worker, cursor);
}

static bool joins(const struct mt_batch *batch, const struct mt_step *step)
{
	return step && step->kind <= MT_STEP_SCATTER && step->flags & MT_STEP_JOINS &&
	       step->end == batch->end;
}

static uint32_t rq_of(const struct mt_endpoint *endpoint, uint32_t end)
{
	return endpoint->layout->ends.items[end].rq;
}

int mt_batch_build(struct mt_worker *worker, struct mt_cursor *cursor)
{
	const struct mt_endpoint *endpoint = worker->endpoint;
	const struct mt_live_qp *qp = &endpoint->qps[cursor->step->end];
	/* More than this could never find room, behind the sends that no completion will free. */
	uint32_t most = MT_MIN(qp->depth - qp->unsignaled, endpoint->layout->params.batch);
	struct mt_batch *batch = &cursor->batch;
	int ret = 0;

	batch->end = cursor->step->end;
	batch->sge_count = batch->takes = batch->signaled = 0;
	batch->bytes = 0;
	do {
		const struct mt_step *step = cursor->step;
		const uint32_t receives =
			takes_receive(step) ?
				mt_rq_window(
					&endpoint->layout->rqs.items[rq_of(endpoint, step->to)]) :
				UINT32_MAX;

		if (batch->count == most || batch->takes >= receives) {
			worker->grade.counters.batches_split++;
			break;
		}
		ret = add_request(worker, cursor);
	} while (!ret && joins(batch, cursor->step));
	if (!ret)
		batch->wrs[batch->count - 1].next = NULL;
	return ret;
}

static bool take_receive(const struct mt_endpoint *endpoint, uint32_t index)
{
	struct mt_live_rq *rq = &endpoint->rqs[index];
	_Atomic uint64_t *limit =
		endpoint->layout->rqs.items[index].senders ? &rq->granted : &rq->posted;
	uint64_t taken = atomic_load_explicit(&rq->taken, memory_order_relaxed);

	/* Pairs with the release in mt_endpoint_post_receive(). */
	while (taken < atomic_load_explicit(limit, memory_order_acquire)) {
		if (atomic_compare_exchange_weak(&rq->taken, &taken, taken + 1))
			return true;
	}
	return false;
}

bool mt_batch_take_receives(const struct mt_worker *worker, const struct mt_batch *batch)
{
	const struct mt_endpoint *endpoint = worker->endpoint;
	uint32_t count = 0;

	while (count < batch->takes &&
	       take_receive(endpoint, rq_of(endpoint, batch->receivers[count])))
		count++;
	if (count == batch->takes)
		return true;
	/* Two threads that each kept a part of an SRQ would wait for each other. */
	while (count--)
		atomic_fetch_sub(&endpoint->rqs[rq_of(endpoint, batch->receivers[count])].taken, 1);
	return false;
}

static int post(struct mt_worker *worker, const struct mt_batch *batch)
{
	const struct mt_endpoint *endpoint = worker->endpoint;
	const uint32_t end = batch->end, count = batch->count, signaled = batch->signaled;
	struct mt_live_qp *qp = &endpoint->qps[end];
	struct ibv_send_wr *bad;
	int error;

	for (uint32_t i = 1; i <= count && signaled; i++)
		atomic_store_explicit(&qp->post_ticks[(qp->posted + i) & qp->ticks_mask],
				      worker->pacer.now, memory_order_relaxed);
	error = qp->dci.verbs ? mt_mlx5_post_dc(&qp->dci, batch->wrs, batch->destinations) :
				ibv_post_send(qp->qp, batch->wrs, &bad);
	if (error)
		return mt_fail(&worker->grade.why, EREMOTEIO, "%s refused a request on QP 0x%x: %s",
			       mt_live_side_of(endpoint, end)->device->name, qp->qp->qp_num,
			       strerror(error));
	qp->posted += count;
	if (signaled)
		mt_worker_expect(worker, endpoint->layout->ends.items[end].send_cq, signaled);
	mt_worker_progress(worker);
	return 0;
}

int mt_batch_post(struct mt_worker *worker, struct mt_batch *batch)
{
	const struct mt_endpoint *endpoint = worker->endpoint;
	struct mt_replay_counters *counters = &worker->grade.counters;
	const int ret = post(worker, batch);

	if (ret)
		return ret;
	for (uint32_t i = 0; i < batch->takes && endpoint->looped_back; i++)
		mt_worker_expect(worker, endpoint->layout->ends.items[batch->receivers[i]].recv_cq,
				 1);
	counters->requests += batch->count;
	counters->bytes += batch->bytes;
	atomic_store_explicit(&worker->requests, counters->requests, memory_order_relaxed);
	worker->last_post = worker->pacer.now;
	worker->idle_polls = 0;
	batch->count = 0;
	return 0;
}

int mt_post_drain(struct mt_worker *worker, uint32_t end)
{
	struct mt_live_qp *qp = &worker->endpoint->qps[end];
	struct ibv_send_wr wr = { .wr_id = mt_wr_id(MT_MARK_STAND_IN, end, qp->posted + 1),
				  .opcode = IBV_WR_RDMA_WRITE,
				  .send_flags = IBV_SEND_SIGNALED };
	struct mt_destination destination = { 0 };
	const struct mt_batch batch = {
		.wrs = &wr, .destinations = &destination, .count = 1, .signaled = 1, .end = end
	};
	const int ret = aim(
		worker, &(struct mt_step){ .end = end, .to = qp->last_to, .op = MT_OP_RDMA_WRITE },
		&wr, &destination);

	if (ret)
		return ret;
	qp->unsignaled = 0;
	qp->drains++;
	worker->grade.counters.drains_added++;
	mt_pacer_read(&worker->pacer);
	return post(worker, &batch);
}
