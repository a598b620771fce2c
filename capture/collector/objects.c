#include "capture/collector/objects.h"

#include <stdio.h>
#include <sys/uio.h>

#define PROBES_AT_ONCE 256
#define WC_FIRST_RECEIVE 128 /* IBV_WC_RECV */

/* The latest queue or region of one number. */
struct tracked_object {
	uint64_t doorbell; /* of a QP, in the process */
	uint64_t created_ticks;
	uint64_t rang_ticks; /* when we found that it had rung */
	uint32_t number, generation;
	uint32_t counter; /* see session.h */
	uint8_t kind, device, qp_type;
	bool is_live;
	bool accounted; /* it has had an entry, or a loss that says it was not seen */
	bool told_unseen, has_sent;
	struct mt_cq_data cq[]; /* a CQ has one: its latest record */
};

static struct tracked_object *find_object(const struct mt_traced_process *traced, uint8_t kind,
					  uint8_t device, uint32_t number)
{
	return mt_map_get(&traced->objects, (uint64_t)device << 8 | kind, number);
}

void mt_objects_recall(struct mt_traced_process *traced, struct mt_recent_queue *queue)
{
	struct tracked_object *object =
		find_object(traced, queue->kind, queue->device, queue->number);

	if (!object)
		return;
	queue->generation = object->generation;
	queue->qp_type = object->qp_type;
	object->accounted = true;
}

static struct tracked_object *begin_life(struct mt_traced_process *traced,
					 struct tracked_object *object,
					 const struct mt_ring_msg *message)
{
	const uint32_t generation = object ? object->generation + 1 : 0;

	mt_recent_queue_of(traced, message->kind, message->device, message->number)->kind = 0;
	if (!object) {
		object = malloc(sizeof(*object) +
				(message->kind == MT_CQ ? sizeof(*object->cq) : 0));
		if (!object ||
		    !mt_map_put(&traced->objects, (uint64_t)message->device << 8 | message->kind,
				message->number, object)) {
			free(object);
			return NULL;
		}
	}
	*object = (struct tracked_object){
		.doorbell = message->kind == MT_QP ? message->value : 0,
		.created_ticks = message->ticks,
		.number = message->number,
		.generation = generation,
		.counter = message->kind == MT_CQ ? (uint32_t)message->value : 0,
		.kind = message->kind,
		.device = message->device,
		.qp_type = message->qp_type,
		.is_live = true,
	};
	return object;
}

bool mt_objects_is_overtaken(const struct mt_traced_process *traced,
			     const struct mt_ring_msg *message)
{
	const struct tracked_object *object =
		find_object(traced, message->kind, message->device, message->number);

	return object && message->ticks < object->created_ticks &&
	       mt_le32((const uint8_t *)(message + 1)) != MT_CREATE;
}

bool mt_objects_follow(struct mt_traced_process *traced, const struct mt_ring_msg *message,
		       struct mt_record *record)
{
	struct tracked_object *object =
		find_object(traced, message->kind, message->device, message->number);
	const uint32_t event = mt_le32(record->data);

	if (event == MT_CREATE)
		object = begin_life(traced, object, message);
	if (!object)
		return event != MT_CREATE;
	record->generation = object->generation;
	object->is_live = event != MT_DESTROY;
	if (object->kind == MT_CQ) {
		mt_record_get(record, object->cq, sizeof(*object->cq));
		mt_polling_follow(&traced->polling, record, object->device, object->counter);
	}
	return true;
}

bool mt_objects_place(struct mt_traced_process *traced, const struct mt_ring_msg *message,
		      struct mt_record *record)
{
	static const uint8_t kinds[] = {
		[MT_OF_CQ] = MT_CQ, [MT_OF_QP] = MT_QP, [MT_OF_SRQ] = MT_SRQ
	};
	const size_t at = record->kind == MT_LOSS ? offsetof(struct mt_loss_data, element) :
						    offsetof(struct mt_async_data, element);
	const uint32_t element = record->size >= at + 4 ? mt_le32(record->data + at) : 0;
	struct tracked_object *object =
		element < MT_COUNT(kinds) ?
			find_object(traced, kinds[element], message->device, message->number) :
			NULL;

