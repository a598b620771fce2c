/* What the two halves of the stand-in share. */
#ifndef TESTS_FAKE_CUDA_STATE_H
#define TESTS_FAKE_CUDA_STATE_H

#include <stdatomic.h>
#include <stdbool.h>

#include "tests/fake_cuda/driver.h"

#define FAKE_GPU_BYTES ((size_t)16 << 30)

struct CUctx_st {
	CUdevice device;
	_Atomic int retained;
};

enum fake_need {
	NEEDS_NOTHING,
	NEEDS_INIT,
	NEEDS_CONTEXT,
};

/* Logs a call, and gives the error that it is to fail with, if any. */
CUresult fake_begin(const char *function, enum fake_need need);
CUcontext fake_current(void);
bool fake_has_dmabuf(void);

#define BEGIN(need) \
	do { \
		CUresult refusal = fake_begin(__func__, need); \
		if (refusal) \
			return refusal; \
	} while (0)

#endif
