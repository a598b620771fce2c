/* The analysis: it gathers figures while reading, and has them judged at each update. */
#include "analyze/blame/blame.h"

#include "analyze/blame/job.h"
#include "analyze/waits/waits.h"
#include "base/units.h"
#include "decode/peer_clock.h"

/* With fewer posts and polls than this for each rank, that nothing was found means little. */
#define ACTIONS_MIN 16
/* The same if a rank's trace lacks this share of the job's time. */
#define HOLE_SHARE_MAX 0.1
/* Or if this share may have been spent waiting for writes whose times are unknown. */
#define UNPLACED_SHARE_MAX 0.15
/* A smaller error in an estimate of own time is not worth a note. */
#define NOTED_ERROR_SHARE 0.001

struct blame {
	struct mt_analysis analysis;
	struct mt_figures figures;
	bool too_many; /* processes */
	struct mt_blame_result result;
	MT_VEC(struct mt_blame_rank) rows;
	struct mt_blame_finding findings[MT_BLAME_FINDINGS_MAX + 1];
};

static int on_wait(void *self, const struct mt_wait *wait, struct mt_error *err)
{
	struct blame *blame = self;

	return blame->too_many || mt_figures_wait(&blame->figures, wait) ? 0 : mt_fail_memory(err);
}

static int start(void *self, struct mt_error *err)
{
	struct blame *blame = self;

	blame->figures.waits = blame->analysis.used;
	blame->figures.clock = blame->analysis.used->used;
	return mt_waits_listen(blame->analysis.used,
			       &(struct mt_wait_listener){ .acted = on_wait, .arg = self }, err);
}

static int start_for_hangs(void *self, struct mt_error *err)
{
	struct blame *blame = self;

	(void)err;
	blame->figures.clock = blame->analysis.used;
	return 0;
}

bool mt_blame_takes(struct mt_analysis *analysis, const struct mt_origin *origin)
{
	struct blame *blame = (struct blame *)analysis;

	if (mt_unlikely(!blame->too_many && !mt_waits_follow(origin))) {
		blame->too_many = true;
		mt_figures_free(&blame->figures);
		blame->figures = (struct mt_figures){ .clock = blame->figures.clock,
						      .waits = blame->figures.waits };
	}
	return !blame->too_many;
}

struct mt_figures *mt_blame_figures(const struct mt_analysis *blame)
{
	return &((struct blame *)blame)->figures;
}

static int on_entry(void *self, const struct mt_entry *entry, struct mt_error *err)
{
	struct blame *blame = self;

	return !mt_blame_takes(&blame->analysis, entry->record->origin) ||
			       mt_figures_entry(&blame->figures, entry) ?
		       0 :
		       mt_fail_memory(err);
}

static int on_posted(void *self, const struct mt_request *request, struct mt_error *err)
{
	struct blame *blame = self;

	return blame->too_many || mt_figures_posted(&blame->figures, request) ? 0 :
										mt_fail_memory(err);
}

static int on_retired(void *self, const struct mt_request *request, struct mt_error *err)
{
	struct blame *blame = self;
	struct mt_queue_run *run = mt_queue_data(&blame->analysis, request->queue);

	return blame->too_many || mt_figures_retired(&blame->figures, request, run) ?
		       0 :
		       mt_fail_memory(err);
}

static void release(void *self)
{
	struct blame *blame = self;

	mt_figures_free(&blame->figures);
	free(blame->rows.items);
	free(blame->result.pairs.items);
}

/* A rank would seem silent wherever such a filter hides what it did. */
static bool hides_actions(const struct mt_filter *filter)
{
	return filter &&
	       (filter->qpns.count || filter->by_opcode || filter->errors || filter->nics.count);
}

static void note_missing_peers(struct mt_job *job)
{
	const struct mt_member_rank *most = NULL;
	uint32_t count = 0;
	struct mt_text *note;

	for (const struct mt_member_rank *rank = job->ranks; rank < job->ranks + job->rank_count;
	     rank++) {
		if (!rank->untraced_peers)
			continue;
		count++;
		if (!most || rank->figures->time.waited_for_untraced_ns >
				     most->figures->time.waited_for_untraced_ns)
			most = rank;
	}
	if (!most)
		return;
	job->doubtful = true;
	note = mt_text_list_next(&job->result->notes);
	mt_text_append(note, "%s rank%s peers that are not in the input", mt_show_count(count).text,
		       count == 1 ? " has" : "s have");
	if (most->figures->time.waited_for_untraced_ns)
		mt_text_append(note, ", and %s waited %s for their messages",
			       mt_rank_name(most->figures->origin).text,
			       mt_show_ns((double)most->figures->time.waited_for_untraced_ns).text);
	mt_text_append(note, ": ");
	mt_append_missing(job, note);
	mt_text_append(note, " would show whether the fault is there.");
}

static void note_holes(struct mt_job *job)
{
	const struct mt_rank_figures *most = NULL;
	int64_t most_ns = 0;
	uint32_t count = 0;

	for (uint32_t i = 0; i < job->rank_count; i++) {
		const struct mt_rank_figures *rank = job->ranks[i].figures;
		const int64_t hole_ns = mt_hole_ns(&rank->activity, job->last_ns);

		count += hole_ns > 0;
		if (hole_ns > most_ns) {
			most = rank;
			most_ns = hole_ns;
		}
	}
	if (!most)
		return;
	job->doubtful |= (double)most_ns > (double)job->result->duration_ns * HOLE_SHARE_MAX;
	mt_text_list_add(
		&job->result->notes,
		"Entries are missing from the trace%s of %s rank%s, and what happened then is "
		"not judged. That of %s lacks the most, %s.",
		mt_plural(count), mt_show_count(count).text, mt_plural(count),
		mt_rank_name(most->origin).text, mt_show_ns((double)most_ns).text);
}

