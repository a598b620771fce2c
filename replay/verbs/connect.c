#include "replay/verbs/connect.h"

static int modify(const struct mt_endpoint *endpoint, uint32_t end, struct ibv_qp_attr *attr,
		  int mask, struct mt_error *err)
{
	static const char *const states[] = {
		[IBV_QPS_INIT] = "INIT", [IBV_QPS_RTR] = "RTR", [IBV_QPS_RTS] = "RTS"
	};
	const int error = ibv_modify_qp(endpoint->qps[end].qp, attr, mask | IBV_QP_STATE);

	if (!error)
		return 0;
	return mt_fail(err, error, "%s cannot move a QP to %s: %s%s",
		       mt_live_side_of(endpoint, end)->device->name, states[attr->qp_state],
		       strerror(error), attr->ah_attr.is_global ? "; try another --gid-index" : "");
}

static uint16_t pkey_index_of(struct mt_endpoint *endpoint, const struct mt_replay_qp *end)
{
	struct mt_live_side *side = &endpoint->sides[end->side];

	if (side->device->pkey_index.given)
		return (uint16_t)side->device->pkey_index.value;
	if (!end->tuning.pkey)
		return 0;
	if (side->pkey != end->tuning.pkey) {
		side->pkey = end->tuning.pkey;
		side->pkey_index = mt_device_find_pkey(side->device, end->tuning.pkey);
	}
	endpoint->shortfalls[MT_NO_PKEY] += side->pkey_index == MT_NONE && !end->stand_in;
	return side->pkey_index == MT_NONE ? 0 : (uint16_t)side->pkey_index;
}

static uint32_t query_ece(struct ibv_qp *qp)
{
	struct ibv_ece ece = { 0 };

	return ibv_query_ece(qp, &ece) ? 0 : ece.options;
}

/* Asks for the options of the plan that both ends offer. */
static void set_ece(const struct mt_endpoint *endpoint, uint32_t index)
{
	const struct mt_replay_qp *end = &endpoint->layout->ends.items[index];
	const struct mt_replay_qp *peer = &endpoint->layout->ends.items[end->peer];
	struct ibv_qp *qp = endpoint->qps[index].qp;
	struct ibv_ece ece = { 0 };

	if (!end->tuning.ece || ibv_query_ece(qp, &ece))
		return;
	ece.options = end->tuning.ece & peer->tuning.ece & mt_contact_of(endpoint, index)->ece &
		      mt_contact_of(endpoint, end->peer)->ece;
	if (ece.options)
		ibv_set_ece(qp, &ece);
}

int mt_endpoint_start_qp(struct mt_endpoint *endpoint, uint32_t end, struct mt_error *err)
{
	const struct mt_device *device = mt_live_side_of(endpoint, end)->device;
	const struct mt_replay_qp *planned = &endpoint->layout->ends.items[end];
	const uint32_t type = planned->type;
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .port_num = device->port,
				    .pkey_index = pkey_index_of(endpoint, planned),
				    .qkey = MT_REPLAY_QKEY,
				    .qp_access_flags = IBV_ACCESS_REMOTE_WRITE };

	if (type == MT_QP_RC && planned->tuning.ece)
		endpoint->contacts.sides[planned->side].ece = query_ece(endpoint->qps[end].qp);
	if (type == MT_QP_RC)
		attr.qp_access_flags |= IBV_ACCESS_REMOTE_READ |
					(device->limits.atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0);
	return modify(endpoint, end, &attr,
		      IBV_QP_PKEY_INDEX | IBV_QP_PORT |
			      (type == MT_QP_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS),
		      err);
}

/* 0 stands for no limit. */
static uint32_t at_most(uint32_t wanted, uint32_t limit)
{
	return wanted ? MT_MIN(wanted, limit) : limit;
}

static uint32_t reads_of(const struct mt_endpoint *endpoint, uint32_t index)
{
	const struct mt_replay_qp *end = &endpoint->layout->ends.items[index];
	const uint32_t limit = MT_MIN(mt_contact_of(endpoint, index)->port.reads,
				      mt_contact_of(endpoint, end->peer)->port.served_reads);

	return MT_MIN(at_most(end->reads, limit), UINT8_MAX);
}

static enum ibv_mtu mtu_of(const struct mt_endpoint *endpoint, uint32_t index)
{
	const struct mt_replay_qp *end = &endpoint->layout->ends.items[index];
	const struct mt_replay_qp *peer = &endpoint->layout->ends.items[end->peer];
	const uint32_t limit = MT_MIN(mt_contact_of(endpoint, index)->port.mtu_bytes,
				      mt_contact_of(endpoint, end->peer)->port.mtu_bytes);
	const uint32_t bytes = at_most(end->mtu_bytes, at_most(peer->mtu_bytes, limit));
	enum ibv_mtu mtu = IBV_MTU_256;

