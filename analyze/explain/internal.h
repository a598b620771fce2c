/* What the parts of the diagnosis share. */
#ifndef MT_ANALYZE_EXPLAIN_INTERNAL_H
#define MT_ANALYZE_EXPLAIN_INTERNAL_H

#include "analyze/explain/causes.h"
#include "analyze/explain/diagnosis.h"

/* How many errors wait for a line that repeats them, and how many WQEs for their CQE. */
#define MT_RECENT_ERRORS 32
#define MT_RECENT_WQES 16
#define MT_ECHOES_MAX 4
/* How many pairs of GIDs are kept, to find the two ends of a path. */
#define MT_LOGGED_ENDS_MAX 16384

/* The last sends of a queue, or its last receives. */
struct mt_history {
	struct mt_request_ref *refs; /* MT_EARLIER_MAX of them, or NULL */
	uint64_t count;
};

struct mt_queue_notes {
	struct mt_history histories[2]; /* of sends, and of receives */
	struct mt_outstanding *outstanding; /* NULL if nothing was outstanding */
	uint64_t flushes;
	int64_t last_completion_ns; /* valid if has_completion */
	bool has_completion;
	/* 1 + the place of the failure that its first error is counted in, or 0. */
	uint8_t failure, concluded_failure;
};

struct mt_outstanding {
	struct mt_request_ref oldest;
	uint64_t sends, signaled_sends, receives;
	const struct mt_connection *connection; /* of the oldest, or NULL */
	int64_t ended_ns;
	bool stopped; /* the program had moved the QP to the error state */
};

struct mt_recent_error {
	struct mt_error_report report;
	struct mt_failure_context context;
	uint64_t reporters[MT_ECHOES_MAX]; /* hashes of those whose lines repeated it */
	uint32_t reporter_count;
	bool echo; /* a line about an error that was dumped too */
};

/* The first error that a log has from one GID to another. */
struct mt_logged_end {
	const struct mt_origin *origin;
	uint64_t line;
	uint8_t status;
};

struct mt_logged_clue {
	const struct mt_origin *origin; /* NULL if there is none */
	uint64_t line;
	struct mt_clue_line_data data;
};

struct mt_diagnosis {
	struct mt_analysis analysis; /* it uses the audit */
	/* An update draws the conclusions in a copy of this, which shares what this points to. */
	struct mt_diagnosis *concluded;
	struct mt_diagnosis_result result;
	uint32_t histories; /* queues that have one */
	int64_t now_ns; /* the latest time seen */
	uint64_t postings, signature_errors;

	struct mt_failure failures[MT_FAILURES_MAX];
	struct mt_recent_error recent[MT_RECENT_ERRORS], first_flush;
	uint64_t recent_count;
	struct mt_recent_error *awaiting; /* its request retires next */
	struct mt_recent_error *last_dump; /* if no other CQE or WQE has come since */
	struct mt_kept_record wqes[MT_RECENT_WQES];
	uint64_t wqe_count;
	MT_VEC(struct mt_request_ref) lone_wqes; /* that were paired here and not by the join */
	uint64_t unlisted_errors, ordered_flushes;

	struct mt_map logged_ends; /* by the hashes of the two GIDs */
	struct mt_logged_clue clues[MT_CLUE_COUNT]; /* the first of each kind */
	uint64_t notices; /* events and failed calls so far */
	bool watches_calls; /* some process has not posted since a call failed */

	const struct mt_queue *stalled; /* that of the first stall */

	struct mt_map open_delays; /* by the request's sequence */
	struct mt_delay failed_delays[MT_DELAYS_MAX];
	uint32_t failed_delay_count;
	/* The first fatal one that met no request; it has no event if there was none. */
	struct mt_delay stray_nak;

	struct mt_stack stop_stack; /* of the first call that moved a QP to the error state */
};

static inline struct mt_queue_notes *mt_notes_of(const struct mt_diagnosis *diagnosis,
						 const struct mt_queue *queue)
{
	return mt_queue_data(&diagnosis->analysis, queue);
}

static inline const struct mt_analysis *mt_skew_of(const struct mt_diagnosis *diagnosis)
{
	return diagnosis->analysis.used->used;
}

/* While concluding: the failure that the queue's first error is counted in. Both may be NULL. */
static inline const struct mt_failure *mt_failure_of(const struct mt_diagnosis *diagnosis,
						     const struct mt_queue *queue)
{
	const uint8_t place = queue ? mt_notes_of(diagnosis, queue)->concluded_failure : 0;

	return place ? &diagnosis->failures[place - 1] : NULL;
}

/* clues.c. Tells of a peer that was gone before at_ns on the queue's clock. False if it was not. */
bool mt_tell_peer_gone(const struct mt_diagnosis *diagnosis, const struct mt_queue *queue,
		       const struct mt_queue *peer, int64_t at_ns, struct mt_text *text);

/* Of its address, without the TCP port that NCCL appends. */
static inline size_t mt_peer_length(const char *peer)
{
	return strcspn(peer, "<");
}

/* One of them may be the full name, or unknown. */
static inline bool mt_maybe_one_host(const char *a, const char *b)
{
	const size_t length = strcspn(a, ".");

	return !a[0] || !b[0] || (length == strcspn(b, ".") && !strncmp(a, b, length));
}

