#include "capture/shim/device.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>
#include <sys/stat.h>

#include "capture/abi/sysfs.h"
#include "capture/shim/numa.h"
#include "capture/shim/object.h"
#include "capture/shim/site.h"
#include "capture/shim/stack.h"
#include "hw/cqe.h"

#define SPEED_XDR 256

/* In place of a context's descriptor. With -1, the structure is free for another. */
#define FD_CLOSED_WITH_QUEUES (-2)

static _Atomic(struct shim_context *) contexts;
static uint32_t context_count;
static struct mt_device_name *devices[MT_DEVICES_MAX + 1];
static bool counters_told[MT_DEVICES_MAX + 1][64];
static bool numa_told[MT_DEVICES_MAX + 1];

struct shim_context *shim_context_of_fd(int fd)
{
	struct shim_context *context = fd < 0 ? NULL : atomic_load(&contexts);

	while (context && atomic_load_explicit(&context->fd, memory_order_acquire) != fd)
		context = context->next;
	return context;
}

static ino_t inode_of(int fd)
{
	struct stat info;

	return fstat(fd, &info) ? 0 : info.st_ino;
}

struct shim_context *shim_context_of_async_fd(int fd)
{
	struct shim_context *context = fd < 0 ? NULL : atomic_load(&contexts);

	while (context && atomic_load_explicit(&context->async_fd, memory_order_acquire) != fd)
		context = context->next;
	/* close_range() and dup2() close a descriptor without calling our close(). */
	return context && inode_of(fd) == context->async_inode ? context : NULL;
}

struct shim_context *shim_context_of_verbs(const struct ibv_context *verbs)
{
	struct shim_context *context = atomic_load(&contexts);

	while (context && atomic_load_explicit(&context->verbs, memory_order_acquire) != verbs)
		context = context->next;
	return context;
}

static void announce_device(uint8_t device)
{
	shim_emit(MT_MESSAGE_DEVICE, shim_about_device(device), 0, 0, devices[device],
		  sizeof(*devices[device]));
}

void shim_devices_announce(void)
{
	for (size_t device = 1; device <= MT_DEVICES_MAX && devices[device]; device++)
		announce_device((uint8_t)device);
}

/* Returns 0 if there is no room for another. */
static uint8_t device_of_node(const char *node)
{
	const char *root = getenv("SYSFS_PATH") ? getenv("SYSFS_PATH") : "/sys";
	struct mt_device_name found = { 0 };

	if (!mt_read_small(found.name, sizeof(found.name), "%s/class/infiniband_verbs/%s/ibdev",
			   root, node))
		mt_copy_text(found.name, sizeof(found.name), node);
	snprintf(found.sysfs, sizeof(found.sysfs), "%.360s/class/infiniband/%s", root, found.name);
	for (size_t device = 1; device <= MT_DEVICES_MAX; device++) {
		if (!devices[device]) {
			struct mt_device_name *copy = malloc(sizeof(*copy));

			if (!copy)
				return 0;
			*copy = found;
			devices[device] = copy;
			announce_device((uint8_t)device);
		}
		if (strcmp(devices[device]->name, found.name) == 0)
			return (uint8_t)device;
	}
	return 0;
}

static struct shim_context *unused_context(void)
{
	struct shim_context *context = atomic_load(&contexts);

	while (context && atomic_load(&context->fd) != -1)
		context = context->next;
	if (context)
		return context;
	context = calloc(1, sizeof(*context));
	if (context) {
		context->fd = context->async_fd = -1;
		context->next = atomic_load(&contexts);
		atomic_store(&contexts, context);
	}
	return context;
}

struct shim_context *shim_context_open(int fd, const char *node)
{
	if (!shim_self.producer.ring)
		shim_thread_start();
	shim_sites_prepare();
	shim_enter();

	struct shim_context *context = shim_context_of_fd(fd);

	if (context)
		shim_context_close(context);

	const uint8_t device = device_of_node(node);

