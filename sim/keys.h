/* Making memory keys, and changing indirect ones. The caller holds its own node. */
#ifndef SIM_KEYS_H
#define SIM_KEYS_H

#include "sim/memory.h"
#include "sim/objects.h"

enum {
	SIM_MAX_EXTENTS = 1 << 16
};

/* A key like `model`, in the PD that this names. Its low byte is the device's choice. */
int sim_key_new(struct sim_context *context, const struct sim_mkey_context *model,
		struct sim_mr **mr);

/*
 * Gives an indirect key the firmware's list of `count` 16-byte entries: ranges of their own
 * lengths, ranges of `entity_bytes` each unless that is 0, or one repeated block.
 */
int sim_key_set_list(struct sim_mr *mr, const void *list, uint32_t count, uint64_t entity_bytes);

/* Carries out a UMR WQE, which fills an indirect key or invalidates it. */
enum sim_fault sim_key_umr(const struct sim_qp *qp, const struct sim_wqe *wqe);

#endif
