#include "replay/peer/roster.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "base/arch.h"
#include "base/map.h"
#include "base/units.h"

/* A rank introduces itself at once, and the others wait meanwhile. */
#define INTRODUCTION_NS (2 * MT_NS_PER_S)
#define MISSING_SHOWN 8

/* Containers on one machine have host names of their own, but the same cores. */
static uint64_t identify_machine(void)
{
	char text[256] = "";
	const int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);

	if (fd < 0 || read(fd, text, sizeof(text) - 1) <= 0)
		gethostname(text, sizeof(text) - 1);
	if (fd >= 0)
		close(fd);
	return mt_hash(text, strlen(text), 0) | 1;
}

struct mt_introduction mt_introduce(uint32_t host, uint32_t hosts, int32_t rank)
{
	struct mt_introduction introduction = {
		.host = host, .hosts = hosts, .rank = rank, .machine = identify_machine()
	};

	if (sched_getaffinity(0, sizeof(introduction.cores), &introduction.cores))
		memset(&introduction.cores, 0xff, sizeof(introduction.cores));
	return introduction;
}

int mt_join_roster(struct mt_channel *channel, const struct mt_address *address,
		   const struct mt_rendezvous *rendezvous,
		   const struct mt_introduction *introduction, struct mt_error *err)
{
	const int64_t timeout_ns = channel->timeout_ns;
	int ret = mt_connect(address, rendezvous->patience_ns, channel, err);

	if (ret == -ECONNREFUSED)
		return mt_fail(
			err, -ret,
			"%s; rank 0 did not listen there within %s (--rendezvous, --timeout)",
			err->text, mt_show_ns((double)rendezvous->patience_ns).text);
	channel->timeout_ns = MT_MAX(timeout_ns, rendezvous->patience_ns);
	if (!ret)
		ret = mt_protocol_greet(channel, rendezvous->token, err);
	if (!ret)
		ret = mt_channel_send(channel, MT_FRAME_RANK, introduction, sizeof(*introduction),
				      err);
	if (!ret)
		ret = mt_channel_expect(channel, MT_FRAME_ACCEPT, NULL, 0, err);
	channel->timeout_ns = timeout_ns;
	return ret;
}

static void adopt(struct mt_roster *roster, struct mt_channel *channel)
{
	channel->timeout_ns = roster->timeout_ns;
	channel->stop = roster->stop;
	channel->while_waiting = mt_roster_keep_alive;
	channel->arg = roster;
}

void mt_roster_add(struct mt_roster *roster, uint32_t host, struct mt_channel *channel)
{
	adopt(roster, channel);
	roster->members[host].channel = channel;
}

bool mt_roster_keep_alive(void *arg, const struct mt_channel *busy)
{
	const uint64_t now_ns = mt_clock_ns(CLOCK_MONOTONIC);
	struct mt_roster *roster = arg;
	struct mt_error ignored;

	if (now_ns - roster->heartbeat_ns < MT_HEARTBEAT_NS)
		return !roster->gone;
	roster->heartbeat_ns = now_ns;
	for (uint32_t i = 0; i < roster->count && !roster->gone; i++) {
		struct mt_channel *channel = roster->members[i].channel;
		struct pollfd state = { .events = POLLOUT | POLLRDHUP };

		if (!channel || channel == busy)
			continue;
		state.fd = channel->fd;
		if (poll(&state, 1, 0) > 0 &&
		    (state.revents != POLLOUT ||
		     mt_channel_send(channel, MT_FRAME_WAIT, NULL, 0, &ignored)))
			roster->gone = channel;
	}
	return !roster->gone;
}

int mt_roster_explain(struct mt_roster *roster, int ret, struct mt_error *err)
{
	if (!ret || !roster->gone)
		return ret;
	roster->gone->while_waiting = NULL;
	do
		ret = mt_channel_receive(roster->gone, err);
	while (!ret);
	return ret;
}

static int check_introduction(const struct mt_roster *roster, const struct mt_channel *channel,
			      const struct mt_introduction *introduction, struct mt_error *err)
{
	if (introduction->hosts != roster->count || introduction->host >= roster->count)
		return mt_fail(
			err, EINVAL, "%s was refused: it is rank %u of %u, and this job has %u",
			channel->name, introduction->host, introduction->hosts, roster->count);
	if (roster->members[introduction->host].channel)
		return mt_fail(err, EINVAL, "%s was refused: rank %d has come already",
			       channel->name, introduction->rank);
	return 0;
}

