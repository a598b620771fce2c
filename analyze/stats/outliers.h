/* Which ranks' figures stand out from the median rank's. Whether that costs anything, blame says.
 */
#ifndef MT_ANALYZE_STATS_OUTLIERS_H
#define MT_ANALYZE_STATS_OUTLIERS_H

#include "analyze/stats/ranks.h"

/* Marks the outliers and sorts the rows. False when out of memory. */
bool mt_sort_outliers(struct mt_ranks *ranks);

const char *mt_outlier_name(enum mt_outlier outlier); /* "busy_rate"; NULL for none */
/* As "busy rate 25% below the median"; empty for a rank that does not stand out. */
struct mt_row_label mt_outlier_text(const struct mt_rank_row *row);

#endif
