/* What stands before a heading or a row: it says when the line was written, and by whom. */
#ifndef MT_CAPTURE_LOG_PREFIX_H
#define MT_CAPTURE_LOG_PREFIX_H

#include "capture/log/logtime.h"
#include "trace/origin.h"

/*
 * The words of a prefix, without its times and punctuation, each between spaces. The lines of one
 * writer have the same label, whatever tool put it there, so it need not be understood.
 */
struct mt_label {
	char text[240];
};

struct mt_prefix {
	struct mt_label label;
	uint64_t shape; /* a hash of the label without its numbers */
	uint64_t counter; /* the sum of those numbers, which grows if one counts lines */
	struct mt_log_time time;
	char host[72];
	uint32_t pid, tid;
	int32_t rank;
};

void mt_prefix_parse(struct mt_substring text, struct mt_prefix *prefix);
/* Whether the text starts with a time, a host, a process or a rank. */
bool mt_prefix_begins(struct mt_substring text, bool starts_line);
/* Whether it names a host, a process or a rank. */
bool mt_prefix_identifies(const struct mt_prefix *prefix);
/* Whether the two name different ones. */
bool mt_prefix_conflict(const struct mt_prefix *a, const struct mt_prefix *b);

static inline bool mt_label_empty(const struct mt_label *label)
{
	return !label->text[1];
}

static inline bool mt_label_equal(const struct mt_label *a, const struct mt_label *b)
{
	return !strcmp(a->text, b->text);
}

static inline bool mt_label_within(const struct mt_label *part, const struct mt_label *whole)
{
	return strstr(whole->text, part->text);
}

#endif
