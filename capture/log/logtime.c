#include "capture/log/logtime.h"

#include <strings.h>
#include <time.h>

#include "capture/log/pattern.h"

/* No host has been up for thirty years. */
#define UPTIME_S_MAX 1000000000
#define EPOCH_S_MAX 9000000000

static const char *take_fraction(const char *at, const char *end, uint64_t *ns)
{
	uint64_t unit = MT_NS_PER_S;

	if (end - at < 2 || (*at != '.' && *at != ',') || !mt_is_digit(at[1]))
		return at;
	for (at++; at < end && mt_is_digit(*at); at++) {
		unit /= 10;
		*ns += unit * mt_hex_value(*at);
	}
	return at;
}

static bool two_digits(const char *at)
{
	return mt_is_digit(at[0]) && mt_is_digit(at[1]);
}

static uint64_t two_digit_value(const char *at)
{
	return mt_hex_value(at[0]) * 10U + mt_hex_value(at[1]);
}

/* HH:MM:SS, and a fraction. */
static const char *take_clock(const char *at, const char *end, uint64_t *ns)
{
	if (end - at < 8 || at[2] != ':' || at[5] != ':' || !two_digits(at) ||
	    !two_digits(at + 3) || !two_digits(at + 6) || (end - at > 8 && mt_is_digit(at[8])))
		return NULL;
	*ns = ((two_digit_value(at) * 60 + two_digit_value(at + 3)) * 60 +
	       two_digit_value(at + 6)) *
	      MT_NS_PER_S;
	return take_fraction(at + 8, end, ns);
}

static bool is_capital(char c)
{
	return c >= 'A' && c <= 'Z';
}

/* " UTC", " CEST". Names are ambiguous, so they give no offset. */
static const char *skip_zone_name(const char *at, const char *end)
{
	const char *const last = at < end && *at == ' ' ? mt_skip(at + 1, end, is_capital) : at;

	if (last - at < 4 || last - at > 5 || (last < end && mt_is_name(*last)))
		return at;
	return last[-1] == 'T' || !memcmp(at, " UTC", 4) ? last : at;
}

/* Z, +HHMM, +HH:MM or a name. */
static const char *take_zone(const char *at, const char *end, uint64_t *ns)
{
	const char *minutes;
	uint64_t offset_ns;

	if (at < end && *at == 'Z')
		return at + 1;
	if (end - at < 5 || (*at != '+' && *at != '-') || !two_digits(at + 1))
		return skip_zone_name(at, end);
	minutes = at + 3 + (at[3] == ':');
	if (end - minutes < 2 || !two_digits(minutes))
		return at;
	offset_ns = (two_digit_value(at + 1) * 60 + two_digit_value(minutes)) * 60 * MT_NS_PER_S;
	*ns = *at == '+' ? *ns - MT_MIN(*ns, offset_ns) : *ns + offset_ns;
	return minutes + 2;
}

static bool add_date(struct mt_log_time *time, uint64_t year, uint64_t month, uint64_t day)
{
	struct tm date = { .tm_year = (int)year - 1900 };

	if (year < 1970 || year > 2250 || month < 1 || month > 12 || day < 1 || day > 31)
		return false;
	date.tm_mon = (int)month - 1;
	date.tm_mday = (int)day;
	time->ns += (uint64_t)timegm(&date) * MT_NS_PER_S;
	time->clock = year == 1970 ? MT_LOG_NO_YEAR : MT_LOG_DATE;
	return true;
}

/* 2021-10-20T20:01:00.5Z and its like. */
static const char *take_iso(struct mt_substring text, struct mt_log_time *time)
{
	const char *at = text.at;

	if (mt_substring_size(text) < 19 || (at[4] != '-' && at[4] != '/') || at[7] != at[4] ||
	    !two_digits(at) || !two_digits(at + 2) || !two_digits(at + 5) || !two_digits(at + 8))
		return NULL;
	at = take_clock(at + 11, text.end, &time->ns);
	if (!at || !add_date(time, two_digit_value(text.at) * 100 + two_digit_value(text.at + 2),
			     two_digit_value(text.at + 5), two_digit_value(text.at + 8)))
		return NULL;
	return take_zone(at, text.end, &time->ns);
}

