/* The shim's unwinder, against the C library's. */
#include <alloca.h>
#include <execinfo.h>
#include <pthread.h>
#include <signal.h>
#include <ucontext.h>

#include "base/arch.h"
#include "capture/shim/unwind.h"
#include "tests/unit/lib/unit.h"

#define ROOM 64
#define APART __attribute__((noinline))
/* After a call, it keeps that call from being a jump, and the memory from being optimized away. */
#define KEEP(memory) __asm__ volatile("" ::"r"(memory) : "memory")

static struct {
	void *ours[ROOM], *theirs[ROOM];
	int our_depth, their_depth;
} seen;

static APART void look(void)
{
	seen.our_depth = shim_unwind(seen.ours, ROOM);
	seen.their_depth = backtrace(seen.theirs, ROOM);
}

/* They start at different places in look(), and a sanitizer adds a frame to backtrace(). */
static void assert_same_callers(int least)
{
	const int callers = seen.our_depth - 1, extra = seen.their_depth - seen.our_depth;

	assert_in_range(callers, least, ROOM - 3);
	assert_in_range(extra, 0, 1);
	assert_memory_equal(seen.ours + 1, seen.theirs + 1 + extra, callers * sizeof(void *));
}

static int set_up(void **state)
{
	(void)state;
	memset(&seen, 0, sizeof(seen));
	return 0;
}

static APART void with_large_frame(void)
{
	char large[70000];

	look();
	KEEP(large);
}

static int compare_looking(const void *a, const void *b)
{
	with_large_frame();
	return *(const int *)a - *(const int *)b;
}

static APART void through_libc(void)
{
	int numbers[] = { 2, 1 };

	qsort(numbers, MT_COUNT(numbers), sizeof(*numbers), compare_looking);
	KEEP(numbers);
}

static APART void with_alloca(size_t bytes, int depth) /* NOLINT(misc-no-recursion) */
{
	char *memory = alloca(bytes);

	if (depth)
		with_alloca(bytes + 48, depth - 1);
	else
		through_libc();
	KEEP(memory);
}

static void frames_of_fixed_and_varying_size(void **state)
{
	(void)state;
	if (!MT_X86_64)
		skip();
	for (int round = 0; round < 40; round++) {
		with_alloca(16 + 100 * (size_t)round, round % 5);
		assert_same_callers(5 + round % 5);
		if (round % 16 == 15)
			shim_unwind_forget();
	}
}

static void *run_thread(void *arg)
{
	with_alloca(64, 1);
	return arg;
}

static void a_thread(void **state)
{
	pthread_t thread;

	(void)state;
	if (!MT_X86_64)
		skip();
	assert_int_equal(pthread_create(&thread, NULL, run_thread, NULL), 0);
	pthread_join(thread, NULL);
	assert_same_callers(6);
}

static void a_coroutine(void **state)
{
	static char stack[1 << 18];
	ucontext_t caller, callee;

	(void)state;
	if (!MT_X86_64 || getenv("MLX5TRACE_SANITIZED"))
		skip();
	getcontext(&callee);
	callee.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	callee.uc_link = &caller;
	makecontext(&callee, through_libc, 0);
	swapcontext(&caller, &callee);
	assert_same_callers(4);
}

static void only_as_many_as_there_is_room_for(void **state)
{
	void *frames[3] = { NULL };

	(void)state;
	assert_int_equal(shim_unwind(frames, 2), MT_X86_64 ? 2 : 0);
	assert_null(frames[2]);
}

static void on_signal(int number)
{
	(void)number;
	look();
}

static void a_signal_frame_is_left_to_the_library(void **state)
{
	(void)state;
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_signal }, NULL);
	raise(SIGUSR1);
	assert_true(seen.their_depth > 0);
	assert_int_equal(seen.our_depth, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(frames_of_fixed_and_varying_size, set_up),
		cmocka_unit_test_setup(a_thread, set_up),
		cmocka_unit_test_setup(a_coroutine, set_up),
		cmocka_unit_test(only_as_many_as_there_is_room_for),
		cmocka_unit_test_setup(a_signal_frame_is_left_to_the_library, set_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
