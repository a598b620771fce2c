/*
 * Messages from one thread of a program to the collector, in shared memory. A ring is a chain of
 * chunks. The producer always takes the chunk that came back last, so it touches little memory
 * while the collector keeps up, and the rest only to ride out a stall. The collector gives the
 * pages of that rest, the cold chunks, back to the system once they are no longer used.
 */
#ifndef MT_CAPTURE_ABI_RING_H
#define MT_CAPTURE_ABI_RING_H

#include <stdatomic.h>
#include <sys/mman.h>

#include "trace/record.h"

#define MT_CHUNK_BYTES 32768
/* Chunks that entries may not use, so that objects still get through when entries are dropped. */
#define MT_RESERVE_CHUNKS 128
/* Chunks from this number on are cold. */
#define MT_FIRST_COLD_CHUNK 128
/* They are given back this many at a time, which is a whole number of pages of any size. */
#define MT_TRIM_CHUNKS 64
#define MT_LINE_BYTES 64
#define MT_POLL_COUNTERS 256

/* A message's kind is an enum mt_kind, or one of these. */
enum mt_ring_msg_kind {
	MT_MESSAGE_JUMP = 128, /* the next message is at the start of chunk number */
	MT_MESSAGE_DROPPED, /* value is the ring's count of dropped records so far */
	MT_MESSAGE_DEVICE, /* gives device its meaning; struct mt_device_name */
	MT_MESSAGE_TEXT, /* what libmlx5 printed to its debug file */
};

/* In a message's flags, it stands for MT_FIRST_SEEN. Every message has a time, so the bit is free.
 */
#define MT_MESSAGE_FIRST_SEEN MT_HAS_HOST_TIME

/* Its data follows, padded to 16 bytes. */
struct mt_ring_msg {
	uint16_t size; /* of the data */
	uint8_t kind;
	_Atomic uint8_t flags; /* enum mt_record_flag; MT_BATCH_END may be taken back later */
	uint32_t number;
	uint32_t tid;
	uint16_t position;
	uint8_t device; /* within the process, from 1; 0 for the process itself */
	uint8_t qp_type;
	uint64_t ticks;
	uint64_t value; /* an entry's wr_id; for other kinds see session.h */
};

struct mt_poll_counter {
	_Alignas(MT_LINE_BYTES) _Atomic uint64_t empty_polls;
};

/* Chunk 0 of the memory. Offsets count from its start. */
struct mt_ring {
	_Alignas(MT_LINE_BYTES) _Atomic uint64_t head; /* the offset after the last message */
	/* While not 0, a message with these ticks is on its way, and later ones wait for it. */
	_Atomic uint64_t hold;
	/* If hold equals this, it is for a command, and ends when another ring begins to fill. */
	_Atomic uint64_t command_hold;
	_Atomic uint64_t dropped;
	_Atomic uint32_t dropped_device;
	_Atomic uint32_t jumps, cold_jumps; /* how many chunks, and cold ones, followed the first */

	_Alignas(
		MT_LINE_BYTES) _Atomic uint32_t released; /* how many chunks were read to the end */
	_Atomic uint32_t trimming; /* the first of the chunks that are being given back, or 0 */

	_Alignas(MT_LINE_BYTES) _Atomic uint32_t process; /* from 1; set after those below */
	uint32_t pid;
	int32_t rank;
	uint32_t origin_flags;
	bool is_first; /* of its process */
	/* Those of a process's first ring count for its CQs, where a kill cannot take them. */
	struct mt_poll_counter counters[MT_POLL_COUNTERS];
};

_Static_assert(sizeof(struct mt_ring) <= MT_CHUNK_BYTES, "the header fits a chunk");

static inline size_t mt_ring_msg_bytes(size_t size)
{
	return sizeof(struct mt_ring_msg) + MT_ROUND_UP(size, 16);
}

/* Chunks are numbered from 1. */
static inline uint32_t mt_ring_chunks(uint32_t entry_chunks)
{
	return entry_chunks + MT_RESERVE_CHUNKS;
}

static inline size_t mt_ring_bytes(uint32_t entry_chunks)
{
	return ((size_t)mt_ring_chunks(entry_chunks) + 1) * MT_CHUNK_BYTES;
}

static inline void mt_ring_init(struct mt_ring *ring)
{
	atomic_store_explicit(&ring->head, MT_CHUNK_BYTES, memory_order_relaxed);
}

