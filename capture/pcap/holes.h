/* The ranges of PSNs that a flow has skipped, in order. */
#ifndef MT_CAPTURE_PCAP_HOLES_H
#define MT_CAPTURE_PCAP_HOLES_H

#include "capture/pcap/flow.h"

/* One that finds no room counts as missing at once. */
void mt_holes_insert(struct mt_flow *flow, size_t at, struct mt_hole hole);
/* Whether psn was in a hole. */
bool mt_holes_fill(struct mt_flow *flow, uint64_t psn, uint64_t end_psn);
/* Holes that end by psn will not be filled any more. */
void mt_holes_give_up(struct mt_flow *flow, uint64_t psn);

#endif
