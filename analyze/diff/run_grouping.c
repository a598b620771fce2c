#include "analyze/diff/run_grouping.h"

static void take_record(struct mt_run_file *part, const struct mt_record *record)
{
	const struct mt_origin *origin = record->origin;

	part->entries += mt_kind_is_entry(record->kind);
	if (!part->process && origin->pid)
		part->process = mt_hash(origin->host, strlen(origin->host),
					mt_mix64(origin->instance) + origin->pid);
	if (origin->rank != MT_NO_RANK && (part->rank == MT_NO_RANK || origin->rank < part->rank))
		part->rank = origin->rank;
	part->sends |= record->kind == MT_SEND_WQE || record->kind == MT_VERBS_SEND;
	if (!(record->flags & MT_HAS_HOST_TIME))
		return;
	part->first_ns = part->last_ns ? MT_MIN(part->first_ns, record->host_ns) : record->host_ns;
	part->last_ns = MT_MAX(part->last_ns, record->host_ns);
}

int mt_run_file_scan(struct mt_run_file *part, struct mt_source *source, struct mt_error *err)
{
	const struct mt_record *record;
	int ret;

	*part = (struct mt_run_file){ .id = part->id, .rank = MT_NO_RANK };
	while ((ret = source->next(source, &record, err)) > 0)
		take_record(part, record);
	return ret;
}

static int by_start(const void *a, const void *b)
{
	const struct mt_run_file *left = a, *right = b;

	if (left->first_ns != right->first_ns)
		return left->first_ns < right->first_ns ? -1 : 1;
	return (left->id > right->id) - (left->id < right->id);
}

/* Whether a part belongs with those of a run, none of which starts after it. */
static bool belongs(const struct mt_run_file *part, const struct mt_run_file *run, size_t count)
{
	bool together = false, ranked = part->rank != MT_NO_RANK;

	for (const struct mt_run_file *other = run; other < run + count; other++) {
		if (other->first_ns == part->first_ns && other->last_ns == part->last_ns &&
		    other->entries == part->entries && other->process == part->process)
			return false; /* a copy */
		/* Segments of one process follow each other, and the hosts' clocks may disagree. */
		together |= part->first_ns <= other->last_ns ||
			    (part->process && part->process == other->process);
		ranked &= other->rank != MT_NO_RANK && other->rank != part->rank;
	}
	return together || ranked;
}

/* With no times to go by, a sender's log beside a receiver's is the one sign of a single job. */
static size_t group_untimed(struct mt_run_file *parts, size_t count)
{
	bool alike = true;

	for (size_t i = 1; i < count; i++)
		alike &= parts[i].sends == parts[0].sends && !parts[i].last_ns;
	for (size_t i = 0; i < count; i++)
		parts[i].run = alike ? i : 0;
	return alike ? count : 1;
}

size_t mt_run_files_group(struct mt_run_file *parts, size_t count)
{
	size_t start = 0, run = 0;

	if (!count)
		return 0;
	qsort(parts, count, sizeof(*parts), by_start);
	if (!parts[0].last_ns)
		return group_untimed(parts, count);
	for (size_t i = 0; i < count; i++) {
		if (i && !belongs(&parts[i], parts + start, i - start)) {
			start = i;
			run++;
		}
		parts[i].run = run;
	}
	return run + 1;
}
