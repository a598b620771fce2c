#include "capture/log/resolve.h"

#include <inttypes.h>

#include "capture/log/runs.h"
#include "capture/log/splice.h"

/* How many candidates wait behind a dump that is open before they overtake it. */
#define HELD_MAX 8192
/* Past this many speakers, MLX5_DEBUG records of new ones are taken as they come. */
#define SEQUENCED_SPEAKERS_MAX 8192

/* What a step returns when it has given no record, besides a negative errno. */
enum {
	WAIT = 0,
	GIVEN = 1,
	AGAIN = 2
};

void mt_judge_init(struct mt_judge *judge, const struct mt_source_context *context,
		   const struct mt_origin *private_origin)
{
	*judge = (struct mt_judge){
		.context = *context,
		.private_origin = private_origin,
		.plain.like = { .run = 1, .rank = MT_NO_RANK, .method = MT_BY_LOG },
		.first_run = 1,
		.ending_event = MT_DESTROY,
	};
}

static void free_speaker(void *speaker)
{
	mt_sequence_clear(&((struct mt_speaker *)speaker)->sequence);
	free(speaker);
}

void mt_judge_free(struct mt_judge *judge)
{
	mt_sequence_clear(&judge->plain.sequence);
	mt_map_free(&judge->speakers, free_speaker);
}

static struct mt_speaker *find_speaker(struct mt_judge *judge, const struct mt_candidate *candidate)
{
	if (!candidate->speaker_key)
		return &judge->plain;
	return mt_map_get(&judge->speakers, candidate->speaker_key, 0);
}

/* For an MLX5_DEBUG record. NULL when out of memory. */
static struct mt_speaker *need_speaker(struct mt_judge *judge, const struct mt_candidate *candidate)
{
	struct mt_speaker *speaker = find_speaker(judge, candidate);

	if (!speaker) {
		speaker = calloc(1, sizeof(*speaker));
		if (!speaker || !mt_map_put(&judge->speakers, candidate->speaker_key, 0, speaker)) {
			free(speaker);
			return NULL;
		}
		speaker->like = candidate->speaker;
		speaker->like.run = judge->first_run;
	}
	return speaker;
}

static int need_origin(struct mt_judge *judge, struct mt_speaker *speaker, struct mt_error *err)
{
	if (speaker->origin)
		return 0;
	return mt_source_origin(&judge->context, &speaker->like, &speaker->origin, err);
}

/* A loss may be anyone's, so it goes to the run at hand. */
static int loss_origin(struct mt_judge *judge, const struct mt_origin **origin,
		       struct mt_error *err)
{
	*origin = judge->private_origin ? judge->private_origin : judge->plain.origin;
	return *origin ? 0 : mt_source_origin(&judge->context, &judge->plain.like, origin, err);
}

static int close_loss(struct mt_judge *judge, bool end, const struct mt_record **record,
		      struct mt_error *err)
{
	const struct mt_origin *origin;
	const int ret = loss_origin(judge, &origin, err);

	if (ret)
		return ret;
	*record = mt_text_losses_close(&judge->losses, origin, end);
	return *record ? GIVEN : AGAIN;
}

static int tell_interleaved(struct mt_judge *judge, uint64_t line, const struct mt_record **record,
			    struct mt_error *err)
{
	const struct mt_origin *origin;
	const int ret = loss_origin(judge, &origin, err);

	if (ret)
		return ret;
	judge->told_interleaved = true;
	*record = mt_loss_make(&judge->losses.out, origin, MT_LOSS_INTERLEAVED, 0,
			       "from line %" PRIu64
			       ": threads interleaved their rows, so this log is "
			       "unreliable: a record that looks whole may hold another's rows. "
			       "'mlx5trace record' keeps threads apart",
			       line);
	judge->losses.out.record.line = line;
	return GIVEN;
}

static int end_run(struct mt_judge *judge, struct mt_speaker *speaker, uint64_t line,
		   const struct mt_record **record)
{
	judge->ending = (struct mt_record){
		.origin = speaker->origin,
		.data = (const uint8_t *)&judge->ending_event,
		.size = sizeof(judge->ending_event),
		.line = line,
		.number = MT_NO_NUMBER,
		.kind = MT_PROCESS,
	};
	mt_sequence_clear(&speaker->sequence);
	speaker->origin = NULL;
	speaker->like.run++;
	*record = &judge->ending;
	return GIVEN;
}

