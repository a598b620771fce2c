/* Whose NIC takes longer, towards whom, and for which traffic; in each side's first run. */
#ifndef MT_ANALYZE_DIFF_RANKS_H
#define MT_ANALYZE_DIFF_RANKS_H

#include "analyze/diff/compare.h"
#include "base/text.h"

/* Fills the comparison's ranks. False when out of memory. */
bool mt_changes_of_ranks(struct mt_comparison *comparison);

/* The rank whose NIC has slowed most, or NULL if none has past the threshold. */
const struct mt_rank_pair *mt_slowest_rank(const struct mt_comparison *comparison);
/*
 * Appends where the NICs' time grew, as " on rank 5 (node3 mlx5_1), sending to rank 6 (node3
 * mlx5_2), most of it in RDMA_WRITE 256 KiB requests." What does not stand out is left out.
 */
void mt_append_culprit(struct mt_text *sentence, const struct mt_comparison *comparison);

#endif
