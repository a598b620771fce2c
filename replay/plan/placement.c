#include "replay/plan/placement.h"

enum key_kind {
	KEY_PROCESS,
	KEY_LISTED,
	KEY_ABSENT_PEER,
	KEY_SIDE,
	KEY_PORT,
	KEY_RANK_ON_PORT,
	KEY_NIC_ON_PORT,
};

struct origins {
	MT_VEC(const struct mt_origin *) list; /* one for each process */
	bool has_absent_peer;
};

static uint64_t key_of(enum key_kind kind, uint32_t index)
{
	return (uint64_t)kind << 32 | index;
}

int mt_share_index(struct mt_map *map, uint64_t a, uint64_t b, uint32_t fresh, uint32_t *index,
		   struct mt_error *err)
{
	const uintptr_t known = (uintptr_t)mt_map_get(map, a, b);

	*index = known ? (uint32_t)(known - 1) : fresh;
	if (!known && !mt_map_put(map, a, b, (void *)((uintptr_t)fresh + 1)))
		return mt_fail_memory(err);
	return 0;
}

static bool list_nic(struct mt_placement *placement, const char *name)
{
	const char **names;
	size_t at = 0;

	if (placement->scan->options->nic_count <= 1)
		return true;
	while (at < placement->nic_names.count &&
	       strverscmp(placement->nic_names.items[at], name) < 0)
		at++;
	if (at < placement->nic_names.count && !strcmp(placement->nic_names.items[at], name))
		return true;
	if (!mt_vec_reserve(&placement->nic_names, placement->nic_names.count + 1))
		return false;
	names = placement->nic_names.items;
	memmove(names + at + 1, names + at, (placement->nic_names.count++ - at) * sizeof(*names));
	names[at] = name;
	return true;
}

static bool list_origin(struct mt_placement *placement, struct origins *origins,
			const struct mt_origin *origin)
{
	const uint64_t process = mt_process_key(origin);

	if (!list_nic(placement, origin->device))
		return false;
	if (mt_map_get(&placement->known, key_of(KEY_LISTED, 0), process))
		return true;
	if (!mt_vec_reserve(&origins->list, origins->list.count + 1))
		return false;
	origins->list.items[origins->list.count++] = origin;
	return mt_map_put(&placement->known, key_of(KEY_LISTED, 0), process, placement);
}

/* A process that only took writes has no work of its own, but its NIC still has. */
static bool list_peer(struct mt_placement *placement, struct origins *origins,
		      const struct mt_connection *connection)
{
	const struct mt_queue *peer = mt_connection_peer(connection, MT_PEER_AMBIGUOUS);

	origins->has_absent_peer |= !peer;
	return !peer || list_origin(placement, origins, peer->origin);
}

static bool list_origins(struct mt_placement *placement, struct origins *origins)
{
	const struct mt_scan *scan = placement->scan;
	bool ok = true;

	for (size_t i = 0; ok && i < scan->usages.count; i++) {
		const struct mt_queue_usage *usage = scan->usages.items[i];

		if (!mt_usage_works(usage))
			continue;
		ok = list_origin(placement, origins, usage->queue->origin);
		if (mt_type_is_connected(usage->type) && !usage->has_initiators)
			ok = ok && list_peer(placement, origins, usage->connection);
		else
			origins->has_absent_peer |= usage->explained < usage->received.count;
	}
	for (size_t i = 0; ok && i < scan->routes.count; i++)
		ok = list_peer(placement, origins, scan->routes.items[i]->connection);
	return ok;
}

/* Those that have no rank come last. */
static int by_rank(const void *a, const void *b)
{
	const struct mt_origin *left = *(const struct mt_origin *const *)a;
	const struct mt_origin *right = *(const struct mt_origin *const *)b;

	if (left->rank != right->rank)
		return (uint32_t)left->rank < (uint32_t)right->rank ? -1 : 1;
	return (left->index > right->index) - (left->index < right->index);
}

static int32_t first_free_rank(const struct mt_plan *plan)
{
	for (int32_t rank = 0;; rank++) {
		size_t host = 0;

		while (host < plan->ranks.count && plan->ranks.items[host] != rank)
			host++;
		if (host == plan->ranks.count)
			return rank;
	}
}

static bool add_host(struct mt_plan *plan, int32_t rank)
{
	const int32_t played = rank < 0 ? first_free_rank(plan) : rank;
	int32_t *item = mt_vec_push(&plan->ranks);

	if (item)
		*item = played;
	return item;
}

