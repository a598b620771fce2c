/* WQEs that libmlx5 never writes, and UCX does. */
#include <string.h>

#include "tests/programs/lib/direct.h"

struct wqe {
	_Alignas(16) uint8_t bytes[256];
	size_t length;
};

static void append(struct wqe *wqe, const void *data, size_t bytes)
{
	memcpy(wqe->bytes + wqe->length, data, bytes);
	wqe->length += bytes;
}

static void end_segment(struct wqe *wqe)
{
	wqe->length = (wqe->length + 15) / 16 * 16;
}

static void add_inline(struct wqe *wqe, const char *text)
{
	uint32_t count = htobe32(MLX5_INLINE_SEG | (uint32_t)strlen(text));

	append(wqe, &count, sizeof(count));
	append(wqe, text, strlen(text));
	end_segment(wqe);
}

static void add_pointer(struct wqe *wqe, const struct fx_end *end, size_t offset, uint32_t length)
{
	struct mlx5_wqe_data_seg segment;

	mlx5dv_set_data_seg(&segment, length, end->mr->lkey, (uintptr_t)end->buffer + offset);
	append(wqe, &segment, sizeof(segment));
}

static struct wqe aimed_at(const struct fx_end *end, size_t offset)
{
	struct mlx5_wqe_raddr_seg remote = { htobe64(end->peer.address + offset),
					     htobe32(end->peer.rkey), 0 };
	struct wqe wqe = { .length = sizeof(struct mlx5_wqe_ctrl_seg) };

	append(&wqe, &remote, sizeof(remote));
	return wqe;
}

static enum ibv_wc_status post(const struct fx_end *end, struct wqe *wqe, uint8_t opcode,
			       uint8_t modifier)
{
	struct ibv_qp_ex *batch = fx_begin(end->qp, 0);

	mlx5dv_set_ctrl_seg((struct mlx5_wqe_ctrl_seg *)wqe->bytes, 0, opcode, modifier,
			    end->qp->qp_num, MLX5_WQE_CTRL_CQ_UPDATE, (uint8_t)(wqe->length / 16),
			    0, 0);
	mlx5dv_wr_raw_wqe(mlx5dv_qp_ex_from_ibv_qp_ex(batch), wqe->bytes);
	CHECK_EQ(ibv_wr_complete(batch), 0);
	return fx_poll(end->cq).status;
}

/* Often enough for the WQE to lie across the ring's end. */
static void inline_and_pointers(struct fx_device *device)
{
	static const char whole[] = "a header of 21 bytes:012345|789twelve bytes";
	struct fx_end a, b;

	fx_direct_pair(device, MLX5DV_QP_EX_WITH_RAW_WQE, &a, &b);
	memcpy(a.buffer, "0123456789", 11);
	for (int i = 0; i < 300; i++) {
		struct wqe wqe = { .length = sizeof(struct mlx5_wqe_ctrl_seg) };

		add_inline(&wqe, "a header of 21 bytes:");
		add_pointer(&wqe, &a, 0, 6);
		add_inline(&wqe, "|");
		add_pointer(&wqe, &a, 7, 3);
		add_inline(&wqe, "twelve bytes");
		add_inline(&wqe, "");
		add_inline(&wqe, "");
		memset(b.buffer, 0, sizeof(whole));
		fx_recv(&b, 100, 0);
		CHECK_EQ(post(&a, &wqe, MLX5_OPCODE_SEND, 0), IBV_WC_SUCCESS);
		CHECK_EQ(fx_expect(b.cq, IBV_WC_SUCCESS).byte_len, strlen(whole));
		CHECK(!memcmp(b.buffer, whole, sizeof(whole)));
	}
	fx_pair_free(&a, &b);
}

struct masked {
	uint8_t opcode;
	uint8_t bytes;
	uint64_t before;
	uint64_t operands[4]; /* add and boundaries; or swap, compare, and their masks */
	uint64_t after;
};

static struct wqe masked_wqe(const struct fx_end *end, const struct masked *atomic, size_t offset)
{
	struct wqe wqe = aimed_at(end, offset);

	for (int i = 0; i < (atomic->opcode == MLX5_OPCODE_ATOMIC_MASKED_CS ? 4 : 2); i++) {
		uint64_t word = htobe64(atomic->operands[i]);

		append(&wqe, (uint8_t *)(&word + 1) - atomic->bytes, atomic->bytes);
	}
	end_segment(&wqe);
	add_pointer(&wqe, end, 0, atomic->bytes);
	return wqe;
}

