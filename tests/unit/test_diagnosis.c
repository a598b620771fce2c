/*
 * What the software device cannot stage: other kinds of key, gaps, and hosts with their own clocks.
 */
#include <infiniband/verbs.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

#include "analyze/audit/region.h"
#include "analyze/explain/diagnosis.h"

#define ALL_ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)
#define US 1000
#define BASE 0x100000
#define KEY 0x500

enum {
	A,
	B,
	HOSTS
};
enum {
	SEND_CQ = 1,
	RECV_CQ
};

/* Two hosts, with QPs that are connected to those of the same number at the other. */
struct stage {
	struct mt_origins origins;
	const struct mt_origin *hosts[HOSTS];
	int64_t ahead_ns[HOSTS]; /* of the true time */
	uint64_t now_ns;
	uint32_t qpn;
	struct mt_analysis *diagnosis;
	struct mt_pass *pass;
	struct mt_error err;
};

/* Each record comes a microsecond after the last. */
static void push(struct stage *stage, int host, enum mt_kind kind, uint32_t number,
		 const void *data, size_t size)
{
	struct mt_record record = {
		.origin = stage->hosts[host],
		.host_ns = (stage->now_ns += US) + (uint64_t)stage->ahead_ns[host],
		.number = number,
		.flags = MT_HAS_HOST_TIME | MT_HAS_WR_ID,
		.kind = (uint8_t)kind,
	};

	mt_record_set(&record, data, size);
	assert_int_equal(mt_pass_push(stage->pass, &record, 1, &stage->err), 0);
}

static void connect_qps(struct stage *stage, uint32_t qpn)
{
	stage->qpn = qpn;
	for (int host = A; host < HOSTS; host++) {
		const struct mt_qp_data qp = {
			.site.event = MT_CREATE,
			.type = MT_QP_RC,
			.state = IBV_QPS_RTS,
			.send_cqn = SEND_CQ,
			.recv_cqn = RECV_CQ,
			.srqn = MT_NO_NUMBER,
			.max_send_wr = 4,
			.access = ALL_ACCESS,
			.peer_qpn = qpn,
			.lid = 1 + (uint32_t)host,
			.peer_lid = 2 - (uint32_t)host,
		};

		push(stage, host, MT_QP, qpn, &qp, sizeof(qp));
	}
}

static int set_up(void **state)
{
	struct stage *stage = calloc(1, sizeof(*stage));

	assert_non_null(stage);
	for (int host = A; host < HOSTS; host++) {
		struct mt_origin like = {
			.pid = 7, .run = 1, .rank = MT_NO_RANK, .method = MT_BY_RINGS
		};

		snprintf(like.host, sizeof(like.host), "node%c", 'A' + host);
		assert_int_equal(
			mt_origins_intern(&stage->origins, &like, &stage->hosts[host], &stage->err),
			0);
	}
	assert_int_equal(mt_pass_new(NULL, &stage->pass, &stage->err), 0);
	assert_int_equal(mt_pass_add(stage->pass, &mt_explain_analysis, NULL, &stage->diagnosis,
				     &stage->err),
			 0);
	stage->now_ns = 1000 * MT_NS_PER_S;
	connect_qps(stage, 0x10);
	*state = stage;
	return 0;
}

static int tear_down(void **state)
{
	struct stage *stage = *state;

	mt_pass_free(stage->pass);
	mt_origins_free(&stage->origins);
	free(stage);
	return 0;
}

static void reg(struct stage *stage, int host, struct mt_mr_data mr)
{
	mr.site.event = MT_CREATE;
	mr.rkey = mr.lkey;
	push(stage, host, MT_MR, mr.lkey, &mr, sizeof(mr));
}

static void reg_page(struct stage *stage, int host, uint32_t key, uint64_t addr)
{
	reg(stage, host,
	    (struct mt_mr_data){ .addr = addr, .length = 4096, .lkey = key, .access = ALL_ACCESS });
}

static void dereg(struct stage *stage, int host, uint32_t key)
{
	const struct mt_mr_data mr = { .site.event = MT_DESTROY, .lkey = key, .rkey = key };

	push(stage, host, MT_MR, key, &mr, sizeof(mr));
}

