/*
 * How far two hosts' clocks are apart, from summaries. Each end of a connection keeps when some of
 * its messages completed, and picks them by their number alone, so both ends have the same ones.
 * decode/peer_clock.h does the same while entries are read.
 */
#ifndef MT_DECODE_HOST_OFFSETS_H
#define MT_DECODE_HOST_OFFSETS_H

#include "decode/codec.h"

#define MT_SPREAD_MESSAGES 24
#define MT_LAST_MESSAGES 8

struct mt_timed_message {
	uint64_t ordinal; /* from 1, among those that took a receive */
	int64_t done_ns;
	uint32_t bytes;
};

/* What one end sent, or received. All zero is empty. */
struct mt_message_times {
	/* Those whose ordinal is 1 more than a multiple of 2 to the power of shift; then the last.
	 */
	struct mt_timed_message spread[MT_SPREAD_MESSAGES], last[MT_LAST_MESSAGES];
	uint32_t count, shift;
};

void mt_message_times_add(struct mt_message_times *times, struct mt_timed_message message);
void mt_code_message_times(struct mt_codec *codec, struct mt_message_times *times);

/* All zero is empty. */
struct mt_host_offsets {
	struct mt_map pairs;
};

/* For the two ends of one direction of a connection. False when out of memory. */
bool mt_host_offsets_add(struct mt_host_offsets *offsets, const struct mt_origin *sender,
			 const struct mt_message_times *sent, const struct mt_origin *receiver,
			 const struct mt_message_times *received);
/* After the last of those. */
void mt_host_offsets_sort(struct mt_host_offsets *offsets);
void mt_host_offsets_free(struct mt_host_offsets *offsets);

struct mt_host_offset {
	bool known;
	int64_t ns; /* to's clock less from's; 0 unless known */
	int64_t error_ns; /* by how much the nearest messages miss the line through their neighbours
			   */
};

/* At about that time on either clock. */
struct mt_host_offset mt_host_offset_at(const struct mt_host_offsets *offsets,
					const struct mt_origin *from, const struct mt_origin *to,
					int64_t at_ns);

#endif
