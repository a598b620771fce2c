#include "trace/index/queues.h"

#include <infiniband/verbs.h>

#include "trace/data.h"

/* Bounds the memory of a writer. Past it, origins that have further queues become opaque. */
#define QUEUES_MAX 250000

static void empty_qp(struct mt_indexed_queues *queues, struct mt_indexed_qp *qp)
{
	mt_ring_empty(&queues->holds, &qp->sends);
	mt_ring_empty(&queues->holds, &qp->recvs);
}

struct mt_indexed_qp *mt_indexed_qp_find(struct mt_indexed_queues *queues, uint32_t origin,
					 uint32_t number, uint32_t generation)
{
	struct mt_indexed_qp *qp = mt_map_get(&queues->qps, origin, number);

	if (qp && generation <= qp->generation)
		return *mt_recent_qp(queues, origin, number) = qp;
	if (qp) {
		empty_qp(queues, qp);
	} else {
		qp = queues->qps.count < QUEUES_MAX ? malloc(sizeof(*qp)) : NULL;
		if (!qp || !mt_map_put(&queues->qps, origin, number, qp)) {
			free(qp);
			return NULL;
		}
	}
	*qp = (struct mt_indexed_qp){ .origin = origin,
				      .number = number,
				      .generation = generation,
				      .recv_cqn = MT_NO_NUMBER,
				      .user_index = MT_NO_NUMBER };
	return qp;
}

struct mt_indexed_srq *mt_indexed_srq_get(struct mt_indexed_queues *queues,
					  const struct mt_indexed_origin *origin, uint32_t number,
					  uint32_t generation)
{
	struct mt_indexed_srq *srq = mt_map_get(&queues->srqs, origin->traffic.origin, number);

	if (mt_likely(srq && generation <= srq->generation))
		return srq;
	if (srq)
		mt_srq_empty(&queues->holds, &srq->slots);
	if (queues->all_srqs.count == QUEUES_MAX ||
	    !mt_vec_reserve(&queues->all_srqs, queues->all_srqs.count + 1))
		return NULL;
	srq = calloc(1, sizeof(*srq));
	if (!srq)
		return NULL;
	srq->generation = generation;
	queues->all_srqs.items[queues->all_srqs.count++] = srq;
	return mt_map_put(&queues->srqs, origin->traffic.origin, number, srq) ? srq : NULL;
}

static void describe_qp(struct mt_indexed_queues *queues, struct mt_indexed_origin *origin,
			const struct mt_record *record)
{
	struct mt_indexed_qp *qp =
		mt_indexed_qp_get(queues, origin, record->number, record->generation);
	struct mt_qp_data attr;

	mt_record_get(record, &attr, sizeof(attr));
	if (qp && !qp->srq && attr.srqn != MT_NO_NUMBER)
		qp->srq = mt_indexed_srq_get(queues, origin, attr.srqn, 0);
	if (!qp || (!qp->srq && attr.srqn != MT_NO_NUMBER)) {
		origin->is_opaque = true;
		return;
	}
	if (attr.type != MT_QP_UNKNOWN)
		qp->type = (uint8_t)MT_MIN(attr.type, MT_QP_OTHER);
	if (attr.flags & MT_HAS_USER_INDEX && attr.recv_cqn != MT_NO_NUMBER)
		qp->user_index = attr.user_index;
	qp->recv_cqn = attr.recv_cqn;
	qp->is_described = true;
	qp->has_peer = attr.peer_qpn != MT_NO_NUMBER;
	qp->seen = 0;
	if (attr.site.event == MT_DESTROY ||
	    (attr.site.event == MT_MODIFY && attr.state == IBV_QPS_RESET))
		empty_qp(queues, qp);
	else if (mt_ring_pending(&qp->sends)) /* they may be of an earlier connection */
		mt_ring_forget(&queues->holds, &qp->sends, MT_RING_AFTER_JUMP);
}

static void describe_srq(struct mt_indexed_queues *queues, struct mt_indexed_origin *origin,
			 const struct mt_record *record)
{
	struct mt_indexed_srq *srq =
		mt_indexed_srq_get(queues, origin, record->number, record->generation);
	uint32_t event;

	mt_record_get(record, &event, sizeof(event));
	if (!srq)
		origin->is_opaque = true;
	else if (event == MT_DESTROY)
		mt_srq_empty(&queues->holds, &srq->slots);
}

static void note_clock(struct mt_indexed_origin *origin, const struct mt_record *record)
{
	struct mt_clock_data sample;

	mt_record_get(record, &sample, sizeof(sample));
	origin->samples[false].is_unbounded |=
		origin->samples[false].has_sample && sample.khz && sample.khz != origin->khz;
	origin->khz = sample.khz ? sample.khz : origin->khz;
	if (!(record->flags & MT_HAS_HOST_TIME) || origin->is_log)
		return;
	if (sample.ticks)
		mt_sample_bounds_add(&origin->samples[false], sample.ticks, record->host_ns,
				     origin->khz);
	if (sample.realtime_ns)
		mt_sample_bounds_add(&origin->samples[true], sample.realtime_ns, record->host_ns,
				     MT_NS_PER_MS);
}

void mt_indexed_queues_describe(struct mt_indexed_queues *queues, struct mt_indexed_origin *origin,
				const struct mt_record *record)
{
	uint64_t khz;

	if (record->kind == MT_QP) {
		describe_qp(queues, origin, record);
	} else if (record->kind == MT_SRQ) {
		describe_srq(queues, origin, record);
	} else if (record->kind == MT_CLOCK) {
		note_clock(origin, record);
	} else if (record->kind == MT_DEVICE) {
		mt_record_get(record, &khz, sizeof(khz));
		origin->khz = origin->khz ? origin->khz : khz;
	}
}

static void free_qp(void *value)
{
	struct mt_indexed_qp *qp = value;

	free(qp->sends.posts);
	free(qp->recvs.posts);
	free(qp);
}

void mt_indexed_queues_free(struct mt_indexed_queues *queues)
{
	for (size_t i = 0; i < queues->all_srqs.count; i++) {
		free(queues->all_srqs.items[i]->slots.items);
		free(queues->all_srqs.items[i]);
	}
	free(queues->all_srqs.items);
	mt_map_free(&queues->qps, free_qp);
	mt_map_free(&queues->srqs, NULL);
	mt_holds_free(&queues->holds);
}
