#include <stdatomic.h>

#include "base/pool.h"
#include "tests/unit/lib/unit.h"

struct counted {
	struct mt_task task;
	struct mt_pool *pool;
	struct counted *inner; /* which it submits and waits for, or NULL */
	uint32_t runs;
};

static void count_run(struct mt_task *task)
{
	struct counted *counted = MT_CONTAINER(task, struct counted, task);

	counted->runs++;
	if (counted->inner) {
		mt_pool_submit(counted->pool, &counted->inner->task);
		mt_pool_wait(counted->pool, &counted->inner->task);
	}
}

/* More tasks wait for others than there are threads, so a waiter has to run its own. */
static void every_task_runs_once_for_each_submission(void **state)
{
	(void)state;
	for (uint32_t workers = 1; workers <= 4; workers++) {
		struct mt_pool *pool = mt_pool_new(workers);
		struct counted outer[16], inner[16];

		assert_int_equal(mt_pool_workers(pool), workers);
		for (size_t i = 0; i < MT_COUNT(outer); i++) {
			inner[i] = (struct counted){ .task.run = count_run };
			outer[i] = (struct counted){ { .run = count_run }, pool, &inner[i], 0 };
		}
		for (uint32_t round = 1; round <= 100; round++) {
			for (size_t i = 0; i < MT_COUNT(outer); i++)
				mt_pool_submit(pool, &outer[i].task);
			for (size_t i = MT_COUNT(outer); i--;) {
				(round % 2 ? mt_pool_wait : mt_pool_help)(pool, &outer[i].task);
				assert_int_equal(outer[i].runs, round);
				assert_int_equal(inner[i].runs, round);
			}
		}
		mt_pool_free(pool);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_task_runs_once_for_each_submission),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
