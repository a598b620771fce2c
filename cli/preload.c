#include "cli/preload.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "capture/collector/debug_file.h"
#include "cli/cli.h"

#define SELF "/proc/self/exe"
#define SEPARATORS ": "
#define RESTARTED "MLX5TRACE_SIM_RESTARTED"

/* The parts of LD_PRELOAD, in order. */
enum rank {
	RANK_SANITIZER,
	RANK_SHIM,
	RANK_OTHER,
	RANK_SIM,
	RANKS
};

static const struct {
	const char *file;
	enum rank rank;
} libraries[] = {
	[CLI_LIBRARY_SHIM] = { "libmlx5trace-shim.so", RANK_SHIM },
	[CLI_LIBRARY_SIM] = { "libmlx5trace-sim.so", RANK_SIM },
};

bool cli_sim;
static double gbps;
static int64_t latency_ns = -1;

const struct cli_option cli_link_options[] = {
	{ .name = "gbps",
	  .value = "N",
	  .parse = cli_double,
	  .target = &gbps,
	  .help = "the software device's link rate, in Gb/s [100]",
	  .min = 0.001,
	  .max = 1e6 },
	{ .name = "latency-ns",
	  .value = "N",
	  .parse = cli_time,
	  .target = &latency_ns,
	  .help = "the software device's latency one way, in nanoseconds [1000]",
	  .max = 6e10 },
	{ 0 },
};

const struct cli_option cli_sim_options[] = {
	{ .name = "sim",
	  .parse = cli_flag,
	  .target = &cli_sim,
	  .help = "use the software device instead of a NIC" },
	{ 0 },
};

int cli_find_self(char path[PATH_MAX], struct mt_error *err)
{
	return realpath(SELF, path) ? 0 : mt_fail_errno(err, "cannot find this program by " SELF);
}

int cli_library_path(enum cli_library library, char path[PATH_MAX], struct mt_error *err)
{
	char prefix[PATH_MAX];
	int ret = cli_find_self(prefix, err);

	if (ret)
		return ret;
	for (int i = 0; i < 2; i++) {
		char *slash = strrchr(prefix, '/');

		if (slash)
			*slash = '\0';
	}
	if (snprintf(path, PATH_MAX, "%s/lib/mlx5trace/%s", prefix, libraries[library].file) >=
	    PATH_MAX)
		return mt_fail(err, ENAMETOOLONG, "the path of %s is too long", prefix);
	if (access(path, R_OK))
		return mt_fail(err, ENOENT,
			       "cannot read %s: keep bin/ and lib/ side by side, or install again",
			       path);
	return 0;
}

static enum rank rank_of(const char *path)
{
	static const char *const sanitizers[] = { "libasan.",	"libtsan.",  "liblsan.",
						  "libhwasan.", "libubsan.", "libclang_rt." };
	const char *slash = strrchr(path, '/');
	const char *file = slash ? slash + 1 : path;

	for (size_t i = 0; i < MT_COUNT(libraries); i++) {
		if (!strcmp(file, libraries[i].file))
			return libraries[i].rank;
	}
	for (size_t i = 0; i < MT_COUNT(sanitizers); i++) {
		if (!strncmp(file, sanitizers[i], strlen(sanitizers[i])))
			return RANK_SANITIZER;
	}
	return RANK_OTHER;
}

static int set_variable(const char *name, const char *value, struct mt_error *err)
{
	return setenv(name, value, 1) ? mt_fail_errno(err, "cannot set %s", name) : 0;
}

int cli_prepend_variable(const char *name, const char *item, struct mt_error *err)
{
	const char *old = getenv(name);
	size_t length = strlen(item);
	char *list;
	int ret;

	for (const char *at = old; at && (at = strstr(at, item)); at++) {
		if ((at == old || at[-1] == ':') && (!at[length] || at[length] == ':'))
			return 0;
	}
	if (!old || !*old)
		return set_variable(name, item, err);
	if (asprintf(&list, "%s:%s", item, old) < 0)
		return mt_fail_memory(err);
	ret = set_variable(name, list, err);
	free(list);
	return ret;
}

int cli_use_lib_dir(const char *lib_dir, bool *is_debug, struct mt_error *err)
{
	char folder[PATH_MAX], library[PATH_MAX + 32];

	if (!realpath(lib_dir, folder))
		return mt_fail_errno(err, "--lib-dir %s", lib_dir);
	snprintf(library, sizeof(library), "%s/libmlx5.so.1", folder);
	if (access(library, R_OK))
		return mt_fail(
			err, ENOENT,
			"--lib-dir %s holds no libmlx5.so.1; name the lib folder of an rdma-core build",
			lib_dir);
	if (strpbrk(folder, ":;"))
		return mt_fail(err, EINVAL, "--lib-dir %s: a search path cannot hold ':' or ';'",
			       folder);
	*is_debug = mt_is_debug_library(library);
	return cli_prepend_variable("LD_LIBRARY_PATH", folder, err);
}