	context = device ? unused_context() : NULL;
	if (context) {
		context->serial = context_count++;
		context->device = shim_self.opened_device = device;
		context->is_mlx5 = false;
		shim_clock_open(&context->clock);
		context->ports_told = 0;
		atomic_store(&context->fd, fd);
	}
	shim_leave();
	return context;
}

static void release_context(struct shim_context *context)
{
	shim_objects_forget(context);
	atomic_store(&context->verbs, NULL);
	atomic_store(&context->fd, -1);
}

/*
 * Posting and polling need no descriptor, so a program can go on using its queues, as a forked
 * child that closes what it inherited does. They stay until the ibv_context's address is reused.
 */
void shim_context_close(struct shim_context *context)
{
	shim_enter();
	shim_objects_check(context);
	atomic_store(&context->async_fd, -1);
	atomic_store(&context->fd, FD_CLOSED_WITH_QUEUES);
	if (shim_objects_keep_queues(context))
		atomic_store(&context->clock.due_ticks, UINT64_MAX);
	else
		release_context(context);
	shim_leave();
}

/* The table of a context's newer operations, if it has one as large as ours needs. */
#define EXTENDED(verbs, op) verbs_get_ctx_op(verbs, op)

static void query_device(struct ibv_context *verbs, struct ibv_device_attr_ex *attr)
{
	const struct verbs_context *extended = EXTENDED(verbs, query_device_ex);

	memset(attr, 0, sizeof(*attr));
	if (!extended || extended->query_device_ex(verbs, NULL, attr, sizeof(*attr)))
		verbs->ops._compat_query_device(verbs, &attr->orig_attr);
}

/* struct ibv_port_attr, with a member that is newer than the headers of some distributions. */
union port_attr {
	struct ibv_port_attr attr;
	struct {
		uint8_t older[offsetof(struct ibv_port_attr, port_cap_flags2) + sizeof(uint16_t)];
		uint32_t active_speed_ex;
	};
};

/* From "800 Gb/sec (4X XDR)" or "2.5 Gb/sec (1X SDR)"; 0 if there is no such file. */
static uint32_t sysfs_mbps(const char *sysfs, uint32_t port)
{
	char text[64], *at;
	uint64_t mbps;

	if (!mt_read_small(text, sizeof(text), "%s/ports/%u/rate", sysfs, port))
		return 0;
	mbps = strtoull(text, &at, 10) * 1000;
	for (uint64_t unit = 100, i = 1; *at == '.' && unit && at[i] >= '0' && at[i] <= '9';
	     unit /= 10, i++)
		mbps += (uint64_t)(at[i] - '0') * unit;
	return (uint32_t)MT_MIN(mbps, UINT32_MAX);
}

/* active_speed stops at NDR, and an older libibverbs drops active_speed_ex. sysfs has every rate.
 */
static uint32_t link_mbps(const union port_attr *port, uint32_t sysfs_mbps)
{
	/* Both fields have a bit for each value. */
	static const uint32_t lanes[] = { 1, 4, 8, 12, 2 };
	static const uint32_t lane_mbps[] = { 2500,  5000,  10000,  10000, 14000,
					      25000, 50000, 100000, 200000 };
	const uint32_t width = port->attr.active_width;
	const uint32_t speed =
		port->active_speed_ex ? port->active_speed_ex : port->attr.active_speed;

	if (!width || !speed || (size_t)__builtin_ctz(width) >= MT_COUNT(lanes) ||
	    (size_t)__builtin_ctz(speed) >= MT_COUNT(lane_mbps) ||
	    (sysfs_mbps && speed < SPEED_XDR))
		return sysfs_mbps;
	return MT_MAX(sysfs_mbps, lanes[__builtin_ctz(width)] * lane_mbps[__builtin_ctz(speed)]);
}

static void tell_counter(void *arg, uint32_t port, struct mt_info_data *info)
{
	const struct shim_context *context = arg;

	info->topic = MT_INFO_COUNTER_BEFORE;
	shim_emit(MT_INFO, (struct shim_subject){ .number = port, .device = context->device }, 0, 0,
		  info, sizeof(*info));
}

