/* Makes records safe to send out (docs/sharing.md). */
#ifndef MT_ANALYZE_EDIT_SCRUB_H
#define MT_ANALYZE_EDIT_SCRUB_H

#include "analyze/edit/pseudonym.h"
#include "trace/origin.h"
#include "trace/record.h"

struct mt_scrubber {
	struct mt_pseudonyms names;
	struct mt_origins origins;
	MT_VEC(const struct mt_origin *) by_input_origin;
	uint64_t unreliable; /* entries in which a row of payload may have passed for fields */
	struct mt_record record;
	uint8_t data[MT_RECORD_BYTES_MAX];
};

void mt_scrubber_init(struct mt_scrubber *scrubber, const uint8_t secret[MT_SECRET_BYTES]);
/*
 * Gives a record that is valid until the next call, or NULL for one that must be left out. All
 * records must have their origins from one table.
 */
int mt_scrub(struct mt_scrubber *scrubber, const struct mt_record *record,
	     const struct mt_record **scrubbed, struct mt_error *err);
void mt_scrubber_free(struct mt_scrubber *scrubber);

#endif
