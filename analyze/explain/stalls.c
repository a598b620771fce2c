/* What was still outstanding, on which queue and for how long. */
#include "analyze/explain/internal.h"
#include "base/units.h"

/* A log does not give the depth of a queue. */
#define LONG_UNSIGNALED_RUN 16
/* With a higher timeout than this, each try takes over a second. */
#define PATIENT_TIMEOUT 17

static bool is_lone_dump(const struct mt_diagnosis *diagnosis, const struct mt_request *request)
{
	if (request->posting->flags & MT_ERROR_DUMP)
		return true;
	for (size_t i = 0; i < diagnosis->lone_wqes.count; i++) {
		const struct mt_request_ref *paired = &diagnosis->lone_wqes.items[i];

		if (paired->origin == request->queue->origin &&
		    paired->number == request->queue->number &&
		    paired->work.index == request->work.index)
			return true;
	}
	return false;
}

/*
 * How far a running recording has got with this queue's process, if the queue may still be in use;
 * or MT_NO_TIME. The collector can be seconds behind the job.
 */
static int64_t recorded_until_ns(const struct mt_diagnosis *diagnosis, const struct mt_queue *queue)
{
	if (!mt_join_notes(diagnosis->analysis.join)->still_written || queue->closed ||
	    queue->process->cut_ns != MT_NO_TIME)
		return MT_NO_TIME;
	return queue->process->latest_ns;
}

/* A running job always has receives posted, and sends on their way. */
static bool is_in_flight(const struct mt_diagnosis *diagnosis, const struct mt_request *request)
{
	const int64_t read_ns = recorded_until_ns(diagnosis, request->queue);

	return read_ns != MT_NO_TIME && request->post_ns != MT_NO_TIME &&
	       (request->work.op == MT_OP_RECV || read_ns - request->post_ns < MT_IN_FLIGHT_NS);
}

/* Until when its requests are known to have been outstanding. */
static int64_t watched_until_ns(const struct mt_diagnosis *diagnosis, const struct mt_queue *queue)
{
	if (queue->stopped_ns != MT_NO_TIME)
		return queue->stopped_ns;
	if (!queue->closed && queue->process->cut_ns != MT_NO_TIME)
		return queue->process->cut_ns;
	return recorded_until_ns(diagnosis, queue) != MT_NO_TIME ? queue->process->latest_ns :
								   diagnosis->now_ns;
}

int mt_stalls_retired(struct mt_diagnosis *diagnosis, const struct mt_request *request,
		      struct mt_error *err)
{
	const struct mt_queue *queue = request->queue;
	const bool receive = request->work.op == MT_OP_RECV;
	struct mt_queue_notes *notes = mt_notes_of(diagnosis, queue);
	struct mt_outstanding *outstanding;
	const bool stopped = queue->stopped_ns != MT_NO_TIME;
	bool given_up;

	/* A program that gives up on a hung send may flush it on its way out. */
	given_up = stopped && !receive && request->status == MT_STATUS_FLUSH &&
		   request->post_ns <= queue->stopped_ns;
	if (request->status == MT_STATUS_SUCCESS && request->outcome == MT_COMPLETED) {
		notes->last_completion_ns = MT_MAX(request->poll_ns, request->complete_ns);
		notes->has_completion = true;
	}
	if ((request->outcome != MT_OUTSTANDING && !given_up) || !request->posting ||
	    is_lone_dump(diagnosis, request) || is_in_flight(diagnosis, request))
		return 0;
	/* A library that drives its own rings keeps them full of receives, whatever it waits for.
	 */
	if (receive && mt_request_first_seen(request))
		return 0;
	/* Nothing on the wire answers an unreliable message. */
	if (queue->is_wire && (queue->type == MT_QP_UC || queue->type == MT_QP_UD))
		return 0;
	if (!notes->outstanding && !(notes->outstanding = calloc(1, sizeof(*notes->outstanding))))
		return mt_fail_memory(err);
	outstanding = notes->outstanding;
	if (!outstanding->sends && (!receive || !outstanding->receives)) {
		mt_request_ref_take(&outstanding->oldest, request);
		outstanding->connection = request->connection;
	}
	outstanding->stopped = stopped;
	outstanding->ended_ns = watched_until_ns(diagnosis, queue);
	outstanding->receives += receive;
	outstanding->sends += !receive;
	outstanding->signaled_sends +=
		!receive && (queue->is_wire || request->work.traits & MT_WQE_SIGNALED);
	return 0;
}

