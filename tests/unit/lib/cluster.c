#include "tests/unit/lib/cluster.h"

#include <infiniband/verbs.h>

#include "tests/unit/lib/unit.h"

#define EPOCH_NS (1700000000 * MT_NS_PER_S)

struct node node_new(struct mt_pass *pass, struct mt_origins *origins, const char *host,
		     int64_t offset_ns)
{
	struct mt_origin like = {
		.device = "mlx5_0", .pid = 7, .run = 1, .rank = MT_NO_RANK, .method = MT_BY_RINGS
	};
	struct node node = { .pass = pass, .offset_ns = offset_ns };
	struct mt_error err;

	mt_copy_text(like.host, sizeof(like.host), host);
	assert_int_equal(mt_origins_intern(origins, &like, &node.origin, &err), 0);
	node.lid = node.origin->index + 1;
	return node;
}

void node_push(const struct node *node, uint8_t kind, uint32_t number, int64_t at_ns,
	       const void *data, size_t size)
{
	const struct mt_record record = {
		.origin = node->origin,
		.data = data,
		.size = (uint32_t)size,
		.host_ns = (uint64_t)(EPOCH_NS + at_ns + node->offset_ns),
		.number = number,
		.generation = node->generation,
		.flags = MT_HAS_HOST_TIME | MT_HAS_WR_ID,
		.kind = kind,
	};
	struct mt_error err;

	assert_int_equal(mt_pass_push(node->pass, &record, 1, &err), 0);
}

static void create_qp(const struct node *node, const struct node *peer, uint32_t qpn)
{
	const struct mt_qp_data qp = {
		.site.event = MT_CREATE,
		.type = MT_QP_RC,
		.state = IBV_QPS_RTS,
		.send_cqn = 1,
		.recv_cqn = 1,
		.srqn = MT_NO_NUMBER,
		.max_send_wr = 16,
		.peer_qpn = qpn,
		.lid = node->lid,
		.peer_lid = peer->lid,
	};

	node_push(node, MT_QP, qpn, 0, &qp, sizeof(qp));
}

void node_connect(const struct node *a, const struct node *b, uint32_t qpn)
{
	create_qp(a, b, qpn);
	create_qp(b, a, qpn);
}

void node_send(const struct node *node, uint32_t qpn, uint32_t bytes, int64_t post_ns,
	       int64_t poll_ns, uint32_t status)
{
	const struct mt_wr_data wr = { .opcode = IBV_WR_SEND,
				       .send_flags = IBV_SEND_SIGNALED,
				       .length = bytes };
	const struct mt_wc_data wc = { .status = status,
				       .opcode = IBV_WC_SEND,
				       .vendor_err = status ? qpn & 0xff : 0,
				       .qpn = qpn };

	node_push(node, MT_VERBS_SEND, qpn, post_ns, &wr, sizeof(wr));
	node_push(node, MT_VERBS_WC, 1, poll_ns, &wc, sizeof(wc));
}

void node_receive(const struct node *node, uint32_t qpn, uint32_t bytes, int64_t poll_ns)
{
	const struct mt_wr_data wr = { .length = bytes };
	const struct mt_wc_data wc = { .opcode = IBV_WC_RECV, .byte_len = bytes, .qpn = qpn };

	node_push(node, MT_VERBS_RECV, qpn, poll_ns - 1, &wr, sizeof(wr));
	node_push(node, MT_VERBS_WC, 1, poll_ns, &wc, sizeof(wc));
}
