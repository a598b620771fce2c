#include "output/report/chart.h"

#include <math.h>
#include <stdio.h>

#define WIDTH 1000
#define MARGIN_LEFT 76
#define MARGIN_RIGHT 24
#define TOP 12
#define BELOW 44

/* The least of 1, 2 and 5 times a power of ten that is at least rough. */
static double round_step(double rough)
{
	const double power = pow(10, floor(log10(rough)));
	const double digit = rough / power;

	return power * (digit <= 1 ? 1 : digit <= 2 ? 2 : digit <= 5 ? 5 : 10);
}

/* Labels count in the largest unit that the axis reaches, which is returned. */
static const char *add_ticks(struct mt_axis *axis, double step, const char *const *units)
{
	const double first = ceil(axis->low / step);
	double scale = 1;
	int decimals;

	for (; fmax(axis->high, -axis->low) >= 1000 * scale && units[1]; units++)
		scale *= 1000;
	decimals = (int)fmin(9, fmax(0, ceil(-log10(step / scale) - 1e-9)));
	while (axis->tick_count < MT_TICKS_MAX &&
	       (first + axis->tick_count) * step <= axis->high + step / 1000) {
		struct mt_tick *tick = &axis->ticks[axis->tick_count];

		tick->value = (first + axis->tick_count++) * step;
		snprintf(tick->label.text, sizeof(tick->label.text), "%.*f", decimals,
			 tick->value / scale);
	}
	return *units;
}

struct mt_axis mt_axis_amount(double most, const char *const *units)
{
	const double top = most > 0 ? most * 1.04 : 1;
	const double step = round_step(top / 5);
	struct mt_axis axis = { .high = ceil(top / step) * step };

	mt_copy_text(axis.title, sizeof(axis.title), add_ticks(&axis, step, units));
	return axis;
}

struct mt_axis mt_axis_time(double low_ns, double high_ns, const char *title)
{
	static const char *const units[] = { "ns", "us", "ms", "s", NULL };
	struct mt_axis axis = { .low = low_ns,
				.high = fmax(high_ns, low_ns + 10 + fabs(low_ns) / 1e12) };
	const char *unit = add_ticks(&axis, round_step((axis.high - axis.low) / 10), units);

	snprintf(axis.title, sizeof(axis.title), "%s (%s)", title, unit);
	return axis;
}

struct mt_axis mt_axis_latency(double low_ns, double high_ns)
{
	static const double digits[] = { 1, 2, 5, 1.5, 3, 7 };
	struct mt_axis axis = {
		.low = fmax(1, low_ns) / 1.7,
		.high = fmax(1, high_ns) * 1.7,
		.logarithmic = true,
		.title = "latency (log scale)",
	};
	const double range = axis.high / axis.low;
	const size_t per_decade = range > 1000 ? 1 : range > 12 ? 3 : MT_COUNT(digits);

	for (int decade = 0; decade < 19; decade++) {
		for (size_t i = 0; i < per_decade && axis.tick_count < MT_TICKS_MAX; i++) {
			const double value = digits[i] * pow(10, decade);

			if (value >= axis.low && value <= axis.high)
				axis.ticks[axis.tick_count++] =
					(struct mt_tick){ value, mt_show_ns(value) };
		}
	}
	return axis;
}

static double fraction(const struct mt_axis *axis, double value)
{
	value = fmin(axis->high, fmax(axis->low, value));
	if (axis->logarithmic)
		return log(value / axis->low) / log(axis->high / axis->low);
	return (value - axis->low) / (axis->high - axis->low);
}

static int left_of(const struct mt_chart *chart)
{
	return MARGIN_LEFT + chart->indent;
}

static int right_of(const struct mt_chart *chart)
{
	return (chart->width ? chart->width : WIDTH) - MARGIN_RIGHT;
}

double mt_chart_x(const struct mt_chart *chart, double value)
{
	return left_of(chart) + fraction(&chart->x, value) * (right_of(chart) - left_of(chart));
}

double mt_chart_y(const struct mt_chart *chart, double value)
{
	return TOP + (1 - fraction(&chart->y, value)) * chart->height;
}

void mt_chart_cell(const struct mt_chart *chart, double x_low, double x_high, double y_low,
		   double y_high)
{
	const double left = mt_chart_x(chart, x_low);

	mt_out_printf(chart->out, "M%.0f %.0fH%.0fV%.0fH%.0fz", left, mt_chart_y(chart, y_low),
		      fmax(left + 2, mt_chart_x(chart, x_high)), mt_chart_y(chart, y_high), left);
}

void mt_chart_begin(const struct mt_chart *chart)
{
	mt_out_printf(chart->out, "<figure id=\"%s\"><figcaption><b>%s%s</b>", chart->id,
		      chart->title, chart->caveat);
}

void mt_chart_key(const struct mt_chart *chart, const char *style, const char *label)
{
	mt_out_printf(chart->out, "<span class=\"key\"><i class=\"%s\"></i>%s</span>", style,
		      label);
}

void mt_chart_shade_key(const struct mt_chart *chart, const char *least, const char *most)
{
	mt_out_printf(chart->out, "<span class=\"key\">%s", least);
	for (int shade = 0; shade < MT_SHADES; shade++)
		mt_out_printf(chart->out, "<i class=\"heat h%d\"></i>", shade);
	mt_out_printf(chart->out, "%s</span>", most);
}

void mt_chart_frame(const struct mt_chart *chart)
{
	struct mt_out *out = chart->out;
	const int bottom = TOP + chart->height;

	mt_out_printf(out,
		      "</figcaption>\n<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s\">\n",
		      right_of(chart) + MARGIN_RIGHT, bottom + BELOW, chart->title);
	for (uint32_t i = 0; i < chart->y.tick_count; i++) {
		const double y = mt_chart_y(chart, chart->y.ticks[i].value);

		if (!chart->y.no_grid)
			mt_out_printf(out, "<path class=\"grid\" d=\"M%d %.1fH%d\"/>",
				      left_of(chart), y, right_of(chart));
		mt_out_printf(out, "<text class=\"y\" x=\"%d\" y=\"%.1f\">%s</text>\n",
			      left_of(chart) - 8, y, chart->y.ticks[i].label.text);
	}
	for (uint32_t i = 0; i < chart->x.tick_count; i++) {
		const double x = mt_chart_x(chart, chart->x.ticks[i].value);

		mt_out_printf(out, "<path class=\"axis\" d=\"M%.1f %dv5\"/>", x, bottom);
		mt_out_printf(out, "<text class=\"x\" x=\"%.1f\" y=\"%d\">%s</text>\n", x,
			      bottom + 19, chart->x.ticks[i].label.text);
	}
	mt_out_printf(out, "<path class=\"axis\" d=\"M%d %dH%d\"/>\n", left_of(chart), bottom,
		      right_of(chart));
	mt_out_printf(out, "<text class=\"unit\" x=\"%d\" y=\"%d\">%s</text>\n",
		      (left_of(chart) + right_of(chart)) / 2, bottom + BELOW - 6, chart->x.title);
	mt_out_printf(out,
		      "<text class=\"unit\" transform=\"translate(12 %d) rotate(-90)\">%s</text>\n",
		      TOP + chart->height / 2, chart->y.title);
}

void mt_chart_end(const struct mt_chart *chart)
{
	mt_out_str(chart->out, "</svg></figure>\n");
}
