/*
 * UCX's table of operations, which is the first thing in each interface (uct_iface_ops_t), and the
 * checks that it is what we take it for. UCX promises none of this.
 */
#ifndef MT_CAPTURE_SHIM_UCX_TABLE_H
#define MT_CAPTURE_SHIM_UCX_TABLE_H

#include "base/util.h"

enum shim_ucx_slot {
	SHIM_UCX_PUT_SHORT = 0, /* the first of the 22 that send from an endpoint */
	SHIM_UCX_AM_SHORT = 6,
	SHIM_UCX_TAG_RECV = 22,
	SHIM_UCX_TAG_RECV_CANCEL = 23,
	SHIM_UCX_PENDING_ADD = 24,
	SHIM_UCX_EP_FLUSH = 26,
	SHIM_UCX_EP_CHECK = 28,
	SHIM_UCX_EP_CREATE = 29,
	SHIM_UCX_EP_CONNECT = 30,
	SHIM_UCX_EP_DESTROY = 33,
	SHIM_UCX_IFACE_ACCEPT = 36,
	SHIM_UCX_IFACE_FLUSH = 38,
	SHIM_UCX_PROGRESS_ENABLE = 40,
	SHIM_UCX_PROGRESS_DISABLE = 41,
	SHIM_UCX_PROGRESS = 42,
	SHIM_UCX_IFACE_CLOSE = 45,
	SHIM_UCX_GET_DEVICE_ADDRESS = 47,
	SHIM_UCX_SLOTS = 50,
};

/* The start of uct_iface_params_t. */
struct shim_ucx_iface_params {
	uint64_t field_mask;
	uint64_t cpu_mask[16];
	uint64_t open_mode;
	const char *transport;
};

/* The transport's name if it is one that writes its own WQEs with the CPU, or NULL. */
const char *shim_ucx_transport(const struct shim_ucx_iface_params *params);
/*
 * Whether the UCX that the code at caller uses, and this table of it, can be trusted. If not, it
 * says why in text. Otherwise text has the version, or is empty for a program without libucp.
 */
bool shim_ucx_is_known(const void *caller, void *const *table, char *text, size_t size);

#endif
