#include "replay/peer/channel.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/arch.h"
#include "base/units.h"

#define HEADER_BYTES 8
#define STOP_CHECK_MS 100
#define FAREWELL_NS (500 * MT_NS_PER_MS)
#define REASON_BYTES_MAX 800
/* A longer step of the clock means that this process was stopped, and the traffic with it. */
#define STEP_NS_MAX (500 * MT_NS_PER_MS)

int mt_await_fd(int fd, short events, uint64_t deadline_ns, const volatile sig_atomic_t *stop)
{
	for (;;) {
		const uint64_t now_ns = mt_clock_ns(CLOCK_MONOTONIC);
		const uint64_t left_ms =
			now_ns < deadline_ns ? (deadline_ns - now_ns) / MT_NS_PER_MS + 1 : 0;
		struct pollfd watched = { .fd = fd, .events = events };

		if (stop && *stop)
			return -EINTR;
		if (poll(&watched, 1, (int)MT_MIN(left_ms, STOP_CHECK_MS)) > 0)
			return 0;
		if (!left_ms)
			return -ETIMEDOUT;
	}
}

struct mt_channel *mt_channel_new(int64_t timeout_ns, const volatile sig_atomic_t *stop)
{
	struct mt_channel *channel = calloc(1, sizeof(*channel));

	if (channel) {
		channel->fd = -1;
		channel->timeout_ns = timeout_ns;
		channel->stop = stop;
	}
	return channel;
}

static int await_channel(const struct mt_channel *channel, short event, uint64_t deadline_ns)
{
	while (channel->while_waiting) {
		const uint64_t until_ns = mt_clock_ns(CLOCK_MONOTONIC) + MT_HEARTBEAT_NS;
		const int ret = mt_await_fd(channel->fd, event, MT_MIN(until_ns, deadline_ns),
					    channel->stop);

		if (ret != -ETIMEDOUT || until_ns >= deadline_ns)
			return ret;
		if (!channel->while_waiting(channel->arg, channel))
			return -EINTR;
	}
	return mt_await_fd(channel->fd, event, deadline_ns, channel->stop);
}

static uint64_t deadline_of(const struct mt_channel *channel)
{
	return channel->in_process ? UINT64_MAX :
				     mt_clock_ns(CLOCK_MONOTONIC) + (uint64_t)channel->timeout_ns;
}

static int fail_transfer(struct mt_channel *channel, int error, struct mt_error *err)
{
	if (error == EINTR)
		return mt_fail(err, EINTR, "interrupted");
	channel->broken = true;
	if (error == ETIMEDOUT)
		return mt_fail(err, error, "the peer %s has not answered for %s (--timeout)",
			       channel->name, mt_show_ns((double)channel->timeout_ns).text);
	if (error == EPIPE || error == ECONNRESET)
		return mt_fail(err, error, "the peer %s closed the connection", channel->name);
	return mt_fail(err, error, "the connection to the peer %s failed: %s", channel->name,
		       strerror(error));
}

/* Moves all of it in the direction of event. Returns 0 or an errno. */
static int transfer(const struct mt_channel *channel, short event, uint8_t *bytes, size_t size,
		    int flags, uint64_t deadline_ns)
{
	while (size) {
		const ssize_t moved = event == POLLOUT ?
					      send(channel->fd, bytes, size,
						   flags | MSG_DONTWAIT | MSG_NOSIGNAL) :
					      recv(channel->fd, bytes, size, MSG_DONTWAIT);
		int ret;

		if (moved > 0) {
			bytes += moved;
			size -= (size_t)moved;
			continue;
		}
		if (!moved)
			return EPIPE;
		if (errno != EAGAIN && errno != EINTR)
			return errno;
		ret = await_channel(channel, event, deadline_ns);
		if (ret)
			return -ret;
	}
	return 0;
}

int mt_channel_send(struct mt_channel *channel, enum mt_frame_type type, const void *bytes,
		    size_t size, struct mt_error *err)
{
	const uint64_t deadline_ns = deadline_of(channel);
	uint8_t header[HEADER_BYTES];
	int error;

	mt_put_le32(header, type);
	mt_put_le32(header + 4, (uint32_t)size);
	error = transfer(channel, POLLOUT, header, sizeof(header), size ? MSG_MORE : 0,
			 deadline_ns);
	if (!error)
		error = transfer(channel, POLLOUT, (uint8_t *)bytes, size, 0, deadline_ns);
	channel->broken |= error; /* it may have stopped within the frame */
	return error ? fail_transfer(channel, error, err) : 0;
}

int mt_channel_nonsense(const struct mt_channel *channel, const char *what, struct mt_error *err)
{
	return mt_fail(err, EPROTO, "the peer %s broke the replay protocol: %s", channel->name,
		       what);
}

