#include "capture/log/collator.h"

#include "capture/log/attribute.h"
#include "capture/log/finish.h"
#include "capture/log/route.h"
#include "hw/cqe.h"

/* How many lines a dump is kept for that needs no more rows, or that has no heading. */
#define LINGER_LINES 32

static void remove_dump(struct mt_collator *collator, size_t nth)
{
	struct mt_dump **dumps = collator->open.items;

	free(collator->spare);
	collator->spare = dumps[nth];
	for (collator->open.count--; nth < collator->open.count; nth++)
		dumps[nth] = dumps[nth + 1];
}

static void close_dump(struct mt_collator *collator, size_t nth, bool cut)
{
	mt_dump_finish(collator, collator->open.items[nth], cut);
	remove_dump(collator, nth);
}

/* At the end of the open dumps, or NULL. */
static struct mt_dump *open_dump(struct mt_collator *collator, enum mt_dump_rows rows,
				 const struct mt_prefix *prefix, uint64_t line)
{
	struct mt_candidate *candidate = NULL;
	struct mt_dump *dump;

	if (collator->open.count == MT_OPEN_DUMPS_MAX)
		close_dump(collator, 0, false);
	if (!collator->spare)
		collator->spare = malloc(sizeof(*collator->spare));
	if (collator->spare && mt_vec_reserve(&collator->open, collator->open.count + 1))
		candidate = mt_backlog_push(collator->backlog, line);
	if (!candidate) {
		collator->out_of_memory = true;
		return NULL;
	}
	dump = collator->open.items[collator->open.count++] = collator->spare;
	collator->spare = NULL;
	*dump = (struct mt_dump){
		.candidate = candidate,
		.rows = rows,
		.prefix = *prefix,
		.counter = prefix->counter,
		.heard_line = collator->line,
		.wanted = MT_CQE_BYTES,
		.foreign_row_at = MT_NO_FOREIGN_ROW,
		.rejected = rows == MT_ROWS_FOREIGN,
	};
	memset(candidate->host, 0, sizeof(candidate->host));
	memset(candidate->device, 0, sizeof(candidate->device));
	candidate->last_line = collator->line;
	candidate->record.kind = MT_CQE;
	candidate->record.tid = prefix->tid;
	mt_candidate_attribute(candidate, prefix, 0);
	return dump;
}

void mt_collator_free(struct mt_collator *collator)
{
	for (size_t i = 0; i < collator->open.count; i++)
		free(collator->open.items[i]);
	free(collator->open.items);
	free(collator->spare);
}

static void describe_wqe(struct mt_collator *collator, struct mt_dump *dump,
			 const struct mt_match *match)
{
	struct mt_candidate *candidate = dump->candidate;
	const uint64_t bytes = mt_captured_or(match, "bytes", 0);

	candidate->record.kind = MT_SEND_WQE;
	candidate->record.position = mt_captured_or(match, "address", 0);
	dump->wanted = 0;
	if (dump->rows != MT_ROWS_ETHERNET_WQE)
		return;
	if (bytes % MT_ROW_BYTES == 0 && bytes <= MT_DUMP_BYTES_MAX)
		dump->wanted = (uint32_t)bytes;
	candidate->record.qp_type = MT_QP_RAW;
	candidate->record.flags |= MT_ERROR_DUMP;
	if (collator->netdev.line && collator->line - collator->netdev.line <= LINGER_LINES) {
		memcpy(candidate->device, collator->netdev.device, sizeof(candidate->device));
		candidate->record.number = collator->netdev.qn;
	}
	collator->netdev.line = 0;
}

