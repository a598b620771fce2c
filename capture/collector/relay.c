#include "capture/collector/relay.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/arch.h"
#include "capture/abi/sysfs.h"
#include "capture/collector/sentinel.h"

/*
 * A signal is held this long, to see whether its sender goes on to the command: timeout(1) signals
 * us and then our group, and Slurm and systemd signal one process after another.
 */
#define HOLD_NS (100 * MT_NS_PER_MS)
/* It is held longer while its sender, or a sentinel, is waiting for a CPU. */
#define SENDER_HOLD_NS (400 * MT_NS_PER_MS)
#define SENTINEL_HOLD_NS (2 * MT_NS_PER_S)
/* How long before us a sentinel may get the same signal. */
#define REPORT_LIFE_NS MT_NS_PER_S
#define BLOCKED_OUTPUT_NS (5 * MT_NS_PER_S)
#define TICK_MS 5
#define HELD_MAX 256
#define STACK_BYTES (1 << 20)

enum sentinel_place {
	IN_OUR_GROUP,
	IN_OWN_GROUP, /* it gets only what is sent to every process of the job */
	SENTINELS,
};

struct sighting {
	uint64_t at_ns; /* 0 if there is none */
	struct mt_signal_report signal;
	bool is_queued; /* by sigqueue(), with this value */
	union sigval value;
};

struct mt_relay {
	struct mt_relay_options options;
	struct mt_sentinel sentinels[SENTINELS];
	sigset_t caught, old_mask;
	pthread_t thread;
	int signal_fd, news_fd, quit_fd;

	/* The thread's own. */
	struct sighting held[HELD_MAX]; /* oldest first */
	size_t held_count;
	struct sighting reports[SENTINELS][NSIG];
	bool is_asked_to_stop; /* by job control */
	bool command_is_stopped;
	int end_signal; /* the last request to end, or 0 */
	uint64_t writable_ns;

	int wait_status; /* set before command_ended */
	_Atomic bool command_ended, mark, stop, interrupted;
};

static uint64_t now_ns(void)
{
	return mt_clock_ns(CLOCK_MONOTONIC);
}

static void announce(struct mt_relay *relay, _Atomic bool *news)
{
	atomic_store(news, true);
	eventfd_write(relay->news_fd, 1);
}

static bool stops_jobs(int number)
{
	return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

/* Under nohup, SIGHUP does not. */
static bool asks_to_end(int number)
{
	struct sigaction action;

	return (number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT) &&
	       !sigaction(number, NULL, &action) && action.sa_handler != SIG_IGN;
}

/* Lets a signal do to this process what it would have done had we not caught it. */
static void obey(int number)
{
	sigset_t only;

	sigemptyset(&only);
	sigaddset(&only, number);
	raise(number);
	pthread_sigmask(SIG_UNBLOCK, &only, NULL);
}

static void reap(struct mt_relay *relay)
{
	int status;
	pid_t pid;

	while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0) {
		if (pid != relay->options.command || relay->command_ended)
			continue;
		relay->command_is_stopped = WIFSTOPPED(status);
		if (WIFEXITED(status) || WIFSIGNALED(status)) {
			relay->wait_status = status;
			announce(relay, &relay->command_ended);
		}
	}
}

static void pass_on(struct mt_relay *relay, const struct sighting *held)
{
	const int number = held->signal.number;

	if (relay->command_ended) {
		if (asks_to_end(number))
			announce(relay, &relay->stop);
	} else if (held->is_queued) {
		sigqueue(relay->options.command, number, held->value);
	} else {
		kill(relay->options.command, number);
	}
}

/* Drops the held signals of a number from one sender, or with a negative sender from any. */
static void drop_held(struct mt_relay *relay, int number, pid_t sender)
{
	size_t kept = 0;

	for (size_t i = 0; i < relay->held_count; i++) {
		const struct mt_signal_report *signal = &relay->held[i].signal;

		if (signal->number != number || (sender >= 0 && signal->sender != sender))
			relay->held[kept++] = relay->held[i];
	}
	relay->held_count = kept;
}

static void cancel(struct mt_relay *relay, int number)
{
	drop_held(relay, number, -1);
	for (size_t i = 0; i < SENTINELS; i++)
		relay->reports[i][number].at_ns = 0;
}

/* As in the kernel, a stop cancels a SIGCONT that is pending, and the other way round. */
static void follow_job_control(struct mt_relay *relay, int number)
{
	if (stops_jobs(number)) {
		relay->is_asked_to_stop = true;
		cancel(relay, SIGCONT);
	} else if (number == SIGCONT) {
		relay->is_asked_to_stop = false;
		cancel(relay, SIGTSTP);
		cancel(relay, SIGTTIN);
		cancel(relay, SIGTTOU);
	}
}

