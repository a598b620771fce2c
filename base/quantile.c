#include "base/quantile.h"

#include <stdlib.h>

static int by_value(const void *a, const void *b)
{
	const double left = *(const double *)a, right = *(const double *)b;

	return (left > right) - (left < right);
}

double mt_quantile(double *values, size_t count, double share)
{
	if (!count)
		return 0;
	qsort(values, count, sizeof(*values), by_value);
	return values[MT_MIN((size_t)((double)count * share), count - 1)];
}
