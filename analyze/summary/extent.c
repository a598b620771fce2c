#include "analyze/summary/extent.h"

struct extents {
	struct mt_analysis analysis;
	MT_VEC(struct mt_process_extent) processes;
	MT_VEC(bool) listed; /* by origin */
};

static bool add_origin(struct extents *extents, const struct mt_origin *origin)
{
	struct mt_process_extent *process;

	if (!mt_vec_reserve(&extents->listed, (size_t)origin->index + 1) ||
	    !mt_vec_reserve(&extents->processes, (size_t)origin->process + 1))
		return false;
	extents->processes.count = MT_MAX(extents->processes.count, (size_t)origin->process + 1);
	process = &extents->processes.items[origin->process];
	if (!mt_vec_reserve(&process->origins, process->origins.count + 1))
		return false;
	process->origins.items[process->origins.count++] = origin;
	return extents->listed.items[origin->index] = true;
}

static void add_object(struct mt_coverage *extent, const struct mt_record *record)
{
	struct mt_loss_data loss;

	extent->failures += record->kind == MT_ASYNC_EVENT || record->kind == MT_FAILED_CALL;
	extent->objects += record->kind != MT_LOSS;
	if (record->kind != MT_LOSS)
		return;
	mt_record_get(record, &loss, offsetof(struct mt_loss_data, text));
	if (loss.cause == MT_LOSS_FALLBACK || loss.cause == MT_LOSS_WINDOW)
		return;
	extent->losses++;
	extent->lost_entries += loss.entries;
}

/* Of bytes that are never payload, so that it is the same for a log and its import. */
static uint64_t digest_of(const struct mt_record *record, uint64_t digest)
{
	const bool is_cqe = record->kind == MT_CQE;
	const size_t bytes = MT_MIN(record->size, is_cqe ? 16U : 8U);

	digest = mt_mix64(digest + record->position) + record->number +
		 (record->flags & MT_HAS_HOST_TIME ? record->host_ns : 0);
	return bytes ? mt_hash(record->data + (is_cqe ? record->size - bytes : 0), bytes, digest) :
		       digest;
}

static int on_entry(void *self, const struct mt_entry *entry, struct mt_error *err)
{
	struct extents *extents = self;
	const struct mt_record *record = entry->record;
	const struct mt_origin *origin = record->origin;
	struct mt_coverage *extent;

	if (mt_unlikely(origin->index >= extents->listed.capacity ||
			!extents->listed.items[origin->index]) &&
	    !add_origin(extents, origin))
		return mt_fail_memory(err);
	extent = &extents->processes.items[origin->process].extent;
	if (record->flags & MT_HAS_HOST_TIME) {
		extent->first_ns = extent->last_ns ? MT_MIN(extent->first_ns, record->host_ns) :
						     record->host_ns;
		extent->last_ns = MT_MAX(extent->last_ns, record->host_ns);
	}
	if (!mt_kind_is_entry(record->kind)) {
		add_object(extent, record);
		return 0;
	}
	extent->entries++;
	extent->sends |= record->kind == MT_SEND_WQE || record->kind == MT_VERBS_SEND;
	extent->failures +=
		record->kind == MT_ERROR_LINE ||
		(entry->role == MT_COMPLETES && entry->completion.traits & MT_CQE_ERROR &&
		 entry->completion.status != MT_STATUS_FLUSH);
	if (mt_origin_is_known_by_entries(origin))
		extent->digest = digest_of(record, extent->digest);
	return 0;
}

static void release(void *self)
{
	struct extents *extents = self;

	for (size_t i = 0; i < extents->processes.count; i++)
		free(extents->processes.items[i].origins.items);
	free(extents->processes.items);
	free(extents->listed.items);
}

const struct mt_analysis_ops mt_extent_analysis = {
	.state_bytes = sizeof(struct extents),
	.entry = on_entry,
	.release = release,
};

const struct mt_process_extent *mt_extents(const struct mt_analysis *analysis, size_t *count)
{
	const struct extents *extents = (const struct extents *)analysis;

	*count = extents->processes.count;
	return extents->processes.items;
}

uint64_t mt_process_identity(const struct mt_origin *origin, const struct mt_coverage *extent)
{
	const uint64_t instance =
		mt_origin_is_known_by_entries(origin) ? extent->digest : origin->instance;

	return mt_hash(origin->host, strlen(origin->host),
		       mt_mix64(instance) + ((uint64_t)origin->run << 32 | origin->pid));
}
