#include "doctor/checkup.h"

#include "doctor/internal.h"

struct mt_check *mt_check_add(struct mt_checkup *checkup, const char *id, const char *subject)
{
	struct mt_check *check = mt_vec_push(&checkup->checks);

	if (!check) {
		checkup->out_of_memory = true;
		check = &checkup->spare;
	}
	*check = (struct mt_check){ .section = checkup->section, .id = id };
	mt_copy_text(check->subject, sizeof(check->subject), subject ? subject : "");
	return check;
}

static void add_fact(struct mt_check *check, const struct mt_check_fact *fact)
{
	if (check->fact_count < MT_CHECK_FACTS_MAX)
		check->facts[check->fact_count++] = *fact;
}

void mt_check_text(struct mt_check *check, const char *name, const char *text)
{
	struct mt_check_fact fact = { .name = name, .type = MT_FACT_TEXT };

	mt_copy_text(fact.text, sizeof(fact.text), text);
	add_fact(check, &fact);
}

void mt_check_number(struct mt_check *check, const char *name, uint64_t number)
{
	add_fact(check, &(struct mt_check_fact){ name, MT_FACT_NUMBER, number, "" });
}

void mt_check_flag(struct mt_check *check, const char *name, bool flag)
{
	add_fact(check, &(struct mt_check_fact){ name, MT_FACT_FLAG, flag, "" });
}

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
