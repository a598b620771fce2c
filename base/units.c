#include "base/units.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/digits.h"

static struct mt_shown show_scaled(double value, double step, const char *const *units)
{
	struct mt_shown shown;
	int decimals;

	for (; fabs(value) >= step - 0.5 && units[1]; units++)
		value /= step;
	decimals = value == floor(value) || fabs(value) >= 99.95 ? 0 : fabs(value) >= 9.995 ? 1 : 2;
	snprintf(shown.text, sizeof(shown.text), "%.*f %s", decimals, value, *units);
	return shown;
}

struct mt_shown mt_show_ns(double ns)
{
	static const char *const units[] = { "ns", "us", "ms", "s", NULL };

	return show_scaled(ns, 1000, units);
}

struct mt_shown mt_show_bytes(double bytes)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", NULL };

	return show_scaled(bytes, 1024, units);
}

struct mt_shown mt_show_count(uint64_t count)
{
	char digits[MT_DIGITS_MAX];
	const size_t length = (size_t)(mt_put_u64(digits, count) - digits);
	struct mt_shown shown = { "" };
	size_t used = 0;

	for (size_t i = 0; i < length; i++) {
		if (i && (length - i) % 3 == 0)
			shown.text[used++] = ',';
		shown.text[used++] = digits[i];
	}
	return shown;
}

bool mt_parse_u64(const char *text, uint64_t *value)
{
	const bool hex = !strncasecmp(text, "0x", 2);
	const char *digits = hex ? text + 2 : text;
	uint64_t parsed;

	if (!*digits || digits[strspn(digits, hex ? "0123456789abcdefABCDEF" : "0123456789")])
		return false;
	errno = 0;
	parsed = strtoull(digits, NULL, hex ? 16 : 10);
	if (errno)
		return false;
	*value = parsed;
	return true;
}

/* Returns what follows the number, or NULL. A long double holds any 64-bit integer exactly. */
static const char *parse_number(const char *text, long double *value)
{
	char *end;

	if (!isdigit((unsigned char)*text) && *text != '.')
		return NULL;
	*value = strtold(text, &end);
	return end != text && *value < 0x1p63L ? end : NULL;
}

bool mt_parse_double(const char *text, double *value)
{
	long double number;
	const char *rest = parse_number(text, &number);

	if (!rest || *rest)
		return false;
	*value = (double)number;
	return true;
}

bool mt_parse_ns(const char *text, int64_t *ns)
{
	static const struct {
		const char *name;
		long double ns;
	} units[] = { { "", 1 },      { "ns", 1 },  { "us", 1e3 }, { "\xc2\xb5s", 1e3 },
		      { "ms", 1e6 },  { "s", 1e9 }, { "m", 60e9 }, { "min", 60e9 },
		      { "h", 3600e9 } };
	long double number;
	const char *unit = parse_number(text, &number);

	for (size_t i = 0; unit && i < MT_COUNT(units); i++) {
		if (!strcmp(unit, units[i].name) && number * units[i].ns < 0x1p62L) {
			*ns = llroundl(number * units[i].ns);
			return true;
		}
	}
	return false;
}

bool mt_parse_bytes(const char *text, uint64_t *bytes)
{
	static const char prefixes[] = "KMGT";
	long double number;
	const char *unit = parse_number(text, &number);
	const char *prefix;

	if (!unit)
		return false;
	prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
	if (prefix) {
		number = ldexpl(number, 10 * (int)(prefix - prefixes + 1));
		unit += unit[1] == 'i' ? 2 : 1;
	}
	if ((*unit && strcasecmp(unit, "B") != 0) || number >= 0x1p62L)
		return false;
	*bytes = (uint64_t)number;
	return true;
}
