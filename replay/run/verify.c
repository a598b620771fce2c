/* --verify: the sources hold the pattern, and what arrives must match it. */

#include "replay/run/worker.h"

static const uint8_t *pattern_at(const struct mt_worker_pool *pool, uint64_t position)
{
	return pool->pattern + position % MT_PATTERN_PERIOD;
}

int mt_verify_fill(const struct mt_worker_pool *pool, struct mt_error *err)
{
	const struct mt_endpoint *endpoint = pool->endpoint;
	const uint64_t bytes = endpoint->layout->params.counter_offset[0];
	int ret = 0;

	for (uint32_t side = 0; side < endpoint->layout->sides.count; side++) {
		const struct mt_arena *arena = &endpoint->sides[side].own_arena;

		for (uint64_t at = 0; arena->address && at < bytes && !ret;
		     at += MT_CHECK_CHUNK_BYTES)
			ret = mt_arena_write(arena, at, pattern_at(pool, at),
					     MT_MIN(bytes - at, MT_CHECK_CHUNK_BYTES), err);
	}
	return ret;
}

/* Bytes of an arena that should hold the pattern from phase on. */
struct stretch {
	const struct mt_arena *arena;
	uint64_t offset, bytes, phase;
	const char *what;
};

static int fail_stretch(struct mt_worker *worker, const struct stretch *stretch, uint64_t at)
{
	const uint8_t *expected = pattern_at(worker->pool, stretch->phase + at);
	size_t i = 0;

	while (worker->chunk[i] == expected[i])
		i++;
	return mt_fail(
		&worker->grade.why, EREMOTEIO,
		"--verify found wrong data in %s memory: byte %llu of %s is 0x%02x, not 0x%02x%s",
		stretch->arena->gpu ? "GPU" : "host", (unsigned long long)at + i, stretch->what,
		worker->chunk[i], expected[i], worker->chunk[i] ? "" : " (nothing arrived there)");
}

/* Zeroes it afterwards, so that stale data cannot pass for the next message. */
static int check_stretch(struct mt_worker *worker, const struct stretch *stretch)
{
	struct mt_error *err = &worker->grade.why;

	for (uint64_t at = 0; at < stretch->bytes; at += MT_CHECK_CHUNK_BYTES) {
		const size_t bytes = MT_MIN(stretch->bytes - at, MT_CHECK_CHUNK_BYTES);
		const int ret = mt_arena_read(stretch->arena, stretch->offset + at, worker->chunk,
					      bytes, err);

		if (ret)
			return ret;
		if (memcmp(worker->chunk, pattern_at(worker->pool, stretch->phase + at), bytes) !=
		    0)
			return fail_stretch(worker, stretch, at);
	}
	worker->grade.counters.verified_bytes += stretch->bytes;
	return mt_arena_zero(stretch->arena, stretch->offset, stretch->bytes, err);
}

int mt_verify_receive(struct mt_worker *worker, uint32_t index, uint32_t buffer, uint32_t bytes)
{
	const struct mt_layout *layout = worker->endpoint->layout;
	const struct mt_replay_qp *end = &layout->ends.items[index];
	const struct mt_replay_rq *rq = &layout->rqs.items[end->rq];
	const uint32_t header_bytes = end->type == MT_QP_UD ? MT_GRH_BYTES : 0;
	const struct stretch stretch = {
		.arena = worker->endpoint->sides[rq->side].arena,
		.offset = rq->offset + (uint64_t)buffer * rq->room_bytes + header_bytes,
		.bytes = bytes - header_bytes,
		.phase = mt_pattern_phase_of_send(bytes - header_bytes),
		.what = "a received message",
	};

	if (bytes < header_bytes || bytes > rq->room_bytes)
		return mt_fail(&worker->grade.why, EREMOTEIO,
			       "--verify found a receive of %u bytes in a buffer of %u", bytes,
			       rq->room_bytes);
	return check_stretch(worker, &stretch);
}

static uint32_t role_of(const struct mt_worker *worker, uint32_t side)
{
	return worker->endpoint->layout->sides.items[side].responder;
}

int mt_verify_counter(struct mt_worker *worker, const struct mt_step *check, uint32_t side)
{
	const uint32_t additions = check->additions[role_of(worker, side)];
	const struct mt_arena *arena = worker->endpoint->sides[side].arena;
	const uint64_t offset =
		worker->endpoint->layout->params.counter_offset[role_of(worker, side)];
	uint64_t word = 0;
	const int ret = mt_arena_read(arena, offset, &word, sizeof(word), &worker->grade.why);

	if (ret)
		return ret;
	/* Devices differ in the byte order of an atomic's word. */
	if ((uint32_t)word != additions && (uint32_t)be64toh(word) != additions)
		return mt_fail(&worker->grade.why, EREMOTEIO,
			       "--verify found that %u atomic additions of 1 came to %llu",
			       additions, (unsigned long long)word);
	return mt_arena_zero(arena, offset, sizeof(word), &worker->grade.why);
}

int mt_verify_sink(struct mt_worker *worker, const struct mt_step *check, uint32_t side)
{
	const struct mt_endpoint *endpoint = worker->endpoint;
	const struct stretch stretch = {
		endpoint->sides[side].arena,
		endpoint->layout->params.sink_offset[role_of(worker, side)],
		check->sink_bytes[role_of(worker, side)], 0, "the writes and reads"
	};

	return check_stretch(worker, &stretch);
}
