#include "analyze/explain/snapshot.h"

#include "analyze/explain/diagnosis.h"
#include "base/units.h"

static struct mt_qp_view *qp_of(struct mt_snapshot_view *view, const struct mt_queue *queue)
{
	struct mt_qp_view *qp = mt_map_get(&view->by_queue, queue->index, 0);

	if (qp || !mt_vec_reserve(&view->qps, view->qps.count + 1))
		return qp;
	qp = calloc(1, sizeof(*qp));
	if (!qp || !mt_map_put(&view->by_queue, queue->index, 0, qp)) {
		free(qp);
		return NULL;
	}
	qp->origin = queue->origin;
	qp->qpn = queue->number;
	view->qps.items[view->qps.count++] = qp;
	return qp;
}

static enum mt_completion_view view_of(const struct mt_request *request)
{
	if (request->outcome == MT_COMPLETED)
		return MT_VIEW_OWN;
	if (request->completing)
		return MT_VIEW_LATER;
	return request->outcome == MT_LOST || request->posting->flags & MT_MAY_HAVE_COMPLETED ?
		       MT_VIEW_UNKNOWN :
		       MT_VIEW_NONE;
}

int mt_snapshot_retired(struct mt_snapshot_view **view, const struct mt_request *request,
			struct mt_error *err)
{
	const bool signaled = request->work.traits & MT_WQE_SIGNALED;
	struct mt_viewed_send *send;
	struct mt_qp_view *qp;

	if (!*view)
		*view = calloc(1, sizeof(**view));
	if (*view && !request->posting)
		return 0;
	qp = *view ? qp_of(*view, request->queue) : NULL;
	if (!qp)
		return mt_fail_memory(err);
	if (qp->last_count == MT_LAST_SENDS)
		memmove(qp->last, qp->last + 1, --qp->last_count * sizeof(qp->last[0]));
	send = &qp->last[qp->last_count++];
	mt_request_ref_take(&send->request, request);
	send->view = view_of(request);
	qp->sends++;
	qp->failed |= mt_request_failed(request);
	if (send->view >= MT_VIEW_NONE && !qp->unfinished++)
		qp->oldest_unfinished = *send;
	qp->is_waiting |= signaled && send->view == MT_VIEW_NONE;
	qp->may_be_waiting |= signaled && send->view == MT_VIEW_UNKNOWN;
	return 0;
}

static int interest(const struct mt_qp_view *qp)
{
	return qp->failed ? 3 : qp->is_waiting ? 2 : qp->may_be_waiting;
}

static int by_interest(const void *first, const void *second)
{
	const struct mt_qp_view *a = *(struct mt_qp_view *const *)first;
	const struct mt_qp_view *b = *(struct mt_qp_view *const *)second;

	if (interest(a) != interest(b))
		return interest(b) - interest(a);
	if (a->origin != b->origin)
		return a->origin->index < b->origin->index ? -1 : 1;
	return (a->qpn > b->qpn) - (a->qpn < b->qpn);
}

void mt_snapshot_finish(struct mt_diagnosis_result *result)
{
	struct mt_snapshot_view *view = result->snapshot;

	if (!view)
		return;
	if (view->qps.count)
		qsort(view->qps.items, view->qps.count, sizeof(struct mt_qp_view *), by_interest);
	mt_text_list_add(
		&result->facts,
		"A snapshot has only what the rings still held: no times, no posted receives and no MRs%s.",
		result->errors > 1 ? ". Errors in different CQs may have come in any order" : "");
}

static void advise_on_waiting(struct mt_diagnosis_result *result)
{
	mt_text_list_add(&result->causes,
			 "The peer does not answer, and the QP's timeout is 0 or very long.");
	mt_text_list_add(
		&result->causes,
		"The peer has no receive posted for a send, which with rnr_retry 7 waits for ever.");
	mt_text_list_add(&result->causes,
			 "In a core file: they were merely in flight when it was written.");
	mt_text_list_add(&result->steps,
			 "Take a second snapshot: the same index at the end of a QP shows that it "
			 "is stuck. Then take one of its peer.");
}

bool mt_snapshot_conclude(struct mt_diagnosis_result *result)
{
	const struct mt_snapshot_view *view = result->snapshot;
	uint64_t waiting = 0, waiting_qps = 0, unsure_qps = 0;

	if (!view ||
	    (result->stall_count && !(result->stalls[0].oldest.origin->flags & MT_SNAPSHOT)))
		return false;
	for (size_t i = 0; i < view->qps.count; i++) {
		const struct mt_qp_view *qp = view->qps.items[i];

		waiting += qp->is_waiting ? qp->unfinished : 0;
		waiting_qps += qp->is_waiting;
		unsure_qps += qp->may_be_waiting;
	}
	if (waiting_qps) {
		result->verdict = MT_UNFINISHED;
		mt_text_append(&result->headline, "No error, but %s send%s had not completed, on ",
			       mt_show_count(waiting).text, mt_plural(waiting));
		if (waiting_qps > 1)
			mt_text_append(&result->headline, "%s QPs, among them ",
				       mt_show_count(waiting_qps).text);
		mt_text_append(&result->headline, "QP 0x%x", view->qps.items[0]->qpn);
		mt_append_origin(&result->headline, view->qps.items[0]->origin);
		mt_text_append(&result->headline, ".");
		advise_on_waiting(result);
		return true;
	}
	mt_text_append(&result->headline, "No error in the %s completion%s in view, and ",
		       mt_show_count(result->completions).text, mt_plural(result->completions));
	if (!view->qps.count)
		mt_text_append(&result->headline, "no send ring with entries was found.");
	else if (unsure_qps)
		mt_text_append(
			&result->headline,
			"the snapshot cannot show whether the last sends of %s QP%s completed.",
			mt_show_count(unsure_qps).text, mt_plural(unsure_qps));
	else
		mt_text_append(&result->headline, "no signaled send is waiting.");
	mt_text_list_add(&result->steps,
			 "If the process hangs, it may be waiting for a peer that does not send: "
			 "take snapshots of the others, and explain them together.");
	return true;
}

void mt_snapshot_view_free(struct mt_snapshot_view *view)
{
	if (!view)
		return;
	mt_map_free(&view->by_queue, free);
	free(view->qps.items);
	free(view);
}

const char *mt_completion_view_name(enum mt_completion_view view)
{
	static const char *const names[] = { "own", "later", "none", "unknown" };

	return names[view];
}
