#include "capture/collector/flight.h"

#include <stdio.h>
#include <unistd.h>

#include "base/heap.h"
#include "capture/collector/carry.h"
#include "capture/collector/earlier.h"
#include "capture/collector/flight_folder.h"
#include "capture/collector/omitted.h"
#include "capture/collector/trace_file.h"

#define SEGMENTS 8 /* of full size, within the limit */
#define SEGMENTS_MAX (2 * SEGMENTS)
/* Past this many, segments with no entry go first: a hung job must keep its last entries. */
#define IDLE_SEGMENTS_MAX 1
/* A segment's size is known only after a flush, so one comes this often, in bytes a record. */
#define FLUSH_DIVISOR 16
/* For each this many bytes of the limit, one deregistered MR is kept for longer. */
#define BYTES_PER_FREED_REGION 1024

struct segment {
	struct mt_omitted omitted;
	uint64_t bytes, entries;
	uint32_t number;
};

struct mt_flight {
	const struct mt_record_options *options;
	struct mt_record_summary *summary; /* has the folder's name */
	struct mt_flight_folder folder;
	struct mt_live_file live; /* always open, which shows readers that the recording runs */
	struct segment current;
	uint64_t unflushed, last_ns;
	bool current_has_records, current_is_kept;
	uint64_t keep_until_ns;
	struct segment rotating[SEGMENTS_MAX]; /* oldest first */
	size_t rotating_count;
	uint64_t kept_bytes, kept_entries, carried_bytes;
	struct mt_segment_set on_disk;
	struct mt_carry *carry;
	MT_VEC(struct mt_omitted)
	gaps; /* what was rotated out between one kept stretch and the next */
	bool gap_is_open;
};

static int open_segment(struct mt_flight *flight, struct mt_error *err)
{
	const struct mt_flight_folder *folder = &flight->folder;
	struct mt_flight_path path = mt_flight_segment_path(folder, ++flight->current.number);

	if (!mt_vec_reserve(&flight->on_disk, flight->on_disk.count + 1))
		return mt_fail_memory(err);
	flight->on_disk.items[flight->on_disk.count++] = flight->current.number;
	flight->current_has_records = flight->current_is_kept = false;
	/* This only says where it is made. It gets its name in replace_earlier(). */
	if (folder->is_file)
		snprintf(path.text, sizeof(path.text), "%s.new", folder->path);
	return mt_live_file_begin(&flight->live, path.text, folder->holds_earlier,
				  flight->options->keep_payload, err);
}

static void flight_free(struct mt_flight *flight)
{
	mt_flight_folder_release(&flight->folder);
	mt_carry_free(flight->carry);
	for (size_t i = 0; i < flight->gaps.count; i++)
		free(flight->gaps.items[i].items);
	free(flight->gaps.items);
	free(flight->on_disk.items);
	free(flight->current.omitted.items);
	free(flight);
}

int mt_flight_open(struct mt_record_summary *summary, const struct mt_record_options *options,
		   struct mt_flight **result, struct mt_error *err)
{
	struct mt_flight *flight = calloc(1, sizeof(*flight));

	if (!flight)
		return mt_fail_memory(err);
	flight->options = options;
	flight->summary = summary;
	flight->carry =
		mt_carry_new(&flight->on_disk, options->last_bytes / BYTES_PER_FREED_REGION);

	int ret = mt_flight_folder_claim(&flight->folder, summary->path, options->replace, err);

	if (!ret)
		ret = flight->carry ? open_segment(flight, err) : mt_fail_memory(err);
	if (ret)
		flight_free(flight);
	else
		*result = flight;
	return ret;
}

bool mt_flight_holds_earlier(const struct mt_flight *flight)
{
	return flight->folder.holds_earlier;
}

static int move_beside(struct mt_flight *flight, struct mt_error *err)
{
	struct mt_flight_folder beside;
	const int ret = mt_flight_folder_claim(&beside, flight->summary->path, false, err);

	if (ret)
		return ret;
	mt_flight_folder_release(&flight->folder);
	flight->folder = beside;
	return 0;
}

/* Call it once the first segment has something on disk. */
static int replace_earlier(struct mt_flight *flight, struct mt_error *err)
{
	const bool is_kept =
		!flight->live.entries &&
		mt_earlier_is_kept(flight->folder.path, flight->options, flight->summary);
	const int ret =
		is_kept ? move_beside(flight, err) : mt_flight_folder_clear(&flight->folder, err);

	return ret ? ret :
		     mt_live_file_show(&flight->live,
				       mt_flight_segment_path(&flight->folder, 1).text, err);
}

