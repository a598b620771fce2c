/*
 * The state that simulated processes share, in one mapped file.
 *
 * Each process is a node. The requester carries out both halves of an operation, so whatever a
 * responder needs is kept here: QP contexts, receive queues, CQs and memory keys. An entry belongs
 * to one node, whose lock guards it. No thread ever holds the locks of two nodes.
 */
#ifndef SIM_FABRIC_H
#define SIM_FABRIC_H

#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum {
	SIM_NODES = 1 << 10,
	SIM_QPS = 1 << 16,
	SIM_RQS = 1 << 16,
	SIM_CQS = 1 << 16,
	SIM_MKEYS = 1 << 17,
	/* Numbers start apart, so that a tool that mixes up two kinds is found out. */
	SIM_FIRST_QPN = 0x100,
	SIM_FIRST_CQN = 0x400,
	SIM_FIRST_SRQN = 0x800,
	SIM_FIRST_MKEY = 0x1000,
};

/* Verbs has one type for both ends of DC. These follow on from IBV_QPT_UD. */
enum {
	SIM_QPT_DCI = 5,
	SIM_QPT_DCT,
};

/* The state before a receive was completed, in case the requester is killed half-way. */
struct sim_journal {
	_Atomic bool open;
	uint32_t rq;
	uint32_t cq;
	uint32_t produced;
	uint16_t consumed;
	uint16_t next;
};

struct sim_node {
	/* Held by the node's device thread, so the kernel marks it on exit, kill and exec. */
	pthread_mutex_t alive;
	_Atomic uint32_t id; /* generation * SIM_NODES + index; never 0 */
	pid_t pid;
	pid_t tid;
	uint64_t pid_namespace;
	alignas(64) pthread_mutex_t lock;
	struct sim_journal journal;
	alignas(64) _Atomic uint32_t attention; /* a futex: another process has changed something */
	_Atomic bool raised; /* some entry has asynchronous events */
};

struct sim_entry {
	_Atomic uint32_t owner; /* a node's id; the entry is free once that node is gone */
	_Atomic uint32_t events; /* bits by enum ibv_event_type, not yet given to the program */
	uint32_t handle; /* of the owner's object, where the entry is one */
};

struct sim_qp_context {
	alignas(64) struct sim_entry entry;
	_Atomic uint32_t state; /* enum ibv_qp_state */
	uint32_t type; /* enum ibv_qp_type, or SIM_QPT_* */
	uint32_t pd;
	uint32_t user_index;
	uint32_t rq;
	uint32_t recv_cq;
	uint32_t peer_qpn;
	uint32_t qkey;
	uint32_t access;
	uint8_t min_rnr_timer;
	uint8_t read_depth;
	uint8_t scatter_bytes; /* the longest message that is delivered inside its CQE */
	uint8_t path_mtu; /* enum ibv_mtu */
	uint16_t pkey_index;
	uint64_t dc_key;
	alignas(64) uint32_t expected_psn;
};

/* A QP's own receive ring, or an SRQ. Addresses here and below are the owner's. */
struct sim_rq_context {
	alignas(64) struct sim_entry entry;
	uint64_t ring;
	uint64_t doorbell;
	uint32_t size;
	uint32_t stride;
	uint32_t header_bytes; /* before the scatter list: an SRQ's link, or a signature */
	uint32_t pd;
	bool shared;
	bool linked; /* an SRQ whose WQEs name the next; others are used in turn */
	/* The doorbell in the low 16 bits, and above them the time at which its owner saw that. */
	alignas(64) _Atomic uint64_t noted;
	alignas(64) uint64_t posted_ns; /* every WQE up to `posted` was there by then */
	uint32_t limit;
	uint16_t posted;
	uint16_t consumed;
	uint16_t next; /* a linked SRQ's next slot */
};

