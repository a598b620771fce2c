#include "capture/log/finish.h"

#include <inttypes.h>
#include <stdio.h>

#include "capture/log/attribute.h"
#include "hw/cqe.h"

#define FOREIGN_NOTES_MAX 5

static void pass_over(struct mt_collator *collator, struct mt_dump *dump, const char *what)
{
	dump->candidate->state = MT_CANDIDATE_VOID;
	if (!collator->passed_over[0])
		snprintf(collator->passed_over, sizeof(collator->passed_over),
			 "line %" PRIu64 " starts %s", dump->candidate->record.line, what);
}

static void finish_foreign(struct mt_collator *collator, struct mt_dump *dump)
{
	pass_over(collator, dump, dump->form->foreign);
	if (collator->foreign_notes++ < FOREIGN_NOTES_MAX)
		mt_source_note(collator->context, "line %" PRIu64 ": not decoded, as it is %s",
			       dump->candidate->record.line, dump->form->foreign);
}

/* The rows are lost, but what the heading said is not. */
static void salvage_words(struct mt_collator *collator, const struct mt_dump *dump)
{
	struct mt_candidate *copy = mt_backlog_push(collator->backlog, 0);

	if (!copy) {
		collator->out_of_memory = true;
		return;
	}
	*copy = *dump->candidate;
	mt_error_line_put(&dump->words_of_heading, copy);
}

static void look_for_threads(struct mt_collator *collator)
{
	const uint64_t cases = MT_MIN(collator->mixing.short_dumps, collator->mixing.stray_groups);

	if (cases > collator->mixing.tears &&
	    (cases >= 3 || collator->mixing.missing_rows == collator->mixing.stray_rows))
		collator->backlog->interleaved = true;
}

static void finish_bare(struct mt_collator *collator, struct mt_dump *dump)
{
	struct mt_candidate *candidate = dump->candidate;
	const bool plain = mt_label_empty(&dump->row_label) || mt_prefix_identifies(&dump->prefix);

	candidate->damage.headed = false;
	if (mt_dump_full(dump) && !(candidate->marks & MT_CANDIDATE_OVERRUN))
		candidate->marks |= MT_CANDIDATE_HEADLESS;
	if (collator->debug_seen && dump->words && plain) {
		if (candidate->record.line > collator->mixing.tear_line + 1) {
			collator->mixing.stray_groups++;
			collator->mixing.stray_rows +=
				candidate->last_line - candidate->record.line + 1;
			look_for_threads(collator);
		}
		mt_backlog_damage(collator->backlog, candidate, "rows have no heading");
	} else if (dump->error_row) {
		mt_backlog_damage(
			collator->backlog, candidate,
			"rows with no heading end like an error CQE, but are not its 64 bytes");
	} else {
		pass_over(collator, dump, "hex that has no heading and is not an mlx5 CQE");
	}
}

static const char *why_short(const struct mt_dump *dump, bool cut)
{
	if (dump->size == 3 * MT_ROW_BYTES && dump->error_row)
		return "a dump has three of its four rows, and which is missing cannot be told";
	if (cut)
		return "the text ends before the dump has all its rows";
	return dump->has_rows ? "a dump lacks some of its rows" : "a heading has no rows";
}

static void finish_damaged(struct mt_collator *collator, struct mt_dump *dump, bool cut)
{
	if (mt_dump_is_debug(dump) && !cut &&
	    dump->candidate->last_line != collator->mixing.tear_line && !mt_dump_mid_row(dump)) {
		collator->mixing.short_dumps++;
		collator->mixing.missing_rows += (dump->wanted - dump->size) / MT_ROW_BYTES;
		look_for_threads(collator);
	}
	if (cut && !dump->broken && !dump->error_row)
		dump->candidate->damage.cause = MT_LOSS_CUT;
	mt_backlog_damage(collator->backlog, dump->candidate,
			  dump->broken ? dump->broken : why_short(dump, cut));
	if (mt_dump_has_words(dump))
		salvage_words(collator, dump);
}

/* In an MLX5_DEBUG log, rows that lost their heading may be any writer's. */
static bool bare_is_trusted(const struct mt_collator *collator, const struct mt_dump *dump)
{
	if (dump->has_offsets && dump->candidate->marks & MT_CANDIDATE_OVERRUN)
		return false;
	return !collator->debug_seen || !dump->words ||
	       (!collator->backlog->damaged && mt_cqe_is_error(dump->candidate->bytes));
}

/* Writers whose prefix is not understood are still told apart. */
static void attribute_by_rows(struct mt_dump *dump)
{
	const char *label = dump->row_label.text;
	struct mt_prefix prefix = dump->prefix;
	uint64_t instance = 0;

	if (!dump->form || !(dump->form->flags & MT_LINE_FORMAT_LIBMLX5) || dump->labels_vary)
		return;
	if (!mt_label_empty(&dump->row_label)) {
		if (!mt_prefix_identifies(&prefix))
			instance = mt_hash(label, strlen(label), 0);
	} else if (mt_dump_is_debug(dump) && !mt_label_empty(&prefix.label)) {
		/* What stood before the heading alone was another writer's unfinished line. */
		prefix = (struct mt_prefix){ .rank = MT_NO_RANK };
		dump->candidate->record.flags &= ~(uint32_t)MT_HAS_HOST_TIME;
	}
	mt_candidate_attribute(dump->candidate, &prefix, instance);
}

static void finish_whole(struct mt_collator *collator, struct mt_dump *dump)
{
	struct mt_candidate *candidate = dump->candidate;
	struct mt_record *record = &candidate->record;

	attribute_by_rows(dump);
	record->size = dump->size;
	if (record->kind == MT_SEND_WQE) {
		/* mlx5e dumps whole blocks, of which only ds units are the WQE. */
		record->size =
			MT_MIN(dump->size, MT_MAX(mt_wqe_ds(record->data), 1) * MT_ROW_BYTES);
		if (record->number == MT_NO_NUMBER)
			record->number = mt_wqe_qpn(record->data);
	} else if (!mt_dump_is_debug(dump) &&
		   mt_cqe_is_error(mt_cqe_half(record->data, record->size))) {
		record->flags |= MT_ERROR_DUMP;
	}
	if (!dump->form)
		candidate->marks |= MT_CANDIDATE_ECHO;
	collator->debug_seen |= mt_dump_is_debug(dump);
	if (dump->rows == MT_ROWS_DEBUG_CQE)
		collator->backlog->cqe_line = record->line;
	candidate->state = MT_CANDIDATE_WHOLE;
}

void mt_dump_finish(struct mt_collator *collator, struct mt_dump *dump, bool cut)
{
	bool whole;

	mt_dump_separate(dump, collator->backlog);
	whole = mt_dump_full(dump) && !dump->broken && !dump->rejected;
	if (dump->rows == MT_ROWS_FOREIGN)
		finish_foreign(collator, dump);
	else if (dump->rows == MT_ROWS_BARE && !(whole && bare_is_trusted(collator, dump)))
		finish_bare(collator, dump);
	else if (whole)
		finish_whole(collator, dump);
	else if (!dump->has_rows && mt_dump_has_words(dump))
		mt_error_line_put(&dump->words_of_heading, dump->candidate);
	else
		finish_damaged(collator, dump, cut);
}
