#include "base/arch.h"
#include "replay/run/pacer.h"
#include "tests/unit/lib/unit.h"

#define TICKS_PER_NS 2
#define READ_NS 10

/* Each reading takes a little time, and each sleep overruns. */
struct fake {
	uint64_t ns, overrun_ns, slept_ns, longest_sleep_ns;
};

static uint64_t fake_ticks(void *arg)
{
	struct fake *fake = arg;

	fake->ns += READ_NS;
	return fake->ns * TICKS_PER_NS;
}

static void fake_sleep(void *arg, uint64_t ns)
{
	struct fake *fake = arg;

	fake->ns += ns + fake->overrun_ns;
	fake->slept_ns += ns;
	fake->longest_sleep_ns = MT_MAX(fake->longest_sleep_ns, ns);
}

static struct mt_pacer pacer_on(struct fake *fake, double speed)
{
	const struct mt_timer timer = { fake_ticks, fake_sleep, fake, TICKS_PER_NS };
	struct mt_pacer pacer;

	mt_pacer_init(&pacer, &timer, speed);
	return pacer;
}

struct wait {
	uint64_t chore_ns, chores;
	bool may_sleep;
};

/* Gives the lateness. */
static uint64_t wait_for(struct mt_pacer *pacer, uint64_t recorded_ns, struct wait *wait)
{
	const uint64_t due = mt_pacer_after(pacer, 0, (double)recorded_ns);
	struct fake *fake = pacer->timer.arg;

	while (!mt_pacer_reach(pacer, due, wait->may_sleep)) {
		fake->ns += wait->chore_ns;
		wait->chores++;
		mt_pacer_chore_done(pacer);
	}
	assert_true(pacer->now >= due);
	return mt_pacer_ns(pacer, due, pacer->now);
}

static void chores_fill_the_wait_but_not_its_end(void **state)
{
	struct fake fake = { 0 };
	struct mt_pacer pacer = pacer_on(&fake, 1);
	struct wait wait = { .chore_ns = 1700 };

	(void)state;
	for (uint64_t i = 1; i <= 1000; i++)
		assert_in_range(wait_for(&pacer, i * 20000, &wait), 0, 2 * READ_NS);
	assert_in_range(wait.chores, 10000, 12000);
}

static void one_late_post_delays_no_other(void **state)
{
	struct fake fake = { .ns = 50000 };
	struct mt_pacer pacer = pacer_on(&fake, 1);
	struct wait wait = { .chore_ns = 100 };

	(void)state;
	assert_int_equal(wait_for(&pacer, 20000, &wait), 30000 + READ_NS);
	assert_int_equal(wait_for(&pacer, 40000, &wait), 10000 + 2 * READ_NS);
	assert_int_equal(wait.chores, 0);
	assert_in_range(wait_for(&pacer, 60000, &wait), 0, 2 * READ_NS);
}

static void chores_resume_after_a_slow_one(void **state)
{
	struct fake fake = { 0 };
	struct mt_pacer pacer = pacer_on(&fake, 1);
	struct wait slow = { .chore_ns = 900000 }, quick = { .chore_ns = 50 };

	(void)state;
	wait_for(&pacer, 1000, &slow);
	for (uint64_t i = 0; i < 1000; i++)
		wait_for(&pacer, 902000 + i * 1000, &quick);
	assert_true(quick.chores > 1000);
}

static void a_long_wait_is_slept_in_parts_and_still_met(void **state)
{
	struct fake fake = { .overrun_ns = 3 * MT_NS_PER_MS };
	struct mt_pacer pacer = pacer_on(&fake, 1);
	struct wait awake = { .chore_ns = 200 }, asleep = { .chore_ns = 200, .may_sleep = true };

	(void)state;
	wait_for(&pacer, 30 * MT_NS_PER_MS, &awake);
	assert_int_equal(fake.slept_ns, 0);
	assert_in_range(wait_for(&pacer, 10 * MT_NS_PER_S, &asleep), 0, 2 * READ_NS);
	assert_true(fake.slept_ns > 8 * MT_NS_PER_S);
	assert_true(fake.longest_sleep_ns <= 50 * MT_NS_PER_MS);
}

static void speed_scales_and_nothing_wraps(void **state)
{
	struct fake fake = { 0 };
	const struct mt_pacer fast = pacer_on(&fake, 4), slow = pacer_on(&fake, 1e-6);

	(void)state;
	assert_int_equal(mt_pacer_after(&fast, 100, 1000), 100 + 250 * TICKS_PER_NS);
	assert_true(mt_pacer_after(&slow, 0, 1e18) >= UINT64_C(1) << 62);
	assert_int_equal(mt_pacer_after(&slow, UINT64_MAX - 5, 1e18), UINT64_MAX);
}

/* Both bounds hold however long the process is kept waiting between the readings. */
static void the_counter_agrees_with_the_system_clock(void **state)
{
	const struct mt_timer timer = mt_timer_calibrate();
	const uint64_t outer_start_ns = mt_clock_ns(CLOCK_MONOTONIC), start = timer.ticks(NULL);
	const uint64_t inner_start_ns = mt_clock_ns(CLOCK_MONOTONIC);
	double inner_ns, counted_ns;

	(void)state;
	timer.sleep(NULL, 20 * MT_NS_PER_MS);
	inner_ns = (double)(mt_clock_ns(CLOCK_MONOTONIC) - inner_start_ns);
	counted_ns = (double)(timer.ticks(NULL) - start) / timer.ticks_per_ns;
	assert_true(counted_ns > 0.99 * inner_ns);
	assert_true(counted_ns < 1.01 * (double)(mt_clock_ns(CLOCK_MONOTONIC) - outer_start_ns));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(chores_fill_the_wait_but_not_its_end),
		cmocka_unit_test(one_late_post_delays_no_other),
		cmocka_unit_test(chores_resume_after_a_slow_one),
		cmocka_unit_test(a_long_wait_is_slept_in_parts_and_still_met),
		cmocka_unit_test(speed_scales_and_nothing_wraps),
		cmocka_unit_test(the_counter_agrees_with_the_system_clock),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
