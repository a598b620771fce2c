/* A replay's buffers, in host or GPU memory, with an MR for each area of the layout. */
#ifndef MT_REPLAY_VERBS_ARENA_H
#define MT_REPLAY_VERBS_ARENA_H

#include "replay/verbs/device.h"
#include "replay/verbs/gpu.h"

enum mt_registration {
	MT_REGISTER_AUTO,
	MT_REGISTER_DMABUF,
	MT_REGISTER_PEERMEM,
	MT_REGISTER_DATA_DIRECT, /* by dma-buf, through the NIC's own PCIe link to the GPU */
};

/* For options and JSON, and for sentences. */
extern const char *const mt_registration_names[], *const mt_registration_words[];

struct mt_arena_shape {
	uint64_t bytes;
	const struct mt_replay_mr *areas;
	uint32_t area_count;
};

/* All zero is closed. */
struct mt_arena {
	const struct mt_gpu *gpu; /* NULL for host memory */
	uint64_t address; /* on a page */
	uint64_t allocation; /* in the GPU */
	/* All of it, or beside a GPU the areas that stay on the host. Their MRs count from address
	 * too. */
	uint8_t *host;
	uint64_t host_bytes;
	uint32_t host_areas; /* beside a GPU */
	bool on_node; /* its host memory is bound to the device's NUMA node */
	enum mt_registration registration; /* the one that was used, for a GPU */
	MT_VEC(struct ibv_mr *) mrs;
};

/* The memory is zeroed. Close it even on failure. */
int mt_arena_open(struct mt_arena *arena, const struct mt_device *device,
		  const struct mt_arena_shape *shape, const struct mt_gpu *gpu,
		  enum mt_registration registration, struct mt_error *err);
int mt_arena_close(struct mt_arena *arena, struct mt_error *err);

int mt_arena_read(const struct mt_arena *arena, uint64_t offset, void *to, size_t bytes,
		  struct mt_error *err);
int mt_arena_write(const struct mt_arena *arena, uint64_t offset, const void *from, size_t bytes,
		   struct mt_error *err);
int mt_arena_zero(const struct mt_arena *arena, uint64_t offset, size_t bytes,
		  struct mt_error *err);

#endif
