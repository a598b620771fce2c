/* Follows each kernel command that makes, changes or destroys an object. */
#ifndef MT_CAPTURE_SHIM_CHANGE_H
#define MT_CAPTURE_SHIM_CHANGE_H

#include "capture/shim/object.h"

void shim_change_begin(struct shim_change *change);
/* After a failure, errno must still be the command's. */
void shim_change_end(struct shim_change *change, bool succeeded);

#endif
