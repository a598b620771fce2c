/* One epoll descriptor for rdma_cm's sockets and deadlines. All calls are under rdma_cm's lock. */
#ifndef SIM_CM_WATCH_H
#define SIM_CM_WATCH_H

#include <stdint.h>

/* What the descriptor reports when a time has come. For a socket it reports the handle. */
#define SIM_CM_WATCHED_TIME UINT32_MAX

/* The descriptor, or a negative errno. */
int sim_cm_watch_open(void);
void sim_cm_watch_close(void);

int sim_cm_watch_socket(int socket, uint32_t handle);
void sim_cm_unwatch_socket(int socket);

/* Only the earliest time counts, until it is cleared. */
void sim_cm_watch_time(uint64_t when_ns);
void sim_cm_unwatch_time(void);

#endif
