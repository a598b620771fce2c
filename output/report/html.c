#include "output/report/html.h"

#include <math.h>
#include <stdio.h>

#include "base/escape.h"
#include "decode/request.h"

#define TEXT_BYTES_MAX 1000

static const struct mt_shown dash = { "\xe2\x80\x93" };

void mt_html_text(struct mt_out *out, const char *text)
{
	char start[TEXT_BYTES_MAX + 1];
	size_t length = strnlen(text, TEXT_BYTES_MAX);

	for (int i = 0; i < 3 && length && ((uint8_t)text[length] & 0xc0) == 0x80; i++)
		length--;
	mt_copy_text(start, length + 1, text);
	mt_out_html(out, start);
	if (text[length])
		mt_out_str(out, "&hellip;");
}

void mt_html_element(struct mt_out *out, const char *tag, const char *style, const char *text)
{
	if (!*text)
		return;
	if (style)
		mt_out_printf(out, "<%s class=\"%s\">", tag, style);
	else
		mt_out_printf(out, "<%s>", tag);
	mt_html_text(out, text);
	mt_out_printf(out, "</%s>\n", tag);
}

struct mt_budget mt_budget_of(const struct mt_out *out, uint64_t kib)
{
	return (struct mt_budget){ out->drained_bytes + out->used + kib * 1024 };
}

bool mt_budget_left(const struct mt_out *out, struct mt_budget budget)
{
	return out->drained_bytes + out->used < budget.end_bytes;
}

void mt_html_table(struct mt_out *out, const char *id, const char *headings)
{
	mt_out_printf(out, "<div class=\"table\"><table id=\"%s\"><thead><tr>", id);
	while (*headings) {
		const bool number = *headings == '>';
		const int length = (int)strcspn(headings + number, "|");

		mt_out_printf(out, "<th%s>%.*s", number ? " class=\"n\"" : "", length,
			      headings + number);
		headings += number + length;
		headings += *headings == '|';
	}
	mt_out_str(out, "<tbody>");
}

void mt_html_table_end(struct mt_out *out, uint64_t left_out, const char *command)
{
	mt_out_str(out, "</table></div>\n");
	if (left_out)
		mt_out_printf(
			out,
			"<p class=\"note\">%s more not shown; see <code>mlx5trace %s</code>.</p>\n",
			mt_show_count(left_out).text, command);
}

void mt_html_row(struct mt_out *out, bool bad)
{
	mt_out_str(out, bad ? "\n<tr class=\"bad\">" : "\n<tr>");
}

void mt_html_cell(struct mt_out *out, const char *text)
{
	mt_out_str(out, "<td>");
	mt_html_text(out, text && *text ? text : dash.text);
}

void mt_html_name(struct mt_out *out, const char *text)
{
	mt_out_str(out, "<td class=\"name\">");
	mt_html_text(out, text && *text ? text : dash.text);
}

void mt_html_number(struct mt_out *out, struct mt_shown shown)
{
	mt_out_printf(out, "<td class=\"n\">%s", shown.text);
}

void mt_html_bar(struct mt_out *out, double fraction, const char *style)
{
	mt_out_printf(out, "<div class=\"bar %s\" style=\"width:%.1f%%\"></div>", style,
		      100 * fmin(1, fmax(0, fraction)));
}

struct mt_shown mt_html_ns(double ns)
{
	return isfinite(ns) ? mt_show_ns(ns) : dash;
}

static struct mt_shown scaled(double value, const char *const *units)
{
	struct mt_shown shown;
	int decimals;

	if (!isfinite(value))
		return dash;
	for (; value >= 999.5 && units[1]; units++)
		value /= 1000;
	decimals = value >= 99.95 || value == 0 ? 0 : value >= 9.995 ? 1 : 2;
	snprintf(shown.text, sizeof(shown.text), "%.*f%s", decimals, value, *units);
	return shown;
}

struct mt_shown mt_html_gbps(double gbps)
{
	static const char *const units[] = { " b/s", " kb/s", " Mb/s", " Gb/s", NULL };

	return scaled(gbps * 1e9, units);
}

struct mt_shown mt_html_rate(double per_s)
{
	static const char *const units[] = { " /s", " k/s", " M/s", NULL };

	return scaled(per_s, units);
}

struct mt_shown mt_html_decimal(double value)
{
	static const char *const units[] = { "", NULL };

	return scaled(value, units);
}

struct mt_shown mt_html_percent(double fraction)
{
	struct mt_shown shown;

	snprintf(shown.text, sizeof(shown.text), "%.0f%%", 100 * fraction);
	return shown;
}

struct mt_shown mt_html_rank(const struct mt_origin *origin, size_t nth)
{
	struct mt_shown shown;

	if (origin->rank != MT_NO_RANK)
		snprintf(shown.text, sizeof(shown.text), "%d", origin->rank);
	else if (origin->pid)
		snprintf(shown.text, sizeof(shown.text), "pid %u", origin->pid);
	else
		snprintf(shown.text, sizeof(shown.text), "#%zu", nth + 1);
	return shown;
}

struct mt_shown mt_html_change(double percent)
{
	struct mt_shown shown = dash;

	if (isfinite(percent))
		snprintf(shown.text, sizeof(shown.text), "%+.1f%%", fmin(percent, 1e15));
	return shown;
}

struct mt_shown mt_html_time(int64_t ns)
{
	struct mt_shown shown = dash;

	if (ns != MT_NO_TIME)
		snprintf(shown.text, sizeof(shown.text), "%.6f s", (double)ns / 1e9);
	return shown;
}

struct mt_shown mt_html_hex(uint32_t number)
{
	struct mt_shown shown = dash;

	if (number != MT_NO_NUMBER)
		snprintf(shown.text, sizeof(shown.text), "0x%x", number);
	return shown;
}
