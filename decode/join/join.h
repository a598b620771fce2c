/* The one join: records in, requests out, with queues, regions and clocks kept on the way. */
#ifndef MT_DECODE_JOIN_JOIN_H
#define MT_DECODE_JOIN_JOIN_H

#include "base/pool.h"
#include "decode/filter.h"
#include "trace/source.h"

/*
 * The limits of an input with one process, unless the options give others. At any one of them, the
 * largest reader takes nearly 256 MB. limits.c has what each further process adds.
 */
#define MT_QUEUES_MAX 100000
#define MT_REGIONS_MAX 250000
/*
 * Past this much memory in pending requests, a queue's oldest send retires as MT_LOST, and a new
 * receive is not kept: it becomes a request when it completes.
 */
#define MT_PENDING_BYTES_MAX (128 << 20)
/* For each queue that is allowed. Past that, requests have no connection. */
#define MT_CONNECTIONS_PER_QUEUE 2
/* Past this many QPs, SRQs and CQs at once, further ones are not listed as live. */
#define MT_LIVE_QUEUES_MAX 250000
/* How many regions are remembered after they were freed. */
#define MT_FREED_REGIONS_MAX 65536

enum mt_stamp_format {
	MT_STAMP_AUTO,
	MT_STAMP_CYCLES,
	MT_STAMP_REALTIME
};

struct mt_join_options {
	const struct mt_filter *filter; /* may be NULL; the hooks see only what it selects */
	struct mt_pool *pool; /* for the analyses; may be NULL */
	uint64_t clock_khz; /* overrides the trace's; 0 if not given */
	uint64_t fallback_khz; /* for when neither gives a rate; see mt_join_notes */
	uint32_t max_queues, max_regions; /* 0 for the default */
	uint64_t max_pending_bytes; /* likewise */
	enum mt_stamp_format stamp_format;
	/* For CQEs alone: a log's WQEs are only counted, and there are no requests. */
	bool completions_only;
	bool without_peers; /* nothing will ask for them, so those that no record names are not
			       inferred */
	bool reads_all; /* no index is to be used */
};

/*
 * Each may be NULL, and returns 0 or a negative errno, which ends the join. An entry comes before
 * the request that it posts or completes. Every request is posted once and then retired once, at
 * the same address. Both come together if it has no posting, or if the filter needs its outcome.
 * A queue's sends retire in order, unless aborted. A request is valid until retired returns; an
 * entry, during the call.
 */
struct mt_join_hooks {
	int (*entry)(void *arg, const struct mt_entry *entry, struct mt_error *err);
	int (*posted)(void *arg, const struct mt_request *request, struct mt_error *err);
	int (*retired)(void *arg, const struct mt_request *request, struct mt_error *err);
	void *arg;
};

/* What the user should be told about the records so far. */
struct mt_join_notes {
	uint64_t entries; /* before the filter */
	uint64_t objects; /* other than losses */
	uint64_t lost_entries; /* as far as they were counted */
	uint64_t losses; /* records of loss, except MT_LOSS_WINDOW and MT_LOSS_FALLBACK */
	uint64_t compressed_cqes; /* each stands for completions that cannot be joined */
	uint64_t page_faults; /* receives that met a page fault, and were posted again */
	/* NIC times that are tied to the host's by clock samples, and by posts and polls alone. */
	uint64_t sampled_times, bounded_times;
	uint64_t aborted_wqes;
	uint64_t evicted_requests; /* past the limit on pending requests */
	uint64_t pending_limit_bytes; /* when the last of them was */
	uint64_t unmatched_flows; /* captured flows of a recorded QP, but outside its life */
	uint64_t untracked_objects; /* past MT_LIVE_QUEUES_MAX */
	uint32_t runs; /* the highest run seen */
	bool connections_cut; /* their limit was met */
	/* The filter names ranks, hosts or NICs, and no record is of those. */
	bool no_origin_selected;
	bool finished;
	bool still_written; /* a recorder of the input is still running */
	bool snapshot; /* some entry is from one */
	bool simulated; /* some entry is the software device's */
	bool replayed; /* some entry is a replay's */
	bool unknown_rate; /* some timestamp was not converted, or only by fallback_khz */
	bool guessed_realtime; /* some timestamp was taken for real time from its value */
	bool timed; /* some entry has a time */
	bool untimed; /* none has, though the filter asks for one; set at the finish */
};

/* For the notes of two joins over different ranks. */
void mt_join_notes_merge(struct mt_join_notes *into, const struct mt_join_notes *from);

struct mt_join;

int mt_join_new(const struct mt_join_options *options, const struct mt_join_hooks *hooks,
		struct mt_join **join, struct mt_error *err);
/* Before the first record. */
void mt_join_set_hooks(struct mt_join *join, const struct mt_join_hooks *hooks);
/*
 * Before the first record: each adds zeroed room behind every queue, or every request, and returns
 * its offset from that structure.
 */
size_t mt_join_extend_queues(struct mt_join *join, size_t bytes);
size_t mt_join_extend_requests(struct mt_join *join, size_t bytes);
/* Its own part of a selection: what its filter needs. False if every record has to be pushed. */
bool mt_join_selection(const struct mt_join *join, struct mt_block_selection *selection);
/* It is faster with many records at once, where the queues are many. */
int mt_join_push(struct mt_join *join, const struct mt_record *records, size_t count,
		 struct mt_error *err);
/* Retires all that is pending as MT_OUTSTANDING, and infers the peers that no record names. */
int mt_join_finish(struct mt_join *join, struct mt_error *err);
/* The origins must still be there. */
void mt_join_free(struct mt_join *join);

/* All of these describe the records pushed so far, and may be called from a hook. */
const struct mt_join_notes *mt_join_notes(const struct mt_join *join);
/* The host time that is time 0, or 0 if no record had one. */
uint64_t mt_join_start_ns(const struct mt_join *join);
/* Grows whenever entries may be missing: at a loss, or at a jump in a queue's indices. */
uint64_t mt_join_gaps(const struct mt_join *join);
size_t mt_join_queue_count(const struct mt_join *join);
const struct mt_queue *mt_join_queue(const struct mt_join *join, size_t index);
size_t mt_join_connection_count(const struct mt_join *join);
const struct mt_connection *mt_join_connection(const struct mt_join *join, size_t index);
/* In order of creation. The caller frees the array, which is valid until the next push. */
int mt_join_live_objects(const struct mt_join *join, struct mt_live_object **objects, size_t *count,
			 struct mt_error *err);
/* The latest region, live or freed, with that lkey or rkey; or NULL. Valid until the next push. */
const struct mt_region *mt_join_region(const struct mt_join *join, const struct mt_origin *origin,
				       uint32_t key);
/* The same, but not one that was registered only after at_ns on the clock of user. */
const struct mt_region *mt_join_region_at(const struct mt_join *join,
					  const struct mt_origin *origin, uint32_t key,
					  const struct mt_origin *user, int64_t at_ns);
/* The latest device record of an origin, or NULL. Valid until the next push. */
const struct mt_device_data *mt_join_device(const struct mt_join *join,
					    const struct mt_origin *origin);

#endif
