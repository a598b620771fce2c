#include "analyze/stats/outliers.h"

#include <math.h>
#include <stdio.h>

#include "base/quantile.h"

/* A figure from fewer samples than this is not compared. */
#define SAMPLES_MIN 10

static double busy_gbps(const struct mt_rank_row *row)
{
	return row->sent.serviced >= SAMPLES_MIN ? mt_rank_busy_gbps(row) : NAN;
}

static double mean_poll_delay_ns(const struct mt_rank_row *row)
{
	const struct mt_hist *sends = &row->sent.intervals[MT_NIC_TO_POLL];
	const struct mt_hist *receives = &row->received.intervals[MT_NIC_TO_POLL];
	const uint64_t count = sends->count + receives->count;

	return count >= SAMPLES_MIN ? (sends->sum + receives->sum) / (double)count : NAN;
}

static double tail_ns(const struct mt_rank_row *row)
{
	const enum mt_interval latency = mt_row_latency(&row->sent);

	if (latency == MT_INTERVAL_COUNT || row->sent.intervals[latency].count < SAMPLES_MIN)
		return NAN;
	return (double)mt_hist_percentile(&row->sent.intervals[latency], 99);
}

static double bytes_sent(const struct mt_rank_row *row)
{
	return (double)row->sent.bytes;
}

/* A rank stands out if its figure over the median is below low or above high. */
static const struct test {
	enum mt_outlier outlier;
	double (*figure)(const struct mt_rank_row *row);
	double low, high;
	size_t ranks_min; /* of two ranks, only the slower one can be told from the other */
} tests[] = {
	{ MT_OUTLIER_BUSY_RATE, busy_gbps, 0.9, INFINITY, 2 },
	{ MT_OUTLIER_POLL_DELAY, mean_poll_delay_ns, 0, 3, 3 },
	{ MT_OUTLIER_TAIL, tail_ns, 0, 3, 3 },
	{ MT_OUTLIER_BYTES, bytes_sent, 0.4, 2.5, 3 },
};

static void apply(const struct test *test, const struct mt_ranks *ranks, double *values)
{
	size_t known = 0;
	double median;

	for (size_t i = 0; i < ranks->rows.count; i++) {
		values[known] = test->figure(ranks->rows.items[i]);
		known += !isnan(values[known]);
	}
	median = mt_quantile(values, known, 0.5);
	for (size_t i = 0; known >= test->ranks_min && median > 0 && i < ranks->rows.count; i++) {
		struct mt_rank_row *row = ranks->rows.items[i];
		const double ratio = test->figure(row) / median;

		if (row->outlier == MT_OUTLIER_NONE && (ratio < test->low || ratio > test->high)) {
			row->outlier = test->outlier;
			row->outlier_ratio = ratio;
		}
	}
}

static int by_gravity(const void *a, const void *b)
{
	const struct mt_rank_row *left = *(struct mt_rank_row *const *)a,
				 *right = *(struct mt_rank_row *const *)b;
	const double far_left = fabs(log(left->outlier_ratio)),
		     far_right = fabs(log(right->outlier_ratio));

	if (left->outlier != right->outlier)
		return left->outlier < right->outlier ? -1 : 1;
	if (far_left != far_right)
		return far_left > far_right ? -1 : 1;
	return mt_order_origins(left->origin, right->origin);
}

bool mt_sort_outliers(struct mt_ranks *ranks)
{
	double *values = calloc(ranks->rows.count + 1, sizeof(*values));

	if (!values)
		return false;
	for (size_t i = 0; i < ranks->rows.count; i++) {
		struct mt_rank_row *row = ranks->rows.items[i];
		const uint64_t failed = row->sent.failed + row->received.failed;

		row->outlier = failed ? MT_OUTLIER_FAILED : MT_OUTLIER_NONE;
		row->outlier_ratio = failed ? (double)failed : 1;
	}
	for (size_t i = 0; i < MT_COUNT(tests); i++)
		apply(&tests[i], ranks, values);
	free(values);
	if (ranks->rows.count)
		qsort(ranks->rows.items, ranks->rows.count, sizeof(struct mt_rank_row *),
		      by_gravity);
	return true;
}

const char *mt_outlier_name(enum mt_outlier outlier)
{
	static const char *const names[] = { "failed", "busy_rate", "poll_delay",
					     "tail",   "bytes",	    NULL };

	return names[outlier];
}

struct mt_row_label mt_outlier_text(const struct mt_rank_row *row)
{
	static const char *const figures[] = { NULL, "busy rate", "wait for the poll",
					       "p99 latency", "bytes sent" };
	const double ratio = row->outlier_ratio;
	struct mt_row_label label = { "" };

	if (row->outlier == MT_OUTLIER_FAILED)
		snprintf(label.text, sizeof(label.text), "%.0f failed", ratio);
	else if (row->outlier != MT_OUTLIER_NONE && ratio < 1)
		snprintf(label.text, sizeof(label.text), "%s %.0f%% below the median",
			 figures[row->outlier], 100 * (1 - ratio));
	else if (row->outlier != MT_OUTLIER_NONE)
		snprintf(label.text, sizeof(label.text), "%s %.1f times the median",
			 figures[row->outlier], ratio);
	return label;
}
