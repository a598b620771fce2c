/* What atomic operations do to a word. */
#ifndef SIM_ATOMIC_H
#define SIM_ATOMIC_H

#include <stdint.h>

/* `operands` are the WQE's: big-endian words of `bytes` each. */
uint64_t sim_atomic_result(uint8_t opcode, const uint8_t *operands, uint8_t bytes, uint64_t old);

#endif