/* One system call in place of a fault for each page. Before Linux 5.14 it only sets errno. */
static inline void mt_ring_map_chunk(struct mt_ring *ring, uint32_t chunk)
{
	const int populate_write = 23; /* MADV_POPULATE_WRITE, which older headers lack */

	madvise((uint8_t *)ring + (size_t)chunk * MT_CHUNK_BYTES, MT_CHUNK_BYTES, populate_write);
}

struct mt_producer {
	struct mt_ring *ring;
	uint8_t *at, *end; /* the room in the current chunk, less a jump's */
	uint32_t *links; /* for each chunk, the next in the chain or among the free ones */
	uint32_t oldest, current, fresh;
	uint32_t free, free_cold; /* the heads of two lists, or 0 */
	uint32_t taken, reclaimed, cold_jumps; /* counts of chunks */
};

static inline void mt_producer_enter(struct mt_producer *producer, uint32_t chunk)
{
	producer->current = chunk;
	producer->taken++;
	producer->at = (uint8_t *)producer->ring + (size_t)chunk * MT_CHUNK_BYTES;
	producer->end = producer->at + MT_CHUNK_BYTES - sizeof(struct mt_ring_msg);
}

/* links has room for one more than mt_ring_chunks(). */
static inline void mt_producer_init(struct mt_producer *producer, struct mt_ring *ring,
				    uint32_t *links)
{
	*producer = (struct mt_producer){ .ring = ring, .oldest = 1, .fresh = 2 };
	producer->links = links;
	mt_producer_enter(producer, 1);
}

static inline bool mt_producer_fits(const struct mt_producer *producer, size_t bytes)
{
	return (size_t)(producer->end - producer->at) >= bytes;
}

static inline void mt_producer_publish(struct mt_producer *producer, uint8_t *at)
{
	struct mt_ring *ring = producer->ring;

	producer->at = at;
	/* Pairs with the acquire in mt_consumer_refresh(). */
	atomic_store_explicit(&ring->head, (uint64_t)(at - (uint8_t *)ring), memory_order_release);
}

/* Takes back the chunks that were read. Returns how many are still in use. */
static inline uint32_t mt_producer_reclaim(struct mt_producer *producer)
{
	/* Pairs with the release in mt_consumer_peek(). */
	const uint32_t released =
		atomic_load_explicit(&producer->ring->released, memory_order_acquire);

	while (producer->reclaimed != released && producer->oldest != producer->current) {
		const uint32_t chunk = producer->oldest;
		uint32_t *list =
			chunk < MT_FIRST_COLD_CHUNK ? &producer->free : &producer->free_cold;

		producer->oldest = producer->links[chunk];
		producer->links[chunk] = *list;
		*list = chunk;
		producer->reclaimed++;
	}
	return producer->taken - producer->reclaimed;
}

/* Takes a chunk that was used before, or returns 0 if the next fresh one is needed. */
static inline uint32_t mt_producer_reuse(struct mt_producer *producer)
{
	uint32_t *link = &producer->free;

	if (!*link && producer->fresh >= MT_FIRST_COLD_CHUNK) {
		struct mt_ring *ring = producer->ring;

		/* Pairs with mt_consumer_begin_trim(): one side sees what the other stored. */
		atomic_store(&ring->cold_jumps, producer->cold_jumps + 1);

		const uint32_t trimming = atomic_load(&ring->trimming);

		link = &producer->free_cold;
		while (*link && trimming && *link - trimming < MT_TRIM_CHUNKS)
			link = &producer->links[*link];
	}

	const uint32_t chunk = *link;

	if (chunk)
		*link = producer->links[chunk];
	return chunk;
}

/* Goes on in another chunk. */
static inline void mt_producer_jump(struct mt_producer *producer, uint32_t chunk)
{
	struct mt_ring_msg *jump = (struct mt_ring_msg *)producer->at;

	producer->cold_jumps += chunk >= MT_FIRST_COLD_CHUNK;
	atomic_store_explicit(&producer->ring->jumps, producer->taken, memory_order_relaxed);
	producer->links[producer->current] = chunk;
	jump->kind = MT_MESSAGE_JUMP;
	jump->number = chunk;
	mt_producer_enter(producer, chunk);
	mt_producer_publish(producer, producer->at);
}

struct mt_consumer {
	struct mt_ring *ring;
	uint64_t tail, head;
	uint32_t chunks;
	uint32_t cold_jumps, highest_chunk; /* of those that it has come to */
	bool broken; /* the program wrote over the ring */
};

static inline void mt_consumer_init(struct mt_consumer *consumer, struct mt_ring *ring,
				    uint32_t entry_chunks)
{
	*consumer = (struct mt_consumer){
		.ring = ring,
		.tail = MT_CHUNK_BYTES,
		.head = MT_CHUNK_BYTES,
		.chunks = mt_ring_chunks(entry_chunks),
	};
}