/* libmlx5 dumps an error again after its debug dump; the kernel says it again in words. */
static bool is_echo(struct mt_judge *judge, const struct mt_candidate *candidate)
{
	const bool words = candidate->record.kind == MT_ERROR_LINE;
	struct mt_error_line_data line;

	if (words)
		mt_record_get(&candidate->record, &line, sizeof(line));
	for (size_t i = 0; i < MT_ECHOES; i++) {
		struct mt_echo *echo = &judge->echoes[i];

		if (!echo->awaited || echo->debug == words ||
		    echo->speaker_key != candidate->speaker_key)
			continue;
		if (words ? echo->cqe[55] == line.syndrome &&
				    echo->cqe[54] == line.vendor_syndrome :
			    !memcmp(echo->cqe, candidate->bytes, MT_CQE_BYTES)) {
			echo->awaited = false;
			return true;
		}
	}
	return false;
}

static void await_echo(struct mt_judge *judge, const struct mt_candidate *candidate)
{
	const struct mt_record *record = &candidate->record;
	struct mt_echo *echo;

	if (record->kind != MT_CQE || record->size != MT_CQE_BYTES ||
	    !mt_cqe_is_error(record->data))
		return;
	/* Flushes come by the hundred, so they share one place. */
	if (mt_status_from_syndrome(record->data[55]) == MT_STATUS_FLUSH)
		echo = &judge->echoes[0];
	else
		echo = &judge->echoes[1 + judge->echo_count++ % (MT_ECHOES - 1)];
	echo->speaker_key = candidate->speaker_key;
	echo->debug = candidate->marks & MT_MARK_DEBUG;
	echo->awaited = true;
	memcpy(echo->cqe, record->data, MT_CQE_BYTES);
}

static int give(struct mt_judge *judge, struct mt_backlog *backlog, const struct mt_record **record)
{
	struct mt_candidate *candidate = mt_backlog_at(backlog, 0);

	if (judge->told_interleaved && candidate->marks & MT_MARK_DEBUG)
		candidate->record.flags |= MT_UNRELIABLE;
	await_echo(judge, candidate);
	judge->error_lines += candidate->record.kind == MT_ERROR_LINE;
	judge->dumps += candidate->record.kind != MT_ERROR_LINE;
	judge->after_damage = false;
	*record = &candidate->record;
	mt_backlog_pop(backlog);
	return GIVEN;
}

/* For a record that stands alone: an error dump, the kernel's WQE, an error in words. */
static int place_alone(struct mt_judge *judge, struct mt_candidate *candidate, struct mt_error *err)
{
	struct mt_record *record = &candidate->record;
	struct mt_speaker *speaker = find_speaker(judge, candidate);
	struct mt_origin like = speaker ? speaker->like : candidate->speaker;

	/* With only WQEs in the mask, this is the one print of the error, and it must meet them. */
	if (record->kind == MT_CQE && candidate->marks & MT_MARK_ECHO && speaker &&
	    speaker->origin && mt_sequence_find(&speaker->sequence, mt_cqe_qpn(record->data))) {
		record->origin = speaker->origin;
		return mt_sequence_add(&speaker->sequence, record) ? 0 : mt_fail_memory(err);
	}
	if (!speaker)
		like.run = judge->first_run;
	if (candidate->host[0])
		memcpy(like.host, candidate->host, sizeof(like.host));
	memcpy(like.device, candidate->device, sizeof(like.device));
	return mt_source_origin(&judge->context, &like, &record->origin, err);
}

static bool is_printed_again(const struct mt_backlog *backlog)
{
	const struct mt_candidate *first = mt_backlog_at(backlog, 0);

	for (size_t i = 1; i < MT_MIN(backlog->count, MT_ECHO_LOOKAHEAD); i++) {
		const struct mt_candidate *other = mt_backlog_at(backlog, i);

		if (other->state == MT_CANDIDATE_WHOLE && other->marks & MT_MARK_ECHO &&
		    other->speaker_key == first->speaker_key && other->record.kind == MT_CQE &&
		    !memcmp(other->bytes, first->bytes, MT_CQE_BYTES))
			return true;
	}
	return false;
}

static int judge_debug(struct mt_judge *judge, struct mt_backlog *backlog,
		       enum mt_patience patience, const struct mt_record **record,
		       struct mt_error *err)
{
	struct mt_candidate *candidate = mt_backlog_at(backlog, 0);
	struct mt_speaker *speaker = need_speaker(judge, candidate);
	const uint32_t doubts = MT_MARK_OVERRUN | MT_MARK_ROUGH | MT_MARK_SEAM;
	struct mt_sequence_queue *queue;
	int ret;