/* A signaled send must complete; a posted receive may just be idle. */
static bool more_telling(const struct mt_stall *a, const struct mt_stall *b)
{
	if (!a->signaled_sends != !b->signaled_sends)
		return a->signaled_sends;
	if (!a->sends != !b->sends)
		return a->sends;
	return a->waited_ns > b->waited_ns;
}

static void say_ending(const struct mt_diagnosis *diagnosis, const struct mt_queue *queue,
		       struct mt_text *text)
{
	const struct mt_process *process = queue->process;

	if (mt_notes_of(diagnosis, queue)->outstanding->stopped)
		mt_text_append(text, "when the program moved it to the error state");
	else if (queue->destroyed_ns != MT_NO_TIME)
		mt_text_append(text, "when it was destroyed");
	else if (process->ending == MT_SIGNALED)
		mt_text_append(text, "when signal %u ended the process", process->code);
	else if (recorded_until_ns(diagnosis, queue) != MT_NO_TIME)
		mt_text_append(text, "when the running recording was read");
	else
		mt_text_append(text, "when the %s ended", process->ended ? "process" : "input");
}

static void word_stall(const struct mt_diagnosis *diagnosis, const struct mt_queue *queue,
		       struct mt_stall *stall)
{
	const struct mt_queue_notes *notes = mt_notes_of(diagnosis, queue);
	const int64_t quiet_ns =
		notes->has_completion ?
			mt_elapsed_ns(notes->last_completion_ns, notes->outstanding->ended_ns) :
			MT_NO_TIME;
	const struct mt_queue *peer = mt_recorded_peer(notes->outstanding->connection);
	struct mt_text *text = &stall->text;
	struct mt_text gone = { "" };

	mt_text_append(text, "%s 0x%x", queue->is_srq ? "SRQ" : "QP", queue->number);
	mt_append_origin(text, queue->origin);
	mt_text_append(text, " had ");
	if (stall->sends)
		mt_text_append(text, "%s send%s%s%s", mt_show_count(stall->sends).text,
			       mt_plural(stall->sends),
			       stall->signaled_sends ? "" : " (unsignaled, so perhaps done)",
			       stall->receives ? " and " : "");
	if (stall->receives)
		mt_text_append(text, "%s receive%s", mt_show_count(stall->receives).text,
			       mt_plural(stall->receives));
	mt_text_append(text, " outstanding ");
	say_ending(diagnosis, queue, text);
	if (stall->waited_ns != MT_NO_TIME)
		mt_text_append(text, ", the oldest for %s",
			       mt_show_ns((double)stall->waited_ns).text);
	if (stall->sends) {
		mt_text_append(text, ": ");
		mt_append_request(text, &stall->oldest);
		mt_append_buffers(text, &stall->oldest);
	}
	mt_text_append(text, ".");
	if (quiet_ns != MT_NO_TIME && quiet_ns >= 0 && stall->waited_ns != MT_NO_TIME)
		mt_text_append(text, " Its last completion came %s before that end.",
			       mt_show_ns((double)quiet_ns).text);
	if (peer && stall->signaled_sends &&
	    mt_tell_peer_gone(diagnosis, queue, peer, notes->outstanding->ended_ns, &gone))
		mt_text_append(text, " %s", gone.text);
}