/* From 1, or 0. Each name has three letters. */
static uint32_t name_number(const char *names, struct mt_substring text)
{
	if (mt_substring_size(text) < 4 || text.at[3] != ' ')
		return 0;
	for (size_t at = 0; names[at]; at += 3) {
		if (mt_lower(*text.at) == names[at] && !strncasecmp(text.at, names + at, 3))
			return (uint32_t)at / 3 + 1;
	}
	return 0;
}

/* syslog's "Jun 22 14:13:45", and ctime()'s "Wed Oct 20 12:32:36 2021". */
static const char *take_named(struct mt_substring text, struct mt_log_time *time)
{
	const bool weekday = name_number("montuewedthufrisatsun", text);
	uint64_t month, day, year = 1970;
	struct mt_match match;
	const char *at;

	text.at += weekday ? 4 : 0;
	month = name_number("janfebmaraprmayjunjulaugsepoctnovdec", text);
	if (!month)
		return weekday ? take_iso(text, time) : NULL;
	text.at += 4;
	if (mt_pattern_match(" {day} ", text, &match) != MT_MATCH)
		return NULL;
	day = match.captures[0].value;
	at = take_clock(match.span.end, text.end, &time->ns);
	if (!at)
		return NULL;
	text.at = at = skip_zone_name(at, text.end);
	if (weekday && mt_pattern_match(" {year}", text, &match) == MT_MATCH) {
		year = match.captures[0].value;
		at = match.span.end;
	}
	return add_date(time, year, month, day) ? at : NULL;
}

/* Milliseconds, microseconds or nanoseconds since 1970, which their size tells apart. */
static const char *take_small_units(const struct mt_match *match, struct mt_log_time *time)
{
	const size_t digits = mt_substring_size(match->span);

	if (digits < 13 || digits % 3 != 1 || *match->span.at != '1')
		return NULL;
	*time = (struct mt_log_time){ match->captures[0].value, MT_LOG_DATE };
	for (size_t i = digits; i < 19; i++)
		time->ns *= 10;
	return match->span.end;
}

/* dmesg's "[  132.640142]", seconds since 1970, and the fields of /dev/kmsg. */
static const char *take_seconds(struct mt_substring text, bool bracketed, struct mt_log_time *time)
{
	struct mt_match match;
	uint64_t seconds;
	const char *at;

	if (mt_pattern_match("{},{},{us},{:s};", text, &match) == MT_MATCH) {
		*time = (struct mt_log_time){ match.captures[0].value * MT_NS_PER_US,
					      MT_LOG_UPTIME };
		return match.span.end;
	}
	if (mt_pattern_match("{seconds}", text, &match) != MT_MATCH)
		return NULL;
	seconds = match.captures[0].value;
	at = match.span.end;
	if (seconds > EPOCH_S_MAX)
		return take_small_units(&match, time);
	time->ns = seconds * MT_NS_PER_S;
	if (at < text.end && *at == '.')
		at = take_fraction(at, text.end, &time->ns);
	/* Not a plain number, nor part of an IP address or a version. */
	if ((at == match.span.end && seconds < UPTIME_S_MAX) || (at < text.end && *at == '.'))
		return NULL;
	if (seconds >= UPTIME_S_MAX)
		time->clock = MT_LOG_DATE;
	else if (bracketed && (mt_substring_starts((struct mt_substring){ at, text.end }, "]") ||
			       mt_substring_starts((struct mt_substring){ at, text.end }, " <")))
		time->clock = MT_LOG_UPTIME;
	return at;
}

const char *mt_log_time_parse(struct mt_substring text, const char *at, struct mt_log_time *time)
{
	const char *const before = mt_skip_back(text.at, at, mt_is_space);
	const struct mt_substring rest = { at, text.end };
	const char *end;

	*time = (struct mt_log_time){ 0 };
	if (!mt_is_digit(*at))
		return take_named(rest, time);
	end = take_iso(rest, time);
	if (end)
		return end;
	end = take_clock(at, text.end, &time->ns);
	if (end) {
		time->clock = MT_LOG_TIME_OF_DAY;
		return end;
	}
	if (at > text.at && at[-1] == '.')
		return NULL;
	return take_seconds(rest, before > text.at && before[-1] == '[', time);
}
