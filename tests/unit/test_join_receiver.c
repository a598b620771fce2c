/* Receives whose CQE does not lead to them by its QPN, and receives that meet a page fault. */
#include <infiniband/mlx5dv.h>

#include "decode/join/join.h"
#include "tests/unit/lib/unit.h"

#define NONE MT_NO_NUMBER

static struct scene {
	struct mt_origin origin;
	struct mt_join *join;
	bool indexed; /* the records give user indices, as older recordings do not */
	uint64_t now_ns;
	struct done {
		uint64_t wr_id;
		uint32_t qpn, posted_to;
	} done[16];
	size_t done_count, other_count;
} scene;

static int on_retired(void *arg, const struct mt_request *request, struct mt_error *err)
{
	(void)arg, (void)err;
	if (request->posting && request->status == MT_STATUS_SUCCESS)
		scene.done[scene.done_count++] =
			(struct done){ request->posting->wr_id, request->queue->number,
				       request->posting->number };
	else
		scene.other_count++;
	return 0;
}

static void begin(bool indexed)
{
	const struct mt_join_hooks hooks = { .retired = on_retired };
	struct mt_error err;

	scene = (struct scene){ .origin = { .method = MT_BY_RINGS, .run = 1 }, .indexed = indexed };
	assert_int_equal(mt_join_new(NULL, &hooks, &scene.join, &err), 0);
}

/* others are the requests that did not succeed, or were never posted. */
static void end(size_t done, size_t others)
{
	struct mt_error err;

	assert_int_equal(mt_join_finish(scene.join, &err), 0);
	mt_join_free(scene.join);
	assert_int_equal(scene.done_count, done);
	assert_int_equal(scene.other_count, others);
}

static void push(struct mt_record record, const void *data, size_t size)
{
	struct mt_error err;

	record.origin = &scene.origin;
	record.data = data;
	record.size = (uint32_t)size;
	record.host_ns = ++scene.now_ns;
	record.flags |= MT_HAS_HOST_TIME;
	assert_int_equal(mt_join_push(scene.join, &record, 1, &err), 0);
}

static void make_qp(uint32_t qpn, enum mt_qp_type type, uint32_t cqn, uint32_t srqn, uint32_t index)
{
	const bool indexed = scene.indexed && index != NONE;
	const struct mt_qp_data qp = { .site.event = MT_CREATE,
				       .type = type,
				       .send_cqn = cqn,
				       .recv_cqn = cqn,
				       .srqn = srqn,
				       .peer_qpn = NONE,
				       .flags = indexed ? MT_HAS_USER_INDEX : 0,
				       .user_index = indexed ? index : 0 };

	push((struct mt_record){ .kind = MT_QP, .number = qpn }, &qp, sizeof(qp));
}

static void make_srq(uint32_t srqn, uint32_t cqn, uint32_t index)
{
	struct mt_srq_data srq = { .site.event = MT_CREATE };

	if (scene.indexed && index != NONE) {
		srq.flags = MT_HAS_USER_INDEX;
		srq.user_index = index;
		srq.cqn = cqn;
	}
	push((struct mt_record){ .kind = MT_SRQ, .number = srqn }, &srq, sizeof(srq));
}

static void post(enum mt_kind kind, uint32_t number, uint32_t slot, uint64_t wr_id)
{
	struct mlx5_wqe_data_seg wqe[2] = { 0 };

	mlx5dv_set_data_seg(&wqe[kind == MT_SRQ_WQE], 4096, 1, 0x1000);
	push((struct mt_record){ .kind = kind,
				 .number = number,
				 .position = slot,
				 .wr_id = wr_id,
				 .flags = MT_HAS_WR_ID },
	     wqe, sizeof(wqe));
}

/* The receive must be the next to succeed, on that QP. */
static void receive(uint32_t cqn, uint32_t qpn_field, uint32_t index, uint16_t slot,
		    struct done expected)
{
	const struct mlx5_cqe64 cqe = { .srqn_uidx = htobe32(index),
					.sop_drop_qpn = htobe32(qpn_field),
					.wqe_counter = htobe16(slot),
					.op_own = MLX5_CQE_RESP_SEND << 4 };
	const size_t before = scene.done_count;

