/* What a process keeps to itself about the objects that it has made, behind their handles. */
#ifndef SIM_OBJECTS_H
#define SIM_OBJECTS_H

#include <rdma/ib_user_verbs.h>
#include <stdbool.h>
#include <stdint.h>

#include "sim/cqe.h"
#include "sim/fabric.h"
#include "sim/link.h"
#include "sim/wqe.h"

/* An object can only depend on those of a later kind, or on its own context. */
enum sim_kind {
	SIM_QP,
	SIM_SRQ,
	SIM_MR,
	SIM_AH,
	SIM_UAR,
	SIM_CQ,
	SIM_UMEM,
	SIM_PD,
	SIM_SUBSCRIPTION,
	SIM_CHANNEL,
	SIM_KINDS,
};

struct sim_channel;
struct sim_subscription;

struct sim_context {
	struct sim_channel *async;
	int fd; /* the one that was opened */
	uint32_t descriptors; /* that and its copies, while they are open */
	off_t position; /* of the file behind them, which tells contexts apart */
	bool ready; /* GET_CONTEXT has been called */
	bool devx; /* and asked for DEVX */
	bool dynamic_uars;
	bool clock_watched;
};

enum {
	SIM_MAX_PARENTS = 6
};

struct sim_object {
	struct sim_context *context;
	struct sim_object *parents[SIM_MAX_PARENTS];
	struct sim_entry *entry; /* in the fabric, for the kinds that have one */
	void (*release)(struct sim_object *object);
	struct sim_subscription *subscriptions; /* to the events of a DEVX object */
	struct sim_channel *async; /* where it is not the context's first */
	uint64_t user_handle;
	uint32_t handle;
	uint32_t users;
	uint32_t async_events; /* sent to the program */
	enum sim_kind kind;
	bool devx; /* made by a firmware command, so libibverbs does not know it */
};

/* A completion channel, a DEVX event channel, or a context's asynchronous events. */
struct sim_channel {
	struct sim_object object;
	int program_fd; /* -1 once the program has closed it */
	int read_fd; /* our own copy of the program's end */
	int write_fd;
	bool omits_data; /* a DEVX event is its cookie alone */
};

struct sim_subscription {
	struct sim_object object; /* its parent is the channel */
	struct sim_subscription *next;
	uint64_t types; /* bits by the firmware's event number */
	uint64_t cookie;
	int eventfd; /* signalled in place of the channel, or -1 */
};

/* Memory that DEVX commands can place rings and doorbell records in. */
struct sim_umem {
	struct sim_object object;
	uint64_t address;
	uint64_t length;
};

struct sim_mr {
	struct sim_object object;
	struct sim_mkey_context *shared;
	uint32_t max_extents; /* of an indirect key */
};

struct sim_cq {
	struct sim_object object;
	struct sim_cq_context *shared;
	struct sim_channel *channel;
	struct sim_cq *next_notifying;
	uint32_t completion_events;
	uint32_t notified; /* the index after the CQE that caused the last event */
};

struct sim_request {
	uint64_t arrival_ns;
	uint64_t done_ns;
	uint32_t length;
	uint16_t index;
	uint8_t opcode;
	uint8_t fault; /* enum sim_fault */
	bool awaits_data;
	bool signaled;
	bool scattered;
};

struct sim_qp {
	struct sim_object object;
	struct sim_qp_context *shared;
	struct sim_rq_context *rq;
	struct sim_cq_context *send_cq;
	const uint32_t *send_doorbell;
	struct sim_send_ring ring;
	/* One for each block of the ring. A request is fetched, then executed, then retired. */
	struct sim_request *requests;
	uint8_t (*responses)[SIM_MAX_SCATTER_BYTES];
	uint32_t fetched;
	uint32_t executed;
	uint32_t retired;
	uint16_t next_index;
	/* What the last reset found in the doorbell record, and how the ring started afterwards. */
	struct {
		uint64_t first;
		uint16_t record;
		bool first_known;
	} stale;
	uint8_t scatter_bytes; /* the longest response that is delivered inside its CQE */
	uint8_t timeouts;
	uint8_t rnr_naks;
	bool halted; /* an executed request has failed, so no later one may be */
	bool routable;
	bool error_flushed;
	bool flush_put_off;
	bool signal_all;
	uint64_t stalled_since_ns; /* while an unreliable message finds no receive */
	uint64_t due_ns;
	uint32_t run_queue_slot; /* 0 while nothing is due */
	struct sim_flow flow;
	struct ib_uverbs_modify_qp attr;
	struct ib_uverbs_create_qp_resp created;
};

/* A zeroed object of `bytes`, which start with a struct sim_object. NULL without memory. */
void *sim_object_new(struct sim_context *context, enum sim_kind kind, size_t bytes);
void *sim_object_find(const struct sim_context *context, enum sim_kind kind, uint32_t handle);

/* The same for a handle of any kind, and for the object that has an entry of the fabric. */
struct sim_object *sim_object_find_any(const struct sim_context *context, uint32_t handle);
void *sim_object_at(const struct sim_context *context, enum sim_table table, uint32_t index);

/* The first object with a handle above *handle, which then names it; NULL after the last. */
struct sim_object *sim_object_next(uint32_t *handle);

/* The number by which the firmware, and a CQE, name the object. For a key, its index. */
uint32_t sim_number(const struct sim_object *object);

/* A parent cannot be destroyed while the object exists. NULL is no parent. */
void sim_object_use(struct sim_object *object, struct sim_object *parent);

/* Gives the object an entry in the fabric. Returns its index, or -ENOMEM. */
int sim_object_claim(struct sim_object *object, enum sim_table table);

void sim_object_free(struct sim_object *object);
void sim_objects_free_all(const struct sim_context *context);

/* In a child of fork, where the objects are the parent's. */
void sim_objects_forget(void);

#endif
