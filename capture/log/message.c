#include "capture/log/message.h"

#include <infiniband/verbs.h>

#include "capture/log/fields.h"
#include "capture/log/ordinary.h"
#include "capture/log/prefix.h"
#include "hw/opcode.h"

/* How far after a word for a completion "status N" is its status, and how far "error N". */
#define STATUS_CHARS_MAX 120
#define ADJACENT_CHARS_MAX 16
#define COMMAND_CHARS_MAX 48
/* Cues that say something only of their own term. */
#define TERM_CUES (MT_SAYS_VAGUE | MT_SAYS_NAME | MT_SAYS_DEVICE | MT_SAYS_STATUS_WORD)

struct reading {
	struct mt_message *message;
	struct mt_substring text;
	/* Where the latest of each ended, or NULL. */
	const char *completion, *status_word, *name, *form;
	const char *anchor, *last_anchor, *anchor_end;
	const char *next_message;
	const char *resume; /* terms within one that gave a field are part of it */
	bool number_is_near, code_is_near; /* they follow a word for a completion */
};

static bool is_within(const char *end, const char *at, ptrdiff_t chars)
{
	return end && at - end <= chars;
}

static bool is_upper(char c)
{
	return c >= 'A' && c <= 'Z';
}

/* "qp_num" and "vendorErr" have two words each. */
static bool starts_word(struct mt_substring text, const char *at)
{
	return at == text.at || !mt_is_alnum(at[-1]) || (is_upper(*at) && !is_upper(at[-1]));
}

static enum mt_matched match_term(const struct mt_term *term, struct mt_substring text,
				  struct mt_match *match)
{
	const enum mt_matched matched = mt_pattern_match(term->pattern, text, match);
	const char *const end = match->span.end;

	if (matched == MT_MATCH && end < text.end && mt_is_letter(*end) &&
	    !starts_word(text, end) && mt_is_letter(term->pattern[strlen(term->pattern) - 1]))
		return MT_NO_MATCH;
	return matched;
}

static void drop_anchor(struct reading *reading, struct mt_substring span)
{
	if (!reading->anchor)
		reading->anchor = span.at;
	if (!reading->anchor_end || span.end > reading->anchor_end)
		reading->last_anchor = span.at;
	reading->anchor_end = MT_MAX(reading->anchor_end ? reading->anchor_end : span.at, span.end);
}

/* Launchers glue lines together. The prefix of the later one, or NULL if it has none. */
static const char *find_prefix(const struct reading *reading, const char *before)
{
	const char *at = reading->anchor_end;

	for (at = before - at > MT_BEFORE_CHARS_MAX ? before - MT_BEFORE_CHARS_MAX : at;
	     at < before; at++)
		if ((*at == '[' || (mt_is_alnum(*at) && !mt_is_name(at[-1]))) &&
		    mt_prefix_begins((struct mt_substring){ at, reading->text.end }, false))
			return at;
	return NULL;
}

/* Ordinary words name a status only right after "status" or a word for a completion. */
static bool is_introduced(const struct reading *reading, const struct mt_term *term,
			  struct mt_substring span)
{
	const bool rdma = reading->message->cues & (MT_SAYS_RDMA | MT_SAYS_COMPLETION);
	struct mt_match number;

	if (reading->message->cues & MT_SAYS_OF_QP ||
	    is_within(reading->completion, span.at, term->cues & MT_SAYS_NAME ? 1 : 16))
		return true;
	return rdma &&
	       (is_within(reading->status_word, span.at, 8) ||
		(mt_pattern_match(" ({n})", (struct mt_substring){ span.end, reading->text.end },
				  &number) == MT_MATCH &&
		 number.captures[0].value == term->value));
}

