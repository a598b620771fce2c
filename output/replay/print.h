/* What `replay` prints: the plan before the run, and the grade after it. */
#ifndef MT_OUTPUT_REPLAY_PRINT_H
#define MT_OUTPUT_REPLAY_PRINT_H

#include "base/json.h"
#include "replay/plan/plan.h"
#include "replay/session.h"

struct mt_replay_memory {
	const struct mt_gpu *gpu; /* NULL for host memory */
	enum mt_registration registration;
	uint32_t host_areas; /* MRs that stay on the host, beside a GPU */
	bool on_node; /* the device's NUMA node */
	bool here; /* the side is on this host, and has been set up */
};

struct mt_replay_report {
	const struct mt_layout *layout;
	const struct mt_plan *plan; /* NULL on a listener */
	const struct mt_device *device; /* NULL in a dry run without one */
	const struct mt_grade *grade; /* NULL in a dry run */
	uint32_t device_count;
	bool threads_on_node; /* the devices' NUMA nodes */
	struct mt_replay_memory memory[MT_ROLES];
	const char *peer; /* where the other of two hosts is, or NULL */
	const struct mt_cluster
		*cluster; /* NULL unless each rank has a process, and they have met */
};

void mt_replay_print_plan(struct mt_out *out, const struct mt_plan *plan, bool with_qps);
void mt_replay_plan_json(struct mt_json *json, const struct mt_plan *plan);

void mt_replay_print_setup(struct mt_out *out, const struct mt_replay_report *report);
void mt_replay_print_grade(struct mt_out *out, const struct mt_replay_report *report);
/* The whole document. */
void mt_replay_print_json(struct mt_out *out, const struct mt_replay_report *report);

#endif
