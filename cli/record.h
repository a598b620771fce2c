/* Recording, for the commands that record themselves. */
#ifndef MT_CLI_RECORD_H
#define MT_CLI_RECORD_H

/*
 * Runs argv as `record` would, with -o and --force from cli_output and with no entry dropped, and
 * returns the exit status. The caller has dealt with the software device. The trace notes
 * replay_mode, unless that is NULL.
 */
int cli_record_losslessly(char *const *argv, const char *replay_mode);

#endif