static int admit(struct mt_roster *roster, const struct mt_rendezvous *rendezvous,
		 struct mt_error *err)
{
	struct mt_channel *channel = mt_channel_new(0, NULL);
	struct mt_introduction introduction;
	size_t length;
	int ret;

	if (!channel)
		return mt_fail_memory(err);
	adopt(roster, channel);
	channel->timeout_ns = MT_MIN(roster->timeout_ns, INTRODUCTION_NS);
	ret = mt_accept(&rendezvous->listener, channel, err);
	if (!ret)
		ret = mt_protocol_admit(channel, rendezvous->token, err);
	if (!ret)
		ret = mt_channel_expect(channel, MT_FRAME_RANK, &introduction, sizeof(introduction),
					err);
	if (!ret)
		ret = check_introduction(roster, channel, &introduction, err);
	if (!ret)
		ret = mt_channel_send(channel, MT_FRAME_ACCEPT, NULL, 0, err);
	if (ret) {
		mt_channel_free(channel, err);
		return ret;
	}
	length = strlen(channel->name);
	snprintf(channel->name + length, sizeof(channel->name) - length, " (rank %d)",
		 introduction.rank);
	roster->members[introduction.host].introduction = introduction;
	mt_roster_add(roster, introduction.host, channel);
	return 0;
}

static uint32_t count_missing(const struct mt_roster *roster)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < roster->count; i++)
		count += !roster->members[i].channel;
	return count;
}

static int fail_missing(const struct mt_roster *roster, const struct mt_rendezvous *rendezvous,
			const struct mt_error *refusal, struct mt_error *err)
{
	const uint32_t missing = count_missing(roster);
	uint32_t shown = 0;

	mt_error_set(err, "rank%s", mt_plural(missing));
	for (uint32_t i = 0; i < roster->count && shown < MISSING_SHOWN; i++)
		if (!roster->members[i].channel)
			mt_error_set(err, "%s%s %u", err->text, shown++ ? "," : "", i);
	if (missing > shown)
		mt_error_set(err, "%s and %u more", err->text, missing - shown);
	return mt_fail(err, ETIMEDOUT,
		       "%s did not come to %s within %s (--rendezvous, --timeout)%s%s", err->text,
		       rendezvous->listener.name, mt_show_ns((double)rendezvous->patience_ns).text,
		       refusal->text[0] ? "; " : "", refusal->text);
}

/* A stranger, or a rank of another job, does not end the wait. */
int mt_roster_gather(struct mt_roster *roster, struct mt_rendezvous *rendezvous,
		     struct mt_error *err)
{
	const uint64_t deadline_ns =
		mt_clock_ns(CLOCK_MONOTONIC) + (uint64_t)rendezvous->patience_ns;
	struct mt_error refusal = { 0 };
	int ret = 0;

	while (!ret && count_missing(roster)) {
		const uint64_t now_ns = mt_clock_ns(CLOCK_MONOTONIC);
		const int waited = mt_await_fd(rendezvous->listener.fd, POLLIN,
					       now_ns + MT_HEARTBEAT_NS, roster->stop);

		if (waited == -EINTR || !mt_roster_keep_alive(roster, NULL))
			ret = mt_fail(err, EINTR, "interrupted while waiting for the ranks");
		else if (now_ns > deadline_ns)
			ret = fail_missing(roster, rendezvous, &refusal, err);
		else if (!waited)
			admit(roster, rendezvous, &refusal);
		else if (rendezvous->check)
			ret = rendezvous->check(err);
	}
	mt_listener_close(&rendezvous->listener);
	return ret;
}

bool mt_roster_is_crowded(const struct mt_roster *roster, uint32_t host)
{
	const uint64_t machine = roster->members[host].introduction.machine;
	cpu_set_t cores;
	int ranks = 0;

	CPU_ZERO(&cores);
	for (uint32_t i = 0; machine && i < roster->count; i++) {
		const struct mt_introduction *other = &roster->members[i].introduction;

		if (other->machine == machine) {
			CPU_OR(&cores, &cores, &other->cores);
			ranks++;
		}
	}
	return ranks > CPU_COUNT(&cores);
}

void mt_roster_free(struct mt_roster *roster, const struct mt_error *why)
{
	for (uint32_t i = 0; roster->members && why && i < roster->count; i++)
		if (roster->members[i].channel)
			mt_channel_abort(roster->members[i].channel, why);
	for (uint32_t i = 0; roster->members && i < roster->count; i++)
		mt_channel_free(roster->members[i].channel, why);
	free(roster->members);
	roster->members = NULL;
}
