/* Gathers each process's actions and the writes that reach it, and puts them in order of time. */
#include "analyze/waits/waits.h"

#include "analyze/waits/silence.h"
#include "decode/peer_clock.h"

/* For each process, of actions and of arrivals: 96 KiB each. In a large job, half as many. */
#define HELD_MAX 2048
#define SMALL_JOB_PROCESSES 64
#define BATCH 128
/* How long a write's completion may take to be polled and still correct its time of arrival. */
#define HOLD_NS (20 * MT_NS_PER_MS)
/* How long a write is taken to be on its way, at most, while its link's rate is unknown. */
#define UNPLACED_HOLD_NS MT_NS_PER_S
/* How many later writes into a process are searched for the next of the same QP. */
#define FOLLOWERS_MAX 64
/* Within this, another host's receive queue is seen as it was when a send was posted. */
#define SAME_TIME_NS (20 * MT_NS_PER_US)
#define LISTENERS_MAX 4

struct process {
	const struct mt_origin *origin; /* any of its own */
	MT_VEC(struct mt_act) acts; /* in order of time */
	MT_VEC(struct mt_arrival) arrivals; /* in order of sequence */
	struct mt_silence silence;
	size_t due_count; /* when it holds this many, it is time to look */
	int64_t looked_ns;
	int64_t skew_ns; /* the most that a writer's clock has been ahead of its own */
	uint64_t damaged_blocks; /* before its last action */
	bool had_break;
};

/* What a NIC has yet to send, for the times of writes that have no completion of their own. */
struct link {
	double ns_per_byte; /* 0 until measured */
	int64_t free_ns, last_done_ns;
	uint64_t pending_bytes;
};

struct waits {
	struct mt_analysis analysis;
	MT_VEC(struct process *) processes; /* by number; NULL where there is none */
	uint32_t process_count;
	MT_VEC(struct link) links; /* by origin */
	MT_VEC(struct mt_arrival) due;
	struct mt_reaction reaction;
	int64_t now_ns;
	uint64_t damaged_blocks;
	const struct mt_wait_listener *booking; /* the listener that has booked, or NULL */
	size_t listener_count;
	struct mt_wait_listener listeners[LISTENERS_MAX];
};

static struct process *add_process(struct waits *waits, const struct mt_origin *origin)
{
	struct process *process;

	if (!mt_vec_reserve(&waits->processes, (size_t)origin->process + 1))
		return NULL;
	process = waits->processes.items[origin->process] = calloc(1, sizeof(*process));
	if (!process)
		return NULL;
	process->origin = origin;
	process->silence.reaction = &waits->reaction;
	waits->process_count++;
	return process;
}

/* NULL if it has not been seen. */
static inline struct process *find_process(const struct waits *waits,
					   const struct mt_origin *origin)
{
	return origin->process < waits->processes.capacity ?
		       waits->processes.items[origin->process] :
		       NULL;
}

static inline struct process *process_of(struct waits *waits, const struct mt_origin *origin)
{
	struct process *process = find_process(waits, origin);

	return mt_likely(process) ? process : add_process(waits, origin);
}

static int by_earliest(const void *a, const void *b)
{
	const struct mt_arrival *left = a, *right = b;

	if (left->earliest_ns != right->earliest_ns)
		return left->earliest_ns < right->earliest_ns ? -1 : 1;
	return (left->sequence > right->sequence) - (left->sequence < right->sequence);
}

/* Moves the arrivals up to a time into waits->due, in order. */
static bool take_due(struct waits *waits, struct process *process, int64_t until_ns)
{
	struct mt_arrival *due;
	size_t kept = 0, count = 0;
	bool sorted = true;

	if (!mt_vec_reserve(&waits->due, process->arrivals.count))
		return false;
	due = waits->due.items;
	for (size_t i = 0; i < process->arrivals.count; i++) {
		const struct mt_arrival *arrival = &process->arrivals.items[i];

		if (arrival->earliest_ns > until_ns) {
			process->arrivals.items[kept++] = *arrival;
			continue;
		}
		sorted &= !count || due[count - 1].earliest_ns <= arrival->earliest_ns;
		due[count++] = *arrival;
	}
	process->arrivals.count = kept;
	waits->due.count = count;
	if (!sorted)
		qsort(due, count, sizeof(*due), by_earliest);
	return true;
}

