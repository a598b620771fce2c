#include "output/entry_text.h"

#include <inttypes.h>

#include "base/escape.h"
#include "output/dump.h"
#include "output/object.h"
#include "output/table/value.h"

#define ROW_BYTES 16
#define ROW_WIDTH 35

/* The rows of hex on the left advance as the fields on the right reach them. */
struct page {
	struct mt_out *out;
	const uint8_t *bytes;
	size_t size;
	size_t shown; /* bytes whose row has been printed */
	int indent;
};

static void show_row(struct page *page)
{
	mt_out_printf(page->out, "%*s", page->indent, "");
	mt_dump_row(page->out, page->bytes + page->shown);
	page->shown += ROW_BYTES;
}

static void show_rows_before(struct page *page, size_t at)
{
	while (page->shown + ROW_BYTES <= at) {
		show_row(page);
		mt_out_char(page->out, '\n');
	}
}

static void begin_line(struct page *page, size_t at, const char *name)
{
	show_rows_before(page, at);
	if (page->shown <= at && page->shown + ROW_BYTES <= page->size)
		show_row(page);
	else
		mt_out_printf(page->out, "%*s", page->indent + ROW_WIDTH, "");
	mt_out_printf(page->out, " %4zu  %-17s ", at, name);
}

static void show_remark(struct page *page, size_t at, const char *name, const char *remark)
{
	begin_line(page, at, name);
	mt_out_printf(page->out, "%s\n", remark);
}

static const char *meaning(const struct mt_entry *entry, const struct mt_field *field,
			   uint64_t value)
{
	if (!strcmp(field->name, "opcode") && field->segment == MT_SEG_CQE)
		return mt_cqe_opcode_name(entry->completion.opcode);
	if (!strcmp(field->name, "opcode") || !strcmp(field->name, "wqe_opcode"))
		return mt_op_name((enum mt_op)value);
	if (!strcmp(field->name, "format"))
		return mt_cqe_format_name((enum mt_cqe_format)value);
	if (!strcmp(field->name, "syndrome"))
		return mt_status_text(entry->completion.status);
	if (!strcmp(field->name, "completion_mode"))
		return entry->work.traits & MT_WQE_SIGNALED ? "signaled" : "not signaled";
	if (!strcmp(field->name, "byte_count") && !value && entry->work.op != MT_OP_RECV)
		return "2 GiB";
	return NULL;
}

static void show_field(struct page *page, const struct mt_entry *entry,
		       const struct mt_field *field, size_t segment_at)
{
	const struct mt_value value = mt_field_value(field, page->bytes + segment_at);
	const char *words = meaning(entry, field, value.number);

	begin_line(page, segment_at + field->at, field->name);
	mt_out_value(page->out, value);
	if (words)
		mt_out_printf(page->out, "  %s", words);
	mt_out_char(page->out, '\n');
}

static void show_cqe(struct page *page, const struct mt_entry *entry)
{
	const size_t at = page->size - MT_CQE_BYTES;
	const enum mt_cqe_format format = mt_cqe_format(page->bytes + at);
	const uint32_t rare = MT_CQE_GOOD | MT_CQE_RESPONDER;

	if (entry->completion.opcode == MT_CQE_COMPRESSED && format != MT_CQE_FORMAT_COMPRESSED) {
		show_remark(page, at, "mini-CQEs", "of the compressed CQE before");
		return;
	}
	if (format == MT_CQE_SCATTER_32 || (format == MT_CQE_SCATTER_64 && at))
		show_remark(page, format == MT_CQE_SCATTER_32 ? at : 0, "payload",
			    entry->record->flags & MT_PAYLOAD_ZEROED ? "zeroed" :
								       "scattered into the entry");
	for (const struct mt_field *field = mt_cqe_fields; field->name; field++) {
		/* Most of what a receive may say about its packet is 0, and would bury the rest. */
		const bool optional = field->needs & (MT_CQE_HAS_HEADERS | MT_CQE_HAS_APP) ||
				      field->needs == rare;

		if (mt_field_valid(field, entry->completion.traits) && !field->composite &&
		    (!optional || mt_field_get(field, page->bytes + at)))
			show_field(page, entry, field, at);
	}
}

static void show_segment(struct page *page, const struct mt_entry *entry, enum mt_segment segment,
			 size_t at)
{
	const char *payload = entry->record->flags & MT_PAYLOAD_ZEROED ? "zeroed" : "from here";

	for (const struct mt_field *field = mt_wqe_fields; field->name; field++)
		if (field->segment == segment && mt_field_valid(field, entry->work.traits) &&
		    !field->composite)
			show_field(page, entry, field, at);
	if (segment == MT_SEG_INLINE && entry->layout.inline_bytes)
		show_remark(page, at + 4, "payload", payload);
	if (segment == MT_SEG_ETH && entry->layout.header_bytes)
		show_remark(page, at + 14, "packet header", payload);
}

static void show_wqe(struct page *page, const struct mt_entry *entry)
{
	const struct mt_wqe_layout *layout = &entry->layout;

	for (size_t at = 0; at < page->size; at += MT_WQE_UNIT_BYTES) {
		const size_t pointer_at = layout->at[MT_SEG_POINTER];

		for (enum mt_segment segment = MT_SEG_CTRL; segment < MT_SEG_COUNT; segment++)
			if (layout->at[segment] == at ||
			    (segment == MT_SEG_POINTER && at > pointer_at &&
			     at < pointer_at + (size_t)entry->work.sge_count * MT_WQE_UNIT_BYTES))
				show_segment(page, entry, segment, at);
	}
}

