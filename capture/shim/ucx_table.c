#include "capture/shim/ucx_table.h"

#include <dlfcn.h>
#include <stdio.h>

#include "capture/shim/process.h"
#include "capture/shim/symbol.h"

/* The table is the same in each release from the first to the last of these. */
#define MINOR_FIRST 12U
#define MINOR_LAST 22U

#define HAS_OPEN_MODE (1U << 1)
#define OPENS_DEVICE (1U << 0)

const char *shim_ucx_transport(const struct shim_ucx_iface_params *params)
{
	static const char *const transports[] = { "rc_mlx5", "dc_mlx5", "ud_mlx5" };
	struct shim_ucx_iface_params copy;
	char name[8];

	/* Nothing is known of this UCX yet, so no pointer is followed directly. */
	if (!shim_peek(&copy, params, sizeof(copy)) || !(copy.field_mask & HAS_OPEN_MODE) ||
	    !(copy.open_mode & OPENS_DEVICE) || !shim_peek(name, copy.transport, sizeof(name)))
		return NULL;
	for (size_t i = 0; i < MT_COUNT(transports); i++)
		if (memcmp(name, transports[i], sizeof(name)) == 0)
			return transports[i];
	return NULL;
}

/* Only libucp tells the version. */
static bool is_known_version(const void *caller, char *text, size_t size)
{
	void (*get_version)(unsigned int *major, unsigned int *minor, unsigned int *release) =
		shim_symbol_find("ucp_get_version", "libucp", caller, NULL);
	unsigned int major = 0, minor = 0, release = 0;

	text[0] = '\0';
	if (!get_version)
		return true;
	get_version(&major, &minor, &release);
	if (major == 1 && minor >= MINOR_FIRST && minor <= MINOR_LAST) {
		snprintf(text, size, "%u.%u.%u", major, minor, release);
		return true;
	}
	snprintf(text, size, "UCX %u.%u.%u is not among the versions that are known, 1.%u to 1.%u",
		 major, minor, release, MINOR_FIRST, MINOR_LAST);
	return false;
}

/* The slots that all three transports fill, and those that only a connection manager does. */
static bool is_filled_as_known(void *const *table)
{
	for (size_t slot = 0; slot < SHIM_UCX_SLOTS; slot++) {
		const bool filled = slot == SHIM_UCX_PUT_SHORT ||
				    (slot >= SHIM_UCX_AM_SHORT && slot < SHIM_UCX_AM_SHORT + 4) ||
				    (slot >= SHIM_UCX_PENDING_ADD && slot <= SHIM_UCX_EP_CREATE) ||
				    slot == SHIM_UCX_EP_DESTROY || slot >= SHIM_UCX_IFACE_FLUSH;
		const bool empty = (slot >= SHIM_UCX_EP_CONNECT && slot < SHIM_UCX_EP_DESTROY) ||
				   (slot >= SHIM_UCX_IFACE_ACCEPT && slot < SHIM_UCX_IFACE_FLUSH);

		if (table[slot] ? empty : filled)
			return false;
	}
	return true;
}

static bool is_named(const void *function, const char *word)
{
	Dl_info info;

	return dladdr(function, &info) && info.dli_saddr == function && info.dli_sname &&
	       strstr(info.dli_sname, word);
}

bool shim_ucx_is_known(const void *caller, void *const *table, char *text, size_t size)
{
	void *copy[SHIM_UCX_SLOTS];

	if (!is_known_version(caller, text, size))
		return false;
	/* UCX exports these three functions, so their names show that the slots have not moved. */
	if (shim_peek(copy, table, sizeof(copy)) && is_filled_as_known(copy) &&
	    is_named(copy[SHIM_UCX_PENDING_ADD], "_ep_pending_add") &&
	    is_named(copy[SHIM_UCX_PROGRESS_DISABLE], "_iface_progress_disable") &&
	    is_named(copy[SHIM_UCX_GET_DEVICE_ADDRESS], "_iface_get_device_address"))
		return true;
	snprintf(text, size, "UCX's table of operations is not the one that is known");
	return false;
}
