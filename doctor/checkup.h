/* What this machine can record and replay, as a list of checks and what follows from them. */
#ifndef MT_DOCTOR_CHECKUP_H
#define MT_DOCTOR_CHECKUP_H

#include "base/error.h"
#include "base/text.h"
#include "base/vec.h"

#define MT_CHECK_FACTS_MAX 10

enum mt_check_status {
	MT_CHECK_OK,
	MT_CHECK_ABSENT, /* nothing is wrong: the machine does not have it */
	MT_CHECK_WARNING, /* it works in part */
	MT_CHECK_FAILED,
	MT_CHECK_STATUS_COUNT
};

/* A value for scripts. The check's text says the same to people. */
struct mt_check_fact {
	const char *name;
	enum {
		MT_FACT_TEXT,
		MT_FACT_NUMBER,
		MT_FACT_FLAG
	} type;
	uint64_t number;
	char text[256];
};

struct mt_check {
	const char *section;
	const char *id; /* scripts rely on it */
	char subject[80]; /* a device, port, library or GPU; or empty */
	enum mt_check_status status;
	struct mt_text text, advice;
	struct mt_check_fact facts[MT_CHECK_FACTS_MAX];
	uint32_t fact_count;
};

/* In the order in which they are shown. "Device" never means the software device. */
enum mt_ability {
	MT_CAN_DECODE,
	MT_CAN_READ_PACKETS,
	MT_CAN_SIMULATE,
	MT_CAN_SIMULATE_PROCESSES,
	MT_CAN_RECORD,
	MT_CAN_RECORD_DEVICE_BYTES,
	MT_CAN_RECORD_DEBUG_LOG,
	MT_CAN_REPLAY,
	MT_CAN_REPLAY_GPU,
	MT_ABILITY_COUNT
};

struct mt_usable_device {
	char name[64];
	bool simulated, mlx5;
};

/* All zero is empty. */
struct mt_checkup {
	MT_VEC(struct mt_check) checks;
	MT_VEC(struct mt_usable_device) usable; /* those with an active port */
	bool can[MT_ABILITY_COUNT];
	const char *section; /* of the checks that are added next */
	bool out_of_memory;
	struct mt_check spare; /* takes a check for which there was no memory */
};

struct mt_checkup_options {
	const char *program; /* mlx5trace itself, for the trials */
	bool has_recorder; /* whether its preload library is there */
	bool try_devices; /* whether traffic may be sent on real devices, and a GPU be used */
};

/* Adds every check that needs no knowledge of how the command is installed. */
int mt_checkup_run(struct mt_checkup *checkup, const struct mt_checkup_options *options,
		   struct mt_error *err);
void mt_checkup_free(struct mt_checkup *checkup);

/* A new check that is ok so far. Never NULL, and valid until the next is added. */
struct mt_check *mt_check_add(struct mt_checkup *checkup, const char *id, const char *subject);
void mt_check_text(struct mt_check *check, const char *name, const char *text);
void mt_check_number(struct mt_check *check, const char *name, uint64_t number);
void mt_check_flag(struct mt_check *check, const char *name, bool flag);

/* Gives a check a status other than ok, and says what to do about it. */
#define mt_advise(check, new_status, ...) \
	((check)->status = (new_status), mt_text_append(&(check)->advice, __VA_ARGS__))

#endif
