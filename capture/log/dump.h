/* One dump, from its heading to its last row. */
#ifndef MT_CAPTURE_LOG_DUMP_H
#define MT_CAPTURE_LOG_DUMP_H

#include "capture/log/backlog.h"
#include "capture/log/error_line.h"
#include "capture/log/hexrun.h"
#include "capture/log/line_formats.h"
#include "capture/log/prefix.h"

/* How many dumps with the same prefix can be separated. */
#define MT_INTERLEAVED_MAX 8
#define MT_NO_FOREIGN_ROW UINT32_MAX

struct mt_dump {
	struct mt_candidate *candidate; /* holds its bytes */
	const struct mt_line_format *form; /* NULL for bare rows */
	enum mt_dump_rows rows;
	struct mt_prefix prefix; /* of its first line */
	struct mt_label wide_label; /* with the text before that, in case the line was wrapped */
	struct mt_label row_label; /* valid if has_rows */
	uint64_t counter; /* of its latest prefix */
	uint64_t heard_line; /* its latest */
	uint32_t size, wanted; /* in bytes; wanted is 0 until a WQE's first row says */
	uint32_t foreign_row_at; /* a row that may be of another dump, or MT_NO_FOREIGN_ROW */
	bool has_rows;
	bool words; /* its rows have words, not bytes */
	bool has_offsets;
	bool row_open; /* an offset has come, and none of its bytes */
	bool labels_vary;
	bool rejected; /* its rows are only counted */
	bool error_row; /* one of them could end an error CQE */
	const char *broken; /* why, or NULL */

	/* Dumps that were still open when it began, and the rows of all of them, in order. */
	struct mt_candidate *interleaved[MT_INTERLEAVED_MAX];
	uint32_t interleaved_count, pooled;
	uint8_t pool[(MT_INTERLEAVED_MAX + 1) * 64];

	struct mt_error_line words_of_heading;
};

static inline bool mt_dump_full(const struct mt_dump *dump)
{
	return dump->wanted && dump->size == dump->wanted;
}

/* Whether its heading describes the error, and so is worth keeping if the rows are lost. */
static inline bool mt_dump_has_words(const struct mt_dump *dump)
{
	return dump->words_of_heading.message.kind == MT_MESSAGE_COMPLETION;
}

static inline bool mt_dump_mid_row(const struct mt_dump *dump)
{
	return dump->row_open || dump->size % MT_ROW_BYTES;
}

static inline bool mt_dump_is_debug(const struct mt_dump *dump)
{
	return dump->rows == MT_ROWS_DEBUG_CQE || dump->rows == MT_ROWS_DEBUG_WQE;
}

/* Whether 16 bytes can be the end of an error CQE. */
bool mt_is_error_row(const uint8_t *row);
/*
 * Takes what it can of a run from the given byte on, and returns how many bytes that was. It stops
 * when it is full, at the end of a row. A run that cannot belong breaks it, and is all taken.
 */
uint32_t mt_dump_take(struct mt_dump *dump, const struct mt_hexrun *run, uint32_t from);
/* Gives up the dump, which has not got all its rows, to the later one that has begun. */
void mt_dump_interleave(struct mt_dump *later, struct mt_dump *earlier);
/*
 * Hands out the rows of a group of interleaved dumps, if they can be told apart. Otherwise the
 * earlier dumps are lost.
 */
void mt_dump_separate(struct mt_dump *dump, struct mt_log_backlog *backlog);

#endif
