#include "replay/verbs/endpoint.h"

#include "base/units.h"
#include "replay/verbs/connect.h"

/*
 * A device limits a send queue in bytes, so a deep one with large WQEs may have to be made
 * shallower.
 */
#define DEPTH_WORTH_KEEPING 1024U

static int fail_create(const struct mt_device *device, const char *what, uint64_t entries,
		       struct mt_error *err)
{
	return mt_fail_errno(err, "%s cannot create %s of %s entries", device->name, what,
			     mt_show_count(entries).text);
}

static const struct mt_arena *find_arena(const struct mt_endpoint *endpoint, uint32_t index,
					 const struct mt_gpu *gpu)
{
	const struct mt_replay_side *sides = endpoint->layout->sides.items;

	for (uint32_t i = 0; i < index && endpoint->looped_back; i++)
		if (sides[i].nic == sides[index].nic && endpoint->sides[i].arena->gpu == gpu)
			return endpoint->sides[i].arena;
	return NULL;
}

static int open_memory(struct mt_endpoint *endpoint, uint32_t index,
		       const struct mt_endpoint_options *options, struct mt_error *err)
{
	const struct mt_replay_side *side = &endpoint->layout->sides.items[index];
	const struct mt_arena_shape shape = { side->arena_bytes,
					      &endpoint->layout->areas.items[side->first_area],
					      side->areas };
	const struct mt_replay_mr flag_area = { .bytes = side->flag_bytes,
						.flags = shape.areas->flags & MT_AREA_RELAXED };
	const struct mt_arena_shape flags = { side->flag_bytes, &flag_area, 1 };
	const struct mt_gpu *gpu = options->gpus[side->responder];
	struct mt_live_side *live = &endpoint->sides[index];
	int ret = 0;

	live->arena = find_arena(endpoint, index, gpu);
	if (!live->arena) {
		live->arena = &live->own_arena;
		ret = mt_arena_open(&live->own_arena, live->device, &shape, gpu,
				    options->registration, err);
	}
	if (!ret && side->flag_bytes)
		ret = mt_arena_open(&live->flags, live->device, &flags, NULL, options->registration,
				    err);
	/* libmlx5 would copy a small message out of its CQE with the CPU. */
	return !ret && gpu && setenv("MLX5_SCATTER_TO_CQE", "0", 1) ? mt_fail_memory(err) : ret;
}

static int open_side(struct mt_endpoint *endpoint, uint32_t index,
		     const struct mt_endpoint_options *options, struct mt_error *err)
{
	struct mt_live_side *live = &endpoint->sides[index];
	int ret;

	live->device =
		&options->devices[endpoint->layout->sides.items[index].nic % options->device_count];
	ret = open_memory(endpoint, index, options, err);
	if (ret)
		return ret;
	endpoint->contacts.sides[index] = (struct mt_side_contact){
		.port = live->device->address,
		.address = live->arena->address,
		.flag_address = live->flags.address,
		.flag_rkey = live->flags.mrs.count ? live->flags.mrs.items[0]->rkey : 0,
	};
	for (size_t i = 0; i < live->arena->mrs.count; i++)
		endpoint->contacts.rkeys[index][i] = live->arena->mrs.items[i]->rkey;
	return 0;
}

static void count_cq_entries(const struct mt_endpoint *endpoint, uint64_t *entries,
			     uint32_t *last_cq)
{
	const struct mt_layout *layout = endpoint->layout;

	for (size_t i = 0; i < layout->ends.count; i++) {
		const struct mt_replay_qp *end = &layout->ends.items[i];

		if (!mt_side_is_here(endpoint->layout, end->side))
			continue;
		entries[end->send_cq] += end->depth;
		entries[end->recv_cq] += 1;
		/* The QPs of an SRQ mostly share a CQ too, which then needs its depth once. */
		if (end->rq != MT_NONE && last_cq[end->rq] != end->recv_cq + 1) {
			entries[end->recv_cq] += layout->rqs.items[end->rq].depth;
			last_cq[end->rq] = end->recv_cq + 1;
		}
	}
}

