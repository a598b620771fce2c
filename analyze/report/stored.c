#include "analyze/report/stored.h"

#include "analyze/report/report_data.h"

/* Of each series of a process. Its NICs share them, but each keeps the second number. */
#define SERIES_SLOTS 256
#define SERIES_SLOTS_MIN 32
#define STRIP_SLOTS 128
/* Further origins of one pass get a quarter of the slots, and no strips. */
#define FINE_ORIGINS 256
#define WIDTH_BITS_MAX 50
#define DEPTH_MAX (INT64_C(1) << 40)

static void limit_memory(struct mt_analysis *instance, struct mt_analysis *first, size_t nth)
{
	struct mt_report_data *data = mt_report_gathered(instance);

	(void)first;
	for (size_t i = 0; i < MT_DIRECTION_COUNT; i++) {
		data->traffic[i].slots_max = nth < FINE_ORIGINS ? SERIES_SLOTS : SERIES_SLOTS / 4;
		data->strips[i].overflowed = nth >= FINE_ORIGINS;
	}
}

struct mt_by_origin mt_report_by_origin(void)
{
	return (struct mt_by_origin){ .inner = &mt_report_analysis, .started = limit_memory };
}

static void code_latencies(struct mt_codec *codec, struct mt_slot *slot)
{
	size_t first = 0, end = slot->latencies ? MT_LATENCY_ROWS : 0, count;

	while (end && !slot->latencies[end - 1])
		end--;
	while (first < end && !slot->latencies[first])
		first++;
	count = mt_code_length(codec, end - first, MT_LATENCY_ROWS);
	if (!count)
		return;
	first = mt_code_number(codec, first, MT_LATENCY_ROWS - count);
	if (codec->loading)
		slot->latencies = mt_memdup((uint32_t[MT_LATENCY_ROWS]){ 0 },
					    sizeof(uint32_t[MT_LATENCY_ROWS]));
	for (size_t row = first; mt_codec_got(codec, slot->latencies) && row < first + count; row++)
		MT_CODE(codec, slot->latencies[row], UINT32_MAX);
}

static void code_slot(struct mt_codec *codec, struct mt_slot *slot, bool has_depth)
{
	const double limit_ns = (double)MT_TIME_LIMIT_NS;

	MT_CODE_COUNTS(codec, &slot->count, &slot->bytes);
	if (has_depth) {
		slot->depth_change = mt_code_signed(codec, slot->depth_change);
		slot->depth_moment_ns = (double)mt_code_signed(
			codec, (int64_t)MT_MAX(MT_MIN(slot->depth_moment_ns, limit_ns), -limit_ns));
		mt_codec_check(codec, llabs(slot->depth_change) < DEPTH_MAX);
	}
	code_latencies(codec, slot);
}

/* It is loaded into an empty one. */
static void code_series(struct mt_codec *codec, struct mt_timeseries *series)
{
	const size_t count = mt_code_length(codec, series->slots.count, MT_SLOTS_MAX);

	MT_CODE_COUNTS(codec, &series->untimed);
	if (!count || !mt_codec_got(codec, mt_vec_reserve(&series->slots, count)))
		return;
	series->slots.count = count;
	MT_CODE_TIMES(codec, &series->start_ns, &series->end_ns);
	MT_CODE(codec, series->width_bits, WIDTH_BITS_MAX);
	MT_CODE_COUNTS(codec, &series->completions);
	MT_CODE(codec, series->latency_clocks, UINT32_MAX);
	MT_CODE_FLAGS(codec, &series->has_depth);
	for (size_t i = 0; i < count; i++)
		code_slot(codec, &series->slots.items[i], series->has_depth);
}

static void save_series(struct mt_codec *codec, struct mt_timeseries *series, size_t most_slots)
{
	while (series->slots.count > most_slots)
		mt_timeseries_widen(series, 2 * mt_timeseries_width_ns(series));
	code_series(codec, series);
}

/* into may be NULL. */
static void load_series(struct mt_codec *codec, struct mt_timeseries *into)
{
	struct mt_timeseries series = { 0 };

	code_series(codec, &series);
	/* One that spans years can only come of damaged times, and is left out as those are. */
	if (into && !codec->status && mt_time_is_usable(series.start_ns) &&
	    mt_time_is_usable(series.end_ns) && series.end_ns >= series.start_ns)
		mt_codec_got(codec, mt_timeseries_merge(into, &series));
	mt_timeseries_free(&series);
}

static void code_slow(struct mt_codec *codec, const struct mt_part *part,
		      struct mt_slow_request *slow)
{
	mt_code_request_ref(codec, part, &slow->ref);
	slow->connection = mt_code_connection(codec, part, slow->connection);
}

