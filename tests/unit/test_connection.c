/* Which QP is at the other end, for what the software device cannot stage: hosts, clocks and DC. */
#include <infiniband/mlx5dv.h>

#include "tests/unit/lib/cluster.h"
#include "tests/unit/lib/unit.h"

#define QPN 0x10
#define MS MT_NS_PER_MS

static struct world {
	struct mt_origins origins;
	struct mt_pass *pass;
	struct node a, b, c;
	const struct mt_connection *connections[16]; /* of the sends, as they retired */
	size_t count;
	struct mt_error err;
} world;

static int on_retired(void *arg, const struct mt_request *request, struct mt_error *err)
{
	(void)arg, (void)err;
	if (request->work.op != MT_OP_RECV)
		world.connections[world.count++] = request->connection;
	return 0;
}

static int set_up(void **state)
{
	static const struct mt_analysis_ops ops = { .retired = on_retired };

	(void)state;
	world = (struct world){ 0 };
	if (mt_pass_new(NULL, &world.pass, &world.err) ||
	    mt_pass_add(world.pass, &ops, NULL, NULL, &world.err))
		return -1;
	world.a = node_new(world.pass, &world.origins, "a", 0);
	world.b = node_new(world.pass, &world.origins, "b", 0);
	world.c = node_new(world.pass, &world.origins, "c", 0);
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	mt_pass_free(world.pass);
	mt_origins_free(&world.origins);
	return 0;
}

struct qp_record {
	int64_t at_ns;
	enum mt_event event;
	enum ibv_qp_state state;
	enum mt_qp_type type;
	const struct node *peer; /* NULL if it is not connected */
	uint32_t generation, psn;
};

static void push_qp(const struct node *node, struct qp_record record)
{
	struct node life = *node;
	const struct mt_qp_data qp = {
		.site.event = record.event,
		.type = record.type ? record.type : MT_QP_RC,
		.state = record.state,
		.srqn = MT_NO_NUMBER,
		.peer_qpn = record.peer ? QPN : MT_NO_NUMBER,
		.lid = node->lid,
		.peer_lid = record.peer ? record.peer->lid : 0,
		.send_psn = record.psn,
		.recv_psn = record.psn,
	};

	life.generation = record.generation;
	node_push(&life, MT_QP, QPN, record.at_ns, &qp, sizeof(qp));
}

/* A QP is created, connected, sends once, and is destroyed 5 ms after its start. */
static void live(const struct node *node, const struct node *peer, uint32_t generation,
		 int64_t at_ns, uint32_t psn)
{
	struct qp_record record = {
		at_ns, MT_CREATE, IBV_QPS_RTS, MT_QP_RC, peer, generation, psn
	};

	push_qp(node, record);
	node_send(node, QPN, 64, at_ns + MS, at_ns + 2 * MS, 0);
	record.event = MT_DESTROY;
	record.at_ns += 5 * MS;
	push_qp(node, record);
}

static void finish(void)
{
	assert_int_equal(mt_pass_finish(world.pass, &world.err), 0);
}

static void expect_peer(size_t send, const struct node *node, uint32_t generation,
			enum mt_peer_basis basis)
{
	const struct mt_connection *connection = world.connections[send];

	assert_non_null(connection->peer);
	assert_ptr_equal(connection->peer->origin, node->origin);
	assert_int_equal(connection->peer->generation, generation);
	assert_int_equal(connection->basis, basis);
}

static void each_life_of_a_reused_number_has_its_own_peer(void **state)
{
	(void)state;
	for (uint32_t life = 0; life < 3; life++) {
		live(&world.a, &world.b, life, life * 10 * MS, 0);
		live(&world.b, &world.a, life, life * 10 * MS, 0);
	}
	finish();
	for (uint32_t life = 0; life < 3; life++) {
		expect_peer(2 * life, &world.b, life, MT_PEER_RECORDED);
		expect_peer(2 * life + 1, &world.a, life, MT_PEER_RECORDED);
	}
}

