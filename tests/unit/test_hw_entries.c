/* Decoding and zeroing entries that are built with the structures of mlx5dv.h. */
#include <infiniband/mlx5dv.h>
#include <stdlib.h>

#include "hw/cqe.h"
#include "hw/wqe.h"
#include "tests/unit/lib/unit.h"

#define STALE 0x5a

static struct {
	_Alignas(16) uint8_t bytes[1024];
	size_t size;
	struct mt_work work;
	struct mt_wqe_layout layout;
} wqe;

static void *segment(size_t size)
{
	wqe.size += size;
	return wqe.bytes + wqe.size - size;
}

static void begin(void)
{
	memset(&wqe, 0, sizeof(wqe));
	segment(sizeof(struct mlx5_wqe_ctrl_seg));
}

static void add_pointer(uint32_t length)
{
	mlx5dv_set_data_seg(segment(16), length, 0x1234, 0x10000 + length);
}

static void add_remote(void)
{
	*(struct mlx5_wqe_raddr_seg *)segment(16) =
		(struct mlx5_wqe_raddr_seg){ .raddr = htobe64(0x7f0012345678),
					     .rkey = htobe32(0x80000001) };
}

static void add_inline(uint32_t length)
{
	const size_t size = MT_ROUND_UP(4 + length, 16);
	uint8_t *bytes = memset(segment(size), STALE, size);

	mt_put_be32(bytes, length | MLX5_INLINE_SEG);
}

static void add_address(uint64_t key)
{
	mlx5dv_set_dgram_seg(segment(48), key, 0x77 | MLX5_EXTENDED_UD_AV, 1, 0, 0, 9,
			     (uint8_t[6]){ 0 }, 0, 0, 0, (uint8_t[16]){ 0 });
	mt_put_be64(wqe.bytes + 16, key);
	mt_put_be32(wqe.bytes + 24, 0x77 | MLX5_EXTENDED_UD_AV);
}

static void end(uint8_t opcode, enum mt_qp_type type)
{
	mlx5dv_set_ctrl_seg((void *)wqe.bytes, 7, opcode, wqe.bytes[0], 0x99, 0,
			    (uint8_t)(wqe.size / 16), 0, htobe32(0x5a5a5a5a));
	mt_send_wqe_decode(wqe.bytes, wqe.size, type, &wqe.work, &wqe.layout);
}

static void expect(enum mt_qp_type type, uint64_t length, uint16_t sges)
{
	assert_int_equal(wqe.work.qp_type, type);
	assert_int_equal(wqe.work.traits & (MT_WQE_HAS_LENGTH | MT_WQE_MALFORMED),
			 MT_WQE_HAS_LENGTH);
	assert_int_equal(wqe.work.length, length);
	assert_int_equal(wqe.work.sge_count, sges);
}

static void write_with_a_list(void **state)
{
	(void)state;
	begin();
	add_remote();
	add_pointer(100);
	add_pointer(23);
	end(MLX5_OPCODE_RDMA_WRITE, MT_QP_UNKNOWN);
	expect(MT_QP_RC, 123, 2);
	assert_true(wqe.work.traits & MT_WQE_TYPE_GUESSED);
	assert_false(wqe.work.traits & (MT_WQE_HAS_IMM | MT_WQE_SIGNALED));
	assert_int_equal(wqe.work.remote_addr, 0x7f0012345678);
	assert_int_equal(wqe.work.rkey, 0x80000001);
	assert_int_equal(mt_wqe_sge(wqe.bytes, &wqe.work, &wqe.layout, 1).addr, 0x10000 + 23);
}

static void length_zero_is_two_gibibytes_and_no_pointer_is_zero(void **state)
{
	(void)state;
	begin();
	end(MLX5_OPCODE_SEND, MT_QP_UNKNOWN);
	expect(MT_QP_RC, 0, 0);
	add_pointer(0);
	end(MLX5_OPCODE_SEND, MT_QP_UNKNOWN);
	expect(MT_QP_RC, UINT64_C(1) << 31, 1);
	add_pointer(0);
	end(MLX5_OPCODE_SEND, MT_QP_RC);
	expect(MT_QP_RC, UINT64_C(1) << 32, 2);
}

