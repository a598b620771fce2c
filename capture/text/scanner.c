#include "capture/text/scanner.h"

#include "capture/text/clean.h"

#define CARRY_LINES_MAX 5
#define SOFT_CHARS_MAX 65536
/* How much of a line around a statement can be about it. */
#define AROUND_CHARS_MAX 400

/* One line on its way through. */
struct scan {
	struct mt_scanner *scanner;
	struct mt_span line;
	const char *loose; /* where the text starts that belongs to nothing so far */
	uint64_t first_line;
	struct mt_prefix prefix; /* of the latest run */
	bool has_run, has_statement;
	bool last_run_words;
};

static bool is_debug_char(char c)
{
	return (c >= 'a' && c <= 'z') || mt_is_digit(c) || c == ' ' || c == ':' || c == '_';
}

static bool is_row_char(char c)
{
	return mt_is_hex(c) || c == ' ';
}

static bool starts_heading(struct mt_span text)
{
	static const char *const headings[] = { "mlx5_get_next_cqe:", "dump wqe at 0x" };

	for (size_t i = 0; i < MT_COUNT(headings); i++) {
		if (!memcmp(text.at, headings[i], MT_MIN(mt_span_size(text), strlen(headings[i]))))
			return true;
	}
	return false;
}

static bool has_word(struct mt_span text)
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
static bool is_torn(struct mt_span text, bool in_dump, bool broken_off)
{
	static const char *const pieces[] = { "wqe at", "dump cqe", "for cqn", "_next_cqe" };
	const char *last;

	text.at = mt_skip(text.at, text.end, mt_is_space);
	if (text.at == text.end || mt_skip(text.at, text.end, is_debug_char) != text.end)
		return false;
	for (size_t i = 0; i < MT_COUNT(pieces); i++) {
		if (mt_span_find(text, pieces[i]))
			return true;
	}
	if (mt_skip(text.at, text.end, is_row_char) == text.end)
		return in_dump || broken_off || has_word(text);
	if (broken_off && starts_heading(text))
		return true;
	last = mt_skip_back(text.at, text.end, mt_is_hex);
	if (!in_dump)
		return (*text.at == 'm' || *text.at == 'd') && text.end - last >= 8 &&
		       has_word(text);
	return text.end[-1] == ':' || (last < text.end && (last[-1] == 'x' || last[-1] == ' '));
}

static bool check_torn(struct scan *scan, struct mt_span text, bool broken_off, bool cut)
{
	struct mt_collator *collator = &scan->scanner->collator;
	const bool in_dump = mt_collator_in_debug_dump(collator);

	if (!(collator->debug_seen || in_dump) || !is_torn(text, in_dump, broken_off))
		return false;
	mt_collator_tear(collator, cut);
	return true;
}

static void scan_runs(struct scan *scan, const char *end)
{
	struct mt_collator *collator = &scan->scanner->collator;
	struct mt_hexrun run;

	for (const char *at = scan->loose; mt_hexrun_find((struct mt_span){ at, end }, &run);) {
		struct mt_prefix prefix;

		at = run.span.end;
		/* What it runs into is the start of a statement. */
		if (at == end && end < scan->line.end && mt_collator_in_debug_dump(collator))
			run.end = MT_RUN_GLUED;
		if (run.size < 8 && run.offset == MT_NO_OFFSET && !collator->open.count)
			continue;
		mt_prefix_parse((struct mt_span){ scan->loose, run.span.at }, &prefix);
		/* Rows side by side have the prefix of the first. */
		if (scan->has_run && mt_label_empty(&prefix.label))
			prefix = scan->prefix;
		if (!mt_collator_run(collator, &run, &prefix))
			continue;
		scan->prefix = prefix;
		scan->loose = at;
		scan->has_run = true;
		scan->last_run_words = run.words;
	}
}

/* Where the next statement's own text starts: launchers glue a bracketed prefix to a line. */
static const char *start_of_next(const struct mt_statement *statement,
				 const struct mt_statement *next)
{
	const char *const from = statement->match.span.end;
	const char *bracket = memrchr(from, '[', (size_t)(next->match.span.at - from));

	return bracket && statement->form->rows == MT_ROWS_NONE ? bracket : from;
}

