#include "capture/collector/sentinel.h"

#include <dirent.h>
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define NAME "signal-sentinel"

/* The part of our own command line that comes before the recorded command's, or 0 bytes. */
static size_t own_argument_bytes(char *const *command)
{
	const char *const start = program_invocation_name;
	const char *at = start;

	if ((uintptr_t)command[0] < (uintptr_t)start)
		return 0;
	while ((uintptr_t)at < (uintptr_t)command[0])
		at += strlen(at) + 1;
	return at == command[0] ? (size_t)(at - start) : 0;
}

/*
 * 'pkill mlx5trace' must miss it, as it misses the command, and 'pkill -f train.py' must hit it.
 * A command that is this program run again has our name, which the sentinel then keeps.
 */
static void take_name(char *const *command)
{
	const size_t bytes = own_argument_bytes(command);

	if (!bytes)
		return;
	memset(program_invocation_name, ' ', bytes - 1);
	memcpy(program_invocation_name, NAME, bytes > sizeof(NAME) ? sizeof(NAME) - 1 : 0);
	prctl(PR_SET_NAME, NAME);
	/* This hides /proc/PID/exe from pidof and killall. */
	prctl(PR_SET_DUMPABLE, 0);
}

static void close_all_but_input(void)
{
	DIR *fds = opendir("/proc/self/fd");
	const struct dirent *entry;

	while (fds && (entry = readdir(fds))) {
		const int fd = (int)strtol(entry->d_name, NULL, 10);

		if (fd != STDIN_FILENO && fd != dirfd(fds))
			close(fd);
	}
	if (fds)
		closedir(fds);
}

static _Noreturn void report_signals(const sigset_t *signals, int fd, pid_t recorder)
{
	siginfo_t info;

	/* It must not keep the output, its lock, or the pipes of a launcher open. */
	dup2(fd, STDIN_FILENO);
	close_all_but_input();
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	while (getppid() == recorder) {
		if (sigwaitinfo(signals, &info) < 0)
			continue;

		const struct mt_signal_report report = { info.si_signo, info.si_pid };

		send(STDIN_FILENO, &report, sizeof(report), MSG_NOSIGNAL);
	}
	_exit(0);
}

struct mt_sentinel mt_sentinel_start(const sigset_t *signals, bool in_own_group,
				     char *const *command)
{
	const struct mt_sentinel none = { .fd = -1 };
	const pid_t recorder = getpid();
	int ends[2];
	char ready;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return none;

	const pid_t pid = fork();

	if (!pid) {
		take_name(command);
		if (in_own_group)
			setpgid(0, 0);
		send(ends[1], "", 1, MSG_NOSIGNAL);
		report_signals(signals, ends[1], recorder);
	}
	close(ends[1]);
	if (recv(ends[0], &ready, 1, 0) == 1)
		return (struct mt_sentinel){ pid, ends[0] };
	close(ends[0]);
	return none;
}

bool mt_sentinel_read(struct mt_sentinel *sentinel, struct mt_signal_report *report)
{
	const ssize_t size =
		sentinel->fd < 0 ? -1 : recv(sentinel->fd, report, sizeof(*report), MSG_DONTWAIT);

	if (!size) {
		close(sentinel->fd);
		sentinel->fd = -1;
	}
	return size == sizeof(*report) && report->number > 0 && report->number < NSIG;
}

void mt_sentinel_stop(struct mt_sentinel *sentinel)
{
	/* If it was killed and reaped earlier, its pid may be another's by now. */
	if (sentinel->pid && !waitpid(sentinel->pid, NULL, WNOHANG)) {
		kill(sentinel->pid, SIGKILL);
		waitpid(sentinel->pid, NULL, 0);
	}
	if (sentinel->fd >= 0)
		close(sentinel->fd);
	*sentinel = (struct mt_sentinel){ .fd = -1 };
}
