/* What sentences and tables call a process. All of it is input text. */
#ifndef MT_DECODE_RANK_NAME_H
#define MT_DECODE_RANK_NAME_H

#include "trace/origin.h"

/* "rank 5", or without a rank "process 4711". */
struct mt_origin_label mt_rank_name(const struct mt_origin *origin);
/* "rank 5 (node3 mlx5_1)", or without a rank "node3 pid 4711 mlx5_1". */
struct mt_origin_label mt_rank_label(const struct mt_origin *origin);
/* "Rank 5 (node3 mlx5_1)" or "Process 4711 (node3 mlx5_1)", to start a sentence. */
struct mt_origin_label mt_rank_title(const struct mt_origin *origin);

#endif
