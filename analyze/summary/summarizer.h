/* Makes a summary of all that one pass reads (docs/summaries.md). */
#ifndef MT_ANALYZE_SUMMARY_SUMMARIZER_H
#define MT_ANALYZE_SUMMARY_SUMMARIZER_H

#include "decode/pass.h"

struct mt_summarizer;

/* The options' filter may select only whole processes. */
int mt_summarizer_new(const struct mt_join_options *options, struct mt_summarizer **summarizer,
		      struct mt_error *err);
/* For the caller to read the input into, and to finish. */
struct mt_pass *mt_summarizer_pass(const struct mt_summarizer *summarizer);
/* Once, after that. */
int mt_summarizer_write(struct mt_summarizer *summarizer, int fd, const char *name,
			struct mt_error *err);
/* The origins must still be there. summarizer may be NULL. */
void mt_summarizer_free(struct mt_summarizer *summarizer);

#endif
