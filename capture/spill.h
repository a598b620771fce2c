/*
 * A trace's block takes megabytes while it is read, and thousands of traces may be read side by
 * side. So the records that a block has left are stored one after another, each as its difference
 * from an earlier one. A slice of them stays in memory, and the rest waits in a scratch file.
 */
#ifndef MT_CAPTURE_SPILL_H
#define MT_CAPTURE_SPILL_H

#include "trace/reader.h"

/* So many traces keep their blocks. */
#define MT_UNSPILLED_FILES_MAX 8

#define MT_SPILL_SLOTS 4
#define MT_SPILL_DATA_BYTES 128

/* What the traces of one reading share. All zero is empty. */
struct mt_spill_store {
	struct mt_block_buffers spare_buffers; /* for the context of each trace */
	MT_VEC(uint8_t) staged;
	int fd;
	bool has_fd;
	bool is_full; /* there is no scratch file, or no room in it, so all stays in memory */
	uint64_t end; /* of the part of the scratch file that is given out */
};

/* The latest record of some kinds. */
struct mt_spill_slot {
	struct mt_record record;
	_Alignas(uint64_t) uint8_t data[MT_SPILL_DATA_BYTES];
};

/* One trace's records. All zero is empty. */
struct mt_spill {
	uint32_t records_left;
	const uint8_t *at; /* in memory */
	struct mt_spill_slot slots[MT_SPILL_SLOTS];
	uint8_t *memory;
	size_t memory_bytes;
	/* Its part of the scratch file, and where the next slice lies in that. */
	uint64_t part_offset, part_bytes, slice_offset;
	/* Of the last record that it was given. */
	const struct mt_origin *last_origin;
	uint64_t last_host_ns;
};

struct mt_spill_request {
	struct mt_source *trace; /* from mt_trace_open() */
	struct mt_source *source; /* gives the records: trace itself, or one that wraps it */
	size_t files; /* that share the memory */
	bool one_slice; /* what does not fit in memory may be left in the trace */
};

/*
 * Moves *record, the source's latest, and the rest of its block into an empty spill, and points
 * *record at its copy. The trace gives up its buffers, unless one_slice left records in them.
 */
int mt_spill_block(struct mt_spill *spill, struct mt_spill_store *store,
		   const struct mt_spill_request *request, const struct mt_record **record,
		   struct mt_error *err);
/* As a source's next(), while records_left is not 0. */
int mt_spill_next(struct mt_spill *spill, const struct mt_spill_store *store,
		  const struct mt_record **record, struct mt_error *err);
/* Asks for the memory that its next record will take. It may be empty. */
static inline void mt_spill_prefetch_slot(const struct mt_spill *spill)
{
	if (spill->records_left)
		mt_prefetch(&spill->slots[*spill->at % MT_SPILL_SLOTS],
			    sizeof(struct mt_record) + MT_CQE_BYTES);
}

void mt_spill_free(struct mt_spill *spill, const struct mt_spill_store *store);
/* After its spills, and the traces that use its buffers. */
void mt_spill_store_free(struct mt_spill_store *store);

#endif
