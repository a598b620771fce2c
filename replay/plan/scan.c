#include "replay/plan/scan.h"

#include "replay/plan/access.h"

#define JOB_SPANS_MAX (1U << 18)

uint64_t mt_process_key(const struct mt_origin *origin)
{
	/* The runs of one log follow each other, as if from one process. */
	if (origin->method == MT_BY_LOG)
		return mt_hash(origin->host, strlen(origin->host), origin->instance) | 1;
	return (uint64_t)origin->process << 1;
}

struct mt_posting_thread *mt_scan_poster(struct mt_scan *scan, const struct mt_origin *origin,
					 uint32_t tid)
{
	const uint64_t process = mt_process_key(origin);
	struct mt_posting_thread *poster = mt_map_get(&scan->posters, process, tid);

	if (poster)
		return poster;
	poster = malloc(sizeof(*poster));
	if (!poster || !mt_map_put(&scan->posters, process, tid, poster)) {
		free(poster);
		return NULL;
	}
	*poster = (struct mt_posting_thread){ (uint32_t)scan->posters.count - 1 };
	if (!mt_map_get(&scan->first_posters, process, 0) &&
	    !mt_map_put(&scan->first_posters, process, 0, poster))
		return NULL;
	return poster;
}

struct mt_posting_thread *mt_scan_find_poster(const struct mt_scan *scan,
					      const struct mt_origin *origin, uint32_t tid,
					      bool or_any)
{
	const uint64_t process = mt_process_key(origin);
	struct mt_posting_thread *poster = mt_map_get(&scan->posters, process, tid);

	return poster || !or_any ? poster : mt_map_get(&scan->first_posters, process, 0);
}

static bool is_dci_as_rc(const struct mt_scan *scan, const struct mt_queue *queue,
			 const struct mt_connection *connection)
{
	return connection && connection->datagram && queue->attr && queue->attr->type == MT_QP_DC &&
	       queue->attr->srqn == MT_NO_NUMBER && !mt_plan_keeps_dc(scan->options);
}

/* Tells the usages of a queue apart. */
static uint64_t usage_key(const struct mt_scan *scan, const struct mt_queue *queue,
			  const struct mt_connection *connection)
{
	if (is_dci_as_rc(scan, queue, connection))
		return UINT64_C(1) << 32 | connection->index;
	return connection ? connection->ordinal : 0;
}

struct mt_queue_usage *mt_scan_usage(const struct mt_scan *scan, const struct mt_queue *queue,
				     const struct mt_connection *connection)
{
	return mt_map_get(&scan->usage_by_key, queue->index, usage_key(scan, queue, connection));
}

/* NULL when out of memory. */
static struct mt_queue_usage *usage_of(struct mt_scan *scan, const struct mt_request *request)
{
	const struct mt_connection *connection = request->connection;
	struct mt_queue_usage *usage = mt_scan_usage(scan, request->queue, connection);

	if (!usage) {
		if (!mt_vec_reserve(&scan->usages, scan->usages.count + 1) ||
		    !mt_vec_reserve(&scan->sends_by_process,
				    (size_t)request->queue->origin->process + 1))
			return NULL;
		usage = calloc(1, sizeof(*usage));
		if (!usage)
			return NULL;
		usage->queue = request->queue;
		usage->key = usage_key(scan, request->queue, connection);
		usage->end = usage->sender = MT_NONE;
		scan->usages.items[scan->usages.count++] = usage;
		if (!mt_map_put(&scan->usage_by_key, request->queue->index, usage->key, usage))
			return NULL;
	}
	if (connection && (!connection->datagram || usage->key))
		usage->connection = connection;
	return usage;
}

static uint64_t *sends_of(const struct mt_scan *scan, const struct mt_queue_usage *usage)
{
	return &scan->sends_by_process.items[usage->queue->origin->process];
}

/* Its place among the sends of its usage. */
static uint64_t *ordinal_in_usage(const struct mt_scan *scan, const struct mt_request *request)
{
	return mt_request_data(scan->analysis, request);
}

static void note_message(struct mt_stream_of_messages *stream,
			 const struct mt_replay_op *replayed_op)
{
	stream->count++;
	if (mt_replay_op_is_send(replayed_op))
		stream->largest_send_bytes = MT_MAX(stream->largest_send_bytes, replayed_op->bytes);
}

/* Past the limit on connections, only the QP number tells destinations apart. */
static uint64_t destination_of(const struct mt_request *request)
{
	return request->connection ? UINT64_C(1) << 32 | request->connection->index :
				     request->work.remote_qpn;
}

