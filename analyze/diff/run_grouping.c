#include "analyze/diff/run_grouping.h"

void mt_run_file_add(struct mt_run_file *file, const struct mt_origin *origin, uint64_t host_ns)
{
	if (!file->process && origin->pid)
		file->process = mt_hash(origin->host, strlen(origin->host),
					mt_mix64(origin->instance) + origin->pid);
	if (origin->rank != MT_NO_RANK && (file->rank == MT_NO_RANK || origin->rank < file->rank))
		file->rank = origin->rank;
	if (!host_ns)
		return;
	file->first_ns = file->last_ns ? MT_MIN(file->first_ns, host_ns) : host_ns;
	file->last_ns = MT_MAX(file->last_ns, host_ns);
}

static void take_record(struct mt_run_file *file, const struct mt_record *record)
{
	file->entries += mt_kind_is_entry(record->kind);
	file->sends |= record->kind == MT_SEND_WQE || record->kind == MT_VERBS_SEND;
	mt_run_file_add(file, record->origin,
			record->flags & MT_HAS_HOST_TIME ? record->host_ns : 0);
}

/* Of bytes that are never payload, so that it is the same for a log and its import. */
static bool hash_record(struct mt_run_file *file, const struct mt_record *record)
{
	const struct mt_origin *origin = record->origin;
	const bool is_cqe = record->kind == MT_CQE;
	const size_t bytes = is_cqe ? 16 : record->kind == MT_SEND_WQE ? 8 : 0;

	if (!mt_kind_is_entry(record->kind) && !mt_kind_has_site(record->kind))
		return true;
	if (!mt_vec_reserve(&file->contents, (size_t)origin->index + 1))
		return false;

	uint64_t *hash = &file->contents.items[origin->index];

	if (!*hash)
		*hash = mt_hash(origin->host, strlen(origin->host),
				(uint64_t)origin->pid << 32 | (uint32_t)origin->rank);
	*hash = mt_hash(record->data + (is_cqe ? record->size - bytes : 0), bytes,
			mt_mix64(*hash + record->position) +
				(record->flags & MT_HAS_HOST_TIME ? record->host_ns : 0));
	file->contents.count = MT_MAX(file->contents.count, (size_t)origin->index + 1);
	/* WQEs with no time are the same in every run of a program. */
	file->is_unique |= is_cqe || record->flags & MT_HAS_HOST_TIME;
	return true;
}

int mt_run_file_scan(struct mt_run_file *file, struct mt_source *source, struct mt_error *err)
{
	const struct mt_record *record;
	int ret;

	while ((ret = source->next(source, &record, err)) > 0) {
		take_record(file, record);
		if (!hash_record(file, record))
			return mt_fail_memory(err);
	}
	return ret;
}

static int by_origins_then_id(const void *a, const void *b)
{
	const struct mt_run_file *left = a, *right = b;

	if (left->contents.count != right->contents.count)
		return left->contents.count < right->contents.count ? -1 : 1;
	return (left->id > right->id) - (left->id < right->id);
}

bool mt_run_files_find_copies(struct mt_run_file *files, size_t count)
{
	struct mt_map seen = { 0 };
	bool ok = true;

	/* So a merged trace comes after its parts. */
	qsort(files, count, sizeof(*files), by_origins_then_id);
	for (struct mt_run_file *file = files; ok && file < files + count; file++) {
		file->is_copy = file->is_unique;
		for (size_t i = 0; ok && i < file->contents.count; i++) {
			const uint64_t hash = file->contents.items[i];

			file->is_copy &= !hash || mt_map_get(&seen, hash, 0);
			ok = mt_map_put(&seen, hash, 0, file);
		}
	}
	mt_map_free(&seen, NULL);
	return ok;
}

static int by_start(const void *a, const void *b)
{
	const struct mt_run_file *left = a, *right = b;

	if (left->first_ns != right->first_ns)
		return left->first_ns < right->first_ns ? -1 : 1;
	return (left->id > right->id) - (left->id < right->id);
}

/* Whether a file belongs with those of a run, none of which starts after it. */
static bool belongs(const struct mt_run_file *file, const struct mt_run_file *run, size_t count)
{
	bool ranked = file->rank != MT_NO_RANK;

	for (const struct mt_run_file *other = run; other < run + count; other++) {
		/* Segments of one process follow each other, and the hosts' clocks may disagree. */
		if (file->first_ns <= other->last_ns ||
		    (file->process && file->process == other->process))
			return true;
		ranked &= other->rank != MT_NO_RANK && other->rank != file->rank;
	}
	return ranked;
}

/* With no times to go by, a sender's log beside a receiver's is the one sign of a single job. */
static size_t group_untimed(struct mt_run_file *files, size_t count)
{
	bool alike = true;

	for (size_t i = 1; i < count; i++)
		alike &= files[i].sends == files[0].sends && !files[i].last_ns;
	for (size_t i = 0; i < count; i++)
		files[i].run = alike ? i : 0;
	return alike ? count : 1;
}

size_t mt_run_files_group(struct mt_run_file *files, size_t count)
{
	size_t start = 0, run = 0;

	if (!count)
		return 0;
	qsort(files, count, sizeof(*files), by_start);
	if (!files[0].last_ns)
		return group_untimed(files, count);
	for (size_t i = 0; i < count; i++) {
		if (i && !belongs(&files[i], files + start, i - start)) {
			start = i;
			run++;
		}
		files[i].run = run;
	}
	return run + 1;
}