static int create_cq(struct mt_endpoint *endpoint, const struct mt_replay_qp *end, bool for_sends,
		     const uint64_t *entries_by_cq, struct mt_error *err)
{
	const struct mt_device *device = endpoint->sides[end->side].device;
	const uint32_t index = for_sends ? end->send_cq : end->recv_cq;
	const uint64_t entries = entries_by_cq[index];
	struct mt_live_cq *cq = &endpoint->cqs[index];
	/* Only many deep queues, all full at once, could overrun the largest CQ. */
	const int size = (int)MT_MIN(entries, (uint64_t)device->attr.max_cqe);

	if (!cq->cq && end->tuning.flags & (for_sends ? MT_LARGE_SEND_CQES : MT_LARGE_RECV_CQES)) {
		cq->cq = mt_mlx5_create_large_cq(device->context, (uint32_t)size);
		endpoint->shortfalls[MT_NO_LARGE_CQES] += !cq->cq;
	}
	if (!cq->cq)
		cq->cq = ibv_create_cq(device->context, size, NULL, NULL, 0);
	if (!cq->cq)
		return fail_create(device, "a CQ", entries, err);
	return cq->cq->context == device->context ?
		       0 :
		       mt_fail(err, EPROTO, "the plan has one CQ on two devices");
}

static int create_cqs(struct mt_endpoint *endpoint, struct mt_error *err)
{
	const struct mt_layout *layout = endpoint->layout;
	uint64_t *entries = calloc(layout->params.cqs + 1, sizeof(*entries));
	uint32_t *last_cq = calloc(layout->rqs.count + 1, sizeof(*last_cq));
	int ret = entries && last_cq ? 0 : mt_fail_memory(err);

	if (!ret)
		count_cq_entries(endpoint, entries, last_cq);
	for (uint32_t i = 0; i < layout->ends.count && !ret; i++) {
		const struct mt_replay_qp *end = &layout->ends.items[i];

		if (!mt_side_is_here(layout, end->side))
			continue;
		ret = create_cq(endpoint, end, true, entries, err);
		if (!ret)
			ret = create_cq(endpoint, end, false, entries, err);
	}
	free(last_cq);
	free(entries);
	return ret;
}

static int create_srq(const struct mt_device *device, uint32_t depth, struct ibv_srq **srq,
		      struct mt_error *err)
{
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = depth, .max_sge = 1 } };

	*srq = ibv_create_srq(device->pd, &attr);
	return *srq ? 0 : fail_create(device, "an SRQ", depth, err);
}

static int create_srqs(struct mt_endpoint *endpoint, struct mt_error *err)
{
	const struct mt_layout *layout = endpoint->layout;
	int ret = 0;

	for (size_t i = 0; i < layout->rqs.count && !ret; i++) {
		const struct mt_replay_rq *rq = &layout->rqs.items[i];
		const struct mt_device *device = endpoint->sides[rq->side].device;

		if (rq->shared && device)
			ret = create_srq(device, rq->depth, &endpoint->rqs[i].srq, err);
	}
	for (size_t i = 0; i < layout->ends.count && !ret; i++) {
		const struct mt_replay_qp *end = &layout->ends.items[i];
		struct mt_live_side *side = &endpoint->sides[end->side];

		if (end->is_dc_target && end->rq == MT_NONE && side->device && !side->empty_srq)
			ret = create_srq(side->device, 1, &side->empty_srq, err);
	}
	return ret;
}

static struct ibv_qp_init_attr describe_qp(const struct mt_endpoint *endpoint,
					   const struct mt_replay_qp *end,
					   const struct mt_live_qp *live)
{
	struct ibv_qp_init_attr attr = {
		.send_cq = endpoint->cqs[end->send_cq].cq,
		.recv_cq = endpoint->cqs[end->recv_cq].cq,
		.cap = { .max_send_wr = live->depth,
			 .max_send_sge = end->sges,
			 .max_inline_data = live->inline_bytes,
			 .max_recv_wr = 1,
			 .max_recv_sge = 1 },
		.qp_type = end->type == MT_QP_UD ? IBV_QPT_UD :
			   end->type == MT_QP_UC ? IBV_QPT_UC :
						   IBV_QPT_RC,
	};

	if (end->rq != MT_NONE) {
		attr.srq = endpoint->rqs[end->rq].srq;
		attr.cap.max_recv_wr = attr.srq ? 0 : endpoint->layout->rqs.items[end->rq].depth;
	} else if (end->is_dc_target) {
		attr.srq = endpoint->sides[end->side].empty_srq;
	}
	return attr;
}

