#include "sim/device.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "sim/clock.h"
#include "sim/command.h"
#include "sim/descriptors.h"
#include "sim/engine.h"
#include "sim/events.h"
#include "sim/registers.h"
#include "sim/settings.h"
#include "sim/witness.h"

static struct sim_context *contexts;

/* A system call is not abandoned half-way, and nor is a command. */
static int enter(void)
{
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	sim_lock();
	return cancel_state;
}

static void leave(int cancel_state)
{
	sim_unlock();
	pthread_setcancelstate(cancel_state, NULL);
}

static struct sim_context **find_context(int fd)
{
	struct sim_context **link = &contexts;

	while (*link && (*link)->fd != fd)
		link = &(*link)->next;
	return link;
}

/* The child has no device open, but may open one as a process of its own. */
static void after_fork_in_child(void)
{
	for (struct sim_context *next; contexts; contexts = next) {
		next = contexts->next;
		free(contexts);
	}
	sim_engine_forget();
	sim_events_forget();
	sim_objects_forget();
	sim_registers_forget();
	sim_unlock();
}

static void watch_forks(void)
{
	pthread_atfork(sim_lock, sim_unlock, after_fork_in_child);
}

static int power_on(void)
{
	int ret = sim_settings_load();

	if (!ret)
		ret = sim_fabric_attach();
	if (!ret)
		ret = sim_witness_open();
	if (!ret)
		ret = sim_clock_start();
	return ret ? ret : sim_engine_start();
}

static int add_context(int fd)
{
	struct sim_context *context = calloc(1, sizeof(*context));
	int ret = context ? sim_descriptor_mark(fd, SIM_FD_DEVICE) : -ENOMEM;

	if (!ret && !contexts)
		ret = power_on();
	if (ret) {
		sim_descriptor_mark(fd, SIM_FD_OTHER);
		free(context);
		return ret;
	}
	context->fd = fd;
	context->next = contexts;
	contexts = context;
	return 0;
}

int sim_device_open(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	/* Read-only, so that commands fail where they are not ours to answer, as after a fork. */
	int fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
	int cancel_state;
	int ret;

	if (fd < 0)
		return -errno;
	pthread_once(&once, watch_forks);
	cancel_state = enter();
	ret = add_context(fd);
	leave(cancel_state);
	if (ret)
		close(fd);
	return ret ? ret : fd;
}

ssize_t sim_device_write(int fd, const void *data, size_t bytes)
{
	int cancel_state = enter();
	struct sim_context *context = *find_context(fd);
	int ret = context ? sim_command_write(context, data, bytes) : -EBADF;

	leave(cancel_state);
	return ret ? ret : (ssize_t)bytes;
}

int sim_device_ioctl(int fd, unsigned long request, void *argument)
{
	int cancel_state;
	struct sim_context *context;
	int ret;

	if (request != RDMA_VERBS_IOCTL || sim_settings.write_abi)
		return -ENOTTY;
	cancel_state = enter();
	context = *find_context(fd);
	ret = context ? sim_command_ioctl(context, argument) : -EBADF;
	leave(cancel_state);
	return ret;
}

static void close_context(struct sim_context **link)
{
	struct sim_context *context = *link;

	sim_engine_catch_up();
	/* This can go ahead without the lock: libmlx5 frees no ring when it closes a device. */
	sim_node_hold_own();
	sim_objects_free_all(context);
	sim_descriptor_mark(context->fd, SIM_FD_OTHER);
	*link = context->next;
	free(context);
	if (!contexts)
		sim_engine_stop();
}

void sim_device_closing(int fd)
{
	int cancel_state = enter();
	struct sim_context **link = find_context(fd);
	struct sim_channel *channel = sim_channel_find(fd);

	if (*link)
		close_context(link);
	else if (channel)
		sim_channel_abandon(channel);
	leave(cancel_state);
}
