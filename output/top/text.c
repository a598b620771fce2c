#include <math.h>
#include <time.h>

#include "base/escape.h"
#include "base/units.h"
#include "output/grid.h"
#include "output/stats/print.h"
#include "output/top/print.h"

#define BEHIND_NS (2 * MT_NS_PER_S)
#define FINDINGS_ON_SCREEN 3
/* The first line, two blank ones, the headings, the count of rows left out, and the cursor's. */
#define OTHER_LINES 6

#define CLEAR_SCREEN "\033[H\033[J"
#define WRAP_OFF "\033[?7l"
#define WRAP_ON "\033[?7h"

static void print_first_line(struct mt_out *out, const struct mt_top_frame *frame)
{
	const time_t now_s = (time_t)(frame->host_ns / MT_NS_PER_S);
	uint64_t bytes = 0, errors = 0;
	char clock[16] = "";
	struct tm parts;

	if (localtime_r(&now_s, &parts))
		strftime(clock, sizeof(clock), "%H:%M:%S", &parts);
	if (!frame->ranks.count) {
		mt_out_printf(out, "%s  No process has a QP%s.\n", clock,
			      frame->ended ? "" : " yet");
		return;
	}
	for (size_t i = 0; i < frame->ranks.count; i++) {
		bytes += frame->ranks.items[i]->interval.sent_bytes;
		errors += frame->ranks.items[i]->total.errors;
	}
	mt_out_printf(out, "%s  ", clock);
	if (frame->ranks.count == 1)
		mt_out_text(out, mt_rank_label(frame->ranks.items[0]->origin).text);
	else
		mt_out_printf(out, "%s ranks", mt_show_count(frame->ranks.count).text);
	mt_out_printf(out, ", %.4g Gb/s sent in the last %s", mt_top_gbps(frame, bytes),
		      mt_show_ns((double)frame->interval_ns).text);
	if (errors)
		mt_out_printf(out, ", %s error%s so far", mt_show_count(errors).text,
			      mt_plural(errors));
	if (frame->qps.count && frame->ranks.items[0]->total.drops)
		mt_out_printf(out, ", %s entries dropped so far",
			      mt_show_count(frame->ranks.items[0]->total.drops).text);
	if (frame->behind_ns > BEHIND_NS && !frame->ended)
		mt_out_printf(out, ", %s behind", mt_show_ns((double)frame->behind_ns).text);
	mt_out_printf(out, "%s%s\n", frame->ended ? "; the recording has ended" : "",
		      frame->simulated ? " (simulated)" : "");
}

/* This and the next return how many lines of the screen they take. */
static uint32_t print_labelled(struct mt_out *out, const char *label, const struct mt_text *text,
			       struct mt_screen screen)
{
	mt_out_printf(out, "%s: ", label);
	mt_out_text(out, text->text);
	mt_out_char(out, '\n');
	return (uint32_t)MT_DIV_UP(strlen(label) + 2 + strlen(text->text),
				   MT_MAX(screen.columns, 1U));
}

static uint32_t print_findings(struct mt_out *out, const struct mt_blame_result *blame,
			       struct mt_screen screen)
{
	const uint32_t count = screen.lines ? MT_MIN(blame->finding_count, FINDINGS_ON_SCREEN) :
					      blame->finding_count;
	uint32_t lines = 0;

	if (blame->standstill.text[0])
		lines += print_labelled(out, "stopped", &blame->standstill, screen);
	for (uint32_t i = 0; i < count; i++)
		lines += print_labelled(out, mt_blame_kind_name(blame->findings[i]->kind),
					&blame->findings[i]->text, screen);
	return lines;
}

static void add_name(struct mt_grid *grid, const struct mt_top_row *row)
{
	const struct mt_origin *origin = row->origin;

	mt_grid_cell(grid, "%s", row->blamed ? "*" : "");
	if (row->queue)
		mt_grid_cell(grid, "0x%x", row->queue->number);
	else if (origin->rank != MT_NO_RANK)
		mt_grid_cell(grid, "%d", origin->rank);
	else
		mt_grid_cell(grid, "pid %u", origin->pid);
	mt_grid_cell(grid, "%s",
		     row->queue ? mt_connection_label(row->queue->connection).text : origin->host);
}

