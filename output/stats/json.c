#include <math.h>

#include "analyze/stats/outliers.h"
#include "analyze/stats/perftest.h"
#include "output/prose.h"
#include "output/stats/print.h"
#include "trace/schema.h"

static void put_histogram(struct mt_json *json, const struct mt_hist *hist)
{
	struct mt_bin bins[MT_BINS_MAX];
	const size_t count = mt_hist_bins(hist, bins);

	mt_json_array(json, "histogram");
	for (size_t i = 0; i < count; i++) {
		if (!bins[i].count)
			continue;
		mt_json_object(json, NULL);
		mt_json_u64(json, "from_ns", bins[i].from_ns);
		mt_json_u64(json, "below_ns", bins[i].below_ns);
		mt_json_u64(json, "count", bins[i].count);
		mt_json_end(json);
	}
	mt_json_end(json);
}

static void put_interval(struct mt_json *json, const char *key, const struct mt_hist *hist,
			 bool histogram)
{
	if (!hist->count) {
		mt_json_null(json, key);
		return;
	}
	mt_json_object(json, key);
	mt_json_u64(json, "count", hist->count);
	mt_json_u64(json, "min_ns", hist->min);
	mt_json_u64(json, "p50_ns", mt_hist_percentile(hist, 50));
	mt_json_u64(json, "p90_ns", mt_hist_percentile(hist, 90));
	mt_json_u64(json, "p99_ns", mt_hist_percentile(hist, 99));
	mt_json_u64(json, "p999_ns", mt_hist_percentile(hist, 99.9));
	mt_json_u64(json, "max_ns", hist->max);
	mt_json_double(json, "mean_ns", hist->sum / (double)hist->count);
	if (histogram)
		put_histogram(json, hist);
	mt_json_end(json);
}

static void put_origin(struct mt_json *json, const struct mt_origin *origin)
{
	mt_json_string(json, "host", *origin->host ? origin->host : NULL);
	mt_json_string(json, "device", *origin->device ? origin->device : NULL);
	mt_json_known_u64(json, "pid", origin->pid, origin->pid);
	mt_json_known_u64(json, "rank", origin->rank >= 0, (uint64_t)origin->rank);
	mt_json_u64(json, "run", origin->run);
}

static void put_peer(struct mt_json *json, const struct mt_origin *peer)
{
	mt_json_known_u64(json, "peer_rank", peer && peer->rank >= 0,
			  peer ? (uint64_t)peer->rank : 0);
	mt_json_string(json, "peer_host", peer && *peer->host ? peer->host : NULL);
	mt_json_string(json, "peer_device", peer && *peer->device ? peer->device : NULL);
}

static void put_counts(struct mt_json *json, const struct mt_stats_row *row)
{
	const bool sized = row->unsized < row->requests;

	mt_json_u64(json, "requests", row->requests);
	mt_json_known_u64(json, "bytes", sized || !row->requests, row->bytes);
	mt_json_known_u64(json, "min_bytes", sized, row->min_bytes);
	mt_json_known_u64(json, "max_bytes", sized, row->max_bytes);
	mt_json_u64(json, "unknown_length", row->unsized);
	mt_json_u64(json, "failed", row->failed);
	mt_json_u64(json, "flushed", row->flushed);
	mt_json_u64(json, "outstanding", row->outstanding);
	mt_json_u64(json, "lost", row->lost);
	mt_json_known_u64(json, "signaled", row->flagged, row->signaled);
	mt_json_known_u64(json, "inline", row->flagged, row->inlined);
	mt_json_known_u64(json, "fenced", row->flagged, row->fenced);
	mt_json_known_u64(json, "doorbells", row->batched, row->doorbells);
}

