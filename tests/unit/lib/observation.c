#include "tests/unit/lib/observation.h"

#include <stdio.h>

#include "capture/input.h"
#include "decode/pass.h"
#include "tests/unit/lib/random_job.h"

struct watch {
	struct observation seen;
	const struct observer *observer;
	const struct mt_join *join;
	struct mt_source_factory inputs;
	struct mt_source source, *inner;
};

static void note(struct watch *watch, const uint64_t *values, size_t bytes)
{
	watch->seen.digest = mt_hash(values, bytes, watch->seen.digest);
}

#define NOTE(...) \
	note(watch, (const uint64_t[]){ __VA_ARGS__ }, sizeof((uint64_t[]){ __VA_ARGS__ }))

static void note_record(struct watch *watch, const struct mt_record *record)
{
	if (record)
		NOTE(mt_hash(record->data, record->size, 0), record->origin->pid, record->host_ns,
		     record->wr_id, record->position, record->number, record->generation,
		     record->tid, record->flags & MT_STORED_FLAGS, record->kind, record->qp_type);
}

static void note_queue(struct watch *watch, const struct mt_queue *queue)
{
	if (queue)
		NOTE(queue->index, queue->number, queue->generation, queue->created_ns,
		     queue->destroyed_ns, queue->error_ns, queue->stopped_ns, queue->send_cqn,
		     queue->recv_cqn, queue->closed, queue->process->latest_ns,
		     queue->process->cut_ns, queue->process->unsure_to_ns);
}

static void note_depths(struct watch *watch, const struct mt_queue *queue)
{
	if (queue)
		NOTE(queue->sends_pending, queue->recvs_pending,
		     queue->srq ? queue->srq->recvs_pending : 0, queue->type, queue->type_guessed);
}

static void note_request(struct watch *watch, const struct mt_request *request)
{
	const struct mt_covered_run *run = request->covered;

	note_record(watch, request->posting);
	note_record(watch, request->completing);
	NOTE(request->queue->index, request->gaps, request->post_ns, request->at_ns,
	     request->connection ? request->connection->index + 1 : 0, request->outcome,
	     request->status, request->unsignaled_tail, request->nic_ns, request->poll_ns,
	     request->nic_error_ns, request->complete_ns, request->done_by_ns, request->work.length,
	     request->work.traits, request->work.qp_type);
	if (run)
		NOTE(run->bytes, run->largest_bytes, run->requests, run->start_ns, run->service_ns,
		     run->posting_ns);
}

static int on_entry(void *arg, const struct mt_entry *entry, struct mt_error *err)
{
	struct watch *watch = arg;

	(void)err;
	note_record(watch, entry->record);
	NOTE(entry->host_ns, entry->nic_ns, entry->nic_error_ns, entry->at_ns, entry->event,
	     mt_join_gaps(watch->join));
	note_queue(watch, entry->queue);
	note_depths(watch, entry->queue);
	if (entry->request)
		note_request(watch, entry->request);
	watch->seen.entries += mt_kind_is_entry(entry->record->kind);
	watch->seen.losses += entry->record->kind == MT_LOSS;
	return 0;
}

static int on_posted(void *arg, const struct mt_request *request, struct mt_error *err)
{
	struct watch *watch = arg;

	(void)err;
	NOTE(request->sequence);
	if (request->outcome == MT_PENDING && request->work.op != MT_OP_RECV)
		note_depths(watch, mt_recorded_peer(request->connection));
	return 0;
}

static int on_retired(void *arg, const struct mt_request *request, struct mt_error *err)
{
	struct watch *watch = arg;

	(void)err;
	NOTE(request->sequence, request->depth);
	note_request(watch, request);
	note_queue(watch, request->queue);
	note_depths(watch, request->queue);
	watch->seen.requests++;
	return 0;
}

