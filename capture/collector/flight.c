#include "capture/collector/flight.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/heap.h"
#include "capture/collector/omitted.h"
#include "capture/collector/trace_file.h"

#define SEGMENTS 8 /* of full size, within the limit */
#define SEGMENTS_MAX (2 * SEGMENTS)
/* Readers break a tie of times by name, so these come before the entries. */
#define OBJECTS_NAME "0-objects.mlx5t"
#define ROTATED_NAME "0-rotated.mlx5t"
#define SEGMENT_FORMAT "entries-%08u.mlx5t"
/* A segment's size is known only after a flush, so one comes this often, in bytes an entry. */
#define FLUSH_DIVISOR 16

struct segment {
	struct mt_omitted omitted;
	uint64_t bytes, entries;
	uint32_t number;
};

struct flight_path {
	char text[PATH_MAX + 272];
};

struct mt_flight {
	const struct mt_record_options *options;
	char folder[PATH_MAX];
	bool made_folder, started;
	struct mt_live_file objects, live;
	struct segment current;
	uint64_t unflushed;
	bool current_is_kept;
	uint64_t keep_until_ns;
	struct segment rotating[SEGMENTS_MAX]; /* oldest first */
	size_t rotating_count;
	uint64_t kept_bytes, kept_entries;
	MT_VEC(struct mt_omitted)
	gaps; /* what was rotated out between one kept stretch and the next */
	bool gap_is_open;
};

static struct flight_path path_of(const struct mt_flight *flight, const char *name)
{
	struct flight_path path;

	snprintf(path.text, sizeof(path.text), "%s/%s", flight->folder, name);
	return path;
}

static struct flight_path segment_path(const struct mt_flight *flight, uint32_t number)
{
	char name[32];

	snprintf(name, sizeof(name), SEGMENT_FORMAT, number);
	return path_of(flight, name);
}

/*
 * Counts the files in the folder that are not a flight recorder's, and may remove those that are.
 */
static size_t sweep(const struct mt_flight *flight, bool remove)
{
	DIR *folder = opendir(flight->folder);
	const struct dirent *file;
	size_t foreign = 0;

	while (folder && (file = readdir(folder))) {
		const char *name = file->d_name;

		if (fnmatch("entries-*.mlx5t", name, 0) && fnmatch(ROTATED_NAME "*", name, 0) &&
		    strcmp(name, OBJECTS_NAME) != 0)
			foreign += strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
		else if (remove)
			unlink(path_of(flight, name).text);
	}
	if (folder)
		closedir(folder);
	return foreign;
}

bool mt_flight_is_at(const char *folder)
{
	struct flight_path path;

	snprintf(path.text, sizeof(path.text), "%s/" OBJECTS_NAME, folder);
	return access(path.text, F_OK) == 0;
}

static int claim_folder(struct mt_flight *flight, struct mt_error *err)
{
	struct stat info;

	if (!strcmp(flight->folder, "-"))
		return mt_fail(err, EINVAL, "--last writes a directory; give -o a path");
	flight->made_folder = mkdir(flight->folder, 0700) == 0;
	if (flight->made_folder)
		return 0;
	if (errno != EEXIST || stat(flight->folder, &info))
		return mt_fail_errno(err, "cannot create %s", flight->folder);
	if (!flight->options->replace)
		return mt_fail(err, EEXIST, "%s exists; give --force to replace it",
			       flight->folder);
	if (!S_ISREG(info.st_mode) && (!S_ISDIR(info.st_mode) || sweep(flight, false)))
		return mt_fail(err, EEXIST, "%s is not a trace, so it is not replaced",
			       flight->folder);
	return 0;
}

int mt_flight_open(const char *folder, const struct mt_record_options *options,
		   struct mt_flight **result, struct mt_error *err)
{
	struct mt_flight *flight = calloc(1, sizeof(*flight));

	if (!flight)
		return mt_fail_memory(err);
	flight->options = options;
	mt_copy_text(flight->folder, sizeof(flight->folder), folder);

	const int ret = claim_folder(flight, err);

	if (ret) {
		free(flight);
		return ret;
	}
	*result = flight;
	return 0;
}

static int start(struct mt_flight *flight, struct mt_error *err)
{
	struct stat info;

	flight->started = true;
	if (!stat(flight->folder, &info) && S_ISREG(info.st_mode) &&
	    (unlink(flight->folder) || mkdir(flight->folder, 0700)))
		return mt_fail_errno(err, "cannot replace %s", flight->folder);
	sweep(flight, true);
	return mt_live_file_open(&flight->objects, path_of(flight, OBJECTS_NAME).text, false, false,
				 err);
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
	struct mt_live_file live;
	int ret = mt_live_file_open(&live, path_of(flight, ROTATED_NAME).text, true, false, err);

	for (size_t i = 0; !ret && i < flight->gaps.count; i++)
		ret = write_gap(&live, &flight->gaps.items[i], err);
	if (!ret)
		return mt_live_file_close(&live, err);
	mt_live_file_discard(&live);
	return ret;
}