/* A status or an event, by name or in words. False if it does not count. */
static bool take_name(struct reading *reading, const struct mt_term *term, struct mt_substring span)
{
	struct mt_message *message = reading->message;
	const uint32_t means = term->cues & MT_SAYS_NAME ? MT_BY_NAME : MT_BY_WORDS;
	const bool vague = term->cues & MT_SAYS_VAGUE, is_status = term->field == MT_FIELD_NAMED;
	const bool known = mt_message_has(message, term->field);

	if (term->cues & MT_SAYS_NAME && mt_is_compared(reading->text, span))
		message->cues |= MT_SAYS_IGNORE;
	if ((reading->name && span.at < reading->name) ||
	    (vague && is_status && !is_introduced(reading, term, span)))
		return false;
	if (known && !vague && !mt_message_doubts(message, term->field) && reading->anchor) {
		reading->next_message = find_prefix(reading, span.at);
		if (!reading->next_message && message->values[term->field] != term->value)
			reading->next_message = span.at;
		if (reading->next_message)
			return false;
	}
	reading->name = span.end;
	if (!known || (!vague && mt_message_doubts(message, term->field)))
		mt_message_set(message, term->field, term->value, vague);
	message->means |= is_status ? means : 0;
	if (!vague || is_status || message->cues & MT_SAYS_EVENT)
		drop_anchor(reading, span);
	return true;
}

static bool take_constant(struct reading *reading, const struct mt_term *term,
			  struct mt_substring span)
{
	struct mt_message *message = reading->message;
	const enum mt_term_field field = term->field;

	if ((field == MT_FIELD_NAMED || field == MT_FIELD_EVENT) && !(term->cues & MT_SAYS_FORM))
		return take_name(reading, term, span);
	/* Of "INIT to RTR", the later state is the new one. */
	if (field == MT_FIELD_SUBJECT || field == MT_FIELD_NEW_STATE) {
		mt_message_set(message, field,
			       MT_MAX(mt_message_value(message, field), term->value), false);
		return false;
	}
	if (mt_message_has(message, field))
		return false;
	if (term->text)
		mt_message_set_text(message, field,
				    (struct mt_substring){ term->text, strchr(term->text, '\0') });
	else
		mt_message_set(message, field, term->value, false);
	if (field == MT_FIELD_CALL)
		drop_anchor(reading, span);
	return true;
}

/* "status 12 in work completion" */
static bool precedes_completion(const struct reading *reading, const char *at)
{
	const struct mt_substring rest = { at, at + MT_MIN(reading->text.end - at, 24) };
	struct mt_match match = { 0 };

	return mt_pattern_match(" {:w} ", rest, &match) == MT_MATCH &&
	       mt_substring_size(match.span) <= sizeof(" from ") &&
	       mt_pattern_search("work completion", rest, &match);
}

static bool take_capture(struct reading *reading, const struct mt_term *term,
			 const struct mt_match *match, const struct mt_capture *capture)
{
	const enum mt_term_field field = mt_term_field_of(capture);
	const bool is_number = field == MT_FIELD_NUMBER, is_code = field == MT_FIELD_CODE;
	bool *const was_near = is_number ? &reading->number_is_near : &reading->code_is_near;
	bool near = false;

	if (is_code && mt_starts_with_plural(match->span))
		return false;
	if (is_number)
		near = is_within(reading->completion, match->span.at, STATUS_CHARS_MAX) ||
		       precedes_completion(reading, match->span.end);
	else if (is_code)
		near = is_within(reading->completion, match->span.at, ADJACENT_CHARS_MAX) &&
		       mt_substring_size(capture->text) <= 4 && mt_lower(*match->span.at) != 'r';
	if (!mt_message_capture(reading->message, field, capture,
				term->cues & MT_SAYS_FORM || (near && !*was_near)))
		return false;
	*was_near |= near;
	if ((near || field == MT_FIELD_STATUS) && capture->value)
		drop_anchor(reading, match->span);
	return true;
}

