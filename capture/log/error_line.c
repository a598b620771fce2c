#include "capture/log/error_line.h"

#include <arpa/inet.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <strings.h>

#include "hw/cqe.h"
#include "hw/syndrome.h"

#define VALUE(field) mt_message_value(message, MT_FIELD_##field)
#define HAS(field) mt_message_has(message, MT_FIELD_##field)
#define TEXT(field) mt_message_text(message, MT_FIELD_##field)

/* A line that a second one follows leaves it this much of the quote. */
#define AWAITED_CHARS 260

static bool is_ornament(char c)
{
	return mt_is_quoting(c) || c == '-' || c == '`';
}

void mt_error_line_quote(char *quote, size_t size, struct mt_substring text,
			 const struct mt_message *message)
{
	const size_t wanted = message->end - message->start +
			      (message->cues & MT_SAYS_AWAITS ? AWAITED_CHARS : 0);
	size_t used = strlen(quote);

	text.end = text.at + message->end;
	text.at += used || wanted >= size ? message->first_term : message->start;
	text.at = mt_skip(text.at, text.end, is_ornament);
	text.end = mt_skip_back(text.at, text.end, mt_is_space);
	if (used && used + 2 < size)
		quote[used++] = ' ';
	mt_substring_copy(quote + used, size - used, text);
}

/* Returns what a GID that was hidden before the line was pasted still shows. */
static uint32_t put_gid(uint8_t gid[16], const char *text)
{
	if (inet_pton(AF_INET, text, gid + 12) == 1)
		gid[10] = gid[11] = 0xff;
	else if (*text && inet_pton(AF_INET6, text, gid) != 1)
		return *text == ':' ? MT_LINE_ROCE : MT_LINE_LINK_LOCAL;
	return gid[10] == 0xff && gid[11] == 0xff && mt_all_zero(gid, 10) ? MT_LINE_ROCE : 0;
}

static uint32_t flags_of(const struct mt_message *message)
{
	static const uint32_t flags[][2] = {
		{ MT_SAYS_OTHER_VENDOR, MT_LINE_OTHER_VENDOR }, { MT_SAYS_ROCE, MT_LINE_ROCE },
		{ MT_SAYS_INFINIBAND, MT_LINE_INFINIBAND },	{ MT_SAYS_OF_QP, MT_LINE_OF_QP },
		{ MT_SAYS_LAST_ERROR, MT_LINE_LAST_ERROR },
	};
	uint32_t result = 0;

	for (size_t i = 0; i < MT_COUNT(flags); i++)
		result |= message->cues & flags[i][0] ? flags[i][1] : 0;
	return result;
}

static bool base_is_unknown(const struct mt_message *message, enum mt_term_field field)
{
	return mt_message_doubts(message, field) && !(message->cues & MT_SAYS_DECIMAL);
}

static void put_status(struct mt_error_line_data *data, const struct mt_message *message)
{
	data->status = mt_message_status(message);
	data->flags |= data->status ? MT_LINE_HAS_STATUS : 0;
	if (message->means == MT_BY_NUMBER && base_is_unknown(message, MT_FIELD_STATUS) &&
	    mt_digits_as_hex(data->status) <= IBV_WC_TM_RNDV_INCOMPLETE)
		data->flags |= MT_LINE_STATUS_MAY_BE_HEX;
	/* The kernel's line about a QP gives the syndrome in the words of the status so numbered.
	 */
	data->syndrome = (uint8_t)(message->cues & MT_SAYS_OF_QP   ? VALUE(NAMED) :
				   message->means & MT_BY_SYNDROME ? VALUE(SYNDROME) :
								     0);
	data->flags |= data->syndrome ? MT_LINE_HAS_SYNDROME : 0;
}

/* Of two readings, the one that has been seen with this status goes first. */
static void put_vendor_syndrome(struct mt_error_line_data *data, const struct mt_message *message)
{
	const uint8_t syndrome = mt_syndrome_from_status(data->status);
	const uint64_t hex = mt_digits_as_hex(VALUE(VENDOR));

	data->vendor_syndrome = (uint8_t)VALUE(VENDOR);
	data->flags |= HAS(VENDOR) ? MT_LINE_HAS_VENDOR : 0;
	if (!base_is_unknown(message, MT_FIELD_VENDOR) || hex > UINT8_MAX)
		return;
	if (!(message->cues & MT_SAYS_OTHER_VENDOR) && mt_syndromes_seen(syndrome, (uint8_t)hex) &&
	    !mt_syndromes_seen(syndrome, data->vendor_syndrome)) {
		data->vendor_syndrome = (uint8_t)hex;
		data->flags |= MT_LINE_VENDOR_MAY_BE_DECIMAL;
	} else {
		data->flags |= MT_LINE_VENDOR_MAY_BE_HEX;
	}
}