static int receive_frame(struct mt_channel *channel, struct mt_error *err)
{
	const uint64_t deadline_ns = deadline_of(channel);
	uint8_t header[HEADER_BYTES];
	int error = transfer(channel, POLLIN, header, sizeof(header), 0, deadline_ns);

	if (error)
		return fail_transfer(channel, error, err);
	channel->type = mt_le32(header);
	channel->size = mt_le32(header + 4);
	if (channel->type < MT_FRAME_HELLO || channel->type >= MT_FRAME_END)
		return mt_channel_nonsense(channel, "it does not talk like mlx5trace replay", err);
	if (channel->size > MT_FRAME_BYTES_MAX)
		return mt_channel_nonsense(channel, "a message is too long", err);
	error = transfer(channel, POLLIN, channel->body, channel->size, 0, deadline_ns);
	if (error)
		return fail_transfer(channel, error, err);
	if (channel->type != MT_FRAME_ABORT)
		return 0;
	channel->broken = true;
	if (channel->in_process)
		return mt_fail(err, ECONNABORTED, "%.*s", (int)channel->size,
			       (const char *)channel->body);
	return mt_fail(err, ECONNABORTED, "the peer %s gave up: %.*s", channel->name,
		       (int)MT_MIN(channel->size, REASON_BYTES_MAX), (const char *)channel->body);
}

int mt_channel_receive(struct mt_channel *channel, struct mt_error *err)
{
	int ret;

	do
		ret = channel->stop && *channel->stop ? fail_transfer(channel, EINTR, err) :
							receive_frame(channel, err);
	while (!ret && channel->patient && channel->type == MT_FRAME_WAIT);
	return ret;
}

int mt_channel_expect(struct mt_channel *channel, enum mt_frame_type type, void *bytes, size_t size,
		      struct mt_error *err)
{
	const int ret = mt_channel_receive(channel, err);

	if (ret)
		return ret;
	if (channel->type != type)
		return mt_channel_nonsense(channel, "a message came out of turn", err);
	if (channel->size != size)
		return mt_channel_nonsense(channel, "a message has the wrong length", err);
	if (size)
		memcpy(bytes, channel->body, size);
	return 0;
}

int mt_channel_send_array(struct mt_channel *channel, const void *bytes, size_t size,
			  struct mt_error *err)
{
	int ret = 0;

	for (size_t at = 0; at < size && !ret; at += MT_FRAME_BYTES_MAX)
		ret = mt_channel_send(channel, MT_FRAME_ARRAY, (const uint8_t *)bytes + at,
				      MT_MIN(size - at, MT_FRAME_BYTES_MAX), err);
	return ret;
}

int mt_channel_receive_array(struct mt_channel *channel, void *bytes, size_t size,
			     struct mt_error *err)
{
	int ret = 0;

	for (size_t at = 0; at < size && !ret; at += MT_FRAME_BYTES_MAX)
		ret = mt_channel_expect(channel, MT_FRAME_ARRAY, (uint8_t *)bytes + at,
					MT_MIN(size - at, MT_FRAME_BYTES_MAX), err);
	return ret;
}

uint64_t mt_time_running(uint64_t *now_ns)
{
	const uint64_t before_ns = *now_ns;

	*now_ns = mt_clock_ns(CLOCK_MONOTONIC);
	return MT_MIN(*now_ns - before_ns, STEP_NS_MAX);
}

int mt_channel_check_silence(struct mt_channel *channel, uint64_t silent_ns, struct mt_error *err)
{
	if (silent_ns < (uint64_t)channel->timeout_ns || channel->in_process)
		return 0;
	channel->broken = true;
	return mt_fail(err, ETIMEDOUT, "the peer %s has been silent for %s (--timeout)",
		       channel->name, mt_show_ns((double)channel->timeout_ns).text);
}

void mt_channel_finish(struct mt_channel *channel)
{
	if (channel->broken)
		return;
	shutdown(channel->fd, SHUT_WR);
	channel->linger_until_ns = mt_clock_ns(CLOCK_MONOTONIC) + FAREWELL_NS;
	channel->broken = true;
}

void mt_channel_abort(struct mt_channel *channel, const struct mt_error *why)
{
	struct mt_error ignored;

	if (channel->broken)
		return;
	channel->timeout_ns = FAREWELL_NS;
	channel->stop = NULL;
	channel->while_waiting = NULL;
	mt_channel_send(channel, MT_FRAME_ABORT, why->text, strlen(why->text), &ignored);
	mt_channel_finish(channel);
}

void mt_channel_close(struct mt_channel *channel, const struct mt_error *why)
{
	if (channel->fd < 0)
		return;
	if (why)
		mt_channel_abort(channel, why);
	/* Closing with data unread resets the connection, and the peer might never see the reason.
	 */
	while (mt_clock_ns(CLOCK_MONOTONIC) < channel->linger_until_ns &&
	       !transfer(channel, POLLIN, channel->body, sizeof(channel->body), 0,
			 channel->linger_until_ns))
		continue;
	close(channel->fd);
	channel->fd = -1;
}

void mt_channel_free(struct mt_channel *channel, const struct mt_error *why)
{
	if (channel)
		mt_channel_close(channel, why);
	free(channel);
}
