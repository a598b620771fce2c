/* What a snapshot shows of each QP: its last sends, and whether a completion for them is in view.
 */
#ifndef MT_ANALYZE_EXPLAIN_SNAPSHOT_H
#define MT_ANALYZE_EXPLAIN_SNAPSHOT_H

#include "base/error.h"
#include "base/map.h"
#include "base/vec.h"
#include "decode/request_ref.h"

#define MT_LAST_SENDS 4

enum mt_completion_view {
	MT_VIEW_OWN, /* its own CQE is there */
	MT_VIEW_LATER, /* a later CQE on its QP shows that it finished */
	MT_VIEW_NONE, /* there is none, and one would be in view */
	MT_VIEW_UNKNOWN, /* there is none, but one may have been overwritten or come since */
};

struct mt_viewed_send {
	struct mt_request_ref request;
	enum mt_completion_view view;
};

struct mt_qp_view {
	const struct mt_origin *origin;
	uint32_t qpn;
	uint64_t sends;
	uint64_t unfinished; /* the sends at its end that are MT_VIEW_NONE or MT_VIEW_UNKNOWN */
	bool is_waiting; /* one of those is signaled and MT_VIEW_NONE */
	bool may_be_waiting; /* or signaled and MT_VIEW_UNKNOWN */
	bool failed;
	struct mt_viewed_send oldest_unfinished;
	struct mt_viewed_send last[MT_LAST_SENDS]; /* oldest first */
	uint32_t last_count;
};

struct mt_snapshot_view {
	MT_VEC(struct mt_qp_view *) qps; /* after an update, those that failed or wait come first */
	struct mt_map by_queue;
};

struct mt_diagnosis_result;

/* For each request of a snapshot. The view is made at the first, and is NULL until then. */
int mt_snapshot_retired(struct mt_snapshot_view **view, const struct mt_request *request,
			struct mt_error *err);
/* The headline and advice for snapshots with no error. False if the input is something else. */
bool mt_snapshot_conclude(struct mt_diagnosis_result *result);
/* Sorts the QPs, and adds what the reader must know of a snapshot. */
void mt_snapshot_finish(struct mt_diagnosis_result *result);
void mt_snapshot_view_free(struct mt_snapshot_view *view);

const char *mt_completion_view_name(enum mt_completion_view view);

#endif
