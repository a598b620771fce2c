#include "trace/index/judge.h"

/* A timestamp from here on may be taken for a date. */
#define DATE_LIKE_STAMP (UINT64_C(1) << 62)
/* The vendor's syndrome and the syndrome, as mt_cqe_is_page_fault() has them. */
#define PAGE_FAULT_SYNDROMES 0x9322

#define CACHED_QPS 1024
#define USUAL_FLAGS (MT_HAS_HOST_TIME | MT_ERROR_DUMP | MT_REALTIME_STAMP)

/* The first of each makes a connection, or gives it its first time. */
enum activity {
	SEND_POSTED = 1 << 0,
	SEND_COMPLETED = 1 << 1,
	RECEIVE_POSTED = 1 << 2,
	RECEIVE_COMPLETED = 1 << 3,
};

static uint32_t give_up(struct mt_indexed_origin *origin)
{
	origin->is_opaque = true;
	origin->lowest_receive_stamp[false] = 0;
	return MT_BLOCK_IRREGULAR | MT_BLOCK_HAS_UNNAMED_PEER;
}

static bool sends_datagrams(const struct mt_indexed_qp *qp)
{
	return qp->type == MT_QP_UD || qp->type == MT_QP_UNDERLAY || qp->type == MT_QP_DC;
}

/* Each datagram may have a peer of its own, and a QP that has no record has its type guessed. */
static inline bool is_routine(const struct mt_indexed_origin *origin, struct mt_indexed_qp *qp,
			      enum activity activity)
{
	if (mt_likely(qp->seen & activity))
		return true;
	if (origin->is_log || (qp->is_described && (qp->type == MT_QP_RC || qp->type == MT_QP_UC ||
						    qp->type == MT_QP_XRC)))
		qp->seen |= activity;
	return false;
}

static uint32_t flags_of_message(const struct mt_indexed_qp *qp)
{
	return qp->has_peer || (qp->is_described && sends_datagrams(qp)) ?
		       0 :
		       MT_BLOCK_HAS_UNNAMED_PEER;
}

static inline uint32_t judge_post(struct mt_indexed_queues *queues,
				  struct mt_indexed_origin *origin,
				  const struct mt_ring_entry *entry, bool is_receive)
{
	struct mt_indexed_qp *qp =
		mt_indexed_qp_get(queues, origin, entry->key.number, entry->key.generation);
	struct mt_work_ring *ring;
	uint32_t flags = 0;

	if (mt_unlikely(!qp || entry->key.number == MT_NO_NUMBER ||
			!(is_receive || mt_ring_wqe_blocks(&entry->fields))))
		return give_up(origin);
	ring = is_receive ? &qp->recvs : &qp->sends;
	/* In text, a jump may also be an aborted batch or a new QP. */
	if (mt_unlikely(entry->fields.index != ring->next_index) && ring->has_posted &&
	    origin->origin->method != MT_BY_RINGS)
		return give_up(origin);
	if (mt_unlikely(entry->fields.qp_type != qp->type &&
			entry->fields.qp_type != MT_QP_UNKNOWN)) {
		const uint8_t type = MT_MIN(entry->fields.qp_type, MT_QP_OTHER);

		qp->seen = type == qp->type ? qp->seen : 0;
		qp->type = type;
	}
	if (!is_receive && mt_op_traits((enum mt_op)entry->fields.opcode) & MT_OP_TAKES_RECV)
		flags = flags_of_message(qp);
	origin->traffic.requests++;
	if (!mt_ring_post(&queues->holds, ring, entry->fields.index,
			  is_receive ? 1 : mt_ring_wqe_blocks(&entry->fields), is_receive))
		flags |= MT_BLOCK_IRREGULAR;
	if (!is_routine(origin, qp, is_receive ? RECEIVE_POSTED : SEND_POSTED))
		flags |= MT_BLOCK_IRREGULAR;
	return flags;
}

static uint32_t judge_srq_post(struct mt_indexed_queues *queues, struct mt_indexed_origin *origin,
			       const struct mt_ring_entry *entry)
{
	struct mt_indexed_srq *srq =
		mt_indexed_srq_get(queues, origin, entry->key.number, entry->key.generation);

	if (!srq || entry->fields.qp_type != MT_QP_UNKNOWN)
		return give_up(origin);
	origin->traffic.requests++;
	return mt_srq_post(&queues->holds, &srq->slots, entry->fields.index) ? 0 :
									       MT_BLOCK_IRREGULAR;
}

