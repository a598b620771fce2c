/*
 * Our preload libraries, and the software device's options. These functions change this process's
 * own environment, for the programs that it then starts.
 */
#ifndef MT_CLI_PRELOAD_H
#define MT_CLI_PRELOAD_H

#include <limits.h>

#include "cli/options.h"

enum cli_library {
	CLI_LIBRARY_SHIM,
	CLI_LIBRARY_SIM,
};

/* --gbps and --latency-ns; and --sim, which sets cli_sim. */
extern const struct cli_option cli_link_options[];
extern const struct cli_option cli_sim_options[];
extern bool cli_sim;

/* The running binary. */
int cli_find_self(char path[PATH_MAX], struct mt_error *err);
/* In ../lib/mlx5trace from the running binary. */
int cli_library_path(enum cli_library library, char path[PATH_MAX], struct mt_error *err);

/*
 * Puts the library in LD_PRELOAD, which runs: a sanitizer's runtime, the shim, what was there
 * before, the software device. For the device, the link options are exported too.
 */
int cli_preload(enum cli_library library, struct mt_error *err);

/* Puts an item at the front of a list in the environment, unless it is in there. */
int cli_prepend_variable(const char *name, const char *item, struct mt_error *err);

/* Puts --lib-dir first in the search path, and says whether it holds a debug build. */
int cli_use_lib_dir(const char *lib_dir, bool *is_debug, struct mt_error *err);

/* Whether the library is loaded in this process. */
bool cli_preloaded(enum cli_library library);

/* With --sim, preloads the device. Without, refuses link options that would have no effect. */
int cli_apply_sim(struct mt_error *err);

/* The same for this process itself: it is executed again unless the device is already loaded. */
int cli_enter_sim(struct mt_error *err);

#endif