static void set_op(struct mt_error_line_data *data, enum mt_op op)
{
	data->op = op;
	data->flags |= MT_LINE_HAS_OP | (op == MT_OP_RECV ? MT_LINE_RESPONDER : MT_LINE_REQUESTER);
}

/* The word holds an opcode and a QP. Only the byte order that gives an opcode can be right. */
static void put_unswapped(struct mt_error_line_data *data, const struct mt_message *message,
			  uint32_t *qpn)
{
	uint32_t word = (uint32_t)VALUE(RAW_QPN);
	const uint16_t index = (uint16_t)VALUE(RAW_INDEX);
	const bool as_is = mt_op_traits((enum mt_op)(word >> 24));
	const bool swapped = mt_op_traits((enum mt_op)(word & 0xff));

	/* The type is the high half of a byte that these lines print whole. */
	data->hw_syndrome_type >>= 4;
	if (as_is == swapped)
		return;
	word = swapped ? __builtin_bswap32(word) : word;
	*qpn = word & 0xffffff;
	data->wqe_counter = swapped ? __builtin_bswap16(index) : index;
	data->flags |= HAS(RAW_INDEX) ? MT_LINE_HAS_INDEX : 0;
	set_op(data, (enum mt_op)(word >> 24));
}

static void put_request(struct mt_error_line_data *data, const struct mt_message *message)
{
	if (HAS(OP))
		set_op(data, (enum mt_op)VALUE(OP));
	else if (message->cues & MT_SAYS_RESPONDER || VALUE(OPCODE) == MT_CQE_RESP_ERR)
		data->flags |= MT_LINE_RESPONDER;
	else if (message->cues & MT_SAYS_REQUESTER || VALUE(OPCODE) == MT_CQE_REQ_ERR)
		data->flags |= MT_LINE_REQUESTER;
	data->wqe_counter = (uint16_t)VALUE(INDEX);
	data->flags |= HAS(INDEX) ? MT_LINE_HAS_INDEX : 0;
	data->length = VALUE(LENGTH);
	data->lkey = (uint32_t)VALUE(LKEY);
	data->rkey = (uint32_t)VALUE(RKEY);
}

static void put_peer(struct mt_error_line_data *data, const struct mt_message *message)
{
	mt_copy_text(data->peer, sizeof(data->peer), TEXT(PEER));
	data->peer_qpn = (uint32_t)VALUE(PEER_QPN);
	data->peer_lid = (uint32_t)VALUE(PEER_LID);
	data->peer_rank = (uint32_t)VALUE(PEER_RANK);
	data->flags |= (HAS(PEER_RANK) ? MT_LINE_HAS_PEER_RANK : 0) |
		       put_gid(data->gid, TEXT(GID)) | put_gid(data->peer_gid, TEXT(PEER_GID));
}

static void put_data(struct mt_candidate *candidate, enum mt_kind kind, const void *data,
		     size_t size)
{
	memcpy(candidate->bytes, data, size);
	mt_record_set(&candidate->record, candidate->bytes, size);
	candidate->record.kind = kind;
}

static const char *reporter_of(const struct mt_message *message)
{
	return message->reporter ? message->reporter : "the program";
}

static void put_completion(const struct mt_error_line *line, struct mt_candidate *candidate)
{
	const struct mt_message *message = &line->message;
	struct mt_error_line_data data = {
		.flags = flags_of(message) | (HAS(HW) ? MT_LINE_HAS_HW : 0),
		.hw_syndrome = (uint8_t)VALUE(HW),
		.hw_syndrome_type = (uint8_t)VALUE(HW_TYPE),
	};

	_Static_assert(sizeof(data) <= sizeof(candidate->bytes), "an error line fits");
	put_status(&data, message);
	put_vendor_syndrome(&data, message);
	put_request(&data, message);
	put_peer(&data, message);
	if (HAS(RAW_QPN))
		put_unswapped(&data, message, &candidate->record.number);
	if (base_is_unknown(message, MT_FIELD_QPN) && mt_digits_as_hex(VALUE(QPN)) <= 0xffffff)
		data.flags |= MT_LINE_QPN_MAY_BE_HEX;
	mt_copy_text(data.reporter, sizeof(data.reporter), reporter_of(message));
	memcpy(data.text, line->text, sizeof(data.text));
	put_data(candidate, MT_ERROR_LINE, &data, sizeof(data));
}

static enum mt_element element_of(uint32_t type)
{
	if (type == IBV_EVENT_CQ_ERR)
		return MT_OF_CQ;
	if (type <= IBV_EVENT_PATH_MIG_ERR || type == IBV_EVENT_QP_LAST_WQE_REACHED)
		return MT_OF_QP;
	if (type == IBV_EVENT_SRQ_ERR || type == IBV_EVENT_SRQ_LIMIT_REACHED)
		return MT_OF_SRQ;
	return type == IBV_EVENT_DEVICE_FATAL || type == IBV_EVENT_WQ_FATAL ? MT_OF_DEVICE :
									      MT_OF_PORT;
}