static void describe(struct mt_collator *collator, struct mt_dump *dump,
		     const struct mt_statement *statement)
{
	const struct mt_match *match = &statement->match;
	struct mt_candidate *candidate = dump->candidate;
	const uint64_t cqn = mt_captured_or(match, "cqn", MT_NO_NUMBER);
	const uint64_t qpn = mt_captured_or(match, "qpn", MT_NO_NUMBER);

	dump->form = statement->form;
	dump->heard_line = candidate->last_line = collator->line;
	mt_captured_text(match, "host", candidate->host, sizeof(candidate->host));
	if (mt_substring_size(statement->device))
		mt_substring_copy(candidate->device, sizeof(candidate->device), statement->device);
	candidate->record.tid = (uint32_t)mt_captured_or(match, "tid", candidate->record.tid);
	candidate->record.number = cqn <= 0xffffff ? (uint32_t)cqn : MT_NO_NUMBER;
	candidate->marks |= (mt_dump_is_debug(dump) ? MT_CANDIDATE_DEBUG : 0) |
			    (dump->form->flags & MT_LINE_FORMAT_ECHO ? MT_CANDIDATE_ECHO : 0);
	if (dump->rows == MT_ROWS_DEBUG_WQE || dump->rows == MT_ROWS_WQE ||
	    dump->rows == MT_ROWS_ETHERNET_WQE)
		describe_wqe(collator, dump, match);
	else if (mt_captured_or(match, "bytes", 0) == 2 * MT_CQE_BYTES)
		dump->wanted = 2 * MT_CQE_BYTES;
	if (dump->form->flags & MT_LINE_FORMAT_NETDEV_LEAD && qpn <= 0xffffff) {
		candidate->record.position = qpn + 1;
		candidate->record.qp_type = MT_QP_RAW;
		memcpy(collator->netdev.device, candidate->device, sizeof(candidate->device));
		collator->netdev.qn = (uint32_t)qpn;
		collator->netdev.line = collator->line;
	}
}

static bool other_device(const struct mt_dump *dump, const struct mt_statement *statement)
{
	const size_t size = mt_substring_size(statement->device);
	const char *device = dump->candidate->device;

	return size && device[0] &&
	       (strlen(device) != size || memcmp(device, statement->device.at, size) != 0);
}

/* Whether the statement is the second line about the error that began the dump. */
static bool carries_on(const struct mt_dump *dump, const struct mt_statement *statement,
		       const struct mt_prefix *prefix)
{
	const struct mt_line_format *form = statement->form;

	if (!dump->form || !(dump->form->flags & MT_LINE_FORMAT_WORDS) || dump->has_rows ||
	    other_device(dump, statement) || mt_prefix_conflict(&dump->prefix, prefix))
		return false;
	/* The kernel's "WC error", and then its "dump error cqe". */
	return dump->rows == MT_ROWS_ERROR_CQE &&
	       !(dump->form->flags & MT_LINE_FORMAT_NETDEV_LEAD) &&
	       form->rows == MT_ROWS_ERROR_CQE &&
	       !(form->flags & (MT_LINE_FORMAT_LIBMLX5 | MT_LINE_FORMAT_WORDS));
}

static bool can_interleave(const struct mt_dump *earlier, const struct mt_dump *later)
{
	const bool done = mt_dump_full(earlier) && !earlier->interleaved_count;

	return earlier->rows == MT_ROWS_ERROR_CQE && later->rows == MT_ROWS_ERROR_CQE && !done &&
	       earlier->wanted == MT_CQE_BYTES && later->wanted == MT_CQE_BYTES &&
	       !mt_dump_mid_row(earlier) && !later->interleaved_count &&
	       earlier->interleaved_count < MT_INTERLEAVED_MAX &&
	       earlier->pooled < (earlier->interleaved_count + 1) * MT_CQE_BYTES &&
	       (earlier->has_rows || !mt_dump_has_words(earlier));
}

/* A writer that begins a dump is done with its last, unless two share the prefix. */
static void close_earlier(struct mt_collator *collator, struct mt_dump *later)
{
	for (size_t i = collator->open.count - 1; i--;) {
		struct mt_dump *earlier = collator->open.items[i];

		if (!mt_route_same_writer(earlier, &later->prefix))
			continue;
		if (can_interleave(earlier, later)) {
			mt_dump_interleave(later, earlier);
			remove_dump(collator, i);
		} else {
			close_dump(collator, i, false);
		}
	}
}

