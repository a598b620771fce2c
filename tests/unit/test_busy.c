/* The union of service times, against a map of every nanosecond. */
#include "analyze/stats/busy.h"
#include "tests/unit/lib/unit.h"

static int64_t add(struct mt_busy *busy, int64_t from_ns, int64_t to_ns)
{
	const struct mt_covered_run run = { .requests = 1,
					    .start_ns = from_ns,
					    .service_ns = to_ns - from_ns };

	return mt_busy_add(busy, &(struct mt_request){ .outcome = MT_COMPLETED, .covered = &run });
}

static void runs_that_are_polled_out_of_order_count_once(void **state)
{
	static bool taken[101000];
	struct mt_busy busy = { 0 };
	int64_t sum_ns = 0, expected_ns = 0;
	uint64_t seed = 1;

	(void)state;
	for (int64_t now_ns = 0; now_ns < 100000; now_ns += 50) {
		const int64_t from_ns = now_ns + (int64_t)(unit_random(&seed) % 200);
		const int64_t to_ns = from_ns + (int64_t)(unit_random(&seed) % 90);

		sum_ns += add(&busy, from_ns, to_ns);
		for (int64_t ns = from_ns; ns < to_ns; ns++) {
			expected_ns += !taken[ns];
			taken[ns] = true;
		}
	}
	assert_int_equal(sum_ns, expected_ns);
}

static void a_long_run_takes_in_any_number_of_short_ones(void **state)
{
	struct mt_busy busy = { 0 };
	int64_t sum_ns = 0;

	(void)state;
	for (int64_t i = 0; i < 1000; i++)
		sum_ns += add(&busy, 100 * i + 5, 100 * i + 15);
	assert_int_equal(sum_ns, 10000);
	assert_int_equal(sum_ns + add(&busy, 0, 100000), 100000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(runs_that_are_polled_out_of_order_count_once),
		cmocka_unit_test(a_long_run_takes_in_any_number_of_short_ones),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
