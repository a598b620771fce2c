/* Devices, and the verbs contexts that are open on them. */
#ifndef MT_CAPTURE_SHIM_DEVICE_H
#define MT_CAPTURE_SHIM_DEVICE_H

#include <infiniband/verbs.h>

#include "capture/shim/clock.h"

struct mlx5dv_obj;

/* One open descriptor of a device. These are reused, and never freed. */
struct shim_context {
	_Atomic int fd; /* -1 while unused */
	_Atomic int async_fd;
	ino_t async_inode;
	_Atomic(struct ibv_context *) verbs; /* NULL until its first queue names it */
	struct shim_context *next;
	uint32_t serial;
	uint8_t device;
	_Atomic bool is_mlx5;
	struct ibv_context_ops ops; /* the provider's */
	uint64_t provider_start, provider_end; /* where its code lies */
	int (*mlx5dv_init_obj)(struct mlx5dv_obj *object, uint64_t type);
	struct ibv_qp *(*create_qp_ex)(struct ibv_context *verbs, struct ibv_qp_init_attr_ex *attr);
	struct shim_clock clock;
	uint64_t ports_told;
	uint16_t lids[64];
};

/* These three take no lock. */
struct shim_context *shim_context_of_fd(int fd);
struct shim_context *shim_context_of_async_fd(int fd);
struct shim_context *shim_context_of_verbs(const struct ibv_context *verbs);

/* node is the name of the character device, as "uverbs0". NULL if there is no room for it. */
struct shim_context *shim_context_open(int fd, const char *node);
void shim_context_close(struct shim_context *context);
/*
 * Learns the library's side of a context, describes its device, and wraps its data path. False if
 * there is no memory.
 */
bool shim_context_adopt(struct shim_context *context, struct ibv_context *verbs,
			void (*wrap)(struct shim_context *context, struct ibv_context *verbs));

/* Describes a port, the first time. Returns its LID. */
uint16_t shim_context_use_port(struct shim_context *context, uint32_t port);
/* Tells the NUMA nodes, the first time that a QP is given its port. */
void shim_context_tell_numa(struct shim_context *context);
void shim_context_gid(const struct shim_context *context, uint32_t port, uint32_t index,
		      uint8_t gid[16]);
enum mt_gid_type shim_context_gid_type(const struct shim_context *context, uint32_t port,
				       uint32_t index);
/* 0 if it cannot be read. */
uint16_t shim_context_pkey(const struct shim_context *context, uint32_t port, uint32_t index);
/* Ties the NIC's clock to the host's. Only within a call on the context, which keeps it open. */
void shim_context_sample_clock(struct shim_context *context);

void shim_devices_announce(void);

#endif