void mt_print_row_json(struct mt_json *json, const char *key, const struct mt_stats_row *row,
		       bool histograms)
{
	mt_json_object(json, key);
	mt_json_string(json, "direction", mt_direction_name(row->direction));
	if (row->origin) {
		put_origin(json, row->origin);
		mt_json_hex(json, "qpn", row->qpn);
		mt_json_u64(json, "generation", row->generation);
		mt_json_string(json, "qp_type",
			       row->qp_type ? mt_qp_type_name(row->qp_type) : NULL);
		mt_json_bool(json, "qp_type_guessed", row->qp_type_guessed);
		mt_json_known_hex(json, "peer_qpn", row->peer_qpn != MT_NO_NUMBER, row->peer_qpn);
		put_peer(json, row->peer);
	}
	if (row->op != MT_OP_COUNT)
		mt_json_string(json, "opcode",
			       row->op == MT_OP_UNKNOWN ? NULL : mt_op_name(row->op));
	put_counts(json, row);
	mt_json_double(json, "start_ns", mt_row_start_ns(row));
	mt_json_double(json, "duration_ns", mt_row_duration_ns(row));
	mt_json_double(json, "gbps", mt_row_gbps(row));
	mt_json_double(json, "requests_per_s", mt_row_requests_per_s(row));
	mt_json_double(json, "mean_depth", mt_row_mean_depth(row));
	mt_json_known_u64(json, "max_depth", row->depth_samples, row->depth_max);
	for (enum mt_interval i = 0; i < MT_INTERVAL_COUNT; i++)
		put_interval(json, mt_interval_name(i), &row->intervals[i], histograms);
	mt_json_u64(json, "serviced", row->serviced);
	mt_json_double(json, "mean_service_ns", mt_row_mean_service_ns(row));
	mt_json_double(json, "busy_gbps", mt_row_busy_gbps(row));
	mt_json_u64(json, "covering", row->covering);
	mt_json_end(json);
}

static void put_rows(struct mt_json *json, const char *key, const struct mt_stats_rows *rows)
{
	mt_json_array(json, key);
	for (size_t i = 0; i < rows->count; i++)
		mt_print_row_json(json, NULL, rows->items[i], true);
	mt_json_end(json);
}

void mt_print_rank_json(struct mt_json *json, const char *key, const struct mt_rank_row *row)
{
	mt_json_object(json, key);
	put_origin(json, row->origin);
	mt_json_string(json, "outlier", mt_outlier_name(row->outlier));
	mt_json_known_u64(json, "busy_ns", row->busy_ns, row->busy_ns);
	mt_json_double(json, "busy_share", mt_rank_busy_share(row));
	mt_json_double(json, "busy_gbps", mt_rank_busy_gbps(row));
	mt_print_row_json(json, "sent", &row->sent, false);
	mt_print_row_json(json, "received", &row->received, false);
	mt_json_end(json);
}

static void put_ranks(struct mt_json *json, const struct mt_ranks *ranks)
{
	mt_json_double(json, "busy_gbps", mt_ranks_busy_gbps(ranks));
	mt_json_array(json, "ranks");
	for (size_t i = 0; i < ranks->rows.count; i++)
		mt_print_rank_json(json, NULL, ranks->rows.items[i]);
	mt_json_end(json);
	mt_json_bool(json, "all_ranks_listed", !ranks->cut);
	mt_json_array(json, "links");
	for (size_t i = 0; i < ranks->links.count; i++) {
		const struct mt_link *link = &ranks->links.items[i];

		mt_json_object(json, NULL);
		put_origin(json, link->from);
		put_peer(json, link->to);
		mt_json_u64(json, "requests", link->requests);
		mt_json_u64(json, "bytes", link->bytes);
		mt_json_double(json, "busy_gbps", mt_link_busy_gbps(link));
		mt_json_end(json);
	}
	mt_json_end(json);
}

static void put_errors(struct mt_json *json, const struct mt_summary *summary)
{
	mt_json_array(json, "errors");
	for (size_t i = 0; i < summary->errors.count; i++) {
		const struct mt_error_tally *error = &summary->errors.items[i];

		mt_json_object(json, NULL);
		mt_json_string(json, "status",
			       error->status == MT_STATUS_NONE ? NULL :
								 mt_status_name(error->status));
		if (error->has_vendor_syndrome)
			mt_json_hex(json, "vendor_syndrome", error->vendor_syndrome);
		else
			mt_json_null(json, "vendor_syndrome");
		mt_json_u64(json, "count", error->count);
		mt_json_object(json, "first");
		put_origin(json, error->origin);
		if (error->qpn != MT_NO_NUMBER)
			mt_json_hex(json, "qpn", error->qpn);
		else
			mt_json_null(json, "qpn");
		mt_json_double(json, "at_ns",
			       error->at_ns == MT_NO_TIME ? NAN : (double)error->at_ns);
		mt_json_end(json);
		mt_json_end(json);
	}
	mt_json_end(json);
}