/* "mlx5_0:1/RoCE" */
static void take_device(struct reading *reading, const char *at)
{
	const char *const end = mt_skip(at, reading->text.end, mt_is_name);
	const struct mt_capture name = { .text = { at, end } };
	struct mt_message *message = reading->message;
	struct mt_match match;

	if (mt_message_capture(message, MT_FIELD_DEVICE, &name, false))
		message->score += (uint32_t)(mt_skip(at, end, mt_is_alnum) - at);
	if (mt_pattern_match(":{port}", (struct mt_substring){ end, reading->text.end }, &match) !=
	    MT_MATCH)
		return;
	mt_message_capture(message, MT_FIELD_PORT, &match.captures[0], false);
	match.span = (struct mt_substring){ match.span.end, reading->text.end };
	message->cues |= (mt_substring_starts(match.span, "/IB") ? MT_SAYS_INFINIBAND : 0) |
			 (mt_substring_starts(match.span, "/RoCE") ? MT_SAYS_ROCE : 0);
}

/* "CREATE_MKEY(0x200) op_mod(0x0) failed" */
static void take_command(struct reading *reading, const char *at)
{
	const char *const from = at - MT_MIN(at - reading->text.at, COMMAND_CHARS_MAX);
	const char *const end = memrchr(from, '(', (size_t)(at - from));
	const char *const name = end ? mt_skip_back(from, end, mt_is_name) : NULL;

	if (name == end)
		return;
	mt_message_set_text(reading->message, MT_FIELD_CALL, (struct mt_substring){ name, end });
	reading->anchor = name;
}

/* False if the form starts another message. */
static bool open_form(struct reading *reading, const struct mt_term *term, struct mt_substring span)
{
	const char *prefix;

	if (reading->anchor && span.at >= reading->anchor_end) {
		prefix = find_prefix(reading, span.at);
		if (prefix || reading->form) {
			reading->next_message = prefix ? prefix : span.at;
			return false;
		}
	}
	drop_anchor(reading, span);
	reading->form = span.end;
	if (term->reporter)
		reading->message->reporter = term->reporter;
	if (mt_substring_starts(span, "op_mod"))
		take_command(reading, span.at);
	return true;
}

/* "remote qpn 5" has no "qpn 5" of its own, and "exit status" no "status". */
static bool hides_inner_terms(const struct mt_term *term, const struct mt_match *match, bool gave)
{
	if (term->reporter || term->cues & MT_SAYS_FORM || term->field ||
	    mt_captured(match, "device"))
		return false;
	return gave || (match->count ? match->captures[0].type != 'a' : !term->cues);
}

/* Whether a term belongs to another line, which follows the error with no break. */
static bool is_glued_on(const struct reading *reading, struct mt_substring span)
{
	return reading->anchor && reading->message->cues & MT_SAYS_SEVERE &&
	       span.at >= reading->anchor_end;
}

static void take_term(struct reading *reading, const struct mt_term *term,
		      const struct mt_match *match)
{
	const struct mt_substring span = match->span;
	struct mt_message *message = reading->message;
	bool gave = false;

	if (term->cues == MT_SAYS_FAILURE && mt_is_counted_as_none(reading->text, span))
		return;
	if (term->cues & MT_SAYS_FORM &&
	    ((reading->form && span.at < reading->form) || !open_form(reading, term, span)))
		return;
	if (term->field)
		gave = take_constant(reading, term, span);
	if (reading->next_message)
		return;
	for (uint32_t i = 0; i < match->count; i++)
		gave |= take_capture(reading, term, match, &match->captures[i]);
	if (term->cues & MT_SAYS_DEVICE)
		take_device(reading, span.at);
	if (term->cues & MT_SAYS_COMPLETION ||
	    (term->cues & MT_SAYS_MAYBE_COMPLETION &&
	     (message->cues & MT_SAYS_RDMA || mt_is_work_completion(reading->text, span)))) {
		reading->completion = span.end;
		message->cues |= MT_SAYS_COMPLETION;
	}
	if (term->cues & MT_SAYS_STATUS_WORD)
		reading->status_word = span.end;
	if (!message->reporter)
		message->reporter = term->reporter;
	if (gave || term->cues & (MT_SAYS_FORM | MT_SAYS_REQUESTER | MT_SAYS_LEADS))
		message->score += (uint32_t)mt_substring_size(span);
	if (gave || term->cues & MT_SAYS_FORM)
		message->first_term =
			MT_MIN(message->first_term, (uint32_t)(span.at - reading->text.at));
	if (term->cues & MT_SAYS_SEVERE)
		message->cues &= ~(uint32_t)MT_SAYS_GOES_ON;
	if (term->cues & MT_SAYS_GOES_ON && is_glued_on(reading, span))
		return;
	message->cues |= term->cues & ~TERM_CUES;
	if (hides_inner_terms(term, match, gave))
		reading->resume = MT_MAX(reading->resume, span.end);
}

