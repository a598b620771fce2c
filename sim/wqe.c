#include "sim/wqe.h"

#include <stddef.h>
#include <string.h>

#include "sim/memory.h"

enum {
	UNIT_BYTES = 16,
	UNITS_MASK = 0x3f
};

enum {
	ON_RC = 1 << IBV_QPT_RC,
	ON_CONNECTED = ON_RC | 1 << IBV_QPT_UC,
	ON_ANY = ON_CONNECTED | 1 << IBV_QPT_UD,
};

static const struct operation {
	uint8_t qp_types;
	bool remote;
	bool atomic;
	bool awaits_data;
} operations[UINT8_MAX + 1] = {
	[MLX5_OPCODE_NOP] = { ON_ANY, false, false, false },
	[MLX5_OPCODE_SEND] = { ON_ANY, false, false, false },
	[MLX5_OPCODE_SEND_IMM] = { ON_ANY, false, false, false },
	[MLX5_OPCODE_SEND_INVAL] = { ON_RC, false, false, false },
	[MLX5_OPCODE_RDMA_WRITE] = { ON_CONNECTED, true, false, false },
	[MLX5_OPCODE_RDMA_WRITE_IMM] = { ON_CONNECTED, true, false, false },
	[MLX5_OPCODE_RDMA_READ] = { ON_RC, true, false, true },
	[MLX5_OPCODE_ATOMIC_CS] = { ON_RC, true, true, true },
	[MLX5_OPCODE_ATOMIC_FA] = { ON_RC, true, true, true },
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

/* The next segment, if this WQE has one of the kind. */
static const void *take(bool present, size_t bytes, const uint8_t *start, uint32_t *offset)
{
	if (!present)
		return NULL;
	*offset += (uint32_t)bytes;
	return *offset <= ((uint32_t)start[7] & UNITS_MASK) * UNIT_BYTES ? start + *offset - bytes :
									   NULL;
}

enum sim_fault sim_wqe_parse(const struct sim_send_ring *ring, uint16_t index, struct sim_wqe *wqe)
{
	bool datagram = ring->qp_type == IBV_QPT_UD;
	uint32_t offset = sizeof(*wqe->control);
	const struct operation *operation;
	const uint8_t *start;
	enum sim_fault fault;

	memset(wqe, 0, offsetof(struct sim_wqe, unwrapped));
	start = locate(ring, index, wqe);
	wqe->control = (const void *)start;
	wqe->opcode = (uint8_t)be32toh(wqe->control->opmod_idx_opcode);
	operation = &operations[wqe->opcode];
	if (!wqe->bytes || !(operation->qp_types & 1 << ring->qp_type))
		return SIM_BAD_WQE;
	wqe->payload_offset = wqe->bytes;
	if (wqe->opcode == MLX5_OPCODE_NOP)
		return SIM_OK;
	wqe->awaits_data = operation->awaits_data;
	wqe->address = take(datagram, sizeof(*wqe->address), start, &offset);
	wqe->remote = take(operation->remote, sizeof(*wqe->remote), start, &offset);
	wqe->atomic = take(operation->atomic, sizeof(*wqe->atomic), start, &offset);
	if (offset > wqe->bytes)
		return SIM_BAD_WQE;
	wqe->payload_offset = offset;
	fault = measure_payload(wqe);
	if (fault)
		return fault;
	if (wqe->length > (datagram ? SIM_MTU_BYTES : SIM_MAX_MESSAGE_BYTES) ||
	    (operation->atomic && wqe->length != sizeof(uint64_t)))
		return SIM_BAD_LENGTH;
	return SIM_OK;
}
