/* An optional log of every WQE that the device read and every CQE that it wrote. */
#ifndef SIM_WITNESS_H
#define SIM_WITNESS_H

#include <stddef.h>
#include <stdint.h>

#include "sim/fabric.h"

int sim_witness_open(void);

/* One line: the queue's process, the kind, the queue's number, the entry's index, its bytes. */
void sim_witness(const struct sim_node *node, const char *kind, uint32_t queue, uint32_t index,
		 const void *entry, size_t bytes);

#endif
