#include "output/explain/snapshot.h"

#include "base/units.h"
#include "output/prose.h"

/* Further QPs get one line each. */
#define QPS_IN_FULL 16

static void append_send(struct mt_text *line, const struct mt_viewed_send *send)
{
	const struct mt_request_ref *request = &send->request;

	mt_append_request(line, request);
	mt_append_buffers(line, request);
	if (send->view == MT_VIEW_OWN)
		mt_text_append(line, ": completion in view, %s", mt_status_text(request->status));
	else if (send->view == MT_VIEW_LATER)
		mt_text_append(line, ": over, as a later completion shows");
	else if (!(request->work.traits & MT_WQE_SIGNALED))
		mt_text_append(line, ": no completion in view, and unsignaled, so perhaps done");
	else
		mt_text_append(line, ": no completion in view%s",
			       send->view == MT_VIEW_UNKNOWN ? ", but one may have been missed" :
							       "");
}

static void print_send(struct mt_out *out, const struct mt_viewed_send *send)
{
	struct mt_text line = { "" };

	append_send(&line, send);
	mt_print_sentence(out, "    ", &line);
}

static void print_qp(struct mt_out *out, const struct mt_qp_view *qp, bool in_full)
{
	struct mt_text line = { "" };

	mt_text_append(&line, "QP 0x%x", qp->qpn);
	mt_append_origin(&line, qp->origin);
	mt_text_append(&line, ": %s send%s in view", mt_show_count(qp->sends).text,
		       mt_plural(qp->sends));
	if (qp->unfinished)
		mt_text_append(&line, ", %s of them with no completion",
			       mt_show_count(qp->unfinished).text);
	if (!in_full) {
		mt_text_append(&line, ". The last: ");
		append_send(&line, &qp->last[qp->last_count - 1]);
	}
	mt_print_sentence(out, "  ", &line);
	if (in_full && qp->unfinished > qp->last_count)
		print_send(out, &qp->oldest_unfinished);
	if (in_full && qp->unfinished > qp->last_count + 1)
		mt_out_str(out, "    ...\n");
	for (uint32_t i = 0; in_full && i < qp->last_count; i++)
		print_send(out, &qp->last[i]);
}

void mt_snapshot_view_print(struct mt_out *out, const struct mt_snapshot_view *view)
{
	if (!view || !view->qps.count)
		return;
	mt_out_str(out, "\nThe last sends of each QP\n");
	for (size_t i = 0; i < view->qps.count; i++)
		print_qp(out, view->qps.items[i], i < QPS_IN_FULL);
}

static void json_send(struct mt_json *json, const char *key, const struct mt_viewed_send *send)
{
	mt_json_object(json, key);
	mt_json_string(json, "completion", mt_completion_view_name(send->view));
	mt_json_request_ref(json, "request", &send->request);
	mt_json_end(json);
}

void mt_json_snapshot_view(struct mt_json *json, const struct mt_snapshot_view *view)
{
	if (!view)
		return;
	mt_json_array(json, "snapshot");
	for (size_t i = 0; i < view->qps.count; i++) {
		const struct mt_qp_view *qp = view->qps.items[i];

		mt_json_object(json, NULL);
		mt_json_place(json, qp->origin);
		mt_json_hex(json, "qpn", qp->qpn);
		mt_json_u64(json, "sends", qp->sends);
		mt_json_u64(json, "sends_without_completion", qp->unfinished);
		mt_json_bool(json, "waiting", qp->is_waiting);
		if (qp->unfinished)
			json_send(json, "oldest_without_completion", &qp->oldest_unfinished);
		else
			mt_json_null(json, "oldest_without_completion");
		mt_json_array(json, "last");
		for (uint32_t nth = 0; nth < qp->last_count; nth++)
			json_send(json, NULL, &qp->last[nth]);
		mt_json_end(json);
		mt_json_end(json);
	}
	mt_json_end(json);
}