static int give_arrival(struct waits *waits, struct process *process,
			const struct mt_arrival *arrival, struct mt_error *err)
{
	int ret = 0;

	mt_silence_add(&process->silence, arrival);
	for (size_t i = 0; !ret && i < waits->listener_count; i++)
		if (waits->listeners[i].arrived)
			ret = waits->listeners[i].arrived(waits->listeners[i].arg, process->origin,
							  arrival, err);
	return ret;
}

static inline int give_act(struct waits *waits, struct process *process, const struct mt_act *act,
			   struct mt_error *err)
{
	struct mt_wait wait;
	int ret = 0;

	mt_silence_end(&process->silence, act, &wait);
	for (size_t i = 0; !ret && i < waits->listener_count; i++)
		ret = waits->listeners[i].acted(waits->listeners[i].arg, &wait, err);
	return ret;
}

static int give_until(struct waits *waits, struct process *process, int64_t until_ns,
		      struct mt_error *err)
{
	struct mt_act *acts = process->acts.items;
	size_t given = 0, arrived = 0;
	int ret = 0;

	if (!take_due(waits, process, until_ns))
		return mt_fail_memory(err);
	for (; !ret && given < process->acts.count && acts[given].at_ns <= until_ns; given++) {
		while (!ret && arrived < waits->due.count &&
		       waits->due.items[arrived].earliest_ns <= acts[given].at_ns)
			ret = give_arrival(waits, process, &waits->due.items[arrived++], err);
		ret = ret ? ret : give_act(waits, process, &acts[given], err);
	}
	while (!ret && arrived < waits->due.count)
		ret = give_arrival(waits, process, &waits->due.items[arrived++], err);
	process->acts.count -= given;
	if (given)
		memmove(acts, acts + given, process->acts.count * sizeof(*acts));
	return ret;
}

/* The time up to which half of a full list lies, or MT_NO_TIME if neither is full. */
static int64_t forced_until(const struct process *process, size_t held_max)
{
	int64_t until_ns = MT_NO_TIME;

	for (size_t i = 0; process->acts.count >= held_max && i < held_max / 2; i++)
		until_ns = MT_MAX(until_ns, process->acts.items[i].at_ns);
	for (size_t i = 0; process->arrivals.count >= held_max && i < held_max / 2; i++)
		until_ns = MT_MAX(until_ns, process->arrivals.items[i].earliest_ns);
	return until_ns;
}

/* Before that time no write into the process is waiting for a completion to correct it. */
static int64_t settled_until(const struct process *process, int64_t known_ns)
{
	int64_t until_ns = known_ns - HOLD_NS;

	for (size_t i = 0; i < process->arrivals.count; i++) {
		const struct mt_arrival *arrival = &process->arrivals.items[i];

		if (arrival->in_flight &&
		    arrival->latest_ns >
			    known_ns - (arrival->unplaced ? UNPLACED_HOLD_NS : HOLD_NS))
			until_ns = MT_MIN(until_ns, mt_time_shift(arrival->earliest_ns, -1));
	}
	return until_ns;
}

/* Gives what no later record can change, and more if there is no room to hold it. */
static int give_settled(struct waits *waits, struct process *process, struct mt_error *err)
{
	const int64_t known_ns = waits->now_ns - process->skew_ns;
	const size_t held_max =
		waits->process_count > SMALL_JOB_PROCESSES ? HELD_MAX / 2 : HELD_MAX;
	int64_t forced_ns;
	size_t held;
	int ret;

	if (process->acts.count + process->arrivals.count < process->due_count &&
	    process->acts.count < held_max && process->arrivals.count < held_max &&
	    waits->now_ns - process->looked_ns < HOLD_NS)
		return 0;
	forced_ns = forced_until(process, held_max);
	if (process->skew_ns && forced_ns > known_ns)
		process->silence.doubtful_acts = HELD_MAX;
	ret = give_until(waits, process, MT_MAX(settled_until(process, known_ns), forced_ns), err);
	held = process->acts.count + process->arrivals.count;
	process->due_count = held + MT_MAX(held, BATCH);
	process->looked_ns = waits->now_ns;
	return ret;
}

static inline int add_act(struct waits *waits, struct mt_act *act, struct mt_error *err)
{
	struct process *process = process_of(waits, act->origin);
	struct mt_act *held;

	if (!process)
		return mt_fail_memory(err);
	act->after_break = process->had_break || process->damaged_blocks != waits->damaged_blocks;
	process->damaged_blocks = waits->damaged_blocks;
	process->had_break = false;
	/* A writer makes its QPs before it writes, so until then there is no write to wait for. */
	if (waits->process_count == 1)
		return give_act(waits, process, act, err);
	held = mt_vec_push(&process->acts);
	if (!held)
		return mt_fail_memory(err);
	*held = *act;
	return give_settled(waits, process, err);
}