void mt_collator_statement(struct mt_collator *collator, const struct mt_statement *statement,
			   const struct mt_error_line *words, struct mt_substring wide_prefix,
			   uint64_t first_line)
{
	const struct mt_line_format *form = statement->form;
	size_t nth = collator->open.count;
	struct mt_prefix prefix;
	struct mt_dump *dump;

	mt_prefix_parse(statement->prefix, &prefix);
	while (nth && !carries_on(collator->open.items[nth - 1], statement, &prefix))
		nth--;
	dump = nth ? collator->open.items[nth - 1] :
		     open_dump(collator, form->rows, &prefix, first_line);
	if (!dump)
		return;
	describe(collator, dump, statement);
	if (words)
		dump->words_of_heading = *words;
	if (!mt_prefix_identifies(&prefix)) {
		struct mt_prefix wide;

		mt_prefix_parse(wide_prefix, &wide);
		dump->wide_label = wide.label;
	}
	if (nth) {
		dump->prefix.label = prefix.label;
		dump->prefix.shape = prefix.shape;
		dump->counter = prefix.counter;
	} else {
		close_earlier(collator, dump);
	}
}

static void note_row(struct mt_collator *collator, struct mt_dump *dump,
		     enum mt_prefix_match relation, const struct mt_hexrun *run,
		     const struct mt_prefix *prefix)
{
	const bool gap = collator->line > dump->heard_line + 1;

	if (relation == MT_OTHER_PREFIX ||
	    (dump->rows == MT_ROWS_BARE && gap && dump->size && !mt_dump_mid_row(dump)))
		dump->foreign_row_at = dump->size;
	if (!dump->has_rows)
		dump->row_label = prefix->label;
	dump->labels_vary |= relation == MT_COUNTED;
	dump->has_rows = true;
	dump->words = run->words;
	dump->counter = relation == MT_COUNTED ? prefix->counter : dump->counter;
	dump->heard_line = dump->candidate->last_line = collator->line;
}

/*
 * Rows for a dump that is full. They are its own only if it is one of a group of interleaved dumps.
 */
static bool overruns(struct mt_dump *dump, const struct mt_hexrun *run)
{
	if (run->offset == 0 && dump->has_rows && !dump->interleaved_count)
		return true;
	if (!mt_dump_full(dump))
		return false;
	dump->candidate->marks |= MT_CANDIDATE_OVERRUN;
	return !dump->interleaved_count ||
	       dump->pooled >= (dump->interleaved_count + 1) * MT_CQE_BYTES;
}

static bool starts_bare_rows(const struct mt_hexrun *run)
{
	if (run->offset != MT_NO_OFFSET || run->size >= MT_ROW_BYTES)
		return true;
	return run->words && run->size > 4 && run->end == MT_RUN_ALONE;
}

bool mt_collator_may_want(const struct mt_collator *collator, const struct mt_hexrun *run)
{
	if (starts_bare_rows(run))
		return true;
	for (size_t i = collator->open.count; i--;) {
		if (mt_dump_mid_row(collator->open.items[i]) ||
		    (run->words && run->end == MT_RUN_ALONE))
			return true;
	}
	return false;
}

bool mt_collator_knows(const struct mt_collator *collator, const struct mt_hexrun *run,
		       const struct mt_prefix *prefix)
{
	size_t nth;

	return mt_route_run(collator->open.items, collator->open.count, run, prefix, &nth) >
	       MT_OTHER_PREFIX;
}

