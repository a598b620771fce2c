#include <infiniband/verbs.h>
#include <stdio.h>

#include "tests/unit/lib/planning.h"
#include "tests/unit/lib/unit.h"

#define STEPS_MAX 8192
#define US MT_NS_PER_US

static struct mt_plan plan;
static struct mt_error err;
static struct mt_step steps[STEPS_MAX];
static char text[4096];

static int forget(void **state)
{
	(void)state;
	mt_plan_free(&plan);
	text[0] = '\0';
	return 0;
}

/* Gives the number of steps in the first lane. */
static size_t plan_of(const struct call *calls, size_t count, struct mt_plan_options options)
{
	mt_plan_free(&plan);
	if (planning_plan(calls, count, options, &plan, &err))
		fail_msg("%s", err.text);
	return planning_steps(plan.scripts.of_lane[0], steps, STEPS_MAX);
}

#define PLAN(calls, ...) plan_of(calls, MT_COUNT(calls), (struct mt_plan_options){ __VA_ARGS__ })

static const struct call thinker[] = {
	{ POSTS, 1, .at_ns = 1000 * US, .wr_id = 1 },
	{ POSTS, 1, .at_ns = 1003 * US, .wr_id = 2 },
	{ COMPLETES, 1, .at_ns = 1050 * US, .wr_id = 1 },
	{ POSTS, 1, .at_ns = 1057 * US, .wr_id = 3 },
	{ POSTS, 1, .at_ns = 9057 * US, .wr_id = 4 },
};

static void timed_keeps_the_gaps_between_posts(void **state)
{
	(void)state;
	assert_int_equal(PLAN(thinker, .mode = MT_TIMED), 4);
	assert_int_equal(steps[0].delay_ns, 0);
	assert_int_equal(steps[1].delay_ns, 3 * US);
	assert_int_equal(steps[2].delay_ns, 54 * US);
	assert_int_equal(steps[3].delay_ns, 8000 * US);
	PLAN(thinker, .max_gap_ns = 100 * US);
	assert_int_equal(steps[2].delay_ns, 54 * US);
	assert_int_equal(steps[3].delay_ns, 100 * US);
	assert_int_equal(plan.cut_ns, 7900 * US);
}

static void dependent_waits_and_then_thinks(void **state)
{
	(void)state;
	assert_int_equal(PLAN(thinker, .mode = MT_DEPENDENT, .max_gap_ns = 100 * US), 5);
	assert_int_equal(steps[1].delay_ns, 3 * US);
	assert_int_equal(steps[2].kind, MT_STEP_AWAIT_SENDS);
	assert_int_equal(steps[2].count, 1);
	assert_int_equal(steps[3].delay_ns, 7 * US);
	assert_int_equal(steps[4].delay_ns, 100 * US);
}

static void max_gap_shortens_the_think_time_and_not_the_wait(void **state)
{
	static const struct call calls[] = {
		{ POSTS, 1, .at_ns = 0, .wr_id = 1 },
		{ COMPLETES, 1, .at_ns = 5000 * US, .wr_id = 1 },
		{ POSTS, 1, .at_ns = 5030 * US, .wr_id = 2 },
	};

	(void)state;
	PLAN(calls, .mode = MT_DEPENDENT, .max_gap_ns = 100 * US);
	assert_int_equal(steps[2].delay_ns, 30 * US);
}

static void a_reply_waits_for_the_message_before_it(void **state)
{
	static const struct call calls[] = {
		{ POSTS, 1, .at_ns = 0, .opcode = IBV_WR_SEND, .bytes = 10 },
		{ COMPLETES, 1, .at_ns = 5 * US },
		{ RECEIVES, 1, .at_ns = 50 * US, .bytes = 20 },
		{ POSTS, 1, .at_ns = 52 * US, .opcode = IBV_WR_SEND, .bytes = 10, .wr_id = 1 },
	};

	(void)state;
	assert_int_equal(PLAN(calls, .mode = MT_DEPENDENT), 4);
	assert_int_equal(steps[2].kind, MT_STEP_AWAIT_RECEIVES);
	assert_int_equal(steps[3].delay_ns, 2 * US);
	assert_int_equal(planning_steps(plan.scripts.of_lane[1], steps, STEPS_MAX), 2);
	assert_int_equal(steps[0].kind, MT_STEP_AWAIT_RECEIVES);
	assert_int_equal(steps[1].bytes, 20);
	assert_true(plan.layout.ends.items[steps[1].end].stand_in);
}

static void a_reply_takes_as_long_as_the_traces_own_sends(void **state)
{
	static const struct call calls[] = {
		{ POSTS, 1, .at_ns = 0, .opcode = IBV_WR_SEND, .bytes = 65536 },
		{ COMPLETES, 1, .at_ns = 28 * US },
		{ RECEIVES, 1, .at_ns = 65 * US, .bytes = 65536 },
	};

	(void)state;
	PLAN(calls, .mode = MT_DEPENDENT);
	assert_int_equal(planning_steps(plan.scripts.of_lane[1], steps, STEPS_MAX), 2);
	assert_int_equal(steps[1].delay_ns, (65 - 28 - 28) * US);
}

