#include "capture/log/resolve.h"

#include <inttypes.h>

#include "capture/log/runs.h"
#include "capture/log/splice.h"

/* How many candidates wait behind a dump that is open before they overtake it. */
#define HELD_MAX 8192
/* Past this many writers, MLX5_DEBUG records of new ones are taken as they come. */
#define SEQUENCED_WRITERS_MAX 8192

/* What a step returns when it has given no record, besides a negative errno. */
enum {
	WAIT = 0,
	GIVEN = 1,
	AGAIN = 2
};

void mt_resolver_init(struct mt_resolver *resolver, const struct mt_source_context *context,
		      const struct mt_origin *private_origin)
{
	*resolver = (struct mt_resolver){
		.context = *context,
		.private_origin = private_origin,
		.plain.like = { .run = 1, .rank = MT_NO_RANK, .method = MT_BY_LOG },
		.first_run = 1,
		.ending_event = MT_DESTROY,
	};
}

static void free_writer(void *writer)
{
	mt_sequence_clear(&((struct mt_log_writer *)writer)->sequence);
	free(writer);
}

void mt_resolver_free(struct mt_resolver *resolver)
{
	mt_sequence_clear(&resolver->plain.sequence);
	mt_map_free(&resolver->writers, free_writer);
}

static struct mt_log_writer *find_writer(struct mt_resolver *resolver,
					 const struct mt_candidate *candidate)
{
	if (!candidate->writer_key)
		return &resolver->plain;
	return mt_map_get(&resolver->writers, candidate->writer_key, 0);
}

/* For an MLX5_DEBUG record. NULL when out of memory. */
static struct mt_log_writer *need_writer(struct mt_resolver *resolver,
					 const struct mt_candidate *candidate)
{
	struct mt_log_writer *writer = find_writer(resolver, candidate);

	if (!writer) {
		writer = calloc(1, sizeof(*writer));
		if (!writer || !mt_map_put(&resolver->writers, candidate->writer_key, 0, writer)) {
			free(writer);
			return NULL;
		}
		writer->like = candidate->writer;
		writer->like.run = resolver->first_run;
	}
	return writer;
}

static int need_origin(struct mt_resolver *resolver, struct mt_log_writer *writer,
		       struct mt_error *err)
{
	if (writer->origin)
		return 0;
	return mt_source_origin(&resolver->context, &writer->like, &writer->origin, err);
}

/* The writer of damaged text is unknown, so the loss goes to the current run. */
static int loss_origin(struct mt_resolver *resolver, const struct mt_origin **origin,
		       struct mt_error *err)
{
	*origin = resolver->private_origin ? resolver->private_origin : resolver->plain.origin;
	return *origin ? 0 :
			 mt_source_origin(&resolver->context, &resolver->plain.like, origin, err);
}

static int close_loss(struct mt_resolver *resolver, bool end, const struct mt_record **record,
		      struct mt_error *err)
{
	const struct mt_origin *origin;
	const int ret = loss_origin(resolver, &origin, err);

	if (ret)
		return ret;
	*record = mt_log_losses_close(&resolver->losses, origin, end);
	return *record ? GIVEN : AGAIN;
}

static int tell_interleaved(struct mt_resolver *resolver, uint64_t line,
			    const struct mt_record **record, struct mt_error *err)
{
	const struct mt_origin *origin;
	const int ret = loss_origin(resolver, &origin, err);

	if (ret)
		return ret;
	resolver->told_interleaved = true;
	*record = mt_loss_make(&resolver->losses.out, origin, MT_LOSS_INTERLEAVED, 0,
			       "from line %" PRIu64
			       ": threads interleaved their rows, so this log is "
			       "unreliable: a record that looks whole may hold another's rows. "
			       "'mlx5trace record' keeps threads apart",
			       line);
	resolver->losses.out.record.line = line;
	return GIVEN;
}

static int end_run(struct mt_resolver *resolver, struct mt_log_writer *writer, uint64_t line,
		   const struct mt_record **record)
{
	resolver->ending = (struct mt_record){
		.origin = writer->origin,
		.data = (const uint8_t *)&resolver->ending_event,
		.size = sizeof(resolver->ending_event),
		.line = line,
		.number = MT_NO_NUMBER,
		.kind = MT_PROCESS,
	};
	mt_sequence_clear(&writer->sequence);
	writer->origin = NULL;
	writer->like.run++;
	*record = &resolver->ending;
	return GIVEN;
}

