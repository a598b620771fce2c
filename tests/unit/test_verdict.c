#include <math.h>

#include "analyze/diff/estimate.h"
#include "decode/replay_mark.h"
#include "tests/unit/lib/model_run.h"
#include "tests/unit/lib/unit.h"

#define RUN(...) ((struct model_run){ __VA_ARGS__ })
#define PLAIN RUN(0)
#define RUNS_MAX 5
#define TAG(marks) ((uint64_t)(MT_REPLAY_TAG | (marks)) << MT_REPLAY_TAG_SHIFT)

/* A side's runs differ in their period by these percentages. */
struct side {
	struct model_run run;
	double percents[RUNS_MAX];
	size_t count;
};

static void fill(struct mt_side *side, const struct side *from, struct mt_summary **summaries)
{
	struct mt_error err;

	for (size_t i = 0; i < MT_MAX(from->count, 1); i++) {
		struct model_run run = from->run;

		if (from->count)
			run.period_ns = (uint64_t)(10000 + 100 * from->percents[i]);
		summaries[i] = model_summary(run);
		assert_int_equal(mt_side_add(side, summaries[i], &err), 0);
	}
}

/* Gives the verdict and then the codes of its reasons, with spaces between. */
static const char *judge(struct side base, struct side next, struct mt_compare_options options)
{
	struct mt_summary *summaries[2 * RUNS_MAX] = { NULL };
	struct mt_side sides[2] = { 0 };
	struct mt_comparison comparison;
	struct mt_error err;
	static char words[512];
	char *end;

	fill(&sides[0], &base, summaries);
	fill(&sides[1], &next, summaries + RUNS_MAX);
	assert_int_equal(mt_compare(&sides[0], &sides[1], &options, &comparison, &err), 0);
	end = stpcpy(words, mt_verdict_name(comparison.verdict));
	for (size_t i = 0; i < comparison.reasons.count && comparison.verdict; i++)
		end = stpcpy(stpcpy(end, " "), comparison.reasons.items[i].code);
	mt_comparison_free(&comparison);
	mt_side_free(&sides[0]);
	mt_side_free(&sides[1]);
	for (size_t i = 0; i < MT_COUNT(summaries); i++)
		mt_summary_free(summaries[i]);
	return words;
}

#define OPTIONS(...) ((struct mt_compare_options){ .threshold_percent = 5, __VA_ARGS__ })
#define ONE(model) ((struct side){ .run = (model) })
#define MANY(...) \
	((struct side){ .percents = { __VA_ARGS__ }, \
			.count = MT_COUNT(((double[]){ __VA_ARGS__ })) })
#define assert_sides(base, next, words) \
	assert_string_equal(judge(base, next, OPTIONS(.as_nic = false)), words)
#define assert_timing(base, next, words) assert_sides(ONE(base), ONE(next), words)
#define assert_shape(base, next, words) \
	assert_string_equal(judge(ONE(base), ONE(next), OPTIONS(.shape_only = true)), words)

static void the_threshold_decides(void **state)
{
	const struct mt_compare_options lenient = { .threshold_percent = 20 };

	(void)state;
	assert_timing(PLAIN, PLAIN, "pass");
	assert_timing(PLAIN, RUN(.period_ns = 10400), "pass");
	assert_timing(PLAIN, RUN(.period_ns = 5000, .nic_ns = 2000), "pass");
	assert_timing(PLAIN, RUN(.period_ns = 10600), "regression slower where_posts bandwidth");
	assert_string_equal(judge(ONE(PLAIN), ONE(RUN(.period_ns = 11900)), lenient), "pass");
}

