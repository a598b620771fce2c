#include "replay/plan/awaits.h"

/* A poll later than this after its completion means that the program was busy, not waiting. */
#define POLL_LAG_NS_MAX 2000
/* A wait that rests on an inference is given up after this, and so many times the recorded wait. */
#define PATIENCE_NS (500 * MT_NS_PER_MS)
#define PATIENCE_TIMES 50
#define WAITED_NS_MAX (3600 * MT_NS_PER_S)

/* Messages that a QP had ahead of need. */
struct early {
	const struct mt_queue_usage *usage; /* NULL unless it has some */
	struct early *next;
	struct mt_planned_step latest; /* the wait for the last of them */
	uint64_t awaited;
};

struct process {
	uint64_t sends;
	struct early *early;
	const struct early *polled_last; /* if that was its last completion since its last send */
};

struct mt_awaits {
	const struct mt_scan *scan;
	struct mt_schedule *schedule;
	struct process *processes;
	struct early *early; /* by usage */
	int64_t poll_lag_ns;
	bool is_job; /* between two processes, neither has another to wait for meanwhile */
};

int mt_awaits_new(const struct mt_scan *scan, struct mt_schedule *schedule,
		  struct mt_awaits **result, struct mt_error *err)
{
	const size_t processes = scan->sends_by_process.capacity;
	struct mt_awaits *awaits = *result = calloc(1, sizeof(*awaits));
	uint32_t senders = 0;

	if (!awaits)
		return mt_fail_memory(err);
	for (size_t i = 0; i < processes; i++)
		senders += scan->sends_by_process.items[i] > 0;
	awaits->scan = scan;
	awaits->schedule = schedule;
	awaits->processes = calloc(processes + 1, sizeof(*awaits->processes));
	awaits->early = calloc(scan->usages.count + 1, sizeof(*awaits->early));
	awaits->poll_lag_ns =
		(int64_t)MT_MIN(mt_hist_percentile(&scan->poll_lag_ns, 50), POLL_LAG_NS_MAX);
	awaits->is_job = senders > 2;
	return awaits->processes && awaits->early ? 0 : mt_fail_memory(err);
}

void mt_awaits_free(struct mt_awaits *awaits)
{
	if (!awaits)
		return;
	free(awaits->processes);
	free(awaits->early);
	free(awaits);
}

struct mt_step mt_unsure(struct mt_step wait, int64_t waited_ns)
{
	wait.flags = MT_STEP_UNSURE;
	wait.delay_ns = PATIENCE_NS +
			PATIENCE_TIMES * (uint64_t)MT_MIN(MT_MAX(waited_ns, 0), WAITED_NS_MAX);
	return wait;
}

/* An input that has changed since the scan may have more, which share the last. */
static struct process *process_of(const struct mt_awaits *awaits, const struct mt_request *request)
{
	return &awaits->processes[MT_MIN(request->queue->origin->process,
					 awaits->scan->sends_by_process.capacity)];
}

void mt_awaits_count_send(struct mt_awaits *awaits, const struct mt_request *request)
{
	process_of(awaits, request)->sends++;
}

/* What it polled last before the send is what ended its wait, so it needed that too. */
static int await_early(struct mt_awaits *awaits, struct process *process, struct mt_error *err)
{
	int ret = 0;

	for (struct early **link = &process->early; *link && !ret;) {
		struct early *early = *link;
		const uint64_t needed =
			early == process->polled_last ?
				UINT64_MAX :
				mt_need_before(&early->usage->need, process->sends - 1);
		struct mt_planned_step planned = early->latest;

		if (needed < planned.step.count) {
			planned.step.count = needed;
			planned.at_ns = MT_NO_TIME;
			link = &early->next;
		} else {
			early->usage = NULL;
			*link = early->next;
		}
		if (planned.step.count > early->awaited) {
			early->awaited = planned.step.count;
			ret = mt_schedule_add(awaits->schedule, &planned, NULL, err);
		}
	}
	process->polled_last = NULL;
	return ret;
}

static int await_writes(struct mt_awaits *awaits, const struct mt_request *request,
			struct mt_step *post, struct mt_error *err)
{
	struct mt_plan *plan = awaits->scan->plan;
	const struct mt_layout *layout = &plan->layout;
	struct mt_planned_step planned = { .lane = layout->ends.items[post->end].lane,
					   .kind = MT_TIMING_AT };
	struct mt_request_cause cause;
	int ret = mt_causes_get(awaits->scan->causes, request->sequence, &cause, err);