static void add_row(struct mt_grid *grid, const struct mt_top_frame *frame,
		    const struct mt_top_row *row)
{
	add_name(grid, row);
	mt_grid_cell(grid, "%s", mt_top_state_name(row->state));
	mt_grid_ns(grid, row->idle_ns == MT_NO_TIME ? NAN : (double)row->idle_ns);
	mt_grid_number(grid, mt_top_gbps(frame, row->interval.sent_bytes));
	mt_grid_number(grid, mt_top_per_s(frame, row->interval.sends));
	mt_grid_number(
		grid, row->total.receives ? mt_top_gbps(frame, row->interval.received_bytes) : NAN);
	mt_grid_count(grid, row->depth);
	mt_grid_ns(grid, mt_percentile_ns(&row->latency, 50));
	mt_grid_ns(grid, mt_percentile_ns(&row->latency, 99));
	mt_grid_count(grid, row->interval.errors);
	mt_grid_number(grid, row->queue ? NAN : (double)row->interval.drops);
}

static uint32_t trouble_of(const struct mt_top_row *row)
{
	return (uint32_t)row->blamed << 3 | (uint32_t)(row->total.errors > 0) << 2 |
	       (uint32_t)(row->interval.drops > 0) << 1 |
	       (uint32_t)(row->state != MT_TOP_ACTIVE && (!row->queue || row->depth));
}

/* Among equals, the ranks that have stood still longest, and the QPs that move most. */
static int by_trouble(const void *a, const void *b)
{
	const struct mt_top_row *left = *(const struct mt_top_row *const *)a,
				*right = *(const struct mt_top_row *const *)b;
	const uint64_t left_bytes = left->interval.sent_bytes + left->interval.received_bytes;
	const uint64_t right_bytes = right->interval.sent_bytes + right->interval.received_bytes;

	if (trouble_of(left) != trouble_of(right))
		return trouble_of(left) > trouble_of(right) ? -1 : 1;
	if (trouble_of(left) & 1 && left->idle_ns != right->idle_ns)
		return left->idle_ns > right->idle_ns ? -1 : 1;
	if (!left->queue)
		return mt_order_origins(left->origin, right->origin);
	if (left_bytes != right_bytes)
		return left_bytes > right_bytes ? -1 : 1;
	return left->queue->index < right->queue->index ? -1 : 1;
}

static void print_rows(struct mt_out *out, const struct mt_top_frame *frame, size_t room)
{
	const bool qps = frame->qps.count;
	const char *const headings[] = { "<",
					 qps ? "QP" : "rank",
					 qps ? "<peer" : "<host",
					 "<state",
					 "moved ago",
					 "sent Gb/s",
					 "sends/s",
					 "recv Gb/s",
					 "depth",
					 "p50",
					 "p99",
					 "errors",
					 "drops",
					 NULL };
	const struct mt_top_rows *rows = qps ? &frame->qps : &frame->ranks;
	struct mt_grid grid = { .headings = headings };
	const struct mt_top_row **sorted = NULL;

	if (rows->count > room)
		sorted = mt_memdup(rows->items, rows->count * sizeof(struct mt_top_row *));
	if (sorted)
		qsort(sorted, rows->count, sizeof(struct mt_top_row *), by_trouble);
	for (size_t i = 0; i < MT_MIN(rows->count, room); i++)
		add_row(&grid, frame, sorted ? sorted[i] : rows->items[i]);
	mt_grid_print(&grid, out, NULL);
	if (rows->count > room)
		mt_out_printf(out, "  and %s more; those in trouble come first\n",
			      mt_show_count(rows->count - room).text);
	free(sorted);
}

void mt_top_print(struct mt_out *out, const struct mt_top_frame *frame, struct mt_screen screen)
{
	uint32_t taken;

	if (!screen.lines) {
		print_first_line(out, frame);
		print_findings(out, frame->blame, screen);
		print_rows(out, frame, SIZE_MAX);
		mt_out_char(out, '\n');
		return;
	}
	mt_out_str(out, CLEAR_SCREEN WRAP_OFF);
	print_first_line(out, frame);
	mt_out_str(out, WRAP_ON);
	taken = OTHER_LINES + print_findings(out, frame->blame, screen);
	mt_out_str(out, "\n" WRAP_OFF);
	print_rows(out, frame, screen.lines > taken ? screen.lines - taken + 1 : 1);
	mt_out_str(out, WRAP_ON);
}
