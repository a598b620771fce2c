/* Packets in the join: alone, and beside the trace of the QP that sent them. */
#include <infiniband/verbs.h>

#include "decode/join/join.h"
#include "tests/unit/lib/unit.h"

#define FIRST_PSN 0xfffffe
#define NO_REQUEST 0

enum {
	QPN = 0x11,
	PEER_QPN = 0x22,
	HERE = 1,
	THERE = 2,
	ELSEWHERE = 3
};

static const struct mt_origin program = { .method = MT_BY_RINGS };
static const struct mt_origin capture = { .method = MT_BY_PCAP, .index = 1, .process = 1 };

static struct scene {
	struct mt_join *join;
	uint64_t now_ns;
	bool by_lid;
	enum mt_qp_type type;
	const struct mt_queue *event_queue;
	uint64_t event_length; /* of the request that it delayed */
	struct mt_request retired[16];
	size_t retired_count;
} scene;

static int on_entry(void *arg, const struct mt_entry *entry, struct mt_error *err)
{
	(void)arg, (void)err;
	scene.event_queue = entry->queue;
	scene.event_length = entry->request ? entry->request->work.length : NO_REQUEST;
	return 0;
}

static int on_retired(void *arg, const struct mt_request *request, struct mt_error *err)
{
	(void)arg, (void)err;
	assert_true(scene.retired_count < MT_COUNT(scene.retired));
	scene.retired[scene.retired_count] = *request;
	scene.retired[scene.retired_count++].posting = NULL; /* which is freed with the request */
	return 0;
}

static int set_up(void **state)
{
	const struct mt_join_hooks hooks = { .entry = on_entry, .retired = on_retired };
	struct mt_error err;

	(void)state;
	scene = (struct scene){ .type = MT_QP_RC };
	return mt_join_new(NULL, &hooks, &scene.join, &err);
}

static int tear_down(void **state)
{
	(void)state;
	mt_join_free(scene.join);
	return 0;
}

static void push(const struct mt_origin *origin, enum mt_kind kind, uint32_t number,
		 const void *data, size_t size)
{
	struct mt_record record = { .origin = origin,
				    .host_ns = scene.now_ns++,
				    .number = number,
				    .flags = MT_HAS_HOST_TIME,
				    .kind = kind,
				    .qp_type = scene.type };
	struct mt_error err;

	mt_record_set(&record, data, size);
	assert_int_equal(mt_join_push(scene.join, &record, 1, &err), 0);
}

static void set_address(uint8_t address[16], uint8_t host)
{
	address[0] = scene.by_lid ? 0 : 0xfe;
	address[15] = host;
}

static void describe_qp(enum mt_event event, enum ibv_qp_state state)
{
	struct mt_qp_data qp = { .site.event = event,
				 .type = scene.type,
				 .state = state,
				 .srqn = MT_NO_NUMBER,
				 .mtu_bytes = 1024,
				 .peer_qpn = scene.type == MT_QP_UD ? MT_NO_NUMBER : PEER_QPN,
				 .peer_lid = scene.by_lid ? THERE : 0,
				 .send_psn = state == IBV_QPS_RTS ? FIRST_PSN : 0 };

	if (!scene.by_lid)
		set_address(qp.peer_gid, THERE);
	push(&program, MT_QP, QPN, &qp, sizeof(qp));
}

static void connect_qp(void)
{
	describe_qp(MT_CREATE, IBV_QPS_RESET);
	describe_qp(MT_MODIFY, IBV_QPS_RTS);
}

static void post(enum ibv_wr_opcode opcode, uint64_t length)
{
	const struct mt_wr_data wr = { .opcode = opcode, .length = length };

	push(&program, MT_VERBS_SEND, QPN, &wr, sizeof(wr));
}

/* A duration of 0 is one that never completes. */
static void message(uint8_t from, uint8_t to, uint32_t psn, uint64_t length, uint64_t duration_ns)
{
	struct mt_wire_message_data data = { .duration_ns = duration_ns,
					     .length = length,
					     .op = MT_OP_SEND,
					     .flags = duration_ns ? MT_WIRE_COMPLETED : 0,
					     .first_psn = psn,
					     .packets = (uint32_t)MT_DIV_UP(length, 1024),
					     .source_qpn = QPN,
					     .destination_qpn = PEER_QPN };

	set_address(data.source, from);
	set_address(data.destination, to);
	push(&capture, MT_WIRE_MESSAGE, PEER_QPN, &data, sizeof(data));
}

/* Returns the length of the request that it delayed. */
static uint64_t event(enum mt_wire_event kind, uint32_t psn)
{
	struct mt_wire_event_data data = { .event = kind,
					   .psn = psn & 0xffffff,
					   .destination_qpn = PEER_QPN };

	set_address(data.source, HERE);
	set_address(data.destination, THERE);
	push(&capture, MT_WIRE_EVENT, PEER_QPN, &data, sizeof(data));
	return scene.event_length;
}

