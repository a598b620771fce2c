/* How much an input holds of each process, by which a summary is known for that of a trace. */
#ifndef MT_ANALYZE_SUMMARY_EXTENT_H
#define MT_ANALYZE_SUMMARY_EXTENT_H

#include "decode/pass.h"

struct mt_coverage {
	uint64_t entries, objects, losses, lost_entries; /* as struct mt_join_notes counts them */
	uint64_t failures; /* errors other than flushes, asynchronous events and refused calls */
	uint64_t first_ns, last_ns; /* host times; 0 if it has none */
	uint64_t digest; /* of the entries of a log or capture */
	bool sends;
};

struct mt_process_extent {
	struct mt_coverage extent;
	MT_VEC(const struct mt_origin *) origins; /* none if the input has no such process */
};

/* It takes no arg. */
extern const struct mt_analysis_ops mt_extent_analysis;

/* By the process's number. */
const struct mt_process_extent *mt_extents(const struct mt_analysis *analysis, size_t *count);
/* Equal for the same process in any trace or summary. A log or capture is known by its entries. */
uint64_t mt_process_identity(const struct mt_origin *origin, const struct mt_coverage *extent);

static inline bool mt_origin_is_known_by_entries(const struct mt_origin *origin)
{
	return origin->method == MT_BY_LOG || origin->method == MT_BY_PCAP;
}

#endif
