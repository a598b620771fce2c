#include "decode/host_offsets.h"

#include <math.h>

/* Further connections between two hosts add nothing. */
#define PAIR_SAMPLES_MAX 256

/* The clock of the host with the greater key, less the other's. */
struct offset_sample {
	int64_t at_ns, offset_ns;
};

struct host_pair {
	MT_VEC(struct offset_sample) samples;
};

void mt_message_times_add(struct mt_message_times *times, struct mt_timed_message message)
{
	size_t kept = 0;

	times->last[message.ordinal % MT_LAST_MESSAGES] = message;
	while (times->count == MT_SPREAD_MESSAGES) {
		times->shift++;
		for (size_t i = kept = 0; i < times->count; i++)
			if (!((times->spread[i].ordinal - 1) & ((UINT64_C(1) << times->shift) - 1)))
				times->spread[kept++] = times->spread[i];
		times->count = (uint32_t)kept;
	}
	if (!((message.ordinal - 1) & ((UINT64_C(1) << times->shift) - 1)))
		times->spread[times->count++] = message;
}

static void code_messages(struct mt_codec *codec, struct mt_timed_message *messages, size_t count)
{
	int64_t previous_ns = 0;

	for (struct mt_timed_message *message = messages; message < messages + count; message++) {
		MT_CODE_COUNTS(codec, &message->ordinal);
		if (!message->ordinal)
			continue;
		message->done_ns = mt_code_step(codec, message->done_ns, &previous_ns);
		MT_CODE(codec, message->bytes, UINT32_MAX);
	}
}

void mt_code_message_times(struct mt_codec *codec, struct mt_message_times *times)
{
	times->count = (uint32_t)mt_code_length(codec, times->count, MT_SPREAD_MESSAGES);
	code_messages(codec, times->spread, times->count);
	code_messages(codec, times->last, MT_LAST_MESSAGES);
}

/* A process with no host's name has a clock of its own. */
static uint64_t key_of(const struct mt_origin *origin)
{
	return origin->host[0] ? mt_hash(origin->host, strlen(origin->host), 0) : origin->process;
}

static struct host_pair *pair_of(struct mt_host_offsets *offsets, uint64_t a, uint64_t b)
{
	struct host_pair *pair = mt_map_get(&offsets->pairs, MT_MIN(a, b), MT_MAX(a, b));

	if (pair)
		return pair;
	pair = calloc(1, sizeof(*pair));
	if (pair && mt_map_put(&offsets->pairs, MT_MIN(a, b), MT_MAX(a, b), pair))
		return pair;
	free(pair);
	return NULL;
}

static const struct mt_timed_message *find_message(const struct mt_message_times *times,
						   uint64_t ordinal)
{
	const struct mt_timed_message *last = &times->last[ordinal % MT_LAST_MESSAGES];

	for (size_t i = 0; i < times->count; i++)
		if (times->spread[i].ordinal == ordinal)
			return &times->spread[i];
	return last->ordinal == ordinal ? last : NULL;
}

bool mt_host_offsets_add(struct mt_host_offsets *offsets, const struct mt_origin *sender,
			 const struct mt_message_times *sent, const struct mt_origin *receiver,
			 const struct mt_message_times *received)
{
	const uint64_t from = key_of(sender), to = key_of(receiver);
	struct host_pair *pair;

	if (!sent->count || mt_same_clock(sender, receiver))
		return true;
	pair = pair_of(offsets, from, to);
	if (!pair || pair->samples.count >= PAIR_SAMPLES_MAX)
		return pair;
	for (size_t i = 0; i < sent->count + MT_LAST_MESSAGES; i++) {
		const struct mt_timed_message *send =
			i < sent->count ? &sent->spread[i] : &sent->last[i - sent->count];
		const struct mt_timed_message *receive = find_message(received, send->ordinal);
		struct offset_sample *sample;

		if (!send->ordinal || !receive || find_message(sent, send->ordinal) != send)
			continue;
		/* From here on the two counts are not of the same messages. */
		if (receive->bytes != send->bytes)
			break;
		sample = mt_vec_push(&pair->samples);
		if (!sample)
			return false;
		*sample = (struct offset_sample){ send->done_ns,
						  mt_time_clamp((receive->done_ns - send->done_ns) *
								(to > from ? 1 : -1)) };
	}
	return true;
}

static int by_time(const void *a, const void *b)
{
	const struct offset_sample *left = a, *right = b;

	if (left->at_ns != right->at_ns)
		return left->at_ns < right->at_ns ? -1 : 1;
	return (left->offset_ns > right->offset_ns) - (left->offset_ns < right->offset_ns);
}

void mt_host_offsets_sort(struct mt_host_offsets *offsets)
{
	struct host_pair *pair;

	for (size_t cursor = 0; (pair = mt_map_next(&offsets->pairs, &cursor));)
		if (pair->samples.count)
			qsort(pair->samples.items, pair->samples.count,
			      sizeof(struct offset_sample), by_time);
}

static void free_pair(void *value)
{
	free(((struct host_pair *)value)->samples.items);
	free(value);
}

void mt_host_offsets_free(struct mt_host_offsets *offsets)
{
	mt_map_free(&offsets->pairs, free_pair);
}

/* On the line between two samples, and level beyond them. */
static double offset_between(const struct offset_sample *before, const struct offset_sample *after,
			     int64_t at_ns)
{
	const double share =
		(double)(at_ns - before->at_ns) / (double)MT_MAX(after->at_ns - before->at_ns, 1);

	return (double)before->offset_ns +
	       (double)(after->offset_ns - before->offset_ns) * fmin(fmax(share, 0), 1);
}

/* 0 for the first and the last, which have one neighbour. */
static double miss_of(const struct host_pair *pair, size_t at)
{
	const struct offset_sample *sample = &pair->samples.items[at];

	if (!at || at + 1 == pair->samples.count)
		return 0;
	return fabs((double)sample->offset_ns -
		    offset_between(sample - 1, sample + 1, sample->at_ns));
}

struct mt_host_offset mt_host_offset_at(const struct mt_host_offsets *offsets,
					const struct mt_origin *from, const struct mt_origin *to,
					int64_t at_ns)
{
	const uint64_t near = key_of(from), far = key_of(to);
	const struct host_pair *pair =
		mt_map_get(&offsets->pairs, MT_MIN(near, far), MT_MAX(near, far));
	size_t low = 0, high = pair ? pair->samples.count : 0;
	double offset_ns;

	if (!high || mt_same_clock(from, to))
		return (struct mt_host_offset){ .known = mt_same_clock(from, to) };
	for (high--; high - low > 1;)
		*(pair->samples.items[(low + high) / 2].at_ns <= at_ns ? &low : &high) =
			(low + high) / 2;
	offset_ns = offset_between(&pair->samples.items[low], &pair->samples.items[high], at_ns);
	return (struct mt_host_offset){
		.known = true,
		.ns = (int64_t)(far > near ? offset_ns : -offset_ns),
		.error_ns = mt_time_clamp((int64_t)fmax(miss_of(pair, low), miss_of(pair, high))),
	};
}