/* Gives one of the two files that are rewritten its new content, unless ret is a failure. */
static int end_rewrite(struct mt_live_file *live, const char *path, int ret, struct mt_error *err)
{
	if (!ret)
		ret = mt_live_file_finish(live, err);
	if (!ret)
		ret = mt_live_file_show(live, path, err);
	if (!ret)
		return mt_live_file_close(live, err);
	mt_live_file_discard(live);
	return ret;
}

static int write_carried(struct mt_flight *flight, struct mt_error *err)
{
	const struct mt_flight_path path = mt_flight_path(&flight->folder, MT_FLIGHT_OBJECTS);
	bool changed = false;
	const struct mt_carried *carried = mt_carry_list(flight->carry, &changed);
	struct mt_live_file live;

	if (!changed)
		return carried ? 0 : mt_fail_memory(err);

	int ret = mt_live_file_begin(&live, path.text, true, false, err);

	for (size_t i = 0; !ret && i < carried->count; i++)
		ret = mt_live_file_add(&live, carried->items[i], err);
	ret = end_rewrite(&live, path.text, ret, err);
	flight->carried_bytes = live.bytes;
	return ret;
}

static int write_gap(struct mt_live_file *live, const struct mt_omitted *gap, struct mt_error *err)
{
	struct mt_heap rows = { 0 };
	int ret = 0;

	for (size_t i = 0; !ret && i < gap->capacity; i++)
		if (gap->items[i].origin &&
		    !mt_heap_push(&rows, gap->items[i].first_ns, i, &gap->items[i]))
			ret = mt_fail_memory(err);
	while (!ret && rows.count) {
		const struct mt_omitted_count *row = mt_heap_pop(&rows);
		struct mt_loss_record loss;

		ret = mt_live_file_add(
			live, mt_omitted_loss(&loss, row, row->first_ns, "by --last"), err);
	}
	free(rows.items);
	return ret;
}

static int write_gaps(const struct mt_flight *flight, struct mt_error *err)
{
	const struct mt_flight_path path = mt_flight_path(&flight->folder, MT_FLIGHT_ROTATED);
	struct mt_live_file live;
	int ret = mt_live_file_begin(&live, path.text, true, false, err);

	for (size_t i = 0; !ret && i < flight->gaps.count; i++)
		ret = write_gap(&live, &flight->gaps.items[i], err);
	return end_rewrite(&live, path.text, ret, err);
}

static int add_gap(struct mt_flight *flight, const struct mt_omitted *omitted, struct mt_error *err)
{
	bool counted = mt_vec_reserve(&flight->gaps, flight->gaps.count + 1);

	flight->gaps.count += counted && !flight->gap_is_open;
	flight->gap_is_open = counted;
	for (size_t i = 0; counted && i < omitted->capacity; i++) {
		const struct mt_omitted_count *row = &omitted->items[i];

		counted =
			!row->origin || mt_omitted_add(&flight->gaps.items[flight->gaps.count - 1],
						       row->origin, row->entries, row->first_ns);
	}
	return counted ? write_gaps(flight, err) : mt_fail_memory(err);
}

/* What replaces a segment is written before the segment is deleted. */
static int retire(struct mt_flight *flight, size_t nth, struct mt_error *err)
{
	const struct segment segment = flight->rotating[nth];
	struct mt_segment_set *on_disk = &flight->on_disk;
	size_t kept = 0;

	for (size_t i = 0; i < on_disk->count; i++)
		if (on_disk->items[i] != segment.number)
			on_disk->items[kept++] = on_disk->items[i];
	on_disk->count = kept;

	int ret = write_carried(flight, err);

	if (!ret && segment.entries)
		ret = add_gap(flight, &segment.omitted, err);
	if (ret)
		return ret;
	unlink(mt_flight_segment_path(&flight->folder, segment.number).text);
	free(segment.omitted.items);
	memmove(flight->rotating + nth, flight->rotating + nth + 1,
		(--flight->rotating_count - nth) * sizeof(segment));
	return 0;
}

static void keep_segment(struct mt_flight *flight, struct segment *segment)
{
	flight->kept_bytes += segment->bytes;
	flight->kept_entries += segment->entries;
	flight->gap_is_open = false;
	free(segment->omitted.items);
}

void mt_flight_keep(struct mt_flight *flight, uint64_t until_ns)
{
	for (size_t i = 0; i < flight->rotating_count; i++)
		keep_segment(flight, &flight->rotating[i]);
	flight->rotating_count = 0;
	flight->current_is_kept = flight->current_has_records;
	flight->keep_until_ns = MT_MAX(flight->keep_until_ns, until_ns);
}

