#include "capture/log/fields.h"

#include <arpa/inet.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <strings.h>

#include "hw/opcode.h"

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

/* A field that is not here has 32 bits. */
static const uint64_t largest[MT_FIRST_TEXT_FIELD] = {
	[MT_FIELD_STATUS] = IBV_WC_TM_RNDV_INCOMPLETE,
	[MT_FIELD_NUMBER] = EHWPOISON,
	[MT_FIELD_CODE] = EHWPOISON,
	[MT_FIELD_ERRNO] = EHWPOISON,
	[MT_FIELD_EVENT_NUMBER] = IBV_EVENT_WQ_FATAL,
	[MT_FIELD_SYNDROME] = UINT8_MAX,
	[MT_FIELD_VENDOR] = UINT8_MAX,
	[MT_FIELD_HW] = UINT8_MAX,
	[MT_FIELD_HW_TYPE] = UINT8_MAX,
	[MT_FIELD_PORT] = UINT8_MAX,
	[MT_FIELD_QPN] = 0xffffff,
	[MT_FIELD_CQN] = 0xffffff,
	[MT_FIELD_PEER_QPN] = 0xffffff,
	[MT_FIELD_INDEX] = UINT16_MAX,
	[MT_FIELD_RAW_INDEX] = UINT16_MAX,
	[MT_FIELD_PEER_LID] = UINT16_MAX,
	[MT_FIELD_RANK] = INT32_MAX,
	[MT_FIELD_PEER_RANK] = INT32_MAX,
	[MT_FIELD_LENGTH] = UINT64_MAX,
};

void mt_message_set(struct mt_message *message, enum mt_term_field field, uint64_t value,
		    bool doubtful)
{
	const uint64_t bit = UINT64_C(1) << field;

	message->values[field] = value;
	message->known |= bit;
	message->doubtful = doubtful ? message->doubtful | bit : message->doubtful & ~bit;
}

void mt_message_set_text(struct mt_message *message, enum mt_term_field field,
			 struct mt_substring text)
{
	mt_substring_copy(message->texts[field - MT_FIRST_TEXT_FIELD], sizeof(message->texts[0]),
			  text);
	message->known |= UINT64_C(1) << field;
}

static bool take_op(struct mt_message *message, struct mt_substring word)
{
	for (size_t i = 0; i < MT_COUNT(ops); i++) {
		if (mt_substring_size(word) == strlen(ops[i].name) &&
		    !strncasecmp(word.at, ops[i].name, mt_substring_size(word))) {
			mt_message_set(message, MT_FIELD_OP, ops[i].op, false);
			return true;
		}
	}
	return false;
}

/* People replace an address with "...", "xxx" or "<PEER>" before they paste a line. */
static bool is_peer(struct mt_substring text, bool of_form)
{
	const char *const port = memchr(text.at, '<', mt_substring_size(text));
	const struct mt_substring name = { text.at, port ? port : text.end };
	const char *at = name.at;

	if (name.at == name.end || mt_substring_starts(name, "0x") ||
	    !(mt_is_alnum(*name.at) || *name.at == ':'))
		return false;
	while (at < name.end && !mt_is_digit(*at))
		at++;
	return at < name.end || port || (of_form && !mt_substring_starts(name, "with"));
}

/* One that was partly hidden still says what kind it is. */
static bool is_gid(struct mt_substring text)
{
	char address[INET6_ADDRSTRLEN + 1];
	uint8_t gid[16];

	mt_substring_copy(address, sizeof(address), text);
	return inet_pton(AF_INET6, address, gid) == 1 || inet_pton(AF_INET, address, gid) == 1 ||
	       strstr(address, "link-local") ||
	       (strpbrk(address, "xX*") &&
		(!strncasecmp(address, "fe80:", 5) || !strncasecmp(address, "::ffff:", 7)));
}

static bool is_trailing(char c)
{
	return c == ':' || c == '.';
}

static bool take_text(struct mt_message *message, enum mt_term_field field,
		      struct mt_substring text, bool of_form)
{
	text.end = mt_skip_back(text.at, text.end, is_trailing);
	if (text.at == text.end || (field == MT_FIELD_PEER && !is_peer(text, of_form)) ||
	    ((field == MT_FIELD_GID || field == MT_FIELD_PEER_GID) && !is_gid(text)))
		return false;
	mt_message_set_text(message, field, text);
	return true;
}

bool mt_message_capture(struct mt_message *message, enum mt_term_field field,
			const struct mt_capture *capture, bool of_form)
{
	const struct mt_substring text = capture->text;
	const bool in_doubt = capture->type == 'u' && capture->value > 9 &&
			      mt_skip(text.at, text.end, mt_is_digit) == text.end;

	if (!field || (mt_message_has(message, field) && !of_form))
		return false;
	if (field >= MT_FIRST_TEXT_FIELD)
		return take_text(message, field, text, of_form);
	if (field == MT_FIELD_OP)
		return take_op(message, text);
	if (capture->value > (largest[field] ? largest[field] : UINT32_MAX))
		return false;
	/* QPs 0 and 1 are the port's own, and programs number theirs from there too. */
	if (field == MT_FIELD_QPN && capture->type == 'u' && mt_substring_size(text) == 1)
		return false;
	mt_message_set(message, field, capture->value, in_doubt);
	return true;
}
