/* What the rest of the input says about one failure: its WQE, its peer, the wire and the device. */
#include <infiniband/verbs.h>
#include <inttypes.h>

#include "analyze/explain/checks.h"
#include "analyze/explain/internal.h"
#include "base/units.h"

#define ACK_TIMEOUT_UNIT_NS 4096

/* True if the WQE is not the one that the CQE speaks of. */
static bool tell_mismatch(struct mt_failure *failure)
{
	const struct mt_error_line_data *error = &failure->first.error;
	const uint8_t *wqe = failure->context.wqe.bytes;
	struct mt_text list = { "" };

	if (mt_wqe_qpn(wqe) != failure->first.qpn)
		mt_text_append(&list, ", QP 0x%x and not 0x%x", mt_wqe_qpn(wqe),
			       failure->first.qpn);
	if (error->flags & MT_LINE_HAS_INDEX && mt_wqe_index(wqe) != error->wqe_counter)
		mt_text_append(&list, ", index %u and not %u", mt_wqe_index(wqe),
			       error->wqe_counter);
	if (error->flags & MT_LINE_HAS_OP && mt_wqe_op(wqe) != error->op)
		mt_text_append(&list, ", opcode %s and not %s", mt_op_name(mt_wqe_op(wqe)),
			       mt_op_name(error->op));
	if (!list.text[0])
		return false;
	mt_text_list_add(&failure->facts, "Mismatch: the WQE does not match its CQE. It has%s.",
			 list.text + 1);
	mt_text_list_add(&failure->causes,
			 "The WQE's place in the ring was overwritten, before or after the "
			 "NIC read it; or the dump is of another WQE.");
	mt_append_check(mt_text_list_next(&failure->steps), MT_LIKELY_BAD_WQE, "");
	return true;
}

static bool tell_of_wqe(struct mt_failure *failure)
{
	const struct mt_kept_record *wqe = &failure->context.wqe;
	const uint8_t status = failure->first.error.status;
	struct mt_wqe_layout layout;
	struct mt_work work;

	if (!wqe->record.size || wqe->record.kind != MT_SEND_WQE)
		return false;
	if (tell_mismatch(failure))
		return true;
	mt_send_wqe_decode(wqe->bytes, wqe->record.size, wqe->qp_type, &work, &layout);
	if (work.traits & MT_WQE_MALFORMED)
		mt_text_list_add(&failure->facts, "The WQE's segments do not fit its size.");
	else if (mt_op_name(work.op)[0] == '0')
		mt_text_list_add(&failure->facts,
				 "The WQE's opcode, %s, is not one that mlx5dv.h names.",
				 mt_op_name(work.op));
	if (layout.at[MT_SEG_ETH] == MT_NO_SEGMENT || layout.header_bytes ||
	    (status != IBV_WC_LOC_LEN_ERR && status != IBV_WC_LOC_QP_OP_ERR))
		return false;
	mt_text_list_add(&failure->facts, "The WQE is an Ethernet send with no inline header.");
	mt_text_list_add(&failure->steps,
			 "Put at least the L2 header in the WQE's Ethernet segment.");
	return true;
}

static bool tell_of_alignment(struct mt_failure *failure)
{
	const struct mt_request_ref *request = &failure->context.request;

	if (!request->posted ||
	    (request->work.op != MT_OP_ATOMIC_CS && request->work.op != MT_OP_ATOMIC_FA) ||
	    request->work.remote_addr % 8 == 0)
		return false;
	mt_text_list_add(&failure->facts,
			 "The atomic's remote address, 0x%" PRIx64 ", is not a multiple of 8.",
			 request->work.remote_addr);
	mt_append_check(mt_text_list_next(&failure->steps), MT_LIKELY_ALIGNMENT, "");
	return true;
}

/* How many bytes a failed receive had room for, or 0 if that is unknown. */
static uint64_t room_of(const struct mt_failure *failure)
{
	const struct mt_kept_record *wqe = &failure->context.wqe;
	struct mt_wqe_layout layout;
	struct mt_work work;

	if (failure->first.error.status != IBV_WC_LOC_LEN_ERR || !failure->context.request.posted ||
	    failure->context.request.work.op != MT_OP_RECV)
		return 0;
	if (!wqe->record.size)
		return failure->context.request.work.length;
	mt_recv_wqe_decode(wqe->bytes, wqe->record.size, wqe->record.kind == MT_SRQ_WQE, &work,
			   &layout);
	return work.length;
}

