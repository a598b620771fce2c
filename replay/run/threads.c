#include "replay/run/threads.h"

#include <sched.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/pool.h"
#include "replay/run/worker.h"

/* From the start signal until the first deadline: time for the caller to go to sleep. */
#define START_LEAD_NS 500000
#define START_NAP_NS 100000

/* The first thread to run fixes the start, so a late wake-up is not counted as late posts. */
static int await_start(struct mt_worker *worker)
{
	struct mt_worker_pool *pool = worker->pool;
	uint64_t unset = 0;

	while (!pool->go) {
		if (mt_worker_stopping(worker))
			return -ECANCELED;
		if (pool->endpoint->layout->params.naps)
			worker->pacer.timer.sleep(worker->pacer.timer.arg, START_NAP_NS);
		else
			sched_yield();
	}
	atomic_compare_exchange_strong(
		&pool->start, &unset,
		mt_pacer_read(&worker->pacer) +
			(uint64_t)(START_LEAD_NS * worker->pacer.timer.ticks_per_ns));
	return 0;
}

static void *work(void *arg)
{
	struct mt_worker *worker = arg, *none = NULL;
	struct mt_worker_pool *pool = worker->pool;
	int ret = mt_worker_prepare(worker);

	/* By default the kernel makes each nap 50 us longer. */
	if (pool->endpoint->layout->params.naps)
		prctl(PR_SET_TIMERSLACK, 1UL);
	pool->waiting++;
	if (!ret)
		ret = await_start(worker);
	if (!ret)
		ret = mt_worker_run(worker);
	/* What fails after the first is likely only flushed by it. */
	if (ret && ret != -ECANCELED &&
	    atomic_compare_exchange_strong(&pool->first_failed, &none, worker)) {
		worker->grade.finish = ret == -EREMOTEIO ? MT_FAULTED : MT_BROKEN;
		pool->stop = true;
	}
	if (!--pool->running)
		eventfd_write(pool->done_fd, 1);
	return NULL;
}

static void free_batch(struct mt_batch *batch)
{
	free(batch->wrs);
	free(batch->sges);
	free(batch->destinations);
	free(batch->receivers);
}

static void free_worker(struct mt_worker *worker)
{
	for (size_t i = 0; i < worker->cursors.count; i++)
		free_batch(&worker->cursors.items[i].batch);
	free(worker->cursors.items);
	free(worker->watched);
	free(worker->watching);
	free(worker->chunk);
	mt_grade_free(&worker->grade);
	free(worker);
}

static bool add_worker(struct mt_worker_pool *pool, const struct mt_timer *timer)
{
	const struct mt_replay_params *params = &pool->endpoint->layout->params;
	struct mt_worker *worker = mt_vec_reserve(&pool->workers, pool->workers.count + 1) ?
					   calloc(1, sizeof(*worker)) :
					   NULL;

	if (!worker)
		return false;
	worker->pool = pool;
	worker->endpoint = pool->endpoint;
	worker->sweep = 1;
	mt_pacer_init(&worker->pacer, timer, params->speed);
	worker->watched = calloc(params->cqs + 1, sizeof(*worker->watched));
	worker->watching = calloc(params->cqs + 1, sizeof(*worker->watching));
	worker->chunk = params->verify ? malloc(MT_CHECK_CHUNK_BYTES) : NULL;
	if (!worker->watched || !worker->watching || (params->verify && !worker->chunk)) {
		free_worker(worker);
		return false;
	}
	pool->workers.items[pool->workers.count++] = worker;
	return true;
}

static bool add_cursor(struct mt_worker *worker, struct mt_script *script)
{
	const size_t most = worker->endpoint->layout->params.batch;
	struct mt_batch batch = { .wrs = calloc(most, sizeof(struct ibv_send_wr)),
				  .sges = calloc(most * MT_REPLAY_SGE_MAX, sizeof(struct ibv_sge)),
				  .destinations = calloc(most, sizeof(struct mt_destination)),
				  .receivers = calloc(most, sizeof(uint32_t)) };
	struct mt_cursor *cursor =
		batch.wrs && batch.sges && batch.destinations && batch.receivers ?
			mt_vec_push(&worker->cursors) :
			NULL;

	if (!cursor) {
		free_batch(&batch);
		return false;
	}
	*cursor = (struct mt_cursor){ .script = script, .batch = batch };
	return true;
}

/* Nothing here posts what another host sends, so its receives are expected from the start. */
static void expect_peer(const struct mt_worker_pool *pool, struct mt_worker *const *worker_of_lane)
{
	const struct mt_endpoint *endpoint = pool->endpoint;

	for (size_t i = 0; i < endpoint->layout->ends.count; i++) {
		const struct mt_replay_qp *end = &endpoint->layout->ends.items[i];

		if (!endpoint->looped_back && endpoint->qps[i].qp && end->receives)
			mt_worker_expect(end->lane == MT_NONE ? pool->workers.items[0] :
								worker_of_lane[end->lane],
					 end->recv_cq,
					 end->receives * endpoint->layout->params.loops);
	}
}

