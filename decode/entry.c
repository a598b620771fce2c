#include "decode/entry.h"

#include <infiniband/verbs.h>

static uint32_t traits_of_op(enum mt_op op)
{
	const uint32_t traits = mt_op_traits(op);

	return (traits & MT_OP_HAS_DATA ? MT_WQE_HAS_LENGTH : 0) |
	       (traits & MT_OP_HAS_REMOTE ? MT_WQE_HAS_REMOTE : 0) |
	       (traits & MT_OP_HAS_IMM ? MT_WQE_HAS_IMM : 0) |
	       (op == MT_OP_SEND_INVAL || op == MT_OP_LOCAL_INVAL ? MT_WQE_HAS_KEY : 0);
}

static void decode_verbs_post(struct mt_work *work, const struct mt_record *record,
			      enum mt_qp_type type)
{
	const bool send = record->kind == MT_VERBS_SEND;
	struct mt_wr_data wr;

	mt_record_get(record, &wr, offsetof(struct mt_wr_data, sges));
	*work = (struct mt_work){
		.length = wr.length,
		.remote_addr = wr.remote_addr,
		.rkey = wr.rkey,
		.imm = wr.imm,
		.remote_qpn = wr.remote_qpn,
		.op = send ? mt_op_from_verbs(wr.opcode) : MT_OP_RECV,
		.qp_type = type,
		.sge_count = (uint16_t)MT_MIN(wr.sge_count, MT_WR_SGE_MAX),
	};
	work->traits = traits_of_op(work->op) |
		       (!send || wr.send_flags & IBV_SEND_SIGNALED ? MT_WQE_SIGNALED : 0) |
		       (wr.send_flags & IBV_SEND_FENCE ? MT_WQE_FENCE : 0) |
		       (wr.send_flags & IBV_SEND_SOLICITED ? MT_WQE_SOLICITED : 0) |
		       (wr.send_flags & IBV_SEND_INLINE ? MT_WQE_INLINE : 0) |
		       (send && type == MT_QP_UD ? MT_WQE_HAS_DESTINATION | MT_WQE_DATAGRAM : 0);
}

static void decode_wire_message(struct mt_work *work, const struct mt_record *record,
				enum mt_qp_type type)
{
	struct mt_wire_message_data message;

	mt_record_get(record, &message, sizeof(message));
	*work = (struct mt_work){
		.length = message.length,
		.remote_addr = message.remote_addr,
		.rkey = message.rkey,
		.imm = message.imm,
		.remote_qpn = message.destination_qpn,
		.op = message.op < MT_OP_RECV ? (enum mt_op)message.op : MT_OP_UNKNOWN,
		.qp_type = type,
	};
	work->traits = traits_of_op(work->op) | MT_WQE_SIGNALED | MT_WQE_HAS_DESTINATION |
		       (message.flags & MT_WIRE_SOLICITED ? MT_WQE_SOLICITED : 0);
	if (message.flags & MT_WIRE_PARTIAL)
		work->traits &= ~MT_WQE_HAS_LENGTH;
}

static void decode_good_receive(struct mt_completion *completion, const struct mt_wc_data *wc)
{
	completion->op = MT_OP_RECV;
	completion->imm = wc->imm;
	completion->traits |= MT_CQE_RESPONDER | MT_CQE_HAS_LENGTH;
	if (wc->opcode == IBV_WC_RECV_RDMA_WITH_IMM || wc->wc_flags & IBV_WC_WITH_IMM) {
		completion->opcode = wc->opcode == IBV_WC_RECV_RDMA_WITH_IMM ? MT_CQE_RESP_WR_IMM :
									       MT_CQE_RESP_SEND_IMM;
		completion->traits |= MT_CQE_HAS_IMM | MT_CQE_HAS_IMM_OR_KEY;
	} else if (wc->wc_flags & IBV_WC_WITH_INV) {
		completion->opcode = MT_CQE_RESP_SEND_INV;
		completion->traits |= MT_CQE_HAS_INVALIDATED | MT_CQE_HAS_IMM_OR_KEY;
	} else {
		completion->opcode = MT_CQE_RESP_SEND;
	}
}

