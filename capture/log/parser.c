#include "capture/log/parser.h"

#include "base/arch.h"
#include "capture/log/resolve.h"
#include "capture/log/scanner.h"

/* glibc flushes a file's buffer at this size, so processes that share a log tear it there. */
#define STDIO_BUFFER_BYTES 4096
#define RUN_RECORDS_MAX 64

struct mt_log_parser {
	MT_VEC(char) text;
	size_t at; /* in text: what is before it has been read */
	uint64_t offset; /* of text in the file */
	uint64_t line; /* the number of the next */
	uint64_t line_bytes; /* read already of a line that is too long */
	enum mt_input_state input_state;
	bool scanned; /* the latest text was not an exact record */
	bool saw_newline;
	uint64_t seam_tears;
	bool shared; /* most of its tears are where stdio flushes */
	struct mt_record record;
	struct mt_fast_path exact;
	struct mt_log_backlog backlog;
	struct mt_resolver resolver;
	struct mt_scanner scanner;
};

enum step {
	STARVED,
	ADVANCED,
	GAVE_RECORD,
	NO_MEMORY
};

static int parser_new(const struct mt_source_context *context, const struct mt_origin *origin,
		      struct mt_log_parser **result, struct mt_error *err)
{
	struct mt_log_parser *parser = calloc(1, sizeof(*parser));

	if (!parser || !mt_vec_reserve(&parser->text, 1)) {
		free(parser);
		return mt_fail_memory(err);
	}
	parser->line = 1;
	parser->scanned = true;
	parser->exact.vector = mt_use_avx2();
	mt_resolver_init(&parser->resolver, context, origin);
	parser->scanner.collator.backlog = &parser->backlog;
	parser->scanner.messages.neighbours.backlog = &parser->backlog;
	parser->scanner.collator.context = &parser->resolver.context;
	*result = parser;
	return 0;
}

int mt_log_parser_new(const struct mt_source_context *context, struct mt_log_parser **parser,
		      struct mt_error *err)
{
	return parser_new(context, NULL, parser, err);
}

int mt_log_parser_new_private(const struct mt_origin *origin, struct mt_log_parser **parser,
			      struct mt_error *err)
{
	return parser_new(&(struct mt_source_context){ 0 }, origin, parser, err);
}

void mt_log_parser_free(struct mt_log_parser *parser)
{
	if (!parser)
		return;
	mt_scanner_free(&parser->scanner);
	mt_resolver_free(&parser->resolver);
	mt_backlog_free(&parser->backlog);
	free(parser->text.items);
	free(parser);
}

char *mt_log_parser_room(struct mt_log_parser *parser, size_t size)
{
	parser->text.count -= parser->at;
	memmove(parser->text.items, parser->text.items + parser->at, parser->text.count);
	parser->offset += parser->at;
	parser->at = 0;
	if (!mt_vec_reserve(&parser->text, parser->text.count + size))
		return NULL;
	return parser->text.items + parser->text.count;
}

void mt_log_parser_fed(struct mt_log_parser *parser, size_t size)
{
	parser->text.count += size;
	parser->input_state = parser->resolver.private_origin ? MT_PAUSED : MT_MORE_COMES;
}

int mt_log_parser_feed(struct mt_log_parser *parser, const void *bytes, size_t size,
		       struct mt_error *err)
{
	char *room = mt_log_parser_room(parser, size);

	if (!room)
		return mt_fail_memory(err);
	if (size)
		memcpy(room, bytes, size);
	mt_log_parser_fed(parser, size);
	return 0;
}

void mt_log_parser_flush(struct mt_log_parser *parser)
{
	parser->input_state = MT_MAX(parser->input_state, MT_PAUSED);
}

void mt_log_parser_end(struct mt_log_parser *parser)
{
	parser->input_state = MT_ENDED;
}

void mt_log_parser_restart(struct mt_log_parser *parser)
{
	parser->text.count = parser->at = 0;
	parser->offset = parser->line_bytes = parser->seam_tears = 0;
	parser->shared = false;
	parser->line = 1;
	parser->backlog.cqe_line = 0;
	parser->input_state = MT_MORE_COMES;
	parser->backlog.damaged = parser->backlog.interleaved = false;
	parser->scanner.collator.netdev.line = 0;
	memset(&parser->scanner.collator.mixing, 0, sizeof(parser->scanner.collator.mixing));
	mt_resolver_restart(&parser->resolver);
}

