/* decode --format perfetto. */
#ifndef MT_CLI_PERFETTO_H
#define MT_CLI_PERFETTO_H

#include "capture/input.h"

/* Writes to -o or standard output, and says what the user should know of the result. */
int cli_write_perfetto(struct mt_inputs *inputs, struct mt_error *err);

#endif
