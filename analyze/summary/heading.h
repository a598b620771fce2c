/* What a summary says of each process before its figures (docs/summary-format.md). */
#ifndef MT_ANALYZE_SUMMARY_HEADING_H
#define MT_ANALYZE_SUMMARY_HEADING_H

#include "analyze/summary/extent.h"
#include "decode/codec.h"

/* It grows only if an older release would misread a summary. New members need no new version. */
#define MT_SUMMARY_VERSION 1
#define MT_PART_BYTES_MAX (512 << 20)

struct mt_heading {
	uint32_t version;
	uint32_t following; /* parts after this one in its file */
	uint64_t body_bytes;
	uint64_t launch; /* the same for the files that one launcher had written; or 0 */
	/* The processes that were read together, and so saw each other's writes, form a batch. */
	uint64_t batch;
	uint32_t batch_size;
	uint64_t start_ns; /* the host time that is time 0 in the body, or 0 */
	struct mt_join_notes notes; /* of the batch, but for what the extent has */
	struct mt_coverage extent;
	MT_VEC(struct mt_origin) origins; /* one or more, all of one process */
};

/* It is loaded into an empty one. Of a later version, only the version is loaded. */
void mt_code_heading(struct mt_codec *codec, struct mt_heading *heading);

#endif
