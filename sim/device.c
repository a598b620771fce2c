#include "sim/device.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sim/clock.h"
#include "sim/command.h"
#include "sim/descriptors.h"
#include "sim/engine.h"
#include "sim/events.h"
#include "sim/registers.h"
#include "sim/settings.h"
#include "sim/witness.h"

/* A descriptor that leads to a context. */
struct file {
	struct file *next;
	struct sim_context *context;
	int fd;
};

static struct file *files;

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

static struct file **find_file(int fd)
{
	struct file **link = &files;

	while (*link && (*link)->fd != fd)
		link = &(*link)->next;
	return link;
}

/* The child has no device open, but may open one as a process of its own. */
static void after_fork_in_child(void)
{
	for (struct file *next; files; files = next) {
		next = files->next;
		if (!--files->context->descriptors)
			free(files->context);
		free(files);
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

static int add_file(int fd, struct sim_context *context)
{
	struct file *file = malloc(sizeof(*file));
	int ret = file ? sim_descriptor_mark(fd, SIM_FD_DEVICE) : -ENOMEM;

	if (!ret && !files)
		ret = power_on();
	if (ret) {
		sim_descriptor_mark(fd, SIM_FD_OTHER);
		free(file);
		return ret;
	}
	*file = (struct file){ files, context, fd };
	files = file;
	context->descriptors++;
	return 0;
}

static int add_context(int fd)
{
	struct sim_context *context = calloc(1, sizeof(*context));
	int ret = context ? add_file(fd, context) : -ENOMEM;

	if (ret)
		free(context);
	else
		context->fd = fd;
	return ret;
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

bool sim_device_adopt(int fd)
{
	struct file *original;
	struct stat status;
	int cancel_state;
	off_t position;
	bool adopted;

	if (syscall(SYS_fstat, fd, &status) || !sim_registers_is_file(&status))
		return false;
	position = lseek(fd, 0, SEEK_CUR);
	cancel_state = enter();
	for (original = files; original && original->context->position != position;)
		original = original->next;
	adopted = original && (*find_file(fd) || !add_file(fd, original->context));
	leave(cancel_state);
	return adopted;
}

ssize_t sim_device_write(int fd, const void *data, size_t bytes)
{
	int cancel_state = enter();
	const struct file *file = *find_file(fd);
	int ret = file ? sim_command_write(file->context, data, bytes) : -EBADF;

	leave(cancel_state);
	return ret ? ret : (ssize_t)bytes;
}

int sim_device_ioctl(int fd, unsigned long request, void *argument)
{
	int cancel_state;
	const struct file *file;
	int ret;

	if (request != RDMA_VERBS_IOCTL || sim_settings.write_abi)
		return -ENOTTY;
	cancel_state = enter();
	file = *find_file(fd);
	ret = file ? sim_command_ioctl(file->context, argument) : -EBADF;
	leave(cancel_state);
	return ret;
}

static void close_file(struct file **link)
{
	struct file *file = *link;
	struct sim_context *context = file->context;

	sim_descriptor_mark(file->fd, SIM_FD_OTHER);
	*link = file->next;
	free(file);
	if (--context->descriptors)
		return;
	sim_engine_catch_up();
	/* This can go ahead without the lock: libmlx5 frees no ring when it closes a device. */
	sim_node_hold_own();
	sim_objects_free_all(context);
	free(context);
	if (!files)
		sim_engine_stop();
}

void sim_device_closing(int fd)
{
	int cancel_state = enter();
	struct file **link = find_file(fd);
	struct sim_channel *channel = sim_channel_find(fd);

	if (*link)
		close_file(link);
	else if (channel)
		sim_channel_abandon(channel);
	leave(cancel_state);
}