static void it_says_where_the_time_went(void **state)
{
	(void)state;
	assert_timing(PLAIN, RUN(.period_ns = 14000, .nic_ns = 8000),
		      "regression slower latency where_nic bandwidth");
	assert_timing(PLAIN, RUN(.period_ns = 14000, .poll_ns = 4300),
		      "regression slower latency where_poll bandwidth");
	assert_timing(PLAIN, RUN(.nic_ns = 4400), "regression latency where_nic");
	assert_timing(RUN(.large_every = 50, .large_ns = 6000),
		      RUN(.large_every = 50, .large_ns = 9000), "regression latency where_nic");
	assert_timing(PLAIN, RUN(.poll_ns = 3000), "regression latency where_poll");
	assert_timing(PLAIN, RUN(.poll_ns = 3000, .replay_mode = "timed"), "pass");
	assert_timing(RUN(.no_clock = true), RUN(.nic_ns = 8000),
		      "regression latency where_unknown");
	assert_timing(PLAIN, RUN(.fail_at = 1000), "regression errors");
}

/* A reading of the clock takes 2 us, and the request 2.1. */
#define SLOW_CLOCK(...) RUN(.clock_error_ns = 1000, __VA_ARGS__)

static void a_slow_clock_hides_no_regression(void **state)
{
	const struct model_run base = SLOW_CLOCK(.nic_ns = 2100);

	(void)state;
	assert_timing(base, base, "pass");
	assert_timing(base, SLOW_CLOCK(.nic_ns = 3600), "regression latency where_nic");
	assert_sides(((struct side){ base, { 0, 1, -1 }, 3 }),
		     ((struct side){ SLOW_CLOCK(.nic_ns = 3600), { 0, 1, -1 }, 3 }),
		     "regression latency where_nic");
	/* Within the clocks' error, or hidden by it. The host's clock alone shows these. */
	assert_timing(base, SLOW_CLOCK(.nic_ns = 2400), "regression latency where_unknown");
	assert_timing(base, SLOW_CLOCK(.nic_ns = 2400, .clock_bias_ns = -300),
		      "regression latency where_unknown");
	assert_timing(RUN(.no_samples = true, .nic_ns = 2100),
		      RUN(.no_samples = true, .nic_ns = 3600), "regression latency where_unknown");
}

static void what_only_the_clocks_could_excuse_does_not_pass(void **state)
{
	const struct model_run base = SLOW_CLOCK(.nic_ns = 2100, .poll_ns = 7000);
	const struct model_run slower = SLOW_CLOCK(.nic_ns = 2400, .poll_ns = 6700);

	(void)state;
	assert_timing(base, slower, "inconclusive clock_error");
	assert_timing(base, SLOW_CLOCK(.nic_ns = 2100, .poll_ns = 7000, .clock_bias_ns = 300),
		      "inconclusive clock_error");
	assert_sides(((struct side){ base, { 0, 1, -1 }, 3 }),
		     ((struct side){ slower, { 0, 1, -1 }, 3 }), "inconclusive clock_error");
	assert_timing(SLOW_CLOCK(.nic_ns = 2100, .poll_ns = 7000, .simulated = true),
		      SLOW_CLOCK(.nic_ns = 2300, .poll_ns = 6800, .simulated = true),
		      "inconclusive clock_error");
}

static void a_stall_is_neither_a_regression_nor_a_cover_for_one(void **state)
{
	const struct model_run simulated = { .simulated = true };

	(void)state;
	assert_timing(simulated, RUN(.simulated = true, .stall_every = 300, .stall_ns = 4000000),
		      "pass");
	assert_timing(simulated, RUN(.simulated = true, .stall_every = 300, .stall_ns = 40000000),
		      "inconclusive stalls");
	assert_timing(PLAIN, RUN(.stall_every = 300, .stall_ns = 4000000), "inconclusive stalls");
	assert_timing(PLAIN, RUN(.stall_every = 300, .stall_ns = 4000000, .stall_in_nic = true),
		      "regression longer where_nic bandwidth");
	assert_timing(RUN(.simulated = true, .stall_every = 300, .stall_ns = 4000000),
		      RUN(.simulated = true, .stall_every = 300, .stall_ns = 8000000), "pass");
	assert_timing(RUN(.stall_every = 1000, .stall_ns = 4000000), RUN(.period_ns = 14500),
		      "regression slower where_posts");
}

