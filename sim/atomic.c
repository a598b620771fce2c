#include "sim/atomic.h"

#include <infiniband/mlx5dv.h>

static uint64_t operand(const uint8_t *operands, uint8_t bytes, unsigned int index)
{
	uint64_t value = 0;

	for (unsigned int i = 0; i < bytes; i++)
		value = value << 8 | operands[index * bytes + i];
	return value;
}

/* Each bit of `boundaries` is the top of a field, out of which nothing is carried. */
static uint64_t add_fields(uint64_t a, uint64_t b, uint64_t boundaries)
{
	return ((a & ~boundaries) + (b & ~boundaries)) ^ ((a ^ b) & boundaries);
}

uint64_t sim_atomic_result(uint8_t opcode, const uint8_t *operands, uint8_t bytes, uint64_t old)
{
	uint64_t swap_or_add = operand(operands, bytes, 0);
	uint64_t second = operand(operands, bytes, 1);
	uint64_t swap_mask;

	switch (opcode) {
	case MLX5_OPCODE_ATOMIC_FA:
		return old + swap_or_add;
	case MLX5_OPCODE_ATOMIC_MASKED_FA:
		return add_fields(old, swap_or_add, second);
	case MLX5_OPCODE_ATOMIC_CS:
		return old == second ? swap_or_add : old;
	default:
		if ((old ^ second) & operand(operands, bytes, 3))
			return old;
		swap_mask = operand(operands, bytes, 2);
		return (old & ~swap_mask) | (swap_or_add & swap_mask);
	}
}
