/* Reads from a binary's .eh_frame how to get from a frame to its caller's, on x86-64. */
#ifndef MT_CAPTURE_SHIM_CFI_H
#define MT_CAPTURE_SHIM_CFI_H

#include <stdint.h>

enum shim_frame_base {
	SHIM_FRAME_UNUSUAL, /* a signal's frame, generated code, or a rule that is an expression */
	SHIM_FRAME_OUTERMOST,
	SHIM_FRAME_FROM_SP,
	SHIM_FRAME_FROM_FP,
};

/* The CFA is the caller's stack pointer. The return address is just below it. */
struct shim_frame_rule {
	int32_t cfa_offset; /* from the base */
	int16_t fp_offset; /* of the caller's frame pointer from the CFA; 0 if it was not saved */
	uint8_t base; /* enum shim_frame_base */
};

/* For the instruction at this address. */
struct shim_frame_rule shim_cfi_rule(uintptr_t address);

#endif
