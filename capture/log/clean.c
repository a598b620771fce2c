#include "capture/log/clean.h"

#include <strings.h>

#include "capture/log/pattern.h"

#define REPEATED "message repeated "
/* Together these stay within what mt_clean_room() adds. */
#define REPEATS_MAX 8
#define REPEATED_CHARS_MAX 40
#define ESCAPE '\033'
#define FIELD_CHARS_MAX 72
#define LINK_CHARS_MAX 200

/* How other programs spell the escape character. */
static const char *const escapes[] = {
	"\033",	   "^[",  "#033", "\\033",	  "\\x1b",
	"\\u001b", "\\e", "=1B",  "\xe2\x90\x9b", "\xef\xbf\xbd",
};

static const struct {
	const char *from;
	char to; /* 0 for nothing */
} spellings[] = {
	/* Line ends within a line leave its rows side by side, which reads just as well. */
	{ "\\n", ' ' },		 { "\\r", ' ' },	{ "\\t", ' ' },	    { "#012", ' ' },
	{ "#011", ' ' },	 { "#015", ' ' },	{ "^M", ' ' },	    { "<br>", ' ' },
	{ "<br/>", ' ' },	 { "<br />", ' ' },	{ "&nbsp;", ' ' },  { "&#160;", ' ' },
	{ "&gt;", '>' },	 { "&lt;", '<' },	{ "&quot;", '"' },  { "&amp;", '&' },
	{ "\\u003c", '<' },	 { "\\u003e", '>' },	{ "\\u00a0", ' ' }, { "\\_", '_' },
	{ "\\<", '<' },		 { "\\>", '>' },	{ "\\[", '[' },	    { "\\]", ']' },
	{ "\\/", '/' },		 { "=C2=A0", ' ' },	{ "=3D", '=' },	    { "\xc2\xa0", ' ' },
	{ "\xc2\x85", ' ' },	 { "\xef\xbb\xbf", 0 }, { "\xc2\xad", 0 },  { "\xe2\x81\xa0", 0 },
	{ "\xe3\x80\x80", ' ' },
};

static bool is_parameter(char c)
{
	return c >= '0' && c <= '?';
}

/* Returns the end of a terminal's control sequence, or NULL. */
static const char *skip_sequence(struct mt_substring text)
{
	for (size_t i = 0; i < MT_COUNT(escapes); i++) {
		const char *at;

		if (*text.at != *escapes[i] || mt_substring_size(text) <= strlen(escapes[i]) ||
		    strncasecmp(text.at, escapes[i], strlen(escapes[i])) != 0)
			continue;
		at = text.at + strlen(escapes[i]);
		if (*at == '[') {
			at = mt_skip(at + 1, text.end, is_parameter);
			return at < text.end && mt_is_letter(*at) ? at + 1 : NULL;
		}
		if (*text.at != ESCAPE)
			return NULL;
		/* A title or a link runs to a bell or to the next escape. */
		if (*at == ']' || *at == '_') {
			while (at < text.end && *at != '\a' && *at != ESCAPE)
				at++;
			return at;
		}
		return *at == '(' && text.end - at > 1 ? at + 2 : at + 1;
	}
	return NULL;
}

/* What is left of a colour code when a paste drops the escape character: "[0m", "[1;31m". */
static const char *skip_bare_colour(struct mt_substring text)
{
	const char *at = text.at + 1;

	while (at < text.end && (mt_is_digit(*at) || *at == ';'))
		at++;
	if (at == text.at + 1 || at == text.end || *at != 'm')
		return NULL;
	return text.end - at > 1 && at[1] == ']' ? NULL : at + 1;
}

/* Browsers make "[name](https://name/)" of what looks like a host. Returns its end, or NULL. */
static const char *take_link(struct mt_substring text, char **to)
{
	const char *const limit = text.at + MT_MIN(mt_substring_size(text), LINK_CHARS_MAX);
	const char *const close = memchr(text.at, ']', (size_t)(limit - text.at));
	const char *end;

	if (!close || !mt_substring_starts((struct mt_substring){ close, limit }, "](http") ||
	    memchr(text.at + 1, '[', (size_t)(close - text.at - 1)))
		return NULL;
	end = memchr(close, ')', (size_t)(limit - close));
	if (end)
		*to = mempcpy(*to, text.at + 1, (size_t)(close - text.at - 1));
	return end ? end + 1 : NULL;
}

/* Takes one character or sequence that is not plain, and returns its end. */
static const char *clean_special(struct mt_substring text, char **to)
{
	const uint8_t *bytes = (const uint8_t *)text.at;
	const char *end = *text.at == '[' ? skip_bare_colour(text) : skip_sequence(text);

	if (!end && *text.at == '[')
		end = take_link(text, to);
	if (end)
		return end;
	for (size_t i = 0; i < MT_COUNT(spellings); i++) {
		if (*text.at != *spellings[i].from || !mt_substring_starts(text, spellings[i].from))
			continue;
		if (spellings[i].to)
			*(*to)++ = spellings[i].to;
		return text.at + strlen(spellings[i].from);
	}
	/* From U+2000: typographic spaces, marks of no width, and line separators. */
	if (mt_substring_size(text) >= 3 && bytes[0] == 0xe2 && bytes[1] == 0x80 &&
	    (bytes[2] <= 0x8f || (bytes[2] >= 0xa8 && bytes[2] <= 0xaf))) {
		if (bytes[2] <= 0x8a || bytes[2] == 0xa8 || bytes[2] == 0xa9 || bytes[2] == 0xaf)
			*(*to)++ = ' ';
		return text.at + 3;
	}
	/* 0xa0 is Latin-1's no-break space, unless it continues a character of UTF-8. */
	if ((bytes[0] == 0xa0 && (uint8_t)(*to)[-1] < 0x80) ||
	    (bytes[0] >= '\t' && bytes[0] <= '\r'))
		*(*to)++ = ' ';
	else if (bytes[0] >= ' ' && bytes[0] != 0x7f)
		*(*to)++ = *text.at;
	return text.at + 1;
}