static void lives_pair_in_order_when_the_clocks_are_far_apart(void **state)
{
	(void)state;
	world.b.offset_ns = 5 * MT_NS_PER_S;
	for (uint32_t life = 0; life < 3; life++)
		live(&world.a, &world.b, life, life * 10 * MS, 0);
	for (uint32_t life = 0; life < 3; life++)
		live(&world.b, &world.a, life, life * 10 * MS, 0);
	finish();
	for (uint32_t life = 0; life < 3; life++)
		expect_peer(life, &world.b, life, MT_PEER_RECORDED);
}

static void psns_tell_which_life_the_other_end_is_missing(void **state)
{
	(void)state;
	live(&world.a, &world.b, 0, 0, 111);
	live(&world.a, &world.b, 1, 10 * MS, 222);
	live(&world.b, &world.a, 0, 10 * MS, 222);
	finish();
	assert_null(world.connections[0]->peer);
	expect_peer(1, &world.b, 0, MT_PEER_RECORDED);
}

static void set_state(const struct node *node, int64_t at_ns, enum ibv_qp_state state,
		      const struct node *peer)
{
	push_qp(node, (struct qp_record){
			      .at_ns = at_ns, .event = MT_MODIFY, .state = state, .peer = peer });
}

static void retry(int64_t reset_ns, int64_t other_end_ns)
{
	set_state(&world.a, 0, IBV_QPS_RTS, &world.b);
	set_state(&world.a, reset_ns, IBV_QPS_RESET, NULL);
	if (other_end_ns < 200 * MS)
		set_state(&world.b, other_end_ns, IBV_QPS_RTS, &world.a);
	set_state(&world.a, 200 * MS, IBV_QPS_RTS, &world.b);
	if (other_end_ns >= 200 * MS)
		set_state(&world.b, other_end_ns, IBV_QPS_RTS, &world.a);
	node_send(&world.a, QPN, 64, 300 * MS, 301 * MS, 0);
	node_send(&world.b, QPN, 64, 302 * MS, 303 * MS, 0);
	finish();
	expect_peer(0, &world.b, 0, MT_PEER_RECORDED);
	assert_ptr_equal(world.connections[1]->reverse, world.connections[0]);
}

static void an_attempt_that_was_given_up_is_nobodys_other_end(void **state)
{
	static const int64_t times_ms[][2] = { { 100, 201 }, { 100, 150 }, { 199, 201 } };

	for (size_t i = 0; i < MT_COUNT(times_ms); i++) {
		tear_down(state);
		assert_int_equal(set_up(state), 0);
		retry(times_ms[i][0] * MS, times_ms[i][1] * MS);
	}
}

static void time_tells_which_life_the_other_end_is_missing(void **state)
{
	static const int64_t periods_ns[] = { 100 * MS, 100 * MT_NS_PER_S };

	for (size_t i = 0; i < MT_COUNT(periods_ns); i++) {
		tear_down(state);
		assert_int_equal(set_up(state), 0);
		live(&world.a, &world.b, 0, 0, 0);
		for (uint32_t life = 1; life < 4; life++) {
			live(&world.b, &world.a, life, life * periods_ns[i], 0);
			live(&world.a, &world.b, life, life * periods_ns[i] + MS, 0);
		}
		finish();
		assert_null(world.connections[0]->peer);
		for (uint32_t life = 1; life < 4; life++) {
			expect_peer(2 * life - 1, &world.a, life, MT_PEER_RECORDED);
			expect_peer(2 * life, &world.b, life, MT_PEER_RECORDED);
		}
	}
}

static void a_qp_that_is_reset_is_found_by_its_new_peer(void **state)
{
	(void)state;
	node_connect(&world.a, &world.b, QPN);
	node_send(&world.a, QPN, 64, MS, 2 * MS, 0);
	push_qp(&world.a,
		(struct qp_record){ .at_ns = 3 * MS, .event = MT_MODIFY, .state = IBV_QPS_RESET });
	push_qp(&world.a, (struct qp_record){ .at_ns = 4 * MS,
					      .event = MT_MODIFY,
					      .state = IBV_QPS_RTS,
					      .peer = &world.c });
	push_qp(&world.c, (struct qp_record){ .at_ns = 4 * MS,
					      .event = MT_CREATE,
					      .state = IBV_QPS_RTS,
					      .peer = &world.a });
	node_send(&world.a, QPN, 64, 5 * MS, 6 * MS, 0);
	node_send(&world.c, QPN, 64, 5 * MS, 6 * MS, 0);
	finish();
	expect_peer(0, &world.b, 0, MT_PEER_RECORDED);
	expect_peer(1, &world.c, 0, MT_PEER_RECORDED);
	expect_peer(2, &world.a, 0, MT_PEER_RECORDED);
	assert_int_equal(world.connections[1]->ordinal, 1);
}

