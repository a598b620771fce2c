/* What becomes of a dump once no more rows can come: a record, an error in words, or a loss. */
#ifndef MT_CAPTURE_LOG_FINISH_H
#define MT_CAPTURE_LOG_FINISH_H

#include "capture/log/collator.h"

/* cut: the text ends here. */
void mt_dump_finish(struct mt_collator *collator, struct mt_dump *dump, bool cut);

#endif
