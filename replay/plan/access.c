#include "replay/plan/access.h"

#include <infiniband/verbs.h>

#define RECEIVE_ADDRESSES_MAX (1U << 18)

uint32_t mt_local_accesses(const struct mt_request *request, const struct mt_replay_op *replayed_op,
			   struct mt_access accesses[MT_SGE_MAX])
{
	struct mt_sge sges[MT_SGE_MAX];
	const uint32_t recorded = request->posting ? mt_request_sges(request, sges) : 0;
	uint64_t bytes = 0;
	uint32_t count = 0;

	for (uint32_t i = 0; i < recorded; i++)
		bytes += sges[i].length;
	/* An inline header becomes a scatter entry of its own. */
	if (mt_work_has_inline_header(&request->work) && bytes < replayed_op->bytes &&
	    recorded < MT_SGE_MAX) {
		accesses[count++] =
			(struct mt_access){ .bytes = (uint32_t)(replayed_op->bytes - bytes) };
		bytes = replayed_op->bytes;
	}
	for (uint32_t i = 0; i < recorded; i++) {
		if (sges[i].length)
			accesses[count++] =
				(struct mt_access){ request->queue->origin, sges[i].addr,
						    sges[i].length, sges[i].lkey, false };
	}
	if (count && bytes == replayed_op->bytes)
		return count;
	accesses[0] = (struct mt_access){ .bytes = replayed_op->bytes };
	return 1;
}

struct mt_access mt_remote_access(const struct mt_request *request,
				  const struct mt_replay_op *replayed_op)
{
	const struct mt_work *work = &request->work;
	const uint64_t alignment =
		mt_op_traits(replayed_op->op) & MT_OP_IS_ATOMIC ? sizeof(uint64_t) : 1;

	if (!(work->traits & MT_WQE_HAS_REMOTE) || !replayed_op->bytes)
		return (struct mt_access){ .bytes = replayed_op->bytes };
	return (struct mt_access){ request->queue->origin,
				   work->remote_addr / alignment * alignment, replayed_op->bytes,
				   work->rkey, true };
}

/* enum mt_memory_trait. An indirect key is what the key behind it is, if that is known. */
static uint32_t traits_of(const struct mt_scan *scan, const struct mt_region *region)
{
	if (region && region->attr.indirect)
		region = region->attr.target_key ?
				 mt_join_region(scan->analysis->join, region->origin,
						region->attr.target_key) :
				 NULL;
	if (!region)
		return 0;
	return (region->attr.access & IBV_ACCESS_RELAXED_ORDERING ? MT_WAS_RELAXED :
								    MT_WAS_STRICT) |
	       (region->attr.gpu || region->attr.dmabuf ? MT_WAS_IN_GPU : MT_WAS_ON_HOST) |
	       (region->attr.data_direct ? MT_WAS_DATA_DIRECT : 0);
}

static bool note_use(struct mt_scan *scan, struct mt_address_span *span, struct mt_span_use use)
{
	/* Each target of a DC initiator needs the span, should two have the same key and addresses.
	 */
	const uint64_t user = (uintptr_t)use.usage + use.destination * UINT64_C(0x9e3779b97f4a7c15);
	struct mt_span_use *added;

	if (span == &scan->footprint.spare ||
	    (span->last_user == use.usage && span->last_destination == use.destination))
		return true;
	span->last_user = use.usage;
	span->last_destination = use.destination;
	if (mt_map_get(&scan->span_use_by_key, (uintptr_t)span, user))
		return true;
	added = mt_vec_push(&scan->span_uses);
	if (added)
		*added = use;
	return added && mt_map_put(&scan->span_use_by_key, (uintptr_t)span, user, span);
}

static bool note_access(struct mt_scan *scan, const struct mt_queue_usage *usage,
			const struct mt_access *access, const struct mt_request *request)
{
	const struct mt_queue *owner =
		access->remote ? mt_recorded_peer(request->connection) : request->queue;
	const uint64_t destination = access->remote ? mt_scan_destination(scan, request) : 0;
	const size_t known = scan->footprint.spans.count;
	const struct mt_region *region;
	struct mt_address_span *span;

	if (!access->origin) {
		mt_footprint_note_spare(&scan->footprint, access->bytes);
		return true;
	}
	span = mt_footprint_note(&scan->footprint, access);
	if (!span ||
	    !note_use(scan, span, (struct mt_span_use){ span, usage, destination, access->remote }))
		return false;
	if (scan->footprint.spans.count == known)
		return true;
	region = owner ? mt_join_region(scan->analysis->join, owner->origin, access->key) : NULL;
	if (region && access->addr - region->attr.addr < region->attr.length)
		span->registered = region->attr.addr;
	span->traits = traits_of(scan, region);
	scan->footprint.traits |= span->traits;
	return true;
}

bool mt_note_send_memory(struct mt_scan *scan, struct mt_queue_usage *usage,
			 const struct mt_request *request, const struct mt_replay_op *replayed_op)
{
	struct mt_access accesses[MT_SGE_MAX];
	const uint32_t count = mt_local_accesses(request, replayed_op, accesses);
	const uint32_t sges_max =
		scan->options->limits ? scan->options->limits->sges : MT_REPLAY_SGE_MAX;

	usage->sges = MT_MAX(usage->sges, MT_MIN(count, sges_max));
	if (count > sges_max || scan->options->verify)
		mt_footprint_note_spare(&scan->footprint, replayed_op->bytes);
	for (uint32_t i = 0; i < count; i++) {
		if (!note_access(scan, usage, &accesses[i], request))
			return false;
	}
	if (!(mt_op_traits(replayed_op->op) & MT_OP_HAS_REMOTE))
		return true;
	accesses[0] = mt_remote_access(request, replayed_op);
	return note_access(scan, usage, &accesses[0], request);
}

static uint32_t receiver_of(const struct mt_queue *queue)
{
	return (queue->srq ? queue->srq : queue)->index;
}

bool mt_note_receive_memory(struct mt_scan *scan, const struct mt_request *request)
{
	const uint32_t receiver = receiver_of(request->queue);
	struct mt_footprint *footprint = &scan->footprint;
	struct mt_sge sges[MT_SGE_MAX];

	if (!mt_request_sges(request, sges) || !sges[0].length ||
	    mt_receive_buffers(scan, request->queue) == MT_DEPTH_MAX ||
	    scan->receive_addresses.count == RECEIVE_ADDRESSES_MAX ||
	    mt_map_get(&scan->receive_addresses, receiver, sges[0].addr))
		return true;
	if (!mt_vec_reserve(&scan->receive_buffers, (size_t)receiver + 1))
		return false;
	scan->receive_buffers.count = MT_MAX(scan->receive_buffers.count, (size_t)receiver + 1);
	scan->receive_buffers.items[receiver]++;
	footprint->receives.traits |= traits_of(
		scan, mt_join_region(scan->analysis->join, request->queue->origin, sges[0].lkey));
	footprint->traits |= footprint->receives.traits;
	return mt_map_put(&scan->receive_addresses, receiver, sges[0].addr, scan);
}

uint32_t mt_receive_buffers(const struct mt_scan *scan, const struct mt_queue *queue)
{
	const uint32_t receiver = receiver_of(queue);

	return receiver < scan->receive_buffers.count ?
		       MT_MAX(scan->receive_buffers.items[receiver], 1) :
		       1;
}
