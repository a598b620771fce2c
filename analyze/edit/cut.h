/*
 * Chooses the records that a filter leaves in a trace. A request's WQE and its CQE stay or go
 * together, and the WQE comes before all that a filter may ask about, so it takes two passes.
 */
#ifndef MT_ANALYZE_EDIT_CUT_H
#define MT_ANALYZE_EDIT_CUT_H

#include "decode/pass.h"

struct mt_cut;

/* options have the filter, and must outlive the cut. */
int mt_cut_new(const struct mt_join_options *options, struct mt_cut **cut, struct mt_error *err);
/* The first pass: run all the records through this. The second pass frees it. */
struct mt_pass *mt_cut_scan(const struct mt_cut *cut);
/*
 * The second: gives for each of the same records what takes its place. That is itself, NULL, or a
 * loss that stands for all the entries left out of its origin and is valid until the next call.
 */
int mt_cut_take(struct mt_cut *cut, const struct mt_record *record, const struct mt_record **kept,
		struct mt_error *err);
void mt_cut_free(struct mt_cut *cut);

#endif
