#include <infiniband/verbs.h>
#include <math.h>

#include "analyze/diff/run_grouping.h"
#include "analyze/stats/analysis.h"
#include "analyze/stats/perftest.h"
#include "tests/unit/lib/cluster.h"
#include "tests/unit/lib/model_run.h"
#include "tests/unit/lib/unit.h"

#define SUMMARY(...) model_summary((struct model_run){ __VA_ARGS__ })
#define assert_near(found, expected, fraction) \
	assert_true(fabs((double)(found) - (expected)) <= (expected) * (fraction))

static void rates_and_latencies_are_the_models(void **state)
{
	struct mt_summary *summary = SUMMARY(.qps = 4);
	const struct mt_stats_row *sent = &summary->totals[MT_SENT];
	const double duration_ns = 999 * 10000 + 4000;

	(void)state;
	assert_int_equal(sent->requests, 1000);
	assert_int_equal(sent->bytes, 4096000);
	assert_near(mt_row_gbps(sent), 8 * 4096000 / duration_ns, 1e-9);
	assert_near(mt_row_requests_per_s(sent), 1e12 / duration_ns, 1e-9);
	assert_int_equal(mt_hist_percentile(&sent->intervals[MT_POST_TO_NIC], 50), 4000);
	assert_int_equal(mt_hist_percentile(&sent->intervals[MT_NIC_TO_POLL], 50), 300);
	assert_int_equal(mt_hist_percentile(&sent->intervals[MT_POST_TO_POLL], 50), 4300);
	assert_int_equal(mt_hist_percentile(&sent->intervals[MT_POST_TO_POST], 50), 40000);
	assert_int_equal(summary->qps.count, 4);
	assert_int_equal(summary->qps.items[3]->qpn, 0x103);
	assert_int_equal(summary->qps.items[3]->requests, 250);
	mt_summary_free(summary);
}

static void an_unsignaled_request_has_no_latency(void **state)
{
	struct mt_summary *summary = SUMMARY(.signal_every = 10, .batch = 5);
	const struct mt_stats_row *sent = &summary->totals[MT_SENT];

	(void)state;
	assert_int_equal(sent->period.bytes, 4096000);
	assert_int_equal(sent->intervals[MT_POST_TO_NIC].count, 100);
	assert_int_equal(sent->intervals[MT_POST_TO_NIC].max, 4000);
	assert_int_equal(sent->doorbells, 200);
	assert_int_equal(sent->depth_max, 10);
	assert_near(mt_row_mean_depth(sent), 5.5, 0);
	assert_string_equal(mt_nearest_perftest(summary).text,
			    "ib_write_bw -s 4096 -n 1000 -t 10 -Q 10 -l 5");
	mt_summary_free(summary);
}

/* As when the job is killed before it polls for its last. */
static void a_rate_reaches_to_the_last_post(void **state)
{
	struct mt_origins origins = { 0 };
	struct mt_analysis *stats;
	struct mt_pass *pass;
	struct mt_error err;
	struct node node;

	(void)state;
	assert_int_equal(mt_pass_new(NULL, &pass, &err), 0);
	assert_int_equal(mt_pass_add(pass, &mt_stats_analysis, NULL, &stats, &err), 0);
	node = node_new(pass, &origins, "a", 0);
	node_send(&node, 0x10, 0, 0, 5000, 0);
	for (int64_t i = 1; i <= 10; i++) {
		const struct mt_wr_data wr = { .opcode = IBV_WR_SEND,
					       .send_flags = i == 10 ? IBV_SEND_SIGNALED : 0 };

		node_push(&node, MT_VERBS_SEND, 0x10, i * MT_NS_PER_MS, &wr, sizeof(wr));
	}
	assert_int_equal(mt_pass_finish(pass, &err), 0);
	assert_near(mt_row_requests_per_s(&mt_stats_result(stats)->totals[MT_SENT]), 1000, 1e-9);
	mt_pass_free(pass);
	mt_origins_free(&origins);
}

static void poll_time_is_not_the_nics(void **state)
{
	struct mt_summary *summary = SUMMARY(.no_clock = true);
	const struct mt_stats_row *sent = &summary->totals[MT_SENT];

	(void)state;
	assert_int_equal(sent->intervals[MT_POST_TO_NIC].count, 0);
	assert_int_equal(sent->intervals[MT_NIC_TO_POLL].count, 0);
	assert_int_equal(sent->intervals[MT_POST_TO_POLL].min, 4300);
	mt_summary_free(summary);
}

static void both_ends_count_a_message_once(void **state)
{
	struct mt_summary *summary = SUMMARY(.sent = true, .received = true, .discards = 3);

	(void)state;
	assert_int_equal(summary->totals[mt_summary_direction(summary)].bytes, 4096000);
	assert_int_equal(summary->totals[MT_RECEIVED].bytes, 4096000);
	assert_int_equal(mt_row_latency(&summary->totals[MT_RECEIVED]), MT_INTERVAL_COUNT);
	assert_int_equal(summary->environment.counters.items[0].increase, 3);
	mt_summary_free(summary);
}

