/* One origin's rows in a summary, with histograms as fine as there is room for. */
#ifndef MT_ANALYZE_STATS_STORED_ROWS_H
#define MT_ANALYZE_STATS_STORED_ROWS_H

#include "analyze/stats/tables.h"
#include "decode/part.h"

/* The origin has one of so many equal shares of its process's room. The tables take no more rows.
 */
void mt_rows_save(struct mt_tables *tables, struct mt_rank_row *rank, const struct mt_join *join,
		  const struct mt_part *part, size_t shares, struct mt_codec *codec);
/* rank is NULL past the limit of ranks. */
void mt_rows_load(struct mt_tables *tables, struct mt_rank_row *rank,
		  const struct mt_origin *origin, const struct mt_part *part,
		  struct mt_codec *codec);

#endif