static void note_limits(struct mt_job *job)
{
	uint64_t actions = 0;
	double unplaced_ns = 0, all_ns = 0;

	for (uint32_t i = 0; i < job->rank_count; i++) {
		const struct mt_rank_figures *rank = job->ranks[i].figures;

		actions += rank->activity.sends + rank->activity.polls;
		unplaced_ns += (double)rank->time.may_be_wait_ns;
		all_ns += (double)rank->time.own_ns + (double)rank->time.waited_ns;
	}
	note_missing_peers(job);
	note_holes(job);
	if (actions < (uint64_t)job->rank_count * ACTIONS_MIN) {
		job->doubtful = true;
		mt_text_list_add(&job->result->notes, "There is too little traffic to compare.");
	}
	if (unplaced_ns > all_ns * UNPLACED_SHARE_MAX && job->rank_count > 1) {
		job->doubtful = true;
		mt_text_list_add(
			&job->result->notes,
			"Ranks write into each other's memory at times that cannot be put on one "
			"clock, so waiting cannot be told from computing. That takes a send or a "
			"write with immediate between the same hosts now and then.");
	}
	if (hides_actions(job->analysis->filter)) {
		job->doubtful = true;
		mt_text_list_add(
			&job->result->notes,
			"The filters hide part of what ranks did, so only links were compared.");
	}
}

static void conclude(const struct mt_job *job)
{
	struct mt_blame_result *result = job->result;

	if (result->finding_count) {
		result->verdict = MT_BLAME_FOUND;
		if (result->standstill.text[0])
			mt_text_append(&result->headline,
				       "%s Before that: ", result->standstill.text);
		mt_text_append(&result->headline, "%s", result->findings[0]->text.text);
	} else if (!job->rank_count) {
		result->verdict = MT_BLAME_INCONCLUSIVE;
		mt_text_append(
			&result->headline,
			"Cannot tell: the input has no times of posts and polls. Traces from "
			"'mlx5trace record' have them.");
	} else if (job->doubtful) {
		result->verdict = MT_BLAME_INCONCLUSIVE;
		mt_text_append(&result->headline, "Cannot tell. %s", result->notes.items[0].text);
	} else {
		mt_text_append(&result->headline, "No %s stands out, in %s of traffic",
			       job->rank_count > 1 ? "rank, link or request" : "request",
			       mt_show_ns((double)result->duration_ns).text);
		if (job->rank_count > 1)
			mt_text_append(&result->headline, " between %s ranks",
				       mt_show_count(job->rank_count).text);
		mt_text_append(&result->headline, ".");
	}
	if (job->estimate_error_ns > (double)result->duration_ns * NOTED_ERROR_SHARE)
		mt_text_list_add(
			&result->notes,
			"The own time of ranks that were summarized apart is estimated from samples, and may be off by up to %s.",
			mt_show_ns(job->estimate_error_ns).text);
	if (mt_join_notes(job->analysis->join)->simulated)
		mt_text_list_add(&result->notes,
				 "This ran on the software device: its times are not a NIC's.");
}

static bool judge(struct mt_job *job)
{
	const struct mt_filter *filter = job->analysis->filter;
	const bool all_kinds = job->figures->waits;

	if (!mt_job_gather(job) || (all_kinds && (!mt_judge_links(job) || !mt_list_pairs(job))))
		return false;
	if (!hides_actions(filter) && !(filter && filter->has_to) && !mt_judge_ends(job))
		return false;
	if (!hides_actions(filter) && all_kinds) {
		if (!mt_note_samples(job) || !mt_judge_own_time(job))
			return false;
		mt_judge_victims(job);
	}
	note_limits(job);
	conclude(job);
	job->result->rank_count = job->rank_count;
	return true;
}

static int update(void *self, struct mt_error *err)
{
	struct blame *blame = self;
	struct mt_job job = { .analysis = &blame->analysis,
			      .figures = &blame->figures,
			      .result = &blame->result,
			      .findings = blame->findings };
	bool ok = mt_vec_reserve(&blame->rows, blame->figures.ranks.capacity + 1);

	job.rows = blame->rows.items;
	free(blame->result.pairs.items);
	blame->result = (struct mt_blame_result){ .ranks = job.rows };
	if (blame->too_many) {
		blame->result.verdict = MT_BLAME_INCONCLUSIVE;
		mt_text_append(
			&blame->result.headline,
			"Cannot tell: the input has more than %d processes, so give fewer at a time.",
			MT_WAITS_PROCESSES_MAX);
	} else {
		ok = ok && judge(&job);
	}
	mt_job_free(&job);
	return ok ? 0 : mt_fail_memory(err);
}

const struct mt_analysis_ops mt_blame_analysis = {
	.state_bytes = sizeof(struct blame),
	.queue_bytes = sizeof(struct mt_queue_run),
	.uses = &mt_waits_analysis,
	.start = start,
	.entry = on_entry,
	.posted = on_posted,
	.retired = on_retired,
	.update = update,
	.release = release,
};

const struct mt_analysis_ops mt_hang_analysis = {
	.state_bytes = sizeof(struct blame),
	.uses = &mt_peer_clock_analysis,
	.start = start_for_hangs,
	.entry = on_entry,
	.posted = on_posted,
	.retired = on_retired,
	.update = update,
	.release = release,
};

const struct mt_blame_result *mt_blame_result(const struct mt_analysis *blame)
{
	return &((const struct blame *)blame)->result;
}