static void put_losses(struct mt_json *json, const struct mt_summary *summary)
{
	mt_json_array(json, "losses");
	for (uint32_t i = 0; i < MT_LOSS_COUNT; i++) {
		const struct mt_loss_tally *loss = &summary->losses[i];

		if (!loss->records)
			continue;
		mt_json_object(json, NULL);
		mt_json_string(json, "cause", mt_loss_name(i));
		mt_json_u64(json, "count", loss->records);
		mt_json_known_u64(json, "entries", loss->entries, loss->entries);
		mt_json_string(json, "first", loss->text);
		mt_json_end(json);
	}
	mt_json_end(json);
}

static void put_events(struct mt_json *json, const struct mt_summary *summary)
{
	mt_json_object(json, "wire_events");
	for (uint32_t i = 1; i < MT_WIRE_EVENT_COUNT; i++)
		if (summary->wire_events[i].count)
			mt_json_u64(json, mt_wire_event_name(i), summary->wire_events[i].count);
	mt_json_end(json);
	mt_json_array(json, "async_events");
	for (uint32_t i = 0; i < MT_ASYNC_TYPES; i++) {
		if (!summary->async_events[i])
			continue;
		mt_json_object(json, NULL);
		mt_json_string(json, "event", mt_async_event_name(i));
		mt_json_u64(json, "count", summary->async_events[i]);
		mt_json_end(json);
	}
	mt_json_end(json);
}

static void put_environment(struct mt_json *json, const struct mt_environment *environment)
{
	mt_json_object(json, "counters");
	for (size_t i = 0; i < environment->counters.count; i++)
		mt_json_u64(json, environment->counters.items[i].name,
			    environment->counters.items[i].increase);
	mt_json_end(json);
	mt_json_object(json, "environment");
	for (size_t i = 0; i < environment->facts.count; i++)
		mt_json_string(json, environment->facts.items[i].name,
			       environment->facts.items[i].value);
	mt_json_end(json);
}

void mt_print_summary_json(struct mt_out *out, const struct mt_summary *summary)
{
	const struct mt_perftest perftest = mt_nearest_perftest(summary);
	struct mt_json json;

	mt_json_document(&json, out, "stats");
	mt_json_bool(&json, "simulated", summary->notes.simulated);
	mt_json_bool(&json, "complete", !mt_summary_incomplete(summary));
	mt_json_u64(&json, "entries", summary->notes.entries);
	mt_json_u64(&json, "lost_entries", summary->notes.lost_entries);
	mt_json_u64(&json, "error_count", summary->error_count);
	mt_json_u64(&json, "flush_count", summary->flush_count);
	mt_json_u64(&json, "unused_receives", summary->unused_receives);
	mt_json_string(&json, "perftest", *perftest.text ? perftest.text : NULL);
	mt_print_row_json(&json, "total", &summary->totals[mt_summary_direction(summary)], true);
	for (enum mt_direction i = 0; i < MT_DIRECTION_COUNT; i++) {
		if (summary->totals[i].requests)
			mt_print_row_json(&json, mt_direction_name(i), &summary->totals[i], true);
		else
			mt_json_null(&json, mt_direction_name(i));
	}
	put_rows(&json, "opcodes", &summary->opcodes);
	put_rows(&json, "sizes", &summary->sizes);
	put_rows(&json, "qps", &summary->qps);
	put_rows(&json, "groups", &summary->groups);
	mt_json_bool(&json, "all_qps_listed", !summary->qps_cut);
	mt_json_bool(&json, "all_groups_listed", !summary->groups_cut && !summary->qps_cut);
	mt_json_double(&json, "qp_percentile_error", summary->qp_percentile_error);
	if (summary->percentile_error > MT_HIST_ERROR)
		mt_json_double(&json, "percentile_error", summary->percentile_error);
	mt_json_u64(&json, "page_faults", summary->notes.page_faults);
	mt_json_known_u64(&json, "clock_error_ns", summary->clock_error_ns,
			  summary->clock_error_ns);
	put_ranks(&json, &summary->ranks);
	put_errors(&json, summary);
	put_losses(&json, summary);
	put_events(&json, summary);
	put_environment(&json, &summary->environment);
	mt_json_end(&json);
}