struct mt_datagram_route *mt_scan_route(const struct mt_scan *scan,
					const struct mt_request *request)
{
	return mt_map_get(&scan->route_by_key, request->queue->index, destination_of(request));
}

uint64_t mt_scan_destination(const struct mt_scan *scan, const struct mt_request *request)
{
	return request->queue->type == MT_QP_DC && mt_plan_keeps_dc(scan->options) ?
		       destination_of(request) :
		       0;
}

uint32_t mt_scan_target(const struct mt_scan *scan, const struct mt_queue_usage *usage,
			uint64_t destination)
{
	const struct mt_datagram_route *route;

	if (usage->type != MT_QP_DC)
		return mt_type_is_connected(usage->type) ? usage->sender : MT_NONE;
	route = mt_map_get(&scan->route_by_key, usage->queue->index, destination);
	return route ? route->end : MT_NONE;
}

static int note_datagram(struct mt_scan *scan, struct mt_queue_usage *usage,
			 const struct mt_request *request, const struct mt_replay_op *replayed_op,
			 struct mt_error *err)
{
	struct mt_datagram_route *route = mt_scan_route(scan, request);

	if (!route) {
		if (scan->routes.count == MT_QUEUES_MAX && mt_type_is_connected(replayed_op->type))
			return 0;
		if (scan->routes.count == MT_QUEUES_MAX)
			return mt_fail(
				err, E2BIG,
				"datagrams or DC requests go to more than %d places; choose some with --qpn",
				MT_QUEUES_MAX);
		if (!mt_vec_reserve(&scan->routes, scan->routes.count + 1))
			return mt_fail_memory(err);
		route = calloc(1, sizeof(*route));
		if (!route)
			return mt_fail_memory(err);
		scan->routes.items[scan->routes.count++] = route;
		*route = (struct mt_datagram_route){ .from = usage,
						     .connection = request->connection,
						     .qpn = request->work.remote_qpn,
						     .end = MT_NONE };
		if (!mt_map_put(&scan->route_by_key, request->queue->index, destination_of(request),
				route))
			return mt_fail_memory(err);
	}
	usage->datagrams += !mt_type_is_connected(replayed_op->type);
	route->count += mt_replay_op_takes_receive(replayed_op);
	route->requests++;
	if (mt_replay_op_is_send(replayed_op))
		route->largest_bytes = MT_MAX(route->largest_bytes, replayed_op->bytes);
	return 0;
}

static bool note_dropped(struct mt_queue_usage *usage, uint64_t ordinal)
{
	struct mt_range *range =
		usage->dropped.count ? &usage->dropped.items[usage->dropped.count - 1] : NULL;

	if (range && range->first + range->count == ordinal) {
		range->count++;
		return true;
	}
	range = mt_vec_push(&usage->dropped);
	if (range)
		*range = (struct mt_range){ ordinal, 1 };
	return range;
}

static bool note_poster(struct mt_scan *scan, struct mt_queue_usage *usage,
			const struct mt_request *request)
{
	const struct mt_record *record = request->posting ? request->posting : request->completing;
	const uint32_t tid = record ? record->tid : 0;

	if (!usage->poster)
		usage->poster = mt_scan_poster(scan, request->queue->origin, tid);
	if (usage->sends == 1)
		usage->first_tid = tid;
	usage->several_posters |= tid != usage->first_tid;
	return usage->poster;
}

static void note_shape(struct mt_scan *scan, struct mt_queue_usage *usage,
		       const struct mt_request *request, const struct mt_replay_op *replayed_op)
{
	const uint32_t flags = request->posting ? request->posting->flags : 0;

	if (!usage->sends && request->posting) {
		struct mt_entry entry;

		mt_entry_of_request(&entry, request);
		usage->has_path = mt_entry_path_class(&entry, &usage->path);
	}
	usage->sends++;
	usage->reads += !!(mt_op_traits(replayed_op->op) & MT_OP_WRITES_LOCAL);
	usage->unsignaled = replayed_op->flags & MT_STEP_SIGNALED ? 0 : usage->unsignaled + 1;
	usage->longest_unsignaled = (uint32_t)MT_MAX(usage->longest_unsignaled,
						     MT_MIN(usage->unsignaled, MT_DEPTH_MAX));
	usage->depth_unknown |= !request->posting;
	usage->batch = MT_MIN(usage->batch + 1, MT_BATCH_MAX);
	scan->longest_batch = MT_MAX(scan->longest_batch, usage->batch);
	if (!(flags & MT_BATCH_KNOWN) || flags & MT_BATCH_END)
		usage->batch = 0;
	if (replayed_op->flags & MT_STEP_INLINE)
		usage->inline_bytes = MT_MAX(usage->inline_bytes, replayed_op->bytes);
	if (mt_replay_op_takes_receive(replayed_op))
		note_message(&usage->sent, replayed_op);
}

