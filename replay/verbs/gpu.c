#include "replay/verbs/gpu.h"

#include <ctype.h>
#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>

#include "base/small_file.h"
#include "replay/verbs/cuda_api.h"

/* Containers often lack the name without a version. */
#define DRIVER "libcuda.so.1"

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it makes a declaration */
#define MEMBER(name, suffix, parameters) CUresult(*name) parameters;
#define LOAD(name, suffix, parameters) \
	cuda.name = (__typeof__(cuda.name))find_symbol(library, #name #suffix, #name, &missing);

static struct {
	MT_CUDA_CALLS(MEMBER)
	MT_CUDA_OPTIONAL_CALLS(MEMBER)
	bool loaded;
} cuda;

static int check(const char *call, CUresult result, struct mt_error *err)
{
	const char *name = NULL;

	if (!result)
		return 0;
	if (cuda.cuGetErrorName(result, &name) || !name)
		name = "an error that has no name";
	return mt_fail(err, EIO, "%s failed with %s (%d)", call, name, result);
}

#define CALL(err, name, ...) check(#name, cuda.name(__VA_ARGS__), err)

static void *find_symbol(void *library, const char *versioned, const char *name,
			 const char **missing)
{
	void *symbol = dlsym(library, versioned);

	if (!symbol)
		symbol = dlsym(library, name);
	if (!symbol)
		*missing = name;
	return symbol;
}

static int load(struct mt_error *err)
{
	const char *missing = NULL;
	void *library;

	if (cuda.loaded)
		return 0;
	library = dlopen(DRIVER, RTLD_NOW);
	if (!library)
		return mt_fail(err, ENOENT, "there is no CUDA driver (%s)", dlerror());
	MT_CUDA_CALLS(LOAD)
	if (missing)
		return mt_fail(err, ENOSYS, DRIVER " lacks %s", missing);
	MT_CUDA_OPTIONAL_CALLS(LOAD)
	cuda.loaded = true;
	return 0;
}

/* Each line of the file has the first and the last address of a BAR. */
static uint64_t read_bar1_bytes(const struct mt_gpu_info *info)
{
	char address[sizeof(info->pci)], text[1024];
	uint64_t first, last;
	char *at;

	for (size_t i = 0; i < sizeof(address); i++)
		address[i] = (char)tolower((unsigned char)info->pci[i]);
	if (!mt_read_small(text, sizeof(text), "/sys/bus/pci/devices/%s/resource", address))
		return 0;
	/* BAR 0 and BAR 1 take one line each, or two if they have 64 bits. */
	at = strchr(text, '\n');
	for (int line = 1; at && line <= 2; line++, at = strchr(at, '\n')) {
		first = strtoull(at, &at, 16);
		last = strtoull(at, &at, 16);
		if (last > first)
			return last - first + 1;
	}
	return 0;
}

static int describe(int number, struct mt_gpu_info *info, struct mt_error *err)
{
	CUdevice device = 0;
	int dmabuf = 0;
	int ret = CALL(err, cuDeviceGet, &device, number);

	if (!ret)
		ret = CALL(err, cuDeviceGetName, info->name, sizeof(info->name) - 1, device);
	if (ret)
		return ret;
	if (!cuda.cuDeviceGetPCIBusId ||
	    cuda.cuDeviceGetPCIBusId(info->pci, sizeof(info->pci) - 1, device))
		strcpy(info->pci, "PCI address unknown");
	info->bar1_bytes = read_bar1_bytes(info);
	/* A driver that is older than dma-buf does not know the attribute. */
	info->dmabuf = cuda.cuMemGetHandleForAddressRange && cuda.cuDeviceGetAttribute &&
		       !cuda.cuDeviceGetAttribute(&dmabuf, CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED,
						  device) &&
		       dmabuf;
	return 0;
}

int mt_gpu_list(struct mt_gpu_list *list, struct mt_error *err)
{
	CUresult started;
	int count = 0;
	int ret = load(err);

	*list = (struct mt_gpu_list){ 0 };
	if (ret)
		return ret;
	started = cuda.cuInit(0);
	if (started == CUDA_ERROR_NO_DEVICE)
		return 0;
	ret = check("cuInit", started, err);
	if (!ret)
		ret = CALL(err, cuDeviceGetCount, &count);
	for (; !ret && (int)list->count < MT_MIN(count, MT_GPUS_MAX); list->count++)
		ret = describe((int)list->count, &list->gpus[list->count], err);
	return ret;
}

static int fail_no_gpu(uint64_t number, const struct mt_gpu_list *list, struct mt_error *err)
{
	const char *visible = getenv("CUDA_VISIBLE_DEVICES");
	struct mt_error why;
	CUdevice device;

	mt_error_set(err, "there is no GPU %llu", (unsigned long long)number);
	if (visible)
		mt_error_set(err, "%s with CUDA_VISIBLE_DEVICES=\"%s\"", err->text, visible);
	if (!list->count)
		return mt_fail(err, ENXIO,
			       "%s: the driver sees no GPUs (cuInit: CUDA_ERROR_NO_DEVICE)",
			       err->text);
	if (number <= INT_MAX && CALL(&why, cuDeviceGet, &device, (int)number))
		mt_error_set(err, "%s: %s", err->text, why.text);
	mt_error_set(err, "%s; the GPUs are:", err->text);
	for (uint32_t i = 0; i < list->count; i++)
		mt_error_set(err, "%s\n  %u  %s  %s", err->text, i, list->gpus[i].name,
			     list->gpus[i].pci);
	return -ENXIO;
}

int mt_gpu_open(uint64_t number, bool sync, struct mt_gpu *gpu, struct mt_error *err)
{
	struct mt_gpu_list list;
	CUcontext context = NULL;
	int ret = mt_gpu_list(&list, err);

	if (ret)
		return mt_fail(err, -ret, "cannot use GPU %llu, and no GPUs can be listed: %s",
			       (unsigned long long)number, err->text);
	if (number >= list.count)
		return fail_no_gpu(number, &list, err);
	*gpu = (struct mt_gpu){ .info = list.gpus[number],
				.number = (uint32_t)number,
				.sync = sync };
	ret = CALL(err, cuDeviceGet, &gpu->device, (int)number);
	if (!ret)
		ret = CALL(err, cuDevicePrimaryCtxRetain, &context, gpu->device);
	if (!ret)
		gpu->context = context;
	return ret;
}

int mt_gpu_close(struct mt_gpu *gpu, struct mt_error *err)
{
	const bool release = gpu->context && cuda.cuDevicePrimaryCtxRelease;

	gpu->context = NULL;
	return release ? CALL(err, cuDevicePrimaryCtxRelease, gpu->device) : 0;
}

static int settle(const char *call, CUresult result, bool wait, struct mt_error *err)
{
	int ret = check(call, result, err);

	if (ret || !wait)
		return ret;
	ret = check("cuCtxSynchronize", cuda.cuCtxSynchronize(), err);
	return ret ? mt_fail(err, -ret, "%s, after %s", err->text, call) : 0;
}

/* Calls the driver in the GPU's context, and waits for the GPU if asked to. */
#define CALL_IN(gpu, wait, err, name, ...) \
	(CALL(err, cuCtxSetCurrent, (gpu)->context) ? \
		 -EIO : \
		 settle(#name, cuda.name(__VA_ARGS__), (wait) || (gpu)->sync, err))

/* GPUDirect needs the driver's copies to this memory to be done when they return. */
static int make_synchronous(const struct mt_gpu *gpu, CUdeviceptr pointer, struct mt_error *err)
{
	const unsigned int enabled = 1;
	CUresult result = CUDA_ERROR_NOT_SUPPORTED;

	if (cuda.cuPointerSetAttribute)
		result = cuda.cuPointerSetAttribute(&enabled, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
						    pointer);
	/* We wait after each write of our own anyway. */
	if (result == CUDA_ERROR_NOT_SUPPORTED)
		return 0;
	return settle("cuPointerSetAttribute", result, gpu->sync, err);
}

int mt_gpu_alloc(const struct mt_gpu *gpu, uint64_t bytes, uint64_t *address, struct mt_error *err)
{
	CUdeviceptr pointer = 0;
	int ret = CALL_IN(gpu, false, err, cuMemAlloc, &pointer, bytes);

	if (!ret)
		ret = make_synchronous(gpu, pointer, err);
	if (!ret)
		*address = pointer;
	else if (pointer)
		cuda.cuMemFree(pointer);
	return ret;
}

int mt_gpu_free(const struct mt_gpu *gpu, uint64_t address, struct mt_error *err)
{
	return CALL_IN(gpu, false, err, cuMemFree, address);
}

int mt_gpu_zero(const struct mt_gpu *gpu, uint64_t address, size_t bytes, struct mt_error *err)
{
	static uint8_t zeros[65536];
	int ret = 0;

	if (cuda.cuMemsetD8)
		return CALL_IN(gpu, true, err, cuMemsetD8, address, 0, bytes);
	for (size_t at = 0; at < bytes && !ret; at += sizeof(zeros))
		ret = mt_gpu_write(gpu, address + at, zeros, MT_MIN(sizeof(zeros), bytes - at),
				   err);
	return ret;
}

int mt_gpu_write(const struct mt_gpu *gpu, uint64_t address, const void *from, size_t bytes,
		 struct mt_error *err)
{
	return CALL_IN(gpu, true, err, cuMemcpyHtoD, address, from, bytes);
}

int mt_gpu_read(const struct mt_gpu *gpu, uint64_t address, void *to, size_t bytes,
		struct mt_error *err)
{
	return CALL_IN(gpu, false, err, cuMemcpyDtoH, to, address, bytes);
}

int mt_gpu_export(const struct mt_gpu *gpu, uint64_t address, uint64_t bytes, bool by_pcie, int *fd,
		  struct mt_error *err)
{
	int ret = -ENOTSUP;

	if (cuda.cuMemGetHandleForAddressRange)
		ret = CALL_IN(gpu, false, err, cuMemGetHandleForAddressRange, fd, address, bytes,
			      CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD,
			      by_pcie ? MT_CUDA_MAPPING_TYPE_PCIE : 0);
	else
		mt_error_set(err, DRIVER " lacks cuMemGetHandleForAddressRange");
	if (!ret || gpu->info.dmabuf)
		return ret;
	return mt_fail(
		err, ENOTSUP,
		"the driver cannot export it (that needs CUDA 11.7 and the open kernel modules): %s",
		err->text);
}
