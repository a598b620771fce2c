#include "capture/log/error_line.h"

#include <strings.h>

#include "trace/record.h"

#define STATUS_MAX 23 /* IBV_WC_TM_RNDV_INCOMPLETE */
#define ABSENT UINT64_MAX

/* As UCX and the kernel's protocols name them. mlx5 registers and invalidates with a UMR. */
static const struct {
	const char *name;
	enum mt_op op;
} ops[] = {
	{ "NOP", MT_OP_NOP },
	{ "SEND", MT_OP_SEND },
	{ "SEND_IMM", MT_OP_SEND_IMM },
	{ "RDMA_WRITE", MT_OP_RDMA_WRITE },
	{ "WRITE", MT_OP_RDMA_WRITE },
	{ "RDMA_WRITE_IMM", MT_OP_RDMA_WRITE_IMM },
	{ "RDMA_READ", MT_OP_RDMA_READ },
	{ "READ", MT_OP_RDMA_READ },
	{ "CSWAP", MT_OP_ATOMIC_CS },
	{ "FETCH_ADD", MT_OP_ATOMIC_FA },
	{ "MASKED_CSWAP", MT_OP_ATOMIC_MASKED_CS },
	{ "MASKED_FETCH_ADD", MT_OP_ATOMIC_MASKED_FA },
	{ "MMO", MT_OP_MMO },
	{ "UMR", MT_OP_UMR },
	{ "MEMREG", MT_OP_UMR },
	{ "FAST", MT_OP_UMR },
	{ "FASTREG", MT_OP_UMR },
	{ "LOCALINV", MT_OP_UMR },
	{ "LOCAL_INV", MT_OP_UMR },
	{ "INV", MT_OP_UMR },
	{ "RECV", MT_OP_RECV },
};

static bool is_word(const struct mt_capture *capture, const char *word)
{
	return capture && mt_substring_size(capture->text) == strlen(word) &&
	       !strncasecmp(capture->text.at, word, strlen(word));
}

static uint64_t status_in_words(struct mt_substring text)
{
	uint64_t status = ABSENT;
	struct mt_match match = { 0 };
	size_t longest = 0;

	for (uint32_t i = 1; i <= STATUS_MAX; i++) {
		const char *words = mt_status_text(i);

		if (strlen(words) > longest && mt_pattern_search(words, text, &match)) {
			longest = strlen(words);
			status = i;
		}
	}
	return status;
}

static void set_op(struct mt_error_line_data *data, enum mt_op op)
{
	data->op = op;
	data->flags |= MT_LINE_HAS_OP | (op == MT_OP_RECV ? MT_LINE_RESPONDER : MT_LINE_REQUESTER);
}

static void add_side_and_op(struct mt_error_line_data *data, const struct mt_statement *statement)
{
	const struct mt_capture *side = mt_captured(&statement->match, "side");
	const struct mt_capture *op = mt_captured(&statement->match, "op");
	const uint64_t opcode = mt_captured_or(&statement->match, "opcode", ABSENT);
	const uint32_t flags = statement->form->flags;

	/* NCCL's "Recv" does not give the operation, since a receiver writes to its peer too. */
	if (flags & MT_LINE_FORMAT_REQUESTER || opcode == MT_CQE_REQ_ERR ||
	    is_word(side, "Requestor") || is_word(side, "Send"))
		data->flags |= MT_LINE_REQUESTER;
	if (flags & MT_LINE_FORMAT_RESPONDER || opcode == MT_CQE_RESP_ERR ||
	    is_word(side, "Responder"))
		data->flags |= MT_LINE_RESPONDER;
	for (size_t i = 0; i < MT_COUNT(ops); i++) {
		if (is_word(op, ops[i].name))
			set_op(data, ops[i].op);
	}
}

