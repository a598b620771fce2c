/* Quantities as people write and read them. */
#ifndef MT_BASE_UNITS_H
#define MT_BASE_UNITS_H

#include "base/util.h"

/* Returned by value, so that mt_show_ns(x).text can be an argument of printf. */
struct mt_shown {
	char text[32];
};

struct mt_shown mt_show_ns(double ns); /* "1.25 us" */
struct mt_shown mt_show_bytes(double bytes); /* "64 KiB" */
struct mt_shown mt_show_count(uint64_t count); /* "1,048,576" */

static inline const char *mt_plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

/* Each takes the whole string, or returns false. */
bool mt_parse_u64(const char *text, uint64_t *value); /* decimal, or hex after 0x */
bool mt_parse_double(const char *text, double *value); /* finite and not negative */
bool mt_parse_ns(const char *text, int64_t *ns); /* ns, us, ms, s, m or h; a bare number is ns */
bool mt_parse_bytes(const char *text, uint64_t *bytes); /* K, M, G or T, in powers of 1024 */

#endif
