/* Runs a command and records it. */
#ifndef MT_CAPTURE_COLLECTOR_RECORDER_H
#define MT_CAPTURE_COLLECTOR_RECORDER_H

#include "capture/collector/options.h"

/*
 * The caller has put the shim in LD_PRELOAD. A failure means that the command was not run, and
 * then summary->wait_status is not 0 if it was the command itself that could not be executed.
 */
int mt_record_command(const struct mt_record_options *options, char *const *argv,
		      struct mt_record_summary *summary, struct mt_error *err);

#endif