static void save_direction(struct mt_codec *codec, const struct mt_part *part,
			   struct mt_report_data *data, enum mt_direction direction, size_t slots)
{
	struct mt_strips *strips = &data->strips[direction];
	struct mt_slowest *slowest = &data->slowest[direction];

	save_series(codec, &data->traffic[direction], slots);
	mt_code_length(codec, slowest->count, MT_SLOWEST_MAX);
	for (size_t i = 0; i < slowest->count; i++)
		code_slow(codec, part, &slowest->items[i]);
	MT_CODE_FLAGS(codec, &strips->overflowed);
	mt_code_length(codec, strips->overflowed ? 0 : strips->count, MT_STRIPS_MAX);
	for (size_t i = 0; !strips->overflowed && i < strips->count; i++) {
		mt_code_queue(codec, part, strips->items[i].queue);
		strips->items[i].timeseries.has_depth = false;
		save_series(codec, &strips->items[i].timeseries, STRIP_SLOTS);
	}
}

static void save_origin(struct mt_codec *codec, const struct mt_part *part,
			struct mt_report_data *data, size_t slots)
{
	const size_t group = mt_code_begin(codec);

	for (size_t i = 0; i < MT_MARK_KINDS; i++)
		save_series(codec, &data->marks[i], slots);
	mt_code_end(codec, group);
	for (enum mt_direction direction = 0; direction < MT_DIRECTION_COUNT; direction++)
		save_direction(codec, part, data, direction, slots);
	if (mt_code_number(codec, data->ranks.count, 1))
		save_series(codec, &data->ranks.items[0].timeseries, slots);
}

void mt_report_save(const struct mt_by_origin *by_origin, const struct mt_part *part,
		    struct mt_codec *codec)
{
	const size_t all = mt_code_begin(codec);
	size_t nics = 0;

	for (size_t i = 0; i < part->origins.count; i++)
		nics += part->origins.items[i]->device[0] != '\0';
	for (size_t i = 0; i < part->origins.count; i++) {
		struct mt_analysis *instance = mt_instance_of(by_origin, part->origins.items[i]);
		const size_t group = mt_code_begin(codec);

		if (instance)
			save_origin(codec, part, mt_report_gathered(instance),
				    MT_MAX(SERIES_SLOTS / MT_MAX(nics, 1), SERIES_SLOTS_MIN));
		mt_code_end(codec, group);
	}
	mt_code_end(codec, all);
}

static void load_direction(struct mt_codec *codec, const struct mt_part *part,
			   struct mt_report_data *data, enum mt_direction direction)
{
	struct mt_strips *strips = &data->strips[direction];

	load_series(codec, &data->traffic[direction]);
	for (size_t left = mt_code_length(codec, 0, MT_SLOWEST_MAX); left; left--) {
		struct mt_slow_request slow = { 0 };

		code_slow(codec, part, &slow);
		if (!codec->status)
			mt_slowest_insert(&data->slowest[direction], &slow);
	}
	strips->overflowed |= mt_code_number(codec, 0, 1);
	for (size_t left = mt_code_length(codec, 0, MT_STRIPS_MAX); left; left--) {
		const struct mt_queue *queue = mt_code_queue(codec, part, NULL);
		struct mt_strip *strip = NULL;

		strips->overflowed |= strips->count == MT_STRIPS_MAX;
		if (mt_codec_check(codec, queue) && !strips->overflowed) {
			strip = &strips->items[strips->count++];
			strip->queue = queue;
		}
		load_series(codec, strip ? &strip->timeseries : NULL);
	}
}

static void load_origin(struct mt_codec *codec, const struct mt_part *part,
			struct mt_analysis *report, const struct mt_origin *origin)
{
	struct mt_report_data *data = mt_report_gathered(report);
	const size_t group = mt_code_begin(codec);
	struct mt_timeseries *series = NULL;

	for (size_t i = 0; i < MT_MARK_KINDS; i++)
		load_series(codec, &data->marks[i]);
	mt_code_end(codec, group);
	for (enum mt_direction direction = 0; direction < MT_DIRECTION_COUNT; direction++)
		load_direction(codec, part, data, direction);
	if (!mt_code_number(codec, 0, 1))
		return;
	if (data->ranks.count < MT_RANK_SERIES_MAX &&
	    mt_codec_got(codec, mt_report_add_rank(report, origin)))
		series = &data->ranks.items[data->ranks.count - 1].timeseries;
	load_series(codec, series);
}

void mt_report_load(struct mt_analysis *report, const struct mt_part *part, struct mt_codec *codec)
{
	const size_t all = mt_code_begin(codec);

	for (size_t i = 0; i < part->origins.count; i++) {
		const size_t group = mt_code_begin(codec);

		if (mt_filter_figures(report->filter, part->origins.items[i]))
			load_origin(codec, part, report, part->origins.items[i]);
		mt_code_end(codec, group);
	}
	mt_code_end(codec, all);
}