/* "; line 4 of a.log", with what is known. */
static inline void mt_append_line(struct mt_text *text, const struct mt_origin *origin,
				  uint64_t line)
{
	if (line)
		mt_text_append(text, "; %s %llu", origin->method == MT_BY_PCAP ? "packet" : "line",
			       (unsigned long long)line);
	if (origin->file)
		mt_text_append(text, "%s %s", line ? " of" : "; in", origin->file);
}

/* diagnosis.c. Gives one of a queue's two room, unless too many have. False when out of memory. */
bool mt_history_start(struct mt_diagnosis *diagnosis, struct mt_history histories[2], bool receive);

/* errors.c */
int mt_errors_entry(struct mt_diagnosis *diagnosis, const struct mt_entry *entry,
		    struct mt_error *err);
int mt_errors_retired(struct mt_diagnosis *diagnosis, const struct mt_request *request,
		      struct mt_error *err);
void mt_errors_finish(struct mt_diagnosis *diagnosis);

/* order.c. Puts the likely origin first, and returns what to call it. */
const char *mt_order_failures(struct mt_diagnosis *diagnosis);

/* wording.c */
void mt_word_failure(const struct mt_diagnosis *diagnosis, const struct mt_join *join,
		     const char *label, struct mt_failure *failure);

/* clues.c. True if one of them is the cause. */
bool mt_tell_clues(const struct mt_diagnosis *diagnosis, struct mt_failure *failure);

/* hang.c. The headline and advice, if a rank hung or died; false otherwise. */
bool mt_hang_conclude(struct mt_diagnosis *diagnosis);
/* After mt_stalls_conclude(): of ranks that wait with no culprit. */
void mt_hang_tell_standstill(struct mt_diagnosis *diagnosis);
/* For receives that were left waiting. */
const char *mt_hang_next_step(const struct mt_diagnosis *diagnosis);

/* stalls.c */
int mt_stalls_retired(struct mt_diagnosis *diagnosis, const struct mt_request *request,
		      struct mt_error *err);
void mt_stalls_finish(struct mt_diagnosis *diagnosis, const struct mt_join *join);
/* The headline and advice for an input with no error. */
void mt_stalls_conclude(struct mt_diagnosis *diagnosis, const struct mt_join *join);

/* delays.c */
int mt_delays_entry(struct mt_diagnosis *diagnosis, const struct mt_entry *entry,
		    struct mt_error *err);
void mt_delays_retired(struct mt_diagnosis *diagnosis, const struct mt_request *request);
void mt_delays_finish(struct mt_diagnosis *diagnosis);
void mt_append_delay_events(struct mt_text *text, const struct mt_delay *delay);

/* events.c */
void mt_events_entry(struct mt_diagnosis *diagnosis, const struct mt_entry *entry);
void mt_events_finish(struct mt_diagnosis *diagnosis);
/* For when a fatal event is the first error. */
void mt_events_conclude(struct mt_diagnosis *diagnosis, const struct mt_async *async);

/* calls.c */
enum mt_call_symptom mt_call_symptom(const struct mt_failed_call_data *call);
void mt_calls_entry(struct mt_diagnosis *diagnosis, const struct mt_entry *entry);
/* For every other entry, while watches_calls is set. */
void mt_calls_watch(struct mt_diagnosis *diagnosis, const struct mt_entry *entry);
/* Returns the first that its program did not get past, or NULL. */
const struct mt_failed_call *mt_calls_finish(struct mt_diagnosis *diagnosis);
void mt_calls_conclude(struct mt_diagnosis *diagnosis, const struct mt_failed_call *call);

/* evidence.c. Signs are of enum mt_sign. origin and line are those of the error in question. */
void mt_evidence_entry(struct mt_diagnosis *diagnosis, const struct mt_entry *entry);
uint32_t mt_input_signs(const struct mt_diagnosis *diagnosis, const struct mt_origin *origin,
			uint64_t line);
uint32_t mt_reporter_signs(const char *reporter);
uint32_t mt_connection_signs(const struct mt_connection *connection);
struct mt_cause_evidence mt_evidence_of(const struct mt_diagnosis *diagnosis,
					const struct mt_failure *failure, bool may_be_mlx5);
void mt_tell_logged_clues(const struct mt_diagnosis *diagnosis, const struct mt_origin *origin,
			  uint64_t line, struct mt_text_list *facts);

/* addresses.c. flags are of enum mt_error_line_flag. */
uint32_t mt_address_signs(const uint8_t gid[16], const uint8_t peer_gid[16], uint32_t flags);
void mt_tell_addresses(const uint8_t gid[16], const uint8_t peer_gid[16], uint32_t flags,
		       struct mt_text_list *facts);
int mt_addresses_note(struct mt_diagnosis *diagnosis, const struct mt_error_report *report,
		      struct mt_error *err);
/* The error that has this one's GIDs the other way round, or NULL. */
const struct mt_logged_end *mt_other_end(const struct mt_diagnosis *diagnosis,
					 const struct mt_error_line_data *error);

/* peer.c */
uint32_t mt_link_flags(const struct mt_join *join, const struct mt_origin *origin);
/* Adds to the first report what the records of its request, QP and peer say. */
void mt_complete_report(const struct mt_diagnosis *diagnosis, struct mt_failure *failure);
void mt_tell_of_logged_peer(const struct mt_diagnosis *diagnosis, struct mt_failure *failure);

/* ends.c. True if one of the mismatches is the cause. */
bool mt_tell_mismatches(struct mt_failure *failure);
/* Those of connections that no failure's facts name. */
void mt_tell_other_mismatches(struct mt_diagnosis *diagnosis);

#endif
