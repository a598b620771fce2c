/* The log parser's push interface, and the vector code against its portable twin. */
#include "base/arch.h"
#include "capture/log/fast_path.h"
#include "capture/log/parser.h"
#include "tests/unit/lib/unit.h"

#define ZEROS "00000000 00000000 00000000 00000000\n"
#define WQE \
	"dump wqe at 0x7fc59b357000\n" \
	"0000000a 00115003 00000008 00000000\n" \
	"00000000 c0000000 00000000 00000000\n" \
	"0000022a 00008a0b 00007fc5 9a5b2000\n"
#define CQE_HEADING "mlx5_get_next_cqe:565: dump cqe for cqn 0x4c2:\n"
#define CQE CQE_HEADING ZEROS ZEROS ZEROS "00004863 2a39b102 0a001150 00003f00\n"
#define ERROR_ROWS ZEROS ZEROS ZEROS "00000000 00008813 0a001150 0001c8d2\n"
#define ERROR_DUMP "mlx5: node01: got completion with error:\n" ERROR_ROWS

struct result {
	uint32_t entries, losses;
	uint64_t hash; /* of the entries' bytes, and their lines */
};

static void take_all(struct mt_log_parser *parser, struct result *result)
{
	const struct mt_record *record;
	struct mt_error err;
	int ret;

	while ((ret = mt_log_parser_next(parser, &record, &err)) > 0) {
		assert_non_null(record->origin);
		result->losses += record->kind == MT_LOSS;
		result->entries += mt_kind_is_entry(record->kind);
		if (mt_kind_is_entry(record->kind))
			result->hash =
				mt_hash(record->data, record->size, result->hash + record->line);
	}
	assert_int_equal(ret, 0);
}

static void feed(struct mt_log_parser *parser, const char *text, size_t size, struct result *result)
{
	struct mt_error err;

	assert_int_equal(mt_log_parser_feed(parser, text, size, &err), 0);
	take_all(parser, result);
}

static struct result parse(const char *text, size_t size, size_t piece, bool pause)
{
	struct mt_origins origins = { 0 };
	const struct mt_source_context context = { .origins = &origins };
	struct result result = { 0 };
	struct mt_log_parser *parser;
	struct mt_error err;

	assert_int_equal(mt_log_parser_new(&context, &parser, &err), 0);
	for (size_t at = 0; at < size; at += piece) {
		feed(parser, text + at, MT_MIN(piece, size - at), &result);
		if (pause)
			mt_log_parser_flush(parser);
		take_all(parser, &result);
	}
	mt_log_parser_end(parser);
	take_all(parser, &result);
	mt_log_parser_free(parser);
	mt_origins_free(&origins);
	return result;
}

static void rows_give_their_bytes(void **state)
{
	static const uint8_t expected[] = { 0x01, 0x23, 0x45, 0x67, 0x89, 0xab, 0xcd, 0xef,
					    0xfe, 0xdc, 0xba, 0x98, 0x76, 0x54, 0x32, 0x10 };

	(void)state;
	for (int vector = 0; vector <= mt_use_avx2(); vector++) {
		uint8_t bytes[2 * MT_ROW_BYTES];

		assert_true(mt_fast_path_rows(ZEROS "01234567 89abcdef fedcba98 76543210\n", 2,
					      bytes, vector));
		assert_true(mt_all_zero(bytes, MT_ROW_BYTES));
		assert_memory_equal(bytes + MT_ROW_BYTES, expected, MT_ROW_BYTES);
	}
}

static void both_row_parsers_agree_on_any_byte_anywhere(void **state)
{
	(void)state;
	for (size_t at = 0; at < MT_ROW_CHARS; at++) {
		for (int value = 0; value < 256; value++) {
			char row[] = "0f1e2d3c 4b5a6978 8796a5b4 c3d2e1f0\n";
			const bool valid = at % 9 == 8 ? value == row[at] :
							 value && strchr("0123456789abcdef", value);
			uint8_t portable[MT_ROW_BYTES], best[MT_ROW_BYTES];

			row[at] = (char)value;
			assert_int_equal(mt_fast_path_rows(row, 1, portable, false), valid);
			assert_int_equal(mt_fast_path_rows(row, 1, best, mt_use_avx2()), valid);
			if (valid)
				assert_memory_equal(portable, best, MT_ROW_BYTES);
		}
	}
}

static void pieces_of_any_size_give_the_same_records(void **state)
{
	static const char text[] = WQE CQE
		"_mlx5_post_send:844: work queue overflow\r\n" CQE_HEADING ERROR_ROWS ERROR_DUMP
		"> [ 1.5] mlx5_0:dump_cqe:262:(pid 0): dump err=\nor cqe\n" ERROR_ROWS;
	const struct result whole = parse(text, strlen(text), sizeof(text), false);

	(void)state;
	assert_int_equal(whole.entries, 4);
	for (size_t piece = 1; piece < 300; piece++) {
		const struct result pieces = parse(text, strlen(text), piece, piece % 2);

		assert_int_equal(pieces.losses, 0);
		assert_int_equal(pieces.hash, whole.hash);
	}
}

static void a_cut_at_any_byte_gives_the_records_before_it(void **state)
{
	static const char text[] = WQE CQE ERROR_DUMP;
	const size_t ends[] = { 0, strlen(WQE), strlen(WQE CQE), strlen(text) };
	size_t whole = 0;

	(void)state;
	for (size_t size = 0; size <= strlen(text); size++) {
		const struct result result = parse(text, size, sizeof(text), false);

		/* A record needs no last line end. */
		whole += whole < 3 && size + 1 >= ends[whole + 1];
		assert_int_equal(result.entries, whole);
		assert_int_equal(result.hash, parse(text, ends[whole], sizeof(text), false).hash);
		/*
		 * The start of the first line, or of an error dump's, could be any program's text.
		 */
		if (size > ends[whole] && (whole == 1 || size > ends[whole] + 41))
			assert_int_equal(result.losses, 1);
	}
}

static void a_private_stream_gives_each_record_at_its_last_byte(void **state)
{
	static const char *const records[] = { WQE, CQE, ERROR_DUMP, CQE_HEADING ERROR_ROWS };
	const struct mt_origin origin = { 0 };
	struct result result = { 0 };
	struct mt_log_parser *parser;
	struct mt_error err;

	(void)state;
	assert_int_equal(mt_log_parser_new_private(&origin, &parser, &err), 0);
	for (uint32_t i = 0; i < MT_COUNT(records); i++) {
		for (const char *at = records[i]; *at; at++) {
			assert_int_equal(result.entries, i);
			feed(parser, at, 1, &result);
		}
	}
	feed(parser, ERROR_DUMP WQE, strlen(ERROR_DUMP WQE) - 40, &result);
	assert_int_equal(result.losses, 0);
	mt_log_parser_end(parser);
	take_all(parser, &result);
	assert_int_equal(result.entries, MT_COUNT(records));
	assert_int_equal(result.losses, 1);
	mt_log_parser_free(parser);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rows_give_their_bytes),
		cmocka_unit_test(both_row_parsers_agree_on_any_byte_anywhere),
		cmocka_unit_test(pieces_of_any_size_give_the_same_records),
		cmocka_unit_test(a_cut_at_any_byte_gives_the_records_before_it),
		cmocka_unit_test(a_private_stream_gives_each_record_at_its_last_byte),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
