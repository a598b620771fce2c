#include "output/grid.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/escape.h"
#include "base/units.h"

/* A longer cell pushes its own row out of line, rather than every row wide. */
#define WIDTH_MAX 60

void mt_grid_cell(struct mt_grid *grid, const char *format, ...)
{
	va_list args;

	grid->failed = grid->failed || !mt_vec_reserve(&grid->cells, grid->cells.count + 1);
	if (grid->failed)
		return;
	va_start(args, format);
	grid->failed = vasprintf(&grid->cells.items[grid->cells.count], format, args) < 0;
	va_end(args);
	grid->cells.count += !grid->failed;
}

void mt_grid_ns(struct mt_grid *grid, double ns)
{
	mt_grid_cell(grid, "%s", isnan(ns) ? "" : mt_show_ns(ns).text);
}

void mt_grid_number(struct mt_grid *grid, double value)
{
	if (isnan(value))
		mt_grid_cell(grid, "%s", "");
	else if (value >= 999.5 && value < 1e18)
		mt_grid_count(grid, (uint64_t)(value + 0.5));
	else
		mt_grid_cell(grid, "%.3g", value);
}

void mt_grid_bytes(struct mt_grid *grid, double bytes)
{
	mt_grid_cell(grid, "%s", isnan(bytes) ? "" : mt_show_bytes(bytes).text);
}

void mt_grid_percent(struct mt_grid *grid, double fraction)
{
	if (isnan(fraction))
		mt_grid_cell(grid, "%s", "");
	else
		mt_grid_cell(grid, "%.0f%%", 100 * fraction);
}

void mt_grid_count(struct mt_grid *grid, uint64_t count)
{
	mt_grid_cell(grid, "%s", mt_show_count(count).text);
}

static void print_row(const struct mt_grid *grid, struct mt_out *out, const char *const *cells,
		      const size_t *widths)
{
	size_t spaces = 0;

	for (size_t i = 0; grid->headings[i]; i++) {
		const bool left = grid->headings[i][0] == '<';
		const char *text = cells[i] + (left && cells == grid->headings);
		const size_t padding = widths[i] - MT_MIN(widths[i], strlen(text));

		if (!widths[i])
			continue;
		spaces += 2 + (left ? 0 : padding);
		if (*text) {
			mt_out_printf(out, "%*s", (int)spaces, "");
			mt_out_text(out, text);
			spaces = 0;
		}
		spaces += left ? padding : 0;
	}
	mt_out_char(out, '\n');
}

static void print_rows(const struct mt_grid *grid, struct mt_out *out, size_t columns)
{
	size_t widths[MT_GRID_COLUMNS_MAX] = { 0 };
	bool headed = false;

	for (size_t i = 0; i < grid->cells.count; i++)
		widths[i % columns] =
			MT_MAX(widths[i % columns], strnlen(grid->cells.items[i], WIDTH_MAX));
	for (size_t i = 0; i < columns; i++) {
		const size_t heading = strlen(grid->headings[i]) - (grid->headings[i][0] == '<');

		headed |= heading;
		widths[i] = widths[i] ? MT_MAX(widths[i], heading) : 0;
	}
	if (headed)
		print_row(grid, out, grid->headings, widths);
	for (size_t i = 0; i + columns <= grid->cells.count; i += columns)
		print_row(grid, out, (const char *const *)grid->cells.items + i, widths);
}

void mt_grid_print(struct mt_grid *grid, struct mt_out *out, const char *title)
{
	size_t columns = 1;

	while (grid->headings[columns])
		columns++;
	if (grid->failed) {
		out->error = out->error ? out->error : ENOMEM;
	} else if (grid->cells.count) {
		if (title)
			mt_out_printf(out, "\n%s\n", title);
		print_rows(grid, out, columns);
	}
	for (size_t i = 0; i < grid->cells.count; i++)
		free(grid->cells.items[i]);
	free(grid->cells.items);
	*grid = (struct mt_grid){ .headings = grid->headings };
}
