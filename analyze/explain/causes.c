#include "analyze/explain/causes.h"

#include <infiniband/verbs.h>

#include "analyze/explain/checks.h"

#define S(name) MT_SIGN_##name
#define WC(name) IBV_WC_##name
#define EVENT(name) (MT_SYMPTOM_EVENT + IBV_EVENT_##name)
#define CALL(name) MT_SYMPTOM_##name
#define ROW(of, name) .symptom = (of), .cause = MT_LIKELY_##name

#define SAME_MTU (S(ONE_PACKET) | S(NO_PEER_MTU))
#define ERRNO_SIGNS (S(NO_MEMORY) | S(UNREACHABLE) | S(BAD_ARGUMENT) | S(BAD_ADDRESS))
/* For a call whose errno is known and is none of these. */
#define UNLESS_ERRNO(signs) (ERRNO_SIGNS & ~(signs))

/* A symptom's causes stand in the order that they have when nothing speaks for one. */
/* clang-format off */
static const struct row {
	uint32_t symptom;
	enum mt_likely_cause cause;
	uint32_t unless; /* any of these signs rules it out */
	uint32_t favoured; /* any of these puts it first */
	uint32_t only; /* it is offered only with one of these, and then first */
	uint32_t unlikely; /* any of these puts it last */
} rows[] = {
	{ ROW(WC(LOC_LEN_ERR), SHORT_RECEIVE), .unless = S(REQUESTER), .unlikely = S(NO_RECEIVE) },
	{ ROW(WC(LOC_LEN_ERR), MTU), .unless = SAME_MTU, .favoured = S(MODIFY_FAILED) | S(LIBRARY) },
	{ ROW(WC(LOC_LEN_ERR), TOO_LONG), .unless = S(RESPONDER) },
	{ ROW(WC(LOC_QP_OP_ERR), WQE_LIMITS) },
	{ ROW(WC(LOC_QP_OP_ERR), BAD_WQE) },
	{ ROW(WC(LOC_PROT_ERR), STALE_LKEY) },
	{ ROW(WC(LOC_PROT_ERR), LOCAL_RANGE), .unlikely = S(LIBRARY) },
	{ ROW(WC(LOC_PROT_ERR), IOMMU), .favoured = S(IOMMU_FAULT) | S(DMA_SYNDROME) },
	{ ROW(WC(WR_FLUSH_ERR), EARLIER_ERROR) },
	{ ROW(WC(WR_FLUSH_ERR), DISCONNECT), .favoured = S(PEER_FAILED) },
	{ ROW(WC(WR_FLUSH_ERR), LINK), .only = S(LINK_DOWN) },
	{ ROW(WC(WR_FLUSH_ERR), DEVICE), .only = S(DEVICE_FAILED) },
	{ ROW(WC(WR_FLUSH_ERR), IOMMU), .only = S(IOMMU_FAULT) },
	{ ROW(WC(MW_BIND_ERR), KEY_CHANGE) },
	{ ROW(WC(BAD_RESP_ERR), MTU), .unless = SAME_MTU },
	{ ROW(WC(BAD_RESP_ERR), OLD_PACKETS) },
	{ ROW(WC(LOC_ACCESS_ERR), OUR_RKEY) },
	{ ROW(WC(LOC_ACCESS_ERR), REMOTE_RANGE) },
	{ ROW(WC(LOC_ACCESS_ERR), IOMMU), .favoured = S(IOMMU_FAULT) },
	{ ROW(WC(REM_INV_REQ_ERR), MTU), .unless = SAME_MTU, .favoured = S(MODIFY_FAILED) },
	{ ROW(WC(REM_INV_REQ_ERR), QP_ACCESS), .unless = S(NO_RKEY) },
	{ ROW(WC(REM_INV_REQ_ERR), SHORT_RECEIVE), .unless = S(NO_RECEIVE) },
	{ ROW(WC(REM_INV_REQ_ERR), READ_DEPTH), .unless = S(NO_RESPONSE_DATA) },
	{ ROW(WC(REM_INV_REQ_ERR), ALIGNMENT), .unless = S(NOT_ATOMIC) },
	{ ROW(WC(REM_ACCESS_ERR), STALE_RKEY) },
	{ ROW(WC(REM_ACCESS_ERR), REMOTE_RANGE), .unless = S(NO_RKEY) },
	{ ROW(WC(REM_ACCESS_ERR), PEER_IOMMU), .favoured = S(IOMMU_FAULT) },
	{ ROW(WC(REM_OP_ERR), PEER_RECEIVE), .unless = S(NO_RECEIVE), .unlikely = S(LIBRARY) },
	{ ROW(WC(REM_OP_ERR), PEER_IOMMU), .favoured = S(IOMMU_FAULT) },
	{ ROW(WC(REM_OP_ERR), PEER_UNMAPPED), .favoured = S(PEER_FAILED) },
	{ ROW(WC(RETRY_EXC_ERR), LINK), .only = S(LINK_DOWN) },
	{ ROW(WC(RETRY_EXC_ERR), DEVICE), .only = S(DEVICE_FAILED) },
	{ ROW(WC(RETRY_EXC_ERR), PEER_DIED), .unless = S(BOTH_ENDS_SILENT), .favoured = S(PEER_FAILED) },
	{ ROW(WC(RETRY_EXC_ERR), LINK_LOCAL), .unless = S(WORKED_BEFORE), .only = S(LINK_LOCAL) },
	{ ROW(WC(RETRY_EXC_ERR), RAIL), .unless = S(WORKED_BEFORE), .only = S(OTHER_SUBNET) },
	{ ROW(WC(RETRY_EXC_ERR), GID), .unless = S(WORKED_BEFORE) | S(INFINIBAND), .favoured = S(OTHER_FAMILY) },
	{ ROW(WC(RETRY_EXC_ERR), PKEY), .unless = S(WORKED_BEFORE) | S(ROCE) },
	{ ROW(WC(RETRY_EXC_ERR), LOSS) },
	{ ROW(WC(RETRY_EXC_ERR), PORT), .unless = S(WORKED_BEFORE), .only = S(INFINIBAND), .unlikely = S(INFINIBAND) },
	{ ROW(WC(RETRY_EXC_ERR), MTU), .unless = SAME_MTU, .favoured = S(MODIFY_FAILED) },
	{ ROW(WC(RNR_RETRY_EXC_ERR), NO_RECEIVE) },
	{ ROW(WC(REM_ABORT_ERR), ABANDONED) },
	{ ROW(WC(FATAL_ERR), DEVICE) },

	{ ROW(EVENT(CQ_ERR), CQ_OVERRUN), .unless = S(CQ_ACCESS) },
	{ ROW(EVENT(CQ_ERR), QUEUE_MEMORY), .unless = S(CQ_OVERRUN), .favoured = S(IOMMU_FAULT) },
	{ ROW(EVENT(QP_FATAL), QUEUE_MEMORY) },
	{ ROW(EVENT(QP_FATAL), IOMMU), .favoured = S(IOMMU_FAULT) },
	{ ROW(EVENT(QP_FATAL), CQ_OVERRUN) },
	{ ROW(EVENT(QP_FATAL), DEVICE), .favoured = S(DEVICE_FAILED) },
	{ ROW(EVENT(QP_REQ_ERR), MTU), .unless = SAME_MTU },
	{ ROW(EVENT(QP_REQ_ERR), QP_ACCESS) },
	{ ROW(EVENT(QP_REQ_ERR), OLD_PACKETS) },
	{ ROW(EVENT(QP_REQ_ERR), READ_DEPTH) },
	{ ROW(EVENT(QP_ACCESS_ERR), OUR_RKEY) },
	{ ROW(EVENT(QP_ACCESS_ERR), MTU), .unless = SAME_MTU, .favoured = S(MODIFY_FAILED) | S(LIBRARY) },
	{ ROW(EVENT(QP_ACCESS_ERR), REMOTE_RANGE), .unlikely = S(LIBRARY) },
	{ ROW(EVENT(QP_ACCESS_ERR), IOMMU), .favoured = S(IOMMU_FAULT) },
	{ ROW(EVENT(PATH_MIG_ERR), ALTERNATE_PATH) },
	{ ROW(EVENT(DEVICE_FATAL), DEVICE) },
	{ ROW(EVENT(PORT_ERR), LINK) },
	{ ROW(EVENT(SRQ_ERR), QUEUE_MEMORY) },
	{ ROW(EVENT(WQ_FATAL), QUEUE_MEMORY) },

	{ ROW(CALL(MODIFY_QP), LINK), .only = S(LINK_DOWN) },
	{ ROW(CALL(MODIFY_QP), LINK_LOCAL), .unless = S(NO_PATH), .only = S(LINK_LOCAL) },
	{ ROW(CALL(MODIFY_QP), GID), .unless = S(NO_PATH) | S(NO_MEMORY), .favoured = S(OTHER_FAMILY) },
	{ ROW(CALL(MODIFY_QP), QP_ATTRIBUTE), .unless = UNLESS_ERRNO(S(BAD_ARGUMENT)) },
	{ ROW(CALL(MODIFY_QP), RAIL), .unless = S(NO_PATH) | S(INFINIBAND) | UNLESS_ERRNO(S(UNREACHABLE)), .favoured = S(UNREACHABLE) },
	{ ROW(CALL(MODIFY_QP), NEIGHBOUR), .unless = S(NO_PATH) | S(INFINIBAND) | UNLESS_ERRNO(S(UNREACHABLE)) },
	{ ROW(CALL(MODIFY_QP), PKEY), .unless = S(ROCE) | UNLESS_ERRNO(S(BAD_ARGUMENT)) },
	{ ROW(CALL(MODIFY_QP), QUEUE_LIMIT), .only = S(NO_MEMORY) },
	{ ROW(CALL(MODIFY_QP), DEVICE), .only = S(DEVICE_FAILED) },
	{ ROW(CALL(CREATE_AH), LINK_LOCAL), .only = S(LINK_LOCAL) },
	{ ROW(CALL(CREATE_AH), RAIL), .unless = UNLESS_ERRNO(S(UNREACHABLE)) },
	{ ROW(CALL(CREATE_AH), GID) },
	{ ROW(CALL(CREATE_AH), NEIGHBOUR), .unless = UNLESS_ERRNO(S(UNREACHABLE)) },
	{ ROW(CALL(REG_MR), MEMLOCK), .unless = S(NO_MEMLOCK) | UNLESS_ERRNO(S(NO_MEMORY)), .favoured = S(LOW_MEMLOCK) },
	{ ROW(CALL(REG_MR), KEY_LIMIT), .unless = UNLESS_ERRNO(S(NO_MEMORY)) },
	{ ROW(CALL(REG_MR), GPU_MEMORY) },
	{ ROW(CALL(REG_MR), UNMAPPED), .unless = S(NO_MEMORY) },
	{ ROW(CALL(CREATE_QUEUE), MEMLOCK), .unless = S(NO_MEMLOCK) | UNLESS_ERRNO(S(NO_MEMORY)), .favoured = S(LOW_MEMLOCK) },
	{ ROW(CALL(CREATE_QUEUE), QUEUE_SIZE) },
	{ ROW(CALL(CREATE_QUEUE), QUEUE_LIMIT), .unless = UNLESS_ERRNO(S(NO_MEMORY)) },
	{ ROW(CALL(CREATE_QUEUE), UNSUPPORTED), .unless = S(NO_MEMORY) },
	{ ROW(CALL(POST), BAD_POST) },
	{ ROW(CALL(OTHER_CALL), DEVICE), .only = S(DEVICE_FAILED) },
	{ ROW(CALL(OTHER_CALL), QUEUE_LIMIT), .only = S(NO_MEMORY) },
	{ ROW(CALL(OTHER_CALL), UNSUPPORTED) },
};
/* clang-format on */

