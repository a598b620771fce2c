#include "decode/peer_clock.h"

/* The estimate is the median of this many, since a late poll can spoil one. */
#define SAMPLES 5

enum side {
	SENDER,
	RECEIVER
};

/* What one end has sent, or received. The end that is ahead leaves a message to be matched. */
struct direction {
	uint64_t count;
	uint64_t open_ordinal; /* of that message, from 1 */
	uint64_t open_bytes;
	int64_t open_ns;
	bool broken; /* the two counts may no longer be of the same messages */
};

/* The clock of the host with the higher index, less the other's. */
struct host_pair {
	int64_t samples_ns[SAMPLES];
	int64_t offset_ns;
	uint64_t count;
};

struct origin_state {
	uint32_t host; /* from 1; 0 until the origin has been seen */
	bool lossy;
};

struct peer_clock {
	struct mt_analysis analysis;
	MT_VEC(struct direction) directions; /* by connection, and then side */
	MT_VEC(struct origin_state) origins;
	struct mt_map hosts; /* a name's hash, to the first origin there */
	struct mt_map pairs;
	bool all_lossy;
};

static int start(void *self, struct mt_error *err)
{
	struct peer_clock *clock = self;
	const struct mt_filter *filter = clock->analysis.filter;

	(void)err;
	clock->all_lossy = filter && (filter->by_opcode || filter->errors || filter->has_from);
	return 0;
}

static void release(void *self)
{
	struct peer_clock *clock = self;

	free(clock->directions.items);
	free(clock->origins.items);
	mt_map_free(&clock->hosts, NULL);
	mt_map_free(&clock->pairs, free);
}

static struct origin_state state_of(const struct peer_clock *clock, const struct mt_origin *origin)
{
	return origin->index < clock->origins.capacity ? clock->origins.items[origin->index] :
							 (struct origin_state){ 0 };
}

static bool add_origin(struct peer_clock *clock, const struct mt_origin *origin)
{
	const uint64_t name = mt_hash(origin->host, strlen(origin->host), 0);
	const uint64_t alone = origin->host[0] ? 0 : (uint64_t)origin->process + 1;
	const struct mt_origin *first = mt_map_get(&clock->hosts, name, alone);

	if (!mt_vec_reserve(&clock->origins, (size_t)origin->index + 1))
		return false;
	clock->origins.items[origin->index].host = (first ? first : origin)->index + 1;
	return first || mt_map_put(&clock->hosts, name, alone, (void *)origin);
}

static int on_entry(void *self, const struct mt_entry *entry, struct mt_error *err)
{
	struct peer_clock *clock = self;
	const struct mt_origin *origin = entry->record->origin;
	struct mt_loss_data loss;

	if (mt_unlikely(!state_of(clock, origin).host) && !add_origin(clock, origin))
		return mt_fail_memory(err);
	if (mt_likely(entry->record->kind != MT_LOSS))
		return 0;
	mt_record_get(entry->record, &loss, offsetof(struct mt_loss_data, text));
	/* Nothing follows the end of a file or of a recording, so the counts up to it hold. */
	if (loss.cause == MT_LOSS_FALLBACK || loss.cause == MT_LOSS_CUT ||
	    (loss.cause == MT_LOSS_WINDOW && !origin->device[0]))
		return 0;
	clock->origins.items[origin->index].lossy = true;
	clock->all_lossy |= !origin->device[0];
	return 0;
}

static int64_t median_of(const struct host_pair *pair)
{
	const size_t count = MT_MIN(pair->count, SAMPLES);
	int64_t sorted[SAMPLES] = { 0 };

	for (size_t i = 0; i < count; i++) {
		size_t at = i;

		for (; at && sorted[at - 1] > pair->samples_ns[i]; at--)
			sorted[at] = sorted[at - 1];
		sorted[at] = pair->samples_ns[i];
	}
	return sorted[count / 2];
}

static bool add_sample(struct peer_clock *clock, uint32_t from, uint32_t to, int64_t offset_ns)
{
	struct host_pair *pair = mt_map_get(&clock->pairs, MT_MIN(from, to), MT_MAX(from, to));

	if (!pair) {
		pair = calloc(1, sizeof(*pair));
		if (!pair || !mt_map_put(&clock->pairs, MT_MIN(from, to), MT_MAX(from, to), pair)) {
			free(pair);
			return false;
		}
	}
	pair->samples_ns[pair->count++ % SAMPLES] =
		mt_time_clamp(to > from ? offset_ns : -offset_ns);
	pair->offset_ns = median_of(pair);
	return true;
}

static struct direction *direction_of(const struct peer_clock *clock,
				      const struct mt_connection *connection, enum side side)
{
	const size_t index = (size_t)connection->index * 2 + side;

	return index < clock->directions.capacity ? &clock->directions.items[index] : NULL;
}

