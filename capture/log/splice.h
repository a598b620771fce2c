/* Where writers tore each other's text, the start of one record and the end of another can fit. */
#ifndef MT_CAPTURE_LOG_SPLICE_H
#define MT_CAPTURE_LOG_SPLICE_H

#include "capture/log/backlog.h"
#include "capture/log/sequence.h"

/* Whether the backlog's first candidate, a whole MLX5_DEBUG record, should not be believed. */
bool mt_is_splice(const struct mt_log_sequence *sequence, const struct mt_log_backlog *backlog,
		  bool after_damage);

#endif
