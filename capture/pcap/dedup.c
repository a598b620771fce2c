#include "capture/pcap/dedup.h"

#include "base/map.h"

/* A queueing discipline can hold a packet between two interfaces. */
#define COPY_WITHIN_NS MT_NS_PER_S
#define MIRRORED_WITHIN_NS (10 * MT_NS_PER_US)
#define STACKED_WITHIN_NS MT_NS_PER_MS

static uint64_t identity_of(const struct mt_packet *packet, uint64_t source)
{
	const uint32_t fields[] = {
		packet->destination_qpn,
		packet->source_qpn,
		packet->psn,
		packet->payload_bytes,
		(uint32_t)packet->ip_id << 16 | packet->opcode << 8 | packet->syndrome,
		(uint32_t)packet->paused_priorities << 16 | packet->pause_quanta,
	};

	return mt_hash(fields, sizeof(fields), mt_hash(packet->destination, 16, source));
}

static const struct mt_packet_sender *note_sender(struct mt_dedup *copies,
						  const struct mt_packet *packet, uint64_t source,
						  uint64_t identity)
{
	struct mt_packet_sender *sender = &copies->senders[source % MT_COUNT(copies->senders)];
	struct mt_packet_sender next = { .address = source,
					 .identity = identity,
					 .ip_id = packet->ip_id };

	if (sender->address != source) {
		next.doubles = true;
	} else if (sender->identity != identity) {
		next.counts = sender->ip_id != packet->ip_id;
		next.doubles = sender->repeated;
	} else {
		next = *sender;
		next.repeated = true;
	}
	*sender = next;
	return sender;
}

/*
 * Where IP IDs count up, a retransmission has a new one. Otherwise a mirror port is recognised by
 * repeating consecutive packets faster than any time-out. Pauses and CNPs do that anyway.
 */
static bool is_mirrored(const struct mt_dedup *copies, const struct mt_packet_sender *sender,
			const struct mt_packet *packet)
{
	if (sender->counts && packet->ip_id)
		return true;
	return sender->doubles && packet->kind >= MT_PACKET_REQUEST &&
	       sender->identity == copies->last_identity &&
	       packet->time_ns - copies->last_ns < MIRRORED_WITHIN_NS;
}

static bool add_new_vantage(struct mt_seen_packet *earlier, uint32_t vantage)
{
	for (size_t i = 0; i < MT_COUNT(earlier->vantages); i++) {
		if (earlier->vantages[i] == vantage)
			return false;
		if (!earlier->vantages[i]) {
			earlier->vantages[i] = vantage;
			break;
		}
	}
	return true;
}

bool mt_dedup_check(struct mt_dedup *copies, const struct mt_packet *packet)
{
	const uint64_t source = mt_hash(packet->source, 16, 0);
	const uint64_t identity = identity_of(packet, source);
	const uint32_t vantage = packet->vantage | 1;
	const bool mirrored =
		is_mirrored(copies, note_sender(copies, packet, source, identity), packet);
	const bool repeats_last = identity == copies->last_identity;
	struct mt_seen_packet *seen =
		&copies->seen_packets[identity % MT_COUNT(copies->seen_packets)];
	const uint64_t apart_ns =
		MT_MAX(packet->time_ns, seen->time_ns) - MT_MIN(packet->time_ns, seen->time_ns);

	copies->last_identity = identity;
	copies->last_ns = packet->time_ns;
	if (seen->identity == identity && apart_ns < COPY_WITHIN_NS) {
		if (add_new_vantage(seen, vantage) || mirrored)
			return true;
		/* The older cooked header does not tell a bond from its port. */
		if (packet->cooked && repeats_last && apart_ns < STACKED_WITHIN_NS)
			return true;
	}
	*seen = (struct mt_seen_packet){ identity, packet->time_ns, { vantage } };
	return false;
}
