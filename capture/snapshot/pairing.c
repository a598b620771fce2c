/*
 * A verbs object names its QP's CQ. Any other ring goes with the CQ that has its number in send
 * completions. Numbers repeat across NICs, so there may be several.
 */
#include "capture/snapshot/pairing.h"

/* More CQs with one QP number than a machine has NICs are not told apart. */
#define CHOICES_MAX 64

/* That a CQ has send completions of a QP number. */
struct sighting {
	struct mt_cq_ring *cq;
	struct sighting *next; /* of the same number */
	uint16_t newest_counter;
	bool taken;
};

struct pairing {
	struct mt_map by_cq; /* (QP number, the CQ's address) to a sighting */
	struct mt_map by_qpn; /* (QP number, 0) to a list of them */
	struct mt_map cqs; /* by (address, 0) */
	struct mt_map verbs_rings; /* by (QP number, 0) */
};

static bool note_cq(struct pairing *pairing, struct mt_cq_ring *cq)
{
	for (size_t nth = cq->slots.count; nth--;) {
		const uint8_t *cqe = mt_cq_ring_cqe(cq, nth);
		const uint32_t qpn = mt_cqe_qpn(cqe);
		struct sighting *sighting;

		if (!mt_cqe_ends_send(cqe) || mt_map_get(&pairing->by_cq, qpn, cq->address))
			continue;
		sighting = malloc(sizeof(*sighting));
		if (!sighting || !mt_map_put(&pairing->by_cq, qpn, cq->address, sighting)) {
			free(sighting);
			return false;
		}
		*sighting = (struct sighting){ .cq = cq,
					       .next = mt_map_get(&pairing->by_qpn, qpn, 0),
					       .newest_counter = mt_cqe_wqe_counter(cqe) };
		if (!mt_map_put(&pairing->by_qpn, qpn, 0, sighting))
			return false;
	}
	return mt_map_put(&pairing->cqs, cq->address, 0, cq);
}

/*
 * A CQ loses its oldest entries first. So with one completion of the QP in view, any later one
 * would be in view too. With none, only a CQ that has never wrapped shows that there was none.
 */
static void link_ring(struct mt_send_ring *ring, struct mt_cq_ring *cq, struct sighting *sighting)
{
	ring->cq = cq;
	ring->next_of_cq = cq->first_ring;
	cq->first_ring = ring;
	if (sighting)
		sighting->taken = true;
	ring->tail_unknown =
		ring->moving ||
		(sighting ? mt_blocks_behind(ring, sighting->newest_counter) > INT16_MAX :
			    !cq->is_whole);
}

/* Takes the CQ whose last completion is nearest to the ring's end. Returns how many it could have.
 */
static uint32_t link_by_counter(struct pairing *pairing, struct mt_send_ring *ring)
{
	struct sighting *sighting = mt_map_get(&pairing->by_qpn, ring->qpn, 0), *best = NULL;
	uint32_t choices = 0;

	for (; sighting && choices < CHOICES_MAX; sighting = sighting->next, choices++)
		if (!sighting->taken &&
		    (!best || mt_blocks_behind(ring, sighting->newest_counter) <
				      mt_blocks_behind(ring, best->newest_counter)))
			best = sighting;
	if (!best)
		return 0;
	link_ring(ring, best->cq, best);
	return choices;
}

static bool link_verbs_ring(struct pairing *pairing, struct mt_send_ring *ring)
{
	struct mt_cq_ring *cq = mt_map_get(&pairing->cqs, ring->cq_address, 0);

	if (cq && ring->slots.count)
		link_ring(ring, cq, mt_map_get(&pairing->by_cq, ring->qpn, cq->address));
	return mt_map_put(&pairing->verbs_rings, ring->qpn, 0, ring);
}

int mt_rings_pair(struct mt_rings *rings, uint32_t *guesses, struct mt_error *err)
{
	struct pairing pairing = { 0 };
	bool noted = true;

	for (size_t i = 0; noted && i < rings->cqs.count; i++)
		noted = note_cq(&pairing, &rings->cqs.items[i]);
	for (size_t i = 0; noted && i < rings->sends.count; i++) {
		rings->sends.items[i].tail_unknown = true;
		if (rings->sends.items[i].from_verbs)
			noted = link_verbs_ring(&pairing, &rings->sends.items[i]);
	}
	for (size_t i = 0; noted && i < rings->sends.count; i++) {
		struct mt_send_ring *ring = &rings->sends.items[i];

		if (ring->cq || !ring->slots.count)
			continue;
		if (link_by_counter(&pairing, ring) > 1) {
			ring->tail_unknown = true;
			++*guesses;
		}
		/* With a verbs QP's number and no CQ of its own, it is a copy or an earlier QP's.
		 */
		if (!ring->cq && !ring->from_verbs &&
		    mt_map_get(&pairing.verbs_rings, ring->qpn, 0))
			ring->slots.count = 0;
	}
	mt_map_free(&pairing.by_cq, free);
	mt_map_free(&pairing.by_qpn, NULL);
	mt_map_free(&pairing.cqs, NULL);
	mt_map_free(&pairing.verbs_rings, NULL);
	return noted ? 0 : mt_fail_memory(err);
}
