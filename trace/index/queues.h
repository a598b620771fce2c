/* The queues and clocks of each origin, as far as an index has to know them. */
#ifndef MT_TRACE_INDEX_QUEUES_H
#define MT_TRACE_INDEX_QUEUES_H

#include "trace/index/items.h"
#include "trace/index/rings.h"
#include "trace/index/stamps.h"
#include "trace/origin.h"

#define MT_RECENT_QPS 16384

/* One origin's queues and clock. */
struct mt_indexed_origin {
	const struct mt_origin *origin;
	/* Something happened that the index does not follow, so all its later entries are read. */
	bool is_opaque;
	bool is_log;
	uint64_t khz;
	struct mt_sample_bounds samples[2]; /* of the cycle counter, and of the real-time clock */

	/* Of the current block. */
	struct mt_traffic_item traffic;
	uint32_t last_record; /* its place there, from 1; or 0 */
	bool has_received;
	uint64_t lowest_receive_stamp[2]; /* by counter; UINT64_MAX if none, and 0 if unknown */
};

struct mt_indexed_srq {
	struct mt_srq_slots slots;
	uint32_t generation;
};

struct mt_indexed_qp {
	struct mt_work_ring sends, recvs;
	struct mt_indexed_srq *srq;
	uint32_t origin, number, generation;
	uint32_t recv_cqn, user_index; /* MT_NO_NUMBER if no record gives it */
	uint8_t type;
	uint8_t seen; /* what it has done since its last record or error: see judge.c */
	bool is_described, has_peer;
};

/* All zero is empty. */
struct mt_indexed_queues {
	struct mt_holds holds;
	struct mt_map qps, srqs;
	struct mt_indexed_qp
		*recent_qps[MT_RECENT_QPS]; /* by number; spares most entries the map */
	MT_VEC(struct mt_indexed_srq *)
	all_srqs; /* a QP keeps its SRQ when the number is used again */
};

static inline struct mt_indexed_qp **mt_recent_qp(struct mt_indexed_queues *queues, uint32_t origin,
						  uint32_t number)
{
	/* Every device numbers its QPs from about the same start. */
	return &queues->recent_qps[(number + origin * 2053) % MT_RECENT_QPS];
}

/* These give the latest queue of that number, as mt_queue_get() does; or NULL past the limit. */
struct mt_indexed_qp *mt_indexed_qp_find(struct mt_indexed_queues *queues, uint32_t origin,
					 uint32_t number, uint32_t generation);
struct mt_indexed_srq *mt_indexed_srq_get(struct mt_indexed_queues *queues,
					  const struct mt_indexed_origin *origin, uint32_t number,
					  uint32_t generation);

static inline struct mt_indexed_qp *mt_indexed_qp_get(struct mt_indexed_queues *queues,
						      const struct mt_indexed_origin *origin,
						      uint32_t number, uint32_t generation)
{
	struct mt_indexed_qp *qp = *mt_recent_qp(queues, origin->traffic.origin, number);

	if (mt_likely(qp && qp->number == number && qp->origin == origin->traffic.origin &&
		      generation <= qp->generation))
		return qp;
	return mt_indexed_qp_find(queues, origin->traffic.origin, number, generation);
}

/* For the record of any object. */
void mt_indexed_queues_describe(struct mt_indexed_queues *queues, struct mt_indexed_origin *origin,
				const struct mt_record *record);
void mt_indexed_queues_free(struct mt_indexed_queues *queues);

#endif
