#include "sim/gpu.h"

#include <dlfcn.h>
#include <stdio.h>

#include "sim/settings.h"

/* From cuda.h, which a build does not need. */
enum {
	CU_POINTER_ATTRIBUTE_CONTEXT = 1,
	CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
	CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,
	CU_MEMORYTYPE_DEVICE = 2,
};

static struct {
	int (*pointer_attribute)(void *value, int attribute, uint64_t pointer);
	int (*retain_primary)(void **context, int device);
	int (*set_context)(void *context);
	int (*host_to_device)(uint64_t to, const void *from, size_t bytes);
	int (*device_to_host)(void *to, uint64_t from, size_t bytes);
	int (*synchronize_context)(void);
	int (*error_name)(int error, const char **name);
	/* These three may be missing. */
	int (*get_context)(void **context);
	int (*device_to_device)(uint64_t to, uint64_t from, size_t bytes);
	int (*synchronize_stream)(void *stream);
	bool loaded;
} cuda;

static void *find_call(void *library, const char *name, const char *suffix)
{
	char versioned[64];
	void *symbol;

	snprintf(versioned, sizeof(versioned), "%s%s", name, suffix);
	symbol = dlsym(library, versioned);
	return symbol ? symbol : dlsym(library, name);
}

#define LOAD(member, name, suffix) \
	(cuda.member = (__typeof__(cuda.member))find_call(library, name, suffix))

/* A program that has device memory has loaded and started the driver, so no other is burdened. */
static bool load_driver(void)
{
	void *library;

	if (cuda.loaded)
		return true;
	library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
	if (!library)
		return false;
	LOAD(get_context, "cuCtxGetCurrent", "");
	LOAD(device_to_device, "cuMemcpyDtoD", "_v2");
	LOAD(synchronize_stream, "cuStreamSynchronize", "");
	cuda.loaded = LOAD(pointer_attribute, "cuPointerGetAttribute", "") &&
		      LOAD(retain_primary, "cuDevicePrimaryCtxRetain", "") &&
		      LOAD(set_context, "cuCtxSetCurrent", "") &&
		      LOAD(host_to_device, "cuMemcpyHtoD", "_v2") &&
		      LOAD(device_to_host, "cuMemcpyDtoH", "_v2") &&
		      LOAD(synchronize_context, "cuCtxSynchronize", "") &&
		      LOAD(error_name, "cuGetErrorName", "");
	return cuda.loaded;
}

static bool is_device_memory(uint64_t address)
{
	unsigned int type = 0;

	return !cuda.pointer_attribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address) &&
	       type == CU_MEMORYTYPE_DEVICE;
}

static void *current_context(void)
{
	void *context = NULL;

	return cuda.get_context && !cuda.get_context(&context) ? context : NULL;
}

void *sim_gpu_of(uint64_t address, uint64_t length)
{
	void *context = NULL;
	int device = 0;

	if (!load_driver() || !is_device_memory(address) || !is_device_memory(address + length - 1))
		return NULL;
	if (!cuda.pointer_attribute((void *)&context, CU_POINTER_ATTRIBUTE_CONTEXT, address) &&
	    context)
		return context;
	/* Memory from cuMemCreate() or from a pool belongs to no context, and any can copy it. */
	context = current_context();
	if (context)
		return context;
	cuda.pointer_attribute(&device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address);
	return cuda.retain_primary(&context, device) ? NULL : context;
}

static bool succeeded(const char *call, int error)
{
	const char *name = NULL;

	if (!error)
		return true;
	cuda.error_name(error, &name);
	sim_log("%s failed with %s (%d)", call, name ? name : "an unknown error", error);
	return false;
}

/* A copy to the device may return before it is done. */
static bool await_copy(void)
{
	if (cuda.synchronize_stream)
		return succeeded("cuStreamSynchronize", cuda.synchronize_stream(NULL));
	return succeeded("cuCtxSynchronize", cuda.synchronize_context());
}

static bool copy_once(uint64_t to, void *to_gpu, uint64_t from, void *from_gpu, size_t bytes)
{
	if (!succeeded("cuCtxSetCurrent", cuda.set_context(to_gpu ? to_gpu : from_gpu)))
		return false;
	if (!to_gpu)
		return succeeded("cuMemcpyDtoH", cuda.device_to_host((void *)to, from, bytes));
	if (!from_gpu)
		return succeeded("cuMemcpyHtoD", cuda.host_to_device(to, (void *)from, bytes)) &&
		       await_copy();
	return succeeded("cuMemcpyDtoD", cuda.device_to_device(to, from, bytes)) && await_copy();
}

static bool copy_through_host(uint64_t to, void *to_gpu, uint64_t from, void *from_gpu,
			      size_t bytes)
{
	uint8_t bounce[16384];

	for (size_t at = 0; at < bytes; at += sizeof(bounce)) {
		const size_t part = bytes - at < sizeof(bounce) ? bytes - at : sizeof(bounce);

		if (!copy_once((uintptr_t)bounce, NULL, from + at, from_gpu, part) ||
		    !copy_once(to + at, to_gpu, (uintptr_t)bounce, NULL, part))
			return false;
	}
	return true;
}

bool sim_gpu_copy(uint64_t to, void *to_gpu, uint64_t from, void *from_gpu, size_t bytes)
{
	void *before = current_context();
	const bool done = to_gpu && from_gpu && !cuda.device_to_device ?
				  copy_through_host(to, to_gpu, from, from_gpu, bytes) :
				  copy_once(to, to_gpu, from, from_gpu, bytes);

	/* This runs on the program's threads, whose current context must be left as it was. */
	if (cuda.get_context)
		cuda.set_context(before);
	return done;
}
