#include "capture/log/wrapping.h"

#include <inttypes.h>
#include <stdio.h>

/* No terminal or mailer wraps a line that is shorter. */
#define WIDTH_MIN 36
/* And most are wrapped at more than this. */
#define USUAL_WIDTH_MIN 60
#define IDLE_LINES_MAX 2
#define LEAD_LINES_MAX 5

bool mt_message_reader_start(struct mt_message_reader *reader)
{
	reader->index = malloc(sizeof(*reader->index));
	if (reader->index)
		mt_term_index_init(reader->index);
	return reader->index;
}

static void note_subject(struct mt_message_reader *reader, const struct mt_message *message,
			 uint64_t line)
{
	const uint64_t subject = mt_message_value(message, MT_FIELD_SUBJECT);

	reader->neighbours.nic_cues |= message->cues;
	if (subject > reader->subject) {
		reader->subject = (enum mt_log_subject)subject;
		reader->subject_line = line;
	}
}

/* Hands the latest message on, as it stands in the text. */
static void hand_on(struct mt_message_reader *reader, struct mt_substring text)
{
	struct mt_placed_message *placed = &reader->latest;
	struct mt_message *message = &placed->line.message;
	const bool may_follow = mt_message_has(message, MT_FIELD_NUMBER) &&
				mt_neighbours_lead_to(&reader->neighbours, placed->first_line);

	if (!reader->in_heading && (message->kind || placed->candidate || may_follow)) {
		mt_prefix_parse((struct mt_substring){ text.at + message->start,
						       text.at + message->anchor },
				&placed->prefix);
		/* In "[rank3]: Last error:", the rank is the first term, and so not in the prefix.
		 */
		if (message->cues & MT_SAYS_LAST_ERROR && placed->prefix.rank == MT_NO_RANK &&
		    mt_message_has(message, MT_FIELD_RANK))
			placed->prefix.rank = (int32_t)message->values[MT_FIELD_RANK];
		if (message->kind == MT_MESSAGE_DETAIL)
			message->start = message->first_term;
		memset(placed->line.text, 0, sizeof(placed->line.text));
		mt_error_line_quote(placed->line.text, sizeof(placed->line.text), text, message);
		if (message->kind == MT_MESSAGE_CLUE && !reader->clue[0])
			snprintf(reader->clue, sizeof(reader->clue), "line %" PRIu64 ": %.120s",
				 placed->first_line, placed->line.text);
		reader->out_of_memory |= !mt_neighbours_add(&reader->neighbours, placed);
	}
	placed->candidate = NULL;
	reader->in_heading = false;
	reader->chars = 0;
}

void mt_message_reader_break(struct mt_message_reader *reader)
{
	struct mt_message *message = &reader->latest.line.message;

	if (!reader->chars)
		return;
	message->end = MT_MAX(MT_MIN(message->end, reader->useful_chars), message->anchor);
	hand_on(reader, (struct mt_substring){ reader->text, reader->text + reader->chars });
}

/* An error has its place among the records from the line that shows it to be one. */
static void reserve_place(struct mt_message_reader *reader)
{
	struct mt_placed_message *placed = &reader->latest;

	if (placed->candidate || reader->in_heading || !mt_message_is_error(&placed->line.message))
		return;
	placed->candidate = mt_backlog_push(reader->neighbours.backlog, placed->first_line);
	reader->out_of_memory |= !placed->candidate;
}

/* Keeps the message that ends a line, for the next line to carry on. */
static void keep(struct mt_message_reader *reader, struct mt_substring text, uint64_t line)
{
	if (mt_substring_size(text) > MT_MESSAGE_CHARS_MAX) {
		hand_on(reader, text);
		return;
	}
	reader->chars = reader->useful_chars = (uint32_t)mt_substring_size(text);
	memcpy(reader->text, text.at, reader->chars);
	reader->idle_lines = reader->earlier_width = 0;
	reader->narrowest = UINT32_MAX;
	reader->line = line;
	reserve_place(reader);
}

/* Whether two errors in a row are one, whose status is given in two ways. */
static bool restates(const struct mt_message *first, const struct mt_message *second)
{
	if (first->kind != second->kind || first->cues & second->cues & MT_SAYS_FORM ||
	    (first->reporter && second->reporter && strcmp(first->reporter, second->reporter) != 0))
		return false;
	return first->kind == MT_MESSAGE_COMPLETION && !(first->means & second->means) &&
	       mt_message_status(first) == mt_message_status(second);
}

static bool is_lower(char c)
{
	return c >= 'a' && c <= 'z';
}

