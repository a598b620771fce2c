/* The page's limit, against the worst that an input can do to every part at once. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "analyze/stats/analysis.h"
#include "base/outfile.h"
#include "output/report/report.h"
#include "tests/unit/lib/cluster.h"
#include "tests/unit/lib/unit.h"

#define REQUESTS 80000
#define HOSTS 40
#define FIRST_QPN 0x100
#define FAILING_QPS 300

struct run {
	struct mt_origins origins;
	struct mt_pass *pass;
	struct mt_analysis *stats, *explain, *charts, *blame;
	struct mt_side side;
};

/* Markup, and then quotes, each of which takes six bytes in the page. */
static void fill(char *text, size_t size, uint64_t number)
{
	const size_t used = (size_t)snprintf(text, size, "<xmp>%u", (unsigned int)number);

	memset(text + used, '"', size - used - 1);
	text[size - 1] = '\0';
}

static void push_words(const struct node *node, uint32_t nth, uint64_t seed)
{
	struct mt_loss_data loss = { .cause = 1 + nth % (MT_LOSS_COUNT - 1) };
	const struct mt_async_data event = { .type = nth % 20 };
	struct mt_info_data info = { .topic = MT_INFO_VARIABLE };

	fill(info.name, sizeof(info.name), nth);
	fill(info.value, sizeof(info.value), seed);
	node_push(node, MT_INFO, 1, 0, &info, sizeof(info));
	for (info.topic = MT_INFO_COUNTER_BEFORE; info.topic <= MT_INFO_COUNTER_AFTER;
	     info.topic++) {
		snprintf(info.value, sizeof(info.value), "%u",
			 (unsigned int)(info.topic * seed * 1000));
		node_push(node, MT_INFO, 1, 0, &info, sizeof(info));
	}
	fill(loss.text, sizeof(loss.text), nth);
	node_push(node, MT_LOSS, MT_NO_NUMBER, nth * MT_NS_PER_S, &loss, sizeof(loss));
	node_push(node, MT_ASYNC_EVENT, 1, nth * MT_NS_PER_S, &event, sizeof(event));
}

static void push_all(struct run *run, uint32_t qps, uint64_t seed)
{
	struct node nodes[HOSTS];
	char host[72];

	for (uint32_t i = 0; i < HOSTS; i++) {
		fill(host, sizeof(host), i);
		nodes[i] = node_new(run->pass, &run->origins, host, 0);
	}
	for (uint32_t i = 0; i < 1100; i++)
		push_words(&nodes[0], i, seed);
	/* Latencies from nanoseconds to minutes at all times, which fills the heat map. */
	for (uint64_t i = 0; i < REQUESTS; i++) {
		const uint64_t random = mt_mix64(i + seed);
		const int64_t poll_ns = (int64_t)i * 13 * MT_NS_PER_MS;
		const uint32_t qp = i % qps;
		const bool fails = i >= REQUESTS - FAILING_QPS;

		node_send(&nodes[qp % HOSTS], FIRST_QPN + qp, 1U << random % 31,
			  poll_ns - (int64_t)(random >> (26 + random % 37)), poll_ns,
			  fails ? 6 + i % 9 : 0);
	}
}

static void gather(struct run *run, uint32_t qps, uint64_t seed)
{
	struct mt_error err;

	assert_int_equal(mt_pass_new(NULL, &run->pass, &err), 0);
	assert_int_equal(mt_pass_add(run->pass, &mt_stats_analysis, NULL, &run->stats, &err), 0);
	assert_int_equal(mt_pass_add(run->pass, &mt_explain_analysis, NULL, &run->explain, &err),
			 0);
	assert_int_equal(mt_pass_add(run->pass, &mt_report_analysis, NULL, &run->charts, &err), 0);
	assert_int_equal(mt_pass_add(run->pass, &mt_blame_analysis, NULL, &run->blame, &err), 0);
	push_all(run, qps, seed);
	assert_int_equal(mt_pass_finish(run->pass, &err), 0);
	assert_int_equal(mt_side_add(&run->side, mt_stats_result(run->stats), &err), 0);
}

static void release(struct run *run)
{
	mt_side_free(&run->side);
	mt_pass_free(run->pass);
	mt_origins_free(&run->origins);
}

static void check_page(const struct mt_report *report, const char *expected)
{
	static struct mt_out out;
	struct mt_error err;
	const int fd = mt_scratch_file(&err);
	char *page;

	mt_out_init(&out, fd, "the page");
	mt_report_write(&out, report);
	mt_out_char(&out, '\0');
	assert_int_equal(mt_out_flush(&out, &err), 0);
	assert_in_range(out.drained_bytes, 300000, 2000000);
	page = mmap(NULL, out.drained_bytes, PROT_READ, MAP_PRIVATE, fd, 0);
	assert_ptr_not_equal(page, MAP_FAILED);
	assert_null(strstr(page, "<xmp>"));
	assert_null(strstr(page, "\"\"\""));
	assert_non_null(strstr(page, "&lt;xmp&gt;"));
	assert_non_null(strstr(page, expected));
	assert_non_null(strstr(page, "</html>"));
	munmap(page, out.drained_bytes);
	close(fd);
}

static void check_worst(uint32_t qps, const char *expected)
{
	struct run base = { 0 }, next = { 0 };
	const struct mt_compare_options options = { .threshold_percent = 5 };
	struct mt_comparison comparison;
	struct mt_error err;
	char name[4096];

	fill(name, sizeof(name), 0);
	gather(&base, qps, 1);
	gather(&next, qps, 1000003);
	assert_int_equal(mt_compare(&base.side, &next.side, &options, &comparison, &err), 0);
	check_page(&(struct mt_report){ .run = { name, mt_stats_result(next.stats),
						 mt_report_data_result(next.charts) },
					.diagnosis = mt_diagnosis_result(next.explain),
					.blame = mt_blame_result(next.blame),
					.baseline = { name, mt_stats_result(base.stats),
						      mt_report_data_result(base.charts) },
					.comparison = &comparison },
		   expected);
	mt_comparison_free(&comparison);
	release(&next);
	release(&base);
}

static void the_worst_input_is_escaped_and_under_2_mb(void **state)
{
	(void)state;
	check_worst(10000, "<dt>QPs<dd>10,000");
	check_worst(MT_STRIPS_MAX, "id=\"strips\"");
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(
		the_worst_input_is_escaped_and_under_2_mb) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