/* "/usr/lib/libmlx5.so.1.24.44.0" and "librxe-rdmav34.so" give "mlx5" and "rxe". */
static void name_provider(const char *library, char *name, size_t size)
{
	const char *file = strrchr(library, '/');

	if (file && strncmp(file, "/lib", 4) == 0)
		snprintf(name, size, "%.*s", (int)strcspn(file + 4, ".-"), file + 4);
}

SHIM_APART static void describe_port(struct shim_context *context, uint32_t port)
{
	struct ibv_context *verbs = atomic_load(&context->verbs);
	const struct verbs_context *extended = EXTENDED(verbs, query_port);
	const struct mt_device_name *name = devices[context->device];
	struct ibv_device_attr_ex attr;
	union port_attr answer;
	const struct ibv_port_attr *link = &answer.attr;

	memset(&answer, 0, sizeof(answer));
	query_device(verbs, &attr);
	if (extended)
		extended->query_port(verbs, (uint8_t)port, &answer.attr, sizeof(answer));

	struct mt_device_data data = {
		.clock_khz = attr.hca_core_clock,
		.node_guid = be64toh(attr.orig_attr.node_guid),
		.vendor_id = attr.orig_attr.vendor_id,
		.part_id = attr.orig_attr.vendor_part_id,
		.link_layer = link->link_layer == IBV_LINK_LAYER_ETHERNET   ? MT_LINK_ETHERNET :
			      link->link_layer == IBV_LINK_LAYER_INFINIBAND ? MT_LINK_INFINIBAND :
									      MT_LINK_UNKNOWN,
		.link_mbps = link_mbps(&answer, sysfs_mbps(name->sysfs, port)),
		.mtu_bytes = shim_mtu_bytes(link->active_mtu),
		.lid = link->lid,
	};

	mt_copy_text(data.firmware, sizeof(data.firmware), attr.orig_attr.fw_ver);
	name_provider(name->library, data.provider, sizeof(data.provider));
	context->clock.khz = attr.hca_core_clock;
	context->lids[port] = link->lid;
	shim_emit(MT_DEVICE, (struct shim_subject){ .number = port, .device = context->device }, 0,
		  0, &data, sizeof(data));
}

SHIM_APART static void tell_counters(struct shim_context *context, uint32_t port)
{
	if (!counters_told[context->device][port])
		mt_read_counters(devices[context->device]->sysfs, port, tell_counter, context);
	counters_told[context->device][port] = true;
}

struct context_port {
	struct shim_context *context;
	uint32_t port;
};

/* The queries are commands of their own, nested in the one that the program is making. */
static void tell_port(void *arg)
{
	const struct context_port *used = arg;

	describe_port(used->context, used->port);
	tell_counters(used->context, used->port);
}

static uint16_t sysfs_lid(const char *sysfs, uint32_t port)
{
	char text[16];

	return mt_read_small(text, sizeof(text), "%s/ports/%u/lid", sysfs, port) ?
		       (uint16_t)strtoul(text, NULL, 0) :
		       0;
}

uint16_t shim_context_use_port(struct shim_context *context, uint32_t port)
{
	if (port >= MT_COUNT(context->lids))
		return 0;
	/* A program that makes all its queues through DEVX never shows its ibv_context. */
	if (!atomic_load(&context->verbs))
		return sysfs_lid(devices[context->device]->sysfs, port);
	if (!(context->ports_told >> port & 1))
		shim_call_with_stack(tell_port, &(struct context_port){ context, port });
	context->ports_told |= UINT64_C(1) << port;
	return context->lids[port];
}

static void tell_numa(void *sysfs)
{
	shim_numa_tell_thread(sysfs);
}

void shim_context_tell_numa(struct shim_context *context)
{
	if (!numa_told[context->device])
		shim_call_with_stack(tell_numa, devices[context->device]->sysfs);
	numa_told[context->device] = true;
}

void shim_context_gid(const struct shim_context *context, uint32_t port, uint32_t index,
		      uint8_t gid[16])
{
	char text[64];

	if (!mt_read_small(text, sizeof(text), "%s/ports/%u/gids/%u",
			   devices[context->device]->sysfs, port, index) ||
	    inet_pton(AF_INET6, text, gid) != 1)
		memset(gid, 0, 16);
}

