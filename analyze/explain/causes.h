/* The likely causes of a symptom, in the order that the evidence suggests, with a check for each.
 */
#ifndef MT_ANALYZE_EXPLAIN_CAUSES_H
#define MT_ANALYZE_EXPLAIN_CAUSES_H

#include "base/text.h"

#define MT_LIKELY_CAUSES_MAX 5

/* A completion's symptom is its ibv_wc_status, and an event's this plus its ibv_event_type. */
#define MT_SYMPTOM_EVENT 32

enum mt_call_symptom {
	MT_SYMPTOM_MODIFY_QP = 64,
	MT_SYMPTOM_REG_MR,
	MT_SYMPTOM_CREATE_QUEUE, /* a QP, a CQ or an SRQ */
	MT_SYMPTOM_CREATE_AH,
	MT_SYMPTOM_POST,
	MT_SYMPTOM_OTHER_CALL,
};

/* What the input shows. A sign that is absent is unknown, and not known to be false. */
enum mt_sign {
	/* The request */
	MT_SIGN_NO_RECEIVE = 1 << 0, /* a READ, a WRITE or an atomic, which takes none */
	MT_SIGN_NO_RKEY = 1 << 1, /* a SEND or a receive */
	MT_SIGN_NO_RESPONSE_DATA = 1 << 2, /* neither a READ nor an atomic */
	MT_SIGN_NOT_ATOMIC = 1 << 3,
	MT_SIGN_ONE_PACKET = 1 << 4, /* at any MTU */
	MT_SIGN_REQUESTER = 1 << 5,
	MT_SIGN_RESPONDER = 1 << 6,
	MT_SIGN_LIBRARY = 1 << 7, /* NCCL, UCX or the like built it, and not the user's own code */
	MT_SIGN_DMA_SYNDROME = 1 << 8, /* its syndromes came with IOMMU faults in other reports */
	/* The path */
	MT_SIGN_ROCE = 1 << 9,
	MT_SIGN_INFINIBAND = 1 << 10,
	MT_SIGN_LINK_LOCAL = 1 << 11,
	MT_SIGN_OTHER_SUBNET = 1 << 12,
	MT_SIGN_OTHER_FAMILY = 1 << 13, /* one GID is IPv4 and the other is not */
	MT_SIGN_NO_PEER_MTU = 1 << 14, /* both ends' are known to agree, or it has no connection */
	MT_SIGN_WORKED_BEFORE = 1 << 15, /* requests on the connection have succeeded */
	MT_SIGN_BOTH_ENDS_SILENT = 1 << 16, /* each ran out of retries on the other */
	/* The rest of the input */
	MT_SIGN_IOMMU_FAULT = 1 << 17,
	MT_SIGN_LINK_DOWN = 1 << 18,
	MT_SIGN_PEER_FAILED = 1 << 19, /* a process died, or a QP had a fatal event */
	MT_SIGN_MODIFY_FAILED = 1 << 20,
	MT_SIGN_DEVICE_FAILED = 1 << 21,
	/* A call */
	MT_SIGN_NO_MEMORY = 1 << 22, /* ENOMEM and the like, or a firmware limit */
	MT_SIGN_UNREACHABLE = 1 << 23, /* ETIMEDOUT and the like */
	MT_SIGN_BAD_ARGUMENT = 1 << 24,
	MT_SIGN_BAD_ADDRESS = 1 << 25,
	MT_SIGN_NO_PATH =
		1 << 26, /* the transition was not the one to RTR, which has the address */
	MT_SIGN_NO_MEMLOCK = 1 << 27, /* there is no such limit, or the firmware refused */
	MT_SIGN_LOW_MEMLOCK = 1 << 28,
	MT_SIGN_CQ_ACCESS = 1 << 29, /* the CQ's syndrome says that it was no overrun */
	MT_SIGN_CQ_OVERRUN = 1 << 30,
};

struct mt_cause_evidence {
	uint32_t symptom;
	uint32_t signs; /* enum mt_sign */
	const char *reporter; /* the checks use its settings; may be empty */
};

/* Adds as many as limit causes, and a check for each in the same order. Returns how many. */
uint32_t mt_tell_causes(const struct mt_cause_evidence *evidence, uint32_t limit,
			struct mt_text_list *causes, struct mt_text_list *steps);

#endif