static void matching_streams_are_one_connection(void **state)
{
	static const struct call calls[] = {
		{ POSTS, 1, .opcode = IBV_WR_SEND, .bytes = 10 },
		{ POSTS, 1, .opcode = IBV_WR_SEND, .bytes = 20 },
		{ RECEIVES, 2, .bytes = 11 },
		{ RECEIVES, 2, .bytes = 21 },
		{ RECEIVES, 3, .bytes = 10 },
		{ RECEIVES, 3, .bytes = 20 },
	};

	(void)state;
	PLAN(calls, 0);
	assert_int_equal(plan.inferred_pairs, 1);
	assert_int_equal(plan.sources.items[plan.layout.ends.items[0].peer].qpn, 3);
	assert_int_equal(plan.planned.requests, 4);
	assert_int_equal(plan.planned.bytes, 62);
	assert_int_equal(plan.from_receives, 2);
}

static void what_cannot_be_posted_is_changed_and_counted(void **state)
{
	static const struct mt_limits limits = {
		.message_bytes = 1000, .mtu_bytes = 256, .depth = 4, .sges = 2
	};
	static const struct call calls[] = {
		{ POSTS, 1, .bytes = 10, .type = MT_QP_XRC },
		{ POSTS, 2, .bytes = 10, .type = MT_QP_RAW, .opcode = IBV_WR_SEND },
		{ POSTS, 3, .bytes = 300, .type = MT_QP_UD, .opcode = IBV_WR_SEND },
		{ POSTS, 4, .bytes = 8, .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD },
		{ POSTS, 4, .opcode = IBV_WR_LOCAL_INV },
		{ POSTS, 4, .bytes = 100, .sges = 5 },
		{ POSTS, 4, .bytes = 5000, .unsignaled = true },
		{ POSTS, 5, .bytes = 1 << 30 },
		{ COMPLETES, 5, .status = IBV_WC_REM_ACCESS_ERR },
	};
	static const uint64_t changes[MT_CHANGE_COUNT] = {
		[MT_AS_RC] = 1,		  [MT_SKIP_ETHERNET] = 1, [MT_SHORTENED] = 2,
		[MT_SKIP_NO_ATOMICS] = 1, [MT_SKIP_LOCAL] = 1,	  [MT_FEWER_SGES] = 1,
		[MT_SIGNALED_TAIL] = 1,	  [MT_SKIP_FAILED] = 1
	};

	(void)state;
	assert_int_equal(PLAN(calls, .limits = &limits), 5);
	for (int change = MT_SKIP_FAILED; change < MT_CHANGE_COUNT; change++)
		assert_int_equal(plan.changes[change], changes[change]);
	assert_int_equal(plan.recorded.requests, 8);
	assert_int_equal(plan.planned.bytes, 10 + 256 + 500 + 1000);
	assert_true(plan.buffer_bytes < 1 << 20);
}

/* With more keys than there are areas, and more threads than there are lanes. */
static void any_addresses_fit_any_footprint(void **state)
{
	static struct call calls[2000];
	uint64_t random = 1;

	(void)state;
	for (uint32_t round = 0; round < 24; round++) {
		const uint64_t memory_bytes = MT_MEMORY_MIN << round % 12;
		const bool verify = round % 6 == 5;
		size_t count = 0;

		for (size_t i = 0; i < MT_COUNT(calls); i++) {
			const uint32_t qpn = 1 + unit_random(&random) % (round < 12 ? 1 : 100);

			calls[i] = (struct call){
				POSTS,
				qpn,
				qpn,
				.addr = unit_random(&random) >> (round % 2 ? 36 : 1 + i % 40),
				.bytes = 1 + unit_random(&random) % (1U << i % 18),
				.key = unit_random(&random) % (round % 3 ? 3 : 5000)
			};
		}
		plan_of(calls, MT_COUNT(calls),
			(struct mt_plan_options){ .memory_bytes = memory_bytes,
						  .verify = verify,
						  .hosting = MT_TWO_HOSTS });
		assert_true(plan.buffer_bytes <= memory_bytes);
		for (uint32_t lane = 0; lane < plan.layout.lanes.count; lane++) {
			const size_t length =
				planning_steps(plan.scripts.of_lane[lane], steps, STEPS_MAX);
			struct mt_step_checker checker = { 0 };

			for (size_t i = 0; i < length; i++) {
				assert_true(mt_step_sound(&checker, &plan.layout, lane, &steps[i]));
				count += steps[i].kind == MT_STEP_POST;
			}
		}
		assert_int_equal(count, MT_COUNT(calls));
		for (size_t i = 0; round < 12 && !verify && i < MT_COUNT(calls); i++)
			assert_int_equal(steps[i].remote % MT_PAGE_BYTES,
					 calls[i].addr % MT_PAGE_BYTES);
	}
}

