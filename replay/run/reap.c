/* Polling. A CQ may be shared, so whichever thread expects something of it polls it for all. */
#include <sched.h>

#include "replay/run/worker.h"

#define POLL_BATCH 16
#define POLLS_BETWEEN_YIELDS 256
/* On a busy machine a yield costs milliseconds, so only a wait that is long already pays it. */
#define YIELD_AFTER_NS MT_NS_PER_MS
/* A nap is a small part of the wait so far, which bounds how much longer it makes that. */
#define NAP_DIVISOR 32
#define NAP_NS_MIN UINT64_C(15000)
#define NAP_NS_MAX UINT64_C(500000)

void mt_worker_expect(struct mt_worker *worker, uint32_t cq, uint64_t count)
{
	atomic_fetch_add_explicit(&worker->endpoint->cqs[cq].expected, (int64_t)count,
				  memory_order_relaxed);
	if (!worker->watching[cq]) {
		worker->watching[cq] = true;
		worker->watched[worker->watched_count++] = cq;
	}
}

static int fail_completion(struct mt_worker *worker, const struct ibv_wc *wc)
{
	return mt_fail(&worker->grade.why, EREMOTEIO,
		       "a %s on QP 0x%x of the replay completed with %s (%s), vendor syndrome 0x%x",
		       wc->wr_id & MT_WR_RECEIVE ? "receive" : "request", wc->qp_num,
		       mt_status_name(wc->status), mt_status_text(wc->status), wc->vendor_err);
}

static int complete_send(struct mt_worker *worker, const struct ibv_wc *wc)
{
	struct mt_live_qp *qp = &worker->endpoint->qps[mt_wr_index(wc->wr_id)];
	const uint64_t before = atomic_load_explicit(&qp->completed, memory_order_relaxed);
	const uint64_t count = before + ((wc->wr_id - before) & MT_WR_COUNT_MASK);
	const uint64_t posted =
		atomic_load_explicit(&qp->post_ticks[count & qp->ticks_mask], memory_order_relaxed);

	/* Pairs with the acquire in mt_qp_has_room(), after which that entry is used again. */
	atomic_store_explicit(&qp->completed, count, memory_order_release);
	if (!mt_hist_add(&worker->grade.latency_ns,
			 mt_pacer_ns(&worker->pacer, posted, worker->last_event)))
		return mt_fail_memory(&worker->grade.why);
	return 0;
}

static int complete_receive(struct mt_worker *worker, const struct ibv_cq *cq,
			    const struct ibv_wc *wc)
{
	const struct mt_endpoint *endpoint = worker->endpoint;
	struct mt_live_qp *qp =
		mt_map_get(&endpoint->qp_by_number, wc->qp_num, (uintptr_t)cq->context);
	const uint32_t buffer = wc->wr_id & MT_WR_COUNT_MASK;
	uint32_t counted_at;
	int ret = 0;

	if (!qp)
		return mt_fail(&worker->grade.why, EREMOTEIO,
			       "a receive completed on unknown QP 0x%x", wc->qp_num);
	if (endpoint->layout->params.verify && wc->opcode == IBV_WC_RECV)
		ret = mt_verify_receive(worker, (uint32_t)(qp - endpoint->qps), buffer,
					wc->byte_len);
	atomic_store_explicit(&qp->received,
			      atomic_load_explicit(&qp->received, memory_order_relaxed) + 1,
			      memory_order_relaxed);
	counted_at = endpoint->layout->ends.items[qp - endpoint->qps].counted_at;
	if (counted_at != MT_NONE)
		endpoint->qps[counted_at].others_received++;
	return ret ? ret :
		     mt_endpoint_post_receive(endpoint, mt_wr_index(wc->wr_id), buffer,
					      &worker->grade.why);
}

static int poll_cq(struct mt_worker *worker, struct mt_live_cq *cq)
{
	struct ibv_wc wcs[POLL_BATCH];
	const int count = ibv_poll_cq(cq->cq, POLL_BATCH, wcs);
	int ret = 0;

	if (count < 0)
		return mt_fail(&worker->grade.why, EREMOTEIO, "polling a CQ of %s failed",
			       ibv_get_device_name(cq->cq->context->device));
	if (!count)
		return 0;
	worker->last_event = worker->pacer.timer.ticks(worker->pacer.timer.arg);
	worker->idle_polls = 0;
	mt_worker_progress(worker);
	for (int i = 0; i < count && !ret; i++) {
		if (wcs[i].status != IBV_WC_SUCCESS)
			ret = fail_completion(worker, &wcs[i]);
		else if (wcs[i].wr_id & MT_WR_RECEIVE)
			ret = complete_receive(worker, cq->cq, &wcs[i]);
		else
			ret = complete_send(worker, &wcs[i]);
	}
	atomic_fetch_sub_explicit(&cq->expected, count, memory_order_relaxed);
	return ret;
}

int mt_worker_poll(struct mt_worker *worker)
{
	const bool alone = worker->pool->workers.count == 1;
	struct mt_live_cq *cq;
	uint32_t index;
	int ret = 0;

	if (worker->watched_at >= worker->watched_count) {
		worker->watched_at = 0;
		worker->sweep++;
		if (!worker->watched_count)
			return 0;
	}
	index = worker->watched[worker->watched_at];
	cq = &worker->endpoint->cqs[index];
	/* Holding it keeps one QP's completions in order. Pairs with the release below. */
	if (alone || !atomic_exchange_explicit(&cq->held, true, memory_order_acquire)) {
		ret = poll_cq(worker, cq);
		atomic_store_explicit(&cq->held, false, memory_order_release);
	}
	if (atomic_load_explicit(&cq->expected, memory_order_relaxed) > 0) {
		worker->watched_at++;
	} else {
		worker->watching[index] = false;
		worker->watched[worker->watched_at] = worker->watched[--worker->watched_count];
	}
	return ret;
}

void mt_worker_nap(struct mt_worker *worker, uint64_t most_ns)
{
	struct mt_pacer *pacer = &worker->pacer;
	const uint64_t since =
		MT_MAX(MT_MAX(worker->last_post, worker->last_event), worker->pool->start);
	uint64_t nap_ns;

	/* Each CQ is looked at twice first, so that what has come is told from what is awaited. */
	if (worker->idle_polls++ < 2 * MT_MAX(worker->watched_count, 1))
		return;
	nap_ns = mt_pacer_ns(pacer, since, mt_pacer_read(pacer)) / NAP_DIVISOR;
	nap_ns = MT_MIN(MT_MAX(nap_ns, NAP_NS_MIN), NAP_NS_MAX);
	if (most_ns > 2 * NAP_NS_MIN)
		pacer->timer.sleep(pacer->timer.arg, MT_MIN(nap_ns, most_ns - NAP_NS_MIN));
	worker->idle_polls = MT_MAX(worker->watched_count, 1) + 1;
}

int mt_worker_wait(struct mt_worker *worker)
{
	const uint64_t since = MT_MAX(worker->last_post, worker->last_event);

	if (worker->endpoint->layout->params.naps)
		mt_worker_nap(worker, UINT64_MAX);
	else if (++worker->waits % POLLS_BETWEEN_YIELDS == 0 &&
		 mt_pacer_ns(&worker->pacer, since, mt_pacer_read(&worker->pacer)) > YIELD_AFTER_NS)
		sched_yield();
	return mt_worker_stopping(worker) ? -ECANCELED : mt_worker_poll(worker);
}
