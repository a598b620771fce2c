/* Set-up calls and firmware commands that failed, from a recording or a log. */
#include <errno.h>
#include <infiniband/verbs.h>

#include "analyze/explain/internal.h"
#include "base/units.h"
#include "decode/failed_call.h"
#include "hw/syndrome.h"
#include "trace/schema.h"

enum mt_call_symptom mt_call_symptom(const struct mt_failed_call_data *call)
{
	static const struct {
		const char *part;
		enum mt_call_symptom symptom;
	} names[] = {
		{ "modify_qp", MT_SYMPTOM_MODIFY_QP },
		{ "2INIT_QP", MT_SYMPTOM_MODIFY_QP },
		{ "2RTR_QP", MT_SYMPTOM_MODIFY_QP },
		{ "2RTS_QP", MT_SYMPTOM_MODIFY_QP },
		{ "reg_mr", MT_SYMPTOM_REG_MR },
		{ "reg_dmabuf", MT_SYMPTOM_REG_MR },
		{ "umem_reg", MT_SYMPTOM_REG_MR },
		{ "create_mkey", MT_SYMPTOM_REG_MR },
		{ "create_qp", MT_SYMPTOM_CREATE_QUEUE },
		{ "create_cq", MT_SYMPTOM_CREATE_QUEUE },
		{ "create_srq", MT_SYMPTOM_CREATE_QUEUE },
		{ "create_rmp", MT_SYMPTOM_CREATE_QUEUE },
		{ "create_ah", MT_SYMPTOM_CREATE_AH },
		{ "ibv_post_", MT_SYMPTOM_POST },
		{ "ibv_wr_complete", MT_SYMPTOM_POST },
	};

	for (size_t i = 0; i < MT_COUNT(names); i++)
		if (strcasestr(call->call, names[i].part))
			return names[i].symptom;
	return MT_SYMPTOM_OTHER_CALL;
}

/* A recorded process may get past its own failure, so each has its own. */
static bool is_alike(const struct mt_failed_call *known, const struct mt_origin *origin,
		     const struct mt_failed_call_data *data)
{
	return !strcmp(known->data.call, data->call) && known->data.error == data->error &&
	       known->data.new_state == data->new_state &&
	       known->data.firmware_syndrome == data->firmware_syndrome &&
	       (origin->method == MT_BY_LOG || known->origin->process == origin->process);
}

/* A free place, or that of a failure which its process got past; or NULL. */
static struct mt_failed_call *make_room(struct mt_diagnosis_result *result)
{
	if (result->call_count < MT_FAILED_CALLS_MAX)
		return &result->calls[result->call_count++];
	for (uint32_t i = result->call_count; i--;)
		if (result->calls[i].posted_since)
			return &result->calls[i];
	return NULL;
}

void mt_calls_entry(struct mt_diagnosis *diagnosis, const struct mt_entry *entry)
{
	struct mt_diagnosis_result *result = &diagnosis->result;
	const struct mt_record *record = entry->record;
	struct mt_failed_call *call = result->calls;
	struct mt_failed_call_data data;

	mt_record_get(record, &data, sizeof(data));
	result->failed_calls++;
	while (call < result->calls + result->call_count && !is_alike(call, record->origin, &data))
		call++;
	if (call == result->calls + result->call_count) {
		call = make_room(result);
		if (!call)
			return;
		*call = (struct mt_failed_call){ .origin = record->origin,
						 .data = data,
						 .number = record->number,
						 .line = record->line,
						 .first_ns = entry->at_ns,
						 .order = diagnosis->notices++ };
		if (record->origin->method != MT_BY_LOG)
			mt_stacks_name(mt_audit_stacks(diagnosis->analysis.used), record->origin,
				       &data.site, &call->stack);
	}
	call->count++;
	call->posted_since = call->made_since = call->ended_badly = false;
	diagnosis->watches_calls |= record->origin->method != MT_BY_LOG;
}