/* Without a sample, a NIC's clock is tied to the host's by every completion. */
static inline bool converts_alone(struct mt_indexed_origin *origin,
				  const struct mt_ring_entry *entry)
{
	const bool is_realtime = entry->fields.flags & MT_REALTIME_STAMP;
	bool *has_sample = &origin->samples[is_realtime].has_sample;

	if (!entry->timestamp)
		return true;
	if (mt_unlikely(entry->timestamp >= DATE_LIKE_STAMP) && !is_realtime)
		return false;
	if (mt_likely(!origin->is_log)) {
		origin->traffic.timestamps++;
		return *has_sample && (is_realtime || origin->khz);
	}
	/* A log's first timestamp stands for one. */
	if (*has_sample)
		return true;
	*has_sample = true;
	return false;
}

/* Whether the receive is surely from the QP that the CQE names, or from its SRQ. */
static bool names_receiver(const struct mt_indexed_origin *origin, const struct mt_indexed_qp *qp,
			   const struct mt_ring_entry *entry)
{
	return origin->is_log ||
	       (qp->is_described && qp->type != MT_QP_XRC && qp->type != MT_QP_RAW &&
		qp->recv_cqn == entry->key.number &&
		(qp->user_index == MT_NO_NUMBER || qp->user_index == entry->fields.user_index));
}

static inline uint32_t judge_completion(struct mt_indexed_queues *queues,
					struct mt_indexed_origin *origin,
					const struct mt_ring_entry *entry, bool is_receive)
{
	struct mt_indexed_qp *qp = mt_indexed_qp_get(queues, origin, entry->fields.qpn, 0);
	bool is_regular;

	if (mt_unlikely(!qp || !entry->fields.qpn ||
			(is_receive && !names_receiver(origin, qp, entry))))
		return give_up(origin);
	if (mt_unlikely(entry->fields.qp_type != MT_QP_UNKNOWN && qp->type == MT_QP_UNKNOWN))
		return give_up(origin);
	origin->has_received |= is_receive;
	if (!is_receive) {
		is_regular =
			mt_ring_complete(&queues->holds, &qp->sends, entry->fields.index, false);
	} else if (qp->srq) {
		is_regular =
			mt_srq_complete(&queues->holds, &qp->srq->slots, entry->fields.index) &&
			!mt_ring_pending(&qp->recvs);
	} else {
		is_regular =
			mt_ring_complete(&queues->holds, &qp->recvs, entry->fields.index, true);
		origin->traffic.requests += !qp->recvs.has_posted;
	}
	is_regular = is_regular &&
		     is_routine(origin, qp, is_receive ? RECEIVE_COMPLETED : SEND_COMPLETED);
	if (mt_unlikely(entry->fields.opcode >> 4 >= MT_CQE_REQ_ERR)) {
		qp->seen = 0;
		return MT_BLOCK_IRREGULAR;
	}
	if (mt_unlikely(!converts_alone(origin, entry))) {
		is_regular = false;
		if (is_receive)
			origin->lowest_receive_stamp[false] = 0;
	} else if (is_receive && entry->timestamp) {
		uint64_t *lowest = &origin->lowest_receive_stamp[(entry->fields.flags &
								  MT_REALTIME_STAMP) != 0];

		*lowest = MT_MIN(*lowest, entry->timestamp);
	}
	return (is_regular ? 0 : MT_BLOCK_IRREGULAR) | (is_receive ? flags_of_message(qp) : 0);
}

static inline uint32_t judge_cqe(struct mt_indexed_queues *queues, struct mt_indexed_origin *origin,
				 const struct mt_ring_entry *entry)
{
	const enum mt_cqe_opcode opcode = (enum mt_cqe_opcode)(entry->fields.opcode >> 4);

	if (mt_unlikely((entry->fields.opcode >> 2 & 3) == MT_CQE_FORMAT_COMPRESSED))
		return give_up(origin);
	if (opcode == MT_CQE_REQ || opcode == MT_CQE_REQ_ERR)
		return judge_completion(queues, origin, entry, false);
	if (opcode > MT_CQE_RESP_SEND_INV && opcode != MT_CQE_RESP_ERR)
		return MT_BLOCK_IRREGULAR;
	if (opcode == MT_CQE_RESP_ERR && (uint16_t)entry->timestamp == PAGE_FAULT_SYNDROMES)
		return give_up(origin);
	return judge_completion(queues, origin, entry, true);
}

