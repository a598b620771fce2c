/* The process that has the plan of a replay on several hosts. */
#ifndef MT_REPLAY_LEAD_H
#define MT_REPLAY_LEAD_H

#include "replay/session.h"

/* A coordinator in a thread of its own, while the calling thread plays host 0. */
struct mt_lead;

/* Starts to gather the other ranks, so that they are answered while the plan is made. */
int mt_lead_gather(const struct mt_replay_config *session, struct mt_rendezvous *rendezvous,
		   uint32_t hosts, struct mt_lead **lead, struct mt_error *err);
/* Connects to a listener, which is host 1. */
int mt_lead_connect(const struct mt_replay_config *session, const struct mt_address *address,
		    struct mt_lead **lead, struct mt_error *err);
/* One of these two ends it. The first returns as a session does. */
int mt_lead_play(struct mt_lead *lead, const struct mt_layout *layout, struct mt_scripts *scripts,
		 struct mt_grade *grade, struct mt_error *err);
void mt_lead_give_up(struct mt_lead *lead, const struct mt_error *why);

/* Gathers all the ranks and coordinates them, without playing one. */
int mt_lead_others(const struct mt_replay_config *session, struct mt_rendezvous *rendezvous,
		   uint32_t hosts, const struct mt_layout *layout, struct mt_scripts *scripts,
		   struct mt_grade *grade, struct mt_error *err);

#endif
