#include "sim/engine.h"

#include <errno.h>
#include <link.h>
#include <sched.h>
#include <semaphore.h>
#include <string.h>

#include "sim/clock.h"
#include "sim/events.h"
#include "sim/requester.h"
#include "sim/responder.h"
#include "sim/run_queue.h"
#include "sim/thread.h"

enum {
	/* A pass in the program's call looks at this many QPs, beside the one that was called. */
	WINDOW_QPS = 4,
	/* One in UCX's progress call knows of no QP, so it looks at more. */
	PROGRESS_SCAN_QPS = 64,
	/* A command looks at every QP, unless that would make setting up many of them slow. */
	COMMAND_SCAN_QPS = 256,
	/* A pass returns after this much work, so that the program can keep the link busy. */
	PASS_BYTES = 64 << 10,
	STEP_COST_BYTES = 512,
	/* Some tens of microseconds of empty polls. */
	IDLE_CALLS_BEFORE_YIELD = 1024,
	MIN_NAP_NS = 20000,
	IDLE_NAP_NS = 1000000,
	ATTENDED_NAP_NS = 8000000,
	/* A post by UCX reaches the device only in the next progress call, which may be far off. */
	PROGRESS_NAP_NS = 200000,
	/* Looking at every QP of an idle program should take a small part of a core. */
	IDLE_NAP_NS_PER_QP = 250,
};

static pthread_mutex_t device_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic uint32_t lock_waiters;

static struct {
	_Atomic bool running;
	/* The spin locks of calls that found the device busy, and a bit for each place in use. */
	_Atomic uintptr_t missed_locks[64];
	_Atomic uint64_t missed;
	_Atomic uint32_t calls;
	_Atomic bool has_progress_calls;
	_Atomic uint64_t due_ns;
	uintptr_t library_start; /* libmlx5's code */
	uintptr_t library_bytes;
	pthread_t thread;
	sem_t joined;
	int join_result;
	uint32_t window;
	uint32_t idle_calls;
	bool has_peers;
	_Atomic uint32_t qp_count;
} engine;

/* Ordered by user_handle, the address of libmlx5's structure, which has the QP's locks in it. */
static struct sim_qp *qps[SIM_QPS];

void sim_lock(void)
{
	atomic_fetch_add(&lock_waiters, 1);
	pthread_mutex_lock(&device_lock);
	atomic_fetch_sub(&lock_waiters, 1);
}

/* Callers that poll would take the lock again and again ahead of one that sleeps on it. */
static bool try_lock(void)
{
	return !atomic_load_explicit(&lock_waiters, memory_order_relaxed) &&
	       !pthread_mutex_trylock(&device_lock);
}

void sim_unlock(void)
{
	sim_node_release();
	pthread_mutex_unlock(&device_lock);
}