static __attribute__((noinline)) uint32_t judge_entry(struct mt_indexed_queues *queues,
						      struct mt_indexed_origin *origin,
						      const struct mt_ring_entry *entry)
{
	uint32_t flags = 0;

	if (mt_unlikely((entry->fields.flags & (MT_HAS_HOST_TIME | MT_ERROR_DUMP)) !=
			MT_HAS_HOST_TIME)) {
		if (entry->fields.flags & MT_ERROR_DUMP || !origin->is_log)
			origin->is_opaque = true;
		flags |= entry->fields.flags & MT_HAS_HOST_TIME ? 0 : MT_BLOCK_HAS_GUESSES;
	}
	if (mt_unlikely(entry->fields.opcode >> 4 >= MT_CQE_SIG_ERR) && entry->key.kind == MT_CQE)
		flags |= MT_BLOCK_HAS_FAILURE;
	if (mt_likely(!origin->is_opaque)) {
		if (entry->key.kind == MT_CQE)
			flags |= judge_cqe(queues, origin, entry);
		else if (entry->key.kind == MT_SEND_WQE)
			flags |= judge_post(queues, origin, entry, false);
		else if (entry->key.kind == MT_RECV_WQE)
			flags |= judge_post(queues, origin, entry, true);
		else
			flags |= judge_srq_post(queues, origin, entry);
	}
	if (mt_likely(!origin->is_opaque))
		return flags;
	mt_holds_add_room(&queues->holds, entry->key.kind != MT_CQE);
	return flags | give_up(origin);
}

/* With thousands of QPs none is in the cache, so the misses of several entries are overlapped. */
static void prefetch_qps(struct mt_indexed_qp *const *qps, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (qps[i])
			mt_prefetch(qps[i], sizeof(*qps[i]));
	for (size_t i = 0; i < count; i++)
		if (qps[i] && qps[i]->sends.posts)
			mt_prefetch_line(mt_ring_at(&qps[i]->sends, 0));
}

/* What the usual entries of a run have to be like, and what they add up to. */
struct usual_run {
	uint32_t origin; /* MT_NO_NUMBER if none can be usual */
	uint32_t flags; /* those of USUAL_FLAGS */
	uint64_t stamps_below;
	uint32_t posts, completions;
	uint32_t unnamed_op_traits; /* of the sends on QPs that have no peer */
	bool is_irregular;
};

static void expect_usual(struct usual_run *run, const struct mt_indexed_origin *origin)
{
	const bool converts = origin->samples[false].has_sample && (origin->khz || origin->is_log);

	run->origin = origin->is_opaque ? MT_NO_NUMBER : origin->traffic.origin;
	run->flags = origin->is_log ? 0 : MT_HAS_HOST_TIME;
	run->stamps_below = converts ? DATE_LIKE_STAMP - 1 : 0;
}

/* A short way to what judge_entry() does with most sends and their CQEs. False if it is not one. */
static inline bool take_usual(struct mt_holds *holds, struct usual_run *run,
			      const struct mt_ring_entry *entry, struct mt_indexed_qp *qp)
{
	const union mt_ring_fields *fields = &entry->fields;

	if (mt_unlikely(!qp || qp->number != fields->qpn || qp->origin != run->origin ||
			(fields->flags & USUAL_FLAGS) != run->flags ||
			(fields->qp_type != MT_QP_UNKNOWN && fields->qp_type != qp->type) ||
			(~qp->seen & (SEND_POSTED | SEND_COMPLETED))))
		return false;
	if (entry->key.kind == MT_SEND_WQE) {
		const uint16_t blocks = mt_ring_wqe_blocks(fields);

		if (mt_unlikely(entry->key.generation > qp->generation || !blocks ||
				!mt_ring_post_usual(holds, &qp->sends, fields->index, blocks)))
			return false;
		if (!qp->has_peer)
			run->unnamed_op_traits |= mt_op_traits((enum mt_op)fields->opcode);
		run->posts++;
		return true;
	}
	/* Of a CQE's last byte, only the bits for the owner and a solicited event may be set. */
	if (entry->key.kind != MT_CQE || fields->opcode > 3 ||
	    entry->timestamp - 1 >= run->stamps_below)
		return false;
	run->is_irregular |= !mt_ring_complete(holds, &qp->sends, fields->index, false);
	run->completions++;
	return true;
}

