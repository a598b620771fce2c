/* Linked into every unit test: MLX5TRACE_UNIT_TEST names the one test to run. */
#include <stdlib.h>

#include "tests/unit/lib/unit.h"

__attribute__((constructor)) static void select_test(void)
{
	const char *name = getenv("MLX5TRACE_UNIT_TEST");

	if (name)
		cmocka_set_test_filter(name);
}