static void scan_statement(struct scan *scan, struct mt_statement *statement, const char *text_end)
{
	const struct mt_span span = statement->match.span;
	struct mt_span text;

	scan_runs(scan, span.at);
	text.at = span.at - MT_MIN(span.at - scan->loose, AROUND_CHARS_MAX);
	text.end = span.end + MT_MIN(text_end - span.end, AROUND_CHARS_MAX);
	mt_statement_complete(statement, text);
	if (statement->form->flags & MT_FORM_LIBMLX5)
		check_torn(scan, statement->prefix, true, false);
	/* Rows that follow a WQE's address on its line are the next line's, if a tear put them
	 * there. */
	if (statement->form->rows == MT_ROWS_DEBUG_WQE && scan->scanner->collator.debug_seen &&
	    mt_span_size((struct mt_span){ span.end, text_end }) < MT_ROW_CHARS &&
	    span.end < text_end && mt_skip(span.end, text_end, is_debug_char) == text_end) {
		mt_collator_tear(&scan->scanner->collator, false);
		scan->loose = text_end;
	} else {
		mt_collator_statement(&scan->scanner->collator, statement, scan->first_line);
		scan->loose = span.end;
	}
	scan->has_statement = true;
	scan->has_run = false;
	scan->first_line = scan->scanner->collator.line;
}

/* Returns whether the line may end within a statement. */
static bool scan_statements(struct scan *scan)
{
	const struct mt_form_index *index = scan->scanner->index;
	struct mt_statement statements[2], *statement = statements, *next = statements + 1;
	enum mt_matched matched = mt_statement_find(index, scan->line, statement);

	while (matched == MT_MATCH) {
		struct mt_statement *const done = statement;

		matched = mt_statement_find(
			index, (struct mt_span){ statement->match.span.end, scan->line.end }, next);
		scan_statement(scan, statement,
			       matched == MT_MATCH ? start_of_next(statement, next) :
						     scan->line.end);
		statement = next;
		next = done;
	}
	scan_runs(scan, scan->line.end);
	return matched == MT_MATCH_SO_FAR;
}

/* Puts the carried text before the line, if a statement then spans the two, or still may. */
static void join_carry(struct scan *scan, char *line)
{
	struct mt_scanner *scanner = scan->scanner;
	const char *const rest = mt_skip(line, scan->line.end, mt_is_quoting);
	char *const seam = line + (rest - line);
	char kept[MT_CARRY_CHARS_MAX + 1];
	struct mt_statement statement;

	if (rest == scan->line.end ||
	    mt_statement_find(scanner->index, scan->line, &statement) == MT_MATCH) {
		/* The kernel's lead can be wrapped away from a form that stands without it too. */
		if (rest == scan->line.end || statement.match.span.at != rest)
			return;
	}
	/* A mailer wraps at a space, and a terminal anywhere. */
	for (size_t space = 2; space--;) {
		const size_t size = scanner->carry_chars + space;
		const struct mt_span joined = { seam - size, scan->line.end };
		enum mt_matched matched;
		struct mt_hexrun run;

		memcpy(kept, joined.at, size);
		memcpy(seam - size, scanner->carry, scanner->carry_chars);
		memset(seam - space, ' ', space);
		matched = mt_statement_find(scanner->index, joined, &statement);
		if ((matched == MT_MATCH && statement.match.span.at < seam) ||
		    (matched == MT_MATCH_SO_FAR && scanner->carry_lines < CARRY_LINES_MAX &&
		     mt_statement_find(scanner->index, (struct mt_span){ seam, joined.end },
				       &statement) == MT_NO_MATCH &&
		     !(mt_hexrun_find((struct mt_span){ seam, joined.end }, &run) &&
		       run.size >= 8))) {
			scan->line = joined;
			scan->first_line -= scanner->carry_lines;
			return;
		}
		memcpy(seam - size, kept, size);
	}
}

/* Puts the digits that a terminal cut off before the line, if it starts with just the rest. */
static void join_digits(struct scan *scan, char *line)
{
	const struct mt_scanner *scanner = scan->scanner;
	const char *const rest = mt_skip(line, scan->line.end, mt_is_quoting);
	const char *const end = mt_skip(rest, scan->line.end, mt_is_alnum);
	char *const start = line + (rest - line) - scanner->digit_count;

	if (end - rest != scanner->digits_wanted || mt_skip(rest, end, mt_is_hex) != end)
		return;
	memcpy(start, scanner->digits, scanner->digit_count);
	scan->line.at = start;
}

