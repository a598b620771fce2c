/* The name and the arguments of the verbs call behind a command. */
#ifndef MT_CAPTURE_SHIM_ARGUMENTS_H
#define MT_CAPTURE_SHIM_ARGUMENTS_H

#include "capture/shim/object.h"

/* Fills the members of call that follow from the command. */
void shim_describe_call(const struct shim_change *change, struct mt_failed_call_data *call);

#endif