static void put_event(const struct mt_message *message, struct mt_candidate *candidate)
{
	struct mt_async_data data = {
		.type = (uint32_t)(HAS(EVENT) ? VALUE(EVENT) : VALUE(EVENT_NUMBER)),
		.flags = flags_of(message),
		.cq_syndrome = HAS(CQN) ? (uint32_t)VALUE(SYNDROME) : 0,
	};

	data.element = element_of(data.type);
	if (!HAS(EVENT) && base_is_unknown(message, MT_FIELD_EVENT_NUMBER) &&
	    mt_digits_as_hex(data.type) <= IBV_EVENT_WQ_FATAL)
		data.flags |= MT_LINE_STATUS_MAY_BE_HEX;
	if (data.element == MT_OF_CQ && HAS(CQN))
		candidate->record.number = (uint32_t)VALUE(CQN);
	else if (data.element == MT_OF_PORT && HAS(PORT))
		candidate->record.number = (uint32_t)VALUE(PORT);
	else if (data.element != MT_OF_QP)
		candidate->record.number = MT_NO_NUMBER;
	mt_copy_text(data.reporter, sizeof(data.reporter), reporter_of(message));
	put_data(candidate, MT_ASYNC_EVENT, &data, sizeof(data));
}

/* These calls return their errno. A 1 is rather a program's own code for any failure. */
static uint32_t errno_of(const struct mt_message *message)
{
	const uint64_t returned = HAS(CODE) ? VALUE(CODE) : VALUE(NUMBER);

	return (uint32_t)(HAS(ERRNO) ? VALUE(ERRNO) : returned > 1 ? returned : 0);
}

static void put_call(const struct mt_error_line *line, struct mt_candidate *candidate)
{
	const struct mt_message *message = &line->message;
	struct mt_failed_call_data data = {
		.site.cpu = -1,
		.error = errno_of(message),
		.length = VALUE(LENGTH),
		.peer_lid = (uint32_t)VALUE(PEER_LID),
		.firmware_status = (uint32_t)VALUE(FIRMWARE_STATUS),
		.firmware_syndrome = (uint32_t)VALUE(FIRMWARE_SYNDROME),
	};

	_Static_assert(sizeof(data) <= sizeof(candidate->bytes), "a failed call fits");
	data.flags = flags_of(message) | put_gid(data.gid, TEXT(GID)) |
		     put_gid(data.peer_gid, TEXT(PEER_GID));
	mt_copy_text(data.call, sizeof(data.call), TEXT(CALL));
	if (!strcmp(data.call, "ibv_modify_qp") && HAS(NEW_STATE)) {
		data.new_state = (uint32_t)VALUE(NEW_STATE);
		data.state = data.new_state - 1;
	}
	if (HAS(GID_INDEX))
		snprintf(data.arguments, sizeof(data.arguments), "sgid_index=%u",
			 (unsigned int)VALUE(GID_INDEX));
	mt_copy_text(data.reporter, sizeof(data.reporter), reporter_of(message));
	memcpy(data.text, line->text, sizeof(data.text));
	put_data(candidate, MT_FAILED_CALL, &data, sizeof(data));
}

static void put_clue(const struct mt_error_line *line, struct mt_candidate *candidate)
{
	struct mt_clue_line_data data = { .clue = (uint32_t)line->message.values[MT_FIELD_CLUE] };

	mt_copy_text(data.text, sizeof(data.text), line->text);
	candidate->record.number = MT_NO_NUMBER;
	put_data(candidate, MT_CLUE_LINE, &data, sizeof(data));
}

void mt_error_line_put(const struct mt_error_line *line, struct mt_candidate *candidate)
{
	const struct mt_message *message = &line->message;

	candidate->record.number = HAS(QPN) ? (uint32_t)VALUE(QPN) : MT_NO_NUMBER;
	candidate->record.position = 0;
	candidate->record.qp_type = MT_QP_UNKNOWN;
	candidate->record.flags &= MT_HAS_HOST_TIME;
	candidate->state = MT_CANDIDATE_WHOLE;
	if (message->kind == MT_MESSAGE_COMPLETION)
		put_completion(line, candidate);
	else if (message->kind == MT_MESSAGE_EVENT)
		put_event(message, candidate);
	else if (message->kind == MT_MESSAGE_CALL)
		put_call(line, candidate);
	else if (message->kind == MT_MESSAGE_CLUE)
		put_clue(line, candidate);
	else
		candidate->state = MT_CANDIDATE_VOID;
}