static void take_terms_at(const struct mt_term_index *index, struct reading *reading,
			  const char *at)
{
	const struct mt_substring rest = { at, reading->text.end };
	struct mt_match match;

	for (uint16_t nth = index->first[at[0] & 31][at[1] & 31]; nth && !reading->next_message;
	     nth = index->next[nth]) {
		const enum mt_matched matched = match_term(&index->terms[nth], rest, &match);

		if (matched == MT_MATCH)
			take_term(reading, &index->terms[nth], &match);
		reading->message->unfinished |= matched == MT_MATCH_SO_FAR;
	}
}

static void take_terms(const struct mt_term_index *index, struct reading *reading, const char *at)
{
	const struct mt_substring text = reading->text;

	for (reading->resume = at; text.end - at >= 2 && !reading->next_message; at++) {
		if (!mt_is_letter(*at) || !starts_word(text, at) || at < reading->resume)
			continue;
		if (reading->anchor && at - reading->anchor_end > MT_AFTER_CHARS_MAX)
			reading->next_message = at;
		else
			take_terms_at(index, reading, at);
	}
}

uint8_t mt_message_status(const struct mt_message *message)
{
	const uint64_t named = mt_message_value(message, MT_FIELD_NAMED);
	const uint64_t number = mt_message_value(message, MT_FIELD_STATUS);
	const uint8_t syndrome = (uint8_t)mt_message_value(message, MT_FIELD_SYNDROME);

	if (message->cues & MT_SAYS_OF_QP)
		return named ? mt_status_from_syndrome((uint8_t)named) : 0;
	if (message->means & MT_BY_SYNDROME)
		return mt_status_from_syndrome(syndrome);
	return (uint8_t)(named && !(number && mt_message_doubts(message, MT_FIELD_NAMED)) ? named :
											    number);
}

static void promote(struct mt_message *message, enum mt_term_field field)
{
	const uint64_t value = mt_message_value(message, field);

	if (!mt_message_has(message, MT_FIELD_STATUS) && mt_message_has(message, field) &&
	    value <= IBV_WC_TM_RNDV_INCOMPLETE)
		mt_message_set(message, MT_FIELD_STATUS, value, mt_message_doubts(message, field));
}

/* Beside a status that it does not fit, a syndrome is the vendor's: UCX and perftest say so. */
static void place_syndrome(struct mt_message *message)
{
	const uint8_t syndrome = (uint8_t)mt_message_value(message, MT_FIELD_SYNDROME);
	const uint8_t status = mt_message_status(message), its = mt_status_from_syndrome(syndrome);
	const bool has_vendor = mt_message_has(message, MT_FIELD_VENDOR);

	if (!mt_message_has(message, MT_FIELD_SYNDROME) || message->means & MT_BY_SYNDROME ||
	    message->cues & MT_SAYS_ASYNC)
		return;
	if (has_vendor && message->values[MT_FIELD_VENDOR] == syndrome &&
	    !(message->cues & MT_SAYS_AWAITS))
		mt_message_forget(message, MT_FIELD_SYNDROME);
	else if (status && status != its && !has_vendor)
		mt_message_set(message, MT_FIELD_VENDOR, syndrome, false);
	else if (status == its || (syndrome && message->cues & MT_SAYS_FORM && !status) ||
		 (its != IBV_WC_GENERAL_ERR && (has_vendor || message->cues & MT_SAYS_COMPLETION)))
		message->means |= MT_BY_SYNDROME;
	else if (!status)
		return;
	if (!(message->means & MT_BY_SYNDROME))
		mt_message_forget(message, MT_FIELD_SYNDROME);
}

