/* The commands that librdmacm writes to an event channel. */
#ifndef SIM_CM_COMMAND_H
#define SIM_CM_COMMAND_H

#include <stddef.h>

#include "sim/cm_id.h"

/* Under rdma_cm's lock. It never waits: asked for an event when there is none, it gives -EAGAIN. */
int sim_cm_command(struct sim_cm_channel *channel, const void *data, size_t bytes);

#endif
