/* Making a channel's connection. An address is HOST, HOST:PORT or [IPV6]:PORT. */
#ifndef MT_REPLAY_PEER_SOCKET_H
#define MT_REPLAY_PEER_SOCKET_H

#include "replay/peer/channel.h"

#define MT_PEER_PORT "18520"
#define MT_RENDEZVOUS_PORT "18521"

struct mt_address {
	char host[256], port[8];
};

struct mt_listener {
	int fd;
	char name[128]; /* what it is bound to */
};

int mt_address_parse(const char *text, const char *default_port, struct mt_address *address,
		     struct mt_error *err);

/* Binds that address alone. Port 0 takes any that is free. */
int mt_listen(const struct mt_address *address, struct mt_listener *listener, struct mt_error *err);
void mt_listener_close(struct mt_listener *listener);
/* These two need the channel's timeout and stop. Only stop ends the wait for a peer to come. */
int mt_accept(const struct mt_listener *listener, struct mt_channel *channel, struct mt_error *err);
/* It tries again for retry_ns while nothing listens there. */
int mt_connect(const struct mt_address *address, int64_t retry_ns, struct mt_channel *channel,
	       struct mt_error *err);

#endif
