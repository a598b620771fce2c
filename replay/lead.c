#include "replay/lead.h"

#include <pthread.h>
#include <sys/socket.h>

#include "base/arch.h"
#include "base/pool.h"

/* Two hosts are often started together, so the listener gets this long to come up. */
#define LISTENER_START_NS (3 * MT_NS_PER_S)
#define PLAN_CHECK_NS MT_NS_PER_MS

struct mt_lead {
	const struct mt_replay_config *session;
	struct mt_rendezvous *rendezvous; /* NULL if all hosts are there */
	struct mt_roster roster;
	struct mt_coordination coordination;
	atomic_bool has_plan;
	struct mt_channel *channel; /* host 0's end */
	pthread_t thread;
};

static int open_roster(struct mt_roster *roster, const struct mt_replay_config *session,
		       uint32_t hosts, struct mt_error *err)
{
	*roster = (struct mt_roster){ .members = calloc(hosts, sizeof(*roster->members)),
				      .count = hosts,
				      .timeout_ns = session->timeout_ns };
	return roster->members ? 0 : mt_fail_memory(err);
}

/* Host 0 hears the outcome as the others do, and ends this by closing its channel. */
static void *coordinate(void *arg)
{
	struct mt_lead *lead = arg;
	struct mt_grade grade = { 0 };
	struct mt_error err;
	int ret = lead->rendezvous ? mt_roster_gather(&lead->roster, lead->rendezvous, &err) : 0;

	while (!ret && !lead->has_plan) {
		mt_await_fd(-1, 0, mt_clock_ns(CLOCK_MONOTONIC) + PLAN_CHECK_NS, NULL);
		ret = mt_roster_keep_alive(&lead->roster, NULL) ? 0 : -EINTR;
	}
	if (!ret)
		ret = mt_coordinate(&lead->coordination, &grade, &err);
	ret = mt_roster_explain(&lead->roster, ret, &err);
	mt_roster_free(&lead->roster, ret ? &err : NULL);
	mt_grade_free(&grade);
	return NULL;
}

static int connect_threads(struct mt_lead *lead, struct mt_error *err)
{
	struct mt_channel *far = mt_channel_new(0, NULL);
	int fds[2];

	if (far)
		mt_roster_add(&lead->roster, 0, far);
	lead->channel = mt_channel_new(lead->session->timeout_ns, lead->session->stop);
	if (!far || !lead->channel)
		return mt_fail_memory(err);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds))
		return mt_fail_errno(err, "cannot create a pair of sockets");
	far->fd = fds[0];
	lead->channel->fd = fds[1];
	far->in_process = lead->channel->in_process = true;
	return 0;
}

/* With a rendezvous, the other hosts come there; otherwise listener is the only one. */
static int start(const struct mt_replay_config *session, struct mt_rendezvous *rendezvous,
		 uint32_t hosts, struct mt_channel *listener, struct mt_lead **result,
		 struct mt_error *err)
{
	struct mt_lead *lead = calloc(1, sizeof(*lead));
	int ret = lead ? open_roster(&lead->roster, session, hosts, err) : mt_fail_memory(err);

	if (ret) {
		mt_channel_free(listener, err);
		free(lead);
		return ret;
	}
	lead->session = session;
	lead->rendezvous = rendezvous;
	if (rendezvous)
		lead->roster.members[0].introduction = mt_introduce(0, hosts, 0);
	else
		mt_roster_add(&lead->roster, 1, listener);
	ret = connect_threads(lead, err);
	if (!ret)
		ret = mt_thread_start(&lead->thread, coordinate, lead, err);
	if (!ret) {
		*result = lead;
		return 0;
	}
	mt_channel_free(lead->channel, NULL);
	mt_roster_free(&lead->roster, err);
	free(lead);
	return ret;
}

int mt_lead_gather(const struct mt_replay_config *session, struct mt_rendezvous *rendezvous,
		   uint32_t hosts, struct mt_lead **lead, struct mt_error *err)
{
	return start(session, rendezvous, hosts, NULL, lead, err);
}

int mt_lead_connect(const struct mt_replay_config *session, const struct mt_address *address,
		    struct mt_lead **lead, struct mt_error *err)
{
	struct mt_channel *channel = mt_channel_new(session->timeout_ns, session->stop);
	int ret;

	if (!channel)
		return mt_fail_memory(err);
	ret = mt_connect(address, MT_MIN(session->timeout_ns, LISTENER_START_NS), channel, err);
	if (ret == -ECONNREFUSED)
		mt_error_set(err, "%s; start 'mlx5trace replay --listen' there first", err->text);
	if (!ret)
		ret = mt_protocol_greet(channel, session->token, err);
	if (!ret)
		return start(session, NULL, 2, channel, lead, err);
	mt_channel_free(channel, err);
	return ret;
}

int mt_lead_play(struct mt_lead *lead, const struct mt_layout *layout, struct mt_scripts *scripts,
		 struct mt_grade *grade, struct mt_error *err)
{
	struct mt_replay_config session = *lead->session;
	struct mt_layout share = { 0 };
	int ret;

	lead->coordination = (struct mt_coordination){ &lead->roster,  layout, scripts,
						       session.placed, NULL,   session.arg };
	lead->has_plan = true;
	session.caps = (struct mt_caps){ .memory_bytes = UINT64_MAX, .disk_bytes = UINT64_MAX };
	ret = mt_session_follow(&session, lead->channel, &share, grade, err);
	pthread_join(lead->thread, NULL);
	mt_layout_free(&share);
	free(lead);
	return ret;
}

void mt_lead_give_up(struct mt_lead *lead, const struct mt_error *why)
{
	mt_channel_free(lead->channel, why);
	pthread_join(lead->thread, NULL);
	free(lead);
}

int mt_lead_others(const struct mt_replay_config *session, struct mt_rendezvous *rendezvous,
		   uint32_t hosts, const struct mt_layout *layout, struct mt_scripts *scripts,
		   struct mt_grade *grade, struct mt_error *err)
{
	struct mt_roster roster;
	const struct mt_coordination coordination = { &roster,		 layout,
						      scripts,		 session->placed,
						      session->progress, session->arg };
	int ret = open_roster(&roster, session, hosts, err);

	roster.stop = session->stop;
	if (!ret)
		ret = mt_roster_gather(&roster, rendezvous, err);
	if (!ret)
		ret = mt_coordinate(&coordination, grade, err);
	ret = mt_roster_explain(&roster, ret, err);
	mt_roster_free(&roster, ret ? err : NULL);
	return ret;
}
