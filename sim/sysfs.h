/* The user's private folder, and in it the stand-in for /sys through which the device is found. */
#ifndef SIM_SYSFS_H
#define SIM_SYSFS_H

#include <stdbool.h>

/* Makes whatever is missing and points SYSFS_PATH at it. Call it before there are threads. */
void sim_sysfs_publish(void);

/* UCX ignores that variable for some of the device's files, and opens them under /sys. */
bool sim_sysfs_is_ours(const char *path);
int sim_sysfs_open(const char *path, int flags);

/* The private folder, or NULL after saying why there is none. */
const char *sim_home(void);

#endif
