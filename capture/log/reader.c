#include "capture/log/reader.h"

#include <inttypes.h>

#include "base/units.h"
#include "capture/log/encoding.h"
#include "capture/log/parser.h"
#include "capture/log/refusal.h"

/* Small enough to stay in the processor's cache between the read and the parse. */
#define READ_BYTES 131072
#define UTF16_READ_BYTES 16384
/* So much binary data, or so long a line, before any record: the input is no log. */
#define HOPELESS_BYTES (UINT64_C(16) << 20)

enum state {
	READING,
	IDLE, /* a followed file has nothing new; what is held is being given out */
	REPLACED, /* the same, before the new file's text */
	ENDED,
	DONE,
};

struct reader {
	struct mt_source source;
	struct mt_source_context context;
	struct mt_stream *stream;
	struct mt_log_parser *parser;
	enum state state;
	enum mt_encoding encoding;
	uint64_t bytes; /* of the current file */
	bool followed;
	size_t odd_bytes; /* half a UTF-16 unit, at the start of utf16 */
	uint8_t utf16[UTF16_READ_BYTES];
	struct mt_loss_record loss;
};

static bool is_utf16(const struct reader *reader)
{
	return reader->encoding == MT_UTF16_LE || reader->encoding == MT_UTF16_BE;
}

/* Takes size more bytes in utf16. */
static int feed_utf16(struct reader *reader, size_t size, struct mt_error *err)
{
	const size_t units = (reader->odd_bytes + size) / 2;
	char *room = mt_log_parser_room(reader->parser, 3 * units);

	if (!room)
		return mt_fail_memory(err);
	mt_log_parser_fed(reader->parser,
			  mt_utf16_to_utf8(reader->utf16, units, reader->encoding, room));
	reader->odd_bytes = (reader->odd_bytes + size) % 2;
	if (reader->odd_bytes)
		reader->utf16[0] = reader->utf16[2 * units];
	return 0;
}

/* Returns how many bytes it read, as mt_stream_read() does. */
static ssize_t read_some(struct reader *reader, struct mt_error *err)
{
	const char *advice;
	ssize_t size;
	char *room;

	if (reader->bytes && !is_utf16(reader)) {
		room = mt_log_parser_room(reader->parser, READ_BYTES);
		size = room ? mt_stream_read(reader->stream, room, READ_BYTES, err) :
			      mt_fail_memory(err);
		if (size > 0)
			mt_log_parser_fed(reader->parser, (size_t)size);
		return size;
	}
	size = mt_stream_read(reader->stream, reader->utf16 + reader->odd_bytes,
			      sizeof(reader->utf16) - reader->odd_bytes, err);
	if (size <= 0)
		return size;
	if (!reader->bytes) {
		advice = mt_foreign_format(reader->utf16, (size_t)size);
		if (advice)
			return mt_fail(err, ENODATA, "%s", advice);
		reader->encoding = mt_encoding_sniff(reader->utf16, (size_t)size);
	}
	if (is_utf16(reader) ? feed_utf16(reader, (size_t)size, err) :
			       mt_log_parser_feed(reader->parser, reader->utf16, (size_t)size, err))
		return -ENOMEM;
	return size;
}

/* The text of -ENODATA follows the input's name. */
static int explain_nothing(const struct reader *reader, struct mt_error *err)
{
	const struct mt_log_totals totals = mt_log_parser_totals(reader->parser);
	const char *damage = mt_stream_damage(reader->stream);

	if (damage)
		return mt_fail(err, ENODATA, "holds no record: %s", damage);
	if (!reader->bytes)
		return mt_fail(
			err, ENODATA,
			"is empty. libmlx5 writes only errors to MLX5_DEBUG_FILE unless it was "
			"built with MLX5_DEBUG, and nothing on the passive side of a read or a "
			"write; 'mlx5trace record' needs no such build");
	if (totals.first_loss[0])
		return mt_fail(err, ENODATA, "holds no whole CQE or WQE: %s", totals.first_loss);
	if (reader->encoding == MT_BINARY)
		return mt_fail(err, ENODATA,
			       "is binary data, not a log, an mlx5trace trace or a packet capture");
	if (totals.passed_over[0])
		return mt_fail(err, ENODATA, "holds no mlx5 CQE or WQE: %s", totals.passed_over);
	return mt_fail(err, ENODATA, "holds no mlx5 CQE, WQE or completion error. %s%s%s",
		       mt_log_refusal(totals.subject), totals.clue[0] ? ". See also " : "",
		       totals.clue);
}

static int check_hope(const struct reader *reader, struct mt_error *err)
{
	const struct mt_log_totals totals = mt_log_parser_totals(reader->parser);

	if (totals.dumps || totals.error_lines || totals.held || reader->bytes < HOPELESS_BYTES)
		return 0;
	if (reader->encoding == MT_BINARY)
		return explain_nothing(reader, err);
	if (totals.line_bytes >= HOPELESS_BYTES)
		return mt_fail(err, ENODATA, "is not a log: a line is longer than the limit of %s",
			       mt_show_bytes(HOPELESS_BYTES).text);
	return 0;
}

