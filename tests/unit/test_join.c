/* Which completion retires which request, and at what time. */
#include <infiniband/mlx5dv.h>

#include "decode/join/join.h"
#include "tests/unit/lib/unit.h"

enum {
	QPN = 0x11,
	CQN = 0x22,
	SRQN = 0x33
};

#define EPOCH_NS (INT64_C(1700000000) * MT_NS_PER_S)

static struct scene {
	struct mt_origin origin;
	struct mt_join *join;
	uint64_t now_ns, wr_id;
	uint32_t generation;
	size_t posted;
	MT_VEC(struct mt_request) retired;
	MT_VEC(uint64_t) retired_wr_ids;
	size_t wr_id_at; /* in the room behind each request */
} scene;

static uint64_t *wr_id_of(const struct mt_request *request)
{
	return (uint64_t *)((char *)request + scene.wr_id_at);
}

static int on_posted(void *arg, const struct mt_request *request, struct mt_error *err)
{
	(void)arg, (void)err;
	*wr_id_of(request) = request->posting ? request->posting->wr_id : UINT64_MAX;
	scene.posted++;
	return 0;
}

static int on_retired(void *arg, const struct mt_request *request, struct mt_error *err)
{
	(void)arg, (void)err;
	*mt_vec_push(&scene.retired) = *request;
	*mt_vec_push(&scene.retired_wr_ids) = *wr_id_of(request);
	return 0;
}

static int set_up(void **state)
{
	const struct mt_join_hooks hooks = { .posted = on_posted, .retired = on_retired };
	struct mt_error err;

	(void)state;
	scene = (struct scene){ .origin = { .method = MT_BY_RINGS, .run = 1 } };
	if (mt_join_new(NULL, &hooks, &scene.join, &err))
		return -1;
	scene.wr_id_at = mt_join_extend_requests(scene.join, sizeof(uint64_t));
	return 0;
}

static int tear_down(void **state)
{
	struct mt_error err;

	(void)state;
	assert_int_equal(mt_join_finish(scene.join, &err), 0);
	assert_int_equal(scene.posted, scene.retired.count);
	mt_join_free(scene.join);
	free(scene.retired.items);
	free(scene.retired_wr_ids.items);
	return 0;
}

static void push(enum mt_kind kind, uint32_t number, uint64_t position, const void *data,
		 size_t size)
{
	const struct mt_record record = {
		.origin = &scene.origin,
		.data = data,
		.size = (uint32_t)size,
		.kind = kind,
		.number = number,
		.position = position,
		.generation = scene.generation,
		.host_ns = EPOCH_NS + scene.now_ns,
		.wr_id = scene.wr_id,
		.flags = scene.origin.method == MT_BY_LOG ? 0 : MT_HAS_HOST_TIME | MT_HAS_WR_ID,
	};
	struct mt_error err;

	assert_int_equal(mt_join_push(scene.join, &record, 1, &err), 0);
}

/* Each of its pointers has 10 bytes, and its wr_id is its index before any wrap. */
static void post_send(uint32_t index, uint8_t pointers, bool signaled)
{
	struct mlx5_wqe_data_seg wqe[16] = { 0 };

	mlx5dv_set_ctrl_seg((void *)wqe, (uint16_t)index, MLX5_OPCODE_SEND, 0, QPN,
			    signaled ? MLX5_WQE_CTRL_CQ_UPDATE : 0, 1 + pointers, 0, 0);
	for (size_t i = 1; i <= pointers; i++)
		mlx5dv_set_data_seg(&wqe[i], 10, 1, 0x1000);
	scene.wr_id = index;
	push(MT_SEND_WQE, QPN, 0, wqe, (1 + pointers) * sizeof(*wqe));
}

static void post_recv(enum mt_kind kind, uint32_t index)
{
	struct mlx5_wqe_data_seg wqe[2] = { 0 };

	mlx5dv_set_data_seg(&wqe[1], 4096, 1, 0x1000);
	scene.wr_id = index;
	push(kind, kind == MT_SRQ_WQE ? SRQN : QPN, index, wqe, sizeof(wqe));
}

/* In an error, the timestamp's low byte is the syndrome. */
static void poll_cqe(uint8_t opcode, uint32_t counter, uint64_t timestamp)
{
	const struct mlx5_cqe64 cqe = {
		.byte_cnt = htobe32(77),
		.timestamp = htobe64(timestamp),
		.sop_drop_qpn = htobe32(MLX5_OPCODE_SEND << 24 | QPN),
		.wqe_counter = htobe16((uint16_t)counter),
		.op_own = (uint8_t)(opcode << 4),
	};

	push(MT_CQE, CQN, 0, &cqe, sizeof(cqe));
}

