#include "sim/cm_watch.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "sim/clock.h"

static int epoll_fd = -1;
static int timer_fd = -1;
static uint64_t timer_ns; /* 0 while it is not set */

int sim_cm_watch_open(void)
{
	int ret;

	epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (epoll_fd < 0)
		return -errno;
	timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	ret = timer_fd < 0 ? -errno : sim_cm_watch_socket(timer_fd, SIM_CM_WATCHED_TIME);
	if (ret)
		sim_cm_watch_close();
	return ret ? ret : epoll_fd;
}

void sim_cm_watch_close(void)
{
	if (timer_fd >= 0)
		close(timer_fd);
	if (epoll_fd >= 0)
		close(epoll_fd);
	timer_fd = -1;
	epoll_fd = -1;
	timer_ns = 0;
}

int sim_cm_watch_socket(int socket, uint32_t handle)
{
	struct epoll_event event = { .events = EPOLLIN, .data.u32 = handle };

	return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, socket, &event) ? -errno : 0;
}

void sim_cm_unwatch_socket(int socket)
{
	if (epoll_fd >= 0)
		epoll_ctl(epoll_fd, EPOLL_CTL_DEL, socket, NULL);
}

static void set_timer(uint64_t delay_ns)
{
	struct itimerspec setting = { .it_value = { (time_t)(delay_ns / SIM_NS_PER_S),
						    (long)(delay_ns % SIM_NS_PER_S) } };

	if (timer_fd >= 0)
		timerfd_settime(timer_fd, 0, &setting, NULL);
}

void sim_cm_watch_time(uint64_t when_ns)
{
	uint64_t now_ns = sim_now_ns();

	if (timer_ns && timer_ns <= when_ns)
		return;
	timer_ns = when_ns;
	set_timer(when_ns > now_ns ? when_ns - now_ns : 1);
}

void sim_cm_unwatch_time(void)
{
	timer_ns = 0;
	set_timer(0);
}