/* Under a launcher each rank is played by the process of that rank, if there are enough. */
static int give_hosts(struct mt_placement *placement, const struct origins *origins, bool *used,
		      struct mt_error *err)
{
	const uint32_t given = placement->scan->options->hosts;
	const struct mt_origin *const *list = origins->list.items;
	const bool by_number = (uint32_t)list[origins->list.count - 1]->rank < given;
	struct mt_plan *plan = placement->scan->plan;
	uint32_t distinct = 0, host;
	int ret = 0;

	for (size_t i = 0; i < origins->list.count && !ret; i++) {
		const bool is_new = !i || list[i]->rank < 0 || list[i]->rank != list[i - 1]->rank;

		distinct += is_new;
		host = by_number ? (uint32_t)list[i]->rank :
		       given	 ? (distinct - 1) % given :
				   distinct - 1;
		if (host >= MT_HOSTS_MAX)
			return mt_fail(
				err, E2BIG,
				"the input has more than %u processes; choose some with --rank",
				MT_HOSTS_MAX);
		if (!given && is_new && !add_host(plan, list[i]->rank))
			return mt_fail_memory(err);
		used[host] = true;
		ret = mt_share_index(&placement->known, key_of(KEY_PROCESS, 0),
				     mt_process_key(list[i]), host, &host, err);
	}
	return ret;
}

static int place_ranks(struct mt_placement *placement, const struct origins *origins,
		       struct mt_error *err)
{
	struct mt_plan *plan = placement->scan->plan;
	bool used[MT_HOSTS_MAX] = { false };
	const int ret = give_hosts(placement, origins, used, err);

	if (ret)
		return ret;
	if (!placement->scan->options->hosts && origins->has_absent_peer &&
	    plan->ranks.count < MT_HOSTS_MAX && !add_host(plan, MT_NO_RANK))
		return mt_fail_memory(err);
	if (!mt_vec_reserve(&placement->spare_hosts, plan->ranks.count))
		return mt_fail_memory(err);
	for (uint32_t host = 0; host < plan->ranks.count; host++)
		if (!used[host])
			placement->spare_hosts.items[placement->spare_hosts.count++] = host;
	return 0;
}

int mt_placement_start(struct mt_placement *placement, struct mt_error *err)
{
	const struct mt_plan_options *options = placement->scan->options;
	const uint32_t hosts = options->hosting == MT_PER_RANK	? options->hosts :
			       options->hosting == MT_TWO_HOSTS ? 2 :
								  1;
	struct origins origins = { 0 };
	bool ok = list_origins(placement, &origins);
	int ret = 0;

	for (uint32_t host = 0; ok && host < hosts; host++)
		ok = add_host(placement->scan->plan, (int32_t)host);
	if (ok && options->hosting == MT_PER_RANK && origins.list.count) {
		qsort(origins.list.items, origins.list.count, sizeof(struct mt_origin *), by_rank);
		ret = place_ranks(placement, &origins, err);
	}
	free(origins.list.items);
	return ok ? ret : mt_fail_memory(err);
}

static bool is_per_rank(const struct mt_placement *placement)
{
	return placement->scan->options->hosting == MT_PER_RANK;
}

/* With two places, a process stays where its first end went. */
static int place_of(struct mt_placement *placement, const struct mt_origin *origin, mt_place first,
		    mt_place *place, struct mt_error *err)
{
	const uint64_t process = is_per_rank(placement) ? mt_process_key(origin) : origin->process;

	return mt_share_index(&placement->known, key_of(KEY_PROCESS, 0), process, first, place,
			      err);
}

int mt_place_end(struct mt_placement *placement, const struct mt_queue_usage *usage,
		 mt_place facing, mt_place *place, struct mt_error *err)
{
	const int ret = place_of(placement, usage->queue->origin, !facing, place, err);

	if (facing != MT_NONE && !is_per_rank(placement))
		*place = !facing;
	return ret;
}

int mt_place_stand_in(struct mt_placement *placement, const struct mt_connection *connection,
		      mt_place facing, mt_place *place, struct mt_error *err)
{
	const struct mt_queue *peer = mt_connection_peer(connection, MT_PEER_AMBIGUOUS);
	const struct mt_qp_data *attr = connection ? connection->queue->attr : NULL;
	const uint64_t address =
		attr ? mt_hash(attr->peer_gid, sizeof(attr->peer_gid), attr->peer_lid) : 0;
	uint32_t nth;
	int ret;

	*place = is_per_rank(placement) ? facing : !facing;
	if (!is_per_rank(placement))
		return 0;
	if (peer)
		return place_of(placement, peer->origin, facing, place, err);
	if (!placement->spare_hosts.count) {
		placement->scan->plan->stand_ins_share_a_port = true;
		return 0;
	}
	ret = mt_share_index(&placement->known, key_of(KEY_ABSENT_PEER, 0), address,
			     placement->absent_peers, &nth, err);
	placement->absent_peers += nth == placement->absent_peers;
	*place = placement->spare_hosts.items[nth % placement->spare_hosts.count];
	return ret;
}