static void inline_data_is_never_taken_for_a_segment(void **state)
{
	(void)state;
	for (uint32_t length = 1; length <= 300; length++) {
		begin();
		add_inline(length);
		if (wqe.size >= 48) {
			wqe.bytes[24] = 0x80;
			memset(wqe.bytes + 32, 0, 4);
		}
		end(MLX5_OPCODE_SEND, MT_QP_UNKNOWN);
		expect(MT_QP_RC, length, 0);
		assert_true(mt_wqe_zero_payload(wqe.bytes, wqe.size, MT_QP_UNKNOWN));
		assert_true(mt_all_zero(wqe.bytes + 20, wqe.size - 20));
		assert_int_equal(mt_be32(wqe.bytes + 12), 0);
		assert_int_equal(mt_be32(wqe.bytes + 16), length | MLX5_INLINE_SEG);
	}
}

static void address_vectors(void **state)
{
	(void)state;
	begin();
	add_address(UINT64_C(0x80010000) << 32);
	add_inline(40);
	end(MLX5_OPCODE_SEND_IMM, MT_QP_UNKNOWN);
	expect(MT_QP_UD, 40, 0);
	assert_int_equal(wqe.work.remote_qpn, 0x77);
	assert_true(mt_wqe_zero_payload(wqe.bytes, wqe.size, MT_QP_UNKNOWN));
	assert_true(mt_all_zero(wqe.bytes + 68, wqe.size - 68));
	assert_int_equal(mt_be32(wqe.bytes + 12), 0x5a5a5a5a);

	begin();
	add_address(0xffeeddcc);
	add_remote();
	add_pointer(512);
	end(MLX5_OPCODE_RDMA_READ, MT_QP_UNKNOWN);
	expect(MT_QP_DC, 512, 1);
	assert_int_equal(wqe.work.remote_addr, 0x7f0012345678);
}

/* The first is from a NIC's log in a public bug report, where it is a send of 554 bytes. */
static void ethernet(void **state)
{
	static const uint32_t real[] = { 0x0000000a, 0x00115003, 0x00000008, 0,
					 0,	     0xc0000000, 0,	     0,
					 0x0000022a, 0x00008a0b, 0x00007fc5, 0x9a5b2000 };
	uint8_t header[18];

	(void)state;
	for (size_t i = 0; i < MT_COUNT(real); i++)
		mt_put_be32(wqe.bytes + 4 * i, real[i]);
	mt_send_wqe_decode(wqe.bytes, sizeof(real), MT_QP_UNKNOWN, &wqe.work, &wqe.layout);
	expect(MT_QP_RAW, 554, 1);

	begin();
	memset(header, STALE, sizeof(header));
	mlx5dv_set_eth_seg(segment(32), MLX5_ETH_WQE_L3_CSUM, 0, sizeof(header), header);
	add_pointer(1000);
	end(MLX5_OPCODE_SEND, MT_QP_UNKNOWN);
	expect(MT_QP_RAW, 1000 + sizeof(header), 1);
	assert_true(mt_wqe_zero_payload(wqe.bytes, wqe.size, MT_QP_UNKNOWN));
	assert_null(memchr(wqe.bytes, STALE, wqe.size));
}

static void xrc_atomics_and_copies(void **state)
{
	(void)state;
	begin();
	mt_put_be32(segment(16), 0x42);
	add_pointer(64);
	end(MLX5_OPCODE_SEND, MT_QP_UNKNOWN);
	expect(MT_QP_XRC, 64, 1);

	begin();
	add_remote();
	memset(segment(16), 0xff, 16);
	add_pointer(8);
	end(MLX5_OPCODE_ATOMIC_FA, MT_QP_UNKNOWN);
	expect(MT_QP_RC, 8, 1);
	assert_int_equal(wqe.work.traits & (MT_WQE_HAS_OPERANDS | MT_WQE_HAS_COMPARE),
			 MT_WQE_HAS_OPERANDS);

	begin();
	wqe.bytes[0] = 1;
	segment(16);
	add_pointer(4096);
	add_pointer(4096);
	end(MLX5_OPCODE_MMO, MT_QP_UNKNOWN);
	expect(MT_QP_RC, 4096, 2);
}

