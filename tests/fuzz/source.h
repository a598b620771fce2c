/* For the fuzzers of readers. */
#ifndef MT_TESTS_FUZZ_SOURCE_H
#define MT_TESTS_FUZZ_SOURCE_H

#include <stdlib.h>

#include "base/stream.h"
#include "trace/schema.h"
#include "trace/source.h"

typedef int fuzz_open_function(struct mt_stream *stream, const struct mt_source_context *context,
			       struct mt_source **source, struct mt_error *err);

static inline void fuzz_check(const struct mt_record *record)
{
	if (!record->origin || !mt_record_size_ok(record->kind, record->size))
		abort();
	/* So that a sanitizer sees every byte read. */
	mt_hash(record->data, record->size, 0);
}

static inline void fuzz_read(fuzz_open_function *open_source, const uint8_t *bytes, size_t size,
			     const struct mt_source_context *context)
{
	const struct mt_record *record;
	struct mt_source *source;
	struct mt_stream *stream;
	struct mt_error err;

	if (mt_stream_from_memory(bytes, size, "input", &stream, &err))
		return;
	if (!open_source(stream, context, &source, &err)) {
		while (source->next(source, &record, &err) == 1)
			fuzz_check(record);
		source->close(source);
	}
	mt_stream_close(stream);
}

#endif