enum mt_gid_type shim_context_gid_type(const struct shim_context *context, uint32_t port,
				       uint32_t index)
{
	char text[32];

	if (!mt_read_small(text, sizeof(text), "%s/ports/%u/gid_attrs/types/%u",
			   devices[context->device]->sysfs, port, index))
		return MT_GID_UNKNOWN;
	return strstr(text, "v2") ? MT_GID_ROCE_V2 : MT_GID_IB_OR_ROCE_V1;
}

uint16_t shim_context_pkey(const struct shim_context *context, uint32_t port, uint32_t index)
{
	char text[16];

	if (!mt_read_small(text, sizeof(text), "%s/ports/%u/pkeys/%u",
			   devices[context->device]->sysfs, port, index))
		return 0;
	return (uint16_t)strtoul(text, NULL, 16);
}

void shim_context_sample_clock(struct shim_context *context)
{
	struct ibv_context *verbs = atomic_load(&context->verbs);

	if (verbs)
		shim_clock_sample(&context->clock, verbs, context->device);
}

static void tell_library(const char *name, const char *path)
{
	const char *file = strrchr(path, '/');

	shim_emit_info(0, MT_INFO_SETTING, name, file ? file + 1 : path);
}

static void find_init_obj(const char *path, void *function)
{
	void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
	void *symbol = library ? dlvsym(library, "mlx5dv_init_obj", "MLX5_1.2") : NULL;

	memcpy(function, &symbol, sizeof(symbol));
}

/* What a context's function pointers say of the libraries behind it. */
struct libraries {
	struct mt_module_data provider, core;
	char name[32]; /* the provider's */
	int (*init_obj)(struct mlx5dv_obj *object, uint64_t type);
};

static void find_libraries(const struct ibv_context *verbs, struct libraries *found)
{
	/* A program may wrap the data path itself, but is unlikely to replace req_notify_cq. */
	shim_module_of((uintptr_t)verbs->ops.req_notify_cq, &found->provider);
	shim_module_of((uintptr_t)verbs->ops._compat_query_port, &found->core);
	/* Soft-RoCE and others leave arming a CQ to libibverbs. */
	if (found->provider.start == found->core.start)
		shim_module_of((uintptr_t)verbs->ops.post_send, &found->provider);
	name_provider(found->provider.path, found->name, sizeof(found->name));
	if (strcmp(found->name, "mlx5") == 0)
		find_init_obj(found->provider.path, &found->init_obj);
}

static void take_libraries(struct shim_context *context, const struct libraries *found)
{
	char setting[40];

	if (strcmp(found->name, "mlx5") == 0)
		context->is_mlx5 = true;
	context->provider_start = found->provider.start;
	context->provider_end = found->provider.end;
	context->mlx5dv_init_obj = found->init_obj;
	mt_copy_text(devices[context->device]->library, sizeof(devices[0]->library),
		     found->provider.path);
	announce_device(context->device);
	tell_library("libibverbs", found->core.path);
	snprintf(setting, sizeof(setting), "lib%s", found->name[0] ? found->name : "provider");
	tell_library(setting, found->provider.path);
}

bool shim_context_adopt(struct shim_context *context, struct ibv_context *verbs,
			void (*wrap)(struct shim_context *context, struct ibv_context *verbs))
{
	/* The provider's queries below take much of a small stack. */
	struct libraries *found = calloc(1, sizeof(*found));

	if (!found)
		return false;
	find_libraries(verbs, found);
	shim_enter();
	if (!atomic_load(&context->verbs)) {
		struct shim_context *freed = shim_context_of_verbs(verbs);

		if (freed)
			release_context(freed);
		take_libraries(context, found);
		context->ops = verbs->ops;
		context->async_inode = inode_of(verbs->async_fd);
		atomic_store(&context->async_fd, verbs->async_fd);
		atomic_store(&context->verbs, verbs);
		shim_context_use_port(context, 1);
		shim_context_sample_clock(context);
		wrap(context, verbs);
	}
	shim_leave();
	free(found);
	return true;
}