static void a_fuller_queue_is_not_a_slower_nic(void **state)
{
	const struct model_run shallow = { .backlog = 20 };

	(void)state;
	assert_timing(shallow, RUN(.backlog = 40), "pass");
	assert_timing(shallow, RUN(.backlog = 18, .period_ns = 11000),
		      "regression slower where_nic bandwidth");
	assert_timing(shallow, RUN(.backlog = 20, .nic_ns = 50000), "regression latency where_nic");
}

static void the_software_device_has_a_noise_floor(void **state)
{
	const struct model_run quick = { .simulated = true, .period_ns = 5000 };
	const struct model_run slow = { .simulated = true, .period_ns = 100000 };

	(void)state;
	assert_timing(quick, RUN(.simulated = true, .period_ns = 6000), "pass");
	assert_string_equal(judge(ONE(quick), ONE(RUN(.simulated = true, .period_ns = 6000)),
				  OPTIONS(.as_nic = true)),
			    "regression slower where_posts bandwidth");
	assert_timing(quick, RUN(.simulated = true, .period_ns = 5000, .nic_ns = 4240), "pass");
	assert_timing(quick, RUN(.simulated = true, .period_ns = 5000, .nic_ns = 4400),
		      "regression latency where_nic");
	assert_timing(quick, RUN(.simulated = true, .period_ns = 6000, .nic_ns = 5000),
		      "regression slower latency where_nic bandwidth");
	assert_timing(slow, RUN(.simulated = true, .period_ns = 106000),
		      "regression slower where_posts bandwidth");
}

static void a_replay_that_lacked_a_cpu_is_not_a_regression(void **state)
{
	const struct model_run base = { .simulated = true };
	struct model_run starved = {
		.simulated = true, .stall_every = 50, .stall_more = 34, .stall_ns = 10000
	};

	(void)state;
	assert_timing(base, starved, "regression slower where_posts bandwidth");
	starved.replay_mode = "dependent";
	assert_timing(base, starved, "pass");
	starved.simulated = false;
	assert_timing(PLAIN, starved, "inconclusive stalls");
	starved.simulated = true;
	starved.nic_ns = 8000;
	assert_timing(base, starved, "regression slower latency where_nic bandwidth");
	assert_timing(base, RUN(.simulated = true, .period_ns = 20000, .replay_mode = "dependent"),
		      "regression slower where_posts bandwidth");
}

static void it_knows_when_it_cannot_tell(void **state)
{
	(void)state;
	assert_timing(PLAIN, RUN(.dropped = 1), "inconclusive lost_entries");
	assert_shape(RUN(.dropped = 1), PLAIN, "inconclusive lost_entries");
	assert_timing(PLAIN, RUN(.signal_every = 100), "inconclusive too_few_samples");
	assert_timing(PLAIN, RUN(.simulated = true), "inconclusive simulated_against_hardware");
	assert_timing(PLAIN, RUN(.bytes = 3000), "inconclusive other_work");
	assert_timing(PLAIN, RUN(.read = true), "inconclusive other_work");
}

static void a_longer_run_of_like_work_is_judged_per_request(void **state)
{
	(void)state;
	assert_timing(PLAIN, RUN(.requests = 3000), "pass");
	assert_timing(PLAIN, RUN(.requests = 500, .period_ns = 11000),
		      "regression slower where_posts bandwidth");
}

static void folders_are_judged_by_an_interval_over_runs(void **state)
{
	(void)state;
	assert_sides(MANY(0, 1, -1), MANY(1, 0, -1), "pass");
	assert_sides(MANY(0, 1, -1), MANY(10, 11, 9), "regression slower where_posts");
	assert_sides(MANY(0, 9, -9), MANY(-2, 20, 8), "inconclusive too_noisy");
	assert_sides(MANY(0, 1, -1, 0, 0), MANY(20), "regression slower where_posts");
	assert_sides(MANY(0, 15, -15), MANY(20), "inconclusive too_noisy");
}