/* The word holds an opcode and a QP. Only the byte order that gives an opcode can be right. */
static void add_unswapped(struct mt_error_line *words, const struct mt_match *match)
{
	uint32_t word = (uint32_t)mt_captured_or(match, "raw_qpn", 0);
	uint16_t index = (uint16_t)mt_captured_or(match, "raw_index", 0);
	const bool as_is = mt_op_traits((enum mt_op)(word >> 24));
	const bool swapped = mt_op_traits((enum mt_op)(word & 0xff));

	if (as_is == swapped)
		return;
	if (swapped) {
		word = __builtin_bswap32(word);
		index = __builtin_bswap16(index);
	}
	words->qpn = word & 0xffffff;
	words->data.wqe_counter = index;
	words->data.flags |= MT_LINE_HAS_INDEX;
	set_op(&words->data, (enum mt_op)(word >> 24));
}

static bool is_ornament(char c)
{
	return mt_is_quoting(c) || c == '-' || c == '`';
}

static void add_text(struct mt_error_line_data *data, struct mt_substring text)
{
	size_t used = strlen(data->text);

	text.at = mt_skip(text.at, text.end, is_ornament);
	text.end = mt_skip_back(text.at, text.end, mt_is_space);
	if (used && used + 2 < sizeof(data->text))
		data->text[used++] = ' ';
	mt_substring_copy(data->text + used, sizeof(data->text) - used, text);
}

static void add_byte(uint8_t *field, uint32_t *flags, uint32_t flag, uint64_t value)
{
	if (value > UINT8_MAX)
		return;
	*field = (uint8_t)value;
	*flags |= flag;
}

bool mt_error_line_add(struct mt_error_line *words, const struct mt_statement *statement)
{
	const struct mt_match *match = &statement->match;
	const uint64_t syndrome = mt_captured_or(match, "syndrome", ABSENT);
	const uint64_t index = mt_captured_or(match, "index", ABSENT);
	const uint64_t qpn = mt_captured_or(match, "qpn", ABSENT);
	uint64_t status = mt_captured_or(match, "status", ABSENT);
	struct mt_error_line_data *data = &words->data;

	if (statement->form->flags & MT_LINE_FORMAT_WORDS) {
		const uint64_t named = status_in_words(match->span);

		if (named == ABSENT || (status != ABSENT && status != named))
			return false;
		status = named;
	}
	if (!status || (status != ABSENT && status > STATUS_MAX) ||
	    (syndrome != ABSENT && syndrome > UINT8_MAX))
		return false;
	if (status == ABSENT && syndrome != ABSENT)
		status = mt_status_from_syndrome((uint8_t)syndrome);
	add_byte(&data->status, &data->flags, MT_LINE_HAS_STATUS, status);
	add_byte(&data->syndrome, &data->flags, MT_LINE_HAS_SYNDROME, syndrome);
	add_byte(&data->vendor_syndrome, &data->flags, MT_LINE_HAS_VENDOR,
		 mt_captured_or(match, "vendor", ABSENT));
	add_byte(&data->hw_syndrome, &data->flags, MT_LINE_HAS_HW,
		 mt_captured_or(match, "hw", ABSENT));
	add_byte(&data->hw_syndrome_type, &data->flags, 0,
		 mt_captured_or(match, "hw_type", ABSENT));
	if (index <= UINT16_MAX) {
		data->wqe_counter = (uint16_t)index;
		data->flags |= MT_LINE_HAS_INDEX;
	}
	if (qpn <= 0xffffff)
		words->qpn = (uint32_t)qpn;
	if (statement->form->flags & MT_LINE_FORMAT_UNSWAPPED) {
		/* The type is the high half of a byte that it prints whole. */
		data->hw_syndrome_type >>= 4;
		add_unswapped(words, match);
	}
	add_side_and_op(data, statement);
	mt_copy_text(data->reporter, sizeof(data->reporter), statement->form->reporter);
	mt_captured_text(match, "peer", data->peer, sizeof(data->peer));
	add_text(data, statement->text);
	return true;
}
