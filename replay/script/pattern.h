/*
 * The bytes that a verified replay moves. The pattern repeats, and each message is sent from the
 * place in it that matches where it lands, so a receiver can check it knowing nothing else.
 */
#ifndef MT_REPLAY_SCRIPT_PATTERN_H
#define MT_REPLAY_SCRIPT_PATTERN_H

#include "base/util.h"

/* A prime, so that data which slips by any power of two no longer matches. */
#define MT_PATTERN_PERIOD 16381U

/* Never 0, which is what a sink holds until something arrives. */
static inline uint8_t mt_pattern_byte(uint64_t position)
{
	return (uint8_t)(mt_mix64(position % MT_PATTERN_PERIOD + 1) % 255 + 1);
}

/* Where a send starts in the pattern. Its receiver knows only its length. */
static inline uint32_t mt_pattern_phase_of_send(uint32_t bytes)
{
	return bytes % MT_PATTERN_PERIOD;
}

#endif
