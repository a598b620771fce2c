/* The recorded memory that requests use. */
#ifndef MT_REPLAY_PLAN_ACCESS_H
#define MT_REPLAY_PLAN_ACCESS_H

#include "replay/plan/scan.h"

/* The recorded memory of a send: its scatter entries that are not empty. Gives their number. */
uint32_t mt_local_accesses(const struct mt_request *request, const struct mt_replay_op *replayed_op,
			   struct mt_access accesses[MT_SGE_MAX]);
struct mt_access mt_remote_access(const struct mt_request *request,
				  const struct mt_replay_op *replayed_op);

/* For the first reading. Both return false when out of memory. */
bool mt_note_send_memory(struct mt_scan *scan, struct mt_queue_usage *usage,
			 const struct mt_request *request, const struct mt_replay_op *replayed_op);
bool mt_note_receive_memory(struct mt_scan *scan, const struct mt_request *request);
/* At how many addresses a QP or its SRQ received; at least 1. */
uint32_t mt_receive_buffers(const struct mt_scan *scan, const struct mt_queue *queue);

#endif
