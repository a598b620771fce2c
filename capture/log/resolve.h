/* Takes candidates from the backlog, and decides which are records, whose, and of which run. */
#ifndef MT_CAPTURE_LOG_RESOLVE_H
#define MT_CAPTURE_LOG_RESOLVE_H

#include "capture/log/losses.h"
#include "capture/log/sequence.h"

/* Threads can come between the two prints of an error CQE. */
#define MT_ECHOES 8
#define MT_ECHO_LOOKAHEAD 16

/* The lines that share a prefix: a rank, a host, or all that have none. */
struct mt_log_writer {
	struct mt_origin like; /* with the current run */
	const struct mt_origin *origin; /* of its MLX5_DEBUG records; NULL until the run has one */
	struct mt_log_sequence sequence;
};

/* An error CQE that its printer is about to repeat. */
struct mt_echo {
	uint64_t writer_key;
	uint8_t cqe[MT_CQE_BYTES];
	bool debug;
	bool awaited;
};

enum mt_input_state {
	MT_MORE_COMES,
	MT_PAUSED, /* whole records do not wait */
	MT_ENDED,
};

struct mt_resolver {
	struct mt_source_context context;
	const struct mt_origin *private_origin; /* of every record, or NULL */
	struct mt_log_writer plain;
	struct mt_map writers; /* the others, by key */
	struct mt_log_losses losses;
	struct mt_echo echoes[MT_ECHOES];
	uint64_t echo_count;
	uint64_t dumps, error_lines; /* given out, not counting mt_resolver_at_once() */
	uint32_t first_run; /* of a writer that is new */
	bool after_damage;
	bool told_interleaved;
	bool ending_run; /* the file was replaced */
	struct mt_record ending;
	uint32_t ending_event;
};

void mt_resolver_init(struct mt_resolver *resolver, const struct mt_source_context *context,
		      const struct mt_origin *private_origin);
void mt_resolver_free(struct mt_resolver *resolver);

/* For an exact record with nothing ahead of it. If nothing is in doubt, sets its origin. */
static inline bool mt_resolver_at_once(struct mt_resolver *resolver, struct mt_record *record)
{
	const struct mt_sequence_queue *queue;

	if (record->kind == MT_CQE && mt_cqe_is_error(record->data))
		return false;
	if (resolver->private_origin) {
		record->origin = resolver->private_origin;
		return true;
	}
	if (!resolver->plain.origin || resolver->after_damage)
		return false;
	queue = mt_sequence_continue(&resolver->plain.sequence, record);
	if (!queue)
		return false;
	record->origin = resolver->plain.origin;
	record->generation = record->kind == MT_SEND_WQE ? queue->generation : 0;
	return true;
}

/* Returns 1 with a record, 0 if none can be given yet, or a negative errno. */
int mt_resolver_next(struct mt_resolver *resolver, struct mt_log_backlog *backlog,
		     enum mt_input_state input_state, const struct mt_record **record,
		     struct mt_error *err);
/* What follows is another file. */
void mt_resolver_restart(struct mt_resolver *resolver);

#endif
