#include "analyze/summary/catalog.h"

#include "decode/rank_list.h"

/* One file while it is read. */
struct reading {
	const struct mt_catalog_file *file;
	struct mt_stream *stream;
	struct mt_summary_reader *reader;
	struct mt_bytes heading;
};

static int start_reading(struct reading *reading, const struct mt_catalog_file *file,
			 struct mt_error *err)
{
	int ret;

	*reading = (struct reading){ .file = file };
	ret = file->fd < 0 ? mt_stream_open(file->name, NULL, &reading->stream, err) :
			     mt_stream_from_file(file->fd, file->name, &reading->stream, err);
	if (ret)
		return ret;
	reading->reader = mt_summary_reader_new(reading->stream);
	return reading->reader ? 0 : mt_fail_memory(err);
}

static void end_reading(struct reading *reading)
{
	mt_summary_reader_free(reading->reader);
	mt_stream_close(reading->stream);
	free(reading->heading.items);
}

/* Returns 1, or 0 at the end. The caller frees the heading's origins in any case. */
static int read_heading(struct reading *reading, struct mt_heading *heading, struct mt_error *err)
{
	const int ret = mt_summary_reader_heading(reading->reader, &reading->heading, err);
	struct mt_codec codec = mt_codec_loading(reading->heading.items, reading->heading.count, 0);

	*heading = (struct mt_heading){ 0 };
	if (ret != 1)
		return ret;
	mt_code_heading(&codec, heading);
	if (heading->version > MT_SUMMARY_VERSION)
		return mt_fail(
			err, ENOTSUP,
			"%s is a summary of version %u, newer than this release reads (%u); use a newer mlx5trace",
			reading->file->name, heading->version, MT_SUMMARY_VERSION);
	if (codec.status == -ENOMEM)
		return mt_fail_memory(err);
	return codec.status ? mt_summary_damaged(reading->file->name, "a heading is invalid", err) :
			      1;
}

/* *expected is how many parts are still due. Returns 1, or 0 at the end. */
static int list_part(struct mt_catalog *catalog, struct reading *reading, uint64_t *expected,
		     struct mt_error *err)
{
	struct mt_listed_part part = { .file = (uint32_t)catalog->files.count - 1 };
	int ret = read_heading(reading, &part.heading, err);

	if (ret >= 0 && *expected && (!ret || part.heading.following != *expected - 1))
		ret = mt_summary_damaged(reading->file->name, "a process is missing from it", err);
	if (ret == 1 && !mt_vec_reserve(&catalog->parts, catalog->parts.count + 1))
		ret = mt_fail_memory(err);
	if (ret != 1) {
		free(part.heading.origins.items);
		return ret;
	}
	*expected = part.heading.following;
	part.identity = mt_process_identity(part.heading.origins.items, &part.heading.extent);
	catalog->parts.items[catalog->parts.count++] = part;
	ret = mt_summary_reader_body(reading->reader, part.heading.body_bytes, NULL, err);
	return ret ? ret : 1;
}

int mt_catalog_add(struct mt_catalog *catalog, struct mt_catalog_file file, struct mt_error *err)
{
	struct mt_catalog_file *added = mt_vec_push(&catalog->files);
	struct reading reading;
	uint64_t expected = 0;
	int ret;

	if (!added)
		return mt_fail_memory(err);
	*added = file;
	ret = start_reading(&reading, added, err);
	while (!ret && (ret = list_part(catalog, &reading, &expected, err)) == 1)
		ret = 0;
	end_reading(&reading);
	return ret;
}

static bool is_better(const struct mt_catalog *catalog, const struct mt_listed_part *part,
		      const struct mt_listed_part *other)
{
	const struct mt_heading *own = &part->heading, *theirs = &other->heading;

	if (own->extent.entries != theirs->extent.entries)
		return own->extent.entries > theirs->extent.entries;
	/* A hang adds no entries. */
	if (own->extent.last_ns != theirs->extent.last_ns)
		return own->extent.last_ns > theirs->extent.last_ns;
	/* Traces are fetched to be read together. A lone one sees less than its host's summary. */
	if (catalog->files.items[part->file].of_traces)
		return own->batch_size > 1 || theirs->batch_size == 1;
	return own->batch_size > theirs->batch_size;
}

static bool is_within(const struct mt_coverage *part, const struct mt_coverage *whole)
{
	return part->entries <= whole->entries && part->first_ns >= whole->first_ns &&
	       part->last_ns <= whole->last_ns;
}

int mt_catalog_choose(struct mt_catalog *catalog, struct mt_error *err)
{
	struct mt_map by_identity = { 0 };
	bool ok = true;

	for (size_t i = 0; ok && i < catalog->parts.count; i++) {
		struct mt_listed_part *part = &catalog->parts.items[i];
		struct mt_listed_part *best = mt_map_get(&by_identity, part->identity, 0);

		part->chosen = !best || is_better(catalog, part, best);
		if (!part->chosen)
			continue;
		if (best)
			best->chosen = false;
		ok = mt_map_put(&by_identity, part->identity, 0, part);
	}
	for (size_t i = 0; ok && i < catalog->parts.count; i++) {
		struct mt_listed_part *part = &catalog->parts.items[i];
		const struct mt_listed_part *best = mt_map_get(&by_identity, part->identity, 0);

		part->has_other_times = best && part->heading.extent.entries &&
					!is_within(&part->heading.extent, &best->heading.extent);
	}
	mt_map_free(&by_identity, NULL);
	return ok ? 0 : mt_fail_memory(err);
}

