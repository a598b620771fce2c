/* What summaries leave open about ranks that get writes from other batches, and whose traces tell.
 */
#include <math.h>

#include "analyze/blame/excess.h"
#include "decode/rank_list.h"

/* Among thousands of ranks, some are this many standard errors off by chance. */
#define ERRORS_MIN 5

bool mt_excess_is_unsampled(const struct mt_excess *excess)
{
	const struct mt_rank_figures *own = excess->rank->figures;
	const double error_ns =
		sqrt(own->sampling_variance + excess->reference->figures->sampling_variance);

	return own->is_recounted &&
	       excess->lengths.sum_ns <= 2 * own->unsampled_ns + ERRORS_MIN * error_ns;
}

/* Names the marked ranks and those that write into their memory. False when out of memory. */
static bool append_with_writers(const struct mt_job *job, const bool *marked, struct mt_text *text)
{
	const struct mt_origin **origins =
		calloc(job->rank_count + job->edge_count, sizeof(void *));
	bool *listed = mt_memdup(marked, job->rank_count * sizeof(*marked));
	size_t count = 0;

	for (size_t i = 0; listed && i < job->edge_count; i++)
		listed[job->edges[i].from] |=
			marked[job->edges[i].to] && job->edges[i].traffic.silent_writes;
	for (uint32_t i = 0; origins && listed && i < job->rank_count; i++)
		if (listed[i])
			origins[count++] = job->ranks[i].figures->origin;
	if (count) {
		mt_text_append(text, "fetch the traces of ");
		mt_append_rank_list(text, origins, count);
		mt_text_append(text, ".");
	}
	free(origins);
	free(listed);
	return count;
}

void mt_append_traces_to_fetch(const struct mt_job *job, const struct mt_member_rank *rank,
			       struct mt_text *text)
{
	bool *marked = calloc(job->rank_count, sizeof(*marked));

	if (marked)
		marked[rank - job->ranks] = true;
	if (!marked || !append_with_writers(job, marked, text))
		mt_text_append(text, "fetch its trace, and its peers'.");
	free(marked);
}

bool mt_note_samples(struct mt_job *job)
{
	bool *marked = calloc((size_t)job->rank_count + 1, sizeof(*marked));
	bool any = false, ok = marked;

	for (uint32_t i = 0; ok && i < job->rank_count; i++) {
		const struct mt_member_rank *rank = &job->ranks[i];

		job->estimate_error_ns =
			fmax(job->estimate_error_ns,
			     rank->figures->brief_ns + rank->figures->unsampled_ns +
				     2 * sqrt(rank->figures->sampling_variance));
		marked[i] = rank->figures->unsampled_ns + sqrt(rank->figures->sampling_variance) >
			    mt_accounted_ns(rank) * MT_EXCESS_SHARE_MIN;
		any |= marked[i];
	}
	if (any) {
		struct mt_text *note = mt_text_list_next(&job->result->notes);

		job->doubtful = true;
		mt_text_append(
			note,
			"The summaries cannot tell some ranks' own time from their waits, so one may be late or stall unseen: ");
		ok = append_with_writers(job, marked, note);
	}
	free(marked);
	return ok;
}
