#include "capture/collector/trim.h"

#include <sys/mman.h>

/* A ring that needs its cold chunks more often than this keeps them, and saves the page faults. */
#define UNUSED_NS (500 * MT_NS_PER_MS)
#define PIECES_AT_ONCE 4

void mt_trim_step(struct mt_trim *trim, struct mt_consumer *consumer, uint64_t now_ns)
{
	if (trim->cold_jumps != consumer->cold_jumps) {
		trim->cold_jumps = consumer->cold_jumps;
		trim->due_ns = now_ns + UNUSED_NS;
		trim->end_chunk = consumer->highest_chunk / MT_TRIM_CHUNKS * MT_TRIM_CHUNKS;
	}
	for (int i = 0;
	     i < PIECES_AT_ONCE && trim->end_chunk > MT_FIRST_COLD_CHUNK && now_ns >= trim->due_ns;
	     i++) {
		trim->end_chunk -= MT_TRIM_CHUNKS;
		/* If the producer is using cold chunks again, this starts over once we read them.
		 */
		if (mt_consumer_begin_trim(consumer, trim->end_chunk))
			madvise((uint8_t *)consumer->ring +
					(size_t)trim->end_chunk * MT_CHUNK_BYTES,
				(size_t)MT_TRIM_CHUNKS * MT_CHUNK_BYTES, MADV_REMOVE);
		mt_consumer_end_trim(consumer);
	}
}