static void keep_digits(struct scan *scan)
{
	struct mt_scanner *scanner = scan->scanner;
	const char *const first = mt_skip_back(scan->loose, scan->line.end, mt_is_hex);
	const uint32_t count = (uint32_t)(scan->line.end - first);
	const uint32_t group = scan->last_run_words ? 8 : 2;

	if (scan->has_run && count && count < group && first == scan->loose + 1 &&
	    !scanner->collator.debug_seen) {
		memcpy(scanner->digits, first, count);
		scanner->digit_count = count;
		scanner->digits_wanted = group - count;
	}
}

static void keep_carry(struct scan *scan)
{
	struct mt_scanner *scanner = scan->scanner;
	const size_t size = MT_MIN((size_t)(scan->line.end - scan->loose), sizeof(scanner->carry));

	memcpy(scanner->carry, scan->line.end - size, size);
	scanner->carry_chars = (uint32_t)size;
	scanner->carry_lines = (uint32_t)(scanner->collator.line - scan->first_line) + 1;
}

static bool scan_line(struct mt_scanner *scanner, struct mt_span raw, bool ended)
{
	struct scan scan = { .scanner = scanner, .first_line = scanner->collator.line };
	const size_t before = MT_CARRY_CHARS_MAX + 1;
	bool wrapped, torn = false;
	char *line;

	if (!mt_vec_reserve(&scanner->clean, before + mt_span_size(raw) + MT_CLEAN_EXTRA_CHARS))
		return false;
	line = scanner->clean.items + before;
	scan.line = (struct mt_span){ line, mt_clean_line(raw, line) };
	if (scanner->carry_chars)
		join_carry(&scan, line);
	if (scanner->digit_count && scan.line.at == line)
		join_digits(&scan, line);
	scanner->carry_chars = scanner->digit_count = 0;
	scan.loose = scan.line.at;
	wrapped = scan_statements(&scan);
	if (!scan.has_statement && !scan.has_run)
		torn = check_torn(&scan, scan.line, !ended, !ended);
	/* In a torn log, the next line is not the rest of this one. */
	if (wrapped && !torn)
		keep_carry(&scan);
	keep_digits(&scan);
	mt_collator_end_line(&scanner->collator, !scan.has_run && !scan.has_statement && !torn &&
							 mt_skip(scan.line.at, scan.line.end,
								 mt_is_quoting) < scan.line.end);
	return !scanner->collator.out_of_memory;
}

static bool scan_soft(struct mt_scanner *scanner, bool ended)
{
	const struct mt_span line = { scanner->soft.items,
				      scanner->soft.items + scanner->soft.count };

	scanner->soft.count = 0;
	return scan_line(scanner, line, ended);
}

bool mt_scanner_line(struct mt_scanner *scanner, struct mt_span line, uint64_t number, bool ended)
{
	const bool soft = ended && scanner->soft.count < SOFT_CHARS_MAX && mt_has_soft_break(line);

	if (!scanner->index) {
		scanner->index = malloc(sizeof(*scanner->index));
		if (!scanner->index)
			return false;
		mt_form_index_init(scanner->index);
	}
	scanner->collator.line = number;
	if (!soft && !scanner->soft.count)
		return scan_line(scanner, line, ended);
	/* A reply quotes each piece of the line that it quotes. */
	if (scanner->soft.count && mt_span_starts(line, "> "))
		line.at = mt_skip(line.at, line.end, mt_is_quoting);
	line.end -= soft;
	if (!mt_vec_reserve(&scanner->soft, scanner->soft.count + mt_span_size(line)))
		return false;
	memcpy(scanner->soft.items + scanner->soft.count, line.at, mt_span_size(line));
	scanner->soft.count += mt_span_size(line);
	return soft || scan_soft(scanner, ended);
}

void mt_scanner_interrupt(struct mt_scanner *scanner, uint64_t line)
{
	if (scanner->soft.count && !scan_soft(scanner, true))
		scanner->collator.out_of_memory = true;
	scanner->carry_chars = scanner->digit_count = 0;
	scanner->collator.line = line;
	scanner->collator.debug_seen = true;
	mt_collator_interrupt(&scanner->collator);
}

bool mt_scanner_flush(struct mt_scanner *scanner, bool end)
{
	if (end && scanner->soft.count && !scan_soft(scanner, false))
		return false;
	if (end)
		scanner->carry_chars = scanner->digit_count = 0;
	mt_collator_flush(&scanner->collator, end);
	return !scanner->collator.out_of_memory;
}

void mt_scanner_free(struct mt_scanner *scanner)
{
	mt_collator_free(&scanner->collator);
	free(scanner->index);
	free(scanner->clean.items);
	free(scanner->soft.items);
}
