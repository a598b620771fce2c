/* What the public row is. */
#ifndef MT_LIB_ROW_H
#define MT_LIB_ROW_H

#include "mlx5trace.h"
#include "output/table/table.h"

struct mlx5trace_row {
	enum mt_table table;
	struct mt_table_row *cells;
	int (*settle_peers)(
		const struct mlx5trace_row *row); /* sets those of the cells; for requests */
};

/* False if records is none of its enum. */
bool mt_lib_table(enum mlx5trace_records records, enum mt_table *table);
/* Passes the text of a failure on, and returns ret. error may be NULL. */
int mt_lib_fail(int ret, const struct mt_error *err, struct mlx5trace_error *error);

#endif
