/* What the join needs of its input, and what it does when an index lets it skip the rest. */
#include "decode/join/internal.h"
#include "trace/index/selection.h"

bool mt_join_selection(const struct mt_join *join, struct mt_block_selection *selection)
{
	const struct mt_join_options *options = &join->options;
	const struct mt_filter *filter = options->filter;

	/* An index takes timestamps and their rate as the trace has them. */
	if (!filter || !(filter->errors || filter->has_from || filter->has_to) ||
	    (filter->receives_by_completion && options->clock_khz && !filter->errors) ||
	    options->stamp_format != MT_STAMP_AUTO || options->reads_all)
		return false;
	*selection = (struct mt_block_selection){
		.only_failures = filter->errors,
		.from_ns = filter->has_from ? (uint64_t)MT_MAX(filter->from_ns, 0) : 0,
		.to_ns = filter->has_to ? (uint64_t)MT_MAX(filter->to_ns, 0) : UINT64_MAX,
		.receives_by_completion = filter->receives_by_completion,
		.infers_peers = !options->without_peers,
		.pending_bytes_max = options->max_pending_bytes ? options->max_pending_bytes :
								  MT_PENDING_BYTES_MAX,
		.request_bytes = mt_pending_bytes(join, 0),
	};
	return true;
}

void mt_skipped_apply(struct mt_join *join, struct mt_origin_state *state,
		      const struct mt_record *record)
{
	struct mt_skipped_data skipped;

	memcpy(&skipped, record->data, sizeof(skipped));
	join->sequence += skipped.requests;
	join->notes.entries += skipped.entries;
	join->notes.sampled_times += skipped.timestamps;
	if (!skipped.last_ns)
		return;
	state->last_ns = mt_time_clamp((int64_t)(skipped.last_ns - mt_join_start_ns(join)));
	join->latest_ns = state->process->latest_ns = state->last_ns;
}
