/* cmocka, with the headers that it needs first, and seeded random numbers. */
#ifndef MT_TESTS_UNIT_H
#define MT_TESTS_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/util.h"

static inline uint64_t unit_random(uint64_t *state)
{
	*state += UINT64_C(0x9e3779b97f4a7c15);
	return mt_mix64(*state);
}

static inline void unit_fill(uint64_t *state, uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		bytes[i] = (uint8_t)unit_random(state);
}

#endif
