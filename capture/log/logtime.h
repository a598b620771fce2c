/* The times that loggers put before a line. */
#ifndef MT_CAPTURE_LOG_LOGTIME_H
#define MT_CAPTURE_LOG_LOGTIME_H

#include "capture/log/chars.h"

/* From the least telling to the most. */
enum mt_log_clock {
	MT_LOG_UNTIMED,
	MT_LOG_TIME_OF_DAY, /* taken as on 1 January 1970 */
	MT_LOG_UPTIME,
	MT_LOG_NO_YEAR, /* as syslog writes it; taken as in 1970 */
	MT_LOG_DATE, /* UTC, unless it names an offset */
};

struct mt_log_time {
	uint64_t ns;
	enum mt_log_clock clock;
};

/*
 * Returns the end of a time that starts at the given place in the text, or NULL. Something that
 * only looks like one, such as the gap since the last line, has an end and no clock.
 */
const char *mt_log_time_parse(struct mt_substring text, const char *at, struct mt_log_time *time);

#endif