static void take_signal(struct mt_relay *relay, const struct signalfd_siginfo *info)
{
	const int number = (int)info->ssi_signo;
	const struct sighting sighting = {
		.at_ns = now_ns(),
		.signal = { number, (pid_t)info->ssi_pid },
		.is_queued = info->ssi_code == SI_QUEUE,
		.value.sival_ptr = (void *)(uintptr_t)info->ssi_ptr,
	};

	follow_job_control(relay, number);
	if (asks_to_end(number))
		relay->end_signal = number;
	if (number == SIGINT)
		atomic_store(&relay->interrupted, true);
	if (number == SIGCHLD)
		reap(relay);
	else if (number == SIGUSR1 && relay->options.takes_marks)
		announce(relay, &relay->mark);
	else if (number == SIGXCPU && info->ssi_code == SI_KERNEL)
		return; /* that is about our own CPU time */
	else if (relay->held_count < HELD_MAX)
		relay->held[relay->held_count++] = sighting;
	else
		pass_on(relay, &sighting);
}

static void take_all(struct mt_relay *relay)
{
	struct signalfd_siginfo info;
	struct mt_signal_report report;

	for (size_t i = 0; i < SENTINELS; i++)
		while (mt_sentinel_read(&relay->sentinels[i], &report))
			relay->reports[i][report.number] =
				(struct sighting){ .at_ns = now_ns(), .signal = report };
	while (read(relay->signal_fd, &info, sizeof(info)) == sizeof(info))
		take_signal(relay, &info);
}

static bool is_runnable(pid_t pid)
{
	char text[128];
	const char *name_end = pid && mt_read_small(text, sizeof(text), "/proc/%d/stat", (int)pid) ?
				       strrchr(text, ')') :
				       NULL;

	return name_end && name_end[1] && name_end[2] == 'R';
}

static bool is_due(const struct mt_relay *relay, const struct sighting *held)
{
	const uint64_t age_ns = now_ns() - held->at_ns;

	if (age_ns < HOLD_NS || (age_ns < SENDER_HOLD_NS && is_runnable(held->signal.sender)))
		return false;
	return age_ns >= SENTINEL_HOLD_NS || (!is_runnable(relay->sentinels[IN_OUR_GROUP].pid) &&
					      !is_runnable(relay->sentinels[IN_OWN_GROUP].pid));
}

/* Whether a sentinel got this signal too. A report counts once. */
static bool use_report(struct mt_relay *relay, enum sentinel_place place,
		       const struct sighting *held)
{
	struct sighting *report = &relay->reports[place][held->signal.number];

	if (!report->at_ns || report->at_ns + REPORT_LIFE_NS < held->at_ns ||
	    report->signal.sender != held->signal.sender)
		return false;
	report->at_ns = 0;
	return true;
}

static void decide_oldest(struct mt_relay *relay)
{
	const struct sighting held = relay->held[0];
	const bool to_group = use_report(relay, IN_OUR_GROUP, &held);
	const bool to_all = use_report(relay, IN_OWN_GROUP, &held);

	if (to_group || to_all)
		drop_held(relay, held.signal.number, held.signal.sender);
	else
		memmove(relay->held, relay->held + 1, --relay->held_count * sizeof(held));
	reap(relay);

	const bool has_arrived =
		to_all || (to_group &&
			   (relay->command_ended || getpgid(relay->options.command) == getpgrp()));

	if (!has_arrived || (held.signal.number == SIGCONT && relay->command_is_stopped))
		pass_on(relay, &held);
}

/* A shell waits for us to stop, which we do only if the command does. */
static void stop_with_command(struct mt_relay *relay)
{
	reap(relay);
	if (!relay->command_is_stopped)
		return;
	relay->is_asked_to_stop = false;
	/* SIGTSTP would have to be unblocked, and the next one could then get past us. */
	raise(SIGSTOP);
}

static void watch_output(struct mt_relay *relay)
{
	struct pollfd output = { .fd = relay->options.output_fd, .events = POLLOUT };

	if (!relay->writable_ns || output.fd < 0 || poll(&output, 1, 0))
		relay->writable_ns = now_ns();
	if (now_ns() - relay->writable_ns < BLOCKED_OUTPUT_NS)
		return;
	relay->options.warn("nobody reads the trace, so the rest of it is given up");
	obey(relay->end_signal);
}

