/*
 * A stand-in for libcuda.so.1: devices, contexts and failures. The environment sets it up:
 *
 *   FAKE_CUDA_GPUS=N                how many GPUs there are [2]
 *   FAKE_CUDA_NO_DMABUF=1           the GPUs cannot export a dma-buf
 *   FAKE_CUDA_NO_OWNER=1            memory belongs to no context, as that of cuMemCreate()
 *   FAKE_CUDA_FAIL=NAME[:CODE[:N]]  that call (without _v2) gives CODE [999] after N successes [0]
 *   FAKE_CUDA_LOG=PATH              each call's name is appended to this file
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/fake_cuda/state.h"

enum {
	MAX_GPUS = 16,
	MAX_NESTING = 8
};

static struct CUctx_st primary_contexts[MAX_GPUS];
static _Atomic pid_t initialized_in;
static _Thread_local CUcontext stack[MAX_NESTING];
static _Thread_local int depth;

static int gpu_count(void)
{
	const char *visible = getenv("CUDA_VISIBLE_DEVICES");
	const char *text = getenv("FAKE_CUDA_GPUS");
	long count = text ? strtol(text, NULL, 10) : 2;

	if (visible && !*visible)
		return 0;
	return count < MAX_GPUS ? (int)count : MAX_GPUS;
}

bool fake_has_dmabuf(void)
{
	return !getenv("FAKE_CUDA_NO_DMABUF");
}

CUcontext fake_current(void)
{
	return depth ? stack[depth - 1] : NULL;
}

static void log_call(const char *function, int length)
{
	const char *path = getenv("FAKE_CUDA_LOG");
	int fd = path ? open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600) : -1;

	if (fd < 0)
		return;
	dprintf(fd, "%.*s\n", length, function);
	close(fd);
}

static CUresult planned_failure(const char *function, size_t length)
{
	static _Atomic long calls;
	const char *plan = getenv("FAKE_CUDA_FAIL");
	long code = CUDA_ERROR_UNKNOWN;
	long successes = 0;
	char *rest;

	if (!plan || strcspn(plan, ":") != length || strncmp(plan, function, length) != 0)
		return CUDA_SUCCESS;
	if (plan[length]) {
		code = strtol(plan + length + 1, &rest, 10);
		successes = *rest ? strtol(rest + 1, NULL, 10) : 0;
	}
	return calls++ < successes ? CUDA_SUCCESS : (CUresult)code;
}

CUresult fake_begin(const char *function, enum fake_need need)
{
	size_t length = strcspn(function, "_");

	log_call(function, (int)length);
	if (need >= NEEDS_INIT && initialized_in != getpid())
		return CUDA_ERROR_NOT_INITIALIZED;
	if (need == NEEDS_CONTEXT && !fake_current())
		return CUDA_ERROR_INVALID_CONTEXT;
	if (need == NEEDS_CONTEXT && !fake_current()->retained)
		return CUDA_ERROR_CONTEXT_IS_DESTROYED;
	return planned_failure(function, length);
}

#define BEGIN_ON(device) \
	do { \
		BEGIN(NEEDS_INIT); \
		if ((device) < 0 || (device) >= gpu_count()) \
			return CUDA_ERROR_INVALID_DEVICE; \
	} while (0)

CUresult cuInit(unsigned int flags)
{
	BEGIN(NEEDS_NOTHING);
	if (flags)
		return CUDA_ERROR_INVALID_VALUE;
	if (gpu_count() <= 0)
		return CUDA_ERROR_NO_DEVICE;
	/* The real driver does not survive a fork either. */
	if (initialized_in && initialized_in != getpid())
		return CUDA_ERROR_NOT_INITIALIZED;
	initialized_in = getpid();
	return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version)
{
	BEGIN(NEEDS_NOTHING);
	*version = 13000;
	return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name)
{
#define NAMED(constant, value) { constant, #constant },
	static const struct {
		CUresult error;
		const char *name;
	} names[] = { FAKE_CUDA_ERRORS(NAMED) };

	*name = NULL;
	for (size_t i = 0; i < sizeof(names) / sizeof(names[0]); i++) {
		if (names[i].error == error)
			*name = names[i].name;
	}
	return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **text)
{
	CUresult result = cuGetErrorName(error, text);

	if (!result)
		*text = "an error of the stand-in driver";
	return result;
}

CUresult cuDeviceGetCount(int *count)
{
	BEGIN(NEEDS_INIT);
	*count = gpu_count();
	return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
	BEGIN_ON(ordinal);
	*device = ordinal;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int bytes, CUdevice device)
{
	BEGIN_ON(device);
	snprintf(name, (size_t)bytes, "Stand-in GPU %d", device);
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *id, int bytes, CUdevice device)
{
	BEGIN_ON(device);
	snprintf(id, (size_t)bytes, "0000:%02X:00.0", 0x10 + device);
	return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device)
{
	BEGIN_ON(device);
	*bytes = FAKE_GPU_BYTES;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
	BEGIN_ON(device);
	if (attribute == CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED)
		*value = fake_has_dmabuf();
	else if (attribute == CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING ||
		 attribute == CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED)
		*value = 1;
	else
		return CUDA_ERROR_INVALID_VALUE;
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
	BEGIN_ON(device);
	*context = &primary_contexts[device];
	(*context)->device = device;
	(*context)->retained++;
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
	BEGIN_ON(device);
	if (!primary_contexts[device].retained)
		return CUDA_ERROR_INVALID_CONTEXT;
	primary_contexts[device].retained--;
	return CUDA_SUCCESS;
}

static bool is_context(CUcontext context)
{
	for (int i = 0; i < MAX_GPUS; i++) {
		if (context == &primary_contexts[i])
			return true;
	}
	return false;
}

static CUresult push(CUcontext context)
{
	if (!is_context(context) || depth == MAX_NESTING)
		return CUDA_ERROR_INVALID_CONTEXT;
	stack[depth++] = context;
	return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
	BEGIN(NEEDS_INIT);
	if (depth)
		depth--;
	return context ? push(context) : CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
	BEGIN(NEEDS_INIT);
	*context = fake_current();
	return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context)
{
	BEGIN(NEEDS_INIT);
	return push(context);
}

CUresult cuCtxPopCurrent_v2(CUcontext *context)
{
	BEGIN(NEEDS_INIT);
	if (!depth)
		return CUDA_ERROR_INVALID_CONTEXT;
	if (context)
		*context = fake_current();
	depth--;
	return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
	return fake_begin(__func__, NEEDS_CONTEXT);
}

CUresult cuStreamSynchronize(CUstream stream)
{
	(void)stream;
	return fake_begin(__func__, NEEDS_CONTEXT);
}