static void note_end(struct watch *watch)
{
	const struct mt_join *join = watch->join;
	const struct mt_join_notes *notes = mt_join_notes(join);
	/* With nothing selected, an inferred peer is no request's. */
	const bool infers = watch->observer->sees_inferred_peers &&
			    (watch->seen.entries || watch->seen.requests);

	NOTE(notes->entries, notes->objects, notes->lost_entries, notes->losses,
	     notes->compressed_cqes, notes->page_faults, notes->sampled_times, notes->bounded_times,
	     notes->aborted_wqes, notes->evicted_requests, notes->runs, notes->unknown_rate,
	     notes->guessed_realtime, notes->timed, notes->untimed, mt_join_gaps(join),
	     mt_join_start_ns(join));
	for (size_t i = 0; i < mt_join_queue_count(join); i++)
		note_queue(watch, mt_join_queue(join, i));
	for (size_t i = 0; i < mt_join_connection_count(join); i++) {
		const struct mt_connection *connection = mt_join_connection(join, i);
		const struct mt_queue *peer = mt_connection_peer(
			connection, infers ? MT_PEER_AMBIGUOUS : MT_PEER_RECORDED);

		NOTE(connection->queue->index, connection->peer_qpn, peer ? peer->index : 0,
		     peer ? connection->basis : 0);
	}
	watch->seen.records = notes->entries;
}

static int count_next(struct mt_source *source, const struct mt_record **record,
		      struct mt_error *err)
{
	struct watch *watch = MT_CONTAINER(source, struct watch, source);
	const int ret = watch->inner->next(watch->inner, record, err);

	watch->seen.records_read += ret == 1 && mt_kind_is_entry((*record)->kind);
	return ret;
}

static void count_close(struct mt_source *source)
{
	struct watch *watch = MT_CONTAINER(source, struct watch, source);

	watch->inner->close(watch->inner);
}

static int open_selected(void *arg, const struct mt_block_selection *selection,
			 struct mt_source **source, struct mt_error *err)
{
	struct watch *watch = arg;

	watch->source = (struct mt_source){ .next = count_next, .close = count_close };
	*source = &watch->source;
	return selection ? watch->inputs.open_selected(watch->inputs.arg, selection, &watch->inner,
						       err) :
			   watch->inputs.open(watch->inputs.arg, &watch->inner, err);
}

static int open_all(void *arg, struct mt_source **source, struct mt_error *err)
{
	return open_selected(arg, NULL, source, err);
}

struct observation observe(const struct observer *observer, const int *fds, size_t count,
			   bool reads_all)
{
	const struct mt_join_options options = { .filter = &observer->filter,
						 .without_peers = !observer->sees_inferred_peers,
						 .reads_all = reads_all };
	const struct mt_analysis_ops ops = {
		.entry = on_entry,
		.posted = observer->sees_requests ? on_posted : NULL,
		.retired = observer->sees_requests ? on_retired : NULL,
	};
	struct watch watch = { .observer = observer };
	const struct mt_source_factory counted = { open_all, &watch, open_selected };
	char names[RANDOM_JOB_FILES_MAX][32];
	const char *paths[RANDOM_JOB_FILES_MAX];
	struct mt_inputs *inputs;
	struct mt_pass *pass;
	struct mt_error err;

	for (size_t i = 0; i < count; i++) {
		snprintf(names[i], sizeof(names[i]), "/proc/self/fd/%d", fds[i]);
		paths[i] = names[i];
	}
	if (mt_inputs_new(paths, count, NULL, &inputs, &err) ||
	    mt_pass_new(&options, &pass, &err) || mt_pass_add(pass, &ops, &watch, NULL, &err))
		abort();
	watch.inputs = mt_inputs_factory(inputs);
	watch.join = mt_pass_join(pass);
	watch.seen.status = mt_pass_read(pass, &counted, NULL, &err);
	note_end(&watch);
	mt_pass_free(pass);
	mt_inputs_free(inputs);
	return watch.seen;
}
