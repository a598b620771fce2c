/*
 * Passes signals on to the command, exactly once, and reaps it. It has a thread of its own, because
 * the collector may be blocked in a write.
 */
#ifndef MT_CAPTURE_COLLECTOR_RELAY_H
#define MT_CAPTURE_COLLECTOR_RELAY_H

#include <sys/types.h>

#include "base/error.h"

struct mt_relay;

struct mt_relay_options {
	pid_t command;
	char *const *argv; /* the command's */
	bool takes_marks; /* SIGUSR1 is for the recorder */
	/* If this stays blocked after a signal has ended the command, the signal ends us too. */
	int output_fd;
	void (*warn)(const char *text);
};

struct mt_relay_news {
	bool command_ended;
	bool mark; /* since the last call */
	bool stop; /* a request to end came when there was no command left to pass it to */
	bool interrupted; /* SIGINT came at some time */
	int wait_status;
};

/* Blocks all the signals that can be caught, until mt_relay_stop(). */
int mt_relay_start(const struct mt_relay_options *options, struct mt_relay **relay,
		   struct mt_error *err);
/* Sleeps until there is news, at most for timeout_ns. */
struct mt_relay_news mt_relay_wait(struct mt_relay *relay, int64_t timeout_ns);
/* Whether a child of this process is one of the relay's sentinels. */
bool mt_relay_owns(const struct mt_relay *relay, pid_t pid);
void mt_relay_stop(struct mt_relay *relay);

#endif