static void log_write(uint32_t qpn, uint32_t index)
{
	sprintf(text + strlen(text),
		"dump wqe at 0x1000\n00%04x08 %06x03 00000008 00000000\n"
		"00007e00 00002000 00005678 00000000\n00000040 00001234 00007f00 00001000\n",
		index, qpn);
}

static void log_completion(uint32_t qpn, uint32_t index, uint32_t at_us)
{
	const char *zeros = "00000000 00000000 00000000 00000000\n";

	sprintf(text + strlen(text),
		"mlx5_get_next_cqe:564: dump cqe for cqn 0x4:\n%s%s%s00000000 %08x 08%06x %04x0000\n",
		zeros, zeros, zeros, at_us * 1000, qpn, index);
}

/* Gives when each post is, in microseconds after the first. */
static void plan_log(uint64_t *at_us, size_t count)
{
	uint64_t at_ns = 0;

	assert_int_equal(planning_plan_log(text, (struct mt_plan_options){ 0 }, &plan, &err), 0);
	assert_int_equal(planning_steps(plan.scripts.of_lane[0], steps, STEPS_MAX), count);
	for (size_t i = 0; i < count; i++) {
		at_ns += steps[i].delay_ns;
		at_us[i] = at_ns / US;
	}
}

static void a_logs_posts_lie_between_the_completions_around_them(void **state)
{
	uint64_t at_us[5];

	(void)state;
	log_write(7, 0);
	log_write(7, 1);
	log_completion(7, 0, 102);
	log_write(7, 2);
	log_completion(7, 1, 103);
	log_completion(7, 2, 110);
	log_write(7, 3);
	log_completion(7, 3, 9102);
	log_write(7, 4);
	plan_log(at_us, MT_COUNT(at_us));
	/* Time 0 is 2 us before the first completion. */
	assert_memory_equal(at_us, ((uint64_t[]){ 0, 0, 2, 9000, 9002 }), sizeof(at_us));
	assert_int_equal(plan.layout.ends.items[0].depth, 2);
}

static void completions_that_were_polled_late_still_place_their_posts(void **state)
{
	uint64_t at_us[3];

	(void)state;
	for (uint32_t i = 0; i < 3; i++)
		log_write(7, i);
	for (uint32_t i = 0; i < 3; i++)
		log_completion(7, i, 102 + 5000 * i);
	plan_log(at_us, MT_COUNT(at_us));
	assert_in_range(at_us[1], 4950, 5000);
	assert_in_range(at_us[2], 9950, 10000);
}

static void a_stalled_request_holds_back_no_other(void **state)
{
	uint64_t at_us[3];

	(void)state;
	log_write(7, 0);
	log_completion(7, 0, 102);
	log_write(7, 1);
	log_write(8, 0);
	log_completion(8, 0, 112);
	log_completion(7, 1, 900000);
	plan_log(at_us, MT_COUNT(at_us));
	assert_memory_equal(at_us, ((uint64_t[]){ 0, 10, 10 }), sizeof(at_us));
}

static void a_script_gives_back_any_steps_on_every_loop(void **state)
{
	static struct mt_step given[STEPS_MAX];
	uint64_t random = 2;

	(void)state;
	for (size_t i = 0; i < STEPS_MAX; i++) {
		given[i] = given[i ? i - 1 : 0];
		unit_fill(&random, (uint8_t *)&given[i] + i % 24, i % 25);
	}
	for (size_t count = 0; count <= STEPS_MAX; count = count * 2 + 1) {
		struct mt_scripts scripts = { 0 };

		assert_int_equal(mt_scripts_new(&scripts, 2, &err), 0);
		for (size_t i = 0; i < 2 * count; i++)
			assert_int_equal(mt_script_add(scripts.of_lane[i % 2], &given[i / 2], &err),
					 0);
		for (int loop = 0; loop < 6; loop++) {
			assert_int_equal(
				planning_steps(scripts.of_lane[loop % 2], steps, STEPS_MAX), count);
			assert_memory_equal(steps, given, count * sizeof(*steps));
		}
		mt_scripts_free(&scripts);
	}
}

#define TEST(name) cmocka_unit_test_teardown(name, forget)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(timed_keeps_the_gaps_between_posts),
		TEST(dependent_waits_and_then_thinks),
		TEST(max_gap_shortens_the_think_time_and_not_the_wait),
		TEST(a_reply_waits_for_the_message_before_it),
		TEST(a_reply_takes_as_long_as_the_traces_own_sends),
		TEST(matching_streams_are_one_connection),
		TEST(what_cannot_be_posted_is_changed_and_counted),
		TEST(any_addresses_fit_any_footprint),
		TEST(a_logs_posts_lie_between_the_completions_around_them),
		TEST(completions_that_were_polled_late_still_place_their_posts),
		TEST(a_stalled_request_holds_back_no_other),
		TEST(a_script_gives_back_any_steps_on_every_loop),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