struct mt_log_totals mt_log_parser_totals(const struct mt_log_parser *parser)
{
	return (struct mt_log_totals){
		.dumps = parser->resolver.dumps,
		.error_lines = parser->resolver.error_lines,
		.held = parser->backlog.count,
		.line_bytes = parser->line_bytes,
		.first_loss = parser->resolver.losses.first,
		.passed_over = parser->scanner.collator.passed_over,
		.clue = parser->scanner.messages.clue,
		.subject = parser->scanner.messages.subject,
	};
}

/* Where a line that is too long is cut: between words if it has any. */
static const char *end_of_piece(const char *at)
{
	const char *space = memrchr(at + 1, ' ', MT_TEXT_LINE_BYTES_MAX - 1);

	return space ? space : at + MT_TEXT_LINE_BYTES_MAX;
}

static bool is_return(char c)
{
	return c == '\r';
}

/* For the text from where the parser is up to next. */
static bool spans_seam(const struct mt_log_parser *parser, const char *next)
{
	const uint64_t last = parser->offset + (uint64_t)(next - parser->text.items) - 1;

	return (parser->offset + parser->at) / STDIO_BUFFER_BYTES != last / STDIO_BUFFER_BYTES;
}

static enum step scan_line(struct mt_log_parser *parser, struct mt_substring line, const char *next,
			   uint64_t number, bool ended)
{
	const uint64_t *tears = &parser->scanner.collator.mixing.tears, before = *tears;
	const bool at_seam = spans_seam(parser, next);

	parser->at = (size_t)(next - parser->text.items);
	parser->scanned = true;
	if (!mt_scanner_line(&parser->scanner, line, number, ended))
		return NO_MEMORY;
	parser->seam_tears += at_seam && *tears > before;
	parser->shared = 2 * parser->seam_tears > *tears;
	return ADVANCED;
}

/* A line ends at a line feed, at carriage returns, or at both. */
static enum step read_line(struct mt_log_parser *parser)
{
	const char *const at = parser->text.items + parser->at;
	const char *const end = parser->text.items + parser->text.count;
	const char *const limit = at + MT_MIN(end - at, MT_TEXT_LINE_BYTES_MAX);
	const uint64_t number = parser->line;
	const char *stop = at, *next;
	bool ended = true;

	while (stop < limit && *stop != '\n' && *stop != '\r')
		stop++;
	next = mt_skip(stop, limit, is_return);
	if (next < end && *next == '\n') {
		next++;
		parser->line++;
		parser->line_bytes = 0;
		parser->saw_newline = true;
	} else if (stop - at == MT_TEXT_LINE_BYTES_MAX) {
		next = stop = end_of_piece(at);
		parser->line_bytes += (uint64_t)(stop - at);
	} else if (next == end && limit - at < MT_TEXT_LINE_BYTES_MAX &&
		   (at == end || parser->input_state != MT_ENDED)) {
		return STARVED;
	} else {
		/* Among line feeds, a lone return redraws a line; editors do not count it. */
		ended = next > stop;
		parser->line += !parser->saw_newline;
		parser->line_bytes = 0;
	}
	return scan_line(parser, (struct mt_substring){ at, stop }, next, number, ended);
}

static enum step hold_record(struct mt_log_parser *parser, uint32_t marks)
{
	struct mt_candidate *candidate = mt_backlog_push(&parser->backlog, parser->record.line);

	if (!candidate)
		return NO_MEMORY;
	candidate->record = parser->record;
	candidate->record.data = candidate->bytes;
	candidate->record.generation = 0;
	memcpy(candidate->bytes, parser->record.data,
	       MT_MAX(parser->record.size, MT_WQE_BLOCK_BYTES));
	candidate->state = MT_CANDIDATE_WHOLE;
	candidate->marks = marks | MT_CANDIDATE_DEBUG;
	candidate->last_line = parser->line - 1;
	if (candidate->record.kind == MT_CQE)
		parser->backlog.cqe_line = candidate->record.line;
	return ADVANCED;
}

static inline bool starts_with_row(const struct mt_log_parser *parser, const char *at,
				   const char *end)
{
	uint8_t row[MT_ROW_BYTES];

	return end - at >= MT_ROW_CHARS && at[8] == ' ' && at[17] == ' ' &&
	       mt_fast_path_rows(at, 1, row, parser->exact.vector);
}

static inline bool is_clear(const struct mt_log_parser *parser)
{
	return !parser->backlog.count && !parser->backlog.interleaved;
}

