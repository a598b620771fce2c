#include "analyze/report/timeseries.h"
#include "tests/unit/lib/unit.h"

static struct mt_queue queue;

static void add(struct mt_timeline *timeline, int64_t post_ns, int64_t done_ns, uint64_t bytes)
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

	assert_int_equal(mt_timeline_add(timeline, &request, 0, &err), 0);
}

/* 1,000 bytes every microsecond, each in flight for 4: 8 Gb/s at a depth of 4. */
static void a_steady_stream_is_level(void **state)
{
	struct mt_timeline timeline = { .keep_latencies = true };

	(void)state;
	for (int64_t i = 0; i < 100000; i++)
		add(&timeline, 7000 + i * 1000, 11000 + i * 1000, 1000);
	mt_timeline_finish(&timeline);
	assert_in_range(timeline.slots.count, MT_SLOTS_MAX / 2, MT_SLOTS_MAX);
	assert_int_equal(timeline.start_ns, 7000);
	for (size_t i = 1; i + 1 < timeline.slots.count; i++) {
		const struct mt_slot *slot = &timeline.slots.items[i];

		assert_float_equal(
			(double)slot->bytes * 8 / (double)mt_timeline_width_ns(&timeline), 8, 0.04);
		assert_float_equal(slot->depth, 4, 1e-6);
		for (uint32_t row = 0; row < MT_LATENCY_ROWS; row++) {
			const bool holds =
				mt_latency_row_ns(row) <= 4000 && 4000 < mt_latency_row_ns(row + 1);

			assert_int_equal(slot->latencies[row], holds ? slot->count : 0);
		}
	}
	mt_timeline_free(&timeline);
}

static void any_order_keeps_every_request_in_its_place(void **state)
{
	enum {
		REQUESTS = 3000
	};
	static int64_t post_ns[REQUESTS], done_ns[REQUESTS];
	struct mt_timeline timeline = { 0 };

	(void)state;
	for (uint64_t i = 0; i < REQUESTS; i++) {
		post_ns[i] = (int64_t)(mt_mix64(i) % (1 + i * i)) - (int64_t)(i * i / 2);
		done_ns[i] = post_ns[i] + (int64_t)(mt_mix64(~i) % 500000);
		add(&timeline, post_ns[i], done_ns[i], i);
	}
	mt_timeline_finish(&timeline);
	for (size_t slot = 0; slot < timeline.slots.count; slot++) {
		const int64_t from_ns = mt_timeline_at_ns(&timeline, slot);
		const int64_t to_ns = mt_timeline_at_ns(&timeline, slot + 1);
		int64_t bytes = 0, busy_ns = 0;

		for (int64_t i = 0; i < REQUESTS; i++) {
			bytes += done_ns[i] >= from_ns && done_ns[i] < to_ns ? i : 0;
			busy_ns +=
				MT_MAX(0, MT_MIN(done_ns[i], to_ns) - MT_MAX(post_ns[i], from_ns));
		}
		assert_int_equal(timeline.slots.items[slot].bytes, bytes);
		assert_float_equal(timeline.slots.items[slot].depth,
				   (double)busy_ns / (double)(to_ns - from_ns), 1e-3);
	}
	mt_timeline_free(&timeline);
}

static void extreme_times_stay_bounded(void **state)
{
	const int64_t far_ns = (INT64_C(1) << 60) - 1;
	struct mt_timeline timeline = { .keep_latencies = true };

	(void)state;
	add(&timeline, 0, far_ns, 1);
	add(&timeline, -far_ns, 0, 1);
	add(&timeline, 5, 3, 1);
	add(&timeline, MT_NO_TIME, MT_NO_TIME, 1);
	add(&timeline, 0, INT64_MAX, 1);
	mt_timeline_finish(&timeline);
	assert_in_range(timeline.slots.count, 2, MT_SLOTS_MAX);
	assert_int_equal(timeline.completions, 3);
	assert_int_equal(timeline.untimed, 2);
	mt_timeline_free(&timeline);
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
