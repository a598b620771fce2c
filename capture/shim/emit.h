/* Sending messages from the calling thread. Nothing here changes errno. */
#ifndef MT_CAPTURE_SHIM_EMIT_H
#define MT_CAPTURE_SHIM_EMIT_H

#include "capture/shim/process.h"
#include "trace/data.h"

#define SHIM_INLINE static inline __attribute__((always_inline))
/* Its large frame is not added to its caller's: the program's stack may be small. */
#define SHIM_APART __attribute__((noinline))
#define SHIM_COLD __attribute__((cold, noinline))
#define SHIM_AHEAD_BYTES 1024

struct shim_thread {
	struct mt_producer producer; /* its ring is NULL until the thread first records */
	uint64_t dropped_told;
	uint32_t tid;
	uint8_t opened_device; /* the last that it opened */
	uint8_t in_ucx; /* in how many calls that make queues for a UCX interface that is swept */
	bool awaits_ring; /* none was on offer when it started */
};

extern _Thread_local struct shim_thread shim_self __attribute__((tls_model("initial-exec")));

/* What a message is about. */
struct shim_subject {
	uint32_t number;
	uint8_t device;
	uint8_t qp_type;
};

void shim_thread_start(void);
/* After a fork, whose child has none of the rings. */
void shim_threads_forget(void);
/* Makes room, or counts the record as dropped and returns false. */
bool shim_make_room(size_t bytes, uint8_t kind, uint8_t device, uint64_t ticks);

SHIM_INLINE uint64_t shim_ticks(void)
{
	return mt_session_ticks(shim_process.monotonic_ticks);
}

SHIM_INLINE uint64_t shim_hold(uint64_t now, uint64_t after)
{
	const uint64_t ticks = MT_MAX(now, after + 1);

	atomic_store_explicit(&shim_self.producer.ring->hold, ticks, memory_order_release);
	return ticks;
}

/*
 * Reads the clock, to a value past after, and keeps the collector from passing that time until
 * shim_end(). That is how a WQE, which is copied only after its doorbell, stays ahead of the CQE
 * that another thread may already have polled.
 */
SHIM_INLINE uint64_t shim_begin(uint64_t after)
{
	if (mt_unlikely(!shim_self.producer.ring))
		shim_thread_start();
	return shim_hold(shim_ticks(), after);
}

/* The same before a command to the kernel, which can take seconds. See command_hold. */
static inline uint64_t shim_begin_command(void)
{
	const uint64_t ticks = shim_begin(0);

	atomic_store(&shim_self.producer.ring->command_hold, ticks);
	return ticks;
}

SHIM_INLINE void shim_end(void)
{
	/* Pairs with the collector's acquire of hold, which it reads before head. */
	atomic_store_explicit(&shim_self.producer.ring->hold, 0, memory_order_release);
}

SHIM_INLINE bool shim_has_room(size_t size)
{
	return mt_producer_fits(&shim_self.producer, mt_ring_msg_bytes(size));
}

SHIM_INLINE struct mt_ring_msg *shim_open_in_room(uint8_t kind, struct shim_subject subject,
						  uint64_t ticks, size_t size)
{
	struct mt_ring_msg *message = (struct mt_ring_msg *)shim_self.producer.at;

	message->size = (uint16_t)size;
	message->kind = kind;
	message->number = subject.number;
	message->tid = shim_self.tid;
	message->position = 0;
	message->device = subject.device;
	message->qp_type = subject.qp_type;
	message->ticks = ticks;
	return message;
}

/* Starts a message, between shim_begin() and shim_end(). NULL if it is dropped. */
SHIM_INLINE struct mt_ring_msg *shim_open(uint8_t kind, struct shim_subject subject, uint64_t ticks,
					  size_t size)
{
	if (mt_unlikely(!shim_has_room(size)) &&
	    !shim_make_room(mt_ring_msg_bytes(size), kind, subject.device, ticks))
		return NULL;
	return shim_open_in_room(kind, subject, ticks, size);
}

SHIM_INLINE void shim_send(struct mt_ring_msg *message, size_t size, uint64_t value, uint8_t flags)
{
	/* Prefetch: these cache lines were last read on the collector's core. */
	mt_prefetch_for_write((uint8_t *)message + SHIM_AHEAD_BYTES);
	mt_prefetch_for_write((uint8_t *)message + SHIM_AHEAD_BYTES + MT_LINE_BYTES);
	message->value = value;
	atomic_store_explicit(&message->flags, flags, memory_order_relaxed);
	mt_producer_publish(&shim_self.producer, (uint8_t *)message + mt_ring_msg_bytes(size));
}

SHIM_INLINE uint8_t shim_entry_flags(bool last)
{
	return MT_HAS_WR_ID | MT_BATCH_KNOWN | (last ? MT_BATCH_END : 0);
}

/* A whole message. With ticks of 0 it is stamped now, and needs no shim_begin(). */
void shim_emit(uint8_t kind, struct shim_subject subject, uint64_t ticks, uint64_t value,
	       const void *data, size_t size);
void shim_emit_info(uint8_t device, enum mt_topic topic, const char *name, const char *value);
void shim_emit_loss(struct shim_subject subject, uint64_t ticks, enum mt_loss cause,
		    enum mt_element element, uint64_t entries, const char *format, ...)
	MT_PRINTF(6, 7);

static inline struct shim_subject shim_about_device(uint8_t device)
{
	return (struct shim_subject){ .number = MT_NO_NUMBER, .device = device };
}

#endif
