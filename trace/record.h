/* The record: what every source gives and every reader takes. Usable from the shim. */
#ifndef MT_TRACE_RECORD_H
#define MT_TRACE_RECORD_H

#include "hw/cqe.h"

#define MT_RECORD_BYTES_MAX 8192
#define MT_NO_NUMBER UINT32_MAX

struct mt_origin;

/* Stored in traces. Beside each: what number is, and what data holds (see trace/data.h). */
enum mt_kind {
	/* Entries, as the device's bytes. */
	MT_CQE = 1, /* CQ; 64 or 128 bytes */
	MT_SEND_WQE = 2, /* QP; ds * 16 bytes */
	MT_RECV_WQE = 3, /* QP; pointer segments, which may stop before the terminator */
	MT_SRQ_WQE = 4, /* SRQ; the link segment, then the same */

	/* Entries that came without device bytes. */
	MT_VERBS_SEND = 8, /* QP; mt_wr_data */
	MT_VERBS_RECV = 9, /* QP; mt_wr_data */
	MT_VERBS_SRQ_RECV = 10, /* SRQ; mt_wr_data */
	MT_VERBS_WC = 11, /* CQ; mt_wc_data */
	MT_WIRE_MESSAGE = 12, /* QP; mt_wire_message_data */
	MT_WIRE_EVENT = 13, /* QP or none; mt_wire_event_data */
	MT_ERROR_LINE = 14, /* QP or none; mt_error_line_data */

	/* Objects: all that is not traffic. */
	MT_FIRST_OBJECT = 32,
	MT_PROCESS = 32, /* none; mt_process_data */
	MT_DEVICE = 33, /* port; mt_device_data */
	MT_CQ = 34, /* CQ; mt_cq_data */
	MT_QP = 35, /* QP; mt_qp_data */
	MT_SRQ = 36, /* SRQ; mt_srq_data */
	MT_MR = 37, /* lkey; mt_mr_data */
	MT_CLOCK = 38, /* none; mt_clock_data */
	MT_ASYNC_EVENT = 39, /* the queue or port that it is about; mt_async_data */
	MT_LOSS = 40, /* the queue, or none; mt_loss_data */
	MT_INFO = 41, /* what it is about, or none; mt_info_data */
	MT_MODULE = 42, /* none; mt_module_data */
	MT_FAILED_CALL = 43, /* the object that it was to change, or none; mt_failed_call_data */
	MT_POLLING = 44, /* the CQ, or none if no CQ was polled in vain; mt_polling_data */
	MT_CLUE_LINE = 45, /* none; mt_clue_line_data */
	MT_KIND_COUNT,

	/* Never stored: it stands for entries that an index let the reader skip. */
	MT_SKIPPED = 56, /* none; mt_skipped_data */
};

/* The low 16 bits are stored in traces. */
enum mt_record_flag {
	MT_HAS_HOST_TIME = 1 << 0,
	MT_HAS_WR_ID = 1 << 1,
	MT_BATCH_KNOWN = 1 << 2, /* the next flag means something */
	MT_BATCH_END = 1 << 3, /* the last WQE of its doorbell, or the last CQE of its poll */
	MT_PAYLOAD_ZEROED = 1 << 4,
	MT_REALTIME_STAMP = 1 << 5, /* the CQE's timestamp is seconds << 32 | nanoseconds */
	MT_ERROR_DUMP = 1 << 6, /* printed because of an error, apart from its neighbours */
	MT_UNRELIABLE = 1 << 7, /* from text in which writers interleaved */
	MT_PRINTED_TWICE = 1 << 8, /* an error CQE that libmlx5's error dump repeats */
	MT_FIRST_SEEN = 1 << 9, /* its time is when it was found in its ring, not that of a call */
	/* A WQE in a snapshot, whose completion may have been overwritten or have come since. */
	MT_MAY_HAVE_COMPLETED = 1 << 11,
	MT_STORED_FLAGS = 0xffff,

