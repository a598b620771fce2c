/* Framed messages over TCP. No call waits longer than the channel's timeout. */
#ifndef MT_REPLAY_PEER_CHANNEL_H
#define MT_REPLAY_PEER_CHANNEL_H

#include <signal.h>

#include "base/error.h"

#define MT_FRAME_BYTES_MAX 65536U
/* How often each end shows that it is alive. */
#define MT_HEARTBEAT_NS (50 * MT_NS_PER_MS)

/* A frame is its type and its size, as 32-bit little-endian numbers, then that many bytes. */
enum mt_frame_type {
	MT_FRAME_HELLO = 0x5235584d, /* "MX5R", to tell other protocols apart at once */
	MT_FRAME_ACCEPT,
	MT_FRAME_ABORT, /* why, as text; it may come in place of any other */
	MT_FRAME_PARAMS,
	MT_FRAME_ARRAY,
	MT_FRAME_STEPS,
	MT_FRAME_CONN_INFO,
	MT_FRAME_READY,
	MT_FRAME_STATUS,
	MT_FRAME_DONE,
	MT_FRAME_RANK,
	MT_FRAME_WAIT, /* from the coordinator, while it is busy with others */
	MT_FRAME_END,
};

struct mt_channel {
	int fd;
	int64_t timeout_ns;
	const volatile sig_atomic_t *stop; /* may be NULL */
	char name[128]; /* the peer's address */
	bool broken; /* nothing more can be said on it */
	bool in_process; /* its other end is a thread, so messages name no peer */
	bool patient; /* each MT_FRAME_WAIT is skipped, and starts the timeout again */
	/* May be NULL. It is called often during a long wait, and ends that by returning false. */
	bool (*while_waiting)(void *arg, const struct mt_channel *channel);
	void *arg;
	uint64_t linger_until_ns;
	/* The last frame received. */
	uint32_t type, size;
	uint8_t body[MT_FRAME_BYTES_MAX];
};

/* Not yet connected. NULL when out of memory. */
struct mt_channel *mt_channel_new(int64_t timeout_ns, const volatile sig_atomic_t *stop);
/* Closes it as mt_channel_close() does. It may be NULL. */
void mt_channel_free(struct mt_channel *channel, const struct mt_error *why);

int mt_channel_send(struct mt_channel *channel, enum mt_frame_type type, const void *bytes,
		    size_t size, struct mt_error *err);
int mt_channel_receive(struct mt_channel *channel, struct mt_error *err);
/* The next frame must have this type and size. bytes may be NULL if size is 0. */
int mt_channel_expect(struct mt_channel *channel, enum mt_frame_type type, void *bytes, size_t size,
		      struct mt_error *err);
/* Any number of bytes that both ends know, in as many frames as it takes. */
int mt_channel_send_array(struct mt_channel *channel, const void *bytes, size_t size,
			  struct mt_error *err);
int mt_channel_receive_array(struct mt_channel *channel, void *bytes, size_t size,
			     struct mt_error *err);

/* Says that the peer sent something wrong, and returns -EPROTO. */
int mt_channel_nonsense(const struct mt_channel *channel, const char *what, struct mt_error *err);
/* Sets *now_ns, and gives the time since its last value in which this process was running. */
uint64_t mt_time_running(uint64_t *now_ns);
int mt_channel_check_silence(struct mt_channel *channel, uint64_t silent_ns, struct mt_error *err);
/* Nothing more will be sent. Closing it then waits a moment for the peer to close first. */
void mt_channel_finish(struct mt_channel *channel);
/* Tells the peer why nothing more will come. */
void mt_channel_abort(struct mt_channel *channel, const struct mt_error *why);
/* Tells the peer why, unless that is NULL, and closes the socket. */
void mt_channel_close(struct mt_channel *channel, const struct mt_error *why);

/* Gives 0, -ETIMEDOUT or -EINTR. deadline_ns is on the monotonic clock. */
int mt_await_fd(int fd, short events, uint64_t deadline_ns, const volatile sig_atomic_t *stop);

#endif