/* libmlx5 dumps an error again after its debug dump; the kernel says it again in words. */
static bool is_echo(struct mt_resolver *resolver, const struct mt_candidate *candidate)
{
	const bool words = candidate->record.kind == MT_ERROR_LINE;
	struct mt_error_line_data line;

	if (words)
		mt_record_get(&candidate->record, &line, sizeof(line));
	for (size_t i = 0; i < MT_ECHOES; i++) {
		struct mt_echo *echo = &resolver->echoes[i];

		if (!echo->awaited || echo->debug == words ||
		    echo->writer_key != candidate->writer_key)
			continue;
		if (words ? mt_cqe_syndrome(echo->cqe) == line.syndrome &&
				    mt_cqe_vendor_syndrome(echo->cqe) == line.vendor_syndrome :
			    !memcmp(echo->cqe, candidate->bytes, MT_CQE_BYTES)) {
			echo->awaited = false;
			return true;
		}
	}
	return false;
}

static void await_echo(struct mt_resolver *resolver, const struct mt_candidate *candidate)
{
	const struct mt_record *record = &candidate->record;
	struct mt_echo *echo;

	if (record->kind != MT_CQE || record->size != MT_CQE_BYTES ||
	    !mt_cqe_is_error(record->data))
		return;
	/* Flushes come by the hundred, so they share one place. */
	if (mt_status_from_syndrome(record->data[55]) == MT_STATUS_FLUSH)
		echo = &resolver->echoes[0];
	else
		echo = &resolver->echoes[1 + resolver->echo_count++ % (MT_ECHOES - 1)];
	echo->writer_key = candidate->writer_key;
	echo->debug = candidate->marks & MT_CANDIDATE_DEBUG;
	echo->awaited = true;
	memcpy(echo->cqe, record->data, MT_CQE_BYTES);
}

static int give(struct mt_resolver *resolver, struct mt_log_backlog *backlog,
		const struct mt_record **record)
{
	struct mt_candidate *candidate = mt_backlog_at(backlog, 0);

	if (resolver->told_interleaved && candidate->marks & MT_CANDIDATE_DEBUG)
		candidate->record.flags |= MT_UNRELIABLE;
	await_echo(resolver, candidate);
	if (mt_kind_has_device_bytes(candidate->record.kind))
		resolver->dumps++;
	else
		resolver->error_lines += candidate->record.kind != MT_CLUE_LINE;
	resolver->after_damage = false;
	*record = &candidate->record;
	mt_backlog_pop(backlog);
	return GIVEN;
}

/* For a record that stands alone: an error dump, the kernel's WQE, an error in words. */
static int place_alone(struct mt_resolver *resolver, struct mt_candidate *candidate,
		       struct mt_error *err)
{
	struct mt_record *record = &candidate->record;
	struct mt_log_writer *writer = find_writer(resolver, candidate);
	struct mt_origin like = writer ? writer->like : candidate->writer;

	/*
	 * With only WQEs in the mask, this dump is the only print of the error, so it gets the
	 * origin of those WQEs.
	 */
	if (record->kind == MT_CQE && candidate->marks & MT_CANDIDATE_ECHO && writer &&
	    writer->origin && mt_sequence_find(&writer->sequence, mt_cqe_qpn(record->data))) {
		record->origin = writer->origin;
		return mt_sequence_add(&writer->sequence, record) ? 0 : mt_fail_memory(err);
	}
	if (!writer)
		like.run = resolver->first_run;
	if (candidate->host[0])
		memcpy(like.host, candidate->host, sizeof(like.host));
	memcpy(like.device, candidate->device, sizeof(like.device));
	return mt_source_origin(&resolver->context, &like, &record->origin, err);
}

static bool is_printed_again(const struct mt_log_backlog *backlog)
{
	const struct mt_candidate *first = mt_backlog_at(backlog, 0);

	for (size_t i = 1; i < MT_MIN(backlog->count, MT_ECHO_LOOKAHEAD); i++) {
		const struct mt_candidate *other = mt_backlog_at(backlog, i);

		if (other->state == MT_CANDIDATE_WHOLE && other->marks & MT_CANDIDATE_ECHO &&
		    other->writer_key == first->writer_key && other->record.kind == MT_CQE &&
		    !memcmp(other->bytes, first->bytes, MT_CQE_BYTES))
			return true;
	}
	return false;
}

static int resolve_debug(struct mt_resolver *resolver, struct mt_log_backlog *backlog,
			 enum mt_input_state input_state, const struct mt_record **record,
			 struct mt_error *err)
{
	struct mt_candidate *candidate = mt_backlog_at(backlog, 0);
	struct mt_log_writer *writer = need_writer(resolver, candidate);
	const uint32_t doubts = MT_CANDIDATE_OVERRUN | MT_CANDIDATE_ROUGH | MT_CANDIDATE_SEAM;
	struct mt_sequence_queue *queue;
	int ret;

