#include "capture/log/scanner.h"

#include "capture/log/clean.h"

#define CARRY_LINES_MAX 5
#define HELD_CHARS_MAX 65536
/* How much of a line around a statement can be about it. */
#define AROUND_CHARS_MAX 400
#define WIDE_CHARS_MAX (2 * AROUND_CHARS_MAX + 1)

/* One line on its way through. */
struct scan {
	struct mt_scanner *scanner;
	struct mt_substring line;
	const char *loose; /* where the text starts that belongs to nothing so far */
	const char
		*unread; /* where the text starts that has not been searched for errors in words */
	uint64_t first_line;
	struct mt_prefix prefix; /* of the latest run */
	bool has_run, has_statement;
	bool joined; /* it starts with the end of the line before */
};

static bool is_debug_char(char c)
{
	return (c >= 'a' && c <= 'z') || mt_is_digit(c) || c == ' ' || c == ':' || c == '_';
}

static bool is_row_char(char c)
{
	return mt_is_hex(c) || c == ' ';
}

/* Of a row, or of the end of a heading: "qe at 0x7f00", "or cqn 0x401:". */
static bool is_tail_char(char c)
{
	return is_row_char(c) || (c && strchr("qtxorn:", c));
}

/* The end of as much of the text as can be the start of a heading. */
static const char *skip_heading(struct mt_substring text)
{
	const char *heading = *text.at == 'd' ? "dump wqe at 0x" : "mlx5_get_next_cqe:";

	while (text.at < text.end && *heading && *text.at == *heading++)
		text.at++;
	return text.at;
}

static bool has_word(struct mt_substring text)
{
	while (text.at < text.end) {
		const char *const end = mt_skip(text.at, text.end, mt_is_alnum);

		if (end - text.at >= 8 && mt_skip(text.at, end, mt_is_hex) == end)
			return true;
		text.at = end + (end < text.end);
	}
	return false;
}

/*
 * Whether text can be the start of one MLX5_DEBUG line, the end of one, or both run together.
 * broken_off: something else was glued to it, or the input ends there.
 */
static bool is_torn(struct mt_substring text, bool in_dump, bool broken_off)
{
	static const char *const pieces[] = { "wqe at", "dump cqe", "for cqn", "_next_cqe" };
	const char *rest;

	text.at = mt_skip(text.at, text.end, mt_is_space);
	if (text.at == text.end || mt_skip(text.at, text.end, is_debug_char) != text.end)
		return false;
	for (size_t i = 0; i < MT_COUNT(pieces); i++) {
		if (mt_substring_find(text, pieces[i]))
			return true;
	}
	if (in_dump)
		return mt_skip(text.at, text.end, is_tail_char) == text.end;
	if (mt_skip(text.at, text.end, is_row_char) == text.end)
		return broken_off || has_word(text);
	rest = skip_heading(text);
	if (rest == text.at || mt_skip(rest, text.end, is_tail_char) != text.end)
		return false;
	return rest == text.end || rest - text.at >= 4 || has_word(text);
}

static bool check_torn(struct scan *scan, struct mt_substring text, bool broken_off, bool cut)
{
	struct mt_collator *collator = &scan->scanner->collator;
	const bool in_dump = mt_collator_in_debug_dump(collator);

	if (!(collator->debug_seen || in_dump) || !is_torn(text, in_dump, broken_off))
		return false;
	mt_collator_tear(collator, cut);
	return true;
}

/* The text from the loose end of the line before up to here, if nothing has come between. */
static struct mt_substring widen(const struct scan *scan, const char *end, char *room)
{
	const struct mt_scanner *scanner = scan->scanner;
	const size_t before = MT_MIN(scanner->carry_chars, AROUND_CHARS_MAX);
	const char *const at = mt_skip(scan->loose, end, mt_is_quoting);
	const size_t size = (size_t)(end - at);

