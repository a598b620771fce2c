/* The packet assembler at sizes and with damage that files made in a script would be slow for. */
#include <stdlib.h>

#include "capture/input.h"
#include "capture/pcap/assembler.h"
#include "capture/pcap/paths.h"
#include "tests/unit/lib/unit.h"

enum {
	SEND_ONLY = 0x04,
	ACK = 0x11,
	FRAME_BYTES = 56,
	STALLED_QPN = 2,
	BUSY_QPN = 3
};

struct bench {
	struct mt_origins origins;
	struct mt_assembler *assembler;
	uint64_t now_ns, messages, completed, longest_ns;
	uint32_t next_psn[BUSY_QPN + 1];
	bool checks_order;
};

static int set_up(void **state)
{
	struct bench *bench = calloc(1, sizeof(*bench));
	const struct mt_source_context context = { .origins = &bench->origins };
	struct mt_error err;

	*state = bench;
	return mt_assembler_new(&context, &bench->assembler, &err);
}

static int tear_down(void **state)
{
	struct bench *bench = *state;

	mt_assembler_free(bench->assembler);
	mt_origins_free(&bench->origins);
	free(bench);
	return 0;
}

static void drain(struct bench *bench)
{
	const struct mt_record *record;
	struct mt_wire_message_data data;

	while ((record = mt_assembler_take(bench->assembler))) {
		if (record->kind != MT_WIRE_MESSAGE)
			continue;
		mt_record_get(record, &data, sizeof(data));
		bench->messages++;
		bench->completed += !!(data.flags & MT_WIRE_COMPLETED);
		bench->longest_ns = MT_MAX(bench->longest_ns, data.duration_ns);
		if (bench->checks_order)
			assert_int_equal(data.first_psn, bench->next_psn[record->number]++);
	}
}

/* An LRH and a BTH, from LID 1 to LID 2; responses go the other way. */
static void make(uint8_t bytes[FRAME_BYTES], uint8_t opcode, uint32_t qpn, uint32_t psn)
{
	const bool response = opcode >= 0x0d && opcode <= 0x12;

	memset(bytes, 0, FRAME_BYTES);
	bytes[1] = 2;
	bytes[3] = response ? 1 : 2;
	bytes[5] = FRAME_BYTES / 4;
	bytes[7] = response ? 2 : 1;
	bytes[8] = opcode;
	mt_put_be32(bytes + 12, qpn);
	mt_put_be32(bytes + 16, psn);
}

static void push_bytes(struct bench *bench, const uint8_t *bytes, size_t size)
{
	const struct mt_captured_frame frame = { bytes, size, ++bench->now_ns, 0,
						 MT_FRAMING_INFINIBAND };
	struct mt_error err;

	assert_int_equal(mt_assembler_push(bench->assembler, &frame, &err), 0);
	drain(bench);
}

static void push(struct bench *bench, uint8_t opcode, uint32_t qpn, uint32_t psn)
{
	uint8_t bytes[FRAME_BYTES];

	make(bytes, opcode, qpn, psn);
	push_bytes(bench, bytes, sizeof(bytes));
}

static void exchange(struct bench *bench, uint32_t qpn, uint32_t psn)
{
	push(bench, SEND_ONLY, qpn, psn);
	push(bench, ACK, qpn, psn);
}

static void finish(struct bench *bench)
{
	struct mt_error err;

	assert_int_equal(mt_assembler_finish(bench->assembler, MT_FRAMING_ETHERNET, NULL, &err), 0);
	drain(bench);
}

/* As "tshark -G values" lists them for infiniband.aeth.syndrome.timer. */
static void rnr_waits(void **state)
{
	static const uint32_t us[32] = { 655360, 10,	 20,	 30,	40,    60,    80,
					 120,	 160,	 240,	 320,	480,   640,   960,
					 1280,	 1920,	 2560,	 3840,	5120,  7680,  10240,
					 15360,	 20480,	 30720,	 40960, 61440, 81920, 122880,
					 163840, 245760, 327680, 491520 };

	(void)state;
	for (uint8_t code = 0; code < 32; code++)
		assert_int_equal(mt_rnr_wait_ns(0x20 | code), us[code] * UINT64_C(1000));
}

