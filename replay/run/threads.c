#include "replay/run/threads.h"

#include <sched.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "replay/run/worker.h"

/* From the word to start until the first deadline: time for the caller to go to sleep. */
#define START_LEAD_NS 500000

static uint32_t count_cores(void)
{
	cpu_set_t cores;

	return sched_getaffinity(0, sizeof(cores), &cores) ? 1 : (uint32_t)CPU_COUNT(&cores);
}

/* The first thread to run fixes the start, so a late wake-up is not counted as late posts. */
static int await_start(struct mt_worker *worker)
{
	struct mt_crew *crew = worker->crew;
	uint64_t unset = 0;

	while (!crew->go) {
		if (mt_worker_stopping(worker))
			return -ECANCELED;
		sched_yield();
	}
	atomic_compare_exchange_strong(
		&crew->start, &unset,
		mt_pacer_read(&worker->pacer) +
			(uint64_t)(START_LEAD_NS * worker->pacer.timer.ticks_per_ns));
	return 0;
}

static void *work(void *arg)
{
	struct mt_worker *worker = arg, *none = NULL;
	struct mt_crew *crew = worker->crew;
	int ret = mt_worker_prepare(worker);

	crew->waiting++;
	if (!ret)
		ret = await_start(worker);
	if (!ret)
		ret = mt_worker_run(worker);
	/* What fails after the first is likely only flushed by it. */
	if (ret && ret != -ECANCELED &&
	    atomic_compare_exchange_strong(&crew->first_failed, &none, worker)) {
		worker->grade.finish = ret == -EREMOTEIO ? MT_FAULTED : MT_BROKEN;
		crew->stop = true;
	}
	if (!--crew->running)
		eventfd_write(crew->done_fd, 1);
	return NULL;
}