static void a_failed_request_moves_no_bytes(void **state)
{
	struct mt_summary *summary = SUMMARY(.requests = 10, .fail_at = 10);
	const struct mt_stats_row *sent = &summary->totals[MT_SENT];

	(void)state;
	assert_int_equal(sent->failed, 1);
	assert_int_equal(sent->period.bytes, 9 * 4096);
	assert_int_equal(sent->intervals[MT_POST_TO_NIC].count, 9);
	assert_int_equal(summary->error_count, 1);
	mt_summary_free(summary);
}

static void a_late_start_still_has_a_rate(void **state)
{
	struct mt_summary *summary = SUMMARY(.requests = 110, .unseen_posts = 10);
	const struct mt_stats_row *sent = &summary->totals[MT_SENT];

	(void)state;
	assert_int_equal(sent->unsized, 10);
	assert_near(mt_row_gbps(sent), 8 * 409600.0 / (99 * 10000 + 4000), 1e-9);
	mt_summary_free(summary);
}

static void many_qps_and_sizes_stay_within_the_budget(void **state)
{
	struct mt_summary *summary = SUMMARY(.requests = 200000, .qps = 10000, .bytes = 1,
					     .size_spread = 1 << 20, .nic_spread_ns = 100000000);
	const struct mt_hist *all = &summary->totals[MT_SENT].intervals[MT_POST_TO_NIC];
	size_t buckets = 0;

	(void)state;
	assert_int_equal(summary->qps.count, 10000);
	for (size_t i = 0; i < summary->qps.count; i++) {
		const struct mt_stats_row *row = summary->qps.items[i];

		assert_int_equal(row->intervals[MT_POST_TO_NIC].count, 20);
		for (size_t j = 0; j < MT_INTERVAL_COUNT; j++)
			buckets += row->intervals[j].used;
	}
	assert_true(summary->qp_percentile_error > 0.005);
	assert_in_range(buckets * sizeof(uint64_t), 0, 16 << 20);
	assert_in_range(summary->sizes.count, 10, 22);
	assert_near(mt_hist_percentile(all, 50), 50e6, 0.01);
	assert_string_equal(mt_nearest_perftest(summary).text, "");
	mt_summary_free(summary);
}

static void a_coarse_histogram_keeps_its_stated_error(void **state)
{
	struct mt_hist hist = { 0 }, sum = { 0 };

	(void)state;
	for (uint64_t value = 1000; value <= 1000000; value += 1000)
		assert_true(mt_hist_add(&hist, value));
	for (uint32_t coarse = 0; coarse <= MT_HIST_COARSE_MAX; coarse++) {
		assert_true(mt_hist_coarsen(&hist, coarse) && mt_hist_merge(&sum, &hist));
		for (int percent = 1; percent < 100; percent++)
			assert_near(mt_hist_percentile(&sum, percent), percent * 10000.0,
				    (1 << coarse) / 256.0);
	}
	mt_hist_free(&hist);
	mt_hist_free(&sum);
}

#define PART(first, last, its_process, its_rank) \
	{ \
		.entries = 9, .first_ns = (first), .last_ns = (last), .process = (its_process), \
		.rank = (its_rank) \
	}
#define RUNS_IN(...) \
	mt_run_files_group((struct mt_run_file[]){ __VA_ARGS__ }, \
			   MT_COUNT(((struct mt_run_file[]){ __VA_ARGS__ })))

static void runs_are_told_from_ranks(void **state)
{
	(void)state;
	/* One after another; a client and its server; both twice. */
	assert_int_equal(RUNS_IN(PART(10, 19, 1, -1), PART(20, 29, 2, -1), PART(30, 39, 3, -1)), 3);
	assert_int_equal(RUNS_IN(PART(10, 19, 1, -1), PART(11, 18, 2, -1)), 1);
	assert_int_equal(RUNS_IN(PART(10, 19, 1, -1), PART(30, 39, 3, -1), PART(11, 18, 2, -1),
				 PART(31, 38, 4, -1)),
			 2);
	/* Ranks whose clocks disagree; the same ranks again; segments of a process; a copy. */
	assert_int_equal(RUNS_IN(PART(10, 19, 1, 0), PART(20, 29, 2, 1)), 1);
	assert_int_equal(RUNS_IN(PART(10, 19, 1, 0), PART(11, 19, 2, 1), PART(30, 39, 3, 1),
				 PART(31, 39, 4, 0)),
			 2);
	assert_int_equal(RUNS_IN(PART(10, 19, 1, -1), PART(20, 29, 1, -1)), 1);
	assert_int_equal(RUNS_IN(PART(10, 19, 1, -1), PART(10, 19, 1, -1)), 1);
	/* Logs. */
	assert_int_equal(RUNS_IN({ .sends = true }, { .sends = true }), 2);
	assert_int_equal(RUNS_IN({ .sends = true }, { .sends = false }), 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rates_and_latencies_are_the_models),
		cmocka_unit_test(an_unsignaled_request_has_no_latency),
		cmocka_unit_test(a_rate_reaches_to_the_last_post),
		cmocka_unit_test(poll_time_is_not_the_nics),
		cmocka_unit_test(both_ends_count_a_message_once),
		cmocka_unit_test(a_failed_request_moves_no_bytes),
		cmocka_unit_test(a_late_start_still_has_a_rate),
		cmocka_unit_test(many_qps_and_sizes_stay_within_the_budget),
		cmocka_unit_test(a_coarse_histogram_keeps_its_stated_error),
		cmocka_unit_test(runs_are_told_from_ranks),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
