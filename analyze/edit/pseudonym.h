/*
 * Stand-ins for private values. Each depends on the value and a secret alone, so traces that are
 * scrubbed one at a time still fit together, and nothing has to be remembered.
 */
#ifndef MT_ANALYZE_EDIT_PSEUDONYM_H
#define MT_ANALYZE_EDIT_PSEUDONYM_H

#include "base/util.h"

#define MT_SECRET_BYTES 16
/* An address keeps its offset within this, the size of a huge page. */
#define MT_KEPT_ALIGNMENT (UINT64_C(1) << 21)

struct mt_pseudonyms {
	uint8_t secret[MT_SECRET_BYTES];
	uint64_t low_shift, high_shift;
	struct {
		uint32_t from, to;
	} recent[256];
};

/* SipHash-2-4. */
uint64_t mt_keyed_hash(const uint8_t secret[MT_SECRET_BYTES], const void *bytes, size_t size);

void mt_pseudonyms_init(struct mt_pseudonyms *names, const uint8_t secret[MT_SECRET_BYTES]);
/* Keeps the distance between any two addresses that can lie in one MR. */
uint64_t mt_pseudo_address(const struct mt_pseudonyms *names, uint64_t address);
/* One to one on values of 16, 32, 48 or 64 bits. 0 stays 0. */
uint64_t mt_pseudo_number(struct mt_pseudonyms *names, uint64_t value, uint32_t bits);
/* For a GID or a MAC, in place. Zeros stay, and a LID in the last two bytes stays a LID. */
void mt_pseudo_bytes(struct mt_pseudonyms *names, uint8_t *bytes, size_t size);
/* Replaces a string that is not empty by the prefix and 12 hex digits. */
void mt_pseudo_name(const struct mt_pseudonyms *names, const char *prefix, char *text, size_t size);

#endif
