/* The wording of every known heading of a dump, as a table. Errors in words are in terms.h. */
#ifndef MT_CAPTURE_LOG_LINE_FORMATS_H
#define MT_CAPTURE_LOG_LINE_FORMATS_H

#include "capture/log/pattern.h"

/* What rows follow a form. */
enum mt_dump_rows {
	MT_ROWS_DEBUG_CQE,
	MT_ROWS_DEBUG_WQE,
	MT_ROWS_ERROR_CQE,
	MT_ROWS_ANY_CQE,
	MT_ROWS_WQE, /* ds rows */
	MT_ROWS_ETHERNET_WQE, /* whole blocks, of the queue that the CQE before it names */
	MT_ROWS_FOREIGN, /* what only looks like ours */
	MT_ROWS_BARE, /* rows that came with no heading */
};

enum mt_line_format_flag {
	MT_LINE_FORMAT_FUNCTION_LEAD = 1 << 0, /* FUNCTION:LINE: stands before it */
	MT_LINE_FORMAT_IB_LEAD = 1 << 1, /* and DEVICE: before that */
	MT_LINE_FORMAT_NETDEV_LEAD = 1 << 2, /* mlx5_core PCI INTERFACE: stands before it */
	MT_LINE_FORMAT_LIBMLX5 = 1 << 3,
	MT_LINE_FORMAT_ECHO = 1 << 4, /* its printer may have dumped the same CQE just before */
	MT_LINE_FORMAT_WORDS = 1 << 5, /* it describes the error in words too */
};

struct mt_line_format {
	const char *pattern;
	const char *foreign; /* what its rows are, if they are foreign */
	enum mt_dump_rows rows;
	uint32_t flags;
	const char *hint; /* a pattern that may stand anywhere in its line */
};

/* A bit for each form that can start with a character, and that can have it second. */
struct mt_line_format_index {
	uint64_t first[256], second[256];
};

/* A form as it stands in a line. */
struct mt_statement {
	const struct mt_line_format *form;
	struct mt_match match;
	struct mt_substring prefix; /* what is before it, less the form's own lead */
	struct mt_substring text; /* all of it, with its prefix */
	struct mt_substring device; /* from its lead; may be empty */
};

void mt_line_format_index_init(struct mt_line_format_index *index);
/* Sets the form and match of the first statement. MT_MATCH_SO_FAR: the text may end within one. */
enum mt_matched mt_statement_find(const struct mt_line_format_index *index,
				  struct mt_substring text, struct mt_statement *statement);
/* Sets the rest, given the text around it that belongs to nothing else. */
void mt_statement_complete(struct mt_statement *statement, struct mt_substring text);

#endif