static void post(struct stage *stage, int host, struct mt_wr_data wr)
{
	push(stage, host, MT_VERBS_SEND, stage->qpn, &wr, sizeof(wr));
}

static struct mt_wr_data write_of(uint64_t addr, uint32_t length, uint32_t lkey)
{
	return (struct mt_wr_data){
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED,
		.length = length,
		.sge_count = 1,
		.sges = { { addr, length, lkey } },
	};
}

static struct mt_wr_data write_to(uint64_t addr, uint32_t rkey)
{
	return (struct mt_wr_data){
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE,
		.length = 8,
		.remote_addr = addr,
		.rkey = rkey,
	};
}

static void post_receive(struct stage *stage, int host, uint64_t addr, uint32_t length,
			 uint32_t lkey)
{
	const struct mt_wr_data wr = { .length = length,
				       .sge_count = 1,
				       .sges = { { addr, length, lkey } } };

	push(stage, host, MT_VERBS_RECV, stage->qpn, &wr, sizeof(wr));
}

static void complete(struct stage *stage, int host, uint32_t cqn, enum ibv_wc_status status)
{
	const struct mt_wc_data wc = {
		.status = status,
		.opcode = cqn == RECV_CQ ? IBV_WC_RECV : IBV_WC_SEND,
		.qpn = stage->qpn,
	};

	push(stage, host, MT_VERBS_WC, cqn, &wc, sizeof(wc));
}

static void lose(struct stage *stage, enum mt_loss cause)
{
	const struct mt_loss_data loss = { .entries = 2, .cause = cause };

	push(stage, A, MT_LOSS, MT_NO_NUMBER, &loss, sizeof(loss));
}

/* A message each way, received gap_ns after it was posted, bounds the clocks to about that. */
static void exchange(struct stage *stage, uint64_t gap_ns)
{
	for (int from = A; from < HOSTS; from++) {
		post_receive(stage, !from, 0, 0, 0);
		post(stage, from,
		     (struct mt_wr_data){ .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED });
		stage->now_ns += gap_ns;
		complete(stage, !from, RECV_CQ, IBV_WC_SUCCESS);
		complete(stage, from, SEND_CQ, IBV_WC_SUCCESS);
	}
}

static void fail_new_qp(struct stage *stage, int host, enum ibv_wc_status status)
{
	connect_qps(stage, stage->qpn + 1);
	post(stage, host,
	     (struct mt_wr_data){ .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED });
	complete(stage, host, SEND_CQ, status);
}

static const struct mt_diagnosis_result *finish(struct stage *stage)
{
	assert_int_equal(mt_pass_finish(stage->pass, &stage->err), 0);
	return mt_diagnosis_result(stage->diagnosis);
}

static void assert_says(const struct mt_text *sentence, const char *part)
{
	if (!strstr(sentence->text, part))
		fail_msg("\"%s\" is not in \"%s\"", part, sentence->text);
}

static void overruns_do_not_wrap(void **state)
{
	static const struct {
		uint64_t start, size, addr, length, before, past;
	} cases[] = {
		{ 1000, 100, 1000, 100, 0, 0 },
		{ 1000, 100, 1001, 100, 0, 1 },
		{ 1000, 100, 999, 100, 1, 0 },
		{ 1000, 100, 990, 130, 10, 20 },
		{ 1000, 100, 1100, 8, 0, 8 },
		{ 1000, 100, 2000, 8, 0, 908 },
		{ 1000, 100, 10, 8, 990, 0 },
		{ 1000, 100, UINT64_MAX, 2000, 0, UINT64_MAX },
		{ 0, UINT64_MAX, UINT64_MAX - 8, 8, 0, 0 },
	};

	(void)state;
	for (size_t i = 0; i < MT_COUNT(cases); i++) {
		const struct mt_mr_data mr = { .addr = cases[i].start, .length = cases[i].size };
		const struct mt_overrun overrun =
			mt_region_overrun(&mr, cases[i].addr, cases[i].length);

		assert_int_equal(overrun.before_bytes, cases[i].before);
		assert_int_equal(overrun.past_bytes, cases[i].past);
	}
}