/* False once it is told to quit. */
static bool relay_once(struct mt_relay *relay)
{
	const bool is_ending = relay->command_ended && relay->end_signal;
	struct pollfd fds[] = {
		{ .fd = relay->quit_fd, .events = POLLIN },
		{ .fd = relay->signal_fd, .events = POLLIN },
		{ .fd = relay->sentinels[IN_OUR_GROUP].fd, .events = POLLIN },
		{ .fd = relay->sentinels[IN_OWN_GROUP].fd, .events = POLLIN },
	};

	poll(fds, MT_COUNT(fds), relay->held_count || is_ending ? TICK_MS : -1);
	take_all(relay);
	while (relay->held_count && is_due(relay, &relay->held[0])) {
		const uint64_t due_at_ns = relay->held[0].at_ns;

		/* The sentinels are asleep, so all that they got is there to be read. */
		take_all(relay);
		if (relay->held_count && relay->held[0].at_ns == due_at_ns)
			decide_oldest(relay);
	}
	if (relay->is_asked_to_stop && !relay->held_count)
		stop_with_command(relay);
	if (is_ending)
		watch_output(relay);
	return !fds[0].revents;
}

static void *run(void *arg)
{
	/* The command may have ended before SIGCHLD was blocked. */
	reap(arg);
	while (relay_once(arg))
		;
	return NULL;
}

static void relay_free(struct mt_relay *relay)
{
	static const struct timespec at_once;
	const int fds[] = { relay->signal_fd, relay->news_fd, relay->quit_fd };

	for (size_t i = 0; i < SENTINELS; i++)
		mt_sentinel_stop(&relay->sentinels[i]);
	for (size_t i = 0; i < MT_COUNT(fds); i++)
		if (fds[i] >= 0)
			close(fds[i]);
	/* These signals were meant for the command, and must not interrupt our final messages. */
	while (sigtimedwait(&relay->caught, NULL, &at_once) > 0)
		;
	pthread_sigmask(SIG_SETMASK, &relay->old_mask, NULL);
	free(relay);
}

static int start_thread(struct mt_relay *relay)
{
	pthread_attr_t attr;

	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, STACK_BYTES);
	errno = pthread_create(&relay->thread, &attr, run, relay);
	pthread_attr_destroy(&attr);
	return errno;
}

int mt_relay_start(const struct mt_relay_options *options, struct mt_relay **result,
		   struct mt_error *err)
{
	struct mt_relay *relay = calloc(1, sizeof(*relay));

	if (!relay)
		return mt_fail_memory(err);
	relay->options = *options;
	sigfillset(&relay->caught);
	pthread_sigmask(SIG_BLOCK, &relay->caught, &relay->old_mask);
	for (size_t i = 0; i < SENTINELS; i++)
		relay->sentinels[i] =
			mt_sentinel_start(&relay->caught, i == IN_OWN_GROUP, options->argv);
	relay->signal_fd = signalfd(-1, &relay->caught, SFD_CLOEXEC | SFD_NONBLOCK);
	relay->news_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	relay->quit_fd = eventfd(0, EFD_CLOEXEC);
	if (relay->signal_fd < 0 || relay->news_fd < 0 || relay->quit_fd < 0 ||
	    start_thread(relay)) {
		const int ret = mt_fail_errno(err, "cannot watch for signals");

		relay_free(relay);
		return ret;
	}
	*result = relay;
	return 0;
}

struct mt_relay_news mt_relay_wait(struct mt_relay *relay, int64_t timeout_ns)
{
	const struct timespec timeout = { timeout_ns / MT_NS_PER_S, timeout_ns % MT_NS_PER_S };
	struct pollfd news = { .fd = relay->news_fd, .events = POLLIN };
	eventfd_t count;

	if (timeout_ns && ppoll(&news, 1, &timeout, NULL) > 0)
		eventfd_read(relay->news_fd, &count);

	const bool ended = atomic_load(&relay->command_ended);

	return (struct mt_relay_news){
		.command_ended = ended,
		.mark = atomic_exchange(&relay->mark, false),
		.stop = atomic_load(&relay->stop),
		.interrupted = atomic_load(&relay->interrupted),
		.wait_status = ended ? relay->wait_status : 0,
	};
}

bool mt_relay_owns(const struct mt_relay *relay, pid_t pid)
{
	return pid == relay->sentinels[IN_OUR_GROUP].pid ||
	       pid == relay->sentinels[IN_OWN_GROUP].pid;
}

void mt_relay_stop(struct mt_relay *relay)
{
	eventfd_write(relay->quit_fd, 1);
	pthread_join(relay->thread, NULL);
	relay_free(relay);
}
