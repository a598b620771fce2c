#include "sim/events.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sim/descriptors.h"

/*
 * Arming a CQ writes its doorbell record and a register. Memory shows no repeated write, so the
 * device puts this in the record whenever the CQ is not armed. libmlx5 never reads it back.
 */
#define NOT_ARMED UINT32_MAX

static struct sim_cq *notifying;
static bool backlog; /* an asynchronous event found its channel full */

static void release_channel(struct sim_object *object)
{
	struct sim_channel *channel = (struct sim_channel *)object;

	if (channel->program_fd >= 0)
		sim_descriptor_mark(channel->program_fd, SIM_FD_OTHER);
	if (object->context->async == channel)
		object->context->async = NULL;
	close(channel->read_fd);
	close(channel->write_fd);
}

int sim_channel_open(struct sim_context *context, struct sim_channel **channel)
{
	struct sim_channel *made;
	int ends[2];
	int ret;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return -errno;
	made = sim_object_new(context, SIM_CHANNEL, sizeof(*made));
	if (!made) {
		close(ends[0]);
		close(ends[1]);
		return -ENOMEM;
	}
	made->object.release = release_channel;
	made->read_fd = ends[0];
	made->write_fd = ends[1];
	made->program_fd = fcntl(ends[0], F_DUPFD_CLOEXEC, 0);
	ret = made->program_fd < 0 ? -errno : sim_descriptor_mark(made->program_fd, SIM_FD_CHANNEL);
	if (ret) {
		if (made->program_fd >= 0)
			close(made->program_fd);
		sim_object_free(&made->object);
		return ret;
	}
	*channel = made;
	return 0;
}

struct sim_channel *sim_channel_find(int fd)
{
	struct sim_object *object;

	for (uint32_t handle = 0; (object = sim_object_next(&handle));) {
		struct sim_channel *channel = (struct sim_channel *)object;

		if (object->context && object->kind == SIM_CHANNEL && channel->program_fd == fd)
			return channel;
	}
	return NULL;
}

void sim_channel_abandon(struct sim_channel *channel)
{
	sim_descriptor_mark(channel->program_fd, SIM_FD_OTHER);
	channel->program_fd = -1;
	if (!channel->object.users)
		sim_object_free(&channel->object);
}

void sim_events_direct(struct sim_object *object, int fd)
{
	const struct sim_channel *first = object->context->async;

	if (fd <= 0 || (first && first->program_fd == fd))
		return;
	object->async = sim_channel_find(fd);
	if (object->async)
		sim_object_use(object, &object->async->object);
}

static struct sim_channel *async_channel(const struct sim_object *object)
{
	return object->async ? object->async : object->context->async;
}

static bool post(const struct sim_channel *channel, const void *event, size_t bytes)
{
	/* Unlike send(), a bare system call cannot cancel a thread that holds the device's lock. */
	return syscall(SYS_sendto, channel->write_fd, event, bytes, MSG_DONTWAIT | MSG_NOSIGNAL,
		       NULL, 0) == (long)bytes;
}

/* What a DEVX channel gives: the cookie, then the entry of the firmware's event queue. */
struct devx_event {
	uint64_t cookie;
	uint8_t reserved;
	uint8_t type;
	uint8_t unused[30];
	uint32_t words_be[8];
};

static bool tell(const struct sim_subscription *subscription, struct devx_event *event)
{
	const struct sim_channel *channel = (struct sim_channel *)subscription->object.parents[0];
	const uint64_t one = 1;

	if (channel->program_fd < 0)
		return true;
	if (subscription->eventfd >= 0) {
		syscall(SYS_write, subscription->eventfd, &one, sizeof(one));
		return true;
	}
	event->cookie = subscription->cookie;
	return post(channel, event,
		    channel->omits_data || event->type == SIM_EVENT_COMPLETION ?
			    sizeof(event->cookie) :
			    sizeof(*event));
}

/* Returns false if a channel is full. Trying again then repeats the event on the others. */
static bool tell_subscribers(const struct sim_object *object, uint8_t type)
{
	struct devx_event event = { .type = type };
	bool told = true;

	event.words_be[type == SIM_EVENT_CQ_ERROR ? 0 : 6] = htobe32(sim_number(object));
	for (const struct sim_subscription *each = object->subscriptions; each; each = each->next) {
		if (each->types >> type & 1)
			told &= tell(each, &event);
	}
	return told;
}

static _Atomic uint32_t *arm_record(const struct sim_cq *cq)
{
	return (_Atomic uint32_t *)cq->shared->doorbell + 1;
}

void sim_events_watch(struct sim_cq *cq)
{
	cq->shared->has_channel = true;
	atomic_store(arm_record(cq), NOT_ARMED);
	cq->next_notifying = notifying;
	notifying = cq;
}

void sim_events_unwatch(struct sim_cq *cq)
{
	struct sim_cq **link = &notifying;

	while (*link && *link != cq)
		link = &(*link)->next_notifying;
	if (*link)
		*link = cq->next_notifying;
}