static bool has_all(const struct mt_message *message, uint32_t cues)
{
	return (message->cues & cues) == cues;
}

static bool is_event(const struct mt_message *message)
{
	if (!mt_message_has(message, MT_FIELD_EVENT))
		return mt_message_has(message, MT_FIELD_EVENT_NUMBER) &&
		       has_all(message, MT_SAYS_ASYNC | MT_SAYS_EVENT | MT_SAYS_RDMA);
	return !mt_message_doubts(message, MT_FIELD_EVENT) ||
	       (message->cues & MT_SAYS_EVENT && message->cues & (MT_SAYS_ASYNC | MT_SAYS_RDMA));
}

static enum mt_message_kind kind_of(const struct mt_message *message)
{
	const bool status = mt_message_status(message);
	const bool sure = message->cues & MT_SAYS_FORM || message->means & MT_BY_SYNDROME ||
			  (mt_message_has(message, MT_FIELD_NAMED) &&
			   !mt_message_doubts(message, MT_FIELD_NAMED));

	if (message->cues & MT_SAYS_IGNORE)
		return MT_MESSAGE_NONE;
	if ((status && sure) || message->cues & MT_SAYS_OF_QP)
		return MT_MESSAGE_COMPLETION;
	if (is_event(message))
		return MT_MESSAGE_EVENT;
	if (mt_message_has(message, MT_FIELD_CALL) &&
	    has_all(message, MT_SAYS_FAILURE | MT_SAYS_RDMA))
		return message->cues & MT_SAYS_GOES_ON ? MT_MESSAGE_NONE : MT_MESSAGE_CALL;
	if (status)
		return MT_MESSAGE_COMPLETION;
	if (mt_message_has(message, MT_FIELD_CLUE))
		return MT_MESSAGE_CLUE;
	if (message->cues & (MT_SAYS_LEADS | MT_SAYS_TRAILS) ||
	    has_all(message, MT_SAYS_COMPLETION | MT_SAYS_FAILURE) ||
	    mt_message_has(message, MT_FIELD_VENDOR) || mt_message_has(message, MT_FIELD_RAW_QPN) ||
	    (message->cues & MT_SAYS_FAILURE && mt_message_has(message, MT_FIELD_QPN)))
		return MT_MESSAGE_DETAIL;
	return MT_MESSAGE_NONE;
}

static void decide(struct mt_message *message)
{
	if (message->cues & MT_SAYS_WC_FIELD)
		promote(message, MT_FIELD_NUMBER);
	message->means |= mt_message_value(message, MT_FIELD_STATUS) ? MT_BY_NUMBER : 0;
	place_syndrome(message);
	message->kind = kind_of(message);
}

/* "%s" and the like make it a format string in source code. */
static bool has_conversion(struct mt_substring text)
{
	for (const char *at = text.at; (at = memchr(at, '%', (size_t)(text.end - at))); at++)
		if (text.end - at >= 2 && at[1] && strchr("sdumx", at[1]) &&
		    (text.end - at == 2 || !mt_is_alnum(at[2])))
			return true;
	return false;
}

/* Another program's error, in words that libibverbs has too. */
static bool is_foreign(const struct reading *reading, const char *start)
{
	const struct mt_message *message = reading->message;
	const uint64_t named = mt_message_value(message, MT_FIELD_NAMED);

	/* No other program has the words for these. */
	if (named == IBV_WC_WR_FLUSH_ERR || named == IBV_WC_RETRY_EXC_ERR ||
	    named == IBV_WC_RNR_RETRY_EXC_ERR)
		return false;
	return !(message->cues & (MT_SAYS_RDMA | MT_SAYS_WC_FIELD)) &&
	       !(message->means & MT_BY_NAME) && !mt_message_has(message, MT_FIELD_EVENT) &&
	       mt_has_foreign_tag((struct mt_substring){ start, reading->text.end },
				  reading->anchor);
}

