#include "replay/peer/socket.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "base/arch.h"
#include "base/units.h"

#define RETRY_NS (50 * MT_NS_PER_MS)
#define BACKLOG SOMAXCONN

int mt_address_parse(const char *text, const char *default_port, struct mt_address *address,
		     struct mt_error *err)
{
	const char *colon = strrchr(text, ':'), *host = text, *host_end = text + strlen(text);
	uint64_t number;

	if (text[0] == '[') {
		host++;
		host_end = strchr(text, ']');
		if (!host_end || (host_end[1] && colon != host_end + 1))
			return mt_fail(err, EINVAL, "expected [IPV6]:PORT");
		colon = host_end[1] ? colon : NULL;
	} else if (colon == strchr(text, ':') && colon) {
		host_end = colon;
	} else {
		colon = NULL;
	}
	if (host_end == host || (size_t)(host_end - host) >= sizeof(address->host) ||
	    (!colon && mt_parse_u64(text, &number)))
		return mt_fail(err, EINVAL, "expected HOST or HOST:PORT, as 192.0.2.1:%s",
			       default_port);
	if (!mt_parse_u64(colon ? colon + 1 : default_port, &number) || number > UINT16_MAX)
		return mt_fail(err, EINVAL, "expected a port from 0 to 65535 after the colon");
	snprintf(address->host, sizeof(address->host), "%.*s", (int)(host_end - host), host);
	snprintf(address->port, sizeof(address->port), "%u", (uint16_t)number);
	return 0;
}

static int resolve(const struct mt_address *address, struct addrinfo **found, struct mt_error *err)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
	const int error = getaddrinfo(address->host, address->port, &hints, found);

	return error ? mt_fail(err, ENOENT, "cannot find %s: %s", address->host,
			       gai_strerror(error)) :
		       0;
}

static void name_address(const void *address, socklen_t size, char *name, size_t name_size)
{
	char host[64] = "", port[8] = "";

	getnameinfo(address, size, host, sizeof(host), port, sizeof(port),
		    NI_NUMERICHOST | NI_NUMERICSERV);
	snprintf(name, name_size, strchr(host, ':') ? "[%s]:%s" : "%s:%s", host, port);
}

static void enable(int fd, int level, int option)
{
	const int one = 1;

	setsockopt(fd, level, option, &one, sizeof(one));
}

static int open_socket(const struct addrinfo *info)
{
	return socket(info->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

static int listen_at(const struct addrinfo *info, struct mt_listener *listener,
		     struct mt_error *err)
{
	struct sockaddr_storage bound;
	socklen_t size = sizeof(bound);

	name_address(info->ai_addr, info->ai_addrlen, listener->name, sizeof(listener->name));
	listener->fd = open_socket(info);
	if (listener->fd < 0)
		return mt_fail_errno(err, "cannot listen on %s", listener->name);
	enable(listener->fd, SOL_SOCKET, SO_REUSEADDR);
	if (info->ai_family == AF_INET6)
		enable(listener->fd, IPPROTO_IPV6, IPV6_V6ONLY);
	if (bind(listener->fd, info->ai_addr, info->ai_addrlen) || listen(listener->fd, BACKLOG) ||
	    getsockname(listener->fd, (struct sockaddr *)&bound, &size)) {
		const int ret = mt_fail_errno(err, "cannot listen on %s", listener->name);

		mt_listener_close(listener);
		return ret;
	}
	name_address(&bound, size, listener->name, sizeof(listener->name));
	return 0;
}

int mt_listen(const struct mt_address *address, struct mt_listener *listener, struct mt_error *err)
{
	struct addrinfo *found;
	int ret = resolve(address, &found, err);

	listener->fd = -1;
	if (ret)
		return ret;
	for (const struct addrinfo *info = found; info && listener->fd < 0; info = info->ai_next)
		ret = listen_at(info, listener, err);
	freeaddrinfo(found);
	return ret;
}

void mt_listener_close(struct mt_listener *listener)
{
	if (listener->fd >= 0)
		close(listener->fd);
	listener->fd = -1;
}

int mt_accept(const struct mt_listener *listener, struct mt_channel *channel, struct mt_error *err)
{
	struct sockaddr_storage peer;
	socklen_t size;

	do {
		if (mt_await_fd(listener->fd, POLLIN, UINT64_MAX, channel->stop))
			return mt_fail(err, EINTR, "interrupted while waiting for a peer");
		size = sizeof(peer);
		channel->fd = accept4(listener->fd, (struct sockaddr *)&peer, &size, SOCK_CLOEXEC);
	} while (channel->fd < 0 && (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED));
	if (channel->fd < 0)
		return mt_fail_errno(err, "cannot accept a peer on %s", listener->name);
	channel->broken = false;
	name_address(&peer, size, channel->name, sizeof(channel->name));
	enable(channel->fd, IPPROTO_TCP, TCP_NODELAY);
	return 0;
}

/* Returns 0 or an errno. */
static int connect_to(const struct addrinfo *info, uint64_t deadline_ns, struct mt_channel *channel)
{
	const int fd = open_socket(info);
	int error;
	socklen_t size = sizeof(error);

	name_address(info->ai_addr, info->ai_addrlen, channel->name, sizeof(channel->name));
	if (fd < 0)
		return errno;
	error = connect(fd, info->ai_addr, info->ai_addrlen) ? errno : 0;
	if (error == EINPROGRESS) {
		error = -mt_await_fd(fd, POLLOUT, deadline_ns, channel->stop);
		if (!error && getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size))
			error = errno;
	}
	if (error) {
		close(fd);
		return error;
	}
	enable(fd, IPPROTO_TCP, TCP_NODELAY);
	channel->fd = fd;
	return 0;
}

int mt_connect(const struct mt_address *address, int64_t retry_ns, struct mt_channel *channel,
	       struct mt_error *err)
{
	uint64_t now_ns = mt_clock_ns(CLOCK_MONOTONIC);
	const uint64_t retry_until_ns = now_ns + (uint64_t)retry_ns;
	struct addrinfo *found;
	int error = ECONNREFUSED;
	const int ret = resolve(address, &found, err);

	if (ret)
		return ret;
	for (;;) {
		for (const struct addrinfo *info = found; info && error; info = info->ai_next)
			error = connect_to(info, now_ns + (uint64_t)channel->timeout_ns, channel);
		now_ns = mt_clock_ns(CLOCK_MONOTONIC);
		if (error != ECONNREFUSED || now_ns >= retry_until_ns)
			break;
		if (mt_await_fd(-1, 0, now_ns + RETRY_NS, channel->stop) == -EINTR) {
			error = EINTR;
			break;
		}
	}
	freeaddrinfo(found);
	if (error == EINTR)
		return mt_fail(err, EINTR, "interrupted while connecting to %s", channel->name);
	return error ? mt_fail(err, error, "cannot connect to %s: %s", channel->name,
			       strerror(error)) :
		       0;
}
