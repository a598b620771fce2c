/* The small shared tools, against the C library or a plain model. */
#include <inttypes.h>
#include <stdio.h>

#include "base/crc32c.h"
#include "base/digits.h"
#include "base/escape.h"
#include "base/heap.h"
#include "base/hist.h"
#include "base/map.h"
#include "base/units.h"
#include "base/vec.h"
#include "tests/unit/lib/unit.h"

static void check_digits(uint64_t value)
{
	char ours[MT_DIGITS_MAX + 1], theirs[MT_DIGITS_MAX];

	*mt_put_u64(ours, value) = '\0';
	snprintf(theirs, sizeof(theirs), "%" PRIu64, value);
	assert_string_equal(ours, theirs);
	*mt_put_i64(ours, (int64_t)value) = '\0';
	snprintf(theirs, sizeof(theirs), "%" PRId64, (int64_t)value);
	assert_string_equal(ours, theirs);
	*mt_put_hex(ours, value) = '\0';
	snprintf(theirs, sizeof(theirs), "0x%" PRIx64, value);
	assert_string_equal(ours, theirs);
}

static void digits_are_printf_s(void **state)
{
	uint64_t seed = 1;

	(void)state;
	for (uint64_t value = 0; value < 20000; value++) {
		check_digits(value);
		check_digits(value * 10001);
		check_digits(unit_random(&seed) >> value % 64);
	}
	for (uint64_t power = 10, i = 1; i < 20; power *= 10, i++) {
		check_digits(power - 1);
		check_digits(power);
	}
	check_digits(UINT64_MAX);
	check_digits(UINT64_C(1) << 63);
}

/* The check values of RFC 3720, appendix B.4. */
static void crc32c(void **state)
{
	uint8_t bytes[32] = { 0 };

	(void)state;
	assert_int_equal(mt_crc32c(bytes, sizeof(bytes)), 0x8a9136aa);
	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = (uint8_t)i;
	assert_int_equal(mt_crc32c(bytes, sizeof(bytes)), 0x46dd794e);
	assert_int_equal(mt_crc32c("123456789", 9), 0xe3069283);
}

static void crc32c_of_long_input_is_that_of_its_definition(void **state)
{
	static uint8_t bytes[10000];
	uint32_t crc = UINT32_MAX;
	uint64_t seed = 3;

	(void)state;
	for (size_t size = 1; size < sizeof(bytes); size++) {
		crc ^= bytes[size] = (uint8_t)unit_random(&seed);
		for (int bit = 0; bit < 8; bit++)
			crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78 : 0);
		assert_int_equal(mt_crc32c(bytes + 1, size), ~crc);
	}
}

static void map_is_an_array(void **state)
{
	static bool present[500];
	struct mt_map map = { 0 };
	uint64_t seed = 2;

	(void)state;
	for (int round = 0; round < 100000; round++) {
		const uint64_t key = unit_random(&seed) % MT_COUNT(present);

		assert_ptr_equal(mt_map_get(&map, key % 7, key),
				 present[key] ? &present[key] : NULL);
		present[key] = unit_random(&seed) % 2;
		if (present[key])
			assert_true(mt_map_put(&map, key % 7, key, &present[key]));
		else
			mt_map_remove(&map, key % 7, key);
	}
	mt_map_free(&map, NULL);
}

static void heap_sorts(void **state)
{
	struct mt_heap heap = { 0 };
	uint64_t seed = 3, keys[1000], last = 0;

	(void)state;
	for (size_t i = 0; i < MT_COUNT(keys); i++) {
		keys[i] = unit_random(&seed) % 50 * MT_COUNT(keys) + i;
		assert_true(mt_heap_push(&heap, keys[i] / MT_COUNT(keys), i, &keys[i]));
	}
	for (size_t i = 0; i < MT_COUNT(keys); i++) {
		const uint64_t *key = mt_heap_pop(&heap);

		assert_true(!i || *key > last);
		last = *key;
	}
	free(heap.items);
}

static void percentiles_are_close(void **state)
{
	struct mt_hist low = { 0 }, high = { 0 };

	(void)state;
	for (uint64_t value = 1; value <= 100000; value++)
		assert_true(mt_hist_add(value <= 30000 ? &low : &high, value * 7));
	assert_true(mt_hist_merge(&high, &low));
	for (uint64_t percent = 1; percent < 100; percent++)
		assert_in_range(mt_hist_percentile(&high, (double)percent), percent * 6972,
				percent * 7028);
	assert_int_equal(mt_hist_percentile(&high, 0), 7);
	assert_int_equal(mt_hist_percentile(&high, 100), 700000);
	mt_hist_free(&low);
	mt_hist_free(&high);
}

static const char *escaped(void (*write)(struct mt_out *, const char *), const char *text)
{
	static struct mt_out out;

	mt_out_init(&out, -1, "memory");
	write(&out, text);
	mt_out_char(&out, '\0');
	return out.buffer;
}

static void input_text_stays_text(void **state)
{
	(void)state;
	assert_string_equal(escaped(mt_out_text, "a\033[2J\xc2\x9b\xff\xc3\xa9"),
			    "a\\x1b[2J\\xc2\\x9b\\xff\xc3\xa9");
	assert_string_equal(escaped(mt_out_text, "\xc0\x9b\xed\xa0\x80"),
			    "\\xc0\\x9b\\xed\\xa0\\x80");
	assert_string_equal(escaped(mt_out_csv_cell, "=1+1"), "'=1+1");
	assert_string_equal(escaped(mt_out_csv_cell, " @x,\"y\""), "\"' @x,\"\"y\"\"\"");
	assert_string_equal(escaped(mt_out_csv_cell, "\t=1\n"), "\\x09=1\\x0a");
	assert_string_equal(escaped(mt_out_json_string, "\"\\</\n\xff"),
			    "\"\\\"\\\\\\u003c/\\u000a\\ufffd\"");
	assert_string_equal(escaped(mt_out_html, "<a b='&'>"), "&lt;a b=&#39;&amp;&#39;&gt;");
}

static void quantities(void **state)
{
	static const char *const bad[] = { "", "-1", " 1", "1 ", "1x", "nan", "inf", "1e99", "0x" };
	uint64_t number;
	int64_t ns;

	(void)state;
	assert_true(mt_parse_ns("1.5ms", &ns) && ns == 1500000);
	assert_true(mt_parse_ns("123456789012345678", &ns) && ns == 123456789012345678);
	assert_true(mt_parse_bytes("64MiB", &number) && number == 64 << 20);
	assert_true(mt_parse_u64("010", &number) && number == 10);
	assert_false(mt_parse_u64("18446744073709551616", &number));
	for (size_t i = 0; i < MT_COUNT(bad); i++)
		assert_false(mt_parse_ns(bad[i], &ns) || mt_parse_bytes(bad[i], &number) ||
			     mt_parse_u64(bad[i], &number));
	assert_string_equal(mt_show_ns(1250).text, "1.25 us");
	assert_string_equal(mt_show_bytes(65536).text, "64 KiB");
	assert_string_equal(mt_show_count(1048576).text, "1,048,576");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(digits_are_printf_s),
		cmocka_unit_test(crc32c),
		cmocka_unit_test(crc32c_of_long_input_is_that_of_its_definition),
		cmocka_unit_test(map_is_an_array),
		cmocka_unit_test(heap_sorts),
		cmocka_unit_test(percentiles_are_close),
		cmocka_unit_test(input_text_stays_text),
		cmocka_unit_test(quantities),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
