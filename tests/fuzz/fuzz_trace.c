/*
 * The trace reader, and all that a trace's records go through. Checksums would stop the fuzzer at
 * the door, so the first byte can choose a way past them: 'B' for a count of records and a block's
 * body, 'R' for records one by one. Anything else is a whole file.
 */
#include <fcntl.h>
#include <stdlib.h>

#include "analyze/edit/scrub.h"
#include "analyze/stats/analysis.h"
#include "output/blame/print.h"
#include "output/entry_text.h"
#include "output/explain/print.h"
#include "output/perfetto.h"
#include "output/stats/print.h"
#include "output/table/writer.h"
#include "trace/reader.h"
#include "trace/schema.h"
#include "trace/unpack.h"

/* More only makes each input slow. */
#define RECORDS_MAX 100
/* So does printing, which only inputs of one size in so many do. */
#define PRINT_ONE_IN 8

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static struct mt_out out;
static struct table {
	struct mt_columns columns;
	struct mt_batcher *batcher;
	struct mt_row_writer *writer;
} tables[MT_TABLE_OBJECT + 1];
static struct mt_table_row row = { .fields_as_record = true };
static struct mt_error err;

struct readers {
	struct mt_pass *pass;
	struct mt_analysis *stats, *blame, *explain;
	struct mt_scrubber scrubber;
	uint32_t records;
	bool prints;
};

/* No input is large enough to meet a limit, so a failure is a find. */
static void must(int ret)
{
	if (ret)
		abort();
}

static void add_row(const struct table *table)
{
	if (mt_batcher_add(table->batcher, &row))
		must(mt_row_writer_add(table->writer, table->batcher, &err));
}

static int on_entry(void *arg, const struct mt_entry *entry, struct mt_error *error)
{
	struct readers *readers = arg;

	(void)error;
	mt_row_of_entry(&row, entry);
	for (enum mt_table table = MT_TABLE_CQE; table <= MT_TABLE_OBJECT; table++)
		if (readers->prints && mt_table_has(table, entry))
			add_row(&tables[table]);
	if (readers->prints)
		mt_entry_print(&out, entry, 0);
	return 0;
}

static int on_retired(void *arg, const struct mt_request *request, struct mt_error *error)
{
	const struct readers *readers = arg;

	(void)error;
	mt_row_of_request(&row, request);
	if (readers->prints)
		add_row(&tables[MT_TABLE_REQUEST]);
	return 0;
}

/* False once there have been enough. */
static bool take(struct readers *readers, const struct mt_record *record)
{
	const struct mt_record *scrubbed;

	if (mt_schema_of(record->kind)) {
		/* A module's record would have this machine's files opened, to name stacks. */
		if (record->kind != MT_MODULE)
			must(mt_pass_push(readers->pass, record, 1, &err));
		if (readers->prints && readers->records == RECORDS_MAX / 10)
			must(mt_pass_update(readers->pass, &err));
		must(mt_scrub(&readers->scrubber, record, &scrubbed, &err));
	}
	return ++readers->records < RECORDS_MAX;
}

static void read_file(struct readers *readers, const uint8_t *bytes, size_t size,
		      const struct mt_source_context *context)
{
	const struct mt_record *record;
	struct mt_source *source;
	struct mt_stream *stream;

	must(mt_stream_from_memory(bytes, size, "input", &stream, &err));
	must(mt_trace_open(stream, context, &source, &err));
	while (source->next(source, &record, &err) == 1 && take(readers, record))
		continue;
	source->close(source);
	mt_stream_close(stream);
}

static void read_body(struct readers *readers, const uint8_t *bytes, size_t size,
		      const struct mt_source_context *context)
{
	struct mt_unpacker *unpacker = mt_unpacker_new();
	const struct mt_record *record;

	must(!unpacker);
	if (!mt_unpacker_load(unpacker, bytes + 2, size - 2, mt_le16(bytes) + 1U, context, &err))
		while ((record = mt_unpacker_next(unpacker)) && take(readers, record))
			continue;
	mt_unpacker_free(unpacker);
}

