#include "analyze/explain/advice.h"

#include <infiniband/verbs.h>

/* clang-format off */
static const struct mt_advice by_status[] = {
	[IBV_WC_LOC_LEN_ERR] = { MT_END_LOCAL, MT_AT_SOURCE,
		"its NIC found a length that does not fit",
		"A send is longer than the port or a datagram allows, or a message is longer than the receive that it took.",
		"Check the request's length against the MTU, max_msg_sz and the size of the receives." },
	[IBV_WC_LOC_QP_OP_ERR] = { MT_END_LOCAL, MT_AT_SOURCE,
		"its NIC could not make sense of the WQE",
		"The WQE is malformed, was overwritten, or asks for what this type of QP cannot do.",
		"Check the code that builds the WQE, and whether two threads post to the queue with no lock." },
	[IBV_WC_LOC_PROT_ERR] = { MT_END_LOCAL, MT_AT_SOURCE,
		"its NIC could not use the local buffer",
		"The lkey is wrong or deregistered, or the buffer lies outside its MR, in another protection domain, or lacks local write access.",
		"Check the buffer and its lkey against the registration, and dmesg for IOMMU faults." },
	[IBV_WC_WR_FLUSH_ERR] = { MT_END_UNKNOWN, MT_AFTERMATH,
		"a flush says only that the QP was already in the error state",
		"An earlier error here or at the peer, or an ordinary disconnect, put the QP in the error state.",
		"Look for the first status that is not a flush: earlier in this log, in dmesg, and on the peer." },
	[IBV_WC_MW_BIND_ERR] = { MT_END_LOCAL, MT_AT_SOURCE,
		"its NIC refused to change a memory key",
		"A fast registration, invalidation or window bind does not fit the key's size, state or rights.",
		"Check that registration, and the driver and firmware versions. Errors at the peer may follow from it." },
	[IBV_WC_BAD_RESP_ERR] = { MT_END_PEER, MT_TOLD_BY_PEER,
		"it sent a response that does not fit the request",
		"The two QPs disagree on the path MTU or the PSN, or packets of an older connection arrived.",
		"Compare the attributes of the two QPs, and capture the packets." },
	[IBV_WC_LOC_ACCESS_ERR] = { MT_END_LOCAL, MT_AT_SOURCE,
		"its NIC refused the peer's write to its memory",
		"The peer used an rkey that is wrong or deregistered here, or a range or right that the MR does not have.",
		"Compare the address and rkey that the peer was given with the registration here." },
	[IBV_WC_REM_INV_REQ_ERR] = { MT_END_PEER, MT_TOLD_BY_PEER,
		"it called the request invalid",
		"The message is longer than the peer's receive, the peer's QP does not allow the operation or that many reads, or an atomic is misaligned.",
		"On the peer, check the size of its receives, its qp_access_flags and max_dest_rd_atomic." },
	[IBV_WC_REM_ACCESS_ERR] = { MT_END_PEER, MT_TOLD_BY_PEER,
		"it refused access to its memory",
		"The rkey is wrong or was deregistered, the range lies outside the peer's MR, or the MR lacks the remote right.",
		"On the peer, compare the remote address and rkey with the registration, and look for an earlier error." },
	[IBV_WC_REM_OP_ERR] = { MT_END_PEER, MT_TOLD_BY_PEER,
		"it could not carry out a valid request",
		"The peer's receive names a bad buffer (or, on Soft-RoCE, one that is too short), or its NIC could not reach the memory.",
		"Look for a local protection error in the peer's log, and for IOMMU faults in its dmesg." },
	[IBV_WC_RETRY_EXC_ERR] = { MT_END_PATH, MT_PEER_SILENT,
		"no acknowledgement came back",
		"The peer died or its QP is in error; a link is down or drops packets; or the QP was connected with the wrong GID, LID, QP number, PSN or MTU.",
		"See whether the peer failed first. If not, run ib_write_bw between the same two ports and read their error counters." },
	[IBV_WC_RNR_RETRY_EXC_ERR] = { MT_END_PEER, MT_TOLD_BY_PEER,
		"it had no receive posted",
		"The peer posts its receives too late or too few, or has stopped polling.",
		"Post receives before the sender may send, or raise rnr_retry (7 is for ever) and the peer's min_rnr_timer." },
	[IBV_WC_REM_ABORT_ERR] = { MT_END_PEER, MT_TOLD_BY_PEER,
		"the operation was given up part way",
		"The other end abandoned the message, or an on-demand page was not present.",
		"Look for an error on the peer at the same moment." },
	[IBV_WC_FATAL_ERR] = { MT_END_LOCAL, MT_AT_SOURCE,
		"its device failed",
		"The firmware or the PCIe link failed.",
		"Look in dmesg for the device's health report." },
};

static const struct mt_advice short_receive = { MT_END_LOCAL, MT_AT_SOURCE,
	"its receive was too small for what the peer sent",
	"The message is longer than the receive that it took. On UD, a receive needs 40 more bytes for the GRH.",
	"Compare the size of the receives here with what the peer sends." };

static const struct mt_advice other = { MT_END_UNKNOWN, MT_AT_SOURCE,
	"this status does not say",
	NULL,
	"Look in dmesg on both hosts at that time." };
/* clang-format on */

const struct mt_advice *mt_advice_for(const struct mt_error_line_data *error)
{
	if (error->status == IBV_WC_LOC_LEN_ERR && error->flags & MT_LINE_RESPONDER)
		return &short_receive;
	if (error->status < MT_COUNT(by_status) && by_status[error->status].why)
		return &by_status[error->status];
	return &other;
}
