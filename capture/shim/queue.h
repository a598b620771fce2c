/* What the data path keeps for each queue, and the wrappers that stand in for the provider's. */
#ifndef MT_CAPTURE_SHIM_QUEUE_H
#define MT_CAPTURE_SHIM_QUEUE_H

#include "capture/shim/object.h"

/* Stands in for the doorbell record of a queue whose bytes are not copied. */
extern const volatile uint32_t shim_no_doorbell[2];

struct shim_cq_ring {
	const uint8_t *entries; /* NULL for verbs-level records */
	uint32_t mask;
	/* A resize moves the library's position, but not the doorbell record, which stays stale. */
	uint32_t stale_doorbell, skew;
};

struct shim_cq {
	struct shim_object object;
	struct shim_lock lock;
	int (*poll)(struct ibv_cq *cq, int count, struct ibv_wc *wc);
	const volatile uint32_t *doorbell;
	_Atomic uint64_t *empty_polls;
	_Atomic uint32_t resizes; /* grows before each resize, under the library's lock */
	uint32_t resizes_seen;
	_Atomic bool copying; /* the ring must not be freed */
	uint8_t flags; /* for its entries */
	uint8_t entry_shift;
	bool is_extended;
	struct shim_cq_ring ring, resized;
	uint32_t position; /* of the next entry for ibv_poll_cq(), in 24 bits */
	uint32_t open_position; /* the same within an extended poll */
	uint32_t open_doorbell; /* as it was at the last entry of an extended poll */
	uint64_t last_ticks;
	struct mt_ring_msg *last_message; /* of an extended poll */
	uint32_t last_chunk_count;
	_Atomic bool moves_unseen; /* the doorbell record may move without a poll that we see */

	int (*start_poll)(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr);
	int (*next_poll)(struct ibv_cq_ex *cq);
	_Atomic uint64_t own_empty_polls;
	uint32_t counter; /* 1 + its place among the shared ones, or 0 */
	struct mt_cq_data data;
};

struct shim_wq {
	struct shim_lock lock;
	const uint8_t *entries; /* NULL for verbs-level records */
	const volatile uint32_t *doorbell;
	uint32_t mask;
	_Atomic uint16_t position; /* where the doorbell record should be */
	uint8_t entry_shift, skip_bytes; /* of a receive */
	/* These four are for a ring that the program fills itself. */
	bool is_linked; /* each slot names the next */
	bool was_reset; /* and its doorbell record may still be at stale_doorbell */
	uint16_t next_slot, stale_doorbell;
	uint64_t last_ticks;
};

/* One work request of an ibv_wr_*() batch. */
struct shim_step {
	uint64_t wr_id;
	uint32_t opcode; /* enum ibv_wr_opcode */
};

struct shim_batch {
	struct shim_step *steps;
	struct mt_wr_data *details; /* one for each step, while describing */
	uint32_t count, capacity, details_capacity;
	uint32_t checked; /* batches whose bytes passed the self-check */
	uint32_t unlisted; /* requests that there was no memory for */
	bool describing;
	bool is_open, as_owner;
	struct ibv_qp_ex next; /* for the provider's functions */
};

struct shim_qp {
	struct shim_object object;
	int (*post_send)(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
	struct shim_wq send;
	struct shim_batch batch;
	_Alignas(MT_LINE_BYTES) struct shim_wq recv;
	int (*post_recv)(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
	struct shim_cq *send_cq, *recv_cq;
	const void *endpoint; /* the UCX endpoint that it serves, or NULL */
	struct mt_qp_data data;
};

struct shim_srq {
	struct shim_object object;
	struct shim_lock lock;
	uint64_t last_ticks;
	uint16_t *slots; /* room for two lists of slots; NULL for verbs-level records */
	uint32_t slot_count;
	struct shim_wq ring; /* for when the program fills it itself */
	struct mt_srq_data data;
};

int shim_poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc);
int shim_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
int shim_bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind);
int shim_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
int shim_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);

/*
 * Each wraps the functions of the extended interface, if the queue has them and they are not yet.
 */
void shim_wrap_extended_cq(struct shim_cq *cq, struct ibv_cq_ex *verbs);
void shim_wrap_extended_qp(struct shim_qp *qp, struct ibv_qp_ex *verbs);
/* Tells a CQ of a queue that completes on it. Returns NULL if the handle is not known. */
struct shim_cq *shim_cq_use(const struct shim_context *context, uint32_t handle);

/* Whether the library replaced our wr_complete in the middle of a batch. */
bool shim_batch_abandoned(struct shim_lock *send_lock);

/* Verbs-level records. */
void shim_describe_sges(struct mt_wr_data *data, const struct ibv_sge *sges, size_t count);
void shim_emit_wr(uint8_t kind, struct shim_subject subject, uint64_t ticks, uint64_t wr_id,
		  bool last, const struct mt_wr_data *data);
/* Those from wr up to end. */
void shim_emit_recv_wrs(uint8_t kind, struct shim_subject subject, uint64_t ticks,
			const struct ibv_recv_wr *wr, const struct ibv_recv_wr *end);

#endif
