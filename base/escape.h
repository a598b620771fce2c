/*
 * Text from an input stays text in every output. Control characters, characters that reorder
 * text, and bytes that are not UTF-8 never pass as they are.
 */
#ifndef MT_BASE_ESCAPE_H
#define MT_BASE_ESCAPE_H

#include "base/out.h"

/* The most that one byte becomes in a terminal's text. */
#define MT_ESCAPED_BYTES 4

/* For a terminal: what cannot pass is shown as \xNN. */
void mt_out_text(struct mt_out *out, const char *text);
/* The same into memory, which has MT_ESCAPED_BYTES for each byte and one more. Returns its length.
 */
size_t mt_escape_text(char *to, const char *text);
/* As mt_out_text(), but line ends pass. */
void mt_out_lines(struct mt_out *out, const char *text);
/* One RFC 4180 cell. One that a spreadsheet would run as a formula gets a leading apostrophe. */
void mt_out_csv_cell(struct mt_out *out, const char *text);
/* With its quotes. Safe inside an HTML script element too. */
void mt_out_json_string(struct mt_out *out, const char *text);
/* For an element's content or a quoted attribute. */
void mt_out_html(struct mt_out *out, const char *text);

#endif
