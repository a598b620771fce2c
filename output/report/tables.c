/* Sizes, QPs, the slowest requests, errors, losses and the environment. */
#include <inttypes.h>
#include <stdio.h>

#include "output/report/sections.h"
#include "trace/schema.h"

#define SIZES_SHOWN 200
#define QPS_SHOWN 256
#define QPS_BUDGET_KIB 160
#define BUDGET_KIB 48
#define SIZE_HEADINGS "Direction|Opcode|>Size|>Requests| |>Bytes|>Median latency|>99%|>Most"
#define SLOWEST_HEADINGS ">Latency|>Posted at|QP|Where|Peer|Opcode|>Size|>wr_id|Status"

static void put_latencies(struct mt_out *out, const struct mt_stats_row *row)
{
	const enum mt_interval latency =
		mt_row_is_covering(row) ? MT_INTERVAL_COUNT : mt_row_latency(row);

	mt_html_number(out, mt_html_ns(mt_report_percentile(row, latency, 50)));
	mt_html_number(out, mt_html_ns(mt_report_percentile(row, latency, 99)));
	mt_html_number(out, mt_html_ns(mt_report_percentile(row, latency, 100)));
}

static const char *style_of(const struct mt_stats_row *row)
{
	return row->direction == MT_SENT     ? "sent" :
	       row->direction == MT_RECEIVED ? "received" :
					       "wire";
}

static bool has_rows(struct mt_out *out, size_t count, const char *otherwise)
{
	if (!count)
		mt_html_element(out, "p", "note", otherwise);
	return count;
}

void mt_report_sizes(struct mt_out *out, const struct mt_report *report)
{
	const struct mt_stats_rows *rows = &report->run.summary->sizes;
	const size_t shown = MT_MIN(rows->count, SIZES_SHOWN);
	const bool service = mt_summary_has_covering(report->run.summary);
	uint64_t most = 1;

	if (!has_rows(out, rows->count, "The input holds no request."))
		return;
	for (size_t i = 0; i < shown; i++)
		most = MT_MAX(most, rows->items[i]->requests);
	mt_html_table(out, "size-table", service ? SIZE_HEADINGS "|>Service time" : SIZE_HEADINGS);
	for (size_t i = 0; i < shown; i++) {
		const struct mt_stats_row *row = rows->items[i];

		mt_html_row(out, false);
		mt_html_name(out, mt_direction_name(row->direction));
		mt_html_name(out, mt_op_name(row->op));
		mt_out_printf(out, "<td class=\"n\">%s", mt_row_size_label(row).text);
		mt_html_number(out, mt_show_count(row->requests));
		mt_out_str(out, "<td class=\"bars\">");
		mt_html_bar(out, (double)row->requests / (double)most, style_of(row));
		mt_html_number(out, mt_report_bytes(row));
		put_latencies(out, row);
		if (service)
			mt_html_number(out, mt_html_ns(mt_row_own_service_ns(row)));
	}
	mt_html_table_end(out, rows->count - shown, "stats --json");
	if (service)
		mt_out_str(out,
			   "<p class=\"note\">Where a small signaled request completes larger "
			   "unsignaled ones, the time is theirs. Service time is a request's mean "
			   "share of it, by bytes.</p>\n");
}

/* When not all QPs fit, those in trouble come first, and then the busiest. */
static bool outranks(const struct mt_stats_row *a, const struct mt_stats_row *b)
{
	if (!a->failed != !b->failed)
		return a->failed;
	if (!a->outstanding != !b->outstanding)
		return a->outstanding;
	return a->bytes > b->bytes;
}

static size_t choose_qps(const struct mt_stats_rows *rows,
			 const struct mt_stats_row *chosen[QPS_SHOWN])
{
	size_t count = 0;

	for (size_t i = 0; i < rows->count; i++) {
		size_t at = count;

		while (rows->count > QPS_SHOWN && at && outranks(rows->items[i], chosen[at - 1]))
			at--;
		if (at == QPS_SHOWN)
			continue;
		count += count < QPS_SHOWN;
		for (size_t moved = count - 1; moved > at; moved--)
			chosen[moved] = chosen[moved - 1];
		chosen[at] = rows->items[i];
	}
	return count;
}

/* Without ranks the labels are long, and may wrap. */
static void put_ends(struct mt_out *out, const struct mt_origin *origin, const char *peer)
{
	void (*const put)(struct mt_out * out, const char *text) =
		origin->rank == MT_NO_RANK ? mt_html_cell : mt_html_name;

	put(out, mt_rank_label(origin).text);
	put(out, peer);
}

