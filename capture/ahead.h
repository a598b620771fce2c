/* Reads records in batches, and with a pool, one batch ahead of their use on another thread. */
#ifndef MT_CAPTURE_AHEAD_H
#define MT_CAPTURE_AHEAD_H

#include "capture/inputs.h"

/*
 * As mt_inputs_open(), for inputs that never make a reader wait. The options' callbacks are called
 * by the thread that takes the records, and in the same place among them as without this.
 */
int mt_ahead_open(struct mt_inputs *inputs, struct mt_source **source, struct mt_error *err);

#endif
