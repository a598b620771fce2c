/* Copies the records of an input, through a filter and a scrubber: `import`, and most of `edit`. */
#ifndef MT_ANALYZE_EDIT_COPY_H
#define MT_ANALYZE_EDIT_COPY_H

#include "analyze/edit/scrub.h"
#include "decode/pass.h"

/* Each function returns 0 or a negative errno, which ends the copy. */
struct mt_copy {
	const struct mt_join_options *options; /* with the filter */
	struct mt_scrubber *scrubber; /* may be NULL */
	bool followed; /* the input cannot be read twice, so each entry is selected by itself */
	int (*put)(void *arg, const struct mt_record *record, struct mt_error *err);
	int (*idle)(void *arg, struct mt_error *err); /* a followed input has nothing new */
	/* Only with a filter: all of the input has been joined. */
	int (*joined)(void *arg, const struct mt_join_notes *notes, struct mt_error *err);
	void *arg;

	uint64_t entries_read; /* set by mt_copy_run() */
};

int mt_copy_run(struct mt_copy *copy, const struct mt_source_factory *input, struct mt_error *err);

#endif