static void put_qp(struct mt_out *out, const struct mt_stats_row *row, double most_gbps)
{
	mt_html_row(out, row->failed);
	mt_html_name(out, mt_html_hex(row->qpn).text);
	put_ends(out, row->origin, mt_row_peer_label(row).text);
	mt_out_printf(out, "<td class=\"name\">%s%s %s",
		      row->qp_type == MT_QP_UNKNOWN ? "" : mt_qp_type_name(row->qp_type),
		      row->qp_type != MT_QP_UNKNOWN && row->qp_type_guessed ? " (guessed)" : "",
		      mt_direction_name(row->direction));
	mt_html_number(out, mt_show_count(row->requests));
	mt_html_number(out, mt_report_bytes(row));
	mt_html_number(out, mt_html_gbps(mt_row_gbps(row)));
	if (mt_row_gbps(row) > 0)
		mt_html_bar(out, mt_row_gbps(row) / most_gbps, style_of(row));
	mt_html_number(out, mt_html_decimal(mt_row_mean_depth(row)));
	put_latencies(out, row);
	mt_html_number(out, mt_show_count(row->failed));
}

void mt_report_qps(struct mt_out *out, const struct mt_report *report)
{
	const struct mt_summary *summary = report->run.summary;
	const struct mt_budget budget = mt_budget_of(out, QPS_BUDGET_KIB);
	const struct mt_stats_row *chosen[QPS_SHOWN];
	const size_t count = choose_qps(&summary->qps, chosen);
	uint64_t all = 0;
	double most_gbps = 0;
	size_t shown = 0;

	if (!has_rows(out, count, "The input holds no request."))
		return;
	for (size_t i = 0; i < count; i++)
		most_gbps = fmax(most_gbps, mt_row_gbps(chosen[i]));
	for (size_t i = 0; i < MT_DIRECTION_COUNT; i++)
		all += summary->qp_count[i];
	mt_report_strips(out, report);
	if (all > count)
		mt_out_str(
			out,
			"<p class=\"note\">QPs with a failed or unfinished request come first, and "
			"then the busiest.</p>\n");
	mt_html_table(
		out, "qp-table",
		"QP|Where|Peer|Traffic|>Requests|>Bytes|>Bandwidth|>Depth|>Median latency|>99%|>Most|"
		">Failed");
	for (; shown < count && mt_budget_left(out, budget); shown++)
		put_qp(out, chosen[shown], most_gbps);
	mt_html_table_end(out, all - shown, "stats --json");
}

static void put_wire_events(struct mt_out *out, const struct mt_diagnosis_result *diagnosis,
			    const struct mt_request_ref *request)
{
	struct mt_text events = { "" };

	for (uint32_t i = 0; i < diagnosis->delay_count; i++) {
		const struct mt_delay *delay = &diagnosis->delays[i];

		if (delay->has_request && delay->request.sequence == request->sequence)
			mt_append_wire_events(&events, delay->events);
	}
	mt_out_str(out, "<td class=\"delay\">");
	mt_html_text(out, events.text);
}

static void put_request(struct mt_out *out, const struct mt_slow_request *slow)
{
	const struct mt_request_ref *request = &slow->ref;
	struct mt_shown wr_id = mt_html_decimal(NAN);

	if (request->has_wr_id)
		snprintf(wr_id.text, sizeof(wr_id.text), "0x%" PRIx64, request->wr_id);
	mt_html_row(out, request->status != MT_STATUS_SUCCESS);
	mt_html_number(out, mt_show_ns((double)request->latency_ns));
	mt_html_number(out, mt_html_time(request->post_ns));
	mt_html_name(out, mt_html_hex(request->number).text);
	put_ends(out, request->origin, mt_connection_label(slow->connection).text);
	mt_html_name(out, mt_op_name(request->work.op));
	mt_html_number(out, request->work.traits & MT_WQE_HAS_LENGTH ?
				    mt_show_bytes((double)request->work.length) :
				    mt_html_decimal(NAN));
	mt_html_number(out, wr_id);
	mt_html_name(out, request->outcome == MT_COVERED ? "unsignaled" :
							   mt_status_name(request->status));
}

void mt_report_slowest(struct mt_out *out, const struct mt_report *report)
{
	const struct mt_slowest *slowest =
		&report->run.data->slowest[mt_summary_direction(report->run.summary)];
	const bool delays = report->diagnosis && report->diagnosis->delay_count;

	if (!has_rows(out, slowest->count,
		      "No request has both a post time and a completion time."))
		return;
	mt_html_table(out, "slowest-table",
		      delays ? SLOWEST_HEADINGS "|On the wire" : SLOWEST_HEADINGS);
	for (uint32_t i = 0; i < slowest->count; i++) {
		put_request(out, &slowest->items[i]);
		if (delays)
			put_wire_events(out, report->diagnosis, &slowest->items[i].ref);
	}
	mt_html_table_end(out, 0, NULL);
}

static void put_error(struct mt_out *out, const struct mt_error_tally *error)
{
	const bool has_status = error->status != MT_STATUS_NONE;

	mt_html_row(out, error->status != MT_STATUS_FLUSH);
	mt_html_name(out, has_status ? mt_status_name(error->status) : NULL);
	mt_html_cell(out, has_status ? mt_status_text(error->status) : NULL);
	mt_html_number(out, mt_html_hex(error->has_vendor_syndrome ? error->vendor_syndrome :
								     MT_NO_NUMBER));
	mt_html_number(out, mt_show_count(error->count));
	mt_html_number(out, mt_html_time(error->at_ns));
	mt_html_name(out, mt_html_hex(error->qpn).text);
	mt_html_cell(out, mt_origin_label(error->origin).text);
}

