/* What to tell the user of a text that holds no RDMA error. */
#ifndef MT_CAPTURE_LOG_REFUSAL_H
#define MT_CAPTURE_LOG_REFUSAL_H

#include "capture/log/terms.h"

/* What the text seems to be, and what to do next: whole sentences, with no last full stop. */
const char *mt_log_refusal(enum mt_log_subject subject);

#endif