static void receive_lists_end_at_the_terminator(void **state)
{
	(void)state;
	begin();
	add_pointer(10);
	add_pointer(20);
	mlx5dv_set_data_seg(segment(16), 0, MLX5_INVALID_LKEY, 0);
	add_pointer(999);
	mt_recv_wqe_decode(wqe.bytes, wqe.size, true, &wqe.work, &wqe.layout);
	expect(MT_QP_UNKNOWN, 30, 2);
	mt_recv_wqe_decode(wqe.bytes + 16, 16, false, &wqe.work, &wqe.layout);
	expect(MT_QP_UNKNOWN, 10, 1);
}

/* On the heap, so that a sanitizer sees any step past the end. */
static void any_bytes_stay_within_the_wqe(void **state)
{
	uint64_t seed = 7;

	(void)state;
	for (int round = 0; round < 50000; round++) {
		const size_t size = 16 * (1 + unit_random(&seed) % 8);
		const enum mt_qp_type type = unit_random(&seed) % MT_QP_TYPE_COUNT;
		uint8_t *bytes = malloc(size);

		unit_fill(&seed, bytes, size);
		for (size_t i = 0; i < size; i++)
			bytes[i] &= (uint8_t)(unit_random(&seed) % 2 ? 0x80 : 0x1f);
		bytes[7] = (uint8_t)(round % 4 ? size / 16 : bytes[7]);
		mt_send_wqe_decode(bytes, size, type, &wqe.work, &wqe.layout);
		for (const struct mt_field *field = mt_wqe_fields; field->name; field++)
			if (wqe.layout.at[field->segment] != MT_NO_SEGMENT)
				assert_in_range(wqe.layout.at[field->segment] + field->at +
							field->bytes,
						1, size);
		if (wqe.work.sge_count)
			assert_in_range(wqe.layout.at[MT_SEG_POINTER] + 16 * wqe.work.sge_count, 32,
					size);
		mt_wqe_zero_payload(bytes, size, type);
		free(bytes);
	}
}

static uint32_t cqe_traits(uint8_t opcode, uint8_t format, uint8_t wqe_opcode)
{
	struct mt_completion completion;
	struct mlx5_cqe64 cqe;

	memset(&cqe, STALE, sizeof(cqe));
	cqe.op_own = (uint8_t)(opcode << 4 | format << 2);
	cqe.sop_drop_qpn = htobe32((uint32_t)wqe_opcode << 24 | 5);
	mt_cqe_decode((const uint8_t *)&cqe, &completion);
	return completion.traits;
}

static void what_a_cqe_holds(void **state)
{
	(void)state;
	assert_false(cqe_traits(MLX5_CQE_REQ, 0, MLX5_OPCODE_SEND) & MT_CQE_HAS_LENGTH);
	assert_true(cqe_traits(MLX5_CQE_REQ, 0, MLX5_OPCODE_RDMA_READ) & MT_CQE_HAS_LENGTH);
	assert_false(cqe_traits(MLX5_CQE_REQ_ERR, 0, MLX5_OPCODE_RDMA_READ) &
		     (MT_CQE_HAS_LENGTH | MT_CQE_HAS_TIMESTAMP));
	assert_false(cqe_traits(MLX5_CQE_RESP_SEND, 0, 0) & MT_CQE_HAS_IMM_OR_KEY);
	assert_true(cqe_traits(MLX5_CQE_RESP_SEND, 2, 0) & MT_CQE_HAS_HEADERS);
	assert_false(cqe_traits(MLX5_CQE_RESP_SEND, 1, 0) & MT_CQE_HAS_HEADERS);
	assert_false(cqe_traits(MLX5_CQE_RESIZE_CQ, 0, 0) & MT_CQE_HAS_QUEUE);
	assert_false(cqe_traits(MLX5_CQE_SIG_ERR, 0, 0) &
		     (MT_CQE_HAS_QUEUE | MT_CQE_HAS_TIMESTAMP));
	for (uint8_t opcode = 0; opcode < 16; opcode++)
		assert_int_equal(cqe_traits(opcode, 3, 0), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(write_with_a_list),
		cmocka_unit_test(length_zero_is_two_gibibytes_and_no_pointer_is_zero),
		cmocka_unit_test(inline_data_is_never_taken_for_a_segment),
		cmocka_unit_test(address_vectors),
		cmocka_unit_test(ethernet),
		cmocka_unit_test(xrc_atomics_and_copies),
		cmocka_unit_test(receive_lists_end_at_the_terminator),
		cmocka_unit_test(any_bytes_stay_within_the_wqe),
		cmocka_unit_test(what_a_cqe_holds),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
