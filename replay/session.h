/* One process's part of a replay, from set-up to grade. */
#ifndef MT_REPLAY_SESSION_H
#define MT_REPLAY_SESSION_H

#include "replay/config.h"

/* Each fails only if the replay could not start. After that the grade says how it ended. */
int mt_session_loop_back(const struct mt_replay_config *session, const struct mt_layout *layout,
			 struct mt_scripts *scripts, struct mt_grade *grade, struct mt_error *err);
/* Plays the share that a coordinator sends, gives its layout, and frees the channel. */
int mt_session_follow(const struct mt_replay_config *session, struct mt_channel *channel,
		      struct mt_layout *layout, struct mt_grade *grade, struct mt_error *err);
/* Waits for a coordinator to connect, and follows it; with last, no other can connect. */
int mt_session_serve(const struct mt_replay_config *session, struct mt_listener *listener,
		     bool last, struct mt_layout *layout, struct mt_grade *grade,
		     struct mt_error *err);
/* Goes to a rendezvous as a rank, and follows the coordinator there. */
int mt_session_join(const struct mt_replay_config *session, const struct mt_address *address,
		    const struct mt_rendezvous *rendezvous,
		    const struct mt_introduction *introduction, struct mt_grade *grade,
		    struct mt_error *err);

#endif