	if (!speaker)
		return mt_fail_memory(err);
	speaker->sequence.wary = backlog->damaged;
	if (candidate->record.kind == MT_CQE && mt_cqe_is_error(candidate->bytes)) {
		if (backlog->count < MT_ECHO_LOOKAHEAD && patience == MT_MORE_COMES)
			return WAIT;
		if (is_printed_again(backlog))
			candidate->record.flags |= MT_PRINTED_TWICE;
	}
	queue = mt_sequence_find(&speaker->sequence, mt_place_of(&candidate->record).qpn);
	if (!queue || !mt_sequence_expects(queue, &candidate->record) ||
	    candidate->marks & doubts || backlog->interleaved) {
		enum mt_boundary boundary;

		if (patience == MT_MORE_COMES &&
		    mt_boundary_needs_more(&speaker->sequence, backlog))
			return WAIT;
		if (mt_is_splice(&speaker->sequence, backlog, judge->after_damage)) {
			mt_backlog_damage(backlog, candidate,
					  "a record beside damage does not fit its queue");
			return AGAIN;
		}
		boundary = mt_find_boundary(&speaker->sequence, backlog, judge->after_damage);
		if (boundary != MT_SAME_RUN && judge->losses.open.places)
			return close_loss(judge, false, record, err);
		if (boundary == MT_NEW_RUN)
			return end_run(judge, speaker, candidate->record.line, record);
		if (boundary == MT_NEW_QUEUE && queue)
			mt_sequence_renew(queue);
	}
	if (judge->losses.open.places)
		return close_loss(judge, false, record, err);
	ret = need_origin(judge, speaker, err);
	if (ret)
		return ret;
	if (!mt_sequence_add(&speaker->sequence, &candidate->record))
		return mt_fail_memory(err);
	candidate->record.origin = speaker->origin;
	return give(judge, backlog, record);
}

static bool is_sequenced(struct mt_judge *judge, const struct mt_candidate *candidate)
{
	return candidate->marks & MT_MARK_DEBUG && !judge->private_origin &&
	       (judge->speakers.count < SEQUENCED_SPEAKERS_MAX || find_speaker(judge, candidate));
}

static int judge_first(struct mt_judge *judge, struct mt_backlog *backlog,
		       enum mt_patience patience, const struct mt_record **record,
		       struct mt_error *err)
{
	struct mt_candidate *candidate = mt_backlog_at(backlog, 0);
	int ret = 0;

	if (candidate->state == MT_CANDIDATE_OPEN) {
		if (patience == MT_MORE_COMES && backlog->count < HELD_MAX)
			return WAIT;
		return mt_backlog_overtake(backlog) ? AGAIN : WAIT;
	}
	if (candidate->state == MT_CANDIDATE_DAMAGED) {
		if (backlog->interleaved && !judge->told_interleaved)
			return tell_interleaved(judge, candidate->record.line, record, err);
		if (!mt_text_losses_add(&judge->losses, candidate))
			return close_loss(judge, false, record, err);
		judge->after_damage = true;
	}
	if (candidate->state != MT_CANDIDATE_WHOLE ||
	    (candidate->marks & MT_MARK_ECHO && is_echo(judge, candidate))) {
		mt_backlog_pop(backlog);
		return AGAIN;
	}
	if (is_sequenced(judge, candidate))
		return judge_debug(judge, backlog, patience, record, err);
	if (judge->losses.open.places)
		return close_loss(judge, false, record, err);
	candidate->record.origin = judge->private_origin;
	if (!judge->private_origin)
		ret = place_alone(judge, candidate, err);
	return ret ? ret : give(judge, backlog, record);
}

int mt_judge_next(struct mt_judge *judge, struct mt_backlog *backlog, enum mt_patience patience,
		  const struct mt_record **record, struct mt_error *err)
{
	int ret = AGAIN;

	if (judge->ending_run) {
		judge->ending_run = false;
		return end_run(judge, &judge->plain, 0, record);
	}
	while (ret == AGAIN && backlog->count)
		ret = judge_first(judge, backlog, patience, record, err);
	if (ret != AGAIN && ret != WAIT)
		return ret;
	if (patience == MT_MORE_COMES || !(judge->losses.open.places + judge->losses.summed.places))
		return 0;
	ret = close_loss(judge, patience == MT_ENDED, record, err);
	return ret == AGAIN ? 0 : ret;
}

void mt_judge_restart(struct mt_judge *judge)
{
	const struct mt_speaker *speaker;
	uint32_t last_run = judge->plain.like.run;
	size_t cursor = 0;

	judge->after_damage = false;
	judge->told_interleaved = false;
	memset(judge->echoes, 0, sizeof(judge->echoes));
	if (!judge->dumps && !judge->error_lines)
		return;
	while ((speaker = mt_map_next(&judge->speakers, &cursor)))
		last_run = MT_MAX(last_run, speaker->like.run);
	mt_map_free(&judge->speakers, free_speaker);
	judge->speakers = (struct mt_map){ 0 };
	judge->first_run = last_run + 1;
	judge->ending_run = judge->plain.origin;
	/* Ending the run adds one. */
	judge->plain.like.run = judge->first_run - judge->ending_run;
}
