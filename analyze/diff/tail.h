/* Whether the slowest requests take longer. */
#ifndef MT_ANALYZE_DIFF_TAIL_H
#define MT_ANALYZE_DIFF_TAIL_H

#include "analyze/diff/run.h"

/*
 * Fills the comparison's gate and grown_tail, after its latency. A growth of no more than floor_ns
 * does not count, and one of no more than floor_ns and noise_ns gets no note.
 */
void mt_measure_tails(const struct mt_side *base, const struct mt_side *next, double floor_ns,
		      double noise_ns, struct mt_comparison *comparison);
/* Gives the reason for the gate's verdict, if that is this one. */
bool mt_tell_gate(struct mt_comparison *comparison, enum mt_verdict verdict);
void mt_note_tail(struct mt_comparison *comparison);

#endif
