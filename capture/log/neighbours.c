#include "capture/log/neighbours.h"

#include "capture/log/attribute.h"

/* How far apart two lines of one error can be: in general, and where a printer always has two. */
#define NEAR_LINES 4
#define PAIRED_LINES 256
#define CLUES_MAX 16 /* of each kind */
#define NIC_CUES (MT_SAYS_MLX5 | MT_SAYS_OTHER_VENDOR)
#define LINK_CUES (MT_SAYS_ROCE | MT_SAYS_INFINIBAND)

static uint64_t reach_of(const struct mt_placed_message *placed)
{
	const bool paired = placed->line.message.cues & (MT_SAYS_AWAITS | MT_SAYS_LEADS);

	return placed->last_line +
	       (paired && mt_prefix_identifies(&placed->prefix) ? PAIRED_LINES : NEAR_LINES);
}

static bool share_identity(const struct mt_prefix *a, const struct mt_prefix *b)
{
	return (a->host[0] && b->host[0]) || (a->pid && b->pid) ||
	       (a->rank != MT_NO_RANK && b->rank != MT_NO_RANK);
}

static bool same_writer(const struct mt_placed_message *earlier,
			const struct mt_placed_message *later)
{
	const char *ours = mt_message_text(&earlier->line.message, MT_FIELD_DEVICE);
	const char *theirs = mt_message_text(&later->line.message, MT_FIELD_DEVICE);

	if (*ours && *theirs && strcmp(ours, theirs) != 0)
		return false;
	if (!mt_prefix_identifies(&later->prefix))
		return later->first_line <= earlier->last_line + NEAR_LINES;
	return share_identity(&earlier->prefix, &later->prefix) &&
	       !mt_prefix_conflict(&earlier->prefix, &later->prefix) &&
	       (!earlier->prefix.tid || !later->prefix.tid ||
		earlier->prefix.tid == later->prefix.tid);
}

static bool contradict(const struct mt_message *a, const struct mt_message *b)
{
	static const enum mt_term_field fields[] = { MT_FIELD_QPN, MT_FIELD_VENDOR };

	for (size_t i = 0; i < MT_COUNT(fields); i++)
		if (mt_message_has(a, fields[i]) && mt_message_has(b, fields[i]) &&
		    a->values[fields[i]] != b->values[fields[i]])
			return true;
	return false;
}

/* The place of the writer's latest message, plus one; or 0. */
static size_t find_latest(const struct mt_neighbours *neighbours,
			  const struct mt_placed_message *later)
{
	size_t nth = neighbours->waiting.count;

	while (nth && !same_writer(neighbours->waiting.items[nth - 1], later))
		nth--;
	return nth;
}

/* An exception quotes NCCL's last warning, and is itself printed again as the process aborts. */
static bool is_repeat(struct mt_neighbours *neighbours, const struct mt_placed_message *placed)
{
	const struct mt_message *message = &placed->line.message;
	const uint64_t numbers[] = { message->kind, mt_message_status(message),
				     mt_message_value(message, MT_FIELD_VENDOR),
				     mt_message_value(message, MT_FIELD_EVENT),
				     mt_message_value(message, MT_FIELD_ERRNO) };
	const uint64_t count = MT_MIN(neighbours->error_count, MT_REPEATABLE_ERRORS);
	const int32_t rank = placed->prefix.rank;
	uint64_t hash = mt_hash(numbers, sizeof(numbers), 0), at;

	for (uint32_t field = MT_FIRST_TEXT_FIELD; field < MT_TERM_FIELDS; field++) {
		const char *text = mt_message_text(message, (enum mt_term_field)field);

		hash = mt_hash(text, strlen(text), hash);
	}
	for (at = 0; message->cues & MT_SAYS_LAST_ERROR && at < count; at++) {
		int32_t *its_rank = &neighbours->repeatable[at].rank;

		if (neighbours->repeatable[at].hash == hash &&
		    (*its_rank == rank || *its_rank == MT_NO_RANK || rank == MT_NO_RANK)) {
			*its_rank = MT_MAX(*its_rank, rank);
			return true;
		}
	}
	at = neighbours->error_count++ % MT_REPEATABLE_ERRORS;
	neighbours->repeatable[at].hash = hash;
	neighbours->repeatable[at].rank = rank;
	return false;
}

