/* Exact quantiles of a few values. For many, see base/hist.h. */
#ifndef MT_BASE_QUANTILE_H
#define MT_BASE_QUANTILE_H

#include "base/util.h"

/*
 * Sorts the values, and returns the one that has that share of them below it: for 0.5 and an even
 * count, the higher of the middle two. 0 if there are none.
 */
double mt_quantile(double *values, size_t count, double share);

#endif
