/* GPU memory through the CUDA driver, which is loaded on first use. */
#ifndef MT_REPLAY_VERBS_GPU_H
#define MT_REPLAY_VERBS_GPU_H

#include "base/error.h"

#define MT_GPUS_MAX 64

struct mt_gpu_info {
	char name[96];
	char pci[32];
	uint64_t bar1_bytes; /* the window through which a NIC reaches its memory; 0 if unknown */
	bool dmabuf; /* its memory can be exported as a dma-buf */
};

struct mt_gpu_list {
	struct mt_gpu_info gpus[MT_GPUS_MAX]; /* by the number that --cuda takes */
	uint32_t count;
};

/* Fails with -ENOENT if there is no driver. A driver that sees no GPU gives an empty list. */
int mt_gpu_list(struct mt_gpu_list *list, struct mt_error *err);

/* A GPU's primary context. All zero is closed. */
struct mt_gpu {
	struct mt_gpu_info info;
	void *context;
	uint32_t number;
	int device;
	bool sync; /* wait after each call, so that an error shows where it arose */
};

/* If there is no such GPU, the error lists those that there are. */
int mt_gpu_open(uint64_t number, bool sync, struct mt_gpu *gpu, struct mt_error *err);
int mt_gpu_close(struct mt_gpu *gpu, struct mt_error *err);

/* Each makes the context current, so any thread may call it, and is done when it returns. */
int mt_gpu_alloc(const struct mt_gpu *gpu, uint64_t bytes, uint64_t *address, struct mt_error *err);
int mt_gpu_free(const struct mt_gpu *gpu, uint64_t address, struct mt_error *err);
int mt_gpu_zero(const struct mt_gpu *gpu, uint64_t address, size_t bytes, struct mt_error *err);
int mt_gpu_write(const struct mt_gpu *gpu, uint64_t address, const void *from, size_t bytes,
		 struct mt_error *err);
int mt_gpu_read(const struct mt_gpu *gpu, uint64_t address, void *to, size_t bytes,
		struct mt_error *err);
/* The range is whole host pages. With by_pcie it is mapped through PCIe even if the GPU has
 * another link to the CPU, as on Grace. The caller closes fd. */
int mt_gpu_export(const struct mt_gpu *gpu, uint64_t address, uint64_t bytes, bool by_pcie, int *fd,
		  struct mt_error *err);

#endif
