#include "replay/plan/awaits.h"

/* A poll later than this after its completion means that the program was busy, not waiting. */
#define POLL_LAG_NS_MAX 2000
#define WRITE_LAG_NS_MAX (500 * MT_NS_PER_US)
/* A wait that rests on an inference is given up after this, and so many times the recorded wait. */
#define PATIENCE_NS (500 * MT_NS_PER_MS)
#define PATIENCE_TIMES 50
#define ALIKE_DIVISOR 4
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
	struct mt_repaired_process repaired;
};

/* A peer's message or write that a process had before a send. */
struct input {
	struct mt_planned_step wait;
	struct mt_repaired_arrival repaired;
	struct early *early; /* NULL for a write */
};

struct mt_awaits {
	const struct mt_scan *scan;
	struct mt_schedule *schedule;
	struct process *processes;
	struct early *early; /* by usage */
	MT_VEC(struct input) inputs; /* of the send at hand */
	/* These two are NULL unless a job of like ranks had a slow link. */
	struct mt_repaired_messages *messages; /* by end */
	int64_t *link_free_ns; /* by origin */
	int64_t poll_lag_ns, write_lag_ns;
	bool is_job; /* between two processes, neither has another to wait for meanwhile */
};

/* Whether all that send do so about as often. */
static bool are_ranks_alike(const struct mt_scan *scan)
{
	uint64_t least = UINT64_MAX, most = 0;

	for (size_t i = 0; i < scan->sends_by_process.capacity; i++) {
		const uint64_t sends = scan->sends_by_process.items[i];

		least = sends ? MT_MIN(least, sends) : least;
		most = MT_MAX(most, sends);
	}
	return most - most / ALIKE_DIVISOR <= least;
}

int mt_awaits_new(const struct mt_scan *scan, struct mt_schedule *schedule,
		  struct mt_awaits **result, struct mt_error *err)
{
	const size_t processes = scan->sends_by_process.capacity;
	struct mt_awaits *awaits = *result = calloc(1, sizeof(*awaits));
	const uint64_t lag_ns = mt_hist_percentile(&scan->poll_lag_ns, 50);
	uint32_t senders = 0;

	if (!awaits)
		return mt_fail_memory(err);
	for (size_t i = 0; i < processes; i++)
		senders += scan->sends_by_process.items[i] > 0;
	awaits->scan = scan;
	awaits->schedule = schedule;
	awaits->processes = calloc(processes + 1, sizeof(*awaits->processes));
	awaits->early = calloc(scan->usages.count + 1, sizeof(*awaits->early));
	awaits->poll_lag_ns = (int64_t)MT_MIN(lag_ns, POLL_LAG_NS_MAX);
	/* The software device shows a write once it has copied it, and the replay pays that again.
	 */
	if (scan->plan->notes.simulated)
		awaits->write_lag_ns = (int64_t)MT_MIN(lag_ns, WRITE_LAG_NS_MAX);
	awaits->is_job = senders > 2;
	if (!awaits->processes || !awaits->early)
		return mt_fail_memory(err);
	if (!awaits->is_job || !scan->causes || !mt_links_are_unequal(&scan->links) ||
	    !are_ranks_alike(scan))
		return 0;
	awaits->messages = calloc(scan->plan->layout.ends.count, sizeof(*awaits->messages));
	awaits->link_free_ns = calloc(MT_ORIGINS_MAX, sizeof(*awaits->link_free_ns));
	return awaits->messages && awaits->link_free_ns ? 0 : mt_fail_memory(err);
}

