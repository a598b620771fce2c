#include "replay/verbs/endpoint.h"

#include "base/units.h"

/*
 * A device limits a send queue in bytes, so a deep one with large WQEs may have to be made
 * shallower.
 */
#define DEPTH_WORTH_KEEPING 1024U

static int fail_create(const struct mt_endpoint *endpoint, const char *what, uint64_t entries,
		       struct mt_error *err)
{
	return mt_fail_errno(err, "%s cannot create %s of %s entries", endpoint->device->name, what,
			     mt_show_count(entries).text);
}

static int open_arenas(struct mt_endpoint *endpoint, const struct mt_endpoint_options *options,
		       struct mt_error *err)
{
	for (uint32_t side = 0; side < MT_SIDES; side++) {
		struct mt_conn_info *conn_info = &endpoint->conn_infos[side];
		const struct mt_arena *arena = &endpoint->arenas[side];

		if (!mt_endpoint_has(endpoint, side))
			continue;
		if (side && endpoint->arena_of[0] && options->gpus[0] == options->gpus[1]) {
			arena = endpoint->arena_of[0];
		} else {
			const int ret = mt_arena_open(&endpoint->arenas[side], endpoint->device,
						      endpoint->layout, options->gpus[side],
						      options->registration, err);

			if (ret)
				return ret;
		}
		endpoint->arena_of[side] = arena;
		conn_info->port = endpoint->device->address;
		conn_info->address = arena->address;
		for (size_t i = 0; i < arena->mrs.count; i++)
			conn_info->rkeys[i] = arena->mrs.items[i]->rkey;
		/* libmlx5 would copy a small message out of its CQE with the CPU. */
		if (arena->gpu && setenv("MLX5_SCATTER_TO_CQE", "0", 1))
			return mt_fail_memory(err);
	}
	return 0;
}

static void count_cq_entries(const struct mt_endpoint *endpoint, uint64_t *entries,
			     uint32_t *last_cq)
{
	const struct mt_layout *layout = endpoint->layout;

	for (size_t i = 0; i < layout->ends.count; i++) {
		const struct mt_replay_qp *end = &layout->ends.items[i];

		if (!mt_endpoint_has(endpoint, end->side))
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

static int create_cqs(struct mt_endpoint *endpoint, struct mt_error *err)
{
	const struct mt_layout *layout = endpoint->layout;
	uint64_t *entries = calloc(layout->params.cqs, sizeof(*entries));
	uint32_t *last_cq = calloc(layout->rqs.count + 1, sizeof(*last_cq));
	int ret = entries && last_cq ? 0 : mt_fail_memory(err);

	if (!ret)
		count_cq_entries(endpoint, entries, last_cq);
	for (uint32_t i = 0; i < layout->params.cqs && !ret; i++) {
		/* Only many deep queues, all full at once, could overrun the largest CQ. */
		const int size = (int)MT_MIN(entries[i], (uint64_t)endpoint->device->attr.max_cqe);

		if (!size)
			continue;
		endpoint->cqs[i].cq = ibv_create_cq(endpoint->device->context, size, NULL, NULL, 0);
		if (!endpoint->cqs[i].cq)
			ret = fail_create(endpoint, "a CQ", entries[i], err);
	}
	free(last_cq);
	free(entries);
	return ret;
}

static int create_srqs(struct mt_endpoint *endpoint, struct mt_error *err)
{
	for (size_t i = 0; i < endpoint->layout->rqs.count; i++) {
		const struct mt_replay_rq *rq = &endpoint->layout->rqs.items[i];
		struct ibv_srq_init_attr attr = { .attr = { .max_wr = rq->depth, .max_sge = 1 } };

		if (!rq->shared || !mt_endpoint_has(endpoint, rq->side))
			continue;
		endpoint->rqs[i].srq = ibv_create_srq(endpoint->device->pd, &attr);
		if (!endpoint->rqs[i].srq)
			return fail_create(endpoint, "an SRQ", rq->depth, err);
	}
	return 0;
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
	}
	return attr;
}

/* No query tells how much inline data a device takes, so ask for less until it agrees. */
static int create_qp(struct mt_endpoint *endpoint, const struct mt_replay_qp *end,
		     struct mt_live_qp *live, struct mt_error *err)
{
	live->depth = end->depth;
	live->inline_bytes = end->inline_bytes;
	for (;;) {
		struct ibv_qp_init_attr attr = describe_qp(endpoint, end, live);

		live->qp = ibv_create_qp(endpoint->device->pd, &attr);
		if (live->qp)
			break;
		if (live->depth > DEPTH_WORTH_KEEPING)
			live->depth /= 2;
		else if (live->inline_bytes)
			live->inline_bytes = live->inline_bytes * 7 / 8;
		else
			return fail_create(endpoint, "a QP", end->depth, err);
	}
	live->qpn = live->qp->qp_num;
	while (live->ticks_mask < live->depth - 1)
		live->ticks_mask = live->ticks_mask * 2 + 1;
	live->post_ticks = calloc((size_t)live->ticks_mask + 1, sizeof(*live->post_ticks));
	if (!live->post_ticks || !mt_map_put(&endpoint->qp_by_number, live->qpn, 0, live))
		return mt_fail_memory(err);
	if (end->rq != MT_NONE) {
		endpoint->rqs[end->rq].qp = live->qp;
		endpoint->rqs[end->rq].marks = end->stand_in ? MT_MARK_STAND_IN : 0;
	}
	return 0;
}

static int modify(const struct mt_endpoint *endpoint, struct ibv_qp *qp, struct ibv_qp_attr *attr,
		  int mask, struct mt_error *err)
{
	static const char *const states[] = {
		[IBV_QPS_INIT] = "INIT", [IBV_QPS_RTR] = "RTR", [IBV_QPS_RTS] = "RTS"
	};
	const int error = ibv_modify_qp(qp, attr, mask | IBV_QP_STATE);

	if (!error)
		return 0;
	return mt_fail(err, error, "%s cannot move a QP to %s: %s%s", endpoint->device->name,
		       states[attr->qp_state], strerror(error),
		       attr->ah_attr.is_global ? "; try another --gid-index" : "");
}

static int start_qp(struct mt_endpoint *endpoint, const struct mt_replay_qp *end, struct ibv_qp *qp,
		    struct mt_error *err)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .port_num = endpoint->device->port,
				    .qkey = MT_REPLAY_QKEY,
				    .qp_access_flags = IBV_ACCESS_REMOTE_WRITE };

	if (end->type == MT_QP_RC)
		attr.qp_access_flags |=
			IBV_ACCESS_REMOTE_READ |
			(endpoint->device->limits.atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0);
	return modify(endpoint, qp, &attr,
		      IBV_QP_PKEY_INDEX | IBV_QP_PORT |
			      (end->type == MT_QP_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS),
		      err);
}