static int retire_send(struct mt_scan *scan, struct mt_queue_usage *usage,
		       const struct mt_request *request, struct mt_error *err)
{
	const struct mt_replay_op replayed_op = mt_translate_send(request, scan->options);
	const bool failed = mt_request_failed(request);

	if (request->outcome != MT_ABORTED) {
		mt_amount_add(&scan->plan->recorded, request->work.traits & MT_WQE_HAS_LENGTH ?
							     request->work.length :
							     replayed_op.bytes);
		if (failed || mt_change_skips(replayed_op.change))
			scan->plan->changes[failed ? MT_SKIP_FAILED : replayed_op.change]++;
	}
	if (failed || request->outcome == MT_ABORTED)
		return note_dropped(usage, *ordinal_in_usage(scan, request)) ? 0 :
									       mt_fail_memory(err);
	if (mt_change_skips(replayed_op.change))
		return 0;
	note_shape(scan, usage, request, &replayed_op);
	if (!mt_links_note(&scan->links, request, replayed_op.bytes) ||
	    !note_poster(scan, usage, request) ||
	    !mt_note_send_memory(scan, usage, request, &replayed_op))
		return mt_fail_memory(err);
	return !mt_type_is_connected(replayed_op.type) || request->queue->type == MT_QP_DC ?
		       note_datagram(scan, usage, request, &replayed_op, err) :
		       0;
}

static int retire_receive(struct mt_scan *scan, const struct mt_request *request,
			  struct mt_error *err)
{
	struct mt_queue_usage *usage;
	struct mt_replay_op replayed_op;

	if (!mt_translate_receive(request, scan->options, &replayed_op))
		return 0;
	if (mt_change_skips(replayed_op.change)) {
		mt_amount_add(&scan->plan->recorded, replayed_op.bytes);
		scan->plan->changes[replayed_op.change]++;
		return 0;
	}
	usage = usage_of(scan, request);
	if (!usage || !mt_note_receive_memory(scan, request))
		return mt_fail_memory(err);
	mt_need_note(&usage->need, *sends_of(scan, usage), usage->received.count);
	note_message(&usage->received, &replayed_op);
	usage->largest_received_bytes = MT_MAX(usage->largest_received_bytes, replayed_op.bytes);
	usage->received_bytes += replayed_op.bytes;
	return 0;
}

static int on_entry(void *arg, const struct mt_entry *entry, struct mt_error *err)
{
	const struct mt_record *record = entry->record;
	struct mt_scan *scan = arg;
	struct mt_cq_data cq;

	if (record->kind != MT_CQ)
		return 0;
	mt_record_get(record, &cq, sizeof(cq));
	if (cq.entry_bytes > MT_CQE_BYTES &&
	    !mt_map_put(&scan->large_cqs, record->origin->index, record->number, scan))
		return mt_fail_memory(err);
	return 0;
}

static int note_write(struct mt_scan *scan, const struct mt_queue_usage *usage,
		      const struct mt_request *request, struct mt_error *err)
{
	const struct mt_replay_op replayed_op = mt_translate_send(request, scan->options);
	struct mt_flag *flag;

	if (!mt_can_be_awaited(request, &replayed_op))
		return 0;
	flag = mt_flag_of(&scan->flags, usage, mt_scan_destination(scan, request), &replayed_op);
	return flag ? mt_causes_note_write(scan->causes, request->sequence, flag, replayed_op.bytes,
					   err) :
		      mt_fail_memory(err);
}

static int on_posted(void *arg, const struct mt_request *request, struct mt_error *err)
{
	struct mt_scan *scan = arg;
	struct mt_queue_usage *usage;

	if (request->work.op == MT_OP_RECV)
		return 0;
	usage = usage_of(scan, request);
	if (!usage)
		return mt_fail_memory(err);
	*ordinal_in_usage(scan, request) = usage->posted++;
	++*sends_of(scan, usage);
	usage->depth = MT_MAX(usage->depth, usage->posted - usage->retired);
	return scan->causes ? note_write(scan, usage, request, err) : 0;
}

static int on_retired(void *arg, const struct mt_request *request, struct mt_error *err)
{
	struct mt_scan *scan = arg;
	struct mt_queue_usage *usage;

	if (request->complete_clock == MT_CLOCK_NIC && request->post_ns != MT_NO_TIME &&
	    request->poll_ns != MT_NO_TIME &&
	    !mt_hist_add(&scan->poll_lag_ns,
			 (uint64_t)MT_MAX(0, request->poll_ns - request->nic_ns)))
		return mt_fail_memory(err);
	if (request->work.op == MT_OP_RECV)
		return retire_receive(scan, request, err);
	usage = usage_of(scan, request);
	if (!usage)
		return mt_fail_memory(err);
	usage->retired++;
	return retire_send(scan, usage, request, err);
}

