/* No NIC time is further from the truth than its stated error. */
#include <math.h>

#include "decode/clock.h"
#include "tests/unit/lib/unit.h"

#define KHZ 156250
#define LATENCY_NS 2000
#define YEAR_2026_NS (UINT64_C(1790000000) * MT_NS_PER_S)

/* One request at a time, every 100 us. */
struct world {
	double ppm;
	int64_t duration_ns;
	int64_t read_ns; /* of the clock; 0 if it cannot be read */
	int64_t sample_every_ns; /* 0 for an eighth of the time so far, and 1 ms at least */
	bool read_anywhere; /* the value is from any moment of the reading, not from its middle */
	bool interrupted; /* the first reading, and then one in five, takes 100 us longer */
	int64_t poll_ns; /* after the completion, at random up to this, and 100 ns at least */
	int64_t step_ns; /* the NIC's clock jumps by this half way */
	bool realtime;
};

struct outcome {
	int64_t worst_ns, worst_stated_ns, shortest_ns;
	int64_t last_stated_ns;
};

static uint64_t reading_at(const struct world *world, int64_t ns)
{
	const double nic_ns = (double)ns * (1 + world->ppm / 1e6) +
			      (double)(2 * ns >= world->duration_ns ? world->step_ns : 0);
	const uint64_t wall_ns = YEAR_2026_NS + (uint64_t)(int64_t)nic_ns;

	if (world->realtime)
		return wall_ns / MT_NS_PER_S << 32 | wall_ns % MT_NS_PER_S;
	return (uint64_t)(1e12 + nic_ns * KHZ / 1e6);
}

static void sample(struct mt_clock *clock, const struct world *world, int64_t now_ns, uint64_t nth)
{
	const int64_t took_ns = world->read_ns + (world->interrupted && nth % 5 == 0 ? 100000 : 0);
	const int64_t at_ns = world->read_anywhere ?
				      (int64_t)(mt_mix64(nth + 1) % (uint64_t)took_ns) :
				      world->read_ns / 2;
	const struct mt_clock_data data = { .ticks = reading_at(world, now_ns - took_ns + at_ns),
					    .khz = KHZ,
					    .error_ns = (uint64_t)took_ns / 2 };

	mt_clock_sample(clock, &data, now_ns - took_ns / 2);
}

static struct outcome play(struct world world)
{
	struct outcome outcome = { .shortest_ns = INT64_MAX };
	struct mt_clock clock = { .khz = KHZ };
	uint64_t samples = 0;
	int64_t due_ns = 0;

	for (int64_t post_ns = 0; post_ns < world.duration_ns; post_ns += 100000) {
		const int64_t done_ns = post_ns + LATENCY_NS;
		const uint64_t lag_ns = mt_mix64((uint64_t)done_ns) % (uint64_t)(world.poll_ns + 1);
		const struct mt_stamp stamp = { .value = reading_at(&world, done_ns),
						.post_ns = post_ns,
						.poll_ns = done_ns + 100 + (int64_t)lag_ns,
						.is_realtime = world.realtime };
		struct mt_nic_time time;

		if (world.read_ns && post_ns >= due_ns) {
			sample(&clock, &world, post_ns, samples++);
			due_ns = post_ns + (world.sample_every_ns ? world.sample_every_ns :
								    MT_MAX(post_ns / 8, 1000000));
		}
		time = mt_clock_convert(&clock, &stamp);
		/* Between a step and the next sample, the poll's time is used. */
		if (world.step_ns && world.read_ns && time.error_ns == MT_NO_TIME)
			continue;
		assert_true(time.ns >= post_ns && time.ns <= stamp.poll_ns);
		assert_true(llabs(time.ns - done_ns) <= time.error_ns);
		outcome.worst_ns = MT_MAX(outcome.worst_ns, llabs(time.ns - done_ns));
		outcome.worst_stated_ns = MT_MAX(outcome.worst_stated_ns, time.error_ns);
		outcome.shortest_ns = MT_MIN(outcome.shortest_ns, time.ns - post_ns);
		outcome.last_stated_ns = post_ns + 100000 >= world.duration_ns ? time.error_ns : 0;
	}
	return outcome;
}

#define PLAY(...) play((struct world){ __VA_ARGS__ })

static const double drifts_ppm[] = { 0, 20, -50, 50, 100, -190 };

static void drift_is_followed_from_the_first_request(void **state)
{
	(void)state;
	for (size_t i = 0; i < MT_COUNT(drifts_ppm); i++) {
		const struct outcome outcome =
			PLAY(.ppm = drifts_ppm[i], .duration_ns = 500 * MT_NS_PER_MS,
			     .read_ns = 2000, .poll_ns = 50000);

		assert_true(outcome.worst_ns <= 20 + 1.4 * fabs(drifts_ppm[i]));
		assert_true(outcome.worst_stated_ns <= 1500);
	}
}

static void poor_and_rare_samples_widen_the_error_enough(void **state)
{
	(void)state;
	for (size_t i = 0; i < MT_COUNT(drifts_ppm); i++) {
		struct world world = { .ppm = drifts_ppm[i],
				       .duration_ns = 10 * MT_NS_PER_S,
				       .read_ns = 2000,
				       .read_anywhere = true,
				       .interrupted = true,
				       .poll_ns = 90000 };

		assert_true(play(world).last_stated_ns < 4000);
		world.sample_every_ns = MT_NS_PER_S;
		play(world);
		world.sample_every_ns = 43 * MT_NS_PER_S;
		play(world);
	}
}

static void without_samples_posts_and_polls_bound_the_time(void **state)
{
	(void)state;
	for (size_t i = 0; i < 2 * MT_COUNT(drifts_ppm); i++) {
		struct world world = { .ppm = drifts_ppm[i / 2],
				       .duration_ns = MT_NS_PER_S,
				       .realtime = i % 2 };
		struct outcome outcome = play(world);

		assert_true(outcome.worst_ns <= 100 && outcome.worst_stated_ns <= 2200);
		/* The polls that happen to come soon tell the time of those that come late. */
		world.poll_ns = 90000;
		outcome = play(world);
		assert_true(outcome.shortest_ns >= LATENCY_NS - 10);
		assert_true(outcome.last_stated_ns < 10000);
	}
}

static void a_clock_that_is_stepped_is_found_again(void **state)
{
	static const int64_t steps_ns[] = { 200000, -200000, 37 * MT_NS_PER_S };

	(void)state;
	for (size_t i = 0; i < MT_COUNT(steps_ns); i++) {
		assert_in_range(PLAY(.ppm = 50, .duration_ns = MT_NS_PER_S, .realtime = true,
				     .step_ns = steps_ns[i])
					.last_stated_ns,
				1, 2200);
		assert_in_range(PLAY(.ppm = 50, .duration_ns = MT_NS_PER_S, .read_ns = 2000,
				     .sample_every_ns = MT_NS_PER_MS, .step_ns = steps_ns[i])
					.last_stated_ns,
				1, 1500);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(drift_is_followed_from_the_first_request),
		cmocka_unit_test(poor_and_rare_samples_widen_the_error_enough),
		cmocka_unit_test(without_samples_posts_and_polls_bound_the_time),
		cmocka_unit_test(a_clock_that_is_stepped_is_found_again),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
