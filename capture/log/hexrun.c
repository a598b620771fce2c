#include "capture/log/hexrun.h"

#include "capture/log/logtime.h"

#define WORD_DIGITS 8

static bool is_token(char c)
{
	return mt_is_alnum(c) || c == '_';
}

/* Whether exactly so many digits stand here, and not as a part of a time, an address or a name. */
static bool is_group(const char *at, const char *end, size_t digits)
{
	if (mt_skip(at, at + MT_MIN((size_t)(end - at), digits), mt_is_hex) != at + digits)
		return false;
	at += digits;
	if (at == end || *at == ' ')
		return true;
	if (*at == ':' || is_token(*at))
		return false;
	return (*at != '.' && *at != '-') || end - at == 1 || !mt_is_digit(at[1]);
}

/* The last group of a row, when another writer's text follows with no space. */
static bool is_glued_group(const char *at, const char *end, size_t digits)
{
	const char *const hex_end = mt_skip(at, end, mt_is_hex);
	struct mt_log_time time;

	if ((size_t)(hex_end - at) < digits || at + digits == end)
		return false;
	if (mt_is_letter(at[digits]))
		return hex_end < end && is_token(*hex_end);
	/* More digits may be the row's own, unless they start a date or a time of day. */
	return hex_end < end && (*hex_end == '-' || *hex_end == ':') &&
	       mt_log_time_parse((struct mt_substring){ at + digits, end }, at + digits, &time) &&
	       time.clock != MT_LOG_UNTIMED;
}

static void take_groups(const char *at, const char *end, size_t digits, struct mt_hexrun *run)
{
	run->words = digits == WORD_DIGITS;
	run->end = MT_RUN_ALONE;
	while (run->size + digits / 2 <= sizeof(run->bytes)) {
		const bool ends_row = (run->size + digits / 2) % MT_ROW_BYTES == 0;
		const bool whole = is_group(at, end, digits);

		if (!whole && !(ends_row && is_glued_group(at, end, digits)))
			break;
		for (size_t i = 0; i < digits; i += 2)
			run->bytes[run->size++] = mt_hex_pair(at + i);
		run->span.end = at + digits;
		if (!whole) {
			run->end = MT_RUN_GLUED;
			return;
		}
		at = mt_skip(run->span.end, end, mt_is_space);
		/*
		 * The kernel's column of characters comes after two spaces, and may look like hex.
		 */
		if (ends_row && run->offset != MT_NO_OFFSET && at - run->span.end > 1)
			break;
	}
	if (at < end && (is_token(*at) || *at == ':'))
		run->end = MT_RUN_BEFORE_TEXT;
}

/* "00000010:", "0x0010:", or hexdump's "00000010". Returns where the bytes start, or NULL. */
static const char *take_offset(const char *at, const char *end, uint64_t *offset)
{
	const char *const first = at + (end - at > 2 && at[0] == '0' && at[1] == 'x' ? 2 : 0);
	const char *const last = mt_skip(first, end, mt_is_hex);
	const bool colon = last < end && *last == ':';
	const char *const bytes = mt_skip(last + colon, end, mt_is_space);
	uint64_t value = 0;

	if (last - first < (colon ? 4 : WORD_DIGITS) || last - first > WORD_DIGITS || *first != '0')
		return NULL;
	if (bytes == end ? !colon || last - first < WORD_DIGITS :
			   bytes == last + colon || !is_group(bytes, end, 2))
		return NULL;
	for (at = first; at < last; at++)
		value = value << 4 | mt_hex_value(*at);
	if (value % 8)
		return NULL;
	*offset = value;
	return bytes;
}

static bool take_run(const char *at, const char *end, struct mt_hexrun *run)
{
	const char *bytes;

	run->offset = MT_NO_OFFSET;
	run->size = 0;
	bytes = take_offset(at, end, &run->offset);
	run->span = (struct mt_substring){ at, bytes };
	if (bytes)
		take_groups(bytes, end, 2, run);
	else if (is_group(at, end, WORD_DIGITS))
		take_groups(at, end, WORD_DIGITS, run);
	else if (is_group(at, end, 2))
		take_groups(at, end, 2, run);
	return run->span.end;
}

/* A row of words that was printed after another writer's unfinished word. */
static bool take_glued_row(const char *token, const char *token_end, const char *end,
			   struct mt_hexrun *run)
{
	const char *const word = token_end - WORD_DIGITS;

	if (mt_skip(token, word, mt_is_hex) == word || !mt_is_letter(word[-1]) || word[-1] == 'x')
		return false;
	return take_run(word, end, run) && run->words && run->size == MT_ROW_BYTES;
}

bool mt_hexrun_find(struct mt_substring text, struct mt_hexrun *run)
{
	for (const char *at = text.at; at < text.end;) {
		/* The digits of a fraction or of a time of day start no run. */
		const bool in_number =
			at - text.at >= 2 && (at[-1] == '.' || at[-1] == ':') &&
			mt_is_digit(at[-2]) &&
			(at[-1] == '.' || mt_skip(at, text.end, mt_is_hex) - at != WORD_DIGITS);
		const char *token_end;

		if (mt_is_hex(*at) && !in_number && take_run(at, text.end, run))
			return true;
		token_end = mt_skip(at, text.end, is_token);
		if (token_end - at > WORD_DIGITS && take_glued_row(at, token_end, text.end, run))
			return true;
		at = token_end + (token_end == at);
	}
	return false;
}
