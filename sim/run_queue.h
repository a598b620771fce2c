/* The QPs that have a step to take, earliest first. */
#ifndef SIM_RUN_QUEUE_H
#define SIM_RUN_QUEUE_H

#include <stdint.h>

#include "sim/objects.h"

/* SIM_NEVER takes the QP off the run queue. */
void sim_run_queue_set(struct sim_qp *qp, uint64_t due_ns);
struct sim_qp *sim_run_queue_first(void);
void sim_run_queue_clear(void);

#endif
