/* The labels are the rank and the host. A pid or a QP number would make new series without end. */
#include <math.h>
#include <stdio.h>

#include "output/stats/print.h"
#include "output/top/print.h"

enum metric {
	SENDS,
	SENT_BYTES,
	RECEIVES,
	RECEIVED_BYTES,
	ERRORS,
	DROPS,
	DEPTH,
	PROCESSES,
	MEDIAN, /* from here on they do not add up */
	TAIL,
	IDLE,
	METRIC_COUNT,
};

static const struct {
	const char *name, *help;
} metrics[METRIC_COUNT] = {
	[SENDS] = { "sends_total", "Send-queue requests that succeeded." },
	[SENT_BYTES] = { "sent_bytes_total", "Their payload, that of reads included." },
	[RECEIVES] = { "receives_total", "Receives that succeeded." },
	[RECEIVED_BYTES] = { "received_bytes_total", "Their payload." },
	[ERRORS] = { "errors_total", "Requests that failed, other than by a flush." },
	[DROPS] = { "dropped_entries_total", "Queue entries that the recorder lost." },
	[DEPTH] = { "queue_depth", "Sends that are posted and not yet known to be done." },
	[PROCESSES] = { "processes", "Processes that have not ended." },
	[MEDIAN] = { "latency_p50_seconds", "Median latency of sends in the last interval." },
	[TAIL] = { "latency_p99_seconds", "99th percentile of that latency." },
	[IDLE] = { "idle_seconds", "Time since a running process last posted or completed." },
};

struct labels {
	char text[112];
};

/* The processes that have the same labels. */
struct series {
	struct labels labels;
	double values[METRIC_COUNT];
};

static struct labels labels_of(const struct mt_origin *origin)
{
	char host[sizeof(origin->host)], rank[16] = "";
	struct labels labels;

	mt_copy_text(host, sizeof(host), origin->host);
	for (char *at = host; *at; at++)
		if (*at < ' ' || *at > '~' || *at == '"' || *at == '\\')
			*at = '_';
	if (origin->rank != MT_NO_RANK)
		snprintf(rank, sizeof(rank), "%d", origin->rank);
	snprintf(labels.text, sizeof(labels.text), "host=\"%s\",rank=\"%s\"", host, rank);
	return labels;
}

static struct series series_of(const struct mt_top_row *row)
{
	const bool running = row->state != MT_TOP_ENDED;

	return (struct series){
		labels_of(row->origin),
		{ [SENDS] = (double)row->total.sends,
		  [SENT_BYTES] = (double)row->total.sent_bytes,
		  [RECEIVES] = (double)row->total.receives,
		  [RECEIVED_BYTES] = (double)row->total.received_bytes,
		  [ERRORS] = (double)row->total.errors,
		  [DROPS] = (double)row->total.drops,
		  [DEPTH] = (double)row->depth,
		  [PROCESSES] = running,
		  [MEDIAN] = mt_percentile_ns(&row->latency, 50) / 1e9,
		  [TAIL] = mt_percentile_ns(&row->latency, 99) / 1e9,
		  [IDLE] = running && row->idle_ns != MT_NO_TIME ? (double)row->idle_ns / 1e9 :
								   NAN },
	};
}

static int by_labels(const void *a, const void *b)
{
	return strverscmp(((const struct series *)a)->labels.text,
			  ((const struct series *)b)->labels.text);
}

static void add_series(struct series *into, const struct series *from)
{
	for (size_t i = 0; i < METRIC_COUNT; i++)
		into->values[i] = i < MEDIAN ? into->values[i] + from->values[i] :
					       fmax(into->values[i], from->values[i]);
}

/* Returns how many are left. */
static size_t join_series(struct series *series, size_t count)
{
	size_t kept = 0;

	qsort(series, count, sizeof(*series), by_labels);
	for (size_t i = 0; i < count; i++) {
		if (kept > MT_PROMETHEUS_RANKS_MAX ||
		    (kept && !by_labels(&series[kept - 1], &series[i])))
			add_series(&series[kept - 1], &series[i]);
		else
			series[kept++] = series[i];
	}
	if (kept > MT_PROMETHEUS_RANKS_MAX)
		series[kept - 1].labels = (struct labels){ "host=\"\",rank=\"other\"" };
	return kept;
}

static void put_heading(struct mt_out *out, const char *name, const char *help)
{
	mt_out_printf(out, "# HELP mlx5trace_%s %s\n# TYPE mlx5trace_%s %s\n", name, help, name,
		      strstr(name, "_total") ? "counter" : "gauge");
}

static void put_ranks(struct mt_out *out, const struct mt_top_rows *ranks)
{
	struct series *series = calloc(ranks->count + 1, sizeof(*series));
	size_t count;

	if (!series) {
		out->error = out->error ? out->error : ENOMEM;
		return;
	}
	for (size_t i = 0; i < ranks->count; i++)
		series[i] = series_of(ranks->items[i]);
	count = join_series(series, ranks->count);
	for (size_t metric = 0; metric < METRIC_COUNT; metric++) {
		put_heading(out, metrics[metric].name, metrics[metric].help);
		for (size_t i = 0; i < count; i++)
			if (!isnan(series[i].values[metric]))
				mt_out_printf(out, "mlx5trace_%s{%s} %.15g\n", metrics[metric].name,
					      series[i].labels.text, series[i].values[metric]);
	}
	free(series);
}

static bool is_repeat(const struct mt_blame_result *blame, uint32_t nth)
{
	const struct mt_blame_finding *finding = blame->findings[nth];

	for (uint32_t i = 0; i < nth; i++)
		if (blame->findings[i]->kind == finding->kind &&
		    !strcmp(labels_of(blame->findings[i]->origin).text,
			    labels_of(finding->origin).text))
			return true;
	return false;
}

static void put_findings(struct mt_out *out, const struct mt_blame_result *blame)
{
	uint32_t counts[MT_BLAME_KIND_COUNT] = { 0 };

	put_heading(out, "finding_cost_seconds", "Time lost to what blame finds, by culprit.");
	for (uint32_t i = 0; i < blame->finding_count; i++) {
		const struct mt_blame_finding *finding = blame->findings[i];

		counts[finding->kind]++;
		if (!is_repeat(blame, i))
			mt_out_printf(out, "mlx5trace_finding_cost_seconds{%s,kind=\"%s\"} %.9f\n",
				      labels_of(finding->origin).text,
				      mt_blame_kind_name(finding->kind),
				      (double)finding->cost_ns / 1e9);
	}
	put_heading(out, "findings", "How many findings of each kind there are.");
	for (enum mt_blame_kind kind = 0; kind < MT_BLAME_KIND_COUNT; kind++)
		mt_out_printf(out, "mlx5trace_findings{kind=\"%s\"} %u\n", mt_blame_kind_name(kind),
			      counts[kind]);
}

static void put_gauge(struct mt_out *out, const char *name, const char *help, double value)
{
	put_heading(out, name, help);
	mt_out_printf(out, "mlx5trace_%s %.13g\n", name, value);
}

void mt_top_print_prometheus(struct mt_out *out, const struct mt_top_frame *frame)
{
	put_gauge(out, "last_update_timestamp_seconds", "The time that these figures are of.",
		  (double)frame->host_ns / 1e9);
	put_gauge(out, "simulated", "1 if the traffic is the software device's, and not a NIC's.",
		  frame->simulated);
	put_findings(out, frame->blame);
	put_ranks(out, &frame->ranks);
}