	push((struct mt_record){ .kind = MT_CQE,
				 .number = cqn,
				 .wr_id = expected.wr_id,
				 .flags = MT_HAS_WR_ID },
	     &cqe, sizeof(cqe));
	assert_int_equal(scene.done_count, before + 1);
	assert_memory_equal(&scene.done[before], &expected, sizeof(expected));
}

#define DONE(wr_id, qpn, posted_to) ((struct done){ wr_id, qpn, posted_to })

static void raw_ethernet_has_a_flow_tag_for_its_qpn(void **state)
{
	(void)state;
	for (int indexed = 0; indexed < 2; indexed++) {
		begin(indexed);
		make_qp(0x20, MT_QP_RAW, 1, NONE, 0);
		make_qp(0x21, MT_QP_RAW, 1, NONE, 1);
		for (uint32_t i = 0; i < 2; i++) {
			post(MT_RECV_WQE, 0x20, i, 100 + i);
			post(MT_RECV_WQE, 0x21, i, 200 + i);
		}
		/* A tag may be the number of another QP. */
		receive(1, 0x20, 1, 0, DONE(200, 0x21, 0x21));
		receive(1, 0, 0, 0, DONE(100, 0x20, 0x20));
		receive(1, 0x21, 0, 1, DONE(101, 0x20, 0x20));
		receive(1, 0, 1, 1, DONE(201, 0x21, 0x21));
		end(4, 0);
	}
}

static void any_qp_is_found_without_its_qpn(void **state)
{
	(void)state;
	for (int indexed = 0; indexed < 2; indexed++) {
		begin(indexed);
		make_srq(0x30, NONE, NONE);
		make_qp(0x20, MT_QP_UD, 1, NONE, 0);
		make_qp(0x21, MT_QP_RC, 1, 0x30, 1);
		post(MT_RECV_WQE, 0x20, 0, 100);
		post(MT_SRQ_WQE, 0x30, 0, 200);
		receive(1, 0, 0, 0, DONE(100, 0x20, 0x20));
		receive(1, 0x99, 1, 0, DONE(200, indexed ? 0x21 : 0x99, 0x30));
		end(2, 0);
	}
}

static void each_context_has_its_own_indices(void **state)
{
	(void)state;
	for (int indexed = 0; indexed < 2; indexed++) {
		begin(indexed);
		make_qp(0x20, MT_QP_RAW, 1, NONE, 0);
		make_qp(0x21, MT_QP_RAW, 2, NONE, 0);
		post(MT_RECV_WQE, 0x20, 0, 7);
		post(MT_RECV_WQE, 0x21, 0, 7);
		receive(1, 0, 0, 0, DONE(7, 0x20, 0x20));
		receive(2, 0, 0, 0, DONE(7, 0x21, 0x21));
		end(2, 0);
	}
}

static void an_xrc_target_delivers_to_any_srq(void **state)
{
	(void)state;
	for (int indexed = 0; indexed < 2; indexed++) {
		begin(indexed);
		make_srq(0x30, 1, 0);
		make_srq(0x31, 1, 1);
		make_qp(0x20, MT_QP_XRC, NONE, NONE, NONE);
		for (uint32_t i = 0; i < 2; i++) {
			post(MT_SRQ_WQE, 0x30, i, 100 + i);
			post(MT_SRQ_WQE, 0x31, i, 200 + i);
		}
		receive(1, 0x20, 1, 0, DONE(200, 0x20, 0x31));
		receive(1, 0x20, 0, 0, DONE(100, 0x20, 0x30));
		/* This target is another process's. */
		receive(1, 0x77, 0, 1, DONE(101, 0x77, 0x30));
		end(3, 1);
	}
}

static void an_older_recording_lacks_the_numbers_of_its_dcts(void **state)
{
	(void)state;
	begin(false);
	make_srq(0x30, NONE, NONE);
	make_srq(0x31, NONE, NONE);
	make_qp(0x20, MT_QP_RC, 1, 0x31, NONE);
	make_qp(0, MT_QP_DC, 1, 0x30, NONE);
	for (uint32_t i = 0; i < 3; i++) {
		post(MT_SRQ_WQE, 0x30, i, i);
		post(MT_SRQ_WQE, 0x31, i, i);
	}
	receive(1, 0x1234, 1, 0, DONE(0, 0x1234, 0x30));
	receive(1, 0x20, 0, 0, DONE(0, 0x20, 0x31));
	receive(1, 0x1235, 2, 1, DONE(1, 0x1235, 0x30));
	receive(1, 0x1234, 1, 2, DONE(2, 0x1234, 0x30));
	assert_int_equal(mt_join_queue(scene.join, 4)->type, MT_QP_DC);
	end(4, 2);
}

