/* The account of waits, between two hosts whose clocks are milliseconds apart in either direction.
 */
#include <infiniband/verbs.h>

#include "analyze/waits/waits.h"
#include "decode/peer_clock.h"
#include "tests/unit/lib/cluster.h"
#include "tests/unit/lib/unit.h"

#define US MT_NS_PER_US
#define MS MT_NS_PER_MS
#define QPN 0x10
#define SKEW_NS (3 * MS)

static struct world {
	struct mt_origins origins;
	struct mt_pass *pass;
	struct mt_analysis *waits;
	struct node a, b;
	struct mt_wait last_send; /* of b */
	uint64_t actions;
} world;

static int on_action(void *arg, const struct mt_wait *wait, struct mt_error *err)
{
	(void)arg;
	(void)err;
	world.actions++;
	if (wait->origin == world.b.origin && wait->action == MT_ACTION_SEND)
		world.last_send = *wait;
	return 0;
}

static void begin(int64_t b_ahead_ns)
{
	const struct mt_wait_listener listener = { .acted = on_action };
	struct mt_error err;

	world = (struct world){ 0 };
	assert_int_equal(mt_pass_new(NULL, &world.pass, &err), 0);
	assert_int_equal(mt_pass_add(world.pass, &mt_waits_analysis, NULL, &world.waits, &err), 0);
	assert_int_equal(mt_waits_listen(world.waits, &listener, &err), 0);
	world.a = node_new(world.pass, &world.origins, "a", 0);
	world.b = node_new(world.pass, &world.origins, "b", b_ahead_ns);
	node_connect(&world.a, &world.b, QPN);
}

static void finish(void)
{
	struct mt_error err;

	assert_int_equal(mt_pass_finish(world.pass, &err), 0);
	mt_pass_free(world.pass);
	mt_origins_free(&world.origins);
}

/* Requests 0 and 1. b's last action is at 1 ms. */
static void send_one_message(void)
{
	node_send(&world.a, QPN, 64, 990 * US, 1001 * US, 0);
	node_receive(&world.b, QPN, 64, 1000 * US);
}

static void write_flag(const struct node *node, int64_t at_ns)
{
	const struct mt_wr_data wr = { .opcode = IBV_WR_RDMA_WRITE, .length = 8 };

	node_push(node, MT_VERBS_SEND, QPN, at_ns, &wr, sizeof(wr));
}

static void a_matched_message_gives_the_offset(void **state)
{
	int64_t offset_ns;

	(void)state;
	begin(SKEW_NS);
	assert_false(mt_peer_clock_offset(world.waits->used, world.a.origin, world.b.origin,
					  &offset_ns));
	send_one_message();
	assert_true(mt_peer_clock_offset(world.waits->used, world.b.origin, world.a.origin,
					 &offset_ns));
	assert_int_equal(offset_ns, -SKEW_NS + US);
	finish();
}

static void a_post_that_follows_a_flag_waited_for_it(void **state)
{
	(void)state;
	for (int64_t ahead_ns = -SKEW_NS; ahead_ns <= SKEW_NS; ahead_ns += 2 * SKEW_NS) {
		begin(ahead_ns);
		send_one_message();
		/* Records come in the order of their own clocks, so the effect may come first. */
		if (ahead_ns > 0)
			write_flag(&world.a, 9 * MS);
		node_send(&world.b, QPN, 8192, 9 * MS + 5 * US, 10 * MS, 0);
		if (ahead_ns < 0)
			write_flag(&world.a, 9 * MS);
		finish();
		assert_int_equal(world.last_send.cause, MT_CAUSE_WRITE);
		assert_int_equal(world.last_send.cause_sequence, ahead_ns > 0 ? 2 : 3);
		assert_in_range(world.last_send.waited_ns, 8 * MS - 10 * US, 8 * MS + 5 * US);
		assert_in_range(world.last_send.own_ns, 0, 15 * US);
	}
}

static void a_flag_that_lies_unanswered_does_not_end_own_time(void **state)
{
	(void)state;
	begin(SKEW_NS);
	send_one_message();
	write_flag(&world.a, 6 * MS);
	node_send(&world.b, QPN, 8192, 9 * MS, 10 * MS, 0);
	finish();
	assert_int_equal(world.last_send.cause, MT_CAUSE_MESSAGE);
	assert_int_equal(world.last_send.cause_sequence, 1);
	assert_int_equal(world.last_send.own_ns, 8 * MS);
	assert_in_range(world.last_send.unanswered_ns, 3 * MS - 10 * US, 3 * MS + 10 * US);
	assert_false(world.last_send.may_be_wait);
}

static void a_flag_from_an_unknown_clock_leaves_doubt(void **state)
{
	(void)state;
	begin(SKEW_NS);
	write_flag(&world.b, 1 * MS);
	write_flag(&world.a, 9 * MS);
	write_flag(&world.b, 9 * MS + 5 * US);
	finish();
	assert_true(world.last_send.may_be_wait);
}

static void a_silence_across_a_damaged_block_is_not_counted(void **state)
{
	const struct mt_loss_data loss = { .cause = MT_LOSS_BLOCK };

	(void)state;
	begin(0);
	send_one_message();
	node_push(&world.a, MT_LOSS, MT_NO_NUMBER, 2 * MS, &loss, sizeof(loss));
	write_flag(&world.b, 500 * MS);
	finish();
	assert_int_equal(world.last_send.own_ns + world.last_send.waited_ns, 0);
}

static void only_so_many_actions_are_held_back(void **state)
{
	(void)state;
	begin(0);
	for (int64_t i = 0; i < 10000; i++)
		node_send(&world.a, QPN, 64, 2 * i, 2 * i + 1, 0);
	assert_in_range(world.actions, 20000 - 2048, 20000);
	finish();
	assert_int_equal(world.actions, 20000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_matched_message_gives_the_offset),
		cmocka_unit_test(a_post_that_follows_a_flag_waited_for_it),
		cmocka_unit_test(a_flag_that_lies_unanswered_does_not_end_own_time),
		cmocka_unit_test(a_flag_from_an_unknown_clock_leaves_doubt),
		cmocka_unit_test(a_silence_across_a_damaged_block_is_not_counted),
		cmocka_unit_test(only_so_many_actions_are_held_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
