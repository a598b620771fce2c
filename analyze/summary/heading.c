#include "analyze/summary/heading.h"

static void code_notes(struct mt_codec *codec, struct mt_join_notes *notes)
{
	const size_t group = mt_code_begin(codec);

	MT_CODE_FLAGS(codec, &notes->connections_cut, &notes->still_written, &notes->snapshot,
		      &notes->simulated, &notes->replayed, &notes->unknown_rate,
		      &notes->guessed_realtime, &notes->timed);
	MT_CODE(codec, notes->runs, UINT32_MAX);
	MT_CODE_COUNTS(codec, &notes->compressed_cqes, &notes->page_faults, &notes->sampled_times,
		       &notes->bounded_times, &notes->aborted_wqes, &notes->evicted_requests,
		       &notes->unmatched_flows, &notes->pending_limit_bytes);
	mt_code_end(codec, group);
}

static void code_extent(struct mt_codec *codec, struct mt_coverage *extent)
{
	const size_t group = mt_code_begin(codec);

	MT_CODE_COUNTS(codec, &extent->entries, &extent->objects, &extent->losses,
		       &extent->lost_entries, &extent->failures);
	MT_CODE(codec, extent->first_ns, UINT64_MAX);
	MT_CODE(codec, extent->last_ns, UINT64_MAX);
	MT_CODE(codec, extent->digest, UINT64_MAX);
	MT_CODE_FLAGS(codec, &extent->sends);
	mt_code_end(codec, group);
}

static void code_origins(struct mt_codec *codec, struct mt_heading *heading)
{
	struct mt_origin process =
		codec->loading ? (struct mt_origin){ 0 } : heading->origins.items[0];
	size_t count;

	mt_code_text(codec, process.host, sizeof(process.host));
	MT_CODE(codec, process.pid, UINT32_MAX);
	MT_CODE(codec, process.instance, UINT64_MAX);
	MT_CODE(codec, process.run, UINT32_MAX);
	count = mt_code_length(codec, heading->origins.count, MT_ORIGINS_MAX);
	if (!mt_codec_check(codec, count))
		return;
	if (codec->loading)
		heading->origins.items = calloc(count, sizeof(process));
	if (!mt_codec_got(codec, heading->origins.items))
		return;
	heading->origins.count = count;
	for (struct mt_origin *origin = heading->origins.items;
	     origin < heading->origins.items + count; origin++) {
		if (codec->loading)
			*origin = process;
		mt_code_text(codec, origin->device, sizeof(origin->device));
		origin->rank =
			(int32_t)(mt_code_number(codec, (uint32_t)origin->rank + 1, UINT32_MAX) -
				  1);
		MT_CODE(codec, origin->flags, UINT16_MAX);
		MT_CODE(codec, origin->method, UINT16_MAX);
	}
}

void mt_code_heading(struct mt_codec *codec, struct mt_heading *heading)
{
	MT_CODE(codec, heading->version, UINT32_MAX);
	if (heading->version > MT_SUMMARY_VERSION)
		return;
	MT_CODE(codec, heading->following, UINT32_MAX);
	MT_CODE(codec, heading->body_bytes, MT_PART_BYTES_MAX);
	MT_CODE(codec, heading->launch, UINT64_MAX);
	MT_CODE(codec, heading->batch, UINT64_MAX);
	MT_CODE(codec, heading->batch_size, MT_ORIGINS_MAX);
	MT_CODE(codec, heading->start_ns, UINT64_MAX);
	code_notes(codec, &heading->notes);
	code_extent(codec, &heading->extent);
	code_origins(codec, heading);
}
