/* The device file: what opening, commanding and closing it do. */
#ifndef SIM_DEVICE_H
#define SIM_DEVICE_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* These return as the system calls do, but with a negative errno. */
int sim_device_open(void);
ssize_t sim_device_write(int fd, const void *data, size_t bytes);
int sim_device_ioctl(int fd, unsigned long request, void *argument);

/* Whether this is a copy of an open device file, which from now on serves as the original does. */
bool sim_device_adopt(int fd);

/* The device's own descriptor, or a channel's, is about to be closed. */
void sim_device_closing(int fd);

#endif