	if (scan->has_run || scan->has_statement || scan->joined || size > AROUND_CHARS_MAX)
		return (struct mt_substring){ scan->loose, end };
	memcpy(room, scanner->carry + scanner->carry_chars - before, before);
	room[before] = ' ';
	memcpy(room + before + 1, at, size);
	return (struct mt_substring){ room, room + before + 1 + size };
}

static void find_prefix(const struct scan *scan, const struct mt_hexrun *run,
			struct mt_prefix *prefix)
{
	const struct mt_collator *collator = &scan->scanner->collator;
	char room[WIDE_CHARS_MAX];
	struct mt_prefix wide;

	mt_prefix_parse((struct mt_substring){ scan->loose, run->span.at }, prefix);
	if (mt_label_empty(&prefix->label)) {
		/* Rows side by side have the prefix of the first. */
		if (scan->has_run)
			*prefix = scan->prefix;
		return;
	}
	if (!scan->scanner->carry_chars || mt_collator_knows(collator, run, prefix))
		return;
	mt_prefix_parse(widen(scan, run->span.at, room), &wide);
	if (!mt_prefix_conflict(&wide, prefix) && mt_collator_knows(collator, run, &wide))
		*prefix = wide;
}

/*
 * Where libmlx5's own lines are seen, text after a row is a tear. In a paste it is the next line.
 */
static void resolve_run_end(const struct scan *scan, struct mt_hexrun *run, const char *end)
{
	const struct mt_collator *collator = &scan->scanner->collator;
	const bool alone = !scan->has_run && !scan->has_statement && run->size <= MT_ROW_BYTES;

	if (!scan->scanner->exact_seen && !(collator->debug_seen && alone)) {
		if (run->end == MT_RUN_BEFORE_TEXT && run->size >= MT_ROW_BYTES)
			run->end = MT_RUN_ALONE;
	} else if (run->span.end == end && end < scan->line.end &&
		   mt_collator_in_debug_dump(collator)) {
		run->end = MT_RUN_GLUED;
	}
}

static void scan_runs(struct scan *scan, const char *end)
{
	struct mt_collator *collator = &scan->scanner->collator;
	struct mt_hexrun run;

	for (const char *at = scan->loose;
	     mt_hexrun_find((struct mt_substring){ at, end }, &run);) {
		struct mt_prefix prefix;

		at = run.span.end;
		if (!mt_collator_may_want(collator, &run))
			continue;
		resolve_run_end(scan, &run, end);
		find_prefix(scan, &run, &prefix);
		/*
		 * Were a torn line taken for other hex, the next writer's rows would end the dump.
		 */
		if (mt_collator_in_debug_dump(collator) &&
		    !mt_collator_knows(collator, &run, &prefix) &&
		    is_torn((struct mt_substring){ scan->loose, end }, true, false))
			return;
		if (!mt_collator_run(collator, &run, &prefix))
			continue;
		scan->prefix = prefix;
		scan->loose = at;
		scan->has_run = true;
	}
}

static void scan_words(struct scan *scan, const char *end)
{
	if (scan->unread < end)
		mt_message_reader_add(&scan->scanner->messages,
				      (struct mt_substring){ scan->unread, end },
				      scan->scanner->collator.line);
	scan->unread = MT_MAX(scan->unread, end);
}

/* Reads the words before a heading. Returns words if the heading describes its error, or NULL. */
static const struct mt_error_line *
scan_heading(struct scan *scan, const struct mt_statement *statement, struct mt_error_line *words)
{
	struct mt_message_reader *messages = &scan->scanner->messages;
	const struct mt_substring span = statement->match.span;
	const bool wrapped = span.at < scan->unread;
	struct mt_substring text = statement->text;

	scan_words(scan, statement->prefix.end);
	scan->unread = MT_MAX(scan->unread, span.end);
	if (!(statement->form->flags & MT_LINE_FORMAT_WORDS)) {
		mt_message_reader_break(messages);
		return NULL;
	}
	text.at = statement->prefix.end;
	mt_message_reader_heading(messages, text, scan->scanner->collator.line, wrapped, words);
	scan->unread = MT_MAX(scan->unread, text.at + words->message.end);
	return words;
}