/* The receives never complete, so the device's verdict cannot excuse them. */
static void unusual_regions_are_no_fault(void **state)
{
	struct stage *stage = *state;

	reg(stage, A,
	    (struct mt_mr_data){
		    .length = UINT64_MAX, .lkey = 1, .access = ALL_ACCESS | IBV_ACCESS_ON_DEMAND });
	reg(stage, A,
	    (struct mt_mr_data){ .addr = BASE,
				 .length = 4096,
				 .lkey = 2,
				 .access = ALL_ACCESS | IBV_ACCESS_ZERO_BASED });
	reg(stage, A,
	    (struct mt_mr_data){
		    .addr = BASE, .length = 4096, .lkey = 3, .access = ALL_ACCESS, .dmabuf = 1 });
	post_receive(stage, A, 0x7fffffff0000, 1 << 30, 1);
	post_receive(stage, A, 96, 4000, 2);
	post_receive(stage, A, BASE + 96, 4000, 3);
	post_receive(stage, A, 0, 4096, 0x700); /* the null MR, which has no record */
	assert_int_equal(finish(stage)->audit->faults, 0);
}

static void a_window_is_no_fault(void **state)
{
	struct stage *stage = *state;

	/* The window gets the key of an MR that is gone. */
	reg_page(stage, B, KEY, BASE);
	dereg(stage, B, KEY);
	post(stage, B,
	     (struct mt_wr_data){ .opcode = IBV_WR_BIND_MW, .send_flags = IBV_SEND_SIGNALED });
	complete(stage, B, SEND_CQ, IBV_WC_SUCCESS);
	post(stage, A, write_to(8 * BASE, KEY));
	complete(stage, A, SEND_CQ, IBV_WC_SUCCESS);
	post(stage, A, write_to(8 * BASE, KEY + 1));
	complete(stage, A, SEND_CQ, IBV_WC_REM_ACCESS_ERR);
	assert_int_equal(finish(stage)->audit->faults, 0);
}

static void a_reused_key_is_judged_by_its_own_life(void **state)
{
	struct stage *stage = *state;

	reg_page(stage, A, KEY, BASE);
	post_receive(stage, A, BASE, 4096, KEY);
	dereg(stage, A, KEY);
	reg_page(stage, A, KEY, 2 * BASE);
	post_receive(stage, A, 2 * BASE, 4096, KEY);
	post(stage, A, write_of(2 * BASE, 4096, KEY));
	complete(stage, A, SEND_CQ, IBV_WC_SUCCESS);
	assert_int_equal(finish(stage)->audit->faults, 0);
}

/* Without a gap these are three faults and a leak. */
static void act_suspiciously(struct stage *stage)
{
	const struct mt_wr_data unsignaled = { .opcode = IBV_WR_RDMA_WRITE };

	reg_page(stage, A, KEY, BASE);
	reg_page(stage, B, KEY, BASE);
	post(stage, A, write_of(BASE, 64, KEY));
	dereg(stage, A, KEY);
	post(stage, A,
	     (struct mt_wr_data){ .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED });
	connect_qps(stage, 0x20);
	for (int i = 0; i < 4; i++)
		post(stage, A, unsignaled);
}

static void what_is_missing_is_a_fault_in_a_whole_trace(void **state)
{
	const struct mt_audit_result *audit;

	act_suspiciously(*state);
	audit = finish(*state)->audit;
	assert_int_equal(audit->faults, 3);
	assert_int_equal(audit->findings[0]->kind, MT_DEREG_IN_FLIGHT);
	assert_int_equal(audit->findings[1]->kind, MT_NO_RECEIVE);
	assert_int_equal(audit->findings[2]->kind, MT_UNSIGNALED_FULL);
	assert_int_equal(audit->findings[3]->kind, MT_NEVER_FREED);
}

static void a_gap_that_is_told_late_still_excuses(void **state)
{
	act_suspiciously(*state);
	lose(*state, MT_LOSS_DROPPED);
	assert_int_equal(finish(*state)->audit->finding_count, 0);
}

static void a_window_of_time_excuses_too(void **state)
{
	lose(*state, MT_LOSS_WINDOW);
	act_suspiciously(*state);
	assert_int_equal(finish(*state)->audit->finding_count, 0);
}

