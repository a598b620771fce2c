#include "cli/cli.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/escape.h"

char **cli_argv;

static volatile sig_atomic_t stop_signal;

static void say(const char *label, const char *format, va_list args) MT_PRINTF(2, 0);

/* One write a message, so that the ranks of a job do not tear each other's lines. */
static void say(const char *label, const char *format, va_list args)
{
	const int saved_errno = errno;
	struct mt_out out;
	char text[8192];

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