static void scan_statement(struct scan *scan, struct mt_statement *statement, const char *text_end)
{
	const struct mt_substring span = statement->match.span;
	char room[WIDE_CHARS_MAX];
	const struct mt_error_line *own_words;
	struct mt_error_line words;
	struct mt_substring text;

	scan_runs(scan, span.at);
	text.at = span.at - MT_MIN(span.at - scan->loose, AROUND_CHARS_MAX);
	text.end = span.end + MT_MIN(text_end - span.end, AROUND_CHARS_MAX);
	mt_statement_complete(statement, text);
	own_words = scan_heading(scan, statement, &words);
	if (statement->form->flags & MT_LINE_FORMAT_LIBMLX5)
		check_torn(scan, statement->prefix, true, false);
	/*
	 * Rows that follow a WQE's address on its line are the next line's, if a tear put them
	 * there.
	 */
	if (statement->form->rows == MT_ROWS_DEBUG_WQE && scan->scanner->collator.debug_seen &&
	    mt_substring_size((struct mt_substring){ span.end, text_end }) < MT_ROW_CHARS &&
	    span.end < text_end && mt_skip(span.end, text_end, is_debug_char) == text_end) {
		mt_collator_tear(&scan->scanner->collator, false);
		scan->loose = text_end;
	} else {
		mt_collator_statement(&scan->scanner->collator, statement, own_words,
				      widen(scan, statement->prefix.end, room), scan->first_line);
		scan->loose = span.end;
	}
	scan->has_statement = true;
	scan->has_run = false;
	scan->first_line = scan->scanner->collator.line;
}

/* Returns whether the line may end within a statement. */
static bool scan_statements(struct scan *scan)
{
	const struct mt_line_format_index *index = scan->scanner->index;
	struct mt_statement statements[2], *statement = statements, *next = statements + 1;
	enum mt_matched matched = mt_statement_find(index, scan->line, statement);

	while (matched == MT_MATCH) {
		struct mt_statement *const done = statement;

		matched = mt_statement_find(
			index, (struct mt_substring){ statement->match.span.end, scan->line.end },
			next);
		scan_statement(scan, statement,
			       matched == MT_MATCH ? next->match.span.at : scan->line.end);
		statement = next;
		next = done;
	}
	scan_words(scan, scan->line.end);
	scan_runs(scan, scan->line.end);
	return matched == MT_MATCH_SO_FAR;
}

/* A single word at its end, such as "error", starts many line formats and identifies none. */
static bool may_start_statement(const struct mt_line_format_index *index, struct mt_substring line)
{
	const struct mt_substring but_last_word = { line.at,
						    mt_skip_back(line.at, line.end, mt_is_letter) };
	struct mt_statement statement;

	return mt_statement_find(index, line, &statement) != MT_NO_MATCH &&
	       mt_statement_find(index, but_last_word, &statement) != MT_NO_MATCH;
}

/* Whether a statement spans the seam of two lines, or still may. own is the second's, or NULL. */
static bool spans_seam(const struct mt_scanner *scanner, struct mt_substring joined,
		       const char *seam, const struct mt_line_format *own)
{
	const struct mt_substring second = { seam, joined.end };
	struct mt_statement statement;
	const enum mt_matched matched = mt_statement_find(scanner->index, joined, &statement);
	struct mt_hexrun run;

	if (matched == MT_MATCH)
		return statement.match.span.at < seam;
	return matched == MT_MATCH_SO_FAR && scanner->carry_lines < CARRY_LINES_MAX && !own &&
	       !may_start_statement(scanner->index, second) &&
	       !(mt_hexrun_find(second, &run) && run.size >= 8);
}

