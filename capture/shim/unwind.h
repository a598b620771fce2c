/*
 * backtrace() works out the rule of every frame anew, which takes microseconds a stack, and
 * some programs register memory for each I/O. This keeps the rules. Call both inside shim_enter().
 */
#ifndef MT_CAPTURE_SHIM_UNWIND_H
#define MT_CAPTURE_SHIM_UNWIND_H

/* As backtrace(), or 0 if this stack or processor needs backtrace() itself. */
int shim_unwind(void **frames, int room);
/* For when a binary has been unloaded. */
void shim_unwind_forget(void);

#endif
