/* The rings between a program's thread and the collector. Run under ThreadSanitizer too. */
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

#include "capture/abi/ring.h"
#include "tests/unit/lib/unit.h"

#define ENTRY_CHUNKS 3
#define MESSAGES 100000

struct fixture {
	struct mt_producer producer;
	struct mt_consumer consumer;
	uint32_t links[ENTRY_CHUNKS + MT_RESERVE_CHUNKS + 1];
};

static int set_up(void **state)
{
	struct fixture *fixture = calloc(1, sizeof(*fixture));
	struct mt_ring *ring = aligned_alloc(MT_LINE_BYTES, mt_ring_bytes(ENTRY_CHUNKS));

	assert_non_null(fixture);
	assert_non_null(ring);
	memset(ring, 0, sizeof(*ring));
	mt_ring_init(ring);
	mt_producer_init(&fixture->producer, ring, fixture->links);
	mt_consumer_init(&fixture->consumer, ring, ENTRY_CHUNKS);
	*state = fixture;
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *fixture = *state;

	free(fixture->producer.ring);
	free(fixture);
	return 0;
}

static uint16_t size_of(uint64_t number)
{
	return (uint16_t)(mt_mix64(number) % 300);
}

static bool push_within(struct mt_producer *producer, uint64_t number, uint32_t chunks)
{
	const size_t bytes = mt_ring_msg_bytes(size_of(number));

	if (!mt_producer_fits(producer, bytes)) {
		if (mt_producer_reclaim(producer) >= chunks)
			return false;

		const uint32_t chunk = mt_producer_reuse(producer);

		mt_producer_jump(producer, chunk ? chunk : producer->fresh++);
	}

	struct mt_ring_msg *message = (struct mt_ring_msg *)producer->at;

	message->kind = MT_CQE;
	message->size = size_of(number);
	message->value = number;
	memset(message + 1, (uint8_t)number, message->size);
	mt_producer_publish(producer, producer->at + bytes);
	return true;
}

static bool push(struct mt_producer *producer, uint64_t number)
{
	return push_within(producer, number, ENTRY_CHUNKS);
}

static bool pop(struct mt_consumer *consumer, uint64_t number)
{
	uint8_t expected[300];

	mt_consumer_refresh(consumer);

	const struct mt_ring_msg *message = mt_consumer_peek(consumer);

	if (!message)
		return false;
	memset(expected, (uint8_t)number, sizeof(expected));
	assert_int_equal(message->value, number);
	assert_int_equal(message->size, size_of(number));
	assert_true(memcmp(message + 1, expected, message->size) == 0);
	mt_consumer_pop(consumer, message);
	return true;
}

/* Returns the number after the last that was pushed. */
static uint64_t fill(struct mt_producer *producer, uint64_t number, uint32_t chunks)
{
	while (push_within(producer, number, chunks))
		number++;
	return number;
}

static void the_producer_keeps_out_of_chunks_that_are_given_back(void **state)
{
	const uint32_t chunks = MT_FIRST_COLD_CHUNK + 2 * MT_TRIM_CHUNKS;
	struct mt_ring *ring = aligned_alloc(MT_LINE_BYTES, mt_ring_bytes(chunks));
	uint32_t links[MT_FIRST_COLD_CHUNK + 2 * MT_TRIM_CHUNKS + MT_RESERVE_CHUNKS + 1];
	struct mt_producer producer;
	struct mt_consumer consumer;
	uint64_t popped = 0;

	(void)state;
	assert_non_null(ring);
	memset(ring, 0, sizeof(*ring));
	mt_ring_init(ring);
	mt_producer_init(&producer, ring, links);
	mt_consumer_init(&consumer, ring, chunks);

	uint64_t pushed = fill(&producer, 0, chunks);

	assert_false(mt_consumer_begin_trim(&consumer, MT_FIRST_COLD_CHUNK));
	while (pop(&consumer, popped))
		popped++;
	assert_true(mt_consumer_begin_trim(&consumer, MT_FIRST_COLD_CHUNK));
	pushed = fill(&producer, pushed, chunks);
	memset((uint8_t *)ring + MT_FIRST_COLD_CHUNK * MT_CHUNK_BYTES, 0,
	       MT_TRIM_CHUNKS * MT_CHUNK_BYTES);
	mt_consumer_end_trim(&consumer);
	while (pop(&consumer, popped))
		popped++;
	assert_int_equal(popped, pushed);
	free(ring);
}

static void *produce(void *producer)
{
	for (uint64_t number = 0; number < MESSAGES; number++)
		while (!push(producer, number))
			sched_yield();
	return NULL;
}

static void messages_cross_threads_whole_and_in_order(void **state)
{
	struct fixture *fixture = *state;
	pthread_t thread;

	assert_int_equal(pthread_create(&thread, NULL, produce, &fixture->producer), 0);
	for (uint64_t number = 0; number < MESSAGES; number++)
		while (!pop(&fixture->consumer, number))
			sched_yield();
	pthread_join(thread, NULL);
	assert_false(pop(&fixture->consumer, MESSAGES));
}

static void a_full_ring_overwrites_nothing(void **state)
{
	struct fixture *fixture = *state;
	uint64_t pushed = 0, popped = 0;

	for (int round = 0; round < 5; round++) {
		while (push(&fixture->producer, pushed))
			pushed++;
		assert_true(pushed - popped > 2 * MT_CHUNK_BYTES / mt_ring_msg_bytes(300));
		while (pop(&fixture->consumer, popped))
			popped++;
		assert_int_equal(popped, pushed);
	}
}

static void a_ring_that_is_read_in_time_stays_in_two_chunks(void **state)
{
	struct fixture *fixture = *state;

	for (uint64_t number = 0; number < 10000; number++) {
		assert_true(push(&fixture->producer, number));
		assert_true(pop(&fixture->consumer, number));
		assert_in_range(fixture->producer.current, 1, 2);
	}
}

static void a_ring_that_was_written_over_is_given_up(void **state)
{
	static const struct mt_ring_msg damage[] = {
		{ .kind = MT_CQE, .size = UINT16_MAX },
		{ .kind = 0 },
		{ .kind = MT_MESSAGE_JUMP, .number = UINT32_MAX },
		{ .kind = MT_MESSAGE_JUMP, .number = 1 },
	};
	struct fixture *fixture = *state;
	uint8_t *first = fixture->producer.at;

	assert_true(push(&fixture->producer, 0));
	for (size_t i = 0; i < MT_COUNT(damage); i++) {
		memcpy(first, &damage[i], sizeof(damage[i]));
		mt_consumer_init(&fixture->consumer, fixture->producer.ring, ENTRY_CHUNKS);
		assert_false(pop(&fixture->consumer, 0));
		assert_true(fixture->consumer.broken);
	}
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
	const struct CMUnitTest tests[] = {
		TEST(messages_cross_threads_whole_and_in_order),
		TEST(a_full_ring_overwrites_nothing),
		TEST(a_ring_that_is_read_in_time_stays_in_two_chunks),
		cmocka_unit_test(the_producer_keeps_out_of_chunks_that_are_given_back),
		TEST(a_ring_that_was_written_over_is_given_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
