/* Pieces of HTML. Text is escaped; what is called markup must be our own. */
#ifndef MT_OUTPUT_REPORT_HTML_H
#define MT_OUTPUT_REPORT_HTML_H

#include "base/out.h"
#include "base/units.h"
#include "trace/origin.h"

/* Escapes a text of any length, and shortens it past about a thousand bytes. */
void mt_html_text(struct mt_out *out, const char *text);
/* style is a class, or NULL. An empty text gives nothing. */
void mt_html_element(struct mt_out *out, const char *tag, const char *style, const char *text);

/*
 * Lists and tables whose length the input decides stop when their budget is spent. All budgets
 * and the charts together keep the page under its limit.
 */
struct mt_budget {
	uint64_t end_bytes;
};

struct mt_budget mt_budget_of(const struct mt_out *out, uint64_t kib);
bool mt_budget_left(const struct mt_out *out, struct mt_budget budget);

/* headings are markup, with "|" between; one that starts with ">" is of a column of numbers. */
void mt_html_table(struct mt_out *out, const char *id, const char *headings);
/* Says how many rows were left out, if any, and which command has them. */
void mt_html_table_end(struct mt_out *out, uint64_t left_out, const char *command);
void mt_html_row(struct mt_out *out, bool bad);
void mt_html_cell(struct mt_out *out, const char *text);
/* A cell that does not wrap, for a short name. */
void mt_html_name(struct mt_out *out, const char *text);
void mt_html_number(struct mt_out *out, struct mt_shown shown);
/* fraction is from 0 to 1. */
void mt_html_bar(struct mt_out *out, double fraction, const char *style);

/* These give a dash for NAN. */
struct mt_shown mt_html_ns(double ns);
struct mt_shown mt_html_gbps(double gbps);
struct mt_shown mt_html_rate(double per_s);
struct mt_shown mt_html_decimal(double value);

struct mt_shown mt_html_percent(double fraction);
struct mt_shown mt_html_change(double percent);
/* A time since the start of the trace, to the microsecond; a dash for MT_NO_TIME. */
struct mt_shown mt_html_time(int64_t ns);
/* A label for an axis: the rank; without one the pid, or its place among the others. */
struct mt_shown mt_html_rank(const struct mt_origin *origin, size_t nth);
/* A dash for MT_NO_NUMBER. */
struct mt_shown mt_html_hex(uint32_t number);

#endif
