/* What is publicly known of vendor and hardware syndromes. docs/explain.md cites each source. */
#ifndef MT_HW_SYNDROME_H
#define MT_HW_SYNDROME_H

#include "hw/opcode.h"

#define MT_ANY_HW_SYNDROME (-1)

/* It holds for this combination only. */
struct mt_syndrome_note {
	uint8_t syndrome, vendor_syndrome;
	int16_t hw_syndrome; /* or MT_ANY_HW_SYNDROME */
	enum mt_op op; /* MT_OP_UNKNOWN if it holds for all */
	const char *text; /* a phrase with no full stop */
	const char *source;
};

/* Meanings that the vendor has stated. Each table ends with an entry whose text is NULL. */
extern const struct mt_syndrome_note mt_published_meanings[];
/* What the error turned out to be in someone's report. These are not definitions. */
extern const struct mt_syndrome_note mt_reported_causes[];

/* The first note from *from on that fits, or NULL. An hw_syndrome that is not known fits all. */
const struct mt_syndrome_note *mt_syndrome_find(const struct mt_syndrome_note *from,
						uint8_t syndrome, uint8_t vendor_syndrome,
						int hw_syndrome);

/* Whether public logs show this vendor syndrome with this syndrome. */
bool mt_syndromes_seen(uint8_t syndrome, uint8_t vendor_syndrome);

/* The status of a firmware command. */
#define MT_FIRMWARE_BAD_PARAMETER 0x3

/* In the words of Linux's mlx5_core. Never NULL. */
const char *mt_firmware_status_text(uint32_t status);

static inline bool mt_firmware_status_is_limit(uint32_t status)
{
	return status == 0x8 || status == 0xf;
}

/* What a number's decimal digits are worth as hex: 0x81 for 81. */
static inline uint64_t mt_digits_as_hex(uint64_t number)
{
	uint64_t hex = 0;

	for (unsigned int shift = 0; number && shift < 64; number /= 10, shift += 4)
		hex |= number % 10 << shift;
	return hex;
}

#endif
