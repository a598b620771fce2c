/*
 * Input that starts like a capture file is read as one. Any other is a framing in one byte, then
 * frames behind two bytes each, their size and the time since the last: that spares the fuzzer
 * the file format.
 */
#include <stdlib.h>

#include "capture/pcap/assembler.h"
#include "capture/pcap/reader.h"
#include "tests/fuzz/source.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void drain(struct mt_assembler *assembler)
{
	const struct mt_record *record;

	while ((record = mt_assembler_take(assembler)))
		fuzz_check(record);
}

static void push_frames(const uint8_t *bytes, size_t size, const struct mt_source_context *context)
{
	struct mt_captured_frame frame = { .framing = bytes[0] % MT_FRAMING_COUNT };
	struct mt_assembler *assembler;
	struct mt_error err;

	if (mt_assembler_new(context, &assembler, &err))
		return;
	for (size_t at = 1; at + 2 < size; at += 2 + frame.size) {
		uint8_t *copy; /* of its own, so that a sanitizer sees a read past its end */

		frame.size = MT_MIN(bytes[at] + (size_t)1, size - at - 2);
		frame.time_ns += (uint64_t)bytes[at + 1] * bytes[at + 1] * 50 * MT_NS_PER_US;
		frame.number++;
		copy = malloc(frame.size);
		if (!copy)
			break;
		frame.bytes = memcpy(copy, bytes + at + 2, frame.size);
		if (mt_assembler_push(assembler, &frame, &err))
			at = size;
		free(copy);
		drain(assembler);
	}
	if (!mt_assembler_finish(assembler, MT_FRAMING_ETHERNET, NULL, &err))
		drain(assembler);
	mt_assembler_free(assembler);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct mt_origins origins = { 0 };
	const struct mt_source_context context = { .origins = &origins };

	if (mt_pcap_probe(bytes, size))
		fuzz_read(mt_pcap_open, bytes, size, &context);
	else if (size)
		push_frames(bytes, size, &context);
	mt_origins_free(&origins);
	return 0;
}
