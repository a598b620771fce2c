#include "capture/shim/emit.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* For when more threads start at once than there are rings on offer. */
#define CLAIM_NAPS 2000
#define WARM_CHUNKS 16
/* A ring is opened this much at a time. It is a whole number of pages of any size. */
#define OPENING_CHUNKS 64
#define ADDRESS_SPACE_SHARE 8

/* The ring of a thread that has ended, for the next one that starts. */
struct spare {
	struct shim_thread thread;
	struct spare *next;
};

_Thread_local struct shim_thread shim_self __attribute__((tls_model("initial-exec")));

static struct mt_ring no_ring; /* has no room, so that the hot path need not ask */
static struct spare *spares;
static size_t ring_count;
static pthread_key_t thread_key;
static bool has_thread_key;

static void thread_ends(void *unused)
{
	(void)unused;
	if (!shim_self.producer.links)
		return;

	struct spare *spare = malloc(sizeof(*spare));

	if (!spare)
		return;
	spare->thread = shim_self;
	shim_self = (struct shim_thread){ 0 };
	shim_enter();
	spare->next = spares;
	spares = spare;
	shim_leave();
}

/* Only the first thread waits for a collector that has stalled. All try again once it is back. */
static int claim_segment(struct mt_shm_header *session)
{
	static uint32_t stalled_turn;

	for (uint32_t naps = 0; shim_collector_alive();) {
		uint32_t turn = atomic_load(&session->claimed);

		if (turn == atomic_load(&session->offered)) {
			if (naps == CLAIM_NAPS || turn == stalled_turn ||
			    atomic_load(&session->exhausted)) {
				stalled_turn = turn;
				shim_self.awaits_ring = true;
				break;
			}
			shim_nap();
			naps += !session->lossless;
			continue;
		}

		const int id = atomic_load(&session->offers[turn % MT_OFFERS_MAX]);

		if (atomic_compare_exchange_strong(&session->claimed, &turn, turn + 1))
			return id;
	}
	return -1;
}

/* Under RLIMIT_AS, the rings take only a small share of the address space. */
static bool can_afford(size_t bytes)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_AS, &limit) || limit.rlim_cur == RLIM_INFINITY ||
	       (ring_count + 1) * bytes <= limit.rlim_cur / ADDRESS_SPACE_SHARE;
}

static void claim_ring(struct mt_shm_header *session)
{
	const size_t bytes = mt_ring_bytes(session->entry_chunks);
	uint32_t *links = calloc(mt_ring_chunks(session->entry_chunks) + 1, sizeof(*links));
	struct mt_ring *ring =
		links && can_afford(bytes) ? shim_attach_segment(claim_segment(session)) : NULL;

	if (!ring) {
		free(links);
		return;
	}
	ring_count++;
	/* After mlockall(), all of it has just been faulted in. */
	munlock(ring, bytes);
	madvise((uint8_t *)ring + MT_CHUNK_BYTES * 2, bytes - MT_CHUNK_BYTES * 2, MADV_REMOVE);
	/* The collector tells that a process has ended by the number of attachments. */
	madvise(ring, bytes, MADV_DONTFORK);
	madvise(ring, bytes, MADV_DONTDUMP);
	/* A later mlockall() would fault in all of it again, but skips PROT_NONE pages. */
	mprotect((uint8_t *)ring + OPENING_CHUNKS * MT_CHUNK_BYTES,
		 bytes - OPENING_CHUNKS * MT_CHUNK_BYTES, PROT_NONE);
	/* Page faults belong here, not among the first posts. */
	for (size_t at = MT_CHUNK_BYTES; at < (1 + WARM_CHUNKS) * MT_CHUNK_BYTES; at += 4096)
		((volatile uint8_t *)ring)[at] = 0;
	mt_producer_init(&shim_self.producer, ring, links);
	shim_process_sign(ring);
}

/* Only tries the lock: a CQ resize may hold it and be waiting for this thread. */
static void claim_ring_late(struct mt_shm_header *session)
{
	if (atomic_load(&session->claimed) == atomic_load(&session->offered) || !shim_try_enter())
		return;

	const int saved = errno;

	shim_self.awaits_ring = false;
	claim_ring(session);
	if (shim_self.producer.links)
		shim_process.announce();
	shim_leave();
	errno = saved;
}

SHIM_COLD void shim_thread_start(void)
{
	const int saved = errno;
	const uint8_t opened_device = shim_self.opened_device, in_ucx = shim_self.in_ucx;

	shim_enter();

	struct spare *spare = spares;

	if (spare) {
		spares = spare->next;
		shim_self = spare->thread;
		free(spare);
	} else {
		shim_self.producer.ring = &no_ring;
		claim_ring(shim_process.session);
	}
	shim_self.tid = (uint32_t)syscall(SYS_gettid);
	shim_self.opened_device = opened_device;
	shim_self.in_ucx = in_ucx;
	if (!has_thread_key)
		has_thread_key = pthread_key_create(&thread_key, thread_ends) == 0;
	if (has_thread_key)
		pthread_setspecific(thread_key, &shim_self);
	if (shim_self.producer.links)
		shim_process.announce();
	shim_leave();
	errno = saved;
}

void shim_threads_forget(void)
{
	spares = NULL;
	ring_count = 0;
	shim_self = (struct shim_thread){ 0 };
}

