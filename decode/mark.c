#include "decode/mark.h"

#include <stdio.h>

#include "decode/clock.h"
#include "trace/schema.h"

static bool start(struct mt_mark *mark, enum mt_mark_kind kind, const char *name, uint32_t qpn)
{
	mark->kind = kind;
	mark->name = name ? name : "unknown";
	mark->qpn = qpn;
	mark->detail[0] = '\0';
	return true;
}

static bool take_completion(struct mt_mark *mark, const struct mt_completion *completion)
{
	if (completion->traits & MT_CQE_SIGNATURE)
		return start(mark, MT_MARK_ERROR, mt_cqe_opcode_name(completion->opcode),
			     MT_NO_NUMBER);
	if (completion->status == MT_STATUS_SUCCESS || completion->status == MT_STATUS_NONE ||
	    completion->status == MT_STATUS_FLUSH)
		return false;
	start(mark, MT_MARK_ERROR, mt_status_name(completion->status), completion->qpn);
	snprintf(mark->detail, sizeof(mark->detail), "%s, vendor syndrome 0x%x",
		 mt_status_text(completion->status), completion->vendor_syndrome);
	return true;
}

static bool take_line(struct mt_mark *mark, const struct mt_record *record)
{
	struct mt_error_line_data line;

	mt_record_get(record, &line, sizeof(line));
	if (line.flags & MT_LINE_HAS_STATUS && line.status == MT_STATUS_FLUSH)
		return false;
	start(mark, MT_MARK_ERROR,
	      line.flags & MT_LINE_HAS_STATUS ? mt_status_name(line.status) : NULL, record->number);
	mt_copy_text(mark->detail, sizeof(mark->detail), line.text);
	return true;
}

static bool take_loss(struct mt_mark *mark, const struct mt_record *record)
{
	struct mt_loss_data loss;

	mt_record_get(record, &loss, sizeof(loss));
	start(mark, MT_MARK_LOSS, mt_loss_name(loss.cause),
	      loss.element == MT_OF_QP ? record->number : MT_NO_NUMBER);
	mt_copy_text(mark->detail, sizeof(mark->detail), loss.text);
	return true;
}

static bool take_wire_event(struct mt_mark *mark, const struct mt_record *record)
{
	struct mt_wire_event_data event;

	mt_record_get(record, &event, sizeof(event));
	start(mark, MT_MARK_WIRE, mt_wire_event_name(event.event), record->number);
	if (event.event == MT_WIRE_PFC)
		snprintf(mark->detail, sizeof(mark->detail), "priorities 0x%x", event.code);
	else
		snprintf(mark->detail, sizeof(mark->detail), "PSN %u, code 0x%x", event.psn,
			 event.code);
	return true;
}

bool mt_wire_failure(const struct mt_entry *entry, uint8_t *status, int64_t *at_ns)
{
	struct mt_wire_message_data message;

	if (entry->record->kind != MT_WIRE_MESSAGE || entry->role != MT_POSTS)
		return false;
	mt_record_get(entry->record, &message, sizeof(message));
	if (!(message.flags & MT_WIRE_COMPLETED) || message.status == MT_STATUS_SUCCESS)
		return false;
	*status = (uint8_t)message.status;
	*at_ns = entry->at_ns;
	if (*at_ns != MT_NO_TIME)
		*at_ns += (int64_t)MT_MIN(message.duration_ns, (uint64_t)MT_TIME_LIMIT_NS);
	return true;
}

static bool take_wire_message(struct mt_mark *mark, const struct mt_entry *entry)
{
	uint8_t status;

	return mt_wire_failure(entry, &status, &mark->at_ns) && status != MT_STATUS_FLUSH &&
	       start(mark, MT_MARK_ERROR, mt_status_name(status), entry->record->number);
}

static bool take_async(struct mt_mark *mark, const struct mt_record *record)
{
	struct mt_async_data event;

	mt_record_get(record, &event, sizeof(event));
	return start(mark, MT_MARK_ASYNC, mt_async_event_name(event.type),
		     event.element == MT_OF_QP ? record->number : MT_NO_NUMBER);
}

bool mt_mark_take(struct mt_mark *mark, const struct mt_entry *entry)
{
	mark->at_ns = entry->at_ns;
	switch (entry->record->kind) {
	case MT_WIRE_MESSAGE:
		return take_wire_message(mark, entry);
	case MT_ERROR_LINE:
		return take_line(mark, entry->record);
	case MT_LOSS:
		return take_loss(mark, entry->record);
	case MT_WIRE_EVENT:
		return take_wire_event(mark, entry->record);
	case MT_ASYNC_EVENT:
		return take_async(mark, entry->record);
	default:
		return entry->role == MT_COMPLETES && take_completion(mark, &entry->completion);
	}
}

const char *mt_mark_kind_name(enum mt_mark_kind kind)
{
	static const char *const names[] = { "error", "loss", "wire event", "asynchronous event" };

	return names[kind];
}
