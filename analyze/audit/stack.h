/* Call stacks, named from the binaries on this machine. Nothing is looked up on the network. */
#ifndef MT_ANALYZE_AUDIT_STACK_H
#define MT_ANALYZE_AUDIT_STACK_H

#include "base/text.h"
#include "decode/request.h"

#define MT_STACK_DEPTH_MAX 16

struct mt_stack_frame {
	char function[160]; /* empty if unknown, as are the next two */
	char file[96]; /* without its folder */
	char module[96]; /* the same */
	/* Of the return address in the module, or the address itself without one. */
	uint64_t offset;
	uint32_t line;
};

/* Innermost first, from the program's own call: the frames of the verbs libraries are left out. */
struct mt_stack {
	uint32_t depth;
	struct mt_stack_frame frames[MT_STACK_DEPTH_MAX];
};

/* The modules of every process, and the binaries that have been opened for them. */
struct mt_stacks;

struct mt_stacks *mt_stacks_new(void);
/* Takes an MT_MODULE record. */
int mt_stacks_add_module(struct mt_stacks *stacks, const struct mt_record *record,
			 struct mt_error *err);
void mt_stacks_name(struct mt_stacks *stacks, const struct mt_origin *origin,
		    const struct mt_site *site, struct mt_stack *stack);
/* Adds a sentence for each binary whose frames went unnamed, with the reason. */
void mt_stacks_tell_unnamed(const struct mt_stacks *stacks, struct mt_text_list *list);
void mt_stacks_free(struct mt_stacks *stacks);

/* "f() at x.c:12", "f() (app+0x11d4)" or "app+0x11d4". */
void mt_append_frame(struct mt_text *sentence, const struct mt_stack_frame *frame);
/* " in " and the innermost frame; nothing for an empty stack. */
void mt_append_caller(struct mt_text *sentence, const struct mt_stack *stack);

#endif