static void a_gap_does_not_excuse_what_the_device_refused(void **state)
{
	struct stage *stage = *state;
	const struct mt_diagnosis_result *result;

	lose(stage, MT_LOSS_DROPPED);
	reg_page(stage, A, KEY, BASE);
	post(stage, A, write_of(BASE + 64, 4096, KEY));
	complete(stage, A, SEND_CQ, IBV_WC_LOC_PROT_ERR);
	result = finish(stage);
	assert_int_equal(result->audit->faults, 1);
	assert_says(&result->failures[0]->facts.items[0], "ends 64 bytes past MR 0x500");
}

/* By the raw clocks, the deregistration comes after the error. */
static void a_peers_deregistration_is_placed_by_the_clock_bound(void **state)
{
	struct stage *stage = *state;
	const struct mt_diagnosis_result *result;

	stage->ahead_ns[B] = MT_NS_PER_S;
	exchange(stage, 0);
	reg_page(stage, B, KEY, BASE);
	dereg(stage, B, KEY);
	stage->now_ns += 100 * US;
	post(stage, A, write_to(BASE, KEY));
	complete(stage, A, SEND_CQ, IBV_WC_REM_ACCESS_ERR);
	result = finish(stage);
	assert_int_equal(result->audit->faults, 1);
	assert_int_equal(result->failures[0]->finding->kind, MT_USE_AFTER_DEREG);
}

/* By the raw clocks, the peer's cleaning up comes before the error that caused it. */
static void a_peers_cleanup_is_not_taken_for_the_cause(void **state)
{
	struct stage *stage = *state;

	stage->ahead_ns[B] = -MT_NS_PER_S;
	exchange(stage, 0);
	reg_page(stage, B, KEY, BASE);
	post(stage, A, write_to(BASE, KEY));
	complete(stage, A, SEND_CQ, IBV_WC_REM_ACCESS_ERR);
	stage->now_ns += 100 * US;
	dereg(stage, B, KEY);
	assert_int_equal(finish(stage)->audit->faults, 0);
}

static void errors_far_apart_are_ordered_by_time(void **state)
{
	struct stage *stage = *state;
	const struct mt_diagnosis_result *result;

	exchange(stage, 50 * US);
	fail_new_qp(stage, A, IBV_WC_RETRY_EXC_ERR);
	stage->now_ns += 500 * US;
	fail_new_qp(stage, B, IBV_WC_LOC_QP_OP_ERR);
	result = finish(stage);
	assert_says(&result->headline, "First error: transport retry counter exceeded");
	assert_in_range(result->clock_bound_ns, 50 * US, 60 * US);
}

static void errors_closer_than_the_bound_are_not(void **state)
{
	struct stage *stage = *state;

	exchange(stage, 50 * US);
	fail_new_qp(stage, A, IBV_WC_RETRY_EXC_ERR);
	stage->now_ns += 20 * US;
	fail_new_qp(stage, B, IBV_WC_LOC_QP_OP_ERR);
	assert_says(&finish(stage)->headline, "Likely origin: local QP operation error");
}

static void without_a_bound_no_time_orders_them(void **state)
{
	struct stage *stage = *state;
	const struct mt_diagnosis_result *result;

	fail_new_qp(stage, A, IBV_WC_RETRY_EXC_ERR);
	stage->now_ns += 60 * MT_NS_PER_S;
	fail_new_qp(stage, B, IBV_WC_LOC_QP_OP_ERR);
	result = finish(stage);
	assert_says(&result->headline, "Likely origin: local QP operation error");
	assert_says(&result->facts.items[0], "not ordered by time");
	assert_true(result->clock_bound_ns == MT_NO_TIME);
}

static void what_is_not_listed_is_counted(void **state)
{
	struct stage *stage = *state;
	const struct mt_diagnosis_result *result;

	for (uint32_t i = 0; i < 1000; i++) {
		connect_qps(stage, 0x100 + i);
		reg_page(stage, A, KEY + i, BASE);
		post(stage, A, write_of(BASE + 1, 4096, KEY + i));
		post(stage, A, write_to(0, 0));
		complete(stage, A, SEND_CQ, IBV_WC_LOC_PROT_ERR);
		complete(stage, A, SEND_CQ, IBV_WC_WR_FLUSH_ERR);
	}
	result = finish(stage);
	assert_int_equal(result->errors, 1000);
	assert_int_equal(result->failure_count, 1);
	assert_int_equal(result->failures[0]->count, 1000);
	assert_int_equal(result->failures[0]->flushes, 1000);
	assert_int_equal(result->failures[0]->first.qpn, 0x100);
	assert_int_equal(result->audit->faults, 1000);
	assert_int_equal(result->audit->findings[MT_FINDINGS_MAX - 1]->kind, MT_OUT_OF_BOUNDS);
	assert_int_equal(result->audit->findings[MT_FINDINGS_MAX]->kind, MT_NEVER_FREED);
}

