#include "capture/shim/unwind.h"

#include "base/arch.h"
#include "capture/shim/cfi.h"

#define SLOTS 1024

struct slot {
	uintptr_t return_address; /* 0 if it is free */
	struct shim_frame_rule rule;
};

static struct slot slots[SLOTS];
static size_t used_slots;

void shim_unwind_forget(void)
{
	if (used_slots)
		memset(slots, 0, sizeof(slots));
	used_slots = 0;
}

static struct shim_frame_rule rule_at(uintptr_t return_address)
{
	size_t at = mt_mix64(return_address) % SLOTS;

	while (slots[at].return_address && slots[at].return_address != return_address)
		at = (at + 1) % SLOTS;
	if (slots[at].return_address)
		return slots[at].rule;

	/* The call may be its function's last instruction. */
	const struct shim_frame_rule rule = shim_cfi_rule(return_address - 1);

	slots[at] = (struct slot){ return_address, rule };
	if (++used_slots > SLOTS / 2)
		shim_unwind_forget();
	return rule;
}

__attribute__((noinline)) int shim_unwind(void **frames, int room)
{
	/* This gives the function a frame pointer: at the caller's, below the return address. */
	const uintptr_t *own = __builtin_frame_address(0);
	uintptr_t fp = own[0], sp = (uintptr_t)(own + 2);
	int depth = 0;

	while (MT_X86_64 && depth < room) {
		const uintptr_t return_address = ((const uintptr_t *)sp)[-1];

		if (!return_address)
			break;
		frames[depth++] = (void *)return_address;

		const struct shim_frame_rule rule = rule_at(return_address);
		const uintptr_t cfa = (rule.base == SHIM_FRAME_FROM_FP ? fp : sp) + rule.cfa_offset;

		if (rule.base == SHIM_FRAME_OUTERMOST)
			break;
		if (rule.base == SHIM_FRAME_UNUSUAL || cfa <= sp)
			return 0;
		if (rule.fp_offset)
			fp = *(const uintptr_t *)(cfa + rule.fp_offset);
		sp = cfa;
	}
	return depth;
}
