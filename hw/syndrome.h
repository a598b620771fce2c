/* What is publicly known of vendor and hardware syndromes. docs/explain.md cites each source. */
#ifndef MT_HW_SYNDROME_H
#define MT_HW_SYNDROME_H

#include "base/util.h"

#define MT_ANY_HW_SYNDROME (-1)

/* It holds for this combination only. */
struct mt_syndrome_note {
	uint8_t syndrome, vendor_syndrome;
	int16_t hw_syndrome; /* or MT_ANY_HW_SYNDROME */
	const char *text; /* a phrase with no full stop */
	const char *source;
};

/* Meanings that the vendor has stated. Each table ends with an entry whose text is NULL. */
extern const struct mt_syndrome_note mt_published_meanings[];
/* What the error turned out to be in someone's report. These are not definitions. */
extern const struct mt_syndrome_note mt_reported_causes[];

/* The first note from *from on that fits, or NULL. An hw_syndrome that is not known fits all. */
const struct mt_syndrome_note *mt_syndrome_find(const struct mt_syndrome_note *from, uint8_t syndrome,
						uint8_t vendor_syndrome, int hw_syndrome);

#endif
