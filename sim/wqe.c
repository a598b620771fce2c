#include "sim/wqe.h"

#include <stddef.h>
#include <string.h>

#include "sim/memory.h"

enum {
	UNIT_BYTES = 16,
	UNITS_MASK = 0x3f
};

enum {
	ON_RELIABLE = 1 << IBV_QPT_RC | 1 << SIM_QPT_DCI,
	ON_CONNECTED = ON_RELIABLE | 1 << IBV_QPT_UC,
	ON_ANY = ON_CONNECTED | 1 << IBV_QPT_UD,
};

/* A masked atomic's opcode modifier gives the size of its operands. */
enum {
	MASKED_4_BYTES = 0x8,
	MASKED_8_BYTES = 0x9,
};

static const struct operation {
	uint8_t qp_types;
	bool local; /* nothing is sent */
	bool remote;
	bool awaits_data;
	uint8_t operands;
} operations[UINT8_MAX + 1] = {
	[MLX5_OPCODE_NOP] = { ON_ANY, .local = true },
	[MLX5_OPCODE_UMR] = { ON_CONNECTED, .local = true },
	[MLX5_OPCODE_SEND] = { ON_ANY },
	[MLX5_OPCODE_SEND_IMM] = { ON_ANY },
	[MLX5_OPCODE_SEND_INVAL] = { ON_RELIABLE },
	[MLX5_OPCODE_RDMA_WRITE] = { ON_CONNECTED, .remote = true },
	[MLX5_OPCODE_RDMA_WRITE_IMM] = { ON_CONNECTED, .remote = true },
	[MLX5_OPCODE_RDMA_READ] = { ON_RELIABLE, .remote = true, .awaits_data = true },
	[MLX5_OPCODE_ATOMIC_CS] = { ON_RELIABLE, .remote = true, .awaits_data = true, 2 },
	[MLX5_OPCODE_ATOMIC_FA] = { ON_RELIABLE, .remote = true, .awaits_data = true, 2 },
	[MLX5_OPCODE_ATOMIC_MASKED_CS] = { ON_RELIABLE, .remote = true, .awaits_data = true, 4 },
	[MLX5_OPCODE_ATOMIC_MASKED_FA] = { ON_RELIABLE, .remote = true, .awaits_data = true, 2 },
};

static const uint8_t *locate(const struct sim_send_ring *ring, uint16_t index, struct sim_wqe *wqe)
{
	size_t ring_bytes = (size_t)ring->blocks * MLX5_SEND_WQE_BB;
	size_t offset = (size_t)(index & (ring->blocks - 1)) * MLX5_SEND_WQE_BB;
	const struct mlx5_wqe_ctrl_seg *control = (const void *)(ring->start + offset);
	size_t before_end = ring_bytes - offset;

	wqe->bytes = (be32toh(control->qpn_ds) & UNITS_MASK) * UNIT_BYTES;
	if (wqe->bytes > ring_bytes)
		wqe->bytes = 0;
	if (wqe->bytes <= before_end)
		return ring->start + offset;
	memcpy(wqe->unwrapped, control, before_end);
	memcpy(wqe->unwrapped + before_end, ring->start, wqe->bytes - before_end);
	return wqe->unwrapped;
}

struct sim_segment sim_wqe_segment(const struct sim_wqe *wqe, uint32_t *offset)
{
	const struct mlx5_wqe_data_seg *at =
		(const void *)((const uint8_t *)wqe->control + *offset);
	uint32_t count = be32toh(at->byte_count);

	if (!(count & MLX5_INLINE_SEG)) {
		*offset += UNIT_BYTES;
		return (struct sim_segment){ be64toh(at->addr), sim_segment_length(at),
					     be32toh(at->lkey), false };
	}
	count &= ~(uint32_t)MLX5_INLINE_SEG;
	*offset += (count + (uint32_t)sizeof(count) + UNIT_BYTES - 1) / UNIT_BYTES * UNIT_BYTES;
	return (struct sim_segment){ (uintptr_t)at + sizeof(count), count, 0, true };
}

static enum sim_fault measure_payload(struct sim_wqe *wqe)
{
	for (uint32_t offset = wqe->payload_offset; offset < wqe->bytes;) {
		struct sim_segment segment = sim_wqe_segment(wqe, &offset);

		if (offset > wqe->bytes || (segment.is_inline && wqe->awaits_data))
			return SIM_BAD_WQE;
		wqe->length += segment.length;
	}
	return SIM_OK;
}

/* The next segment, unless it has no bytes or lies beyond the WQE. */
static const void *take(struct sim_wqe *wqe, uint32_t bytes)
{
	uint32_t offset = wqe->payload_offset;

	wqe->payload_offset += (bytes + UNIT_BYTES - 1) / UNIT_BYTES * UNIT_BYTES;
	return bytes && wqe->payload_offset <= wqe->bytes ? (const uint8_t *)wqe->control + offset :
							    NULL;
}

static void take_address(struct sim_wqe *wqe)
{
	wqe->address = take(wqe, UNIT_BYTES);
	if (wqe->address && be32toh(wqe->address->dqp_dct) & MLX5_EXTENDED_UD_AV)
		take(wqe, sizeof(*wqe->address) - UNIT_BYTES);
}

/* 0 for a size that the device does not have. */
static uint8_t atomic_bytes(const struct sim_wqe *wqe)
{
	uint32_t modifier = be32toh(wqe->control->opmod_idx_opcode) >> 24;

	if (wqe->opcode == MLX5_OPCODE_ATOMIC_CS || wqe->opcode == MLX5_OPCODE_ATOMIC_FA ||
	    modifier == MASKED_8_BYTES)
		return sizeof(uint64_t);
	return modifier == MASKED_4_BYTES ? sizeof(uint32_t) : 0;
}

enum sim_fault sim_wqe_parse(const struct sim_send_ring *ring, uint16_t index, struct sim_wqe *wqe)
{
	bool datagram = ring->qp_type == IBV_QPT_UD;
	const struct operation *operation;
	enum sim_fault fault;

	memset(wqe, 0, offsetof(struct sim_wqe, unwrapped));
	wqe->control = (const void *)locate(ring, index, wqe);
	wqe->opcode = (uint8_t)be32toh(wqe->control->opmod_idx_opcode);
	operation = &operations[wqe->opcode];
	if (!wqe->bytes || !(operation->qp_types & 1 << ring->qp_type))
		return SIM_BAD_WQE;
	wqe->payload_offset = operation->local ? wqe->bytes : sizeof(*wqe->control);
	if (operation->local)
		return SIM_OK;
	wqe->awaits_data = operation->awaits_data;
	wqe->atomic_bytes = operation->operands ? atomic_bytes(wqe) : 0;
	if (datagram || ring->qp_type == SIM_QPT_DCI)
		take_address(wqe);
	wqe->remote = take(wqe, operation->remote ? sizeof(*wqe->remote) : 0);
	wqe->operands = take(wqe, operation->operands * wqe->atomic_bytes);
	if (wqe->payload_offset > wqe->bytes || (operation->operands && !wqe->operands))
		return SIM_BAD_WQE;
	fault = measure_payload(wqe);
	if (fault)
		return fault;
	if (wqe->length > (datagram ? SIM_MTU_BYTES : SIM_MAX_MESSAGE_BYTES) ||
	    (wqe->operands && wqe->length != wqe->atomic_bytes))
		return SIM_BAD_LENGTH;
	return SIM_OK;
}