#define STAGED(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

static bool has_sentence(const struct mt_text_list *list, const char *words)
{
	for (uint32_t i = 0; i < list->count; i++)
		if (strstr(list->items[i].text, words))
			return true;
	return false;
}

static void ends_that_differ_are_told_even_after_a_reset(void **state)
{
	static const char *const facts[] = {
		"path MTU is 1024, but the peer's is 2048",
		"sq_psn is 0x5, but the peer's rq_psn is 0x6",
		"GID type is IB/RoCE v1, but the peer's is RoCE v2",
		"P_Key is 0x7fff, and the peer's is 0x7fff: both are limited members",
		"max_rd_atomic is 16, but the peer's max_dest_rd_atomic is 4",
	};
	struct stage *stage = *state;
	struct mt_qp_data qp = { .type = MT_QP_RC, .send_cqn = SEND_CQ, .srqn = MT_NO_NUMBER };
	const struct mt_failure *failure;

	stage->qpn = 0x20;
	for (uint32_t host = A; host < HOSTS; host++) {
		qp.site.event = MT_CREATE;
		qp.state = IBV_QPS_RTS;
		qp.peer_qpn = stage->qpn;
		qp.lid = 1 + host;
		qp.peer_lid = 2 - host;
		qp.mtu_bytes = 1024 << host;
		qp.send_psn = 5;
		qp.recv_psn = 5 + host;
		qp.gid_type = MT_GID_IB_OR_ROCE_V1 + host;
		qp.pkey = 0x7fff;
		qp.max_rd_atomic = qp.max_dest_rd_atomic = host == A ? 16 : 4;
		push(stage, (int)host, MT_QP, stage->qpn, &qp, sizeof(qp));
	}
	post(stage, A,
	     (struct mt_wr_data){ .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED });
	complete(stage, A, SEND_CQ, IBV_WC_RETRY_EXC_ERR);
	qp = (struct mt_qp_data){ .site.event = MT_MODIFY,
				  .type = MT_QP_RC,
				  .srqn = MT_NO_NUMBER,
				  .peer_qpn = MT_NO_NUMBER };
	for (int host = A; host < HOSTS; host++)
		push(stage, host, MT_QP, stage->qpn, &qp, sizeof(qp));
	assert_int_equal(mt_pass_finish(stage->pass, &stage->err), 0);
	failure = mt_diagnosis_result(stage->diagnosis)->failures[0];
	for (size_t i = 0; i < MT_COUNT(facts); i++)
		assert_true(has_sentence(&failure->facts, facts[i]));
	assert_int_equal(failure->causes.count, 0);
	/* An empty SEND fits either MTU. */
	assert_false(has_sentence(&failure->steps, "path_mtu"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(overruns_do_not_wrap),
		STAGED(unusual_regions_are_no_fault),
		STAGED(a_window_is_no_fault),
		STAGED(a_reused_key_is_judged_by_its_own_life),
		STAGED(what_is_missing_is_a_fault_in_a_whole_trace),
		STAGED(a_gap_that_is_told_late_still_excuses),
		STAGED(a_window_of_time_excuses_too),
		STAGED(a_gap_does_not_excuse_what_the_device_refused),
		STAGED(a_peers_deregistration_is_placed_by_the_clock_bound),
		STAGED(a_peers_cleanup_is_not_taken_for_the_cause),
		STAGED(errors_far_apart_are_ordered_by_time),
		STAGED(errors_closer_than_the_bound_are_not),
		STAGED(without_a_bound_no_time_orders_them),
		STAGED(what_is_not_listed_is_counted),
		STAGED(ends_that_differ_are_told_even_after_a_reset),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
