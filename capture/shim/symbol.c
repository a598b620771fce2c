#include "capture/shim/symbol.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>

#include "base/util.h"

struct search {
	uintptr_t caller;
	const char *library;
	uintptr_t caller_base;
	const char *caller_path, *library_path;
	unsigned long long unloads;
};

static bool holds(const struct dl_phdr_info *info, uintptr_t address)
{
	for (const ElfW(Phdr) *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum;
	     part++)
		if (part->p_type == PT_LOAD &&
		    address - info->dlpi_addr - part->p_vaddr < part->p_memsz)
			return true;
	return false;
}

static int find_caller(struct dl_phdr_info *info, size_t size, void *arg)
{
	struct search *search = arg;

	(void)size;
	search->unloads = info->dlpi_subs;
	if (!holds(info, search->caller))
		return 0;
	search->caller_base = info->dlpi_addr;
	search->caller_path = info->dlpi_name;
	return 1;
}

static int find_library(struct dl_phdr_info *info, size_t size, void *arg)
{
	struct search *search = arg;
	const char *file = strrchr(info->dlpi_name, '/');
	const size_t length = strlen(search->library);

	(void)size;
	/* Python's wheels put a hash after the name: libucs-1a2b3c4d.so.0. */
	if (!file || strncmp(file + 1, search->library, length) != 0 ||
	    (file[1 + length] != '.' && file[1 + length] != '-'))
		return 0;
	search->library_path = info->dlpi_name;
	return 1;
}

/* A handle's scope is its library and what that needs, so it never has the shim in it. */
static void *find_under(const char *path, const char *name)
{
	void *handle = path && path[0] ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
	void *function = handle ? dlsym(handle, name) : NULL;

	if (handle)
		dlclose(handle);
	return function;
}

void *shim_symbol_find(const char *name, const char *library, const void *caller,
		       struct shim_symbol *last)
{
	struct search search = { .caller = (uintptr_t)caller, .library = library };

	dl_iterate_phdr(find_caller, &search);
	if (last && last->function && last->caller_base == search.caller_base &&
	    last->unloads == search.unloads)
		return last->function;

	const int saved = errno;
	void *function = dlsym(RTLD_NEXT, name);

	if (!function)
		function = find_under(search.caller_path, name);
	/* After a tail call, the return address is not that of the library that called. */
	if (!function && dl_iterate_phdr(find_library, &search))
		function = find_under(search.library_path, name);
	if (!function)
		dlerror();
	if (last)
		*last = (struct shim_symbol){ function, search.caller_base, search.unloads };
	errno = saved;
	return function;
}
