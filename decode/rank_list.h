/* Names many processes in few words. */
#ifndef MT_DECODE_RANK_LIST_H
#define MT_DECODE_RANK_LIST_H

#include "base/text.h"
#include "trace/origin.h"

/*
 * "ranks 0-7,12 (on node1 and node2)", with the numbers as --rank takes them. It sorts the origins,
 * of which there must be one or more.
 */
void mt_append_rank_list(struct mt_text *text, const struct mt_origin **origins, size_t count);

#endif