int mt_endpoint_post_receive(const struct mt_endpoint *endpoint, uint32_t index, uint32_t buffer,
			     struct mt_error *err)
{
	const struct mt_replay_rq *rq = &endpoint->layout->rqs.items[index];
	const struct mt_arena *arena = endpoint->arena_of[rq->side];
	struct mt_live_rq *live = &endpoint->rqs[index];
	struct ibv_sge sge = { arena->address + rq->offset + (uint64_t)buffer * rq->room_bytes,
			       rq->room_bytes, arena->mrs.items[rq->area]->lkey };
	struct ibv_recv_wr wr = { .wr_id = mt_wr_id(live->marks, index, buffer) | MT_WR_RECEIVE,
				  .sg_list = &sge,
				  .num_sge = 1 };
	struct ibv_recv_wr *bad;
	int error;

	if (atomic_fetch_add_explicit(&live->begun, 1, memory_order_relaxed) >=
	    rq->receives * endpoint->layout->params.loops)
		return 0;
	error = live->srq ? ibv_post_srq_recv(live->srq, &wr, &bad) :
			    ibv_post_recv(live->qp, &wr, &bad);
	if (error)
		return mt_fail(err, error, "%s refused a receive: %s", endpoint->device->name,
			       strerror(error));
	/* Pairs with the acquire in the sender that takes this receive. */
	atomic_fetch_add_explicit(&live->posted, 1, memory_order_release);
	return 0;
}

static int fill_rqs(struct mt_endpoint *endpoint, struct mt_error *err)
{
	int ret = 0;

	for (uint32_t i = 0; i < endpoint->layout->rqs.count; i++) {
		const struct mt_replay_rq *rq = &endpoint->layout->rqs.items[i];

		if (!mt_endpoint_has(endpoint, rq->side))
			endpoint->rqs[i].posted = rq->depth;
		for (uint32_t n = 0; endpoint->rqs[i].qp && n < rq->depth && !ret; n++)
			ret = mt_endpoint_post_receive(endpoint, i, n % rq->buffers, err);
	}
	return ret;
}

int mt_endpoint_open(struct mt_endpoint *endpoint, const struct mt_layout *layout,
		     const struct mt_device *device, const struct mt_endpoint_options *options,
		     struct mt_error *err)
{
	int ret;

	*endpoint = (struct mt_endpoint){
		.layout = layout,
		.device = device,
		.side = options->side,
		.qps = calloc(layout->ends.count, sizeof(*endpoint->qps)),
		.cqs = calloc(layout->params.cqs, sizeof(*endpoint->cqs)),
		.rqs = calloc(layout->rqs.count + 1, sizeof(*endpoint->rqs)),
	};
	if (!endpoint->qps || !endpoint->cqs || !endpoint->rqs)
		return mt_fail_memory(err);
	ret = open_arenas(endpoint, options, err);
	if (!ret)
		ret = create_cqs(endpoint, err);
	if (!ret)
		ret = create_srqs(endpoint, err);
	for (size_t i = 0; i < layout->ends.count && !ret; i++) {
		const struct mt_replay_qp *end = &layout->ends.items[i];

		if (!mt_endpoint_has(endpoint, end->side))
			continue;
		ret = create_qp(endpoint, end, &endpoint->qps[i], err);
		if (!ret)
			ret = start_qp(endpoint, end, endpoint->qps[i].qp, err);
	}
	return ret ? ret : fill_rqs(endpoint, err);
}

