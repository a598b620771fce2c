#include "doctor/checkup.h"

#include "doctor/internal.h"

/* What holds of a device unless a trial on it says otherwise. */
struct outlook {
	bool records, gpu;
};

static void conclude_device(struct mt_checkup *checkup, const struct mt_checkup_options *options,
			    const struct mt_usable_device *device, struct outlook outlook)
{
	const char *program = options->program;

	if (options->try_devices)
		outlook.records = mt_try_recording(checkup, program, device->name);
	if (options->try_devices && outlook.gpu) {
		const bool by_dmabuf = mt_try_gpu(checkup, program, device->name, "dmabuf");

		outlook.gpu = mt_try_gpu(checkup, program, device->name, "peermem") || by_dmabuf;
	}
	if (device->simulated)
		return;
	checkup->can[MT_CAN_REPLAY] = true;
	checkup->can[MT_CAN_RECORD] |= outlook.records;
	checkup->can[MT_CAN_RECORD_DEVICE_BYTES] |= outlook.records && device->mlx5;
	checkup->can[MT_CAN_REPLAY_GPU] |= outlook.gpu && (device->mlx5 || options->try_devices);
}

int mt_checkup_run(struct mt_checkup *checkup, const struct mt_checkup_options *options,
		   struct mt_error *err)
{
	bool *can = checkup->can;
	struct outlook outlook;

	can[MT_CAN_DECODE] = true;
	mt_check_build(checkup);
	checkup->section = "rdma-core";
	mt_check_libraries(checkup);
	checkup->section = "Host";
	outlook.records = mt_check_host(checkup) && options->has_recorder;
	checkup->section = "RDMA devices";
	mt_check_devices(checkup);
	checkup->section = "GPUs";
	outlook.gpu = mt_check_gpus(checkup);

	checkup->section = "Trials";
	can[MT_CAN_SIMULATE] = mt_try_simulating(checkup, options->program);
	if (can[MT_CAN_SIMULATE]) {
		can[MT_CAN_SIMULATE_PROCESSES] = mt_try_sharing_memory(checkup);
		outlook.records &= mt_try_recording(checkup, options->program, NULL);
	}
	for (size_t i = 0; i < checkup->usable.count; i++)
		conclude_device(checkup, options, &checkup->usable.items[i], outlook);
	can[MT_CAN_RECORD_DEBUG_LOG] &= outlook.records;
	return checkup->out_of_memory ? mt_fail_memory(err) : 0;
}

void mt_checkup_free(struct mt_checkup *checkup)
{
	free(checkup->checks.items);
	free(checkup->usable.items);
	*checkup = (struct mt_checkup){ 0 };
}