static void put_event(struct mt_out *out, enum mt_mark_kind kind, const char *name, uint64_t count,
		      uint64_t wait_ns)
{
	if (!count)
		return;
	mt_html_row(out, false);
	mt_html_name(out, mt_mark_kind_name(kind));
	mt_html_name(out, name);
	mt_html_number(out, mt_show_count(count));
	mt_html_number(out, mt_html_ns(wait_ns ? (double)wait_ns : NAN));
}

static void put_events(struct mt_out *out, const struct mt_summary *summary)
{
	if (mt_all_zero(summary->wire_events, sizeof(summary->wire_events)) &&
	    mt_all_zero(summary->async_events, sizeof(summary->async_events)))
		return;
	mt_html_table(out, "event-table", "Kind|Event|>Count|>Wait asked for");
	for (uint32_t i = 0; i < MT_WIRE_EVENT_COUNT; i++)
		put_event(out, MT_MARK_WIRE, mt_wire_event_name(i), summary->wire_events[i].count,
			  summary->wire_events[i].wait_ns);
	for (uint32_t i = 0; i < MT_ASYNC_TYPES; i++)
		put_event(out, MT_MARK_ASYNC, mt_async_event_name(i), summary->async_events[i], 0);
	mt_html_table_end(out, 0, NULL);
}

void mt_report_errors(struct mt_out *out, const struct mt_report *report)
{
	const struct mt_summary *summary = report->run.summary;
	const struct mt_budget budget = mt_budget_of(out, BUDGET_KIB);
	size_t shown = 0;

	if (has_rows(out, summary->errors.count, "The input holds no error.")) {
		mt_html_table(out, "error-table",
			      "Status|Meaning|>Vendor syndrome|>Count|>First at|On QP|Where");
		for (; shown < summary->errors.count && mt_budget_left(out, budget); shown++)
			put_error(out, &summary->errors.items[shown]);
		mt_html_table_end(out, summary->errors.count - shown, "stats --json");
	}
	put_events(out, summary);
}

void mt_report_losses(struct mt_out *out, const struct mt_report *report)
{
	const struct mt_summary *summary = report->run.summary;
	const uint64_t lost = summary->totals[mt_summary_direction(summary)].lost;
	uint64_t records = 0;

	for (uint32_t cause = 0; cause < MT_LOSS_COUNT; cause++)
		records += summary->losses[cause].records;
	if (lost)
		mt_out_printf(out, "<p>The completion of %s request%s is missing.</p>\n",
			      mt_show_count(lost).text, mt_plural(lost));
	if (summary->notes.compressed_cqes)
		mt_out_printf(out,
			      "<p>Compressed CQEs, which cannot be joined to requests: %s.</p>\n",
			      mt_show_count(summary->notes.compressed_cqes).text);
	if (!has_rows(out, records, "The input records no loss."))
		return;
	mt_html_table(out, "loss-table", "Cause|>Times|>Entries|The first");
	for (uint32_t cause = 0; cause < MT_LOSS_COUNT; cause++) {
		const struct mt_loss_tally *loss = &summary->losses[cause];

		if (!loss->records)
			continue;
		mt_html_row(out, false);
		mt_html_name(out, mt_loss_name(cause));
		mt_html_number(out, mt_show_count(loss->records));
		mt_html_number(out, loss->entries ? mt_show_count(loss->entries) :
						    (struct mt_shown){ "unknown" });
		mt_html_cell(out, loss->text);
	}
	mt_html_table_end(out, 0, NULL);
}

static void put_counters(struct mt_out *out, const struct mt_environment *environment)
{
	const struct mt_budget budget = mt_budget_of(out, BUDGET_KIB / 2);
	size_t shown = 0;

	if (!environment->counters.count)
		return;
	mt_html_table(out, "counter-table", "Port counter|>Increase during the run");
	for (; shown < environment->counters.count && mt_budget_left(out, budget); shown++) {
		mt_html_row(out, false);
		mt_html_name(out, environment->counters.items[shown].name);
		mt_html_number(out, mt_show_count(environment->counters.items[shown].increase));
	}
	mt_html_table_end(out, environment->counters.count - shown, "stats --json");
}

void mt_report_environment(struct mt_out *out, const struct mt_report *report)
{
	const struct mt_environment *environment = &report->run.summary->environment;
	const struct mt_budget budget = mt_budget_of(out, BUDGET_KIB);
	size_t shown = 0;

	if (has_rows(out, environment->facts.count, "The input says nothing of its environment.")) {
		mt_html_table(out, "environment-table", "Setting|Value");
		for (; shown < environment->facts.count && mt_budget_left(out, budget); shown++) {
			mt_html_row(out, false);
			mt_html_name(out, environment->facts.items[shown].name);
			mt_html_cell(out, environment->facts.items[shown].value);
		}
		mt_html_table_end(out, environment->facts.count - shown, "stats --json");
	}
	put_counters(out, environment);
}
