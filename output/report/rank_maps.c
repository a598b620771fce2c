/* Two maps of sender by receiver: how much went between them, and how fast. */
#include "output/report/chart.h"
#include "output/report/sections.h"

#define SIDE_MAX 64
#define TICKS_WANTED 8
#define WIDTH 500
#define HEIGHT 384
/* The shades of rates span at least this much of the best, so that noise does not look like a
 * fault. */
#define RATE_SPAN_MIN 0.3

struct map {
	const struct mt_origin **ranks; /* in order */
	size_t rank_count, group_size, side;
	/* By sender and receiver; 0 where nothing went. The rate is that of the slowest pair. */
	float bytes[SIDE_MAX][SIDE_MAX], gbps[SIDE_MAX][SIDE_MAX];
	double most_bytes, least_gbps, most_gbps;
};

static int by_rank(const void *a, const void *b)
{
	return mt_order_origins(*(const struct mt_origin *const *)a,
				*(const struct mt_origin *const *)b);
}

/* The target of one-sided operations may have posted nothing, so links name the ranks too. */
static bool list_ranks(struct map *map, const struct mt_summary *summary)
{
	const struct mt_ranks *ranks = &summary->ranks;
	const size_t origin_count = summary->origins.all.count;

	map->ranks = calloc(origin_count + 1, sizeof(const struct mt_origin *));
	if (!map->ranks)
		return false;
	for (size_t i = 0; i < ranks->rows.count; i++)
		map->ranks[ranks->rows.items[i]->origin->index] = ranks->rows.items[i]->origin;
	for (size_t i = 0; i < ranks->links.count; i++) {
		const struct mt_link *link = &ranks->links.items[i];

		map->ranks[link->from->index] = link->from;
		if (link->to)
			map->ranks[link->to->index] = link->to;
	}
	qsort(map->ranks, origin_count, sizeof(const struct mt_origin *), by_rank);
	while (map->ranks[map->rank_count])
		map->rank_count++;
	map->group_size = MT_MAX(MT_DIV_UP(map->rank_count, SIDE_MAX), 1U);
	map->side = MT_DIV_UP(map->rank_count, map->group_size);
	return true;
}

static size_t group_of(const struct map *map, const struct mt_origin *origin)
{
	const struct mt_origin **found = bsearch(&origin, map->ranks, map->rank_count,
						 sizeof(const struct mt_origin *), by_rank);

	return found ? (size_t)(found - map->ranks) / map->group_size : 0;
}

/* A link's own figure includes the wait behind other QPs, and so shows the order of the posts. */
double mt_report_pair_gbps(const struct mt_report *report, const struct mt_link *link)
{
	return report->blame && report->blame->pairs.count ?
		       mt_blame_pair_gbps(report->blame, link->from, link->to) :
		       mt_link_busy_gbps(link);
}

static void add_link(struct map *map, const struct mt_link *link, double gbps)
{
	const size_t from = group_of(map, link->from), to = group_of(map, link->to);

	map->bytes[from][to] += (float)link->bytes;
	map->most_bytes = fmax(map->most_bytes, map->bytes[from][to]);
	if (!isnan(gbps) && (!map->gbps[from][to] || gbps < map->gbps[from][to]))
		map->gbps[from][to] = (float)gbps;
}

static void span_rates(struct map *map)
{
	map->least_gbps = INFINITY;
	for (size_t from = 0; from < map->side; from++) {
		for (size_t to = 0; to < map->side; to++) {
			if (map->gbps[from][to])
				map->least_gbps = fmin(map->least_gbps, map->gbps[from][to]);
			map->most_gbps = fmax(map->most_gbps, map->gbps[from][to]);
		}
	}
	map->least_gbps = fmin(map->least_gbps, map->most_gbps * (1 - RATE_SPAN_MIN));
}

/* -1 for a blank cell. */
static int shade_of(const struct map *map, bool rates, size_t from, size_t to)
{
	double part;

	if (to == map->side || !(rates ? map->gbps : map->bytes)[from][to])
		return -1;
	part = rates ? (map->most_gbps - map->gbps[from][to]) / (map->most_gbps - map->least_gbps) :
		       map->bytes[from][to] / map->most_bytes;
	return (int)fmin(MT_SHADES - 1, MT_SHADES * part);
}

