#include "capture/collector/objects.h"

#include <stdio.h>
#include <sys/uio.h>

#define PROBES_AT_ONCE 256
#define WC_FIRST_RECEIVE 128 /* IBV_WC_RECV */

/* The latest queue or region of one number. */
struct thing {
	uint64_t doorbell; /* of a QP, in the process */
	uint64_t rang_ticks; /* when we found that it had rung */
	uint32_t number, generation;
	uint32_t counter; /* see session.h */
	uint8_t kind, device, qp_type;
	bool is_live;
	bool accounted; /* by an entry, or by word that it was not seen */
	bool told_unseen, has_sent;
	struct mt_cq_data cq[]; /* a CQ has one: its latest record */
};

static struct thing *find_thing(const struct mt_guest *guest, uint8_t kind, uint8_t device,
				uint32_t number)
{
	return mt_map_get(&guest->things, (uint64_t)device << 8 | kind, number);
}

void mt_things_recall(struct mt_guest *guest, struct mt_recent_queue *queue)
{
	struct thing *thing = find_thing(guest, queue->kind, queue->device, queue->number);

	if (!thing)
		return;
	queue->generation = thing->generation;
	queue->qp_type = thing->qp_type;
	thing->accounted = true;
}

static struct thing *begin_life(struct mt_guest *guest, struct thing *thing,
				const struct mt_message *message)
{
	const uint32_t generation = thing ? thing->generation + 1 : 0;

	mt_recent_queue_of(guest, message->kind, message->device, message->number)->kind = 0;
	if (!thing) {
		thing = malloc(sizeof(*thing) + (message->kind == MT_CQ ? sizeof(*thing->cq) : 0));
		if (!thing ||
		    !mt_map_put(&guest->things, (uint64_t)message->device << 8 | message->kind,
				message->number, thing)) {
			free(thing);
			return NULL;
		}
	}
	*thing = (struct thing){
		.doorbell = message->kind == MT_QP ? message->value : 0,
		.number = message->number,
		.generation = generation,
		.counter = message->kind == MT_CQ ? (uint32_t)message->value : 0,
		.kind = message->kind,
		.device = message->device,
		.qp_type = message->qp_type,
		.is_live = true,
	};
	return thing;
}

bool mt_things_follow(struct mt_guest *guest, const struct mt_message *message,
		      struct mt_record *record)
{
	struct thing *thing = find_thing(guest, message->kind, message->device, message->number);
	const uint32_t event = mt_le32(record->data);

	if (event == MT_CREATE)
		thing = begin_life(guest, thing, message);
	if (!thing)
		return event != MT_CREATE;
	record->generation = thing->generation;
	thing->is_live = event != MT_DESTROY;
	if (thing->kind == MT_CQ)
		mt_record_get(record, thing->cq, sizeof(*thing->cq));
	return true;
}

bool mt_things_place(struct mt_guest *guest, const struct mt_message *message,
		     struct mt_record *record)
{
	static const uint8_t kinds[] = {
		[MT_OF_CQ] = MT_CQ, [MT_OF_QP] = MT_QP, [MT_OF_SRQ] = MT_SRQ
	};
	const size_t at = record->kind == MT_LOSS ? offsetof(struct mt_loss_data, element) :
						    offsetof(struct mt_async_data, element);
	const uint32_t element = record->size >= at + 4 ? mt_le32(record->data + at) : 0;
	struct thing *thing =
		element < MT_COUNT(kinds) ?
			find_thing(guest, kinds[element], message->device, message->number) :
			NULL;

	if (!thing)
		return true;
	record->generation = thing->generation;
	thing->accounted |= record->kind == MT_LOSS;
	return !thing->told_unseen || record->kind != MT_LOSS ||
	       mt_le32(record->data + offsetof(struct mt_loss_data, cause)) != MT_LOSS_NOT_SEEN;
}

static void tell_unseen(struct mt_guest *guest, struct thing *thing, uint64_t ticks)
{
	struct mt_loss_data loss = { .cause = MT_LOSS_NOT_SEEN, .element = MT_OF_QP };
	struct mt_record record =
		mt_guest_record(guest, MT_LOSS, thing->device, thing->number, ticks);

	thing->accounted = thing->told_unseen = true;
	record.generation = thing->generation;
	snprintf(loss.text, sizeof(loss.text), MT_UNSEEN_FORMAT, "QP", thing->number);
	mt_guest_add(guest, record, &loss, sizeof(loss));
}

/* With no doorbell record to watch, only its completions give away a QP whose posts get past us. */
void mt_things_watch_verbs(struct mt_guest *guest, const struct mt_message *message,
			   const struct mt_record *record)
{
	struct mt_wc_data wc = { .qpn = record->number };

	if (record->kind == MT_VERBS_WC)
		mt_record_get(record, &wc, sizeof(wc));

	struct thing *qp = find_thing(guest, MT_QP, message->device, wc.qpn);

	if (!qp || qp->doorbell || qp->has_sent || wc.status || wc.opcode >= WC_FIRST_RECEIVE)
		return;
	qp->has_sent = true;
	if (record->kind == MT_VERBS_WC && !guest->lost_entries)
		tell_unseen(guest, qp, message->ticks);
}

static bool is_suspect(const struct mt_guest *guest, const struct thing *thing)
{
	return thing->doorbell && thing->is_live && !thing->accounted && !guest->lost_entries &&
	       !guest->said_goodbye;
}

void mt_guest_probe(struct mt_guest *guest, uint64_t settled_ticks)
{
	for (int reads = 0; reads < PROBES_AT_ONCE;) {
		struct thing *thing = mt_map_next(&guest->things, &guest->probe_cursor);
		uint64_t records = 0;

		if (!thing) {
			guest->probe_cursor = 0;
			return;
		}
		if (!is_suspect(guest, thing))
			continue;
		if (thing->rang_ticks) {
			if (thing->rang_ticks < settled_ticks)
				tell_unseen(guest, thing, settled_ticks);
			continue;
		}

		const struct iovec local = { &records, sizeof(records) };
		const struct iovec remote = { (void *)(uintptr_t)thing->doorbell, sizeof(records) };

		reads++;
		if (process_vm_readv(guest->pid, &local, 1, &remote, 1, 0) > 0 && records)
			thing->rang_ticks = mt_timeline_ticks(&guest->venue->timeline);
	}
}

static void report_thing(struct mt_guest *guest, struct thing *thing, uint64_t ticks)
{
	struct mt_record record =
		mt_guest_record(guest, thing->kind, thing->device, thing->number, ticks);

	record.generation = thing->generation;
	if (thing->counter && thing->counter <= MT_POLL_COUNTERS) {
		struct mt_cq_data cq = *thing->cq;

		cq.site = (struct mt_site){ .event = MT_MODIFY, .cpu = -1 };
		cq.empty_polls =
			atomic_load(&guest->first->counters[thing->counter - 1].empty_polls);
		if (cq.empty_polls != thing->cq->empty_polls)
			mt_guest_add(guest, record, &cq, sizeof(cq));
	}
	if (thing->rang_ticks && is_suspect(guest, thing))
		tell_unseen(guest, thing, ticks);
}

void mt_things_end(struct mt_guest *guest, uint64_t ticks)
{
	struct thing *thing;

	for (size_t cursor = 0; (thing = mt_map_next(&guest->things, &cursor));)
		if (thing->is_live)
			report_thing(guest, thing, ticks);
	mt_map_free(&guest->things, free);
}
