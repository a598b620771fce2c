#include "sim/cm_id.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "sim/cm_watch.h"
#include "sim/descriptors.h"
#include "sim/settings.h"

struct sim_cm_event {
	struct sim_cm_event *next;
	struct sim_cm_id *id;
	struct rdma_ucm_event_resp body;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int cancel_state;
static struct sim_cm_channel *channels;
static struct sim_cm_id **ids;
static uint32_t id_slots;

void sim_cm_lock(void)
{
	int state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	pthread_mutex_lock(&lock);
	cancel_state = state;
}

void sim_cm_unlock(void)
{
	int state = cancel_state;

	pthread_mutex_unlock(&lock);
	pthread_setcancelstate(state, NULL);
}

int sim_cm_channel_open(void)
{
	struct sim_cm_channel *channel;
	int ends[2];
	int ret;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return -errno;
	channel = malloc(sizeof(*channel));
	ret = channel ? sim_descriptor_mark(ends[0], SIM_FD_CM) : -ENOMEM;
	if (ret || !channel) {
		close(ends[0]);
		close(ends[1]);
		free(channel);
		return ret;
	}
	*channel = (struct sim_cm_channel){ .next = channels, .fd = ends[0], .signal_fd = ends[1] };
	channels = channel;
	return channel->fd;
}

struct sim_cm_channel *sim_cm_channel_find(int fd)
{
	struct sim_cm_channel *channel = channels;

	while (channel && channel->fd != fd)
		channel = channel->next;
	return channel;
}

void sim_cm_channel_free(struct sim_cm_channel *channel)
{
	struct sim_cm_channel **link = &channels;
	struct sim_cm_id *id;

	for (uint32_t handle = 0; (id = sim_cm_id_next(&handle));) {
		if (id->channel == channel)
			sim_cm_id_free(id);
	}
	while (*link != channel)
		link = &(*link)->next;
	*link = channel->next;
	sim_descriptor_mark(channel->fd, SIM_FD_OTHER);
	close(channel->signal_fd);
	free(channel);
}

bool sim_cm_in_use(void)
{
	return channels;
}

/* Every event sends a byte, for edge-triggered epoll. A full socket is readable as it is. */
static void append(struct sim_cm_channel *channel, struct sim_cm_event *event)
{
	struct sim_cm_event **link = &channel->events;

	while (*link)
		link = &(*link)->next;
	event->next = NULL;
	*link = event;
	send(channel->signal_fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static struct sim_cm_event *unlink_event(struct sim_cm_channel *channel, struct sim_cm_event **link)
{
	struct sim_cm_event *event = *link;
	char bytes[256];

	*link = event->next;
	while (!channel->events && recv(channel->fd, bytes, sizeof(bytes), MSG_DONTWAIT) > 0)
		continue;
	return event;
}

void sim_cm_event_raise(struct sim_cm_id *id, const struct rdma_ucm_event_resp *event)
{
	bool is_request = event->event == SIM_CM_EVENT_CONNECT_REQUEST;
	uint64_t user_handle = is_request ? id->listener->user_handle : id->user_handle;
	struct sim_cm_event *queued;

	if (!user_handle)
		return;
	queued = malloc(sizeof(*queued));
	if (!queued) {
		sim_log("an rdma_cm event was lost for lack of memory");
		return;
	}
	queued->id = id;
	queued->body = *event;
	queued->body.uid = user_handle;
	queued->body.id = id->handle;
	append(id->channel, queued);
}

void sim_cm_event_raise_plain(struct sim_cm_id *id, enum sim_cm_event_type type, int status)
{
	struct rdma_ucm_event_resp event = { .event = type, .status = (uint32_t)status };

	sim_cm_event_raise(id, &event);
}

bool sim_cm_event_take(struct sim_cm_channel *channel, struct rdma_ucm_event_resp *event)
{
	struct sim_cm_event *queued;
	struct sim_cm_id *id;

	if (!channel->events)
		return false;
	queued = unlink_event(channel, &channel->events);
	id = queued->id;
	/* librdmacm acknowledges a request to its listener. */
	(id->listener ? id->listener : id)->events_reported++;
	id->listener = NULL;
	*event = queued->body;
	free(queued);
	return true;
}

/* With no channel to go to, they are dropped. */
static void move_events(struct sim_cm_id *id, struct sim_cm_channel *to)
{
	for (struct sim_cm_event **link = &id->channel->events; *link;) {
		if ((*link)->id != id)
			link = &(*link)->next;
		else if (to)
			append(to, unlink_event(id->channel, link));
		else
			free(unlink_event(id->channel, link));
	}
}

static bool grow_table(void)
{
	uint32_t slots = id_slots ? 2 * id_slots : 64;
	struct sim_cm_id **grown = reallocarray(ids, slots, sizeof(struct sim_cm_id *));

	if (!grown)
		return false;
	memset(grown + id_slots, 0, (slots - id_slots) * sizeof(struct sim_cm_id *));
	ids = grown;
	id_slots = slots;
	return true;
}

struct sim_cm_id *sim_cm_id_new(struct sim_cm_channel *channel)
{
	uint32_t handle = 0;
	struct sim_cm_id *id;

	while (sim_cm_id_find(handle))
		handle++;
	if (handle == id_slots && !grow_table())
		return NULL;
	id = malloc(sizeof(*id));
	if (!id)
		return NULL;
	*id = (struct sim_cm_id){ .handle = handle,
				  .channel = channel,
				  .socket = -1,
				  .terms.ack_timeout = SIM_CM_PACKET_LIFETIME + 1 };
	ids[handle] = id;
	return id;
}

struct sim_cm_id *sim_cm_id_find(uint32_t handle)
{
	return handle < id_slots ? ids[handle] : NULL;
}

struct sim_cm_id *sim_cm_id_next(uint32_t *handle)
{
	struct sim_cm_id *id = NULL;

	while (!id && *handle < id_slots)
		id = ids[(*handle)++];
	return id;
}

void sim_cm_id_hang_up(struct sim_cm_id *id)
{
	if (id->socket < 0)
		return;
	sim_cm_unwatch_socket(id->socket);
	close(id->socket);
	id->socket = -1;
}

static void free_one(struct sim_cm_id *id)
{
	move_events(id, NULL);
	sim_cm_id_hang_up(id);
	ids[id->handle] = NULL;
	free(id);
}

void sim_cm_id_free(struct sim_cm_id *id)
{
	struct sim_cm_id *other;

	for (uint32_t handle = 0; (other = sim_cm_id_next(&handle));) {
		if (other->listener == id)
			free_one(other);
	}
	free_one(id);
}

void sim_cm_id_migrate(struct sim_cm_id *id, struct sim_cm_channel *channel)
{
	struct sim_cm_id *other;

	if (id->channel == channel)
		return;
	for (uint32_t handle = 0; (other = sim_cm_id_next(&handle));) {
		if (other == id || other->listener == id) {
			move_events(other, channel);
			other->channel = channel;
		}
	}
}

/* The sockets are shared with the parent, so they are closed and neither read nor unwatched. */
void sim_cm_forget(void)
{
	sim_cm_watch_close();
	while (channels) {
		for (struct sim_cm_event *event; (event = channels->events); free(event))
			channels->events = event->next;
		sim_cm_channel_free(channels);
	}
}
