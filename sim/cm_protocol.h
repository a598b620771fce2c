/* The connection manager's messages, and what each does to an identifier. Under rdma_cm's lock. */
#ifndef SIM_CM_PROTOCOL_H
#define SIM_CM_PROTOCOL_H

#include "sim/cm_id.h"

/* The Q_Key of every UD QP that rdma_cm sets up. */
#define SIM_CM_QKEY 0x01234567

/* What the program asks for. They return 0 or a negative errno, as the kernel's do. */
int sim_cm_connect(struct sim_cm_id *id, const struct rdma_ucm_connect *request);
int sim_cm_accept(struct sim_cm_id *id, const struct rdma_ucm_accept *request);
int sim_cm_reject(struct sim_cm_id *id, const struct rdma_ucm_reject *request);
int sim_cm_disconnect(struct sim_cm_id *id);
int sim_cm_notify(struct sim_cm_id *id, uint32_t verbs_event);

/* The identifier's socket may have something to read. This can free the identifier. */
void sim_cm_receive(struct sim_cm_id *id);
/* Its deadline has passed. */
void sim_cm_expire(struct sim_cm_id *id);

#endif
