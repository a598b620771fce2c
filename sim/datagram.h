/* Addressing: where a UD or DC message goes, and what its receiver is told of the route. */
#ifndef SIM_DATAGRAM_H
#define SIM_DATAGRAM_H

#include <infiniband/mlx5dv.h>
#include <stdbool.h>
#include <stdint.h>

#include "sim/responder.h"

/* The top byte of flags_rqpn in the receiver's CQE. */
uint8_t sim_route_flags(bool global, uint8_t gid_index, uint8_t service_level);

/* Addresses a message by a WQE's address vector. Returns false if that leads nowhere. */
bool sim_datagram_address(const struct mlx5_wqe_av *av, uint32_t own_qkey,
			  uint8_t grh[SIM_GRH_BYTES], struct sim_message *message);

#endif