	if (!ret && cause.number && cause.flag->target == post->to) {
		post->flags |= MT_STEP_AWAITED;
		post->imm = cause.number;
		post->flag_line = cause.flag->line;
		post->flag_stride = cause.flag->count;
	}
	for (uint64_t next = cause.first_awaited; !ret && next; next = cause.next_awaited) {
		const struct mt_flag *flag;

		ret = mt_causes_get(awaits->scan->causes, next - 1, &cause, err);
		flag = cause.flag;
		if (ret || flag->target == MT_NONE ||
		    mt_side_of(layout, flag->target)->host != mt_side_of(layout, post->end)->host)
			continue;
		planned.step = mt_unsure((struct mt_step){ .kind = MT_STEP_AWAIT_WRITE,
							   .end = flag->target,
							   .count = cause.number,
							   .flag_line = flag->line,
							   .flag_stride = flag->count,
							   .flag_width = flag->width },
					 cause.waited_ns);
		planned.at_ns = cause.arrived_ns;
		plan->awaited_writes++;
		ret = mt_schedule_add(awaits->schedule, &planned, NULL, err);
	}
	return ret;
}

int mt_await_causes(struct mt_awaits *awaits, const struct mt_request *request,
		    struct mt_step *post, struct mt_error *err)
{
	const int ret = await_early(awaits, process_of(awaits, request), err);

	return ret || !awaits->scan->causes ? ret : await_writes(awaits, request, post, err);
}

/* Its time is when the program could first have known of the completion. */
static int time_wait(const struct mt_awaits *awaits, const struct mt_request *request,
		     struct mt_planned_step *planned, struct mt_error *err)
{
	const int64_t finished_ns = mt_finished_ns(request);
	struct mt_request_cause cause = { 0 };
	const int ret = awaits->scan->causes ? mt_causes_get(awaits->scan->causes,
							     request->sequence, &cause, err) :
					       0;

	planned->kind = MT_TIMING_AT;
	planned->clock = mt_clock_of(request);
	if (request->poll_ns == MT_NO_TIME)
		planned->at_ns = finished_ns;
	else if (finished_ns == MT_NO_TIME || cause.seen_when_polled ||
		 request->poll_ns - awaits->poll_lag_ns < finished_ns)
		planned->at_ns = request->poll_ns;
	else
		planned->at_ns = finished_ns + awaits->poll_lag_ns;
	return ret;
}

int mt_await_in_lane(struct mt_awaits *awaits, const struct mt_request *request, uint32_t lane,
		     struct mt_step wait, struct mt_error *err)
{
	struct mt_planned_step planned = { .step = wait, .lane = lane };
	int ret;

	if (lane == MT_NONE || !wait.count)
		return 0;
	ret = time_wait(awaits, request, &planned, err);
	return ret ? ret : mt_schedule_add(awaits->schedule, &planned, NULL, err);
}

static int put_off(struct mt_awaits *awaits, const struct mt_queue_usage *usage,
		   const struct mt_request *request, struct mt_planned_step planned,
		   struct mt_error *err)
{
	struct process *process = process_of(awaits, request);
	struct early *early = &awaits->early[usage->index];

	if (!early->usage) {
		*early = (struct early){ .usage = usage,
					 .next = process->early,
					 .awaited = planned.step.count - 1 };
		process->early = early;
	}
	early->latest = planned;
	process->polled_last = early;
	return time_wait(awaits, request, &early->latest, err);
}

int mt_await_completion(struct mt_awaits *awaits, const struct mt_queue_usage *usage,
			const struct mt_request *request, struct mt_step wait, struct mt_error *err)
{
	const struct mt_scan *scan = awaits->scan;
	const struct mt_layout *layout = &scan->plan->layout;
	const uint32_t own_lane = layout->ends.items[wait.end].lane;
	const struct mt_posting_thread *poller =
		request->completing ?
			mt_scan_find_poster(scan, request->queue->origin, request->completing->tid,
					    own_lane == MT_NONE) :
			NULL;
	const uint32_t lane =
		poller ? mt_scan_lane(scan, poller, mt_side_of(layout, wait.end)->host, false) :
			 MT_NONE;
	struct process *process = process_of(awaits, request);
	int ret;

	process->polled_last = NULL;
	if (wait.kind == MT_STEP_AWAIT_RECEIVES && awaits->is_job &&
	    request->poll_ns != MT_NO_TIME && lane != MT_NONE &&
	    (own_lane == lane || own_lane == MT_NONE) &&
	    wait.count > mt_need_before(&usage->need, process->sends))
		return put_off(awaits, usage, request,
			       (struct mt_planned_step){ .step = wait, .lane = lane }, err);
	ret = mt_await_in_lane(awaits, request, own_lane, wait, err);
	return ret || lane == own_lane ? ret : mt_await_in_lane(awaits, request, lane, wait, err);
}