/* Whether a line with no prefix looks like the rest of the one before. */
static bool looks_continued(const struct mt_message_reader *reader, struct mt_substring rest,
			    uint32_t indent)
{
	const char last = reader->text[reader->chars - 1];

	return reader->width >= WIDTH_MIN || last == ',' || last == ':' || last == '=' ||
	       indent > reader->indent || mt_starts_with_field(reader->index, rest);
}

static bool may_continue(const struct mt_message_reader *reader, const struct mt_message *alone,
			 struct mt_substring rest, uint32_t indent)
{
	const struct mt_message *latest = &reader->latest.line.message;

	if (!reader->chars || mt_substring_size(rest) > MT_MESSAGE_CHARS_MAX ||
	    reader->chars > MT_MESSAGE_CHARS_MAX || latest->kind == MT_MESSAGE_CLUE ||
	    alone->kind == MT_MESSAGE_CLUE || (latest->cues | alone->cues) & MT_SAYS_IGNORE)
		return false;
	/* The next line must not make an error of a call that failed harmlessly. */
	if (!latest->kind && latest->cues & MT_SAYS_GOES_ON &&
	    mt_message_has(latest, MT_FIELD_CALL))
		return false;
	if (mt_message_is_error(latest)) {
		if (mt_message_is_error(alone) ? !restates(latest, alone) :
						 alone->cues & MT_SAYS_LEADS)
			return false;
	} else if (!latest->unfinished && !latest->kind && !alone->kind &&
		   !(latest->cues & (MT_SAYS_RDMA | MT_SAYS_COMPLETION))) {
		return false;
	}
	return looks_continued(reader, rest, indent) && !mt_prefix_begins(rest, true);
}

static uint32_t join(struct mt_message_reader *reader, struct mt_substring rest, bool space,
		     struct mt_message *joined)
{
	const uint32_t chars = reader->chars + space + (uint32_t)mt_substring_size(rest);

	reader->text[reader->chars] = ' ';
	memcpy(reader->text + reader->chars + space, rest.at, mt_substring_size(rest));
	mt_message_read(reader->index, (struct mt_substring){ reader->text, reader->text + chars },
			joined);
	return chars;
}

/* Not the rest of a number or of a name such as "rocep1s0f0". */
static bool starts_with_plain_word(struct mt_substring text)
{
	const char *const end = mt_skip(text.at, text.end, mt_is_letter);

	return mt_skip(text.at, end, mt_is_hex) < end && (end == text.end || !mt_is_digit(*end));
}

/* A mailer wraps at a space, and a terminal anywhere. The reading that gives more is right. */
static uint32_t join_best(struct mt_message_reader *reader, struct mt_substring rest,
			  uint32_t indent, struct mt_message *joined)
{
	const char last = reader->text[reader->chars - 1];
	const bool likely =
		last == '_' || *rest.at == '_' || reader->width == reader->earlier_width;
	struct mt_message glued;
	uint32_t chars;

	if (reader->width < WIDTH_MIN || indent > reader->indent ||
	    (mt_is_digit(last) && starts_with_plain_word(rest)))
		return join(reader, rest, true, joined);
	join(reader, rest, false, &glued);
	chars = join(reader, rest, true, joined);
	/* A space at the seam adds one to the score of a term that spans it. */
	if (glued.score + (likely ? 2 : 0) <= joined->score)
		return chars;
	return join(reader, rest, false, joined);
}

/* Lines that are harmless alone are joined only if this holds. */
static bool is_plainly_wrapped(const struct mt_message_reader *reader,
			       const struct mt_message *joined)
{
	const bool term_spans_seam = reader->latest.line.message.unfinished &&
				     joined->last_anchor < reader->chars &&
				     joined->anchor_end > reader->chars;

	return term_spans_seam || strchr(",:=", reader->text[reader->chars - 1]) ||
	       MT_MIN(reader->width, reader->narrowest) >= USUAL_WIDTH_MIN;
}

/* Whether text that says nothing of an error can be the start of the one on the next line. */
static bool is_lead(const struct mt_message_reader *reader, const struct mt_message *alone,
		    const struct mt_message *joined)
{
	const struct mt_message *latest = &reader->latest.line.message;
	const struct mt_substring text = { reader->text, reader->text + reader->chars };

	if (reader->line - reader->latest.first_line >= LEAD_LINES_MAX)
		return false;
	if (!mt_message_is_error(alone) && !(alone->cues & MT_SAYS_FORM) &&
	    !is_plainly_wrapped(reader, joined))
		return false;
	if (joined->anchor < reader->chars && joined->score > MT_MAX(latest->score, alone->score))
		return true;
	if (latest->kind)
		return !(latest->cues & MT_SAYS_LEADS) || !alone->kind;
	/* A prefix and a few words; but not a whole line about another QP or peer. */
	return !mt_message_has(latest, MT_FIELD_QPN) && !mt_message_has(latest, MT_FIELD_NUMBER) &&
	       (latest->cues & (MT_SAYS_FAILURE | MT_SAYS_COMPLETION | MT_SAYS_DECIMAL) ||
		joined->score > latest->score + alone->score ||
		(alone->cues & MT_SAYS_DECIMAL && mt_prefix_begins(text, true)));
}