	MT_FOUND_NOW = 1 << 16, /* a loss that this reading found, not one stored in the input */
	/* On the MT_LOSS_WINDOW that ends a trace whose recorder is still running. It is no gap. */
	MT_STILL_WRITTEN = 1 << 17,
	/* A regular entry that follows skipped ones: it is not selected, and nothing is lost. */
	MT_CATCHING_UP = 1 << 18,
};

struct mt_record {
	const struct mt_origin *origin; /* never NULL */
	const uint8_t *data; /* any alignment */
	uint64_t host_ns; /* since 1970. A post's is read before the call, a poll's after */
	uint64_t wr_id;
	/*
	 * A send WQE from a log: the address that was printed. A receive WQE: its counter. An SRQ
	 * WQE: its slot, or its counter if the SRQ is cyclic. A CQE from a log: 1 + the QP that its
	 * heading names, or 0. A loss: see struct mt_loss_data.
	 */
	uint64_t position;
	uint64_t line; /* in a text input, from 1; or the packet's number. Not stored */
	uint32_t size; /* of data */
	uint32_t number; /* by kind, or MT_NO_NUMBER */
	uint32_t generation; /* of that number in that origin: it grows each time it is reused */
	uint32_t tid; /* 0 if unknown */
	uint32_t flags;
	uint8_t kind;
	uint8_t qp_type; /* an enum mt_qp_type, where the source knows it for certain */
};

static inline bool mt_kind_is_entry(uint8_t kind)
{
	return kind < MT_FIRST_OBJECT;
}

#define MT_KIND_BIT(kind) (UINT64_C(1) << (kind))

static inline bool mt_kind_among(uint8_t kind, uint64_t kind_bits)
{
	return kind < 64 && kind_bits >> kind & 1;
}

static inline bool mt_kind_has_device_bytes(uint8_t kind)
{
	return mt_kind_among(kind, MT_KIND_BIT(MT_CQE) | MT_KIND_BIT(MT_SEND_WQE) |
					   MT_KIND_BIT(MT_RECV_WQE) | MT_KIND_BIT(MT_SRQ_WQE));
}

static inline bool mt_kind_is_verbs_call(uint8_t kind)
{
	return mt_kind_among(kind, MT_KIND_BIT(MT_VERBS_SEND) | MT_KIND_BIT(MT_VERBS_RECV) |
					   MT_KIND_BIT(MT_VERBS_SRQ_RECV) |
					   MT_KIND_BIT(MT_VERBS_WC));
}

static inline bool mt_kind_is_wire(uint8_t kind)
{
	return kind == MT_WIRE_MESSAGE || kind == MT_WIRE_EVENT;
}

/* A queue or a memory region. Its data starts with a struct mt_site. */
static inline bool mt_kind_has_site(uint8_t kind)
{
	return mt_kind_among(kind, MT_KIND_BIT(MT_CQ) | MT_KIND_BIT(MT_QP) | MT_KIND_BIT(MT_SRQ) |
					   MT_KIND_BIT(MT_MR));
}

/* A page-fault CQE that libmlx5 kept to itself: it gave no wr_id for it, and dumped no error. */
static inline bool mt_record_is_page_fault(const struct mt_record *record)
{
	return record->kind == MT_CQE &&
	       !(record->flags & (MT_HAS_WR_ID | MT_ERROR_DUMP | MT_PRINTED_TWICE)) &&
	       mt_cqe_is_page_fault(mt_cqe_half(record->data, record->size));
}

/* Points a record at one of the structures of trace/data.h, less its trailing zeros. */
static inline void mt_record_set(struct mt_record *record, const void *data, size_t size)
{
	const uint8_t *bytes = data;

	/* Whole units only, or records of one kind would have too many sizes to pack well. */
	while (size > 16 && !(mt_le64(bytes + size - 8) | mt_le64(bytes + size - 16)))
		size -= 16;
	record->data = bytes;
	record->size = (uint32_t)size;
}

/* Fills the kind's structure: zeroes what the record lacks, and ends every string. */
void mt_record_get(const struct mt_record *record, void *data, size_t size);

#endif