static void a_qp_that_is_connected_to_its_own_port_is_its_own_peer(void **state)
{
	(void)state;
	live(&world.a, &world.a, 0, 0, 0);
	live(&world.b, &world.b, 0, 0, 0);
	finish();
	expect_peer(0, &world.a, 0, MT_PEER_RECORDED);
	expect_peer(1, &world.b, 0, MT_PEER_RECORDED);
}

static void send_to_lid(const struct node *node, uint16_t index, uint16_t lid)
{
	struct {
		struct mlx5_wqe_ctrl_seg control;
		struct mlx5_wqe_av av;
		struct mlx5_wqe_data_seg data;
	} wqe = { .av = { .dqp_dct = htobe32(QPN | MLX5_EXTENDED_UD_AV), .rlid = htobe16(lid) } };

	mlx5dv_set_ctrl_seg(&wqe.control, index, MLX5_OPCODE_SEND, 0, QPN, 0, sizeof(wqe) / 16, 0,
			    0);
	mlx5dv_set_data_seg(&wqe.data, 64, 1, 0x1000);
	node_push(node, MT_SEND_WQE, QPN, MS, &wqe, sizeof(wqe));
}

static void create_all(enum mt_qp_type type)
{
	const struct qp_record record = { .event = MT_CREATE, .state = IBV_QPS_RTS, .type = type };

	push_qp(&world.a, record);
	push_qp(&world.b, record);
	push_qp(&world.c, record);
}

static void each_dc_request_has_the_target_at_its_address(void **state)
{
	(void)state;
	create_all(MT_QP_DC);
	send_to_lid(&world.a, 0, (uint16_t)world.c.lid);
	send_to_lid(&world.a, 2, (uint16_t)world.b.lid);
	send_to_lid(&world.a, 4, 99);
	finish();
	expect_peer(0, &world.c, 0, MT_PEER_RECORDED);
	expect_peer(1, &world.b, 0, MT_PEER_RECORDED);
	assert_null(world.connections[2]->peer);
	assert_int_equal(world.connections[2]->peer_qpn, QPN);
}

static void a_datagram_with_no_address_is_inferred_from_who_received(void **state)
{
	(void)state;
	create_all(MT_QP_UD);
	send_to_lid(&world.a, 0, 0);
	node_receive(&world.c, QPN, 104, 2 * MS);
	finish();
	expect_peer(0, &world.c, 0, MT_PEER_INFERRED);
}

static void a_datagram_that_two_may_have_received_names_neither(void **state)
{
	(void)state;
	create_all(MT_QP_UD);
	send_to_lid(&world.a, 0, 0);
	node_receive(&world.b, QPN, 104, 2 * MS);
	node_receive(&world.c, QPN, 104, 2 * MS);
	finish();
	assert_null(mt_connection_peer(world.connections[0], MT_PEER_INFERRED));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(each_life_of_a_reused_number_has_its_own_peer,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(lives_pair_in_order_when_the_clocks_are_far_apart,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(psns_tell_which_life_the_other_end_is_missing,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(an_attempt_that_was_given_up_is_nobodys_other_end,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(time_tells_which_life_the_other_end_is_missing,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_qp_that_is_reset_is_found_by_its_new_peer, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(
			a_qp_that_is_connected_to_its_own_port_is_its_own_peer, set_up, tear_down),
		cmocka_unit_test_setup_teardown(each_dc_request_has_the_target_at_its_address,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(
			a_datagram_with_no_address_is_inferred_from_who_received, set_up,
			tear_down),
		cmocka_unit_test_setup_teardown(a_datagram_that_two_may_have_received_names_neither,
						set_up, tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
