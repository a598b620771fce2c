/* Gathers the signs that order and rule out causes, and tells the facts behind them. */
#include <infiniband/verbs.h>
#include <inttypes.h>

#include "analyze/explain/internal.h"

#define SMALLEST_MTU_BYTES 256

static const uint32_t clue_signs[MT_CLUE_COUNT] = {
	[MT_CLUE_IOMMU_FAULT] = MT_SIGN_IOMMU_FAULT,
	[MT_CLUE_LINK_DOWN] = MT_SIGN_LINK_DOWN,
	[MT_CLUE_MEMLOCK] = MT_SIGN_LOW_MEMLOCK,
	[MT_CLUE_PROCESS_DIED] = MT_SIGN_PEER_FAILED,
	[MT_CLUE_DEVICE_HEALTH] = MT_SIGN_DEVICE_FAILED,
};

void mt_evidence_entry(struct mt_diagnosis *diagnosis, const struct mt_entry *entry)
{
	struct mt_clue_line_data line;
	struct mt_logged_clue *clue;

	mt_record_get(entry->record, &line, sizeof(line));
	if (!line.clue || line.clue >= MT_CLUE_COUNT)
		return;
	clue = &diagnosis->clues[line.clue];
	if (!clue->origin)
		*clue = (struct mt_logged_clue){ entry->record->origin, entry->record->line, line };
}

/* A process that dies further down the same log is more likely a victim of the error. */
static bool bears_on(const struct mt_logged_clue *clue, const struct mt_origin *origin,
		     uint64_t line)
{
	return clue->origin && (clue->data.clue != MT_CLUE_PROCESS_DIED ||
				clue->origin->file != origin->file || clue->line < line);
}

uint32_t mt_input_signs(const struct mt_diagnosis *diagnosis, const struct mt_origin *origin,
			uint64_t line)
{
	const struct mt_diagnosis_result *result = &diagnosis->result;
	uint32_t signs = 0;

	for (uint32_t clue = 1; clue < MT_CLUE_COUNT; clue++)
		signs |= bears_on(&diagnosis->clues[clue], origin, line) ? clue_signs[clue] : 0;
	for (uint32_t i = 0; i < result->async_count; i++) {
		const struct mt_async *async = &result->asyncs[i];

		if (async->data.type == IBV_EVENT_PORT_ERR)
			signs |= MT_SIGN_LINK_DOWN;
		else if (async->data.type == IBV_EVENT_DEVICE_FATAL)
			signs |= MT_SIGN_DEVICE_FAILED;
		else if (async->fatal)
			signs |= MT_SIGN_PEER_FAILED;
	}
	for (uint32_t i = 0; i < result->call_count; i++)
		if (mt_call_symptom(&result->calls[i].data) == MT_SYMPTOM_MODIFY_QP &&
		    result->calls[i].origin->method == MT_BY_LOG)
			signs |= MT_SIGN_MODIFY_FAILED;
	return signs;
}

void mt_tell_logged_clues(const struct mt_diagnosis *diagnosis, const struct mt_origin *origin,
			  uint64_t line, struct mt_text_list *facts)
{
	static const char *const nouns[MT_CLUE_COUNT] = {
		[MT_CLUE_IOMMU_FAULT] = "an IOMMU fault",
		[MT_CLUE_LINK_DOWN] = "a link that went down",
		[MT_CLUE_MEMLOCK] = "a warning about locked memory",
		[MT_CLUE_PROCESS_DIED] = "a process that failed",
		[MT_CLUE_DEVICE_HEALTH] = "a report on a NIC's health",
	};

	for (uint32_t nth = 1; nth < MT_CLUE_COUNT; nth++) {
		const struct mt_logged_clue *clue = &diagnosis->clues[nth];
		struct mt_text *text;

		if (!bears_on(clue, origin, line))
			continue;
		text = mt_text_list_next(facts);
		mt_text_append(text, "The input also has %s", nouns[nth]);
		mt_append_line(text, clue->origin, clue->line);
		mt_text_append(text, "%s%s", clue->data.text[0] ? ": " : ".", clue->data.text);
	}
}

uint32_t mt_reporter_signs(const char *reporter)
{
	static const char *const libraries[] = { "NCCL", "UCX", "NVSHMEM", "Mooncake", "MPI" };

	for (size_t i = 0; i < MT_COUNT(libraries); i++)
		if (strstr(reporter, libraries[i]))
			return MT_SIGN_LIBRARY;
	return 0;
}

