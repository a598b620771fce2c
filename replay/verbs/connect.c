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

/* The end that it must agree with. One that is not connected has only itself. */
static uint32_t partner_of(const struct mt_endpoint *endpoint, uint32_t index)
{
	const uint32_t peer = endpoint->layout->ends.items[index].peer;

	return peer == MT_NONE ? index : peer;
}

/* Asks for the options of the plan that both ends offer. */
static void set_ece(const struct mt_endpoint *endpoint, uint32_t index)
{
	const uint32_t partner = partner_of(endpoint, index);
	const struct mt_replay_qp *ends = endpoint->layout->ends.items;
	struct ibv_qp *qp = endpoint->qps[index].qp;
	struct ibv_ece ece = { 0 };

	if (!ends[index].tuning.ece || ibv_query_ece(qp, &ece))
		return;
	ece.options = ends[index].tuning.ece & ends[partner].tuning.ece &
		      mt_contact_of(endpoint, index)->ece & mt_contact_of(endpoint, partner)->ece;
	if (ece.options)
		ibv_set_ece(qp, &ece);
}

/* 0 stands for no limit. */
static uint32_t at_most(uint32_t wanted, uint32_t limit)
{
	return wanted ? MT_MIN(wanted, limit) : limit;
}

static uint8_t reads_of(const struct mt_endpoint *endpoint, uint32_t index)
{
	const uint32_t limit =
		MT_MIN(mt_contact_of(endpoint, index)->port.reads,
		       mt_contact_of(endpoint, partner_of(endpoint, index))->port.served_reads);

	return (uint8_t)MT_MIN(at_most(endpoint->layout->ends.items[index].reads, limit),
			       UINT8_MAX);
}

static uint8_t served_reads_of(const struct mt_endpoint *endpoint, uint32_t index)
{
	const struct mt_replay_qp *end = &endpoint->layout->ends.items[index];
	const uint32_t served =
		at_most(end->served_reads, mt_contact_of(endpoint, index)->port.served_reads);

	return (uint8_t)MT_MIN(MT_MAX(reads_of(endpoint, end->peer), served), UINT8_MAX);
}

static enum ibv_mtu mtu_of(const struct mt_endpoint *endpoint, uint32_t index)
{
	const uint32_t partner = partner_of(endpoint, index);
	const struct mt_replay_qp *ends = endpoint->layout->ends.items;
	const uint32_t limit = MT_MIN(mt_contact_of(endpoint, index)->port.mtu_bytes,
				      mt_contact_of(endpoint, partner)->port.mtu_bytes);
	const uint32_t bytes =
		at_most(ends[index].mtu_bytes, at_most(ends[partner].mtu_bytes, limit));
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

static int mask_to_receive(const struct mt_replay_qp *end)
{
	const int path = IBV_QP_AV | IBV_QP_PATH_MTU, peer = IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;

	switch (end->type) {
	case MT_QP_RC:
		return path | peer | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	case MT_QP_UC:
		return path | peer;
	case MT_QP_DC:
		return path | (end->is_dc_target ? IBV_QP_MIN_RNR_TIMER : 0);
	default:
		return 0;
	}
}

/* To RTR. A DC QP's path is to its own port: only its class and its GID count. */
static int let_receive(struct mt_endpoint *endpoint, uint32_t index, struct mt_error *err)
{
	const struct mt_replay_qp *ends = endpoint->layout->ends.items, *end = &ends[index];
	const uint32_t partner = partner_of(endpoint, index);
	const bool has_ece = end->tuning.ece && mt_type_is_reliable(end->type);
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTR,
				    .dest_qp_num = endpoint->contacts.qpns[partner],
				    .min_rnr_timer = end->tuning.min_rnr_timer };
	int ret = 0;

	if (end->type != MT_QP_UD) {
		attr.path_mtu = mtu_of(endpoint, index);
		endpoint->shortfalls[MT_LOWER_MTU] +=
			!end->stand_in && 128U << attr.path_mtu < end->mtu_bytes;
		ret = find_path(endpoint, index, ends[partner].side, &attr.ah_attr, err);
	}
	if (end->type == MT_QP_RC)
		attr.max_dest_rd_atomic = served_reads_of(endpoint, index);
	if (has_ece)
		set_ece(endpoint, index);
	if (!ret)
		ret = modify(endpoint, index, &attr, mask_to_receive(end), err);
	if (has_ece && !end->stand_in)
		endpoint->shortfalls[MT_NO_ECE] +=
			query_ece(endpoint->qps[index].qp) != end->tuning.ece;
	return ret;
}

static int let_send(struct mt_endpoint *endpoint, uint32_t index, struct mt_error *err)
{
	const struct mt_replay_qp *end = &endpoint->layout->ends.items[index];
	const int retries =
		IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTS,
				    .max_rd_atomic = reads_of(endpoint, index),
				    .timeout = end->tuning.timeout,
				    .retry_cnt = end->tuning.retry_count,
				    .rnr_retry = end->tuning.rnr_retry };

	return modify(endpoint, index, &attr,
		      IBV_QP_SQ_PSN | (mt_type_is_reliable(end->type) ? retries : 0), err);
}

int mt_endpoint_start_qp(struct mt_endpoint *endpoint, uint32_t index, struct mt_error *err)
{
	const struct mt_device *device = mt_live_side_of(endpoint, index)->device;
	const struct mt_replay_qp *end = &endpoint->layout->ends.items[index];
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .port_num = device->port,
				    .pkey_index = pkey_index_of(endpoint, end),
				    .qkey = MT_REPLAY_QKEY,
				    .qp_access_flags = IBV_ACCESS_REMOTE_WRITE };
	int mask = IBV_QP_PKEY_INDEX | IBV_QP_PORT, ret;

	if (mt_type_is_reliable(end->type) && end->tuning.ece)
		endpoint->contacts.sides[end->side].ece |= query_ece(endpoint->qps[index].qp);
	if (mt_type_is_reliable(end->type))
		attr.qp_access_flags |= IBV_ACCESS_REMOTE_READ |
					(device->limits.atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0);
	if (end->type == MT_QP_UD)
		mask |= IBV_QP_QKEY;
	else if (end->type != MT_QP_DC || end->is_dc_target)
		mask |= IBV_QP_ACCESS_FLAGS;
	ret = modify(endpoint, index, &attr, mask, err);
	return ret || !end->is_dc_target ? ret : let_receive(endpoint, index, err);
}

static int connect_qp(struct mt_endpoint *endpoint, uint32_t index, struct mt_error *err)
{
	const int ret = let_receive(endpoint, index, err);

	return ret ? ret : let_send(endpoint, index, err);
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
		if (endpoint->qps[i].qp && !layout->ends.items[i].is_dc_target)
			ret = connect_qp(endpoint, i, err);
	for (size_t i = 0; i < layout->routes.count && !ret; i++)
		ret = open_route(endpoint, &layout->routes.items[i], err);
	return ret;
}