static void describe_qp(enum mt_event event, uint32_t srqn)
{
	const struct mt_qp_data qp = { .site.event = event,
				       .type = MT_QP_RC,
				       .state = IBV_QPS_RTS,
				       .send_cqn = CQN,
				       .recv_cqn = CQN,
				       .srqn = srqn,
				       .peer_qpn = MT_NO_NUMBER };

	push(MT_QP, QPN, 0, &qp, sizeof(qp));
}

static void lose(uint64_t entries)
{
	const struct mt_loss_data loss = { .entries = entries, .cause = MT_LOSS_DROPPED };

	push(MT_LOSS, MT_NO_NUMBER, 0, &loss, sizeof(loss));
}

static const struct mt_request *expect(size_t nth, uint64_t wr_id, enum mt_outcome outcome)
{
	assert_true(nth < scene.retired.count);
	assert_int_equal(scene.retired_wr_ids.items[nth], wr_id);
	assert_int_equal(scene.retired.items[nth].outcome, outcome);
	return &scene.retired.items[nth];
}

static void indices_count_blocks_and_wrap(void **state)
{
	size_t count = 0;

	(void)state;
	for (uint32_t index = 0; index < 150000; index += 4, count += 2) {
		post_send(index, 9, false);
		post_send(index + 3, 1, true);
		poll_cqe(MLX5_CQE_REQ, index + 3, 0);
		assert_int_equal(expect(count, index, MT_COVERED)->work.length, 90);
		assert_int_equal(expect(count + 1, index + 3, MT_COMPLETED)->work.length, 10);
	}
	assert_int_equal(mt_join_gaps(scene.join), 0);
}

static void an_unsignaled_request_has_no_latency(void **state)
{
	(void)state;
	post_send(0, 1, false);
	scene.now_ns = 100;
	post_send(1, 1, true);
	scene.now_ns = 900;
	poll_cqe(MLX5_CQE_REQ, 1, 0);
	assert_true(mt_request_latency_ns(expect(0, 0, MT_COVERED)) == MT_NO_TIME);
	assert_int_equal(expect(0, 0, MT_COVERED)->done_by_ns, 900);
	assert_int_equal(mt_request_latency_ns(expect(1, 1, MT_COMPLETED)), 800);
	assert_int_equal(expect(1, 1, MT_COMPLETED)->complete_clock, MT_CLOCK_POLL);
}

static void an_unsignaled_request_can_fail(void **state)
{
	(void)state;
	for (uint32_t index = 0; index < 3; index++)
		post_send(index, 1, false);
	poll_cqe(MLX5_CQE_REQ_ERR, 1, MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR);
	poll_cqe(MLX5_CQE_REQ_ERR, 2, MLX5_CQE_SYNDROME_WR_FLUSH_ERR);
	assert_int_equal(expect(0, 0, MT_COVERED)->status, IBV_WC_SUCCESS);
	assert_int_equal(expect(1, 1, MT_COMPLETED)->status, IBV_WC_REM_ACCESS_ERR);
	assert_int_equal(expect(2, 2, MT_COMPLETED)->status, IBV_WC_WR_FLUSH_ERR);
}

static void a_log_shows_an_abort_by_its_indices(void **state)
{
	(void)state;
	scene.origin.method = MT_BY_LOG;
	post_send(0, 1, true);
	post_send(1, 2, true);
	post_send(2, 2, true);
	post_send(1, 1, true);
	poll_cqe(MLX5_CQE_REQ, 0, 0);
	poll_cqe(MLX5_CQE_REQ, 1, 0);
	expect(0, 1, MT_ABORTED);
	expect(1, 2, MT_ABORTED);
	assert_int_equal(expect(3, 1, MT_COMPLETED)->work.length, 10);
}

static void a_long_gap_joins_nothing_across_it(void **state)
{
	(void)state;
	post_send(5, 1, true);
	lose(131000);
	post_send(65536 + 4, 1, true);
	post_send(65536 + 5, 1, true);
	poll_cqe(MLX5_CQE_REQ, 65536 + 5, 0);
	expect(0, 5, MT_LOST);
	expect(1, 65536 + 4, MT_LOST);
	expect(2, 65536 + 5, MT_COMPLETED);
}

static void a_short_gap_costs_only_what_it_hides(void **state)
{
	(void)state;
	post_send(0, 1, true);
	lose(1);
	post_send(2, 1, true);
	for (uint32_t index = 0; index < 3; index++)
		poll_cqe(MLX5_CQE_REQ, index, 0);
	expect(0, 0, MT_COMPLETED);
	assert_false(expect(1, UINT64_MAX, MT_COMPLETED)->work.traits & MT_WQE_HAS_LENGTH);
	expect(2, 2, MT_COMPLETED);
}