/* A line that starts a sentence adds facts only if a term spans the seam. */
static bool is_sequel(const struct mt_message_reader *reader, struct mt_substring rest,
		      const struct mt_message *alone, const struct mt_message *joined)
{
	const bool sentence = mt_substring_size(rest) > 1 && mt_is_letter(rest.at[0]) &&
			      !is_lower(rest.at[0]) && is_lower(rest.at[1]);
	const struct mt_message *latest = &reader->latest.line.message;

	if (joined->kind != latest->kind || reader->idle_lines >= IDLE_LINES_MAX)
		return false;
	return !sentence || alone->kind || mt_starts_with_field(reader->index, rest) ||
	       latest->unfinished || mt_message_has(alone, MT_FIELD_ERRNO);
}

static bool carry_on(struct mt_message_reader *reader, struct mt_substring rest, uint32_t indent,
		     const struct mt_message *alone, uint64_t line)
{
	struct mt_message *latest = &reader->latest.line.message, joined;
	const uint32_t chars = join_best(reader, rest, indent, &joined);
	const bool was_error = mt_message_is_error(latest);

	if ((joined.end < chars && joined.end <= reader->chars + 1) ||
	    !(was_error ? is_sequel(reader, rest, alone, &joined) :
			  is_lead(reader, alone, &joined)))
		return false;
	if (!was_error || joined.score > latest->score || mt_message_is_error(alone)) {
		reader->useful_chars = chars;
		reader->latest.last_line = line;
		reader->idle_lines = 0;
	} else {
		reader->idle_lines++;
	}
	*latest = joined;
	reader->chars = chars;
	reader->earlier_width = reader->width;
	reader->narrowest = MT_MIN(reader->narrowest, reader->width);
	reader->line = line;
	reserve_place(reader);
	return true;
}

void mt_message_reader_add(struct mt_message_reader *reader, struct mt_substring text,
			   uint64_t line)
{
	struct mt_substring rest = { mt_skip(text.at, text.end, mt_is_quoting), text.end };
	const uint32_t indent = (uint32_t)(rest.at - text.at);
	struct mt_message message;

	for (bool first = true; rest.at < rest.end; first = false) {
		mt_message_read(reader->index, rest, &message);
		note_subject(reader, &message, line);
		if (first && may_continue(reader, &message, rest, indent) &&
		    carry_on(reader, rest, indent, &message, line)) {
			/* What the line has after the message's end starts another. */
			rest.at = rest.end - (reader->chars - reader->latest.line.message.end);
		} else {
			mt_message_reader_break(reader);
			reader->latest.line.message = message;
			reader->latest.first_line = reader->latest.last_line = line;
			reader->indent = indent;
			keep(reader, (struct mt_substring){ rest.at, rest.at + message.end }, line);
			rest.at += message.end;
		}
		reader->width = (uint32_t)mt_substring_size(text);
	}
	mt_neighbours_expire(&reader->neighbours, reader->chars ? reader->latest.first_line : line);
}

void mt_message_reader_heading(struct mt_message_reader *reader, struct mt_substring text,
			       uint64_t line, bool wrapped, struct mt_error_line *words)
{
	if (wrapped && reader->chars) {
		if (reader->latest.candidate)
			reader->latest.candidate->state = MT_CANDIDATE_VOID;
		reader->in_heading = true;
	}
	mt_message_reader_break(reader);
	mt_message_read(reader->index, text, &words->message);
	memset(words->text, 0, sizeof(words->text));
	mt_error_line_quote(words->text, sizeof(words->text), text, &words->message);
	reader->latest.line.message = words->message;
	reader->latest.first_line = reader->latest.last_line = line;
	reader->in_heading = true;
	reader->width = WIDTH_MIN;
	keep(reader, (struct mt_substring){ text.at, text.at + words->message.end }, line);
}

void mt_message_reader_flush(struct mt_message_reader *reader)
{
	mt_message_reader_break(reader);
	mt_neighbours_expire(&reader->neighbours, UINT64_MAX);
}

void mt_message_reader_free(struct mt_message_reader *reader)
{
	mt_neighbours_free(&reader->neighbours);
	free(reader->index);
}