static int on_entry(void *self, const struct mt_entry *entry, struct mt_error *err)
{
	struct waits *waits = self;
	const uint8_t kind = entry->record->kind;
	struct process *process;

	waits->now_ns = MT_MAX(waits->now_ns, entry->host_ns);
	if (mt_likely(kind != MT_LOSS && kind != MT_QP) || !mt_waits_follow(entry->record->origin))
		return 0;
	process = process_of(waits, entry->record->origin);
	if (!process)
		return mt_fail_memory(err);
	process->had_break = true;
	waits->damaged_blocks += mt_loss_may_be_anyones(entry->record);
	return 0;
}

static bool goes_out(enum mt_op op)
{
	return op != MT_OP_RECV && op != MT_OP_RDMA_READ;
}

static uint32_t sent_bytes(const struct mt_request *request)
{
	return goes_out(request->work.op) ?
		       (uint32_t)MT_MIN(mt_request_bytes(request), UINT32_MAX) :
		       0;
}

/* Returns how long the link takes over it. */
static double book_link(struct link *link, const struct mt_request *request, uint32_t bytes)
{
	const double takes_ns = MT_MIN(link->ns_per_byte * bytes, (double)MT_NS_PER_S * 100);

	link->pending_bytes += bytes;
	link->free_ns = mt_time_shift(MT_MAX(link->free_ns, request->post_ns), (int64_t)takes_ns);
	return takes_ns;
}

/*
 * Some links send one message after another, and others interleave those of different QPs. So a
 * write arrives between when its own QP's bytes have left and when all have.
 */
static struct mt_arrival book_queue(const struct waits *waits, const struct link *link,
				    const struct mt_request *request, double takes_ns)
{
	int64_t *queue_free_ns = mt_queue_data(&waits->analysis, request->queue);
	const uint32_t bytes = sent_bytes(request);

	*queue_free_ns =
		MT_MIN(MT_MAX(*queue_free_ns, request->post_ns) + (int64_t)(takes_ns * 0.8),
		       link->free_ns);
	return (struct mt_arrival){
		.writer = request->queue->origin,
		.sequence = request->sequence,
		.earliest_ns = *queue_free_ns,
		.latest_ns = link->free_ns,
		.bytes = bytes,
		.queue_index = request->queue->index,
		.in_flight = true,
		.unplaced = bytes >= MT_DATA_BYTES_MIN && !link->ns_per_byte,
	};
}

static int announce(struct waits *waits, const struct mt_queue *peer, struct mt_arrival arrival,
		    struct mt_error *err)
{
	struct process *target = process_of(waits, peer->origin);
	struct mt_arrival *held = target ? mt_vec_push(&target->arrivals) : NULL;
	int64_t offset_ns;

	if (!held)
		return mt_fail_memory(err);
	if (!mt_peer_clock_offset(waits->analysis.used, arrival.writer, peer->origin, &offset_ns))
		arrival.unplaced = true;
	arrival.earliest_ns =
		mt_time_shift(arrival.earliest_ns, offset_ns - (offset_ns ? MT_ACK_NS : 0));
	arrival.latest_ns = mt_time_shift(arrival.latest_ns, offset_ns);
	target->skew_ns = MT_MAX(target->skew_ns, -offset_ns);
	*held = arrival;
	return give_settled(waits, target, err);
}

static bool lacks_receive(const struct waits *waits, const struct mt_request *request,
			  const struct mt_queue *peer)
{
	int64_t offset_ns;

	return mt_op_traits(request->work.op) & MT_OP_TAKES_RECV &&
	       !(peer->srq ? peer->srq : peer)->recvs_pending &&
	       mt_peer_clock_offset(waits->analysis.used, request->queue->origin, peer->origin,
				    &offset_ns) &&
	       llabs(offset_ns) < SAME_TIME_NS;
}

