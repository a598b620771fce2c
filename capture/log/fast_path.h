/* The fast path: a record that is byte for byte as an MLX5_DEBUG library prints it. */
#ifndef MT_CAPTURE_LOG_FAST_PATH_H
#define MT_CAPTURE_LOG_FAST_PATH_H

#include "hw/wqe.h"
#include "trace/source.h"

#define MT_ROW_BYTES 16
#define MT_ROW_CHARS 36 /* four words, three spaces and a line end */
#define MT_DUMP_BYTES_MAX 1024

/* False if some row is not exact. The vector and the portable code give the same bytes. */
bool mt_fast_path_rows(const char *text, uint32_t rows, uint8_t *bytes, bool vector);

struct mt_fast_path {
	bool vector; /* mt_use_avx2() */
	uint32_t lead_chars;
	char lead[64]; /* the latest CQE heading up to its number; it names a line of source */
	uint8_t bytes[MT_DUMP_BYTES_MAX];
};

enum mt_fast_path_result {
	MT_NOT_EXACT,
	MT_FAST_PATH_SO_FAR, /* the text ends inside it */
	MT_FAST_PATH,
};

/* Sets the record's kind, number, position, data and size, and moves *text past it. */
enum mt_fast_path_result mt_fast_path_parse(struct mt_fast_path *exact, const char **text,
					    const char *end, struct mt_record *record);

/* Whether more text follows a record, and is not one more row. */
static inline bool mt_fast_path_is_followed(const char *at, const char *end)
{
	return end - at >= MT_ROW_CHARS && at[17] != ' ';
}

/*
 * Parses up to most records from starts[0] on, each exact and followed, into the batch's room,
 * which stays free. Returns how many. Record n ends at starts[n + 1].
 */
size_t mt_fast_path_parse_run(struct mt_fast_path *exact, const char **starts, const char *end,
			      size_t most, const struct mt_record_batch *batch);

#endif