/* Rewrites LD_PRELOAD in order, with `added` in place of any other copy of that library. */
static int arrange(const char *added, struct mt_error *err)
{
	const char *old = getenv("LD_PRELOAD");
	size_t bytes = (old ? strlen(old) : 0) + 1;
	char *list = malloc(2 * bytes + strlen(added) + 2);
	char *end;
	int ret;

	if (!list)
		return mt_fail_memory(err);
	end = list + bytes;
	for (enum rank rank = 0; rank < RANKS; rank++) {
		char *rest = NULL;

		if (rank == rank_of(added)) {
			end = stpcpy(stpcpy(end, ":"), added);
			continue;
		}
		memcpy(list, old ? old : "", bytes);
		for (char *item = strtok_r(list, SEPARATORS, &rest); item;
		     item = strtok_r(NULL, SEPARATORS, &rest)) {
			if (rank_of(item) == rank)
				end = stpcpy(stpcpy(end, ":"), item);
		}
	}
	ret = set_variable("LD_PRELOAD", list + bytes + 1, err);
	free(list);
	return ret;
}

/* If we were built with a sanitizer then so were the libraries, and they need its runtime. */
static int suit_sanitizer(struct mt_error *err)
{
	void *address = dlsym(RTLD_DEFAULT, "__asan_init");
	void *symbol = address ? address : dlsym(RTLD_DEFAULT, "__tsan_init");
	Dl_info runtime;
	int ret;

	/* A program that is linked to that runtime would refuse to start behind any preload. */
	if (!symbol || !dladdr(symbol, &runtime) || rank_of(runtime.dli_fname) != RANK_SANITIZER)
		return cli_prepend_variable("ASAN_OPTIONS", "verify_asan_link_order=0", err);
	ret = cli_prepend_variable("LD_PRELOAD", runtime.dli_fname, err);
	/* The leaks would be those of other people's programs. */
	return ret ? ret : cli_prepend_variable("ASAN_OPTIONS", "detect_leaks=0", err);
}

static int export_link(struct mt_error *err)
{
	char text[32];
	int ret = 0;

	if (gbps > 0) {
		snprintf(text, sizeof(text), "%.12g", gbps);
		ret = set_variable("MLX5TRACE_SIM_GBPS", text, err);
	}
	if (!ret && latency_ns >= 0) {
		snprintf(text, sizeof(text), "%lld", (long long)latency_ns);
		ret = set_variable("MLX5TRACE_SIM_LATENCY_NS", text, err);
	}
	return ret;
}

int cli_preload(enum cli_library library, struct mt_error *err)
{
	const char *file = libraries[library].file;
	char path[PATH_MAX];
	int ret = cli_library_path(library, path, err);

	if (!ret)
		ret = suit_sanitizer(err);
	if (!ret && library == CLI_LIBRARY_SIM)
		ret = export_link(err);
	if (ret)
		return ret;
	if (!strpbrk(path, SEPARATORS))
		return arrange(path, err);
	if (strpbrk(path, ":;"))
		return mt_fail(err, EINVAL,
			       "cannot preload %s: move it to a path with no ':' or ';'", path);
	/* LD_PRELOAD cannot hold a space, but the search path can. */
	path[strlen(path) - strlen(file) - 1] = '\0';
	ret = cli_prepend_variable("LD_LIBRARY_PATH", path, err);
	return ret ? ret : arrange(file, err);
}

static int has_rank(struct dl_phdr_info *info, size_t size, void *rank)
{
	(void)size;
	return rank_of(info->dlpi_name) == *(enum rank *)rank;
}

bool cli_preloaded(enum cli_library library)
{
	enum rank rank = libraries[library].rank;

	return dl_iterate_phdr(has_rank, &rank);
}

int cli_apply_sim(struct mt_error *err)
{
	if (cli_sim || cli_preloaded(CLI_LIBRARY_SIM))
		return cli_preload(CLI_LIBRARY_SIM, err);
	if (gbps > 0 || latency_ns >= 0)
		return mt_fail(err, EINVAL, "--%s describes the software device: add --sim",
			       gbps > 0 ? "gbps" : "latency-ns");
	return 0;
}

int cli_enter_sim(struct mt_error *err)
{
	bool restarted = getenv(RESTARTED);
	char self[PATH_MAX];
	int ret = cli_apply_sim(err);

	unsetenv(RESTARTED);
	/* The device reads its settings when it is opened, so one that is loaded takes new ones. */
	if (ret || !cli_sim || cli_preloaded(CLI_LIBRARY_SIM))
		return ret;
	if (restarted)
		return mt_fail(
			err, ELIBACC,
			"the software device did not load: a set-user-ID program, or one with capabilities, ignores LD_PRELOAD");
	ret = cli_find_self(self, err);
	if (!ret)
		ret = set_variable(RESTARTED, "1", err);
	if (ret)
		return ret;
	fflush(NULL);
	execv(self, cli_argv);
	return mt_fail_errno(err, "cannot run %s under the software device", self);
}