static inline void mt_consumer_refresh(struct mt_consumer *consumer)
{
	consumer->head = atomic_load_explicit(&consumer->ring->head, memory_order_acquire);
}

/* Whether the message at the tail leaves room for the jump that must end its chunk. */
static inline bool mt_consumer_fits(const struct mt_consumer *consumer,
				    const struct mt_ring_msg *message)
{
	return mt_ring_msg_bytes(message->size) + sizeof(*message) <=
	       MT_CHUNK_BYTES - consumer->tail % MT_CHUNK_BYTES;
}

/* The quick way to the next message: NULL unless it is an entry in the same chunk. */
static inline const struct mt_ring_msg *mt_consumer_peek_entry(const struct mt_consumer *consumer)
{
	const struct mt_ring_msg *message =
		(const void *)((const uint8_t *)consumer->ring + consumer->tail);

	return consumer->tail != consumer->head && !consumer->broken && message->kind &&
			       mt_kind_is_entry(message->kind) &&
			       mt_consumer_fits(consumer, message) ?
		       message :
		       NULL;
}

/*
 * Writes to each line of the chunk that was just read, so that this core alone has it. On AMD, a
 * prefetch does not claim a line that both cores share, and each post would wait for the other
 * core. A cold chunk has left the caches by the time it is used again.
 */
static inline void mt_consumer_unshare(const struct mt_consumer *consumer)
{
	volatile uint8_t *memory = (uint8_t *)consumer->ring;
	const uint64_t chunk = consumer->tail / MT_CHUNK_BYTES;

	if (chunk < MT_FIRST_COLD_CHUNK)
		for (uint64_t at = chunk * MT_CHUNK_BYTES; at <= consumer->tail;
		     at += MT_LINE_BYTES)
			memory[at] = 0;
}

/* The next message as of the last refresh, or NULL. Its data lies within its chunk. */
static inline const struct mt_ring_msg *mt_consumer_peek(struct mt_consumer *consumer)
{
	for (uint32_t jumps = 0; consumer->tail != consumer->head && !consumer->broken; jumps++) {
		const struct mt_ring_msg *message =
			(const void *)((const uint8_t *)consumer->ring + consumer->tail);

		if (mt_likely(message->kind != MT_MESSAGE_JUMP)) {
			if (mt_likely(message->kind && mt_consumer_fits(consumer, message)))
				return message;
			consumer->broken = true;
			continue;
		}

		const uint32_t chunk = message->number;

		if (!chunk || chunk > consumer->chunks || jumps > consumer->chunks) {
			consumer->broken = true;
		} else {
			mt_consumer_unshare(consumer);
			consumer->tail = (uint64_t)chunk * MT_CHUNK_BYTES;
			consumer->cold_jumps += chunk >= MT_FIRST_COLD_CHUNK;
			consumer->highest_chunk = MT_MAX(consumer->highest_chunk, chunk);
			atomic_fetch_add_explicit(&consumer->ring->released, 1,
						  memory_order_release);
		}
	}
	return NULL;
}

static inline void mt_consumer_pop(struct mt_consumer *consumer, const struct mt_ring_msg *message)
{
	consumer->tail += mt_ring_msg_bytes(message->size);
	/* The lines are in another core's cache. */
	__builtin_prefetch((const uint8_t *)message + 12 * MT_LINE_BYTES);
	__builtin_prefetch((const uint8_t *)message + 13 * MT_LINE_BYTES);
}

/* How many chunks the producer is ahead. */
static inline uint32_t mt_consumer_backlog(const struct mt_consumer *consumer)
{
	const uint32_t released =
		atomic_load_explicit(&consumer->ring->released, memory_order_relaxed);

	return atomic_load_explicit(&consumer->ring->jumps, memory_order_relaxed) - released;
}

/*
 * Keeps the producer out of the MT_TRIM_CHUNKS cold chunks from first on, which all lie below
 * highest_chunk, until mt_consumer_end_trim(). False if they may hold unread messages.
 */
static inline bool mt_consumer_begin_trim(struct mt_consumer *consumer, uint32_t first)
{
	atomic_store(&consumer->ring->trimming, first);
	return atomic_load(&consumer->ring->cold_jumps) == consumer->cold_jumps &&
	       consumer->tail / MT_CHUNK_BYTES - first >= MT_TRIM_CHUNKS;
}

static inline void mt_consumer_end_trim(struct mt_consumer *consumer)
{
	atomic_store(&consumer->ring->trimming, 0);
}

#endif
