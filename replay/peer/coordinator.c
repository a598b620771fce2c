#include "replay/peer/coordinator.h"

#include "base/map.h"
#include "replay/peer/supervise.h"

/* What a host is allowed on top of the timeout, while it creates QPs and pins memory. */
#define SETUP_NS_PER_QP (10 * MT_NS_PER_MS)
#define SETUP_NS_PER_BYTE 4

struct host {
	struct mt_selection own, peers;
};

struct coordinator {
	const struct mt_coordination *with;
	struct host *hosts;
	struct mt_contacts contacts;
	struct mt_credits credits;
	struct mt_cluster cluster;
};

static struct mt_channel *channel_of(const struct coordinator *coordinator, uint32_t host)
{
	return coordinator->with->roster->members[host].channel;
}

static int send_share(struct coordinator *coordinator, uint32_t index, struct mt_error *err)
{
	const struct mt_coordination *with = coordinator->with;
	struct mt_channel *channel = channel_of(coordinator, index);
	struct host *host = &coordinator->hosts[index];
	struct mt_share share;
	int ret = 0;

	if (!mt_share_make(&share, with->layout, index) ||
	    !mt_select(&host->own, &share.layout, true, &share) ||
	    !mt_select(&host->peers, &share.layout, false, &share) ||
	    !mt_credits_add_host(&coordinator->credits, with->layout, &share))
		ret = mt_fail_memory(err);
	share.layout.params.naps = mt_roster_is_crowded(with->roster, index);
	coordinator->cluster.napping_hosts += share.layout.params.naps;
	if (!ret)
		ret = mt_protocol_send_plan(channel, &share, with->scripts, err);
	channel->timeout_ns += (int64_t)(host->own.ends.count * SETUP_NS_PER_QP +
					 mt_layout_buffer_bytes(&share.layout) * SETUP_NS_PER_BYTE);
	mt_share_free(&share);
	return ret;
}

static int receive_contacts(struct coordinator *coordinator, uint32_t host, struct mt_error *err)
{
	return mt_protocol_receive_contacts(channel_of(coordinator, host),
					    coordinator->with->layout, &coordinator->contacts,
					    &coordinator->hosts[host].own, err);
}

static int send_contacts(struct coordinator *coordinator, uint32_t host, struct mt_error *err)
{
	return mt_protocol_send_contacts(channel_of(coordinator, host), coordinator->with->layout,
					 &coordinator->contacts, &coordinator->hosts[host].peers,
					 err);
}

static int await_ready(struct coordinator *coordinator, uint32_t host, struct mt_error *err)
{
	return mt_channel_expect(channel_of(coordinator, host), MT_FRAME_READY, NULL, 0, err);
}

static int start(struct coordinator *coordinator, uint32_t host, struct mt_error *err)
{
	channel_of(coordinator, host)->timeout_ns = coordinator->with->roster->timeout_ns;
	return mt_channel_send(channel_of(coordinator, host), MT_FRAME_READY, NULL, 0, err);
}

static int for_each_host(struct coordinator *coordinator,
			 int (*visit)(struct coordinator *, uint32_t, struct mt_error *),
			 struct mt_error *err)
{
	struct mt_roster *roster = coordinator->with->roster;
	int ret = 0;

	for (uint32_t host = 0; host < roster->count && !ret; host++)
		ret = mt_roster_keep_alive(roster, NULL) ? visit(coordinator, host, err) : -EINTR;
	return ret;
}

/* Adds 1 to a count that the map holds, and gives the sum; or 0 when out of memory. */
static uint32_t count_up(struct mt_map *counts, uint64_t a, uint64_t b)
{
	const uintptr_t count = (uintptr_t)mt_map_get(counts, a, b) + 1;

	return mt_map_put(counts, a, b, (void *)count) ? (uint32_t)count : 0;
}

static void describe_cluster(struct coordinator *coordinator)
{
	const struct mt_coordination *with = coordinator->with;
	struct mt_cluster *cluster = &coordinator->cluster;
	struct mt_map counts = { 0 };

	cluster->hosts = with->roster->count;
	for (uint32_t host = 0; host < cluster->hosts; host++)
		cluster->machines +=
			count_up(&counts, with->roster->members[host].introduction.machine, 0) == 1;
	for (uint32_t side = 0; side < with->layout->sides.count; side++) {
		const struct mt_port_address *port = &coordinator->contacts.sides[side].port;
		const uint32_t sharing =
			count_up(&counts, mt_hash(port->gid, sizeof(port->gid), port->lid), 1);

		cluster->ports += sharing == 1;
		cluster->hosts_on_a_port = MT_MAX(cluster->hosts_on_a_port, sharing);
	}
	mt_map_free(&counts, NULL);
	if (with->placed)
		with->placed(with->arg, cluster);
}

static int set_up(struct coordinator *coordinator, struct mt_error *err)
{
	int ret = mt_contacts_init(&coordinator->contacts, coordinator->with->layout, err);

	if (!ret)
		ret = for_each_host(coordinator, send_share, err);
	if (!ret)
		ret = for_each_host(coordinator, receive_contacts, err);
	if (ret)
		return ret;
	describe_cluster(coordinator);
	ret = for_each_host(coordinator, send_contacts, err);
	if (!ret)
		ret = for_each_host(coordinator, await_ready, err);
	return ret ? ret : for_each_host(coordinator, start, err);
}

int mt_coordinate(const struct mt_coordination *coordination, struct mt_grade *grade,
		  struct mt_error *err)
{
	struct mt_roster *roster = coordination->roster;
	struct coordinator coordinator = { .with = coordination,
					   .hosts = calloc(roster->count, sizeof(struct host)) };
	int ret;

	if (!coordinator.hosts)
		return mt_fail_memory(err);
	ret = set_up(&coordinator, err);
	if (!ret)
		ret = mt_supervise(coordination, &coordinator.credits, grade, err);
	for (uint32_t host = 0; host < roster->count; host++) {
		mt_selection_free(&coordinator.hosts[host].own);
		mt_selection_free(&coordinator.hosts[host].peers);
	}
	free(coordinator.hosts);
	mt_contacts_free(&coordinator.contacts);
	mt_credits_free(&coordinator.credits);
	return ret;
}
