/* From a trace to a layout and its scripts, in two readings. It needs no device. */
#ifndef MT_REPLAY_PLAN_PLAN_H
#define MT_REPLAY_PLAN_PLAN_H

#include <signal.h>

#include "decode/pass.h"
#include "replay/script/script.h"

#define MT_MEMORY_DEFAULT (UINT64_C(1) << 30)
#define MT_MEMORY_MIN (UINT64_C(64) << 10)
#define MT_ASSUMED_KHZ 1000000
#define MT_NO_GAP_LIMIT (-1)

enum mt_hosting {
	MT_LOOPED_BACK, /* one process has both ends of every connection */
	MT_TWO_HOSTS, /* two have one end each */
	MT_PER_RANK, /* each rank has a process */
};

struct mt_plan_options {
	struct mt_join_options join;
	struct mt_overrides overrides;
	const struct mt_limits *limits; /* NULL if there is no device */
	const volatile sig_atomic_t *stop; /* may be NULL */
	enum mt_mode mode;
	double speed;
	int64_t max_gap_ns;
	uint64_t memory_bytes; /* 0 for the default, which grows to hold the largest message */
	uint32_t loops;
	enum mt_hosting hosting;
	uint32_t hosts; /* per rank: how many processes there are, or 0 for as many as it takes */
	uint32_t nic_count; /* how many devices each has; 0 is 1 */
	const char *const *nic_names; /* NULL if there is one */
	bool verify;
	bool dc_as_rc; /* even where the device has DC */
};

static inline bool mt_plan_keeps_dc(const struct mt_plan_options *options)
{
	return !options->dc_as_rc && (!options->limits || options->limits->dc);
}

/* How a replayed request differs from the recorded one. */
enum mt_change {
	MT_UNCHANGED,
	MT_SKIP_FAILED,
	MT_SKIP_LOCAL,
	MT_SKIP_ETHERNET,
	MT_SKIP_NO_LENGTH,
	MT_SKIP_MALFORMED,
	MT_SKIP_NO_ATOMICS,
	MT_FIRST_SUBSTITUTION,
	MT_AS_RC = MT_FIRST_SUBSTITUTION,
	MT_WITHOUT_INVALIDATE,
	MT_WITHOUT_MASK,
	MT_AS_CAPTURED,
	MT_SHORTENED,
	MT_FEWER_SGES,
	MT_SIGNALED_TAIL,
	MT_CHANGE_COUNT,
};

struct mt_change_words {
	const char *name; /* for JSON */
	const char *text; /* follows "N requests" */
};

extern const struct mt_change_words mt_change_words[MT_CHANGE_COUNT];

static inline bool mt_change_skips(enum mt_change change)
{
	return change != MT_UNCHANGED && change < MT_FIRST_SUBSTITUTION;
}

struct mt_amount {
	uint64_t requests, bytes;
};

static inline void mt_amount_add(struct mt_amount *amount, uint64_t bytes)
{
	amount->requests++;
	amount->bytes += bytes;
}

/* An end as the trace knew it. For showing only. */
struct mt_replay_qp_source {
	const struct mt_origin *origin; /* NULL for a stand-in */
	uint32_t qpn;
	bool peer_inferred;
};

/* All counts are for one loop. */
struct mt_plan {
	struct mt_layout layout;
	struct mt_scripts scripts;
	MT_VEC(struct mt_replay_qp_source) sources; /* by end */
	MT_VEC(int32_t) ranks; /* by host: the rank that it plays */
	enum mt_hosting hosting;
	uint64_t buffer_bytes; /* the most that one host has */
	/* The most ranks, and the most NICs, of the trace that one port of the replay has. */
	uint32_t ranks_on_a_port, nics_on_a_port;
	uint32_t
		processes_on_a_port; /* of the replay, the most; the caller sets it once it knows */
	bool stand_ins_share_a_port; /* with a rank, though each rank has a process */
	uint64_t awaited_writes;
	uint64_t unsure_waits;
	uint64_t circular_waits; /* of those, how many could never have ended, and are left out */
	uint64_t early_inputs; /* waits that are left out, as only a slow link made them look needed
				*/
	uint64_t own_ns; /* in dependent mode: the think times of the thread that has the most */

	struct mt_amount recorded; /* each message of the trace once, with those that are skipped */
	struct mt_amount planned;
	struct mt_amount by_op[MT_OP_RECV];
	uint64_t changes[MT_CHANGE_COUNT];
	uint64_t from_receives; /* sends that are known only by what they caused */
	uint64_t from_completions; /* requests whose post time is estimated */
	uint64_t untimed; /* requests near which there is no time at all */
	uint32_t inferred_pairs, guessed_types, threads, shared_queues;
	uint32_t runs; /* of a log */
	bool assumed_rate; /* some time rests on MT_ASSUMED_KHZ */
	bool ordering_assumed; /* the input has none of the MRs that its requests use */
	bool fewer_receive_buffers; /* than were recorded, to fit the memory */
	bool folded; /* offsets wrap around, to fit the memory */

	/* From the first post; after max_gap_ns, but before speed and loops. */
	uint64_t last_post_ns, last_event_ns;
	uint64_t gaps_cut, cut_ns;
	struct mt_join_notes notes;
};

/* Fails with -ENODATA if nothing can be replayed. Free the plan either way. */
int mt_plan_make(const struct mt_source_factory *input, const struct mt_plan_options *options,
		 struct mt_plan *plan, struct mt_error *err);
void mt_plan_free(struct mt_plan *plan);

#endif