bool mt_collator_run(struct mt_collator *collator, const struct mt_hexrun *run,
		     const struct mt_prefix *prefix)
{
	size_t nth = 0;
	enum mt_prefix_match relation =
		mt_route_run(collator->open.items, collator->open.count, run, prefix, &nth);
	uint32_t taken = 0;

	do {
		struct mt_dump *dump;

		if (relation && overruns(collator->open.items[nth], run)) {
			close_dump(collator, nth, false);
			relation = MT_UNRELATED;
		}
		if (!relation) {
			if (!starts_bare_rows(run) ||
			    !open_dump(collator, MT_ROWS_BARE, prefix, collator->line))
				return taken;
			nth = collator->open.count - 1;
			relation = MT_SAME_LABEL;
		}
		dump = collator->open.items[nth];
		note_row(collator, dump, relation, run, prefix);
		taken += mt_dump_take(dump, run, taken);
		if (dump->broken && mt_dump_is_debug(dump) &&
		    (run->size != MT_ROW_BYTES || run->end != MT_RUN_ALONE))
			mt_collator_tear(collator, false);
		else if (dump->broken)
			close_dump(collator, nth, false);
	} while (taken < run->size);
	return true;
}

static bool is_plain_debug(const struct mt_dump *dump)
{
	return mt_dump_is_debug(dump) && (!mt_dump_full(dump) || dump->broken) &&
	       (dump->broken || !mt_prefix_identifies(&dump->prefix) ||
		(dump->has_rows && mt_label_empty(&dump->row_label)));
}

bool mt_collator_in_debug_dump(const struct mt_collator *collator)
{
	return collator->open.count &&
	       is_plain_debug(collator->open.items[collator->open.count - 1]);
}

void mt_collator_tear(struct mt_collator *collator, bool cut)
{
	const char *reason = cut ? "the text ends within a record" : "a line is torn";
	struct mt_candidate *candidate;
	bool found = false;

	collator->mixing.tears++;
	collator->mixing.tear_line = collator->line;
	for (size_t i = collator->open.count; i--;) {
		struct mt_dump *dump = collator->open.items[i];

		if (!is_plain_debug(dump))
			continue;
		dump->broken = reason;
		dump->candidate->last_line = collator->line;
		dump->candidate->damage.cause = cut ? MT_LOSS_CUT : MT_LOSS_TEXT;
		close_dump(collator, i, cut);
		found = true;
	}
	if (found)
		return;
	candidate = mt_backlog_push(collator->backlog, collator->line);
	if (!candidate) {
		collator->out_of_memory = true;
		return;
	}
	candidate->damage.headed = false;
	candidate->damage.cause = cut ? MT_LOSS_CUT : MT_LOSS_TEXT;
	mt_backlog_damage(collator->backlog, candidate, reason);
}

static bool is_stale(const struct mt_dump *dump, uint64_t line, bool is_text)
{
	const uint64_t silence = line - dump->heard_line;

	if (mt_dump_full(dump) || (dump->rejected && dump->has_rows))
		return silence > LINGER_LINES || (is_text && !dump->interleaved_count);
	return silence > (dump->form && !dump->rejected ? MT_ROW_GAP_LINES_MAX : LINGER_LINES);
}

void mt_collator_end_line(struct mt_collator *collator, bool is_text)
{
	/* With many ranks at once, not every line can pay for a look at them all. */
	if (collator->open.count > LINGER_LINES && collator->line % LINGER_LINES)
		return;
	for (size_t i = collator->open.count; i--;) {
		struct mt_dump *dump = collator->open.items[i];

		if (is_stale(dump, collator->line, is_text))
			close_dump(collator, i, false);
		else if (is_text && mt_dump_is_debug(dump))
			dump->candidate->marks |= MT_CANDIDATE_ROUGH;
	}
}

void mt_collator_interrupt(struct mt_collator *collator)
{
	for (size_t i = collator->open.count; i--;) {
		const struct mt_dump *dump = collator->open.items[i];

		if (!mt_prefix_identifies(&dump->prefix) || mt_dump_full(dump) ||
		    (dump->has_rows && mt_label_empty(&dump->row_label)) ||
		    is_stale(dump, collator->line, false))
			close_dump(collator, i, false);
	}
}

void mt_collator_flush(struct mt_collator *collator, bool end)
{
	for (size_t i = collator->open.count; i--;) {
		const struct mt_dump *dump = collator->open.items[i];

		if (end || mt_dump_full(dump))
			close_dump(collator, i, end && collator->line - dump->heard_line <= 2);
	}
}
