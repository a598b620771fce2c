/* Batches of rows as text, against printf() and against each column's value in a single row. */
#include <inttypes.h>
#include <stdio.h>

#include "base/arch.h"
#include "output/table/numbers.h"
#include "output/table/rows.h"
#include "output/table/value.h"
#include "tests/unit/lib/unit.h"

static void print_number(char text[32], enum mt_value_type type, uint64_t value, bool quoted)
{
	if (type == MT_VALUE_HEX)
		snprintf(text, 32, quoted ? "\"0x%" PRIx64 "\"" : "0x%" PRIx64, value);
	else if (type == MT_VALUE_SIGNED)
		snprintf(text, 32, "%" PRId64, (int64_t)value);
	else
		snprintf(text, 32, type == MT_VALUE_EMPTY ? "null" : "%" PRIu64, value);
}

static void check_slice(const struct mt_slice *slice, bool quoted, bool use_avx2)
{
	const struct mt_number_style style = { quoted, use_avx2, 4 };
	struct mt_text_range cells[MT_SLICE_ROWS];
	struct mt_digits digits = { "null" };

	mt_format_numbers(slice, &style, &digits, cells);
	for (size_t row = 0; row < MT_SLICE_ROWS; row++) {
		char expected[32];

		print_number(expected, slice->types[row], slice->values[row].number, quoted);
		assert_int_equal(cells[row].size, strlen(expected));
		assert_memory_equal(digits.bytes + cells[row].at, expected, cells[row].size);
	}
}

/* Numbers from first on, or else up to it, that differ in at most so many bits. */
static void check_near(uint64_t first, uint64_t *seed)
{
	for (unsigned int round = 0; round < 72; round++) {
		const enum mt_value_type type = MT_VALUE_UNSIGNED + round % 3;
		const unsigned int bits = 1 + (unsigned int)(unit_random(seed) % 36);
		union mt_cell values[MT_SLICE_ROWS] = { 0 };
		uint8_t types[MT_SLICE_ROWS] = { 0 };
		struct mt_slice slice = { values, types, 0 };

		for (size_t row = 0; row < MT_SLICE_ROWS; row++) {
			const uint64_t step =
				mt_mix64(unit_random(seed)) >> (64 - bits) >> row % bits;

			if (round % 4 == 3 && row != 40 && unit_random(seed) % 2)
				continue;
			values[row].number = round % 2 ? first + step : first - 1 - step;
			types[row] = (uint8_t)type;
			slice.present |= UINT64_C(1) << row;
		}
		check_slice(&slice, round % 5 < 2, false);
		check_slice(&slice, round % 5 < 2, mt_use_avx2());
	}
}

static void numbers_around_every_power_of_two_and_ten_are_as_printf_has_them(void **state)
{
	uint64_t seed = 1, power = 1;

	(void)state;
	check_near(0, &seed);
	for (int i = 0; i < 64; i++)
		check_near(UINT64_C(1) << i, &seed);
	for (int i = 0; i < 20; i++, power *= 10)
		check_near(power, &seed);
}

struct table_test {
	struct mt_columns columns;
	struct mt_batcher *batcher;
	struct mt_row_formatter *formatter;
	struct mt_row_batch batch;
	struct mt_table_row row;
	MT_VEC(char) expected;
	struct mt_out line;
	struct mt_error err;
};

static void check_batch(struct table_test *test)
{
	const char *text;
	size_t size;

	assert_int_equal(mt_batcher_take(test->batcher, &test->batch, &test->err), 0);
	text = mt_format_rows(test->formatter, &test->batch, &size);
	assert_int_equal(size, test->expected.count);
	assert_memory_equal(text, test->expected.items, size);
	test->expected.count = 0;
}

static void add_row(struct table_test *test, const struct mt_record *record)
{
	struct mt_entry entry = { .host_ns = (int64_t)record->host_ns, .nic_ns = MT_NO_TIME };
	struct mt_out *line = &test->line;

	mt_entry_decode(&entry, record, 1 + record->host_ns % (MT_QP_TYPE_COUNT - 1));
	mt_row_of_entry(&test->row, &entry);
	mt_out_init(line, -1, "a line");
	for (size_t i = 0; i < test->columns.count; i++) {
		mt_out_csv_value(line, mt_column_get(&test->columns.items[i], &test->row));
		mt_out_char(line, i + 1 < test->columns.count ? ',' : '\n');
	}
	assert_true(mt_vec_reserve(&test->expected, test->expected.count + line->used));
	memcpy(test->expected.items + test->expected.count, line->buffer, line->used);
	test->expected.count += line->used;
	if (mt_batcher_add(test->batcher, &test->row))
		check_batch(test);
}

/* For long stretches the rows are alike, so that columns stop varying and start again. */
static void check_table(enum mt_table table, enum mt_kind kind)
{
	static const struct mt_origin origins[] = {
		{ .host = "a", .rank = MT_NO_RANK },
		{ .host = "=a \"name\", longer than a step of the copying\x1b",
		  .pid = 7,
		  .rank = 3 },
	};
	static const uint8_t opcodes[] = { MT_OP_SEND_IMM, MT_OP_RDMA_WRITE, MT_OP_ATOMIC_CS,
					   MT_OP_UMR, MT_OP_TSO };
	struct table_test *test = calloc(1, sizeof(*test));
	uint8_t bytes[128] = { 0 };
	struct mt_record record = { .data = bytes, .size = sizeof(bytes), .kind = (uint8_t)kind };
	uint64_t seed = 1;

	assert_non_null(test);
	assert_int_equal(mt_columns_choose(&test->columns, table, "all", &test->err), 0);
	assert_int_equal(mt_batcher_new(&test->columns, &test->batcher, &test->err), 0);
	test->formatter = mt_row_formatter_new(&test->columns, MT_ROWS_CSV);
	for (uint32_t i = 0; i < 6 * MT_BATCH_ROWS + 5; i++) {
		const bool changes = i / (2 * MT_BATCH_ROWS + 100) % 2;

		for (size_t at = 0; changes && at < sizeof(bytes); at++)
			bytes[at] = (uint8_t)unit_random(&seed);
		bytes[3] = opcodes[bytes[0] % MT_COUNT(opcodes)];
		bytes[7] = sizeof(bytes) / 16;
		record.origin = &origins[bytes[1] % 2];
		record.flags = bytes[2];
		record.host_ns += changes ? bytes[4] : 1000 * (MT_QP_TYPE_COUNT - 1);
		add_row(test, &record);
	}
	check_batch(test);
	mt_row_formatter_free(test->formatter);
	mt_batcher_free(test->batcher);
	mt_row_batch_free(&test->batch);
	free(test->expected.items);
	free(test);
}

static void a_batch_has_what_its_rows_have_one_by_one(void **state)
{
	(void)state;
	check_table(MT_TABLE_CQE, MT_CQE);
	check_table(MT_TABLE_WQE, MT_SEND_WQE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(numbers_around_every_power_of_two_and_ten_are_as_printf_has_them),
		cmocka_unit_test(a_batch_has_what_its_rows_have_one_by_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