	while (mtu < IBV_MTU_4096 && 256U << mtu <= bytes)
		mtu++;
	return mtu;
}

static int find_path(const struct mt_endpoint *endpoint, uint32_t end, uint32_t to_side,
		     struct ibv_ah_attr *path, struct mt_error *err)
{
	const struct mt_tuning *tuning = &endpoint->layout->ends.items[end].tuning;
	const struct mt_device *device = mt_live_side_of(endpoint, end)->device;
	const struct mt_port_address *remote = &endpoint->contacts.sides[to_side].port;

	if (device->address.ethernet != remote->ethernet)
		return mt_fail(
			err, ENETUNREACH,
			"one host's port is InfiniBand and the other's is Ethernet; choose with -d");
	*path = mt_device_path_to(device, remote);
	path->sl = tuning->service_level;
	path->grh.traffic_class = tuning->traffic_class;
	path->grh.flow_label = tuning->flow_label;
	return 0;
}

static int connect_qp(struct mt_endpoint *endpoint, uint32_t index, struct mt_error *err)
{
	const struct mt_replay_qp *end = &endpoint->layout->ends.items[index];
	const struct mt_tuning *tuning = &end->tuning;
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTR,
				    .timeout = tuning->timeout,
				    .retry_cnt = tuning->retry_count,
				    .rnr_retry = tuning->rnr_retry,
				    .min_rnr_timer = tuning->min_rnr_timer };
	int receive_mask = 0, send_mask = IBV_QP_SQ_PSN, ret = 0;

	if (end->type != MT_QP_UD) {
		attr.path_mtu = mtu_of(endpoint, index);
		endpoint->shortfalls[MT_LOWER_MTU] +=
			!end->stand_in && 128U << attr.path_mtu < end->mtu_bytes;
		attr.dest_qp_num = endpoint->contacts.qpns[end->peer];
		ret = find_path(endpoint, index, endpoint->layout->ends.items[end->peer].side,
				&attr.ah_attr, err);
		receive_mask = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	}
	if (end->type == MT_QP_RC) {
		const uint32_t asked = reads_of(endpoint, end->peer);
		const uint32_t served = at_most(end->served_reads,
						mt_contact_of(endpoint, index)->port.served_reads);

		set_ece(endpoint, index);
		attr.max_rd_atomic = (uint8_t)reads_of(endpoint, index);
		attr.max_dest_rd_atomic = (uint8_t)MT_MIN(MT_MAX(asked, served), UINT8_MAX);
		receive_mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
		send_mask |= IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
			     IBV_QP_RNR_RETRY;
	}
	if (!ret)
		ret = modify(endpoint, index, &attr, receive_mask, err);
	if (tuning->ece && end->type == MT_QP_RC && !end->stand_in)
		endpoint->shortfalls[MT_NO_ECE] +=
			query_ece(endpoint->qps[index].qp) != tuning->ece;
	attr.qp_state = IBV_QPS_RTS;
	return ret ? ret : modify(endpoint, index, &attr, send_mask, err);
}

static int open_route(struct mt_endpoint *endpoint, const struct mt_replay_route *route,
		      struct mt_error *err)
{
	const struct mt_device *device = mt_live_side_of(endpoint, route->from)->device;
	const uint32_t side = endpoint->layout->ends.items[route->to].side;
	struct ibv_ah_attr path;
	struct ibv_ah *handle;
	int ret;

	if (mt_map_get(&endpoint->address_handles, route->from, side))
		return 0;
	ret = find_path(endpoint, route->from, side, &path, err);
	if (ret)
		return ret;
	handle = ibv_create_ah(device->pd, &path);
	if (!handle)
		return mt_fail_errno(err, "%s cannot create an address handle", device->name);
	if (mt_map_put(&endpoint->address_handles, route->from, side, handle))
		return 0;
	ibv_destroy_ah(handle);
	return mt_fail_memory(err);
}

int mt_endpoint_connect(struct mt_endpoint *endpoint, struct mt_error *err)
{
	const struct mt_layout *layout = endpoint->layout;
	int ret = 0;

	for (uint32_t i = 0; i < layout->ends.count && !ret; i++)
		if (endpoint->qps[i].qp)
			ret = connect_qp(endpoint, i, err);
	for (size_t i = 0; i < layout->routes.count && !ret; i++)
		ret = open_route(endpoint, &layout->routes.items[i], err);
	return ret;
}