/* Takes the account of a segment that has been closed. */
static void file_segment(struct mt_flight *flight, const struct mt_live_file *live)
{
	flight->current.bytes = live->bytes;
	flight->current.entries = live->entries;
	if (flight->current_is_kept)
		keep_segment(flight, &flight->current);
	else
		flight->rotating[flight->rotating_count++] = flight->current;
	flight->current = (struct segment){ .number = flight->current.number };
}

/* Makes room for the current segment, but never by giving up the newest of the others. */
static int make_room(struct mt_flight *flight, struct mt_error *err)
{
	const uint64_t limit = flight->options->last_bytes;
	int ret = 0;

	while (!ret && flight->rotating_count > 1) {
		uint64_t bytes = limit / SEGMENTS;
		size_t idle_count = 0, oldest_idle = 0;

		for (size_t i = flight->rotating_count; i--;) {
			bytes += flight->rotating[i].bytes;
			idle_count += !flight->rotating[i].entries;
			oldest_idle = flight->rotating[i].entries ? oldest_idle : i;
		}
		if (bytes <= limit && flight->rotating_count < SEGMENTS_MAX)
			break;
		ret = retire(flight, idle_count > IDLE_SEGMENTS_MAX ? oldest_idle : 0, err);
	}
	return ret;
}

static int next_segment(struct mt_flight *flight, struct mt_error *err)
{
	int ret = mt_live_file_close(&flight->live, err);

	file_segment(flight, &flight->live);
	if (!ret)
		ret = open_segment(flight, err);
	return ret ? ret : make_room(flight, err);
}

void mt_flight_use_pool(struct mt_flight *flight, struct mt_pool *pool)
{
	mt_live_file_use_pool(&flight->live, pool);
}

int mt_flight_flush(struct mt_flight *flight, struct mt_error *err)
{
	/* Objects first: no entry is on disk without its MR. */
	int ret = mt_carry_is_stale(flight->carry) ? write_carried(flight, err) : 0;

	flight->unflushed = 0;
	if (!ret)
		ret = mt_live_file_flush(&flight->live, err);

	const bool is_full = flight->live.bytes >= flight->options->last_bytes / SEGMENTS;

	if (!ret && flight->folder.holds_earlier && flight->live.entries)
		ret = replace_earlier(flight, err);
	/* A job that only makes objects for a long time is bounded by the limit all the same. */
	if (!ret && flight->folder.holds_earlier &&
	    flight->live.bytes >= flight->options->last_bytes)
		ret = replace_earlier(flight, err);
	return !ret && is_full && !flight->folder.holds_earlier ? next_segment(flight, err) : ret;
}

int mt_flight_add(struct mt_flight *flight, const struct mt_record *record, struct mt_error *err)
{
	/* The entries of one call have one time, and stay in one segment. */
	if (++flight->unflushed > flight->options->last_bytes / SEGMENTS / FLUSH_DIVISOR &&
	    record->host_ns != flight->last_ns) {
		const int ret = mt_flight_flush(flight, err);

		if (ret)
			return ret;
	}
	flight->last_ns = record->host_ns;
	if (mt_unlikely(!flight->current_has_records)) {
		flight->current_has_records = true;
		flight->current_is_kept =
			record->host_ns && record->host_ns <= flight->keep_until_ns;
	}
	if (!mt_carry_add(flight->carry, record) ||
	    (mt_kind_is_entry(record->kind) &&
	     !mt_omitted_add(&flight->current.omitted, record->origin, 1, record->host_ns)))
		return mt_fail_memory(err);
	return mt_live_file_add(&flight->live, record, err);
}

static int finish(struct mt_flight *flight, struct mt_error *err)
{
	struct mt_error later;
	int ret = mt_carry_is_stale(flight->carry) ? write_carried(flight, err) : 0;

	if (!flight->live.is_open)
		return ret;
	if (!ret)
		ret = mt_live_file_flush(&flight->live, err);
	if (!ret && flight->folder.holds_earlier && flight->live.bytes)
		ret = replace_earlier(flight, err);
	if (flight->folder.holds_earlier)
		return ret;

	const int closed = mt_live_file_close(&flight->live, ret ? &later : err);

	file_segment(flight, &flight->live);
	return ret ? ret : closed;
}

int mt_flight_close(struct mt_flight *flight, bool keep, struct mt_record_summary *summary,
		    struct mt_error *err)
{
	int ret = keep ? finish(flight, err) : 0;

	mt_live_file_discard(&flight->live);
	mt_flight_keep(flight, 0);
	summary->bytes = keep ? flight->kept_bytes + flight->carried_bytes : 0;
	summary->entries = keep ? flight->kept_entries : 0;
	if (!ret && !summary->bytes && !flight->folder.holds_earlier)
		ret = mt_flight_folder_clear(&flight->folder, err);
	flight_free(flight);
	return ret;
}
