/* Work that needs more stack than the program's thread may have left. */
#ifndef MT_CAPTURE_SHIM_STACK_H
#define MT_CAPTURE_SHIM_STACK_H

/* Calls work, on a stack of ours if the thread's is nearly used up. Use it inside shim_enter(). */
void shim_call_with_stack(void (*work)(void *arg), void *arg);

#endif