/* Both samples have a variance of 2.5, so the standard error is 1 with 8 degrees of freedom. */
static void the_interval_is_welchs(void **state)
{
	const double a[] = { 1, 2, 3, 4, 5 }, b[] = { 11, 12, 13, 14, 15 };
	const struct mt_estimate estimate = mt_estimate_difference(a, 5, b, 5);

	(void)state;
	assert_true(fabs(estimate.mean_b - estimate.mean_a - 10) < 1e-9);
	assert_true(fabs(estimate.margin - 2.306) < 1e-3);
}

static void the_shape_is_the_work_and_nothing_else(void **state)
{
	static const struct model_run others[] = {
		{ .requests = 999 }, { .bytes = 4095 }, { .read = true }, { .signal_every = 2 },
		{ .inlined = true }, { .batch = 2 },	{ .qps = 2 },
	};

	(void)state;
	assert_shape(RUN(.qps = 3),
		     RUN(.qps = 3, .first_qpn = 7, .period_ns = 99999, .simulated = true), "pass");
	assert_shape(RUN(.qps = 3, .size_spread = 9999),
		     RUN(.qps = 3, .size_spread = 9999, .reversed = true), "pass");
	assert_shape(RUN(.requests = 1003, .unseen_posts = 3), PLAIN, "pass");
	assert_shape(RUN(.unseen_posts = 3), RUN(.unseen_posts = 3, .bytes = 9),
		     "other_work other_work");
	for (size_t i = 0; i < MT_COUNT(others); i++)
		assert_shape(PLAIN, others[i], "other_work other_work");
}

static void either_end_has_the_shape_of_both(void **state)
{
	const struct model_run sender = { .sent = true }, receiver = { .received = true };
	const struct model_run both = { .sent = true, .received = true };

	(void)state;
	assert_shape(sender, both, "pass");
	assert_shape(receiver, both, "pass");
	assert_shape(both, receiver, "pass");
	assert_shape(sender, receiver, "other_work other_work");
	assert_shape(RUN(.received = true, .bytes = 100), both, "other_work other_work");
	assert_timing(receiver, both, "pass");
}

static void what_a_replay_added_is_left_out(void **state)
{
	(void)state;
	assert_shape(RUN(.signal_every = 2000), RUN(.marks = TAG(MT_MARK_SIGNAL_ADDED)), "pass");
	assert_shape(RUN(.received = true), RUN(.marks = TAG(MT_MARK_STAND_IN)),
		     "inconclusive no_requests");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_threshold_decides),
		cmocka_unit_test(it_says_where_the_time_went),
		cmocka_unit_test(a_slow_clock_hides_no_regression),
		cmocka_unit_test(what_only_the_clocks_could_excuse_does_not_pass),
		cmocka_unit_test(a_stall_is_neither_a_regression_nor_a_cover_for_one),
		cmocka_unit_test(a_fuller_queue_is_not_a_slower_nic),
		cmocka_unit_test(the_software_device_has_a_noise_floor),
		cmocka_unit_test(a_replay_that_lacked_a_cpu_is_not_a_regression),
		cmocka_unit_test(it_knows_when_it_cannot_tell),
		cmocka_unit_test(a_longer_run_of_like_work_is_judged_per_request),
		cmocka_unit_test(folders_are_judged_by_an_interval_over_runs),
		cmocka_unit_test(the_interval_is_welchs),
		cmocka_unit_test(the_shape_is_the_work_and_nothing_else),
		cmocka_unit_test(either_end_has_the_shape_of_both),
		cmocka_unit_test(what_a_replay_added_is_left_out),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