static int follow_send(struct waits *waits, const struct mt_request *request,
		       const struct mt_queue *peer, struct mt_error *err)
{
	struct mt_waits_request *state = mt_request_data(&waits->analysis, request);
	const struct mt_origin *origin = request->queue->origin;
	struct mt_arrival arrival;
	struct link *link;
	double takes_ns;

	if (!mt_vec_reserve(&waits->links, (size_t)origin->index + 1))
		return mt_fail_memory(err);
	link = &waits->links.items[origin->index];
	takes_ns = book_link(link, request, sent_bytes(request));
	if (peer ? peer->origin->process == origin->process : !waits->booking)
		return 0;
	arrival = book_queue(waits, link, request, takes_ns);
	if (waits->booking && mt_op_is_silent_write(request->work.op))
		waits->booking->booked(waits->booking->arg, request, &arrival);
	if (!peer)
		return 0;
	state->lacked_receive = lacks_receive(waits, request, peer);
	state->announced = mt_op_is_silent_write(request->work.op);
	return state->announced ? announce(waits, peer, arrival, err) : 0;
}

static int on_posted(void *self, const struct mt_request *request, struct mt_error *err)
{
	struct waits *waits = self;
	const struct mt_queue *peer = mt_recorded_peer(request->connection);
	struct mt_act act = {
		.origin = request->queue->origin,
		.peer = peer ? peer->origin : NULL,
		.sequence = request->sequence,
		.at_ns = request->post_ns,
		.bytes = sent_bytes(request),
		.action = request->work.op == MT_OP_RECV ? MT_ACTION_RECEIVE : MT_ACTION_SEND,
	};
	int ret;

	if (request->post_ns == MT_NO_TIME || request->queue->is_wire ||
	    !mt_waits_follow(act.origin))
		return 0;
	/* A filter may give a receive only once it has completed, long after its post. */
	if (act.action == MT_ACTION_RECEIVE && request->outcome != MT_PENDING)
		return 0;
	ret = add_act(waits, &act, err);
	if (ret || (waits->process_count == 1 && !waits->booking) || !goes_out(request->work.op))
		return ret;
	return follow_send(waits, request, peer, err);
}

static int by_sequence(const void *key, const void *item)
{
	const uint64_t sequence = *(const uint64_t *)key;
	const struct mt_arrival *arrival = item;

	return (sequence > arrival->sequence) - (sequence < arrival->sequence);
}

/* An unsignaled flag cannot overtake the data before it. */
static void keep_order(const struct process *target, const struct mt_arrival *arrival)
{
	const size_t at = (size_t)(arrival - target->arrivals.items);

	for (size_t i = at + 1; i < MT_MIN(target->arrivals.count, at + FOLLOWERS_MAX); i++) {
		struct mt_arrival *next = &target->arrivals.items[i];

		if (next->queue_index != arrival->queue_index)
			continue;
		next->earliest_ns = MT_MAX(next->earliest_ns, arrival->earliest_ns);
		next->latest_ns = MT_MAX(next->latest_ns, arrival->latest_ns);
		return;
	}
}

/* A completion says when a write arrived, or by when. */
static void correct_arrival(struct waits *waits, const struct mt_request *request)
{
	const struct mt_queue *peer = mt_recorded_peer(request->connection);
	const struct process *target = peer ? find_process(waits, peer->origin) : NULL;
	struct mt_arrival *arrival = NULL;
	int64_t offset_ns, done_ns;
	bool placed;

	if (target && target->arrivals.count)
		arrival = bsearch(&request->sequence, target->arrivals.items,
				  target->arrivals.count, sizeof(*arrival), by_sequence);
	if (arrival)
		arrival->in_flight = false;
	if (!arrival || request->status != MT_STATUS_SUCCESS || request->done_by_ns == MT_NO_TIME)
		return;
	placed = mt_peer_clock_offset(waits->analysis.used, arrival->writer, peer->origin,
				      &offset_ns);
	done_ns = mt_time_shift(request->done_by_ns, offset_ns);
	mt_arrival_complete(arrival, done_ns, request->complete_clock == MT_CLOCK_NIC && placed);
	keep_order(target, arrival);
}

