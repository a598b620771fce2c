#include "analyze/edit/scrub.h"
#include "decode/entry.h"
#include "decode/replay_mark.h"
#include "tests/unit/lib/unit.h"
#include "trace/schema.h"

#define MARK 'Q'

static const uint8_t secret[MT_SECRET_BYTES] = { 0, 1, 2,  3,  4,  5,  6,  7,
						 8, 9, 10, 11, 12, 13, 14, 15 };
static const struct mt_origin origin = { .host = "QQQQQQQQ", .device = "mlx5_QQQQQQQQ" };
static struct mt_scrubber scrubber;

static int start(void **state)
{
	(void)state;
	mt_scrubber_init(&scrubber, secret);
	return 0;
}

static int stop(void **state)
{
	(void)state;
	mt_scrubber_free(&scrubber);
	return 0;
}

static const struct mt_record *scrub(struct mt_record record, const void *data, size_t size)
{
	const struct mt_record *scrubbed;
	struct mt_error err;

	record.origin = &origin;
	record.data = data;
	record.size = (uint32_t)size;
	assert_int_equal(mt_scrub(&scrubber, &record, &scrubbed, &err), 0);
	return scrubbed;
}

static bool is_marked(const void *bytes, size_t size)
{
	return memmem(bytes, size, "QQQQ", 4);
}

/* The example in appendix A of the SipHash paper. */
static void the_hash_is_siphash(void **state)
{
	(void)state;
	assert_int_equal(mt_keyed_hash(secret, secret, 15), 0xa129ca6149be45e5);
}

static void numbers_map_one_to_one(void **state)
{
	static bool seen[1 << 16];
	uint32_t unmoved = 0;

	(void)state;
	for (uint32_t value = 0; value < MT_COUNT(seen); value++) {
		const uint64_t mapped = mt_pseudo_number(&scrubber.names, value, 16);

		assert_true(mapped < MT_COUNT(seen) && !seen[mapped]);
		seen[mapped] = true;
		unmoved += mapped == value;
	}
	assert_in_range(unmoved, 1, 10);
}

static void addresses_keep_offsets_and_alignment(void **state)
{
	static const uint64_t starts[] = { 0, 0x1234567, 0x55d0c0de1008, 0x7f12345ff040,
					   0xffff888012345678 };

	(void)state;
	for (size_t i = 0; i < MT_COUNT(starts); i++) {
		const uint64_t mapped = mt_pseudo_address(&scrubber.names, starts[i]);

		assert_true(mapped > starts[i]);
		assert_int_equal(mapped % 4096, starts[i] % 4096);
		assert_int_equal(mt_pseudo_address(&scrubber.names, starts[i] + 0x1000000040) -
					 mapped,
				 0x1000000040);
	}
}

/* All is marked but what the schema calls public, and so are the bytes of a later format. */
static void no_private_member_survives(void **state)
{
	(void)state;
	for (uint32_t kind = MT_VERBS_SEND; kind < MT_KIND_COUNT; kind++) {
		const struct mt_schema *schema = mt_schema_of(kind);
		const struct mt_record like = { .kind = (uint8_t)kind,
						.wr_id = 0x5151515151515151 };
		const struct mt_record *scrubbed;
		uint8_t data[MT_RECORD_BYTES_MAX];

		if (!schema)
			continue;
		memset(data, MARK, sizeof(data));
		/* A string ends at its first byte, and what lies behind that is marked. */
		for (const struct mt_member *member = schema->members; member->name; member++)
			if (member->privacy == MT_PUBLIC)
				memset(data + member->at, 0,
				       member->style == MT_TEXT ? 1 : member->bytes);
		scrubbed = scrub(like, data, sizeof(data));
		assert_int_equal(!scrubbed, kind == MT_INFO || kind == MT_MODULE);
		if (!scrubbed)
			continue;
		assert_false(is_marked(scrubbed->data, scrubbed->size));
		assert_false(is_marked(scrubbed->origin, sizeof(origin)));
		assert_false(is_marked(&scrubbed->wr_id, sizeof(scrubbed->wr_id)));
	}
}

