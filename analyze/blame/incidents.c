/* queued_behind and slow_poll: a few requests of a process that hold up many of its others. */
#include "analyze/blame/job.h"
#include "analyze/waits/waits.h"
#include "base/units.h"

/*
 * The cause must be this many times rarer than its victims' kind. A flag that follows every
 * message is how a protocol works, and no incident.
 */
#define RARITY 5
#define VICTIMS_MIN 3
#define HANDLINGS_MIN 2
/* Of a kind's completions, this share must have kept others unpolled. */
#define HANDLING_SHARE_MIN 0.25
/* A lone victim this short is a protocol's own message, which nobody times. */
#define TIMED_BYTES_MIN 1024

static double mean_bytes(const struct mt_request_kind *kind)
{
	return (double)kind->bytes / (double)MT_MAX(kind->count, 1);
}

static struct mt_blame_finding *add_finding(struct mt_job *job, enum mt_blame_kind kind,
					    const struct mt_incidents *incidents)
{
	struct mt_blame_finding *finding = mt_job_add(job, kind, incidents->worst[0].cause.origin,
						      incidents->longest_waits_ns);

	finding->count = incidents->count;
	finding->first_ns = incidents->first_ns;
	finding->last_ns = incidents->last_ns;
	mt_text_append(&finding->text, "%s: ", mt_rank_title(finding->origin).text);
	for (size_t i = 0; i < MT_MIN(incidents->count, MT_INCIDENTS_KEPT); i++) {
		const struct mt_incident *incident = &incidents->worst[i];
		struct mt_text *text = mt_text_list_next(&finding->details);

		mt_append_request(text, &incident->cause);
		mt_text_append(text, kind == MT_BLAME_SLOW_POLL ? ", polled" : ", posted");
		mt_append_time(text, incident->at_ns);
		mt_text_append(text, ", took %s%s and held up %s for up to %s.",
			       mt_show_ns((double)incident->length_ns).text,
			       kind == MT_BLAME_SLOW_POLL ? " to handle" : "",
			       mt_show_count(incident->victims).text,
			       mt_show_ns((double)incident->longest_wait_ns).text);
	}
	if (incidents->count > MT_INCIDENTS_KEPT)
		mt_text_list_add(&finding->details, "%s shorter incidents are not listed.",
				 mt_show_count(incidents->count - MT_INCIDENTS_KEPT).text);
	return finding;
}

static void judge_queueing(struct mt_job *job, const struct mt_victims *victims,
			   const struct mt_request_kind *kind)
{
	const struct mt_incidents incidents = mt_incidents_closed(kind->queued);
	const struct mt_incident *worst = &incidents.worst[0];
	struct mt_blame_finding *finding;
	uint64_t large = 0;

	for (size_t i = 0; i < victims->kinds.count; i++)
		if (victims->kinds.items[i].op != MT_OP_RECV &&
		    mean_bytes(&victims->kinds.items[i]) >= (double)worst->cause.work.length / 4)
			large += victims->kinds.items[i].count;
	if (incidents.victims < VICTIMS_MIN ||
	    large * RARITY > kind->free_count + incidents.victims ||
	    (incidents.victims < 2 * incidents.count && mean_bytes(kind) < TIMED_BYTES_MIN))
		return;
	finding = add_finding(job, MT_BLAME_QUEUED_BEHIND, &incidents);
	mt_text_append(
		&finding->text,
		"%s of %s %s requests of %s waited behind one %s of %s on their %s 0x%x, in %s "
		"incident%s. They took up to %s, where the others take %s.",
		mt_show_count(incidents.victims).text, mt_show_count(kind->count).text,
		mt_op_name(kind->op), mt_show_bytes(mean_bytes(kind)).text,
		mt_op_name(worst->cause.work.op),
		mt_show_bytes((double)worst->cause.work.length).text,
		worst->shared_qp ? "QP," : "link, from QP", worst->cause.number,
		mt_show_count(incidents.count).text, mt_plural(incidents.count),
		mt_show_ns((double)worst->longest_wait_ns + kind->free_latency_ns).text,
		mt_show_ns(kind->free_latency_ns).text);
}

/* Whether a rank has about as many stretches of own time, from a third of their length up. */
static bool has_own_time_like(const struct mt_rank_figures *rank,
			      const struct mt_incidents *incidents, double most_times)
{
	const double length_ns = incidents->length_ns / (double)incidents->count;

	return mt_lengths_between(&rank->stretches[MT_ALL_STRETCHES], length_ns / 3,
				  length_ns * most_times)
			       .count *
		       2 >=
	       incidents->count;
}

/* A rank may also leave completions lying while it waits for another, or computes as all do. */
static bool is_handling(const struct mt_job *job, const struct mt_member_rank *rank,
			const struct mt_incidents *incidents)
{
	for (uint32_t i = 0; i < rank->edge_count; i++)
		if (has_own_time_like(job->ranks[rank->edges[i].to].figures, incidents, 16))
			return false;
	return has_own_time_like(rank->figures, incidents, 2) &&
	       !(rank->untraced_peers && job->rank_count > 1);
}

static void judge_polling(struct mt_job *job, const struct mt_member_rank *rank,
			  const struct mt_request_kind *kind)
{
	const struct mt_incidents incidents = mt_incidents_closed(kind->unpolled);
	const struct mt_incident *worst = &incidents.worst[0];
	const struct mt_origin *origin = rank->figures->origin;
	const double count = (double)incidents.count;
	struct mt_blame_finding *finding;

	if (incidents.count < HANDLINGS_MIN || count < (double)kind->count * HANDLING_SHARE_MIN ||
	    kind->count * RARITY > rank->figures->activity.polls ||
	    incidents.longest_waits_ns <
		    count * (double)mt_waits_prompt_ns(job->figures->waits) * 2)
		return;
	/* A rank that is late or stalls leaves completions lying too. */
	if (!is_handling(job, rank, &incidents) || mt_job_has(job, MT_BLAME_LATE, origin) ||
	    (mt_job_has(job, MT_BLAME_STALLS, origin) && count < (double)kind->count * 0.75))
		return;
	finding = add_finding(job, MT_BLAME_SLOW_POLL, &incidents);
	mt_text_append(&finding->text,
		       "%s completions lay unpolled for up to %s, while the program handled the "
		       "completion of one %s of %s on QP 0x%x. That happened after %s of %s such "
		       "completions.",
		       mt_show_count(incidents.victims).text,
		       mt_show_ns((double)worst->longest_wait_ns).text, mt_op_name(kind->op),
		       mt_show_bytes(mean_bytes(kind)).text, worst->cause.number,
		       mt_show_count(incidents.count).text, mt_show_count(kind->count).text);
}

void mt_judge_victims(struct mt_job *job)
{
	for (uint32_t i = 0; i < job->rank_count; i++) {
		const struct mt_victims *victims = &job->ranks[i].figures->victims;

		for (size_t j = 0; j < victims->kinds.count; j++) {
			const struct mt_request_kind *kind = &victims->kinds.items[j];

			if (kind->queued)
				judge_queueing(job, victims, kind);
			if (kind->unpolled)
				judge_polling(job, &job->ranks[i], kind);
		}
	}
}
