/* In dependent mode: the steps that hold a lane back until what it waited for has come. */
#ifndef MT_REPLAY_PLAN_AWAITS_H
#define MT_REPLAY_PLAN_AWAITS_H

#include "replay/plan/scan.h"
#include "replay/plan/schedule.h"

struct mt_awaits;

int mt_awaits_new(const struct mt_scan *scan, struct mt_schedule *schedule,
		  struct mt_awaits **awaits, struct mt_error *err);
void mt_awaits_free(struct mt_awaits *awaits);

/* For every send, replayed or not, as it is posted. */
void mt_awaits_count_send(struct mt_awaits *awaits, const struct mt_request *request);
/* Before a send's steps: holds it back, and numbers post if it is a write that is waited for. */
int mt_await_causes(struct mt_awaits *awaits, const struct mt_request *request, uint32_t bytes,
		    struct mt_step *post, struct mt_error *err);
/* A completion holds back the thread that posts to its QP, and the thread that polled it. */
int mt_await_completion(struct mt_awaits *awaits, const struct mt_queue_usage *usage,
			const struct mt_request *request, struct mt_step wait,
			struct mt_error *err);
/* At the time of that request's completion. lane may be MT_NONE. */
int mt_await_in_lane(struct mt_awaits *awaits, const struct mt_request *request, uint32_t lane,
		     struct mt_step wait, struct mt_error *err);

/* The same wait, but one that is given up in the end. */
struct mt_step mt_unsure(struct mt_step wait, int64_t waited_ns);

#endif
