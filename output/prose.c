#include "output/prose.h"

#include "base/escape.h"

#define FRAMES_PRINTED_MAX 8
#define LABEL_WIDTH 13

void mt_print_sentence(struct mt_out *out, const char *prefix, const struct mt_text *sentence)
{
	mt_out_str(out, prefix);
	mt_out_text(out, sentence->text);
	mt_out_char(out, '\n');
}

void mt_print_sentences(struct mt_out *out, const char *heading, const struct mt_text_list *list)
{
	if (list->count)
		mt_out_printf(out, "\n%s\n", heading);
	for (uint32_t i = 0; i < list->count; i++)
		mt_print_sentence(out, "  - ", &list->items[i]);
}

void mt_print_stack(struct mt_out *out, const char *label, const struct mt_stack *stack)
{
	for (uint32_t i = 0; i < MT_MIN(stack->depth, FRAMES_PRINTED_MAX); i++) {
		struct mt_text line = { "" };

		mt_text_append(&line, "%-*s %s ", LABEL_WIDTH, i ? "" : label, i ? "by" : "in");
		mt_append_frame(&line, &stack->frames[i]);
		mt_print_sentence(out, "    ", &line);
	}
}

void mt_json_known_ns(struct mt_json *json, const char *key, int64_t ns)
{
	if (ns == MT_NO_TIME)
		mt_json_null(json, key);
	else
		mt_json_i64(json, key, ns);
}

void mt_json_known_hex(struct mt_json *json, const char *key, bool known, uint64_t value)
{
	if (known)
		mt_json_hex(json, key, value);
	else
		mt_json_null(json, key);
}

void mt_json_known_u64(struct mt_json *json, const char *key, bool known, uint64_t value)
{
	if (known)
		mt_json_u64(json, key, value);
	else
		mt_json_null(json, key);
}

void mt_json_known_text(struct mt_json *json, const char *key, const char *text)
{
	mt_json_string(json, key, text && text[0] ? text : NULL);
}

void mt_json_sentences(struct mt_json *json, const char *key, const struct mt_text_list *list)
{
	mt_json_array(json, key);
	for (uint32_t i = 0; i < list->count; i++)
		mt_json_string(json, NULL, list->items[i].text);
	mt_json_end(json);
}

void mt_json_stack(struct mt_json *json, const char *key, const struct mt_stack *stack)
{
	mt_json_array(json, key);
	for (uint32_t i = 0; i < stack->depth; i++) {
		const struct mt_stack_frame *frame = &stack->frames[i];

		mt_json_object(json, NULL);
		mt_json_known_text(json, "function", frame->function);
		mt_json_known_text(json, "file", frame->file);
		mt_json_known_u64(json, "line", frame->line, frame->line);
		mt_json_known_text(json, "module", frame->module);
		mt_json_hex(json, "offset", frame->offset);
		mt_json_end(json);
	}
	mt_json_end(json);
}

void mt_json_place(struct mt_json *json, const struct mt_origin *origin)
{
	mt_json_known_text(json, "host", origin->host);
	mt_json_known_u64(json, "rank", origin->rank >= 0, (uint64_t)origin->rank);
	mt_json_known_u64(json, "pid", origin->pid, origin->pid);
	mt_json_known_text(json, "device", origin->device);
}

void mt_json_request_ref(struct mt_json *json, const char *key, const struct mt_request_ref *ref)
{
	const struct mt_work *work = &ref->work;

	mt_json_object(json, key);
	mt_json_hex(json, ref->in_srq ? "srqn" : "qpn", ref->number);
	mt_json_string(json, "opcode", mt_op_name(work->op));
	mt_json_known_u64(json, "wqe_index", work->traits & MT_WQE_HAS_INDEX, work->index);
	mt_json_known_hex(json, "wr_id", ref->has_wr_id, ref->wr_id);
	mt_json_known_u64(json, "length", work->traits & MT_WQE_HAS_LENGTH, work->length);
	mt_json_bool(json, "signaled", work->traits & MT_WQE_SIGNALED);
	mt_json_bool(json, "inline", work->traits & MT_WQE_INLINE);
	mt_json_known_hex(json, "addr", work->sge_count, ref->sge.addr);
	mt_json_known_hex(json, "lkey", work->sge_count, ref->sge.lkey);
	mt_json_known_hex(json, "remote_addr", work->traits & MT_WQE_HAS_REMOTE, work->remote_addr);
	mt_json_known_hex(json, "rkey", work->traits & MT_WQE_HAS_REMOTE, work->rkey);
	mt_json_known_u64(json, "tid", ref->tid, ref->tid);
	mt_json_known_ns(json, "post_ns", ref->post_ns);
	mt_json_known_ns(json, "latency_ns", ref->latency_ns);
	mt_json_string(json, "outcome", mt_outcome_name(ref->outcome));
	mt_json_string(json, "status",
		       ref->status == MT_STATUS_NONE ? NULL : mt_status_name(ref->status));
	mt_json_end(json);
}