struct sim_cq_context {
	alignas(64) struct sim_entry entry;
	uint64_t ring;
	uint64_t doorbell;
	uint64_t last_ns;
	uint32_t size;
	uint32_t consumed; /* as last read from the doorbell record */
	_Atomic uint32_t produced;
	_Atomic uint32_t solicited; /* `produced` after the last solicited or failed completion */
	uint8_t cqe_bytes;
	bool has_channel;
	bool ignore_overrun;
	bool overrun;
};

struct sim_mkey_context {
	alignas(64) struct sim_entry entry;
	uint32_t key;
	uint32_t pd;
	uint32_t access;
	uint64_t iova;
	uint64_t length;
	uint64_t address; /* of the memory, or of an indirect key's extents */
	void *gpu; /* the owner's CUDA context, or NULL for host memory */
	uint32_t extent_count;
	bool indirect;
	bool is_free; /* it exists, but allows nothing until a UMR fills it */
	bool takes_umr;
	bool takes_remote_invalidate;
};

enum sim_table {
	SIM_TABLE_QP,
	SIM_TABLE_RQ,
	SIM_TABLE_CQ,
	SIM_TABLE_MKEY,
	SIM_TABLES,
};

struct sim_fabric {
	char magic[32];
	pthread_mutex_t join_lock;
	_Atomic uint32_t claims[SIM_TABLES];
	struct sim_node nodes[SIM_NODES];
	struct sim_qp_context qps[SIM_QPS];
	struct sim_rq_context rqs[SIM_RQS];
	struct sim_cq_context cqs[SIM_CQS];
	struct sim_mkey_context mkeys[SIM_MKEYS];
};

extern struct sim_fabric *sim_fabric;
extern struct sim_node *sim_self;
/* Tells this fabric from the others on the machine. */
extern uint64_t sim_fabric_id;

/* Maps the fabric's file, unless that is done already. */
int sim_fabric_attach(void);
void sim_shared_mutex_init(pthread_mutex_t *mutex);

/* The calling thread makes this process a node, until it leaves or ends. */
int sim_node_join(void);
void sim_node_leave(void);

/* The node with this id, unless it is gone or this process has no way to name it. */
struct sim_node *sim_node_find(uint32_t id);

/*
 * Under the device's lock: take a node's lock, giving up any other. Unlocking gives it up too.
 * Returns false rather than wait for a holder that has been stopped.
 */
bool sim_node_hold(struct sim_node *node);
void sim_node_release(void);

/* For a command, which cannot be put off: waits a little for such a holder, then -ETIMEDOUT. */
int sim_node_hold_own(void);

/* Makes the node look for events soon, and sleeps until that is asked for or the time is up. */
void sim_node_alert(struct sim_node *node);
void sim_node_wake(struct sim_node *node);
void sim_node_nap(uint64_t duration_ns);

/* Holding our own node: a zeroed entry's index, or -ENOMEM. */
int sim_entry_claim(enum sim_table table);
struct sim_entry *sim_entry_at(enum sim_table table, uint32_t index);
void sim_entry_free(struct sim_entry *entry);
void sim_entry_raise(struct sim_node *node, struct sim_entry *entry, unsigned int event);

/* The handle of our own object at any index, or 0. */
uint32_t sim_entry_handle(enum sim_table table, uint32_t index);

static inline bool sim_entry_is_of(const struct sim_entry *entry, const struct sim_node *node)
{
	return atomic_load(&entry->owner) == atomic_load(&node->id);
}

static inline bool sim_is_reliable(uint32_t qp_type)
{
	return qp_type == IBV_QPT_RC || qp_type == SIM_QPT_DCI;
}

static inline uint32_t sim_qpn(const struct sim_qp_context *qp)
{
	return SIM_FIRST_QPN + (uint32_t)(qp - sim_fabric->qps);
}

static inline struct sim_qp_context *sim_qp_by_number(uint32_t qpn)
{
	return qpn - SIM_FIRST_QPN < SIM_QPS ? &sim_fabric->qps[qpn - SIM_FIRST_QPN] : NULL;
}

#endif