static bool assign_lanes(struct mt_worker_pool *pool, struct mt_scripts *scripts,
			 uint32_t threads_max)
{
	const struct mt_layout *layout = pool->endpoint->layout;
	const struct mt_timer timer = mt_timer_calibrate();
	struct mt_worker *worker_of_lane[MT_LANES_MAX] = { 0 };
	uint32_t threads[MT_LANES_MAX], count = 0;

	if (!add_worker(pool, &timer))
		return false;
	for (size_t i = 0; i < layout->lanes.count; i++) {
		uint32_t nth = 0;

		while (nth < count && threads[nth] != layout->lanes.items[i].thread)
			nth++;
		if (nth == count)
			threads[count++] = layout->lanes.items[i].thread;
		nth %= threads_max;
		if (nth == pool->workers.count && !add_worker(pool, &timer))
			return false;
		worker_of_lane[i] = pool->workers.items[nth];
		if (!add_cursor(worker_of_lane[i], scripts->of_lane[i]))
			return false;
	}
	expect_peer(pool, worker_of_lane);
	return true;
}

static int start_threads(struct mt_worker_pool *pool, struct mt_error *err)
{
	pool->running = (uint32_t)pool->workers.count;
	for (; pool->started < pool->workers.count; pool->started++) {
		struct mt_worker *worker = pool->workers.items[pool->started];
		const int ret = mt_thread_start(&worker->thread, work, worker, err);

		if (ret)
			return mt_fail(err, -ret, "%s; try --threads 1", err->text);
	}
	while (pool->waiting < pool->started)
		sched_yield();
	return 0;
}

static int equip(struct mt_worker_pool *pool, struct mt_scripts *scripts, uint32_t threads_max,
		 struct mt_error *err)
{
	const bool verify = pool->endpoint->layout->params.verify;
	const size_t pattern_bytes =
		MT_PATTERN_PERIOD + (verify ? MT_CHECK_CHUNK_BYTES : MT_INLINE_MAX);
	int ret;

	pool->done_fd = eventfd(0, EFD_CLOEXEC);
	if (pool->done_fd < 0)
		return mt_fail_errno(err, "cannot create an eventfd");
	pool->pattern = malloc(pattern_bytes);
	if (!threads_max)
		threads_max = mt_usable_cores();
	if (!pool->pattern || !assign_lanes(pool, scripts, verify ? 1 : threads_max))
		return mt_fail_memory(err);
	for (size_t i = 0; i < pattern_bytes; i++)
		pool->pattern[i] = mt_pattern_byte(i);
	ret = verify ? mt_verify_fill(pool, err) : 0;
	return ret ? ret : start_threads(pool, err);
}

int mt_worker_pool_new(struct mt_endpoint *endpoint, struct mt_scripts *scripts,
		       uint32_t threads_max, struct mt_worker_pool **result, struct mt_error *err)
{
	struct mt_worker_pool *pool = calloc(1, sizeof(*pool));
	int ret;

	if (!pool)
		return mt_fail_memory(err);
	pool->endpoint = endpoint;
	ret = equip(pool, scripts, threads_max, err);
	if (ret) {
		struct mt_grade unused = { 0 };

		mt_worker_pool_finish(pool, &unused);
		mt_grade_free(&unused);
		return ret;
	}
	*result = pool;
	return 0;
}

void mt_worker_pool_start(struct mt_worker_pool *pool)
{
	pool->go = true;
}

int mt_worker_pool_fd(const struct mt_worker_pool *pool)
{
	return pool->done_fd;
}

struct mt_worker_pool_state mt_worker_pool_state(const struct mt_worker_pool *pool)
{
	/* done is read first, so that nothing which follows is older than it. */
	const bool done = !pool->running;
	struct mt_worker_pool_state state = { .phase = pool->phase,
					      .done = done,
					      .failed = pool->first_failed };

	for (size_t i = 0; i < pool->workers.count; i++) {
		const struct mt_worker *worker = pool->workers.items[i];

		state.progress += worker->progress;
		state.requests += worker->requests;
		state.burst_bytes += worker->burst_bytes;
	}
	return state;
}

void mt_worker_pool_set_peer_phase(struct mt_worker_pool *pool, uint64_t phase)
{
	pool->peer_phase = phase;
}

static void add_to_grade(struct mt_worker *worker, struct mt_grade *grade)
{
	struct mt_replay_counters *counters = &worker->grade.counters;
	struct mt_error err;

	counters->threads = !!counters->requests;
	counters->last_post_ns =
		mt_pacer_ns(&worker->pacer, worker->pool->start, worker->last_post);
	counters->duration_ns = mt_pacer_ns(&worker->pacer, worker->pool->start,
					    MT_MAX(worker->last_post, worker->last_event));
	if (mt_grade_merge(grade, &worker->grade, &err))
		mt_grade_end(grade, MT_BROKEN, &err);
}

void mt_worker_pool_finish(struct mt_worker_pool *pool, struct mt_grade *grade)
{
	const struct mt_endpoint *endpoint = pool->endpoint;

	pool->stop = true;
	for (size_t i = 0; i < pool->started; i++)
		pthread_join(pool->workers.items[i]->thread, NULL);
	for (size_t i = 0; i < pool->workers.count; i++) {
		add_to_grade(pool->workers.items[i], grade);
		free_worker(pool->workers.items[i]);
	}
	for (size_t i = 0; i < endpoint->layout->ends.count; i++) {
		const struct mt_live_qp *qp = &endpoint->qps[i];

		grade->counters.completed += qp->completed - MT_MIN(qp->completed, qp->drains);
		grade->counters.received += qp->received;
	}
	for (size_t i = 0; i < MT_SHORTFALL_COUNT; i++)
		grade->counters.shortfalls[i] += endpoint->shortfalls[i];
	if (pool->done_fd >= 0)
		close(pool->done_fd);
	free(pool->workers.items);
	free(pool->pattern);
	free(pool);
}
