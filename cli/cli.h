/* Messages, exit statuses and signals. */
#ifndef MT_CLI_CLI_H
#define MT_CLI_CLI_H

#include <signal.h>

#include "cli/options.h"

enum cli_status {
	CLI_DONE = 0,
	CLI_FINDING = 1,
	CLI_FAILED = 2,
	CLI_INCONCLUSIVE = 3,
};

/* The process's own argv, untouched. */
extern char **cli_argv;

/* Each prints one message on standard error, with input text made safe, and adds the line end. */
void cli_note(const char *format, ...) MT_PRINTF(1, 2);
void cli_warn(const char *format, ...) MT_PRINTF(1, 2);
void cli_error(const char *format, ...) MT_PRINTF(1, 2);

/* From now on, call runs before each message. NULL ends that. */
void cli_before_messages(void (*call)(void *arg), void *arg);

/* The same, and give CLI_FAILED. */
#define cli_fail(...) (cli_error(__VA_ARGS__), CLI_FAILED)

static inline int cli_report(const struct mt_error *err)
{
	return cli_fail("%s", err->text);
}

/* From now on SIGINT, SIGTERM and SIGHUP set the returned flag to their number. A second kills. */
const volatile sig_atomic_t *cli_catch_stop(void);
/* Removes a file if a signal ends this process. There is one at a time. */
void cli_remove_on_signal(const char *path);
/* Ends this process by a signal's default action, so that its parent sees which. */
void cli_end_by_signal(int number);

/* From now on, all messages are left out once the reader of our output has closed its pipe. */
void cli_watch_pipe(void);
bool cli_pipe_is_closed(void);

#endif