uint32_t mt_judge_entries(struct mt_indexed_queues *queues, struct mt_indexed_origin *origin,
			  const struct mt_ring_entry *entries, size_t count)
{
	struct mt_indexed_qp *qps[MT_JUDGED_AT_ONCE];
	uint32_t flags = origin->is_log ? MT_BLOCK_HAS_GUESSES : 0;
	struct usual_run run = { 0 };

	for (size_t i = 0; i < count; i++)
		qps[i] = *mt_recent_qp(queues, origin->traffic.origin, entries[i].fields.qpn);
	if (queues->qps.count > CACHED_QPS)
		prefetch_qps(qps, count);
	expect_usual(&run, origin);
	for (size_t i = 0; i < count; i++) {
		if (take_usual(&queues->holds, &run, &entries[i], qps[i]))
			continue;
		flags |= judge_entry(queues, origin, &entries[i]);
		run.origin = origin->is_opaque ? MT_NO_NUMBER : run.origin;
	}
	origin->traffic.entries += (uint32_t)count;
	origin->traffic.requests += run.posts;
	origin->traffic.timestamps += origin->is_log ? 0 : run.completions;
	return flags | (run.is_irregular ? MT_BLOCK_IRREGULAR : 0) |
	       (run.unnamed_op_traits & MT_OP_TAKES_RECV ? MT_BLOCK_HAS_UNNAMED_PEER : 0);
}

uint64_t mt_received_from_ns(const struct mt_indexed_origin *origin, uint64_t earliest_ns)
{
	const uint64_t cycles = origin->lowest_receive_stamp[false];
	const uint64_t date = origin->lowest_receive_stamp[true];
	uint64_t ns = cycles ? UINT64_MAX : 0;

	if (cycles && cycles != UINT64_MAX)
		ns = mt_sample_bounds_earliest_ns(&origin->samples[false], cycles);
	if (date != UINT64_MAX) {
		/* Its low half may be too large for nanoseconds, and then bounds no other's. */
		const uint64_t reading =
			(date >> 32) * MT_NS_PER_S + MT_MIN((uint32_t)date, MT_NS_PER_S);
		const uint64_t by_date_ns =
			mt_sample_bounds_earliest_ns(&origin->samples[true], reading);

		ns = MT_MIN(ns, by_date_ns);
	}
	return origin->has_received ? MT_MIN(ns, earliest_ns) : ns;
}

static uint32_t judge_verbs(struct mt_indexed_queues *queues, struct mt_indexed_origin *origin,
			    const struct mt_record *record)
{
	uint32_t status = 0;

	if (record->kind == MT_VERBS_WC)
		mt_record_get(record, &status, sizeof(status));
	else
		mt_holds_add_room(&queues->holds, 1);
	return give_up(origin) | (status ? MT_BLOCK_HAS_FAILURE : 0) |
	       (record->flags & MT_HAS_HOST_TIME ? 0 : MT_BLOCK_HAS_GUESSES);
}

uint32_t mt_judge_other(struct mt_indexed_queues *queues, struct mt_indexed_origin *origin,
			const struct mt_record *record)
{
	if (mt_kind_is_verbs_call(record->kind))
		return judge_verbs(queues, origin, record);
	if (mt_kind_is_wire(record->kind))
		return MT_BLOCK_IRREGULAR | MT_BLOCK_HAS_PACKETS;
	if (record->kind == MT_ERROR_LINE || record->kind == MT_ASYNC_EVENT)
		return MT_BLOCK_IRREGULAR | MT_BLOCK_HAS_FAILURE;
	mt_indexed_queues_describe(queues, origin, record);
	return mt_kind_is_copied(record->kind) && record->flags & MT_HAS_HOST_TIME ?
		       0 :
		       MT_BLOCK_IRREGULAR;
}
