/* Charts as inline SVG: axes with round ticks and units, a frame and a legend. */
#ifndef MT_OUTPUT_REPORT_CHART_H
#define MT_OUTPUT_REPORT_CHART_H

#include "base/out.h"
#include "base/units.h"

#define MT_TICKS_MAX 24
#define MT_SHADES 6 /* the classes h0 to h5 */

struct mt_axis {
	double low, high;
	bool logarithmic, no_grid;
	char title[96]; /* with the unit */
	struct mt_tick {
		double value;
		struct mt_shown label;
	} ticks[MT_TICKS_MAX];
	uint32_t tick_count;
};

/* From 0 to a round number above most. units grow by thousands, and end with NULL. */
struct mt_axis mt_axis_amount(double most, const char *const *units);
struct mt_axis mt_axis_time(double low_ns, double high_ns, const char *title);
/* Logarithmic, and a little wider than asked. */
struct mt_axis mt_axis_latency(double low_ns, double high_ns);

struct mt_chart {
	struct mt_out *out;
	const char *id;
	const char *title, *caveat; /* markup */
	struct mt_axis x, y;
	int height; /* of the plot */
	int width; /* of the drawing; 0 for 1000, which fills the page */
	int indent; /* more room for the labels of y */
};

/* In this order: begin, any keys, frame, the drawing, end. style is a class of the style sheet. */
void mt_chart_begin(const struct mt_chart *chart);
void mt_chart_key(const struct mt_chart *chart, const char *style, const char *label);
void mt_chart_shade_key(const struct mt_chart *chart, const char *least, const char *most);
void mt_chart_frame(const struct mt_chart *chart);
void mt_chart_end(const struct mt_chart *chart);

/* Where a value is drawn. One past an axis is drawn at its end. */
double mt_chart_x(const struct mt_chart *chart, double value);
double mt_chart_y(const struct mt_chart *chart, double value);
/* Adds a rectangle between those values to the path being written. It is never too thin to see. */
void mt_chart_cell(const struct mt_chart *chart, double x_low, double x_high, double y_low,
		   double y_high);

#endif