/* theirs is the failure of the peer's own queue, or NULL. */
static bool tell_of_room(struct mt_failure *failure, const struct mt_failure *theirs)
{
	const struct mt_failure *receiver = room_of(failure) || !theirs ? failure : theirs;
	const struct mt_failure *sender = receiver == failure ? theirs : failure;
	const uint64_t room = room_of(receiver);

	if (!room)
		return false;
	if (!sender || !sender->context.request.posted ||
	    sender->context.request.work.length <= room) {
		mt_text_list_add(&failure->facts, "The receive had room for %" PRIu64 " bytes.",
				 room);
		return false;
	}
	mt_text_list_add(&failure->facts,
			 "The message has %" PRIu64 " bytes, and the receive had room for %" PRIu64
			 ".",
			 sender->context.request.work.length, room);
	mt_append_check(mt_text_list_next(&failure->steps), MT_LIKELY_SHORT_RECEIVE, "");
	return true;
}

bool mt_tell_peer_gone(const struct mt_diagnosis *diagnosis, const struct mt_queue *queue,
		       const struct mt_queue *peer, int64_t at_ns, struct mt_text *text)
{
	const int64_t before_ns = mt_elapsed_ns(mt_queue_end_ns(peer), at_ns);
	struct mt_offset offset;

	if (before_ns == MT_NO_TIME ||
	    !mt_skew_offset(mt_skew_of(diagnosis), peer->origin, queue->origin, &offset) ||
	    before_ns <= offset.high_ns)
		return false;
	if (peer->destroyed_ns != MT_NO_TIME)
		mt_text_append(text, "The peer had destroyed its QP");
	else if (peer->process->ending == MT_SIGNALED)
		mt_text_append(text, "Signal %u had ended the peer's process", peer->process->code);
	else
		mt_text_append(text, "The peer's process had ended");
	mt_text_append(text, " %s%s earlier.", offset.high_ns == offset.low_ns ? "" : "at least ",
		       mt_show_ns((double)(before_ns - offset.high_ns)).text);
	return true;
}

static bool tell_of_silence(const struct mt_diagnosis *diagnosis, struct mt_failure *failure,
			    const struct mt_queue *peer)
{
	const struct mt_queue *queue = failure->first.queue;
	const struct mt_qp_data *qp = queue->attr;
	struct mt_text gone = { "" };

	if (qp->timeout && qp->timeout < 32)
		mt_text_list_add(
			&failure->facts,
			"The QP has timeout %u and retry_cnt %u: it gives up after %s or more.",
			qp->timeout, qp->retry_count,
			mt_show_ns((double)((uint64_t)ACK_TIMEOUT_UNIT_NS << qp->timeout) *
				   (qp->retry_count + 1))
				.text);
	if (!peer || !peer->attr)
		return false;
	if (mt_tell_peer_gone(diagnosis, queue, peer, failure->first.host_ns, &gone)) {
		mt_text_list_add(&failure->facts, "%s", gone.text);
		mt_text_list_add(&failure->steps,
				 "Find out why the peer went, or have it wait for this end.");
		return true;
	}
	return false;
}

static bool tell_of_peer(const struct mt_diagnosis *diagnosis, struct mt_failure *failure)
{
	const struct mt_queue *queue = failure->first.queue;
	const struct mt_queue *peer = mt_recorded_peer(failure->first.connection);
	const struct mt_failure *theirs = mt_failure_of(diagnosis, peer);
	bool found = tell_of_room(failure, theirs && theirs->first.queue == peer ? theirs : NULL);

	if (theirs && theirs->first.error.status != MT_STATUS_FLUSH)
		mt_text_list_add(&failure->facts, "The peer's QP 0x%x failed too, with %s.",
				 peer->number, mt_status_text(theirs->first.error.status));
	if (failure->first.error.status == IBV_WC_RETRY_EXC_ERR && queue && queue->attr)
		found |= tell_of_silence(diagnosis, failure, peer);
	return found;
}

static void tell_of_wire(const struct mt_diagnosis *diagnosis, struct mt_failure *failure)
{
	const struct mt_request_ref *request = &failure->context.request;

	for (uint32_t i = 0; request->origin && i < diagnosis->failed_delay_count; i++) {
		const struct mt_delay *delay = &diagnosis->failed_delays[i];
		struct mt_text *text;

		if (delay->request.sequence != request->sequence)
			continue;
		text = mt_text_list_next(&failure->facts);
		mt_text_append(text, "On the wire this request met ");
		mt_append_delay_events(text, delay);
		mt_text_append(text, ".");
	}
}

bool mt_tell_clues(const struct mt_diagnosis *diagnosis, struct mt_failure *failure)
{
	bool found = tell_of_wqe(failure);

	found |= tell_of_alignment(failure);
	found |= mt_tell_mismatches(failure);
	found |= tell_of_peer(diagnosis, failure);
	tell_of_wire(diagnosis, failure);
	return found;
}
