/* Tells where the words for an RDMA error are used in their ordinary sense. */
#ifndef MT_CAPTURE_LOG_ORDINARY_H
#define MT_CAPTURE_LOG_ORDINARY_H

#include "capture/log/chars.h"

/* Each takes the text, and a word or phrase within it. */

/* Jobs, tasks and make's targets have completions too. The words beside it tell. */
bool mt_is_work_completion(struct mt_substring text, struct mt_substring word);
/* "wc.status == IBV_WC_RETRY_EXC_ERR" and "case IBV_EVENT_QP_FATAL:" are source code. */
bool mt_is_compared(struct mt_substring text, struct mt_substring name);
/* For a word for a failure: "0 errors", "no failures", "failed=0". */
bool mt_is_counted_as_none(struct mt_substring text, struct mt_substring word);
/* "errors: 5" is a count, where "error: 5" is a code. */
bool mt_starts_with_plural(struct mt_substring phrase);
/* Whether the text before at names a printer that has errors of its own, as "nvme0:" or "ssh:". */
bool mt_has_foreign_tag(struct mt_substring text, const char *at);

#endif
