/* What the Perfetto output says of one request. */
#ifndef MT_OUTPUT_PERFETTO_REQUEST_H
#define MT_OUTPUT_PERFETTO_REQUEST_H

#include "base/json.h"
#include "decode/request.h"

/* Each adds arguments to the object that is open: what was posted, and what came of it. */
void mt_perfetto_put_work(struct mt_json *json, const struct mt_request *request);
void mt_perfetto_put_outcome(struct mt_json *json, const struct mt_request *request);

/* A posted send that asked for no completion, and got none. */
bool mt_perfetto_is_unsignaled(const struct mt_request *request);
/* Whether the time from its post until it was known to be done is its own. */
bool mt_perfetto_has_duration(const struct mt_request *request);

#endif