static void a_number_used_again_is_another_queue(void **state)
{
	(void)state;
	describe_qp(MT_CREATE, MT_NO_NUMBER);
	post_send(0, 1, true);
	describe_qp(MT_DESTROY, MT_NO_NUMBER);
	scene.generation++;
	describe_qp(MT_CREATE, MT_NO_NUMBER);
	post_send(0, 2, true);
	poll_cqe(MLX5_CQE_REQ, 0, 0);
	assert_ptr_not_equal(expect(0, 0, MT_OUTSTANDING)->queue,
			     expect(1, 0, MT_COMPLETED)->queue);
	assert_int_equal(expect(1, 0, MT_COMPLETED)->work.length, 20);
}

static void receives_complete_in_any_order(void **state)
{
	(void)state;
	for (uint32_t index = 0; index < 3; index++)
		post_recv(MT_RECV_WQE, index);
	poll_cqe(MLX5_CQE_RESP_SEND, 1, 0);
	poll_cqe(MLX5_CQE_RESP_SEND, 0, 0);
	assert_int_equal(expect(0, 1, MT_COMPLETED)->work.length, 77);
	expect(1, 0, MT_COMPLETED);
}

static void an_srq_counter_is_a_slot(void **state)
{
	(void)state;
	describe_qp(MT_CREATE, SRQN);
	post_recv(MT_SRQ_WQE, 9);
	post_recv(MT_SRQ_WQE, 2);
	poll_cqe(MLX5_CQE_RESP_SEND, 2, 0);
	assert_int_equal(expect(0, 2, MT_COMPLETED)->queue->number, QPN);
	assert_int_equal(scene.retired.count, 1);
}

static void verbs_records_join_by_wr_id(void **state)
{
	struct mt_wr_data wr = { .opcode = IBV_WR_SEND_WITH_IMM, .length = 5 };
	struct mt_wc_data wc = { .qpn = QPN, .opcode = IBV_WC_SEND };

	(void)state;
	scene.wr_id = 8;
	push(MT_VERBS_RECV, QPN, 0, &(struct mt_wr_data){ .length = 64 }, sizeof(wr));
	scene.wr_id = 7;
	push(MT_VERBS_SEND, QPN, 0, &wr, sizeof(wr));
	wr.send_flags = IBV_SEND_SIGNALED;
	push(MT_VERBS_SEND, QPN, 0, &wr, sizeof(wr));
	push(MT_VERBS_WC, CQN, 0, &wc, sizeof(wc));
	scene.wr_id = 8;
	wc.status = IBV_WC_WR_FLUSH_ERR;
	push(MT_VERBS_WC, CQN, 0, &wc, sizeof(wc));
	expect(0, 7, MT_COVERED);
	assert_int_equal(expect(1, 7, MT_COMPLETED)->work.op, MT_OP_SEND_IMM);
	assert_int_equal(expect(2, 8, MT_COMPLETED)->work.op, MT_OP_RECV);
}

/* 156.25 MHz as stated, but really 50 parts in a million fast. */
static uint64_t ticks_at(uint64_t ns)
{
	return (UINT64_C(1) << 50) + (uint64_t)((double)ns * 0.15625 * 1.00005);
}

static void samples_tie_the_clocks_and_show_drift(void **state)
{
	(void)state;
	for (scene.now_ns = 0; scene.now_ns <= MT_NS_PER_S; scene.now_ns += 100 * MT_NS_PER_MS) {
		const struct mt_clock_data sample = { .ticks = ticks_at(scene.now_ns),
						      .khz = 156250,
						      .error_ns = 50 };

		push(MT_CLOCK, MT_NO_NUMBER, 0, &sample, sizeof(sample));
	}
	post_send(0, 1, true);
	post_send(1, 1, true);
	scene.now_ns += 9000;
	poll_cqe(MLX5_CQE_REQ, 0, ticks_at(scene.now_ns - 7000));
	poll_cqe(MLX5_CQE_REQ, 1, ticks_at(scene.now_ns + MT_NS_PER_MS));
	assert_int_equal(expect(0, 0, MT_COMPLETED)->complete_clock, MT_CLOCK_NIC);
	assert_in_range(mt_request_latency_ns(expect(0, 0, MT_COMPLETED)), 1985, 2015);
	/* A completion cannot come after its poll, so that timestamp is not believed. */
	assert_int_equal(expect(1, 1, MT_COMPLETED)->complete_clock, MT_CLOCK_POLL);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(indices_count_blocks_and_wrap),
		TEST(an_unsignaled_request_has_no_latency),
		TEST(an_unsignaled_request_can_fail),
		TEST(a_log_shows_an_abort_by_its_indices),
		TEST(a_long_gap_joins_nothing_across_it),
		TEST(a_short_gap_costs_only_what_it_hides),
		TEST(a_number_used_again_is_another_queue),
		TEST(receives_complete_in_any_order),
		TEST(an_srq_counter_is_a_slot),
		TEST(verbs_records_join_by_wr_id),
		TEST(samples_tie_the_clocks_and_show_drift),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
