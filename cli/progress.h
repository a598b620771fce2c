/*
 * A line on a terminal's standard error that says how far a long read has come. It is erased before
 * anything else is written to the terminal. Elsewhere than on a terminal, all of these do nothing.
 */
#ifndef MT_CLI_PROGRESS_H
#define MT_CLI_PROGRESS_H

#include "capture/input.h"

bool cli_progress_is_shown(void);
/* For a command that makes several readings: the bytes of them all, or MT_UNKNOWN_BYTES. */
void cli_progress_plan(uint64_t bytes);
/* For struct mt_input_options. Any thread may call it. */
void cli_progress(const struct mt_read_progress *progress);
/* The same for a reading that joins nothing. It takes less time, so its bytes count for less. */
#define CLI_SKIM_SHARE 4
void cli_progress_of_skim(const struct mt_read_progress *progress);
void cli_progress_erase(void);

#endif
