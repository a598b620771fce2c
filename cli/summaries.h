/* The summaries among a command's inputs, and what is said where the entries are needed. */
#ifndef MT_CLI_SUMMARIES_H
#define MT_CLI_SUMMARIES_H

#include "analyze/summary/catalog.h"
#include "capture/input.h"

/* Lists them into an empty catalog, and chooses among them. Free it after a failure too. */
int cli_list_summaries(const struct mt_inputs *inputs, struct mt_catalog *catalog,
		       struct mt_error *err);
/*
 * Names the processes that a filter, which may be NULL, selects, and that only the summaries hold
 * of all that has been read of the inputs. Returns how many there are.
 */
size_t cli_name_untraced(const struct mt_inputs *inputs, const struct mt_catalog *catalog,
			 const struct mt_filter *filter, struct mt_text *names);

/* For a command that needs entries. This one fails if there are summaries and nothing else. */
int cli_refuse_summaries(const struct mt_inputs *inputs, const struct mt_filter *filter,
			 struct mt_error *err);
/* And this, once the rest has been read, says what was passed over. Returns 1 if ranks were. */
int cli_tell_of_summaries(const struct mt_inputs *inputs, const struct mt_filter *filter,
			  struct mt_error *err);

#endif