static void masked_atomics(struct fx_device *device)
{
	enum {
		ADD = MLX5_OPCODE_ATOMIC_MASKED_FA,
		SWAP = MLX5_OPCODE_ATOMIC_MASKED_CS
	};
	static const struct masked cases[] = {
		{ ADD, 4, 0xffffffff, { 2, 0 }, 1 },
		{ ADD, 4, 0x0001ffff, { 0x00010001, 0x8000 }, 0x00020000 },
		{ ADD, 8, 0x00000001ffffffff, { 1, 0 }, 0x0000000200000000 },
		{ ADD, 8, 0x00000001ffffffff, { 1, 0x80000000 }, 0x0000000100000000 },
		{ SWAP, 4, 0x11223344, { 0xaabbccdd, 0x99993399, 0xff0000ff, 0xff00 }, 0xaa2233dd },
		{ SWAP, 4, 0x11223344, { 0xaabbccdd, 0x11223444, 0xff0000ff, 0xff00 }, 0x11223344 },
		{ SWAP,
		  8,
		  0x1100000000000022,
		  { ~0ULL, 0x22, 0xff00000000, 0xff },
		  0x110000ff00000022 },
		{ SWAP, 8, 0x1100000000000022, { ~0ULL, 0x22, ~0ULL, ~0ULL }, 0x1100000000000022 },
	};
	struct fx_end a, b;

	fx_direct_pair(device, MLX5DV_QP_EX_WITH_RAW_WQE, &a, &b);
	for (const struct masked *one = cases; one < cases + sizeof(cases) / sizeof(*one); one++) {
		struct wqe wqe = masked_wqe(&a, one, one->bytes);
		/* UCX reads a 4-byte answer as big-endian, and an 8-byte one as the host's. */
		uint64_t answer = one->bytes == 4 ? htobe32((uint32_t)one->before) : one->before;

		memset(b.buffer, 0x55, 24);
		memcpy(b.buffer + one->bytes, &one->before, one->bytes);
		CHECK_EQ(post(&a, &wqe, one->opcode, one->bytes == 4 ? 8 : 9), IBV_WC_SUCCESS);
		CHECK(!memcmp(b.buffer + one->bytes, &one->after, one->bytes));
		CHECK(!memcmp(a.buffer, &answer, one->bytes));
		CHECK(b.buffer[one->bytes - 1] == 0x55 && b.buffer[(size_t)2 * one->bytes] == 0x55);
	}
	fx_pair_free(&a, &b);
}

static struct wqe misaligned(const struct fx_end *end)
{
	return masked_wqe(
		end, &(struct masked){ .opcode = MLX5_OPCODE_ATOMIC_MASKED_FA, .bytes = 4 }, 2);
}

static struct wqe inline_data(const struct fx_end *end)
{
	struct wqe wqe = aimed_at(end, 0);

	add_inline(&wqe, "more than twelve bytes");
	return wqe;
}

static struct wqe inline_data_cut_short(const struct fx_end *end)
{
	struct wqe wqe = inline_data(end);

	wqe.length -= 16;
	return wqe;
}

static struct wqe bad_pointer_after_inline(const struct fx_end *end)
{
	struct wqe wqe = inline_data(end);

	add_pointer(&wqe, end, end->mr->length, 1);
	return wqe;
}

static void malformed(struct fx_device *device)
{
	static const struct {
		struct wqe (*make)(const struct fx_end *end);
		uint8_t opcode;
		uint8_t modifier;
		enum ibv_wc_status status;
	} cases[] = {
		{ inline_data, MLX5_OPCODE_RDMA_WRITE, 0, IBV_WC_SUCCESS },
		{ inline_data, MLX5_OPCODE_RDMA_READ, 0, IBV_WC_LOC_QP_OP_ERR },
		{ inline_data, MLX5_OPCODE_TSO, 0, IBV_WC_LOC_QP_OP_ERR },
		{ inline_data, MLX5_OPCODE_UMR, 0, IBV_WC_LOC_QP_OP_ERR },
		{ inline_data_cut_short, MLX5_OPCODE_RDMA_WRITE, 0, IBV_WC_LOC_QP_OP_ERR },
		{ bad_pointer_after_inline, MLX5_OPCODE_RDMA_WRITE, 0, IBV_WC_LOC_PROT_ERR },
		{ misaligned, MLX5_OPCODE_ATOMIC_MASKED_FA, 8, IBV_WC_REM_INV_REQ_ERR },
		{ misaligned, MLX5_OPCODE_ATOMIC_MASKED_FA, 9, IBV_WC_LOC_LEN_ERR },
		{ misaligned, MLX5_OPCODE_ATOMIC_MASKED_FA, 10, IBV_WC_LOC_QP_OP_ERR },
	};

	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
		struct fx_end a, b;
		struct wqe wqe;

		fx_direct_pair(device, MLX5DV_QP_EX_WITH_RAW_WQE, &a, &b);
		wqe = cases[i].make(&a);
		CHECK_EQ(post(&a, &wqe, cases[i].opcode, cases[i].modifier), cases[i].status);
		CHECK_EQ(b.buffer[0], cases[i].status ? 0 : 'm');
		fx_pair_free(&a, &b);
	}
}

int main(int argc, char **argv)
{
	static const struct fx_case cases[] = {
		FX_CASE(inline_and_pointers),
		FX_CASE(masked_atomics),
		FX_CASE(malformed),
		{ 0 },
	};

	return fx_main(cases, argc, argv);
}
