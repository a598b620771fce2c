/* The records that a picture shows as marks in time. */
#ifndef MT_DECODE_MARK_H
#define MT_DECODE_MARK_H

#include "decode/entry.h"

enum mt_mark_kind {
	MT_MARK_ERROR, /* not a flush */
	MT_MARK_LOSS,
	MT_MARK_WIRE,
	MT_MARK_ASYNC,
	MT_MARK_KINDS,
};

struct mt_mark {
	enum mt_mark_kind kind;
	const char *name; /* "REM_ACCESS_ERR", "NAK" */
	int64_t at_ns;
	uint32_t qpn; /* or MT_NO_NUMBER */
	char detail[512]; /* may be empty; input text */
};

/* False if the entry is no mark. */
bool mt_mark_take(struct mt_mark *mark, const struct mt_entry *entry);
const char *mt_mark_kind_name(enum mt_mark_kind kind); /* "error" */
/* Whether it is a request from packets that a NAK ended or flushed, and if so how and when. */
bool mt_wire_failure(const struct mt_entry *entry, uint8_t *status, int64_t *at_ns);

#endif
