#include "cli/cli.h"

#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/escape.h"

char **cli_argv;

static volatile sig_atomic_t stop_signal, pipe_is_closed;
static struct {
	void (*call)(void *arg);
	void *arg;
} before_messages;
static char doomed_path[2 * PATH_MAX];

static void say(const char *label, const char *format, va_list args) MT_PRINTF(2, 0);

/* One write a message, so that the ranks of a job do not tear each other's lines. */
static void say(const char *label, const char *format, va_list args)
{
	const int saved_errno = errno;
	struct mt_out out;
	char text[8192];

	if (before_messages.call)
		before_messages.call(before_messages.arg);
	if (pipe_is_closed)
		return;
	vsnprintf(text, sizeof(text), format, args);
	mt_out_init(&out, STDERR_FILENO, "standard error");
	mt_out_printf(&out, "mlx5trace: %s", label);
	mt_out_lines(&out, text);
	mt_out_char(&out, '\n');
	mt_out_drain(&out);
	errno = saved_errno;
}

#define DEFINE_MESSAGE(name, label) \
	void name(const char *format, ...) \
	{ \
		va_list args; \
\
		va_start(args, format); \
		say(label, format, args); \
		va_end(args); \
	}

DEFINE_MESSAGE(cli_note, "")
DEFINE_MESSAGE(cli_warn, "warning: ")
DEFINE_MESSAGE(cli_error, "error: ")

void cli_before_messages(void (*call)(void *arg), void *arg)
{
	before_messages.call = call;
	before_messages.arg = arg;
}

static void note_stop(int number)
{
	stop_signal = number;
}

const volatile sig_atomic_t *cli_catch_stop(void)
{
	const struct sigaction action = { .sa_handler = note_stop, .sa_flags = SA_RESETHAND };
	struct sigaction hangup;

	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	/* Under nohup it stays ignored. */
	if (!sigaction(SIGHUP, NULL, &hangup) && hangup.sa_handler != SIG_IGN)
		sigaction(SIGHUP, &action, NULL);
	return &stop_signal;
}

void cli_end_by_signal(int number)
{
	sigset_t only;

	sigemptyset(&only);
	sigaddset(&only, number);
	signal(number, SIG_DFL);
	sigprocmask(SIG_UNBLOCK, &only, NULL);
	raise(number);
}

static void remove_and_end(int number)
{
	unlink(doomed_path);
	cli_end_by_signal(number);
}

void cli_remove_on_signal(const char *path)
{
	static const int fatal[] = { SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
				     SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU };
	struct sigaction action;

	mt_copy_text(doomed_path, sizeof(doomed_path), path);
	for (size_t i = 0; i < MT_COUNT(fatal); i++)
		if (!sigaction(fatal[i], NULL, &action) && action.sa_handler == SIG_DFL)
			sigaction(fatal[i], &(struct sigaction){ .sa_handler = remove_and_end },
				  NULL);
}

static bool has_no_reader(int fd)
{
	struct pollfd end = { .fd = fd };

	return poll(&end, 1, 0) > 0 && end.revents & (POLLERR | POLLHUP);
}

static void note_closed_pipe(int number)
{
	const int saved_errno = errno;

	(void)number;
	if (has_no_reader(STDOUT_FILENO) || !has_no_reader(STDERR_FILENO))
		pipe_is_closed = true;
	errno = saved_errno;
}

void cli_watch_pipe(void)
{
	sigaction(SIGPIPE, &(struct sigaction){ .sa_handler = note_closed_pipe }, NULL);
}

bool cli_pipe_is_closed(void)
{
	return pipe_is_closed;
}
