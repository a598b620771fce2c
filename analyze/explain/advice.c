#include "analyze/explain/advice.h"

#include <infiniband/verbs.h>

/* clang-format off */
static const struct mt_advice by_status[] = {
	[IBV_WC_LOC_LEN_ERR] = { MT_END_LOCAL, MT_AT_SOURCE, "its NIC found a length that does not fit" },
	[IBV_WC_LOC_QP_OP_ERR] = { MT_END_LOCAL, MT_AT_SOURCE, "its NIC could not make sense of the WQE" },
	[IBV_WC_LOC_PROT_ERR] = { MT_END_LOCAL, MT_AT_SOURCE, "its NIC could not use the local buffer" },
	[IBV_WC_WR_FLUSH_ERR] = { MT_END_UNKNOWN, MT_AFTERMATH, "a flush says only that the QP was already in the error state" },
	[IBV_WC_MW_BIND_ERR] = { MT_END_LOCAL, MT_AT_SOURCE, "its NIC refused to change a memory key" },
	[IBV_WC_BAD_RESP_ERR] = { MT_END_PEER, MT_TOLD_BY_PEER, "it sent a response that does not fit the request" },
	[IBV_WC_LOC_ACCESS_ERR] = { MT_END_LOCAL, MT_AT_SOURCE, "its NIC refused the peer's write to its memory" },
	[IBV_WC_REM_INV_REQ_ERR] = { MT_END_PEER, MT_TOLD_BY_PEER, "it called the request invalid" },
	[IBV_WC_REM_ACCESS_ERR] = { MT_END_PEER, MT_TOLD_BY_PEER, "it refused access to its memory" },
	[IBV_WC_REM_OP_ERR] = { MT_END_PEER, MT_TOLD_BY_PEER, "it could not carry out a valid request" },
	[IBV_WC_RETRY_EXC_ERR] = { MT_END_PATH, MT_PEER_SILENT, "no acknowledgement came back" },
	[IBV_WC_RNR_RETRY_EXC_ERR] = { MT_END_PEER, MT_TOLD_BY_PEER, "it had no receive posted" },
	[IBV_WC_REM_ABORT_ERR] = { MT_END_PEER, MT_TOLD_BY_PEER, "the operation was given up part way" },
	[IBV_WC_FATAL_ERR] = { MT_END_LOCAL, MT_AT_SOURCE, "its device failed" },
};

static const struct mt_advice short_receive = { MT_END_LOCAL, MT_AT_SOURCE, "what the peer sent did not fit its receive" };

static const struct mt_advice refused_peer = { MT_END_PEER, MT_AT_SOURCE, "it sent a request that this end's QP refused" };
static const struct mt_advice other = { MT_END_UNKNOWN, MT_AT_SOURCE, "this status does not say" };
/* clang-format on */

const struct mt_advice *mt_advice_for(const struct mt_error_line_data *error)
{
	if (error->status == IBV_WC_LOC_LEN_ERR && error->flags & MT_LINE_RESPONDER)
		return &short_receive;
	if (error->flags & MT_LINE_OF_QP &&
	    (error->status == IBV_WC_REM_INV_REQ_ERR || error->status == IBV_WC_REM_ACCESS_ERR))
		return &refused_peer;
	if (error->status < MT_COUNT(by_status) && by_status[error->status].why)
		return &by_status[error->status];
	return &other;
}
