/*
 * What blame needs of a rank's peers and a summary cannot know: when their writes came, whether
 * they had a receive posted, and who else sent to them. So each end keeps samples of its own half,
 * and the halves meet when the summaries are read together (docs/summaries.md).
 */
#ifndef MT_ANALYZE_BLAME_SAMPLES_H
#define MT_ANALYZE_BLAME_SAMPLES_H

#include "analyze/waits/silence.h"
#include "decode/host_offsets.h"

#define MT_TRANSFERS_KEPT 16
#define MT_RANGE_SAMPLES_MAX 256

/* A silence that may be own time, as far as the processes that were read with it show. */
struct mt_silence_sample {
	int64_t at_ns, waited_ns, own_ns, unanswered_ns; /* as in struct mt_wait */
	int64_t lay_ns; /* of a poll: since its CQE was written */
	struct mt_balance in, out; /* before the action */
	uint32_t bytes, largest_bytes;
	uint8_t action; /* enum mt_action */
	bool may_be_wait, answers_writer;
};

/* The silences of one range of lengths. */
struct mt_silence_range {
	uint64_t count;
	size_t sample_count;
	struct mt_silence_sample samples[MT_RANGE_SAMPLES_MAX]; /* the first, and then the latest */
};

/* A write or an atomic that gave the peer no completion. Its time is on the writer's clock. */
struct mt_write_sample {
	int64_t arrived_ns;
	int64_t sooner_ns; /* it may have arrived this much before */
	struct mt_balance sent; /* of such writes on its connection, up to and with this one */
	uint32_t bytes;
};

/* The latest messages of data of some kind. */
struct mt_transfers {
	uint64_t
		count; /* of all of that kind. The next takes the place count % MT_TRANSFERS_KEPT */
	struct mt_transfer {
		int64_t done_ns, length_ns;
		uint64_t bytes;
	} latest[MT_TRANSFERS_KEPT];
};

/* All zero is empty. Release with free(samples.writes.items). */
struct mt_connection_samples {
	bool peer_was_read; /* in the same batch */
	int64_t message_waits_ns, completion_waits_ns; /* of its process, for this connection's */
	uint64_t data_receives;
	struct mt_transfers
		bare; /* of those, the ones that were alone in their queue, from the post */
	struct mt_transfers sends; /* covered runs of data, from their start */
	struct mt_message_times sent, received;
	/* In order: the first, the last, and those at each end of some gaps between writes. */
	MT_VEC(struct mt_write_sample) writes;
};

void mt_code_silence_range(struct mt_codec *codec, struct mt_silence_range *range);
/* In loading, samples may be one that has been loaded before. */
void mt_code_connection_samples(struct mt_codec *codec, struct mt_connection_samples *samples);

#endif