static struct ibv_qp *try_qp(struct mt_endpoint *endpoint, const struct mt_replay_qp *end,
			     struct ibv_qp_init_attr attr)
{
	const struct mt_device *device = endpoint->sides[end->side].device;
	const bool out_of_order =
		end->tuning.flags & MT_OUT_OF_ORDER && mt_type_is_reliable(end->type);
	struct mt_mlx5_qp_options options = { .out_of_order = out_of_order,
					      .is_dci = end->type == MT_QP_DC && !end->is_dc_target,
					      .is_dct = end->is_dc_target,
					      .atomics = device->limits.atomics };
	struct ibv_qp *qp = out_of_order ? mt_mlx5_create_qp(device->pd, &attr, options) : NULL;

	if (qp)
		return qp;
	options.out_of_order = false;
	qp = end->type == MT_QP_DC ? mt_mlx5_create_qp(device->pd, &attr, options) :
				     ibv_create_qp(device->pd, &attr);
	endpoint->shortfalls[MT_NO_OUT_OF_ORDER] += qp && out_of_order;
	return qp;
}

/* No query tells how much inline data a device takes, so ask for less until it agrees. */
static int create_qp(struct mt_endpoint *endpoint, const struct mt_replay_qp *end,
		     struct mt_live_qp *live, struct mt_error *err)
{
	const struct mt_device *device = endpoint->sides[end->side].device;

	live->depth = end->depth;
	live->inline_bytes = end->inline_bytes;
	while (!(live->qp = try_qp(endpoint, end, describe_qp(endpoint, end, live)))) {
		if (live->depth > DEPTH_WORTH_KEEPING)
			live->depth /= 2;
		else if (live->inline_bytes)
			live->inline_bytes = live->inline_bytes * 7 / 8;
		else if (end->type == MT_QP_DC)
			return mt_fail(err, EOPNOTSUPP,
				       "%s cannot create a DC QP: %s; --dc off sends on RC",
				       device->name, strerror(errno));
		else
			return fail_create(device, "a QP", end->depth, err);
	}
	endpoint->shortfalls[MT_LOWER_DEPTH] +=
		live->depth < end->depth || end->tuning.flags & MT_DEPTH_LOWERED;
	if (end->type == MT_QP_DC && !end->is_dc_target)
		live->dci = mt_mlx5_dci_of(live->qp);
	while (live->ticks_mask < live->depth - 1)
		live->ticks_mask = live->ticks_mask * 2 + 1;
	live->post_ticks = calloc((size_t)live->ticks_mask + 1, sizeof(*live->post_ticks));
	if (!live->post_ticks)
		return mt_fail_memory(err);
	if (end->rq != MT_NONE) {
		endpoint->rqs[end->rq].qp = live->qp;
		endpoint->rqs[end->rq].marks = end->stand_in ? MT_MARK_STAND_IN : 0;
	}
	return 0;
}

/* A DC target has a number only once it is started. */
static int open_qp(struct mt_endpoint *endpoint, uint32_t index, struct mt_error *err)
{
	struct mt_live_qp *live = &endpoint->qps[index];
	int ret = create_qp(endpoint, &endpoint->layout->ends.items[index], live, err);

	if (!ret)
		ret = mt_endpoint_start_qp(endpoint, index, err);
	if (ret)
		return ret;
	endpoint->contacts.qpns[index] = live->qp->qp_num;
	return mt_map_put(&endpoint->qp_by_number, live->qp->qp_num, (uintptr_t)live->qp->context,
			  live) ?
		       0 :
		       mt_fail_memory(err);
}

int mt_endpoint_post_receive(const struct mt_endpoint *endpoint, uint32_t index, uint32_t buffer,
			     struct mt_error *err)
{
	const struct mt_replay_rq *rq = &endpoint->layout->rqs.items[index];
	const struct mt_arena *arena = endpoint->sides[rq->side].arena;
	struct mt_live_rq *live = &endpoint->rqs[index];
	const uint64_t nth = atomic_fetch_add_explicit(&live->begun, 1, memory_order_relaxed);
	const uint64_t place = endpoint->layout->params.verify ? buffer : nth % rq->buffers;
	struct ibv_sge sge = { arena->address + rq->offset + place * rq->room_bytes, rq->room_bytes,
			       arena->mrs.items[rq->area]->lkey };
	struct ibv_recv_wr wr = { .wr_id = mt_wr_id(live->marks, index, buffer) | MT_WR_RECEIVE,
				  .sg_list = &sge,
				  .num_sge = 1 };
	struct ibv_recv_wr *bad;
	int error;

