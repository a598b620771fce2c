#include "decode/request_ref.h"

#include <inttypes.h>

#include "base/units.h"

void mt_brief_take(struct mt_brief *brief, const struct mt_request *request)
{
	const struct mt_record *posting = request->posting;
	const struct mt_record *named = posting ? posting : request->completing;
	struct mt_sge sges[MT_SGE_MAX];

	*brief = (struct mt_brief){
		.origin = request->queue->origin,
		.work = request->work,
		.sequence = request->sequence,
		.wr_id = named ? named->wr_id : 0,
		.post_ns = request->post_ns,
		.latency_ns = mt_request_latency_ns(request),
		.number = request->queue->number,
		.tid = posting ? posting->tid : 0,
		.outcome = (uint8_t)request->outcome,
		.status = request->status,
		.has_wr_id = named && named->flags & MT_HAS_WR_ID,
		.in_srq = request->queue->is_srq,
		.posted = posting,
	};
	if (posting && mt_request_sges(request, sges))
		brief->sge = sges[0];
	else
		brief->work.sge_count = 0;
}

void mt_say_request(struct mt_sentence *sentence, const struct mt_brief *brief)
{
	const struct mt_work *work = &brief->work;

	mt_say(sentence, "%s", work->op == MT_OP_UNKNOWN ? "request" : mt_op_name(work->op));
	if (work->traits & MT_WQE_HAS_LENGTH)
		mt_say(sentence, " of %" PRIu64 " byte%s", work->length, mt_plural(work->length));
	mt_say(sentence, " (%s 0x%x", brief->in_srq ? "SRQ" : "QP", brief->number);
	if (work->traits & MT_WQE_HAS_INDEX)
		mt_say(sentence, ", index %u", work->index);
	if (brief->has_wr_id)
		mt_say(sentence, ", wr_id 0x%" PRIx64, brief->wr_id);
	mt_say(sentence, ")");
}

void mt_say_buffers(struct mt_sentence *sentence, const struct mt_brief *brief)
{
	const struct mt_work *work = &brief->work;

	if (work->traits & MT_WQE_INLINE)
		mt_say(sentence, ", inline");
	if (work->sge_count)
		mt_say(sentence, ", local 0x%" PRIx64 " lkey 0x%x", brief->sge.addr,
		       brief->sge.lkey);
	if (work->sge_count > 1)
		mt_say(sentence, " and %u more SGE%s", work->sge_count - 1,
		       mt_plural(work->sge_count - 1));
	if (work->traits & MT_WQE_HAS_REMOTE)
		mt_say(sentence, ", remote 0x%" PRIx64 " rkey 0x%x", work->remote_addr, work->rkey);
}

void mt_say_request_fully(struct mt_sentence *sentence, const struct mt_brief *brief)
{
	mt_say_request(sentence, brief);
	mt_say_buffers(sentence, brief);
	if (brief->post_ns != MT_NO_TIME)
		mt_say(sentence, ", posted");
	mt_say_time(sentence, brief->post_ns);
	if (brief->outcome == MT_COVERED)
		mt_say(sentence, ": unsignaled, done");
	else if (brief->outcome == MT_COMPLETED)
		mt_say(sentence, ": %s", mt_status_text(brief->status));
	else if (brief->outcome == MT_LOST)
		mt_say(sentence, ": its completion is missing from the input");
	else if (brief->outcome == MT_OUTSTANDING)
		mt_say(sentence, ": no completion");
}

void mt_say_origin(struct mt_sentence *sentence, const struct mt_origin *origin)
{
	const struct mt_origin_label label = mt_origin_label(origin);

	if (label.text[0])
		mt_say(sentence, " on %s", label.text);
}

void mt_say_time(struct mt_sentence *sentence, int64_t ns)
{
	if (ns != MT_NO_TIME)
		mt_say(sentence, " at %.6f s", (double)ns / MT_NS_PER_S);
}

bool mt_same_clock(const struct mt_origin *a, const struct mt_origin *b)
{
	if (a->process == b->process)
		return true;
	return a->host[0] && !strcmp(a->host, b->host) && !((a->flags ^ b->flags) & MT_UPTIME);
}