bool mt_part_is_selected(const struct mt_listed_part *part, const struct mt_filter *filter)
{
	for (size_t i = 0; filter && i < part->heading.origins.count; i++)
		if (mt_filter_origin(filter, &part->heading.origins.items[i]))
			return true;
	return !filter;
}

int mt_catalog_is_within(const struct mt_catalog *catalog, const struct mt_analysis *extents,
			 struct mt_error *err)
{
	size_t count;
	const struct mt_process_extent *processes = mt_extents(extents, &count);
	struct mt_map by_identity = { 0 };
	bool ok = true, within = true;

	for (size_t i = 0; ok && i < count; i++)
		ok = !processes[i].origins.count ||
		     mt_map_put(&by_identity,
				mt_process_identity(processes[i].origins.items[0],
						    &processes[i].extent),
				0, (void *)&processes[i].extent);
	for (size_t i = 0; within && i < catalog->parts.count; i++) {
		const struct mt_listed_part *part = &catalog->parts.items[i];
		const struct mt_coverage *traced = mt_map_get(&by_identity, part->identity, 0);

		within = !part->chosen || (traced && is_within(&part->heading.extent, traced));
	}
	mt_map_free(&by_identity, NULL);
	return ok ? within : mt_fail_memory(err);
}

void mt_catalog_free(struct mt_catalog *catalog)
{
	for (size_t i = 0; i < catalog->parts.count; i++)
		free(catalog->parts.items[i].heading.origins.items);
	free(catalog->parts.items);
	free(catalog->files.items);
	*catalog = (struct mt_catalog){ 0 };
}

/* body is NULL for a part that is not wanted. */
static int reread_part(struct reading *reading, const struct mt_listed_part *part,
		       struct mt_bytes *body, struct mt_error *err)
{
	struct mt_heading heading;
	const int ret = read_heading(reading, &heading, err);
	const bool same =
		ret == 1 && heading.batch == part->heading.batch &&
		heading.body_bytes == part->heading.body_bytes &&
		mt_process_identity(heading.origins.items, &heading.extent) == part->identity;

	free(heading.origins.items);
	if (ret < 0)
		return ret;
	if (!same)
		return mt_fail(err, ESTALE, "%s was replaced while it was being read",
			       reading->file->name);
	return mt_summary_reader_body(reading->reader, heading.body_bytes, body, err);
}

int mt_catalog_visit(const struct mt_catalog *catalog, mt_part_visitor *visit, void *arg,
		     struct mt_error *err)
{
	const struct mt_listed_part *parts = catalog->parts.items;
	struct mt_bytes body = { 0 };
	int ret = 0;

	for (size_t first = 0, end = 0; !ret && first < catalog->parts.count; first = end) {
		size_t wanted = first; /* the end of the file's chosen parts */
		struct reading reading;

		for (; end < catalog->parts.count && parts[end].file == parts[first].file; end++)
			wanted = parts[end].chosen ? end + 1 : wanted;
		if (wanted == first)
			continue;
		ret = start_reading(&reading, &catalog->files.items[parts[first].file], err);
		for (size_t i = first; !ret && i < wanted; i++) {
			ret = reread_part(&reading, &parts[i], parts[i].chosen ? &body : NULL, err);
			if (!ret && parts[i].chosen)
				ret = visit(arg, &parts[i], &body, err);
		}
		end_reading(&reading);
	}
	free(body.items);
	return ret;
}

struct copying {
	struct mt_summary_writer *writer;
	uint64_t launch;
	uint32_t left; /* parts */
};

static int copy_part(void *arg, const struct mt_listed_part *part, const struct mt_bytes *body,
		     struct mt_error *err)
{
	struct copying *copying = arg;
	struct mt_heading heading = part->heading;
	struct mt_codec codec = { 0 };
	int ret;

	heading.launch = copying->launch;
	heading.following = --copying->left;
	mt_code_heading(&codec, &heading);
	ret = codec.status ? mt_fail_memory(err) :
			     mt_summary_writer_add(copying->writer, &codec.out, body, err);
	free(codec.out.items);
	return ret;
}

int mt_catalog_write(const struct mt_catalog *catalog, int fd, const char *name, uint64_t launch,
		     struct mt_error *err)
{
	struct copying copying = { .launch = launch };
	uint64_t entries = 0;
	int ret = mt_summary_writer_open(fd, name, &copying.writer, err);

	for (size_t i = 0; i < catalog->parts.count; i++) {
		const struct mt_listed_part *part = &catalog->parts.items[i];

		copying.left += part->chosen;
		entries += part->chosen ? part->heading.extent.entries : 0;
	}
	if (!ret)
		ret = mt_catalog_visit(catalog, copy_part, &copying, err);
	if (!ret)
		ret = mt_summary_writer_finish(copying.writer, entries, err);
	mt_summary_writer_free(copying.writer);
	return ret;
}

size_t mt_catalog_name(const struct mt_catalog *catalog, mt_part_test *test, const void *arg,
		       struct mt_text *text)
{
	const struct mt_origin **origins = calloc(catalog->parts.count + 1, sizeof(void *));
	size_t count = 0, named = 0;

	/* A launcher or a shell that was recorded with the job has nothing to fetch. */
	for (uint64_t least = 2; least-- && !named;) {
		count = 0;
		for (size_t i = 0; i < catalog->parts.count; i++) {
			const struct mt_listed_part *part = &catalog->parts.items[i];

			if (!part->chosen || (test && !test(part, arg)))
				continue;
			count++;
			if (origins && part->heading.extent.entries >= least)
				origins[named++] = part->heading.origins.items;
		}
	}
	if (named)
		mt_append_rank_list(text, origins, named);
	free(origins);
	return named ? named : count;
}