/* A failed ibv_wc does not say which queue it is from; the join finds that out. */
static void decode_verbs_completion(struct mt_completion *completion,
				    const struct mt_record *record)
{
	static const enum mt_op ops[] = { MT_OP_SEND,	     MT_OP_RDMA_WRITE, MT_OP_RDMA_READ,
					  MT_OP_ATOMIC_CS,   MT_OP_ATOMIC_FA,  MT_OP_UMR,
					  MT_OP_LOCAL_INVAL, MT_OP_TSO };
	struct mt_wc_data wc;

	mt_record_get(record, &wc, sizeof(wc));
	*completion = (struct mt_completion){
		.traits = MT_CQE_HAS_QUEUE,
		.qpn = wc.qpn,
		.op = MT_OP_UNKNOWN,
		.status = wc.status < MT_STATUS_NONE ? (uint8_t)wc.status : MT_STATUS_GENERAL,
	};
	if (wc.status != MT_STATUS_SUCCESS) {
		completion->traits |= MT_CQE_ERROR | MT_CQE_HAS_SYNDROME;
		completion->opcode = MT_CQE_REQ_ERR;
		completion->syndrome = mt_syndrome_from_status(wc.status);
		completion->vendor_syndrome = wc.vendor_err;
		return;
	}
	completion->traits |= MT_CQE_GOOD | (wc.timestamp ? MT_CQE_HAS_TIMESTAMP : 0);
	completion->timestamp = wc.timestamp;
	completion->byte_cnt = wc.byte_len;
	if (wc.opcode & IBV_WC_RECV) {
		decode_good_receive(completion, &wc);
		return;
	}
	completion->op = wc.opcode < MT_COUNT(ops) ? ops[wc.opcode] : MT_OP_UNKNOWN;
	completion->traits |=
		MT_CQE_REQUESTER | (completion->op == MT_OP_RDMA_READ ? MT_CQE_HAS_LENGTH : 0);
}

void mt_entry_decode(struct mt_entry *entry, const struct mt_record *record, enum mt_qp_type type)
{
	entry->record = record;
	entry->role = MT_POSTS;
	mt_wqe_layout_clear(&entry->layout);
	switch (record->kind) {
	case MT_SEND_WQE:
		mt_send_wqe_decode(record->data, record->size, type, &entry->work, &entry->layout);
		break;
	case MT_RECV_WQE:
	case MT_SRQ_WQE:
		mt_recv_wqe_decode(record->data, record->size, record->kind == MT_SRQ_WQE,
				   &entry->work, &entry->layout);
		entry->work.qp_type = type;
		entry->work.index = (uint16_t)record->position;
		entry->work.traits |= MT_WQE_HAS_INDEX;
		break;
	case MT_VERBS_SEND:
	case MT_VERBS_RECV:
	case MT_VERBS_SRQ_RECV:
		decode_verbs_post(&entry->work, record, type);
		break;
	case MT_WIRE_MESSAGE:
		decode_wire_message(&entry->work, record, type);
		break;
	case MT_CQE:
		entry->role = MT_COMPLETES;
		mt_cqe_decode(mt_cqe_half(record->data, record->size), &entry->completion);
		if (mt_unlikely(entry->completion.traits & MT_CQE_ERROR) &&
		    mt_record_is_page_fault(record)) {
			entry->completion.traits ^= MT_CQE_ERROR | MT_CQE_PAGE_FAULT;
			entry->completion.status = MT_STATUS_NONE;
		}
		break;
	case MT_VERBS_WC:
		entry->role = MT_COMPLETES;
		decode_verbs_completion(&entry->completion, record);
		break;
	default:
		entry->role = MT_OTHER;
	}
}

uint32_t mt_entry_sges(const struct mt_entry *entry, struct mt_sge sges[MT_SGE_MAX])
{
	const uint32_t count = entry->role == MT_POSTS ? entry->work.sge_count : 0;
	struct mt_wr_data wr;

	if (entry->layout.at[MT_SEG_POINTER] != MT_NO_SEGMENT) {
		for (uint32_t i = 0; i < count; i++)
			sges[i] = mt_wqe_sge(entry->record->data, &entry->work, &entry->layout, i);
	} else if (count) {
		mt_record_get(entry->record, &wr,
			      offsetof(struct mt_wr_data, sges) + count * sizeof(*sges));
		memcpy(sges, wr.sges, count * sizeof(*sges));
	}
	return count;
}

void mt_entry_of_request(struct mt_entry *entry, const struct mt_request *request)
{
	*entry = (struct mt_entry){
		.queue = request->queue,
		.host_ns = request->post_ns,
		.nic_ns = MT_NO_TIME,
		.nic_error_ns = MT_NO_TIME,
		.at_ns = request->at_ns,
	};
	mt_entry_decode(entry, request->posting, request->work.qp_type);
	if (request->work.traits & MT_WQE_TYPE_GUESSED)
		entry->work.traits |= MT_WQE_TYPE_GUESSED;
}
