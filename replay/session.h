/* One replay from set-up to grade: looped back, or on one of two hosts. */
#ifndef MT_REPLAY_SESSION_H
#define MT_REPLAY_SESSION_H

#include "replay/peer/protocol.h"
#include "replay/peer/socket.h"

struct mt_replay_config {
	const struct mt_device *device;
	const struct mt_gpu *gpu, *responder_gpu; /* NULL for host memory */
	enum mt_registration registration;
	uint32_t threads; /* the most; 0 for as many as there are cores */
	int64_t timeout_ns; /* without progress, or without a word from the peer */
	const char *token; /* may be NULL */
	struct mt_caps caps; /* of a listener */
	const volatile sig_atomic_t *stop;
	/* Each may be NULL. The first is called when all is set up, the second now and then. */
	void (*ready)(void *arg, const struct mt_endpoint *endpoint);
	void (*progress)(void *arg, uint64_t requests);
	void *arg;
};

/* Each fails only if the replay could not start. After that the grade says how it ended. */
int mt_session_loop_back(const struct mt_replay_config *session, const struct mt_layout *layout,
			 struct mt_scripts *scripts, struct mt_grade *grade, struct mt_error *err);
int mt_session_connect(const struct mt_replay_config *session, const struct mt_address *address,
		       const struct mt_layout *layout, struct mt_scripts *scripts,
		       struct mt_grade *grade, struct mt_error *err);
/* Waits for a peer, and gives the layout that it sent; with last, no other can connect. */
int mt_session_serve(const struct mt_replay_config *session, struct mt_listener *listener,
		     bool last, struct mt_layout *layout, struct mt_grade *grade,
		     struct mt_error *err);

#endif