static void free_batch(struct mt_batch *batch)
{
	free(batch->wrs);
	free(batch->sges);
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

static bool add_worker(struct mt_crew *crew, const struct mt_timer *timer)
{
	const struct mt_terms *terms = &crew->station->layout->terms;
	struct mt_worker *worker = mt_vec_reserve(&crew->workers, crew->workers.count + 1) ?
					   calloc(1, sizeof(*worker)) :
					   NULL;

	if (!worker)
		return false;
	worker->crew = crew;
	worker->station = crew->station;
	worker->sweep = 1;
	mt_pacer_init(&worker->pacer, timer, terms->speed);
	worker->watched = calloc(terms->cqs, sizeof(*worker->watched));
	worker->watching = calloc(terms->cqs, sizeof(*worker->watching));
	worker->chunk = terms->verify ? malloc(MT_CHECK_CHUNK_BYTES) : NULL;
	if (!worker->watched || !worker->watching || (terms->verify && !worker->chunk)) {
		free_worker(worker);
		return false;
	}
	crew->workers.items[crew->workers.count++] = worker;
	return true;
}

static bool add_cursor(struct mt_worker *worker, struct mt_script *script)
{
	const size_t most = worker->station->layout->terms.batch;
	struct mt_batch batch = { .wrs = calloc(most, sizeof(struct ibv_send_wr)),
				  .sges = calloc(most * MT_REPLAY_SGE_MAX, sizeof(struct ibv_sge)),
				  .receivers = calloc(most, sizeof(uint32_t)) };
	struct mt_cursor *cursor =
		batch.wrs && batch.sges && batch.receivers ? mt_vec_push(&worker->cursors) : NULL;

	if (!cursor) {
		free_batch(&batch);
		return false;
	}
	*cursor = (struct mt_cursor){ .script = script, .batch = batch };
	return true;
}

/* Nothing here posts what the other host sends, so its receives are expected from the start. */
static void expect_peer(const struct mt_crew *crew, struct mt_worker *const *worker_of_lane)
{
	const struct mt_station *station = crew->station;

	for (size_t i = 0; i < station->layout->ends.count; i++) {
		const struct mt_end *end = &station->layout->ends.items[i];

		if (end->side == station->side && end->receives)
			mt_worker_expect(end->lane == MT_NONE ? crew->workers.items[0] :
								worker_of_lane[end->lane],
					 end->recv_cq,
					 end->receives * station->layout->terms.loops);
	}
}

static bool assign_lanes(struct mt_crew *crew, struct mt_scripts *scripts, uint32_t threads_max)
{
	const struct mt_layout *layout = crew->station->layout;
	const struct mt_timer timer = mt_timer_calibrate();
	struct mt_worker *worker_of_lane[MT_LANES_MAX] = { 0 };
	uint32_t threads[MT_LANES_MAX], count = 0;

	if (!add_worker(crew, &timer))
		return false;
	for (size_t i = 0; i < layout->lanes.count; i++) {
		uint32_t nth = 0;

		if (!mt_station_has(crew->station, layout->lanes.items[i].side))
			continue;
		while (nth < count && threads[nth] != layout->lanes.items[i].thread)
			nth++;
		if (nth == count)
			threads[count++] = layout->lanes.items[i].thread;
		nth %= threads_max;
		if (nth == crew->workers.count && !add_worker(crew, &timer))
			return false;
		worker_of_lane[i] = crew->workers.items[nth];
		if (!add_cursor(worker_of_lane[i], scripts->of_lane[i]))
			return false;
	}
	expect_peer(crew, worker_of_lane);
	return true;
}

static int start_threads(struct mt_crew *crew, struct mt_error *err)
{
	sigset_t all, before;
	int error = 0;

	/* Signals go to the caller, and delay no post. */
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	crew->running = (uint32_t)crew->workers.count;
	while (!error && crew->started < crew->workers.count) {
		struct mt_worker *worker = crew->workers.items[crew->started];

		error = pthread_create(&worker->thread, NULL, work, worker);
		crew->started += !error;
	}
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (error)
		return mt_fail(err, error, "cannot start a thread: %s; try --threads 1",
			       strerror(error));
	while (crew->waiting < crew->started)
		sched_yield();
	return 0;
}

static int equip(struct mt_crew *crew, struct mt_scripts *scripts, uint32_t threads_max,
		 struct mt_error *err)
{
	const bool verify = crew->station->layout->terms.verify;
	const size_t pattern_bytes =
		MT_PATTERN_PERIOD + (verify ? MT_CHECK_CHUNK_BYTES : MT_INLINE_MAX);
	int ret;

	crew->done_fd = eventfd(0, EFD_CLOEXEC);
	if (crew->done_fd < 0)
		return mt_fail_errno(err, "cannot create an eventfd");
	crew->pattern = malloc(pattern_bytes);
	if (!threads_max)
		threads_max = count_cores();
	if (!crew->pattern || !assign_lanes(crew, scripts, verify ? 1 : threads_max))
		return mt_fail_memory(err);
	for (size_t i = 0; i < pattern_bytes; i++)
		crew->pattern[i] = mt_pattern_byte(i);
	ret = verify ? mt_verify_fill(crew, err) : 0;
	return ret ? ret : start_threads(crew, err);
}

int mt_crew_new(struct mt_station *station, struct mt_scripts *scripts, uint32_t threads_max,
		struct mt_crew **result, struct mt_error *err)
{
	struct mt_crew *crew = calloc(1, sizeof(*crew));
	int ret;

	if (!crew)
		return mt_fail_memory(err);
	crew->station = station;
	ret = equip(crew, scripts, threads_max, err);
	if (ret) {
		struct mt_grade unused = { 0 };

		mt_crew_finish(crew, &unused);
		mt_grade_free(&unused);
		return ret;
	}
	*result = crew;
	return 0;
}

void mt_crew_start(struct mt_crew *crew)
{
	crew->go = true;
}

int mt_crew_fd(const struct mt_crew *crew)
{
	return crew->done_fd;
}

struct mt_crew_state mt_crew_state(const struct mt_crew *crew)
{
	/* done is read first, so that nothing which follows is older than it. */
	const bool done = !crew->running;
	struct mt_crew_state state = { .phase = crew->phase,
				       .done = done,
				       .failed = crew->first_failed };

	for (size_t i = 0; i < crew->workers.count; i++) {
		const struct mt_worker *worker = crew->workers.items[i];

		state.progress += worker->progress;
		state.requests += worker->requests;
		state.burst_bytes += worker->burst_bytes;
	}
	return state;
}

void mt_crew_set_peer_phase(struct mt_crew *crew, uint64_t phase)
{
	crew->peer_phase = phase;
}

static void add_to_grade(struct mt_worker *worker, struct mt_grade *grade)
{
	struct mt_tally *tally = &worker->grade.tally;
	struct mt_error err;

	tally->threads = !!tally->requests;
	tally->last_post_ns = mt_pacer_ns(&worker->pacer, worker->crew->start, worker->last_post);
	tally->duration_ns = mt_pacer_ns(&worker->pacer, worker->crew->start,
					 MT_MAX(worker->last_post, worker->last_event));
	if (mt_grade_merge(grade, &worker->grade, &err))
		mt_grade_end(grade, MT_BROKEN, &err);
}

void mt_crew_finish(struct mt_crew *crew, struct mt_grade *grade)
{
	const struct mt_station *station = crew->station;

	crew->stop = true;
	for (size_t i = 0; i < crew->started; i++)
		pthread_join(crew->workers.items[i]->thread, NULL);
	for (size_t i = 0; i < crew->workers.count; i++) {
		add_to_grade(crew->workers.items[i], grade);
		free_worker(crew->workers.items[i]);
	}
	for (size_t i = 0; i < station->layout->ends.count; i++) {
		const struct mt_live_qp *qp = &station->qps[i];

		grade->tally.completed += qp->completed - MT_MIN(qp->completed, qp->drains);
		grade->tally.received += qp->received;
	}
	if (crew->done_fd >= 0)
		close(crew->done_fd);
	free(crew->workers.items);
	free(crew->pattern);
	free(crew);
}
