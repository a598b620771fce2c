/*
 * The log reader on a whole input, and then its parser on the same input in pieces, with pauses.
 * The last byte chooses the size of the pieces, so that any log is a good seed.
 */
#include "capture/log/parser.h"
#include "capture/log/reader.h"
#include "tests/fuzz/source.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void take_batch(struct mt_log_parser *parser)
{
	static uint8_t data[4 * MT_CQE_BYTES + MT_BATCH_SLACK_BYTES];
	struct mt_record records[5];
	struct mt_record_batch batch = { records, 0, MT_COUNT(records), data,
					 data + sizeof(data) - MT_BATCH_SLACK_BYTES };

	mt_log_parser_add_entries(parser, &batch);
	for (size_t i = 0; i < batch.count; i++)
		fuzz_check(&records[i]);
}

static void drain(struct mt_log_parser *parser)
{
	const struct mt_record *record;
	struct mt_error err;

	while (mt_log_parser_next(parser, &record, &err) == 1) {
		fuzz_check(record);
		take_batch(parser);
	}
}

static void push_pieces(const uint8_t *bytes, size_t size, const struct mt_source_context *context)
{
	const uint8_t choice = bytes[size - 1];
	const size_t piece = 7 + (size_t)choice * 3;
	const struct mt_origin origin = { .run = 1 };
	struct mt_log_parser *parser;
	struct mt_error err;

	if (choice % 4 ? mt_log_parser_new(context, &parser, &err) :
			 mt_log_parser_new_private(&origin, &parser, &err))
		return;
	for (size_t at = 0; at < size; at += piece) {
		if (mt_log_parser_feed(parser, bytes + at, MT_MIN(piece, size - at), &err))
			break;
		if (bytes[at] % 2)
			mt_log_parser_flush(parser);
		if (bytes[at] == '!') {
			mt_log_parser_end(parser);
			drain(parser);
			mt_log_parser_restart(parser);
		}
		drain(parser);
	}
	mt_log_parser_end(parser);
	drain(parser);
	mt_log_parser_free(parser);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct mt_origins origins = { 0 };
	const struct mt_source_context context = { .origins = &origins };

	fuzz_read(mt_log_open, bytes, size, &context);
	if (size)
		push_pieces(bytes, size, &context);
	mt_origins_free(&origins);
	return 0;
}