static size_t finish(void)
{
	struct mt_error err;

	assert_int_equal(mt_join_finish(scene.join, &err), 0);
	return scene.retired_count;
}

static void event_finds_its_message(void **state)
{
	(void)state;
	message(HERE, THERE, FIRST_PSN, 3000, 10);
	message(HERE, THERE, 1, 7, 0);
	assert_int_equal(event(MT_WIRE_ECN, 0), 3000);
	assert_true(scene.event_queue->is_wire);
	scene.now_ns = 10;
	assert_int_equal(event(MT_WIRE_NAK, FIRST_PSN), 3000);
	assert_int_equal(event(MT_WIRE_RETRANSMISSION, FIRST_PSN), NO_REQUEST);
	scene.now_ns = 1000;
	assert_int_equal(event(MT_WIRE_RNR, 1), 7);
	assert_int_equal(finish(), 2);
	assert_int_equal(scene.retired[1].outcome, MT_OUTSTANDING);
}

static void messages_retire_in_order(void **state)
{
	(void)state;
	message(HERE, THERE, 0, 1, 500);
	message(HERE, THERE, 1, 2, 0);
	message(HERE, THERE, 2, 3, 5);
	assert_int_equal(finish(), 3);
	assert_int_equal(mt_request_latency_ns(&scene.retired[0]), 500);
	assert_int_equal(scene.retired[1].outcome, MT_LOST);
	assert_int_equal(mt_request_latency_ns(&scene.retired[2]), 5);
}

static void recorded_request_is_counted_once(void **state)
{
	(void)state;
	connect_qp();
	post(IBV_WR_SEND, 100);
	message(HERE, THERE, FIRST_PSN, 100, 5);
	message(HERE, ELSEWHERE, 0, 200, 5);
	describe_qp(MT_DESTROY, IBV_QPS_RTS);
	scene.now_ns += 5 * MT_NS_PER_S;
	message(HERE, THERE, 0, 300, 5);
	assert_int_equal(finish(), 3);
	for (size_t i = 0; i < 3; i++) {
		assert_int_equal(scene.retired[i].work.length, 100 * (i + 1));
		assert_int_equal(scene.retired[i].queue->is_wire, i > 0);
	}
}

static void capture_with_a_slow_clock_is_noticed(void **state)
{
	(void)state;
	message(HERE, THERE, FIRST_PSN, 100, 5);
	message(HERE, ELSEWHERE, 0, 200, 5);
	connect_qp();
	post(IBV_WR_SEND, 100);
	finish();
	assert_int_equal(mt_join_notes(scene.join)->unmatched_flows, 1);
}

static void recorded_request_is_counted_once_by_lid(void **state)
{
	scene.by_lid = true;
	recorded_request_is_counted_once(state);
}

static void event_finds_the_recorded_request(void **state)
{
	const struct mt_loss_data loss = { .entries = 1, .cause = MT_LOSS_DROPPED };

	(void)state;
	connect_qp();
	post(IBV_WR_RDMA_READ, 3000);
	post(IBV_WR_LOCAL_INV, 5);
	post(IBV_WR_RDMA_WRITE, 1024);
	post(IBV_WR_SEND, 1025);
	post(IBV_WR_SEND, 9);
	assert_int_equal(event(MT_WIRE_RETRANSMISSION, FIRST_PSN + 2), 3000);
	assert_int_equal(scene.event_queue->number, QPN);
	assert_int_equal(event(MT_WIRE_NAK, FIRST_PSN + 3), 1024);
	assert_int_equal(event(MT_WIRE_NAK, FIRST_PSN + 5), 1025);
	assert_int_equal(event(MT_WIRE_RNR, FIRST_PSN + 6), 9);
	assert_int_equal(event(MT_WIRE_NAK, FIRST_PSN + 7), NO_REQUEST);
	assert_int_equal(event(MT_WIRE_CNP, 0), 3000);
	push(&program, MT_LOSS, QPN, &loss, sizeof(loss));
	assert_int_equal(event(MT_WIRE_RNR, FIRST_PSN + 99), 1025);
}

static void datagrams_of_two_hosts_with_one_number(void **state)
{
	(void)state;
	scene.type = MT_QP_UD;
	connect_qp();
	message(THERE, HERE, 0, 1, 0);
	post(IBV_WR_SEND, 2);
	message(HERE, THERE, 0, 2, 0);
	message(THERE, HERE, 1, 3, 0);
	assert_int_equal(finish(), 3);
	assert_int_equal(scene.retired[0].work.length, 1);
	assert_int_equal(scene.retired[0].outcome, MT_COVERED);
	assert_int_equal(scene.retired[1].work.length, 3);
	assert_false(scene.retired[2].queue->is_wire);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(event_finds_its_message),
		TEST(messages_retire_in_order),
		TEST(recorded_request_is_counted_once),
		TEST(recorded_request_is_counted_once_by_lid),
		TEST(capture_with_a_slow_clock_is_noticed),
		TEST(event_finds_the_recorded_request),
		TEST(datagrams_of_two_hosts_with_one_number),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