	if (!object)
		return true;
	record->generation = object->generation;
	object->accounted |= record->kind == MT_LOSS;
	return !object->told_unseen || record->kind != MT_LOSS ||
	       mt_le32(record->data + offsetof(struct mt_loss_data, cause)) != MT_LOSS_NOT_SEEN;
}

static void tell_unseen(struct mt_traced_process *traced, struct tracked_object *object,
			uint64_t ticks)
{
	struct mt_loss_data loss = { .cause = MT_LOSS_NOT_SEEN, .element = MT_OF_QP };
	struct mt_record record =
		mt_traced_record(traced, MT_LOSS, object->device, object->number, ticks);

	object->accounted = object->told_unseen = true;
	record.generation = object->generation;
	snprintf(loss.text, sizeof(loss.text), MT_UNSEEN_FORMAT, "QP", object->number);
	mt_traced_add(traced, record, &loss, sizeof(loss));
}

/*
 * Without a doorbell record, a QP that bypasses the shim shows only as completions with no posts.
 */
void mt_objects_watch_verbs(struct mt_traced_process *traced, const struct mt_ring_msg *message,
			    const struct mt_record *record)
{
	struct mt_wc_data wc = { .qpn = record->number };

	if (record->kind == MT_VERBS_WC)
		mt_record_get(record, &wc, sizeof(wc));

	struct tracked_object *qp = find_object(traced, MT_QP, message->device, wc.qpn);

	if (!qp || qp->doorbell || qp->has_sent || wc.status || wc.opcode >= WC_FIRST_RECEIVE)
		return;
	qp->has_sent = true;
	if (record->kind == MT_VERBS_WC && !traced->lost_entries)
		tell_unseen(traced, qp, message->ticks);
}

static bool is_suspect(const struct mt_traced_process *traced, const struct tracked_object *object)
{
	return object->doorbell && object->is_live && !object->accounted && !traced->lost_entries &&
	       !traced->reported_exit;
}

void mt_traced_probe(struct mt_traced_process *traced, uint64_t settled_ticks)
{
	for (int reads = 0; reads < PROBES_AT_ONCE;) {
		struct tracked_object *object =
			mt_map_next(&traced->objects, &traced->probe_cursor);
		uint64_t records = 0;

		if (!object) {
			traced->probe_cursor = 0;
			return;
		}
		if (!is_suspect(traced, object))
			continue;
		if (object->rang_ticks) {
			if (object->rang_ticks < settled_ticks)
				tell_unseen(traced, object, settled_ticks);
			continue;
		}

		const struct iovec local = { &records, sizeof(records) };
		const struct iovec remote = { (void *)(uintptr_t)object->doorbell,
					      sizeof(records) };

		reads++;
		if (process_vm_readv(traced->pid, &local, 1, &remote, 1, 0) > 0 && records)
			object->rang_ticks = mt_host_clock_ticks(&traced->recording->host_clock);
	}
}

static void report_object(struct mt_traced_process *traced, struct tracked_object *object,
			  uint64_t ticks)
{
	struct mt_record record =
		mt_traced_record(traced, object->kind, object->device, object->number, ticks);

	record.generation = object->generation;
	if (object->counter && object->counter <= MT_POLL_COUNTERS) {
		struct mt_cq_data cq = *object->cq;

		cq.site = (struct mt_site){ .event = MT_MODIFY, .cpu = -1 };
		cq.empty_polls =
			atomic_load(&traced->first->counters[object->counter - 1].empty_polls);
		if (cq.empty_polls != object->cq->empty_polls)
			mt_traced_add(traced, record, &cq, sizeof(cq));
	}
	if (object->rang_ticks && is_suspect(traced, object))
		tell_unseen(traced, object, ticks);
}

void mt_objects_end(struct mt_traced_process *traced, uint64_t ticks)
{
	struct tracked_object *object;

	for (size_t cursor = 0; (object = mt_map_next(&traced->objects, &cursor));)
		if (object->is_live)
			report_object(traced, object, ticks);
	mt_map_free(&traced->objects, free);
}
