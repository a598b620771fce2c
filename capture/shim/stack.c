#include "capture/shim/stack.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <ucontext.h>

#define ENOUGH_BYTES 32768
/* Also for the program's signal handlers, which may run on it. */
#define OWN_STACK_BYTES 262144

/* Static, because a context takes 1 KiB on x86 and over 4 KiB on Arm. */
static ucontext_t caller, callee;
static void (*pending_work)(void *arg);
static void *pending_arg;

/* False too on a stack that the program made itself, as for a coroutine: its size is unknown. */
static bool has_enough_stack(void)
{
	const uintptr_t here = (uintptr_t)__builtin_frame_address(0);
	pthread_attr_t attr;
	void *lowest = NULL;
	size_t bytes = 0;

	/* That needs a descriptor for the main thread, whose stack grows. */
	if (pthread_getattr_np(pthread_self(), &attr))
		return true;
	pthread_attr_getstack(&attr, &lowest, &bytes);
	pthread_attr_destroy(&attr);
	return here - (uintptr_t)lowest >= ENOUGH_BYTES && here - (uintptr_t)lowest < bytes;
}

static void run_pending(void)
{
	pending_work(pending_arg);
}

void shim_call_with_stack(void (*work)(void *arg), void *arg)
{
	void *const stack = has_enough_stack() ? NULL : malloc(OWN_STACK_BYTES);

	if (stack && !getcontext(&callee)) {
		callee.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = OWN_STACK_BYTES };
		callee.uc_link = &caller;
		pending_work = work;
		pending_arg = arg;
		makecontext(&callee, run_pending, 0);
		swapcontext(&caller, &callee);
	} else {
		work(arg);
	}
	free(stack);
}