static void scrub_marked_wqe(enum mt_qp_type type, uint8_t opcode, uint8_t ds, size_t inline_at)
{
	const struct mt_record like = { .kind = MT_SEND_WQE, .qp_type = (uint8_t)type };
	const struct mt_record *scrubbed;
	struct mt_work before, after;
	struct mt_wqe_layout layout;
	uint8_t wqe[256];

	memset(wqe, MARK, sizeof(wqe));
	mt_put_be64(wqe, (uint64_t)opcode << 32 | 0x12300 | ds);
	mt_put_be32(wqe + 8, 8);
	mt_put_be32(wqe + inline_at, 0x80000000 | (uint32_t)(ds * 16 - inline_at - 9));
	mt_send_wqe_decode(wqe, ds * 16, type, &before, &layout);
	scrubbed = scrub(like, wqe, ds * 16);
	mt_send_wqe_decode(scrubbed->data, scrubbed->size, type, &after, &layout);
	assert_false(is_marked(scrubbed->data, scrubbed->size));
	assert_int_equal(after.op, opcode);
	assert_int_equal(after.traits & MT_WQE_MALFORMED, before.traits & MT_WQE_MALFORMED);
	if (!(before.traits & MT_WQE_MALFORMED)) {
		assert_int_equal(after.traits, before.traits);
		assert_int_equal(after.length, before.length);
	}
}

static void a_wqe_keeps_its_work_and_loses_the_rest(void **state)
{
	(void)state;
	scrub_marked_wqe(MT_QP_RC, MT_OP_SEND_IMM, 6, 16);
	scrub_marked_wqe(MT_QP_RC, MT_OP_RDMA_WRITE, 6, 32);
	scrub_marked_wqe(MT_QP_RC, MT_OP_ATOMIC_CS, 4, 48);
	scrub_marked_wqe(MT_QP_RC, MT_OP_ATOMIC_MASKED_CS, 5, 64);
	scrub_marked_wqe(MT_QP_RC, MT_OP_NOP, 8, 16);
	scrub_marked_wqe(MT_QP_RC, 0x29, 8, 16);
	scrub_marked_wqe(MT_QP_RAW, MT_OP_SEND, 8, 32);
}

static void a_cqe_loses_its_scattered_payload(void **state)
{
	const struct mt_record *scrubbed;
	struct mt_completion completion;
	uint8_t entry[128];

	(void)state;
	memset(entry, MARK, sizeof(entry));
	memset(entry + 64 + 40, 0, 24);
	mt_put_be32(entry + 64 + 32, 0);
	mt_put_be32(entry + 64 + 44, 24);
	entry[127] = MT_CQE_RESP_SEND_IMM << 4 | MT_CQE_SCATTER_32 << 2;
	scrubbed = scrub((struct mt_record){ .kind = MT_CQE }, entry, sizeof(entry));
	mt_cqe_decode(mt_cqe_half(scrubbed->data, scrubbed->size), &completion);
	assert_true(mt_all_zero(scrubbed->data, 64 + 32));
	assert_int_equal(completion.byte_cnt, 24);
	assert_int_equal(completion.imm, mt_pseudo_number(&scrubber.names, 0x51515151, 32));
}

static void only_a_replays_wr_id_has_its_marks(void **state)
{
	const uint64_t marked = (uint64_t)(MT_REPLAY_TAG | MT_MARK_STAND_IN) << MT_REPLAY_TAG_SHIFT;
	struct mt_record like = { .kind = MT_VERBS_RECV,
				  .flags = MT_HAS_WR_ID,
				  .wr_id = marked | 7 };

	(void)state;
	assert_int_equal(mt_replay_marks(scrub(like, secret, 0)), MT_MARK_STAND_IN);
	for (like.wr_id = 0; like.wr_id < 50000; like.wr_id++)
		assert_false(mt_is_replay_wr_id(scrub(like, secret, 0)->wr_id));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_hash_is_siphash),
		cmocka_unit_test(numbers_map_one_to_one),
		cmocka_unit_test(addresses_keep_offsets_and_alignment),
		cmocka_unit_test(no_private_member_survives),
		cmocka_unit_test(a_wqe_keeps_its_work_and_loses_the_rest),
		cmocka_unit_test(a_cqe_loses_its_scattered_payload),
		cmocka_unit_test(only_a_replays_wr_id_has_its_marks),
	};

	return cmocka_run_group_tests(tests, start, stop);
}