/* Puts the carried text before the line, if it was wrapped there. The buffer has room. */
static void join_carry(struct scan *scan, char *line)
{
	const struct mt_scanner *scanner = scan->scanner;
	char *const seam = line + (mt_skip(line, scan->line.end, mt_is_quoting) - line);
	char kept[MT_CARRY_CHARS_MAX + 1];
	struct mt_statement own;

	if (seam == scan->line.end)
		return;
	if (mt_statement_find(scanner->index, scan->line, &own) != MT_MATCH)
		own.form = NULL;
	else if (own.form->flags & MT_LINE_FORMAT_LIBMLX5)
		return;
	/* A mailer wraps at a space, and a terminal anywhere. */
	for (size_t space = 2; space--;) {
		const size_t size = scanner->carry_chars + space;
		const struct mt_substring joined = { seam - size, scan->line.end };

		memcpy(kept, joined.at, size);
		memcpy(seam - size, scanner->carry, scanner->carry_chars);
		memset(seam - space, ' ', space);
		if (spans_seam(scanner, joined, seam, own.form)) {
			scan->line = joined;
			scan->unread = seam;
			scan->joined = true;
			scan->first_line -= scanner->carry_lines;
			return;
		}
		memcpy(seam - size, kept, size);
	}
}

static void keep_carry(const struct scan *scan, bool wrapped)
{
	struct mt_scanner *scanner = scan->scanner;
	const size_t size = MT_MIN((size_t)(scan->line.end - scan->loose), sizeof(scanner->carry));

	memcpy(scanner->carry, scan->line.end - size, size);
	scanner->carry_chars = (uint32_t)size;
	scanner->carry_lines =
		wrapped ? (uint32_t)(scanner->collator.line - scan->first_line) + 1 : 0;
}

static bool scan_line(struct mt_scanner *scanner, struct mt_substring raw, bool ended)
{
	struct scan scan = { .scanner = scanner, .first_line = scanner->collator.line };
	const size_t before = MT_CARRY_CHARS_MAX + 1;
	bool wrapped, torn = false;
	char *line;

	if (!mt_vec_reserve(&scanner->clean, before + mt_clean_room(raw)))
		return false;
	line = scanner->clean.items + before;
	scan.line = (struct mt_substring){ line, mt_clean_line(raw, line) };
	scan.unread = line;
	if (scanner->carry_chars && scanner->carry_lines)
		join_carry(&scan, line);
	scan.loose = scan.line.at;
	wrapped = scan_statements(&scan);
	if (!scan.has_statement && !scan.has_run)
		torn = check_torn(&scan, scan.line, !ended, !ended);
	/* In a torn log, the next line is not the rest of this one. */
	keep_carry(&scan, wrapped && !torn);
	if (scanner->collator.line == 1)
		scanner->starts_torn = !scan.has_statement && is_torn(scan.line, true, false);
	mt_collator_end_line(&scanner->collator, !scan.has_run && !scan.has_statement && !torn &&
							 mt_skip(scan.line.at, scan.line.end,
								 mt_is_quoting) < scan.line.end);
	scanner->collator.out_of_memory |= scanner->messages.out_of_memory;
	return !scanner->collator.out_of_memory;
}

static bool scan_held(struct mt_scanner *scanner, bool ended)
{
	const struct mt_substring line = { scanner->held.items,
					   scanner->held.items + scanner->held.count };

	scanner->held.count = 0;
	scanner->collator.line = scanner->held_line;
	return scan_line(scanner, line, ended);
}

/* How many digits end the line, if they are too few for a word. */
static uint32_t loose_digits(struct mt_substring line)
{
	const char *const first = mt_skip_back(line.at, line.end, mt_is_hex);

	return first > line.at && first[-1] == ' ' && line.end - first < 8 ?
		       (uint32_t)(line.end - first) :
		       0;
}

/* Whether the text ends in a byte or a row's offset, and a space. */
static bool ends_among_bytes(struct mt_substring text)
{
	const char *const end = mt_skip_back(text.at, text.end, mt_is_space);
	const bool colon = end > text.at && end[-1] == ':';
	const char *const first = mt_skip_back(text.at, end - colon, mt_is_alnum);

	return mt_skip(first, end, mt_is_hex) == end - colon && end - first == (colon ? 9 : 2);
}

