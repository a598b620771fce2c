#include "decode/skew.h"
#include "tests/unit/lib/cluster.h"
#include "tests/unit/lib/unit.h"

#define TRANSIT_NS INT64_C(3000)
#define B_AHEAD_NS (5 * MT_NS_PER_S)
#define C_AHEAD_NS (-40 * MT_NS_PER_US)

static struct world {
	struct mt_origins origins;
	struct mt_pass *pass;
	struct mt_analysis *skew;
	struct node a, b;
	int64_t now_ns;
} world;

static int set_up(void **state)
{
	struct mt_error err;

	(void)state;
	world = (struct world){ .now_ns = 1000 };
	if (mt_pass_new(NULL, &world.pass, &err) ||
	    mt_pass_add(world.pass, &mt_skew_analysis, NULL, &world.skew, &err))
		return -1;
	world.a = node_new(world.pass, &world.origins, "a", 0);
	world.b = node_new(world.pass, &world.origins, "b", B_AHEAD_NS);
	node_connect(&world.a, &world.b, 0x10);
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	mt_pass_free(world.pass);
	mt_origins_free(&world.origins);
	return 0;
}

static void pass(const struct node *from, const struct node *to, uint32_t qpn, int messages)
{
	for (int i = 0; i < messages; i++, world.now_ns += 10000) {
		node_send(from, qpn, 64, world.now_ns, world.now_ns + 2 * TRANSIT_NS, 0);
		node_receive(to, qpn, 64, world.now_ns + TRANSIT_NS);
	}
}

static const struct mt_skew_summary *finish(void)
{
	struct mt_error err;

	assert_int_equal(mt_pass_finish(world.pass, &err), 0);
	return mt_skew_summary(world.skew);
}

static void expect_offset(const struct node *from, const struct node *to, int64_t low_ns,
			  int64_t high_ns)
{
	struct mt_offset offset;

	assert_true(mt_skew_offset(world.skew, from->origin, to->origin, &offset));
	assert_int_equal(offset.low_ns, low_ns);
	assert_int_equal(offset.high_ns, high_ns);
}

static void expect_unknown(const char *why)
{
	const struct mt_skew_summary *summary = finish();
	struct mt_offset offset;

	assert_false(summary->known);
	assert_non_null(strstr(summary->text, why));
	assert_false(mt_skew_offset(world.skew, world.a.origin, world.b.origin, &offset));
}

static void both_directions_bound_the_offset(void **state)
{
	(void)state;
	pass(&world.a, &world.b, 0x10, 1000);
	pass(&world.b, &world.a, 0x10, 3);
	/* Sent after the peer's trace ends, so the two ends thin out differently. */
	for (int i = 0; i < 500; i++)
		node_send(&world.b, 0x10, 64, world.now_ns + i, world.now_ns + i, 0);
	assert_int_equal(finish()->within_ns, B_AHEAD_NS + TRANSIT_NS);
	expect_offset(&world.a, &world.b, B_AHEAD_NS - TRANSIT_NS, B_AHEAD_NS + TRANSIT_NS);
	expect_offset(&world.b, &world.a, -B_AHEAD_NS - TRANSIT_NS, -B_AHEAD_NS + TRANSIT_NS);
	expect_offset(&world.a, &world.a, 0, 0);
}

static void a_ring_bounds_through_other_hosts(void **state)
{
	const struct node c = node_new(world.pass, &world.origins, "c", C_AHEAD_NS);

	(void)state;
	node_connect(&world.b, &c, 0x11);
	node_connect(&c, &world.a, 0x12);
	pass(&world.a, &world.b, 0x10, 40);
	pass(&world.b, &c, 0x11, 40);
	pass(&c, &world.a, 0x12, 40);
	assert_true(finish()->known);
	expect_offset(&world.a, &c, C_AHEAD_NS - TRANSIT_NS, C_AHEAD_NS + 2 * TRANSIT_NS);
	assert_in_range(mt_skew_summary(world.skew)->within_ns, B_AHEAD_NS - C_AHEAD_NS,
			B_AHEAD_NS - C_AHEAD_NS + 2 * TRANSIT_NS);
}

static void one_direction_is_not_enough(void **state)
{
	(void)state;
	pass(&world.a, &world.b, 0x10, 100);
	expect_unknown("in both directions");
}

static void nothing_is_matched_after_a_loss(void **state)
{
	const struct mt_loss_data loss = { .cause = MT_LOSS_WINDOW };

	(void)state;
	node_push(&world.a, MT_LOSS, MT_NO_NUMBER, 0, &loss, sizeof(loss));
	pass(&world.a, &world.b, 0x10, 10);
	pass(&world.b, &world.a, 0x10, 10);
	expect_unknown("entries are missing");
}

static void a_clock_that_was_set_gives_no_bound(void **state)
{
	(void)state;
	pass(&world.a, &world.b, 0x10, 10);
	world.b.offset_ns += MT_NS_PER_MS;
	pass(&world.b, &world.a, 0x10, 10);
	expect_unknown("drifted or was set");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(both_directions_bound_the_offset, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(a_ring_bounds_through_other_hosts, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(one_direction_is_not_enough, set_up, tear_down),
		cmocka_unit_test_setup_teardown(nothing_is_matched_after_a_loss, set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_clock_that_was_set_gives_no_bound, set_up,
						tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