static void stall_longer_than_the_window_keeps_its_end(void **state)
{
	const uint32_t busy = 2 * MT_WINDOW_MAX;
	struct bench *bench = *state;

	bench->checks_order = true;
	exchange(bench, STALLED_QPN, 0);
	push(bench, SEND_ONLY, STALLED_QPN, 1);
	for (uint32_t psn = 0; psn < busy; psn++)
		exchange(bench, BUSY_QPN, psn);
	assert_true(bench->messages > busy - MT_WINDOW_MAX);
	push(bench, ACK, STALLED_QPN, 1);
	exchange(bench, STALLED_QPN, 2);
	finish(bench);
	assert_int_equal(bench->messages, busy + 3);
	assert_int_equal(bench->completed, busy + 3);
	assert_int_equal(bench->longest_ns, 2 * busy + 1);
}

static void requests_never_answered_are_not_hoarded(void **state)
{
	const uint32_t count = 3 * MT_WINDOW_MAX;
	struct bench *bench = *state;

	bench->checks_order = true;
	exchange(bench, STALLED_QPN, 0);
	for (uint32_t psn = 1; psn < count; psn++)
		push(bench, SEND_ONLY, STALLED_QPN, psn);
	assert_true(count - bench->messages < MT_WINDOW_MAX + 2 * MT_WINDOW_ASIDE_MAX);
	finish(bench);
	assert_int_equal(bench->messages, count);
	assert_int_equal(bench->completed, 1);
}

static void more_flows_than_are_kept(void **state)
{
	struct bench *bench = *state;

	for (uint32_t qpn = 2; qpn < 2 + MT_FLOWS_MAX; qpn++)
		exchange(bench, qpn, qpn);
	finish(bench);
	assert_int_equal(bench->completed, MT_FLOWS_MAX);
}

/* Few QPs and close PSNs, so that the packets meet in every order. Best run under a sanitizer. */
static void random_packets(void **state)
{
	struct bench *bench = *state;
	uint64_t starts = 0;

	for (uint32_t i = 0; i < 200000; i++) {
		const uint64_t dice = mt_mix64(i + 1);
		const uint8_t opcode = dice % 0x2c;
		const size_t size = dice >> 8 & 15 ? FRAME_BYTES : 1 + (dice >> 12) % FRAME_BYTES;
		uint8_t bytes[FRAME_BYTES];
		uint8_t *copy = malloc(size);

		assert_non_null(copy);
		make(bytes, opcode, 2 + i / 1000 + (dice >> 20 & 1), i / 8 + (dice >> 24 & 15));
		bytes[20] = dice >> 28 & 3 ? 0 : (uint8_t)(dice >> 32); /* a syndrome */
		mt_put_be32(bytes + 32, dice >> 40 & 0xfff); /* a length */
		push_bytes(bench, memcpy(copy, bytes, size), size);
		free(copy);
		starts += 0x981c71u >> (opcode & 31) & 1; /* First and Only */
	}
	finish(bench);
	assert_in_range(bench->messages, 1, starts);
}

/* The cross-build for Arm is one without libpcap. */
static void capture_opens_or_names_what_is_missing(void **state)
{
	static const uint32_t header[] = { 0xa1b2c3d4, 0x40002, 0, 0, 65535, 1 };
	const struct mt_source_context context = { 0 };
	struct mt_source *source;
	struct mt_stream *stream;
	struct mt_error err;

	(void)state;
	assert_int_equal(mt_stream_from_memory(header, sizeof(header), "a", &stream, &err), 0);
	assert_int_equal(mt_input_open(stream, &context, &source, &err),
			 MT_WITH_PCAP ? 0 : -ENOTSUP);
	if (MT_WITH_PCAP)
		source->close(source);
	else
		assert_non_null(strstr(err.text, "built without libpcap; install libpcap-dev"));
	mt_stream_close(stream);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rnr_waits),
		cmocka_unit_test(capture_opens_or_names_what_is_missing),
		cmocka_unit_test_setup_teardown(stall_longer_than_the_window_keeps_its_end, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(requests_never_answered_are_not_hoarded, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(more_flows_than_are_kept, set_up, tear_down),
		cmocka_unit_test_setup_teardown(random_packets, set_up, tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
