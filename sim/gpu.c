#include "sim/gpu.h"

#include <dlfcn.h>

#include "sim/settings.h"

/* From cuda.h, which a build does not need. */
enum {
	CU_POINTER_ATTRIBUTE_CONTEXT = 1,
	CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
	CU_MEMORYTYPE_DEVICE = 2,
};

static struct {
	int (*pointer_attribute)(void *value, int attribute, uint64_t pointer);
	int (*push_context)(void *context);
	int (*pop_context)(void **context);
	int (*host_to_device)(uint64_t to, const void *from, size_t bytes);
	int (*device_to_host)(void *to, uint64_t from, size_t bytes);
	int (*device_to_device)(uint64_t to, uint64_t from, size_t bytes);
	int (*synchronize)(void *stream);
	int (*error_name)(int error, const char **name);
	bool loaded;
} cuda;

#define LOAD(library, member, name) (cuda.member = (__typeof__(cuda.member))dlsym(library, name))

/* A program that has device memory has loaded and started the driver, so no other is burdened. */
static bool load_driver(void)
{
	void *library;

	if (cuda.loaded)
		return true;
	library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
	cuda.loaded = library && LOAD(library, pointer_attribute, "cuPointerGetAttribute") &&
		      LOAD(library, push_context, "cuCtxPushCurrent_v2") &&
		      LOAD(library, pop_context, "cuCtxPopCurrent_v2") &&
		      LOAD(library, host_to_device, "cuMemcpyHtoD_v2") &&
		      LOAD(library, device_to_host, "cuMemcpyDtoH_v2") &&
		      LOAD(library, device_to_device, "cuMemcpyDtoD_v2") &&
		      LOAD(library, synchronize, "cuStreamSynchronize") &&
		      LOAD(library, error_name, "cuGetErrorName");
	return cuda.loaded;
}

static void *context_at(uint64_t address)
{
	unsigned int type = 0;
	void *context = NULL;

	if (cuda.pointer_attribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address) ||
	    type != CU_MEMORYTYPE_DEVICE ||
	    cuda.pointer_attribute((void *)&context, CU_POINTER_ATTRIBUTE_CONTEXT, address))
		return NULL;
	return context;
}

void *sim_gpu_of(uint64_t address, uint64_t length)
{
	void *context = load_driver() ? context_at(address) : NULL;

	return context && context_at(address + length - 1) == context ? context : NULL;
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

bool sim_gpu_copy(uint64_t to, void *to_gpu, uint64_t from, void *from_gpu, size_t bytes)
{
	void *context = to_gpu ? to_gpu : from_gpu;
	bool done;

	/* This runs on the program's threads, whose current context must be left as it was. */
	if (!succeeded("cuCtxPushCurrent", cuda.push_context(context)))
		return false;
	if (!to_gpu)
		done = succeeded("cuMemcpyDtoH", cuda.device_to_host((void *)to, from, bytes));
	else if (!from_gpu)
		done = succeeded("cuMemcpyHtoD", cuda.host_to_device(to, (void *)from, bytes));
	else
		done = succeeded("cuMemcpyDtoD", cuda.device_to_device(to, from, bytes));
	/* A copy to the device may return before it is done. */
	if (done && to_gpu)
		done = succeeded("cuStreamSynchronize", cuda.synchronize(NULL));
	return succeeded("cuCtxPopCurrent", cuda.pop_context(&context)) && done;
}