	if (nth >= rq->receives * endpoint->layout->params.loops)
		return 0;
	error = live->srq ? ibv_post_srq_recv(live->srq, &wr, &bad) :
			    ibv_post_recv(live->qp, &wr, &bad);
	if (error)
		return mt_fail(err, error, "%s refused a receive: %s",
			       endpoint->sides[rq->side].device->name, strerror(error));
	/* Pairs with the acquire in the sender that takes this receive. */
	atomic_fetch_add_explicit(&live->posted, 1, memory_order_release);
	return 0;
}

static int fill_rqs(struct mt_endpoint *endpoint, struct mt_error *err)
{
	int ret = 0;

	for (uint32_t i = 0; i < endpoint->layout->rqs.count; i++) {
		const struct mt_replay_rq *rq = &endpoint->layout->rqs.items[i];

		endpoint->rqs[i].granted =
			mt_rq_needs_credits(endpoint->layout, rq) ? mt_rq_window(rq) : UINT64_MAX;
		for (uint32_t n = 0; endpoint->rqs[i].qp && n < rq->depth && !ret; n++)
			ret = mt_endpoint_post_receive(endpoint, i, n % rq->buffers, err);
	}
	return ret;
}

int mt_endpoint_open(struct mt_endpoint *endpoint, const struct mt_layout *layout,
		     const struct mt_endpoint_options *options, struct mt_error *err)
{
	int ret;

	*endpoint = (struct mt_endpoint){
		.layout = layout,
		.looped_back = options->looped_back,
		.sides = calloc(layout->sides.count + 1, sizeof(*endpoint->sides)),
		.qps = calloc(layout->ends.count + 1, sizeof(*endpoint->qps)),
		.cqs = calloc(layout->params.cqs + 1, sizeof(*endpoint->cqs)),
		.rqs = calloc(layout->rqs.count + 1, sizeof(*endpoint->rqs)),
	};
	if (!endpoint->sides || !endpoint->qps || !endpoint->cqs || !endpoint->rqs)
		return mt_fail_memory(err);
	ret = mt_contacts_init(&endpoint->contacts, layout, err);
	for (uint32_t side = 0; side < layout->sides.count && !ret; side++)
		if (mt_side_is_here(layout, side))
			ret = open_side(endpoint, side, options, err);
	if (!ret)
		ret = create_cqs(endpoint, err);
	if (!ret)
		ret = create_srqs(endpoint, err);
	for (uint32_t i = 0; i < layout->ends.count && !ret; i++)
		if (mt_side_is_here(layout, layout->ends.items[i].side))
			ret = open_qp(endpoint, i, err);
	return ret ? ret : fill_rqs(endpoint, err);
}

static void destroy_address_handle(void *handle)
{
	ibv_destroy_ah(handle);
}

int mt_endpoint_close(struct mt_endpoint *endpoint, struct mt_error *err)
{
	const struct mt_layout *layout = endpoint->layout;
	int ret = 0;

	for (size_t i = 0; endpoint->qps && i < layout->ends.count; i++) {
		if (endpoint->qps[i].qp)
			ibv_destroy_qp(endpoint->qps[i].qp);
		free(endpoint->qps[i].post_ticks);
	}
	for (size_t i = 0; endpoint->rqs && i < layout->rqs.count; i++) {
		if (endpoint->rqs[i].srq)
			ibv_destroy_srq(endpoint->rqs[i].srq);
	}
	for (size_t i = 0; endpoint->sides && i < layout->sides.count; i++) {
		if (endpoint->sides[i].empty_srq)
			ibv_destroy_srq(endpoint->sides[i].empty_srq);
	}
	for (size_t i = 0; endpoint->cqs && i < layout->params.cqs; i++) {
		if (endpoint->cqs[i].cq)
			ibv_destroy_cq(endpoint->cqs[i].cq);
	}
	mt_map_free(&endpoint->address_handles, destroy_address_handle);
	for (size_t i = 0; endpoint->sides && i < layout->sides.count; i++) {
		const int closed = mt_arena_close(&endpoint->sides[i].own_arena, err);

		mt_arena_close(&endpoint->sides[i].flags, err);
		ret = closed ? closed : ret;
	}
	mt_contacts_free(&endpoint->contacts);
	free(endpoint->sides);
	mt_map_free(&endpoint->qp_by_number, NULL);
	free(endpoint->rqs);
	free(endpoint->cqs);
	free(endpoint->qps);
	*endpoint = (struct mt_endpoint){ 0 };
	return ret;
}
