/* The columns that are computed. One that has a field's name takes that field's place. */
#ifndef MT_OUTPUT_TABLE_COLUMNS_H
#define MT_OUTPUT_TABLE_COLUMNS_H

#include "output/table/table.h"

/* Each ends with a NULL name. */
extern const struct mt_column mt_cqe_columns[];
extern const struct mt_column mt_wqe_columns[];
extern const struct mt_column mt_request_columns[];
extern const struct mt_column mt_peer_columns[], mt_covered_columns[]; /* of requests */
extern const struct mt_column mt_object_columns[];
extern const struct mt_column mt_event_columns[];
extern const struct mt_column mt_work_columns[]; /* of WQEs and requests */
extern const struct mt_column mt_completion_columns[]; /* of CQEs and requests */
extern const struct mt_column mt_origin_columns[]; /* of every table */

#endif