void mt_stalls_finish(struct mt_diagnosis *diagnosis, const struct mt_join *join)
{
	struct mt_diagnosis_result *result = &diagnosis->result;
	const struct mt_queue *queues[MT_STALLS_MAX] = { NULL };

	for (size_t i = 0; i < mt_join_queue_count(join); i++) {
		const struct mt_outstanding *outstanding =
			mt_notes_of(diagnosis, mt_join_queue(join, i))->outstanding;
		struct mt_stall stall;
		uint32_t at;

		if (!outstanding)
			continue;
		stall = (struct mt_stall){
			.oldest = outstanding->oldest,
			.sends = outstanding->sends,
			.signaled_sends = outstanding->signaled_sends,
			.receives = outstanding->receives,
			.waited_ns =
				mt_elapsed_ns(outstanding->oldest.post_ns, outstanding->ended_ns),
		};
		/* A log's times are those of its lines, and it need not show completions at all. */
		if (outstanding->oldest.origin->method == MT_BY_LOG || stall.waited_ns < 0)
			stall.waited_ns = MT_NO_TIME;
		result->stalled_queues++;
		result->outstanding_sends += stall.sends;
		result->outstanding_receives += stall.receives;
		if (result->stall_count == MT_STALLS_MAX &&
		    !more_telling(&stall, &result->stalls[MT_STALLS_MAX - 1]))
			continue;
		result->stall_count += result->stall_count < MT_STALLS_MAX;
		for (at = result->stall_count - 1;
		     at && more_telling(&stall, &result->stalls[at - 1]); at--) {
			result->stalls[at] = result->stalls[at - 1];
			queues[at] = queues[at - 1];
		}
		result->stalls[at] = stall;
		queues[at] = mt_join_queue(join, i);
	}
	for (uint32_t i = 0; i < result->stall_count; i++)
		word_stall(diagnosis, queues[i], &result->stalls[i]);
	diagnosis->stalled = queues[0];
}

static void say_oldest(struct mt_text *text, const struct mt_stall *stall, uint64_t count)
{
	mt_text_append(text, "%s on %s 0x%x", count == 1 ? "" : ", the oldest",
		       stall->oldest.in_srq ? "SRQ" : "QP", stall->oldest.number);
	if (stall->waited_ns != MT_NO_TIME)
		mt_text_append(text, " for %s", mt_show_ns((double)stall->waited_ns).text);
	mt_text_append(text, ".");
}

static void conclude_sends(struct mt_diagnosis *diagnosis)
{
	struct mt_diagnosis_result *result = &diagnosis->result;
	const struct mt_stall *stall = &result->stalls[0];
	const enum mt_method method = stall->oldest.origin->method;
	const struct mt_queue *queue = diagnosis->stalled;
	const struct mt_finding *cause = NULL;

	mt_text_append(&result->headline, "No error, but %s send%s still outstanding",
		       mt_show_count(result->outstanding_sends).text,
		       result->outstanding_sends == 1 ? " was" : "s were");
	say_oldest(&result->headline, stall, result->outstanding_sends);
	for (size_t i = 0; i < result->audit->finding_count && !cause; i++)
		if (result->audit->findings[i]->kind == MT_NO_RECEIVE ||
		    result->audit->findings[i]->kind == MT_UNSIGNALED_FULL)
			cause = result->audit->findings[i];
	if (cause) {
		if (!cause->fault)
			mt_text_list_add(&result->facts, "%s", cause->text.text);
		mt_text_list_add(&result->steps, "%s", cause->advice);
		return;
	}
	if (method == MT_BY_LOG || method == MT_BY_PCAP)
		mt_text_list_add(&result->causes, "The %s stops before their completions.",
				 method == MT_BY_LOG ? "log, whose last lines are lost in a kill," :
						       "capture");
	else if (queue->destroyed_ns != MT_NO_TIME)
		mt_text_list_add(
			&result->causes,
			"The program ended without waiting for them, as a timed run does.");
	else
		mt_text_list_add(&result->causes,
				 "The program stopped polling that CQ, or was ended in mid-run.");
	if (queue->type == MT_QP_UC || queue->type == MT_QP_UD)
		return;
	if (result->wire_events[MT_WIRE_RETRANSMISSION] > result->wire_events[MT_WIRE_RNR])
		mt_text_list_add(&result->causes,
				 "The peer does not answer, however often it is asked.");
	else if (!queue->attr || !queue->attr->timeout || queue->attr->timeout > PATIENT_TIMEOUT)
		mt_text_list_add(
			&result->causes,
			"The peer does not answer, and the QP's timeout is 0 or very long.");
	if (mt_recorded_peer(mt_notes_of(diagnosis, queue)->outstanding->connection))
		return;
	if (mt_op_traits(stall->oldest.work.op) & MT_OP_TAKES_RECV &&
	    (!queue->attr || queue->attr->rnr_retry == 7))
		mt_text_list_add(&result->causes,
				 "The peer has no receive posted, and with rnr_retry 7 a send "
				 "waits for ever.");
	mt_text_list_add(&result->steps,
			 "Look at the peer of that QP: is it alive, and has it posted receives? "
			 "With its trace too, that is checked.");
}

