/* How much the join keeps. A job must not meet a limit because it has many ranks. */
#include "decode/join/internal.h"

/* What each process after the first adds. */
#define QUEUES_PER_PROCESS 256
#define LIVE_QUEUES_PER_PROCESS 512
#define REGIONS_PER_PROCESS 1024
#define FREED_REGIONS_PER_PROCESS 64
/*
 * A send that is given up counts as lost, so sends have far more room than receives, which their
 * completions still show. A rank of UCX keeps thousands of receives posted.
 */
#define PENDING_BYTES_PER_PROCESS (4 << 20)
#define RECEIVES_BYTES_PER_PROCESS (192 << 10)
/* A receive queue this short keeps its requests for as long as sends do. */
#define SHORT_QUEUE_RECEIVES 64

void mt_limits_update(struct mt_join *join)
{
	const struct mt_join_options *given = &join->options;
	const size_t further = join->processes.count - 1;
	struct mt_join_limits *limits = &join->limits;

	*limits = (struct mt_join_limits){
		.queues = MT_QUEUES_MAX + further * QUEUES_PER_PROCESS,
		.live_queues = MT_LIVE_QUEUES_MAX + further * LIVE_QUEUES_PER_PROCESS,
		.regions = MT_REGIONS_MAX + further * REGIONS_PER_PROCESS,
		.freed_regions = MT_FREED_REGIONS_MAX + further * FREED_REGIONS_PER_PROCESS,
		.pending_bytes = MT_PENDING_BYTES_MAX + further * PENDING_BYTES_PER_PROCESS,
		.receives_bytes = MT_PENDING_BYTES_MAX + further * RECEIVES_BYTES_PER_PROCESS,
	};
	if (given->max_queues)
		limits->queues = given->max_queues;
	if (given->max_regions)
		limits->regions = given->max_regions;
	if (given->max_pending_bytes)
		limits->pending_bytes = limits->receives_bytes = given->max_pending_bytes;
}

bool mt_limits_evict(struct mt_join *join, struct mt_pending_list *list,
		     const struct mt_entry *entry)
{
	const bool is_long_receive_queue =
		entry->work.op == MT_OP_RECV && entry->queue->recvs_pending >= SHORT_QUEUE_RECEIVES;
	const size_t limit_bytes =
		is_long_receive_queue ? join->limits.receives_bytes : join->limits.pending_bytes;

	if (!list->first || join->pending_bytes <= limit_bytes)
		return false;
	join->notes.evicted_requests++;
	join->notes.pending_limit_bytes = limit_bytes;
	list->evicted = true;
	return true;
}
