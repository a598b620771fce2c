/* The function that a hook stands in for, in a library that may have been loaded RTLD_LOCAL. */
#ifndef MT_CAPTURE_SHIM_SYMBOL_H
#define MT_CAPTURE_SHIM_SYMBOL_H

#include <stdint.h>

/* One thread's last answer for one name. All zero is none. */
struct shim_symbol {
	void *function;
	uintptr_t caller_base;
	unsigned long long unloads;
};

/*
 * What the code at caller would have reached without the shim: in the global scope, or among its
 * own libraries. Failing that, it is from any library whose file name starts with library. NULL if
 * there is none. last may be NULL. It keeps errno; do not call it inside shim_enter().
 */
void *shim_symbol_find(const char *name, const char *library, const void *caller,
		       struct shim_symbol *last);

#endif