void sim_events_forget(void)
{
	notifying = NULL;
}

/* Whether the CQ has got beyond an index, of which only the low bits are known. */
static bool is_beyond(const struct sim_cq *cq, uint32_t newest, uint32_t index)
{
	uint32_t ahead = (newest - index) & SIM_CQE_INDEX_MASK;

	return ahead && ahead <= cq->shared->size;
}

/* A CQE is cause for an event if it was unpolled when the CQ was armed, and has not had one. */
static bool notify(struct sim_cq *cq)
{
	struct ib_uverbs_comp_event_desc event = { .cq_handle = cq->object.user_handle };
	uint32_t record = atomic_load(arm_record(cq));
	uint32_t request = be32toh(record);
	bool solicited_only = request & MLX5_CQ_DB_REQ_NOT_SOL;
	uint32_t newest;
	uint32_t known;

	if (record == NOT_ARMED)
		return false;
	newest = solicited_only ? cq->shared->solicited : cq->shared->produced;
	known = is_beyond(cq, cq->notified, request) ? cq->notified : request;
	if (!is_beyond(cq, newest, known) ||
	    !atomic_compare_exchange_strong(arm_record(cq), &record, NOT_ARMED))
		return false;
	if (cq->channel ? !post(cq->channel, &event, sizeof(event)) :
			  !tell_subscribers(&cq->object, SIM_EVENT_COMPLETION)) {
		uint32_t unarmed = NOT_ARMED;

		atomic_compare_exchange_strong(arm_record(cq), &unarmed, record);
		return false;
	}
	/* A NIC would have sent the event with the first CQE, however many we find. */
	cq->notified = solicited_only ? newest : known + 1;
	cq->completion_events++;
	return true;
}

bool sim_events_notify(void)
{
	bool sent = false;

	for (struct sim_cq *cq = notifying; cq; cq = cq->next_notifying)
		sent |= notify(cq);
	return sent;
}

static bool post_async(struct sim_object *object, unsigned int type)
{
	static const uint8_t firmware_types[32] = {
		[IBV_EVENT_CQ_ERR] = SIM_EVENT_CQ_ERROR,
		[IBV_EVENT_QP_FATAL] = SIM_EVENT_QP_FATAL,
		[IBV_EVENT_QP_REQ_ERR] = SIM_EVENT_INVALID_REQUEST,
		[IBV_EVENT_QP_ACCESS_ERR] = SIM_EVENT_ACCESS_ERROR,
		[IBV_EVENT_QP_LAST_WQE_REACHED] = SIM_EVENT_LAST_WQE,
		[IBV_EVENT_SRQ_LIMIT_REACHED] = SIM_EVENT_SRQ_LIMIT,
	};
	struct ib_uverbs_async_event_desc event = { .element = object->user_handle,
						    .event_type = type };

	if (object->devx)
		return tell_subscribers(object, firmware_types[type]);
	if (!post(async_channel(object), &event, sizeof(event)))
		return false;
	object->async_events++;
	return true;
}

static bool deliver(struct sim_object *object)
{
	bool sent = false;
	uint32_t pending;

	while ((object->devx || async_channel(object)) &&
	       (pending = atomic_load(&object->entry->events))) {
		unsigned int type = (unsigned int)__builtin_ctz(pending);

		if (!post_async(object, type)) {
			backlog = true;
			break;
		}
		atomic_fetch_and(&object->entry->events, ~(1U << type));
		sent = true;
	}
	return sent;
}

bool sim_events_deliver_async(void)
{
	struct sim_object *object;
	bool sent = false;

	if (!atomic_exchange(&sim_self->raised, false) && !backlog)
		return false;
	backlog = false;
	for (uint32_t handle = 0; (object = sim_object_next(&handle));) {
		if (object->entry)
			sent |= deliver(object);
	}
	return sent;
}

/* Both kinds of event start with the object's handle. The others go round to the back, in order. */
static uint32_t withdraw(const struct sim_channel *channel, uint64_t user_handle)
{
	struct ib_uverbs_async_event_desc event;
	uint32_t withdrawn = 0;
	int waiting_bytes = 0;

	ioctl(channel->read_fd, FIONREAD, &waiting_bytes);
	while (waiting_bytes > 0) {
		ssize_t bytes = recv(channel->read_fd, &event, sizeof(event), MSG_DONTWAIT);

		if (bytes <= 0)
			break;
		waiting_bytes -= (int)bytes;
		if (event.element == user_handle)
			withdrawn++;
		else
			post(channel, &event, (size_t)bytes);
	}
	return withdrawn;
}

void sim_events_withdraw(struct sim_object *object)
{
	struct sim_cq *cq = (struct sim_cq *)object;

	if (object->async_events && async_channel(object))
		object->async_events -= withdraw(async_channel(object), object->user_handle);
	if (object->kind == SIM_CQ && cq->channel && cq->completion_events)
		cq->completion_events -= withdraw(cq->channel, object->user_handle);
}
