/*
 * What every analysis promises: a result so far, and for stats a merge of passes on other threads.
 */
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "analyze/stats/analysis.h"
#include "output/explain/print.h"
#include "output/report/report.h"
#include "output/stats/print.h"
#include "tests/unit/lib/cluster.h"
#include "tests/unit/lib/unit.h"

#define STEPS 3000
#define US MT_NS_PER_US

struct reading {
	struct mt_origins origins;
	struct mt_pass *pass;
	struct mt_analysis *stats, *explain, *charts;
	uint32_t rank; /* for a thread */
	struct mt_error err;
};

static void begin(struct reading *reading, bool all)
{
	assert_int_equal(mt_pass_new(NULL, &reading->pass, &reading->err), 0);
	assert_int_equal(mt_pass_add(reading->pass, &mt_stats_analysis, NULL, &reading->stats,
				     &reading->err),
			 0);
	if (!all)
		return;
	assert_int_equal(mt_pass_add(reading->pass, &mt_explain_analysis, NULL, &reading->explain,
				     &reading->err),
			 0);
	assert_int_equal(mt_pass_add(reading->pass, &mt_report_analysis, NULL, &reading->charts,
				     &reading->err),
			 0);
}

static void end(struct reading *reading)
{
	mt_pass_free(reading->pass);
	mt_origins_free(&reading->origins);
}

/* The later rank starts later. Each has some failures, and with updates one every 700 steps. */
static void play_rank(struct reading *reading, uint32_t rank, bool updates)
{
	const struct node node =
		node_new(reading->pass, &reading->origins, rank ? "b" : "a", rank * 777 * US);
	struct mt_info_data counter = { .topic = MT_INFO_COUNTER_BEFORE,
					.name = "out_of_buffer",
					.value = "5" };

	node_push(&node, MT_INFO, 1, 0, &counter, sizeof(counter));
	for (uint32_t i = 0; i < STEPS; i++) {
		node_send(&node, 0x10 + i % 3, 64U << (i + rank) % 5, i * 10 * US,
			  i * 10 * US + 1000 + i, i % 50 == 49 ? IBV_WC_LOC_LEN_ERR + i % 4 : 0);
		if (updates && i % 700 == 699)
			assert_int_equal(mt_pass_update(reading->pass, &reading->err), 0);
	}
	counter = (struct mt_info_data){ .topic = MT_INFO_COUNTER_AFTER,
					 .name = "out_of_buffer",
					 .value = "9" };
	node_push(&node, MT_INFO, 1, STEPS * 10 * US, &counter, sizeof(counter));
}

/* All that the analyses have to show. The caller frees it. */
static char *print(const struct reading *reading)
{
	static struct mt_out out;
	const int fd = memfd_create("results", 0);
	char *text;
	off_t size;

	mt_out_init(&out, fd, "results");
	mt_print_summary_json(&out, mt_stats_result(reading->stats));
	if (reading->explain) {
		const struct mt_report report = {
			.run = { "run", mt_stats_result(reading->stats),
				 mt_report_data_result(reading->charts) },
			.diagnosis = mt_diagnosis_result(reading->explain),
		};

		mt_diagnosis_print_json(&out, report.diagnosis);
		mt_report_write(&out, &report);
	}
	mt_out_drain(&out);
	size = lseek(fd, 0, SEEK_END);
	text = calloc(1, (size_t)size + 1);
	assert_int_equal(pread(fd, text, (size_t)size, 0), size);
	close(fd);
	return text;
}

static void assert_same(const struct reading *a, const struct reading *b)
{
	char *first = print(a), *second = print(b);

	assert_string_equal(first, second);
	free(first);
	free(second);
}

static void results_so_far_are_those_of_an_input_that_ends_there(void **state)
{
	struct reading going_on = { 0 }, ended = { 0 };

	(void)state;
	begin(&going_on, true);
	begin(&ended, true);
	play_rank(&going_on, 0, false);
	play_rank(&ended, 0, false);
	assert_int_equal(mt_pass_update(going_on.pass, &going_on.err), 0);
	assert_int_equal(mt_pass_finish(ended.pass, &ended.err), 0);
	assert_int_equal(mt_stats_result(going_on.stats)->totals[MT_SENT].requests, STEPS);
	assert_int_equal(mt_diagnosis_result(going_on.explain)->errors, STEPS / 50);
	assert_same(&going_on, &ended);
	end(&going_on);
	end(&ended);
}

static void results_so_far_do_not_change_the_final_ones(void **state)
{
	struct reading readings[2] = { 0 };

	(void)state;
	for (size_t i = 0; i < 2; i++) {
		begin(&readings[i], true);
		play_rank(&readings[i], 0, i);
		play_rank(&readings[i], 1, i);
		assert_int_equal(mt_pass_finish(readings[i].pass, &readings[i].err), 0);
	}
	assert_same(&readings[0], &readings[1]);
	end(&readings[0]);
	end(&readings[1]);
}

static void *read_rank(void *arg)
{
	struct reading *reading = arg;

	play_rank(reading, reading->rank, false);
	assert_int_equal(mt_pass_finish(reading->pass, &reading->err), 0);
	return NULL;
}

static void ranks_read_on_two_threads_merge_into_the_same_stats(void **state)
{
	struct reading whole = { 0 }, parts[2] = { { .rank = 0 }, { .rank = 1 } };
	pthread_t threads[2];

	(void)state;
	begin(&whole, false);
	play_rank(&whole, 0, false);
	play_rank(&whole, 1, false);
	assert_int_equal(mt_pass_finish(whole.pass, &whole.err), 0);
	for (size_t i = 0; i < 2; i++) {
		begin(&parts[i], false);
		assert_int_equal(pthread_create(&threads[i], NULL, read_rank, &parts[i]), 0);
	}
	for (size_t i = 0; i < 2; i++)
		pthread_join(threads[i], NULL);
	assert_int_equal(mt_pass_merge(parts[0].pass, parts[1].pass, &whole.err), 0);
	end(&parts[1]);
	assert_int_equal(mt_stats_result(parts[0].stats)->environment.counters.items[0].increase,
			 8);
	assert_same(&parts[0], &whole);
	end(&parts[0]);
	end(&whole);
}

static void an_analysis_that_needs_all_ranks_refuses_to_merge(void **state)
{
	struct reading readings[2] = { 0 };

	(void)state;
	for (size_t i = 0; i < 2; i++) {
		begin(&readings[i], true);
		read_rank(&readings[i]);
	}
	assert_int_equal(mt_pass_merge(readings[0].pass, readings[1].pass, &readings[0].err),
			 -ENOTSUP);
	assert_int_equal(mt_stats_result(readings[0].stats)->totals[MT_SENT].requests, STEPS);
	end(&readings[0]);
	end(&readings[1]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(results_so_far_are_those_of_an_input_that_ends_there),
		cmocka_unit_test(results_so_far_do_not_change_the_final_ones),
		cmocka_unit_test(ranks_read_on_two_threads_merge_into_the_same_stats),
		cmocka_unit_test(an_analysis_that_needs_all_ranks_refuses_to_merge),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
