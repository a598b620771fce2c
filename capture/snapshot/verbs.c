/*
 * The public structures are libibverbs' ABI. libmlx5's private members follow them and move from
 * one release to the next, so those are known by how their values fit together, not by offset.
 */
#include "capture/snapshot/verbs.h"

#include "hw/cqe.h"
#include "hw/wqe.h"

/* What is searched behind a public structure. */
#define QP_WORDS 256
#define CQ_WORDS 128
/* A send queue's start, its size and its end lie within so many words of each other. */
#define SEND_QUEUE_WORDS 16
/* And a buffer's address within so many of the start of its description. */
#define BUFFER_WORDS 4
#define SEND_BLOCKS_MAX (1 << 15)
#define CQ_ENTRIES_MAX (1 << 22)
#define HANDLES_MAX (1 << 24)
#define LARGEST_PAGE_BYTES (64 << 10)

#define MEMBER(bytes, type, member) mt_le64((bytes) + offsetof(struct type, member))

static bool is_pointer(uint64_t word)
{
	return word >= LARGEST_PAGE_BYTES && !(word % sizeof(uint64_t)) && !(word >> 57);
}

static bool is_power_of_two(uint64_t value)
{
	return value && !(value & (value - 1));
}

static bool holds_number(const uint64_t *words, size_t count, uint64_t number)
{
	for (size_t i = 0; i < count; i++)
		if ((uint32_t)words[i] == number || words[i] >> 32 == number)
			return true;
	return false;
}

static void find_send_ring(struct mt_memory *memory, uint64_t address, struct mt_verbs_qp *qp)
{
	uint64_t words[QP_WORDS];

	mt_memory_read(memory, address + sizeof(struct ibv_qp), words, sizeof(words));
	for (size_t start = 0; start + SEND_QUEUE_WORDS < QP_WORDS; start++) {
		if (!is_pointer(words[start]) || words[start] % MT_WQE_BLOCK_BYTES)
			continue;
		for (size_t end = start + 2; end <= start + SEND_QUEUE_WORDS; end++) {
			const uint64_t bytes = words[end] - words[start];
			const uint64_t blocks = bytes / MT_WQE_BLOCK_BYTES;

			if (is_power_of_two(bytes) && blocks && blocks <= SEND_BLOCKS_MAX &&
			    holds_number(words + start + 1, end - start - 1, blocks)) {
				qp->address = words[start];
				qp->blocks = (uint32_t)blocks;
				return;
			}
		}
	}
}

/* Whether a buffer of this length is what so many bytes are rounded up to. */
static bool is_buffer_for(uint64_t length, uint64_t bytes)
{
	return length == bytes ||
	       (length > bytes && length <= LARGEST_PAGE_BYTES && is_power_of_two(length));
}

/* A CQ has two buffers, for resizing, and a pointer to the description of the one in use. */
static struct mt_verbs_cq find_cq_ring(struct mt_memory *memory, uint64_t address, uint64_t context)
{
	uint64_t words[CQ_WORDS];
	uint64_t entries;

	mt_memory_read(memory, address, words, sizeof(words));
	entries = (uint64_t)mt_le32((uint8_t *)words + offsetof(struct ibv_cq, cqe)) + 1;
	if (words[0] != context || !is_power_of_two(entries) || entries > CQ_ENTRIES_MAX)
		return (struct mt_verbs_cq){ 0 };
	for (size_t i = sizeof(struct ibv_cq) / sizeof(words[0]); i < CQ_WORDS; i++) {
		const uint64_t target = (words[i] - address) / sizeof(words[0]);

		for (uint64_t at = target; target < i && at < i && at < target + BUFFER_WORDS;
		     at++) {
			const bool wide = is_buffer_for(words[at + 1], entries * 2 * MT_CQE_BYTES);

			if (is_pointer(words[at]) && !(words[at] % MT_SMALLEST_PAGE_BYTES) &&
			    (wide || is_buffer_for(words[at + 1], entries * MT_CQE_BYTES)))
				return (struct mt_verbs_cq){ words[at], (uint32_t)entries,
							     wide ? 2 * MT_CQE_BYTES :
								    MT_CQE_BYTES };
		}
	}
	return (struct mt_verbs_cq){ 0 };
}

static bool name_device(struct mt_memory *memory, uint64_t context, struct mt_verbs_device *name)
{
	struct ibv_device device;

	mt_memory_read(memory,
		       mt_memory_word(memory, context + offsetof(struct ibv_context, device)),
		       &device, offsetof(struct ibv_device, dev_path));
	mt_copy_text(name->text, sizeof(name->text), device.name);
	return name->text[0] && !memcmp(device.dev_name, "uverbs", strlen("uverbs"));
}

static enum mt_qp_type type_of(uint32_t verbs_type)
{
	static const uint8_t types[] = {
		[IBV_QPT_RC] = MT_QP_RC,	[IBV_QPT_UC] = MT_QP_UC,
		[IBV_QPT_UD] = MT_QP_UD,	[IBV_QPT_RAW_PACKET] = MT_QP_RAW,
		[IBV_QPT_XRC_SEND] = MT_QP_XRC,
	};

	return verbs_type < MT_COUNT(types) ? (enum mt_qp_type)types[verbs_type] : MT_QP_DC;
}

/* What can be told without reading elsewhere, which costs a system call. */
static bool has_members_of_qp(const uint8_t *bytes)
{
	const uint64_t context = MEMBER(bytes, ibv_qp, context), pd = MEMBER(bytes, ibv_qp, pd);
	const uint64_t send_cq = MEMBER(bytes, ibv_qp, send_cq), srq = MEMBER(bytes, ibv_qp, srq);
	const uint64_t recv_cq = MEMBER(bytes, ibv_qp, recv_cq);

	return is_pointer(context) && is_pointer(pd) && is_pointer(send_cq) && pd != context &&
	       send_cq != context && send_cq != pd && (!recv_cq || is_pointer(recv_cq)) &&
	       (!srq || is_pointer(srq)) &&
	       mt_le32(bytes + offsetof(struct ibv_qp, handle)) < HANDLES_MAX;
}

bool mt_verbs_read_qp(struct mt_memory *memory, uint64_t address, const uint8_t *bytes,
		      struct mt_verbs_qp *qp)
{
	const uint64_t context = MEMBER(bytes, ibv_qp, context), pd = MEMBER(bytes, ibv_qp, pd);
	const uint64_t send_cq = MEMBER(bytes, ibv_qp, send_cq);

	if (!has_members_of_qp(bytes) ||
	    mt_memory_word(memory, pd + offsetof(struct ibv_pd, context)) != context)
		return false;
	*qp = (struct mt_verbs_qp){
		.qpn = mt_le32(bytes + offsetof(struct ibv_qp, qp_num)),
		.type = type_of(mt_le32(bytes + offsetof(struct ibv_qp, qp_type))),
	};
	if (!name_device(memory, context, &qp->device))
		return false;
	find_send_ring(memory, address, qp);
	qp->send_cq = find_cq_ring(memory, send_cq, context);
	qp->recv_cq = find_cq_ring(memory, MEMBER(bytes, ibv_qp, recv_cq), context);
	return true;
}