static void draw_shade(const struct mt_chart *chart, const struct map *map, bool rates, int shade)
{
	mt_out_printf(chart->out, "<path class=\"heat h%d\" d=\"", shade);
	for (size_t from = 0; from < map->side; from++) {
		for (size_t to = 0, first = 0; to < map->side; to++) {
			if (shade_of(map, rates, from, to) != shade)
				first = to + 1;
			else if (shade_of(map, rates, from, to + 1) != shade)
				mt_chart_cell(chart, (double)first, (double)to + 1,
					      (double)(map->side - from - 1),
					      (double)(map->side - from));
		}
	}
	mt_out_str(chart->out, "\"/>\n");
}

/* The first sender is at the top, and the first receiver at the left. */
static struct mt_axis axis_of(const struct map *map, bool senders)
{
	const size_t step = MT_DIV_UP(map->side, TICKS_WANTED);
	struct mt_axis axis = { .high = (double)map->side };

	mt_copy_text(axis.title, sizeof(axis.title), senders ? "from rank" : "to rank");
	for (size_t group = 0; group < map->side; group += step) {
		const size_t nth = group * map->group_size;
		const double middle = (double)group + 0.5;

		axis.ticks[axis.tick_count++] =
			(struct mt_tick){ senders ? axis.high - middle : middle,
					  mt_html_rank(map->ranks[nth], nth) };
	}
	return axis;
}

static void put_map(struct mt_out *out, const struct mt_report *report, const struct map *map,
		    bool rates)
{
	const struct mt_chart chart = {
		.out = out,
		.id = rates ? "rate-map" : "byte-map",
		.title = rates ? "Rate while busy" : "Bytes between ranks",
		.caveat = rates ? mt_report_caveat(report) : "",
		.x = axis_of(map, false),
		.y = axis_of(map, true),
		.height = HEIGHT,
		.width = WIDTH,
	};

	mt_chart_begin(&chart);
	if (rates)
		mt_chart_shade_key(&chart, mt_html_gbps(map->most_gbps).text,
				   mt_html_gbps(map->least_gbps).text);
	else
		mt_chart_shade_key(&chart, "0", mt_show_bytes(map->most_bytes).text);
	mt_chart_frame(&chart);
	for (int shade = 0; shade < MT_SHADES; shade++)
		draw_shade(&chart, map, rates, shade);
	mt_chart_end(&chart);
}

static void put_maps(struct mt_out *out, const struct mt_report *report, const struct map *map)
{
	mt_out_str(out, "<div class=\"maps\">");
	put_map(out, report, map, false);
	if (map->most_gbps > 0)
		put_map(out, report, map, true);
	mt_out_str(out, "</div>\n<p class=\"note\">A read counts from the rank that posted it. ");
	if (map->most_gbps > 0)
		mt_out_printf(
			out,
			"Rates are of requests of %s or more: a slow sender shows as a row, a slow "
			"receiver as a column, and a slow path as one cell. ",
			mt_show_bytes(MT_RATED_BYTES).text);
	if (map->group_size > 1)
		mt_out_printf(
			out,
			"A cell stands for %zu by %zu ranks: the sum of their bytes, and the rate "
			"of the slowest pair.",
			map->group_size, map->group_size);
	mt_out_str(out, "</p>\n");
}

void mt_report_rank_maps(struct mt_out *out, const struct mt_report *report)
{
	const struct mt_ranks *ranks = &report->run.summary->ranks;
	struct map map = { 0 };

	if (!list_ranks(&map, report->run.summary)) {
		out->error = out->error ? out->error : ENOMEM;
		return;
	}
	for (size_t i = 0; i < ranks->links.count; i++)
		if (ranks->links.items[i].to)
			add_link(&map, &ranks->links.items[i],
				 mt_report_pair_gbps(report, &ranks->links.items[i]));
	span_rates(&map);
	if (map.most_bytes > 0)
		put_maps(out, report, &map);
	free(map.ranks);
}