/* What earlier lines said of the NIC and its link holds, unless they disagree. */
static void add_nic_cues(const struct mt_neighbours *neighbours, struct mt_message *message)
{
	static const uint32_t pairs[] = { NIC_CUES, LINK_CUES };

	for (size_t i = 0; i < MT_COUNT(pairs); i++) {
		if ((message->cues & pairs[i]) == pairs[i])
			message->cues &= ~pairs[i];
		else if (!(message->cues & pairs[i]) &&
			 (neighbours->nic_cues & pairs[i]) != pairs[i])
			message->cues |= neighbours->nic_cues & pairs[i];
	}
}

static void give_out(struct mt_neighbours *neighbours, struct mt_placed_message *placed)
{
	struct mt_candidate *candidate = placed->candidate;
	struct mt_message *message = &placed->line.message;

	if (!candidate)
		return;
	if (placed->prefix.rank == MT_NO_RANK && mt_message_has(message, MT_FIELD_RANK))
		placed->prefix.rank = (int32_t)message->values[MT_FIELD_RANK];
	add_nic_cues(neighbours, message);
	mt_candidate_attribute(candidate, &placed->prefix, 0);
	memset(candidate->host, 0, sizeof(candidate->host));
	memset(candidate->device, 0, sizeof(candidate->device));
	mt_copy_text(candidate->host, sizeof(candidate->host),
		     mt_message_text(message, MT_FIELD_HOST));
	mt_copy_text(candidate->device, sizeof(candidate->device),
		     mt_message_text(message, MT_FIELD_DEVICE));
	candidate->record.line = placed->first_line;
	candidate->last_line = placed->last_line;
	candidate->record.tid = mt_message_has(message, MT_FIELD_TID) ?
					(uint32_t)message->values[MT_FIELD_TID] :
					placed->prefix.tid;
	candidate->marks = message->cues & MT_SAYS_ECHO ? MT_CANDIDATE_ECHO : 0;
	mt_error_line_put(&placed->line, candidate);
	if (mt_message_is_error(message) && is_repeat(neighbours, placed))
		candidate->state = MT_CANDIDATE_VOID;
}

static void close_waiting(struct mt_neighbours *neighbours, size_t nth)
{
	struct mt_placed_message **waiting = neighbours->waiting.items;

	give_out(neighbours, waiting[nth]);
	free(waiting[nth]);
	for (neighbours->waiting.count--; nth < neighbours->waiting.count; nth++)
		waiting[nth] = waiting[nth + 1];
}

static bool trails(const struct mt_placed_message *error, const struct mt_placed_message *detail)
{
	const struct mt_message *ours = &error->line.message, *theirs = &detail->line.message;

	if (ours->kind != MT_MESSAGE_COMPLETION || theirs->kind != MT_MESSAGE_DETAIL ||
	    theirs->cues & MT_SAYS_LEADS || contradict(ours, theirs))
		return false;
	/* One that speaks of a failed completion itself may as well start the next error. */
	return theirs->cues & MT_SAYS_TRAILS ||
	       (!(theirs->cues & MT_SAYS_COMPLETION) && detail->first_line <= error->last_line + 2);
}

static bool leads(const struct mt_placed_message *detail, const struct mt_placed_message *later)
{
	const struct mt_message *ours = &detail->line.message, *theirs = &later->line.message;

	if (ours->kind != MT_MESSAGE_DETAIL || ours->cues & MT_SAYS_TRAILS ||
	    theirs->kind == MT_MESSAGE_CLUE || contradict(ours, theirs))
		return false;
	if (ours->cues & MT_SAYS_FORM && ours->reporter && theirs->reporter &&
	    strcmp(ours->reporter, theirs->reporter) != 0)
		return false;
	if (ours->cues & MT_SAYS_LEADS)
		return theirs->kind != MT_MESSAGE_NONE;
	return later->first_line <= detail->last_line + 2 && theirs->kind <= MT_MESSAGE_COMPLETION;
}

