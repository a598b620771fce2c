/* The file that `summarize` writes, which other processes of the same launcher may want too. */
#ifndef MT_CLI_SUMMARY_OUT_H
#define MT_CLI_SUMMARY_OUT_H

#include "analyze/summary/catalog.h"
#include "capture/input.h"

/* Fails now, before a long reading, if -o could not be written afterwards. */
int cli_summary_out_check(const struct mt_inputs *inputs, struct mt_error *err);
/* Writes the chosen parts to -o, and says so. */
int cli_summary_out_write(const struct mt_catalog *catalog, const struct mt_inputs *inputs,
			  struct mt_error *err);

#endif
