/* rdma_cm's device file. Each time that it is opened makes an event channel. */
#ifndef SIM_CM_FILE_H
#define SIM_CM_FILE_H

#include <stddef.h>
#include <sys/types.h>

#define SIM_CM_FILE "/dev/infiniband/rdma_cm"

/* These return as the system calls do, but with a negative errno. */
int sim_cm_file_open(void);
ssize_t sim_cm_file_write(int fd, const void *data, size_t bytes);

/* The descriptor is about to be closed. */
void sim_cm_file_closing(int fd);

#endif