/* Whether some queue was left with receives, and not taken down in order. */
static bool was_left_waiting(const struct mt_diagnosis *diagnosis, const struct mt_join *join)
{
	for (size_t i = 0; i < mt_join_queue_count(join); i++) {
		const struct mt_queue *queue = mt_join_queue(join, i);
		const struct mt_outstanding *outstanding =
			mt_notes_of(diagnosis, queue)->outstanding;

		if (outstanding && outstanding->receives && queue->destroyed_ns == MT_NO_TIME &&
		    (queue->process->ending != MT_EXITED || queue->process->code))
			return true;
	}
	return false;
}

static bool has_full_queue(const struct mt_audit_result *audit)
{
	for (size_t i = 0; i < audit->finding_count; i++)
		if (audit->findings[i]->kind == MT_UNSIGNALED_FULL)
			return true;
	return false;
}

void mt_stalls_conclude(struct mt_diagnosis *diagnosis, const struct mt_join *join)
{
	struct mt_diagnosis_result *result = &diagnosis->result;
	const struct mt_stall *stall = &result->stalls[0];

	if (result->stall_count && !result->completions &&
	    stall->oldest.origin->method == MT_BY_LOG) {
		mt_text_append(
			&result->headline,
			"No error. The log has %s WQE%s and no completions, so it does not show what "
			"finished.",
			mt_show_count(diagnosis->postings).text, mt_plural(diagnosis->postings));
		if (!stall->signaled_sends && stall->sends >= LONG_UNSIGNALED_RUN)
			mt_text_list_add(
				&result->causes,
				"None on QP 0x%x is signaled. Only a polled completion frees slots, so "
				"its send queue fills and posts fail with ENOMEM.",
				stall->oldest.number);
	} else if (result->stall_count &&
		   (stall->signaled_sends || has_full_queue(result->audit))) {
		result->verdict = MT_UNFINISHED;
		conclude_sends(diagnosis);
	} else if (was_left_waiting(diagnosis, join)) {
		result->verdict = MT_UNFINISHED;
		while (!stall->receives && stall + 1 < result->stalls + result->stall_count)
			stall++;
		mt_text_append(&result->headline,
			       "No error, and no send was waiting; %s receive%s still outstanding",
			       mt_show_count(result->outstanding_receives).text,
			       result->outstanding_receives == 1 ? " was" : "s were");
		say_oldest(&result->headline, stall, result->outstanding_receives);
		mt_text_list_add(
			&result->causes,
			"If the program hung, it was waiting for a peer that did not send.");
		mt_text_list_add(&result->steps, "%s", mt_hang_next_step(diagnosis));
	} else if (!result->audit->requests) {
		mt_text_append(&result->headline, "No error, and no request either%s.",
			       diagnosis->analysis.filter ? " in what the filters select" : "");
	} else if (mt_join_notes(join)->still_written) {
		mt_text_append(&result->headline,
			       "No error in %s request%s so far; the recording is still running.",
			       mt_show_count(result->audit->requests).text,
			       mt_plural(result->audit->requests));
	} else {
		mt_text_append(&result->headline, "No error in %s request%s, and %s.",
			       mt_show_count(result->audit->requests).text,
			       mt_plural(result->audit->requests),
			       result->stall_count ? "no signaled send was left waiting" :
						     "nothing was left outstanding");
	}
}