static uint32_t signs_of_op(enum mt_op op)
{
	const uint32_t traits = mt_op_traits(op);

	if (op == MT_OP_RECV)
		return MT_SIGN_NO_RESPONSE_DATA | MT_SIGN_NOT_ATOMIC;
	/* A WRITE with an immediate takes a receive, but not its buffer. */
	return (traits & MT_OP_HAS_REMOTE ? MT_SIGN_NO_RECEIVE : MT_SIGN_NO_RKEY) |
	       (traits & MT_OP_WRITES_LOCAL ? 0 : MT_SIGN_NO_RESPONSE_DATA) |
	       (traits & MT_OP_IS_ATOMIC ? MT_SIGN_ONE_PACKET : MT_SIGN_NOT_ATOMIC);
}

static uint32_t signs_of_request(const struct mt_failure *failure)
{
	const struct mt_error_line_data *error = &failure->first.error;
	const struct mt_queue *queue = failure->first.queue;
	const bool is_receive = error->flags & MT_LINE_RESPONDER;
	uint32_t signs = error->flags & MT_LINE_HAS_OP ? signs_of_op(error->op) : 0;

	signs |= (error->flags & MT_LINE_REQUESTER ? MT_SIGN_REQUESTER : 0) |
		 (is_receive ? MT_SIGN_RESPONDER : 0);
	/* An error in a receive would have come as its completion. */
	if (error->flags & MT_LINE_OF_QP)
		signs |= MT_SIGN_NO_RECEIVE;
	if (!is_receive && error->length && error->length <= SMALLEST_MTU_BYTES)
		signs |= MT_SIGN_ONE_PACKET;
	/* Only a READ's response can come to the requester in packets of the wrong size. */
	if (error->status == IBV_WC_LOC_LEN_ERR && !is_receive && signs & MT_SIGN_NO_RESPONSE_DATA)
		signs |= MT_SIGN_NO_PEER_MTU;
	if (queue && !queue->type_guessed && (queue->type == MT_QP_UD || queue->type == MT_QP_RAW))
		signs |= MT_SIGN_NO_PEER_MTU;
	return signs;
}

uint32_t mt_connection_signs(const struct mt_connection *connection)
{
	const struct mt_connection *reverse =
		mt_recorded_peer(connection) ? connection->reverse : NULL;

	return reverse && connection->settings.mtu_bytes &&
			       connection->settings.mtu_bytes == reverse->settings.mtu_bytes ?
		       MT_SIGN_NO_PEER_MTU :
		       0;
}

static bool worked_before(const struct mt_failure *failure)
{
	const struct mt_failure_context *context = &failure->context;
	const struct mt_queue *queue = failure->first.queue;

	for (uint32_t i = 0; queue && !queue->was_reset && i < context->earlier_count; i++)
		if (context->earlier[i].outcome == MT_COMPLETED &&
		    context->earlier[i].status == MT_STATUS_SUCCESS && queue->type != MT_QP_DC)
			return true;
	return false;
}

struct mt_cause_evidence mt_evidence_of(const struct mt_diagnosis *diagnosis,
					const struct mt_failure *failure, bool may_be_mlx5)
{
	const struct mt_error_report *first = &failure->first;
	const struct mt_error_line_data *error = &first->error;
	const struct mt_logged_end *other = mt_other_end(diagnosis, error);
	struct mt_cause_evidence evidence = { error->status, 0, error->reporter };

	evidence.signs = signs_of_request(failure) | mt_reporter_signs(error->reporter) |
			 mt_address_signs(error->gid, error->peer_gid, error->flags) |
			 mt_connection_signs(first->connection) |
			 mt_input_signs(diagnosis, first->origin, first->line);
	if (may_be_mlx5 && error->flags & MT_LINE_HAS_VENDOR &&
	    (error->vendor_syndrome == 0x51 || error->vendor_syndrome == 0x56))
		evidence.signs |= MT_SIGN_DMA_SYNDROME;
	if (worked_before(failure))
		evidence.signs |= MT_SIGN_WORKED_BEFORE;
	if (other && other->status == IBV_WC_RETRY_EXC_ERR)
		evidence.signs |= MT_SIGN_BOTH_ENDS_SILENT;
	/* The kernel's line about a QP is the responder's side of the error. */
	if (error->flags & MT_LINE_OF_QP && error->status == IBV_WC_REM_ACCESS_ERR)
		evidence.symptom = IBV_WC_LOC_ACCESS_ERR;
	return evidence;
}