void mt_calls_watch(struct mt_diagnosis *diagnosis, const struct mt_entry *entry)
{
	const struct mt_record *record = entry->record;
	const bool made = mt_kind_has_site(record->kind) && entry->event == MT_CREATE;
	struct mt_process_data process = { 0 };

	if (record->kind == MT_PROCESS)
		mt_record_get(record, &process, offsetof(struct mt_process_data, command));
	else if (entry->role == MT_OTHER && !made)
		return;
	diagnosis->watches_calls = false;
	for (uint32_t i = 0; i < diagnosis->result.call_count; i++) {
		struct mt_failed_call *call = &diagnosis->result.calls[i];

		if (call->origin->process == record->origin->process) {
			call->posted_since |= entry->role == MT_POSTS;
			call->made_since |= made;
			call->ended_badly |= process.event == MT_DESTROY && process.code;
		}
		diagnosis->watches_calls |= !call->posted_since;
	}
}

/* Libraries probe what a device can do, and go on when a call fails. */
static bool is_fatal(const struct mt_failed_call *call)
{
	return call->origin->method == MT_BY_LOG ||
	       (!call->posted_since && (!call->made_since || call->ended_badly));
}

static uint32_t signs_of_errno(const struct mt_failed_call_data *call)
{
	if (call->firmware_status)
		return MT_SIGN_NO_MEMLOCK |
		       (mt_firmware_status_is_limit(call->firmware_status) ? MT_SIGN_NO_MEMORY :
			call->firmware_status == MT_FIRMWARE_BAD_PARAMETER ? MT_SIGN_BAD_ARGUMENT :
									     0);
	switch (call->error) {
	case ENOMEM:
	case EAGAIN:
	case ENOSPC:
		return MT_SIGN_NO_MEMORY;
	case ETIMEDOUT:
	case ENETUNREACH:
	case EHOSTUNREACH:
		return MT_SIGN_UNREACHABLE;
	case EINVAL:
	case ENODEV:
	case ENODATA:
	case EOPNOTSUPP:
		return MT_SIGN_BAD_ARGUMENT;
	default:
		return call->error == EFAULT ? MT_SIGN_BAD_ADDRESS : 0;
	}
}

static struct mt_cause_evidence evidence_of(const struct mt_diagnosis *diagnosis,
					    const struct mt_failed_call *call)
{
	const struct mt_failed_call_data *data = &call->data;
	const uint32_t flags = data->flags | mt_link_flags(diagnosis->analysis.join, call->origin);
	struct mt_cause_evidence evidence = { mt_call_symptom(data), 0, data->reporter };

	evidence.signs = signs_of_errno(data) | mt_address_signs(data->gid, data->peer_gid, flags) |
			 mt_input_signs(diagnosis, call->origin, call->line);
	if ((data->new_state && data->new_state != IBV_QPS_RTR) || strstr(data->call, "2RTS") ||
	    strstr(data->call, "2INIT"))
		evidence.signs |= MT_SIGN_NO_PATH;
	if (data->memlock_bytes == UINT64_MAX || data->by_library)
		evidence.signs |= MT_SIGN_NO_MEMLOCK;
	else if (data->memlock_bytes && data->length > data->memlock_bytes)
		evidence.signs |= MT_SIGN_LOW_MEMLOCK;
	return evidence;
}

static void append_logged(struct mt_text *text, const struct mt_failed_call_data *data)
{
	const char *const state = data->new_state ? mt_qp_state_name(data->new_state) : NULL;

	if (data->firmware_status) {
		mt_text_append(
			text, "the firmware command %s failed with status 0x%x (%s), syndrome 0x%x",
			data->call, data->firmware_status,
			mt_firmware_status_text(data->firmware_status), data->firmware_syndrome);
		return;
	}
	mt_text_append(text, "%s%s%s", data->call, state ? " to " : "", state ? state : "");
	if (data->arguments[0])
		mt_text_append(text, " (%s)", data->arguments);
	if (data->length && mt_call_symptom(data) == MT_SYMPTOM_REG_MR)
		mt_text_append(text, " of %s", mt_show_bytes(data->length).text);
	mt_text_append(text, " failed");
	if (mt_errno_name(data->error))
		mt_text_append(text, " with %s (%s, errno %u)", mt_errno_name(data->error),
			       strerror((int)data->error), data->error);
	else if (data->error)
		mt_text_append(text, " with errno %u", data->error);
}

