/* The symbols and line tables of one binary, through libdw where the build has it. */
#ifndef MT_ANALYZE_AUDIT_BINARY_H
#define MT_ANALYZE_AUDIT_BINARY_H

#include "analyze/audit/stack.h"

struct mt_binary;

/* NULL, with the reason in *why, unless the file is there and has the module's build id. */
struct mt_binary *mt_binary_open(const struct mt_module_data *module, const char **why);
/*
 * Sets function, file and line in up to room frames: those inlined at the return address, then the
 * function that holds it. Returns how many.
 */
uint32_t mt_binary_name(struct mt_binary *binary, uint64_t offset, struct mt_stack_frame *frames,
			uint32_t room);
void mt_binary_close(struct mt_binary *binary);

#endif
