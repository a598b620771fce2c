#include <math.h>

#include "output/stats/print.h"

double mt_percentile_ns(const struct mt_hist *hist, double percent)
{
	return hist->count ? (double)mt_hist_percentile(hist, percent) : NAN;
}

bool mt_rows_span_origins(const struct mt_stats_rows *rows)
{
	for (size_t i = 1; i < rows->count; i++)
		if (rows->items[i]->origin != rows->items[0]->origin)
			return true;
	return false;
}

/* The first bin takes all below 128 ns, since no coarsening of a histogram splits that. */
static size_t bin_of(uint64_t ns)
{
	return ns < 128 ? 0 : 57 - (size_t)__builtin_clzll(ns);
}

size_t mt_hist_bins(const struct mt_hist *hist, struct mt_bin bins[MT_BINS_MAX])
{
	const size_t first = bin_of(hist->min), last = bin_of(hist->max);

	if (!hist->count)
		return 0;
	for (size_t i = first; i <= last; i++)
		bins[i - first] =
			(struct mt_bin){ i ? UINT64_C(64) << i : 0, UINT64_C(128) << i, 0 };
	for (uint32_t i = 0; i < hist->used; i++)
		if (hist->buckets[i])
			bins[bin_of(mt_hist_bucket_floor((hist->first + i) << hist->coarse)) -
			     first]
				.count += hist->buckets[i];
	return last - first + 1;
}