static const char *read_from(const struct mt_term_index *index, struct mt_substring text,
			     const char *start, struct mt_message *message)
{
	struct reading reading = { .message = message, .text = text };
	const char *end;

	memset(message, 0, offsetof(struct mt_message, values));
	message->first_term = (uint32_t)mt_substring_size(text);
	take_terms(index, &reading, start);
	end = reading.next_message ? reading.next_message : text.end;
	/* A line that trails an error may have a status of its own library. */
	if (message->cues & MT_SAYS_TRAILS)
		mt_message_forget(message, MT_FIELD_NUMBER);
	if (mt_message_has(message, MT_FIELD_FIRMWARE_STATUS))
		mt_message_forget(message, MT_FIELD_QPN);
	if (reading.number_is_near)
		promote(message, MT_FIELD_NUMBER);
	if (reading.code_is_near)
		promote(message, MT_FIELD_CODE);
	if (reading.anchor && (has_conversion((struct mt_substring){ reading.anchor, end }) ||
			       is_foreign(&reading, start)))
		message->cues |= MT_SAYS_IGNORE;
	decide(message);
	message->start = (uint32_t)(start - text.at);
	message->end = (uint32_t)(end - text.at);
	message->anchor = reading.anchor ? (uint32_t)(reading.anchor - text.at) :
					   MT_MIN(message->first_term, message->end);
	message->last_anchor = reading.anchor ? (uint32_t)(reading.last_anchor - text.at) : 0;
	message->anchor_end = reading.anchor ? (uint32_t)(reading.anchor_end - text.at) : 0;
	message->first_term = MT_MIN(message->first_term, message->anchor);
	return reading.anchor;
}

void mt_message_read(const struct mt_term_index *index, struct mt_substring text,
		     struct mt_message *message)
{
	const char *const anchor = read_from(index, text, text.at, message);

	if (anchor && anchor - text.at > MT_BEFORE_CHARS_MAX)
		read_from(index, text, anchor - MT_BEFORE_CHARS_MAX, message);
}

void mt_message_merge(struct mt_message *message, const struct mt_message *other)
{
	const uint64_t added = other->known & ~message->known;

	for (uint32_t field = 0; field < MT_TERM_FIELDS; field++) {
		if (added >> field & 1 && field < MT_FIRST_TEXT_FIELD)
			message->values[field] = other->values[field];
		else if (added >> field & 1)
			memcpy(message->texts[field - MT_FIRST_TEXT_FIELD],
			       other->texts[field - MT_FIRST_TEXT_FIELD], sizeof(other->texts[0]));
	}
	message->known |= added;
	message->doubtful |= other->doubtful & added;
	message->cues |= other->cues & ~(uint32_t)MT_SAYS_IGNORE;
	if (!message->reporter)
		message->reporter = other->reporter;
	/* "Work completion failed", and then "status: 12" on a line of its own. */
	if (has_all(other, MT_SAYS_COMPLETION | MT_SAYS_FAILURE | MT_SAYS_RDMA) &&
	    !mt_message_has(other, MT_FIELD_NUMBER))
		promote(message, MT_FIELD_NUMBER);
	decide(message);
}

bool mt_starts_with_field(const struct mt_term_index *index, struct mt_substring text)
{
	struct mt_match match;

	if (mt_substring_size(text) < 2)
		return false;
	for (uint16_t nth = index->first[text.at[0] & 31][text.at[1] & 31]; nth;
	     nth = index->next[nth])
		if (match_term(&index->terms[nth], text, &match) == MT_MATCH &&
		    (match.count || index->terms[nth].cues & MT_SAYS_WC_FIELD))
			return true;
	return false;
}