/* 0 stands for no limit. */
static uint32_t at_most(uint32_t wanted, uint32_t limit)
{
	return wanted ? MT_MIN(wanted, limit) : limit;
}

static uint32_t reads_of(const struct mt_endpoint *endpoint, const struct mt_replay_qp *end)
{
	const uint32_t limit = MT_MIN(endpoint->conn_infos[end->side].port.reads,
				      endpoint->conn_infos[!end->side].port.served_reads);

	return MT_MIN(at_most(end->reads, limit), UINT8_MAX);
}

static enum ibv_mtu mtu_of(const struct mt_endpoint *endpoint, const struct mt_replay_qp *end)
{
	const struct mt_replay_qp *peer = &endpoint->layout->ends.items[end->peer];
	const uint32_t limit = MT_MIN(endpoint->conn_infos[0].port.mtu_bytes,
				      endpoint->conn_infos[1].port.mtu_bytes);
	const uint32_t bytes = at_most(end->mtu_bytes, at_most(peer->mtu_bytes, limit));
	enum ibv_mtu mtu = IBV_MTU_256;

	while (mtu < IBV_MTU_4096 && 256U << mtu <= bytes)
		mtu++;
	return mtu;
}

static int connect_qp(struct mt_endpoint *endpoint, const struct mt_replay_qp *end,
		      struct ibv_qp *qp, struct mt_error *err)
{
	const struct mt_tuning *tuning = &end->tuning;
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTR,
				    .timeout = tuning->timeout,
				    .retry_cnt = tuning->retry_count,
				    .rnr_retry = tuning->rnr_retry,
				    .min_rnr_timer = tuning->min_rnr_timer };
	int receive_mask = 0, send_mask = IBV_QP_SQ_PSN, ret;

	if (end->type != MT_QP_UD) {
		attr.path_mtu = mtu_of(endpoint, end);
		attr.dest_qp_num = endpoint->qps[end->peer].qpn;
		attr.ah_attr =
			mt_device_path_to(endpoint->device, &endpoint->conn_infos[!end->side].port);
		attr.ah_attr.sl = tuning->service_level;
		attr.ah_attr.grh.traffic_class = tuning->traffic_class;
		receive_mask = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	}
	if (end->type == MT_QP_RC) {
		const uint32_t asked = reads_of(endpoint, &endpoint->layout->ends.items[end->peer]);
		const uint32_t served =
			at_most(end->served_reads, endpoint->device->address.served_reads);

		attr.max_rd_atomic = (uint8_t)reads_of(endpoint, end);
		attr.max_dest_rd_atomic = (uint8_t)MT_MIN(MT_MAX(asked, served), UINT8_MAX);
		receive_mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
		send_mask |= IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
			     IBV_QP_RNR_RETRY;
	}
	ret = modify(endpoint, qp, &attr, receive_mask, err);
	attr.qp_state = IBV_QPS_RTS;
	return ret ? ret : modify(endpoint, qp, &attr, send_mask, err);
}

static int open_datagram_path(struct mt_endpoint *endpoint, uint32_t side, struct mt_error *err)
{
	struct ibv_ah_attr path =
		mt_device_path_to(endpoint->device, &endpoint->conn_infos[!side].port);

	if (!endpoint->ah)
		endpoint->ah = ibv_create_ah(endpoint->device->pd, &path);
	return endpoint->ah ? 0 :
			      mt_fail_errno(err, "%s cannot create an address handle",
					    endpoint->device->name);
}

int mt_endpoint_connect(struct mt_endpoint *endpoint, struct mt_error *err)
{
	const struct mt_layout *layout = endpoint->layout;
	int ret = 0;

	if (endpoint->conn_infos[0].port.ethernet != endpoint->conn_infos[1].port.ethernet)
		return mt_fail(
			err, ENETUNREACH,
			"one host's port is InfiniBand and the other's is Ethernet; choose with -d");
	for (size_t i = 0; i < layout->ends.count && !ret; i++) {
		const struct mt_replay_qp *end = &layout->ends.items[i];

		if (!endpoint->qps[i].qp)
			continue;
		ret = connect_qp(endpoint, end, endpoint->qps[i].qp, err);
		if (!ret && end->type == MT_QP_UD)
			ret = open_datagram_path(endpoint, end->side, err);
	}
	return ret;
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
	for (size_t i = 0; endpoint->cqs && i < layout->params.cqs; i++) {
		if (endpoint->cqs[i].cq)
			ibv_destroy_cq(endpoint->cqs[i].cq);
	}
	if (endpoint->ah)
		ibv_destroy_ah(endpoint->ah);
	for (uint32_t side = 0; side < MT_SIDES; side++) {
		const int closed = mt_arena_close(&endpoint->arenas[side], err);

		ret = closed ? closed : ret;
	}
	mt_map_free(&endpoint->qp_by_number, NULL);
	free(endpoint->rqs);
	free(endpoint->cqs);
	free(endpoint->qps);
	*endpoint = (struct mt_endpoint){ 0 };
	return ret;
}