static void word_call(const struct mt_diagnosis *diagnosis, struct mt_failed_call *call)
{
	const struct mt_cause_evidence evidence = evidence_of(diagnosis, call);
	struct mt_text_list causes = { 0 }, steps = { 0 };
	struct mt_text *text = &call->text;

	call->fatal = is_fatal(call);
	if (call->origin->method == MT_BY_LOG)
		append_logged(text, &call->data);
	else
		mt_text_append(text, "%s", mt_failed_call_text(&call->data).text);
	mt_append_caller(text, &call->stack);
	if (mt_origin_label(call->origin).text[0])
		mt_text_append(text, ",");
	mt_append_origin(text, call->origin);
	if (call->count > 1)
		mt_text_append(text, ", %s times", mt_show_count(call->count).text);
	mt_append_line(text, call->origin, call->line);
	mt_text_append(text, call->fatal ? "." : ". The program went on.");
	if (call->fatal && mt_tell_causes(&evidence, 1, &causes, &steps)) {
		call->cause = causes.items[0];
		call->step = steps.items[0];
	}
}

const struct mt_failed_call *mt_calls_finish(struct mt_diagnosis *diagnosis)
{
	struct mt_diagnosis_result *result = &diagnosis->result;
	const struct mt_failed_call *first = NULL;

	for (uint32_t i = 0; i < result->call_count; i++) {
		struct mt_failed_call *call = &result->calls[i];
		const bool is_other = mt_call_symptom(&call->data) == MT_SYMPTOM_OTHER_CALL;

		word_call(diagnosis, call);
		/* A kernel log has commands that fail for reasons of their own, as at boot. */
		if (call->fatal && (!first || (!is_other && (call->order < first->order ||
							     mt_call_symptom(&first->data) ==
								     MT_SYMPTOM_OTHER_CALL))))
			first = call;
	}
	return first;
}

void mt_calls_conclude(struct mt_diagnosis *diagnosis, const struct mt_failed_call *call)
{
	const struct mt_cause_evidence evidence = evidence_of(diagnosis, call);
	const struct mt_failed_call_data *data = &call->data;
	struct mt_diagnosis_result *result = &diagnosis->result;

	result->first_call = call;
	mt_text_append(&result->headline, "First error: %s", call->text.text);
	if (!(evidence.signs & MT_SIGN_INFINIBAND))
		mt_tell_addresses(data->gid, data->peer_gid, data->flags, &result->facts);
	if (mt_all_zero(data->gid, sizeof(data->gid)) && mt_show_gid(data->peer_gid).text[0])
		mt_text_list_add(&result->facts, "The peer is GID %s.",
				 mt_show_gid(data->peer_gid).text);
	if (data->memlock_bytes && data->memlock_bytes != UINT64_MAX &&
	    evidence.signs & MT_SIGN_NO_MEMORY)
		mt_text_list_add(&result->facts, "The process could lock %s of memory (ulimit -l).",
				 mt_show_bytes(data->memlock_bytes).text);
	if (data->firmware_status)
		mt_text_list_add(&result->facts,
				 "No meaning is published for firmware syndrome 0x%x.",
				 data->firmware_syndrome);
	if (data->text[0])
		mt_text_list_add(&result->facts, "The log says: %s", data->text);
	mt_tell_logged_clues(diagnosis, call->origin, call->line, &result->facts);
	mt_tell_causes(&evidence, MT_LIKELY_CAUSES_MAX, &result->causes, &result->steps);
}