/* Makes sure that the first chunk that has never been used can be written. */
static bool open_fresh(const struct mt_producer *producer)
{
	const size_t at = (size_t)producer->fresh * MT_CHUNK_BYTES;
	const size_t left = mt_ring_bytes(shim_process.session->entry_chunks) - at;
	const int saved = errno;
	const bool opened = producer->fresh % OPENING_CHUNKS ||
			    mprotect((uint8_t *)producer->ring + at,
				     MT_MIN(left, (size_t)OPENING_CHUNKS * MT_CHUNK_BYTES),
				     PROT_READ | PROT_WRITE) == 0;

	if (opened && producer->fresh > WARM_CHUNKS)
		mt_ring_map_chunk(producer->ring, producer->fresh);
	errno = saved;
	return opened;
}

static bool take_chunk(struct mt_producer *producer, uint32_t limit)
{
	while (mt_producer_reclaim(producer) >= limit) {
		if (!shim_process.session->lossless || !shim_collector_alive())
			return false;
		shim_nap();
	}

	const uint32_t used_before = mt_producer_reuse(producer);

	/* With nobody left to read it, the ring must not grow. */
	if (!used_before &&
	    !(producer->fresh <= mt_ring_chunks(shim_process.session->entry_chunks) &&
	      shim_collector_alive() && open_fresh(producer))) {
		atomic_store(&producer->ring->cold_jumps, producer->cold_jumps);
		return false;
	}
	mt_producer_jump(producer, used_before ? used_before : producer->fresh++);
	for (size_t at = 0; at < SHIM_AHEAD_BYTES; at += MT_LINE_BYTES)
		mt_prefetch_for_write(producer->at + at);
	return true;
}

static void tell_drops(struct mt_producer *producer, uint64_t ticks)
{
	struct mt_ring *ring = producer->ring;
	const uint64_t dropped = atomic_load_explicit(&ring->dropped, memory_order_relaxed);
	struct mt_ring_msg *message = (struct mt_ring_msg *)producer->at;

	if (dropped == shim_self.dropped_told)
		return;
	*message = (struct mt_ring_msg){ .kind = MT_MESSAGE_DROPPED, .ticks = ticks };
	shim_send(message, 0, dropped, 0);
	shim_self.dropped_told = dropped;
}

static bool is_traffic(uint8_t kind)
{
	return mt_kind_is_entry(kind) || kind == MT_MESSAGE_TEXT;
}

SHIM_COLD bool shim_make_room(size_t bytes, uint8_t kind, uint8_t device, uint64_t ticks)
{
	struct mt_producer *producer = &shim_self.producer;
	struct mt_ring *ring = producer->ring;
	const uint32_t chunks = shim_process.session->entry_chunks;

	if (!producer->links) {
		atomic_fetch_add(&shim_process.session->unplaced, 1);
		if (shim_self.awaits_ring)
			claim_ring_late(shim_process.session);
		return false;
	}

	uint8_t *end = (uint8_t *)ring + ((size_t)producer->current + 1) * MT_CHUNK_BYTES -
		       sizeof(struct mt_ring_msg);

	/* An object may use what is left of a chunk that was closed to entries. */
	if (!is_traffic(kind) &&
	    (size_t)(end - producer->at) >= bytes + sizeof(struct mt_ring_msg)) {
		producer->end = end;
	} else if (!take_chunk(producer, is_traffic(kind) ? chunks : mt_ring_chunks(chunks))) {
		/* A smaller entry must not be written before the message that reports this drop. */
		producer->end = producer->at;
		atomic_store_explicit(&ring->dropped_device, device, memory_order_relaxed);
		atomic_store_explicit(&ring->dropped,
				      atomic_load_explicit(&ring->dropped, memory_order_relaxed) +
					      1,
				      memory_order_release);
		return false;
	}
	tell_drops(producer, ticks);
	return true;
}

void shim_emit(uint8_t kind, struct shim_subject subject, uint64_t ticks, uint64_t value,
	       const void *data, size_t size)
{
	struct mt_producer *producer = &shim_self.producer;
	const bool holds = producer->ring && atomic_load(&producer->ring->hold);
	const uint64_t at = ticks ? ticks : holds ? shim_ticks() : shim_begin(0);
	struct mt_record trimmed = { .size = (uint32_t)size };

	if (kind < MT_KIND_COUNT)
		mt_record_set(&trimmed, data, size);

	struct mt_ring_msg *message = shim_open(kind, subject, at, trimmed.size);

	if (message) {
		memcpy(message + 1, data, trimmed.size);
		shim_send(message, trimmed.size, value, 0);
		/* The reserve is not for the entries that follow. */
		if (producer->taken - producer->reclaimed > shim_process.session->entry_chunks)
			producer->end = producer->at;
	}
	if (!ticks && !holds)
		shim_end();
}

void shim_emit_info(uint8_t device, enum mt_topic topic, const char *name, const char *value)
{
	struct mt_info_data info = { .topic = topic };

	mt_copy_text(info.name, sizeof(info.name), name);
	mt_copy_text(info.value, sizeof(info.value), value);
	shim_emit(MT_INFO, shim_about_device(device), 0, 0, &info, sizeof(info));
}

void shim_emit_loss(struct shim_subject subject, uint64_t ticks, enum mt_loss cause,
		    enum mt_element element, uint64_t entries, const char *format, ...)
{
	struct mt_loss_data loss = { .entries = entries, .cause = cause, .element = element };
	va_list args;

	va_start(args, format);
	vsnprintf(loss.text, sizeof(loss.text), format, args);
	va_end(args);
	shim_emit(MT_LOSS, subject, ticks, 0, &loss, sizeof(loss));
}
