/* Finds hex in a line: words of eight digits, or single bytes, each with spaces between. */
#ifndef MT_CAPTURE_LOG_HEXRUN_H
#define MT_CAPTURE_LOG_HEXRUN_H

#include "capture/log/chars.h"
#include "capture/log/fast_path.h"

#define MT_NO_OFFSET UINT64_MAX

/* What comes after a run. */
enum mt_run_end {
	MT_RUN_ALONE, /* nothing, or punctuation, such as starts the next line's prefix */
	MT_RUN_BEFORE_TEXT,
	MT_RUN_GLUED, /* text, with no space between */
};

struct mt_hexrun {
	struct mt_substring span; /* with its offset */
	uint64_t offset; /* as in "00000010:" */
	uint32_t size; /* of bytes; 0 if only an offset ends the line */
	bool words;
	enum mt_run_end end;
	uint8_t bytes[MT_DUMP_BYTES_MAX];
};

/* The first run in the text, which starts between tokens. It may be any number of that shape. */
bool mt_hexrun_find(struct mt_substring text, struct mt_hexrun *run);

#endif