static void measure_link(struct link *link, const struct mt_request *request)
{
	const struct mt_covered_run *run = request->covered;
	const int64_t done_ns = request->complete_ns;

	link->pending_bytes -= MT_MIN(link->pending_bytes, sent_bytes(request));
	if (!run || done_ns == MT_NO_TIME || run->service_ns == MT_NO_TIME)
		return;
	/* Where the run's posts were spread out, the last alone gives a rate. */
	const bool dense = run->posting_ns <= run->service_ns / 2;
	const uint64_t bytes = dense ? run->bytes : sent_bytes(request);
	const int64_t from_ns =
		MT_MAX(dense ? run->start_ns : request->post_ns, link->last_done_ns);

	if (bytes >= MT_DATA_BYTES_MIN && done_ns > from_ns) {
		const double ns_per_byte = (double)(done_ns - from_ns) / (double)bytes;

		/* It falls at once and rises slowly, since a wait for the peer inflates a sample.
		 */
		link->ns_per_byte = link->ns_per_byte && ns_per_byte > link->ns_per_byte ?
					    link->ns_per_byte * 0.875 + ns_per_byte * 0.125 :
					    ns_per_byte;
	}
	link->last_done_ns = MT_MAX(link->last_done_ns, done_ns);
	if ((double)(link->free_ns - done_ns) > link->ns_per_byte * (double)link->pending_bytes)
		link->free_ns =
			done_ns + (int64_t)(link->ns_per_byte * (double)link->pending_bytes);
}

static int on_retired(void *self, const struct mt_request *request, struct mt_error *err)
{
	struct waits *waits = self;
	const struct mt_waits_request *state = mt_request_data(&waits->analysis, request);
	const struct mt_queue *peer = mt_recorded_peer(request->connection);
	const uint32_t origin = request->queue->origin->index;
	const bool receive = request->work.op == MT_OP_RECV;

	if (request->queue->is_wire || !mt_waits_follow(request->queue->origin))
		return 0;
	if (origin < waits->links.capacity && goes_out(request->work.op) &&
	    request->post_ns != MT_NO_TIME)
		measure_link(&waits->links.items[origin], request);
	if (state->announced)
		correct_arrival(waits, request);
	if (request->status != MT_STATUS_SUCCESS || request->poll_ns == MT_NO_TIME ||
	    request->queue->origin->method == MT_BY_LOG)
		return 0;
	return add_act(
		waits,
		&(struct mt_act){
			.origin = request->queue->origin,
			.peer = peer && (receive || state->lacked_receive) ? peer->origin : NULL,
			.sequence = request->sequence,
			.at_ns = request->poll_ns,
			.ready_ns = request->complete_ns,
			.bytes = receive ? (uint32_t)mt_request_bytes(request) : 0,
			.connection = request->connection ? request->connection->index + 1 : 0,
			.action = MT_ACTION_POLL,
			.cause = receive ? MT_CAUSE_MESSAGE : MT_CAUSE_COMPLETION,
		},
		err);
}

static int update(void *self, struct mt_error *err)
{
	struct waits *waits = self;
	int ret = 0;

	if (!mt_join_notes(waits->analysis.join)->finished)
		return 0;
	for (size_t i = 0; !ret && i < waits->processes.capacity; i++) {
		struct process *process = waits->processes.items[i];

		ret = process ? give_until(waits, process, INT64_MAX, err) : 0;
	}
	return ret;
}

static void free_process(struct process *process)
{
	if (!process)
		return;
	free(process->acts.items);
	free(process->arrivals.items);
	free(process);
}

static void release(void *self)
{
	struct waits *waits = self;

	for (size_t i = 0; i < waits->processes.capacity; i++)
		free_process(waits->processes.items[i]);
	free(waits->processes.items);
	free(waits->links.items);
	free(waits->due.items);
}

const struct mt_analysis_ops mt_waits_analysis = {
	.state_bytes = sizeof(struct waits),
	.queue_bytes = sizeof(int64_t),
	.request_bytes = sizeof(struct mt_waits_request),
	.uses = &mt_peer_clock_analysis,
	.entry = on_entry,
	.posted = on_posted,
	.retired = on_retired,
	.update = update,
	.release = release,
};

int mt_waits_listen(const struct mt_analysis *analysis, const struct mt_wait_listener *listener,
		    struct mt_error *err)
{
	struct waits *waits = (struct waits *)analysis;

	if (waits->listener_count == LISTENERS_MAX)
		return mt_fail(err, E2BIG, "at most %d analyses can follow the waits",
			       LISTENERS_MAX);
	if (listener->booked)
		waits->booking = &waits->listeners[waits->listener_count];
	waits->listeners[waits->listener_count++] = *listener;
	return 0;
}

struct mt_reaction *mt_waits_reaction(const struct mt_analysis *waits)
{
	return &((struct waits *)waits)->reaction;
}

int64_t mt_waits_prompt_ns(const struct mt_analysis *waits)
{
	return mt_reaction_prompt_ns(&((const struct waits *)waits)->reaction);
}