static void take_detail(struct mt_placed_message *error, const struct mt_placed_message *detail)
{
	const size_t used = strlen(error->line.text);

	mt_message_merge(&error->line.message, &detail->line.message);
	error->line.message.cues &= ~(uint32_t)MT_SAYS_AWAITS;
	error->last_line = detail->last_line;
	if (used + 2 >= sizeof(error->line.text))
		return;
	error->line.text[used] = ' ';
	mt_copy_text(error->line.text + used + 1, sizeof(error->line.text) - used - 1,
		     detail->line.text);
}

static void take_lead(struct mt_placed_message *later, const struct mt_placed_message *lead)
{
	mt_message_merge(&later->line.message, &lead->line.message);
	if (mt_message_is_error(&later->line.message))
		later->line.message.cues &= ~(uint32_t)MT_SAYS_LEADS;
	if (mt_prefix_identifies(&later->prefix) || !mt_prefix_identifies(&lead->prefix))
		return;
	later->prefix = lead->prefix;
}

static bool start_waiting(struct mt_neighbours *neighbours, struct mt_placed_message *placed)
{
	struct mt_placed_message **slot;

	if (neighbours->waiting.count == MT_WAITING_MESSAGES_MAX)
		close_waiting(neighbours, 0);
	if (!mt_vec_reserve(&neighbours->waiting, neighbours->waiting.count + 1))
		return false;
	slot = &neighbours->waiting.items[neighbours->waiting.count];
	*slot = malloc(sizeof(**slot));
	if (!*slot)
		return false;
	**slot = *placed;
	neighbours->waiting.count++;
	return true;
}

bool mt_neighbours_add(struct mt_neighbours *neighbours, struct mt_placed_message *placed)
{
	const struct mt_message *message = &placed->line.message;
	const size_t nth = find_latest(neighbours, placed);
	struct mt_placed_message *earlier = nth ? neighbours->waiting.items[nth - 1] : NULL;

	if (earlier && trails(earlier, placed)) {
		take_detail(earlier, placed);
		placed->line.message.kind = MT_MESSAGE_NONE;
	} else if (earlier && leads(earlier, placed)) {
		take_lead(placed, earlier);
		close_waiting(neighbours, nth - 1);
	}
	if (message->kind == MT_MESSAGE_CLUE &&
	    neighbours->clue_counts[message->values[MT_FIELD_CLUE]]++ >= CLUES_MAX)
		placed->line.message.kind = MT_MESSAGE_NONE;
	if (!placed->candidate && message->kind >= MT_MESSAGE_CLUE) {
		placed->candidate = mt_backlog_push(neighbours->backlog, placed->first_line);
		if (!placed->candidate)
			return false;
	}
	if (message->kind == MT_MESSAGE_DETAIL || message->kind == MT_MESSAGE_COMPLETION)
		return start_waiting(neighbours, placed);
	give_out(neighbours, placed);
	return true;
}

bool mt_neighbours_lead_to(const struct mt_neighbours *neighbours, uint64_t line)
{
	const size_t count = neighbours->waiting.count;
	const struct mt_placed_message *latest =
		count ? neighbours->waiting.items[count - 1] : NULL;

	return latest && latest->line.message.kind == MT_MESSAGE_DETAIL &&
	       line == latest->last_line + 1;
}

void mt_neighbours_expire(struct mt_neighbours *neighbours, uint64_t line)
{
	for (size_t nth = 0; nth < neighbours->waiting.count;) {
		if (line > reach_of(neighbours->waiting.items[nth]))
			close_waiting(neighbours, nth);
		else
			nth++;
	}
}

void mt_neighbours_free(struct mt_neighbours *neighbours)
{
	for (size_t i = 0; i < neighbours->waiting.count; i++)
		free(neighbours->waiting.items[i]);
	free(neighbours->waiting.items);
}
