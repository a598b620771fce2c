/* A record, decoded and placed in time. */
#ifndef MT_DECODE_ENTRY_H
#define MT_DECODE_ENTRY_H

#include "decode/request.h"

enum mt_role {
	MT_OTHER, /* also a message on the wire that a recorded QP, its queue, has posted */
	MT_POSTS, /* a WQE, a verbs work request or a message on the wire: work is valid */
	MT_COMPLETES, /* a CQE or an ibv_wc: completion is valid */
};

struct mt_entry {
	const struct mt_record *record;
	enum mt_role role;
	struct mt_queue *queue; /* the QP or SRQ that it is about, or NULL */
	int64_t host_ns;
	int64_t nic_ns; /* a completion's timestamp; MT_NO_TIME while the clock's rate is unknown */
	int64_t nic_error_ns; /* the most that it is off by; MT_NO_TIME if it is not tied to host_ns
			       */
	int64_t at_ns; /* host_ns, else nic_ns, else the last time seen in its origin, if any */
	struct mt_work work;
	struct mt_wqe_layout layout; /* every segment is absent unless the record is a WQE */
	struct mt_completion completion;
	const struct mt_request *request; /* the pending one that it completes or delays, or NULL */
	/*
	 * For the record of an object: what it does to its life. A repeated creation is MT_MODIFY.
	 */
	enum mt_event event;
	const struct mt_region *region,
		*freed_region; /* that an MR's record starts and ends, or NULL */
};

/* Whether it is the loss of a damaged block, which may have held records of any origin. */
static inline bool mt_loss_may_be_anyones(const struct mt_record *record)
{
	const size_t at = offsetof(struct mt_loss_data, cause);

	return record->kind == MT_LOSS && record->size >= at + sizeof(uint32_t) &&
	       mt_le32(record->data + at) == MT_LOSS_BLOCK;
}

/* Fills role, and work and layout or completion, from the record alone. */
void mt_entry_decode(struct mt_entry *entry, const struct mt_record *record, enum mt_qp_type type);
/* The entry that posted a request, which must have a posting. */
void mt_entry_of_request(struct mt_entry *entry, const struct mt_request *request);
/* Returns how many there are. */
uint32_t mt_entry_sges(const struct mt_entry *entry, struct mt_sge sges[MT_SGE_MAX]);

#endif
