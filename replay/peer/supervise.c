#include "replay/peer/supervise.h"

#include <poll.h>

#include "base/arch.h"
#include "base/units.h"

/* After one host's failure, the others get this long to send what they have. */
#define LAST_WORDS_NS (2 * MT_NS_PER_S)

struct host {
	uint64_t phase, requests;
	uint64_t silent_ns;
	bool busy, done;
};

struct supervisor {
	struct mt_roster *roster;
	struct mt_credits *credits;
	struct mt_grade *grade;
	struct host *hosts;
	struct pollfd *fds;
	uint32_t done_count;
	bool interrupted; /* a host that was done already */
	uint64_t now_ns, told_ns, stopping_ns, idle_ns;
	struct mt_status heard, whole;
};

static int hear(struct supervisor *supervisor, uint32_t index, struct mt_error *err)
{
	struct mt_channel *channel = supervisor->roster->members[index].channel;
	struct host *host = &supervisor->hosts[index];
	struct mt_status *status = &supervisor->heard;
	struct mt_grade grade = { 0 };
	int ret = mt_protocol_receive_news(channel, mt_credits_rq_count(supervisor->credits, index),
					   status, &grade, err);

	host->silent_ns = 0;
	if (ret == MT_NEWS_STATUS) {
		host->phase = status->phase;
		host->requests = status->requests;
		host->busy = status->busy;
		mt_credits_hear(supervisor->credits, index, status);
		supervisor->interrupted |= status->stop;
	} else if (ret == MT_NEWS_DONE && !host->done) {
		host->done = true;
		supervisor->done_count++;
		ret = mt_grade_merge(supervisor->grade, &grade, err);
	} else if (ret >= 0) {
		ret = mt_channel_nonsense(channel, "a message came out of turn", err);
	}
	mt_grade_free(&grade);
	return MT_MIN(ret, 0);
}

static int hear_all(struct supervisor *supervisor, struct mt_error *err)
{
	const struct mt_roster *roster = supervisor->roster;
	uint64_t step_ns;
	int ret = 0;

	poll(supervisor->fds, roster->count, MT_HEARTBEAT_NS / MT_NS_PER_MS);
	step_ns = mt_time_running(&supervisor->now_ns);
	supervisor->idle_ns += step_ns;
	supervisor->stopping_ns += supervisor->whole.stop ? step_ns : 0;
	for (uint32_t i = 0; i < roster->count && !ret; i++) {
		supervisor->hosts[i].silent_ns += step_ns;
		if (supervisor->fds[i].revents)
			ret = hear(supervisor, i, err);
		else
			ret = mt_channel_check_silence(roster->members[i].channel,
						       supervisor->hosts[i].silent_ns, err);
	}
	return ret;
}

/* Returns whether the hosts should hear of it at once. */
static bool sum_up(struct supervisor *supervisor)
{
	struct mt_status *whole = &supervisor->whole;
	const uint64_t phase = whole->phase;
	const uint32_t stop = whole->stop;

	whole->phase = UINT64_MAX;
	whole->requests = whole->busy = 0;
	for (uint32_t i = 0; i < supervisor->roster->count; i++) {
		const struct host *host = &supervisor->hosts[i];

		whole->phase = MT_MIN(whole->phase, host->phase);
		whole->requests += host->requests;
		whole->busy |= host->busy && !host->done;
	}
	if (whole->busy)
		supervisor->idle_ns = 0;
	if (supervisor->done_count < supervisor->roster->count &&
	    (supervisor->interrupted || (supervisor->roster->stop && *supervisor->roster->stop)))
		mt_grade_end(supervisor->grade, MT_INTERRUPTED,
			     &(struct mt_error){ .text = "interrupted" });
	whole->stop = supervisor->grade->finish != MT_FINISHED;
	return whole->phase != phase || whole->stop != stop;
}

static int tell_all(struct supervisor *supervisor, struct mt_error *err)
{
	const bool due =
		sum_up(supervisor) || supervisor->now_ns - supervisor->told_ns >= MT_HEARTBEAT_NS;
	int ret = 0;

	if (due)
		supervisor->told_ns = supervisor->now_ns;
	for (uint32_t i = 0; i < supervisor->roster->count && !ret; i++) {
		mt_credits_tell(supervisor->credits, i, &supervisor->whole);
		if (due || supervisor->whole.credit_count)
			ret = mt_protocol_send_status(supervisor->roster->members[i].channel,
						      &supervisor->whole, err);
	}
	return ret;
}

/* A host that stalls says so itself; this is for one that does not. */
static int check_stall(const struct supervisor *supervisor, struct mt_error *err)
{
	for (uint32_t i = 0;
	     i < supervisor->roster->count &&
	     supervisor->idle_ns > (uint64_t)supervisor->roster->timeout_ns + LAST_WORDS_NS;
	     i++)
		if (!supervisor->hosts[i].done)
			return mt_fail(err, ETIMEDOUT, "the peer %s has stalled (--timeout)",
				       supervisor->roster->members[i].channel->name);
	return 0;
}

static int supervise(struct supervisor *supervisor, const struct mt_coordination *coordination,
		     struct mt_error *err)
{
	const struct mt_roster *roster = supervisor->roster;
	int ret = 0;

	for (uint32_t i = 0; i < roster->count; i++) {
		roster->members[i].channel->stop = NULL; /* a stop still gets the grade so far */
		supervisor->fds[i] =
			(struct pollfd){ .fd = roster->members[i].channel->fd, .events = POLLIN };
		supervisor->hosts[i].busy = true;
	}
	while (!ret && supervisor->done_count < roster->count &&
	       supervisor->stopping_ns < LAST_WORDS_NS) {
		ret = hear_all(supervisor, err);
		if (!ret)
			ret = tell_all(supervisor, err);
		if (!ret)
			ret = check_stall(supervisor, err);
		if (coordination->progress)
			coordination->progress(coordination->arg, supervisor->whole.requests);
	}
	for (uint32_t i = 0; i < roster->count && !ret; i++) {
		roster->members[i].channel->while_waiting = NULL;
		ret = mt_protocol_send_done(roster->members[i].channel, supervisor->grade, err);
		mt_channel_finish(roster->members[i].channel);
	}
	return ret;
}

int mt_supervise(const struct mt_coordination *coordination, struct mt_credits *credits,
		 struct mt_grade *grade, struct mt_error *err)
{
	struct mt_roster *roster = coordination->roster;
	struct supervisor supervisor = {
		.roster = roster,
		.credits = credits,
		.grade = grade,
		.hosts = calloc(roster->count, sizeof(struct host)),
		.fds = calloc(roster->count, sizeof(struct pollfd)),
		.now_ns = mt_clock_ns(CLOCK_MONOTONIC),
	};
	const int ret = supervisor.hosts && supervisor.fds ?
				supervise(&supervisor, coordination, err) :
				mt_fail_memory(err);

	free(supervisor.hosts);
	free(supervisor.fds);
	return ret;
}
