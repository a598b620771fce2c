#include "capture/log/pattern.h"

#define SKIP_CHARS_MAX 240
#define WORD_CHARS_MAX 128

struct cursor {
	const char *pattern;
	const char *at, *end;
};

static const char *take_number(const char *at, const char *end, bool hex, uint64_t *value)
{
	const char *first;

	if (hex && end - at > 2 && at[0] == '0' && mt_lower(at[1]) == 'x')
		at += 2;
	for (first = at; at < end && (hex ? mt_is_hex(*at) : mt_is_digit(*at)); at++)
		*value = *value * (hex ? 16 : 10) + mt_hex_value(*at);
	return at > first && at - first <= (hex ? 16 : 19) ? at : NULL;
}

static const char *take_any_base(const char *at, const char *end, uint64_t *value)
{
	const char *const word_end = mt_skip(at, end, mt_is_alnum);
	const bool hex = mt_skip(at, end, mt_is_digit) != word_end;
	const char *digit = at;

	/* Not a word such as "add" or "bad", nor the start of an address or a version. */
	while (digit < word_end && !mt_is_digit(*digit))
		digit++;
	if (digit == word_end ||
	    (end - word_end > 1 && *word_end == '.' && mt_is_digit(word_end[1])))
		return NULL;
	return take_number(at, word_end, hex, value) == word_end ? word_end : NULL;
}

static bool is_before_address(char c)
{
	return c && strchr(" =\"'([", c);
}

static bool is_in_address(char c)
{
	return !strchr(" ,;\"'()[]{}=", c);
}

/* One colon parts a name from its value, and two start an IPv6 address. */
static const char *start_of_address(const char *at, const char *end)
{
	const char *colons;

	at = mt_skip(at, end, is_before_address);
	for (colons = at; colons < end && *colons == ':';)
		colons++;
	return mt_skip(at + (colons - at) % 2, end, is_before_address);
}

static bool take_capture(struct cursor *cursor, struct mt_match *match)
{
	const char *const close = strchrnul(cursor->pattern, '}');
	const char *const end = cursor->at + MT_MIN(cursor->end - cursor->at, WORD_CHARS_MAX);
	const char type = close[-1] != '{' && close[-2] == ':' ? close[-1] : 'd';
	const char *at = type == 'a' ? start_of_address(cursor->at, end) : cursor->at;
	struct mt_capture capture = { .name = cursor->pattern + 1, .text.at = at, .type = type };

	if (type == 'a') {
		/* NCCL ends an address with its port, as <40554>. */
		while (at < end && is_in_address(*at) && *at++ != '>')
			continue;
	} else if (type == 'u') {
		at = take_any_base(at, end, &capture.value);
	} else if (type == 'w') {
		at = mt_skip(at, end, mt_is_name);
	} else if (type == 's') {
		while (at < end && *at != ' ' && *at != close[1])
			at++;
	} else {
		const bool marked = end - at > 1 && mt_lower(at[1]) == 'x';

		at = take_number(at, end, type == 'n' ? marked : type != 'd', &capture.value);
	}
	if (!at || at == capture.text.at ||
	    (type == 'p' && (at - cursor->at != 16 || cursor->at[1] == 'x')))
		return false;
	capture.text.end = at;
	if (mt_is_letter(*capture.name) && match->count < MT_CAPTURES_MAX)
		match->captures[match->count++] = capture;
	cursor->at = at;
	cursor->pattern = close + 1;
	return true;
}

/* A hyphen before a digit is a sign. */
static const char *skip_separators(const char *at, const char *end)
{
	while (at < end && *at &&
	       (strchr(" _=:#([\"'.>", *at) || (*at == '-' && end - at > 1 && !mt_is_digit(at[1]))))
		at++;
	return at;
}

/* A capital after a small letter starts another word. */
static const char *skip_word(const char *at, const char *end)
{
	while (at < end && mt_is_letter(*at) && (*at >= 'a' || at[-1] < 'a'))
		at++;
	return at;
}

/* Up to the next *. */
static enum mt_matched match_piece(struct cursor *cursor, struct mt_match *match)
{
	while (*cursor->pattern && *cursor->pattern != '*') {
		if (*cursor->pattern == ' ') {
			cursor->at = mt_skip(cursor->at, cursor->end, mt_is_space);
			cursor->pattern++;
		} else if (*cursor->pattern == '~') {
			cursor->at = skip_separators(cursor->at, cursor->end);
			cursor->pattern++;
		} else if (*cursor->pattern == '%') {
			cursor->at = skip_word(cursor->at, cursor->end);
			cursor->pattern++;
		} else if (cursor->at == cursor->end) {
			return MT_MATCH_SO_FAR;
		} else if (*cursor->pattern == '{') {
			if (!take_capture(cursor, match))
				return MT_NO_MATCH;
		} else if (mt_lower(*cursor->pattern++) != mt_lower(*cursor->at++)) {
			return MT_NO_MATCH;
		}
	}
	return MT_MATCH;
}

static enum mt_matched find_piece(struct cursor *cursor, size_t within, struct mt_match *match)
{
	const uint32_t count = match->count;

	for (size_t skipped = 0; skipped <= within; skipped++) {
		struct cursor attempt = *cursor;
		enum mt_matched matched;

		attempt.at += skipped;
		matched = match_piece(&attempt, match);
		if (matched == MT_MATCH) {
			*cursor = attempt;
			return matched;
		}
		match->count = count;
		if (cursor->at + skipped == cursor->end)
			return MT_MATCH_SO_FAR;
	}
	return MT_NO_MATCH;
}

static enum mt_matched match_within(struct cursor *cursor, size_t within, struct mt_match *match)
{
	enum mt_matched matched = find_piece(cursor, within, match);

	while (matched == MT_MATCH && *cursor->pattern) {
		cursor->pattern++;
		matched = find_piece(cursor, SKIP_CHARS_MAX, match);
	}
	return matched;
}

enum mt_matched mt_pattern_match(const char *pattern, struct mt_substring text,
				 struct mt_match *match)
{
	struct cursor cursor = { pattern, text.at, text.end };
	enum mt_matched matched;

	match->count = 0;
	matched = match_piece(&cursor, match);
	if (matched == MT_MATCH)
		matched = match_within(&cursor, 0, match);
	match->span = (struct mt_substring){ text.at, cursor.at };
	return matched;
}

bool mt_pattern_search(const char *pattern, struct mt_substring text, struct mt_match *match)
{
	struct cursor cursor = { pattern, text.at, text.end };
	const uint32_t count = match->count;

	if (match_within(&cursor, mt_substring_size(text), match) == MT_MATCH)
		return true;
	match->count = count;
	return false;
}

bool mt_capture_is(const struct mt_capture *capture, const char *name)
{
	const char *ours = capture->name;

	while (*name && *name == *ours) {
		name++;
		ours++;
	}
	return !*name && (*ours == ':' || *ours == '}');
}

const struct mt_capture *mt_captured(const struct mt_match *match, const char *name)
{
	for (uint32_t i = 0; i < match->count; i++)
		if (mt_capture_is(&match->captures[i], name))
			return &match->captures[i];
	return NULL;
}

uint64_t mt_captured_or(const struct mt_match *match, const char *name, uint64_t otherwise)
{
	const struct mt_capture *capture = mt_captured(match, name);

	return capture ? capture->value : otherwise;
}

void mt_captured_text(const struct mt_match *match, const char *name, char *to, size_t size)
{
	const struct mt_capture *capture = mt_captured(match, name);

	if (capture)
		mt_substring_copy(to, size, capture->text);
}