int mt_plan_pass(const struct mt_plan_options *options, struct mt_pass **pass, struct mt_error *err)
{
	struct mt_join_options join_options = options->join;

	join_options.fallback_khz = MT_ASSUMED_KHZ;
	return mt_pass_new(&join_options, pass, err);
}

int mt_plan_read(struct mt_pass *pass, const struct mt_source_factory *input,
		 const struct mt_plan_options *options, struct mt_error *err)
{
	const int ret = mt_pass_read(pass, input, options->stop, err);

	return ret == -EINTR ? mt_fail(err, EINTR, "%s; nothing was replayed", err->text) : ret;
}

static int compare_ranges(const void *a, const void *b)
{
	const struct mt_range *left = a, *right = b;

	return (left->first > right->first) - (left->first < right->first);
}

static int compare_usages(const void *a, const void *b)
{
	const struct mt_queue_usage *left = *(struct mt_queue_usage *const *)a;
	const struct mt_queue_usage *right = *(struct mt_queue_usage *const *)b;

	if (left->queue != right->queue)
		return left->queue->index < right->queue->index ? -1 : 1;
	return left->key < right->key ? -1 : 1;
}

static int update(void *arg, struct mt_error *err)
{
	struct mt_scan *scan = arg;

	(void)err;
	scan->plan->notes = *mt_join_notes(scan->analysis->join);
	if (scan->usages.count)
		qsort(scan->usages.items, scan->usages.count, sizeof(struct mt_queue_usage *),
		      compare_usages);
	for (size_t i = 0; i < scan->usages.count; i++) {
		struct mt_queue_usage *usage = scan->usages.items[i];

		usage->index = (uint32_t)i;
		mt_need_settle(&usage->need, *sends_of(scan, usage), usage->received.count);
		/* Aborted sends retire before those that were posted ahead of them. */
		if (usage->dropped.count)
			qsort(usage->dropped.items, usage->dropped.count, sizeof(struct mt_range),
			      compare_ranges);
	}
	return 0;
}

int mt_scan_run(struct mt_scan *scan, const struct mt_source_factory *input, struct mt_error *err)
{
	static const struct mt_analysis_ops ops = {
		.request_bytes = sizeof(uint64_t),
		.entry = on_entry,
		.posted = on_posted,
		.retired = on_retired,
		.update = update,
	};
	const struct mt_plan_options *options = scan->options;
	int ret = mt_plan_pass(options, &scan->pass, err);

	scan->footprint.spans_max = options->hosting == MT_PER_RANK ? JOB_SPANS_MAX : MT_SPANS_MAX;
	if (!ret)
		ret = mt_pass_add(scan->pass, &ops, scan, &scan->analysis, err);
	if (!ret && options->mode == MT_DEPENDENT && !options->verify)
		ret = mt_causes_new(scan->pass, &scan->causes, err);
	return ret ? ret : mt_plan_read(scan->pass, input, scan->options, err);
}

void mt_scan_free(struct mt_scan *scan)
{
	for (size_t i = 0; i < scan->usages.count; i++) {
		free(scan->usages.items[i]->dropped.items);
		free(scan->usages.items[i]);
	}
	for (size_t i = 0; i < scan->routes.count; i++)
		free(scan->routes.items[i]);
	free(scan->usages.items);
	free(scan->routes.items);
	mt_map_free(&scan->usage_by_key, NULL);
	mt_map_free(&scan->route_by_key, NULL);
	mt_map_free(&scan->posters, free);
	mt_map_free(&scan->first_posters, NULL);
	mt_map_free(&scan->lanes, NULL);
	mt_map_free(&scan->span_use_by_key, NULL);
	mt_map_free(&scan->large_cqs, NULL);
	mt_map_free(&scan->receive_addresses, NULL);
	free(scan->receive_buffers.items);
	free(scan->span_uses.items);
	free(scan->links.ns_per_byte.items);
	free(scan->sends_by_process.items);
	mt_causes_free(scan->causes);
	mt_flags_free(&scan->flags);
	mt_footprint_free(&scan->footprint);
	for (size_t i = 0; i < scan->footprints.count; i++)
		mt_footprint_free(&scan->footprints.items[i]);
	free(scan->footprints.items);
	free(scan->port_of_side.items);
	mt_hist_free(&scan->poll_lag_ns);
}