static int refill(struct reader *reader, struct mt_error *err)
{
	const ssize_t size = read_some(reader, err);

	if (size > 0) {
		reader->bytes += (uint64_t)size;
		/* A writer that never pauses for long must not keep its records waiting. */
		if (reader->followed && size < UTF16_READ_BYTES - 1)
			mt_log_parser_flush(reader->parser);
		return check_hope(reader, err);
	}
	if (size == -EAGAIN) {
		mt_log_parser_flush(reader->parser);
		reader->state = IDLE;
	} else if (size == -ESTALE || !size) {
		mt_log_parser_end(reader->parser);
		reader->state = size ? REPLACED : ENDED;
	} else {
		return (int)size;
	}
	reader->followed |= size < 0 || (!reader->bytes && mt_stream_is_followed(reader->stream));
	return 0;
}

/* Compressed text can end early between two records, where the parser sees nothing wrong. */
static int tell_damage(struct reader *reader, const char *damage, const struct mt_record **record,
		       struct mt_error *err)
{
	const struct mt_origin like = { .run = 1, .rank = MT_NO_RANK, .method = MT_BY_LOG };
	const struct mt_origin *origin;
	const int ret = mt_source_origin(&reader->context, &like, &origin, err);

	if (ret)
		return ret;
	*record = mt_loss_make(&reader->loss, origin, MT_LOSS_CUT, 0, "%s", damage);
	return 1;
}

static int finish(struct reader *reader, const struct mt_record **record, struct mt_error *err)
{
	const struct mt_log_totals totals = mt_log_parser_totals(reader->parser);
	const char *damage = mt_stream_damage(reader->stream);

	reader->state = DONE;
	/* Beside other inputs, a log that has only a possible cause of their errors is of use. */
	if (!totals.dumps && !totals.error_lines && totals.clue[0] && reader->context.name)
		return 0;
	if (!totals.dumps && !totals.error_lines)
		return reader->followed ? 0 : explain_nothing(reader, err);
	if (!totals.dumps)
		mt_source_note(&reader->context,
			       MT_LOG_ERROR_LINES_ONLY
			       " %" PRIu64 " error%s in words, which 'mlx5trace explain' reads",
			       totals.error_lines, mt_plural(totals.error_lines));
	return damage ? tell_damage(reader, damage, record, err) : 0;
}

/* For when the parser has given all that it can. */
static int read_on(struct reader *reader, const struct mt_record **record, struct mt_error *err)
{
	int ret = 0;

	while (!ret) {
		if (reader->state == DONE)
			return 0;
		if (reader->state == ENDED)
			return finish(reader, record, err);
		if (reader->state == IDLE) {
			reader->state = READING;
			return -EAGAIN;
		}
		if (reader->state == REPLACED) {
			mt_log_parser_restart(reader->parser);
			reader->bytes = reader->odd_bytes = 0;
			reader->state = READING;
		}
		ret = refill(reader, err);
		if (!ret)
			ret = mt_log_parser_next(reader->parser, record, err);
	}
	return ret;
}

__attribute__((noinline)) static int
next_slowly(struct reader *reader, const struct mt_record **record, struct mt_error *err)
{
	const int ret = read_on(reader, record, err);

	if (ret == -ENODATA)
		mt_error_set(err, "%s %s", mt_stream_name(reader->stream), err->text);
	return ret;
}

static int reader_next(struct mt_source *source, const struct mt_record **record,
		       struct mt_error *err)
{
	struct reader *reader = MT_CONTAINER(source, struct reader, source);
	const int ret = mt_log_parser_next(reader->parser, record, err);

	return mt_likely(ret) ? ret : next_slowly(reader, record, err);
}

static void reader_add_entries(struct mt_source *source, struct mt_record_batch *batch)
{
	mt_log_parser_add_entries(MT_CONTAINER(source, struct reader, source)->parser, batch);
}

static void reader_close(struct mt_source *source)
{
	struct reader *reader = MT_CONTAINER(source, struct reader, source);

	mt_log_parser_free(reader->parser);
	free(reader);
}

int mt_log_open(struct mt_stream *stream, const struct mt_source_context *context,
		struct mt_source **source, struct mt_error *err)
{
	struct reader *reader = calloc(1, sizeof(*reader));
	int ret;

	if (!reader)
		return mt_fail_memory(err);
	ret = mt_log_parser_new(context, &reader->parser, err);
	if (ret) {
		free(reader);
		return ret;
	}
	reader->source = (struct mt_source){ .next = reader_next,
					     .close = reader_close,
					     .add_entries = reader_add_entries };
	reader->context = *context;
	reader->stream = stream;
	*source = &reader->source;
	return 0;
}
