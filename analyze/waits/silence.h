/* Divides the silence between two actions of a process into waiting and its own time. */
#ifndef MT_ANALYZE_WAITS_SILENCE_H
#define MT_ANALYZE_WAITS_SILENCE_H

#include "analyze/waits/wait.h"

/* A post or a poll. */
struct mt_act {
	const struct mt_origin *origin;
	const struct mt_origin *peer; /* whom it sends to; of a poll, see struct mt_wait */
	uint64_t sequence;
	int64_t at_ns;
	int64_t ready_ns; /* of a poll: when the NIC wrote the CQE, or at_ns if that is unknown */
	uint32_t bytes; /* that it sent to a peer or received from one */
	uint32_t connection; /* of a poll: 1 more than its index, or 0 */
	uint8_t action; /* enum mt_action */
	uint8_t cause; /* of a poll: enum mt_wait_cause */
	bool after_break; /* the silence before it does not count */
};

/* In bytes of data, and in messages of any size. */
struct mt_balance {
	uint64_t bulk_bytes, messages;
};

/*
 * How long a completion usually lies before a process that waits for it has polled it: a
 * microsecond if it spins, and far longer if it naps or shares its core. It is kept for the whole
 * job, because a rank that is always late never shows its own.
 */
struct mt_reaction {
	double median_ns;
	uint64_t samples;
};

/* Set reaction, and leave the rest zero. */
struct mt_silence {
	struct mt_reaction *reaction;
	int64_t start_ns; /* its previous action */
	bool started; /* it has sent or polled something */
	struct mt_arrival needed, last; /* in this silence, unless their writer is NULL */
	int64_t unneeded_ns; /* the first arrival after the needed one, if has_unneeded */
	bool has_unneeded;
	const struct mt_origin *surplus_writer; /* of data among those */
	bool surplus_flagged, piled_up; /* its flag has followed; and more data after that */
	const struct mt_origin *data_writer; /* the last that wrote data to it */
	bool answers_writer; /* it has ever sent data back to that one */
	bool sends_first; /* it has ever sent more data than it had been given */
	uint32_t doubtful_acts; /* how many more follow an unplaced write closely */
	struct mt_balance in, out;
	uint32_t largest_bytes;
	enum mt_wait_cause polled_cause; /* since its previous send */
	uint64_t polled_sequence;
};

int64_t mt_reaction_prompt_ns(const struct mt_reaction *reaction);
/* Whether a poll followed its CQE promptly only because the job is usually that slow to react. */
bool mt_prompt_by_reaction(const struct mt_wait *wait);
/* Arrivals and actions must come in order of time. */
void mt_silence_add(struct mt_silence *silence, const struct mt_arrival *arrival);
void mt_silence_end(struct mt_silence *silence, const struct mt_act *act, struct mt_wait *wait);

#endif