/* Eight bytes: kind, number, flags, origin, time, small things, and the size in words. */
static void read_records(struct readers *readers, const uint8_t *bytes, size_t size,
			 const struct mt_source_context *context)
{
	struct mt_record record = { 0 };

	for (size_t at = 0; at + 8 <= size; at += 8 + record.size) {
		const uint8_t *head = bytes + at;
		const struct mt_origin like = {
			.host = { (char)(head[4] & 0x40) },
			.method = (MT_BY_RINGS + head[4]) & 3,
			.flags = head[4] >> 2 & 7,
			.run = 1,
		};
		uint8_t *copy; /* of its own, so that a sanitizer sees a read past its end */
		bool more = true;

		record.kind = head[0];
		record.number = head[1] == UINT8_MAX ? MT_NO_NUMBER : head[1];
		record.flags = mt_le16(head + 2);
		record.host_ns += (uint64_t)(int8_t)head[5] << (head[3] >> 2);
		record.generation = head[6] & 1;
		record.wr_id = record.position = head[6] >> 1 & 15;
		record.qp_type = head[6] >> 5;
		record.size = (uint32_t)MT_MIN((size_t)head[7] * 8, size - at - 8);
		copy = malloc(record.size + !record.size);
		must(!copy || mt_source_origin(context, &like, &record.origin, &err));
		record.data = memcpy(copy, head + 8, record.size);
		if (mt_record_size_ok(record.kind, record.size))
			more = take(readers, &record);
		free(copy);
		if (!more)
			return;
	}
}

static void start_table(enum mt_table which)
{
	struct table *table = &tables[which];
	const struct mt_row_writer_options options = {
		.out = &out,
		.columns = &table->columns,
		.syntax = which == MT_TABLE_REQUEST ? MT_ROWS_CSV : MT_ROWS_JSONL,
	};

	must(mt_columns_choose(&table->columns, which, "all", &err));
	must(mt_batcher_new(&table->columns, &table->batcher, &err));
	must(mt_row_writer_new(&options, &table->writer, &err));
}

static void start(struct readers *readers)
{
	static const struct mt_join_options options = { .fallback_khz = MT_PERFETTO_FALLBACK_KHZ };
	static const struct mt_analysis_ops rows = { .entry = on_entry, .retired = on_retired };

	if (!out.name) {
		mt_out_init(&out, open("/dev/null", O_WRONLY), "nowhere");
		for (enum mt_table table = MT_TABLE_CQE; table <= MT_TABLE_OBJECT; table++)
			start_table(table);
	}
	must(mt_pass_new(&options, &readers->pass, &err));
	must(mt_pass_add(readers->pass, &rows, readers, NULL, &err));
	must(mt_pass_add(readers->pass, &mt_stats_analysis, NULL, &readers->stats, &err));
	must(mt_pass_add(readers->pass, &mt_blame_analysis, NULL, &readers->blame, &err));
	must(mt_pass_add(readers->pass, &mt_explain_analysis, readers->blame, &readers->explain,
			 &err));
	must(mt_pass_add(readers->pass, &mt_perfetto_writer, &out, NULL, &err));
	mt_scrubber_init(&readers->scrubber, (uint8_t[MT_SECRET_BYTES]){ 0 });
}

static void finish(struct readers *readers)
{
	must(mt_pass_finish(readers->pass, &err));
	for (const struct table *table = tables; table < tables + MT_COUNT(tables); table++)
		if (mt_batcher_rows(table->batcher))
			must(mt_row_writer_add(table->writer, table->batcher, &err));
	if (readers->prints) {
		mt_print_summary(&out, mt_stats_result(readers->stats), true);
		mt_print_summary_json(&out, mt_stats_result(readers->stats));
		mt_blame_print(&out, mt_blame_result(readers->blame));
		mt_blame_print_json(&out, mt_blame_result(readers->blame));
		mt_diagnosis_print(&out, mt_diagnosis_result(readers->explain));
		mt_diagnosis_print_json(&out, mt_diagnosis_result(readers->explain));
	}
	mt_scrubber_free(&readers->scrubber);
	mt_pass_free(readers->pass);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct mt_origins origins = { 0 };
	const struct mt_source_context context = { .origins = &origins };
	struct readers readers = { .prints = size / 8 % PRINT_ONE_IN == 0 };

	start(&readers);
	if (size >= 3 && bytes[0] == 'B')
		read_body(&readers, bytes + 1, size - 1, &context);
	else if (size && bytes[0] == 'R')
		read_records(&readers, bytes + 1, size - 1, &context);
	else
		read_file(&readers, bytes, size, &context);
	finish(&readers);
	mt_origins_free(&origins);
	return 0;
}
