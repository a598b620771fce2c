/* A verbs call that failed, in the words that every command uses for it. */
#ifndef MT_DECODE_FAILED_CALL_H
#define MT_DECODE_FAILED_CALL_H

#include "trace/data.h"

struct mt_failed_call_text {
	char text[416];
};

/*
 * As "ibv_create_qp(qp_type=RC max_send_wr=99999) failed with EINVAL (Invalid argument)". It is
 * input text.
 */
struct mt_failed_call_text mt_failed_call_text(const struct mt_failed_call_data *call);

#endif
