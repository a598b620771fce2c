/*
 * What makes the device move. A spinning thread would starve the program on a small machine, and
 * a sleeping one is tens of microseconds late. So the device runs in the program's own calls,
 * whenever libmlx5 gives up a spin lock, and a napping thread does whatever those leave undone.
 */
#ifndef SIM_ENGINE_H
#define SIM_ENGINE_H

#include "sim/objects.h"

/* The device's lock guards all that is private to the process. */
void sim_lock(void);
void sim_unlock(void);

/* Under the lock: join the fabric and start the thread, and the reverse. */
int sim_engine_start(void);
void sim_engine_stop(void);

/* In a child of fork, under the lock: the thread and the QPs stayed with the parent. */
void sim_engine_forget(void);

void sim_engine_add(struct sim_qp *qp);
void sim_engine_remove(struct sim_qp *qp);

/* Under the lock: do all that is due on every QP, or on one whose state has changed. */
void sim_engine_catch_up(void);
void sim_engine_review(struct sim_qp *qp);

/* Under the lock: a QP may hear from another process. */
void sim_engine_expect_peers(void);

/* Without the lock: the code at `caller` has just given up this spin lock. */
void sim_engine_poke(const void *caller, const volatile void *spin_lock);

/* Without the lock: a program that writes its own WQEs is about to poll. */
void sim_engine_progress(void);

#endif
