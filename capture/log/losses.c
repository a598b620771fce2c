#include "capture/log/losses.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/units.h"

bool mt_log_losses_add(struct mt_log_losses *losses, const struct mt_candidate *candidate)
{
	struct mt_log_loss *open = &losses->open;

	if (!open->places) {
		*open = (struct mt_log_loss){
			.first_line = candidate->record.line,
			.places = 1,
			.reason = candidate->damage.reason,
		};
	} else if (candidate->record.line > open->last_line + 1) {
		return false;
	}
	open->last_line = MT_MAX(open->last_line, candidate->last_line);
	open->records += candidate->damage.headed;
	open->cause = candidate->damage.cause;
	return true;
}

static void sum(struct mt_log_loss *summed, const struct mt_log_loss *place)
{
	if (!summed->places) {
		*summed = *place;
		summed->records = 0;
	} else {
		summed->first_line = MT_MIN(summed->first_line, place->first_line);
		summed->last_line = MT_MAX(summed->last_line, place->last_line);
		summed->cause = MT_LOSS_TEXT;
		summed->places++;
	}
	/* Rows with no heading were a record too. */
	summed->records += MT_MAX(place->records, 1);
}

static struct mt_record *describe(struct mt_log_losses *losses, const struct mt_origin *origin)
{
	const struct mt_log_loss *loss = &losses->summed;
	const char *reason = loss->reason;
	struct mt_record *record;
	char lines[64], places[64];

	if (loss->last_line > loss->first_line)
		snprintf(lines, sizeof(lines), "lines %" PRIu64 "-%" PRIu64, loss->first_line,
			 loss->last_line);
	else
		snprintf(lines, sizeof(lines), "line %" PRIu64, loss->first_line);
	if (loss->places > 1) {
		snprintf(places, sizeof(places), "damaged text in %" PRIu64 " more places",
			 loss->places);
		reason = places;
	}
	record = mt_loss_make(&losses->out, origin, loss->cause, loss->records,
			      "%s: %s; %" PRIu64 " record%s left out", lines, reason, loss->records,
			      mt_plural(loss->records));
	record->line = loss->first_line;
	return record;
}

struct mt_record *mt_log_losses_close(struct mt_log_losses *losses, const struct mt_origin *origin,
				      bool end)
{
	struct mt_record *record;

	if (losses->open.places)
		sum(&losses->summed, &losses->open);
	losses->open.places = 0;
	if (!losses->summed.places)
		return NULL;
	if (!end && losses->places_told >= MT_LOSSES_APART &&
	    losses->summed.places < losses->places_told)
		return NULL;
	record = describe(losses, origin);
	if (!losses->places_told)
		mt_copy_text(losses->first, sizeof(losses->first), losses->out.data.text);
	losses->places_told += losses->summed.places;
	losses->summed.places = 0;
	return record;
}
