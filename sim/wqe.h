/* Taking a send WQE apart. */
#ifndef SIM_WQE_H
#define SIM_WQE_H

#include <infiniband/mlx5dv.h>
#include <stdbool.h>
#include <stdint.h>

#include "sim/fault.h"
#include "sim/port.h"

struct sim_send_ring {
	const uint8_t *start;
	uint32_t blocks;
	uint32_t qp_type;
};

/* The pointers lead into the ring, or into `unwrapped`. Those that do not apply are NULL. */
struct sim_wqe {
	const struct mlx5_wqe_ctrl_seg *control;
	const struct mlx5_wqe_av *address; /* only its first 16 bytes, if it is compact */
	const struct mlx5_wqe_raddr_seg *remote;
	const uint8_t *operands; /* of an atomic */
	uint32_t payload_offset; /* of the first data segment */
	uint32_t bytes; /* of the WQE itself */
	uint64_t length; /* of its payload */
	uint8_t opcode;
	uint8_t atomic_bytes; /* the size of its operands */
	bool awaits_data; /* a read or an atomic */
	_Alignas(16) uint8_t unwrapped[SIM_MAX_SEND_WQE_BYTES];
};

/* Inline and pointer segments may follow each other in any order. */
struct sim_segment {
	uint64_t address;
	uint64_t length;
	uint32_t lkey;
	bool is_inline; /* the address is that of the bytes in the WQE */
};

/* Even after a fault, `control`, `bytes` and `opcode` are set. */
enum sim_fault sim_wqe_parse(const struct sim_send_ring *ring, uint16_t index, struct sim_wqe *wqe);

/* The data segment at *offset, which is moved on to the next. */
struct sim_segment sim_wqe_segment(const struct sim_wqe *wqe, uint32_t *offset);

#endif
