/* What this build has, and the rdma-core libraries that the dynamic loader finds. */
#include <dlfcn.h>
#include <link.h>

#include "capture/collector/debug_file.h"
#include "doctor/internal.h"

static void check_option(struct mt_checkup *checkup, const char *library, bool built,
			 const char *without)
{
	struct mt_check *check = mt_check_add(checkup, library, NULL);

	if (built) {
		mt_text_append(&check->text, "built with %s", library);
		return;
	}
	mt_text_append(&check->text, "built without %s, so %s", library, without);
	mt_advise(check, MT_CHECK_ABSENT, "Install %s-dev and build again.", library);
}

void mt_check_build(struct mt_checkup *checkup)
{
	check_option(checkup, "libpcap", MT_WITH_PCAP, "packet captures are refused");
	check_option(checkup, "libdw", MT_WITH_DW, "call stacks are given as module and offset");
	checkup->can[MT_CAN_READ_PACKETS] = MT_WITH_PCAP;
}

/* rdma-core puts its release after the library's own version: libmlx5.so.1.24.44.0 is of 44.0. */
static const char *release_of(const char *path)
{
	const char *file = strrchr(path, '/');
	const char *at = strstr(file ? file : path, ".so.1.");

	at = at ? strchr(at + strlen(".so.1."), '.') : NULL;
	return at ? at + 1 : NULL;
}

/* Gives an empty path if it cannot be loaded. */
static struct mt_check *check_library(struct mt_checkup *checkup, const char *id,
				      const char *soname, char path[PATH_MAX])
{
	struct mt_check *check = mt_check_add(checkup, id, NULL);
	/*
	 * It stays loaded: a provider registers itself with libibverbs, and cannot take that back.
	 */
	void *library = dlopen(soname, RTLD_NOW);
	struct link_map *map = NULL;
	const char *release;

	path[0] = '\0';
	if (!library || dlinfo(library, RTLD_DI_LINKMAP, &map)) {
		mt_text_append(&check->text, "cannot load %s: %s", soname, dlerror());
		return check;
	}
	if (!realpath(map->l_name, path))
		mt_copy_text(path, PATH_MAX, map->l_name);
	mt_text_append(&check->text, "%s", path);
	mt_check_text(check, "path", path);
	release = release_of(path);
	if (release) {
		mt_text_append(&check->text, ", of rdma-core %s", release);
		mt_check_text(check, "release", release);
	}
	return check;
}

void mt_check_libraries(struct mt_checkup *checkup)
{
	char path[PATH_MAX];
	struct mt_check *check;
	bool debug;

	check_library(checkup, "libibverbs", "libibverbs.so.1", path);
	check = check_library(checkup, "libmlx5", "libmlx5.so.1", path);
	if (!path[0]) {
		mt_advise(
			check, MT_CHECK_FAILED,
			"ConnectX NICs and the software device need it. Install ibverbs-providers, of the same release as libibverbs.");
		return;
	}
	debug = mt_is_debug_library(path);
	mt_check_flag(check, "debug_build", debug);
	mt_text_append(&check->text,
		       debug ? "; an MLX5_DEBUG build" :
			       "; not an MLX5_DEBUG build, which only --source debug-log needs");
	checkup->can[MT_CAN_RECORD_DEBUG_LOG] = debug;
}