static void qps_that_share_an_index_go_by_their_numbers(void **state)
{
	(void)state;
	begin(true);
	make_qp(0x20, MT_QP_RC, 1, NONE, 0xffffff);
	make_qp(0x21, MT_QP_RC, 1, NONE, 0xffffff);
	post(MT_RECV_WQE, 0x20, 0, 7);
	post(MT_RECV_WQE, 0x21, 0, 7);
	receive(1, 0x20, 0xffffff, 0, DONE(7, 0x20, 0x20));
	receive(1, 0x21, 0xffffff, 0, DONE(7, 0x21, 0x21));
	end(2, 0);
}

static void a_receive_that_fits_two_queues_is_given_to_neither(void **state)
{
	const struct mlx5_cqe64 cqe = { .op_own = MLX5_CQE_RESP_SEND << 4 };

	(void)state;
	begin(false);
	make_qp(0x20, MT_QP_RAW, 1, NONE, 0);
	make_qp(0x21, MT_QP_RAW, 1, NONE, 1);
	post(MT_RECV_WQE, 0x20, 0, 0);
	post(MT_RECV_WQE, 0x21, 0, 0);
	push((struct mt_record){ .kind = MT_CQE, .number = 1, .flags = MT_HAS_WR_ID }, &cqe,
	     sizeof(cqe));
	end(0, 3);
}

static void fault(uint16_t slot, uint32_t flags)
{
	const struct mlx5_err_cqe cqe = { .vendor_err_synd = 0x93,
					  .syndrome = MLX5_CQE_SYNDROME_REMOTE_ABORTED_ERR,
					  .s_wqe_opcode_qpn = htobe32(0x20),
					  .wqe_counter = htobe16(slot),
					  .op_own = MLX5_CQE_RESP_ERR << 4 };

	push((struct mt_record){ .kind = MT_CQE, .number = 1, .flags = flags }, &cqe, sizeof(cqe));
}

static void a_page_fault_moves_a_receive_to_another_slot(void **state)
{
	(void)state;
	begin(true);
	make_srq(0x30, NONE, NONE);
	make_qp(0x20, MT_QP_RC, 1, 0x30, 0);
	post(MT_SRQ_WQE, 0x30, 0, 100);
	post(MT_SRQ_WQE, 0x30, 1, 101);
	fault(0, 0);
	post(MT_SRQ_WQE, 0x30, 0, 102);
	receive(1, 0x20, 0, 1, DONE(101, 0x20, 0x30));
	fault(2, 0);
	receive(1, 0x20, 0, 3, DONE(100, 0x20, 0x30));
	receive(1, 0x20, 0, 0, DONE(102, 0x20, 0x30));
	assert_int_equal(mt_join_notes(scene.join)->page_faults, 2);
	assert_true(mt_join_queue(scene.join, 1)->error_ns == MT_NO_TIME);
	end(3, 0);
}

static void a_page_fault_that_the_program_was_given_is_an_error(void **state)
{
	(void)state;
	begin(true);
	make_qp(0x20, MT_QP_RC, 1, NONE, 0);
	post(MT_RECV_WQE, 0x20, 0, 0);
	fault(0, MT_HAS_WR_ID);
	assert_int_equal(mt_join_notes(scene.join)->page_faults, 0);
	assert_true(mt_join_queue(scene.join, 0)->error_ns != MT_NO_TIME);
	end(0, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(raw_ethernet_has_a_flow_tag_for_its_qpn),
		cmocka_unit_test(any_qp_is_found_without_its_qpn),
		cmocka_unit_test(each_context_has_its_own_indices),
		cmocka_unit_test(an_xrc_target_delivers_to_any_srq),
		cmocka_unit_test(an_older_recording_lacks_the_numbers_of_its_dcts),
		cmocka_unit_test(qps_that_share_an_index_go_by_their_numbers),
		cmocka_unit_test(a_receive_that_fits_two_queues_is_given_to_neither),
		cmocka_unit_test(a_page_fault_moves_a_receive_to_another_slot),
		cmocka_unit_test(a_page_fault_that_the_program_was_given_is_an_error),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
