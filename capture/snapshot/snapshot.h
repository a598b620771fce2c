/* The last entries of a process's send rings and CQs, as records (docs/snapshot.md). */
#ifndef MT_CAPTURE_SNAPSHOT_SNAPSHOT_H
#define MT_CAPTURE_SNAPSHOT_SNAPSHOT_H

#include "capture/snapshot/memory.h"
#include "trace/record.h"

struct mt_snapshot {
	/* The caller sets these. The origins must outlive the use of the records. */
	struct mt_origins *origins;
	int (*put)(void *arg, const struct mt_record *record, struct mt_error *err);
	void *arg;

	uint64_t wqes, cqes, error_cqes;
	uint32_t send_rings, cqs; /* that have entries */
	uint32_t moving_rings; /* that the process posted to meanwhile */
	uint32_t guessed_rings; /* whose CQ is a guess, because another has the same QP number */
	uint64_t verbs_qps;
};

/* Gives no record at all if there is no entry. */
int mt_snapshot_take(struct mt_snapshot *snapshot, struct mt_memory *memory, struct mt_error *err);

#endif