void mt_entry_print_fields(struct mt_out *out, const struct mt_entry *entry, int indent)
{
	const struct mt_record *record = entry->record;
	struct page page = { out, record->data, record->size, 0, indent };
	char members[4096];

	if (mt_schema_of(record->kind)->bytes) {
		mt_object_format(members, sizeof(members), record);
		mt_out_printf(out, "%*s", indent, "");
		mt_out_text(out, members);
		mt_out_char(out, '\n');
		return;
	}
	if (record->kind == MT_CQE)
		show_cqe(&page, entry);
	else
		show_wqe(&page, entry);
	show_rows_before(&page, page.size);
}

static void describe_work(struct mt_out *out, const struct mt_queue *queue,
			  const struct mt_work *work)
{
	mt_out_str(out, mt_op_name(work->op));
	if (work->traits & MT_WQE_HAS_LENGTH)
		mt_out_printf(out, " of %" PRIu64 " bytes", work->length);
	if (queue)
		mt_out_printf(out, " on %s 0x%x", queue->is_srq ? "SRQ" : "QP", queue->number);
	if (work->qp_type != MT_QP_UNKNOWN)
		mt_out_printf(out, " (%s%s)", mt_qp_type_name(work->qp_type),
			      work->traits & MT_WQE_TYPE_GUESSED ? ", guessed" : "");
	if (work->traits & MT_WQE_HAS_INDEX)
		mt_out_printf(out, ", index %u", work->index);
	if (work->traits & MT_WQE_MALFORMED)
		mt_out_str(out, ", malformed: its segments do not fit its size");
}

static void describe_completion(struct mt_out *out, const struct mt_record *record,
				const struct mt_completion *completion)
{
	mt_out_str(out, mt_cqe_opcode_name(completion->opcode));
	if (completion->traits & MT_CQE_REQUESTER)
		mt_out_printf(out, " for %s", mt_op_name(completion->op));
	if (completion->traits & MT_CQE_HAS_LENGTH)
		mt_out_printf(out, " of %u bytes", completion->byte_cnt);
	if (completion->traits & MT_CQE_PAGE_FAULT)
		mt_out_str(out, " for a page fault, which is no error,");
	if (completion->traits & MT_CQE_HAS_QUEUE)
		mt_out_printf(out, " on QP 0x%x", completion->qpn);
	if (record->number != MT_NO_NUMBER)
		mt_out_printf(out, ", CQ 0x%x", record->number);
	if (completion->status != MT_STATUS_NONE)
		mt_out_printf(out, ": %s (%s)", mt_status_name(completion->status),
			      mt_status_text(completion->status));
	if (completion->opcode == MT_CQE_COMPRESSED)
		mt_out_str(out, ": it stands for several completions, which are not expanded");
}

static void show_time(struct mt_out *out, const char *label, int64_t ns)
{
	if (ns != MT_NO_TIME)
		mt_out_printf(out, ", %s %" PRId64 " ns", label, ns);
}

static void end_heading(struct mt_out *out, const struct mt_record *record)
{
	const struct mt_origin_label label = mt_origin_label(record->origin);

	if (record->flags & MT_HAS_WR_ID)
		mt_out_printf(out, ", wr_id %" PRIu64, record->wr_id);
	if (record->line)
		mt_out_printf(out, ", %s %" PRIu64,
			      record->origin->method == MT_BY_PCAP ? "packet" : "line",
			      record->line);
	if (label.text[0]) {
		mt_out_str(out, " [");
		mt_out_text(out, label.text);
		mt_out_str(out, record->origin->flags & MT_SIMULATED ? ", simulated]" : "]");
	}
	mt_out_char(out, '\n');
}

void mt_entry_print(struct mt_out *out, const struct mt_entry *entry, int indent)
{
	const struct mt_record *record = entry->record;
	const struct mt_schema *schema = mt_schema_of(record->kind);

	mt_out_printf(out, "%*s%s ", indent, "",
		      schema->bytes	     ? schema->name :
		      record->kind == MT_CQE ? "CQE" :
					       "WQE");
	if (entry->role == MT_POSTS)
		describe_work(out, entry->queue, &entry->work);
	else if (entry->role == MT_COMPLETES)
		describe_completion(out, record, &entry->completion);
	else if (record->number != MT_NO_NUMBER)
		mt_out_printf(out, "0x%x", record->number);
	else
		mt_out_str(out, "record");
	show_time(out, "NIC time", entry->nic_ns);
	show_time(out, "host time", entry->host_ns);
	end_heading(out, record);
	mt_entry_print_fields(out, entry, indent + 2);
}

void mt_request_print(struct mt_out *out, const struct mt_request *request)
{
	struct mt_entry entry;

	mt_out_str(out, "Request ");
	describe_work(out, request->queue, &request->work);
	mt_out_printf(out, ": %s", mt_outcome_name(request->outcome));
	if (request->status != MT_STATUS_NONE)
		mt_out_printf(out, ", %s", mt_status_name(request->status));
	if (mt_request_latency_ns(request) != MT_NO_TIME)
		mt_out_printf(out, ", %" PRId64 " ns to its %s time",
			      mt_request_latency_ns(request),
			      mt_clock_kind_name(request->complete_clock));
	mt_out_char(out, '\n');
	if (request->posting) {
		mt_entry_of_request(&entry, request);
		mt_entry_print(out, &entry, 2);
	}
	if (request->outcome == MT_COMPLETED && request->completing) {
		mt_entry_decode(&entry, request->completing, request->work.qp_type);
		entry.completion = *request->completion;
		entry.nic_ns = request->nic_ns;
		entry.host_ns = request->poll_ns;
		mt_entry_print(out, &entry, 2);
	}
}