/* How many QPs lie at or below an address. */
static uint32_t qps_up_to(uint64_t address)
{
	uint32_t low = 0;
	uint32_t high = engine.qp_count;

	while (low < high) {
		uint32_t middle = (low + high) / 2;

		if (qps[middle]->object.user_handle <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

void sim_engine_add(struct sim_qp *qp)
{
	uint32_t at = qps_up_to(qp->object.user_handle);

	memmove(&qps[at + 1], &qps[at], (engine.qp_count++ - at) * sizeof(struct sim_qp *));
	qps[at] = qp;
}

void sim_engine_remove(struct sim_qp *qp)
{
	uint32_t after = qps_up_to(qp->object.user_handle);

	while (after && qps[after - 1] != qp)
		after--;
	if (!after)
		return;
	memmove(&qps[after - 1], &qps[after],
		(engine.qp_count-- - after) * sizeof(struct sim_qp *));
	sim_run_queue_set(qp, SIM_NEVER);
}

/* Returns whether receives have been posted since the last look. */
static bool note_receives(struct sim_rq_context *rq)
{
	uint16_t posted = (uint16_t)be32toh(
		__atomic_load_n((const uint32_t *)rq->doorbell, __ATOMIC_RELAXED));

	if (posted == (uint16_t)atomic_load_explicit(&rq->noted, memory_order_relaxed))
		return false;
	atomic_store_explicit(&rq->noted, sim_now_ns() << 16 | posted, memory_order_relaxed);
	return true;
}

static void flush(struct sim_qp *qp)
{
	uint64_t now_ns;

	sim_run_queue_set(qp, SIM_NEVER);
	qp->flush_put_off = !sim_node_hold(sim_self);
	if (qp->flush_put_off)
		return;
	do {
		now_ns = sim_now_ns();
		sim_requester_flush(qp, now_ns);
		sim_requester_fetch(qp);
	} while (qp->retired != qp->fetched);
	if (qp->shared->state != IBV_QPS_ERR)
		return;
	sim_flush_receives(qp->shared, now_ns);
	if (qp->rq->shared && !qp->error_flushed)
		sim_entry_raise(sim_self, &qp->shared->entry, IBV_EVENT_QP_LAST_WQE_REACHED);
	qp->error_flushed = true;
}

/* Looks at a QP's doorbell records and state. Returns whether there was work in them. */
static bool scan(struct sim_qp *qp)
{
	uint32_t state = atomic_load_explicit(&qp->shared->state, memory_order_relaxed);
	bool new_receives = state != IBV_QPS_RESET && note_receives(qp->rq);

	if (state < IBV_QPS_RTS)
		return false;
	if (state == IBV_QPS_RTS) {
		if (!sim_requester_rung(qp))
			return false;
		sim_requester_fetch(qp);
		sim_run_queue_set(qp, sim_requester_due_ns(qp));
		return true;
	}
	if (!sim_requester_rung(qp) && qp->retired == qp->fetched && !qp->flush_put_off &&
	    (state == IBV_QPS_SQE || (qp->error_flushed && !new_receives)))
		return false;
	flush(qp);
	return true;
}

static bool scan_all(void)
{
	bool found = false;

	for (uint32_t i = 0; i < engine.qp_count; i++)
		found |= scan(qps[i]);
	return found;
}

/* Only a good guess, so other QPs get their turn too. */
static void scan_owner(uintptr_t spin_lock)
{
	uint32_t after = qps_up_to(spin_lock);

	if (after)
		scan(qps[after - 1]);
}

static void note_missed(uintptr_t spin_lock)
{
	unsigned int place = (unsigned int)(spin_lock * UINT64_C(0x9e3779b97f4a7c15) >> 58);

	if (engine.qp_count <= WINDOW_QPS)
		return;
	atomic_store(&engine.missed_locks[place], spin_lock);
	atomic_fetch_or(&engine.missed, UINT64_C(1) << place);
}

static void scan_missed(void)
{
	uint64_t places = engine.missed ? atomic_exchange(&engine.missed, 0) : 0;

	for (; places; places &= places - 1)
		scan_owner(engine.missed_locks[__builtin_ctzll(places)]);
}

static void scan_near(uintptr_t spin_lock, int others)
{
	scan_owner(spin_lock);
	scan_missed();
	for (int i = 0; i < others; i++) {
		engine.window = engine.window + 1 < engine.qp_count ? engine.window + 1 : 0;
		scan(qps[engine.window]);
	}
}

/*
 * Takes the steps that are due, in the order of the model's time. Returns whether there were any.
 */
static bool take_steps(uint64_t budget_bytes)
{
	struct sim_qp *qp = sim_run_queue_first();
	uint64_t now_ns = qp ? sim_now_ns() : 0;
	uint64_t spent_bytes = 0;

	for (; qp && qp->due_ns <= now_ns && spent_bytes < budget_bytes;
	     qp = sim_run_queue_first()) {
		spent_bytes += STEP_COST_BYTES;
		if (qp->shared->state == IBV_QPS_RTS)
			spent_bytes += sim_requester_step(qp, now_ns);
		if (qp->shared->state == IBV_QPS_RTS)
			sim_run_queue_set(qp, sim_requester_due_ns(qp));
		else
			flush(qp);
	}
	atomic_store_explicit(&engine.due_ns, qp ? qp->due_ns : SIM_NEVER, memory_order_relaxed);
	return spent_bytes != 0;
}

static bool finish_pass(uint64_t budget_bytes)
{
	bool worked = take_steps(budget_bytes);

	while (atomic_load_explicit(&sim_self->attention, memory_order_relaxed) &&
	       atomic_exchange(&sim_self->attention, 0)) {
		worked |= scan_all();
		worked |= sim_events_deliver_async();
	}
	return sim_events_notify() || worked;
}

void sim_engine_catch_up(void)
{
	if (engine.qp_count <= COMMAND_SCAN_QPS)
		scan_all();
	else
		scan_missed();
	finish_pass(UINT64_MAX);
}

void sim_engine_review(struct sim_qp *qp)
{
	if (qp->shared->state == IBV_QPS_RESET)
		sim_run_queue_set(qp, SIM_NEVER);
	scan(qp);
	finish_pass(0);
}

void sim_engine_expect_peers(void)
{
	if (!engine.has_peers)
		sim_memory_admit_peers();
	engine.has_peers = true;
}

/*
 * Two ends that would have a host each may here share a core, and one that polls for the other's
 * message would keep it from being sent for a whole time slice.
 */
static bool should_yield(bool worked)
{
	engine.idle_calls = worked || sim_run_queue_first() ? 0 : engine.idle_calls + 1;
	return engine.has_peers && engine.idle_calls &&
	       engine.idle_calls % IDLE_CALLS_BEFORE_YIELD == 0;
}

/* A pass in one of the program's calls. The spin lock, if there is one, hints at the QP. */
static void attend(uintptr_t spin_lock)
{
	bool yield = false;
	int saved_errno;

	if (!try_lock()) {
		note_missed(spin_lock);
		return;
	}
	saved_errno = errno;
	if (engine.running) {
		atomic_store_explicit(&engine.calls, engine.calls + 1, memory_order_relaxed);
		if (engine.qp_count <= (spin_lock ? WINDOW_QPS : PROGRESS_SCAN_QPS))
			scan_all();
		else
			scan_near(spin_lock, spin_lock ? WINDOW_QPS : PROGRESS_SCAN_QPS);
		yield = should_yield(finish_pass(PASS_BYTES));
	}
	sim_unlock();
	if (yield)
		sched_yield();
	errno = saved_errno;
}

void sim_engine_poke(const void *caller, const volatile void *spin_lock)
{
	/* Another library's lock may be nested in one that the device needs, such as CUDA's. */
	if (atomic_load_explicit(&engine.running, memory_order_acquire) &&
	    (uintptr_t)caller - engine.library_start < engine.library_bytes)
		attend((uintptr_t)spin_lock);
}

void sim_engine_progress(void)
{
	if (!atomic_load_explicit(&engine.running, memory_order_acquire))
		return;
	atomic_store_explicit(&engine.has_progress_calls, true, memory_order_relaxed);
	attend(0);
}

/* A NIC would have sent what a program posted just before it left. */
__attribute__((destructor)) static void before_exit(void)
{
	if (engine.running && try_lock()) {
		sim_engine_catch_up();
		sim_unlock();
	}
}

/* Returns whether the program's calls had left work undone. */
static bool thread_pass(void)
{
	bool worked;

	if (!try_lock())
		return false;
	worked = scan_all();
	worked |= sim_events_deliver_async();
	worked |= finish_pass(PASS_BYTES);
	sim_unlock();
	return worked;
}

static uint64_t longest_nap_ns(bool attended)
{
	uint64_t scan_ns = (uint64_t)engine.qp_count * IDLE_NAP_NS_PER_QP;

	if (engine.has_progress_calls)
		return PROGRESS_NAP_NS + scan_ns;
	return attended ? ATTENDED_NAP_NS : IDLE_NAP_NS + scan_ns;
}

/*
 * Each waking may take a core from the program for some microseconds. So naps grow while there is
 * no work, grow further while the program's calls do it all, and are short once they leave some.
 */
static void run_until_stopped(void)
{
	uint64_t nap_ns = MIN_NAP_NS;
	uint32_t seen_calls = 0;

	while (engine.running) {
		uint64_t now_ns = sim_now_ns();
		bool attended = engine.calls != seen_calls;
		bool alerted = atomic_load(&sim_self->attention);
		uint64_t limit_ns = longest_nap_ns(attended);
		uint64_t due_ns;

		seen_calls = engine.calls;
		sim_clock_tick(now_ns);
		if ((!attended || alerted) && thread_pass()) {
			nap_ns = MIN_NAP_NS;
			due_ns = engine.due_ns;
		} else {
			nap_ns = nap_ns + nap_ns / 4 < limit_ns ? nap_ns + nap_ns / 4 : limit_ns;
			due_ns = attended ? SIM_NEVER :
					    sim_later(engine.due_ns, now_ns + MIN_NAP_NS);
		}
		now_ns = sim_now_ns();
		/* While an alert waits for the lock, the futex would not let us sleep. */
		if (alerted && atomic_load(&sim_self->attention))
			nanosleep(&(struct timespec){ .tv_nsec = MIN_NAP_NS }, NULL);
		else if (due_ns > now_ns)
			sim_node_nap(due_ns - now_ns < nap_ns ? due_ns - now_ns : nap_ns);
	}
}

static void *thread_main(void *unused)
{
	int result = sim_node_join();

	(void)unused;
	sim_thread_prepare();
	engine.join_result = result;
	engine.running = !result;
	sem_post(&engine.joined);
	if (!result) {
		run_until_stopped();
		sim_node_leave();
	}
	return NULL;
}

static int find_library(struct dl_phdr_info *info, size_t size, void *unused)
{
	(void)size;
	(void)unused;
	if (!strstr(info->dlpi_name, "libmlx5.so") && !strstr(info->dlpi_name, "libmlx5-rdmav"))
		return 0;
	for (int i = 0; i < info->dlpi_phnum; i++) {
		if (info->dlpi_phdr[i].p_type == PT_LOAD && info->dlpi_phdr[i].p_flags & PF_X) {
			engine.library_start = info->dlpi_addr + info->dlpi_phdr[i].p_vaddr;
			engine.library_bytes = info->dlpi_phdr[i].p_memsz;
		}
	}
	return 1;
}

int sim_engine_start(void)
{
	int ret;

	/* If libmlx5 is linked statically, any caller may be it. */
	engine.library_start = 0;
	engine.library_bytes = UINTPTR_MAX;
	dl_iterate_phdr(find_library, NULL);
	engine.due_ns = SIM_NEVER;
	sem_init(&engine.joined, 0, 0);
	ret = sim_thread_start(&engine.thread, thread_main);
	if (ret)
		return ret;
	while (sem_wait(&engine.joined))
		;
	if (engine.join_result)
		pthread_join(engine.thread, NULL);
	return engine.join_result;
}

/* The thread only ever tries for the lock, so it can be waited for with the lock held. */
void sim_engine_stop(void)
{
	sim_node_release();
	engine.running = false;
	sim_node_wake(sim_self);
	pthread_join(engine.thread, NULL);
}

void sim_engine_forget(void)
{
	engine.running = false;
	engine.qp_count = 0;
	engine.has_peers = false;
	lock_waiters = 0;
	sim_run_queue_clear();
}
