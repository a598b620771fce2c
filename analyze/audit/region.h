/* A range of memory against an MR. */
#ifndef MT_ANALYZE_AUDIT_REGION_H
#define MT_ANALYZE_AUDIT_REGION_H

#include "analyze/audit/stack.h"

struct mt_overrun {
	uint64_t before_bytes; /* from the range's start to the MR's */
	uint64_t past_bytes; /* from the MR's end to the range's */
};

/* All zero if the range lies inside. */
struct mt_overrun mt_region_overrun(const struct mt_mr_data *mr, uint64_t addr, uint64_t length);

/* "MR 0x1234 (4096 bytes at 0x7f0000001000)" */
void mt_append_region(struct mt_text *sentence, const struct mt_mr_data *mr, uint32_t key);
/* "IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ" */
void mt_append_access(struct mt_text *sentence, uint32_t access);

#endif
