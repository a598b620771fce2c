/*
 * UCX posts and polls without libmlx5, so it never gives up a lock that would let the device run.
 * The device's thread alone does the work, but hundreds of microseconds late. So the device also
 * runs in UCX's progress call.
 */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "sim/engine.h"
#include "sim/settings.h"

typedef unsigned int progress_function(void *worker);

__attribute__((visibility("default"))) progress_function ucp_worker_progress;

static void *find_in(const char *library)
{
	/* Never closed, so that the function stays where it was found. */
	void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
	void *function = handle ? dlsym(handle, "ucp_worker_progress") : NULL;

	return function == (void *)ucp_worker_progress ? NULL : function;
}

/* Open MPI and Python load UCX with RTLD_LOCAL, and Python's wheels give it another name. */
static progress_function *find_progress(const void *caller)
{
	/* Looked up in any case, so that the library is not unloaded. */
	void *by_name = find_in("libucp.so.0");
	void *function = dlsym(RTLD_NEXT, "ucp_worker_progress");
	Dl_info info;

	if (!function)
		function = by_name;
	if (!function && dladdr(caller, &info))
		function = find_in(info.dli_fname);
	if (function)
		return (progress_function *)function;
	sim_log("ucp_worker_progress was called, but no UCX is loaded");
	abort();
}

unsigned int ucp_worker_progress(void *worker)
{
	static progress_function *_Atomic next;

	if (!next)
		next = find_progress(__builtin_return_address(0));
	sim_engine_progress();
	return next(worker);
}
