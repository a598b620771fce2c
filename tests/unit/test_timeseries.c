#include "analyze/report/timeseries.h"
#include "tests/unit/lib/unit.h"

static struct mt_queue queue;

static void add(struct mt_timeseries *timeseries, int64_t post_ns, int64_t done_ns, uint64_t bytes)
{
	const struct mt_request request = {
		.queue = &queue,
		.work = { .op = MT_OP_SEND, .length = bytes, .traits = MT_WQE_HAS_LENGTH },
		.outcome = MT_COMPLETED,
		.post_ns = post_ns,
		.complete_ns = done_ns,
		.done_by_ns = done_ns,
		.complete_clock = MT_CLOCK_NIC,
	};
	struct mt_error err;

	assert_int_equal(mt_timeseries_add(timeseries, &request, 0, &err), 0);
}

/* 1,000 bytes every microsecond, each in flight for 4: 8 Gb/s at a depth of 4. */
static void a_steady_stream_is_level(void **state)
{
	struct mt_timeseries timeseries = { .keep_latencies = true };

	(void)state;
	for (int64_t i = 0; i < 100000; i++)
		add(&timeseries, 7000 + i * 1000, 11000 + i * 1000, 1000);
	mt_timeseries_finish(&timeseries);
	assert_in_range(timeseries.slots.count, MT_SLOTS_MAX / 2, MT_SLOTS_MAX);
	assert_int_equal(timeseries.start_ns, 7000);
	for (size_t i = 1; i + 1 < timeseries.slots.count; i++) {
		const struct mt_slot *slot = &timeseries.slots.items[i];

		assert_float_equal((double)slot->bytes * 8 /
					   (double)mt_timeseries_width_ns(&timeseries),
				   8, 0.04);
		assert_float_equal(slot->depth, 4, 1e-6);
		for (uint32_t row = 0; row < MT_LATENCY_ROWS; row++) {
			const bool holds =
				mt_latency_row_ns(row) <= 4000 && 4000 < mt_latency_row_ns(row + 1);

			assert_int_equal(slot->latencies[row], holds ? slot->count : 0);
		}
	}
	mt_timeseries_free(&timeseries);
}

static void any_order_keeps_every_request_in_its_place(void **state)
{
	enum {
		REQUESTS = 3000
	};
	static int64_t post_ns[REQUESTS], done_ns[REQUESTS];
	struct mt_timeseries timeseries = { 0 };

	(void)state;
	for (uint64_t i = 0; i < REQUESTS; i++) {
		post_ns[i] = (int64_t)(mt_mix64(i) % (1 + i * i)) - (int64_t)(i * i / 2);
		done_ns[i] = post_ns[i] + (int64_t)(mt_mix64(~i) % 500000);
		add(&timeseries, post_ns[i], done_ns[i], i);
	}
	mt_timeseries_finish(&timeseries);
	for (size_t slot = 0; slot < timeseries.slots.count; slot++) {
		const int64_t from_ns = mt_timeseries_at_ns(&timeseries, slot);
		const int64_t to_ns = mt_timeseries_at_ns(&timeseries, slot + 1);
		int64_t bytes = 0, busy_ns = 0;

		for (int64_t i = 0; i < REQUESTS; i++) {
			bytes += done_ns[i] >= from_ns && done_ns[i] < to_ns ? i : 0;
			busy_ns +=
				MT_MAX(0, MT_MIN(done_ns[i], to_ns) - MT_MAX(post_ns[i], from_ns));
		}
		assert_int_equal(timeseries.slots.items[slot].bytes, bytes);
		assert_float_equal(timeseries.slots.items[slot].depth,
				   (double)busy_ns / (double)(to_ns - from_ns), 1e-3);
	}
	mt_timeseries_free(&timeseries);
}

static void extreme_times_stay_bounded(void **state)
{
	const int64_t far_ns = (INT64_C(1) << 60) - 1;
	struct mt_timeseries timeseries = { .keep_latencies = true };

	(void)state;
	add(&timeseries, 0, far_ns, 1);
	add(&timeseries, -far_ns, 0, 1);
	add(&timeseries, 5, 3, 1);
	add(&timeseries, MT_NO_TIME, MT_NO_TIME, 1);
	add(&timeseries, 0, INT64_MAX, 1);
	mt_timeseries_finish(&timeseries);
	assert_in_range(timeseries.slots.count, 2, MT_SLOTS_MAX);
	assert_int_equal(timeseries.completions, 3);
	assert_int_equal(timeseries.untimed, 2);
	mt_timeseries_free(&timeseries);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_steady_stream_is_level),
		cmocka_unit_test(any_order_keeps_every_request_in_its_place),
		cmocka_unit_test(extreme_times_stay_bounded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
