#include "base/escape.h"

#include <stdio.h>

#define NOT_UTF8 UINT32_MAX

/* Decodes one character and returns its length. A byte that starts none is NOT_UTF8. */
static size_t next_character(const char *text, uint32_t *code)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const uint8_t lead = (uint8_t)text[0];
	const size_t length = lead >= 0xf8 ? 0 :
			      lead >= 0xf0 ? 4 :
			      lead >= 0xe0 ? 3 :
			      lead >= 0xc0 ? 2 :
					     0;
	uint32_t value = lead & (0x7fU >> length);

	*code = lead < 0x80 ? lead : NOT_UTF8;
	if (!length)
		return 1;
	for (size_t i = 1; i < length; i++) {
		if (((uint8_t)text[i] & 0xc0) != 0x80)
			return 1;
		value = value << 6 | ((uint8_t)text[i] & 0x3f);
	}
	if (value < least[length] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
		return 1;
	*code = value;
	return length;
}

static bool is_printable(uint32_t code)
{
	return code >= 0x20 && !(code >= 0x7f && code <= 0x9f) &&
	       !(code >= 0x2028 && code <= 0x202e) && !(code >= 0x2066 && code <= 0x2069) &&
	       code != NOT_UTF8;
}

static char *escape_character(char *at, const char *text, size_t length, uint32_t code)
{
	if (is_printable(code))
		return mempcpy(at, text, length);
	for (size_t i = 0; i < length; i++)
		at += snprintf(at, MT_ESCAPED_BYTES + 1, "\\x%02x", (uint8_t)text[i]);
	return at;
}

/* How many bytes at the start pass as they are in every output. */
static size_t plain_length(const char *text)
{
	const uint64_t special = UINT64_C(1) << ('"' - ' ') | UINT64_C(1) << ('&' - ' ') |
				 UINT64_C(1) << ('\'' - ' ') | UINT64_C(1) << ('<' - ' ') |
				 UINT64_C(1) << ('>' - ' ') | UINT64_C(1) << ('\\' - ' ');

	for (size_t length = 0;; length++) {
		const unsigned int code = (uint8_t)text[length] - (unsigned int)' ';

		if (code > '~' - ' ' || ((code < 64) & special >> code % 64))
			return length;
	}
}

/* Returns the rest. */
static const char *put_plain(struct mt_out *out, const char *text)
{
	const size_t length = plain_length(text);

	mt_out_bytes(out, text, length);
	return text + length;
}

size_t mt_escape_text(char *to, const char *text)
{
	const size_t plain = plain_length(text);
	char *at = mempcpy(to, text, plain);

	for (text += plain; *text;) {
		uint32_t code;
		const size_t length = next_character(text, &code);

		at = escape_character(at, text, length, code);
		text += length;
	}
	*at = '\0';
	return (size_t)(at - to);
}

/* replace returns what stands for a character in this output, or NULL for the usual treatment. */
static void put_escaped(struct mt_out *out, const char *text, const char *(*replace)(uint32_t code))
{
	for (text = put_plain(out, text); *text;) {
		uint32_t code;
		const size_t length = next_character(text, &code);
		const char *replacement = replace ? replace(code) : NULL;

		if (replacement)
			mt_out_str(out, replacement);
		else
			mt_out_to(out,
				  escape_character(mt_out_room(out, length * MT_ESCAPED_BYTES + 1),
						   text, length, code));
		text = put_plain(out, text + length);
	}
}

void mt_out_text(struct mt_out *out, const char *text)
{
	put_escaped(out, text, NULL);
}

static const char *keep_line_end(uint32_t code)
{
	return code == '\n' ? "\n" : NULL;
}

void mt_out_lines(struct mt_out *out, const char *text)
{
	put_escaped(out, text, keep_line_end);
}

static const char *double_quote(uint32_t code)
{
	return code == '"' ? "\"\"" : NULL;
}

void mt_out_csv_cell(struct mt_out *out, const char *text)
{
	/* Some spreadsheets split at semicolons, which would start a new cell. */
	const bool quoted = text[strcspn(text, ",\";")];
	const char first = text[strspn(text, " ")];

	if (quoted)
		mt_out_char(out, '"');
	if (first && strchr("=+-@", first))
		mt_out_char(out, '\'');
	put_escaped(out, text, double_quote);
	if (quoted)
		mt_out_char(out, '"');
}

void mt_out_json_string(struct mt_out *out, const char *text)
{
	mt_out_char(out, '"');
	for (text = put_plain(out, text); *text;) {
		uint32_t code;
		const size_t length = next_character(text, &code);

		if (code == '"' || code == '\\')
			mt_out_printf(out, "\\%c", *text);
		else if (is_printable(code) && code != '<')
			mt_out_bytes(out, text, length);
		else
			mt_out_printf(out, "\\u%04x", code == NOT_UTF8 ? 0xfffd : code);
		text = put_plain(out, text + length);
	}
	mt_out_char(out, '"');
}

static const char *entity(uint32_t code)
{
	switch (code) {
	case '&':
		return "&amp;";
	case '<':
		return "&lt;";
	case '>':
		return "&gt;";
	case '"':
		return "&quot;";
	case '\'':
		return "&#39;";
	default:
		return NULL;
	}
}

void mt_out_html(struct mt_out *out, const char *text)
{
	put_escaped(out, text, entity);
}
