/* The last entries of a queue that the program drove itself, and that nothing swept. */
#ifndef MT_CAPTURE_SHIM_TAIL_H
#define MT_CAPTURE_SHIM_TAIL_H

#include "capture/shim/object.h"

/*
 * For a queue that is about to end or be reset, after its class has checked it. A queue that was
 * reported as not seen gets what its rings still hold, once. Call it inside shim_enter().
 */
void shim_tail_record(struct shim_object *object);

#endif