/* A device of the same name if one is given; otherwise they go round in the order of their names.
 */
static uint32_t nic_of(const struct mt_placement *placement, const struct mt_origin *origin)
{
	const struct mt_plan_options *options = placement->scan->options;

	if (options->nic_count <= 1)
		return 0;
	for (uint32_t i = 0; i < options->nic_count; i++)
		if (!strcmp(options->nic_names[i], origin->device))
			return i;
	for (uint32_t i = 0; i < placement->nic_names.count; i++)
		if (!strcmp(placement->nic_names.items[i], origin->device))
			return i % options->nic_count;
	return 0;
}

mt_place mt_place_of_side(const struct mt_plan *plan, uint32_t side)
{
	return plan->layout.sides.items[side].host + plan->layout.sides.items[side].responder;
}

int mt_placement_side(struct mt_placement *placement, mt_place place,
		      const struct mt_origin *origin, uint32_t *side, struct mt_error *err)
{
	struct mt_scan *scan = placement->scan;
	struct mt_layout *layout = &scan->plan->layout;
	const bool looped = scan->options->hosting == MT_LOOPED_BACK;
	const uint32_t nic = nic_of(placement, origin), host = looped ? 0 : place;
	const uint32_t fresh = (uint32_t)layout->sides.count;
	uint32_t *port;
	int ret = mt_share_index(&placement->known, key_of(KEY_SIDE, place), nic, fresh, side, err);

	if (ret || *side != fresh)
		return ret;
	port = mt_vec_push(&scan->port_of_side);
	if (!port || !mt_vec_reserve(&layout->sides, fresh + 1) ||
	    !mt_vec_reserve(&scan->footprints, scan->footprints.count + 1))
		return mt_fail_memory(err);
	layout->sides.items[layout->sides.count++] =
		(struct mt_replay_side){ .host = host, .nic = nic, .responder = looped && place };
	ret = mt_share_index(&placement->known, key_of(KEY_PORT, host), nic,
			     (uint32_t)scan->footprints.count, port, err);
	scan->footprints.count += *port == scan->footprints.count;
	return ret;
}

/* counts has one for each port. */
static int count_on_port(struct mt_placement *placement, uint64_t key, uint64_t what,
			 uint32_t *counts, uint32_t *most, struct mt_error *err)
{
	uint32_t *count = &counts[(uint32_t)key], nth;
	const int ret = mt_share_index(&placement->known, key, what, *count, &nth, err);

	*count += nth == *count;
	*most = MT_MAX(*most, *count);
	return ret;
}

int mt_placement_finish(struct mt_placement *placement, struct mt_error *err)
{
	const struct mt_scan *scan = placement->scan;
	const size_t ports = scan->footprints.count;
	struct mt_plan *plan = scan->plan;
	uint32_t *counts = calloc(2 * ports + 1, sizeof(*counts));
	int ret = counts ? 0 : mt_fail_memory(err);

	for (size_t i = 0; i < plan->layout.ends.count && !ret; i++) {
		const struct mt_origin *origin = plan->sources.items[i].origin;
		const uint32_t port = scan->port_of_side.items[plan->layout.ends.items[i].side];

		if (!origin || origin->method == MT_BY_PCAP)
			continue;
		ret = count_on_port(placement, key_of(KEY_RANK_ON_PORT, port),
				    origin->rank >= 0 ? (uint64_t)origin->rank << 2 :
							mt_process_key(origin) << 2 | 1,
				    counts, &plan->ranks_on_a_port, err);
		if (!ret)
			ret = count_on_port(
				placement, key_of(KEY_NIC_ON_PORT, port),
				mt_hash(origin->host, strlen(origin->host),
					mt_hash(origin->device, strlen(origin->device), 0)),
				counts + ports, &plan->nics_on_a_port, err);
	}
	free(counts);
	return ret;
}

void mt_placement_free(struct mt_placement *placement)
{
	mt_map_free(&placement->known, NULL);
	free(placement->spare_hosts.items);
	free(placement->nic_names.items);
}
