/*
 * The parts of a checkup, in the order in which they run. Each adds checks to the current section.
 */
#ifndef MT_DOCTOR_INTERNAL_H
#define MT_DOCTOR_INTERNAL_H

#include "doctor/checkup.h"

void mt_check_build(struct mt_checkup *checkup);
void mt_check_libraries(struct mt_checkup *checkup);
/* Returns whether the recorder can get its shared memory. */
bool mt_check_host(struct mt_checkup *checkup);
void mt_check_devices(struct mt_checkup *checkup);
/* Returns whether a GPU's memory has a way to be registered. */
bool mt_check_gpus(struct mt_checkup *checkup);

/* The trials run mlx5trace itself. Each returns whether it passed. */
bool mt_try_simulating(struct mt_checkup *checkup, const char *program);
bool mt_try_sharing_memory(struct mt_checkup *checkup);
/* A NULL device stands for the software device. */
bool mt_try_recording(struct mt_checkup *checkup, const char *program, const char *device);
bool mt_try_gpu(struct mt_checkup *checkup, const char *program, const char *device,
		const char *registration);

/* Where libibverbs looks for sysfs. */
static inline const char *mt_sysfs_root(void)
{
	const char *root = getenv("SYSFS_PATH");

	return root ? root : "/sys";
}

#endif
