/* Turns damaged text into loss records: one for each place, and fewer once there are many. */
#ifndef MT_CAPTURE_LOG_LOSSES_H
#define MT_CAPTURE_LOG_LOSSES_H

#include "capture/log/backlog.h"
#include "trace/source.h"

/* After this many places, each record sums up as many as all before it. */
#define MT_LOSSES_APART 64

struct mt_log_loss {
	uint64_t first_line, last_line;
	uint64_t records;
	uint64_t places; /* 0 if there is none */
	const char *reason;
	enum mt_loss cause;
};

/* All zero is empty. */
struct mt_log_losses {
	struct mt_log_loss open; /* may still grow */
	struct mt_log_loss summed; /* places that have no record yet */
	uint64_t places_told;
	struct mt_loss_record out;
	char first[sizeof(((struct mt_loss_data *)0)->text)]; /* the text of the first record */
};

/* Adds a damaged candidate to the open place. False if it lies apart: close that place first. */
bool mt_log_losses_add(struct mt_log_losses *losses, const struct mt_candidate *candidate);
/* Closes the open place. Returns a record if one is due, as all are at the end. */
struct mt_record *mt_log_losses_close(struct mt_log_losses *losses, const struct mt_origin *origin,
				      bool end);

#endif