static inline enum step read_text(struct mt_log_parser *parser)
{
	const char *const end = parser->text.items + parser->text.count;
	const char *next = parser->text.items + parser->at;
	const enum mt_fast_path_result result =
		mt_fast_path_parse(&parser->exact, &next, end, &parser->record);
	uint32_t marks;

	if (mt_unlikely(result != MT_FAST_PATH))
		return result == MT_FAST_PATH_SO_FAR && parser->input_state != MT_ENDED ?
			       STARVED :
			       read_line(parser);
	if (mt_unlikely(end - next < MT_ROW_CHARS) && parser->input_state == MT_MORE_COMES)
		return STARVED;
	if (mt_unlikely(parser->scanned)) {
		mt_scanner_interrupt(&parser->scanner, parser->line);
		parser->scanned = parser->scanner.collator.open.count;
		parser->saw_newline = true;
		if (parser->scanner.collator.out_of_memory)
			return NO_MEMORY;
	}
	marks = starts_with_row(parser, next, end) ? MT_CANDIDATE_OVERRUN : 0;
	if (mt_unlikely(parser->shared) && spans_seam(parser, next))
		marks |= MT_CANDIDATE_SEAM;
	parser->at = (size_t)(next - parser->text.items);
	parser->record.line = parser->line;
	parser->line += 1 + parser->record.size / MT_ROW_BYTES;
	if (!marks && is_clear(parser) && mt_resolver_at_once(&parser->resolver, &parser->record))
		return GAVE_RECORD;
	return hold_record(parser, marks);
}

__attribute__((noinline)) static int
next_in_general(struct mt_log_parser *parser, const struct mt_record **record, struct mt_error *err)
{
	enum step step;

	do {
		if (parser->backlog.count || parser->resolver.ending_run) {
			const int ret = mt_resolver_next(&parser->resolver, &parser->backlog,
							 MT_MORE_COMES, record, err);

			if (ret)
				return ret;
		}
		step = read_text(parser);
		if (mt_likely(step == GAVE_RECORD)) {
			*record = &parser->record;
			return 1;
		}
	} while (step == ADVANCED);
	if (step == STARVED && parser->input_state == MT_MORE_COMES)
		return 0;
	if (step == NO_MEMORY ||
	    !mt_scanner_flush(&parser->scanner, parser->input_state == MT_ENDED))
		return mt_fail_memory(err);
	return mt_resolver_next(&parser->resolver, &parser->backlog, parser->input_state, record,
				err);
}

/* In a clean log, nearly every record is exact, has a heading after it, and was expected. */
static inline bool take_expected(struct mt_log_parser *parser)
{
	const char *const end = parser->text.items + parser->text.count;
	const char *next = parser->text.items + parser->at;

	if (mt_fast_path_parse(&parser->exact, &next, end, &parser->record) != MT_FAST_PATH ||
	    !mt_fast_path_is_followed(next, end) ||
	    !mt_resolver_at_once(&parser->resolver, &parser->record))
		return false;
	parser->at = (size_t)(next - parser->text.items);
	parser->record.line = parser->line;
	parser->line += 1 + parser->record.size / MT_ROW_BYTES;
	return true;
}

static inline bool is_in_clean_text(const struct mt_log_parser *parser)
{
	return !(parser->scanned | parser->shared | parser->resolver.ending_run) &&
	       is_clear(parser);
}

/* As take_expected() for up to most records. Returns how many it took. */
static size_t take_expected_run(struct mt_log_parser *parser, struct mt_record_batch *batch,
				size_t most)
{
	const char *starts[RUN_RECORDS_MAX + 1];
	struct mt_record *const records = batch->records + batch->count;
	size_t taken = 0;

	starts[0] = parser->text.items + parser->at;

	const size_t parsed = mt_fast_path_parse_run(
		&parser->exact, starts, parser->text.items + parser->text.count, most, batch);

	for (; taken < parsed && mt_resolver_at_once(&parser->resolver, &records[taken]); taken++) {
		records[taken].line = parser->line;
		parser->line += 1 + records[taken].size / MT_ROW_BYTES;
		batch->data += records[taken].size;
	}
	batch->count += taken;
	parser->at = (size_t)(starts[taken] - parser->text.items);
	return taken;
}

void mt_log_parser_add_entries(struct mt_log_parser *parser, struct mt_record_batch *batch)
{
	/* What follows a record that was not expected is parsed in vain, so runs start short. */
	for (size_t most = 1; is_in_clean_text(parser); most = MT_MIN(2 * most, RUN_RECORDS_MAX))
		if (take_expected_run(parser, batch, MT_MIN(most, batch->capacity - batch->count)) <
		    most)
			return;
}

int mt_log_parser_next(struct mt_log_parser *parser, const struct mt_record **record,
		       struct mt_error *err)
{
	if (mt_unlikely(!is_in_clean_text(parser)) || !take_expected(parser))
		return next_in_general(parser, record, err);
	*record = &parser->record;
	return 1;
}