	if (!writer)
		return mt_fail_memory(err);
	writer->sequence.wary = backlog->damaged;
	if (candidate->record.kind == MT_CQE && mt_cqe_is_error(candidate->bytes)) {
		if (backlog->count < MT_ECHO_LOOKAHEAD && input_state == MT_MORE_COMES)
			return WAIT;
		if (is_printed_again(backlog))
			candidate->record.flags |= MT_PRINTED_TWICE;
	}
	queue = mt_sequence_find(&writer->sequence, mt_log_position_of(&candidate->record).qpn);
	if (!queue || !mt_sequence_expects(queue, &candidate->record) ||
	    candidate->marks & doubts || backlog->interleaved) {
		enum mt_boundary boundary;

		if (input_state == MT_MORE_COMES &&
		    mt_boundary_needs_more(&writer->sequence, backlog))
			return WAIT;
		if (mt_is_splice(&writer->sequence, backlog, resolver->after_damage)) {
			mt_backlog_damage(backlog, candidate,
					  "a record beside damage does not fit its queue");
			return AGAIN;
		}
		boundary = mt_find_boundary(&writer->sequence, backlog, resolver->after_damage);
		if (boundary != MT_SAME_RUN && resolver->losses.open.places)
			return close_loss(resolver, false, record, err);
		if (boundary == MT_NEW_RUN)
			return end_run(resolver, writer, candidate->record.line, record);
		if (boundary == MT_NEW_QUEUE && queue)
			mt_sequence_renew(queue);
	}
	if (resolver->losses.open.places)
		return close_loss(resolver, false, record, err);
	ret = need_origin(resolver, writer, err);
	if (ret)
		return ret;
	if (!mt_sequence_add(&writer->sequence, &candidate->record))
		return mt_fail_memory(err);
	candidate->record.origin = writer->origin;
	return give(resolver, backlog, record);
}

static bool is_sequenced(struct mt_resolver *resolver, const struct mt_candidate *candidate)
{
	return candidate->marks & MT_CANDIDATE_DEBUG && !resolver->private_origin &&
	       (resolver->writers.count < SEQUENCED_WRITERS_MAX ||
		find_writer(resolver, candidate));
}

static int resolve_first(struct mt_resolver *resolver, struct mt_log_backlog *backlog,
			 enum mt_input_state input_state, const struct mt_record **record,
			 struct mt_error *err)
{
	struct mt_candidate *candidate = mt_backlog_at(backlog, 0);
	int ret = 0;

	if (candidate->state == MT_CANDIDATE_OPEN) {
		if (input_state == MT_MORE_COMES && backlog->count < HELD_MAX)
			return WAIT;
		return mt_backlog_overtake(backlog) ? AGAIN : WAIT;
	}
	if (candidate->state == MT_CANDIDATE_DAMAGED) {
		if (backlog->interleaved && !resolver->told_interleaved)
			return tell_interleaved(resolver, candidate->record.line, record, err);
		if (!mt_log_losses_add(&resolver->losses, candidate))
			return close_loss(resolver, false, record, err);
		resolver->after_damage = true;
	}
	if (candidate->state != MT_CANDIDATE_WHOLE ||
	    (candidate->marks & MT_CANDIDATE_ECHO && is_echo(resolver, candidate))) {
		mt_backlog_pop(backlog);
		return AGAIN;
	}
	if (is_sequenced(resolver, candidate))
		return resolve_debug(resolver, backlog, input_state, record, err);
	if (resolver->losses.open.places)
		return close_loss(resolver, false, record, err);
	candidate->record.origin = resolver->private_origin;
	if (!resolver->private_origin)
		ret = place_alone(resolver, candidate, err);
	return ret ? ret : give(resolver, backlog, record);
}

int mt_resolver_next(struct mt_resolver *resolver, struct mt_log_backlog *backlog,
		     enum mt_input_state input_state, const struct mt_record **record,
		     struct mt_error *err)
{
	int ret = AGAIN;

	if (resolver->ending_run) {
		resolver->ending_run = false;
		return end_run(resolver, &resolver->plain, 0, record);
	}
	while (ret == AGAIN && backlog->count)
		ret = resolve_first(resolver, backlog, input_state, record, err);
	if (ret != AGAIN && ret != WAIT)
		return ret;
	if (input_state == MT_MORE_COMES ||
	    !(resolver->losses.open.places + resolver->losses.summed.places))
		return 0;
	ret = close_loss(resolver, input_state == MT_ENDED, record, err);
	return ret == AGAIN ? 0 : ret;
}

void mt_resolver_restart(struct mt_resolver *resolver)
{
	const struct mt_log_writer *writer;
	uint32_t last_run = resolver->plain.like.run;
	size_t cursor = 0;

	resolver->after_damage = false;
	resolver->told_interleaved = false;
	memset(resolver->echoes, 0, sizeof(resolver->echoes));
	if (!resolver->dumps && !resolver->error_lines)
		return;
	while ((writer = mt_map_next(&resolver->writers, &cursor)))
		last_run = MT_MAX(last_run, writer->like.run);
	mt_map_free(&resolver->writers, free_writer);
	resolver->writers = (struct mt_map){ 0 };
	resolver->first_run = last_run + 1;
	resolver->ending_run = resolver->plain.origin;
	/* Ending the run adds one. */
	resolver->plain.like.run = resolver->first_run - resolver->ending_run;
}