/*
 * Whether the line starts with just the digits that the held one lacks for a word, a byte or an
 * offset. Other lines end and start in numbers too, such as a rank.
 */
static bool completes_digits(const struct mt_scanner *scanner, struct mt_substring line)
{
	const char *const held = scanner->held.items + scanner->held.count - scanner->held_digits;
	const bool among_bytes =
		ends_among_bytes((struct mt_substring){ scanner->held.items, held });
	const char *const end = mt_skip(line.at, line.end, mt_is_hex);
	const size_t digits = scanner->held_digits + (size_t)(end - line.at);

	if (end == line.at)
		return false;
	if (end < line.end && *end == ':')
		return digits == 8 && *held == '0' && *line.at == '0';
	return (end == line.end || *end == ' ') && digits == (among_bytes ? 2 : 8);
}

/* Rejoins what quoted-printable mail and terminals break within a word. */
bool mt_scanner_line(struct mt_scanner *scanner, struct mt_substring line, uint64_t number,
		     bool ended)
{
	const bool may_hold = ended && scanner->held.count < HELD_CHARS_MAX;
	const bool soft = may_hold && mt_has_soft_break(line);
	const uint32_t digits = may_hold && !scanner->collator.debug_seen ? loose_digits(line) : 0;

	if (!scanner->index) {
		scanner->index = malloc(sizeof(*scanner->index));
		if (!scanner->index)
			return false;
		mt_line_format_index_init(scanner->index);
	}
	if (!scanner->messages.index && !mt_message_reader_start(&scanner->messages))
		return false;
	if (scanner->held.count && scanner->held_digits && !completes_digits(scanner, line) &&
	    !scan_held(scanner, true))
		return false;
	scanner->collator.line = number;
	if (!soft && !digits && !scanner->held.count)
		return scan_line(scanner, line, ended);
	/* A reply quotes each piece of the line that it quotes. */
	if (scanner->held.count && mt_substring_starts(line, "> "))
		line.at = mt_skip(line.at, line.end, mt_is_quoting);
	line.end -= soft;
	if (!mt_vec_reserve(&scanner->held, scanner->held.count + mt_substring_size(line)))
		return false;
	memcpy(scanner->held.items + scanner->held.count, line.at, mt_substring_size(line));
	scanner->held.count += mt_substring_size(line);
	scanner->held_line = number;
	scanner->held_digits = digits;
	return soft || digits || scan_held(scanner, ended);
}

void mt_scanner_interrupt(struct mt_scanner *scanner, uint64_t line)
{
	if (scanner->held.count && !scan_held(scanner, true))
		scanner->collator.out_of_memory = true;
	mt_message_reader_flush(&scanner->messages);
	scanner->collator.out_of_memory |= scanner->messages.out_of_memory;
	scanner->carry_chars = 0;
	if (line == 2 && scanner->starts_torn && !scanner->collator.open.count)
		mt_collator_tear(&scanner->collator, false);
	scanner->starts_torn = false;
	scanner->exact_seen = true;
	scanner->collator.line = line;
	scanner->collator.debug_seen = true;
	mt_collator_interrupt(&scanner->collator);
}

bool mt_scanner_flush(struct mt_scanner *scanner, bool end)
{
	if (scanner->held.count && (end || scanner->held_digits) && !scan_held(scanner, true))
		return false;
	if (end)
		scanner->carry_chars = 0;
	mt_message_reader_flush(&scanner->messages);
	mt_collator_flush(&scanner->collator, end);
	return !scanner->collator.out_of_memory && !scanner->messages.out_of_memory;
}

void mt_scanner_free(struct mt_scanner *scanner)
{
	mt_collator_free(&scanner->collator);
	mt_message_reader_free(&scanner->messages);
	free(scanner->index);
	free(scanner->clean.items);
	free(scanner->held.items);
}
