/* What a report's charts need, in a summary: origin by origin. */
#ifndef MT_ANALYZE_REPORT_STORED_H
#define MT_ANALYZE_REPORT_STORED_H

#include "decode/by_origin.h"
#include "decode/part.h"

/* To add to the pass that makes a summary. */
struct mt_by_origin mt_report_by_origin(void);
/* Once for each part, after that pass has finished. */
void mt_report_save(const struct mt_by_origin *by_origin, const struct mt_part *part,
		    struct mt_codec *codec);
/* Into an mt_report_analysis. Leaves out the origins that its filter does not select. */
void mt_report_load(struct mt_analysis *report, const struct mt_part *part, struct mt_codec *codec);

#endif
