/* Processes, queues and memory regions, each with its lifetime. The join keeps them up to date. */
#ifndef MT_DECODE_OBJECT_H
#define MT_DECODE_OBJECT_H

#include "decode/clock.h"
#include "trace/record.h"

struct mt_connection;

struct mt_process {
	int64_t start_ns, end_ns; /* MT_NO_TIME unless recorded */
	int64_t latest_ns; /* of its records; a running recorder writes ten a second. Or MT_NO_TIME
			    */
	/* Where its own records stop, if its trace is cut short; or MT_NO_TIME. */
	int64_t cut_ns;
	/* A request posted within these times may have had its completion in a gap. */
	int64_t unsure_from_ns, unsure_to_ns;
	enum mt_ending ending;
	uint32_t code; /* the exit status or the signal */
	bool ended;
};

/*
 * One life of a QP, or of an SRQ: a number that is used again makes another. It stays valid until
 * the join is freed. Its times are MT_NO_TIME unless that has happened and was recorded.
 */
struct mt_queue {
	const struct mt_origin *origin;
	const struct mt_process *process;
	const struct mt_qp_data *attr; /* from its latest record; NULL if none, or an SRQ */
	struct mt_queue *srq; /* where its receives are posted, if not here */
	const struct mt_connection *connection; /* its latest, datagrams aside; or NULL */
	int64_t created_ns, destroyed_ns;
	/* These two are cleared when the QP is made ready again. */
	int64_t error_ns; /* since when the program has known that it is in the error state */
	int64_t stopped_ns; /* when the program moved it there, if nothing had failed before */
	uint32_t index; /* dense, from 0, in order of appearance */
	uint32_t number, generation;
	uint32_t send_cqn, recv_cqn; /* MT_NO_NUMBER until known */
	uint32_t sends_pending, recvs_pending;
	enum mt_qp_type type;
	bool type_guessed;
	bool is_srq;
	bool is_wire; /* a flow of packets */
	bool was_reset;
	bool closed; /* destroyed, or its process ended */
};

/* When it was destroyed, or else when its process ended; or MT_NO_TIME. */
static inline int64_t mt_queue_end_ns(const struct mt_queue *queue)
{
	return queue->destroyed_ns != MT_NO_TIME ? queue->destroyed_ns : queue->process->end_ns;
}

/* One registration. ibv_rereg_mr() ends it and starts another. */
struct mt_region {
	const struct mt_origin *origin;
	struct mt_mr_data attr; /* attr.site is its registration */
	struct mt_site freed_site;
	int64_t registered_ns, freed_ns;
	uint32_t registered_tid, freed_tid;
	uint64_t serial; /* from 1, in order of creation among all objects */
	uint64_t earlier_serial; /* of the region that had its lkey before, or 0 */
	bool freed;
};

/* Whether it is known to have ended by that time on the clock of that origin. */
static inline bool mt_region_freed_by(const struct mt_region *region,
				      const struct mt_origin *origin, int64_t at_ns)
{
	return region->freed && region->freed_ns != MT_NO_TIME && at_ns != MT_NO_TIME &&
	       region->freed_ns <= at_ns && mt_same_clock(origin, region->origin);
}

/* Whether it is known to have been registered only after that time. */
static inline bool mt_region_made_after(const struct mt_region *region,
					const struct mt_origin *origin, int64_t at_ns)
{
	return at_ns != MT_NO_TIME && region->registered_ns > at_ns &&
	       mt_same_clock(origin, region->origin);
}

/* A QP, SRQ, CQ or MR that was created in the trace and has not been destroyed. */
struct mt_live_object {
	const struct mt_origin *origin;
	const struct mt_process *process;
	const struct mt_site *site; /* of its creation */
	const struct mt_mr_data *mr; /* NULL unless it is an MR */
	int64_t created_ns;
	uint64_t serial; /* as a region's */
	uint32_t number;
	enum mt_kind kind;
};

#endif
