/* While a channel is open, a thread does what a kernel does unasked: it takes in messages. */
#include "sim/cm_file.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "sim/clock.h"
#include "sim/cm_command.h"
#include "sim/cm_protocol.h"
#include "sim/cm_watch.h"
#include "sim/engine.h"
#include "sim/settings.h"
#include "sim/thread.h"

static int watched_fd = -1; /* while the thread runs */

static void expire_due(void)
{
	uint64_t now_ns = sim_now_ns();
	struct sim_cm_id *id;

	sim_cm_unwatch_time();
	for (uint32_t handle = 0; (id = sim_cm_id_next(&handle));) {
		if (id->deadline_ns && id->deadline_ns <= now_ns)
			sim_cm_expire(id);
		else if (id->deadline_ns)
			sim_cm_watch_time(id->deadline_ns);
	}
}

static void *serve(void *unused)
{
	(void)unused;
	sim_cm_lock();
	while (sim_cm_in_use()) {
		struct epoll_event ready;
		struct sim_cm_id *id;
		int fd = watched_fd;
		int count;

		sim_cm_unlock();
		count = epoll_wait(fd, &ready, 1, -1);
		if (count < 0 && errno != EINTR) {
			sim_log("rdma_cm has stopped, since the program closed its descriptor");
			return NULL;
		}
		sim_cm_lock();
		if (count > 0 && ready.data.u32 == SIM_CM_WATCHED_TIME)
			expire_due();
		else if (count > 0 && (id = sim_cm_id_find(ready.data.u32)))
			sim_cm_receive(id);
	}
	sim_cm_watch_close();
	watched_fd = -1;
	sim_cm_unlock();
	return NULL;
}

/* The thread takes none of the program's signals. */
static int start_thread(void)
{
	int fd = sim_cm_watch_open();
	pthread_t thread;
	int ret;

	if (fd < 0)
		return fd;
	ret = sim_thread_start(&thread, serve);
	if (ret) {
		sim_cm_watch_close();
		return ret;
	}
	pthread_detach(thread);
	watched_fd = fd;
	return 0;
}

static void after_fork_in_child(void)
{
	sim_cm_forget();
	watched_fd = -1;
	sim_cm_unlock();
}

static void watch_forks(void)
{
	pthread_atfork(sim_cm_lock, sim_cm_unlock, after_fork_in_child);
}

/* Ports belong to a fabric, and a program may take one before it opens the device. */
static int find_fabric(void)
{
	int ret;

	sim_lock();
	ret = sim_fabric ? 0 : sim_settings_load();
	if (!ret)
		ret = sim_fabric_attach();
	sim_unlock();
	return ret;
}

int sim_cm_file_open(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	int ret = find_fabric();

	if (ret)
		return ret;
	pthread_once(&once, watch_forks);
	sim_cm_lock();
	ret = watched_fd < 0 ? start_thread() : 0;
	if (!ret)
		ret = sim_cm_channel_open();
	sim_cm_unlock();
	return ret;
}

static int run_command(int fd, const void *data, size_t bytes)
{
	struct sim_cm_channel *channel;
	int ret;

	sim_cm_lock();
	channel = sim_cm_channel_find(fd);
	ret = channel ? sim_cm_command(channel, data, bytes) : -EBADF;
	sim_cm_unlock();
	return ret;
}

/* This obeys O_NONBLOCK, SA_RESTART and cancellation as the kernel's wait does. */
static int await_event(int fd)
{
	char byte;
	ssize_t got = recv(fd, &byte, 1, MSG_PEEK);

	if (got > 0)
		return 0;
	return got < 0 && errno != ENOTSOCK ? -errno : -EBADF;
}

static int get_event(int fd, const void *data, size_t bytes)
{
	int ret;

	while ((ret = run_command(fd, data, bytes)) == -EAGAIN && !(ret = await_event(fd)))
		continue;
	/* Closing a channel does not end another thread's wait on it, and rping relies on that. */
	if (ret == -EBADF && pause())
		return -EINTR;
	return ret;
}

ssize_t sim_cm_file_write(int fd, const void *data, size_t bytes)
{
	const struct rdma_ucm_cmd_hdr *header = data;
	bool waits = bytes >= sizeof(*header) && header->cmd == RDMA_USER_CM_CMD_GET_EVENT;
	int ret = waits ? get_event(fd, data, bytes) : run_command(fd, data, bytes);

	return ret ? ret : (ssize_t)bytes;
}

void sim_cm_file_closing(int fd)
{
	struct sim_cm_channel *channel;

	sim_cm_lock();
	channel = sim_cm_channel_find(fd);
	if (channel)
		sim_cm_channel_free(channel);
	if (!sim_cm_in_use())
		sim_cm_watch_time(sim_now_ns()); /* wakes the thread, which then ends */
	sim_cm_unlock();
}
