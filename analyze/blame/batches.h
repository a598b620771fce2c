/* Completes the figures of ranks whose peers were summarized in another batch, from the samples. */
#ifndef MT_ANALYZE_BLAME_BATCHES_H
#define MT_ANALYZE_BLAME_BATCHES_H

#include "analyze/blame/stored.h"

/* Once all parts are loaded and their connections are paired. False when out of memory. */
bool mt_blame_join_batches(struct mt_blame_loader *loader);

#endif