enum likelihood {
	FAVOURED,
	USUAL,
	UNLIKELY,
	RULED_OUT
};

static enum likelihood likelihood_of(const struct row *row,
				     const struct mt_cause_evidence *evidence)
{
	const uint32_t signs = evidence->signs;

	if (row->symptom != evidence->symptom || signs & row->unless ||
	    (row->only && !(signs & row->only)))
		return RULED_OUT;
	if (signs & row->favoured)
		return FAVOURED;
	if (signs & row->unlikely)
		return UNLIKELY;
	return row->only ? FAVOURED : USUAL;
}

uint32_t mt_tell_causes(const struct mt_cause_evidence *evidence, uint32_t limit,
			struct mt_text_list *causes, struct mt_text_list *steps)
{
	uint32_t count = 0;

	for (enum likelihood wanted = FAVOURED; wanted < RULED_OUT; wanted++) {
		for (size_t i = 0; i < MT_COUNT(rows) && count < limit; i++) {
			if (likelihood_of(&rows[i], evidence) != wanted)
				continue;
			mt_text_list_add(causes, "%s", mt_likely_cause_text(rows[i].cause));
			mt_append_check(mt_text_list_next(steps), rows[i].cause,
					evidence->reporter);
			count++;
		}
	}
	if (!count)
		mt_text_list_add(steps, "Look in dmesg on both hosts at that time.");
	return count;
}
