/* --qpn, --opcode, --errors, --run, --from and --to. */
#ifndef MT_DECODE_FILTER_H
#define MT_DECODE_FILTER_H

#include "base/error.h"
#include "decode/entry.h"

/* All zero selects everything. */
struct mt_filter {
	MT_VEC(uint32_t) qpns;
	bool ops[MT_OP_COUNT];
	uint32_t cqe_opcodes; /* a bit for each */
	bool by_opcode;
	bool errors;
	uint32_t run;
	bool has_from, has_to;
	/* Time a receive by its completion, since it may be posted long before its message. */
	bool receives_by_completion;
	int64_t from_ns, to_ns; /* both ends are included */
};

/* Each takes a list with commas, and adds to what is there. */
int mt_filter_add_qpns(struct mt_filter *filter, const char *list, struct mt_error *err);
int mt_filter_add_opcodes(struct mt_filter *filter, const char *list, struct mt_error *err);

bool mt_filter_is_empty(const struct mt_filter *filter);
/* Whether a request can be judged only once it has retired. */
bool mt_filter_needs_outcome(const struct mt_filter *filter);
/* Objects are judged by their run alone, and losses always pass. */
bool mt_filter_entry(const struct mt_filter *filter, const struct mt_entry *entry);
bool mt_filter_request(const struct mt_filter *filter, const struct mt_request *request);

#endif