static int retire_oldest(struct mt_flight *flight, struct mt_error *err)
{
	const struct segment oldest = flight->rotating[0];
	bool counted = mt_vec_reserve(&flight->gaps, flight->gaps.count + 1);

	flight->gaps.count += counted && !flight->gap_is_open;
	flight->gap_is_open = counted;
	for (size_t i = 0; counted && i < oldest.omitted.capacity; i++) {
		const struct mt_omitted_count *row = &oldest.omitted.items[i];

		counted =
			!row->origin || mt_omitted_add(&flight->gaps.items[flight->gaps.count - 1],
						       row->origin, row->entries, row->first_ns);
	}

	/* Write the loss record before the segment is deleted. */
	const int ret = counted ? write_gaps(flight, err) : mt_fail_memory(err);

	if (ret)
		return ret;
	unlink(segment_path(flight, oldest.number).text);
	free(oldest.omitted.items);
	memmove(flight->rotating, flight->rotating + 1, --flight->rotating_count * sizeof(oldest));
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
	flight->current_is_kept = flight->live.is_open;
	flight->keep_until_ns = MT_MAX(flight->keep_until_ns, until_ns);
}

static int close_segment(struct mt_flight *flight, struct mt_error *err)
{
	const int ret = mt_live_file_close(&flight->live, err);

	flight->current.bytes = flight->live.bytes;
	flight->current.entries = flight->live.entries;
	if (flight->current_is_kept)
		keep_segment(flight, &flight->current);
	else
		flight->rotating[flight->rotating_count++] = flight->current;
	flight->current = (struct segment){ .number = flight->current.number };
	return ret;
}

/* Makes room for one more segment, but never by giving up the newest. */
static int make_room(struct mt_flight *flight, struct mt_error *err)
{
	const uint64_t limit = flight->options->last_bytes;
	int ret = 0;

	while (!ret && flight->rotating_count > 1) {
		uint64_t bytes = limit / SEGMENTS;

		for (size_t i = 0; i < flight->rotating_count; i++)
			bytes += flight->rotating[i].bytes;
		if (bytes <= limit && flight->rotating_count < SEGMENTS_MAX)
			break;
		ret = retire_oldest(flight, err);
	}
	return ret;
}

int mt_flight_flush(struct mt_flight *flight, struct mt_error *err)
{
	/* Objects first: no entry is on disk without its queue. */
	int ret = flight->objects.is_open ? mt_live_file_flush(&flight->objects, err) : 0;

	flight->unflushed = 0;
	if (ret || !flight->live.is_open)
		return ret;
	ret = mt_live_file_flush(&flight->live, err);
	if (!ret && flight->live.bytes >= flight->options->last_bytes / SEGMENTS)
		ret = close_segment(flight, err);
	return ret;
}

static int open_segment(struct mt_flight *flight, uint64_t ns, struct mt_error *err)
{
	const int ret = make_room(flight, err);

	if (ret)
		return ret;
	flight->current_is_kept = ns && ns <= flight->keep_until_ns;
	return mt_live_file_open(&flight->live, segment_path(flight, ++flight->current.number).text,
				 false, flight->options->keep_payload, err);
}

int mt_flight_add(struct mt_flight *flight, const struct mt_record *record, struct mt_error *err)
{
	int ret = mt_likely(flight->started) ? 0 : start(flight, err);

	if (ret || !mt_kind_is_entry(record->kind))
		return ret ? ret : mt_live_file_add(&flight->objects, record, err);
	if (!flight->live.is_open)
		ret = open_segment(flight, record->host_ns, err);
	if (!ret && !mt_omitted_add(&flight->current.omitted, record->origin, 1, record->host_ns))
		ret = mt_fail_memory(err);
	if (!ret)
		ret = mt_live_file_add(&flight->live, record, err);
	if (!ret && ++flight->unflushed > flight->options->last_bytes / SEGMENTS / FLUSH_DIVISOR)
		ret = mt_flight_flush(flight, err);
	return ret;
}

int mt_flight_close(struct mt_flight *flight, bool keep, struct mt_record_summary *summary,
		    struct mt_error *err)
{
	int ret = flight->objects.is_open ? mt_live_file_close(&flight->objects, err) : 0;

	if (flight->live.is_open) {
		const int closed = close_segment(flight, err);

		ret = closed ? closed : ret;
	}
	mt_flight_keep(flight, 0);
	summary->bytes = keep ? flight->kept_bytes + flight->objects.bytes : 0;
	summary->entries = keep ? flight->kept_entries : 0;
	if (!summary->bytes && flight->started)
		sweep(flight, true);
	if (!summary->bytes && (flight->made_folder || flight->started))
		rmdir(flight->folder);
	for (size_t i = 0; i < flight->gaps.count; i++)
		free(flight->gaps.items[i].items);
	free(flight->gaps.items);
	free(flight);
	return ret;
}
