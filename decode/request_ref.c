#include "decode/request_ref.h"

#include <inttypes.h>

#include "base/units.h"

static __attribute__((noinline)) struct mt_sge first_verbs_sge(const struct mt_request *request)
{
	struct mt_sge sges[MT_SGE_MAX];

	return mt_request_sges(request, sges) ? sges[0] : (struct mt_sge){ 0 };
}

/* It runs for every request, so it sets each member once instead of clearing them first. */
void mt_request_ref_take(struct mt_request_ref *ref, const struct mt_request *request)
{
	const struct mt_record *posting = request->posting;
	const struct mt_record *named = posting ? posting : request->completing;

	ref->origin = request->queue->origin;
	ref->work = request->work;
	ref->sequence = request->sequence;
	ref->wr_id = named ? named->wr_id : 0;
	ref->post_ns = request->post_ns;
	ref->latency_ns = mt_request_latency_ns(request);
	ref->number = request->queue->number;
	ref->tid = posting ? posting->tid : 0;
	ref->outcome = (uint8_t)request->outcome;
	ref->status = request->status;
	ref->has_wr_id = named && named->flags & MT_HAS_WR_ID;
	ref->in_srq = request->queue->is_srq;
	ref->posted = posting;
	if (!posting || !request->work.sge_count) {
		ref->work.sge_count = 0;
		ref->sge = (struct mt_sge){ 0 };
	} else if (request->pointers_at != MT_NO_SEGMENT) {
		ref->sge = mt_wqe_sge_at(posting->data, &request->work, request->pointers_at, 0);
	} else {
		ref->sge = first_verbs_sge(request);
	}
}

void mt_append_request(struct mt_text *sentence, const struct mt_request_ref *ref)
{
	const struct mt_work *work = &ref->work;

	mt_text_append(sentence, "%s",
		       work->op == MT_OP_UNKNOWN ? "request" : mt_op_name(work->op));
	if (work->traits & MT_WQE_HAS_LENGTH)
		mt_text_append(sentence, " of %" PRIu64 " byte%s", work->length,
			       mt_plural(work->length));
	mt_text_append(sentence, " (%s 0x%x", ref->in_srq ? "SRQ" : "QP", ref->number);
	if (work->traits & MT_WQE_HAS_INDEX)
		mt_text_append(sentence, ", index %u", work->index);
	if (ref->has_wr_id)
		mt_text_append(sentence, ", wr_id 0x%" PRIx64, ref->wr_id);
	mt_text_append(sentence, ")");
}

void mt_append_buffers(struct mt_text *sentence, const struct mt_request_ref *ref)
{
	const struct mt_work *work = &ref->work;

	if (work->traits & MT_WQE_INLINE)
		mt_text_append(sentence, ", inline");
	if (work->sge_count)
		mt_text_append(sentence, ", local 0x%" PRIx64 " lkey 0x%x", ref->sge.addr,
			       ref->sge.lkey);
	if (work->sge_count > 1)
		mt_text_append(sentence, " and %u more SGE%s", work->sge_count - 1,
			       mt_plural(work->sge_count - 1));
	if (work->traits & MT_WQE_HAS_REMOTE)
		mt_text_append(sentence, ", remote 0x%" PRIx64 " rkey 0x%x", work->remote_addr,
			       work->rkey);
}

void mt_append_request_fully(struct mt_text *sentence, const struct mt_request_ref *ref)
{
	mt_append_request(sentence, ref);
	mt_append_buffers(sentence, ref);
	if (ref->post_ns != MT_NO_TIME)
		mt_text_append(sentence, ", posted");
	mt_append_time(sentence, ref->post_ns);
	if (ref->outcome == MT_COVERED)
		mt_text_append(sentence, ": unsignaled, done");
	else if (ref->outcome == MT_COMPLETED)
		mt_text_append(sentence, ": %s", mt_status_text(ref->status));
	else if (ref->outcome == MT_LOST)
		mt_text_append(sentence, ": its completion is missing from the input");
	else if (ref->outcome == MT_OUTSTANDING)
		mt_text_append(sentence, ": no completion");
}

void mt_append_origin(struct mt_text *sentence, const struct mt_origin *origin)
{
	const struct mt_origin_label label = mt_origin_label(origin);

	if (label.text[0])
		mt_text_append(sentence, " on %s", label.text);
}

void mt_append_time(struct mt_text *sentence, int64_t ns)
{
	if (ns != MT_NO_TIME)
		mt_text_append(sentence, " at %.6f s", (double)ns / MT_NS_PER_S);
}
