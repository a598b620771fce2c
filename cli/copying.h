/* Writing what is read as a trace: all that import does, and most of edit. */
#ifndef MT_CLI_COPYING_H
#define MT_CLI_COPYING_H

#include "analyze/edit/scrub.h"

struct cli_copy {
	struct mt_scrubber *scrubber; /* may be NULL */
	bool needs_entries; /* objects alone are not worth a trace */
};

/* Writes the inputs to -o, through the filters. Returns the exit status. */
int cli_copy(const struct cli_copy *how, int count, char **operands);

#endif