bool mt_peer_clock_counts_hold(const struct mt_analysis *analysis,
			       const struct mt_connection *connection)
{
	const struct peer_clock *clock = (const struct peer_clock *)analysis;
	const struct mt_connection *reverse = connection->reverse;

	return mt_recorded_peer(connection) && reverse && reverse->reverse == connection &&
	       !clock->all_lossy && !state_of(clock, connection->queue->origin).lossy &&
	       !state_of(clock, reverse->queue->origin).lossy;
}

/* The other end's half of the same messages, if both halves can be trusted. */
static struct direction *counterpart(const struct peer_clock *clock,
				     const struct mt_connection *connection, enum side side)
{
	struct direction *other;

	if (!mt_peer_clock_counts_hold(&clock->analysis, connection))
		return NULL;
	other = direction_of(clock, connection->reverse, !side);
	return other && !other->broken ? other : NULL;
}

static int on_retired(void *self, const struct mt_request *request, struct mt_error *err)
{
	struct peer_clock *clock = self;
	const struct mt_connection *connection = request->connection;
	const enum side side = request->work.op == MT_OP_RECV ? RECEIVER : SENDER;
	struct direction *own, *other;
	uint32_t host, peer_host;

	if (!connection || connection->datagram || connection->peer_qpn == MT_NO_NUMBER ||
	    request->outcome == MT_OUTSTANDING ||
	    (side == SENDER && !(mt_op_traits(request->work.op) & MT_OP_TAKES_RECV)))
		return 0;
	if (!mt_vec_reserve(&clock->directions, mt_join_connection_count(clock->analysis.join) * 2))
		return mt_fail_memory(err);
	own = &clock->directions.items[(size_t)connection->index * 2 + side];
	own->broken |= request->outcome == MT_LOST;
	if (request->status != MT_STATUS_SUCCESS)
		return 0;
	own->count++;
	other = own->broken ? NULL : counterpart(clock, connection, side);
	if (!other || request->complete_ns == MT_NO_TIME)
		return 0;
	if (own->count > other->count && own->open_ordinal <= other->count) {
		own->open_ordinal = own->count;
		own->open_bytes = mt_request_bytes(request);
		own->open_ns = request->complete_ns;
	}
	host = state_of(clock, request->queue->origin).host;
	peer_host = state_of(clock, connection->peer->origin).host;
	if (other->open_ordinal != own->count || host == peer_host)
		return 0;
	own->broken = other->open_bytes != mt_request_bytes(request);
	if (!own->broken &&
	    !add_sample(clock, host, peer_host, other->open_ns - request->complete_ns))
		return mt_fail_memory(err);
	return 0;
}

const struct mt_analysis_ops mt_peer_clock_analysis = {
	.state_bytes = sizeof(struct peer_clock),
	.start = start,
	.entry = on_entry,
	.retired = on_retired,
	.release = release,
};

bool mt_peer_clock_offset(const struct mt_analysis *analysis, const struct mt_origin *from,
			  const struct mt_origin *to, int64_t *offset_ns)
{
	const struct peer_clock *clock = (const struct peer_clock *)analysis;
	const uint32_t near = state_of(clock, from).host, far = state_of(clock, to).host;
	const struct host_pair *pair;

	*offset_ns = 0;
	if (near == far)
		return near;
	pair = mt_map_get(&clock->pairs, MT_MIN(near, far), MT_MAX(near, far));
	if (pair)
		*offset_ns = far > near ? pair->offset_ns : -pair->offset_ns;
	return pair;
}

uint64_t mt_peer_clock_unpolled(const struct mt_analysis *analysis,
				const struct mt_connection *connection)
{
	const struct peer_clock *clock = (const struct peer_clock *)analysis;
	const struct direction *sent = direction_of(clock, connection, SENDER);
	const struct direction *polled = counterpart(clock, connection, SENDER);

	if (!sent || sent->broken || !polled || sent->count < polled->count)
		return 0;
	return sent->count - polled->count;
}

struct mt_message_count mt_peer_clock_count(const struct mt_analysis *analysis,
					    const struct mt_connection *connection, bool received)
{
	const struct peer_clock *clock = (const struct peer_clock *)analysis;
	const struct direction *own = direction_of(clock, connection, received ? RECEIVER : SENDER);

	return (struct mt_message_count){
		.count = own ? own->count : 0,
		.broken = own && own->broken,
		.lossy = clock->all_lossy || state_of(clock, connection->queue->origin).lossy,
	};
}

bool mt_peer_clock_set_count(const struct mt_analysis *analysis,
			     const struct mt_connection *connection, bool received,
			     struct mt_message_count count)
{
	struct peer_clock *clock = (struct peer_clock *)analysis;
	const uint32_t origin = connection->queue->origin->index;

	if (!mt_vec_reserve(&clock->directions, ((size_t)connection->index + 1) * 2) ||
	    !mt_vec_reserve(&clock->origins, (size_t)origin + 1))
		return false;
	clock->directions.items[(size_t)connection->index * 2 + (received ? RECEIVER : SENDER)] =
		(struct direction){ .count = count.count, .broken = count.broken };
	clock->origins.items[origin].lossy |= count.lossy;
	return true;
}
