/*
 * short_blocks RECORDS [EVERY]: copies the trace on standard input to standard output in blocks of
 * so many records, so that a short recording has blocks to skip. With EVERY, a few entries are lost
 * after each so many, as when the collector falls behind.
 */
#include <stdio.h>
#include <unistd.h>

#include "trace/reader.h"
#include "trace/writer.h"

#define LOST_ENTRIES 7

static struct mt_error err;

static int check(int ret)
{
	if (ret < 0) {
		fprintf(stderr, "short_blocks: %s\n", err.text);
		exit(1);
	}
	return ret;
}

/* The record, a loss in its place, or NULL. */
static const struct mt_record *lose_some(const struct mt_record *record, uint64_t every)
{
	static struct mt_loss_record loss;
	static uint64_t entries;

	if (!every || !mt_kind_is_entry(record->kind) || ++entries % every < every - LOST_ENTRIES)
		return record;
	if (entries % every > every - LOST_ENTRIES)
		return NULL;
	mt_loss_make(&loss, record->origin, MT_LOSS_DROPPED, LOST_ENTRIES, "entries were dropped");
	loss.record.flags = MT_HAS_HOST_TIME;
	loss.record.host_ns = record->host_ns;
	return &loss.record;
}

int main(int argc, char **argv)
{
	const uint64_t block_records = argc > 1 ? strtoull(argv[1], NULL, 10) : 0;
	const uint64_t every = argc > 2 ? strtoull(argv[2], NULL, 10) : 0;
	struct mt_origins origins = { 0 };
	const struct mt_source_context context = { .origins = &origins };
	const struct mt_record *record;
	struct mt_stream *stream;
	struct mt_source *source;
	struct mt_writer *writer;

	if (!block_records || (every && every <= LOST_ENTRIES)) {
		fputs("usage: short_blocks RECORDS [EVERY]\n", stderr);
		return 2;
	}
	check(mt_stream_open("-", NULL, &stream, &err));
	check(mt_trace_open(stream, &context, &source, &err));
	check(mt_writer_open(STDOUT_FILENO, "standard output", true, &writer, &err));
	for (uint64_t count = 1; check(source->next(source, &record, &err)); count++) {
		record = lose_some(record, every);
		if (record)
			check(mt_writer_add(writer, record, &err));
		if (count % block_records == 0)
			check(mt_writer_flush(writer, &err));
	}
	check(mt_writer_finish(writer, &err));
	mt_writer_free(writer);
	source->close(source);
	mt_stream_close(stream);
	mt_origins_free(&origins);
	return 0;
}
