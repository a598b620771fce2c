/* The columns that are computed. One that has a field's name takes that field's place. */
#ifndef MT_OUTPUT_TABLE_COLUMNS_H
#define MT_OUTPUT_TABLE_COLUMNS_H

#include "output/table/cells.h"

#define MT_LIST_COLUMNS_MAX 32

/* Columns that a table has together. */
struct mt_column_list {
	const struct mt_column *items;
	size_t count;
	/* For each bit i in wanted, stores the value of items[i] in cells[i]. */
	void (*get)(struct mt_table_row *row, uint32_t wanted, struct mt_cells *restrict cells,
		    size_t at_row, char **copies_end);
};

extern const struct mt_column_list mt_cqe_columns;
extern const struct mt_column_list mt_wqe_columns;
extern const struct mt_column_list mt_request_columns;
extern const struct mt_column_list mt_peer_columns, mt_covered_columns; /* of requests */
extern const struct mt_column_list mt_object_columns;
extern const struct mt_column_list mt_event_columns;
extern const struct mt_column_list mt_work_columns; /* of WQEs and requests */
extern const struct mt_column_list mt_completion_columns; /* of CQEs and requests */
extern const struct mt_column_list mt_origin_columns; /* of every table */

#endif
