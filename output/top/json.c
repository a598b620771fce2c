#include "output/blame/print.h"
#include "output/prose.h"
#include "output/stats/print.h"
#include "output/top/print.h"

static void put_counts(struct mt_json *json, const struct mt_top_counts *counts, bool with_drops)
{
	mt_json_u64(json, "sends", counts->sends);
	mt_json_u64(json, "sent_bytes", counts->sent_bytes);
	mt_json_u64(json, "receives", counts->receives);
	mt_json_u64(json, "received_bytes", counts->received_bytes);
	mt_json_u64(json, "errors", counts->errors);
	mt_json_known_u64(json, "drops", with_drops, counts->drops);
}

static void put_qp(struct mt_json *json, const struct mt_queue *queue)
{
	const struct mt_connection *connection = queue->connection;

	mt_json_hex(json, "qpn", queue->number);
	mt_json_known_hex(json, "peer_qpn", connection && connection->peer_qpn != MT_NO_NUMBER,
			  connection ? connection->peer_qpn : 0);
}

static void put_rows(struct mt_json *json, const char *key, const struct mt_top_frame *frame,
		     const struct mt_top_rows *rows)
{
	mt_json_array(json, key);
	for (size_t i = 0; i < rows->count; i++) {
		const struct mt_top_row *row = rows->items[i];

		mt_json_object(json, NULL);
		mt_json_place(json, row->origin);
		if (row->queue)
			put_qp(json, row->queue);
		mt_json_string(json, "state", mt_top_state_name(row->state));
		mt_json_known_ns(json, "idle_ns", row->idle_ns);
		mt_json_double(json, "gbps", mt_top_gbps(frame, row->interval.sent_bytes));
		mt_json_double(json, "received_gbps",
			       mt_top_gbps(frame, row->interval.received_bytes));
		mt_json_double(json, "requests_per_s", mt_top_per_s(frame, row->interval.sends));
		mt_json_u64(json, "depth", row->depth);
		mt_json_double(json, "p50_ns", mt_percentile_ns(&row->latency, 50));
		mt_json_double(json, "p99_ns", mt_percentile_ns(&row->latency, 99));
		mt_json_double(json, "max_ns", mt_percentile_ns(&row->latency, 100));
		put_counts(json, &row->interval, !row->queue);
		mt_json_object(json, "total");
		put_counts(json, &row->total, !row->queue);
		mt_json_end(json);
		mt_json_end(json);
	}
	mt_json_end(json);
}

void mt_top_print_json(struct mt_out *out, const struct mt_top_frame *frame)
{
	struct mt_json json = { .out = out, .compact = true };

	mt_json_object(&json, NULL);
	mt_json_u64(&json, "schema_version", MT_JSON_SCHEMA_VERSION);
	mt_json_string(&json, "command", "top");
	mt_json_u64(&json, "time_ns", frame->host_ns);
	mt_json_i64(&json, "interval_ns", frame->interval_ns);
	mt_json_i64(&json, "behind_ns", frame->behind_ns);
	mt_json_bool(&json, "simulated", frame->simulated);
	mt_json_bool(&json, "ended", frame->ended);
	mt_json_array(&json, "findings");
	for (uint32_t i = 0; i < frame->blame->finding_count; i++)
		mt_blame_finding_json(&json, NULL, frame->blame->findings[i]);
	mt_json_end(&json);
	put_rows(&json, "ranks", frame, &frame->ranks);
	put_rows(&json, "qps", frame, &frame->qps);
	mt_json_end(&json);
}