void mt_awaits_free(struct mt_awaits *awaits)
{
	if (!awaits)
		return;
	free(awaits->processes);
	free(awaits->early);
	free(awaits->inputs.items);
	free(awaits->messages);
	free(awaits->link_free_ns);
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

static struct mt_repaired_arrival repaired_message(const struct mt_awaits *awaits,
						   const struct mt_step *wait)
{
	return awaits->messages ? mt_repaired_message(&awaits->messages[wait->end], wait->count) :
				  (struct mt_repaired_arrival){ 0 };
}

/* What it polled last before the send is what ended its wait, so it needed that too. */
static int list_messages(struct mt_awaits *awaits, const struct process *process,
			 struct mt_error *err)
{
	for (struct early *early = process->early; early; early = early->next) {
		const uint64_t needed =
			early == process->polled_last ?
				UINT64_MAX :
				mt_need_before(&early->usage->need, process->sends - 1);
		struct input *input = needed > early->awaited ? mt_vec_push(&awaits->inputs) : NULL;

		if (!input && needed > early->awaited)
			return mt_fail_memory(err);
		if (!input)
			continue;
		*input = (struct input){ .wait = early->latest, .early = early };
		if (needed < input->wait.step.count) {
			input->wait.step.count = needed;
			input->wait.at_ns = MT_NO_TIME;
		}
		input->repaired = repaired_message(awaits, &input->wait.step);
	}
	return 0;
}

static int list_writes(struct mt_awaits *awaits, uint64_t first, uint32_t end, struct mt_error *err)
{
	const struct mt_layout *layout = &awaits->scan->plan->layout;
	struct mt_request_cause cause;

	for (uint64_t next = first; next; next = cause.next_awaited) {
		const int ret = mt_causes_get(awaits->scan->causes, next - 1, &cause, err);
		const struct mt_flag *flag = cause.flag;
		struct input *input;

		if (ret)
			return ret;
		if (flag->target == MT_NONE ||
		    mt_side_of(layout, flag->target)->host != mt_side_of(layout, end)->host)
			continue;
		input = mt_vec_push(&awaits->inputs);
		if (!input)
			return mt_fail_memory(err);
		*input = (struct input){ .wait = { .lane = layout->ends.items[end].lane,
						   .at_ns = mt_time_shift(cause.arrived_ns,
									  awaits->write_lag_ns),
						   .kind = MT_TIMING_AT },
					 .repaired = cause.repaired };
		input->wait.step = mt_unsure((struct mt_step){ .kind = MT_STEP_AWAIT_WRITE,
							       .end = flag->target,
							       .count = cause.number,
							       .flag_line = flag->line,
							       .flag_stride = flag->count,
							       .flag_width = flag->width },
					     cause.waited_ns);
	}
	return 0;
}

/*
 * The input that the process stood waiting for, or NULL. Of several that came together, that is the
 * one which would have come first.
 */
static struct input *find_awaited_input(const struct mt_awaits *awaits,
					const struct process *process)
{
	struct input *const inputs = awaits->inputs.items, *last = NULL, *first = NULL;
	int64_t together_ns;

	for (size_t i = 0; i < awaits->inputs.count; i++)
		last = !last || inputs[i].wait.at_ns > last->wait.at_ns ? &inputs[i] : last;
	if (!last || last->wait.at_ns == MT_NO_TIME)
		return NULL;
	together_ns = mt_time_shift(last->wait.at_ns, -last->repaired.slack_ns);
	for (size_t i = 0; i < awaits->inputs.count && together_ns > process->repaired.recorded_ns;
	     i++)
		if (inputs[i].wait.at_ns >= together_ns &&
		    (!first || inputs[i].repaired.at_ns < first->repaired.at_ns))
			first = &inputs[i];
	return first;
}

/*
 * The rank with the slow link is the last to finish a step. So a write that seems to end its wait,
 * and would come later still on repaired links, only came as it finished computing.
 */
static void drop_chance_writes(struct mt_awaits *awaits, const struct process *process)
{
	for (size_t i = 0; i < awaits->inputs.count; i++) {
		struct input *input = &awaits->inputs.items[i];

		if (!input->early && !mt_repaired_is_in_time(&process->repaired, input->repaired))
			input->wait.at_ns = MT_NO_TIME;
	}
}

/* Lowers each wait to what would have come in time on repaired links. 0 is no wait. */
static void drop_early_inputs(struct mt_awaits *awaits, struct process *process)
{
	const struct input *awaited = find_awaited_input(awaits, process);
	struct input *const inputs = awaits->inputs.items;

	if (awaited)
		mt_repaired_wait(&process->repaired, awaited->wait.at_ns, awaited->repaired);
	for (struct input *input = inputs; input < inputs + awaits->inputs.count; input++) {
		struct mt_step *step = &input->wait.step;

		awaits->scan->plan->early_inputs +=
			!mt_repaired_is_in_time(&process->repaired, input->repaired);
		while (!mt_repaired_is_in_time(&process->repaired, input->repaired)) {
			step->count = input->early ? step->count - 1 : 0;
			input->repaired = repaired_message(awaits, step);
		}
	}
	for (struct input *input = inputs; input < inputs + awaits->inputs.count; input++)
		mt_repaired_wait(&process->repaired, input->wait.at_ns, input->repaired);
}

static int await_inputs(struct mt_awaits *awaits, struct process *process, struct mt_error *err)
{
	int ret = 0;

	for (size_t i = 0; i < awaits->inputs.count && !ret; i++) {
		struct input *input = &awaits->inputs.items[i];

		if (input->early)
			input->early->awaited =
				MT_MAX(input->early->awaited, input->wait.step.count);
		else
			awaits->scan->plan->awaited_writes += input->wait.step.count > 0;
		/* One that was dropped still says from when the program's own time counts. */
		ret = mt_schedule_add(awaits->schedule, &input->wait, NULL, err);
	}
	for (struct early **link = &process->early; *link;) {
		struct early *early = *link;

		if (early->awaited < early->latest.step.count) {
			link = &early->next;
		} else {
			early->usage = NULL;
			*link = early->next;
		}
	}
	awaits->inputs.count = 0;
	process->polled_last = NULL;
	return ret;
}

static int note_repaired_post(struct mt_awaits *awaits, const struct mt_request *request,
			      const struct mt_step *post, uint32_t bytes, struct mt_error *err)
{
	const struct mt_repaired_arrival arrival =
		mt_repaired_post(&process_of(awaits, request)->repaired,
				 &awaits->link_free_ns[request->queue->origin->index],
				 &awaits->scan->links, request->post_ns, bytes);

	if (mt_op_traits(post->op) & MT_OP_TAKES_RECV)
		mt_repaired_add_message(
			&awaits->messages[mt_counting_end(&awaits->scan->plan->layout, post->to)],
			arrival);
	return mt_causes_note_repaired(awaits->scan->causes, request->sequence, arrival, err);
}

int mt_await_causes(struct mt_awaits *awaits, const struct mt_request *request, uint32_t bytes,
		    struct mt_step *post, struct mt_error *err)
{
	struct process *process = process_of(awaits, request);
	struct mt_request_cause cause = { 0 };
	int ret = list_messages(awaits, process, err);

	if (!ret && awaits->scan->causes)
		ret = mt_causes_get(awaits->scan->causes, request->sequence, &cause, err);
	if (!ret)
		ret = list_writes(awaits, cause.first_awaited, post->end, err);
	if (ret)
		return ret;
	if (cause.number && cause.flag->target == post->to) {
		post->flags |= MT_STEP_AWAITED;
		post->imm = cause.number;
		post->flag_line = cause.flag->line;
		post->flag_stride = cause.flag->count;
	}
	if (awaits->messages &&
	    mt_link_is_slow(&awaits->scan->links, request->queue->origin->index))
		drop_chance_writes(awaits, process);
	if (awaits->messages)
		drop_early_inputs(awaits, process);
	ret = await_inputs(awaits, process, err);
	return ret || !awaits->messages ? ret :
					  note_repaired_post(awaits, request, post, bytes, err);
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

static int note_repaired_wait(struct mt_awaits *awaits, const struct mt_request *request,
			      const struct mt_step *wait, struct mt_error *err)
{
	struct mt_planned_step planned;
	struct mt_request_cause cause;
	int ret = time_wait(awaits, request, &planned, err);

	if (!ret)
		ret = mt_causes_get(awaits->scan->causes, request->sequence, &cause, err);
	if (!ret)
		mt_repaired_wait(&process_of(awaits, request)->repaired, planned.at_ns,
				 wait->kind == MT_STEP_AWAIT_SENDS ?
					 cause.repaired :
					 repaired_message(awaits, wait));
	return ret;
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
	    (awaits->messages || wait.count > mt_need_before(&usage->need, process->sends)))
		return put_off(awaits, usage, request,
			       (struct mt_planned_step){ .step = wait, .lane = lane }, err);
	ret = awaits->messages ? note_repaired_wait(awaits, request, &wait, err) : 0;
	if (!ret)
		ret = mt_await_in_lane(awaits, request, own_lane, wait, err);
	return ret || lane == own_lane ? ret : mt_await_in_lane(awaits, request, lane, wait, err);
}