static bool is_plain(char c)
{
	return c >= ' ' && c < 0x7f && c != '\\' && c != '#' && c != '&' && c != '=' && c != '^' &&
	       c != '<' && c != '[';
}

static char *clean_text(struct mt_substring text, char *to)
{
	while (text.at < text.end) {
		if (is_plain(*text.at))
			*to++ = *text.at++;
		else
			text.at = clean_special(text, &to);
	}
	return to;
}

static bool is_separator(char c)
{
	return c == ' ' || c == ':';
}

/* The string that the first of these keys has; empty if there is none. */
static struct mt_substring json_field(struct mt_substring line, const char *const *keys)
{
	for (; *keys; keys++) {
		const char *at = mt_substring_find(line, *keys), *end;

		if (!at)
			continue;
		at = mt_skip(at + strlen(*keys), line.end, is_separator);
		if (at == line.end || *at++ != '"')
			continue;
		for (end = at; end < line.end && *end != '"'; end++)
			end += *end == '\\' && line.end - end > 1;
		return (struct mt_substring){ at, end };
	}
	return (struct mt_substring){ line.end, line.end };
}

static char *put_field(char *to, struct mt_substring field, const char *after)
{
	return stpcpy(mempcpy(to, field.at, MT_MIN(mt_substring_size(field), FIELD_CHARS_MAX)),
		      after);
}

/* A line of journalctl -o json, Docker or a log shipper, rewritten as syslog has it. */
static char *unwrap_json(struct mt_substring line, char *to)
{
	static const char *const messages[] = { "\"MESSAGE\"", "\"log\"", "\"message\"", "\"msg\"",
						NULL };
	static const char *const times[] = { "\"time\"", "\"timestamp\"", "\"@timestamp\"", NULL };
	static const char *const journal_times[] = { "\"__REALTIME_TIMESTAMP\"", NULL };
	static const char *const hosts[] = { "\"_HOSTNAME\"", "\"pod_name\"", "\"hostname\"",
					     "\"host\"", NULL };
	static const char *const pids[] = { "\"_PID\"", NULL };
	const struct mt_substring message = json_field(line, messages),
				  host = json_field(line, hosts);
	const struct mt_substring pid = json_field(line, pids),
				  us = json_field(line, journal_times);
	const struct mt_substring time = json_field(line, times);

	if (!mt_substring_size(message))
		return NULL;
	if (mt_substring_size(us) == 16) {
		to = put_field(to, (struct mt_substring){ us.at, us.end - 6 }, ".");
		to = put_field(to, (struct mt_substring){ us.end - 6, us.end }, " ");
	} else {
		to = put_field(to, time, " ");
	}
	if (mt_substring_size(host))
		to = put_field(put_field(to, host, " log["), pid,
			       mt_substring_size(pid) ? "]: " : "0]: ");
	return mempcpy(to, message.at, mt_substring_size(message));
}

/* rsyslog folds equal lines, as a dump's rows of zeros are. They go side by side. */
static char *unfold_repeats(char *line, char *end)
{
	char *const at = memmem(line, (size_t)(end - line), REPEATED, strlen(REPEATED));
	struct mt_match match;
	size_t size;

	if (!at || end[-1] != ']' ||
	    mt_pattern_match(REPEATED "{count} times: [", (struct mt_substring){ at, end },
			     &match) != MT_MATCH)
		return end;
	size = (size_t)(end - 1 - match.span.end);
	if (match.captures[0].value > REPEATS_MAX || size > REPEATED_CHARS_MAX)
		return end;
	memmove(at, match.span.end, size);
	at[size++] = ' ';
	for (size_t i = 1; i < match.captures[0].value; i++)
		memcpy(at + i * size, at, size);
	return at + match.captures[0].value * size;
}

char *mt_clean_line(struct mt_substring line, char *to)
{
	char *end, *unwrapped;
	const char *first;

	/* The leading space spares those who look back at a character a test for the start. */
	*to = ' ';
	end = clean_text(line, to + 1);
	for (first = to; first < end && !mt_is_alnum(*first) && *first != '{';)
		first++;
	unwrapped = first < end && *first == '{' ?
			    unwrap_json((struct mt_substring){ first, end }, end) :
			    NULL;
	if (unwrapped) {
		memmove(to + 1, end, (size_t)(unwrapped - end));
		end = to + 1 + (unwrapped - end);
	}
	end = unfold_repeats(to, end);
	/* Quoted-printable writes a space at the end of a line so. */
	if (end - to > 4 && !memcmp(end - 3, "=20", 3) && (mt_is_digit(end[-4]) || end[-4] == ':'))
		end -= 3;
	while (end > to && end[-1] == ' ')
		end--;
	return end;
}

bool mt_has_soft_break(struct mt_substring line)
{
	const size_t size = mt_substring_size(line);

	if (size < 2 || line.end[-1] != '=' || line.end[-2] == '=')
		return false;
	/* Mailers break at 76 characters or sooner, and a shorter line may just end in "name=". */
	return (size >= 60 && size <= 100) || mt_is_hex(line.end[-2]) ||
	       (size > 2 && line.end[-2] == ' ' && mt_is_hex(line.end[-3]));
}
