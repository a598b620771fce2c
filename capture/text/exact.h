/* The fast path: a record that is byte for byte as an MLX5_DEBUG library prints it. */
#ifndef MT_CAPTURE_TEXT_EXACT_H
#define MT_CAPTURE_TEXT_EXACT_H

#include "hw/wqe.h"
#include "trace/record.h"

#define MT_ROW_BYTES 16
#define MT_ROW_CHARS 36 /* four words, three spaces and a line end */
#define MT_DUMP_BYTES_MAX 1024

/* Converts rows up to the first that is not exact, and returns how many that were. */
typedef uint32_t mt_rows_function(const char *text, uint32_t rows, uint8_t *bytes);

mt_rows_function mt_rows_portable;
/* The fastest that this processor can run. */
mt_rows_function *mt_rows_best(void);

struct mt_exact {
	mt_rows_function *rows;
	uint32_t lead_chars;
	char lead[76]; /* the latest CQE heading up to its number; it names a line of source */
	uint8_t bytes[MT_DUMP_BYTES_MAX];
};

enum mt_exact_result {
	MT_NOT_EXACT,
	MT_EXACT_SO_FAR, /* the text ends inside it */
	MT_EXACT,
};

/* Sets the record's kind, number, position, data and size, and moves *text past it. */
enum mt_exact_result mt_exact_parse(struct mt_exact *exact, const char **text, const char *end,
				    struct mt_record *record);

#endif
